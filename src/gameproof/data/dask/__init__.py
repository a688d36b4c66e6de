"""Rows that lie in many partitions, on a Dask cluster or on disk. This module loads no Dask."""


def is_dask(X: object) -> bool:
    """Whether this is a Dask collection."""
    return hasattr(type(X), "__dask_graph__") and hasattr(X, "npartitions")
