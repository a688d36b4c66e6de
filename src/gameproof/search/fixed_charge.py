"""The knapsack of a row whose moves are all slides, each behind a fee: a fixed-charge problem.

Some best plan takes each slide in full or not at all, except the one at the worst rate. A search
in order of rate therefore needs no relaxation, and a step takes constant time.
Whole numbers and claims count as slides too. That settles each row whose best plan needs neither.
"""

import math

import numpy as np

from gameproof._util.compiled import inner, kernel
from gameproof.data.table import Array
from gameproof.threat.costs.rules import (
    CATEGORICAL,
    FEE,
    INTEGER,
    START,
    TIE,
    apply_row_rules,
    claim_price,
    heading,
    start_of,
)

# Fields of a slide. RATE is its price per unit of score, and RISE the most of it that can be used.
# HULL is the rate of all that with the fee. The last three sum up this slide and the later ones.
_RATE, _FEE, _RISE, _HULL, _LEAST_FEE, _TOTAL_RISE, _SAVING = range(7)


@kernel()
def solve_rows(
    cells: Array,
    rules: Array,
    bounded: Array,
    row_rules: Array,
    offsets: Array,
    terms: Array,
    offers: Array,
    offer_starts: Array,
    order: Array,
    rows: Array,
    budgets: Array,
    needs: Array,
    aims: Array,
    gap: float,
    most_nodes: int,
) -> tuple[Array, Array, Array, Array]:
    """As `knapsack.solve_rows`, where no number can be emptied.

    Rows are left unproven that can fill an empty number, can rise without end, or whose best plan
    may hold a whole number or a claim.
    """
    width, rules, slopes = len(rules), rules.copy(), terms[offsets[:-1]]
    slides, columns = np.zeros((width + 1, 7)), np.zeros(width, np.int64)
    path, taken = np.empty((width + 1, 2)), np.empty((2, width + 1), np.int64)
    after = np.empty((width, len(rows)))
    rises, prices, proven = np.empty(len(rows)), np.empty(len(rows)), np.empty(len(rows), np.bool_)
    rise, price, opened, has_ended, last = 0.0, 0.0, 0, False, (-1, 0.0, 0.0)
    for place in range(len(rows)):
        apply_row_rules(rules, bounded, row_rules, rows[place])
        budget, need = budgets[place] * (1 - TIE), needs[place]
        count, is_same, is_plain = 0, True, True
        for column in order:
            cell = after[column, place] = cells[column, rows[place]]
            if rules[column, CATEGORICAL]:
                fee, most = _claims(
                    rules, column, cell, offsets, terms, offers, offer_starts, budget
                )
                rate, fills = 0.0, False
            else:
                rate, fee, most, fills = _slide(rules, column, cell, slopes[column], budget)
            most = min(most, need)
            is_plain &= not fills and most < math.inf
            if most > 0:
                is_same &= _insert(slides, columns, count, column, rate, fee, most)
                count += 1
        if not is_plain:
            rises[place], prices[place], proven[place], last = 0.0, math.inf, False, (-1, 0.0, 0.0)
            continue
        # In training, rows that are far from their bounds all face the same problem.
        if not (is_same and last == (count, budget, need)):
            rise, price, opened, has_ended = _search(
                slides, count, path, taken, budget, need, gap, most_nodes
            )
        last = count, budget, need
        rises[place], prices[place], proven[place] = rise, price, has_ended
        if price < math.inf:
            limit, aim = budget if need == math.inf else math.inf, aims[place]
            proven[place] &= _write_plan(
                slides, columns, count, taken, opened, rules, slopes, after, place, limit, aim
            )
    return after, rises, prices, proven


@inner
def _slide(
    rules: Array, column: int, cell: float, slope: float, budget: float
) -> tuple[float, float, float, bool]:
    """A cell's rate, its fee, the most score that it can add, and whether it can be filled."""
    rule = rules[column]
    if math.isnan(cell):
        return 0.0, 0.0, 0.0, not math.isnan(start_of(rule, cell))
    sign, unit_price, bound = heading(rule, slope > 0)
    if slope == 0 or not rule[FEE] < budget or unit_price == math.inf:
        return 0.0, 0.0, 0.0, False
    units = min(bound - sign * cell, (budget - rule[FEE]) / unit_price)
    return unit_price / abs(slope), rule[FEE], abs(slope) * units, False


@inner
def _claims(
    rules: Array,
    column: int,
    cell: float,
    offsets: Array,
    terms: Array,
    offers: Array,
    offer_starts: Array,
    budget: float,
) -> tuple[float, float]:
    """The least price and the highest rise among the claims that help a cell."""
    rule, at, least, most = rules[column], offsets[column], math.inf, 0.0
    for offer in range(offer_starts[column], offer_starts[column + 1]):
        price = claim_price(rule, offers[offer, 1])
        rise = terms[at + int(offers[offer, 0])] - terms[at + int(cell)]
        if rise > 0 and price < budget and cell != rule[START]:
            least, most = min(least, price), max(most, rise)
    return least, most


@inner
def _insert(
    slides: Array, columns: Array, at: int, column: int, rate: float, fee: float, rise: float
) -> bool:
    """Add a slide to the first `at`, in order of rate. Gives whether it stood there already."""
    was_there = columns[at] == column and slides[at, _RISE] == rise
    was_there = was_there and slides[at, _RATE] == rate and slides[at, _FEE] == fee
    while at and slides[at - 1, _RATE] > rate:
        for field in (_RATE, _FEE, _RISE):
            slides[at, field] = slides[at - 1, field]
        columns[at], was_there = columns[at - 1], False
        at -= 1
    slides[at, _RATE], slides[at, _FEE], slides[at, _RISE], columns[at] = rate, fee, rise, column
    return bool(was_there)


