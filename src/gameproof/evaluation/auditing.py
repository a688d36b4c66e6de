"""Audit a fitted model under a threat."""

import warnings
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import pandas as pd

from gameproof._util.errors import DataWarning, InputError, listing
from gameproof.data.dataset import Dataset
from gameproof.data.labels import favorable_position
from gameproof.data.table import Array
from gameproof.data.values import find_value
from gameproof.evaluation.result import (
    ACCEPTED,
    GETS_IN,
    STAYS_OUT,
    UNPROVEN,
    Audit,
    Outcome,
    Trial,
)
from gameproof.evaluation.snapshot import model_of, snapshot
from gameproof.learners import StrategicClassifier
from gameproof.learners.unfamiliar import empty_columns, warn_of_damage
from gameproof.models.model import Model
from gameproof.search.response import Search
from gameproof.threat.datasets import dataset_of, with_context
from gameproof.threat.followers.declaring import declaration
from gameproof.threat.threat import Threat, checked

_TRAINING_ROWS = (
    "These are the very rows that the model was trained on, so the figures are likely too high. "
    "Audit it on rows that it has not seen."
)


def audit(
    model: Any,
    X: Any,
    y: Any,
    threat: Threat,
    sample_weight: Any = None,
    threshold: float | None = None,
    *,
    search_limit: int | None = None,
) -> Audit:
    """Measure how much of a model's accuracy survives gaming.

    Parameters
    ----------
    model : fitted classifier
        Any that `best_response` takes.
    X, y
        Raw rows that the model was not trained on, and their true labels. Both may be Dask
        collections.
    threat : Threat
    sample_weight : array, optional
        Takes the place of the threat's weight column.
    threshold : float, optional
        The probability of `classes_[1]` at which the model decides for that class.
    search_limit : int, optional
        As in `best_response`.

    Examples
    --------
    >>> import gameproof as gp
    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = [[0], [1], [4], [5]], ["no", "no", "yes", "yes"]
    >>> threat = gp.Threat(gp.NormCost(), favorable="yes", gain=2)
    >>> result = gp.audit(LogisticRegression().fit(X, y), X, y, threat)
    >>> result.accuracy["nobody"], result.floor
    (1.0, 0.75)
    """
    data = audited_rows(X, y, checked(threat), sample_weight)
    result = snapshot(
        audit_each([(model, data)], threat, threshold, search_limit, weighs_doubts=True)
    )
    if isinstance(own := model_of(result.trials[0]).classifier, StrategicClassifier):
        warn_of_damage(own.select_features(data.preview.table), own.categories_)
        if own.was_trained_on(data):
            return replace(result, on_training_rows=True, notes=[_TRAINING_ROWS, *result.notes])
    return result


def audited_rows(X: Any, y: Any, threat: Threat, sample_weight: Any = None) -> Dataset:
    """Each partition must be judged as it would be among all rows."""
    data = dataset_of(X, y, threat, sample_weight)
    return data if data.preview.table.context else with_context(data, threat)


def audit_each(
    pairs: list[tuple[Any, Dataset]],
    threat: Threat,
    threshold: float | None = None,
    search_limit: int | None = None,
    weighs_doubts: bool = False,
) -> Audit:
    """One audit of several models, each on rows of its own. Its details need a `snapshot`.

    One that `weighs_doubts` searches again with the doubtful followers moving, if there are any.
    """
    settings = (threat, threshold, search_limit)
    outcomes = (
        rows.map_reduce(_play_out, model, *settings, weighs_doubts) for model, rows in pairs
    )
    outcome = reduce(add, outcomes)
    trials = [Trial(model, rows.preview, *settings) for model, rows in pairs]
    return Audit.of(outcome, threat, trials)


def scorer(threat: Threat, threshold: float | None = None) -> "_FloorScorer":
    """A scikit-learn scorer that returns the floor, so no model wins by being hard to search."""
    return _FloorScorer(checked(threat), threshold)


