"""What every format is opened as: named columns of Arrow cells, a chunk of rows at a time."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

# Is told of each choice made for the user.
Note: TypeAlias = Callable[[str], None]

CHUNK_ROWS = 1 << 16
NO_ROWS = "The table has column names but no rows."
# The type of cells that the file gives none: trimmed text, null where empty. Stored text is large.
UNTYPED = pa.string()


@dataclass(frozen=True)
class Source:
    """A table as its file holds it. `chunks(names)` gives those columns of all rows, in order."""

    schema: pa.Schema
    chunks: Callable[[Sequence[str]], Iterable[pa.Table]]
    semicolons: bool = False  # such files come from places that write 1.234,5
    index: pd.Index | None = None  # the rows' names, if they have any
    notes: Mapping[str, str] = field(default_factory=dict)  # for whoever reads that column

    @classmethod
    def of(cls, table: pa.Table) -> "Source":
        return cls(table.schema, lambda names: [table.select(names)] if len(table) else [])

    def loaded(self, names: Sequence[str]) -> "Source":
        """The same with these columns in memory, as one chunk."""
        return replace(self, chunks=Source.of(joined(self.chunks(names))).chunks)


def joined(tables: Iterable[pa.Table]) -> pa.Table:
    """One table, with empty cells where some of the tables lack a column."""
    return pa.concat_tables(list(tables) or [pa.table({})], promote_options="default")


def rechunked(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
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


def chunk_bytes(columns: int) -> int:
    """Wide tables get larger chunks, since each column of each chunk takes a call."""
    return max(1 << 23, columns << 15)


def tidy(text: str) -> str:
    """One spelling for text that looks the same."""
    return unicodedata.normalize("NFC", text.strip())


def trimmed(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text without its padding, and null where nothing is left."""
    cells = pc.utf8_trim(cells, " \t\r\n\0\N{NO-BREAK SPACE}")
    empty = pc.equal(cells, "")
    return pc.if_else(empty, None, cells) if pc.any(empty).as_py() else cells
