"""Audit a fitted model under a threat."""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from gameproof._util.errors import DataWarning, InputError, NotInMemory, listing
from gameproof.data.dataset import Dataset
from gameproof.data.labels import favorable_position
from gameproof.data.partitions import added
from gameproof.data.table import Array
from gameproof.data.values import find_value
from gameproof.evaluation.figures import outcomes, people_and_stakes
from gameproof.evaluation.groups import group_sums, groups_in
from gameproof.evaluation.money import summed_charges
from gameproof.evaluation.notes import TRAINING_ROWS, Findings, on_limit
from gameproof.evaluation.operating_point import cut_for
from gameproof.evaluation.result import Audit, Tally, TestedRows
from gameproof.evaluation.snapshot import Trial, snapshots
from gameproof.fitted.unfamiliar import warn_of_damage
from gameproof.learners import StrategicClassifier
from gameproof.learners.policy import Policy
from gameproof.models.layers import Layers
from gameproof.models.model import Model
from gameproof.search.per_row import PerRow
from gameproof.search.routes import search_for
from gameproof.threat.datasets import dataset_of, with_context
from gameproof.threat.followers.results import NO_SURVEY
from gameproof.threat.followers.survey import require_fixed_stakes
from gameproof.threat.threat import Threat, checked


def audit(
    model: object,
    X: object,
    y: ArrayLike,
    threat: Threat,
    sample_weight: ArrayLike | None = None,
    threshold: float | None = None,
    *,
    search_limit: int | None = None,
    max_rejected: float | None = None,
    by: Hashable = None,
) -> Audit:
    """Measure how much of a model's accuracy survives gaming.

    Parameters
    ----------
    model : fitted classifier or function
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
    max_rejected : float, optional
        In place of `threshold`: the strictest one that rejects at most this share of the deserving
        among these rows.
    by : column name, optional
        Gives `Audit.by_group`, with a group for each value. The model need not read the column.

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
    settings = (threat, threshold, search_limit)
    result = audit_each([(model, data)], *settings, in_full=True, max_rejected=max_rejected, by=by)
    if isinstance(own := Layers(model).classifier, StrategicClassifier):
        warn_of_damage(own.select_features(data.preview.table), own.categories_)
        if own.was_trained_on(data):
            return replace(result, on_training_rows=True, notes=[TRAINING_ROWS, *result.notes])
    return result


def audited_rows(
    X: object, y: ArrayLike, threat: Threat, sample_weight: ArrayLike | None = None
) -> Dataset:
    """Each partition must be judged as it would be among all rows."""
    data = dataset_of(X, y, threat, sample_weight)
    return data if data.preview.table.context else with_context(data, threat)


def audit_each(
    pairs: list[tuple[object, Dataset]],
    threat: Threat,
    threshold: float | None = None,
    search_limit: int | None = None,
    in_full: bool = False,
    *,
    max_rejected: float | None = None,
    by: Hashable = None,
    cuts: list[float | None] | None = None,
    with_rows: bool = False,
) -> Audit:
    """One audit of several models, each on rows of its own, where `max_rejected` is met too.

    Only one `in_full` has details, and searches again if followers are in doubt. It has `per_row`,
    as does one `with_rows`.
    `cuts` holds an acceptance score for each model to accept from, or None for its own threshold.
    """
    if threshold is not None and max_rejected is not None:
        raise InputError("max_rejected sets the threshold, so give only one of the two.")
    trials, tallies = [], []
    for (model, data), given in zip(pairs, cuts or [None] * len(pairs), strict=True):
        try:
            keeps_rows = (in_full or with_rows) and bool(len(data.table))
        except NotInMemory:  # a result per row need not fit into one machine
            keeps_rows = False
        cut = given if max_rejected is None else cut_for(model, data, threat, max_rejected)
        settings = (threat, threshold, search_limit, cut)
        tallies.append(data.map_reduce(_play_out, model, *settings, by, in_full, keeps_rows))
        trials.append(Trial(model, data.preview, *settings))
    copies = snapshots(trials) if in_full else []
    result = Audit.of(reduce(added, tallies), threat, by, copies)
    if max_rejected is not None:
        result.notes.append(on_limit(max_rejected, trials))
    return result


def scorer(threat: Threat, threshold: float | None = None) -> "_FloorScorer":
    """A scikit-learn scorer that returns the floor, so no model wins by being hard to search."""
    return _FloorScorer(checked(threat), threshold)


@dataclass(frozen=True)
class _FloorScorer:
    threat: Threat
    threshold: float | None

    def __call__(
        self, model: object, X: object, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        data = audited_rows(X, y, checked(self.threat), sample_weight)
        return audit_each([(model, data)], self.threat, self.threshold).floor

    def _accept_sample_weight(self) -> bool:
        """scikit-learn's searches ask this before they pass row weights on."""
        return True


