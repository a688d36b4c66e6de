"""What every format is parsed into: named columns of cells, a chunk of rows at a time."""

import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

# Is told of each choice made for the user.
Note: TypeAlias = Callable[[str], None]

CHUNK_ROWS = 1 << 16
_TOTALS = ("total", "totals", "grand total", "sum")


class Cells(ABC):
    """A table as its file holds it."""

    schema: pa.Schema
    stores_types = False  # otherwise all cells are trimmed text, and null where empty
    semicolons = False  # such files come from places that write 1.234,5
    index: Any = None  # the rows' names, if they have any

    @abstractmethod
    def chunks(self, names: Sequence[str]) -> Iterator[pa.Table]:
        """These columns of all rows, in order. Each call starts again."""

    def loaded(self, names: Sequence[str]) -> "Cells":
        """The same, for a reader that will go over these columns more than once."""
        return Loaded(self.chunks(names), self)


class Loaded(Cells):
    """Cells in memory, which came from `origin`."""

    def __init__(self, chunks: Iterable[pa.Table], origin: Cells | None = None) -> None:
        self._table = pa.concat_tables(list(chunks) or [pa.table({})], promote_options="default")
        self.schema = self._table.schema
        if origin is not None:
            self.schema = origin.schema
            self.stores_types, self.semicolons = origin.stores_types, origin.semicolons

    def chunks(self, names: Sequence[str]) -> Iterator[pa.Table]:
        if len(self._table):
            yield self._table.select(names)

    def loaded(self, names: Sequence[str]) -> Cells:
        return self


def tidy(text: str) -> str:
    """One spelling for text that looks the same."""
    return unicodedata.normalize("NFC", text.strip())


def trimmed(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text without its padding, and null where nothing is left."""
    cells = pc.utf8_trim(cells, " \t\r\n\0\N{NO-BREAK SPACE}")
    empty = pc.equal(cells, "")
    return pc.if_else(empty, None, cells) if pc.any(empty).as_py() else cells


def chunk_bytes(columns: int) -> int:
    """Wide tables get larger chunks, since each column of each chunk takes a call."""
    return max(1 << 23, columns << 15)


def regrouped(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Small tables joined into chunks that are worth a call to a model."""
    waiting, rows, size = [], 0, 0
    for table in tables:
        waiting.append(table)
        rows, size = rows + len(table), size + table.get_total_buffer_size()
        if rows >= CHUNK_ROWS or (rows and size >= chunk_bytes(table.num_columns)):
            yield pa.concat_tables(waiting)
            waiting, rows, size = [], 0, 0
    if rows:
        yield pa.concat_tables(waiting)


def data_rows(chunks: Iterable[pa.Table], keep_empty: bool, note: Note) -> Iterator[pa.Table]:
    """A sheet's rows without the empty ones. Those above the last filled row may be kept."""
    held = dropped = 0
    last = None
    for chunk in chunks:
        filled, end = None, len(chunk)
        if all(column.null_count for column in chunk.columns):
            filled = reduce(pc.or_, (column.is_valid() for column in chunk.columns)).to_numpy()
            end = len(chunk) - int(filled[::-1].argmax()) if filled.any() else 0
        if end:
            kept = chunk[:end] if keep_empty or filled is None else chunk.filter(filled)
            if keep_empty:
                for start in range(0, held, CHUNK_ROWS):
                    yield chunk.take(pa.nulls(min(CHUNK_ROWS, held - start), pa.int32()))
            else:
                dropped += held + end - len(kept)
            held, last = 0, kept[0][-1].as_py()
            yield kept
        held += len(chunk) - end
    if dropped:
        note(f"Empty rows are left out ({dropped:,}).")
    if str(last).casefold().rstrip(":") in _TOTALS:
        note("The last row looks like totals, but is read as data. Delete it if so.")
