"""Branch and bound on the cells that each row can afford, for a ReLU network."""

import math

import numpy as np

from gameproof._util.compiled import inner, kernel
from gameproof.data.table import Array
from gameproof.search.network_bounds import (
    Units,
    add_times,
    highest,
    knapsack,
    linear_bound,
    tune,
    worst_column,
)
from gameproof.search.network_boxes import (
    FAR,
    HIGH,
    LARGEST,
    LOW,
    NEAR,
    Graph,
    Points,
    Row,
    cell_price,
    halve,
    level_of,
    level_on,
    list_options,
    list_points,
    slid,
    stride,
    tighten,
)
from gameproof.threat.costs.empty import kind_of
from gameproof.threat.costs.rules import (
    CATEGORICAL,
    TIE,
    apply_row_rules,
)

_ROUNDS = 4  # of tuning the lower lines on one box
_MOST_FLOATS = 2**23  # in the open boxes of one row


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
    points = Points(
        whole[0], whole[1], whole[2], real[0], real[1], real[2], real[3], whole[3], bands
    )
    units = Units(real[4], real[5], real[6, :size], spreads)
    after, results, tried = np.empty((count, width)), np.empty((3, count)), np.empty((3, width))
    box, ranges, node, losses = nodes[room, :most], nodes[room, most:], nodes[room], tried[2]
    for place in range(count):
        apply_row_rules(rules, bounded, row_rules, place)
        row = Row(
            rules, offsets, claim_prices, cells[place], whole[4], whole[5], whole[6], real[7, :size]
        )
        budget, climbs = min(limits[place], LARGEST) * (1 - TIE), goals[place] == math.inf
        goal = -math.inf if climbs else goals[place]
        best, price, steps = -math.inf, math.inf, most_nodes
        for unit in range(size):
            ranges[unit, LOW], ranges[unit, HIGH] = -math.inf, math.inf
            row.biases[unit] = 0.0
        _score(graph, row, row.cells, units.values)
        _assign(row.biases, graph.biases)
        for unit in range(graph.starts[1], graph.starts[2]):
            row.biases[unit] = first_layer[place, unit - graph.starts[1]] - units.values[unit]
        _assign(after[place], row.cells)
        list_options(graph, row, budget, box)
        _copy(node, nodes[0])
        bounds[0], opened = math.inf, int(budget > 0)
        while 0 < opened < room and steps > 0:
            top = highest(bounds[:opened])
            if bounds[top] < goal:
                break
            bound, opened, steps = bounds[top], opened - 1, steps - 1
            _copy(nodes[top], node)
            _copy(nodes[opened], nodes[top])
            bounds[top] = bounds[opened]
            for turn in range(_ROUNDS):
                if not list_points(graph, row, box, budget, points):
                    bound = -math.inf
                    break
                ceiling, rate = linear_bound(graph, row, points, budget, ranges, units, turn == 0)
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
                tighten(row, box, points, rate, ceiling - goal)
                tune(graph, ranges, units, 1.5 * (ceiling - goal))
            if not budget:  # nothing is cheaper than free
                opened = 0
            elif bound >= goal and points.firsts[width] > width:  # a single point has been tried
                column = worst_column(graph, points, ranges, units, losses)
                for child in range(opened, opened + 2):
                    _copy(node, nodes[child])
                    bounds[child] = bound
                halve(graph, row, column, nodes[opened], nodes[opened + 1])
                opened += 2
        left = bounds[highest(bounds[:opened])] if opened else -math.inf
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
def _try(
    graph: Graph,
    row: Row,
    box: Array,
    points: Points,
    budget: float,
    goal: float,
    gap: float,
    units: Units,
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
    row: Row,
    box: Array,
    points: Points,
    budget: float,
    pulls: Array,
    tried: Array,
    losses: Array,
) -> float:
    """Fill `tried` with real cells near the knapsack's, and return their price.

    `losses` gets what each column then lacks of the linear bound.
    """
    paid = 0.0
    _, rate, wanted, left = knapsack(points, len(tried), budget)
    for column in range(len(tried)):
        held = points.chosen[column]
        option, cell, hoped = points.options[held], points.cells[held], points.values[held]
        if points.firsts[column] <= wanted < points.firsts[column + 1]:
            other, spend = points.options[wanted], left + points.prices[held]
            near, far, hoped = box[other, NEAR], box[other, FAR], hoped + rate * left
            if row.signs[other] and cell_price(row, column, near) <= spend:
                end = slid(row, column, row.signs[other], near, far, spend)
                staying = _worth(graph, row, column, option, cell, pulls)
                if _worth(graph, row, column, other, end, pulls) > staying:
                    option, cell = other, end
        sign = row.signs[option]
        if sign:
            cell = sign * min(sign * cell, sign * stride(graph, row, column, option, box))
        tried[column], paid = cell, paid + cell_price(row, column, cell)
        losses[column] = hoped - _worth(graph, row, column, option, cell, pulls)
    return paid


@inner
def _worth(graph: Graph, row: Row, column: int, option: int, cell: float, pulls: Array) -> float:
    """What a cell adds to a linear bound."""
    worth = level_of(row, column, cell) * pulls[row.terms[option]]
    for curve in range(graph.curves.firsts[column], graph.curves.firsts[column + 1]):
        worth += pulls[row.offsets[-1] + curve] * level_on(graph.curves, curve, cell)
    return float(worth)


@inner
def _score(graph: Graph, row: Row, cells: Array, values: Array) -> float:
    starts = graph.starts
    _assign(values, row.biases)
    for column in range(len(cells)):
        cell = cells[column]
        own = int(cell) if row.rules[column, CATEGORICAL] else 0
        if math.isnan(cell):
            own = 1 + kind_of(cell, row.offsets, column)
        values[row.offsets[column] + own] = level_of(row, column, cell)
        for curve in range(graph.curves.firsts[column], graph.curves.firsts[column + 1]):
            values[row.offsets[-1] + curve] = level_on(graph.curves, curve, cell)
    for layer in range(len(starts) - 2):
        above = values[starts[layer + 1] : starts[layer + 2]]
        for unit in range(starts[layer], starts[layer + 1]):
            if values[unit] > 0 or (values[unit] and not layer):
                add_times(above, values[unit], graph.outgoing[unit])
    return float(values[-1])
