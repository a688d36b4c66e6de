"""The work of a strategic fit on one part of the rows. All that leaves it are sums."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from gameproof.data.design import Block, Design
from gameproof.data.table import Array


class Reach(Protocol):
    """The most score that the gain buys for each of `rows`, as a function of the weights."""

    rows: Array
    is_wide: bool  # so many columns move at once that cuts cannot describe the reach
    rough: bool  # it is wide and has small kinks, which limit how far a fit can go

    def rises(self, w: Array) -> Array: ...

    def curvature(self, weights: Array, w: Array) -> Array: ...

    def moves(self, weights: Array) -> Callable[[Array], Array]:
        """The weighted sum of the rows' best moves, as a function of the model's weights."""


@dataclass(frozen=True)
class Batch:
    """Encoded rows. `reach` is None if none of them games."""

    design: Design
    deserving: Array
    weights: Array
    reach: Reach | None = None

    def traits(self) -> Array:
        """Whether anybody games, whether the deserving do, and the reach's two flags."""
        if (reach := self.reach) is None:
            return np.zeros(4, bool)
        return np.array([True, self.deserving[reach.rows].any(), reach.is_wide, reach.rough])

    def rises(self, w: Array) -> tuple[float, list[float]]:
        """The weighted sum of all rows' reach, and its least and most."""
        rises = np.zeros(len(self.weights))
        if self.reach is not None:
            rises[self.reach.rows] = self.reach.rises(w)
        return float(rises @ self.weights), [rises.min(), rises.max()]

    def at(self, w: Array, intercept: float, gamed: bool) -> "BatchLoss":
        reach = self.reach if gamed else None
        slopes = np.zeros(len(self.weights))  # holds each row's reach until its block is done
        rises = np.zeros(0)
        if reach is not None:
            slopes[reach.rows] = rises = reach.rises(w)

        def sums(block: Block) -> Array:
            signs, weights = 1.0 - 2.0 * self.deserving[block.rows], self.weights[block.rows]
            wrong = (block.times(w) + slopes[block.rows] + intercept) * signs
            # NumPy's exp and log take several rows at once, which the games' kernel cannot.
            small = np.exp(-np.abs(wrong))
            total = 1 + small
            slope = slopes[block.rows] = np.maximum(small, wrong > 0) / total * signs * weights
            loss = (np.maximum(wrong, 0) + np.log(total)) @ weights
            return np.append(block.sum_rows(slope), [slope.sum(), loss])

        return BatchLoss(self, reach, slopes, rises, np.sum(self.design.map(sums), axis=0))


@dataclass(frozen=True)
class BatchLoss:
    """A batch under one model. `slopes` are those of the objective in each row's score."""

    batch: Batch
    reach: Reach | None
    slopes: Array
    rises: Array
    _sums: Array

    def sums(self) -> Array:
        """The gradient in the weights and in the intercept, but for the reach, and the loss."""
        return self._sums

    def moves(self, cheaters: float, deserving: float) -> Callable[[Array], Array]:
        """The reach's gradient, with each class's slopes times its factor."""
        if self.reach is None:
            return np.zeros_like
        slopes = self.slopes[self.reach.rows]
        return self.reach.moves(slopes * np.where(slopes > 0, cheaters, deserving))

    def loads(self) -> Any:
        """The gradient in the hinges' values, for a reach that is linear in those."""
        return self.moves(1, 1)(np.zeros(1))

    def extent(self) -> float:
        """The sum of the rises, weighted by how hard each row pulls."""
        return float(self.rises @ np.abs(self.slopes[self.reach.rows])) if self.reach else 0.0

    def bends(self, w: Array | None) -> tuple[float, Array | float]:
        """The summed curvature of the loss, and a guess at that of the reach in each weight."""
        if self.reach is None or w is None:
            return float(self._curvatures().sum()), 0.0
        pulls = np.abs(self.slopes[self.reach.rows])
        return float(self._curvatures().sum()), self.reach.curvature(pulls, w)

    def hessian(self, center: Array, stretch: Array, move: Array) -> Array:
        """Of the loss in the scaled columns, with each row moved by its rise times `move`."""
        rows = self.batch.design.centered(center, 1.0) * np.append(stretch, 1)
        if self.reach is not None:
            rows[self.reach.rows] += np.outer(self.rises, move)
        return np.asarray((rows.T * self._curvatures()) @ rows)

    def _curvatures(self) -> Array:
        pulls, weights = np.abs(self.slopes), self.batch.weights
        return np.asarray(pulls * np.maximum(1 - pulls / np.maximum(weights, 1e-300), 0))
