"""The cells that one row can afford, as the boxes of a search through a network.

A column takes one of its *options*: a single cell, or a slide from a near end to a far one. A
*box*, of shape (options, 2), holds the ends of what is left of each.
"""

import math
from typing import NamedTuple

import numpy as np

from gameproof._util.compiled import inner
from gameproof.data.table import Array
from gameproof.threat.costs.empty import empty_cell, kind_count, kind_of
from gameproof.threat.costs.rules import (
    CATEGORICAL,
    FEE,
    INTEGER,
    farthest,
    price_of,
    start_of,
)

NEAR, FAR = LOW, HIGH = 0, 1
_CLOSED = math.inf  # the near end of an option that a box has ruled out
LARGEST = 1e290  # of a price or a unit's value, so that their sums do not overflow


class Curves(NamedTuple):
    """The polylines that bent columns pass on their way to the inputs.

    A column has the curves from `firsts[column]` on, which share their knots. A curve has the
    `knots` and `levels` from `starts[curve]` on.
    """

    firsts: Array
    starts: Array
    knots: Array
    levels: Array


class Graph(NamedTuple):
    """A network whose last unit is the score. It reads an `ActionSet`'s terms, then the curves.

    Terms and units are numbered together, and layer k has those from `starts[k]` on. A unit's
    weights from the layer before are `incoming[unit - starts[1]]`, and those to the next layer
    `outgoing[unit]`. By term, `strides` holds the move that changes a unit of the first layer by
    about 1, and `longest` the move beyond which floats overflow.
    """

    starts: Array
    incoming: Array
    outgoing: Array
    biases: Array
    strides: Array
    longest: Array
    curves: Curves


class Row(NamedTuple):
    """One row's prices and options. Those of a column begin at `firsts[column]`."""

    rules: Array
    offsets: Array
    claim_prices: Array
    cells: Array
    firsts: Array
    terms: Array
    signs: Array  # the direction of a slide, or 0
    biases: Array  # those of the first layer take in all that cannot change


class Points(NamedTuple):
    """The ends of a box's open options, whose hull is the box. A column's begin at `firsts`."""

    firsts: Array
    options: Array
    terms: Array
    cells: Array
    levels: Array  # of the term
    prices: Array
    values: Array  # under the last linear bound
    chosen: Array  # by column, the point that the last knapsack paid for in full
    bands: Array  # (points, curves, 2): the ends of two lines that enclose each


@inner
def cell_price(row: Row, column: int, cell: float) -> float:
    return price_of(row.rules, row.offsets, row.claim_prices, column, row.cells[column], cell)


@inner
def level_of(row: Row, column: int, cell: float) -> float:
    """What a cell multiplies its term by."""
    return 1.0 if row.rules[column, CATEGORICAL] or math.isnan(cell) else cell


@inner
def list_options(graph: Graph, row: Row, budget: float, box: Array) -> None:
    """Fill `row` with its options, and `box` with their whole lengths."""
    count = 0
    for column in range(len(row.cells)):
        rule, cell, term = row.rules[column], row.cells[column], row.offsets[column]
        row.firsts[column] = count
        if rule[CATEGORICAL]:
            for code in range(row.offsets[column + 1] - term):
                if cell_price(row, column, float(code)) <= budget:
                    count = _add_option(row, box, count, term + code, 0, float(code), float(code))
            continue
        start = start_of(rule, cell)
        # Staying is the near end of a slide, unless the first step from there is a jump.
        jumps = (rule[FEE] > 0 and start == cell) or (rule[INTEGER] > 0 and start % 1 != 0)
        for sign in (1, -1):
            near = far = start
            if not math.isnan(start):
                far = farthest(rule, start, sign > 0, budget, math.inf)
                far = sign * min(sign * far, graph.longest[term])
            if jumps and rule[INTEGER]:
                near = sign * (np.floor(sign * start) + 1)
            elif jumps:
                near = np.nextafter(start, sign * math.inf)
            if sign * far > sign * start:
                count = _add_option(row, box, count, term, sign, near, far)
        if not math.isnan(start) and (jumps or count == row.firsts[column]):
            count = _add_option(row, box, count, term, 0, start, start)
        for kind in range(kind_count(row.offsets, column)):
            empty = empty_cell(kind)
            is_open = not math.isnan(cell) or kind == kind_of(cell, row.offsets, column)
            if is_open and cell_price(row, column, empty) <= budget:
                count = _add_option(row, box, count, term + 1 + kind, 0, empty, empty)
    row.firsts[len(row.cells)] = count


