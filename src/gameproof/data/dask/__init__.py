"""Rows that lie in many partitions, on a Dask cluster or on disk."""
