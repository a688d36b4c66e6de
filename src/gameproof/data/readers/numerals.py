"""Read text cells as numbers, whichever way the file writes them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gameproof.errors import InputError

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


@dataclass
class Numbers:
    """Reads one column, a chunk at a time, as it would read it whole.

    The decimal mark is that of the first cell in `column` that can be read in only one way, or
    else the one that `file_mark` finds in other columns. 1.200 is in doubt only in a `continental`
    file, which has semicolons or decimal commas.
    """

    name: str
    continental: bool
    column: Callable[[], Iterable[Any]]
    file_mark: Callable[[], str | None]
    remedy: str
    _witness: tuple[str | None, str] | None = field(default=None, init=False)

    def __call__(self, cells: pa.ChunkedArray, start: int) -> pd.Series:
        """`start` rows come before these."""
        numbers = self._plain(cells)
        if numbers is None:
            cells = without_empty_words(cells)
            if is_all_flags(cells):
                flags = pc.cast(cells, pa.bool_())
                return flags.to_pandas(types_mapper=_nullable if flags.null_count else None)
            numbers = self._plain(cells)
        values = (self._marked(cells, start) if numbers is None else numbers).to_numpy()
        whole = np.array_equal(values, np.rint(values)) and np.abs(values).max(initial=0) < 2**53
        return pd.Series(values.astype(np.int64) if whole else values, copy=False)

    def settled(self, values: pa.Array) -> "Numbers":
        """A reader for a column of these values that needs no further look at the file."""
        fixed = replace(self, column=tuple, file_mark=lambda: None)
        fixed._witness = self._decimal_mark() if _has_marks(values) else (".", "")
        return fixed

    def _plain(self, cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
        numbers = floats(cells)
        in_doubt = self.continental or (self._witness is not None and self._witness[0] == ",")
        if numbers is not None and in_doubt and has_any(cells, "."):
            return None
        return numbers

    def _marked(self, cells: pa.ChunkedArray, start: int) -> pa.ChunkedArray:
        def place(wrong: Any) -> str | None:
            row = pc.index(wrong, True).as_py()
            return None if row < 0 else f"{cells[row].as_py()[:40]!r} in row {start + row + 1:,}"

        mark, witness = self._decimal_mark() if _has_marks(cells) else (".", "")
        if mark is not None and not has_any(cells, _OTHER[mark]):
            numbers = floats(pc.replace_substring(cells, mark, "."))
            if numbers is not None:
                return numbers
        if cell := place(pc.invert(are_numbers(cells))):
            raise InputError(
                f"Column {self.name!r} should hold numbers, but has {cell}. {self.remedy}"
            )
        if mark is None:
            raise InputError(
                f"Column {self.name!r} holds {place(pc.match_substring_regex(cells, '[.,]'))}, "
                "where the mark could be for thousands or for decimals. Save the file with commas "
                "between the cells, and numbers such as 1234.5."
            )
        if cell := place(pc.invert(_fits(cells, mark))):
            raise InputError(
                f"Column {self.name!r} writes decimals in two ways: {witness[:40]!r}, and {cell}. "
                "Write them all like 1234.5."
            )
        cells = pc.replace_substring_regex(cells, f"[{_OTHER[mark]}{_SPACERS}]", "")
        cells = pc.ascii_lower(cells)
        for old, new in {mark: ".", "\N{MINUS SIGN}": "-", "true": "1", "false": "0"}.items():
            cells = pc.replace_substring(cells, old, new)
        return cells.cast(pa.float64())

    def _decimal_mark(self) -> tuple[str | None, str]:
        """The decimal mark if it can be told, and the cell that shows it."""
        if self._witness is None:
            found = (telling_cell(chunk, self.continental) for chunk in self.column())
            self._witness = next(filter(None, found), None) or (self.file_mark(), "")
        return self._witness


def telling_cell(cells: Any, continental: bool) -> tuple[str, str] | None:
    """The decimal mark, and the first cell that shows it. 1,200 shows nothing."""
    for part in (cells[:100], cells[100:]):
        point, comma = _fits(part, "."), _fits(part, ",")
        if not continental:  # 1.200 is how every program writes 1.2 to three places
            comma = pc.and_not(comma, pc.and_(point, pc.match_substring(part, ".")))
        if (row := pc.index(pc.xor(point, comma), True).as_py()) >= 0:
            return "." if point[row].as_py() else ",", part[row].as_py()
    return None


def are_numbers(cells: Any) -> Any:
    return pc.or_(_fits(cells, "."), _fits(cells, ","))


def is_all_flags(cells: Any) -> bool:
    return cells.null_count < len(cells) and all(
        pc.all(pc.match_substring_regex(part, "(?i)^(true|false)$"), min_count=0).as_py()
        for part in (cells[:100], cells)
    )


def floats(cells: Any) -> Any | None:
    try:
        cells[:100].cast(pa.float64())  # Arrow is slow to give up on a long column
        return cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def without_empty_words(cells: Any) -> Any:
    return pc.if_else(pc.is_in(pc.ascii_lower(cells), _EMPTY_NUMBER), None, cells)


def _fits(cells: Any, mark: str) -> Any:
    return pc.match_substring_regex(cells, _WRITTEN[mark])


def _has_marks(cells: Any) -> bool:
    return has_any(cells, ",") or has_any(cells, ".")


def has_any(cells: Any, mark: str) -> bool:
    return bool(pc.any(pc.match_substring(cells, mark)).as_py())


def _nullable(kind: pa.DataType) -> Any:
    return pd.BooleanDtype()
