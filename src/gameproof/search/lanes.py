"""Spend a budget on a sum of one curve per column: a multiple-choice knapsack per row.

It answers the two questions of `knapsack.py`. A cell can take one *lane*: up, down, to or from
empty, or through its categories. A lane is a list of points (price, rise), of which the first is
to stay, and some are joined by segments. The concave hulls of all lanes, bought in order of rate,
bound a node. It branches where a hull leaves its lane, or where a cell would take two lanes.
"""

import math
from typing import NamedTuple

import numpy as np

from gameproof._util.compiled import inner, kernel
from gameproof.data.table import Array
from gameproof.threat.costs.empty import empty_term
from gameproof.threat.costs.rules import (
    CATEGORICAL,
    FEE,
    INTEGER,
    PATHS,
    START,
    TIE,
    apply_row_rules,
    claim_price,
    farthest,
    number_price,
    reprice_offers,
    start_of,
)

# Fields of a curve's vertex. The term lies at most twice SLACK below HEIGHT, there and on the
# segment from the vertex before. That is level, or holds no float, unless it is JOINED.
VALUE, HEIGHT, SLACK, JOINED = range(4)
# Fields of a lane's point, with SLACK and JOINED. PLACE rises along it, from -inf for staying.
# A corner of a hull has an INDEX in place of JOINED: that of the last point not beyond it.
_PLACE, _RISE, _INDEX, _PRICE = 0, 1, 3, 4
# Fields of a lane. A node allows the places from LOW to HIGH; its hull may be that of another.
# SIGN times a place is the cell's new number, or the position of an offer.
_LOW, _HIGH, _HULL_LOW, _HULL_HIGH, _SIGN, _BEST = range(6)
# Its points and its hull begin at FIRST. The bound has bought the hull up to CORNER.
_COLUMN, _FIRST, _STOP, _HULL_STOP, _CORNER, _IS_WHOLE = range(6)

_ENDLESS = 1e150  # the rise of a slide that nothing stops
_MOST_DEPTH = 4096


class Sum(NamedTuple):
    """A score, with `terms`, `offsets` and `offers` as in `knapsack.solve_rows`.

    A numeric column with `vertices`, from its entry in `vertex_starts` on, has those for a slope.
    """

    offsets: Array
    terms: Array
    offers: Array
    offer_starts: Array
    vertices: Array
    vertex_starts: Array


@kernel()
def spans(cells: Array, rules: Array, bounded: Array, row_rules: Array, budgets: Array) -> Array:
    """The least and the greatest number that some row holds or can afford. Shape: (columns, 2)."""
    found, rules = np.empty((len(rules), 2)), rules.copy()
    found[:, 0], found[:, 1] = math.inf, -math.inf
    for row in range(len(budgets)):
        apply_row_rules(rules, bounded, row_rules, row)
        for column in range(len(rules)):
            _widen(found, rules, column, cells[column, row], budgets[row] * (1 - TIE))
    return found


@inner
def _widen(found: Array, rules: Array, column: int, cell: float, budget: float) -> None:
    rule = rules[column]
    start = start_of(rule, cell) if rule[FEE] < budget else cell
    if not (rule[CATEGORICAL] or math.isnan(start)):
        found[column, 0] = min(found[column, 0], farthest(rule, start, False, budget, math.inf))
        found[column, 1] = max(found[column, 1], farthest(rule, start, True, budget, math.inf))


