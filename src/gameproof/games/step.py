"""Solve (J + damping) step = −residual in the solver's units, by products with X alone."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy import sparse

from gameproof._util.compiled import kernel
from gameproof.data.design import Block
from gameproof.data.table import Array
from gameproof.games.batch import BY_Q, BY_SCORE, KAPPA_BY_SCORE, Replies
from gameproof.games.game import Game, State
from gameproof.solvers.sample import WIDEST_HESSIAN

_MOST_KRYLOV = 40
_Operator: TypeAlias = Callable[[Array], Array]


class NewtonSteps:
    """The steps of one descent. They share what is dear to learn about the curvature."""

    def __init__(self, game: Game) -> None:
        self._game, self._is_narrow = game, len(game.unit) <= WIDEST_HESSIAN
        # Of the columns, with each row weighed by its curvature when that was last measured.
        self._offsets, self._variances = np.zeros(len(game.center)), game.variances
        self._curvature = 0.0

    def at(self, state: State, damping: float, forcing: float) -> Array:
        """The step in the solver's units. `forcing` is the relative error allowed."""
        game, unit = self._game, self._game.unit
        damping += 1e-13
        target = -state.residual * unit
        precondition: _Operator  # from a residual in the solver's units to a change in θ
        if self._is_narrow:
            sample = game.sample
            matrix = sample.jacobian(state if sample is game else sample.at(state.theta))
            inverse = np.linalg.pinv(matrix * np.outer(unit, unit) + damping * np.eye(len(unit)))
            if sample is game:
                return np.asarray(inverse @ target)
            precondition = (unit[:, None] * inverse).dot
        else:
            precondition = self._diagonal_inverse(state, damping)
        product = _jacobian_product(game, state, unit, damping)
        return np.asarray(_gmres(product, precondition, target, forcing) / unit)

    def forcing(self, ratio: float) -> float:
        """The error to allow after a step that shrank the residual by `ratio`.

        On wide data each digit takes many products, so more and rougher steps are cheaper.
        """
        return min(0.3, max(ratio**2, 1e-3) if self._is_narrow else max(ratio, 0.03))

    def _diagonal_inverse(self, state: State, damping: float) -> _Operator:
        """Inverts the Jacobian's diagonal, about the center at which the intercept stands apart."""
        game, unit, curvature = self._game, self._game.unit, state.sums.curvature
        self._curvature = self._curvature or curvature
        if curvature > 0 and not 0.5 < curvature / self._curvature < 2:
            sums, squares = state.plays.map_reduce(Replies.moments, game.center)
            offsets = sums / curvature - game.center
            self._variances = np.maximum(squares / curvature - offsets**2, 0)
            self._offsets, self._curvature = offsets * game.fit_intercept, curvature
        penalty = game.alpha + max(state.sums.kappa, 0) * game.ease
        # Wide data is flat in most directions, so less than the whole diagonal works better.
        diagonal = np.append(penalty + 0.5 * curvature * self._variances, 0.3 * curvature)
        return partial(_solve_diagonal, unit, 1 / (diagonal + damping / unit**2), self._offsets)


def _jacobian_product(game: Game, state: State, unit: Array, damping: float) -> _Operator:
    """From a change in θ to the change in the damped residual, in the solver's units."""
    # Leaving out nearly flat rows costs about a hundredth of the step's accuracy.
    flat = 0.02 * state.sums.capped_curvature / game.totals.rows
    diagonal = np.append(game.alpha + state.sums.kappa * game.ease, 0) + damping / unit**2

    def product(change: Array) -> Array:
        w, intercept = game.model(change)
        q = 2 * float(state.direction @ w)
        columns, (total, kappa) = state.plays.map_reduce(_changes, w, intercept, q, flat)
        rank_two = (game.center, total, state.direction, kappa + state.sums.kappa_by_q * q)
        return _assemble(columns, *rank_two, diagonal, change, unit, game.fit_intercept)

    return product


def _changes(play: Replies, w: Array, intercept: float, q: float, flat: float) -> tuple[Array, ...]:
    """In Xᵀg, and in Σg and κ, for these changes in the model."""

    def sums(block: Block) -> tuple[Array, Array]:
        if len(block.parts) == 1 and sparse.issparse(part := block.parts[0]):
            entries = (part.data, part.indices, part.indptr)
            return _sparse_product(*entries, play.rows, block.rows.start, w, intercept, q, flat)
        scores = block.times(w)
        totals = _linearize(play.rows, block.rows.start, scores, intercept, q)
        return block.sum_rows(scores), totals

    return play.batch.design.total(sums)


