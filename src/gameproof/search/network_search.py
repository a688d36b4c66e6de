"""Branch and bound on the cells that one row can afford, for a ReLU network.

A column takes one of its *options*: a single cell, or a slide from a near end to a far one. A *box*
holds what is left of each option. On a box each unit lies between two lines, which give a linear
bound on the score (Zhang et al., 2018), and a greedy knapsack maximizes that within the budget.
"""

import math
from typing import NamedTuple

import numpy as np

from gameproof._util.compiled import inner, kernel
from gameproof.data.table import Array
from gameproof.threat.costs.rules import (
    CATEGORICAL,
    FEE,
    INTEGER,
    TIE,
    apply_row_rules,
    farthest,
    price_of,
    start_of,
)

_NEAR, _FAR = _LOW, _HIGH = 0, 1
_CLOSED = math.inf  # the near end of an option that a box has ruled out
_ROUNDS = 4  # of tuning the lower lines on one box
_MOST_FLOATS = 2**23  # in the open boxes of one row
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


class _Row(NamedTuple):
    """One row's prices and options. Those of a column begin at `firsts[column]`."""

    rules: Array
    offsets: Array
    claim_prices: Array
    cells: Array
    firsts: Array
    terms: Array
    signs: Array  # the direction of a slide, or 0
    biases: Array  # those of the first layer take in all that cannot change


class _Points(NamedTuple):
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


class _Units(NamedTuple):
    """By term and unit."""

    lower_slopes: Array
    pulls: Array  # the weight of its output in the last linear bound
    values: Array  # before the ReLU, at the cells that were scored last
    spreads: Array  # (units, columns): how far each column can move it within the box