def _play_out(
    data: Dataset,
    estimator: object,
    threat: Threat,
    threshold: float | None,
    limit: int | None,
    cut: float | None,
    by: Hashable,
    weighs_doubts: bool,
    keeps_rows: bool,
) -> Tally:
    """Let every row respond to the model."""
    table, gains = data.table, threat.gains(data.table)
    groups = {} if by is None else groups_in(table, by)
    model = Trial(estimator, data, threat, threshold, limit, cut).reader
    _require_same_units(model)
    _require_same_labels(model, data)
    _require_known_routes(model)
    require_fixed_stakes(
        table, threat, model.features, getattr(model.classifier, "survey_", NO_SURVEY)
    )
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # about claimed rows
        search = search_for(model, table, threat, limit)
        attacks = search.attacks(gains, with_moves=False)
        rows = PerRow.of(search, attacks, gains)
        found, may_get_in = Findings.of(search, threat, attacks, rows, gains), rows.may_get_in
        if weighs_doubts and found.doubtful and not may_get_in.all():
            doubted = search_for(model, table, threat, limit, trust_doubts=True)
            again = doubted.attacks(gains * ~(may_get_in | data.deserving), with_moves=False)
            may_get_in = may_get_in | ~again.exact | np.isfinite(again.price)
    values = outcomes(rows)
    people, staked = people_and_stakes(values | {"may_get_in_if_doubtful": may_get_in}, data)
    if threat.states_stakes:
        people = people | summed_charges(rows, data)
    weights = 1.0 if data.sample_weight is None else data.sample_weight
    blame = attacks.blame(weights * (rows.gets_in & ~rows.accepted & ~data.deserving)).to_dict()
    tested = TestedRows(rows, table.data.index if table.is_frame else None, data.positions)
    by_group = group_sums(values, data, groups)
    return Tally(people, staked, by_group, blame, found, [tested] if keeps_rows else [])


def _require_same_units(model: Model) -> None:
    if isinstance(model.classifier, StrategicClassifier) and model.layers.transformers:
        raise InputError(
            f"{type(model.classifier).__name__} read its prices in the units that "
            f"{type(model.transformers[-1]).__name__} puts out, but this audit would read them in "
            "the units of the raw columns. Fit it on the raw columns, or audit the last step alone "
            "on transformed rows."
        )


def _require_known_routes(model: Model) -> None:
    """Probing sees only the outcome for true rows, and would miss forgeries and checks' costs."""
    policy = model.classifier
    if isinstance(policy, Policy) and policy.routes_.checks and model.boundary is None:
        raise InputError(
            "A policy with checks cannot be audited as a subclass, or behind something that "
            "changes its decisions. Audit the Policy itself."
        )


def _require_same_labels(model: Model, data: Dataset) -> None:
    theirs: Array = np.asarray(model.classes)
    other = data.classes.tolist()[1 - favorable_position(data.target.favorable, data.classes)]
    # A function has None for a label that it has not given yet.
    if find_value(other, theirs.tolist()) is None and theirs[0] is not None:
        raise InputError(
            f"The data has the label {other!r}, but the model decides between "
            f"{listing(theirs.tolist())}."
        )
