"""A linear model as a forest: one staircase per column, so that trees can be added to it."""

import numpy as np

from gameproof.data.table import Array
from gameproof.models.forest import Forest

_STEP = 0.004  # in score. A row loses part of a step in every column, so steps must be small
_MOST_STEPS = 255


def constant(score: float) -> Forest:
    return stairs(0, np.zeros(1), np.array([score]), score)


def slope_stairs(feature: int, slope: float, empty: float, values: Array) -> Forest:
    """Follows slope · x over the range of `values`, and is flat beyond it."""
    filled = values[np.isfinite(values)]
    if not (len(filled) and slope):
        return stairs(feature, np.zeros(1), np.zeros(1), empty)
    low, high = np.quantile(filled, [0.001, 0.999], method="nearest")
    count = int(min(abs(slope) * (high - low) / _STEP + 2, _MOST_STEPS))
    points = np.unique(filled[(filled >= low) & (filled <= high)])
    if len(points) > count:
        points = np.unique(np.linspace(low, high, count))
    return stairs(feature, points, slope * points, empty)


def stairs(feature: int, points: Array, heights: Array, empty: float) -> Forest:
    """A balanced tree with these heights at the sorted points, and the lower one between two."""
    edges = np.where(np.diff(heights) > 0, np.nextafter(points[1:], -np.inf), points[:-1])
    # The root sets empty cells apart. Each later node is a range of points, split in half.
    children, threshold, value = [(2, 1), (0, 0)], [np.finfo(np.float64).max, 0.0], [0.0, empty]
    ranges = [(0, len(points) - 1)]
    for first, last in ranges:
        middle, is_leaf = (first + last) // 2, first == last
        children.append((0, 0) if is_leaf else (len(ranges) + 2, len(ranges) + 3))
        threshold.append(0.0 if is_leaf else edges[middle])
        value.append(heights[first] if is_leaf else 0.0)
        ranges += [] if is_leaf else [(first, middle), (middle + 1, last)]
    links = np.array(children)
    features = np.where(links[:, 0] > 0, feature, -1)
    tests = np.array(threshold), np.ones(len(links))
    return Forest.tree(links, features, *tests, np.array(value), {})
