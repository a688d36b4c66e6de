"""Spend a budget on a linear score under per-column prices: a small mixed knapsack per row.

One search serves two questions. With a finite need it finds the cheapest plan that meets it; with
an infinite need, the highest score within the budget.

Columns are the rows of `cells` and `rules`. A category is stored as its code. The score's `terms`
start at `offsets[column]`: a slope and a score per kind of empty cell, or one score per code.
"""

import math

import numpy as np

from gameproof._util.compiled import inner, kernel
from gameproof.data.table import Array
from gameproof.threat.costs.empty import empty_term
from gameproof.threat.costs.rules import (
    BLANK,
    CATEGORICAL,
    DOWN,
    FEE,
    INTEGER,
    PATHS,
    START,
    TIE,
    UP,
    apply_row_rules,
    claim_price,
    heading,
    number_price,
    reprice_offers,
    start_of,
)

# Kinds of item. A SLIDE can be bought in part. A STEP is a whole number of units. A JUMP sets the
# cell and rules out the column's other items. A GATE must be passed before the column's others.
# A HULL is never bought: until a fee's gate is settled, it bounds that gate and its slide together.
_SLIDE, _STEP, _JUMP, _GATE, _HULL = range(5)
# Fields of an item. VALUE is a target for jumps and gates, a change for steps, a bound for slides.
_RATE, _RISE, _PRICE, _VALUE = range(4)
# The search's bound counts an item from the depth SINCE to DEPTH, at which it is settled.
_KIND, _COLUMN, _SINCE, _DEPTH, _BEST = range(5)

_MEMO_AFTER = 64
_MEMO_SLOTS = 1 << 14
_PLAN_SLOTS, _PLAN_ITEMS = 512, 256
_SCRAMBLE = 0x2545F4914F6CDD1D
_MOST_STEPS = 2.0**52
STEP_ITEMS = 56  # room for the powers of two that make up _MOST_STEPS, two gates and a blank


def solve_rows(
    cells: Array,
    rules: Array,
    bounded: Array,
    row_rules: Array,
    offsets: Array,
    claim_prices: Array,
    terms: Array,
    offers: Array,
    offer_starts: Array,
    order: Array,
    rows: Array,
    budgets: Array,
    needs: Array,
    aims: Array,
    effort: tuple[float, float, float],
) -> tuple[Array, Array, Array, Array]:
    """Each row's cells after its best plan, the plan's rise and price, and whether it is proven.

    `offers` holds, per column, the (code, price) of the categories worth claiming, and `order` the
    numeric columns by price per unit of score, then the others. A plan that meets its need slides
    on to its aim. Where none does, the price is infinite. `effort` holds a number that divides
    all prices of whole items (or zero), the relative gap that ends a search, and its most steps.
    """
    width, size, room = len(rules), len(rows), STEP_ITEMS * len(rules) + len(offers)
    moves = cells, rules.copy(), bounded, row_rules, offsets, claim_prices
    score, question = (terms, offers.copy(), offer_starts, order), (rows, budgets, needs, aims)
    found = np.empty((width, size)), np.empty(size), np.empty(size), np.empty(size, bool)
    items, tags = np.empty((room, 4)), np.empty((room, 5), np.int64)
    work, path = np.empty((3, room + 1), np.int64), np.empty((2, room + 1))
    search = items, tags, work, path, np.zeros((2, width), np.int64)
    memo = np.full(_MEMO_SLOTS, -1, np.int64), np.empty((_MEMO_SLOTS, 2))
    plans = np.zeros((2, _PLAN_SLOTS), np.int64), np.empty((_PLAN_SLOTS, _PLAN_ITEMS), bool)
    _solve(*moves, *score, *question, effort, *found, *search, *memo, *plans)
    return found


