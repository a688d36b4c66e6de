"""The shortcuts that a hardened model must beat."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone

from gameproof.data.dataset import Dataset
from gameproof.data.table import Array, Table
from gameproof.evaluation.choosing import class_sample
from gameproof.evaluation.retraining import retrained
from gameproof.learners import StrategicBoostingClassifier, StrategicLogisticRegression
from gameproof.learners.logistic import plain_batch
from gameproof.learners.policy import Policy
from gameproof.models.forest import Forest
from gameproof.models.model import Model
from gameproof.models.stairs import constant
from gameproof.search.per_row import best_scores
from gameproof.solvers.sweep import best_cutoff, between
from gameproof.threat.costs import Cost
from gameproof.threat.costs.column import ColumnPrice
from gameproof.threat.threat import Threat


class PlainLogisticRegression(StrategicLogisticRegression):
    """The same columns, stakes and penalty as the hardened model, trained as if nobody gamed."""

    usable_costs = (Cost,)

    def _fit(self, data: Dataset) -> None:
        problem = self._problem(data, self._learn_encoding(data), plain_batch)
        stretch = np.where(self._unread(data.preview.table), 0, problem.stretch)
        self._keep(*self._solve(replace(problem, stretch=stretch)))

    def _unread(self, table: Table) -> Array:
        return np.zeros(self.encoding_.width, bool)

    def _lower_score(self, amount: float) -> None:
        if abs(amount) < 1e200:
            super()._lower_score(amount)
        else:
            self._keep(np.zeros(self.encoding_.width), -math.copysign(1, amount))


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
        return PlainLogisticRegression(self.threat_).fit_dataset(data)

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


class UnchangeableBoosting(PlainBoosting):
    """The plain trees, which see nothing of a changeable column but an emptiness that must stay."""

    def _grow(
        self,
        data: Dataset,
        matrix: Array,
        linear: StrategicLogisticRegression,
    ) -> Forest:
        table, hidden = data.table, matrix.copy()
        moves, prices = self.threat_.bind(table, self._features), self._prices(table)
        changeable = self._features.intersection(moves.columns)  # a priced follower is not read
        for name in changeable:
            cells = hidden[:, self._features.get_loc(name)]
            cells[~np.isnan(cells) if name in prices and _stays_empty(prices[name]) else ...] = 0
        forest = super()._grow(data, hidden, linear)
        # Such a column splits only on emptiness, so every number must go the way that zero did.
        positions = self._features.get_indexer(changeable)
        tests = np.isin(forest.feature, positions)
        forest.threshold[tests] = np.where(forest.threshold[tests] >= 0, np.inf, -np.inf)
        return forest


def plain_learners(hardened: BaseEstimator, threat: Threat) -> list[Any]:
    """The unfitted plain model, and the one on unchangeable columns.

    They are of the same family as the hardened model, and have its settings where those carry over.
    Beside a policy with a limit on rejections, they are policies with that limit.
    """
    learner = hardened.unfitted_learner() if isinstance(hardened, Policy) else hardened
    kinds: Any = PlainLogisticRegression, UnchangeableLogisticRegression
    options = {"threat": threat}
    if isinstance(learner, StrategicBoostingClassifier):
        kinds = PlainBoosting, UnchangeableBoosting
    if isinstance(learner, StrategicBoostingClassifier | StrategicLogisticRegression):
        options = learner.get_params(deep=False) | options
    learners = [kind(**options) for kind in kinds]
    if not isinstance(hardened, Policy) or hardened.max_rejected is None:
        return learners
    calm = clone(threat).set_params(share=0)
    return [_unchecked(hardened, learner=each, threat=calm) for each in learners]


def fit_baselines(
    hardened: BaseEstimator, data: Dataset, tuning: Dataset, threat: Threat, retrain: int | None
) -> dict[str, object]:
    """By name. Beside a policy with checks, one is that policy without them.

    With `retrain`, one is the plain model after so many rounds of gaming and retraining.
    """
    models: dict[str, object] = {}
    if isinstance(hardened, Policy) and hardened.checks:
        models["unchecked"] = _unchecked(hardened).fit_dataset(data)
    plain, frozen = (each.fit_dataset(data) for each in plain_learners(hardened, threat))
    models["plain"] = plain
    if isinstance(plain, Policy):
        models["retuned"] = _unchecked(hardened, learner=plain.learner).fit_dataset(data)
    else:
        models["retuned"] = retuned(plain, tuning)
    if retrain is not None:
        models["retrained"] = retrained(plain, data, threat, retrain)
    return models | {"unchangeable": frozen}


def _unchecked(policy: Policy, **changes: object) -> Policy:
    copy: Policy = clone(policy).set_params(checks=(), max_checked=None, **changes)
    return copy


def retuned(
    plain: PlainLogisticRegression | PlainBoosting, data: Dataset
) -> PlainLogisticRegression | PlainBoosting:
    """A copy of the model whose threshold is the best one for the threat on these rows."""
    threat, gap, steps = plain.threat_, 0.05, 2000
    if isinstance(plain, PlainBoosting):  # the best attacks take too long: good ones, on a sample
        sample, gap, steps = data.take(class_sample(data, np.arange(data.size), 1000)), math.inf, 30
        # The sample keeps the classes' shares of the whole.
        scale = np.divide(data.staked, sample.staked)[sample.deserving.view(np.uint8)]
        weights = scale if sample.sample_weight is None else scale * sample.sample_weight
        data = replace(sample, sample_weight=weights)
    model, players = Model(plain, data.table, threat), threat.gaming(data.deserving)
    found = best_scores(model, data.table, threat, gap=gap, players=players, search_limit=steps)
    # Where gaming reaches any score, no finite threshold matters.
    best = np.minimum(found.best.low, 1e300)
    if threat.share < 1:  # each row counts twice: as it games, and as it stands
        best = np.concatenate([best, plain.acceptance_score(data.table)])
        weights = np.outer([threat.share, 1 - threat.share], data.fractions).ravel()
        data = replace(data.take(np.tile(np.arange(data.size), 2)), sample_weight=weights)
    return plain.shifted(between(*best_cutoff(best, data, -1e-9)[:2]))


def _stays_empty(price: ColumnPrice) -> bool:
    """Whether a cell's being empty is beyond change, though its value is not."""
    return price.blank is None and math.isnan(price.fill)
