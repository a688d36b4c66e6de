"""Damped Newton–Krylov on the reduced game, for a Nash player or a leader.

A damped step is an implicit step of gradient play, in which the learner descends while everybody
else responds at once. Following that flow may raise the residual, which is how the method gets past
the places where a line search on the residual stalls. Near a solution the damping vanishes.
"""

from typing import NamedTuple

import numpy as np

from gameproof.games.game import AMOUNT, BY_SCORE, Game, State
from gameproof.games.step import newton_step
from gameproof.table import Array

_PATIENCE = 60


class Solution(NamedTuple):
    state: State
    steps: int


def solve(game: Game, theta: Array, tol: float, max_iter: int) -> Solution:
    """From `theta`, or on a large game from its sample's solution."""
    if game.sample is not game:
        theta = descend(game.sample, game.sample.at(theta), max(tol, 1e-4), max_iter).state.theta
    best, steps = descend(game, game.at(theta), tol, max_iter)
    # Far outside the certificate, play can circle a near miss. Then start somewhere else.
    random = np.random.default_rng(0)
    while not game.leads and steps < max_iter and game.error(best.residual) > max(tol, 1e-12):
        state, more = descend(game, game.at(game.random_theta(random)), tol, max_iter - steps)
        best = min(best, state, key=lambda state: game.error(state.residual))
        steps += max(more, 1)
    return Solution(best, steps)


def descend(game: Game, state: State, tol: float, max_iter: int) -> Solution:
    # In these units the plain model's Hessian has about a unit diagonal at any column scale.
    unit = 1 / np.sqrt(np.append(game.alpha + game.variances / 4, 1 / 4))
    damping, forcing, steps = 0.0, 0.3, 0
    least_error, improved = np.inf, 0
    while (error := game.error(state.residual)) > tol and steps < max_iter:
        if error < 0.9 * least_error:
            least_error, improved = error, steps
        if steps > improved + _PATIENCE and not game.leads:
            break
        steps += 1
        residual = state.residual * unit
        size = float(np.linalg.norm(residual))
        step = newton_step(game, state, unit, damping, max(forcing, 0.3 * tol / error))
        downhill = residual @ step < 0
        for length in (1.0, 0.4, 0.1) if downhill else (1.0,):
            new = game.at(_advanced(game, state, length * step * unit))
            new_residual = new.residual * unit
            ratio = float(np.linalg.norm(new_residual)) / size
            expected = (1 - length) * residual - length * damping * step
            surprise = float(np.linalg.norm(new_residual - expected)) / size
            if game.leads:
                change = new.cost - state.cost
                works = change < 0 or (ratio < 0.5 and change <= 1e-10 * state.cost)
            else:
                works = ratio < 0.5 or (downhill and (ratio < 1 - length / 10 or surprise < 0.5))
            if works:
                state, forcing = new, min(0.3, max(ratio**2, 1e-3))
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
    curvatures = np.abs(state.rows[BY_SCORE])
    if game.fit_intercept and (total := curvatures.sum()) > 0:
        typical_amount = curvatures @ state.rows[AMOUNT] / total
        theta[-1] -= typical_amount * ((game.ease * change[:-1]) @ change[:-1])
    return np.asarray(theta)