@kernel(_nrt=False)
def _solve(
    cells: Array,
    rules: Array,
    bounded: Array,
    row_rules: Array,
    offsets: Array,
    claim_prices: Array,
    terms: Array,
    offers: Array,
    offer_starts: Array,
    order: Array,
    rows: Array,
    budgets: Array,
    needs: Array,
    aims: Array,
    effort: tuple[float, float, float],
    after: Array,
    rises: Array,
    prices: Array,
    proven: Array,
    items: Array,
    tags: Array,
    work: Array,
    path: Array,
    closed: Array,
    memo_keys: Array,
    memo: Array,
    twins: Array,
    plans: Array,
) -> None:
    """`twins` holds, for each of the remembered `plans`, its fingerprint and its row's place."""
    for place in range(len(rows)):
        apply_row_rules(rules, bounded, row_rules, rows[place])
        budget, need, aim = budgets[place] * (1 - TIE), needs[place], aims[place]
        # Once slides alone use up the budget or meet the aim, nothing at a worse rate can help.
        count, slid_rise, slid_price, slid_rate, worst_rate = 0, 0.0, 0.0, 0.0, math.inf
        for column in order:
            cell = after[column, place] = cells[column, rows[place]]
            first, at = count, offsets[column]
            if rules[column, CATEGORICAL] and cell != rules[column, START]:
                if rules[column, PATHS]:
                    own = offers[offer_starts[column] : offer_starts[column + 1]]
                    reprice_offers(rules[column], claim_prices, at, cell, own)
                # An offer must beat each cheaper one, and staying, with the saving spent on slides.
                last_rise = last_price = 0.0
                for offer in range(offer_starts[column], offer_starts[column + 1]):
                    code, price = offers[offer, 0], claim_price(rules[column], offers[offer, 1])
                    rise = terms[at + int(code)] - terms[at + int(cell)]
                    pays = price - last_price <= worst_rate * (rise - last_rise)
                    if rise > 0 and price < budget and pays:
                        count = _add(items, tags, count, _JUMP, column, rise, price, code)
                        last_rise, last_price = rise, price
            elif not rules[column, CATEGORICAL]:
                plain = not math.isnan(cell) and rules[column, BLANK] == math.inf
                if plain and worst_rate < math.inf:
                    way = UP if terms[at] > 0 else DOWN  # a row's own prices may not be in order
                    if not len(bounded) or rules[column, way] >= worst_rate * abs(terms[at]):
                        continue
                empty = 0.0 if plain else empty_term(terms, offsets, column, cell)
                count = _add_numeric(
                    items, tags, count, rules, column, cell, terms[at], empty, budget, aim
                )
                if plain and count > first and tags[first, _KIND] == _SLIDE:
                    slid_rise += items[first, _RISE]
                    if items[first, _RATE] > 0:
                        slid_price += items[first, _RISE] * items[first, _RATE]
                    slid_rate = max(slid_rate, items[first, _RATE])
                    if slid_rise >= aim or slid_price >= budget:
                        worst_rate = slid_rate
            closed[0, column] = 0
            closed[1, column] = count - first > 1
        _rank(items, work, count)
        # In training, rows that are far from their bounds all face the same knapsack.
        key = _fingerprint(items, tags, count, budget) if need == math.inf else 0
        slot = (key >> 40) & (_PLAN_SLOTS - 1)
        if key and twins[0, slot] == key:
            twin = twins[1, slot]
            rises[place], prices[place], proven[place] = rises[twin], prices[twin], proven[twin]
            for item in range(count):
                tags[item, _BEST] = plans[slot, item]
        else:
            rises[place], price, proven[place] = _search(
                items, tags, count, work, path, closed, memo_keys, memo, place, budget, need, effort
            )
            prices[place] = price if rises[place] >= need or need == math.inf else math.inf
            if key:
                twins[0, slot], twins[1, slot] = key, place
                for item in range(count):
                    plans[slot, item] = tags[item, _BEST]
        if prices[place] < math.inf:
            limit = budget if need == math.inf else math.inf
            _write_plan(items, tags, count, work, closed, terms, offsets, after, place, limit, aim)


