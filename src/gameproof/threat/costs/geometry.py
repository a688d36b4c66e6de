"""Closed forms for the best move along a linear score, under costs of the shift alone.

Here `w` holds the score's weights on the movable columns, with high scores accepted.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gameproof._util.errors import InputError
from gameproof.data.table import Array
from gameproof.threat.costs.base import Moves

# Weights count as parallel to a linear cost's direction when each is this close to it,
# relatively. Rounding, float32 included, must not make a fitted model free to enter.
PARALLEL = 1e-6


@dataclass(frozen=True)
class Shifts:
    """One shift per row, as `amounts @ directions`. The product is dense, so it is not stored."""

    amounts: Array
    directions: Array


@dataclass(frozen=True)
class Geometry(Moves, ABC):
    """A cost that depends only on the shift of the movable `columns`."""

    @abstractmethod
    def price(self, shifts: Array) -> Array:
        """What each row of `shifts` costs."""

    @abstractmethod
    def cheapest(self, w: Array, needs: Array) -> tuple[Array, Shifts]:
        """The least price of each rise in score, and the shifts that pay it. `w` is not zero."""

    @abstractmethod
    def farthest(self, w: Array, gains: Array) -> Shifts:
        """The shifts that raise the score most for each gain. `w` is not zero."""


@dataclass(frozen=True)
class Ball(Geometry):
    """‖scale ∘ δ‖ₚ raised to `power`."""

    scale: Array
    p: float
    power: float

    def price(self, shifts: Array) -> Array:
        prices: Array = np.linalg.norm(shifts * self.scale, self.p, axis=1) ** self.power
        return prices

    def cheapest(self, w: Array, needs: Array) -> tuple[Array, Shifts]:
        direction = self._steepest(w)
        lengths = needs / (direction @ w)
        return lengths**self.power, Shifts(lengths[:, None], direction[None])

    def farthest(self, w: Array, gains: Array) -> Shifts:
        return Shifts(gains[:, None] ** (1 / self.power), self._steepest(w)[None])

    def _steepest(self, w: Array) -> Array:
        """The shift of price 1 that raises the score most, by Hölder's inequality."""
        rates = np.abs(w) / self.scale
        if self.p == 1:
            sizes = (np.arange(len(w)) == rates.argmax()).astype(float)
        else:
            sizes = (rates / rates.max()) ** (1 / (self.p - 1)) * (rates > 0)
        direction: Array = np.sign(w) * sizes / np.linalg.norm(sizes, self.p) / self.scale
        return direction


@dataclass(frozen=True)
class Halfspace(Geometry):
    """max(0, direction · δ)."""

    direction: Array

    def price(self, shifts: Array) -> Array:
        return np.asarray(np.maximum(shifts @ self.direction, 0))

    def cheapest(self, w: Array, needs: Array) -> tuple[Array, Shifts]:
        free = self.free_shift(w)
        direction = self.direction if free is None else free
        amounts = needs / (direction @ w)
        unit_price = self.direction @ self.direction if free is None else 0.0
        return amounts * unit_price, Shifts(amounts[:, None], direction[None])

    def farthest(self, w: Array, gains: Array) -> Shifts:
        """Valid only where there is no `free_shift`; otherwise the reach is infinite."""
        return Shifts(gains[:, None], self.direction[None] / (self.direction @ self.direction))

    def free_shift(self, w: Array) -> Array | None:
        """A shift that raises the score for nothing. Only weights along `direction` have none."""
        overlap = self.direction @ w
        along = self.direction * (overlap / (self.direction @ self.direction))
        across: Array = w - along
        if overlap >= 0 and np.all(np.abs(across) <= PARALLEL * np.abs(along)):
            return None
        if overlap < 0:
            return w
        # Lean away from the priced side, so that rounding cannot charge for the move.
        lean = min(1e-3, (across @ across) / (2 * along @ along)) if overlap else 0.0
        free: Array = across - lean * along
        return free


@dataclass(frozen=True)
class Halfspaces(Moves):
    """The cheapest of several linear costs, with a row of `direction` for each."""

    direction: Array

    def price(self, shifts: Array) -> Array:
        return np.asarray(np.maximum(shifts @ self.direction.T, 0).min(axis=1))

    def cheapest_piece(self, w: Array) -> Halfspace:
        """Against a linear score one piece is the cheapest for everybody."""
        pieces = (Halfspace(self.columns, direction) for direction in self.direction)
        return min(pieces, key=lambda piece: piece.cheapest(w, np.ones(1))[0][0] if w.any() else 0)


@dataclass(frozen=True)
class Lens(Geometry):
    """max(0, direction · δ) + curvature · ‖δ‖².

    Every optimal shift is μw less what the linear part holds back along `direction`.
    """

    direction: Array
    curvature: float

    def price(self, shifts: Array) -> Array:
        squares = np.einsum("ij,ij->i", shifts, shifts)
        prices: Array = np.maximum(shifts @ self.direction, 0) + self.curvature * squares
        return prices

    def cheapest(self, w: Array, needs: Array) -> tuple[Array, Shifts]:
        along, across, drag, axes = self._split(w)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            mu = np.fmin(needs / (across @ across), (needs + along * drag) / (w @ w))
        shifts = self._shifts(mu, along, drag, axes)
        forward = shifts.amounts[:, 0]
        return self.curvature * (forward * (2 * drag + forward) + mu**2 * (across @ across)), shifts

    def farthest(self, w: Array, gains: Array) -> Shifts:
        along, across, drag, axes = self._split(w)
        room = gains / self.curvature
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            mu = np.sqrt(np.fmin(room / (across @ across), (room + drag**2) / (w @ w)))
        return self._shifts(mu, along, drag, axes)

    def _split(self, w: Array) -> tuple[float, Array, float, Array]:
        length = float(np.linalg.norm(self.direction))
        unit = self.direction / length
        along = float(unit @ w)
        across = w - along * unit
        drag = length / (2 * self.curvature) if along > 0 else 0.0
        return along, across, drag, np.stack([unit, across])

    @staticmethod
    def _shifts(mu: Array, along: float, drag: float, axes: Array) -> Shifts:
        forward = np.maximum(mu * along - drag, 0) if along > 0 else mu * along
        return Shifts(np.column_stack([forward, mu]), axes)


def require_filled(gappy: pd.Index) -> None:
    """A geometric cost has no price for an empty cell of a movable column."""
    if len(gappy):
        raise InputError(
            f"Column {gappy[0]!r} can change but has empty cells (NaN), which only FeatureCost "
            "can price. Fill them, use FeatureCost, or leave the column out of the cost."
        )
