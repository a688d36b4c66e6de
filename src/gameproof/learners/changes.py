"""Weighted sums of the rows' best moves under per-column prices: the gradient of their reach."""

import math

import numpy as np

from gameproof._util.compiled import kernel
from gameproof.data.table import Array
from gameproof.threat.costs.rules import CATEGORICAL, heading


def sum_changes(
    cells: Array, rules: Array, offsets: Array, start: int, after: Array, weights: Array
) -> Array:
    """The weighted sum of the rows' changes, as one number per term."""
    _add_changes(cells, rules, offsets, start, after, weights, total := np.zeros(offsets[-1]))
    return total


@kernel(_nrt=False)
def _add_changes(
    cells: Array,
    rules: Array,
    offsets: Array,
    start: int,
    after: Array,
    weights: Array,
    total: Array,
) -> None:
    for column in range(len(rules)):
        for place in range(len(weights)):
            old, new = cells[column, start + place], after[column, place]
            if old == new:
                continue
            for cell, weight in ((new, weights[place]), (old, -weights[place])):
                if rules[column, CATEGORICAL]:
                    total[offsets[column] + int(cell)] += weight
                elif math.isnan(cell):
                    total[offsets[column] + 1] += weight
                else:
                    total[offsets[column]] += weight * cell


@kernel(fastmath={"reassoc", "contract", "nsz"})
def slide_rows(
    cells: Array,
    rules: Array,
    slopes: Array,
    order: Array,
    start: int,
    budgets: Array,
    weights: Array,
) -> tuple[Array, Array]:
    """The highest rises and their weighted changes by column, where every item is a slide.

    All rows then buy in the same `order`, so this runs down columns and is many times faster.
    """
    rises = np.zeros(len(budgets))
    changes = np.zeros(len(rules))
    for first in range(0, len(budgets), 256):
        last = min(first + 256, len(budgets))
        left, rise, weight = budgets[first:last].copy(), rises[first:last], weights[first:last]
        for column in order:
            sign, unit_price, bound = heading(rules[column], slopes[column] > 0)
            per_price = 1 / unit_price if unit_price > 0 else math.inf
            slope, values = abs(slopes[column]), cells[column, start + first : start + last]
            change = unspent = 0.0
            for row in range(len(left)):
                room, most = bound - sign * values[row], left[row] * per_price
                room = room if room > 0 else 0.0  # also for an empty cell
                step = room if room < most else most
                step = step if left[row] > 0 else 0.0
                left[row] = left[row] - step * unit_price if room < most else 0.0
                rise[row] += slope * step
                change += weight[row] * step
                unspent += left[row]
            changes[column] += sign * change
            if unspent <= 0:
                break
    return rises, changes
