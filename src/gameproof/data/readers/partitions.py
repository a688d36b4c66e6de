"""Parquet that need not fit in memory: as a Dask data frame, or one partition at a time."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar
from uuid import uuid4

import pandas as pd
import pyarrow as pa

from gameproof._util.errors import InputError, naming_files
from gameproof.data.readers.conversion import Column, converted
from gameproof.data.readers.data_file import DataFile, TypedFrame, kinds_of
from gameproof.data.readers.parquet import Parquet, Partition
from gameproof.data.readers.source import joined

if TYPE_CHECKING:
    from distributed import Client, Future

T = TypeVar("T")


class Partitioned:
    """Reads partitions on the workers of a Dask `client`, or here if that is None."""

    def __init__(self, file: DataFile, client: "Client | None") -> None:
        if not isinstance(file.source, Parquet):
            raise InputError(
                f"{file.path}: Workers read only Parquet files and folders of them. Save the data "
                "so, or leave out --scheduler."
            )
        self._source, self._client = file.source, client
        columns = file.settle(self._source, self._scan)
        self.kinds = kinds_of(columns)
        self._load = _Loader(file.path, self._source.schema, columns)

    def map_partitions(self, function: Callable[[pd.DataFrame], T]) -> Iterator[T]:
        """The function's result for each partition, in order."""
        load = self._load
        return self._map(lambda partition: function(load(partition)))

    def rows(self) -> TypedFrame:
        import dask.dataframe

        partitions, count = self._source.partitions, self._source.rows
        starts = [partition.start for partition in partitions]
        with dask.config.set({"dataframe.convert-string": False}):
            frame = dask.dataframe.from_map(
                self._load,
                partitions,
                meta=self._load(Partition(0)),
                divisions=[*starts, count - 1],
                label="read-table",
            )
        return _LazyFrame(frame, self.kinds, count, starts, partitioned=self)

    def _scan(self, function: Callable[[pa.Table], T], names: Sequence[str]) -> Iterator[T]:
        fields = list(map(self._source.schema.field, names))
        return self._map(lambda partition: function(joined(partition.batches(fields))))

    def _map(self, function: Callable[[Partition], T]) -> Iterator[T]:
        if self._client is None:
            yield from map(function, self._source.partitions)
            return
        # Enough to keep the workers busy, but results do not pile up while one is awaited.
        ahead = 2 * max(1, sum(self._client.nthreads().values()))
        waiting: deque[Future] = deque()
        for partition in self._source.partitions:
            waiting.append(self._client.submit(function, partition, pure=False))
            if len(waiting) > ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


@dataclass(frozen=True, kw_only=True)
class _LazyFrame(TypedFrame):
    partitioned: Partitioned

    def map_partitions(self, function: Callable[[pd.DataFrame], T]) -> Iterator[T]:
        return self.partitioned.map_partitions(function)

    def transformed(self, function: Callable[[pd.DataFrame], pd.DataFrame]) -> pd.DataFrame:
        return self.frame.map_partitions(function, meta=function(self.frame._meta))


class _Loader:
    """Turns a partition into a data frame, with the same types for each."""

    def __init__(self, path: Path, schema: pa.Schema, columns: dict[str, Column]) -> None:
        self._path, self._schema, self._columns, self._token = path, schema, columns, uuid4().hex

    def __call__(self, partition: Partition, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """Dask passes `columns` when it needs only some."""
        wanted = self._columns if columns is None else {n: self._columns[n] for n in columns}
        # With no column at all, the rows could not be counted.
        names = [c.stored for c in wanted.values() if c.kind != "unused"] or self._schema.names[:1]
        fields = list(map(self._schema.field, names))
        with naming_files(self._path):
            batches = list(partition.batches(fields)) or [pa.schema(fields).empty_table()]
            frame = converted(wanted, joined(batches), partition.start)
        return frame.astype({name: c.dtype for name, c in wanted.items() if c.dtype})

    def __dask_tokenize__(self) -> str:
        return self._token