@inner
def _add(
    items: Array,
    tags: Array,
    count: int,
    kind: int,
    column: int,
    rise: float,
    price: float,
    value: float,
) -> int:
    items[count, _RATE] = price / rise if rise > 0 else math.inf
    items[count, _RISE] = rise
    items[count, _PRICE] = price
    items[count, _VALUE] = value
    tags[count, _KIND] = kind
    tags[count, _COLUMN] = column
    tags[count, _BEST] = 0
    return count + 1


@inner
def _add_numeric(
    items: Array,
    tags: Array,
    count: int,
    rules: Array,
    column: int,
    cell: float,
    slope: float,
    empty: float,
    budget: float,
    need: float,
) -> int:
    """Append the items of one numeric cell, and return how many items there now are."""
    rule, is_empty = rules[column], math.isnan(cell)
    start, blank = start_of(rule, cell), number_price(rule, cell, math.nan)
    if math.isnan(start) or (rule[FEE] and rule[FEE] >= budget):
        return count
    if not is_empty and blank < budget and empty > slope * cell:
        count = _add(items, tags, count, _JUMP, column, empty - slope * cell, blank, math.nan)
    # From here on, turn the axis so that up is the way that helps.
    sign, unit_price, bound = heading(rule, slope > 0)
    slides = slope != 0 and unit_price < math.inf and sign * start < bound
    entry = slope * start - empty if is_empty else 0.0
    if (is_empty or rule[FEE]) and (slides or entry > 0):
        count = _add(items, tags, count, _GATE, column, entry, rule[FEE], start)
    if not slides:
        return count
    start, slope = sign * start, abs(slope)
    if not rule[INTEGER]:
        if rule[FEE] and not is_empty and need > 0:
            most = min(slope * (bound - start), need, slope * (budget - rule[FEE]) / unit_price)
            count = _add(items, tags, count, _HULL, column, most, 0.0, 0.0)
            items[count - 1, _RATE] = unit_price / slope + rule[FEE] / most
        count = _add(items, tags, count, _SLIDE, column, slope * (bound - start), 0.0, sign * bound)
        items[count - 1, _RATE] = unit_price / slope
        return count
    whole = np.ceil(start)
    if whole > bound:
        return count
    if whole > start:
        part = whole - start
        count = _add(
            items, tags, count, _GATE, column, slope * part, unit_price * part, sign * whole
        )
    steps = min(
        np.floor(bound) - whole, np.floor((need - min(entry, 0.0)) / slope) + 1, _MOST_STEPS
    )
    if unit_price > 0:
        steps = min(steps, np.floor(budget / unit_price))
    # Any number of steps is a sum of these chunks. Free steps are all taken, so one chunk will do.
    chunk = 1.0 if unit_price > 0 else steps
    while steps > 0:
        chunk = min(chunk, steps)
        count = _add(
            items, tags, count, _STEP, column, slope * chunk, unit_price * chunk, sign * chunk
        )
        items[count - 1, _RATE] = unit_price / slope
        steps -= chunk
        chunk *= 2
    return count


@inner
def _rank(items: Array, work: Array, count: int) -> None:
    """Sort by rate. The items come nearly sorted."""
    for item in range(count):
        rank = item
        while rank and items[work[0, rank - 1], _RATE] >= items[item, _RATE]:
            work[0, rank] = work[0, rank - 1]
            rank -= 1
        work[0, rank] = item


@inner
def _fingerprint(items: Array, tags: Array, count: int, budget: float) -> int:
    """A hash of all that the highest score depends on, or 0 if there are too many items."""
    if count > _PLAN_ITEMS:
        return 0
    key = _mixed(count, budget)
    for item in range(count):
        kind, rate, rise = tags[item, _KIND], items[item, _RATE], items[item, _RISE]
        # A slide has a rate and no price, and its length is no limit if the budget ends first.
        slides = kind == _SLIDE
        key = _mixed(key + 8 * tags[item, _COLUMN] + kind, rate if slides else items[item, _PRICE])
        key = _mixed(key, math.inf if slides and rise * rate > budget else rise)
    return key


