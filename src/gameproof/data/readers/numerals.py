"""Read text cells as numbers, whichever way the file writes them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gameproof._util.errors import ROW, InputError

# What programs write for an empty cell. Among numbers, more words can mean nothing else.
EMPTY_WORDS = ("NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "\\N")
_EMPTY_NUMBER = pa.array(sorted({word.lower() for word in EMPTY_WORDS} | {"none", "?", "-", "."}))

_SPACERS = r"'\x{2019}\pZ"
_OTHER = {".": ",", ",": "."}
_WRITTEN = {
    mark: rf"(?i)^[-+\x{{2212}}]?((\d+|[1-9]\d{{0,2}}([{other}{_SPACERS}]\d{{3}})+)([{mark}]\d*)?"
    rf"|[{mark}]\d+)(e[-+]?\d+)?$|^([-+]?inf(inity)?|true|false)$"
    for mark, other in _OTHER.items()
}
_IN_DOUBT = (
    ", where the mark could be for thousands or for decimals. Save the file with commas between "
    "the cells, and numbers such as 1234.5."
)

# A column's decimal mark, and the cell that shows it.
Mark: TypeAlias = tuple[str, str]


@dataclass
class Numbers:
    """Reads one column, a chunk at a time, as it would read it whole.

    `find_mark` may read the whole file, so it is called only at a cell that needs it. 1.200 is in
    doubt only in a `continental` file, which has semicolons or decimal commas.
    """

    name: str
    continental: bool
    find_mark: Callable[[], Mark | None]
    remedy: str
    mark: Mark | None = None

    def __call__(self, cells: pa.ChunkedArray) -> pd.Series:
        if (numbers := self._plain(cells)) is None:
            cells = without_empty_words(cells)
            if is_all_flags(cells):
                return as_flags(cells.cast(pa.bool_()))
            numbers = self._plain(cells)
        values = (self._marked(cells) if numbers is None else numbers).to_numpy()
        whole = np.array_equal(values, np.rint(values)) and np.abs(values).max(initial=0) < 2**53
        return pd.Series(values.astype(np.int64) if whole else values, copy=False)

    def _plain(self, cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
        in_doubt = self.continental or (self.mark is not None and self.mark[0] == ",")
        return None if in_doubt and has_any(cells, ".") else floats(cells)

    def _marked(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        def refuse(wrong: pa.ChunkedArray, before: str, after: str) -> None:
            if (row := pc.index(wrong, True).as_py()) >= 0:
                cell = f"{cells[row].as_py()[:40]!r} in row {ROW}"
                message = f"Column {self.name!r} {before} {cell}{after}"
                raise InputError(message, row=row, column=self.name)

        if self.mark is None and has_any(cells, ",."):
            self.mark = self.find_mark()
        mark, shown_by = self.mark or (".", "")
        if not has_any(cells, _OTHER[mark] if self.mark else ",."):
            numbers = floats(pc.replace_substring(cells, mark, "."))
            if numbers is not None:
                return numbers
        refuse(pc.invert(are_numbers(cells)), "should hold numbers, but has", f". {self.remedy}")
        if self.mark is None:
            refuse(pc.match_substring_regex(cells, "[.,]"), "holds", _IN_DOUBT)
        two_ways = f"writes decimals in two ways: {shown_by[:40]!r}, and"
        refuse(pc.invert(_fits(cells, mark)), two_ways, ". Write them all like 1234.5.")
        cells = pc.ascii_lower(pc.replace_substring_regex(cells, f"[{_OTHER[mark]}{_SPACERS}]", ""))
        for old, new in {mark: ".", "\N{MINUS SIGN}": "-", "true": "1", "false": "0"}.items():
            cells = pc.replace_substring(cells, old, new)
        return cells.cast(pa.float64())


def shown_mark(cells: pa.ChunkedArray, continental: bool) -> Mark | None:
    """The decimal mark of the first cell that can be read in only one way. 1,200 shows nothing."""
    for part in (cells[:100], cells[100:]):
        point, comma = _fits(part, "."), _fits(part, ",")
        if not continental:  # 1.200 is how every program writes 1.2 to three places
            comma = pc.and_not(comma, pc.and_(point, pc.match_substring(part, ".")))
        if (row := pc.index(pc.xor(point, comma), True).as_py()) >= 0:
            return "." if point[row].as_py() else ",", part[row].as_py()
    return None


def as_flags(cells: pa.ChunkedArray) -> pd.Series:
    """Booleans with empty cells would otherwise become objects."""
    return cells.to_pandas(types_mapper=lambda _: pd.BooleanDtype() if cells.null_count else None)


def are_numbers(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.or_(_fits(cells, "."), _fits(cells, ","))


def is_all_flags(cells: pa.ChunkedArray) -> bool:
    return cells.null_count < len(cells) and all(
        pc.all(pc.match_substring_regex(part, "(?i)^(true|false)$"), min_count=0).as_py()
        for part in (cells[:100], cells)
    )


def floats(cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
    try:
        cells[:100].cast(pa.float64())  # Arrow is slow to give up on a long column
        return cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def without_empty_words(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(pc.is_in(pc.ascii_lower(cells), _EMPTY_NUMBER), None, cells)


def _fits(cells: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    return pc.match_substring_regex(cells, _WRITTEN[mark])


def has_any(cells: pa.ChunkedArray, marks: str) -> bool:
    return any(pc.any(pc.match_substring(cells, mark)).as_py() for mark in marks)
