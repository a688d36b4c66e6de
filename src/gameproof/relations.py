"""Notice columns that are the sum, difference, product or ratio of two others."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from gameproof.derived import OPERATIONS, Formula
from gameproof.table import Array, Table

_SAMPLE, _FEWEST_ROWS = 500, 8
_MOST_PAIRS = 2_000_000


def find_derived(table: Table) -> dict[Hashable, str]:
    """The formula of each column that is the sum, difference, product or ratio of two before it."""
    found: dict[Hashable, str] = {}
    place = {name: position for position, name in enumerate(table.names)}
    for name, formula in relations(table, table.names, table.names):
        if max(place[formula.left], place[formula.right]) < place[name]:
            found.setdefault(name, str(formula))
    return found


def relations(table: Table, results: pd.Index, inputs: pd.Index) -> list[tuple[Hashable, Formula]]:
    """Every way in which one of `results` is computed from one of `inputs` and any other column.

    A result may have been rounded or cut off. Very wide or sparse tables are not searched.
    """
    numeric = table.numeric(table.names)
    results, inputs = numeric[numeric.isin(results)], numeric[numeric.isin(inputs)]
    if table.is_sparse or not len(results) or not 0 < len(inputs) * len(numeric) <= _MOST_PAIRS:
        return []
    rows = np.random.default_rng(0).choice(len(table), min(len(table), _SAMPLE), replace=False)
    cells = table.take(np.sort(rows)).dense(numeric).astype(np.float64)
    # Rows with many usable cells come first, so that most results are tried on the same two.
    cells = cells[np.argsort(-(np.isfinite(cells) & (cells != 0)).sum(axis=1), kind="stable")]
    pairs = _pairs(numeric.get_indexer(inputs), len(numeric))
    slacks = {result: _slack(cells[:, result]) for result in numeric.get_indexer(results)}
    found = []
    for rank, sign in enumerate(OPERATIONS):
        ordered = pairs if sign in "-/" else pairs[:, pairs[0] < pairs[1]]
        search = _PairSearch(cells, Formula(0, sign, 1), ordered)
        for place, (result, slack) in enumerate(slacks.items()):
            for left, right in () if slack is None else search.matches(result, slack):
                found.append((place, rank, left, right, result, sign))
    return [
        (numeric[result], Formula(numeric[left], sign, numeric[right]))
        for *_, left, right, result, sign in sorted(found)
    ]


def rounding_unit(values: Array) -> float:
    """The last decimal place that these numbers use, if they look rounded."""
    values = values[np.isfinite(values)]
    places = (p for p in range(7) if (abs(values.round(p) - values) <= 1e-7 * abs(values)).all())
    return float(10.0 ** -next(places, 12))


def _pairs(inputs: Array, width: int) -> Array:
    """Each ordered pair of two columns, of which at least one is among `inputs`."""
    left, right = np.repeat(inputs, width), np.tile(np.arange(width), len(inputs))
    outside = ~np.isin(right, inputs)
    pairs = np.array([np.append(left, right[outside]), np.append(right, left[outside])], np.int32)
    return np.asarray(pairs[:, pairs[0] != pairs[1]])


def _slack(wanted: Array) -> Array | None:
    """How far rounding may have moved each cell, or None if the column is too plain to tell."""
    usable = wanted[np.isfinite(wanted) & (wanted != 0)]
    if len(usable) < _FEWEST_ROWS or len(np.unique(usable)) < 4:
        return None
    return np.asarray(1.01 * rounding_unit(usable) + 2e-6 * np.abs(wanted))


class _PairSearch:
    """Finds the pairs of columns from which one formula gives a result, in nearly all rows."""

    def __init__(self, cells: Array, formula: Formula, pairs: Array) -> None:
        self.cells, self.formula, self.pairs = cells, formula, pairs
        self._sorted: dict[int, tuple[Array, Array]] = {}

    def matches(self, result: int, slack: Array) -> list[tuple[int, int]]:
        cells, wanted = self.cells, self.cells[:, result]
        rows = np.flatnonzero(np.isfinite(wanted) & (wanted != 0))[: 4 * _FEWEST_ROWS]
        # A pair may miss in one of the first rows, so it hits in one of the first two.
        hits = np.zeros(self.pairs.shape[1], bool)
        for row in rows[:2]:
            hits[self._near(row, wanted[row], slack[row])] = True
        left, right = self.pairs.take(np.flatnonzero(hits), axis=1)
        misses = np.where((left == result) | (right == result), len(rows), 0)
        for tried, row in enumerate(rows):
            alive = np.flatnonzero(misses <= max(1, tried // 4 - 1))
            if not len(alive):
                return []
            left, right, misses = left[alive], right[alive], misses[alive]
            values = self.formula.value(cells[row].take(left), cells[row].take(right))
            misses += np.abs(values - wanted[row]) > slack[row]
        return [
            (a, b)
            for a, b in zip(left.tolist(), right.tolist(), strict=True)
            if self._fits(a, b, wanted, slack)
        ]

    def _near(self, row: int, wanted: float, slack: float) -> Array:
        """The pairs that give about this value in a row, or none at all."""
        if row not in self._sorted:
            values = self.formula.value(*self.cells[row, self.pairs])
            order = np.argsort(values).astype(np.int32)
            self._sorted = dict([*self._sorted.items()][-3:]) | {row: (values[order], order)}
        values, order = self._sorted[row]
        low, high, empty = values.searchsorted([wanted - slack, wanted + slack, np.nan])
        return np.append(order[low:high], order[empty:])

    def _fits(self, left: int, right: int, wanted: Array, slack: Array) -> bool:
        inputs = self.cells[:, [left, right]].T
        values = self.formula.value(*inputs)
        known = np.isfinite(values) & np.isfinite(wanted)
        # Rounding stays within half a unit either way, and cutting off within one unit one way.
        errors = np.subtract(values, wanted, np.zeros(len(wanted)), where=known) / slack
        fits = max(
            (known & (np.abs(errors - shift) <= 0.5) for shift in (0, 0.495, -0.495)), key=np.sum
        )
        # A copy of one column also matches, beside another that is mostly 0 or 1.
        telling = fits & (wanted != 0) & (np.abs(inputs - wanted) > slack).all(axis=0)
        return bool(telling.sum() >= _FEWEST_ROWS and fits.sum() >= 0.9 * known.sum())
