"""A column's prices as a row of numbers, its rule, and all that a change of one cell costs.

Searches and learners ask these functions, inside kernels or out. `rules` has shape (columns,
FIELDS). A category is stored as its code, and listed at `claim_prices[offsets[column] + code]`.

Where a price depends on the row's own category, zero is listed, and a table of paths follows all
the lists. For each code it has the price from anywhere, the rank in the order (below zero if there
is none), and the span of its landings: the (rank, price) of each link's end that it leads to.
"""

import math
from typing import TypeVar

import numpy as np

from gameproof._util.compiled import inner, kernel
from gameproof.data.table import Array
from gameproof.threat.formulas.intervals import Interval

Numbers = TypeVar("Numbers", float, Array)

# Scores or prices this close, relative to their size, are equal: the gap is rounding.
TIE = 1e-12

# Fields of a column's rule. A price is infinite where the move is impossible. START is where a
# move from an empty numeric cell begins (NaN if it stays); for categories, the code that stays.
# FACTOR multiplies the prices of categories, which all rows share. FEE is added to any change.
# PATHS is where the table of paths begins, or zero. With an order, UP to HIGH apply to ranks.
UP, DOWN, LOW, HIGH, INTEGER, START, BLANK, CATEGORICAL, FACTOR, FEE, PATHS = FIELDS = range(11)


@inner
def apply_row_rules(rules: Array, bounded: Array, row_rules: Array, row: int) -> None:
    """Write `row_rules[row]` into `rules`, at the pairs of column and field in `bounded`."""
    for place in range(len(bounded)):
        rules[bounded[place, 0], bounded[place, 1]] = row_rules[row, place]


@inner
def start_of(rule: Array, cell: float) -> float:
    """Where a move from a numeric cell begins. NaN for an empty one that stays."""
    return float(rule[START]) if math.isnan(cell) else cell


@inner
def heading(rule: Array, upward: bool) -> tuple[float, float, float]:
    """The sign that turns a direction into up, its price per unit, and its bound after turning."""
    return (1.0, rule[UP], rule[HIGH]) if upward else (-1.0, rule[DOWN], -rule[LOW])


@inner
def claim_price(rule: Array, listed: float) -> float:
    """Of changing to a category with this entry in `claim_prices`."""
    return listed * rule[FACTOR] + rule[FEE] if listed < math.inf else listed


@inner
def path_price(rule: Array, claim_prices: Array, listed: float, old: int, new: int) -> float:
    """What counts in place of the code `new`'s `listed` price for a row that holds `old`."""
    if listed or not rule[PATHS]:
        return listed
    table = int(rule[PATHS])
    own, goal = table + 4 * old, claim_prices[table + 4 * new + 1]
    price = min(claim_prices[table + 4 * new], _steps_price(rule, claim_prices[own + 1], goal))
    first, stop = table + int(claim_prices[own + 2]), table + int(claim_prices[own + 3])
    low, high = first, stop
    while low < high:
        middle = low + (high - low) // 4 * 2
        low, high = (middle + 2, high) if claim_prices[middle] < goal else (low, middle)
    # Steps from any landing pass the nearest one on their side of the goal.
    for at in range(max(low - 2, first), min(low + 2, stop), 2):
        price = min(price, claim_prices[at + 1] + _steps_price(rule, claim_prices[at], goal))
    return float(price)


@inner
def _steps_price(rule: Array, start: float, goal: float) -> float:
    """Of walking along the order from one rank to another."""
    if start == goal:
        return 0.0
    if min(start, goal) < 0 or goal > max(start, rule[HIGH]) or goal < min(start, rule[LOW]):
        return math.inf
    return float(rule[UP if goal > start else DOWN] * abs(goal - start))


@inner
def reprice_offers(rule: Array, claim_prices: Array, at: int, cell: float, offers: Array) -> None:
    """Give a column's `offers`, (code, price) by rising score, the prices from this cell.

    One that is no cheaper than a better one becomes impossible. The column's list begins `at`.
    """
    cheapest = math.inf
    for offer in range(len(offers) - 1, -1, -1):
        code = int(offers[offer, 0])
        price = path_price(rule, claim_prices, claim_prices[at + code], int(cell), code)
        offers[offer, 1] = price if price < cheapest else math.inf
        cheapest = min(cheapest, price)


