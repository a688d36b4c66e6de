"""A column's prices as a row of numbers, and what they charge for changing a cell.

A category is stored as its code, and its price is `claim_prices[offsets[column] + code]`.
"""

import math

import numpy as np

from gameproof._util.compiled import inner, kernel
from gameproof.data.table import Array

# Scores or prices this close, relative to their size, are equal: the gap is rounding.
TIE = 1e-12

# Fields of a column's rule. A price is infinite where the move is impossible. START is where a
# move from an empty numeric cell begins (NaN if it stays); for categories, the code that stays.
# FACTOR multiplies the prices of categories, which all rows share.
UP, DOWN, LOW, HIGH, INTEGER, START, BLANK, CATEGORICAL, FACTOR = FIELDS = range(9)


@inner
def apply_row_rules(rules: Array, bounded: Array, row_rules: Array, row: int) -> None:
    """Overwrite the rules of the `bounded` columns with those of one row."""
    for place in range(len(bounded)):
        for field in range(rules.shape[1]):
            rules[bounded[place], field] = row_rules[row, place, field]


@inner
def claim_price(
    rules: Array, offsets: Array, claim_prices: Array, column: int, code: float
) -> float:
    """Of changing to the category `code`. Infinite if it cannot be claimed."""
    price = float(claim_prices[offsets[column] + int(code)])
    return price * rules[column, FACTOR] if price < math.inf else price


@inner
def price_of(
    rules: Array, offsets: Array, claim_prices: Array, column: int, old: float, new: float
) -> float:
    """Infinite for a change that the rules do not allow."""
    if old == new or (math.isnan(old) and math.isnan(new)):
        return 0.0
    rule = rules[column]
    if rule[CATEGORICAL]:
        return (
            math.inf
            if old == rule[START]
            else claim_price(rules, offsets, claim_prices, column, new)
        )
    if math.isnan(new):
        return float(rule[BLANK])
    start = rule[START] if math.isnan(old) else old
    if math.isnan(start) or new > max(start, rule[HIGH]) or new < min(start, rule[LOW]):
        return math.inf
    return 0.0 if new == start else float(rule[UP if new > start else DOWN] * abs(new - start))


@kernel()
def priced_changes(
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
) -> tuple[Array, Array, Array]:
    """The places among `rows` where a column changes, its cells as they are stored, and prices."""
    places, values, prices = np.empty(len(rows), np.int64), np.empty(len(rows)), np.empty(len(rows))
    count, varies = 0, column in bounded
    if varies:
        rules = rules.copy()
    for place in range(len(rows)):
        old, new = cells[column, rows[place]], after[place]
        if old != new and varies:
            apply_row_rules(rules, bounded, row_rules, rows[place])
        if old != new and not rules[column, CATEGORICAL]:
            new = _stored(rules[column], old, new, is_float32[column])
        if old != new and not (math.isnan(old) and math.isnan(new)):
            places[count], values[count] = place, new
            prices[count] = price_of(rules, offsets, claim_prices, column, old, new)
            count += 1
    return places[:count].copy(), values[:count].copy(), prices[:count].copy()


@inner
def _stored(rule: Array, old: float, new: float, is_float32: bool) -> float:
    """Round to the column's precision, without passing a bound that the move stopped at."""
    start = rule[START] if math.isnan(old) else old
    low, high = np.fmin(rule[LOW], start), np.fmax(rule[HIGH], start)
    new = low if new < low else high if new > high else new
    if not is_float32:
        return new
    stored = np.float32(new)
    if stored > high or stored < low:
        stored = np.nextafter(stored, np.float32(-np.inf if stored > high else np.inf))
    return float(stored)
