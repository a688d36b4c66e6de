"""Damped Newton–Krylov on the reduced game, for a Nash player or a leader.

A damped step is an implicit step of gradient play, in which the learner descends while everybody
else responds at once. Following that flow may raise the residual, which is how the method gets past
the places where a line search on the residual stalls. Near a solution the damping vanishes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gameproof.games.game import BY_Q, BY_SCORE, Game, State
from gameproof.solvers.sample import WIDEST_HESSIAN
from gameproof.table import Array

_MOST_KRYLOV = 25


class Solution(NamedTuple):
    state: State
    steps: int


def solve(game: Game, theta: Array, tol: float, max_iter: int) -> Solution:
    """From `theta`, or on a large game from its sample's solution."""
    if game.sample is not game:
        theta = descend(game.sample, game.sample.at(theta), max(tol, 1e-4), max_iter).state.theta
    return descend(game, game.at(theta), tol, max_iter)


def descend(game: Game, state: State, tol: float, max_iter: int) -> Solution:
    # In these units the plain model's Hessian has about a unit diagonal at any column scale.
    unit = 1 / np.sqrt(np.append(game.alpha + game.variances / 4, 1 / 4))
    damping, forcing, steps = 0.0, 0.1, 0
    while (error := game.error(state.residual)) > tol and steps < max_iter:
        steps += 1
        residual = state.residual * unit
        size = float(np.linalg.norm(residual))
        step = _newton_step(game, state, unit, damping, max(forcing, 0.3 * tol / error))
        downhill = residual @ step < 0
        for length in (1.0, 0.4, 0.1) if downhill else (1.0,):
            new = game.at(_advanced(game, state, length * step * unit))
            new_residual = new.residual * unit
            ratio = float(np.linalg.norm(new_residual)) / size
            expected = (1 - length) * residual - length * damping * step
            surprise = float(np.linalg.norm(new_residual - expected)) / size
            if game.leads:
                change = new.cost - state.cost
                works = change < 0 or (ratio < 0.5 and change <= 1e-14 * state.cost)
            else:
                works = ratio < 0.5 or (downhill and (ratio < 1 - length / 10 or surprise < 0.5))
            if works:
                state, forcing = new, min(0.1, max(ratio**2, 1e-4))
                break
        if works and length == 1:
            damping *= min(0.25, ratio) if surprise < 0.5 else 1
        else:
            shorter = length * float(np.linalg.norm(step)) / (1 if works else 3)
            damping = max(4 * damping, (0.1 if works else 1) * size / max(shorter, 1e-300))
            if damping > 1e20:
                break
    return Solution(state, steps)


def _advanced(game: Game, state: State, change: Array) -> Array:
    """q is quadratic in the step. The intercept absorbs that part, unseen by the Jacobian."""
    theta = state.theta + change
    curvature = state.rows[BY_SCORE].sum()
    if game.fit_intercept and not game.leads and curvature > 0:
        theta[-1] -= state.rows[BY_Q].sum() / curvature * ((game.ease * change[:-1]) @ change[:-1])
    return np.asarray(theta)


def _newton_step(game: Game, state: State, unit: Array, damping: float, forcing: float) -> Array:
    damping += 1e-13
    precondition: Callable[[Array], Array]
    if len(unit) <= WIDEST_HESSIAN:
        sample = game.sample
        matrix = sample.jacobian(state if sample is game else sample.at(state.theta))
        inverse = np.linalg.pinv(matrix * np.outer(unit, unit) + damping * np.eye(len(unit)))
        if sample is game:
            return np.asarray(-inverse @ (state.residual * unit))
        precondition = inverse.dot
    else:
        curvature = np.abs(state.rows[BY_SCORE]).sum()
        penalty = game.alpha + max(state.kappa, 0) * game.ease
        diagonal = np.append(penalty + curvature * game.variances, curvature) * unit**2 + damping
        precondition = (1 / diagonal).__mul__

    def product(step: Array) -> Array:
        return np.asarray(game.jacobian_times(state, step * unit) * unit + damping * step)

    return _gmres(product, precondition, -state.residual * unit, forcing)


def _gmres(
    product: Callable[[Array], Array],
    precondition: Callable[[Array], Array],
    target: Array,
    forcing: float,
) -> Array:
    """One cycle. SciPy's spends an extra product, a whole pass over X, on a check."""
    size = np.linalg.norm(target)
    basis = np.empty((_MOST_KRYLOV + 1, len(target)))
    hessenberg = np.zeros((_MOST_KRYLOV + 1, _MOST_KRYLOV))
    basis[0] = target / size
    for count in range(1, _MOST_KRYLOV + 1):
        vector = product(precondition(basis[count - 1]))
        hessenberg[:count, count - 1] = overlaps = basis[:count] @ vector
        vector -= overlaps @ basis[:count]
        hessenberg[count, count - 1] = length = np.linalg.norm(vector)
        small, first = hessenberg[: count + 1, :count], np.eye(count + 1)[0]
        mix = np.linalg.lstsq(small, first)[0]
        if np.linalg.norm(small @ mix - first) <= forcing or length < 1e-14:
            break
        basis[count] = vector / length
    return precondition(size * mix @ basis[:count])
