"""Codes that mean "no record", such as -7. They are empty cells, and not amounts.

A numeric column then has several *kinds* of empty cell. Searches hold each as NaN, which is how it
is priced, and keep the number of its kind in that NaN's spare bits.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from gameproof._util.compiled import inner
from gameproof.data.edits import Edit
from gameproof.data.table import Array, Table

EmptyCodes: TypeAlias = Mapping[Hashable, Sequence[float]]

MOST_CODES = 100
_NAN, _KIND = 0x7FF8 << 48, 0xFF


def marked(kinds: Array) -> Array:
    """An empty cell of each of these kinds."""
    return np.asarray(kinds.astype(np.int64) | _NAN).view(np.float64)


def kinds_of(cells: Array, count: int) -> Array:
    """The kind of each empty cell in a column that has `count` kinds."""
    return np.asarray(np.minimum(cells.view(np.int64) & _KIND, count - 1))


@inner
def empty_cell(kind: int) -> float:
    """As `marked`, in a kernel."""
    return float(np.int64(kind | _NAN).view(np.float64))


@inner
def kind_of(cell: float, offsets: Array, column: int) -> int:
    """As `kinds_of`, in a kernel. `offsets` are the action set's."""
    return min(int(np.float64(cell).view(np.int64) & _KIND), kind_count(offsets, column) - 1)


@inner
def kind_count(offsets: Array, column: int) -> int:
    return int(offsets[column + 1] - offsets[column] - 1)


@inner
def empty_term(terms: Array, offsets: Array, column: int, cell: float) -> float:
    """The score of this cell if it is empty, and else the best that emptying it gives."""
    first = offsets[column] + 1
    if math.isnan(cell):
        return float(terms[first + kind_of(cell, offsets, column)])
    best = terms[first]
    for term in range(first + 1, offsets[column + 1]):
        best = max(best, terms[term])
    return float(best)


def as_stored(codes: Sequence[float], table: Table, name: Hashable) -> Array:
    """The codes, rounded as the column would hold them."""
    with np.errstate(over="ignore"):
        return np.array(codes, table.float_type(name)).astype(np.float64)


def without_codes(table: Table, codes: EmptyCodes) -> Table:
    """The same rows with NaN for each code. Columns that the table lacks are passed over."""
    edits = []
    for name in (name for name in codes if name in table.names):
        rows = np.flatnonzero(np.isin(table.numbers(name), as_stored(codes[name], table, name)))
        if len(rows):
            edits.append(Edit(name, rows, np.full(len(rows), np.nan)))
    return table.edited(edits).with_context(table.context) if edits else table


def past_codes(
    amounts: Array, codes: Array, upward: Array | bool, is_whole: bool, precision: type[np.floating]
) -> Array:
    """Each amount that would be stored as a code goes on to the next number that is none."""
    with np.errstate(over="ignore"):
        while (is_code := np.isin(stored := amounts.astype(precision), codes)).any():
            beyond = np.nextafter(stored, np.where(upward, np.inf, -np.inf).astype(precision))
            if is_whole:
                beyond = np.where(upward, np.ceil(beyond), np.floor(beyond))
            amounts = np.where(is_code, beyond, amounts)
    return amounts
