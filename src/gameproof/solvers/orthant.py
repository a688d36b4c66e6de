"""The heaviest orthant {levels ≤ corner} among weighted points, over corners that can be attained.

Two dimensions take one O(m log m) pass. More dimensions, and corners that cannot be attained, take
branch and bound with that pass as the bound.
"""

import heapq
import math
import time
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import numpy as np

from gameproof._util.compiled import inner, kernel
from gameproof._util.threads import map_blocks, map_threads
from gameproof.data.table import Array
from gameproof.solvers.sweep import quick_sorted

_ROUNDING = 1e-12


class Orthant(NamedTuple):
    """No attainable corner's orthant is heavier than `bound`."""

    corner: Array
    weight: float
    bound: float


def heaviest_orthant(
    levels: Array, values: Array, attain: Callable[[Array], Array], deadline: float
) -> Orthant:
    """`levels` has a row per dimension. `attain` raises a corner to the least attainable one.

    Points of negative value must come first. Ties then rank them first too, so that a cut inside
    a tie is never better than one around it.
    """
    dimensions, size = levels.shape
    orders, ordered = zip(*map_threads(quick_sorted, list(levels)), strict=True)
    ranks = np.empty((dimensions, size), np.int32)
    ranks[-1] = np.arange(size)  # the points are kept in the order of the last dimension
    for rank, order in zip(ranks[:-1], orders, strict=False):
        rank[order] = ranks[-1]
        rank[:] = rank[orders[-1]]
    by_last_values = values[orders[-1]]

    def settled(counts: Array) -> tuple[Array, Array]:
        """The attained corner above the points counted in each dimension, and its own counts."""
        rows = range(dimensions)
        corner = attain(np.array([ordered[b][counts[b] - 1] for b in rows]))
        passed = [np.searchsorted(ordered[b], corner[b], "right") for b in rows]
        return corner, np.array(passed)

    best = Orthant(np.full(dimensions, -math.inf), 0.0, 0.0)
    if values.sum() > 0:
        best = Orthant(np.full(dimensions, math.inf), float(values.sum()), 0.0)
    boxes: list[tuple[float, int, Array, Array, Array]] = []
    tickets = count()

    def explore(low: Array, high: Array) -> None:
        """Bound the corners that count from `low` to `high` points in each dimension."""
        nonlocal best
        low = settled(low)[1]
        if (low > high).any():
            return
        bound, peak = _bound(ranks, by_last_values, low, high)
        if bound > best.weight + _ROUNDING:
            corner, counts = settled(peak)
            if (weight := _weigh(ranks, by_last_values, counts)) > best.weight:
                best = Orthant(corner, weight, 0.0)
            heapq.heappush(boxes, (-bound, next(tickets), low, high, counts > peak))

    explore(np.ones(dimensions, int), np.full(dimensions, size))
    while boxes and -boxes[0][0] > best.weight + _ROUNDING and time.monotonic() < deadline:
        _, _, low, high, raised = heapq.heappop(boxes)
        widths = high - low
        if widths[:-2].any() and not raised.any():  # the bound is already right in the last two
            widths[-2:] = 0
        if widths.any():
            axis = np.arange(len(low)) == widths.argmax()
            middle = (low + high) // 2
            explore(low, np.where(axis, middle, high))
            explore(np.where(axis, middle + 1, low), high)
    is_open = boxes and -boxes[0][0] > best.weight + _ROUNDING
    return best._replace(bound=-boxes[0][0] if is_open else best.weight)


