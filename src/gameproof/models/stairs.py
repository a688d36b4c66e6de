"""Tables as trees, and a linear model as one staircase per column, to which trees can be added."""

from collections.abc import Sequence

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
    return table_tree([feature], [edges], np.append(empty, heights))


def table_tree(features: Sequence[int], edges: Sequence[Array], table: Array) -> Forest:
    """A balanced tree that looks a row up in a table, which has one axis for each feature.

    Place 0 on an axis is for an empty cell, and place k for one above k − 1 of its sorted `edges`.
    Neighbors that score alike share a leaf.
    """
    nodes: list[tuple[int, int, int, float, float]] = []  # children, feature, threshold, value

    def look_up(part: Array) -> int:
        """Add the nodes for a table over the last features, and give their root."""
        if (part == part.flat[0]).all():
            nodes.append((0, 0, -1, 0.0, part.flat[0]))
            return len(nodes) - 1
        differs = (part[1:] != part[:-1]).reshape(len(part) - 1, -1).any(axis=1)
        return halve(part, np.flatnonzero(np.append(True, differs[1:])) + 1, with_empty=True)

    def halve(part: Array, starts: Array, with_empty: bool = False) -> int:
        """Likewise for the runs of equal places that begin at `starts` on its first axis."""
        if len(starts) == 1 and not with_empty:
            return look_up(part[starts[0]])
        root, axis, middle = len(nodes), len(features) - part.ndim, (len(starts) + 1) // 2
        nodes.append((0, 0, -1, 0.0, 0.0))
        if with_empty:  # which goes right, where no number does
            children, edge = (halve(part, starts), look_up(part[0])), np.finfo(np.float64).max
        else:
            children = halve(part, starts[:middle]), halve(part, starts[middle:])
            edge = edges[axis][starts[middle] - 2]
        nodes[root] = (*children, features[axis], edge, 0.0)
        return root

    look_up(table)
    left, right, feature, threshold, value = map(np.array, zip(*nodes, strict=True))
    links = np.column_stack([left, right])
    return Forest.tree(links, feature, threshold, np.ones(len(nodes)), value, {})
