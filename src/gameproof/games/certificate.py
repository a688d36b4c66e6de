"""Evidence about a Nash equilibrium: whether it is the only one, and how nearly it was reached."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from gameproof.games.game import AMOUNT, Game, State
from gameproof.table import Array


@dataclass(frozen=True)
class Certificate:
    """Brückner, Kanzow and Scheffer's sufficient condition for a unique equilibrium.

    Attributes
    ----------
    holds
        Whether it is met. If not, the equilibrium may be unique all the same.
    factor
        By how much it is met (above 1) or missed. None where the condition does not apply.
    smallest_eigenvalue
        Of the arrowhead matrix at the solution. Positive is a local check only.
    """

    holds: bool
    factor: float | None = None
    smallest_eigenvalue: float | None = None


def certify(game: Game, slope_sums: Array) -> Certificate:
    """`slope_sums` holds ℓ′ + m′ at each row's moved score."""
    if game.leads or game.loss != game.adversary:
        return Certificate(holds=False)
    ease, pulls = float(game.ease.max()), game.weights * game.eagerness
    if not (worst := ease * float(pulls.sum())):  # since |ℓ′ + m′| ≤ 2
        return Certificate(True, math.inf, 2 * game.alpha)
    rows = np.count_nonzero(game.weights)
    learner, adversary = game.alpha, 1 / (ease * rows)
    spokes = float(pulls @ slope_sums**2) / rows
    # The smaller root, written so that nothing cancels.
    larger = learner + adversary + math.sqrt((learner - adversary) ** 2 + spokes)
    factor = game.alpha / worst
    return Certificate(factor > 1 + 1e-12, factor, (4 * learner * adversary - spokes) / larger)


def reduced_gap(game: Game, state: State) -> float:
    """The Nikaido–Isoda gap where every shift is a best response: what the learner could save."""
    amounts, unit = state.rows[AMOUNT], game.unit

    def cost(scaled: Array) -> tuple[float, Array]:
        w, intercept = game.model(scaled * unit)
        scores = game.design.times(w) + intercept + amounts * (state.direction @ w)
        values, slopes, _ = game.loss(game.signs * scores)
        g = game.weights * game.signs * slopes
        columns = game.design.sum_rows(g) + (g @ amounts) * state.direction + game.alpha * w
        gradient = game.centered(columns, g.sum()) * unit
        return float(game.weights @ values + game.alpha / 2 * w @ w), gradient

    options = {"ftol": 1e-15, "gtol": 1e-10, "maxiter": 500}
    best = minimize(cost, state.theta / unit, jac=True, method="L-BFGS-B", options=options)
    return max(state.cost - float(best.fun), 0.0)
