"""Logistic regression on scores after gaming, by a proximal quasi-Newton method."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gameproof.solvers.bundle import Step, kinked_step
from gameproof.solvers.design import Block, Design
from gameproof.solvers.metric import Metric
from gameproof.solvers.sample import WIDEST_HESSIAN, draw_sample
from gameproof.table import Array


class Reach(Protocol):
    """The most score that the gain buys for each of `rows`, as a function of the weights."""

    rows: Array
    is_wide: bool  # so many columns move at once that cuts cannot describe the reach
    rough: bool  # it is wide and has small kinks, which limit how far a fit can go

    def rises(self, w: Array) -> Array: ...

    def curvature(self, weights: Array, w: Array) -> Array: ...

    def moves(self, weights: Array) -> Callable[[Array], Array]:
        """The weighted sum of the rows' best moves, as a function of the model's weights."""

    def among(self, rows: Array) -> "Reach":
        """The same for a sorted subset of all rows, numbered afresh."""


@dataclass(frozen=True)
class _Point:
    theta: Array
    value: float
    gradient: Array  # of all but the reach
    slopes: Array  # of the objective in each row's score
    rises: Array


class _Descent(NamedTuple):
    point: _Point
    steps: int
    metric: Metric
    witnesses: list[Array]


@dataclass(frozen=True)
class Problem:
    """Minimize Σ weights · log(1 + exp(∓(score + reach))) + (alpha/2)‖θ‖².

    θ holds the weights of the centered and scaled columns, then the intercept. A column with a
    `stretch` of zero is left out, and no weight may have the sign that `forbidden` gives.
    """

    design: Design
    center: Array
    stretch: Array
    spread: Array  # each column's variance after scaling
    forbidden: Array
    deserving: Array
    weights: Array
    alpha: float
    reach: Reach | None

    def solve(self, tol: float, max_iter: int) -> tuple[Array, float, float, int]:
        """The raw weights, the intercept, the objective and the number of steps."""
        share = float(self.weights @ self.deserving)
        constant = np.append(np.zeros(len(self.center)), np.log(share / (1 - share)))
        start = constant
        if self.reach is not None and self._deserving_game:
            # Not convex. If all reach equally far, the plain fit with a higher bar is optimal.
            point, steps, *_ = replace(self, reach=None)._descend(constant, tol, max_iter)
            rises = self.reach.rises(self._raw(point.theta))
            start = point.theta.copy()
            start[-1] -= rises @ self.weights[self.reach.rows]
            if len(rises) == len(self.weights) and np.ptp(rises) <= 1e-12 * rises[0]:
                return *self._unscaled(start), point.value, steps
        if self.reach is not None and self.reach.is_wide:
            if start is constant:  # any start will do but this one, which is a kink
                start = replace(self, reach=None)._descend(constant, 1e-2, max_iter).point.theta
            point, steps = self._glide(
                self.reach, start, max(tol, 1e-5 * self.reach.rough), max_iter
            )
        else:
            point, steps, *_ = self._descend(start, tol, max_iter)
        # At the kink where all weights vanish, leftovers of the search would decide each case.
        entropy = -share * np.log(share) - (1 - share) * np.log1p(-share)
        if entropy <= point.value * (1 + tol):
            return *self._unscaled(constant), entropy, steps
        return *self._unscaled(point.theta), point.value, steps

    def _descend(self, theta: Array, tol: float, max_iter: int) -> _Descent:
        if self._sample is self:
            point = self._at(theta)
            metric, witnesses = self._metric(point), list[Array]()
        else:
            tol *= 100  # still far below the sampling error of any table that fits in memory
            rough = self._sample._descend(theta, 1e-5, max_iter)
            point, metric, witnesses = self._at(rough.point.theta), rough.metric, rough.witnesses
        forbidden = np.append(self.forbidden, 0)
        trusts_sample = self._sample is not self and self.reach is not None
        for steps in range(1, max_iter + 1):
            cut_at, helped = self._cuts(point.slopes)
            if trusts_sample:
                cut_at = self._sampled_cuts(point.theta, cut_at(point.theta))
            enough = tol * point.value
            pull = point.gradient - helped(point.theta)
            step = kinked_step(point.theta, pull, metric, cut_at, forbidden, witnesses, enough)
            witnesses = step.witnesses if self.reach is not None else []
            if step.promise <= enough:
                return _Descent(point, steps, metric, witnesses)
            new = self._line_search(point, step, shortest=0.05 if trusts_sample else 1e-12)
            if new is None and trusts_sample:
                trusts_sample = False
                continue
            if new is None:
                break
            if new.value < 0.99 * point.value and len(theta) <= WIDEST_HESSIAN:
                metric = self._metric(new)
            else:
                change = self._moves(new.slopes - point.slopes)(new.theta)
                metric.learn(new.theta - point.theta, change + new.gradient - point.gradient)
            point = new
        _warn_if_short(step.promise / point.value, tol, steps)
        return _Descent(point, steps, metric, witnesses)

    def _glide(self, reach: Reach, theta: Array, tol: float, max_iter: int) -> tuple[_Point, int]:
        """Treat the reach as smooth."""
        point = self._at(theta)
        metric = self._metric(point)
        gradient = point.gradient + self._moves(point.slopes)(theta)
        steps = 0
        while steps < max_iter:
            steps += 1
            bends = reach.curvature(np.abs(point.slopes[reach.rows]), self._raw(point.theta))
            metric.rebase(self._diagonal(point) + np.append(bends * self.stretch**2, 0))
            direction = -metric.solve(gradient)
            slope = float(gradient @ direction)
            step = Step(direction, -slope / 2, slope, [])
            if step.promise <= tol * point.value:
                break
            if (new := self._line_search(point, step, shortest=1e-12)) is None:
                break
            new_gradient = new.gradient + self._moves(new.slopes)(new.theta)
            metric.learn(new.theta - point.theta, new_gradient - gradient)
            point, gradient = new, new_gradient
        _warn_if_short(step.promise / point.value, tol, steps)
        return point, steps

    def _line_search(self, point: _Point, step: Step, shortest: float) -> _Point | None:
        length, direction, slope = 1.0, step.direction, step.slope
        while slope < 0 and length > shortest:
            new = self._at(point.theta + length * direction)
            change = new.value - point.value
            if change <= 1e-4 * length * slope:
                return new
            length *= max(0.1, -slope * length / (2 * (change - slope * length)))
        return None

    def _at(self, theta: Array) -> _Point:
        w, intercept = self._unscaled(theta)
        slopes = np.zeros(len(self.weights))  # holds each row's reach until its block is done
        rises = np.zeros(0)
        if self.reach is not None:
            slopes[self.reach.rows] = rises = self.reach.rises(w)

        def sums(block: Block) -> Array:
            signs, weights = 1.0 - 2.0 * self.deserving[block.rows], self.weights[block.rows]
            wrong = (block.times(w) + slopes[block.rows] + intercept) * signs
            small = np.exp(-np.abs(wrong))
            total = 1 + small
            slope = slopes[block.rows] = np.maximum(small, wrong > 0) / total * signs * weights
            loss = (np.maximum(wrong, 0) + np.log(total)) @ weights
            return np.append(block.sum_rows(slope), [slope.sum(), loss])

        totals = np.sum(self.design.map(sums), axis=0)
        gradient = totals[:-1]
        gradient[:-1] = (gradient[:-1] - gradient[-1] * self.center) * self.stretch
        gradient[:-1] += self.alpha * theta[:-1]
        value = float(totals[-1] + self.alpha / 2 * theta[:-1] @ theta[:-1])
        return _Point(theta, value, gradient, slopes, rises)

    def _cuts(self, slopes: Array) -> tuple[Callable[[Array], Array], Callable[[Array], Array]]:
        """The moves of those whose gaming hurts, and of those whose gaming helps.

        The second part is concave, so its tangent is an upper bound and keeps each step downhill.
        """
        if not self._deserving_game:
            return self._moves(slopes), np.zeros_like
        return self._moves(np.maximum(slopes, 0)), self._moves(np.maximum(-slopes, 0))

    def _sampled_cuts(self, theta: Array, true_cut: Array) -> Callable[[Array], Array]:
        """The sample's cuts, tilted to be right at `theta`. They have the same kinks for less."""
        cut_at, _ = self._sample._cuts(self._sample._at(theta).slopes)
        tilt = true_cut - cut_at(theta)
        return lambda point: cut_at(point) + tilt

    def _moves(self, weights: Array) -> Callable[[Array], Array]:
        if self.reach is None:
            return np.zeros_like
        moves = self.reach.moves(weights[self.reach.rows])
        return lambda theta: np.append(moves(self._raw(theta)) * self.stretch, 0)

    def _metric(self, point: _Point) -> Metric:
        """From the Hessian of a sample, with each row moved along the average move."""
        if self._sample is not self:
            return self._sample._metric(self._sample._at(point.theta))
        if len(self.center) >= WIDEST_HESSIAN:
            return Metric(self._diagonal(point))
        pulls, curvatures = np.abs(point.slopes), self._curvatures(point)
        penalty = np.append(np.full(len(self.center), self.alpha), 0)
        rows = self._scaled_rows
        if self.reach is not None and (total := point.rises @ pulls[self.reach.rows]) > 0:
            extents = np.zeros(len(pulls))
            extents[self.reach.rows] = point.rises / total
            rows = rows + np.outer(extents, self._moves(pulls)(point.theta))
        return Metric((rows.T * curvatures) @ rows + np.diag(penalty))

    def _diagonal(self, point: _Point) -> Array:
        """The Hessian's diagonal, if all rows had the average curvature."""
        curvature = self._curvatures(point).sum()
        return np.append(curvature * self.spread + self.alpha, curvature + 1e-14)

    def _curvatures(self, point: _Point) -> Array:
        pulls = np.abs(point.slopes)
        return np.asarray(pulls * np.maximum(1 - pulls / np.maximum(self.weights, 1e-300), 0))

    @cached_property
    def _deserving_game(self) -> bool:
        return self.reach is not None and bool(self.deserving[self.reach.rows].any())

    @cached_property
    def _scaled_rows(self) -> Array:
        scaled = (self.design.dense() - self.center) * self.stretch
        return np.column_stack([scaled, np.ones(len(scaled))])

    @cached_property
    def _sample(self) -> "Problem":
        """A smaller problem, if this one is large: it gives the start, curvature and kinks."""
        drawn = draw_sample(self.deserving, self.weights, len(self.center), per_column=50)
        if drawn is None or (self.reach is not None and self.reach.is_wide):
            return self
        rows, weights = drawn
        return replace(
            self,
            design=self.design.take(rows),
            deserving=self.deserving[rows],
            weights=weights,
            reach=self.reach and self.reach.among(rows),
        )

    def _raw(self, theta: Array) -> Array:
        w: Array = theta[:-1] * self.stretch
        return w

    def _unscaled(self, theta: Array) -> tuple[Array, float]:
        w = self._raw(theta)
        return w, float(theta[-1] - w @ self.center)


def _warn_if_short(share_left: float, tol: float, steps: int) -> None:
    if share_left > max(1e-6, tol):
        warnings.warn(
            f"The fit stopped after {steps} steps with about {share_left:.2g} of its objective "
            "left to gain. Raise max_iter or alpha.",
            ConvergenceWarning,
            stacklevel=2,
        )
