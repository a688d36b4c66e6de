"""A linear model trained on scores after gaming."""

import math
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from gameproof.costs import Cost, FeatureCost, GeometricCost
from gameproof.costs.geometry import Ball, Halfspace
from gameproof.errors import InputError
from gameproof.learners.linear import LinearLearner
from gameproof.learners.reach import MOST_KINKS, MenuReach, ShiftReach
from gameproof.learners.word_reach import WordReach
from gameproof.population import Population
from gameproof.response.menu import Menu
from gameproof.response.wording import WordMenu, word_options
from gameproof.solvers.design import Design
from gameproof.solvers.strategic import Problem
from gameproof.table import Array, Table
from gameproof.threat import Threat

# The spread that stands in for a word's own, which would leave rare words next to no penalty.
_WORD_SCALE = 0.05


class StrategicLogisticRegression(LinearLearner):
    """Logistic regression that is judged on the scores that people reach by gaming.

    With `who="cheaters"` the problem is convex and the fit finds its optimum. With "everyone" it
    is optimal where all rows reach equally far, and otherwise a local optimum.

    Parameters
    ----------
    threat : Threat
        With a feature, norm, quadratic, linear or mixed cost.
    alpha : float
        The penalty on the squared weights of the standardized columns.
    tol : float
        Stop when a step could lower the objective by less than this share of it. On large
        tables, where each step is dear, the share is 100 times this.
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

    usable_costs: ClassVar[tuple[type[Cost], ...]] = (FeatureCost, GeometricCost)

    def __init__(
        self, threat: Threat, alpha: float = 1e-3, tol: float = 1e-8, max_iter: int = 1000
    ) -> None:
        self.threat = threat
        self.alpha = alpha
        self.tol = tol
        self.max_iter = max_iter

    def _feature_reach(self, table: Table, rows: Array, gains: Array) -> Array:
        """The most score that these rows can buy from the fitted model, under per-column prices."""
        prices, w, wording = self._prices(table), self._sign * self.coef_[0], []
        for name in [name for name in prices if prices[name].rewords]:
            words, weights = self.vocabularies_[name], w[self.encoding_.word_spans[name]]
            bags = table.bag(name).unit_rows(words)
            wording.append(
                WordMenu(name, prices.pop(name), table.column(name), bags, words, weights)
            )
        options = word_options(wording, rows, gains)
        each, left = rows[options.places], gains[options.places] - options.prices
        menu = Menu(table, prices, self.categories_, each)
        rises = options.rises + MenuReach(menu, self.encoding_, each, left).rises(w)
        return np.asarray(pd.Series(rises).groupby(options.places).max())

    def _fit(self, table: Table, population: Population) -> None:
        gains = self.threat.gains(table)
        rows = np.flatnonzero(population.gaming(self.threat.who) & (gains > 0))
        if isinstance(self.threat.cost, GeometricCost):
            self._fit_shifts(table, population, rows, gains[rows])
            return
        prices = self._prices(table)
        problem = self._problem(table, population)
        reworded = {name: prices.pop(name) for name in list(prices) if prices[name].rewords}
        menu = Menu(table, prices, self.encoding_.categories, rows)
        if len(rows):
            reach: Any = MenuReach(menu, self.encoding_, rows, gains[rows])
            for name, price in reworded.items():
                bags = table.bag(name).take(rows).unit_rows(self.encoding_.vocabularies[name])
                reach = WordReach(reach, name, price, bags, self.encoding_.word_spans[name])
            problem = replace(problem, reach=reach)
            # A weight that rewards a free and endless move would let everybody in.
            for sign, is_free in zip((1, -1), menu.free_directions(), strict=True):
                positions = self.encoding_.numeric.get_indexer(menu.columns[is_free])
                problem.stretch[positions[problem.forbidden[positions] != 0]] = 0
                problem.forbidden[positions] = sign
        self._keep(*self._solve(problem))

    def _fit_shifts(self, table: Table, population: Population, rows: Array, gains: Array) -> None:
        problem = self._problem(table, population)
        geometry, positions = self._geometry(table)
        if not len(rows):
            self._keep(*self._solve(problem))
        elif isinstance(geometry, Halfspace):
            self._fit_along(problem, geometry.direction, positions, rows, gains)
        elif isinstance(geometry, Ball) and geometry.p == 1 and len(positions) > MOST_KINKS:
            raise InputError(
                f"Training under NormCost(p=1) takes at most {MOST_KINKS:,} changeable columns, "
                f"not {len(positions):,}. Use p=2, or select fewer columns."
            )
        else:
            reach = ShiftReach(geometry, positions, rows, gains)
            self._keep(*self._solve(replace(problem, reach=reach)))

    def _fit_along(
        self, problem: Problem, direction: Array, positions: Array, rows: Array, gains: Array
    ) -> None:
        """Only weights along the direction have finite reach, so it becomes one more column."""
        along = np.zeros(len(problem.center))
        along[positions] = direction
        stretch = problem.stretch.copy()
        length = np.linalg.norm(np.divide(along, stretch, np.zeros_like(along), where=stretch > 0))
        stretch[positions] = 0
        one_column = Halfspace(pd.Index([0]), np.ones(1))
        widened = replace(
            problem,
            design=Design([*problem.design.parts, problem.design.times(along)[:, None]]),
            center=np.append(problem.center, problem.center @ along),
            stretch=np.append(stretch, 1 / length if length else 0),
            spread=np.append(problem.spread, 1),
            forbidden=np.append(problem.forbidden, -1),
            reach=ShiftReach(one_column, np.array([len(along)]), rows, gains),
        )
        w, intercept = self._solve(widened)
        self._keep(w[:-1] + w[-1] * along, intercept)

    def _problem(self, table: Table, population: Population) -> Problem:
        """The fit as if nobody gamed."""
        design, shares, center = self._encode(table, population)
        variances = design.variances(shares, center)
        scale = np.ones(len(center))
        scale[: len(self.encoding_.numeric)] = np.sqrt(variances[: len(self.encoding_.numeric)])
        for name in self.encoding_.flagged:
            filled = 1 - center[self.encoding_.starts[name]]  # empty cells add no spread
            scale[self.encoding_.numeric.get_loc(name)] /= math.sqrt(max(filled, 1e-6))
        for span in self.encoding_.word_spans.values():
            scale[span] = _WORD_SCALE
        varies = scale > 1e-11 * np.abs(center)
        stretch = np.divide(1, scale, np.zeros_like(scale), where=varies)
        return Problem(
            design,
            center,
            stretch,
            spread=variances * stretch**2,
            forbidden=np.zeros(len(center)),
            deserving=population.deserving,
            weights=population.weights,
            alpha=self.alpha,
            reach=None,
        )

    def _solve(self, problem: Problem) -> tuple[Array, float]:
        self._require_positive("alpha", "tol", "max_iter")
        w, intercept, self.objective_, self.n_iter_ = problem.solve(self.tol, self.max_iter)
        return w, intercept