@inner
def _mixed(key: int, number: float) -> int:
    key = (key ^ int(np.float64(number).view(np.int64))) * _SCRAMBLE
    return key ^ ((key >> 32) & 0xFFFFFFFF)


@inner
def _relax(
    items: Array,
    tags: Array,
    count: int,
    work: Array,
    closed: Array,
    depth: int,
    rise: float,
    price: float,
    budget: float,
    need: float,
    grid: float,
) -> tuple[float, float]:
    """Go on in order of rate, with slides and with fractions of the items from `depth` on.

    Whole items cost a multiple of `grid` together. Where the last one is bought in part, either
    its part goes to the next slide, or it is rounded up at the expense of the slide before.
    """
    before, after, rate, part, spent = 0.0, math.inf, 0.0, 0.0, price
    for rank in range(count):
        item = work[0, rank]
        if not tags[item, _SINCE] <= depth <= tags[item, _DEPTH] or closed[0, tags[item, _COLUMN]]:
            continue
        slides = tags[item, _KIND] == _SLIDE
        if not (slides or spent + items[item, _PRICE] < budget):
            continue
        if rise >= need or price >= budget or items[item, _RATE] == math.inf:
            if slides or not part:
                after = items[item, _RATE]
                break
            continue
        rate = items[item, _RATE]
        amount = min(items[item, _RISE], need - rise)
        paid = rate * amount if rate > 0 else 0.0
        if price + paid >= budget:
            paid = budget - price
            rise, price = rise + paid / rate, budget
        else:
            rise, price = need if amount == need - rise else rise + amount, price + paid
        before = rate if slides else before
        part = paid % grid if grid and not slides and (rise >= need or price >= budget) else 0.0
    if part > 1e-9 * grid and need == math.inf:
        rise -= min(part * (1 / rate - 1 / after), (grid - part) * (1 / before - 1 / rate))
    elif part > 1e-9 * grid:
        price += min(part * (after / rate - 1), (grid - part) * (1 - before / rate))
    return min(rise, need), price


