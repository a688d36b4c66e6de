"""Evidence about a Nash equilibrium: whether it is the only one, and how nearly it was reached."""

import math

from scipy.optimize import minimize

from gameproof.data.table import Array
from gameproof.fitted.linear import Certificate
from gameproof.games.batch import Replies
from gameproof.games.game import Game, State


def certify(game: Game, spokes: float) -> Certificate:
    """`spokes` sums weight · eagerness · (ℓ′ + m′)² at the rows' moved scores."""
    if game.leads or game.loss != game.adversary:
        return Certificate(holds=False)
    ease, rows = float(game.ease.max()), game.totals.rows
    if not (worst := ease * game.totals.pull):  # since |ℓ′ + m′| ≤ 2
        return Certificate(True, math.inf, 2 * game.alpha)
    learner, adversary = game.alpha, 1 / (ease * rows)
    spokes /= rows
    # The smaller root, written so that nothing cancels.
    larger = learner + adversary + math.sqrt((learner - adversary) ** 2 + spokes)
    factor = game.alpha / worst
    return Certificate(factor > 1 + 1e-12, factor, (4 * learner * adversary - spokes) / larger)


def reduced_gap(game: Game, state: State) -> float:
    """The Nikaido–Isoda gap where every shift is a best response: what the learner could save."""
    unit = game.unit

    def cost(scaled: Array) -> tuple[float, Array]:
        w, intercept = game.model(scaled * unit)
        overlap = float(state.direction @ w)
        columns, g, pull, loss = state.plays.map_reduce(
            Replies.against, game.loss, w, intercept, overlap
        )
        gradient = game.centered(columns + pull * state.direction + game.alpha * w, g) * unit
        return float(loss + game.alpha / 2 * w @ w), gradient

    options = {"ftol": 1e-15, "gtol": 1e-10, "maxiter": 500}
    best = minimize(cost, state.theta / unit, jac=True, method="L-BFGS-B", options=options)
    return max(state.cost - float(best.fun), 0.0)
