"""The fit for a reach with many kinks in known places: a weighted sum of hinges, max(0, height).

Each hinge is rounded off to (height + √(height² + width²)) / 2, and sharpened as the fit nears the
optimum. Its curvature is known, so a step passes any number of kinks, where cuts would find each.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gameproof.data.table import Array
from gameproof.solvers.batch import BatchLoss
from gameproof.solvers.bundle import Step
from gameproof.solvers.metric import Metric
from gameproof.solvers.strategic import Point, Problem, warn_if_short

_FINEST = 1e-5  # of the objective. Such a reach is a bound, whose own error is no smaller
_SHARPER = 0.2
_MOST_SCALE = 10


class Hinges(NamedTuple):
    """Heights that are linear in θ, which ends in a few unknowns that only the hinges read.

    Each row of `own` has at most one of the others, and `shared` has those few. So that this
    can be, the model's weights are the ones that the hinges read plus `shear` times those.
    """

    own: sparse.csr_array
    shared: Array
    shear: sparse.coo_array


class HingedMetric(Metric):
    """The hinges' curvature as it is now, plus that of the loss as the last steps have shown it.

    A narrow hinge is all but straight on either side, so plain Newton steps would overshoot it.
    They are damped by a lagging estimate of its slope, as by Chan, Golub and Mulet.
    """

    def __init__(self, hinges: Hinges) -> None:
        self._own, self._shared, _ = hinges
        self._transposed, self._squares = hinges.own.T.tocsr(), hinges.own.power(2).T.tocsr()
        self._size = hinges.own.shape[1]
        super().__init__(np.ones(self._size + hinges.shared.shape[1]))
        self._leans = np.zeros(len(hinges.shared))  # the lagging slopes, from -1 to 1
        self._pairs: list[tuple[Array, Array, Array]] = []
        self._scale = 1.0

    def heights(self, theta: Array) -> Array:
        return np.asarray(self._own @ theta[: self._size] + self._shared @ theta[self._size :])

    def gradient(self, weights: Array) -> Array:
        """Of the weighted heights."""
        return np.concatenate([self._transposed @ weights, self._shared.T @ weights])

    def bend(self, heights: Array, widths: Array, loads: Array, diagonal: Array) -> Array:
        """Move to a point where the loss has this `diagonal`. Returns the hinges' slopes."""
        radii = np.hypot(heights, widths)
        self._tangents, self._diagonal = heights / radii, diagonal
        self._turns = (1 - self._leans * self._tangents) / radii
        bends = loads * self._turns / 2
        # The first guess is diagonal but for the shared unknowns, which are solved for first.
        weighted = bends[:, None] * self._shared
        self._inverse = 1 / (self._scale * diagonal + self._squares @ bends)
        border, corner = self._transposed @ weighted, self._shared.T @ weighted
        self._links = border * self._inverse[:, None]
        ridge = np.diag(1e-12 * np.diag(corner) + 1e-100)
        self._corner = np.linalg.inv(corner - border.T @ self._links + ridge)
        if self._pairs:
            steps, changes, rises = map(np.array, zip(*self._pairs, strict=True))
            self._remember(steps, changes + self.gradient((rises * bends).T).T)
        return np.asarray((1 + self._tangents) / 2)

    def lean(self, direction: Array) -> None:
        """Move the lagging slopes as Newton's step would, but keep them inside their range."""
        goal = self._tangents + self._turns * self.heights(direction)
        self._leans = np.clip(goal, 0.01 * self._leans - 0.99, 0.01 * self._leans + 0.99)

    def learn(self, step: Array, change: Array) -> None:
        """`change` must leave out the turning of the hinges."""
        if step @ change > 0:
            self._pairs = [*self._pairs[1 - self._memory :], (step, change, self.heights(step))]
            own, base = slice(self._size), self._diagonal
            scale = np.sqrt((change[own] ** 2 / base).sum() / (step[own] ** 2 @ base))
            # A nearly free move makes one weight so stiff that all others would stop with it.
            self._scale = min(scale, _MOST_SCALE)

    def _rescaling(self) -> float:
        return 1.0

    def _guess(self, vector: Array) -> Array:
        own = vector[: self._size]
        shared = self._corner @ (vector[self._size :] - own @ self._links)
        return np.concatenate([own * self._inverse - self._links @ shared, shared])


