"""Each row's limits on its moves, as training sees them."""

from collections.abc import Hashable, Mapping

import numpy as np

from gameproof.data.table import Array, Table
from gameproof.search.knots import bisect
from gameproof.search.row_rules import RowRules, stated_bounds
from gameproof.threat.constraints import stated_constraints
from gameproof.threat.costs.by_row import row_values
from gameproof.threat.costs.column import Prices
from gameproof.threat.formulas.formula import Formula
from gameproof.threat.formulas.intervals import Interval, is_true
from gameproof.threat.threat import Threat

_FAR = np.finfo(np.float64).max


def training_bounds(prices: Prices, table: Table, threat: Threat) -> dict[Hashable, RowRules]:
    """The bounds that `prices` state, and those that follow from the threat's constraints.

    A number stops where a constraint fails whatever else the row can afford. Training does not
    see what such a move forces in other columns, so its cheaters are a little too strong.
    """
    bounds = stated_bounds(prices, table)
    constraints = stated_constraints(table, threat)
    if not constraints.formulas:
        return bounds
    cells, gains = constraints.cells(table), threat.gains(table)
    reach = cells | dict.fromkeys(threat.derived or (), Interval.anything(len(table)))
    for name in prices.keys() & cells:
        reach[name] = prices[name].reach(
            cells[name].low, gains, row_values(name, prices[name], table)
        )
    for formula, is_kept in zip(constraints.formulas, constraints.holding(table), strict=True):
        for name in formula.inputs:
            if name not in prices or not prices[name].slides or not table.is_numeric(name):
                continue
            own, start = bounds.get(name, RowRules()), np.where(is_kept, cells[name].low, np.nan)
            low, high = (_last_open(formula, name, reach, start, sign) for sign in (-1, 1))
            bounds[name] = own._replace(
                low=low if own.low is None else np.fmax(low, own.low),
                high=high if own.high is None else np.fmin(high, own.high),
            )
    return bounds


def _last_open(
    formula: Formula, name: Hashable, reach: Mapping[Hashable, Interval], start: Array, sign: int
) -> Array:
    """How far each row's number can go from `start`, up or down by `sign`, and keep the formula."""

    def fails(rows: Array, beyond: Array) -> Array:
        """Whether it does from each of these values on. They are turned so that up is the way."""
        ends = np.broadcast_arrays(sign * beyond, sign * end[rows, None])[::sign]
        inputs = {key: reach[key].take(rows[:, None]) for key in formula.inputs}
        inputs[name] = Interval(ends[0], ends[1], np.zeros(beyond.shape, bool))
        return np.asarray(is_true(formula.interval(inputs)).high == 0)

    end, last = np.minimum(sign * reach[name][sign > 0], _FAR), np.full(len(start), np.inf)
    rows = np.flatnonzero(sign * start < end)
    rows = rows[fails(rows, end[rows, None])[:, 0]]
    first = bisect(sign * start[rows], end[rows], lambda values: fails(rows, values))
    last[rows] = np.nextafter(first, -np.inf)
    return np.asarray(sign * last)