def _bound(ranks: Array, values: Array, low: Array, high: Array) -> tuple[float, Array]:
    """The best in the last two dimensions, if undecided points count just when they help."""
    first = max(_best_time(_points_in_box(ranks, values, low, high)), low[-2])
    bound, last = _best_prefix(ranks, values, low, high, first)
    return bound, np.array([*(low[:-2] + high[:-2]) // 2, first, last])


def _best_time(history: Array) -> int:
    """Let points arrive in order of their time, and find when the best prefix of them peaks."""
    spare = np.empty_like(history)
    # Finishing each block before merging across blocks keeps most of the work in the cache.
    size = min(4 ** math.ceil(math.log(max(len(history), 4), 4)), 4**7)
    map_blocks(lambda rows: _merge_runs(history[rows], spare[rows], 1, size), len(history), size)
    while size < len(history):

        def merge(rows: slice, run: int = size) -> None:
            _merge_runs(history[rows], spare[rows], run, 4 * run)

        map_blocks(merge, len(history), 4 * size)
        size *= 4
    return int(history[history[:, 2].argmax(), 0]) + 1


@kernel()
def _merge_runs(history: Array, spare: Array, run: int, final_run: int) -> None:
    """An offline segment tree. A run holds (time, total, best prefix) of its points after each
    arrival, and two neighbouring runs merge into their parent's. `final_run / run` is a power of 4.
    """
    while run < final_run:
        for start in range(0, len(history), 2 * run):
            middle = min(start + run, len(history))
            _merge(history, spare, start, middle, min(middle + run, len(history)))
        history, spare, run = spare, history, 2 * run


@inner
def _merge(source: Array, target: Array, start: int, middle: int, stop: int) -> None:
    left, right = start, middle
    left_total = left_best = right_total = right_best = 0.0
    for place in range(start, stop):
        from_left = right == stop or (left < middle and source[left, 0] < source[right, 0])
        taken = left if from_left else right
        total, best = source[taken, 1], source[taken, 2]
        left_total, right_total = (total, right_total) if from_left else (left_total, total)
        left_best, right_best = (best, right_best) if from_left else (left_best, best)
        left += from_left
        right += not from_left
        target[place, 0] = source[taken, 0]
        target[place, 1] = left_total + right_total
        target[place, 2] = max(left_best, left_total + right_best)


@inner
def _counts_in(ranks: Array, values: Array, point: int, low: Array, high: Array) -> bool:
    """Whether the point is in the most favorable orthant of the box, but for the last two axes."""
    limits = high if values[point] > 0 else low
    inside = ranks[-2, point] < high[-2] and ranks[-1, point] < high[-1]
    for axis in range(len(ranks) - 2):
        inside &= ranks[axis, point] < limits[axis]
    return bool(inside)


@kernel()
def _points_in_box(ranks: Array, values: Array, low: Array, high: Array) -> Array:
    """The leaves of the tree. A heavy point at `low` makes every best prefix reach that far."""
    history = np.empty((len(values) + 1, 3))
    size, anchored = 0, False
    for point in range(len(values) + 1):
        if not anchored and (point == len(values) or ranks[-1, point] >= low[-1]):
            history[size, 0], history[size, 1], history[size, 2] = low[-2] - 0.5, 4.0, 4.0
            size, anchored = size + 1, True
        if point < len(values):
            history[size, 0], history[size, 1] = ranks[-2, point], values[point]
            history[size, 2] = max(values[point], 0.0)
            size += _counts_in(ranks, values, point, low, high)
    return history[:size]


@kernel()
def _best_prefix(
    ranks: Array, values: Array, low: Array, high: Array, first: int
) -> tuple[float, int]:
    """With `first` points counted on the last axis but one, the best count on the last."""
    total, best, last = 0.0, 0.0, low[-1]
    for point in range(len(values)):
        total += values[point] * (
            _counts_in(ranks, values, point, low, high) & (ranks[-2, point] < first)
        )
        if ranks[-1, point] < low[-1] or total > best:
            best, last = total, max(ranks[-1, point] + 1, low[-1])
    return best, last


@kernel()
def _weigh(ranks: Array, values: Array, counts: Array) -> float:
    total = 0.0
    for point in range(len(values)):
        inside = True
        for axis in range(len(ranks)):
            inside &= ranks[axis, point] < counts[axis]
        total += values[point] * inside
    return total