@inner
def _search(
    items: Array,
    tags: Array,
    count: int,
    work: Array,
    path: Array,
    closed: Array,
    memo_keys: Array,
    memo: Array,
    stamp: int,
    budget: float,
    need: float,
    effort: tuple[float, float, float],
) -> tuple[float, float, bool]:
    """Depth-first branch and bound over the whole items. Marks the best plan's in `_BEST`.

    `work` holds the items by rate, the items in branching order, and what the path has taken.
    `closed` holds which columns are ruled out, and which have several items.
    """
    for item in range(count):
        tags[item, _SINCE], tags[item, _DEPTH] = 0, count + 1
    # Gates and emptied numeric cells decide which slides exist, so they are settled first.
    choices = 0
    for item in range(count):
        if tags[item, _KIND] == _GATE or math.isnan(items[item, _VALUE]):
            work[1, choices], tags[item, _DEPTH] = item, choices
            choices += 1
        elif tags[item, _KIND] == _HULL:  # it comes between its gate and its slide
            tags[item, _DEPTH], tags[item + 1, _SINCE] = choices - 1, choices
    gates = choices
    for rank in range(count):
        item = work[0, rank]
        if tags[item, _KIND] != _SLIDE and tags[item, _DEPTH] > count:
            work[1, choices], tags[item, _DEPTH] = item, choices
            choices += 1

    # Until a plan is found, no gate is passed.
    best_rise, best_price = (0.0, 0.0) if need == math.inf else (-math.inf, budget)
    depth, item, rise, price, state, fresh = 0, 0, 0.0, 0.0, 0, True
    grid, gap, most_nodes = effort
    for node in range(int(most_nodes)):
        top, least = _relax(
            items,
            tags,
            count,
            work,
            closed,
            depth,
            rise,
            price,
            budget,
            need,
            grid * (depth >= gates),
        )
        if need == math.inf:
            promising = top > best_rise * (1 + gap)
        else:
            promising = top >= need and least < best_price * (1 - gap * (best_rise >= need))
        if promising and node > _MEMO_AFTER:
            # Equal rates leave the bound blind, but many plans then share a price: keep the best.
            key = (stamp * 1_000_003 + depth) * 1_000_003 + state
            rounded = int(1e7 * math.log(price + 1e-300))
            slot = ((key + 7919 * rounded) * _SCRAMBLE >> 40) & (_MEMO_SLOTS - 1)
            same = memo_keys[slot] == key and memo[slot, 0] <= price * (1 + TIE)
            if same and memo[slot, 1] >= rise - TIE * abs(rise):
                promising = False
            else:
                memo_keys[slot], memo[slot, 0], memo[slot, 1] = key, price, rise
        if promising and (fresh or depth == gates):
            # The plan that takes nothing more, and so passes none of the unsettled gates.
            for level in range(depth, gates):
                _close(tags, closed, work[1, level], 0, 1, 0)
            top, least = _relax(
                items, tags, count, work, closed, choices, rise, price, budget, need, 0.0
            )
            for level in range(depth, gates):
                _close(tags, closed, work[1, level], 0, -1, 0)
            if (top > best_rise) if need == math.inf else (top >= need and least < best_price):
                best_rise, best_price = top, least
                for level in range(choices):
                    tags[work[1, level], _BEST] = level < depth and work[2, level]
        while promising and depth < choices:
            item = work[1, depth]
            fresh = not closed[0, tags[item, _COLUMN]] and price + items[item, _PRICE] < budget
            if fresh or depth < gates:
                break
            work[2, depth] = False  # the bound has left it out already
            depth += 1
        if promising and depth < choices:
            path[0, depth], path[1, depth] = rise, price
        else:
            # Back up to the last item taken, and leave it instead.
            while True:
                depth -= 1
                if depth < 0:
                    return best_rise, best_price, True
                state = _close(tags, closed, work[1, depth], work[2, depth], -1, state)
                if work[2, depth]:
                    break
            item, rise, price, fresh = work[1, depth], path[0, depth], path[1, depth], False
        work[2, depth] = fresh
        state = _close(tags, closed, item, work[2, depth], 1, state)
        if fresh:
            rise += items[item, _RISE]
            price += items[item, _PRICE]
        depth += 1
    return best_rise, best_price, False


@inner
def _close(tags: Array, closed: Array, item: int, taken: int, change: int, state: int) -> int:
    """Apply or undo what a decision rules out. `state` is a hash of all that is ruled out."""
    column = tags[item, _COLUMN]
    if tags[item, _KIND] != (_JUMP if taken else _GATE) or not closed[1, column]:
        return state
    closed[0, column] += change
    mixed = (column + 1) * _SCRAMBLE
    return int(state + change * (mixed ^ (mixed >> 29)))


@inner
def _write_plan(
    items: Array,
    tags: Array,
    count: int,
    work: Array,
    closed: Array,
    terms: Array,
    offsets: Array,
    after: Array,
    place: int,
    budget: float,
    aim: float,
) -> None:
    for item in range(count):
        closed[0, tags[item, _COLUMN]] = 0
    rise = price = 0.0
    for item in range(count):
        kind, column, taken = tags[item, _KIND], tags[item, _COLUMN], tags[item, _BEST]
        _close(tags, closed, item, taken, 1, 0)
        if taken:
            rise += items[item, _RISE]
            price += items[item, _PRICE]
            after[column, place] = items[item, _VALUE] + (
                after[column, place] if kind == _STEP else 0
            )
    for rank in range(count):
        item = work[0, rank]
        column, rate = tags[item, _COLUMN], items[item, _RATE]
        if tags[item, _KIND] == _SLIDE and not closed[0, column] and rise < aim:
            amount = min(items[item, _RISE], aim - rise)
            if rate > 0:
                amount = max(min(amount, (budget - price) / rate), 0.0)
                price += rate * amount
            rise = aim if amount == aim - rise else rise + amount
            if amount == items[item, _RISE]:
                after[column, place] = items[item, _VALUE]
            else:
                after[column, place] += amount / terms[offsets[column]]
