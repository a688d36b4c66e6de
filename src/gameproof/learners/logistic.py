"""A linear model trained on scores after gaming."""

import math
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gameproof._util.errors import InputError
from gameproof._util.schema import Positive, PositiveInt, Schema
from gameproof.data.dataset import Dataset
from gameproof.data.design import Design
from gameproof.data.partitions import Partitions
from gameproof.data.table import Array, Table
from gameproof.fitted.encoding import Encoding
from gameproof.fitted.linear import FittedLogistic
from gameproof.learners.bounds import training_bounds
from gameproof.learners.encoding import Encoded
from gameproof.learners.linear import LinearLearner
from gameproof.learners.pooled_reach import Pool, PooledReach, pooled
from gameproof.learners.reach import MOST_KINKS, ActionReach, ShiftReach
from gameproof.learners.stand_ins import with_stand_ins
from gameproof.learners.word_reach import WordReach
from gameproof.search.actions import ActionSet
from gameproof.search.words import WordActions, word_options
from gameproof.solvers.batch import Batch
from gameproof.solvers.hinges import HingedProblem
from gameproof.solvers.strategic import Problem
from gameproof.threat.costs import GeometricCost
from gameproof.threat.costs.column import ColumnPrice
from gameproof.threat.costs.geometry import Ball, Geometry, Halfspace
from gameproof.threat.costs.rules import TIE
from gameproof.threat.threat import Threat

# The spread that stands in for a word's own, which would leave rare words next to no penalty.
_WORD_SCALE = 0.05
_SAMPLED_PER_COLUMN = 50


class _Parameters(Schema):
    alpha: Positive
    tol: Positive
    max_iter: PositiveInt


