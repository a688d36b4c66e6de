"""The rows in which to look for columns that follow others, as numbers."""

from collections.abc import Collection, Hashable
from copy import copy
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from gameproof._util.threads import row_blocks
from gameproof.data.table import Array, Table
from gameproof.threat.followers.dependence import first_rows
from gameproof.threat.followers.rule import FEWEST_ROWS, Columns
from gameproof.threat.followers.screening import bunched
from gameproof.threat.formulas.formula import code, codes

MOST_COLUMNS = 3000
FEW_VALUES = 32
MOST_KEYS = 100  # a number with more values that repeats is more likely one person's than a code
MOST_RARE = 500  # rare columns, up to which each gets the whole search
_RARE = 0.05  # a rare column has other values than its usual one in less than this share of rows
_MOST_DUMMIES = 12
_MOST_PAIRED = 300  # columns, up to which their gaps are looked at too


def as_numbers(table: Table, names: pd.Index, text: Collection[Hashable]) -> pd.DataFrame:
    """Each cell as a number, a category's `code`, or a text's length."""
    if table.is_sparse:  # the fullest columns are the likeliest to be computed
        filled = np.bincount(table.data.indices, minlength=len(table.names))[names]
        names = names[np.sort(np.argsort(-filled, kind="stable")[:MOST_COLUMNS])]
    names = names[:MOST_COLUMNS]
    is_number = names.isin(table.numeric(names))
    cells = np.empty((len(table), len(names)), order="F")
    cells[:, is_number] = table.dense(names[is_number])
    for place in np.flatnonzero(~is_number):
        column = table.column(names[place])
        cells[:, place] = _lengths(column) if names[place] in text else _codes(column)
    cells[~(np.abs(cells) < 1e100)] = np.nan
    return pd.DataFrame(cells, columns=names, copy=False)


class Features(NamedTuple):
    """Inputs as `values` and as `ranks`, a column for each. A category owns several."""

    owners: Array
    values: Array
    ranks: Array

    def at(self, places: Array | list[int]) -> "Features":
        return Features(self.owners[places], self.values[:, places], self.ranks[:, places])


