"""Take the rows that users pass, in memory or on Dask. Only here does the difference show."""

from collections.abc import Callable
from typing import TypeVar, cast

import pandas as pd
from numpy.typing import ArrayLike

from gameproof.data.dataset import Dataset
from gameproof.data.labels import Target, require_both
from gameproof.data.partitions import is_dask
from gameproof.data.table import Array, Table

A = TypeVar("A", bound=Array | pd.DataFrame)


def as_dataset(X: object, y: ArrayLike, target: Target, weights: ArrayLike | None) -> Dataset:
    """The rows `X` with their labels and sample weights. Both classes must have some weight."""
    if is_dask(X):
        from gameproof.data.dask.dataset import from_dask

        return from_dask(X, y, target, weights)
    data = Dataset.of(Table.of(X), y, target, weights)
    require_both(target.favorable, data.classes, data.totals, data.staked)
    return data


def has_no_rows(X: object) -> bool:
    """Whether this is an empty table in memory. One on Dask is not counted."""
    return not is_dask(X) and getattr(X, "shape", ())[:1] == (0,)


def map_rows(answer: Callable[[object], A], X: object, empty: A) -> A:
    """`answer(X)`, which has an entry per row. On Dask it is lazy, and runs on each partition.

    `empty` is the answer for no rows, which shows its type and its other dimensions.
    """
    if not is_dask(X):
        return answer(X)
    from gameproof.data.dask.graphs import by_partition

    return cast(A, by_partition(answer, X, empty))
