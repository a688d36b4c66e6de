"""The papers' two Nash solvers, on the weights and every player's shift together.

Both hold a dense matrix of shifts, so they are for small games. They check the Newton solver, and
they alone keep actions inside balls. Shifts are stored in units in which their cost is ½‖shift‖².
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from gameproof._util.errors import InputError
from gameproof.data.design import Design
from gameproof.data.partitions import InMemory
from gameproof.data.table import Array
from gameproof.games import newton
from gameproof.games.game import Game, shift_amounts
from gameproof.solvers.sample import Sampled

_MOST_CELLS = 20_000_000


class JointSolution(NamedTuple):
    theta: Array
    steps: int
    converged: bool
    gap: float


@dataclass(frozen=True)
class JointGame:
    """An action is one vector: θ, then the players' shifts row by row."""

    game: Game
    weight_radius: float
    shift_radius: float

    def __post_init__(self) -> None:
        rows, width = self.game.everybody.design.shape
        if rows * width > _MOST_CELLS:
            raise InputError(
                f"This solver holds every row's shift, so it takes at most {_MOST_CELLS:,} cells, "
                f"not {rows * width:,}. Use solver='newton'."
            )

    def start(self, theta: Array, random: np.random.Generator | None) -> Array:
        shape = len(self._players), len(self._root_ease)
        shifts = np.zeros(shape) if random is None else random.normal(size=shape)
        return self._projected(np.append(theta, shifts * (self._root_ease > 0)))

    def extragradient(self, action: Array, tol: float, max_iter: int) -> JointSolution:
        """Projected extragradient, with a step that adapts to how fast the gradient turns."""
        masses, length, converged, steps = self._masses, 1.0, False, 0
        # The error is about the gradient over the weakest curvature, which is the penalty.
        enough = tol * min(1.0, 100 * self.game.alpha)
        while steps < max_iter and not converged:
            steps += 1
            here = self._push(action)
            while True:
                ahead = self._projected(action - length * here)
                there = self._push(ahead)
                moved = masses @ (ahead - action) ** 2
                if not length**2 * (masses @ (there - here) ** 2) > 0.8 * moved:
                    break
                length /= 2
            converged = self._size((ahead - action) / length) <= enough
            action = self._projected(action - length * there)
            length *= 1.05
        return self._solution(action, steps, converged)

    def descend_gap(self, action: Array, tol: float, max_iter: int) -> JointSolution:
        """Move toward the best responses, by an Armijo search on the Nikaido–Isoda gap."""
        gap, replies = self._gap(action)
        length, steps = 1.0, 0
        while (distance := self._size(replies - action)) > tol and steps < max_iter:
            steps += 1
            while length > 1e-10:
                trial = action + length * (replies - action)
                new_gap, new_replies = self._gap(trial)
                # A gap this small is lost in the rounding of the costs, unlike the distance.
                closer = gap < 1e-12 and self._size(new_replies - trial) < distance
                if closer or (gap >= 1e-12 and new_gap <= gap * (1 - length**2 / 10)):
                    break
                length /= 2
            else:
                break
            action, gap, replies, length = trial, new_gap, new_replies, min(1.0, 1.5 * length)
        return self._solution(action, steps, distance <= tol)

    def _solution(self, action: Array, steps: int, converged: bool) -> JointSolution:
        """A fitted model keeps only θ, so the gap is that of θ and the best answer to it."""
        theta = self._split(action)[0]
        answer = self._split(self._gap(action)[1])[1]
        return JointSolution(theta, steps, converged, self._gap(np.append(theta, answer))[0])

    def _gap(self, action: Array) -> tuple[float, Array]:
        """What all players together could save by deviating alone, and how."""
        game, (theta, shifts) = self.game, self._split(action)
        rows = game.centered_rows[:, :-1].copy()
        rows[self._players] += shifts * self._root_ease
        moved = replace(game.everybody, design=Design([rows])).idle()
        fixed = replace(game, batches=Sampled(InMemory(moved)), center=0 * game.center)
        best_theta = self._learner_reply(fixed, theta)
        saving = fixed.at(theta).cost - fixed.at(best_theta).cost

        scores, lever = self._rows @ theta, self._root_ease * theta[:-1]
        amounts = shift_amounts(game.adversary, scores, np.ones(1), self._eagerness, lever @ lever)
        best_shifts = self._inside(np.outer(amounts, lever))
        now, best = (
            game.adversary(scores + moves @ lever)[0]
            + (moves**2).sum(axis=1) / (2 * self._eagerness)
            for moves in (shifts, best_shifts)
        )
        gap = saving + game.everybody.weights[self._players] @ (now - best)
        return max(float(gap), 0.0), np.append(best_theta, best_shifts)

    def _learner_reply(self, fixed: Game, theta: Array) -> Array:
        def reply(extra_penalty: float) -> Array:
            game = replace(fixed, alpha=fixed.alpha + extra_penalty, leads=True)
            return newton.descend(game, game.at(theta), 1e-13, 50).state.theta

        def excess(extra_penalty: float) -> float:
            return float(np.linalg.norm(reply(extra_penalty)[:-1])) - self.weight_radius

        free = reply(0.0)
        if np.linalg.norm(free[:-1]) <= self.weight_radius:
            return free
        # With this much penalty, weights outside the ball cost more than having none.
        return reply(brentq(excess, 0, 2 / self.weight_radius**2, xtol=1e-15, rtol=1e-14))

    def _push(self, action: Array) -> Array:
        """Each player's gradient of their own cost, over their mass."""
        game, (theta, shifts) = self.game, self._split(action)
        lever, scores = self._root_ease * theta[:-1], game.centered_rows @ theta
        scores[self._players] += shifts @ lever
        g = (
            game.everybody.weights
            * game.everybody.signs
            * game.loss(game.everybody.signs * scores)[1]
        )
        learner = g @ game.centered_rows
        learner[:-1] += g[self._players] @ shifts * self._root_ease + game.alpha * theta[:-1]
        pulls = self._eagerness * game.adversary(scores[self._players])[1]
        return np.append(learner / self._masses[: len(theta)], np.outer(pulls, lever) + shifts)

    def _size(self, change: Array) -> float:
        """Of a change in actions, on the scale of a gradient."""
        theta, shifts = self._split(change)
        gradient = self.game.error(theta * self._masses[: len(theta)])
        return max(gradient, float(np.abs(shifts).max(initial=0) * self._root_ease.max()))

    def _projected(self, action: Array) -> Array:
        theta, shifts = self._split(action)
        shrink = min(1.0, self.weight_radius / max(float(np.linalg.norm(theta[:-1])), 1e-100))
        return np.concatenate([theta[:-1] * shrink, theta[-1:], self._inside(shifts).ravel()])

    def _inside(self, shifts: Array) -> Array:
        if self.shift_radius == np.inf:
            return shifts
        lengths = np.linalg.norm(shifts, axis=1, keepdims=True) * self._root_ease.max()
        return np.asarray(shifts / np.maximum(lengths / self.shift_radius, 1))

    def _split(self, action: Array) -> tuple[Array, Array]:
        width = len(self._root_ease)
        return action[: width + 1], action[width + 1 :].reshape(-1, width)

    @cached_property
    def _masses(self) -> Array:
        """Rosen's weights for the players. One mass for all of w keeps its ball round."""
        game, width = self.game, len(self._root_ease)
        learner = np.full(width, game.alpha + game.variances.max() / 4)
        players = np.repeat(game.everybody.weights[self._players] / self._eagerness, width)
        return np.concatenate([learner, [1 / 4], players])

    @cached_property
    def _players(self) -> Array:
        return np.flatnonzero(self.game.everybody.eagerness)

    @cached_property
    def _rows(self) -> Array:
        return np.asarray(self.game.centered_rows[self._players])

    @cached_property
    def _eagerness(self) -> Array:
        return np.asarray(self.game.everybody.eagerness[self._players])

    @cached_property
    def _root_ease(self) -> Array:
        return np.asarray(np.sqrt(self.game.ease))