@dataclass(frozen=True)
class _FloorScorer:
    threat: Threat
    threshold: float | None

    def __call__(self, model: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        data = audited_rows(X, y, checked(self.threat), sample_weight)
        return audit_each([(model, data)], self.threat, self.threshold).floor

    def _accept_sample_weight(self) -> bool:
        """scikit-learn's searches ask this before they pass row weights on."""
        return True


def _play_out(
    data: Dataset,
    estimator: Any,
    threat: Threat,
    threshold: float | None,
    limit: int | None,
    weighs_doubts: bool,
) -> Outcome:
    """Let every row respond to the model."""
    table = data.table
    model = Model(estimator, table, threat, threshold)
    _require_same_units(model)
    _require_same_labels(model, data)
    gains = threat.gains(table)
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # about claimed rows
        search = Search(model, table, threat, limit)
        attacks = search.attacks(gains, with_moves=False)
        doubtful = {
            f.name: f.rule.formula.text
            for f in search.followers.doubtful
            if f.name in model.features
        }
        stays_out = attacks.exact & np.isinf(attacks.price)
        if doubtful and weighs_doubts and stays_out.any():
            doubted = Search(model, table, threat, limit, trust_doubts=True)
            again = doubted.attacks(gains * (stays_out & ~data.deserving), with_moves=False)
            stays_out &= again.exact & np.isinf(again.price)
    gets_in = ~attacks.accepted & (attacks.price < gains)
    counts = np.ones(len(table)) if data.sample_weight is None else data.sample_weight
    followers, left_out = search.read_followers, getattr(model.classifier, "followers_", {})
    undeclared = {
        name: text
        for name, text in search.followers.formulas.items()
        if name not in (threat.derived or {}) and (name in followers.names or name in left_out)
    }
    moving = search.changeable.append(pd.Index(followers.names))
    unchangeable = model.features.difference(moving, sort=False).tolist()
    fates = np.where(attacks.exact, np.uint8(STAYS_OUT), np.uint8(UNPROVEN))
    fates[gets_in], fates[attacks.accepted] = GETS_IN, ACCEPTED
    cells = 4 * data.deserving.view(np.uint8) + fates
    empty = empty_columns(table) if table.is_frame else []
    return Outcome(
        weights=np.bincount(cells, counts, minlength=8).reshape(2, 4),
        squares=data.squares,
        rows=np.bincount(fates, minlength=4),
        pay_nothing=int(np.count_nonzero(gets_in & (attacks.price <= 1e-9 * gains))),
        all_empty=[name for name in empty if name in search.changeable and name in model.features],
        left_out=getattr(model.classifier, "left_out_", {}),
        blame=attacks.blame(counts * (gets_in & ~data.deserving)),
        unchangeable=unchangeable,
        unread=search.changeable.difference(
            [*model.features, *followers.columns, *left_out], sort=False
        ).tolist(),
        free_entry=attacks.free_entry,
        not_exact=attacks.not_exact,
        followers={
            n: text
            for n, text in search.followers.formulas.items()
            if n in model.features or n in left_out
        },
        undeclared={
            name: (text, declaration(name, text, table.names)) for name, text in undeclared.items()
        },
        doubtful={name: declaration(name, text, table.names) for name, text in doubtful.items()},
        stopped_if_doubtful=float(counts @ (stays_out & ~data.deserving)),
        has_looked=search.followers.has_looked or not unchangeable,
    )


def _require_same_units(model: Model) -> None:
    if isinstance(model.classifier, StrategicClassifier) and model.transformers:
        raise InputError(
            f"{type(model.classifier).__name__} read its prices in the units that "
            f"{type(model.transformers[-1]).__name__} puts out, but this audit would read them in "
            "the units of the raw columns. Fit it on the raw columns, or audit the last step alone "
            "on transformed rows."
        )


def _require_same_labels(model: Model, data: Dataset) -> None:
    theirs: Array = np.asarray(model.classes)
    other = data.classes.tolist()[1 - favorable_position(data.target.favorable, data.classes)]
    if find_value(other, theirs.tolist()) is None:
        raise InputError(
            f"The data has the label {other!r}, but the model decides between "
            f"{listing(theirs.tolist())}."
        )