@kernel()
def solve_rows(
    cells: Array,
    rules: Array,
    bounded: Array,
    row_rules: Array,
    claim_prices: Array,
    score: Sum,
    rows: Array,
    budgets: Array,
    needs: Array,
    aims: Array,
    gap: float,
    most_nodes: int,
) -> tuple[Array, Array, Array, Array, Array]:
    """As `knapsack.solve_rows`, and last the most that each budget can add, for infinite needs.

    The price and that ceiling give the row the benefit of all slack. The rise gives it none.
    """
    width, rules = len(rules), rules.copy()
    offers, starts = score.offers.copy(), score.offer_starts
    score = Sum(score.offsets, score.terms, offers, starts, score.vertices, score.vertex_starts)
    room = len(score.vertices) + len(score.offers) + 10 * width + 1
    points, hulls = np.empty((room, 5)), np.empty((room, 5))
    lanes, tags = np.empty((3 * width, 6)), np.empty((3 * width, 6), np.int64)
    path, taken = np.empty((_MOST_DEPTH, 4)), np.empty(width, np.int64)
    after = np.empty((width, len(rows)))
    rises, prices, ceilings = np.empty(len(rows)), np.empty(len(rows)), np.empty(len(rows))
    proven = np.empty(len(rows), np.bool_)
    for place in range(len(rows)):
        apply_row_rules(rules, bounded, row_rules, rows[place])
        budget, need, aim = budgets[place] * (1 - TIE), needs[place], aims[place]
        count, doubt = 0, 0.0  # by which the terms of the cells may be lower than they seem
        for column in range(width):
            cell = after[column, place] = cells[column, rows[place]]
            if rules[column, PATHS]:
                own = offers[starts[column] : starts[column + 1]]
                reprice_offers(rules[column], claim_prices, score.offsets[column], cell, own)
            count, slack = _add_lanes(
                points, lanes, tags, count, score, rules, column, cell, budget, aim + 8 * doubt
            )
            doubt += 2 * slack
        goal = need - doubt
        for attempt in range(2):
            price, rise, slack, slides, ceiling, has_ended = _search(
                points, hulls, lanes, tags, count, path, taken, budget, goal, gap, most_nodes
            )
            if not attempt:
                prices[place], proven[place] = price, has_ended
                rises[place] = rise - 2 * slack if rise < _ENDLESS / 2 else math.inf
                ceilings[place] = max(ceiling, rise) + doubt if ceiling < _ENDLESS / 2 else math.inf
            if price < math.inf:
                for column in range(width):
                    after[column, place] = cells[column, rows[place]]
                _write_plan(lanes, tags, count, score, rules, after, place)
            # A plan that may fall short of its aim is made again, with room to spare.
            goal = aim + 4 * slack
            if price == math.inf or need == math.inf or rise >= goal or not slides + slack + doubt:
                break
    return after, rises, prices, proven, ceilings


@inner
def _add_lanes(
    points: Array,
    lanes: Array,
    tags: Array,
    count: int,
    score: Sum,
    rules: Array,
    column: int,
    cell: float,
    budget: float,
    aim: float,
) -> tuple[int, float]:
    """Append the lanes of one cell. Gives their new number, and the slack in the cell's term."""
    rule, at = rules[column], score.offsets[column]
    if rule[CATEGORICAL]:
        stop = _open(points, tags, count)
        for offer in range(score.offer_starts[column], score.offer_starts[column + 1]):
            price = claim_price(rule, score.offers[offer, 1])
            rise = score.terms[at + int(score.offers[offer, 0])] - score.terms[at + int(cell)]
            if rise > 0 and price < budget and cell != rule[START]:
                stop = _put(points, stop, offer, rise, 0.0, False, price)
        return _close(lanes, tags, count, column, stop, 1.0, False), 0.0
    start, is_empty = start_of(rule, cell), math.isnan(cell)
    if math.isnan(start) or rule[FEE] >= budget:
        return count, 0.0
    curve = score.vertices[score.vertex_starts[column] : score.vertex_starts[column + 1]]
    slope, empty = score.terms[at], empty_term(score.terms, score.offsets, column, cell)
    height, slack = _height(curve, start) if len(curve) else (slope * start, 0.0)
    now = empty if is_empty else height
    rise = height - empty if is_empty else empty - height + 2 * slack
    price = number_price(rule, cell, start if is_empty else math.nan)
    if rise > 0 and price < budget:
        stop = _put(points, _open(points, tags, count), start, rise, slack, False, price)
        count = _close(lanes, tags, count, column, stop, 1.0 if is_empty else math.nan, False)
    may_slide = False
    for sign in (1.0, -1.0):
        first = np.ceil(sign * start) if rule[INTEGER] else sign * start
        last = sign * farthest(rule, start, sign > 0, budget, math.inf)
        if last <= sign * start or not (len(curve) or sign * slope > 0):
            continue
        stop, may_slide = _open(points, tags, count), True
        if len(curve):
            stop = _trace(points, stop, curve, rule, cell, sign, first, last, now, aim + 16 * slack)
        else:
            last = min(last, first + np.ceil(min(_ENDLESS / abs(slope), 1e300)))
            for place in (first, last):
                rise = slope * (sign * place - start) + (height - now)
                price = _slide_price(rule, cell, sign * place)
                if place > points[stop - 1, _PLACE]:
                    stop = _put(points, stop, place, rise, 0.0, place > first, price)
        count = _close(lanes, tags, count, column, stop, sign, rule[INTEGER] > 0)
    return count, slack if may_slide and not is_empty else 0.0


