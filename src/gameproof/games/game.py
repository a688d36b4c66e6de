"""A prediction game, reduced to the learner's weights by solving for each row's shift.

High scores are accepted. Row i moves by τᵢΛw, which raises its score by τᵢq with q = wᵀΛw. The
learner's condition is then  Xᵀg + (α + κΛ)w = 0  and  Σg = 0,  where each row's g and its part of κ
depend only on its unmoved score and on q. A leader differs from a Nash player in those two alone.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gameproof.compiled import kernel
from gameproof.solvers import losses
from gameproof.solvers.design import Block, Design
from gameproof.solvers.losses import Loss
from gameproof.solvers.sample import draw_sample
from gameproof.table import Array

# Per row: the derivatives of g in the unmoved score and in q, of κ in the score, τ, and ℓ′ + m′.
BY_SCORE, BY_Q, KAPPA_BY_SCORE, AMOUNT, SLOPE_SUM = range(5)


@dataclass(frozen=True)
class State:
    """The game at `theta`: the weights, then the score of the central row."""

    theta: Array
    residual: Array
    cost: float
    kappa: float
    kappa_by_q: float
    direction: Array  # Λw
    rows: Array


@dataclass(frozen=True)
class Game:
    """`ease` is Λ, one over each column's scale. `eagerness` is half of each player's gain."""

    design: Design
    center: Array
    deserving: Array
    weights: Array
    eagerness: Array
    ease: Array
    alpha: float
    loss: Loss
    adversary: Loss
    leads: bool
    fit_intercept: bool

    def at(self, theta: Array) -> State:
        w, intercept = self.model(theta)
        direction = self.ease * w
        rules = (self.loss.code, self.adversary.code, self.adversary.spiteful, self.leads)
        q, rows = float(direction @ w), np.empty((5, len(self.weights)))

        def sums(block: Block) -> tuple[Array, Array]:
            scores = block.times(w)
            people = (self.deserving, self.weights, self.eagerness)
            totals = _play(*rules, *people, block.rows.start, scores, intercept, q, rows)
            return block.sum_rows(scores), totals

        columns, (total, kappa, kappa_by_q, loss) = self.design.total(sums)
        residual = self.centered(columns + self.alpha * w + kappa * direction, total)
        cost = loss + self.alpha / 2 * float(w @ w)
        return State(theta, residual, cost, kappa, kappa_by_q, direction, rows)

    def jacobian(self, state: State) -> Array:
        """Of the residual, as a matrix. For a narrow game."""
        rows, direction = self.centered_rows, np.append(state.direction, 0)
        matrix = (rows.T * state.rows[BY_SCORE]) @ rows
        matrix += np.outer(state.rows[BY_Q] @ rows + state.kappa_by_q * direction, 2 * direction)
        matrix += np.outer(direction, state.rows[KAPPA_BY_SCORE] @ rows)
        penalty = np.append(self.alpha + state.kappa * self.ease, not self.fit_intercept)
        return np.asarray(matrix + np.diag(penalty))

    def model(self, theta: Array) -> tuple[Array, float]:
        """The weights and the intercept."""
        return theta[:-1], float(theta[-1] - theta[:-1] @ self.center)

    @cached_property
    def signs(self) -> Array:
        return 2.0 * self.deserving - 1

    @cached_property
    def centered_rows(self) -> Array:
        rows = self.design.dense() - self.center
        return np.column_stack([rows, np.full(len(rows), float(self.fit_intercept))])

    @cached_property
    def variances(self) -> Array:
        """Each column's mean square about the center, estimated if the game is large."""
        if self.sample is not self:
            return self.sample.variances
        return self.design.variances(self.weights / self.weights.sum(), self.center)

    @cached_property
    def unit(self) -> Array:
        """Units of θ in which the plain model's Hessian has about a unit diagonal."""
        return np.asarray(1 / np.sqrt(np.append(self.alpha + self.variances / 4, 1 / 4)))

    @cached_property
    def _sizes(self) -> Array:
        return np.append(np.sqrt(np.maximum(self.variances + self.center**2, 1)), 1)

    def error(self, residual: Array) -> float:
        """The norm of the learner's gradient, with large columns scaled down to size 1."""
        gradient = residual + residual[-1] * np.append(self.center, 0)
        return float(np.linalg.norm(gradient / self._sizes))

    @cached_property
    def sample(self) -> "Game":
        drawn = draw_sample(self.deserving, self.weights, len(self.center), per_column=150)
        if drawn is None:
            return self
        rows, weights = drawn
        people = {"deserving": self.deserving[rows], "eagerness": self.eagerness[rows]}
        return replace(self, design=self.design.take(rows), weights=weights, **people)  # type: ignore[arg-type]

    def random_theta(self, random: np.random.Generator) -> Array:
        """Scores of a few units, whatever the number and scale of the columns."""
        spread = np.sqrt(len(self.center) * (self.variances + self.alpha))
        sizes = np.append(3 / spread, self.fit_intercept)
        return np.asarray(random.normal(size=len(sizes)) * sizes)

    def as_nash(self) -> "Game":
        game = replace(self, leads=False)
        vars(game)["variances"] = self.variances  # a pass over the data, and the same for both
        return game

    def centered(self, columns: Array, total: float) -> Array:
        columns -= total * self.center
        return np.append(columns, total * self.fit_intercept)


def shift_amounts(
    adversary: Loss, scores: Array, signs: Array, eagerness: Array, q: float
) -> Array:
    """Each row's τ, from its unmoved score. `signs` is 1 for the deserving and −1 for cheaters."""
    turn = -signs if adversary.spiteful else 1.0
    return np.asarray(
        -eagerness * turn * adversary(adversary.resting(turn * scores, eagerness * q))[1]
    )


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
    """Fill `rows`, replace `scores` by g, and return Σg, κ, κ's slope in q and the loss."""
    total = kappa = kappa_by_q = cost = 0.0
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
        rows[SLOPE_SUM, row] = slope + pull
        scores[place] = g
        total += g
        kappa += factor * g * amount
        kappa_by_q += factor * amount * (by_q - g * stiffness * follows)
        cost += weight * losses.value(loss, sign * score)
    return np.array([total, kappa, kappa_by_q, cost])
