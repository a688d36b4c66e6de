"""What the learners of a prediction game share."""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.typing import ArrayLike
from pydantic import StrictBool
from sklearn.exceptions import ConvergenceWarning

from gameproof._util.errors import InputError, listing
from gameproof._util.schema import Positive, PositiveInt, Schema
from gameproof.data.dataset import Dataset
from gameproof.data.table import Array, Table
from gameproof.games.batch import GameBatch
from gameproof.games.game import Game, shift_amounts
from gameproof.learners.encoding import Encoded
from gameproof.learners.linear import LinearLearner
from gameproof.solvers.losses import Loss
from gameproof.threat.costs.geometry import Ball
from gameproof.threat.threat import Threat

_SAMPLED_PER_COLUMN = 150


@dataclass(frozen=True, eq=False)
class Shift:
    """How rows move in a game: row i by `amounts[i] * direction`, in the order of `coef_`.

    `distances` holds each move's Euclidean length; `mean_distance` is their plain mean by label.
    """

    amounts: Array
    direction: Array
    distances: Array
    mean_distance: dict[Hashable, float]

    def toarray(self) -> Array:
        """All moves as a matrix, which is dense even if the rows are sparse."""
        return np.outer(self.amounts, self.direction)


class GameParameters(Schema):
    alpha: Positive
    tol: Positive
    max_iter: PositiveInt | None
    fit_intercept: StrictBool


class GameLearner(LinearLearner):
    """A linear model for a game in which person i minimizes gainᵢ · loss + the cost of a shift."""

    alpha: float
    tol: float
    max_iter: int | None
    fit_intercept: bool

    def shift(self, X: object, y: ArrayLike) -> Shift:
        """How the game's players among these rows answer the fitted model."""
        self._check_parameters()
        table, scores = Table.of(X), self.acceptance_score(X)
        labels = np.ravel(y)
        members = {label: labels == label for label in self.classes_.tolist()}
        if len(labels) != len(table) or not np.logical_or(*members.values()).all():
            raise InputError(f"y must hold one of {listing(members)} for each row.")
        deserving = labels == self.classes_[int(self._sign > 0)]
        w, ease = self._sign * self.coef_[0], self._ease(table)
        eagerness = _eagerness(self.threat_, table, deserving)
        amounts = self._amounts(scores, 2.0 * deserving - 1, eagerness, w, ease)
        distances = np.abs(amounts) * np.linalg.norm(ease * w)
        means = {c: float(distances[rows].mean()) for c, rows in members.items() if rows.any()}
        return Shift(amounts, ease * w, distances, means)

    def _losses(self) -> tuple[Loss, Loss]:
        """The learner's and the adversary's."""
        raise NotImplementedError

    def _amounts(
        self, scores: Array, signs: Array, eagerness: Array, w: Array, ease: Array
    ) -> Array:
        return shift_amounts(self._losses()[1], scores, signs, eagerness, float(ease @ w**2))

    def _game(self, data: Dataset, leads: bool) -> Game:
        rows, center = self._encode(data, self._learn_encoding(data), _SAMPLED_PER_COLUMN)
        game = Game(
            rows.map(_game_batch, self.threat_),
            center * bool(self.fit_intercept),
            self._ease(data.preview.table),
            float(self.alpha),
            *self._losses(),
            leads=leads,
            fit_intercept=bool(self.fit_intercept),
        )
        with np.errstate(over="ignore", invalid="ignore"):
            fits = game.variances + center**2 < 1e200
        if not fits.all():
            name = self.encoding_.sources()[fits.argmin()]
            raise InputError(f"Column {name!r} holds numbers beyond 1e100. Rescale it.")
        return game

    def _ease(self, table: Table) -> Array:
        if not (table.has_names and hasattr(self, "feature_names_in_")):
            table = self.select_features(table)
        (ball, positions), ease = self._geometry(table), np.zeros(self.encoding_.width)
        ease[positions] = cast(Ball, ball).scale ** -2
        return ease

    def _warn_unconverged(self, what_is_left: str) -> None:
        warnings.warn(
            f"{type(self).__name__} did not converge in {self.n_iter_} steps: {what_is_left}. "
            "Raise max_iter, alpha or the cost's scale.",
            ConvergenceWarning,
            stacklevel=4,
        )


def _game_batch(rows: Encoded, threat: Threat) -> GameBatch:
    data, design = rows.with_idle_copies(threat)
    eagerness = _eagerness(threat, rows.data.table, rows.data.deserving)
    eagerness = np.pad(eagerness, (0, data.size - rows.data.size))
    return GameBatch(design, data.deserving, data.weights, eagerness)


def _eagerness(threat: Threat, table: Table, deserving: Array) -> Array:
    return np.asarray(threat.gains(table) / 2 * threat.gaming(deserving))