@dataclass(frozen=True, kw_only=True)
class HingedProblem(Problem):
    """Only cheaters game. Their reach is given the raw weights followed by the hinges' values."""

    metric: HingedMetric
    shear: sparse.coo_array
    widths: Array

    @classmethod
    def of(cls, problem: Problem, hinges: Hinges) -> "HingedProblem":
        """`hinges` read the raw weights."""
        (count, width), own = hinges.own.shape, hinges.own
        scaled = own.data * problem.stretch[own.indices], own.indices, own.indptr
        metric = HingedMetric(hinges._replace(own=sparse.csr_array(scaled, (count, width + 1))))
        shear, stretch = hinges.shear, problem.stretch
        factors = shear.data * stretch[shear.col] / stretch[shear.row]
        shear = sparse.coo_array((factors, shear.coords), shear.shape)
        return cls(**vars(problem), metric=metric, shear=shear, widths=np.zeros(count))

    def _minimize(self, theta: Array, tol: float, max_iter: int) -> tuple[Point, int]:
        size, game = len(theta), replace(self, gamed=True)
        theta = np.pad(theta, (0, len(self.metric.gradient(self.widths)) - size))
        # At first each hinge adds as much to the objective, and all together a part of it.
        point = game._at(theta)
        loads = point.losses.map_reduce(BatchLoss.loads)
        widths = 0.3 * point.value / len(loads) / np.where(loads > 0, loads, 1)
        if game._sample is not game:
            theta, widths, _ = game._sample._sharpen(theta, widths, 1e-4, max_iter)
        theta, _, steps = game._sharpen(theta, widths, tol, max_iter)
        return replace(game._at(theta), theta=self._sheared(theta)), steps

    def _sharpen(
        self, theta: Array, widths: Array, tol: float, max_iter: int
    ) -> tuple[Array, Array, int]:
        metric, rounded = self.metric, replace(self, widths=widths)
        point = rounded._at(theta)
        loads = point.losses.map_reduce(BatchLoss.loads)
        for steps in range(1, max_iter + 1):  # noqa: B007
            heights = metric.heights(point.theta)
            slopes = metric.bend(heights, rounded.widths, loads, self._diagonal(point))
            gradient = point.gradient + metric.gradient(loads * slopes)
            direction = -metric.solve(gradient)
            slope = float(gradient @ direction)
            step = Step(direction, -slope / 2, slope, [])
            gap = loads @ (np.maximum(heights, 0) - slopes * heights)  # what rounding off can cost
            enough = max(tol * point.value, _FINEST)
            if gap + step.promise <= enough:
                break
            if (new := rounded._line_search(point, step, shortest=1e-12)) is None:
                break
            old, loads = loads, new.losses.map_reduce(BatchLoss.loads)
            change = new.gradient - point.gradient + metric.gradient((loads - old) * slopes)
            metric.lean(direction)
            metric.learn(new.theta - point.theta, change)
            point = new
            if gap > max(2 * step.promise, enough / 2):
                rounded = replace(rounded, widths=_SHARPER * rounded.widths)
                point = rounded._at(point.theta)
                loads = point.losses.map_reduce(BatchLoss.loads)
        warn_if_short((gap + step.promise) / point.value, enough / point.value, steps)
        return point.theta, rounded.widths, steps

    def _at(self, theta: Array) -> Point:
        heights, own = self.metric.heights(theta), self._sheared(theta)
        w, intercept = self._unscaled(own)
        values = (heights + np.hypot(heights, self.widths)) / 2
        point = self._judged(own, np.append(w, values), intercept)
        gradient = np.append(point.gradient, np.zeros(len(theta) - len(own)))
        gradient[self.shear.col] += self.shear.data * gradient[self.shear.row]
        return Point(theta, point.value, gradient, point.losses)

    def _sheared(self, theta: Array) -> Array:
        """The model's part of θ."""
        own = theta[: len(self.center) + 1].copy()
        own[self.shear.row] += self.shear.data * own[self.shear.col]
        return own
