"""Rows that lie in many partitions, on a Dask cluster or on disk."""

from typing import Any


def is_dask(X: Any) -> bool:
    """Whether this is a Dask collection. Asking does not import Dask."""
    return hasattr(type(X), "__dask_graph__") and hasattr(X, "npartitions")
