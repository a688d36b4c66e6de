"""Take Dask arrays and frames apart into their partitions of rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.optimization import cull

from gameproof.errors import InputError
from gameproof.spread import is_spread


@dataclass(frozen=True)
class Recipe:
    """Computes one partition on the spot. To the scheduler it is plain data."""

    graph: dict[Any, Any]
    key: Any

    def __call__(self) -> Any:
        return dask.get(self.graph, self.key)


def aligned(X: Any, *columns: Any) -> list[list[Any]]:
    """The delayed partitions of X, and of each column of values that belongs to its rows."""
    X = _by_rows(X)
    if not all(column is None or _splits_like(column, X) for column in columns):
        lengths = _lengths(X)
        columns = tuple(None if c is None else _split(c, lengths) for c in columns)
    return [
        [None] * X.npartitions if each is None else _delayed(_by_rows(each))
        for each in (X, *columns)
    ]


def recipes(partitions: list[Any]) -> list[Recipe] | None:
    """None if the partitions share work, as after a shuffle, so that none can be made alone."""
    graph = dict(partitions[0].dask)
    found = [Recipe(cull(graph, [each.key])[0], each.key) for each in partitions]
    distinct = set[Any]().union(*(recipe.graph for recipe in found))
    return found if len(distinct) == sum(len(recipe.graph) for recipe in found) else None


def by_partition(answer: Callable[[Any], Any], X: Any, example: Any) -> Any:
    """A lazy array of what `answer` says of each row. `example` is its answer for no rows."""
    X = _by_rows(X)
    lengths = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * X.npartitions
    blocks = (dask.delayed(_answered)(answer, each, example) for each in _delayed(X))
    arrays = [
        da.from_delayed(block, (length, *example.shape[1:]), meta=example)
        for block, length in zip(blocks, lengths, strict=True)
    ]
    return da.concatenate(arrays, allow_unknown_chunksizes=True)


def _answered(answer: Callable[[Any], Any], rows: Any, example: Any) -> Any:
    return answer(rows) if rows.shape[0] else example


def _delayed(collection: Any) -> list[Any]:
    partitions = collection.to_delayed()
    return list(partitions.ravel() if isinstance(collection, da.Array) else partitions)


def _by_rows(X: Any) -> Any:
    return X.rechunk({1: -1}) if isinstance(X, da.Array) and X.ndim == 2 else X


def _splits_like(column: Any, X: Any) -> bool:
    """Where lengths are unknown, a mismatch shows when a partition is read."""
    if not is_spread(column) or _by_rows(column).npartitions != X.npartitions:
        return False
    both = isinstance(column, da.Array) and isinstance(X, da.Array)
    return not both or not (np.abs(np.subtract(column.chunks[0], X.chunks[0])) > 0).any()


def _lengths(X: Any) -> tuple[int, ...]:
    if isinstance(X, da.Array):
        known = not np.isnan(X.shape[0])
        return tuple((X if known else X.copy().compute_chunk_sizes()).chunks[0])
    return tuple(X.map_partitions(len).compute())


def _split(column: Any, lengths: tuple[int, ...]) -> Any:
    if not is_spread(column):
        column = da.from_array(np.asarray(column), chunks=-1, name=False)
    elif not isinstance(column, da.Array):
        column = column.to_dask_array(lengths=True)
    elif np.isnan(column.shape[0]):
        column = column.copy().compute_chunk_sizes()
    if column.shape[:1] != (sum(lengths),):
        raise InputError(f"There are {sum(lengths):,} rows but {column.size:,} labels or weights.")
    return column.rechunk({0: lengths})