@inner
def _add_option(
    row: Row, box: Array, count: int, term: int, sign: int, near: float, far: float
) -> int:
    row.terms[count], row.signs[count], box[count, NEAR], box[count, FAR] = term, sign, near, far
    return count + 1


@inner
def slid(row: Row, column: int, sign: int, near: float, far: float, spend: float) -> float:
    """The farthest cell of a slide that costs at most `spend`, which its near end does."""
    rule = row.rules[column]
    if cell_price(row, column, far) <= spend:
        return far
    end = sign * farthest(rule, start_of(rule, row.cells[column]), sign > 0, spend, math.inf)
    if cell_price(row, column, sign * end) > spend:  # by rounding
        end = end - 1 if rule[INTEGER] else np.nextafter(end, -math.inf)
    return sign * min(max(end, sign * near), sign * far)


@inner
def list_points(graph: Graph, row: Row, box: Array, budget: float, points: Points) -> bool:
    """Cut the box down to what the budget allows and list its points, unless nothing is left."""
    width, cheapest, left = len(row.cells), points.values, budget
    for column in range(width):
        cheapest[column] = math.inf
        for option in range(row.firsts[column], row.firsts[column + 1]):
            if box[option, NEAR] != _CLOSED:
                cheapest[column] = min(cheapest[column], cell_price(row, column, box[option, NEAR]))
        left -= cheapest[column]
    if left < 0:
        return False
    count = 0
    for column in range(width):
        points.firsts[column], spend = count, left + cheapest[column]
        for option in range(row.firsts[column], row.firsts[column + 1]):
            near, far, sign = box[option, NEAR], box[option, FAR], row.signs[option]
            if near == _CLOSED or cell_price(row, column, near) > spend:
                box[option, NEAR] = _CLOSED
                continue
            if sign:
                far = box[option, FAR] = slid(row, column, sign, near, far, spend)
            ends = 2 if sign and near != far else 1
            _enclose(graph.curves, column, near, far, points.bands[count : count + ends])
            for end in range(ends):
                cell = points.cells[count] = box[option, end]
                points.options[count], points.terms[count] = option, row.terms[option]
                points.levels[count] = level_of(row, column, cell)
                points.prices[count] = cell_price(row, column, cell)
                count += 1
    points.firsts[width] = count
    return True


@inner
def _knot_after(curves: Curves, curve: int, cell: float) -> int:
    """The first knot above a cell, or the end of the curve."""
    low, high = curves.starts[curve], curves.starts[curve + 1]
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if curves.knots[middle] <= cell else (low, middle)
    return int(low)


@inner
def level_on(curves: Curves, curve: int, cell: float) -> float:
    """Zero for an empty cell, which has a term of its own."""
    knots, levels, after = curves.knots, curves.levels, _knot_after(curves, curve, cell)
    if after == curves.starts[curve]:
        return 0.0
    if after == curves.starts[curve + 1]:
        return float(levels[after - 1])
    share = (cell - knots[after - 1]) / (knots[after] - knots[after - 1])
    return float(levels[after - 1] + share * (levels[after] - levels[after - 1]))


