"""Open a Parquet file, or a folder of them, as one table in partitions."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import UUID

import pyarrow as pa

from gameproof._util.errors import InputError, listing
from gameproof.data.readers.header import distinct
from gameproof.data.readers.source import (
    CHUNK_ROWS,
    UNTYPED,
    Source,
    chunk_bytes,
    joined,
    rechunked,
    tidy,
    trimmed,
)
from gameproof.data.readers.streams import refuse_bomb

if TYPE_CHECKING:
    import pyarrow.parquet as pq

_PARTITION_BYTES = 96_000_000
_CELL_BYTES = 8  # at least, in memory, however well the file packs it


@dataclass(eq=False)
class File:
    """One file of a table. `open_parquet` fills in its `spelling`."""

    path: Path
    name: str = ""  # within its folder, for messages
    constants: Mapping[str, object] = field(default_factory=dict)  # from folders such as year=2026
    spelling: dict[str, str] = field(default_factory=dict)  # its own, of the table's names

    @contextmanager
    def open(self) -> Iterator["pq.ParquetFile"]:
        import pyarrow.parquet as pq

        place = f"{self.name}: " if self.name else ""
        if not os.access(self.path, os.R_OK):
            raise InputError(
                f"{place}This file is gone, or may not be read. Any workers need it at "
                f"{self.path} too."
            )
        try:
            with pa.OSFile(os.fsencode(self.path)) as file:  # Arrow takes some names for URLs
                # Nanoseconds, the default for the dates that Spark writes, wrap round in 2262.
                yield pq.ParquetFile(
                    file, pre_buffer=False, buffer_size=1 << 16, coerce_int96_timestamp_unit="us"
                )
        except InputError as error:
            raise error.prefixed(place) from None
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{place}This is not Parquet, or it is damaged. {error}") from None


@dataclass
class Partition:
    """Consecutive row groups that fit in memory. It reads them wherever it is sent."""

    start: int  # the rows before it
    groups: list[tuple[File, int]] = field(default_factory=list)
    rows: int = 0
    size: int = 0  # in memory, roughly

    def batches(self, fields: Sequence[pa.Field], whole: bool = True) -> Iterator[pa.Table]:
        """These columns, by `whole` row groups or in small batches."""
        for file, groups in groupby(self.groups, key=lambda group: group[0]):
            stored = [file.spelling[f.name] for f in fields if f.name in file.spelling]
            fitting = self.rows * chunk_bytes(len(file.spelling)) // self.size
            step = self.rows if whole else max(1, min(CHUNK_ROWS, fitting))
            with file.open() as opened:
                for _, group in groups:  # given all at once, Arrow keeps what it has read
                    for batch in opened.iter_batches(step, [group], stored, use_threads=whole):
                        yield pa.table({f.name: _column(file, batch, f) for f in fields})


@dataclass(frozen=True, kw_only=True)
class Parquet(Source):
    """A field of the schema is nullable only if it may have empty cells."""

    partitions: list[Partition]

    @property
    def rows(self) -> int:
        return sum(partition.rows for partition in self.partitions)

    @property
    def size(self) -> int:
        return sum(partition.size for partition in self.partitions)

    def loaded(self, names: Sequence[str]) -> Source:
        fields = list(map(self.schema.field, names))
        table = joined(batch for part in self.partitions for batch in part.batches(fields))
        return replace(self, chunks=Source.of(table).chunks)


def open_parquet(files: Sequence[File], expected: Collection[str]) -> Parquet:
    """Reads only the footers. An index that pandas stored is a column only if it is `expected`."""
    found: dict[str, dict[File, pa.Field]] = defaultdict(dict)
    partitions, filled = [Partition(0)], []
    for file in files:
        with file.open() as opened:
            own, footer = opened.schema_arrow, opened.metadata
            groups = [footer.row_group(number) for number in range(footer.num_row_groups)]
            unpacked = max(footer.num_rows * len(own), sum(g.total_byte_size for g in groups))
            refuse_bomb(file.path.stat().st_size, unpacked)
            if not footer.num_rows:
                continue
            filled.append(file)
            file.spelling = _spelling(own, expected, found)
        for name, value in file.constants.items():
            found[name][file] = pa.field(name, pa.scalar(value).type, value is None)
        with_nulls = _with_empty_cells(groups)
        for name, stored in file.spelling.items():
            found[name][file] = own.field(stored).with_nullable(stored in with_nulls)
        for number, group in enumerate(groups):
            size = max(group.total_byte_size, group.num_rows * len(own) * _CELL_BYTES, 1)
            if group.num_rows:
                if (last := partitions[-1]).rows and last.size + size > _PARTITION_BYTES:
                    partitions.append(last := Partition(last.start + last.rows))
                last.groups.append((file, number))
                last.rows, last.size = last.rows + group.num_rows, last.size + size

    fields, notes = {}, {}
    for name, each in found.items():
        if lacking := [file.name for file in filled if file not in each]:
            where = listing(lacking)
            notes[name] = f"Column {name!r} is read as empty where it is absent: {where}."
        nullable = bool(lacking) or any(own.nullable for own in each.values())
        fields[name] = pa.field(name, _common_type({own.type for own in each.values()}), nullable)

    def chunks(names: Sequence[str]) -> Iterator[pa.Table]:
        wanted = [fields[name] for name in names]
        return rechunked(batch for part in partitions for batch in part.batches(wanted, False))

    return Parquet(pa.schema(fields.values()), chunks, notes=notes, partitions=partitions)


def _spelling(own: pa.Schema, expected: Collection[str], known: Collection[str]) -> dict[str, str]:
    """A file's name for each column. It may differ in letter case from a `known` one."""
    index = (own.pandas_metadata or {}).get("index_columns", [])
    stored = [name for name in own.names if tidy(name) and (name in expected or name not in index)]
    names = distinct(map(tidy, stored))
    absent = {name.casefold(): name for name in set(known).difference(names)}
    names = distinct(name if name in known else absent.get(name.casefold(), name) for name in names)
    return dict(zip(names, stored, strict=True))


