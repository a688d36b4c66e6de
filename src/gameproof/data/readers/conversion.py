"""Settle how each column of a table is read, once for all of its chunks."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Protocol, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gameproof._util.errors import InputError
from gameproof.data.readers.categories import Categories, as_text, holds_text, padded
from gameproof.data.readers.kinds import (
    Kind,
    merged_counts,
    settled,
    starts_as_numbers,
    value_counts,
)
from gameproof.data.readers.numerals import (
    EMPTY_WORDS,
    Mark,
    Numbers,
    are_numbers,
    as_flags,
    has_any,
    shown_mark,
    without_empty_words,
)
from gameproof.data.readers.source import NO_ROWS, UNTYPED, Note, Source, joined, trimmed

T = TypeVar("T")
_HEAD_ROWS = 1000


class Scan(Protocol):
    def __call__(self, function: Callable[[pa.Table], T], names: Sequence[str]) -> Iterable[T]:
        """The function's result for each chunk of these columns, in order."""


@dataclass(frozen=True)
class Column:
    """How one column's cells become a series, the same way in every chunk."""

    stored: str  # its name in the file
    kind: Kind
    read: Callable[[pa.ChunkedArray], pd.Series]
    dtype: str | None = None  # one that fits every chunk, where theirs could differ


def converted(columns: Mapping[str, Column], cells: pa.Table, start: int) -> pd.DataFrame:
    """A chunk as a data frame, indexed by row. `start` rows come before it."""
    empty = pd.Series(np.nan, pd.RangeIndex(len(cells)))
    try:
        read = {
            n: empty if c.kind == "unused" else c.read(cells[c.stored]) for n, c in columns.items()
        }
    except InputError as error:
        raise error.shifted(start) from None
    return pd.DataFrame(read, copy=False).set_axis(pd.RangeIndex(start, start + len(cells)))


class Survey:
    """Looks at as much of a table as it takes to settle its `columns`.

    `wanted` gives each stored column its name and its expected kind. With a `scan` that runs on
    workers, the columns hold all that they need, and can be sent there.
    """

    def __init__(
        self, source: Source, wanted: Mapping[str, tuple[str, Kind]], note: Note, scan: Scan | None
    ) -> None:
        self._source, self._note, self._scan = source, note, scan
        types = {stored: source.schema.field(stored).type for stored in wanted}
        kinds = {s: _by_type(name, kind, types[s]) for s, (name, kind) in wanted.items()}
        self._textual = [s for s, kind in kinds.items() if _needs_text(kind, types[s])]
        for stored in self._textual:
            if kinds[stored] == "anything" and starts_as_numbers(self._head[stored]):
                kinds[stored] = "numbers"
        undecided = [s for s in self._textual if kinds[s] in ("anything", "text", [])]
        for stored, counted in self._value_counts(undecided).items():
            kinds[stored] = settled(wanted[stored][0], kinds[stored], counted, note)

        self.columns = {
            name: self._column(source.schema.field(stored), name, expected, kinds[stored])
            for stored, (name, expected) in wanted.items()
        }

    def _column(self, field: pa.Field, name: str, expected: Kind, kind: Kind) -> Column:
        column = partial(Column, field.name, kind)
        if kind == "prose":
            return column(partial(_prose, name))
        if not _needs_text(kind, field.type):
            # Labels and categories stay whole numbers, as in a single file.
            nullable = field.nullable and kind == "numbers" and not isinstance(expected, list)
            wider = "float64" if pa.types.is_integer(field.type) else None
            wider = "boolean" if pa.types.is_boolean(field.type) else wider
            return column(_as_stored, wider if nullable else None)
        if _wants_numbers(kind):
            numbers = self._numbers(field.name, name, expected)
            return column(partial(_through_text, name, numbers), "float64")
        return column(self._categories(field, name, kind if isinstance(kind, list) else []))

    def _categories(
        self, field: pa.Field, name: str, known: list[object]
    ) -> Callable[[pa.ChunkedArray], pd.Series]:
        """A model that was trained in Python may tell "" from an empty cell, and "a " from "a"."""
        odd = padded(known)
        if field.type != UNTYPED:
            if odd:
                return partial(_untrimmed, name, Categories(known, [""]), None)
            return partial(_through_text, name, Categories(known))
        read = Categories(known, EMPTY_WORDS)
        if lost := [each for each in odd if each.strip() and read.spelt(each.strip()) != each]:
            self._note(
                f"Column {name!r}: spaces around cells are dropped, so the model's category "
                f"{lost[0]!r} is read as {read.spelt(lost[0].strip())!r}. Parquet keeps them apart."
            )
        blank = next((each for each in odd if not each.strip()), None)
        if blank is not None:
            self._note(f"Column {name!r}: empty cells are read as the model's category {blank!r}.")
            return partial(_untrimmed, name, read, blank)
        return partial(_through_text, name, read)

    def _over(self, function: Callable[[pa.Table], T], names: Sequence[str]) -> Iterable[T]:
        if self._scan is None:
            return map(function, self._source.chunks(names))
        return self._scan(function, names)

    def _value_counts(self, names: list[str]) -> dict[str, pa.Table]:
        total: dict[str, pa.Table] = {}
        for part in self._over(_counted, names) if names else ():
            total = (
                {name: merged_counts(total[name], part[name]) for name in part} if total else part
            )
        return total

    def _numbers(self, stored: str, name: str, expected: Kind) -> Numbers:
        remedy = "Write a plain number there, or leave the cell empty."
        if expected == "anything":
            remedy += f" If the column holds categories, add --categorical {name!r}."
        if self._scan is None:
            return Numbers(name, self._is_continental, partial(self._mark, stored, name), remedy)
        needs_mark = any(self._scan(lambda cells: has_any(_text(name, cells[0]), ",."), [stored]))
        mark = self._mark(stored, name) if needs_mark else None
        return Numbers(name, self._is_continental, lambda: None, remedy, mark)

    def _mark(self, stored: str, name: str) -> Mark | None:
        """The decimal mark that the column shows, or else that on which the others agree."""
        continental = self._is_continental
        if found := shown_mark(self._head[stored], continental):
            return found
        later = self._over(lambda cells: shown_mark(_text(name, cells[0]), continental), [stored])
        if found := next(filter(None, later), None):
            return found
        if len(marks := set(_marks(self._head.values(), continental))) != 1:
            return None
        (mark,) = marks
        self._note(f"Column {name!r}: {mark!r} is read as the decimal mark, as in other columns.")
        return mark, ""

    @cached_property
    def _is_continental(self) -> bool:
        with_commas = (column for column in self._head.values() if has_any(column, ","))
        return self._source.semicolons or "," in _marks(with_commas, False)

    @cached_property
    def _head(self) -> dict[str, pa.ChunkedArray]:
        """The first cells of the columns that are read as text."""
        head = pa.table({})
        for chunk in self._source.chunks(self._textual):
            if len(head := joined([head, chunk[:_HEAD_ROWS]])) >= _HEAD_ROWS:
                break
        if not len(head):
            raise InputError(NO_ROWS)
        return {name: _text(name, head[name][:_HEAD_ROWS]) for name in self._textual}