@inner
def _trace(
    points: Array,
    stop: int,
    curve: Array,
    rule: Array,
    cell: float,
    sign: float,
    first: float,
    last: float,
    now: float,
    aim: float,
) -> int:
    """Append the places from `first` to `last` that beat all before, with their segments."""
    place, step = first, int(sign)
    height, slack = _height(curve, sign * first)
    vertex, best, is_joined = _locate(curve, sign * first), 0.0, False
    before, height_before, slack_before = place, height, slack
    while True:
        if height - now > best:
            if is_joined and points[stop - 1, _PLACE] < before:
                price = _slide_price(rule, cell, sign * before)
                stop = _put(points, stop, before, height_before - now, slack_before, False, price)
            best, price = height - now, _slide_price(rule, cell, sign * place)
            stop = _put(points, stop, place, best, slack, is_joined, price)
        while 0 <= vertex < len(curve) and (
            sign * curve[vertex, VALUE] <= place or (rule[INTEGER] and curve[vertex, VALUE] % 1)
        ):
            vertex += step
        if place >= last or best >= aim + 8 * slack or not 0 <= vertex < len(curve):
            return stop
        before, height_before, slack_before = place, height, slack
        place, is_joined = sign * curve[vertex, VALUE], curve[vertex + (step < 0), JOINED] > 0
        height, slack = curve[vertex, HEIGHT], curve[vertex, SLACK]
        if place > last:
            if not is_joined:
                return stop
            place = last
            height, slack = _height(curve, sign * last)
        is_joined = is_joined and not (rule[INTEGER] and place <= before + 1)


@inner
def _slide_price(rule: Array, cell: float, new: float) -> float:
    """A slide that has only just begun has paid its fee."""
    return max(number_price(rule, cell, new), float(rule[FEE]))


@inner
def _locate(curve: Array, value: float) -> int:
    """The last vertex that is not above the value, or the first."""
    low, high = 0, len(curve)
    while low + 1 < high:
        middle = (low + high) // 2
        low, high = (middle, high) if curve[middle, VALUE] <= value else (low, middle)
    return low


@inner
def _height(curve: Array, value: float) -> tuple[float, float]:
    """The curve's height and slack at a value."""
    left = _locate(curve, value)
    height, slack = curve[left, HEIGHT], curve[left, SLACK]
    if value <= curve[left, VALUE] or left + 1 == len(curve):
        return height, slack
    slack = max(slack, curve[left + 1, SLACK])
    if not curve[left + 1, JOINED]:
        return max(height, curve[left + 1, HEIGHT]), slack
    share = (value - curve[left, VALUE]) / (curve[left + 1, VALUE] - curve[left, VALUE])
    return height + share * (curve[left + 1, HEIGHT] - height), slack


@inner
def _open(points: Array, tags: Array, lane: int) -> int:
    first = tags[lane, _FIRST] = tags[lane - 1, _STOP] if lane else 0
    return _put(points, first, -math.inf, 0.0, 0.0, False, 0.0)


@inner
def _put(
    points: Array, at: int, place: float, rise: float, slack: float, joined: float, price: float
) -> int:
    points[at, _PLACE], points[at, _RISE], points[at, _PRICE] = place, rise, price
    points[at, SLACK], points[at, JOINED] = slack, joined
    return at + 1


@inner
def _close(
    lanes: Array, tags: Array, lane: int, column: int, stop: int, sign: float, is_whole: bool
) -> int:
    """Keep the open lane if it leads anywhere, and give the number of lanes."""
    tags[lane, _COLUMN], tags[lane, _STOP], tags[lane, _IS_WHOLE] = column, stop, is_whole
    lanes[lane, _SIGN], lanes[lane, _HULL_LOW] = sign, math.nan
    return lane + int(stop > tags[lane, _FIRST] + 1)


@inner
def _along(points: Array, left: int, place: float) -> tuple[float, float, float]:
    """The rise, slack and price at a place from one point to the next."""
    if place == points[left, _PLACE] or place == points[left + 1, _PLACE]:
        at = left + (place > points[left, _PLACE])
        return points[at, _RISE], points[at, SLACK], points[at, _PRICE]
    share = (place - points[left, _PLACE]) / (points[left + 1, _PLACE] - points[left, _PLACE])
    return (
        points[left, _RISE] + share * (points[left + 1, _RISE] - points[left, _RISE]),
        max(points[left, SLACK], points[left + 1, SLACK]),
        points[left, _PRICE] + share * (points[left + 1, _PRICE] - points[left, _PRICE]),
    )


