"""Labelled rows, in memory or in the partitions of a Dask collection."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gameproof.costs import FeatureCost
from gameproof.costs.base import priced_column
from gameproof.errors import InputError
from gameproof.parts import OnePart, Parts
from gameproof.population import Population, class_shares, require_both, sorted_labels
from gameproof.spread import is_spread
from gameproof.table import Array, Table, Whole
from gameproof.threat import Threat

_SEED = 0x5A3D_91C7  # not a seed that the user's own labels were drawn with
_GLIMPSE = 2000
# A table this small costs less to fetch than a solver's round trips to it.
_FETCHED_ROWS, _FETCHED_BYTES = 32_000, 2**26


class Part(NamedTuple):
    """Consecutive rows. `before` counts the cheaters and the deserving in earlier parts."""

    table: Table
    population: Population
    before: tuple[int, int] = (0, 0)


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

    @classmethod
    def of(cls, X: Any, y: Any, threat: Threat, sample_weight: Any = None) -> "Crowd":
        if not is_spread(X):
            table = Table.of(X)
            return cls.in_memory(table, Population.of(table, y, threat, sample_weight))
        from gameproof.spread.groups import Partitions

        if isinstance(y, str | None) or isinstance(sample_weight, str):
            raise InputError("Pass the labels and weights themselves, such as X['label'].")
        weights = [] if sample_weight is None else [sample_weight]
        parts = Partitions.of(X, y, *weights).map(_labelled, threat)
        return cls._counted(parts, threat, {}).fetched(_FETCHED_ROWS, _FETCHED_BYTES)

    @classmethod
    def in_memory(cls, table: Table, population: Population) -> "Crowd":
        deserving = int(np.count_nonzero(population.deserving))
        facts = (population.classes, (len(table) - deserving, deserving), population.totals)
        return cls(OnePart(Part(table, population)), population.threat, *facts)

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
    def at_hand(self) -> tuple[Table, Population]:
        """All rows if they are in memory, or else the glimpse. Either shows the columns' types."""
        return self.glimpse if self.is_spread else self.parts.only[:2]

    @cached_property
    def glimpse(self) -> tuple[Table, Population]:
        """A sample that shows what the columns hold."""
        return self.sample(_GLIMPSE)

    def sample(self, per_class: int) -> tuple[Table, Population]:
        """About so many rows of each class, in memory, with weights that stand for all rows."""
        rates = np.divide(per_class, [self.sizes, self.totals])
        return self._joined(self.parts.total(_drawn, rates, self.is_spread))

    def fetched(self, most_rows: int, most_bytes: int) -> "Crowd":
        """The same rows, in memory if they are few enough."""
        if self.is_spread and self.size <= most_rows and self.spread_bytes <= most_bytes:
            table, population = self.sample(self.size)
            return Crowd.in_memory(table, replace(population, whole=None))
        return self

    def take(self, rows: Array) -> "Crowd":
        table, population, _ = self.parts.only
        return Crowd.in_memory(table.take(rows), population.take(rows))

    def where(self, chosen: Callable[[Array], Array]) -> "Crowd":
        """The rows that `chosen` picks, given each row's rank within its class."""
        parts = self.parts.map(_chosen, chosen)
        if self.is_spread:
            return self._counted(parts, self.threat, self.categories)
        return Crowd.in_memory(*parts.only[:2])  # type: ignore[index]

    @cached_property
    def categories(self) -> dict[Hashable, list[Any]]:
        """Of each column in which a category can be claimed."""
        found = self.parts.total(_claimable)
        return {name: list(categories) for name, categories in found.items()}

    def informed(self) -> "Crowd":
        """The same rows, of which any part or subset knows what it needs of the others."""
        whole = Whole(self.categories, self.glimpse[0] if self.is_spread else None)
        crowd = replace(self, parts=self.parts.map(_within, whole))
        vars(crowd)["categories"] = self.categories
        if self.is_spread:
            vars(crowd)["glimpse"] = self.glimpse[0].within(whole), self.glimpse[1]
        return crowd

    @classmethod
    def _counted(cls, parts: Any, threat: Threat, known: dict[Hashable, list[Any]]) -> "Crowd":
        census = parts.total(_census)
        if census is None:
            raise InputError("The data has no rows.")
        keys, sizes, totals, labels, size, found = census
        classes = sorted_labels(np.array(list(labels), next(iter(labels.values()))[0]))[0]
        totals = tuple(totals.tolist())
        require_both(threat, classes, totals)
        ends = np.cumsum([(0, 0), *sizes], axis=0).tolist()
        places = dict(zip(keys, map(tuple, ends), strict=False))
        parts = parts.held_if_room(size).map(_placed, places, classes, totals).kept()
        crowd = cls(parts, threat, classes, tuple(ends[-1]), totals, size)
        vars(crowd)["categories"] = known or {name: list(seen) for name, seen in found.items()}
        return crowd

    def _joined(self, pieces: list[tuple[Table, Population]]) -> tuple[Table, Population]:
        tables, people = zip(*pieces, strict=True)
        deserving = np.concatenate([each.deserving for each in people])
        counts = np.concatenate([each.counts for each in people])
        unequal = None if (counts == 1).all() else counts
        population = Population(self.classes, deserving, unequal, self.threat, self.totals)
        return Table.joined(tables), population


