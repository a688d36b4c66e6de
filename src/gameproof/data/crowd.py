"""Labelled rows, in memory or in the partitions of a Dask collection."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gameproof._util.errors import InputError
from gameproof.data.parts import OnePart, Parts
from gameproof.data.population import Population, class_shares, require_both, sorted_labels
from gameproof.data.spread import is_dask
from gameproof.data.table import Array, Table, Whole
from gameproof.threat.costs import FeatureCost
from gameproof.threat.costs.base import priced_column
from gameproof.threat.followers.sample import sampled
from gameproof.threat.threat import Threat

_SEED = 0x5A3D_91C7  # not a seed that the user's own labels were drawn with
_GLIMPSE = 2000
# A table this small costs less to fetch than a solver's round trips to it.
_FETCHED_ROWS, _FETCHED_BYTES = 32_000, 2**26
# One this small is compared in memory, where every learner and option works.
MANAGEABLE_ROWS, MANAGEABLE_BYTES = 200_000, 2**31


class Part(NamedTuple):
    """Consecutive rows. `before` counts the cheaters and the deserving in earlier parts."""

    table: Table
    population: Population
    number: int = 0
    before: tuple[int, int] = (0, 0)

    @property
    def ranks(self) -> Array:
        """Each row's position among all rows of its class."""
        sides, (cheaters, deserving) = self.population.deserving, self.before
        ranks = np.where(sides, deserving + np.cumsum(sides), cheaters + np.cumsum(~sides))
        return np.asarray(ranks - 1)


@dataclass(frozen=True)
class Crowd:
    """`sizes` counts the cheaters and the deserving, and `totals` sums their row weights.

    Nothing that a crowd computes depends on how its rows are split into parts, but for rounding.
    """

    parts: Parts[Part]
    threat: Threat
    classes: Array
    sizes: tuple[int, int]
    totals: tuple[float, float]
    spread_bytes: int = 0
    whole: Whole | None = None
    glimpse: tuple[Table, Population] | None = None  # `at_hand`, if it is known already

    @classmethod
    def of(cls, X: Any, y: Any, threat: Threat, sample_weight: Any = None) -> "Crowd":
        if not is_dask(X):
            table = Table.of(X)
            return cls.in_memory(table, Population.of(table, y, threat, sample_weight))
        from gameproof.data.spread.groups import Partitions

        if isinstance(y, str | None) or isinstance(sample_weight, str):
            raise InputError("Pass the labels and weights themselves, such as X['label'].")
        weights = [] if sample_weight is None else [sample_weight]
        parts = Partitions.of(X, y, *weights).map(_labelled, threat)
        return cls._counted(parts, threat, None).fetched(_FETCHED_ROWS, _FETCHED_BYTES)

    @classmethod
    def in_memory(cls, table: Table, population: Population) -> "Crowd":
        population = replace(population, whole=None) if population.whole else population
        deserving = int(np.count_nonzero(population.deserving))
        facts = (population.classes, (len(table) - deserving, deserving), population.totals)
        return cls(OnePart(Part(table, population)), population.threat, *facts, 0, table.whole)

    @property
    def size(self) -> int:
        return sum(self.sizes)

    @property
    def shares(self) -> tuple[float, float]:
        return class_shares(self.threat, self.totals)

    @property
    def is_spread(self) -> bool:
        return self.spread_bytes > 0

    @property
    def all_rows(self) -> tuple[Table, Population]:
        """An error if they are spread."""
        return self.parts.only[:2]

    @cached_property
    def at_hand(self) -> tuple[Table, Population]:
        """All rows if they are in memory, or else a sample. Either shows the columns' types."""
        return (self.glimpse or self.sample(_GLIMPSE)) if self.is_spread else self.all_rows

    def sample(self, per_class: int, columns: pd.Index | None = None) -> tuple[Table, Population]:
        """About so many rows of each class, in memory, with weights that stand for all rows."""
        rates = np.divide(per_class, [self.sizes, self.totals])
        tables, people = zip(*self.parts.total(_drawn, rates, columns, self.is_spread), strict=True)
        deserving = np.concatenate([each.deserving for each in people])
        counts = np.concatenate([each.counts for each in people])
        unequal = None if (counts == 1).all() else counts
        population = Population(self.classes, deserving, unequal, self.threat, self.totals)
        return Table.joined(tables).within(self.whole), population

    def fetched(self, most_rows: int, most_bytes: int) -> "Crowd":
        """The same rows, in memory if they are few enough."""
        if self.is_spread and self.size <= most_rows and self.spread_bytes <= most_bytes:
            return Crowd.in_memory(*self.sample(self.size))
        return self

    def take(self, rows: Array) -> "Crowd":
        table, population = self.all_rows
        return Crowd.in_memory(table.take(rows), population.take(rows))

    def where(self, chosen: Callable[[Part], Array]) -> "Crowd":
        """Of rows in partitions, those that `chosen` marks in each part."""
        return self._counted(self.parts.map(_chosen, chosen), self.threat, self.whole)

    def informed(self, no_signals: dict[Hashable, str] | None = None) -> "Crowd":
        """The same rows, of which any part or subset knows what it needs of the others."""
        found = self.parts.total(_claimable) if _switched(self.threat) else {}
        categories = {name: list(seen) for name, seen in found.items()}
        table, population = self.at_hand
        whole = Whole(categories, sampled(table, self.threat.person), no_signals)
        parts = self.parts.map(_within, whole).kept()
        return replace(self, parts=parts, whole=whole, glimpse=(table.within(whole), population))

    @classmethod
    def _counted(cls, parts: Any, threat: Threat, whole: Whole | None) -> "Crowd":
        census = parts.total(_census)
        if census is None:
            raise InputError("The data has no rows.")
        sizes, totals, labels, size = census
        classes, totals = sorted_labels(np.concatenate(labels))[0], tuple(totals.tolist())
        require_both(threat, classes, totals)
        ends = np.cumsum([(0, 0), *sizes.values()], axis=0).tolist()
        places = dict(zip(sizes, map(tuple, ends), strict=False))
        parts = parts.held_if_room(size).map(_placed, places, classes, totals).kept()
        return cls(parts, threat, classes, tuple(ends[-1]), totals, size, whole)


