"""One Newton step through the kinks of the reach.

The step d minimizes  gradient·d + Φ(θ + d) + ½ dᵀHd,  where Φ is a weighted sum of reaches.
Φ is the largest of many linear functions, the cuts, and the cut that is largest at a point is the
weighted sum of the best moves there. Cuts are added until they describe Φ well at the step's end.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gameproof.data.table import Array
from gameproof.solvers.metric import Metric

_FEW_CUTS = 24  # up to which admitting them one by one is as quick


@dataclass(frozen=True)
class Step:
    """`promise` bounds the model's decrease; `slope` is the first-order change along `direction`.

    `witnesses` are the points whose cuts shaped the step. They are a good start for the next one.
    """

    direction: Array
    promise: float
    slope: float
    witnesses: list[Array]


def kinked_step(
    theta: Array,
    gradient: Array,
    metric: Metric,
    cut_at: Callable[[Array], Array],
    forbidden: Array,
    witnesses: list[Array],
    enough: float,
) -> Step:
    """Keeps `forbidden * (theta + d) <= 0`, and stops early below a promise of `enough`."""
    cut = cut_at(theta)
    height = float(cut @ theta)
    dual = _Dual(metric, len(theta))
    dual.add(gradient + cut, 0.0, theta)
    for point in witnesses:
        cut = cut_at(point)
        dual.add(gradient + cut, float(height - cut @ theta), point)
    if len(witnesses) > _FEW_CUTS:
        dual.admit_all()
    for index in np.flatnonzero(forbidden):
        wall = np.zeros(len(theta))
        wall[index] = forbidden[index]
        dual.add(wall, -float(wall @ theta), None)
    for _ in range(200 + 20 * min(len(theta), 100)):
        direction, promise = dual.solve()
        end = theta + direction
        end[forbidden * end > 0] = 0
        direction = end - theta
        cut = cut_at(end)
        slope = float(gradient @ direction + cut @ end - height)
        if promise <= enough or slope <= -1.4 * dual.curved - 0.7 * (promise - dual.curved):
            break
        dual.add(gradient + cut, height - cut @ theta, end)
    return Step(direction, promise, slope, dual.witnesses())


class _Dual:
    """Minimize ½ λᵀQλ + errors·λ over λ ≥ 0, with the cuts' share of λ summing to 1.

    Q is the Gram matrix of the cuts and walls under the metric. The method is Wolfe's active set.
    """

    def __init__(self, metric: Metric, size: int) -> None:
        self.metric = metric
        self.points: list[Array | None] = []
        self.steps = np.empty((16, size))
        self.gram = np.empty((16, 16))
        self.errors, self.is_cut, self.mix = np.zeros((3, 0))
        self.curved = 0.0

    def add(self, vector: Array, error: float, point: Array | None) -> None:
        count = len(self.points)
        if count == len(self.steps):
            self.steps = np.pad(self.steps, ((0, count), (0, 0)))
            self.gram = np.pad(self.gram, (0, count))
        self.steps[count] = self.metric.solve(vector)
        row = self.steps[: count + 1] @ vector
        self.gram[count, : count + 1] = self.gram[: count + 1, count] = row
        self.errors = np.append(self.errors, max(error, 0.0))
        self.is_cut = np.append(self.is_cut, point is not None)
        self.mix = np.append(self.mix, count == 0)
        self.points.append(point)

    def solve(self) -> tuple[Array, float]:
        """The step, and the decrease that it promises."""
        count = len(self.points)
        gram = self.gram[:count, :count]
        for _ in range(3 * count):
            slopes = gram @ self.mix + self.errors
            level = float(slopes @ self.mix)
            reduced = np.where(self.mix > 0, 0, slopes - level * self.is_cut)
            entering = int(reduced.argmin())
            if reduced[entering] >= -1e-3 * level or not self._admit(entering):
                break
        self.curved = max(float(self.mix @ gram @ self.mix) / 2, 0.0)
        return -(self.mix @ self.steps[:count]), self.curved + float(self.errors @ self.mix)

    def admit_all(self) -> None:
        """Start from as many cuts as keep a positive share. Most witnesses are needed again."""
        support = np.arange(len(self.points))
        while (target := self._minimum_over(support)).min() <= 0:
            support = support[target > 0]
        self.mix[:] = 0
        self.mix[support] = target

    def witnesses(self) -> list[Array]:
        return [p for p, mix in zip(self.points, self.mix, strict=True) if mix and p is not None]

    def _minimum_over(self, support: Array) -> Array:
        """The best shares for these cuts and walls, if they could be negative."""
        size = len(support)
        system = np.zeros((size + 1, size + 1))
        system[:size, :size] = self.gram[support][:, support]
        system.flat[:: size + 2] *= 1 + 1e-13  # cuts may be affinely dependent
        system.flat[:: size + 2] += 1e-30
        system[size, :size] = system[:size, size] = self.is_cut[support]
        return np.linalg.solve(system, np.append(-self.errors[support], 1))[:size]

    def _admit(self, entering: int) -> bool:
        """Minimize over the support and one more, dropping those that reach zero on the way."""
        support = np.append(np.flatnonzero(self.mix), entering)
        while True:
            target = self._minimum_over(support)
            if target.min() > 0:
                self.mix[support] = target
                return bool(self.mix[entering])
            mix = self.mix[support]
            room = np.where(target <= 0, mix / np.maximum(mix - target, 1e-300), np.inf)
            blocking = room.argmin()
            self.mix[support] = np.maximum(mix + room[blocking] * (target - mix), 0)
            self.mix[support[blocking]] = 0
            support = np.delete(support, blocking)
