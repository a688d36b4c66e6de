"""A sample of an audit's rows, small enough to audit many times over."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gameproof.costs import FeatureCost
from gameproof.costs.base import priced_column
from gameproof.evaluation.auditing import audit
from gameproof.evaluation.result import Audit, Trial
from gameproof.models.model import Model
from gameproof.table import Array, Table

MOST_ROWS = 2000
SEARCH_LIMIT = 300
_MOST_CATEGORIES = 200


class Sample:
    """Some rows of each trial, weighted so that each class counts as it does in the whole."""

    def __init__(self, result: Audit) -> None:
        self.trials = [_sampled(t, MOST_ROWS // len(result.trials)) for t in result.trials]
        self.threat = self.trials[0].population.threat
        self.shares = np.array([result.reject_all, result.accept_all])
        self.deserving = np.concatenate([t.population.deserving for t in self.trials])
        self.counts = np.concatenate([np.asarray(t.population.counts) for t in self.trials])
        self.rows = int(np.count_nonzero(self.counts))

    @cached_property
    def as_stated(self) -> dict[str, float]:
        return self.audited(lambda trial: trial)

    def audited(self, change: Callable[[Trial], Trial]) -> dict[str, float]:
        """The figures when the cheaters game, after the same change to every trial."""
        rates = np.array([_rates(change(trial)) for trial in self.trials])
        totals = np.array([trial.population.totals for trial in self.trials])
        ungamed, stopped, at_most, rejected = np.average(rates, 0, totals[:, [0, 0, 0, 1]])
        return {
            "floor": float(self.shares @ [stopped, 1 - rejected]),
            "accuracy": float(self.shares @ [at_most, 1 - rejected]),
            "cheaters_stopped": stopped,
            "stopped_at_most": at_most,
            "stopped_ungamed": ungamed,
            "deserving_rejected": rejected,
        }

    def class_shares(self, rows: Array) -> Array:
        """The share of the cheaters, and of the deserving, that these rows make up."""
        chosen, everybody = (
            np.bincount(self.deserving, counts, 2) for counts in (self.counts * rows, self.counts)
        )
        return np.asarray(chosen / everybody)


def judge_of(trial: Trial) -> Model:
    return Model(trial.model, trial.table, trial.population.threat, trial.threshold)


def column_prices(trial: Trial) -> dict[Hashable, Mapping[str, Any]]:
    """The per-column prices as the user wrote them, by name. Other costs have none."""
    cost = trial.population.threat.cost
    if not isinstance(cost, FeatureCost):
        return {}
    features = judge_of(trial).features
    return {priced_column(key, trial.table, features): p for key, p in cost.prices.items()}


def scores(judge: Model, table: Table) -> Array:
    """What a threshold cuts: the probability of `classes_[1]`, or else the decision function."""
    if hasattr(judge.estimator, "predict_proba"):
        return judge.ask_model("predict_proba", table)[:, 1].astype(float)
    if hasattr(judge.estimator, "decision_function"):
        return judge.ask_model("decision_function", table).ravel().astype(float)
    return judge.accepts(table).astype(float)


def _rates(trial: Trial) -> list[float]:
    truth = trial.population
    result = audit(
        trial.model,
        trial.table,
        truth.labels,
        truth.threat,
        truth.counts,
        trial.threshold,
        search_limit=trial.search_limit,
    )
    return [
        result.cheaters_stopped["nobody"],
        result.cheaters_stopped["cheaters"],
        result.stopped_at_most["cheaters"],
        result.deserving_rejected["cheaters"],
    ]


def _sampled(trial: Trial, size: int) -> Trial:
    """Half from each class, as far as the rarer one allows."""
    truth = trial.population
    counts = np.ones(len(trial.table)) if truth.counts is None else truth.counts
    classes = [np.flatnonzero((truth.deserving == side) & (counts > 0)) for side in (False, True)]
    random = np.random.default_rng(0)
    weights = np.zeros(len(counts))
    for rows, others, total in zip(classes, classes[::-1], truth.totals, strict=True):
        room = max(size // 2, size - len(others))
        chosen = random.choice(rows, min(room, len(rows)), replace=False)
        weights[chosen] = counts[chosen] * (total / counts[chosen].sum())
    kept = weights > 0
    # A category can be claimed only if some row shows it, so such rows come along without weight.
    for name, price in column_prices(trial).items():
        if price.get("switch") is not None:
            column: pd.Series = trial.table.column(name)
            lacking = ~(column.duplicated() | column.isin(column[kept]))
            kept[np.flatnonzero(lacking)[:_MOST_CATEGORIES]] = True
    rows = np.flatnonzero(kept)
    return replace(
        trial,
        table=trial.table.take(rows),
        population=replace(truth.take(rows), counts=weights[rows]),
        search_limit=min(trial.search_limit or SEARCH_LIMIT, SEARCH_LIMIT),
    )