def _labelled(partition: tuple[Any, ...], threat: Threat) -> Part:
    index, X, y, *weights = partition
    if X.shape[0] != y.shape[0]:
        raise InputError(
            f"Partition {index} has {X.shape[0]:,} rows but {y.shape[0]:,} labels. "
            "Take both from the same data frame."
        )
    table = Table.of(X)
    return Part(table, Population.of_part(table, y, threat, *weights), (index, 0))


def _census(part: Part) -> tuple[Any, ...]:
    """Until a part is placed, `before` only tells it from the others."""
    table, population, key = part
    classes = population.classes
    sizes = np.bincount(population.deserving, minlength=2)
    labels = {label: [classes.dtype if classes.dtype.kind != "U" else object] for label in classes}
    return [key], [sizes], np.array(population.totals), labels, table.nbytes, _claimable(part)


def _claimable(part: Part) -> dict[Hashable, dict[Any, int]]:
    table, cost = part.table, part.population.threat.cost
    prices = cost.prices if isinstance(cost, FeatureCost) else {}
    keys = [key for key, price in prices.items() if price.get("switch") is not None]
    names = [priced_column(key, table, table.names) for key in keys]
    return {name: dict.fromkeys(table.categories(name), 0) for name in names}


def _placed(part: Part, places: dict[Any, Any], classes: Array, totals: Any) -> Part:
    population = replace(part.population, classes=classes, whole=totals)
    return Part(part.table, population, places[part.before])


def _within(part: Part, whole: Whole) -> Part:
    return part._replace(table=part.table.within(whole))


def _chosen(part: Part, chosen: Callable[[Array], Array]) -> Part | None:
    table, population, (cheaters, deserving) = part
    ranks = np.where(
        population.deserving,
        deserving + np.cumsum(population.deserving),
        cheaters + np.cumsum(~population.deserving),
    )
    rows = np.flatnonzero(chosen(ranks - 1))
    return Part(table.take(rows), population.take(rows), part.before) if len(rows) else None


def _drawn(part: Part, rates: Array, travels: bool) -> list[tuple[Table, Population]]:
    """Drawing within each class, by count or by weight, keeps a rare class and heavy rows."""
    table, population, before = part
    sides = population.deserving.view(np.uint8)
    chances = rates[0][sides]
    if population.counts is not None:
        chances = np.maximum(chances, rates[1][sides] * population.counts)
    # One stream of numbers runs through all parts, with one draw per row.
    random = np.random.Generator(np.random.PCG64(_SEED).advance(sum(before)))
    rows = np.flatnonzero(random.random(len(table)) < chances)
    if not len(rows):
        return []
    drawn, taken = population.take(rows), table.take(rows)
    counts = (1 if drawn.counts is None else drawn.counts) / np.minimum(chances[rows], 1)
    # A subset refers to the rows that it came from, and those must not travel with it.
    return [(Table.of(taken.native()) if travels else taken, replace(drawn, counts=counts))]