@inner
def _critical_rate(slides: Array, count: int, budget: float, need: float) -> float:
    """The worst rate that is used if fees can be paid in part. NaN if even that misses the need."""
    for slide in range(count):
        slides[slide, _HULL] = slides[slide, _RATE] + slides[slide, _FEE] / slides[slide, _RISE]
    rate = rise = price = 0.0
    for _ in range(count):
        best, rate = 0, math.inf
        for slide in range(count):
            if slides[slide, _HULL] < rate:
                best, rate = slide, slides[slide, _HULL]
        rise, price = rise + slides[best, _RISE], price + rate * slides[best, _RISE]
        slides[best, _HULL] = math.inf
        if rise >= need or price >= budget:
            break
    return min(rate, 1e100) if rise >= need * (1 - TIE) or need == math.inf else math.nan


@inner
def _search(
    slides: Array,
    count: int,
    path: Array,
    taken: Array,
    budget: float,
    need: float,
    gap: float,
    most_nodes: int,
) -> tuple[float, float, int, bool]:
    """The best plan's rise, price and number of slides, and whether the search has ended.

    `taken` holds the slides on the path, and those of the best plan.
    """
    if need <= 0 < budget:
        return need, 0.0, 0, True
    critical = _critical_rate(slides, count, budget, need)
    if math.isnan(critical):
        return -math.inf, math.inf, 0, True
    # Lagrange's bound: a rise costs the critical rate, less what the better slides save on that.
    least_fee, total, saving = math.inf, 0.0, 0.0
    for slide in range(count - 1, -1, -1):
        rate, fee, most = slides[slide, _RATE], slides[slide, _FEE], slides[slide, _RISE]
        least_fee, total = min(least_fee, fee), total + most * (1 + TIE)
        saving += max((critical * (1 + TIE) - rate) * most - fee, 0.0)
        slides[slide, _LEAST_FEE], slides[slide, _TOTAL_RISE] = least_fee, total
        slides[slide, _SAVING] = saving

    # A better plan must reach the `goal` for less than the `limit`.
    climbs = need == math.inf
    best_rise, best_price = (0.0, 0.0) if climbs else (-math.inf, math.inf)
    goal, limit = 0.0 if climbs else need, budget
    slide, depth, opened, rise, price = 0, 0, 0, 0.0, 0.0
    for _ in range(most_nodes):
        rate, fee, most = slides[slide, _RATE], slides[slide, _FEE], slides[slide, _RISE]
        lacking = goal - rise
        least = max(
            critical * lacking - slides[slide, _SAVING], slides[slide, _LEAST_FEE] + rate * lacking
        )
        if slide == count or lacking > slides[slide, _TOTAL_RISE] or price + least >= limit:
            # Back up to the last slide taken, and leave it instead. Without a fee that cannot help.
            while depth and slides[taken[0, depth - 1], _FEE] == 0:
                depth -= 1
            if not depth:
                return best_rise, best_price, opened, True
            depth -= 1
            slide, rise, price = taken[0, depth] + 1, path[depth, 0], path[depth, 1]
            continue
        taken[0, depth], whole = slide, price + fee + rate * most
        if climbs:
            is_last = whole >= budget
            top = rise + (min((budget - price - fee) / rate, most) if is_last else most)
            paid = min(whole, budget)
            is_better = top > best_rise and price + fee < budget
        else:
            is_last = most >= lacking
            top, paid = need, price + fee + rate * lacking
            is_better = is_last and paid < min(best_price, budget)
        if is_better:
            best_rise, best_price, opened = top, paid, depth + 1
            goal, limit = (top * (1 + gap), budget) if climbs else (need, paid * (1 - gap))
            for level in range(opened):
                taken[1, level] = taken[0, level]
        if not is_last:
            path[depth, 0], path[depth, 1] = rise, price
            depth, rise, price = depth + 1, rise + most, whole
        slide += 1
    return best_rise, best_price, opened, False


@inner
def _write_plan(
    slides: Array,
    columns: Array,
    count: int,
    taken: Array,
    opened: int,
    rules: Array,
    slopes: Array,
    after: Array,
    place: int,
    budget: float,
    aim: float,
) -> bool:
    """Buy the best plan's slides and those without a fee, up to the budget or the aim.

    Gives whether they all are real slides.
    """
    rise, price, level = 0.0, 0.0, 0
    for each in range(opened):
        price += slides[taken[1, each], _FEE]
    for slide in range(count):
        is_opened = level < opened and taken[1, level] == slide
        level += is_opened
        if rise >= aim or not (is_opened or slides[slide, _FEE] == 0):
            continue
        column, rate = columns[slide], slides[slide, _RATE]
        if rules[column, INTEGER] or rules[column, CATEGORICAL]:
            if rate == 0 or price < budget:
                return False
            continue
        sign, _, bound = heading(rules[column], slopes[column] > 0)
        room = abs(slopes[column]) * (bound - sign * after[column, place])
        amount = min(room, aim - rise)
        if rate > 0:
            amount = max(min(amount, (budget - price) / rate), 0.0)
            price += rate * amount
        rise = aim if amount == aim - rise else rise + amount
        if amount == room:
            after[column, place] = sign * bound
        else:
            after[column, place] += amount / slopes[column]
    return True