def _wants_numbers(kind: Kind) -> bool:
    return kind == "numbers" or (isinstance(kind, list) and bool(kind) and not holds_text(kind))


def _by_type(name: str, kind: Kind, stored: pa.DataType) -> Kind:
    """What the type in the file makes of the expected kind."""
    if kind != "unused" and pa.types.is_nested(stored):
        raise _unreadable(name, stored)
    holds_dates = pa.types.is_timestamp(stored) or pa.types.is_date(stored)
    if kind in ("anything", "dates") and holds_dates:
        return "dates"
    if kind == "anything" and pa.types.is_dictionary(stored):
        return []
    if kind in ("anything", []) and _holds_numbers(stored):
        return "numbers"
    return "text" if kind == "dates" else kind


def _needs_text(kind: Kind, stored: pa.DataType) -> bool:
    """Whether the cells are parsed as numbers or matched as categories."""
    is_stored_so = _wants_numbers(kind) and _holds_numbers(stored)
    return not is_stored_so and kind not in ("unused", "dates", "prose")


def _holds_numbers(stored: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(test(stored) for test in (*tests, pa.types.is_duration, pa.types.is_null))


def _marks(columns: Iterable[pa.ChunkedArray], continental: bool) -> Iterator[str]:
    for cells in map(without_empty_words, columns):
        if pc.all(are_numbers(cells)).as_py() and (found := shown_mark(cells, continental)):
            yield found[0]


def _counted(cells: pa.Table) -> dict[str, pa.Table]:
    return {name: value_counts(_text(name, cells[name])) for name in cells.column_names}


def _as_stored(cells: pa.ChunkedArray) -> pd.Series:
    if pa.types.is_boolean(cells.type):
        return as_flags(cells)
    if pa.types.is_duration(cells.type):
        return cells.to_pandas().dt.total_seconds()
    if pa.types.is_temporal(cells.type):
        return cells.to_pandas(date_as_object=False)
    if pa.types.is_decimal(cells.type) or pa.types.is_null(cells.type):
        cells = cells.cast(UNTYPED).cast(pa.float64())  # text rounds as a CSV file would
    return pd.Series(cells.to_numpy(), copy=False)


def _prose(name: str, cells: pa.ChunkedArray) -> pd.Series:
    return as_text(_cast_to_text(name, cells).fill_null(""))


def _through_text(name: str, read: Numbers | Categories, cells: pa.ChunkedArray) -> pd.Series:
    return read(_text(name, cells))


def _untrimmed(name: str, read: Categories, fill: str | None, cells: pa.ChunkedArray) -> pd.Series:
    return read(_cast_to_text(name, cells).fill_null(fill))


def _text(name: str, cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return cells if cells.type == UNTYPED else trimmed(_cast_to_text(name, cells))


def _cast_to_text(name: str, cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
    try:
        return cells.cast(pa.large_string())
    except pa.ArrowException:
        raise _unreadable(name, cells.type) from None


def _unreadable(name: str, stored: pa.DataType) -> InputError:
    return InputError(
        f"Column {name!r} holds {stored}, which is neither numbers nor text. Convert it, or drop "
        "it from the file.",
        column=name,
    )
