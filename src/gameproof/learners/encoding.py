"""Turn raw columns into the numbers that a linear model multiplies."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from gameproof._util.errors import InputError, listing
from gameproof.data.dataset import Dataset
from gameproof.data.design import Design, Matrix
from gameproof.data.partitions import Partitions
from gameproof.data.table import Array, Table
from gameproof.data.values import as_number
from gameproof.data.words import vocabulary
from gameproof.threat.costs.base import Moves
from gameproof.threat.costs.column import ColumnPrice, holds_categories
from gameproof.threat.costs.geometry import Ball
from gameproof.threat.threat import Threat

M = TypeVar("M", bound=Moves)

# In an unchangeable column with more values than this, a value seen once is as good as an
# identifier. It teaches nothing, and would be copied into the model file.
_MANY_CATEGORIES = 100


@dataclass(frozen=True)
class Encoding:
    """The numeric columns, an indicator for each of `flagged`, one column per category, then words.

    An empty numeric cell takes its column's mean. An empty categorical cell is one more category,
    after the others.
    """

    numeric: pd.Index
    means: Array
    flagged: list[Hashable]
    categories: dict[Hashable, list[Hashable]]
    vocabularies: dict[Hashable, pd.Index]

    @classmethod
    def learn(
        cls,
        data: Dataset,
        features: pd.Index,
        prices: Mapping[Hashable, ColumnPrice],
        text: list[Hashable],
        keep: Collection[Hashable],
    ) -> tuple["Encoding", Partitions["Encoded"]]:
        """The encoding of the training rows, and those rows with just their numbers."""
        table, features = data.preview.table, features.drop(text)
        candidates = features if table.is_frame else list(prices)
        categorical = {
            name: prices.get(name)
            for name in candidates
            if holds_categories(table, name, prices.get(name))
        }
        numeric = features.drop(list(categorical))
        parts = data.partitions.map(with_numbers, numeric)
        (sums, unfilled, gaps), repeats, words = parts.map_reduce(
            _survey, numeric, categorical, text
        )
        means = np.divide(sums, 1 - unfilled, np.zeros_like(sums), where=unfilled < 1 - 1e-12)
        blankable = [name for name, price in prices.items() if price.blank is not None]
        flagged = numeric[(gaps > 0) | numeric.isin(blankable)].tolist()
        for name in repeats.keys() - {*prices, *keep}:
            if not isinstance(table.dtype(name), pd.CategoricalDtype):
                _refuse_damaged_numbers(name, repeats[name])
        categories = {name: _categories(found, name in prices) for name, found in repeats.items()}
        vocabularies = {name: vocabulary(found) for name, found in words.items()}
        return cls(numeric, means, flagged, categories, vocabularies), parts

    @cached_property
    def starts(self) -> dict[Hashable, int]:
        """Where each indicator, and each column's first category, is."""
        sizes = [1] * len(self.flagged) + [len(known) + 1 for known in self.categories.values()]
        starts = len(self.numeric) + np.cumsum([0, *sizes])
        return dict(zip([*self.flagged, *self.categories], starts.tolist(), strict=False))

    @cached_property
    def word_spans(self) -> dict[Hashable, slice]:
        ends = self._first_word + np.cumsum([0, *map(len, self.vocabularies.values())])
        return dict(zip(self.vocabularies, map(slice, ends[:-1], ends[1:]), strict=True))

    @property
    def width(self) -> int:
        return self._first_word + sum(map(len, self.vocabularies.values()))

    @property
    def _first_word(self) -> int:
        categories = sum(len(known) + 1 for known in self.categories.values())
        return len(self.numeric) + len(self.flagged) + categories

    def movable(self, geometry: M) -> tuple[M, Array]:
        """A geometric cost with one column per word of its text, and where its columns are."""
        columns = geometry.columns
        is_text = columns.isin(list(self.vocabularies))
        positions: Array = self.numeric.get_indexer(columns)
        if (unknown := (positions < 0) & ~is_text).any():
            name = columns[unknown.argmax()]
            reason = "holds categories" if name in self.categories else "the model does not read"
            raise InputError(f"The cost moves column {name!r}, which {reason}. Take it out.")
        if not is_text.any():
            return geometry, positions
        if not isinstance(geometry, Ball):
            raise InputError(
                f"Text such as {columns[is_text][0]!r} takes word, norm or quadratic costs."
            )
        everything = np.arange(self.width)
        spans = [
            everything[self.word_spans.get(n, slice(p, p + 1))]
            for n, p in zip(columns, positions, strict=True)
        ]
        owners = np.repeat(np.arange(len(columns)), [len(span) for span in spans])
        return replace(
            geometry, columns=columns[owners], scale=geometry.scale[owners]
        ), np.concatenate(spans)

    def sources(self) -> pd.Index:
        """The raw column behind each encoded one."""
        repeated = [name for name, known in self.categories.items() for _ in range(len(known) + 1)]
        words = [name for name, vocabulary in self.vocabularies.items() for _ in vocabulary]
        return pd.Index([*self.numeric, *self.flagged, *repeated, *words])

    def names(self) -> list[str]:
        return [
            *map(str, self.numeric),
            *(f"{name} is empty" for name in self.flagged),
            *(
                label
                for name, known in self.categories.items()
                for label in [*(f"{name} = {category}" for category in known), f"{name} is empty"]
            ),
            *(f"{name} has {word}" for name, words in self.vocabularies.items() for word in words),
        ]

    def design(self, table: Table, numbers: Matrix, missing: pd.Index) -> Design:
        """`numbers` holds the numeric columns, of which `missing` have empty cells.

        An unknown category is read as no category.
        """
        if len(missing):
            numbers = _filled(numbers, self.means)
        bags = [table.bag(name).unit_rows(words) for name, words in self.vocabularies.items()]
        parts = [numbers, *([self._indicators(table)] if self.starts else []), *bags]
        return Design([part for part in parts if part.shape[1]] or [numbers])

    def _indicators(self, table: Table) -> sparse.csr_array:
        # Each row has one entry per indicator or categorical column, and some of them are zero.
        places = np.empty((len(table), len(self.starts)), np.int32)
        ones = np.empty(places.shape, np.float32)
        for slot, (name, start) in enumerate(self.starts.items()):
            if name in self.categories:
                codes = table.codes(name, self.categories[name])
                places[:, slot], ones[:, slot] = np.maximum(codes, 0), codes >= 0
            else:
                places[:, slot], ones[:, slot] = 0, np.isnan(table.numbers(name))
            places[:, slot] += start - len(self.numeric)
        index_type = np.int32 if places.size < 2**31 - 1 else np.int64
        row_starts = np.arange(0, places.size + 1, places.shape[1], dtype=index_type)
        shape = (len(table), self._first_word - len(self.numeric))
        return sparse.csr_array((ones.ravel(), places.ravel(), row_starts), shape)


