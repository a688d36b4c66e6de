"""Settle how each column of a table is read, once for all of its chunks."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gameproof.data.readers.categories import Categories, as_text, holds_text
from gameproof.data.readers.cells import Cells, Note, trimmed
from gameproof.data.readers.kinds import Census, Kind, settled, starts_as_numbers
from gameproof.data.readers.numerals import (
    EMPTY_WORDS,
    Numbers,
    are_numbers,
    has_any,
    telling_cell,
    without_empty_words,
)
from gameproof.errors import InputError

# Takes a column's cells, and the number of rows before them.
Reader: TypeAlias = Callable[[pa.ChunkedArray, int], pd.Series]
# Takes a function of cells, and the columns that it needs. Gives its result for each chunk.
Scan: TypeAlias = Callable[[Callable[[pa.Table], Any], Sequence[str]], Iterable[Any]]

NO_ROWS = "The table has column names but no rows."
_HEAD_ROWS = 1000


@dataclass(frozen=True)
class Column:
    stored: str  # its name in the file
    kind: Kind
    read: Reader


@dataclass(frozen=True)
class Conversion:
    """Turns cells into a data frame. One that is settled for workers can be sent to them."""

    columns: dict[str, Column]

    def __call__(self, cells: pa.Table, start: int) -> pd.DataFrame:
        """`start` rows come before these."""
        empty = pd.Series(np.nan, pd.RangeIndex(len(cells)))
        read = {
            name: empty if column.kind == "unused" else column.read(cells[column.stored], start)
            for name, column in self.columns.items()
        }
        return pd.DataFrame(read, copy=False).set_axis(pd.RangeIndex(start, start + len(cells)))

    @property
    def stored(self) -> list[str]:
        return [column.stored for column in self.columns.values() if column.kind != "unused"]

    @property
    def kinds(self) -> dict[str, Kind]:
        return {name: column.kind for name, column in self.columns.items()}


class Survey:
    """Looks at as much of a table as it takes to settle the `wanted` columns.

    `wanted` gives each stored column its name and its expected kind. With a `scan` that runs on
    workers, the conversion holds all that they need, and gives every chunk the same types.
    """

    def __init__(
        self,
        cells: Cells,
        wanted: Mapping[str, tuple[str, Kind]],
        note: Note,
        scan: Scan | None = None,
    ) -> None:
        self._cells, self._note, self._scan = cells, note, scan
        self._names = {stored: name for stored, (name, _) in wanted.items()}
        self._expected = {stored: kind for stored, (_, kind) in wanted.items()}
        self._fields = {field.name: field for field in cells.schema}

    def conversion(self) -> Conversion:
        kinds = {stored: self._by_type(stored) for stored in self._names}
        self._textual = [stored for stored, kind in kinds.items() if self._is_text(stored, kind)]
        for stored in self._textual:
            if kinds[stored] == "anything" and starts_as_numbers(
                self._head[stored], self._cells.stores_types
            ):
                kinds[stored] = "numbers"
        undecided = [s for s in self._textual if kinds[s] in ("anything", "text", [])]
        numeric = [s for s in self._textual if self._scan and _wants_numbers(kinds[s])]
        self._censuses = self._census([*undecided, *numeric])
        for stored in undecided:
            name, census = self._names[stored], self._censuses[stored]
            kinds[stored] = settled(
                name, kinds[stored], census, self._cells.stores_types, self._note
            )
        return Conversion(
            {
                name: Column(stored, kinds[stored], self._reader(stored, kinds[stored]))
                for stored, name in self._names.items()
            }
        )

    def _by_type(self, stored: str) -> Kind:
        kind, held = self._expected[stored], self._fields[stored].type
        if kind == "unused":
            return kind
        if pa.types.is_nested(held):
            raise _unreadable(self._names[stored], held)
        if kind in ("anything", "dates") and _holds_dates(held):
            return "dates"
        if kind == "anything" and pa.types.is_dictionary(held):
            return []
        if kind in ("anything", []) and _holds_numbers(held):
            return "numbers"
        return "text" if kind == "dates" else kind

    def _is_text(self, stored: str, kind: Kind) -> bool:
        is_stored_so = _wants_numbers(kind) and _holds_numbers(self._fields[stored].type)
        return not is_stored_so and kind not in ("unused", "dates", "prose")

    def _reader(self, stored: str, kind: Kind) -> Reader:
        name, stores_types = self._names[stored], self._cells.stores_types
        if kind == "prose":
            return partial(_prose, name)
        if not self._is_text(stored, kind):
            # Labels and categories stay whole numbers, as in a single file.
            gaps = bool(self._scan) and self._fields[stored].nullable
            return partial(_as_stored, gaps and not isinstance(self._expected[stored], list))
        read: Reader
        if _wants_numbers(kind):
            read = self._numbers(stored)
        else:
            known = kind if isinstance(kind, list) else []
            read = Categories(known, () if stores_types else EMPTY_WORDS)
        return partial(_through_text, name, read) if stores_types else read

    def _numbers(self, stored: str) -> Reader:
        name, remedy = self._names[stored], "Write a plain number there, or leave the cell empty."
        if self._expected[stored] == "anything":
            remedy += f" If the column holds categories, add --categorical {name!r}."
        file_mark = partial(self._borrowed_mark, name)
        if self._scan is None:
            column = partial(self._column, stored)
            return Numbers(name, self._is_continental, column, file_mark, remedy)
        values = self._censuses[stored].values
        numbers = Numbers(name, self._is_continental, lambda: [values], file_mark, remedy)
        numbers = numbers.settled(values)
        return lambda cells, start: numbers(cells, start).astype(np.float64)

    def _column(self, stored: str) -> Iterator[pa.ChunkedArray]:
        yield self._head[stored]
        for chunk in self._cells.chunks([stored]):
            yield _texts(self._cells.stores_types, chunk)[stored]

    def _borrowed_mark(self, name: str) -> str | None:
        """The decimal mark on which the other columns agree."""
        marks = _marks(self._head.values(), self._is_continental)
        if len(marks) != 1:
            return None
        (mark,) = marks
        self._note(f"Column {name!r}: {mark!r} is read as the decimal mark, as in other columns.")
        return mark

    @cached_property
    def _is_continental(self) -> bool:
        with_commas = (column for column in self._head.values() if has_any(column, ","))
        return self._cells.semicolons or "," in _marks(with_commas, False)

    @cached_property
    def _head(self) -> dict[str, pa.ChunkedArray]:
        chunks: list[pa.Table] = []
        for chunk in self._cells.chunks(self._textual):
            chunks.append(chunk)
            if sum(map(len, chunks)) >= _HEAD_ROWS:
                break
        if not chunks:
            raise InputError(NO_ROWS)
        return _texts(self._cells.stores_types, pa.concat_tables(chunks)[:_HEAD_ROWS])

    def _census(self, names: list[str]) -> dict[str, Census]:
        if not names:
            return {}
        count = partial(_censuses, self._cells.stores_types)
        parts = self._scan(count, names) if self._scan else map(count, self._cells.chunks(names))
        total: dict[str, Census] = {}
        for part in parts:
            total = {name: total[name] + part[name] for name in part} if total else part
        if not total:
            raise InputError(NO_ROWS)
        return total


def _marks(columns: Iterable[pa.ChunkedArray], continental: bool) -> set[str]:
    filled = map(without_empty_words, columns)
    found = (telling_cell(c, continental) for c in filled if pc.all(are_numbers(c)).as_py())
    return {mark for mark, _ in filter(None, found)}


def _censuses(stores_types: bool, cells: pa.Table) -> dict[str, Census]:
    return {name: Census.of(column) for name, column in _texts(stores_types, cells).items()}


def _texts(stores_types: bool, cells: pa.Table) -> dict[str, pa.ChunkedArray]:
    columns = zip(cells.column_names, cells.columns, strict=True)
    return {name: _text(name, column) if stores_types else column for name, column in columns}


def _as_stored(has_gaps: bool, cells: pa.ChunkedArray, start: int) -> pd.Series:
    """With `has_gaps`, the type is that of a column with empty cells, even if these have none."""
    held = cells.type
    has_gaps = has_gaps or cells.null_count > 0
    if pa.types.is_date(held):
        cells = cells.cast(pa.timestamp("ms"))
    elif pa.types.is_duration(held):
        return cells.to_pandas().dt.total_seconds()
    elif pa.types.is_decimal(held):  # by way of text, which rounds as a CSV file would
        cells = cells.cast(pa.string()).cast(pa.float64())
    elif pa.types.is_null(held) or (has_gaps and pa.types.is_integer(held)):
        cells = cells.cast(pa.float64(), safe=False)
    if pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type):  # twice as quick
        return pd.Series(cells.to_numpy(), copy=False)
    # Booleans with gaps would otherwise become objects.
    nullable = {pa.bool_(): pd.BooleanDtype()} if has_gaps else {}
    return cells.to_pandas(types_mapper=nullable.get)


def _prose(name: str, cells: pa.ChunkedArray, start: int) -> pd.Series:
    return as_text(_cast_to_text(name, cells).fill_null(""))


def _through_text(name: str, read: Reader, cells: pa.ChunkedArray, start: int) -> pd.Series:
    return read(_text(name, cells), start)


def _text(name: str, cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return trimmed(_cast_to_text(name, cells))


def _cast_to_text(name: str, cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
    try:
        return cells.cast(pa.large_string())
    except pa.ArrowException:
        raise _unreadable(name, cells.type) from None


def _unreadable(name: str, held: pa.DataType) -> InputError:
    return InputError(
        f"Column {name!r} holds {held}, which is neither numbers nor text. Convert it, or drop it "
        "from the file."
    )


def _wants_numbers(kind: Kind) -> bool:
    return kind == "numbers" or (isinstance(kind, list) and bool(kind) and not holds_text(kind))


def _holds_numbers(held: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(test(held) for test in (*tests, pa.types.is_duration, pa.types.is_null))


def _holds_dates(held: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(held) or pa.types.is_date(held))