@inner
def _enclose(curves: Curves, column: int, near: float, far: float, bands: Array) -> None:
    """Shift the chord of each of a column's curves down and up until the curve lies between."""
    for curve in range(curves.firsts[column], curves.firsts[column + 1]):
        start, end = level_on(curves, curve, near), level_on(curves, curve, far)
        below = above = 0.0
        first, stop = _knot_after(curves, curve, near), _knot_after(curves, curve, far)
        for knot in range(min(first, stop), max(first, stop)):
            share = (curves.knots[knot] - near) / (far - near)
            off = curves.levels[knot] - start - share * (end - start)
            below, above = min(below, off), max(above, off)
        for point in range(len(bands)):
            level = end if point else start
            bands[point, curve, LOW], bands[point, curve, HIGH] = level + below, level + above


@inner
def stride(graph: Graph, row: Row, column: int, option: int, box: Array) -> float:
    """How far along a slide to look. A free one has no end, so it is explored from near to far."""
    rule, near, sign = row.rules[column], box[option, NEAR], row.signs[option]
    gone = abs(near - start_of(rule, row.cells[column]))
    step = 4 * (gone + graph.strides[row.terms[option]])
    return float(near + sign * (np.ceil(step) if rule[INTEGER] else step))


@inner
def tighten(row: Row, box: Array, points: Points, rate: float, slack: float) -> None:
    """Cut off the cells that take more than `slack` from the last bound, by their reduced costs."""
    values, prices, slack = points.values, points.prices, slack * (1 + 1e-9)
    for column in range(len(row.cells)):
        held, point, stop = points.chosen[column], points.firsts[column], points.firsts[column + 1]
        while point < stop:
            option = points.options[point]
            end = point + 1 if point + 1 < stop and points.options[point + 1] == option else point
            at_near = values[held] - values[point] - rate * (prices[held] - prices[point])
            at_far = values[held] - values[end] - rate * (prices[held] - prices[end])
            point = end + 1
            if min(at_near, at_far) > slack:
                box[option, NEAR] = _CLOSED
            elif max(at_near, at_far) > slack:
                near, far, sign = box[option, NEAR], box[option, FAR], row.signs[option]
                cut = near + (far - near) * ((slack - at_near) / (at_far - at_near))
                side, inward = (NEAR, sign) if at_near > slack else (FAR, -sign)
                if row.rules[column, INTEGER]:
                    cut = inward * np.ceil(inward * cut - 1e-6)
                box[option, side] = min(max(cut, min(near, far)), max(near, far))


@inner
def halve(graph: Graph, row: Row, column: int, box: Array, twin: Array) -> None:
    """Share a column's open options among two equal boxes, or else its one slide."""
    count = last = 0
    for option in range(row.firsts[column], row.firsts[column + 1]):
        if box[option, NEAR] != _CLOSED:
            count, last = count + 1, option
    if count > 1:
        seen = 0
        for option in range(row.firsts[column], last + 1):
            if box[option, NEAR] != _CLOSED:
                (box if 2 * seen < count else twin)[option, NEAR] = _CLOSED
                seen += 1
        return
    sign = row.signs[last]
    near, far = sign * box[last, NEAR], sign * box[last, FAR]
    middle = min((near + far) / 2, sign * stride(graph, row, column, last, box))
    curves, curve = graph.curves, graph.curves.firsts[column]
    if curve < curves.firsts[column + 1]:  # at the median knot, so that each jump is met exactly
        first, stop = (
            _knot_after(curves, curve, sign * near),
            _knot_after(curves, curve, sign * far),
        )
        if first != stop and near < sign * curves.knots[(first + stop - 1) // 2] < far:
            middle = sign * curves.knots[(first + stop - 1) // 2]
    middle = min(middle, np.nextafter(far, -math.inf))
    if row.rules[column, INTEGER]:
        middle = np.floor(middle)
    beyond = max(middle + row.rules[column, INTEGER], np.nextafter(middle, math.inf))
    box[last, FAR], twin[last, NEAR] = sign * middle, sign * beyond
