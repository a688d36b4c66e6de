"""Turn raw columns into the numbers that a linear model multiplies."""

from collections.abc import Collection, Hashable, Mapping
from typing import NamedTuple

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
from gameproof.fitted.encoding import Encoding
from gameproof.threat.costs.column import ColumnPrice, holds_categories
from gameproof.threat.threat import Threat

# In an unchangeable column with more values than this, a value seen once is as good as an
# identifier. It teaches nothing, and would be copied into the model file.
_MANY_CATEGORIES = 100


class Encoded(NamedTuple):
    """Some training rows, raw and as numbers."""

    data: Dataset
    design: Design

    def with_idle_copies(self, threat: Threat) -> "Encoded":
        """See `Threat.with_idle_copies`. They come after encoding, which counts repeated values."""
        data, origins = threat.with_idle_copies(self.data)
        return self if isinstance(origins, slice) else Encoded(data, self.design.take(origins))


def learn_encoding(
    data: Dataset,
    features: pd.Index,
    prices: Mapping[Hashable, ColumnPrice],
    text: list[Hashable],
    keep: Collection[Hashable],
) -> tuple[Encoding, Partitions[Encoded]]:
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
    (sums, unfilled, gaps), repeats, words = parts.map_reduce(_survey, numeric, categorical, text)
    means = np.divide(sums, 1 - unfilled, np.zeros_like(sums), where=unfilled < 1 - 1e-12)
    blankable = [name for name, price in prices.items() if price.blank is not None]
    flagged = numeric[(gaps > 0) | numeric.isin(blankable)].tolist()
    for name in repeats.keys() - {*prices, *keep}:
        if not isinstance(table.dtype(name), pd.CategoricalDtype):
            _refuse_damaged_numbers(name, repeats[name])
    categories = {name: _categories(found, name in prices) for name, found in repeats.items()}
    vocabularies = {name: vocabulary(found) for name, found in words.items()}
    return Encoding(numeric, means, flagged, categories, vocabularies), parts


def _design(encoding: Encoding, table: Table, numbers: Matrix, missing: pd.Index) -> Design:
    """`numbers` holds the numeric columns, of which `missing` have empty cells.

    An unknown category is read as no category.
    """
    if len(missing):
        numbers = _filled(numbers, encoding.means)
    bags = [table.bag(name).unit_rows(words) for name, words in encoding.vocabularies.items()]
    parts = [numbers, *([_indicators(encoding, table)] if encoding.starts else []), *bags]
    return Design([part for part in parts if part.shape[1]] or [numbers])


def _indicators(encoding: Encoding, table: Table) -> sparse.csr_array:
    # Each row has one entry per indicator or categorical column, and some of them are zero.
    places = np.empty((len(table), len(encoding.starts)), np.int32)
    ones = np.empty(places.shape, np.float32)
    for slot, (name, start) in enumerate(encoding.starts.items()):
        if name in encoding.categories:
            codes = table.codes(name, encoding.categories[name])
            places[:, slot], ones[:, slot] = np.maximum(codes, 0), codes >= 0
        else:
            places[:, slot], ones[:, slot] = 0, np.isnan(table.numbers(name))
        places[:, slot] += start - len(encoding.numeric)
    index_type = np.int32 if places.size < 2**31 - 1 else np.int64
    row_starts = np.arange(0, places.size + 1, places.shape[1], dtype=index_type)
    shape = (len(table), encoding.first_word - len(encoding.numeric))
    return sparse.csr_array((ones.ravel(), places.ravel(), row_starts), shape)


def with_numbers(data: Dataset, numeric: pd.Index) -> Encoded:
    return Encoded(data, Design([data.table.matrix(numeric)]))


def encoded(rows: Encoded, encoding: Encoding) -> Encoded:
    table, design = rows.data.table, rows.design
    missing = table.with_missing(encoding.numeric[encoding.numeric.isin(encoding.flagged)])
    return rows._replace(design=_design(encoding, table, design.parts[0], missing))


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
