"""Logistic regression on scores after gaming, by a proximal quasi-Newton method."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import call
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gameproof.data.partitions import Partitions
from gameproof.data.table import Array
from gameproof.solvers.batch import Batch, BatchLoss
from gameproof.solvers.bundle import Step, kinked_step
from gameproof.solvers.caps import Cap, clipped, pressing
from gameproof.solvers.metric import Metric
from gameproof.solvers.sample import WIDEST_HESSIAN, Sampled


@dataclass(frozen=True)
class Point:
    theta: Array
    value: float
    gradient: Array  # of all but the reach
    losses: Partitions[BatchLoss]


class _Descent(NamedTuple):
    point: Point
    steps: int
    metric: Metric
    witnesses: list[Array]


@dataclass(frozen=True)
class Problem:
    """Minimize Σ weights · log(1 + exp(∓(score + reach))) + (alpha/2)‖θ‖².

    θ holds the weights of the centered and scaled columns, then the intercept. A column with a
    `stretch` of zero is left out, and no weight may have the sign that `forbidden` gives. The top
    of each of `caps` only stands for the largest weight below it, and has no penalty.
    """

    batches: Sampled[Batch]
    share: float  # of the weights, that rests on the deserving
    center: Array
    stretch: Array
    spread: Array  # each column's variance after scaling
    forbidden: Array
    alpha: float
    caps: list[Cap] = field(default_factory=list)
    gamed: bool = False
    deserving_game: bool = False

    def solve(
        self, tol: float, max_iter: int, start: tuple[Array, float] | None = None
    ) -> tuple[Array, float, float, int]:
        """The raw weights, the intercept, the objective and the number of steps."""
        share = self.share
        constant = np.append(np.zeros(len(self.center)), np.log(share / (1 - share)))
        theta = constant if start is None else clipped(self._scaled(*start), self.caps)
        point, steps = self._minimize(theta, tol, max_iter)
        # At the kink where all weights vanish, leftovers of the search would decide each case.
        entropy = -share * np.log(share) - (1 - share) * np.log1p(-share)
        if entropy <= point.value * (1 + tol):
            return *self._unscaled(constant), entropy, steps
        return *self._unscaled(point.theta), point.value, steps

    def _minimize(self, theta: Array, tol: float, max_iter: int) -> tuple[Point, int]:
        gamed, deserving_game, is_wide, rough = self.batches.all.map_reduce(Batch.traits).tolist()
        game = replace(self, gamed=gamed, deserving_game=deserving_game)
        if deserving_game:
            # Not convex. If all reach equally far, the plain fit with a higher bar is optimal.
            point, steps, *_ = self._descend(theta, tol, max_iter)
            mean, extremes = self.batches.all.map_reduce(Batch.rises, self._raw(point.theta))
            theta = np.append(point.theta[:-1], point.theta[-1] - mean)
            if np.ptp(extremes) <= 1e-12 * mean:
                return replace(point, theta=theta), steps
        if not is_wide:
            return game._descend(theta, tol, max_iter)[:2]
        if deserving_game:
            start = game._at(theta)
        else:
            start = game._toward(self._descend(theta, 1e-2, max_iter).point.theta, theta)
        game = replace(game, batches=Sampled(self.batches.all))
        return game._glide(start, max(tol, 1e-5 * rough), max_iter, rough)

    def _toward(self, plain: Array, constant: Array) -> Point:
        """A start between these two. The first can be gamed far, and the second is a kink."""
        point = self._at(plain)
        for _ in range(5):
            if (nearer := self._at((point.theta + constant) / 2)).value >= point.value:
                break
            point = nearer
        return point

    def _descend(self, theta: Array, tol: float, max_iter: int) -> _Descent:
        if self._sample is self:
            point = self._at(theta)
            metric, witnesses = self._metric(point), list[Array]()
        else:
            rough = self._sample._descend(theta, max(tol, 1e-5), max_iter)
            # Still far below the sampling error of any table that fits in memory.
            tol = max(tol, min(100 * tol, 1e-3))
            point, metric, witnesses = self._at(rough.point.theta), rough.metric, rough.witnesses
        forbidden = np.append(self.forbidden, 0)
        trusts_sample = self._sample is not self and self.gamed
        move = None  # the reach's gradient at the point, once it is known
        for steps in range(1, max_iter + 1):
            cut_at, helped = self._cuts(point)
            if trusts_sample:
                known = move is not None and not self.deserving_game
                cut_at = self._sampled_cuts(point.theta, move if known else cut_at(point.theta))
            enough = tol * point.value
            pull = point.gradient - helped(point.theta)
            if self.caps:
                metric.tie(pressing(self.caps, point.theta, pull + cut_at(point.theta)))
            step = kinked_step(point.theta, pull, metric, cut_at, forbidden, witnesses, enough)
            witnesses = step.witnesses if self.gamed else []
            if step.promise <= enough:
                return _Descent(point, steps, metric, witnesses)
            new = self._line_search(point, step, shortest=0.05 if trusts_sample else 1e-12)
            if new is None and trusts_sample:
                trusts_sample = False
                continue
            if new is None:
                break
            if new.value < 0.99 * point.value and len(theta) <= WIDEST_HESSIAN:
                metric, move = self._metric(new), None
            else:
                move = self._moves(new)(new.theta)
                change = move - self._moves(point)(new.theta)
                metric.learn(new.theta - point.theta, change + new.gradient - point.gradient)
            point = new
        warn_if_short(step.promise / point.value, tol, steps)
        return _Descent(point, steps, metric, witnesses)

    def _glide(self, point: Point, tol: float, max_iter: int, rough: bool) -> tuple[Point, int]:
        """Treat the reach as smooth."""
        metric = self._metric(point)
        gradient = point.gradient + self._moves(point)(point.theta)
        steps = 0
        while steps < max_iter:
            steps += 1
            metric.rebase(self._diagonal(point, self._raw(point.theta)))
            if rough:
                metric.free(point.theta, self._diagonal(point))
            metric.tie(pressing(self.caps, point.theta, gradient))
            direction = -metric.solve(gradient)
            slope = float(gradient @ direction)
            step = Step(direction, -slope / 2, slope, [])
            if step.promise <= tol * point.value:
                break
            if (new := self._line_search(point, step, shortest=1e-12)) is None:
                break
            new_gradient = new.gradient + self._moves(new)(new.theta)
            metric.learn(new.theta - point.theta, new_gradient - gradient)
            point, gradient = new, new_gradient
        warn_if_short(step.promise / point.value, tol, steps)
        return point, steps

    def _line_search(self, point: Point, step: Step, shortest: float) -> Point | None:
        length, direction, slope = 1.0, step.direction, step.slope
        while slope < 0 and length > shortest:
            new = self._at(clipped(point.theta + length * direction, self.caps))
            change = new.value - point.value
            if change <= 1e-4 * length * slope:
                return new
            length *= max(0.1, -slope * length / (2 * (change - slope * length)))
        return None

    def _at(self, theta: Array) -> Point:
        return self._judged(theta, *self._unscaled(theta))

    def _judged(self, theta: Array, w: Array, intercept: float) -> Point:
        losses = self.batches.all.map(Batch.at, w, intercept, self.gamed)
        totals = losses.map_reduce(BatchLoss.sums)
        gradient = totals[:-1].copy()
        gradient[:-1] = (gradient[:-1] - gradient[-1] * self.center) * self.stretch
        penalized = theta[:-1].copy()
        penalized[[cap.top for cap in self.caps]] = 0
        gradient[:-1] += self.alpha * penalized
        value = float(totals[-1] + self.alpha / 2 * penalized @ penalized)
        return Point(theta, value, gradient, losses)

    def _cuts(self, point: Point) -> tuple[Callable[[Array], Array], Callable[[Array], Array]]:
        """The moves of those whose gaming hurts, and of those whose gaming helps.

        The second part is concave, so its tangent is an upper bound and keeps each step downhill.
        """
        helped = self._moves(point, 0, -1) if self.deserving_game else np.zeros_like
        return self._moves(point, 1, 0), helped

    def _sampled_cuts(self, theta: Array, true_cut: Any) -> Callable[[Array], Array]:
        """The sample's cuts, tilted to be right at `theta`. They have the same kinks for less."""
        cut_at, _ = self._sample._cuts(self._sample._at(theta))
        tilt = true_cut - cut_at(theta)
        return lambda point: cut_at(point) + tilt

    def _moves(
        self, point: Point, cheaters: float = 1, deserving: float = 1
    ) -> Callable[[Array], Array]:
        if not self.gamed:
            return np.zeros_like
        moves = point.losses.map(BatchLoss.moves, cheaters, deserving)
        return lambda theta: np.append(moves.map_reduce(call, self._raw(theta)) * self.stretch, 0)

    def _metric(self, point: Point) -> Metric:
        """From the Hessian of a sample, with each row moved along the average move."""
        if self._sample is not self:
            return self._sample._metric(self._sample._at(point.theta))
        if len(self.center) >= WIDEST_HESSIAN:
            return Metric(self._diagonal(point))
        move = np.zeros_like(point.theta)
        if self.gamed and (extent := point.losses.map_reduce(BatchLoss.extent)) > 0:
            move = self._moves(point, 1, -1)(point.theta) / extent
        hessian = point.losses.map_reduce(BatchLoss.hessian, self.center, self.stretch, move)
        return Metric(hessian + np.diag(np.append(np.full(len(self.center), self.alpha), 0)))

    def _diagonal(self, point: Point, w: Array | None = None) -> Array:
        """The Hessian's, if all rows had the average curvature. Given `w`, with the reach's."""
        curvature, bends = point.losses.map_reduce(BatchLoss.bends, w)
        in_weights = curvature * self.spread + self.alpha + bends * self.stretch**2
        return np.append(in_weights, curvature + 1e-14)

    @cached_property
    def _sample(self) -> Self:
        """A smaller problem, if this one is large: it gives the start, curvature and kinks."""
        sample = self.batches.sample
        return self if sample is None else replace(self, batches=Sampled(sample))

    def _raw(self, theta: Array) -> Array:
        w: Array = theta[:-1] * self.stretch
        return w

    def _scaled(self, w: Array, intercept: float) -> Array:
        """From raw weights without the caps."""
        is_top = np.isin(np.arange(len(self.center)), [cap.top for cap in self.caps])
        theta = np.where(is_top, np.inf, 0)
        theta[~is_top] = w / np.where(self.stretch > 0, self.stretch, np.inf)[~is_top]
        return np.append(theta, intercept + w @ self.center[~is_top])

    def _unscaled(self, theta: Array) -> tuple[Array, float]:
        w = self._raw(theta)
        return w, float(theta[-1] - w @ self.center)


def warn_if_short(share_left: float, tol: float, steps: int) -> None:
    if share_left > max(1e-6, tol):
        warnings.warn(
            f"The fit stopped after {steps} steps with about {share_left:.2g} of its objective "
            "left to gain. Raise max_iter or alpha.",
            ConvergenceWarning,
            stacklevel=2,
        )
