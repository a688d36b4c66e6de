"""Audit a hardened model beside its baselines, on rows that none of them has seen."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from gameproof.costs import FeatureCost
from gameproof.errors import InputError
from gameproof.evaluation.auditing import play_out
from gameproof.evaluation.baselines import fit_baselines
from gameproof.evaluation.choosing import candidates, choose, folds, name_of, periods, tuned
from gameproof.evaluation.result import Audit, Outcome, Trial
from gameproof.learners import StrategicClassifier
from gameproof.population import Population
from gameproof.progress import progress
from gameproof.table import Table
from gameproof.threat import Threat, checked

_FOLDS = 5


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
    choice
        Why that learner was taken, if there was a choice. Each fold makes its own.
    estimator
        The hardened model's learner with its chosen settings, ready to fit on all rows.
    """

    audits: dict[str, Audit]
    learner: str
    method: str
    choice: str
    estimator: StrategicClassifier = field(repr=False, compare=False)

    def __getitem__(self, model: str) -> Audit:
        return self.audits[model]

    def to_dict(self) -> dict[str, Any]:
        """The figures as plain values, ready for JSON."""
        audits = {model: result.to_dict() for model, result in self.audits.items()}
        return {**audits, "learner": self.learner, "method": self.method, "choice": self.choice}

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
    order_by: str | None = None,
) -> Comparison:
    """Train a hardened model and three baselines, and audit them on unseen rows.

    Parameters
    ----------
    X, y
        Raw rows and their labels.
    threat : Threat
    learner : name, class or estimator, optional
        By default the best of those that can use the cost, validated within the training rows.
    test : (X, y) or (X, y, sample_weight), optional
        Your own test rows. Without them, five stratified folds take turns.
    sample_weight : array, optional
        Takes the place of the threat's weight column.
    order_by : column name, optional
        Train on the earliest 60% of rows, choose the learner, `alpha` and the retuned threshold on
        the next 20%, and test on the latest. The column is not a feature.
    """
    if order_by is not None:
        if test is not None:
            raise InputError("Give either test rows or a column to order by, not both.")
        threat = clone(checked(threat)).set_params(
            ignore=[*dict.fromkeys([*threat.ignore, order_by])]
        )
    estimators, choices = candidates(learner, checked(threat)), []
    table = _with_declared_categories(Table.of(X), threat)
    population = Population.of(table, y, threat, sample_weight)
    trials: dict[str, list[Trial]] = defaultdict(list)
    for name in table.names.intersection(threat.text_columns()):
        table.bag(name)  # split once, for all folds

    def train_and_test(train: tuple[Table, Population], unseen: tuple[Table, Population]) -> None:
        rows, truth = train
        choices.append(choose(estimators, rows, truth))
        hardened = clone(choices[-1][0]).fit(rows, truth.labels, truth.counts)
        models = {"hardened": hardened, **fit_baselines(hardened, rows, truth)}
        for name, model in models.items():
            trials[name].append(Trial(model, *unseen))

    if order_by is not None:
        train, tune, unseen = periods(table, population, order_by)
        choices.append(tuned(estimators, table, population, train, tune))
        rows, truth, tested = table.take(train), population.take(train), population.take(unseen)
        hardened = clone(choices[0][0]).fit(rows, truth.labels, truth.counts)
        baselines = fit_baselines(hardened, rows, truth, (table.take(tune), population.take(tune)))
        for name, model in {"hardened": hardened, **baselines}.items():
            trials[name].append(Trial(model, table.take(unseen), tested))
        method = (
            f"the latest {len(unseen):,} rows by {order_by}, after training on the first "
            f"{len(train):,} and tuning on the next {len(tune):,}"
        )
    elif test is None:
        splits = folds(population, _FOLDS)
        with progress("Training on each fold", len(splits)) as advance:
            for split in splits:
                train_and_test(*((table.take(rows), population.take(rows)) for rows in split))
                advance(1)
        tested = population.take(np.concatenate([unseen for _, unseen in splits]))
        method = f"{len(splits)}-fold cross-validation on {len(table):,} rows"
        if len(splits) == 1:
            method = f"{len(tested.deserving):,} rows held out of {len(table):,}"
    else:
        if not (isinstance(test, tuple | list) and len(test) in (2, 3)):
            raise InputError("Give the test rows as (X, y) or (X, y, sample_weight).")
        rows = Table.of(test[0])
        tested = Population.of(rows, test[1], threat, *test[2:])
        train_and_test((table, population), (rows, tested))
        method = f"{len(rows):,} separate test rows"
    audits = {}
    with progress("Auditing", len(trials)) as advance:
        for name, parts in trials.items():
            audits[name] = Audit.of(_pooled(list(map(play_out, parts))), tested, parts)
            advance(1)
    estimator, choice = (
        choices[0] if test is not None or order_by else choose(estimators, table, population)
    )
    return Comparison(audits, name_of(estimator), method, choice, estimator)


def _with_declared_categories(table: Table, threat: Threat) -> Table:
    """A rare category that can be claimed must not look misspelt in a fold that lacks it."""
    if table.is_sparse or not isinstance(threat.cost, FeatureCost):
        return table
    prices = threat.cost.bind(table, threat.features(table))
    declared = {
        name: "category" for name, price in prices.items() if isinstance(price.switch, dict)
    }
    return Table.of(pd.DataFrame(table.data).astype(declared)) if declared else table


def _pooled(parts: list[Outcome]) -> Outcome:
    per_row = ("accepted", "gets_in", "unproven", "pays_nothing")
    joined: Any = {name: np.concatenate([getattr(p, name) for p in parts]) for name in per_row}
    blame = pd.concat([part.blame for part in parts]).groupby(level=0, sort=False).sum()
    undeclared = {name: text for part in parts for name, text in part.undeclared.items()}
    return replace(parts[0], blame=blame, undeclared=undeclared, **joined)
