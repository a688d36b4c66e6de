"""A dataset whose rows lie in the partitions of a Dask collection."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gameproof._util.errors import InputError
from gameproof.data.dask.graphs import Piece
from gameproof.data.dask.partitions import DaskPartitions, not_in_memory
from gameproof.data.dataset import Dataset
from gameproof.data.labels import Target, require_both, sorted_labels
from gameproof.data.table import Array, Context, Table

_Pair: TypeAlias = tuple[float, float]

_PREVIEW = 2000  # rows of each class
# A table this small costs less to collect than a solver's round trips to it.
_COLLECTED_ROWS, _COLLECTED_BYTES = 32_000, 2**26


def from_dask(X: object, y: ArrayLike, target: Target, weights: ArrayLike | None) -> Dataset:
    """The rows of a Dask frame or array. Labels and weights may be on Dask or in memory."""
    if isinstance(y, str | None) or isinstance(weights, str):
        raise InputError("Pass the labels and weights themselves, such as X['label'].")
    partitions = DaskPartitions.of(X, y, *([] if weights is None else [weights]))
    data = DaskDataset(partitions.map(_labelled, target), target)
    return data.collect(_COLLECTED_ROWS, _COLLECTED_BYTES)


class DaskDataset(Dataset):
    """Making one takes a pass over the partitions, which counts the rows of each class."""

    def __init__(
        self, partitions: DaskPartitions, target: Target, context: Context | None = None
    ) -> None:
        summaries = partitions.gather(_summary)
        if not summaries:
            raise InputError("The data has no rows.")
        sizes, totals, staked, labels, nbytes = zip(*summaries.values(), strict=True)
        ends = [tuple(end) for end in np.cumsum([(0, 0), *sizes], axis=0).tolist()]
        self.target, self.classes = target, sorted_labels(np.concatenate(labels))[0]
        self.sizes, self.totals = ends[-1], tuple(np.sum(totals, axis=0).tolist())
        self.staked = tuple(np.sum(staked, axis=0).tolist())
        require_both(target.favorable, self.classes, self.totals, self.staked)
        self._nbytes, self._context = sum(nbytes), context
        before = dict(zip(summaries, ends, strict=False))
        held = partitions.held_if_room(self._nbytes)
        whole = self.classes, self.totals, self.staked
        self._partitions = held.map_each(_placed, before, *whole).persist()

    table = deserving = sample_weight = row_stakes = property(not_in_memory)

    @property
    def partitions(self) -> DaskPartitions:
        return self._partitions

    @cached_property
    def preview(self) -> Dataset:
        return self.sample(_PREVIEW)

    def map_tables(self, change: Callable[..., Table], *args: object) -> "DaskDataset":
        changed = copy(self)
        changed._partitions = self._partitions.map(Dataset.map_tables, change, *args)
        changed.preview = self.preview.map_tables(change, *args)
        return changed

    def tilted(self, factor: float) -> Dataset:
        changed = copy(self)
        vars(changed).pop("shares", None)
        changed.preview = self.preview.tilted(factor)
        changed.target = changed.preview.target
        changed._partitions = self._partitions.map(Dataset.tilted, factor)
        return changed

    def with_context(self, context: Context) -> Dataset:
        changed = self.map_tables(Table.with_context, context)
        changed._context = context
        changed._partitions = changed._partitions.persist()  # so that the context is sent once
        return changed

    def filter(self, mask: Callable[[Dataset], Array]) -> Dataset:
        return DaskDataset(self._partitions.map(_filtered, mask), self.target, self._context)

    def sample(self, per_class: int, columns: pd.Index | None = None) -> Dataset:
        return super().sample(per_class, columns).map_tables(Table.with_context, self._context)

    def collect(self, rows: int, nbytes: int) -> Dataset:
        return self.sample(self.size) if self.size <= rows and self._nbytes <= nbytes else self

    def at_most(self, rows: int) -> Dataset:
        return self.sample(rows // 4)

    def _draw(self, rates: Array, columns: pd.Index | None) -> list[Dataset]:
        return self.map_reduce(_drawn, rates, columns)


def _labelled(partition: tuple[Piece, ...], target: Target) -> Dataset:
    number, X, y, *weights = partition
    if X.shape[0] != y.shape[0]:
        raise InputError(
            f"Partition {number} has {X.shape[0]:,} rows but {y.shape[0]:,} labels. "
            "Take both from the same data frame."
        )
    if isinstance(X, pd.DataFrame) and isinstance(y, pd.Series) and _is_reordered(X.index, y.index):
        raise InputError(
            f"Partition {number} has its rows and its labels in different orders. If it is made "
            "anew in each read, call .persist() on the data frame, or write it to Parquet first."
        )
    return Dataset.of(Table.of(X), y, target, weights[0] if weights else None)


def _is_reordered(rows: pd.Index, labels: pd.Index) -> bool:
    return not rows.equals(labels) and bool(rows.isin(labels).all() and labels.isin(rows).all())


def _summary(data: Dataset) -> tuple[tuple[int, int], _Pair, _Pair, Array, int]:
    return data.sizes, data.totals, data.staked, data.classes, data.table.nbytes


def _placed(
    data: Dataset, before: tuple[int, int], classes: Array, totals: _Pair, staked: _Pair
) -> Dataset:
    return replace(
        data, classes=classes, parent_totals=totals, parent_staked=staked, rows_before=before
    )


def _filtered(data: Dataset, mask: Callable[[Dataset], Array]) -> Dataset | None:
    return data.take(rows) if len(rows := np.flatnonzero(mask(data))) else None


def _drawn(data: Dataset, rates: Array, columns: pd.Index | None) -> list[Dataset]:
    # A subset refers to the rows that it came from, and those must not travel with it.
    return [replace(d, table=Table.of(d.table.native())) for d in data._draw(rates, columns)]
