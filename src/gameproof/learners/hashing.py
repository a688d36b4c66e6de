"""Hashes of rows, by which copies of a row and a model's training table are recognized."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from pandas.util import hash_array
from scipy import sparse

from gameproof._util.threads import row_blocks
from gameproof.data.dataset import Dataset
from gameproof.data.table import Array, Table

_FINGERPRINTED_ROWS = 100
_BLOCK_CELLS = 2**16


def row_hashes(table: Table) -> Array:
    """One uint64 per row. Equal rows get the same, whatever types their columns are stored in."""
    numeric = table.numeric(table.names)
    salts = pd.Series(hash_array(np.arange(1, len(table.names) + 1)), table.names)
    hashes = np.zeros(len(table), np.uint64)
    for name in table.names.drop(numeric):
        column = table.column(name)
        codes, texts = pd.factorize(column.astype(str) if column.dtype == object else column)
        known = hash_array(hash_array(np.asarray(texts.astype(str), object)) ^ salts[name])
        hashes += np.append(known, np.uint64(0))[np.where(column.isna(), -1, codes)]
    if table.is_sparse:
        cells = sparse.coo_array(table.data)
        np.add.at(hashes, cells.row, _number_hashes(cells.data, salts.to_numpy()[cells.col]))
    elif len(numeric):
        numbers, own = table.matrix(numeric), salts.loc[numeric].to_numpy()
        for rows in row_blocks(len(table), _BLOCK_CELLS // len(numeric) + 1):
            hashes[rows] += _number_hashes(numbers[rows], own).sum(axis=1)
    return hashes


def fingerprint(data: Dataset, read: Callable[[Table], Table]) -> tuple[int, int]:
    """The number of rows, and a hash of evenly spaced ones in the columns that `read` selects."""
    step = data.size // _FINGERPRINTED_ROWS + 1
    return data.size, data.map_reduce(_spaced_hash, read, step) % 2**53  # exact in any JSON


def _spaced_hash(data: Dataset, read: Callable[[Table], Table], step: int) -> int:
    rows = np.arange(-sum(data.rows_before) % step, len(data.table), step)
    if not len(rows):
        return 0
    places = (rows + sum(data.rows_before)).astype(np.uint64)
    return int(hash_array(row_hashes(read(data.table.take(rows))) + places).sum())


def _number_hashes(numbers: Array, salts: Array) -> Array:
    """A zero adds nothing to its row's hash, because a sparse row may leave it out."""
    bits = np.where(np.isnan(numbers), np.nan, numbers).astype(np.float64).view(np.uint64)
    return np.asarray(hash_array((bits ^ salts).ravel()).reshape(bits.shape) * (numbers != 0))
