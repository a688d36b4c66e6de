"""What an audit keeps for its details: its own copy of the model, the threat and some rows."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gameproof.data.dataset import Dataset
from gameproof.data.labels import Stakes
from gameproof.data.table import Context, Table
from gameproof.models.model import Model
from gameproof.models.rules import model_of
from gameproof.threat.costs import FeatureCost
from gameproof.threat.costs.base import priced_column
from gameproof.threat.followers.survey import sample_of
from gameproof.threat.threat import Threat

# All rows are kept up to these sizes. Copying more would slow down an audit that needs no report.
_KEPT_ROWS, _KEPT_CELLS = 100_000, 2**21
SAMPLE_ROWS = 2000  # for the prices and the what-ifs
_MOST_CATEGORIES = 200


@dataclass(frozen=True)
class Trial:
    """A model, and the unseen rows on which it was audited, or a sample of them.

    `cut` is the acceptance score that a limit on rejections put in the place of `threshold`.
    """

    model: Any
    data: Dataset
    threat: Threat
    threshold: float | None = None
    search_limit: int | None = None
    cut: float | None = None

    @property
    def table(self) -> Table:
        return self.data.table

    @cached_property
    def reader(self) -> Model:
        """One for all searches, so that the model is read once."""
        model = model_of(self.model, self.table, self.threat, self.threshold)
        return model if self.cut is None else model.cut_at(self.cut)

    @cached_property
    def probability(self) -> float | None:
        """That of `classes_[1]` at which the audit had the model decide, if it set one."""
        return self.threshold if self.cut is None else self.reader.probability_at(self.cut)

    @property
    def prices(self) -> dict[Hashable, Mapping[str, Any]]:
        """The per-column prices as the user wrote them, by name. Other costs have none."""
        if not isinstance(cost := self.threat.cost, FeatureCost):
            return {}
        features = self.reader.features
        return {priced_column(key, self.table, features): p for key, p in cost.prices.items()}

    def snapshot(self, among: int, sample: Table) -> "Trial":
        """A copy that no later change to the model, rows or threat reaches. One of `among`.

        `sample` is a copy of the rows that showed the followers in the audit.
        """
        table, model = self.table, self.model
        width = table.data.nnz // len(table) + 1 if table.is_sparse else len(table.names)
        size = max(min(_KEPT_ROWS, _KEPT_CELLS // width), SAMPLE_ROWS)
        with suppress(Exception):  # a model that holds a connection or a lock cannot be copied
            model = deepcopy(model)
        context = replace(table.context or Context({}, None, None), sample=sample)
        data = self.sampled(size // among).data.with_context(context)
        return replace(self, model=model, data=data, threat=deepcopy(self.threat))

    def sampled(self, size: int) -> "Trial":
        """About `size` rows, weighted back to all. Half are of each class, if it has enough."""
        data, random = self.data, np.random.default_rng(0)
        counts = data.counts
        classes = [np.flatnonzero((data.deserving == side) & (counts > 0)) for side in (0, 1)]
        weights = np.zeros(data.size)
        for rows, others, total in zip(classes, classes[::-1], data.totals, strict=True):
            room = max(size // 2, size - len(others), 1)
            chosen = rows if room >= len(rows) else random.choice(rows, room, replace=False)
            weights[chosen] = counts[chosen] * (total / counts[chosen].sum())
        kept = weights > 0
        # A category can be claimed only if some row shows it, so such rows come without weight.
        for name in FeatureCost(self.prices).categorical_columns():
            if not kept.all():
                column: pd.Series = self.table.column(name)
                lacking = ~(column.duplicated() | column.isin(column[kept]))
                kept[np.flatnonzero(lacking)[:_MOST_CATEGORIES]] = True
        rows = np.flatnonzero(kept)
        return replace(self, data=replace(data.take(rows), sample_weight=weights[rows]))


def snapshots(trials: list[Trial]) -> list[Trial]:
    """Trials that shared a sample share its copy, and so what is found in it."""
    samples = [sample_of(trial.table, trial.threat) for trial in trials]
    copies = {sample: sample.copy() for sample in set(samples)}
    pairs = zip(trials, samples, strict=True)
    return [trial.snapshot(len(trials), copies[sample]) for trial, sample in pairs]


@dataclass(frozen=True)
class Assumptions:
    """A trial's threat and threshold as plain values. A cost itself may hold rows and functions."""

    favorable: object
    gain: float | str
    weight: str | None
    stakes: Stakes
    cost: str
    prices: dict[Hashable, Mapping[str, Any]]
    text_columns: list[Hashable]
    constraints: list[str]
    threshold: float | None
    last_class: object

    @classmethod
    def of(cls, trial: Trial) -> "Assumptions":
        threat = trial.threat
        settings = (threat.favorable, threat.gain, threat.weight, threat.stakes)
        cost = (
            "" if trial.prices else str(threat.cost),
            trial.prices,
            threat.text_columns(),
            [*threat.constraints],
        )
        return cls(*settings, *cost, trial.probability, trial.data.classes[1])
