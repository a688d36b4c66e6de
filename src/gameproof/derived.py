"""Columns that are computed from two others, and so change when those do."""

import re
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gameproof.errors import InputError
from gameproof.table import Array, Table

_OPERATIONS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
_SAMPLE, _FEWEST_ROWS = 500, 8
_MOST_PAIRS = 2_000_000


@dataclass(frozen=True)
class Formula:
    left: Hashable
    sign: str
    right: Hashable

    @classmethod
    def parse(cls, name: str, text: str) -> "Formula":
        """Spaces around the sign set it apart from one inside a column's name."""
        for pattern in (r"\s+([-+*/])\s+", r"([-+*/])"):
            if len(parts := re.split(pattern, text.strip())) == 3 and parts[0] and parts[2]:
                return cls(parts[0].strip(), parts[1], parts[2].strip())
        raise InputError(
            f"The formula of {name!r} must be two columns around one of + - * /, such as "
            f'"Debt / Income", not {text!r:.60}.'
        )

    def __str__(self) -> str:
        return f"{self.left} {self.sign} {self.right}"

    def value(self, left: Array, right: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(_OPERATIONS[self.sign](left, right))

    def span(self, left: Array, right: Array) -> Array:
        """Lowest, highest and whether it can be empty, from the same for each input."""
        ends, empty = right[:2], np.maximum(left[2], right[2])
        crosses = np.zeros(len(empty), bool)
        if self.sign == "/":
            crosses = (right[0] < 0) & (right[1] > 0)
            empty = np.maximum(empty, (right[0] <= 0) & (right[1] >= 0))
            ends = np.where(ends == 0, [[1e-300], [-1e-300]], ends)
        corners = self.value(np.clip(left[:2, None], -1e150, 1e150), np.clip(ends, -1e150, 1e150))
        low, high = corners.min(axis=(0, 1)), corners.max(axis=(0, 1))
        return np.array([np.where(crosses, -np.inf, low), np.where(crosses, np.inf, high), empty])


def affected(
    formulas: Mapping[Any, Formula], changeable: Collection[Hashable]
) -> dict[Any, Formula]:
    """The formulas that a change can reach, each after those that it reads."""
    found: dict[Any, Formula] = {}
    waiting = dict(formulas)
    while waiting:
        ready = [n for n, f in waiting.items() if f.left not in waiting and f.right not in waiting]
        if not ready:
            raise InputError(f"The derived column {next(iter(waiting))!r} depends on itself.")
        for name in ready:
            formula = waiting.pop(name)
            if any(c in changeable or c in found for c in (formula.left, formula.right)):
                found[name] = formula
    return found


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
    first = numeric.get_indexer(inputs)
    pairs = np.indices((len(first), len(numeric))).reshape(2, -1)
    pairs[0] = first[pairs[0]]
    pairs = np.unique(np.hstack([pairs, pairs[::-1]]), axis=1)
    pairs = pairs[:, pairs[0] != pairs[1]]
    found = []
    for result in numeric.get_indexer(results):
        for sign in _OPERATIONS:
            others = pairs[
                :, (pairs != result).all(axis=0) & ((pairs[0] < pairs[1]) | (sign in "-/"))
            ]
            for left, right in _matches(cells, result, Formula(0, sign, 1), others):
                found.append((numeric[result], Formula(numeric[left], sign, numeric[right])))
    return found


def rounding_unit(values: Array) -> float:
    """The last decimal place that these numbers use, if they look rounded."""
    values = values[np.isfinite(values)]
    places = (p for p in range(7) if np.allclose(values.round(p), values, 1e-7, 0))
    return float(10.0 ** -next(places, 12))


def _matches(cells: Array, result: int, formula: Formula, pairs: Array) -> list[tuple[int, int]]:
    """The pairs of columns from which the formula gives the result, in nearly all rows."""
    wanted = cells[:, result]
    rows = np.flatnonzero(np.isfinite(wanted) & (wanted != 0))
    if len(rows) < _FEWEST_ROWS or len(np.unique(wanted[rows])) < 4:
        return []
    slack = 1.01 * rounding_unit(wanted[rows]) + 2e-6 * np.abs(wanted)
    misses = np.zeros(pairs.shape[1], int)
    for row in rows[:_FEWEST_ROWS]:  # a few rows rule out nearly every pair
        misses += np.abs(formula.value(*cells[row, pairs]) - wanted[row]) > slack[row]
        pairs, misses = pairs[:, misses < 2], misses[misses < 2]
    matches = []
    for left, right in pairs.T:
        values = formula.value(cells[:, left], cells[:, right])
        known = np.isfinite(values) & np.isfinite(wanted)
        # Rounding stays within half a unit either way, and cutting off within one unit one way.
        errors = (values - wanted) / slack
        fits = max(
            (known & (np.abs(errors - shift) <= 0.5) for shift in (0, 0.495, -0.495)), key=np.sum
        )
        # A copy of one column also matches, beside another that is mostly 0 or 1.
        telling = (
            fits & (wanted != 0) & (np.abs(cells[:, [left, right]].T - wanted) > slack).all(axis=0)
        )
        if telling.sum() >= _FEWEST_ROWS and fits.sum() >= 0.9 * known.sum():
            matches.append((left, right))
    return matches
