"""A design matrix made of dense and sparse parts, which is never joined or copied."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeAlias, TypeVar

import numpy as np

from gameproof._util.compiled import kernel
from gameproof._util.threads import map_threads
from gameproof.data.table import Array
from gameproof.data.values import is_sparse

Matrix: TypeAlias = Any  # a NumPy array or one of SciPy's sparse arrays, which has no types
R = TypeVar("R")
_BLOCK_CELLS = 2**18  # a block that is read twice in a row is still in the cache


@dataclass(frozen=True)
class Block:
    """Some `rows` of a design."""

    rows: slice
    parts: list[Matrix]
    spans: list[slice]

    def times(self, w: Array) -> Array:
        """X w."""
        total: Array = self.parts[0] @ w[self.spans[0]]
        for part, span in zip(self.parts[1:], self.spans[1:], strict=True):
            total += part @ w[span]
        return total

    def sum_rows(self, weights: Array) -> Array:
        """Xᵀ weights."""
        sums = [part @ weights for part in self._transposed]
        return np.asarray(sums[0]) if len(sums) == 1 else np.concatenate(sums)

    @cached_property
    def _transposed(self) -> list[Matrix]:
        return [
            _compressed("csc", part.shape[::-1], part.data, part.indices, part.indptr)
            if is_sparse(part)
            else part.T
            for part in self.parts
        ]


@dataclass(frozen=True)
class Design:
    """Matrices side by side: arrays or CSR, in float32 or float64. Products are in float64."""

    parts: list[Matrix]

    @cached_property
    def shape(self) -> tuple[int, int]:
        return self.parts[0].shape[0], sum(part.shape[1] for part in self.parts)

    @property
    def cells(self) -> int:
        """How many numbers are stored."""
        return int(sum(part.size for part in self.parts))

    def map(self, work: Callable[[Block], R]) -> list[R]:
        """Run `work` on blocks of rows, on all cores."""
        return map_threads(work, self._blocks)

    def total(self, work: Callable[[Block], tuple[Array, ...]]) -> tuple[Array, ...]:
        """The sums over all blocks of the new arrays that `work` returns."""
        totals, *others = self.map(work)
        for parts in others:
            for total, part in zip(totals, parts, strict=True):
                total += part
        return totals

    def times(self, w: Array) -> Array:
        """X w."""
        product = np.empty(self.shape[0])
        self.map(lambda block: np.copyto(product[block.rows], block.times(w)))
        return product

    def sum_rows(self, weights: Array) -> Array:
        """Xᵀ weights."""
        return np.asarray(sum(self.map(lambda block: block.sum_rows(weights[block.rows]))))

    def take(self, rows: Array) -> "Design":
        """The rows at these positions."""
        return Design([part[rows] for part in self.parts])

    def centered(self, center: Array, last: float) -> Array:
        """The rows less `center` as a new dense matrix, with one more column that holds `last`."""
        parts = [part.toarray() if is_sparse(part) else part for part in self.parts]
        rows = np.hstack([*parts, np.full((self.shape[0], 1), last)], dtype=np.float64)
        rows -= np.append(center, 0)
        return rows

    def variances(self, weights: Array, means: Array) -> Array:
        """The weighted sum of each column's squares about its mean."""

        def squares(block: Block) -> Array:
            sums = [
                _squares_about(part, means[span], weights[block.rows])
                for part, span in zip(block.parts, block.spans, strict=True)
            ]
            return np.concatenate(sums)

        return np.asarray(np.maximum(sum(self.map(squares)), 0))

    @cached_property
    def _blocks(self) -> list[Block]:
        ends = np.cumsum([part.shape[1] for part in self.parts]).tolist()
        spans = [slice(start, end) for start, end in pairwise([0, *ends])]
        # Each block returns a sum as wide as the design, which must not outweigh the block.
        count = self.cells // max(_BLOCK_CELLS, 10 * self.shape[1])
        fewest = 1 + (self.cells >= max(2 * _BLOCK_CELLS, 4 * self.shape[1]))  # for a second core
        count = max(count - count % 2, self.shape[0] >> 16, fewest)
        bounds = np.linspace(0, self.shape[0], count + 1).astype(int)
        if is_sparse(first := self.parts[0]) and first.nnz > self.shape[0]:
            bounds[1:-1] = np.searchsorted(first.indptr, np.linspace(0, first.nnz, count + 1)[1:-1])
        slices = [slice(start, stop) for start, stop in pairwise(np.unique(bounds).tolist())]
        return [Block(rows, [_view(part, rows) for part in self.parts], spans) for rows in slices]


def _view(part: Matrix, rows: slice) -> Matrix:
    if not is_sparse(part):
        return part[rows]
    entries = slice(part.indptr[rows.start], part.indptr[rows.stop])
    starts = part.indptr[rows.start : rows.stop + 1] - entries.start
    shape = (rows.stop - rows.start, part.shape[1])
    return _compressed("csr", shape, part.data[entries], part.indices[entries], starts)


def _compressed(
    layout: str, shape: tuple[int, ...], data: Array, indices: Array, starts: Array
) -> Matrix:
    """SciPy's slices, transposes and constructors copy entries that are part of a larger array."""
    from scipy.sparse import csc_array, csr_array

    matrix = (csr_array if layout == "csr" else csc_array)(shape, dtype=data.dtype)
    matrix.data, matrix.indices, matrix.indptr = data, indices, starts
    return matrix


def _squares_about(part: Matrix, centers: Array, weights: Array) -> Array:
    if not is_sparse(part):
        centered = part - centers
        return np.asarray(weights @ np.square(centered, out=centered))
    sums = np.zeros((len(centers), 2))  # of the stored entries' squares, and of their weights
    total = _add_squares(part.data, part.indices, part.indptr, centers, weights, sums)
    return np.asarray(sums[:, 0] + (total - sums[:, 1]) * centers**2)


@kernel(_nrt=False)
def _add_squares(
    data: Array, columns: Array, starts: Array, centers: Array, weights: Array, sums: Array
) -> float:
    """Returns the sum of the weights, added in the same order so that a full column cancels it."""
    total = 0.0
    for row in range(len(weights)):
        weight = weights[row]
        total += weight
        for entry in range(starts[row], starts[row + 1]):
            column = np.uint64(columns[entry])
            gap = data[entry] - centers[column]
            sums[column, 0] += weight * (gap * gap)
            sums[column, 1] += weight
    return total
