"""A prediction game, reduced to the learner's weights by solving for each row's shift.

High scores are accepted. Row i moves by τᵢΛw, which raises its score by τᵢq with q = wᵀΛw. The
learner's condition is then  Xᵀg + (α + κΛ)w = 0  and  Σg = 0,  where each row's g and its part of κ
depend only on its unmoved score and on q. A leader differs from a Nash player in those two alone.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gameproof.data.partitions import Partitions
from gameproof.data.table import Array
from gameproof.games.batch import GameBatch, Replies, Sums
from gameproof.solvers.losses import Loss
from gameproof.solvers.sample import Sampled


@dataclass(frozen=True)
class State:
    """The game at `theta`: the weights, then the score of the central row."""

    theta: Array
    residual: Array
    cost: float
    direction: Array  # Λw
    sums: Sums
    plays: Partitions[Replies]


class Totals(NamedTuple):
    cells: int
    rows: int  # with a weight
    pull: float  # the weighted sum of the eagerness
    extremes: list[float]  # among which are the least and the most eagerness


@dataclass(frozen=True)
class Game:
    """`ease` is Λ, one over each column's scale."""

    batches: Sampled[GameBatch]
    center: Array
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
        plays = self.batches.all.map(GameBatch.play, rules, w, intercept, float(direction @ w))
        columns, totals = plays.map_reduce(Replies.sums)
        sums = Sums(*totals.tolist())
        residual = self.centered(columns + self.alpha * w + sums.kappa * direction, sums.g)
        cost = sums.loss + self.alpha / 2 * float(w @ w)
        return State(theta, residual, cost, direction, sums, plays)

    def jacobian(self, state: State) -> Array:
        """Of the residual, as a matrix. For a narrow game."""
        direction, last = np.append(state.direction, 0), float(self.fit_intercept)
        matrix, by_q, kappa_by_theta = state.plays.map_reduce(
            Replies.derivatives, self.center, last
        )
        matrix += np.outer(by_q + state.sums.kappa_by_q * direction, 2 * direction)
        matrix += np.outer(direction, kappa_by_theta)
        penalty = np.append(self.alpha + state.sums.kappa * self.ease, not self.fit_intercept)
        return np.asarray(matrix + np.diag(penalty))

    def model(self, theta: Array) -> tuple[Array, float]:
        """The weights and the intercept."""
        return theta[:-1], float(theta[-1] - theta[:-1] @ self.center)

    @cached_property
    def totals(self) -> Totals:
        return Totals(*self.batches.all.map_reduce(GameBatch.totals))

    @property
    def everybody(self) -> GameBatch:
        """For the solvers that need all rows in memory."""
        return self.batches.all.single

    @cached_property
    def centered_rows(self) -> Array:
        return self.everybody.design.centered(self.center, float(self.fit_intercept))

    @cached_property
    def variances(self) -> Array:
        """Each column's mean square about the center, estimated if the game is large."""
        if self.sample is not self:
            return self.sample.variances
        squares, weight = self.batches.all.map_reduce(GameBatch.squares, self.center)
        return squares / weight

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
        sample = self.batches.sample
        return self if sample is None else replace(self, batches=Sampled(sample))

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