@inner
def _hull(points: Array, hulls: Array, lanes: Array, tags: Array, lane: int) -> None:
    """The rising part of the concave hull of the places that the node allows."""
    first, stop, low = tags[lane, _FIRST], tags[lane, _STOP], lanes[lane, _LOW]
    high, top = lanes[lane, _HIGH], first
    for index in range(first, stop):
        if index + 1 < stop and points[index + 1, _PLACE] <= low:
            continue
        place = min(max(points[index, _PLACE], low), high)
        left = index - (place < points[index, _PLACE])
        rise, slack, price = _along(points, left, place)
        if top == first or rise > hulls[top - 1, _RISE]:
            while top > first + 1 and (hulls[top - 1, _RISE] - hulls[top - 2, _RISE]) * (
                price - hulls[top - 1, _PRICE]
            ) <= (rise - hulls[top - 1, _RISE]) * (hulls[top - 1, _PRICE] - hulls[top - 2, _PRICE]):
                top -= 1
            top = _put(hulls, top, place, rise, slack, left, price)
        if place >= high:
            break
    tags[lane, _HULL_STOP], lanes[lane, _HULL_LOW], lanes[lane, _HULL_HIGH] = top, low, high


@inner
def _relax(
    points: Array,
    hulls: Array,
    lanes: Array,
    tags: Array,
    count: int,
    taken: Array,
    budget: float,
    need: float,
) -> tuple[float, float, int]:
    """Buy whole edges in order of rate, and stop before one that ends the need or the budget.

    Gives the rise, the price and that edge's lane, or -1. A lane that is ruled out has no corner.
    """
    for lane in range(count):
        taken[tags[lane, _COLUMN]] = -1
    for lane in range(count):
        if lanes[lane, _LOW] > -math.inf:
            taken[tags[lane, _COLUMN]] = lane
    rise = price = 0.0
    for lane in range(count):
        tags[lane, _CORNER] = -1
        if taken[tags[lane, _COLUMN]] in (-1, lane):
            low, high = lanes[lane, _LOW], lanes[lane, _HIGH]
            if low != lanes[lane, _HULL_LOW] or high != lanes[lane, _HULL_HIGH]:
                _hull(points, hulls, lanes, tags, lane)
            corner = tags[lane, _CORNER] = tags[lane, _FIRST]
            rise, price = rise + hulls[corner, _RISE], price + hulls[corner, _PRICE]
    while rise < need and price < budget:
        best, best_rise, best_price = -1, 0.0, 1.0
        for lane in range(count):
            corner = tags[lane, _CORNER]
            if 0 <= corner < tags[lane, _HULL_STOP] - 1:
                more = hulls[corner + 1, _RISE] - hulls[corner, _RISE]
                paid = hulls[corner + 1, _PRICE] - hulls[corner, _PRICE]
                if more * best_price > best_rise * paid:
                    best, best_rise, best_price = lane, more, paid
        if best < 0 or rise + best_rise >= need or price + best_price >= budget:
            return rise, price, best
        rise, price = rise + best_rise, price + best_price
        tags[best, _CORNER] += 1
    return rise, price, -1


@inner
def _second_lane(hulls: Array, tags: Array, count: int, partial: int) -> int:
    """A lane that the bound takes beside another of its cell, or -1."""
    column = -1
    for lane in range(count):
        corner = tags[lane, _CORNER]
        if lane == partial or (corner >= 0 and hulls[corner, _PLACE] > -math.inf):
            if tags[lane, _COLUMN] == column:
                return lane
            column = tags[lane, _COLUMN]
    return -1


@inner
def _round(
    points: Array, hulls: Array, tags: Array, lane: int, field: int, more: float
) -> tuple[int, float, float, float]:
    """Leave the hull's next edge for the lane: where it first adds this much rise, or last price.

    Gives the point before that place, the place, and the inner ends of the two halves into which
    to split the lane. Those are NaN if the edge is a part of the lane.
    """
    corner = tags[lane, _CORNER]
    start, end, left = hulls[corner, _PLACE], hulls[corner + 1, _PLACE], int(hulls[corner, _INDEX])
    target = hulls[corner, field] + more
    while points[left + 1, _PLACE] < end and points[left + 1, field] < target:
        left += 1
    below, above = points[left, _PLACE], points[left + 1, _PLACE]
    if not points[left + 1, JOINED]:
        return left, above if field == _RISE else below, below, above
    share = (target - points[left, field]) / (points[left + 1, field] - points[left, field])
    place = np.fmin(np.fmax(below + share * (above - below), max(start, below)), min(end, above))
    if tags[lane, _IS_WHOLE]:
        cut = max(np.ceil(place) - 1, start, below)
        return left, cut + (field == _RISE), cut, cut + 1
    cut = below if below > start else above if above < end else math.nan
    return left, place, cut, cut


