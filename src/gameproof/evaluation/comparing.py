"""Audit a hardened model beside its baselines, on rows that none of them has seen."""

from collections import defaultdict
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold

from gameproof.costs import FeatureCost
from gameproof.errors import InputError, suggestion
from gameproof.evaluation.auditing import play_out
from gameproof.evaluation.baselines import fit_baselines
from gameproof.evaluation.result import Audit, Outcome, Trial
from gameproof.learners import LEARNERS, StrategicClassifier
from gameproof.population import Population
from gameproof.table import Array, Table
from gameproof.threat import Threat, checked

_FOLDS = 5
# With this many rows of each class in one fold, more folds would add time and little precision.
_ENOUGH_PER_CLASS = 10_000


@dataclass(frozen=True)
class Comparison:
    """Audits of four models on the same unseen rows.

    Attributes
    ----------
    audits
        Of the "hardened" model, the "plain" one, the plain one with its threshold "retuned" for the
        threat, and a plain one on "unchangeable" columns only.
    learner
        The name of the hardened model's learner.
    method
        Where the unseen rows came from.
    """

    audits: dict[str, Audit]
    learner: str
    method: str

    def __getitem__(self, model: str) -> Audit:
        return self.audits[model]

    def to_dict(self) -> dict[str, Any]:
        """The figures as plain values, ready for JSON."""
        audits = {model: result.to_dict() for model, result in self.audits.items()}
        return {**audits, "learner": self.learner, "method": self.method}

    def to_frame(self) -> pd.DataFrame:
        """One row per model and scenario."""
        frames = {model: result.to_frame() for model, result in self.audits.items()}
        return pd.concat(frames, names=["model"])

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """The report as one self-contained page, also written to `path` if one is given."""
        from gameproof.report.html import report

        return report(self, path)

    def _repr_html_(self) -> str:
        from gameproof.report.html import inline

        return inline(self)

    def __str__(self) -> str:
        from gameproof.report.terminal import as_text

        return as_text(self)


def compare(
    X: Any,
    y: Any,
    threat: Threat,
    learner: str | StrategicClassifier | type[StrategicClassifier] | None = None,
    test: tuple[Any, ...] | None = None,
    sample_weight: Any = None,
) -> Comparison:
    """Train a hardened model and three baselines, and audit them on unseen rows.

    Parameters
    ----------
    X, y
        Raw rows and their labels.
    threat : Threat
    learner : name, class or estimator, optional
        By default the first learner that can use the threat's cost.
    test : (X, y) or (X, y, sample_weight), optional
        Your own test rows. Without them, five stratified folds take turns.
    sample_weight : array, optional
        Takes the place of the threat's weight column.
    """
    estimator = _estimator(learner, checked(threat))
    table = _with_declared_categories(Table.of(X), threat)
    population = Population.of(table, y, threat, sample_weight)
    trials: dict[str, list[Trial]] = defaultdict(list)

    def train_and_test(train: tuple[Table, Population], unseen: tuple[Table, Population]) -> None:
        rows, truth = train
        hardened = clone(estimator).fit(rows, truth.labels, truth.counts)
        models = {"hardened": hardened, **fit_baselines(hardened, rows, truth.labels, truth)}
        for name, model in models.items():
            trials[name].append(Trial(model, *unseen))

    if test is None:
        folds = _folds(population)
        for train, unseen in folds:
            train_and_test(*((table.take(r), population.take(r)) for r in (train, unseen)))
        tested = population.take(np.concatenate([unseen for _, unseen in folds]))
        method = f"{len(folds)}-fold cross-validation on {len(table):,} rows"
        if len(folds) == 1:
            method = f"{len(tested.deserving):,} rows held out of {len(table):,}"
    else:
        if not (isinstance(test, tuple | list) and len(test) in (2, 3)):
            raise InputError("Give the test rows as (X, y) or (X, y, sample_weight).")
        rows = Table.of(test[0])
        tested = Population.of(rows, test[1], threat, *test[2:])
        train_and_test((table, population), (rows, tested))
        method = f"{len(rows):,} separate test rows"
    audits = {
        name: Audit.of(_pooled(list(map(play_out, t))), tested, t) for name, t in trials.items()
    }
    names = {kind: name for name, kind in LEARNERS.items()}
    return Comparison(audits, names.get(type(estimator), type(estimator).__name__), method)


def _estimator(learner: Any, threat: Threat) -> StrategicClassifier:
    if learner is None:
        learner = next(k for k in LEARNERS.values() if isinstance(threat.cost, k.usable_costs))
    if isinstance(learner, str):
        if learner not in LEARNERS:
            raise InputError(f"Unknown learner {learner!r}. {suggestion(learner, LEARNERS)}")
        learner = LEARNERS[learner]
    estimator = learner(threat) if isinstance(learner, type) else learner
    if not isinstance(estimator, StrategicClassifier):
        raise InputError(f"The learner must be one of gameproof's, not {learner!r:.60}.")
    estimator.check_cost(threat.cost)
    chosen: StrategicClassifier = clone(estimator).set_params(threat=threat)
    return chosen


def _with_declared_categories(table: Table, threat: Threat) -> Table:
    """A rare category that can be claimed must not look misspelt in a fold that lacks it."""
    if table.is_sparse or not isinstance(threat.cost, FeatureCost):
        return table
    prices = threat.cost.bind(table, threat.features(table))
    switched = [name for name, price in prices.items() if price.switch is not None]
    declared = dict.fromkeys(switched, "category")
    return Table.of(pd.DataFrame(table.data).astype(declared)) if switched else table


def _folds(population: Population) -> list[tuple[Array, Array]]:
    deserving = population.deserving
    counted = deserving if population.counts is None else deserving[population.counts > 0]
    fewest = int(np.bincount(counted).min())
    if fewest < 2:
        raise InputError("One class has a single row, so it cannot be both trained on and tested.")
    splitter = StratifiedKFold(min(_FOLDS, fewest), shuffle=True, random_state=0)
    folds = splitter.split(deserving, deserving)
    return [next(folds)] if fewest >= _FOLDS * _ENOUGH_PER_CLASS else list(folds)


def _pooled(parts: list[Outcome]) -> Outcome:
    per_row = ("accepted", "gets_in", "unproven", "pays_nothing")
    joined: Any = {name: np.concatenate([getattr(p, name) for p in parts]) for name in per_row}
    blame = pd.concat([part.blame for part in parts]).groupby(level=0, sort=False).sum()
    undeclared = {name: text for part in parts for name, text in part.undeclared.items()}
    return replace(parts[0], blame=blame, undeclared=undeclared, **joined)
