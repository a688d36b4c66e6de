"""Solve (J + damping) step = −residual in the solver's units, by products with X alone."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from gameproof._util.compiled import kernel
from gameproof.data.design import Block
from gameproof.data.table import Array
from gameproof.games.batch import BY_Q, BY_SCORE, KAPPA_BY_SCORE, Replies
from gameproof.games.game import Game, State
from gameproof.solvers.sample import WIDEST_HESSIAN

_MOST_KRYLOV = 40


def newton_step(game: Game, state: State, unit: Array, damping: float, forcing: float) -> Array:
    """`unit` holds the solver's unit for each of θ. `forcing` is the relative error allowed."""
    damping += 1e-13
    target = -state.residual * unit
    precondition: Callable[[Array], Array]  # from a residual in the solver's units to a change in θ
    if len(unit) <= WIDEST_HESSIAN:
        sample = game.sample
        matrix = sample.jacobian(state if sample is game else sample.at(state.theta))
        inverse = np.linalg.pinv(matrix * np.outer(unit, unit) + damping * np.eye(len(unit)))
        if sample is game:
            return np.asarray(inverse @ target)
        precondition = (unit[:, None] * inverse).dot
    else:
        curvature = state.sums.curvature
        penalty = game.alpha + max(state.sums.kappa, 0) * game.ease
        diagonal = np.append(penalty + curvature * game.variances, curvature) * unit**2 + damping
        precondition = partial(np.multiply, unit / diagonal)
    product = _jacobian_product(game, state, unit, damping)
    return np.asarray(_gmres(product, precondition, target, forcing) / unit)


def _jacobian_product(
    game: Game, state: State, unit: Array, damping: float
) -> Callable[[Array], Array]:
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


def _gmres(
    product: Callable[[Array], Array],
    precondition: Callable[[Array], Array],
    target: Array,
    forcing: float,
) -> Array:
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
    sums = np.zeros(len(w))
    total = kappa = 0.0
    for place in range(len(starts) - 1):
        row = first + place
        if abs(rows[BY_SCORE, row]) < flat:
            continue
        entries = range(np.uint64(starts[place]), np.uint64(starts[place + 1]))
        change = intercept
        for entry in entries:
            change += data[entry] * w[np.uint32(columns[entry])]
        g = rows[BY_SCORE, row] * change + rows[BY_Q, row] * q
        for entry in entries:
            sums[np.uint32(columns[entry])] += data[entry] * g
        total += g
        kappa += rows[KAPPA_BY_SCORE, row] * change
    return sums, np.array([total, kappa])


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