def _labelled(partition: tuple[Any, ...], threat: Threat) -> Part:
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
    table = Table.of(X)
    return Part(table, Population.of_part(table, y, threat, *weights), number)


def _is_reordered(rows: pd.Index, labels: pd.Index) -> bool:
    return not rows.equals(labels) and bool(rows.isin(labels).all() and labels.isin(rows).all())


def _census(part: Part) -> tuple[dict[int, Array], Array, list[Array], int]:
    truth = part.population
    sizes = {part.number: np.bincount(truth.deserving, minlength=2)}
    return sizes, np.array(truth.totals), [truth.classes], part.table.nbytes


def _switched(threat: Threat) -> list[Hashable]:
    prices = threat.cost.prices if isinstance(threat.cost, FeatureCost) else {}
    return [key for key, price in prices.items() if price.get("switch") is not None]


def _claimable(part: Part) -> dict[Hashable, dict[Any, int]]:
    table = part.table
    names = [priced_column(key, table, table.names) for key in _switched(part.population.threat)]
    return {name: dict.fromkeys(table.categories(name), 0) for name in names}


def _placed(part: Part, places: dict[int, Any], classes: Array, totals: Any) -> Part:
    population = replace(part.population, classes=classes, whole=totals)
    return part._replace(population=population, before=places[part.number])


def _within(part: Part, whole: Whole) -> Part:
    return part._replace(table=part.table.within(whole))


def _chosen(part: Part, chosen: Callable[[Part], Array]) -> Part | None:
    if not len(rows := np.flatnonzero(chosen(part))):
        return None
    return Part(part.table.take(rows), part.population.take(rows), part.number)


def _drawn(
    part: Part, rates: Array, columns: pd.Index | None, travels: bool
) -> list[tuple[Table, Population]]:
    """Drawing within each class, by count or by weight, keeps a rare class and heavy rows."""
    table, population = part[:2]
    sides = population.deserving.view(np.uint8)
    chances = rates[0][sides]
    if population.counts is not None:
        chances = np.maximum(chances, rates[1][sides] * population.counts)
    # One stream of numbers runs through all parts, with one draw per row.
    random = np.random.Generator(np.random.PCG64(_SEED).advance(sum(part.before)))
    rows = np.flatnonzero(random.random(len(table)) < chances)
    if not len(rows):
        return []
    drawn = population.take(rows)
    taken = (table if columns is None else table.select(columns)).take(rows)
    counts = (1 if drawn.counts is None else drawn.counts) / np.minimum(chances[rows], 1)
    # A subset refers to the rows that it came from, and those must not travel with it.
    return [(Table.of(taken.native()) if travels else taken, replace(drawn, counts=counts))]
