"""Parse a Parquet file, or a folder of them, as one table in partitions."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from gameproof.data.readers.cells import (
    CHUNK_ROWS,
    Cells,
    Loaded,
    Note,
    chunk_bytes,
    regrouped,
    tidy,
)
from gameproof.data.readers.header import distinct
from gameproof.data.readers.streams import refuse_bomb
from gameproof.errors import InputError, listing

_PARTITION_BYTES = 96_000_000
_CELL_BYTES = 8  # at least, in memory, however well the file packs it


@dataclass(frozen=True)
class _Piece:
    """Consecutive row groups of one file."""

    path: Path
    name: str  # within the folder, for messages; empty for a file on its own
    columns: Mapping[str, str]  # the file's spelling of each of the table's names
    constants: Mapping[str, Any]  # columns that the names of its folders hold
    groups: range
    rows: int
    size: int

    def read(self, schema: pa.Schema) -> pa.Table:
        with _opened(self.path, self.name) as file:
            return self._as(schema, file.read_row_groups(self.groups, self._stored(schema)))

    def batches(self, schema: pa.Schema) -> Iterator[pa.Table]:
        step = max(1, min(CHUNK_ROWS, self.rows * chunk_bytes(len(self.columns)) // self.size))
        with _opened(self.path, self.name) as file:
            for group in self.groups:  # given all at once, Arrow keeps what it has read
                for batch in file.iter_batches(
                    step, [group], self._stored(schema), use_threads=False
                ):
                    yield self._as(schema, batch)

    def _stored(self, schema: pa.Schema) -> list[str]:
        return [self.columns[name] for name in schema.names if name in self.columns]

    def _as(self, schema: pa.Schema, stored: pa.Table | pa.RecordBatch) -> pa.Table:
        columns = []
        for field in schema:
            if field.name in self.columns:
                cells = stored[self.columns[field.name]]
            else:
                cells = pa.repeat(self.constants.get(field.name), len(stored))
            columns.append(
                cells if cells.type == field.type else cells.cast(field.type, safe=False)
            )
        return pa.table(columns, schema=schema)


@dataclass(frozen=True)
class Partition:
    """Consecutive rows that fit in memory. It is small, and reads them wherever it is sent."""

    pieces: tuple[_Piece, ...]
    start: int

    def read(self, schema: pa.Schema) -> pa.Table:
        return pa.concat_tables(piece.read(schema) for piece in self.pieces)


class Parquet(Cells):
    """Files with the columns that their folders name. A field is nullable if it has empty cells.

    An index that pandas stored is a column only if it is `expected`.
    """

    stores_types = True

    def __init__(
        self,
        files: Mapping[Path, Mapping[str, Any]],
        folder: Path | None,
        expected: Collection[str],
        note: Note,
    ) -> None:
        self.temporary: object = None  # keeps an unpacked copy on disk
        self._note = note
        self._fields: dict[str, list[pa.Field]] = defaultdict(list)
        self._spelling: dict[str, str] = {}
        self._pieces: list[_Piece] = []
        for path, constants in files.items():
            name = "" if folder is None else path.relative_to(folder).as_posix()
            with _opened(path, name) as file:
                self._add(
                    file, _Piece(path.resolve(), name, {}, constants, range(0), 0, 0), expected
                )
        self.rows = sum(piece.rows for piece in self._pieces)
        self.size = sum(piece.size for piece in self._pieces)  # in memory, roughly
        self.partitions = _partitions(self._pieces)
        present = {piece.name: piece.columns.keys() | piece.constants for piece in self._pieces}
        self._lacking = {
            name: [file for file, names in present.items() if name not in names]
            for name in self._fields
        }
        self.schema = pa.schema(
            [_common(fields, bool(self._lacking[name])) for name, fields in self._fields.items()]
        )

    def chunks(self, names: Sequence[str]) -> Iterator[pa.Table]:
        schema = self.schema_of(names)
        pieces = (piece for partition in self.partitions for piece in partition.pieces)
        return regrouped(batch for piece in pieces for batch in piece.batches(schema))

    def loaded(self, names: Sequence[str]) -> Cells:
        schema = self.schema_of(names)
        return Loaded((partition.read(schema) for partition in self.partitions), self)

    def schema_of(self, names: Sequence[str]) -> pa.Schema:
        """The types in which these columns are read."""
        for name in names:
            if files := self._lacking[name]:
                self._note(
                    f"Column {name!r} is read as empty where it is absent: {listing(files)}."
                )
        fields = map(self.schema.field, names)
        return pa.schema([(field.name, _plain(field.type)) for field in fields])

    def _add(self, file: Any, blank: _Piece, expected: Collection[str]) -> None:
        schema, footer = file.schema_arrow, file.metadata
        groups = [footer.row_group(number) for number in range(footer.num_row_groups)]
        unpacked = max(footer.num_rows * len(schema), sum(g.total_byte_size for g in groups))
        refuse_bomb(blank.path.stat().st_size, unpacked)
        if not footer.num_rows:
            return
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        fields = [f for f in schema if tidy(f.name) and (f.name in expected or f.name not in index)]
        own = distinct(tidy(field.name) for field in fields)
        present = set(own)
        # A name may differ in letter case from that in earlier files.
        earlier = [self._spelling.get(name.casefold(), name) for name in own]
        names = [
            n if e in present or n in self._fields else e for n, e in zip(own, earlier, strict=True)
        ]
        self._spelling = {name.casefold(): name for name in names} | self._spelling
        gappy = _with_empty_cells(groups)
        for name, field in zip(distinct(names), fields, strict=True):
            self._fields[name].append(pa.field(name, field.type, field.name in gappy))
        columns = {name: field.name for name, field in zip(names, fields, strict=True)}
        for name, value in blank.constants.items():
            if name not in columns:
                self._fields[name].append(pa.field(name, pa.scalar(value).type, value is None))
        for number, group in enumerate(groups):
            if rows := group.num_rows:
                size = max(group.total_byte_size, rows * len(schema) * _CELL_BYTES, 1)
                span = range(number, number + 1)
                self._pieces.append(
                    replace(blank, columns=columns, groups=span, rows=rows, size=size)
                )


def _partitions(groups: list[_Piece]) -> list[Partition]:
    """Large files are split between their row groups, and small ones are joined."""
    runs: list[list[_Piece]] = []
    room = 0
    for group in groups:
        if group.size > room:
            runs.append([])
            room = _PARTITION_BYTES
        room -= group.size
        if runs[-1] and (last := runs[-1][-1]).name == group.name:
            span = range(last.groups.start, group.groups.stop)
            rows, size = last.rows + group.rows, last.size + group.size
            runs[-1][-1] = replace(last, groups=span, rows=rows, size=size)
        else:
            runs[-1].append(group)
    partitions, start = [], 0
    for run in runs:
        partitions.append(Partition(tuple(run), start))
        start += sum(piece.rows for piece in run)
    return partitions


def _with_empty_cells(groups: list[Any]) -> set[str]:
    """The columns that have empty cells, or may have because the footer does not say."""
    columns = (group.column(i) for group in groups for i in range(group.num_columns))
    return {
        column.path_in_schema
        for column in columns
        if (facts := column.statistics) is None or not facts.has_null_count or facts.null_count
    }


def _common(fields: list[pa.Field], is_lacking: bool) -> pa.Field:
    """One type for a column's cells in all files. Text can hold any, for the reader to judge."""
    name, types = fields[0].name, list(dict.fromkeys(field.type for field in fields))
    if all(map(pa.types.is_dictionary, types)):
        types = [pa.dictionary(pa.int32(), _plain(types[0]))]
    if len(types) > 1:
        try:
            schemas = [pa.schema([(name, _plain(kind))]) for kind in types]
            types = pa.unify_schemas(schemas, promote_options="permissive").types
        except pa.ArrowException:
            types = [next(filter(pa.types.is_nested, types), pa.large_string())]
    return pa.field(name, types[0], is_lacking or any(field.nullable for field in fields))


def _plain(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


@contextmanager
def _opened(path: Path, name: str) -> Iterator[Any]:
    """Opened here, because Arrow would take some names for URLs."""
    place = f"{name}: " if name else ""
    if not os.access(path, os.R_OK):
        raise InputError(
            f"{place}This file is gone, or may not be read. Any workers need it at {path} too."
        )
    try:
        with pa.OSFile(os.fsencode(path)) as file:
            yield pyarrow.parquet.ParquetFile(file, pre_buffer=False, buffer_size=1 << 16)
    except InputError as error:
        raise InputError(f"{place}{error}") from None
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{place}This is not Parquet, or it is damaged. {error}") from None