class StrategicLogisticRegression(FittedLogistic, LinearLearner, name="logistic"):
    """Logistic regression that is judged on the scores that people reach by gaming.

    With `who="cheaters"` the problem is convex and the fit finds its optimum, or with very many
    prices that of a bound on the reach. With "everyone" it is optimal where all rows reach equally
    far, and otherwise a local optimum.

    Parameters
    ----------
    threat : Threat
        With a feature, norm, quadratic, linear or mixed cost.
    alpha : float
        The penalty on the squared weights of the standardized columns.
    tol : float
        Stop when a step could lower the objective by less than this share of it. On large
        tables, where each step is dear, the share is up to 100 times this. With very many
        prices, where the fit works on a bound of the reach, it stops within 1e-5 of the optimum.
    max_iter : int

    Attributes
    ----------
    coef_, intercept_
        In the units of the raw columns. The numeric columns come first.
    coef_names_
        What each weight multiplies.
    objective_
        The penalized loss after gaming.

    Examples
    --------
    >>> import gameproof as gp
    >>> threat = gp.Threat(gp.FeatureCost({0: {"up": 1.0}}), favorable="yes", gain=2)
    >>> X, y = [[0], [1], [5], [6]], ["no", "no", "yes", "yes"]
    >>> StrategicLogisticRegression(threat).fit(X, y).predict([[3.5], [4.5]]).tolist()
    ['no', 'yes']
    """

    _parameters = _Parameters

    def best_rises(self, table: Table, rows: Array, gains: Array) -> Array:
        """The most score that these rows can buy from the fitted model with their `gains`."""
        prices, w, wording = self._prices(table), self._sign * self.coef_[0], []
        if isinstance(self.threat_.cost, GeometricCost):
            return ShiftReach(*self._geometry(table), rows, gains).rises(w)
        for name in [name for name in prices if prices[name].rewords]:
            words, weights = self.vocabularies_[name], w[self.encoding_.word_spans[name]]
            bags = table.bag(name).unit_rows(words)
            wording.append(
                WordActions(name, prices.pop(name), table.column(name), bags, words, weights)
            )
        options = word_options(wording, rows, gains)
        each, left = rows[options.places], gains[options.places] - options.prices
        actions = ActionSet(
            table, prices, self.categories_, each, training_bounds(prices, table, self.threat_)
        )
        rises = options.rises + ActionReach(actions, self.encoding_, each, left).rises(w)
        return np.asarray(pd.Series(rises).groupby(options.places).max())

    def _fit(self, data: Dataset) -> None:
        pose = partial(self._problem, data, self._learn_encoding(data))
        table, gain = data.preview.table, self.threat_.gain
        if isinstance(gain, str):
            players, total = data.map_reduce(_count_players, self.threat_)
            gain = total / max(players, 1)
        gain = gain if self.threat_.share else 0
        if not isinstance(self.threat_.cost, GeometricCost):
            self._fit_priced(pose, data, gain)
            return
        geometry, positions = self._geometry(table)
        if gain:
            self._fit_shifts(pose, geometry, positions)
        else:
            self._keep(*self._solve(pose(plain_batch)))

    def _fit_priced(self, pose: Callable[..., Problem], data: Dataset, gain: float) -> None:
        """`gain` is the mean of those who game, and zero if nobody does."""
        prices, own = self._prices(data.preview.table), self.encoding_
        reworded = {name: prices.pop(name) for name in list(prices) if prices[name].rewords}
        start, tol, steps = None, self.tol, 0
        # A bound on the reach of the deserving would flatter a model.
        may_pool = gain and self.threat_.who == "cheaters" and not reworded
        if may_pool and (pool := pooled(prices, own, self.threat_.gain, gain)):
            problem = pose(_priced_batch, self.threat_, prices, reworded, own, pool)
            hinged = HingedProblem.of(problem, pool.hinges)
            w, intercept, self.objective_, steps = hinged.solve(tol, self.max_iter)
            if (polish := pool.polish(problem.batches.all, w)) is None:
                self.n_iter_ = steps
                self._keep(w, intercept)
                return
            start, tol = (w, intercept), max(tol, polish)
        prices, self.encoding_, caps = with_stand_ins(prices, own)
        problem = replace(
            pose(_priced_batch, self.threat_, prices, reworded, self.encoding_), caps=caps
        )
        if gain:
            # A weight that rewards a free and endless move would let everybody in.
            differ = any(price.formulas for price in prices.values())
            rows = data if differ else data.preview.take(np.zeros(1, int))
            free = rows.map_reduce(_free_directions, self.threat_, prices, self.encoding_)
            for sign, count in zip((1, -1), free, strict=True):
                positions = own.numeric.get_indexer(pd.Index(list(prices))[count > 0])
                problem.stretch[positions[problem.forbidden[positions] != 0]] = 0
                problem.forbidden[positions] = sign
        w, intercept, self.objective_, more_steps = problem.solve(tol, self.max_iter, start)
        self.encoding_, self.n_iter_ = own, steps + more_steps
        self._keep(np.delete(w, [cap.top for cap in caps]), intercept)

    def _fit_shifts(
        self, pose: Callable[..., Problem], geometry: Geometry, positions: Array
    ) -> None:
        if isinstance(geometry, Halfspace):
            self._fit_along(pose, geometry.direction, positions)
        elif isinstance(geometry, Ball) and geometry.p == 1 and len(positions) > MOST_KINKS:
            raise InputError(
                f"Training under NormCost(p=1) takes at most {MOST_KINKS:,} changeable columns, "
                f"not {len(positions):,}. Use p=2, or select fewer columns."
            )
        else:
            self._keep(*self._solve(pose(_shifted_batch, self.threat_, geometry, positions)))

    def _fit_along(self, pose: Callable[..., Problem], direction: Array, positions: Array) -> None:
        """Only weights along the direction have finite reach, so it becomes one more column."""
        along = np.zeros(self.encoding_.width)
        along[positions] = direction
        problem = pose(_batch_along, self.threat_, along)
        stretch = problem.stretch.copy()
        length = np.linalg.norm(np.divide(along, stretch, np.zeros_like(along), where=stretch > 0))
        stretch[positions] = 0
        widened = replace(
            problem,
            center=np.append(problem.center, problem.center @ along),
            stretch=np.append(stretch, 1 / length if length else 0),
            spread=np.append(problem.spread, 1),
            forbidden=np.append(problem.forbidden, -1),
        )
        w, intercept = self._solve(widened)
        self._keep(w[:-1] + w[-1] * along, intercept)

    def _problem(
        self,
        data: Dataset,
        numbers: Partitions[Encoded],
        as_batch: Callable[..., Batch],
        *args: object,
    ) -> Problem:
        """The fit on standardized columns. `as_batch` gives each part of the rows its reach."""
        rows, center = self._encode(data, numbers, _SAMPLED_PER_COLUMN)
        variances = rows.all.map_reduce(_variances, center)
        scale = np.ones(len(center))
        scale[: len(self.encoding_.numeric)] = np.sqrt(variances[: len(self.encoding_.numeric)])
        for name in self.encoding_.flagged:
            filled = 1 - center[self.encoding_.starts[name]]  # empty cells add no spread
            scale[self.encoding_.numeric.get_loc(name)] /= math.sqrt(max(filled, 1e-6))
        for span in self.encoding_.word_spans.values():
            scale[span] = _WORD_SCALE
        varies = scale > 1e-11 * np.abs(center)
        stretch = np.divide(1, scale, np.zeros_like(scale), where=varies)
        spread, forbidden = variances * stretch**2, np.zeros(len(center))
        batches = rows.map(as_batch, *args)
        return Problem(batches, data.shares[1], center, stretch, spread, forbidden, self.alpha)

    def _solve(self, problem: Problem) -> tuple[Array, float]:
        w, intercept, self.objective_, self.n_iter_ = problem.solve(self.tol, self.max_iter)
        return w, intercept


