"""Hardt's optimal rule for a linear or separable cost."""

import math
from typing import Any

import numpy as np
import pandas as pd

from gameproof.costs import LinearCost, SeparableCost
from gameproof.costs.base import TIE
from gameproof.costs.separable import count_affordable
from gameproof.errors import InputError
from gameproof.learners.base import StrategicClassifier
from gameproof.population import Population
from gameproof.solvers.design import Design
from gameproof.solvers.sweep import best_cutoff, between
from gameproof.table import Array, Table
from gameproof.threat import Threat


class CutoffClassifier(StrategicClassifier):
    """Accept where c2(x) ≥ `cutoff_`, with the cutoff that is most accurate after gaming.

    For `LinearCost`, c2(x) is direction · x. Where every column can change, and under
    `SeparableCost` every row is in the domain, no other rule does better on the training rows.

    Parameters
    ----------
    threat : Threat
        With a linear or separable cost.

    Attributes
    ----------
    cutoff_
        Infinite if rejecting or accepting everybody is best.
    coef_, intercept_
        The same rule as a linear model, for `LinearCost`.

    Examples
    --------
    >>> import gameproof as gp
    >>> threat = gp.Threat(gp.LinearCost([1.0]), favorable=1, gain=2, who="everyone")
    >>> CutoffClassifier(threat).fit([[0], [1], [3], [4]], [0, 0, 1, 1]).cutoff_
    4.0
    """

    usable_costs = (LinearCost, SeparableCost)

    def __init__(self, threat: Threat) -> None:
        self.threat = threat

    def _fit(self, table: Table, population: Population) -> None:
        cost: Any = self.threat.cost
        gains = self.threat.gains(table)
        if isinstance(cost, SeparableCost):
            self.cutoff_ = self._separable_cutoff(table, population, cost, gains)
            return
        self._aim(table)
        levels = self._levels(table)
        if self.threat.who == "cheaters":
            levels += gains * ~population.deserving
        else:
            levels += gains
        # A deserving person who must pay the whole gain stays out, but one who is already on the
        # cutoff is in. Levels that differ only by rounding count as equal.
        slack = TIE / 4 * float(np.median(np.abs(levels[:: len(levels) // 1024 + 1])) + gains[0])
        strict = self.threat.who == "everyone" and gains.any()
        self._publish(
            between(*best_cutoff(levels, population, -slack - 1e-300 if strict else slack))
        )

    def _readable(self, table: Table) -> pd.Index:
        """Just the direction's columns, where all go by name."""
        features, named = self.threat.features(table), self.threat.cost.named_columns()
        if named and table.has_names and all(name in features for name in named):
            return features[features.isin(named)]
        return features

    def _aim(self, table: Table) -> None:
        cost: Any = self.threat.cost
        geometry = cost.bind(table, self._features)
        if len(aside := geometry.columns.difference(self._features)):
            raise InputError(f"The threat both prices and sets aside column {aside[0]!r}.")
        self._columns, self._direction = geometry.columns, geometry.direction

    def _publish(self, cutoff: float) -> None:
        self.cutoff_ = cutoff
        weights = np.zeros(self.n_features_in_)
        if math.isfinite(cutoff):
            weights[self._features.get_indexer(self._columns)] = self._direction
        self.coef_ = self._sign * weights[None] + 0.0
        self.intercept_ = -self._sign * np.array([cutoff if weights.any() else np.sign(cutoff)])

    def _separable_cutoff(
        self, table: Table, population: Population, cost: SeparableCost, gains: Array
    ) -> float:
        matrix = table.dense(self._features)
        starts, own = cost.starts(matrix), cost.levels(matrix)
        if (stuck := (own - starts >= gains) & (gains > 0)).any():
            raise InputError(
                f"In row {stuck.argmax() + 1}, c2(x) is not below c1(x) + gain. A cutoff is the "
                "best rule only if everybody can afford to claim their own point."
            )
        # Number the values of c2 on the domain from 1, and find the last that accepts each row.
        values = np.unique(cost.levels(cost.points(self._features)))
        last = np.searchsorted(values, own, side="right")
        affordable = np.maximum(last, count_affordable(values, starts, gains))
        last = np.where(population.gaming(self.threat.who), affordable, last)
        cutoffs = np.concatenate([[-math.inf], values, [math.inf]])
        low, high = best_cutoff(last + 1.0 * ~population.deserving, population)
        return (
            between(low, high) if math.isinf(low + high) else float(cutoffs[int(low + high) // 2])
        )

    def _levels(self, table: Table) -> Array:
        """c2 of each row."""
        cost: Any = self.threat.cost
        if isinstance(cost, SeparableCost):
            return cost.levels(table.dense(self._features)).copy()
        if table.is_frame:
            matrix, direction = table.matrix(self._columns), self._direction
        else:
            matrix, direction = table.matrix(table.names), np.zeros(len(table.names))
            direction[self._columns.to_numpy()] = self._direction
        with np.errstate(invalid="ignore"):
            levels = Design([matrix]).times(direction)
        if not np.isfinite(levels.sum()):
            name = table.gappy(self._columns if table.is_frame else table.names)[0]
            raise InputError(f"Column {name!r} has empty cells (NaN); a cutoff needs them filled.")
        return levels

    def _score(self, table: Table) -> Array:
        scores = self._levels(table)
        if math.isinf(self.cutoff_):
            return np.full(len(table), -np.sign(self.cutoff_))
        scores -= self.cutoff_
        # A row on the cutoff is accepted, whichever way its sum was rounded.
        rounding = TIE / 4 * abs(self.cutoff_) if hasattr(self, "coef_") else 0.0
        scores[np.abs(scores) <= rounding] = np.finfo(np.float64).tiny
        return scores
