"""The work of a prediction game on one part of the rows. All that leaves it are sums."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gameproof._util.compiled import kernel
from gameproof.data.design import Block, Design
from gameproof.data.table import Array
from gameproof.solvers import losses
from gameproof.solvers.losses import Loss

# Per row: the derivatives of g in the unmoved score and in q, of κ in the score, and τ.
BY_SCORE, BY_Q, KAPPA_BY_SCORE, AMOUNT = range(4)


class Sums(NamedTuple):
    """Over all rows. A row's curvature is the size of the derivative of g in its score."""

    g: float
    kappa: float
    kappa_by_q: float
    loss: float
    curvature: float
    curvature_times_amount: float
    capped_curvature: float  # each at most the row's weight
    spokes: float  # of the certificate's matrix: weight · eagerness · (ℓ′ + m′)²


@dataclass(frozen=True)
class GameBatch:
    """Encoded rows. `eagerness` is half of each player's gain, and zero for who does not play."""

    design: Design
    deserving: Array
    weights: Array
    eagerness: Array

    @cached_property
    def signs(self) -> Array:
        return 2.0 * self.deserving - 1

    def idle(self) -> "GameBatch":
        return replace(self, eagerness=0 * self.eagerness)

    def totals(self) -> tuple[int, int, float, list[float]]:
        """The stored cells, the rows that count, the weighted eagerness, and its least and most."""
        counted, pull = int(np.count_nonzero(self.weights)), float(self.weights @ self.eagerness)
        return self.design.cells, counted, pull, [self.eagerness.min(), self.eagerness.max()]

    def squares(self, center: Array) -> tuple[Array, float]:
        return self.design.variances(self.weights, center), float(self.weights.sum())

    def play(
        self, rules: tuple[int, int, bool, bool], w: Array, intercept: float, q: float
    ) -> "Replies":
        rows = np.empty((4, len(self.weights)))

        def sums(block: Block) -> tuple[Array, Array]:
            scores = block.times(w)
            people = (self.deserving, self.weights, self.eagerness)
            totals = _play(*rules, *people, block.rows.start, scores, intercept, q, rows)
            return block.sum_rows(scores), totals

        return Replies(self, rows, self.design.total(sums))


@dataclass(frozen=True)
class Replies:
    """A batch's best replies to one model. `rows` has the shape (4, n_rows); see `BY_SCORE`."""

    batch: GameBatch
    rows: Array
    _sums: tuple[Array, ...]

    def sums(self) -> tuple[Array, ...]:
        """Xᵀg, and the `Sums`."""
        return self._sums

    def derivatives(self, center: Array, last: float) -> tuple[Array, Array, Array]:
        """The centered rows' part of the Jacobian: in θ, in q, and κ's in θ."""
        rows = self.batch.design.centered(center, last)
        by_score, by_q, kappa_by_score, _ = self.rows
        return (rows.T * by_score) @ rows, by_q @ rows, kappa_by_score @ rows

    def moments(self, center: Array) -> tuple[Array, Array]:
        """Each column's sum, and that of its squares about `center`, weighed by curvature."""
        design, curvatures = self.batch.design, np.abs(self.rows[BY_SCORE])
        return design.sum_rows(curvatures), design.variances(curvatures, center)

    def against(
        self, loss: Loss, w: Array, intercept: float, overlap: float
    ) -> tuple[Array, float, float, float]:
        """Xᵀg, Σg, Σgτ and the loss of another model, if all keep their shifts.

        `overlap` is the product of its weights and the direction of the shifts.
        """
        batch, amounts = self.batch, self.rows[AMOUNT]
        scores = batch.design.times(w) + intercept + amounts * overlap
        values, slopes, _ = loss(batch.signs * scores)
        g = batch.weights * batch.signs * slopes
        return batch.design.sum_rows(g), g.sum(), g @ amounts, batch.weights @ values


@kernel()
def _play(
    loss: int,
    adversary: int,
    spiteful: bool,
    leads: bool,
    deserving: Array,
    weights: Array,
    eagerness: Array,
    first: int,
    scores: Array,
    intercept: float,
    q: float,
    rows: Array,
) -> Array:
    """Fill `rows`, replace `scores` by g, and return the `Sums`."""
    total = kappa = kappa_by_q = cost = bent = bent_amount = capped = spokes = 0.0
    for place in range(len(scores)):
        row = first + place
        sign, weight, k = 2.0 * deserving[row] - 1, weights[row], eagerness[row]
        turn = -sign if spiteful else 1.0
        score, pull, bend, twist = losses.rest(adversary, turn * (scores[place] + intercept), k * q)
        score *= turn
        if loss == adversary:  # a loss and its mirror image differ by a linear function
            slope, curvature = pull + (1 - sign) / 2, bend
        else:
            slope, curvature, _ = losses.derivatives(loss, sign * score)
            slope *= sign
        amount, stiffness = -k * turn * pull, k * bend
        follows = 1 / (1 + q * stiffness)  # how much of a change in the score outlasts the shift
        g, by_moved, by_q, factor = weight * slope, weight * curvature, 0.0, 1.0
        if leads:
            g, factor = g * follows, 2.0
            by_moved = (by_moved - g * q * k * turn * twist) * follows
            by_q = -g * stiffness * follows
        by_score = by_moved * follows
        by_q += by_score * amount
        rows[BY_SCORE, row], rows[BY_Q, row], rows[AMOUNT, row] = by_score, by_q, amount
        rows[KAPPA_BY_SCORE, row] = factor * (by_score * amount - g * stiffness * follows)
        scores[place] = g
        total += g
        kappa += factor * g * amount
        kappa_by_q += factor * amount * (by_q - g * stiffness * follows)
        cost += weight * losses.value(loss, sign * score)
        bent += abs(by_score)
        bent_amount += abs(by_score) * amount
        capped += min(abs(by_score), weight)
        spokes += weight * k * (slope + pull) ** 2
    return np.array([total, kappa, kappa_by_q, cost, bent, bent_amount, capped, spokes])