def plain_batch(rows: Encoded) -> Batch:
    """As if nobody gamed."""
    return Batch(rows.design, rows.data.deserving, rows.data.weights)


def _count_players(data: Dataset, threat: Threat) -> tuple[int, float]:
    """With the sum of their gains."""
    gains = threat.players(data)[1]
    return len(gains), float(gains.sum())


def _free_directions(
    data: Dataset, threat: Threat, prices: dict[Hashable, ColumnPrice], encoding: Encoding
) -> Array:
    """Shape (2, columns): 1 where a player can raise, or lower, a column at will, and else 0."""
    table, players = data.table, threat.players(data)[0]
    actions = ActionSet(
        table, prices, encoding.categories, players, training_bounds(prices, table, threat)
    )
    highest_fee = math.inf if isinstance(threat.gain, str) else threat.gain * (1 - TIE)
    return np.array(actions.free_directions(highest_fee), int)


def _variances(rows: Encoded, center: Array) -> Array:
    return rows.design.variances(rows.data.fractions, center)


def _priced_batch(
    rows: Encoded,
    threat: Threat,
    prices: dict[Hashable, ColumnPrice],
    reworded: dict[Hashable, ColumnPrice],
    encoding: Encoding,
    pool: Pool | None = None,
) -> Batch:
    table, (gaming, gains) = rows.data.table, threat.players(rows.data)
    actions = ActionSet(
        table, prices, encoding.categories, gaming, training_bounds(prices, table, threat)
    )
    if not len(gaming):
        return plain_batch(rows)
    reach: Any = (
        PooledReach(pool, actions, gaming, gains)
        if pool
        else ActionReach(actions, encoding, gaming, gains)
    )
    for name, price in reworded.items():
        bags = table.bag(name).take(gaming).unit_rows(encoding.vocabularies[name])
        reach = WordReach(reach, name, price, bags, encoding.word_spans[name])
    return replace(plain_batch(rows.with_idle_copies(threat)), reach=reach)


def _shifted_batch(rows: Encoded, threat: Threat, geometry: Geometry, positions: Array) -> Batch:
    gaming, gains = threat.players(rows.data)
    reach = ShiftReach(geometry, positions, gaming, gains) if len(gaming) else None
    return replace(plain_batch(rows.with_idle_copies(threat)), reach=reach)


def _batch_along(rows: Encoded, threat: Threat, along: Array) -> Batch:
    design = Design([*rows.design.parts, rows.design.times(along)[:, None]])
    one_column = Halfspace(pd.Index([0]), np.ones(1))
    return _shifted_batch(rows._replace(design=design), threat, one_column, np.array([len(along)]))