def _gmres(product: _Operator, precondition: _Operator, target: Array, forcing: float) -> Array:
    """One cycle. SciPy's spends an extra product, a whole pass over X, on a check."""
    size = float(np.linalg.norm(target))
    basis = np.empty((_MOST_KRYLOV + 1, len(target)), np.float32)  # ample for a few digits
    hessenberg = np.zeros((_MOST_KRYLOV + 1, _MOST_KRYLOV))
    basis[0] = target / size
    for count in range(1, _MOST_KRYLOV + 1):
        vector = product(precondition(basis[count - 1]))
        hessenberg[:count, count - 1] = overlaps = basis[:count] @ vector
        vector -= overlaps @ basis[:count]
        hessenberg[count, count - 1] = length = np.linalg.norm(vector)
        if not np.isfinite(length):  # too steep for single precision, so more damping is due
            return precondition(target)
        small, first = hessenberg[: count + 1, :count], np.eye(count + 1)[0]
        mix = np.linalg.lstsq(small, first)[0]
        if np.linalg.norm(small @ mix - first) <= forcing or length < 1e-14:
            break
        np.divide(vector, length, out=basis[count])
    return precondition(mix.astype(np.float32) @ basis[:count]) * size


@kernel(fastmath=True)
def _linearize(rows: Array, first: int, scores: Array, intercept: float, q: float) -> Array:
    """Replace changes in the scores by those in g, and return the changes in Σg and in κ."""
    mine = slice(first, first + len(scores))
    by_score, by_q, kappa_by_score = (
        rows[BY_SCORE, mine],
        rows[BY_Q, mine],
        rows[KAPPA_BY_SCORE, mine],
    )
    total = kappa = 0.0
    for place in range(len(scores)):
        change = scores[place] + intercept
        scores[place] = by_score[place] * change + by_q[place] * q
        total += scores[place]
        kappa += kappa_by_score[place] * change
    return np.array([total, kappa])


@kernel(fastmath=True)
def _sparse_product(
    data: Array,
    columns: Array,
    starts: Array,
    rows: Array,
    first: int,
    w: Array,
    intercept: float,
    q: float,
    flat: float,
) -> tuple[Array, Array]:
    """`_linearize` between both products with X, while each row is still in the cache."""
    # A column's weight and its sum lie side by side, so that one read from memory serves both.
    pairs = np.zeros((len(w), 2))
    for column in range(len(w)):
        pairs[column, 0] = w[column]
    total = kappa = 0.0
    for place in range(len(starts) - 1):
        row = first + place
        if abs(rows[BY_SCORE, row]) < flat:
            continue
        entries = range(np.uint64(starts[place]), np.uint64(starts[place + 1]))
        change = intercept
        for entry in entries:
            change += data[entry] * pairs[np.uint32(columns[entry]), 0]
        g = rows[BY_SCORE, row] * change + rows[BY_Q, row] * q
        for entry in entries:
            pairs[np.uint32(columns[entry]), 1] += data[entry] * g
        total += g
        kappa += rows[KAPPA_BY_SCORE, row] * change
    return pairs[:, 1].copy(), np.array([total, kappa])


@kernel(fastmath=True)
def _solve_diagonal(unit: Array, inverse: Array, offsets: Array, residual: Array) -> Array:
    change = np.empty(len(unit))
    total = residual[-1] / unit[-1]
    intercept = total * inverse[-1]
    for j in range(len(offsets)):
        change[j] = (residual[j] / unit[j] - offsets[j] * total) * inverse[j]
        intercept -= offsets[j] * change[j]
    change[-1] = intercept
    return change


@kernel()
def _assemble(
    columns: Array,
    center: Array,
    total: float,
    direction: Array,
    kappa: float,
    diagonal: Array,
    change: Array,
    unit: Array,
    fit_intercept: bool,
) -> Array:
    """In one pass, because on wide data these sums rival the products with X."""
    result = np.empty(len(change), np.float32)
    for j in range(len(columns)):
        entry = columns[j] - total * center[j] + kappa * direction[j] + diagonal[j] * change[j]
        result[j] = entry * unit[j]
    result[-1] = (total * fit_intercept + diagonal[-1] * change[-1]) * unit[-1]
    return result
