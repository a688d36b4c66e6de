"""Damped Newton–Krylov on the reduced game, for a Nash player or a leader.

A damped step is an implicit step of gradient play, in which the learner descends while everybody
else responds at once. Following that flow may raise the residual, which is how the method gets past
the places where a line search on the residual stalls. Near a solution the damping vanishes.
"""

import math
from typing import NamedTuple

import numpy as np

from gameproof.data.table import Array
from gameproof.games.game import Game, State
from gameproof.games.step import NewtonSteps

ROUGH = 1e-4  # the tolerance of a solution that only serves as a start
_PATIENCE = 60


class Solution(NamedTuple):
    """Once converged, `saving` is the most that the learner could still gain, to second order."""

    state: State
    steps: int
    converged: bool
    saving: float = math.inf


def solve(game: Game, theta: Array, tol: float, max_iter: int) -> Solution:
    """From `theta`, or on a large game from its sample's solution."""
    if game.sample is not game:
        theta = descend(game.sample, game.sample.at(theta), max(tol, ROUGH), max_iter).state.theta
    best = descend(game, game.at(theta), tol, max_iter)
    # Far outside the certificate, play can circle a near miss. Then start somewhere else.
    random, steps = np.random.default_rng(0), best.steps
    while not (game.leads or best.converged) and steps < max_iter:
        other = descend(game, game.at(game.random_theta(random)), tol, max_iter - steps)
        best = min(best, other, key=lambda s: (not s.converged, game.error(s.state.residual)))
        steps += max(other.steps, 1)
    return best._replace(steps=steps)


def descend(game: Game, state: State, tol: float, max_iter: int) -> Solution:
    unit, damping, forcing, steps = game.unit, 0.0, 0.3, 0
    least_size, improved, newton = math.inf, 0, NewtonSteps(game)
    while True:
        if (error := game.error(state.residual)) <= tol:
            # A small gradient can hide a large saving, along a flat direction.
            enough = math.inf if tol >= ROUGH else max(tol, 1e-12) * state.cost
            if (saving := _saving(game, state, newton, enough)) <= enough:
                return Solution(state, steps, True, saving)
        residual = state.residual * unit
        if (size := float(np.linalg.norm(residual))) < 0.9 * least_size:
            least_size, improved = size, steps
        circles = steps > improved + _PATIENCE and not game.leads
        if steps >= max_iter or circles or damping > 1e20 or not size > 0:
            return Solution(state, steps, False)
        steps += 1
        step = newton.at(state, damping, max(forcing, 0.3 * tol / max(error, tol)))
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
                state, forcing = new, newton.forcing(ratio)
                break
        if works and length == 1:
            damping *= min(0.25, ratio) if surprise < 0.5 else 1
        else:
            shorter = length * float(np.linalg.norm(step)) / (1 if works else 3)
            damping = max(4 * damping, (0.1 if works else 1) * size / max(shorter, 1e-300))


def _saving(game: Game, state: State, newton: NewtonSteps, enough: float) -> float:
    """Bounded by way of the penalty's curvature, or if that is not `enough`, by a Newton step."""
    in_weights, in_intercept = state.residual[:-1], float(state.residual[-1])
    curvature = max(state.sums.curvature, 1e-100)
    bound = float(in_weights @ in_weights) / game.alpha + in_intercept**2 / curvature
    if bound <= enough:
        return bound
    return abs(float(newton.at(state, 0.0, 0.1) @ (state.residual * game.unit))) / 2


def _advanced(game: Game, state: State, change: Array) -> Array:
    """q is quadratic in the step. The intercept absorbs that part, unseen by the Jacobian."""
    theta = state.theta + change
    if game.fit_intercept and state.sums.curvature > 0:
        typical_amount = state.sums.curvature_times_amount / state.sums.curvature
        theta[-1] -= typical_amount * ((game.ease * change[:-1]) @ change[:-1])
    return np.asarray(theta)