class Sample:
    """The distinct rows of `table` in random order, in those of its columns that vary.

    `numbers` holds the table `as_numbers`, and `cells` has a column of those for each of `names`.
    `coded` names the columns of numbers that stand for categories.
    """

    def __init__(
        self,
        table: Table,
        numbers: pd.DataFrame,
        text: Collection[Hashable],
        coded: Collection[Hashable],
    ) -> None:
        cells, names = numbers.to_numpy(), numbers.columns
        is_number = names.isin(table.numeric(names))
        hashes, odd = np.zeros(len(cells), np.uint64), _odd_numbers(len(names))
        for block in row_blocks(len(names), 32):  # small enough for the processor's cache
            part = cells.T[block]
            hashes += odd[block] @ pd.util.hash_array(part.ravel()).reshape(part.shape)
        rows = first_rows(hashes)
        # Copies of a row are no more evidence than the row, unless few values make rows repeat.
        if len(rows) <= MOST_KEYS:
            most_values = _ranked(cells[rows])[1].max(initial=0)
            if most_values <= max(len(rows) / 2, _MOST_DUMMIES * (len(names) <= 3)):
                rows = np.arange(len(cells))
        rows = np.random.default_rng(0).permutation(rows)
        cells, table = cells.T.take(rows, axis=1).T, table.take(rows)  # columns stay contiguous
        ranks, counts, usual = _ranked(cells)
        varies = counts > 1
        self.names: list[Hashable] = names[varies].tolist()
        if not varies.all():
            cells, ranks = np.asfortranarray(cells[:, varies]), ranks[:, varies]
        self.cells, self.ranks = cells, ranks
        self.counts = counts[varies]  # of distinct values, the empty one included
        self.is_unusual = self.ranks != usual[varies]  # not the commonest value of its column
        self.is_text = names[varies].isin(text)
        self.is_category = ~is_number[varies] & ~self.is_text
        self.is_amount = is_number[varies]
        # Equal fractions betray a common origin, such as one person. Only whole numbers are codes.
        self.is_whole = is_whole = np.array(
            [not (np.floor(column) < column).any() for column in cells.T], bool
        )
        few = self.counts <= np.minimum(np.where(is_whole, MOST_KEYS, FEW_VALUES), len(cells) / 3)
        self.is_key = (self.is_category | few | names[varies].isin(coded)) & ~self.is_text
        self._table = table

    def without_rare(self, moving: Collection[Hashable]) -> "Sample":
        """Without the many nearly constant columns of a table such as counts of words.

        Among thousands of those, chance alone suggests thousands of relations. A column stays if
        people can move it, or if its few other values go with a column that moves or is common. So
        do two that are filled in the same rows, as a refund and its share of the price are.
        """
        is_unusual = self.is_unusual
        stays = (is_unusual.mean(axis=0) >= _RARE) | pd.Index(self.names).isin(moving)
        if (~stays).sum() <= MOST_RARE:
            return self
        linked = np.flatnonzero(stays)
        for _ in range(2):  # the second round brings in the other inputs of a rare follower
            linked = np.flatnonzero(~stays)[bunched(is_unusual[:, ~stays], self.ranks[:, linked])]
            stays[linked] = True
        patterns = pd.Index(map(bytes, np.packbits(is_unusual, axis=0).T), object)
        stays |= patterns.duplicated(False) & (is_unusual.sum(axis=0) >= FEWEST_ROWS)
        sample = copy(self)
        sample.names = list(compress(self.names, stays))
        kinds = "is_text", "is_category", "is_amount", "is_whole", "is_key"
        for name in "cells", "ranks", "counts", "is_unusual", *kinds:
            setattr(sample, name, getattr(self, name)[..., stays])
        return sample

    @cached_property
    def columns(self) -> Columns:
        return dict(zip(self.names, self.cells.T, strict=True))

    @cached_property
    def categories(self) -> dict[int, dict[float, str]]:
        """For each column of few categories, the text behind each code."""
        places = np.flatnonzero(self.is_category & (self.counts <= FEW_VALUES)).tolist()
        shown = {place: self._table.own_categories(self.names[place]) for place in places}
        return {
            place: {code(value): value for value in values if isinstance(value, str)}
            for place, values in shown.items()
        }

    @property
    def sources(self) -> list[tuple[int, ...]]:
        """The columns behind each feature."""
        return self._features[0]

    @property
    def features(self) -> Array:
        """The columns, then the words in each text, and the gap between each two close columns."""
        return self._features[1]

    @property
    def feature_ranks(self) -> Array:
        return self._features[2]

    def levels(self) -> tuple[Array, Array, Array]:
        """The features as `screening.roughness` takes them."""
        rows, extra = len(self.cells), len(self.sources) - len(self.names)
        is_smooth = np.append((self.counts > FEW_VALUES) & ~self.is_category, np.ones(extra, bool))
        is_smooth |= np.append(self.counts > rows / 2, np.ones(extra, bool)) & (rows < 64)
        steps = np.where(is_smooth, max(rows // 20, 6), 0).astype(np.int16)
        levels = np.ascontiguousarray(np.rint(2 * rows * self.feature_ranks), np.int16)
        is_key = self.is_category | (self.is_key & (self.counts > MOST_KEYS))
        return levels, steps, np.append(is_key, np.zeros(extra, bool))

    def with_dummies(self, places: Array) -> Features:
        """The columns at `places` as inputs. A category gives one per common value."""
        plain = places[~self.is_category[places]]
        owners, values, ranks = [plain], [self.cells[:, plain]], [self.ranks[:, plain]]
        for place in places[self.is_category[places]]:
            counts = pd.Series(self.cells[:, place]).value_counts()
            common = counts.index[counts >= 10][: _MOST_DUMMIES if len(counts) > 2 else 1]
            owners.append(np.full(len(common), place))
            values.append(1.0 * (self.cells[:, [place]] == common.to_numpy()))
        return Features(np.concatenate(owners), np.hstack(values), np.hstack([*ranks, *values[1:]]))

    @cached_property
    def _features(self) -> tuple[list[tuple[int, ...]], Array, Array]:
        sources: list[tuple[int, ...]] = [(place,) for place in range(len(self.names))]
        extra = []
        for place in np.flatnonzero(self.is_text).tolist():
            sources.append((place,))
            extra.append(word_counts(self._table.column(self.names[place])))
        # How far a claim lies from a record is unrelated to either of them alone.
        amounts = np.flatnonzero(self.is_amount & (self.counts > FEW_VALUES))
        if 2 < len(amounts) <= _MOST_PAIRED:
            closeness = np.corrcoef(self.ranks[:, amounts].T) - np.eye(len(amounts))
            pairs = {
                tuple(sorted(amounts[[a, b]].tolist()))
                for a, b in enumerate(closeness.argmax(axis=1))
                if closeness[a, b] > 0.5
            }
            sources += sorted(pairs)
            extra += [np.abs(self.cells[:, a] - self.cells[:, b]) for a, b in sorted(pairs)]
        if not extra:
            return sources, self.cells, self.ranks
        more = np.column_stack(extra)
        return sources, np.hstack([self.cells, more]), np.hstack([self.ranks, _ranked(more)[0]])


def word_counts(texts: pd.Series) -> Array:
    counts = texts.astype("string").str.count(r"\S+")
    return np.asarray(counts.to_numpy(np.float64, na_value=np.nan))


def _codes(column: pd.Series) -> Array:
    try:
        return codes(column)
    except TypeError:  # cells such as lists, which no model reads
        return np.full(len(column), np.nan)


def _lengths(texts: pd.Series) -> Array:
    return np.asarray(texts.astype("string").str.len().to_numpy(np.float64, na_value=np.nan))


def _odd_numbers(count: int) -> Array:
    return np.random.default_rng(0).integers(2**63, size=count, dtype=np.uint64) * 2 + 1


def _ranked(cells: Array) -> tuple[Array, Array, Array]:
    """Mean ranks from 0 to 1, with empty cells lowest.

    Also each column's number of values, and the rank of its commonest.
    """
    height, width = cells.shape
    ranks, counts, usual = np.empty(cells.shape, order="F"), np.empty(width, int), np.empty(width)
    for place, column in enumerate(cells.T):
        # Zeros fill most of a sparse column, and one of them stands for all in the sort.
        rows = np.flatnonzero(column != 0)
        filled = np.fmax(np.append(column[rows], 0), -np.inf)
        inverse = np.unique(filled, return_inverse=True)[1]
        sizes = np.bincount(inverse)
        sizes[inverse[-1]] = height - len(rows)
        own = (sizes.cumsum() - sizes / 2) / height
        ranks[:, place] = own[inverse[-1]]
        ranks[rows, place] = own[inverse[:-1]]
        counts[place], usual[place] = np.count_nonzero(sizes), own[sizes.argmax()]
    return ranks, counts, usual