@kernel()
def path_prices(rule: Array, claim_prices: Array, at: int, old: int, codes: Array) -> Array:
    """`path_price` for each of `codes`, in the column whose list begins `at`."""
    prices = np.empty(len(codes))
    for place, code in enumerate(codes):
        prices[place] = path_price(rule, claim_prices, claim_prices[at + code], old, code)
    return prices


@inner
def number_price(rule: Array, old: float, new: float) -> float:
    """Of changing a numeric cell, which may be empty before or after. Infinite if not allowed."""
    if old == new or (math.isnan(old) and math.isnan(new)):
        return 0.0
    if math.isnan(new):
        return float(rule[FEE] + rule[BLANK])
    start = start_of(rule, old)
    if math.isnan(start) or new > max(start, rule[HIGH]) or new < min(start, rule[LOW]):
        return math.inf
    slide = 0.0 if new == start else rule[UP if new > start else DOWN] * abs(new - start)
    return float(rule[FEE] + slide)


@inner
def price_of(
    rules: Array, offsets: Array, claim_prices: Array, column: int, old: float, new: float
) -> float:
    """Of changing any cell. Infinite if not allowed."""
    rule = rules[column]
    if not rule[CATEGORICAL]:
        return number_price(rule, old, new)
    if old == new or old == rule[START]:
        return 0.0 if old == new else math.inf
    listed = claim_prices[offsets[column] + int(new)]
    return claim_price(rule, path_price(rule, claim_prices, listed, int(old), int(new)))


@inner
def farthest(
    rule: Array, start: Numbers, upward: bool, spend: Numbers, free_step: float = math.inf
) -> Numbers:
    """Where a number ends if this much is spent on it. A direction at price 0 goes `free_step`.

    `rule` may have the shape (fields, rows), for rows with rules of their own.
    """
    sign, unit_price, bound = heading(rule, upward)
    step = np.fmax((spend - rule[FEE]) / unit_price, 0.0)
    step = np.minimum(step, np.fmax(free_step, unit_price / 0.0))  # NaN if it is free
    end: Numbers = np.minimum(sign * start + step, np.maximum(sign * start, bound))
    if np.any(rule[INTEGER]):
        end = np.maximum(np.floor(end), sign * start)
    return sign * end


def reach(rule: Array, cells: Array, budgets: Array) -> Interval:
    """All that each numeric cell can become for less than its budget. Both have shape (rows,).

    `rule` is as in `farthest`.
    """
    is_empty = np.isnan(cells)
    start = np.where(is_empty & (rule[FEE] < budgets), rule[START], cells)
    with np.errstate(divide="ignore", invalid="ignore"):
        low, high = (farthest(rule, start, up, budgets * (1 - TIE)) for up in (False, True))
    return Interval(low, high, is_empty | (rule[FEE] + rule[BLANK] < budgets))


@kernel(_nrt=False)
def price_changes(
    rules: Array,
    offsets: Array,
    claim_prices: Array,
    bounded: Array,
    row_rules: Array,
    is_float32: Array,
    cells: Array,
    rows: Array,
    after: Array,
    column: int,
    places: Array,
    values: Array,
    prices: Array,
) -> int:
    """List the `places` among `rows` where a column changes, its cells as stored, and prices.

    Returns how many there are. It overwrites the column's `rules` with those of single rows.
    """
    count = 0
    for place in range(len(rows)):
        old, new = cells[column, rows[place]], after[place]
        if old == new:
            continue
        for entry in range(len(bounded)):
            if bounded[entry, 0] == column:
                rules[column, bounded[entry, 1]] = row_rules[rows[place], entry]
        if not rules[column, CATEGORICAL]:
            new = _stored(rules[column], old, new, is_float32[column])
        if old != new and not (math.isnan(old) and math.isnan(new)):
            places[count], values[count] = place, new
            prices[count] = price_of(rules, offsets, claim_prices, column, old, new)
            count += 1
    return count


@inner
def _stored(rule: Array, old: float, new: float, is_float32: bool) -> float:
    """Round to the column's precision, without passing a bound that the move stopped at."""
    start = start_of(rule, old)
    low, high = np.fmin(rule[LOW], start), np.fmax(rule[HIGH], start)
    new = low if new < low else high if new > high else new
    if not is_float32:
        return new
    stored = np.float32(new)
    if stored > high or stored < low:
        stored = np.nextafter(stored, np.float32(-np.inf if stored > high else np.inf))
    return float(stored)
