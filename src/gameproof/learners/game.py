"""What the learners of a prediction game share."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gameproof.costs import QuadraticCost
from gameproof.errors import InputError, suggestion
from gameproof.games.game import Game, shift_amounts
from gameproof.learners.linear import LinearLearner
from gameproof.population import Population
from gameproof.solvers.losses import Loss
from gameproof.table import Array, Table


@dataclass(frozen=True, eq=False)
class Shift:
    """How rows move in a game: row i by `amounts[i] * direction`, in the order of `coef_`.

    `distances` holds each move's Euclidean length, and `mean_distance` their mean by label.
    """

    amounts: Array
    direction: Array
    distances: Array
    mean_distance: dict[Any, float]

    def toarray(self) -> Array:
        """All moves as a matrix, which is dense even if the rows are sparse."""
        return np.outer(self.amounts, self.direction)


class GameLearner(LinearLearner):
    """A linear model for a game in which person i minimizes gainᵢ · loss + the cost of a shift."""

    usable_costs = (QuadraticCost,)
    alpha: float
    tol: float
    max_iter: int | None
    fit_intercept: bool

    def shift(self, X: Any, y: Any) -> Shift:
        """How the game's players among these rows answer the fitted model."""
        table, scores = Table.of(X), self.acceptance_score(X)
        population = Population.of(table, y, self.threat, np.ones(len(table)))
        w, ease = self._sign * self.coef_[0], self._ease(table)
        signs, eagerness = 2.0 * population.deserving - 1, self._eagerness(table, population)
        amounts = self._amounts(scores, signs, eagerness, w, ease)
        distances = np.abs(amounts) * np.linalg.norm(ease * w)
        labels = population.labels
        means = {c: float(distances[labels == c].mean()) for c in population.classes.tolist()}
        return Shift(amounts, ease * w, distances, means)

    def _losses(self) -> tuple[Loss, Loss]:
        """The learner's and the adversary's."""
        raise NotImplementedError

    def _amounts(
        self, scores: Array, signs: Array, eagerness: Array, w: Array, ease: Array
    ) -> Array:
        return shift_amounts(self._losses()[1], scores, signs, eagerness, float(ease @ w**2))

    def _game(self, table: Table, population: Population, leads: bool) -> Game:
        self._require_positive("alpha", "tol", *["max_iter"] * (self.max_iter is not None))
        design, _, center = self._encode(table, population)
        return Game(
            design,
            center * bool(self.fit_intercept),
            population.deserving,
            population.weights,
            self._eagerness(table, population),
            self._ease(table),
            float(self.alpha),
            *self._losses(),
            leads=leads,
            fit_intercept=bool(self.fit_intercept),
        )

    def _eagerness(self, table: Table, population: Population) -> Array:
        return np.asarray(self.threat.gains(table) / 2 * population.gaming(self.threat.who))

    def _ease(self, table: Table) -> Array:
        cost: Any = self.threat.cost
        if not (table.has_names and hasattr(self, "feature_names_in_")):
            table = self._features_of(table)
        ball, ease = cost.bind(table, self._features), np.zeros(self.encoding_.width)
        ease[self._movable(ball.columns)] = ball.scale**-2
        return ease

    def _choice(self, parameter: str, options: Collection[str]) -> str:
        chosen = getattr(self, parameter)
        if not isinstance(chosen, str) or chosen not in options:
            raise InputError(f"Unknown {parameter} {chosen!r}. {suggestion(chosen, options)}")
        return chosen

    def _warn_unconverged(self, what_is_left: str) -> None:
        warnings.warn(
            f"{type(self).__name__} did not converge in {self.n_iter_} steps: {what_is_left}. "
            "Raise max_iter, alpha or the cost's scale.",
            ConvergenceWarning,
            stacklevel=4,
        )
