"""The shortcuts that a hardened model must beat."""

import math
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gameproof.data.dataset import Dataset
from gameproof.data.table import Array, Table
from gameproof.evaluation.choosing import class_sample
from gameproof.learners import StrategicBoostingClassifier, StrategicLogisticRegression
from gameproof.learners.logistic import plain_cases
from gameproof.learners.reach import ShiftReach
from gameproof.models.forest import Forest
from gameproof.models.model import Model
from gameproof.models.stairs import constant
from gameproof.search.claims import domain_rows
from gameproof.search.forests import ForestSearch
from gameproof.solvers.sweep import best_cutoff, between
from gameproof.threat.costs import Cost, FeatureCost
from gameproof.threat.costs.column import ColumnPrice
from gameproof.threat.costs.geometry import Halfspace, Halfspaces
from gameproof.threat.costs.separable import Claims


class PlainLogisticRegression(StrategicLogisticRegression):
    """The same columns, stakes and penalty as the hardened model, trained as if nobody gamed."""

    usable_costs = (Cost,)

    def _fit(self, data: Dataset) -> None:
        problem = self._problem(data, self._learn_encoding(data), plain_cases)
        stretch = np.where(self._unread(data.preview.table), 0, problem.stretch)
        self._keep(*self._solve(replace(problem, stretch=stretch)))

    def _unread(self, table: Table) -> Array:
        return np.zeros(self.encoding_.width, bool)

    def retuned(self, data: Dataset) -> "PlainLogisticRegression":
        """A copy whose threshold is the best one for the threat on these rows."""
        table = data.table
        scores = self.acceptance_score(table)
        rows, gains = self.threat_.players(data)
        scores[rows] = self._highest_scores(table, scores[rows], rows, gains)
        # Where gaming reaches any score, no finite threshold matters.
        cutoff = between(*best_cutoff(np.minimum(scores, 1e300), data, -1e-9)[:2])
        tuned = copy(self)
        if abs(cutoff) < 1e200:
            tuned.intercept_ = self.intercept_ - self._sign * cutoff
        else:
            tuned._keep(np.zeros(self.encoding_.width), -math.copysign(1, cutoff))
        return tuned

    def _highest_scores(self, table: Table, scores: Array, rows: Array, gains: Array) -> Array:
        cost: Any = self.threat_.cost
        w = self._sign * self.coef_[0]
        if isinstance(cost, FeatureCost):
            return np.asarray(scores + self.best_rises(table, rows, gains))
        bound = self.threat_.bind(table, self._features)
        if isinstance(bound, Claims):
            claimed = pd.Series(self.acceptance_score(domain_rows(table, bound)))
            reaches = bound.reaches(table.take(rows).dense(self._features), gains)
            for levels, reach in zip(bound.levels(bound.points), reaches, strict=True):
                best = claimed.groupby(levels).max().cummax()
                scores = np.maximum(
                    scores, np.append(-np.inf, best)[best.index.searchsorted(reach)]
                )
            return scores
        bound, positions = self.encoding_.movable(bound)
        geometry = bound.cheapest_piece(w[positions]) if isinstance(bound, Halfspaces) else bound
        if isinstance(geometry, Halfspace) and geometry.free_shift(w[positions]) is not None:
            return np.full(len(rows), np.inf)
        return np.asarray(scores + ShiftReach(geometry, positions, rows, gains).rises(w))


class UnchangeableLogisticRegression(PlainLogisticRegression):
    """The plain model with no weight on any column that can change."""

    def _unread(self, table: Table) -> Array:
        changeable = self.threat_.bind(table, self._features).columns
        unread = np.array(self.encoding_.sources().isin(changeable))
        for name, price in self._prices(table).items():
            if name in self.encoding_.flagged and _stays_empty(price):
                unread[self.encoding_.starts[name]] = False
        return unread


class PlainBoosting(StrategicBoostingClassifier):
    """LightGBM with the same columns, stakes and settings, trained as if nobody gamed."""

    def _linear(self, data: Dataset) -> StrategicLogisticRegression:
        return PlainLogisticRegression(self.threat_).fit(
            data.table, data.labels, data.sample_weight
        )

    def _grow(
        self,
        data: Dataset,
        matrix: Array,
        linear: StrategicLogisticRegression,
    ) -> Forest:
        share, people = data.shares, np.arange(len(matrix))
        intercept = math.log(share[1] / share[0])
        starts, free = np.full(len(matrix), intercept), np.zeros(matrix.shape[1], int)
        return self._boost(
            data.table, matrix, people, data, data.weights, constant(intercept), starts, free
        )

    def retuned(self, data: Dataset) -> "PlainBoosting":
        """A copy with the best threshold against good attacks on a sample of these rows."""
        rows = class_sample(data, np.arange(data.size), 1000)
        truth = data.take(rows)
        sample = truth.table
        # The sample keeps the classes' shares of the whole.
        scale = np.divide(data.totals, truth.totals)[truth.deserving.view(np.uint8)]
        truth = replace(
            truth,
            sample_weight=scale if truth.sample_weight is None else scale * truth.sample_weight,
        )
        scores, (gaming, gains) = self.acceptance_score(sample), self.threat_.players(truth)
        if len(gaming):
            model = Model(self, sample, self.threat_)
            search = ForestSearch(model, sample, self._prices(sample), {}, gaming)
            goals = np.full(len(gaming), np.inf)
            scores[gaming] = search.run(np.arange(len(gaming)), gains, goals, (30, 30))[1]
        cutoff = np.clip(between(*best_cutoff(scores, truth, -1e-9)[:2]), -1e6, 1e6)
        tuned = copy(self)
        forest = Forest.joined([self.trees_.forest, constant(-self._sign * cutoff)])
        tuned.trees_ = self.trees_._replace(forest=forest)
        return tuned


class UnchangeableBoosting(PlainBoosting):
    """The plain trees, which see nothing of a changeable column but an emptiness that must stay."""

    def _grow(
        self,
        data: Dataset,
        matrix: Array,
        linear: StrategicLogisticRegression,
    ) -> Forest:
        table, hidden = data.table, matrix.copy()
        for name, price in self._prices(table).items():
            cells = hidden[:, self._features.get_loc(name)]
            cells[~np.isnan(cells) if _stays_empty(price) else slice(None)] = 0
        forest = super()._grow(data, hidden, linear)
        # Such a column splits only on emptiness, so every number must go the way that zero did.
        positions = self._features.get_indexer(list(self._prices(table)))
        tests = np.isin(forest.feature, positions)
        forest.threshold[tests] = np.where(forest.threshold[tests] >= 0, np.inf, -np.inf)
        return forest


def fit_baselines(hardened: Any, data: Dataset, tuning: Dataset) -> dict[str, Any]:
    """Of the same family as the hardened model, and with its settings where they carry over."""
    kinds: Any = PlainLogisticRegression, UnchangeableLogisticRegression
    options = {"threat": hardened.threat}
    if isinstance(hardened, StrategicBoostingClassifier):
        kinds = PlainBoosting, UnchangeableBoosting
    if isinstance(hardened, StrategicBoostingClassifier | StrategicLogisticRegression):
        options = hardened.get_params(deep=False)
    plain, frozen = (kind(**options).fit_dataset(data) for kind in kinds)
    return {
        "plain": plain,
        "retuned": plain.retuned(tuning),
        "unchangeable": frozen,
    }


def _stays_empty(price: ColumnPrice) -> bool:
    """Whether a cell's being empty is beyond change, though its value is not."""
    return price.blank is None and math.isnan(price.fill)
