"""A design matrix made of dense and sparse parts, which is never joined or copied."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from scipy import sparse
from sklearn.utils.sparsefuncs import mean_variance_axis

from gameproof.blocks import map_threads, row_blocks
from gameproof.table import Array

R = TypeVar("R")
_BLOCK_CELLS = 2**18  # a block that is read twice in a row is still in the cache


@dataclass(frozen=True)
class Block:
    """Some `rows` of a design."""

    rows: slice
    parts: list[Any]
    spans: list[slice]

    def times(self, w: Array) -> Array:
        """X w."""
        total: Array = self.parts[0] @ w[self.spans[0]]
        for part, span in zip(self.parts[1:], self.spans[1:], strict=True):
            total += part @ w[span]
        return total

    def sum_rows(self, weights: Array) -> Array:
        """Xᵀ weights."""
        sums = [weights @ part for part in self.parts]
        return np.asarray(sums[0]) if len(sums) == 1 else np.concatenate(sums)


@dataclass(frozen=True)
class Design:
    """Matrices side by side: arrays or CSR, in float32 or float64. Products are in float64."""

    parts: list[Any]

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

    def take(self, rows: Array | slice) -> "Design":
        return Design([part[rows] for part in self.parts])

    def dense(self) -> Array:
        parts = [part.toarray() if sparse.issparse(part) else part for part in self.parts]
        return np.hstack(parts, dtype=np.float64)

    def variances(self, weights: Array, means: Array) -> Array:
        """Of each column, under weights that sum to 1."""

        def squares(block: Block) -> Array:
            sums = [
                _squares_about(part, means[span], weights[block.rows])
                for part, span in zip(block.parts, block.spans, strict=True)
            ]
            return np.concatenate(sums)

        return np.asarray(sum(self.map(squares)))

    @cached_property
    def _blocks(self) -> list[Block]:
        ends = np.cumsum([part.shape[1] for part in self.parts]).tolist()
        spans = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]
        # Each block returns a sum as wide as the design, which must not outweigh the block.
        count = self.cells // max(_BLOCK_CELLS, 6 * self.shape[1])
        size = -(-self.shape[0] // max(count - count % 2, 1))
        return [
            Block(rows, [_view(part, rows) for part in self.parts], spans)
            for rows in row_blocks(self.shape[0], min(max(size, 1), 2**16))
        ]


def _view(part: Any, rows: slice) -> Any:
    if not sparse.issparse(part):
        return part[rows]
    # Slicing a CSR matrix, or building one from slices, would copy its entries.
    view = sparse.csr_array((rows.stop - rows.start, part.shape[1]), dtype=part.dtype)
    entries = slice(part.indptr[rows.start], part.indptr[rows.stop])
    view.data, view.indices = part.data[entries], part.indices[entries]
    view.indptr = part.indptr[rows.start : rows.stop + 1] - entries.start
    return view


def _squares_about(part: Any, centers: Array, weights: Array) -> Array:
    if not sparse.issparse(part):
        centered = part - centers
        return np.asarray(weights @ np.square(centered, out=centered))
    if not (total := weights.sum()):
        return np.zeros(len(centers))
    means, variances = mean_variance_axis(part.astype(np.float64), 0, weights)
    return np.asarray(total * (variances + (means - centers) ** 2))