@kernel()
def search_rows(
    graph: Graph,
    rules: Array,
    offsets: Array,
    claim_prices: Array,
    cells: Array,
    bounded: Array,
    row_rules: Array,
    first_layer: Array,
    limits: Array,
    goals: Array,
    gap: float,
    most_nodes: int,
    polish_nodes: int,
) -> tuple[Array, Array, Array, Array]:
    """For each row, the cheapest cells below its limit whose score meets its goal.

    Where the goal is infinite, the cells of the highest score. `cells` has the shape (rows,
    columns), and `first_layer`, which holds those units' values as the rows stand, (rows, units).
    A price or score within the share `gap` of the best will do. The search of a row ends after
    `most_nodes` boxes, or `polish_nodes` after its first way in. It writes to `rules`.

    Returns the cells, their scores, their prices (infinite if no way was found), and the highest
    bound on a box that is still open (minus infinity if the search is complete).
    """
    (count, width), size = cells.shape, graph.starts[-1]
    most = offsets[-1] + 2 * width  # options
    room = min(most_nodes, _MOST_FLOATS // (2 * (most + size))) + 2
    # A node is a box, and then the range of each unit on it. The last is the one in hand.
    nodes, bounds = np.empty((room + 1, most + size, 2)), np.empty(room)
    whole, real = np.empty((7, 2 * most + 1), np.int64), np.empty((8, 2 * most + size))
    bands, spreads = np.empty((2 * most, graph.curves.firsts[-1], 2)), np.empty((size, width))
    points = _Points(
        whole[0], whole[1], whole[2], real[0], real[1], real[2], real[3], whole[3], bands
    )
    units = _Units(real[4], real[5], real[6, :size], spreads)
    after, results, tried = np.empty((count, width)), np.empty((3, count)), np.empty((3, width))
    box, ranges, node, losses = nodes[room, :most], nodes[room, most:], nodes[room], tried[2]
    for place in range(count):
        apply_row_rules(rules, bounded, row_rules, place)
        row = _Row(
            rules, offsets, claim_prices, cells[place], whole[4], whole[5], whole[6], real[7, :size]
        )
        budget, climbs = min(limits[place], LARGEST) * (1 - TIE), goals[place] == math.inf
        goal = -math.inf if climbs else goals[place]
        best, price, steps = -math.inf, math.inf, most_nodes
        for unit in range(size):
            ranges[unit, _LOW], ranges[unit, _HIGH] = -math.inf, math.inf
            row.biases[unit] = 0.0
        _score(graph, row, row.cells, units.values)
        _assign(row.biases, graph.biases)
        for unit in range(graph.starts[1], graph.starts[2]):
            row.biases[unit] = first_layer[place, unit - graph.starts[1]] - units.values[unit]
        _assign(after[place], row.cells)
        _list_options(graph, row, budget, box)
        _copy(node, nodes[0])
        bounds[0], opened = math.inf, int(budget > 0)
        while 0 < opened < room and steps > 0:
            top = _highest(bounds[:opened])
            if bounds[top] < goal:
                break
            bound, opened, steps = bounds[top], opened - 1, steps - 1
            _copy(nodes[top], node)
            _copy(nodes[opened], nodes[top])
            bounds[top] = bounds[opened]
            for turn in range(_ROUNDS):
                if not _list_points(graph, row, box, budget, points):
                    bound = -math.inf
                    break
                ceiling, rate = _bound(graph, row, points, budget, ranges, units, turn == 0)
                bound = min(bound, ceiling)
                if bound < goal:
                    break
                enough = math.inf if climbs else goal
                score, paid = _try(
                    graph, row, box, points, budget, enough, gap, units, tried, losses
                )
                if score > best if climbs else score >= goal:
                    best, price = score, paid
                    _assign(after[place], tried[0])
                    if not climbs:
                        budget, steps = paid * (1 - gap), min(steps, polish_nodes)
                        break
                    goal = best + gap * max(abs(best), 1.0)
                if bound < goal or turn == _ROUNDS - 1:
                    break
                _tighten(row, box, points, rate, ceiling - goal)
                _tune(graph, ranges, units, 1.5 * (ceiling - goal))
            if not budget:  # nothing is cheaper than free
                opened = 0
            elif bound >= goal and points.firsts[width] > width:  # a single point has been tried
                column = _worst_column(graph, points, ranges, units, losses)
                for child in range(opened, opened + 2):
                    _copy(node, nodes[child])
                    bounds[child] = bound
                _halve(graph, row, column, nodes[opened], nodes[opened + 1])
                opened += 2
        left = bounds[_highest(bounds[:opened])] if opened else -math.inf
        results[0, place], results[1, place] = best, price
        results[2, place] = left if left >= goal else -math.inf
    return after, results[0], results[1], results[2]


@inner
def _assign(target: Array, source: Array) -> None:
    for place in range(len(target)):
        target[place] = source[place]


@inner
def _copy(source: Array, target: Array) -> None:
    for line in range(len(source)):
        target[line, 0], target[line, 1] = source[line, 0], source[line, 1]


@inner
def _highest(numbers: Array) -> int:
    top = 0
    for place in range(len(numbers)):
        if numbers[place] >= numbers[top]:
            top = place
    return top


@inner
def _add_times(target: Array, factor: float, source: Array) -> None:
    for place in range(len(target)):
        target[place] += factor * source[place]


@inner
def _price(row: _Row, column: int, cell: float) -> float:
    return price_of(row.rules, row.offsets, row.claim_prices, column, row.cells[column], cell)


@inner
def _level(row: _Row, column: int, cell: float) -> float:
    """What a cell multiplies its term by."""
    return 1.0 if row.rules[column, CATEGORICAL] or math.isnan(cell) else cell


@inner
def _list_options(graph: Graph, row: _Row, budget: float, box: Array) -> None:
    """Fill `row` with its options, and `box` with their whole lengths."""
    count = 0
    for column in range(len(row.cells)):
        rule, cell, term = row.rules[column], row.cells[column], row.offsets[column]
        row.firsts[column] = count
        if rule[CATEGORICAL]:
            for code in range(row.offsets[column + 1] - term):
                if _price(row, column, float(code)) <= budget:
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
        if _price(row, column, math.nan) <= budget:
            count = _add_option(row, box, count, term + 1, 0, math.nan, math.nan)
    row.firsts[len(row.cells)] = count


@inner
def _add_option(
    row: _Row, box: Array, count: int, term: int, sign: int, near: float, far: float
) -> int:
    row.terms[count], row.signs[count], box[count, _NEAR], box[count, _FAR] = term, sign, near, far
    return count + 1


@inner
def _slid(row: _Row, column: int, sign: int, near: float, far: float, spend: float) -> float:
    """The farthest cell of a slide that costs at most `spend`, which its near end does."""
    rule = row.rules[column]
    if _price(row, column, far) <= spend:
        return far
    end = sign * farthest(rule, start_of(rule, row.cells[column]), sign > 0, spend, math.inf)
    if _price(row, column, sign * end) > spend:  # by rounding
        end = end - 1 if rule[INTEGER] else np.nextafter(end, -math.inf)
    return sign * min(max(end, sign * near), sign * far)


@inner
def _list_points(graph: Graph, row: _Row, box: Array, budget: float, points: _Points) -> bool:
    """Cut the box down to what the budget allows and list its points, unless nothing is left."""
    width, cheapest, left = len(row.cells), points.values, budget
    for column in range(width):
        cheapest[column] = math.inf
        for option in range(row.firsts[column], row.firsts[column + 1]):
            if box[option, _NEAR] != _CLOSED:
                cheapest[column] = min(cheapest[column], _price(row, column, box[option, _NEAR]))
        left -= cheapest[column]
    if left < 0:
        return False
    count = 0
    for column in range(width):
        points.firsts[column], spend = count, left + cheapest[column]
        for option in range(row.firsts[column], row.firsts[column + 1]):
            near, far, sign = box[option, _NEAR], box[option, _FAR], row.signs[option]
            if near == _CLOSED or _price(row, column, near) > spend:
                box[option, _NEAR] = _CLOSED
                continue
            if sign:
                far = box[option, _FAR] = _slid(row, column, sign, near, far, spend)
            ends = 2 if sign and near != far else 1
            _enclose(graph.curves, column, near, far, points.bands[count : count + ends])
            for end in range(ends):
                cell = points.cells[count] = box[option, end]
                points.options[count], points.terms[count] = option, row.terms[option]
                points.levels[count] = _level(row, column, cell)
                points.prices[count] = _price(row, column, cell)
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
def _level_on(curves: Curves, curve: int, cell: float) -> float:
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
        start, end = _level_on(curves, curve, near), _level_on(curves, curve, far)
        below = above = 0.0
        first, stop = _knot_after(curves, curve, near), _knot_after(curves, curve, far)
        for knot in range(min(first, stop), max(first, stop)):
            share = (curves.knots[knot] - near) / (far - near)
            off = curves.levels[knot] - start - share * (end - start)
            below, above = min(below, off), max(above, off)
        for point in range(len(bands)):
            level = end if point else start
            bands[point, curve, _LOW], bands[point, curve, _HIGH] = level + below, level + above


@inner
def _bound(
    graph: Graph,
    row: _Row,
    points: _Points,
    budget: float,
    ranges: Array,
    units: _Units,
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
        for side in range(_HIGH if unit == last else _LOW, 2):
            if unit < last and not ranges[unit, _LOW] < 0 < ranges[unit, _HIGH]:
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
            rise, rate, _, _ = _knapsack(points, width, budget)
            most += rise
            ranges[unit, side] = sign * np.fmin(most, sign * ranges[unit, side])
        units.lower_slopes[unit] = ranges[unit, _HIGH] > -ranges[unit, _LOW]
    return most, rate


@inner
def _relax(
    graph: Graph, biases: Array, ranges: Array, units: _Units, layer: int, top: int, sign: float
) -> float:
    """Bound `sign` times the unit `top` from above, linearly in the terms.

    Returns the constant, and leaves the slopes in `units.pulls`.
    """
    starts, pulls, constant = graph.starts, units.pulls, sign * biases[top]
    pulls[: starts[layer]] = 0.0
    _add_times(pulls[starts[layer - 1] : starts[layer]], sign, graph.incoming[top - starts[1]])
    for lower in range(layer - 1, 0, -1):
        before = pulls[starts[lower - 1] : starts[lower]]
        for unit in range(starts[lower], starts[lower + 1]):
            pull, low, high = pulls[unit], ranges[unit, _LOW], ranges[unit, _HIGH]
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
                _add_times(before, pull, graph.incoming[unit - starts[1]])
    return float(constant)


@inner
def _knapsack(points: _Points, width: int, budget: float) -> tuple[float, float, int, float]:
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
def _try(
    graph: Graph,
    row: _Row,
    box: Array,
    points: _Points,
    budget: float,
    goal: float,
    gap: float,
    units: _Units,
    tried: Array,
    losses: Array,
) -> tuple[float, float]:
    """The score and price of the cells that the last linear bound favors, which go to `tried[0]`.

    If they meet the goal, bisection finds the least budget with which they still do.
    """
    score, price, too_little, spend = -math.inf, math.inf, 0.0, budget
    for attempt in range(64):
        paid = _round(graph, row, box, points, spend, units.pulls, tried[1], losses)
        reached = _score(graph, row, tried[1], units.values)
        if not attempt or (reached >= goal and paid < price):
            score, price = reached, paid
            _assign(tried[0], tried[1])
        else:
            too_little = spend
        if score < goal or price - too_little <= gap / 16 * price:
            break
        spend = (too_little + price) / 2
    return score, price


@inner
def _round(
    graph: Graph,
    row: _Row,
    box: Array,
    points: _Points,
    budget: float,
    pulls: Array,
    tried: Array,
    losses: Array,
) -> float:
    """Fill `tried` with real cells near the knapsack's, and return their price.

    `losses` gets what each column then lacks of the linear bound.
    """
    paid = 0.0
    _, rate, wanted, left = _knapsack(points, len(tried), budget)
    for column in range(len(tried)):
        held = points.chosen[column]
        option, cell, hoped = points.options[held], points.cells[held], points.values[held]
        if points.firsts[column] <= wanted < points.firsts[column + 1]:
            other, spend = points.options[wanted], left + points.prices[held]
            near, far, hoped = box[other, _NEAR], box[other, _FAR], hoped + rate * left
            if row.signs[other] and _price(row, column, near) <= spend:
                end = _slid(row, column, row.signs[other], near, far, spend)
                staying = _worth(graph, row, column, option, cell, pulls)
                if _worth(graph, row, column, other, end, pulls) > staying:
                    option, cell = other, end
        sign = row.signs[option]
        if sign:
            cell = sign * min(sign * cell, sign * _stride(graph, row, column, option, box))
        tried[column], paid = cell, paid + _price(row, column, cell)
        losses[column] = hoped - _worth(graph, row, column, option, cell, pulls)
    return paid


@inner
def _worth(graph: Graph, row: _Row, column: int, option: int, cell: float, pulls: Array) -> float:
    """What a cell adds to a linear bound."""
    worth = _level(row, column, cell) * pulls[row.terms[option]]
    for curve in range(graph.curves.firsts[column], graph.curves.firsts[column + 1]):
        worth += pulls[row.offsets[-1] + curve] * _level_on(graph.curves, curve, cell)
    return float(worth)


@inner
def _stride(graph: Graph, row: _Row, column: int, option: int, box: Array) -> float:
    """How far along a slide to look. A free one has no end, so it is explored from near to far."""
    rule, near, sign = row.rules[column], box[option, _NEAR], row.signs[option]
    gone = abs(near - start_of(rule, row.cells[column]))
    step = 4 * (gone + graph.strides[row.terms[option]])
    return float(near + sign * (np.ceil(step) if rule[INTEGER] else step))


@inner
def _score(graph: Graph, row: _Row, cells: Array, values: Array) -> float:
    starts = graph.starts
    _assign(values, row.biases)
    for column in range(len(cells)):
        cell = cells[column]
        own = int(cell) if row.rules[column, CATEGORICAL] else int(math.isnan(cell))
        values[row.offsets[column] + own] = _level(row, column, cell)
        for curve in range(graph.curves.firsts[column], graph.curves.firsts[column + 1]):
            values[row.offsets[-1] + curve] = _level_on(graph.curves, curve, cell)
    for layer in range(len(starts) - 2):
        above = values[starts[layer + 1] : starts[layer + 2]]
        for unit in range(starts[layer], starts[layer + 1]):
            if values[unit] > 0 or (values[unit] and not layer):
                _add_times(above, values[unit], graph.outgoing[unit])
    return float(values[-1])


@inner
def _tighten(row: _Row, box: Array, points: _Points, rate: float, slack: float) -> None:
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
                box[option, _NEAR] = _CLOSED
            elif max(at_near, at_far) > slack:
                near, far, sign = box[option, _NEAR], box[option, _FAR], row.signs[option]
                cut = near + (far - near) * ((slack - at_near) / (at_far - at_near))
                side, inward = (_NEAR, sign) if at_near > slack else (_FAR, -sign)
                if row.rules[column, INTEGER]:
                    cut = inward * np.ceil(inward * cut - 1e-6)
                box[option, side] = min(max(cut, min(near, far)), max(near, far))


@inner
def _tune(graph: Graph, ranges: Array, units: _Units, excess: float) -> None:
    """Turn the lower lines by one subgradient step, of the length that would remove `excess`."""
    norm, slopes = 0.0, units.lower_slopes
    for applies in range(2):
        for unit in range(graph.starts[1], graph.starts[-1] - 1):
            if units.pulls[unit] < 0 and ranges[unit, _LOW] < 0 < ranges[unit, _HIGH]:
                gradient = units.pulls[unit] * units.values[unit]
                if not applies:
                    norm += gradient**2
                elif 0 < norm < math.inf and gradient:
                    slopes[unit] = min(max(slopes[unit] - excess * (gradient / norm), 0.0), 1.0)


@inner
def _worst_column(
    graph: Graph, points: _Points, ranges: Array, units: _Units, losses: Array
) -> int:
    """Of those with several points, that which is most to blame for the slack in the bound."""
    for unit in range(graph.starts[1], graph.starts[-1] - 1):
        low, high, total = ranges[unit, _LOW], ranges[unit, _HIGH], 0.0
        if low < 0 < high:
            for spread in units.spreads[unit]:
                total += spread
        if total > 0:
            slack = abs(units.pulls[unit]) * -low * (high / (high - low))
            _add_times(losses, slack / total, units.spreads[unit])
    for column in range(len(losses)):
        is_open = points.firsts[column + 1] - points.firsts[column] > 1
        losses[column] = np.fmax(losses[column], 0.0) if is_open else -1.0
    return _highest(losses)


@inner
def _halve(graph: Graph, row: _Row, column: int, box: Array, twin: Array) -> None:
    """Share a column's open options among two equal boxes, or else its one slide."""
    count = last = 0
    for option in range(row.firsts[column], row.firsts[column + 1]):
        if box[option, _NEAR] != _CLOSED:
            count, last = count + 1, option
    if count > 1:
        seen = 0
        for option in range(row.firsts[column], last + 1):
            if box[option, _NEAR] != _CLOSED:
                (box if 2 * seen < count else twin)[option, _NEAR] = _CLOSED
                seen += 1
        return
    sign = row.signs[last]
    near, far = sign * box[last, _NEAR], sign * box[last, _FAR]
    middle = min((near + far) / 2, sign * _stride(graph, row, column, last, box))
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
    box[last, _FAR], twin[last, _NEAR] = sign * middle, sign * beyond