class Encoded(NamedTuple):
    """Some training rows, raw and as numbers."""

    data: Dataset
    design: Design

    def with_idle_copies(self, threat: Threat) -> "Encoded":
        """See `Threat.with_idle_copies`. They come after encoding, which counts repeated values."""
        data, origins = threat.with_idle_copies(self.data)
        return self if isinstance(origins, slice) else Encoded(data, self.design.take(origins))


def with_numbers(data: Dataset, numeric: pd.Index) -> Encoded:
    return Encoded(data, Design([data.table.matrix(numeric)]))


def encoded(rows: Encoded, encoding: Encoding) -> Encoded:
    table, design = rows.data.table, rows.design
    missing = table.with_missing(encoding.numeric[encoding.numeric.isin(encoding.flagged)])
    return rows._replace(design=encoding.design(table, design.parts[0], missing))


def _survey(
    rows: Encoded,
    numeric: pd.Index,
    categorical: Mapping[Hashable, ColumnPrice | None],
    text: list[Hashable],
) -> tuple[Array, dict[Hashable, dict[Hashable, int]], dict[Hashable, dict[str, int]]]:
    """Each number's weighted sum and empty cells, and the rows with each category and word."""
    table, weights = rows.data.table, rows.data.fractions
    numbers = np.zeros((3, len(numeric)))
    with np.errstate(invalid="ignore"):
        numbers[0] = rows.design.sum_rows(weights)
    for name in table.with_missing(numeric[~np.isfinite(numbers[0])]):
        empty = np.isnan(values := table.numbers(name))
        filled_sum = weights[~empty] @ values[~empty]
        numbers[:, numeric.get_loc(name)] = filled_sum, weights[empty].sum(), empty.sum()
    repeats = {n: _repeats(table, n, price, weights > 0) for n, price in categorical.items()}
    return numbers, repeats, {name: table.bag(name).frequencies(weights > 0) for name in text}


def _repeats(
    table: Table, name: Hashable, price: ColumnPrice | None, counted: Array
) -> dict[Hashable, int]:
    # A rare category can be claimed even in a fold that lacks it.
    try:
        known = table.own_categories(name) if price is None else table.categories(name)
    except TypeError:
        known = [None]
    for category in known:
        if not isinstance(category, str | int | float):
            kind = table.dtype(name) if category is None else type(category).__name__
            raise InputError(
                f"Column {name!r} holds values of type {kind}, where each argument must be a "
                "string or a number. Convert the column, or list it under 'ignore' in the threat."
            )
    if price is not None:  # all of them are kept
        return dict.fromkeys(known, 0)
    repeats = np.bincount(table.codes(name, known)[counted], minlength=len(known))
    return dict(zip(known, repeats.tolist(), strict=False))


def _refuse_damaged_numbers(name: Hashable, repeats: dict[Hashable, int]) -> None:
    """One bad cell makes pandas read a whole column as text."""
    rows = pd.Series(repeats.values(), pd.Index(list(repeats), object))
    if rows.empty or np.isnan(as_number(rows.idxmax())):
        return
    is_number = pd.to_numeric(rows.index, errors="coerce").notna()
    if 0 < rows[~is_number].sum() <= rows.sum() / 20:
        raise InputError(
            f"Column {name!r} holds numbers, but also {listing(rows.index[~is_number], 3)}. Fix "
            "those cells. If it holds categories, list it under 'keep' in the threat."
        )


def _categories(repeats: dict[Hashable, int], can_change: bool) -> list[Hashable]:
    least = 2 if len(repeats) > _MANY_CATEGORIES and not can_change else 0
    known = (category for category, rows in repeats.items() if rows >= least)
    return sorted(known, key=lambda category: (isinstance(category, str), category))


def _filled(numbers: Matrix, means: Array) -> Matrix:
    filled = numbers.astype(np.float64)
    if sparse.issparse(filled):
        filled.data = np.where(np.isnan(filled.data), means[filled.indices], filled.data)
    else:
        np.copyto(filled, means, where=np.isnan(filled))
    return filled
