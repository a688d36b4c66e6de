"""The shortcuts that a hardened model must beat."""

import math
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gameproof.costs import Cost, FeatureCost
from gameproof.costs.geometry import Halfspace, Halfspaces
from gameproof.costs.separable import Claims
from gameproof.learners import StrategicLogisticRegression
from gameproof.learners.reach import MenuReach, ShiftReach
from gameproof.population import Population
from gameproof.response.claims import domain_rows
from gameproof.response.menu import Menu
from gameproof.response.search import changeable_columns
from gameproof.solvers.sweep import best_cutoff, between
from gameproof.table import Array, Table
from gameproof.threat import Threat


class PlainLogisticRegression(StrategicLogisticRegression):
    """The same columns, stakes and penalty as the hardened model, trained as if nobody gamed."""

    usable_costs = (Cost,)

    def _fit(self, table: Table, population: Population) -> None:
        problem = self._problem(table, population)
        stretch = np.where(self._unread(table), 0, problem.stretch)
        self._keep(*self._solve(replace(problem, stretch=stretch)))

    def _unread(self, table: Table) -> Array:
        return np.zeros(self.encoding_.width, bool)

    def retuned(self, table: Table, population: Population) -> "PlainLogisticRegression":
        """A copy whose threshold is the best one for the threat on these rows."""
        scores = self.acceptance_score(table)
        gains = self.threat.gains(table)
        rows = np.flatnonzero(population.gaming(self.threat.who) & (gains > 0))
        scores[rows] = self._highest_scores(table, scores[rows], rows, gains[rows])
        # Where gaming reaches any score, no finite threshold matters.
        cutoff = between(*best_cutoff(np.minimum(scores, 1e300), population, -1e-9)[:2])
        tuned = copy(self)
        if abs(cutoff) < 1e200:
            tuned.intercept_ = self.intercept_ - self._sign * cutoff
        else:
            tuned._keep(np.zeros(self.encoding_.width), -math.copysign(1, cutoff))
        return tuned

    def _highest_scores(self, table: Table, scores: Array, rows: Array, gains: Array) -> Array:
        cost: Any = self.threat.cost
        w = self._sign * self.coef_[0]
        if isinstance(cost, FeatureCost):
            menu = Menu(table, self._prices(table), self.categories_, rows)
            return scores + MenuReach(menu, self.encoding_, rows, gains).rises(w)
        bound = cost.bind(table, self._features)
        if isinstance(bound, Claims):
            claimed = pd.Series(self.acceptance_score(domain_rows(table, bound)))
            reaches = bound.reaches(table.take(rows).dense(self._features), gains)
            for levels, reach in zip(bound.levels(bound.points), reaches, strict=True):
                best = claimed.groupby(levels).max().cummax()
                scores = np.maximum(
                    scores, np.append(-np.inf, best)[best.index.searchsorted(reach)]
                )
            return scores
        positions = self.encoding_.numeric.get_indexer(bound.columns)
        geometry = bound.cheapest_piece(w[positions]) if isinstance(bound, Halfspaces) else bound
        if isinstance(geometry, Halfspace) and geometry.free_shift(w[positions]) is not None:
            return np.full(len(rows), np.inf)
        return np.asarray(scores + ShiftReach(geometry, positions, rows, gains).rises(w))


class UnchangeableLogisticRegression(PlainLogisticRegression):
    """The plain model with no weight on any column that can change."""

    def _unread(self, table: Table) -> Array:
        cost: Any = self.threat.cost
        changeable = changeable_columns(cost.bind(table, self._features))
        unread = np.array(self.encoding_.sources().isin(changeable))
        # A cell's value can change while its being empty cannot.
        for name, price in self._prices(table).items():
            if name in self.encoding_.flagged and price.blank is None and math.isnan(price.fill):
                unread[self.encoding_.starts[name]] = False
        return unread


def fit_baselines(
    hardened: Any, table: Table, y: Any, population: Population
) -> dict[str, StrategicLogisticRegression]:
    threat: Threat = population.threat
    same_family = isinstance(hardened, StrategicLogisticRegression)
    options = {"alpha": hardened.alpha} if same_family else {}
    plain = PlainLogisticRegression(threat, **options).fit(table, y, population.counts)
    frozen = UnchangeableLogisticRegression(threat, **options).fit(table, y, population.counts)
    return {"plain": plain, "retuned": plain.retuned(table, population), "unchangeable": frozen}
