"""Parquet that need not fit in memory: as a Dask data frame, or worked on part by part."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

import pandas as pd
import pyarrow as pa

from gameproof.data.readers.conversion import Conversion
from gameproof.data.readers.data_file import DataFile, TypedFrame, naming_file
from gameproof.data.readers.parquet import Parquet, Partition
from gameproof.errors import InputError

T = TypeVar("T")


class Partitioned:
    """Reads partitions on the workers of a Dask `client`, or here if that is None."""

    def __init__(self, file: DataFile, client: Any) -> None:
        if not isinstance(file.cells, Parquet) or file.cells.temporary is not None:
            raise InputError(
                f"{file.path}: Workers read only Parquet files and folders of them. Save the data "
                "so, or leave out --scheduler."
            )
        self._cells, self._client = file.cells, client
        with naming_file(file.path):
            conversion = file.conversion(self._cells, self._scan)
        self.kinds = conversion.kinds
        self._load = _Loader(file.path, self._cells.schema_of(conversion.stored), conversion)

    def parts(self, function: Callable[[pd.DataFrame], T]) -> Iterator[T]:
        """The function's result for each partition, in order."""
        load = self._load
        return self._map(lambda partition: function(load(partition)))

    def rows(self) -> TypedFrame:
        import dask
        import dask.dataframe

        partitions, count = self._cells.partitions, self._cells.rows
        starts = [partition.start for partition in partitions]
        with dask.config.set({"dataframe.convert-string": False}):
            frame = dask.dataframe.from_map(
                self._load,
                partitions,
                meta=self._load.empty(),
                divisions=[*starts, count - 1],
                label="read-table",
            )
        return _LazyRows(frame, self.kinds, count, starts, source=self)

    def _scan(self, function: Callable[[pa.Table], T], names: Sequence[str]) -> Iterable[T]:
        schema = self._cells.schema_of(names)
        return self._map(lambda partition: function(partition.read(schema)))

    def _map(self, function: Callable[[Partition], T]) -> Iterator[T]:
        if self._client is None:
            yield from map(function, self._cells.partitions)
            return
        # Enough to keep the workers busy, but results do not pile up while one is awaited.
        ahead = 2 * max(1, sum(self._client.nthreads().values()))
        waiting: deque[Any] = deque()
        for partition in self._cells.partitions:
            waiting.append(self._client.submit(function, partition, pure=False))
            if len(waiting) > ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


@dataclass(frozen=True, kw_only=True)
class _LazyRows(TypedFrame):
    source: Partitioned

    def parts(self, function: Callable[[pd.DataFrame], T]) -> Iterator[T]:
        return self.source.parts(function)

    def changed(self, function: Callable[[pd.DataFrame], Any]) -> Any:
        return self.frame.map_partitions(function, meta=function(self.frame._meta))


class _Loader:
    def __init__(self, path: Path, schema: pa.Schema, conversion: Conversion) -> None:
        self._path, self._schema, self._conversion = path, schema, conversion
        self._token = uuid4().hex

    def __call__(self, partition: Partition, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """Dask passes `columns` when it needs only some."""
        conversion = self._conversion
        if columns is not None:
            conversion = Conversion({name: conversion.columns[name] for name in columns})
        # With no column at all, the rows could not be counted.
        names = conversion.stored or self._schema.names[:1]
        schema = pa.schema([self._schema.field(name) for name in names])
        with naming_file(self._path):
            return conversion(partition.read(schema), partition.start)

    def empty(self) -> pd.DataFrame:
        return self._conversion(self._schema.empty_table(), 0)

    def __dask_tokenize__(self) -> str:
        return self._token