@inner
def _search(
    points: Array,
    hulls: Array,
    lanes: Array,
    tags: Array,
    count: int,
    path: Array,
    taken: Array,
    budget: float,
    need: float,
    gap: float,
    most_nodes: int,
) -> tuple[float, float, float, bool, float, bool]:
    """Depth-first branch and bound. Leaves the best plan's places in `_BEST`.

    Gives its price, rise and slack, whether it ends inside a segment, a ceiling on any rise, and
    whether the search ended. Each row of `path` holds a lane, its range before it was split, and
    the end of its lower half, if that is still to be searched.
    """
    for lane in range(count):
        lanes[lane, _LOW], lanes[lane, _HIGH], lanes[lane, _BEST] = -math.inf, math.inf, -math.inf
    climbs, depth, root, ceiling = need == math.inf, 0, 0.0, 0.0
    best_price, best_rise, best_slack, slides = 0.0 if climbs else math.inf, 0.0, 0.0, False
    for node in range(most_nodes):
        rise, price, lane = _relax(points, hulls, lanes, tags, count, taken, budget, need)
        top, least, rate = rise, price, 0.0
        if lane >= 0:
            corner = tags[lane, _CORNER]
            rate = hulls[corner + 1, _PRICE] - hulls[corner, _PRICE]
            rate /= hulls[corner + 1, _RISE] - hulls[corner, _RISE]
            if climbs:
                top = rise + (budget - price) / rate
            else:  # the edge that ends the budget may not end the need, but later ones are dearer
                top, least = need, price + (need - rise) * rate
        root = root if node else top
        is_possible = least < budget and (climbs or top >= need)
        promising = is_possible and (
            top > best_rise * (1 + gap) if climbs else least < best_price * (1 - gap)
        )
        below = above = math.nan
        second = _second_lane(hulls, tags, count, lane) if promising else -1
        if second >= 0:
            lane, below, above = second, -math.inf, points[tags[second, _FIRST] + 1, _PLACE]
        elif promising:
            place = slack = 0.0
            if lane >= 0:
                field, more = (_PRICE, budget - price) if climbs else (_RISE, need - rise)
                left, place, below, above = _round(points, hulls, tags, lane, field, more)
                own_rise, slack, own_price = _along(points, left, place)
                rise += own_rise - hulls[tags[lane, _CORNER], _RISE]
                price += own_price - hulls[tags[lane, _CORNER], _PRICE]
                is_inside = below == above or math.isnan(below)
                is_enough = is_inside or rise >= need
            else:
                is_inside, is_enough = False, True
            if rise > best_rise if climbs else is_enough and price < min(best_price, budget):
                best_price, best_rise, best_slack, slides = price, rise, slack, is_inside
                for other in range(count):
                    corner = tags[other, _CORNER]
                    lanes[other, _BEST] = hulls[corner, _PLACE] if corner >= 0 else -math.inf
                    best_slack += hulls[corner, SLACK] if corner >= 0 and other != lane else 0.0
                if lane >= 0:
                    lanes[lane, _BEST] = place
            # Within its slack a curve is too rough to be worth a split.
            promising = not math.isnan(below) and (
                top > best_rise * (1 + gap) + slack
                if climbs
                else least + slack * rate < best_price * (1 - gap)
            )
        if promising:
            if depth == len(path):
                break
            path[depth, 0], path[depth, 3] = lane, below
            path[depth, 1], path[depth, 2] = lanes[lane, _LOW], lanes[lane, _HIGH]
            lanes[lane, _LOW], depth = above, depth + 1
            continue
        ceiling = max(ceiling, top) if is_possible else ceiling
        # Back up to the last upper half, and take the lower one instead.
        while depth:
            lane, below = int(path[depth - 1, 0]), path[depth - 1, 3]
            lanes[lane, _LOW], lanes[lane, _HIGH] = path[depth - 1, 1], path[depth - 1, 2]
            if not math.isnan(below):
                lanes[lane, _HIGH], path[depth - 1, 3] = below, math.nan
                break
            depth -= 1
        if not depth:
            return best_price, best_rise, best_slack, slides, ceiling, True
    return best_price, best_rise, best_slack, slides, root, False


@inner
def _write_plan(
    lanes: Array, tags: Array, count: int, score: Sum, rules: Array, after: Array, place: int
) -> None:
    for lane in range(count):
        column, best = tags[lane, _COLUMN], lanes[lane, _BEST]
        if best > -math.inf and rules[column, CATEGORICAL]:
            after[column, place] = score.offers[int(best), 0]
        elif best > -math.inf:
            after[column, place] = lanes[lane, _SIGN] * best