def _with_empty_cells(groups: list["pq.RowGroupMetaData"]) -> set[str]:
    """The columns that have empty cells, or may have because the footer does not say."""
    columns = (group.column(i) for group in groups for i in range(group.num_columns))
    return {
        column.path_in_schema
        for column in columns
        if (facts := column.statistics) is None or not facts.has_null_count or facts.null_count
    }


def _common_type(types: set[pa.DataType]) -> pa.DataType:
    """One type for a column in all files. Without one, its cells are judged as in a CSV file."""
    plain = {_plain(each) for each in types}
    if len(plain) > 1:
        # No decimal or integer type holds every integer, and nanoseconds end in 2262.
        plain = {pa.float64() if pa.types.is_decimal(t) or t == pa.uint64() else t for t in plain}
        plain = {pa.timestamp("us", t.tz) if pa.types.is_timestamp(t) else t for t in plain}
    try:
        schemas = [pa.schema([("", each)]) for each in plain]
        (common,) = pa.unify_schemas(schemas, promote_options="permissive").types
    except pa.ArrowException:
        return next(filter(pa.types.is_nested, plain), UNTYPED)
    return pa.dictionary(pa.int32(), common) if all(map(pa.types.is_dictionary, types)) else common


def _plain(stored: pa.DataType) -> pa.DataType:
    stored = stored.value_type if pa.types.is_dictionary(stored) else stored
    return pa.large_string() if stored == UNTYPED or _is_uuid(stored) else stored


def _is_uuid(stored: pa.DataType) -> bool:
    return bool(getattr(stored, "storage_type", stored) == pa.binary(16))


def _column(file: File, batch: pa.RecordBatch, wanted: pa.Field) -> pa.Array:
    """One of the table's columns for a batch of the file's rows."""
    if wanted.name in file.spelling:
        cells = batch[file.spelling[wanted.name]]
    else:
        cells = pa.repeat(file.constants.get(wanted.name), len(batch))
    if _is_uuid(cells.type):
        keys = cells.cast(pa.binary(16)).to_pylist()
        cells = pa.array([key and str(UUID(bytes=key)) for key in keys], UNTYPED)
    elif pa.types.is_decimal(cells.type) and cells.type != wanted.type:
        cells = cells.cast(UNTYPED)  # text rounds to the nearest float, and a direct cast does not
    if wanted.type == UNTYPED:
        return trimmed(cells.cast(UNTYPED))
    return cells.cast(_plain(wanted.type), safe=False)
