"""A design matrix made of dense and sparse parts, which is never joined or copied."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.sparsefuncs import mean_variance_axis

from gameproof.blocks import map_blocks, row_blocks
from gameproof.table import Array


@dataclass(frozen=True)
class Design:
    """Matrices side by side: arrays or CSR, in float32 or float64. Products are in float64."""

    parts: list[Any]

    @cached_property
    def shape(self) -> tuple[int, int]:
        return self.parts[0].shape[0], sum(part.shape[1] for part in self.parts)

    def times(self, w: Array) -> Array:
        """X w."""
        total: Any = None
        for part, columns in zip(self.parts, self._spans, strict=True):
            products = [block @ w[columns] for _, block in _in_float64(part)]
            product = products[0] if len(products) == 1 else np.concatenate(products)
            total = product if total is None else total + product
        return np.asarray(total)

    def sum_rows(self, weights: Array) -> Array:
        """Xᵀ weights."""
        sums = [sum(weights[rows] @ block for rows, block in _in_float64(p)) for p in self.parts]
        return np.concatenate(sums)

    def take(self, rows: Array | slice) -> "Design":
        return Design([part[rows] for part in self.parts])

    def dense(self) -> Array:
        parts = [part.toarray() if sparse.issparse(part) else part for part in self.parts]
        return np.hstack(parts, dtype=np.float64)

    def moments(self, weights: Array) -> tuple[Array, Array]:
        """Each column's mean and variance under weights that sum to 1."""
        means = self.sum_rows(weights)
        variances = [
            _variances(part, means[columns], weights)
            for part, columns in zip(self.parts, self._spans, strict=True)
        ]
        return means, np.concatenate(variances)

    @cached_property
    def _spans(self) -> list[slice]:
        ends = np.cumsum([part.shape[1] for part in self.parts])
        return [slice(end - part.shape[1], end) for part, end in zip(self.parts, ends, strict=True)]


def _block_rows(part: Any) -> int:
    return max(64, 2**16 // max(1, int(part.shape[1])))


def _in_float64(part: Any) -> Any:
    """The part in blocks of rows, so that float32 is never widened all at once."""
    if part.dtype == np.float64 or sparse.issparse(part):
        yield slice(None), part
        return
    for rows in row_blocks(len(part), _block_rows(part)):
        yield rows, part[rows].astype(np.float64)


def _variances(part: Any, means: Array, weights: Array) -> Array:
    if sparse.issparse(part):
        return np.asarray(mean_variance_axis(part.astype(np.float64, copy=False), 0, weights)[1])

    def squares(rows: slice) -> Array:
        centered = part[rows] - means
        return np.asarray(weights[rows] @ np.square(centered, out=centered))

    return np.asarray(sum(map_blocks(squares, len(part), _block_rows(part))))
