"""The leader's best commitment, which may be one of several local minima."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from gameproof._util.errors import InputError
from gameproof.data.table import Array
from gameproof.games import newton
from gameproof.games.batch import AMOUNT, GameBatch
from gameproof.games.game import Game
from gameproof.games.newton import ROUGH, Solution
from gameproof.solvers.losses import ADVERSARY_LOSSES, LOSSES

_MOST_SQP_UNKNOWNS = 1000
_SLACK = 1e-3  # SLSQP holds the constraints to the cost's tolerance, which rounding cannot meet
_CHEAP_CELLS = 200_000


def solve(game: Game, tol: float, max_iter: int) -> Solution:
    origin = np.zeros(len(game.center) + 1)
    if game.adversary not in LOSSES.values():  # convex, or the plain model with a higher bar
        return _solve_linear(game, origin, tol, max_iter)
    if game.totals.cells <= _CHEAP_CELLS:
        solutions = (newton.solve(game, theta, tol, max_iter) for theta in _starts(game, max_iter))
        return min(solutions, key=lambda s: (not s.converged, s.state.cost))
    if game.loss != game.adversary:
        return newton.solve(game, origin, tol, max_iter)
    # Too large to try every start in full. Descending from the equilibrium can only beat it.
    candidates = [newton.solve(game.as_nash(), origin, max(tol, ROUGH), max_iter).state.theta]
    if game.sample is not game:
        candidates.append(solve(game.sample, ROUGH, max_iter).state.theta)
    state = min(map(game.at, candidates), key=lambda state: state.cost)
    return newton.descend(game, state, tol, max_iter)


def _solve_linear(game: Game, origin: Array, tol: float, max_iter: int) -> Solution:
    same_shift = not game.adversary.spiteful and np.ptp(game.totals.extremes) == 0
    if not (same_shift and game.fit_intercept):
        return newton.solve(game, origin, tol, max_iter)
    plain, steps, *_ = newton.solve(
        replace(game, batches=game.batches.map(GameBatch.idle)), origin, tol, max_iter
    )
    theta = plain.theta.copy()
    theta[-1] -= game.totals.extremes[0] * (plain.direction @ theta[:-1])
    return newton.descend(game, game.at(theta), tol, max_iter)._replace(steps=steps)


def _starts(game: Game, max_iter: int) -> list[Array]:
    """No model, the Nash equilibrium, and the best commitment against a linear adversary."""
    origin = np.zeros(len(game.center) + 1)
    nash = newton.solve(replace(game.as_nash(), adversary=game.loss), origin, 1e-9, max_iter)
    linear = replace(game, adversary=ADVERSARY_LOSSES["linear"])
    return [origin, nash.state.theta, _solve_linear(linear, origin, 1e-6, max_iter).state.theta]


def solve_by_sqp(game: Game, tol: float, max_iter: int) -> Solution:
    """The paper's form: the shifts are unknowns, tied to the weights by one constraint each."""
    rows = game.everybody
    width, players = len(game.center) + 1, np.flatnonzero(rows.eagerness)
    if width + len(players) > _MOST_SQP_UNKNOWNS:
        raise InputError(
            f"solver='sqp' takes at most {_MOST_SQP_UNKNOWNS:,} unknowns (columns plus rows that "
            f"game), not {width + len(players):,}. Use solver='newton'."
        )
    eagerness = rows.eagerness[players]
    turn = -rows.signs[players] if game.adversary.spiteful else 1.0
    ease, penalty = np.append(game.ease, 0), np.append(np.full(width - 1, game.alpha), 0)

    def moved(unknowns: Array) -> tuple[Array, Array, float]:
        """The scores after the shifts, their derivatives in θ, and q."""
        theta, amounts = unknowns[:width], np.zeros(len(rows.weights))
        amounts[players] = unknowns[width:]
        q = float(theta @ (ease * theta))
        by_theta = game.centered_rows + np.outer(amounts, 2 * ease * theta)
        return game.centered_rows @ theta + amounts * q, by_theta, q

    def cost(unknowns: Array) -> tuple[float, Array]:
        theta, (scores, by_theta, q) = unknowns[:width], moved(unknowns)
        values, slopes, _ = game.loss(rows.signs * scores)
        g = rows.weights * rows.signs * slopes
        gradient = np.concatenate([g @ by_theta + penalty * theta, q * g[players]])
        return float(rows.weights @ values + penalty @ theta**2 / 2), gradient

    def balance(unknowns: Array) -> Array:
        slopes = game.adversary(turn * moved(unknowns)[0][players])[1]
        return np.asarray(_SLACK * (unknowns[width:] + eagerness * turn * slopes))

    def balance_jacobian(unknowns: Array) -> Array:
        scores, by_theta, q = moved(unknowns)
        stiffness = eagerness * game.adversary(turn * scores[players])[2]
        blocks = [stiffness[:, None] * by_theta[players], np.diag(1 + stiffness * q)]
        return np.asarray(_SLACK * np.hstack(blocks))

    constraints = [{"type": "eq", "fun": balance, "jac": balance_jacobian}] * bool(len(players))
    solutions = []
    for theta in _starts(game, 200):
        start = np.concatenate([theta, game.at(theta).plays.single.rows[AMOUNT, players]])
        options = {"maxiter": max_iter, "ftol": max(tol**2, 1e-15)}
        found = minimize(
            cost, start, jac=True, method="SLSQP", constraints=constraints, options=options
        )
        theta = found.x[:width] if np.isfinite(found.x).all() else theta
        theta[-1] *= game.fit_intercept  # SLSQP can leave rounding there
        # With no steps to take, Newton's method only applies its test of convergence.
        checked = newton.descend(game, game.at(theta), max(tol, 1e-6), 0)
        solutions.append(checked._replace(steps=found.nit))
    return min(solutions, key=lambda solution: solution.state.cost)
