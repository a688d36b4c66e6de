"""A linear model trained on scores after gaming."""

import math
from collections.abc import Hashable
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import expit

from gameproof.costs import Cost, FeatureCost, GeometricCost
from gameproof.costs.base import priced_column
from gameproof.costs.feature import ColumnPrice
from gameproof.costs.geometry import Ball, Geometry, Halfspace
from gameproof.errors import InputError
from gameproof.learners.base import StrategicClassifier
from gameproof.learners.encoding import Encoding
from gameproof.learners.reach import MOST_KINKS, MenuReach, ShiftReach
from gameproof.population import Population
from gameproof.response.menu import Menu
from gameproof.response.shifts import require_filled
from gameproof.solvers.design import Design
from gameproof.solvers.strategic import Problem
from gameproof.table import Array, Table
from gameproof.threat import Threat


class StrategicLogisticRegression(StrategicClassifier):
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

    def predict_proba(self, X: Any) -> Array:
        """The logistic function of the score, for each class in the order of `classes_`."""
        scores = self.decision_function(X)
        return np.column_stack([expit(-scores), expit(scores)])

    @property
    def categories_(self) -> dict[Hashable, list[Any]]:
        return dict(self.encoding_.categories)

    @property
    def coef_names_(self) -> list[str]:
        return self.encoding_.names()

    def _fit(self, table: Table, population: Population) -> None:
        cost: Any = self.threat.cost
        gains = self.threat.gains(table)
        rows = np.flatnonzero(population.gaming(self.threat.who) & (gains > 0))
        if isinstance(cost, GeometricCost):
            self._fit_shifts(table, population, cost.bind(table, self._features), rows, gains[rows])
            return
        prices = self._prices(table)
        problem = self._problem(table, population, prices)
        menu = Menu(table, prices, self.encoding_.categories, rows)
        if len(rows):
            reach = MenuReach(menu, self.encoding_, rows, gains[rows])
            problem = replace(problem, reach=reach)
            # A weight that rewards a free and endless move would let everybody in.
            for sign, is_free in zip((1, -1), menu.free_directions(), strict=True):
                positions = self.encoding_.numeric.get_indexer(menu.columns[is_free])
                problem.stretch[positions[problem.forbidden[positions] != 0]] = 0
                problem.forbidden[positions] = sign
        self._keep(*self._solve(problem))

    def _fit_shifts(
        self, table: Table, population: Population, geometry: Geometry, rows: Array, gains: Array
    ) -> None:
        problem = self._problem(table, population, {})
        positions = movable_positions(self.encoding_, geometry.columns)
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

    def _prices(self, table: Table) -> dict[Hashable, ColumnPrice]:
        """The per-column prices of the model's own columns."""
        cost = self.threat.cost
        prices = cost.bind(table, self._features) if isinstance(cost, FeatureCost) else {}
        return {name: price for name, price in prices.items() if name in self._features}

    def _problem(
        self, table: Table, population: Population, prices: dict[Hashable, ColumnPrice]
    ) -> Problem:
        """Learn the encoding, and state the fit as if nobody gamed."""
        shares = np.ones(len(table)) if population.counts is None else population.counts.copy()
        shares /= shares.sum()
        self.encoding_, design = Encoding.learn(table, self._features, prices, shares)
        indicators = [shares @ part for part in design.parts[1:]]
        center = np.concatenate([self.encoding_.means, *indicators])
        variances = design.variances(shares, center)
        scale = np.ones(len(center))
        scale[: len(self.encoding_.numeric)] = np.sqrt(variances[: len(self.encoding_.numeric)])
        for name in self.encoding_.flagged:
            filled = 1 - center[self.encoding_.starts[name]]  # empty cells add no spread
            scale[self.encoding_.numeric.get_loc(name)] /= math.sqrt(max(filled, 1e-6))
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
        for name, kind in (("alpha", Real), ("tol", Real), ("max_iter", Integral)):
            value: Any = getattr(self, name)
            if not (isinstance(value, kind) and 0 < value < math.inf):  # type: ignore[operator]
                raise InputError(f"{name} must be a positive number, not {value!r}.")
        w, intercept, self.objective_, self.n_iter_ = problem.solve(self.tol, self.max_iter)
        return w, intercept

    def _keep(self, w: Array, intercept: float) -> None:
        self.coef_ = self._sign * w[None] + 0.0
        self.intercept_ = np.array([self._sign * intercept])

    def _score(self, table: Table) -> Array:
        numeric = self.encoding_.numeric
        numbers = table.matrix(numeric)
        gappy = table.gappy(numeric)
        if len(gappy) and isinstance(self.threat.cost, GeometricCost):
            require_filled(gappy.intersection(self.threat.cost.bind(table, self._features).columns))
        w = self._sign * self.coef_[0]
        # Making a category up must not pay: where one can be claimed, unknown counts as worst.
        keys = self.threat.cost.named_columns() if self.encoding_.categories else []
        keys = [key for key in keys if not isinstance(key, str) or key in self._features]
        worst = self.encoding_.lowest(w, (priced_column(key, table, table.names) for key in keys))
        scores = self.encoding_.design(table, numbers, gappy, worst).times(w)
        scores += self._sign * self.intercept_[0]
        return scores

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        cost = getattr(self.threat, "cost", None)
        tags.input_tags.allow_nan = isinstance(cost, FeatureCost)
        return tags


def movable_positions(encoding: Encoding, columns: pd.Index) -> Array:
    """Where the columns of a geometric cost are among the encoded ones."""
    positions: Array = encoding.numeric.get_indexer(columns)
    if (positions < 0).any():
        name = columns[positions.argmin()]
        reason = "holds categories" if name in encoding.categories else "is set aside by the threat"
        raise InputError(
            f"The cost moves column {name!r}, which {reason}. Take it out of the cost."
        )
    require_filled(columns[columns.isin(encoding.flagged)])
    return positions
