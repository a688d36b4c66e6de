"""Bound a ReLU network's score on a box, within a budget.

Each unit lies between two lines, which give a linear bound (Zhang et al., 2018), and a greedy
knapsack maximizes that. `ranges`, of shape (terms and units, 2), bounds each unit before its ReLU.
"""

import math
from typing import NamedTuple

import numpy as np

from gameproof._util.compiled import inner
from gameproof.data.table import Array
from gameproof.search.network_boxes import (
    HIGH,
    LOW,
    Graph,
    Points,
    Row,
)


class Units(NamedTuple):
    """By term and unit."""

    lower_slopes: Array
    pulls: Array  # the weight of its output in the last linear bound
    values: Array  # before the ReLU, at the cells that were scored last
    spreads: Array  # (units, columns): how far each column can move it within the box


@inner
def add_times(target: Array, factor: float, source: Array) -> None:
    for place in range(len(target)):
        target[place] += factor * source[place]


@inner
def highest(numbers: Array) -> int:
    top = 0
    for place in range(len(numbers)):
        if numbers[place] >= numbers[top]:
            top = place
    return top


@inner
def linear_bound(
    graph: Graph,
    row: Row,
    points: Points,
    budget: float,
    ranges: Array,
    units: Units,
    narrows: bool,
) -> tuple[float, float]:
    """The most that the score can be within the box and the budget, and what more budget adds.

    If it `narrows`, the same is first worked out for each unit that may be on or off.
    """
    starts, width = graph.starts, len(row.cells)
    layer, last, most, rate = 1, starts[-1] - 1, 0.0, 0.0
    for unit in range(starts[1] if narrows else last, last + 1):
        while unit >= starts[layer + 1]:
            layer += 1
        for side in range(HIGH if unit == last else LOW, 2):
            if unit < last and not ranges[unit, LOW] < 0 < ranges[unit, HIGH]:
                break
            sign = 2.0 * side - 1
            most = _relax(graph, row.biases, ranges, units, layer, unit, sign)
            for column in range(width):
                least, greatest = math.inf, -math.inf
                for point in range(points.firsts[column], points.firsts[column + 1]):
                    value = lowest = points.levels[point] * units.pulls[points.terms[point]]
                    for curve in range(
                        graph.curves.firsts[column], graph.curves.firsts[column + 1]
                    ):
                        pull = units.pulls[row.offsets[-1] + curve]
                        value += pull * points.bands[point, curve, int(pull > 0)]
                        lowest += pull * points.bands[point, curve, int(pull <= 0)]
                    points.values[point] = value
                    least, greatest = min(least, lowest), max(greatest, value)
                units.spreads[unit, column] = greatest - least
            rise, rate, _, _ = knapsack(points, width, budget)
            most += rise
            ranges[unit, side] = sign * np.fmin(most, sign * ranges[unit, side])
        units.lower_slopes[unit] = ranges[unit, HIGH] > -ranges[unit, LOW]
    return most, rate


@inner
def _relax(
    graph: Graph, biases: Array, ranges: Array, units: Units, layer: int, top: int, sign: float
) -> float:
    """Bound `sign` times the unit `top` from above, linearly in the terms.

    Returns the constant, and leaves the slopes in `units.pulls`.
    """
    starts, pulls, constant = graph.starts, units.pulls, sign * biases[top]
    pulls[: starts[layer]] = 0.0
    add_times(pulls[starts[layer - 1] : starts[layer]], sign, graph.incoming[top - starts[1]])
    for lower in range(layer - 1, 0, -1):
        before = pulls[starts[lower - 1] : starts[lower]]
        for unit in range(starts[lower], starts[lower + 1]):
            pull, low, high = pulls[unit], ranges[unit, LOW], ranges[unit, HIGH]
            if high <= 0:
                continue
            if low < 0 and pull > 0:
                share = high / (high - low)
                constant -= pull * (share * low)
                pull *= share
            elif low < 0:
                pull *= units.lower_slopes[unit]
            if pull:
                constant += pull * biases[unit]
                add_times(before, pull, graph.incoming[unit - starts[1]])
    return float(constant)


@inner
def knapsack(points: Points, width: int, budget: float) -> tuple[float, float, int, float]:
    """The highest sum of one value per column, if a column may lie between two of its points.

    Also what more budget would add per unit, the point that is bought in part (or −1), and the
    budget that is left for it.
    """
    firsts, prices, values, chosen = points.firsts, points.prices, points.values, points.chosen
    for column in range(width):
        held = firsts[column]
        for point in range(held + 1, firsts[column + 1]):
            if prices[point] < prices[held]:
                held = point
        chosen[column], budget = held, budget - prices[held]
    budget = max(budget, 0.0)
    while True:
        rate, wanted, owner = 0.0, -1, 0
        for column in range(width):
            held = chosen[column]
            for point in range(firsts[column], firsts[column + 1]):
                rise, extra = values[point] - values[held], prices[point] - prices[held]
                if rise > 0 and (extra <= 0 or rise > rate * extra):
                    rate, wanted, owner = rise / extra if extra > 0 else math.inf, point, column
        if wanted < 0 or prices[wanted] - prices[chosen[owner]] > budget:
            break
        budget -= prices[wanted] - prices[chosen[owner]]
        chosen[owner] = wanted
    total = rate * budget if budget else 0.0
    for column in range(width):
        total += values[chosen[column]]
    return total, rate, wanted, budget


@inner
def tune(graph: Graph, ranges: Array, units: Units, excess: float) -> None:
    """Turn the lower lines by one subgradient step, of the length that would remove `excess`."""
    norm, slopes = 0.0, units.lower_slopes
    for applies in range(2):
        for unit in range(graph.starts[1], graph.starts[-1] - 1):
            if units.pulls[unit] < 0 and ranges[unit, LOW] < 0 < ranges[unit, HIGH]:
                gradient = units.pulls[unit] * units.values[unit]
                if not applies:
                    norm += gradient**2
                elif 0 < norm < math.inf and gradient:
                    slopes[unit] = min(max(slopes[unit] - excess * (gradient / norm), 0.0), 1.0)


@inner
def worst_column(graph: Graph, points: Points, ranges: Array, units: Units, losses: Array) -> int:
    """Of those with several points, that which is most to blame for the slack in the bound."""
    for unit in range(graph.starts[1], graph.starts[-1] - 1):
        low, high, total = ranges[unit, LOW], ranges[unit, HIGH], 0.0
        if low < 0 < high:
            for spread in units.spreads[unit]:
                total += spread
        if total > 0:
            slack = abs(units.pulls[unit]) * -low * (high / (high - low))
            add_times(losses, slack / total, units.spreads[unit])
    for column in range(len(losses)):
        is_open = points.firsts[column + 1] - points.firsts[column] > 1
        losses[column] = np.fmax(losses[column], 0.0) if is_open else -1.0
    return highest(losses)
