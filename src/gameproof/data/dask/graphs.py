"""Take Dask arrays and frames apart into their partitions of rows."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeAlias

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.optimization import cull
from distributed import Client, futures_of

from gameproof._util.errors import InputError
from gameproof.data.partitions import is_dask

# What users pass, with no common type: a Dask array, frame or series, or labels in memory.
Collection: TypeAlias = Any
Piece: TypeAlias = Any  # one partition of that: a NumPy, SciPy or pandas object


@dataclass(frozen=True)
class Recipe:
    """Computes one partition's rows and columns on the spot. To the scheduler it is plain data."""

    graph: dict[Hashable, object]
    keys: list[Hashable]

    def __call__(self) -> Piece:
        return dask.get(self.graph, self.keys)


def recipes(X: Collection, columns: list[Collection]) -> list[Recipe] | None:
    """None if the partitions cannot be made one by one: Dask holds them, or they share work."""
    collections = _aligned([_simplified(each) for each in (X, *columns)])
    if any(futures_of(partitions[0]) for partitions in collections):
        return None
    graph = {key: task for partitions in collections for key, task in partitions[0].dask.items()}
    found, used = [], set[Hashable]()
    for delayed in zip(*collections, strict=True):
        own, inputs = cull(graph, keys := [each.key for each in delayed])
        # A shared task without inputs is a constant, such as a list to filter by or an open file.
        if any(inputs[key] for key in used.intersection(own)):
            return None
        found.append(Recipe(own, keys))
        used.update(own)
    return found


def computed(
    X: Collection, columns: list[Collection], client: Client | None
) -> list[tuple[Piece, ...]]:
    """The partitions themselves, or their futures.

    All come from one graph as it was written. Dask would otherwise shuffle the rows and their
    labels apart, each into an order of its own.
    """
    delayed = [each for row in zip(*_aligned([X, *columns]), strict=True) for each in row]
    run = client.compute if client else lambda tasks, **options: dask.compute(*tasks, **options)
    return list(zip(*[iter(run(delayed, optimize_graph=False))] * (1 + len(columns)), strict=True))


def by_partition(
    answer: Callable[[Piece], np.ndarray], X: Collection, example: np.ndarray
) -> Collection:
    """A lazy array of what `answer` says of each row. `example` is its answer for no rows."""
    X = _by_rows(X)
    if not isinstance(X, da.Array):
        return X.map_partitions(_answered, answer, example, meta=example)
    if not isinstance(example, np.ndarray):
        raise InputError("This takes a Dask data frame. Use dask.dataframe.from_dask_array.")
    chunks = (X.chunks[0], *((width,) for width in example.shape[1:]))
    dropped = range(example.ndim, X.ndim)
    return X.map_blocks(
        _answered, answer, example=example, chunks=chunks, drop_axis=list(dropped), meta=example
    )


def _answered(
    rows: Piece, answer: Callable[[Piece], np.ndarray], example: np.ndarray
) -> np.ndarray:
    return answer(rows) if rows.shape[0] else example


def _aligned(collections: list[Collection]) -> list[list[Delayed]]:
    """The delayed partitions of the first, and of the others cut at the same rows."""
    X, *columns = map(_by_rows, collections)
    rows = _delayed(X)
    return [
        rows,
        *(_delayed(c if _is_cut_like(c, X, len(rows)) else _cut(c, X, rows)) for c in columns),
    ]


def _simplified(collection: Collection) -> Collection:
    """Reads only the columns that it needs. A full `optimize` would also merge partitions."""
    return collection.simplify() if hasattr(type(collection), "simplify") else collection


def _delayed(collection: Collection) -> list[Delayed]:
    partitions = collection.to_delayed(optimize_graph=False)
    return list(partitions.ravel() if isinstance(collection, da.Array) else partitions)


def _by_rows(X: Collection) -> Collection:
    return X.rechunk({1: -1}) if isinstance(X, da.Array) and X.ndim == 2 else X


def _is_cut_like(column: Collection, X: Collection, count: int) -> bool:
    """Where lengths are unknown, a mismatch shows when a partition is read."""
    if not is_dask(column) or len(_delayed(column)) != count:
        return False
    both = isinstance(column, da.Array) and isinstance(X, da.Array)
    return not both or not (np.abs(np.subtract(column.chunks[0], X.chunks[0])) > 0).any()


def _cut(column: Collection, X: Collection, rows: list[Delayed]) -> Collection:
    if isinstance(X, da.Array) and not np.isnan(X.shape[0]):
        lengths = X.chunks[0]
    else:
        lengths = dask.compute(*(each.shape[0] for each in rows))
    whole: Collection = column if is_dask(column) else np.asarray(column)
    if is_dask(whole) and not isinstance(whole, da.Array):
        pieces = [each.to_numpy() for each in _delayed(whole)]
        sizes, example = dask.compute(*(each.size for each in pieces)), whole._meta.to_numpy()
        blocks = zip(pieces, sizes, strict=True)
        whole = da.concatenate([da.from_delayed(p, (size,), meta=example) for p, size in blocks])
    elif np.isnan(whole.shape[:1]).any():
        whole = whole.copy().compute_chunk_sizes()
    if whole.shape[:1] != (sum(lengths),):
        raise InputError(f"There are {sum(lengths):,} rows but {whole.size:,} labels or weights.")
    chunks = (tuple(lengths), *whole.shape[1:])
    return whole.rechunk(chunks) if is_dask(whole) else da.from_array(whole, chunks, name=False)
