"""Labelled, weighted rows: who deserves acceptance, and how much each row counts."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gameproof._util.errors import InputError
from gameproof.data.labels import MISTAKES, Target, class_shares, favorable_position, sorted_labels
from gameproof.data.partitions import InMemory, Partitions
from gameproof.data.table import Array, Context, Table
from gameproof.data.values import find_value

R = TypeVar("R")

_SEED = 0x5A3D_91C7  # not a seed that the user's own labels were drawn with
# A table this small is compared in memory, where every learner and option works.
MANAGEABLE_ROWS, MANAGEABLE_BYTES = 200_000, 2**31


@dataclass(eq=False, repr=False)
class Dataset:
    """Rows with labels and weights, in memory. `DaskDataset` holds them in many partitions.

    Code that works on either reads `preview`, `sample` and `map_reduce`, whose results do not
    depend on the partitions, but for rounding. Code that needs all rows reads `table` or an array
    with one entry per row, and on Dask gets `NotInMemory`. Pairs are (cheaters, deserving).

    Attributes
    ----------
    table : Table
        The cells.
    deserving : bool array of shape (rows,)
        Which rows have the favorable label.
    sample_weight : float array of shape (rows,), or None if all rows count alike
    classes : array of shape (2,)
        The labels, sorted.
    target : Target
    row_stakes : float array of shape (rows,), or None unless the stakes are formulas
        Their values, worked out while the table still had all its columns.
    parent_totals, parent_staked, rows_before : pairs
        For a partition or a sample of a larger dataset: its `totals` and `staked`, and the `sizes`
        of the earlier partitions.
    positions : int array of shape (rows,), or None
        For the result of `take`: where these rows were.
    """

    table: Table
    deserving: Array
    sample_weight: Array | None
    classes: Array
    target: Target
    row_stakes: Array | None = None
    parent_totals: tuple[float, float] | None = None
    parent_staked: tuple[float, float] | None = None
    rows_before: tuple[int, int] = (0, 0)
    positions: Array | None = None

    @staticmethod
    def of(table: Table, y: ArrayLike, target: Target, weights: ArrayLike | None) -> "Dataset":
        """Rows that may hold just one class, as a partition may."""
        classes, is_last = sorted_labels(y)
        if len(is_last) != len(table):
            raise InputError(f"There are {len(table):,} rows but {len(is_last):,} labels.")
        favors_last = find_value(target.favorable, classes.tolist()) == len(classes) - 1
        deserving = is_last if favors_last else ~is_last
        counts = target.sample_weight(table, weights)
        stakes = None if target.row_stakes is None else target.row_stakes(table, deserving)
        return Dataset(table, deserving, counts, classes, target, stakes)

    @cached_property
    def sizes(self) -> tuple[int, int]:
        """The number of rows of each class."""
        deserving = int(np.count_nonzero(self.deserving))
        return len(self.deserving) - deserving, deserving

    @property
    def size(self) -> int:
        return sum(self.sizes)

    @cached_property
    def totals(self) -> tuple[float, float]:
        """The summed sample weights of each class."""
        if self.sample_weight is None:
            return float(self.sizes[0]), float(self.sizes[1])
        cheaters, deserving = np.bincount(self.deserving, self.sample_weight, minlength=2)
        return float(cheaters), float(deserving)

    @property
    def money(self) -> Array | None:
        """Shape (rows,): what a mistake on each row costs, or None unless the stakes state it.

        Neither sample weights nor a tilt are in it.
        """
        stakes = self.target.stakes
        if isinstance(stakes, str) or self.row_stakes is not None:
            return self.row_stakes
        by_class = np.array([stakes[mistake] for mistake in MISTAKES], float)
        return np.asarray(by_class[self.deserving.view(np.uint8)])

    @property
    def relative_weights(self) -> Array | None:
        """Shape (rows,): each row's weight in accuracy within its class, or None if all are 1."""
        if self.row_stakes is None or self.sample_weight is None:
            return self.sample_weight if self.row_stakes is None else self.row_stakes
        return np.asarray(self.sample_weight * self.row_stakes)

    @cached_property
    def staked(self) -> tuple[float, float]:
        """The summed `relative_weights` of each class."""
        if self.row_stakes is None:
            return self.totals
        cheaters, deserving = np.bincount(self.deserving, self.relative_weights, minlength=2)
        return float(cheaters), float(deserving)

    @cached_property
    def shares(self) -> tuple[float, float]:
        """The share of accuracy that rests on each class, under the stakes."""
        return class_shares(self.target.stakes, self.parent_staked or self.staked, self.target.tilt)

    @cached_property
    def weights(self) -> Array:
        """Shape (rows,): sample weights times stakes, which sum to 1 over all partitions."""
        per_unit = np.divide(self.shares, self.parent_staked or self.staked)
        weights: Array = per_unit[self.deserving.view(np.uint8)]
        relative = self.relative_weights
        return weights if relative is None else weights * relative

    @property
    def counts(self) -> Array:
        """Shape (rows,): the sample weights, which are 1 if there are none."""
        return np.ones(self.size) if self.sample_weight is None else self.sample_weight

    @property
    def fractions(self) -> Array:
        """Shape (rows,): sample weights without stakes, which sum to 1 over all partitions."""
        return self.counts / sum(self.parent_totals or self.totals)

    @property
    def signed_weights(self) -> Array:
        """Shape (rows,): what rejecting each row adds to the accuracy."""
        return np.asarray(self.weights * (1 - 2.0 * self.deserving))

    @property
    def squares(self) -> Array:
        """Shape (2,): the summed squares of each class's sample weights."""
        if self.sample_weight is None:
            return np.array(self.totals)
        return np.bincount(self.deserving, self.sample_weight**2, minlength=2)

    @property
    def effective_sizes(self) -> Array:
        """Shape (2,): how many equally weighted rows of each class would be as informative."""
        return np.asarray(np.square(self.totals) / self.squares)

    @property
    def labels(self) -> Array:
        """Shape (rows,): the labels as the user spelt them."""
        favors_last = bool(favorable_position(self.target.favorable, self.classes))
        labels: Array = self.classes[(self.deserving == favors_last).view(np.uint8)]
        return labels

    @property
    def ranks(self) -> Array:
        """Shape (rows,): each row's position among the rows of its class in all partitions."""
        sides, (cheaters, deserving) = self.deserving, self.rows_before
        ranks = np.where(sides, deserving + np.cumsum(sides), cheaters + np.cumsum(~sides))
        return np.asarray(ranks - 1)

    @property
    def partitions(self) -> Partitions["Dataset"]:
        """Consecutive rows, each run of them a dataset in memory."""
        return InMemory(self)

    @property
    def preview(self) -> "Dataset":
        """Rows in memory that show the columns and their types: all, or a sample on Dask."""
        return self

    def map_reduce(self, work: Callable[..., R], *args: object) -> R:
        """The sum of `work(partition, *args)` over the partitions."""
        return self.partitions.map_reduce(work, *args)

    def map_tables(self, change: Callable[..., Table], *args: object) -> "Dataset":
        """The same labels and weights, with `change(table, *args)` for each partition's cells."""
        return replace(self, table=change(self.table, *args))

    def tilted(self, factor: float) -> "Dataset":
        """The same rows, with the deserving's stakes times `factor` in `weights` and `shares`."""
        return replace(self, target=self.target._replace(tilt=self.target.tilt * factor))

    def with_context(self, context: Context) -> "Dataset":
        """The same rows, with `context` on the table of every partition and subset."""
        return self.map_tables(Table.with_context, context)

    def categories(self, names: Sequence[Hashable]) -> dict[Hashable, list[object]]:
        """The distinct values of these columns in all rows, in the order of first appearance."""
        found = self.map_reduce(_categories, names) if names else {}
        return {name: list(seen) for name, seen in found.items()}

    def take(self, rows: Array) -> "Dataset":
        """The rows at these positions, as a dataset of their own."""
        weights = None if self.sample_weight is None else self.sample_weight[rows]
        stakes = None if self.row_stakes is None else self.row_stakes[rows]
        table, deserving = self.table.take(rows), self.deserving[rows]
        return Dataset(table, deserving, weights, self.classes, self.target, stakes, positions=rows)

    def split(self, rows: Array, share: float) -> "Dataset":
        """All rows, followed by a copy of each of `rows`.

        Such a row keeps `share` of its weight, and its copy gets the rest. The weights still
        count as they do among all partitions.
        """
        parts = np.append(np.ones(self.size), np.full(len(rows), 1 - share))
        parts[rows] = share
        both = self.take(np.append(np.arange(self.size), rows))
        return replace(
            both,
            sample_weight=parts if both.sample_weight is None else parts * both.sample_weight,
            parent_totals=self.parent_totals or self.totals,
            parent_staked=self.parent_staked or self.staked,
        )

    def filter(self, mask: Callable[["Dataset"], Array]) -> "Dataset":
        """The rows that `mask` marks in each partition, as a dataset of their own."""
        return self.take(np.flatnonzero(mask(self)))

    def sample(self, per_class: int, columns: pd.Index | None = None) -> "Dataset":
        """About so many rows of each class, in memory, with weights that stand for all rows."""
        drawn = self._draw(np.divide(per_class, [self.sizes, self.totals, self.staked]), columns)
        weights = np.concatenate([np.asarray(each.sample_weight) for each in drawn])
        stakes = [each.row_stakes for each in drawn if each.row_stakes is not None]
        return Dataset(
            Table.joined([each.table for each in drawn]).with_context(drawn[0].table.context),
            np.concatenate([each.deserving for each in drawn]),
            None if (weights == 1).all() else weights,
            self.classes,
            self.target,
            np.concatenate(stakes) if stakes else None,
        )

    def collect(self, rows: int, nbytes: int) -> "Dataset":
        """The same rows, brought into memory if they are no more than this."""
        return self

    def at_most(self, rows: int) -> "Dataset":
        """Rows in memory on which to make a choice: all, or a sample of half of `rows`."""
        return self if self.size <= rows else self.sample(rows // 4)

    def _draw(self, rates: Array, columns: pd.Index | None) -> list["Dataset"]:
        """The drawn rows of each partition that has any.

        `rates` of shape (3, 2) holds each class's chance per row, per unit of sample weight, and
        per unit of relative weight. Drawing by the largest keeps a rare class and heavy rows.
        """
        sides = self.deserving.view(np.uint8)
        chances = rates[0][sides]
        for rate, sizes in zip(rates[1:], (self.sample_weight, self.relative_weights), strict=True):
            if sizes is not None:
                chances = np.maximum(chances, rate[sides] * sizes)
        # One stream of numbers runs through all partitions, with one draw per row.
        random = np.random.Generator(np.random.PCG64(_SEED).advance(sum(self.rows_before)))
        rows = np.flatnonzero(random.random(self.size) < chances)
        if not len(rows):
            return []
        drawn = (self if columns is None else self.map_tables(Table.select, columns)).take(rows)
        weights = 1 if drawn.sample_weight is None else drawn.sample_weight
        return [replace(drawn, sample_weight=weights / np.minimum(chances[rows], 1))]


def _categories(data: Dataset, names: Sequence[Hashable]) -> dict[Hashable, dict[object, int]]:
    return {name: dict.fromkeys(data.table.categories(name), 0) for name in names}
