"""Audit a fitted model under a threat."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gameproof.errors import InputError, listing
from gameproof.evaluation.result import Audit, Outcome, Trial
from gameproof.learners import StrategicClassifier
from gameproof.population import Population, favorable_position
from gameproof.response.judge import Judge
from gameproof.response.search import Search
from gameproof.table import Array, Table, find_value
from gameproof.threat import Threat, checked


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
        Raw rows that the model was not trained on, and their true labels.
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
    table = Table.of(X)
    population = Population.of(table, y, checked(threat), sample_weight)
    trial = Trial(model, table, population, threshold, search_limit)
    return Audit.of(play_out(trial), population, [trial])


def scorer(threat: Threat, threshold: float | None = None) -> "_FloorScorer":
    """A scikit-learn scorer that returns the floor, so no model wins by being hard to search."""
    return _FloorScorer(checked(threat), threshold)


@dataclass(frozen=True)
class _FloorScorer:
    threat: Threat
    threshold: float | None

    def __call__(self, model: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        return audit(model, X, y, self.threat, sample_weight, self.threshold).floor

    def _accept_sample_weight(self) -> bool:
        """scikit-learn's searches ask this before they pass row weights on."""
        return True


def play_out(trial: Trial) -> Outcome:
    """Let every row respond to the model."""
    model, table, population = trial.model, trial.table, trial.population
    threat = population.threat
    judge = Judge(model, table, threat, trial.threshold)
    _require_same_units(judge)
    _require_same_labels(judge, population)
    gains = threat.gains(table)
    search = Search(judge, table, threat, trial.search_limit)
    attacks = search.attacks(gains, with_moves=False)
    gets_in = ~attacks.accepted & (attacks.price < gains)
    counts = np.ones(len(table)) if population.counts is None else population.counts
    moving = search.changeable.append(pd.Index(list(search.derivation.formulas)))
    inputs = [c for f in search.derivation.formulas.values() for c in (f.left, f.right)]
    return Outcome(
        accepted=attacks.accepted,
        gets_in=gets_in,
        unproven=~(attacks.accepted | gets_in | attacks.exact),
        pays_nothing=gets_in & (attacks.price <= 1e-9 * gains),
        blame=attacks.blame(counts * (gets_in & ~population.deserving)),
        unchangeable=judge.features.difference(moving, sort=False).tolist(),
        unread=search.changeable.difference([*judge.features, *inputs], sort=False).tolist(),
        free_entry=attacks.free_entry,
        not_exact=attacks.not_exact,
        undeclared={
            name: str(f)
            for name, f in search.derivation.undeclared.items()
            if name in judge.features or name in inputs
        },
    )


def _require_same_units(judge: Judge) -> None:
    if isinstance(judge.classifier, StrategicClassifier) and judge.transformers:
        raise InputError(
            f"{type(judge.classifier).__name__} read its prices in the units that "
            f"{type(judge.transformers[-1]).__name__} puts out, but this audit would read them in "
            "the units of the raw columns. Fit it on the raw columns, or audit the last step alone "
            "on transformed rows."
        )


def _require_same_labels(judge: Judge, population: Population) -> None:
    theirs: Array = np.asarray(judge.classes)
    other = population.classes.tolist()[
        1 - favorable_position(population.threat, population.classes)
    ]
    if find_value(other, theirs.tolist()) is None:
        raise InputError(
            f"The data has the label {other!r}, but the model decides between "
            f"{listing(theirs.tolist())}."
        )
