"""Rows that must stay in one fold: copies of a row, and the rows of one person."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gameproof.data.dataset import Dataset
from gameproof.data.table import Array, Table
from gameproof.learners.hashing import row_hashes

_OFTEN = 10  # rows
_LARGE_SHARE = 0.1  # of the rows
_MOST_DISCRETE = 1000  # columns


@dataclass(frozen=True)
class Grouping:
    """Rows belong together if they are equal in `features`, or share a value of `person`.

    `common` holds the hashes of rows that different people share by chance. Those are no copies:
    new people will have them too, so a model must be trained on them as well as tested.
    """

    features: pd.Index
    person: str | None
    common: Array

    @classmethod
    def of(cls, table: Table, features: pd.Index, person: str | None) -> "Grouping":
        return cls(features, person, _common(table.select(features)))

    def keys(self, table: Table) -> Array:
        """Shape (2, rows): hashes of each row's person and of its cells, or 0 if it shares none."""
        keys = np.zeros((2, len(table)), np.uint64)
        if self.person in table.names:
            people = table.column(self.person)
            is_known = (people.notna() & ~people.isin([""])).to_numpy(bool)
            # As text, so that 7 and 7.0 are one person, and long numbers keep every digit.
            names = people.astype(str).str.removesuffix(".0").to_numpy(object)
            keys[0] = pd.util.hash_array(names) * is_known
        hashes = row_hashes(table.select(self.features))
        keys[1] = (hashes | 1) * ~np.isin(hashes, self.common)
        return keys

    def leaders(self, table: Table) -> Array:
        """For each row, the first row of its group. People who share a copy are one group."""
        by_person, by_copy = map(_first_with, self.keys(table))
        rows = np.arange(len(table))
        if (by_person == rows).all():
            return by_copy
        ends = np.tile(rows, 2), np.append(by_person, by_copy)
        links = sparse.coo_array((np.ones(2 * len(rows)), ends), (len(rows), len(rows)))
        groups = connected_components(links, directed=False)[1]
        # Rows that are equal by chance can chain most people together, which leaves no folds.
        largest = max(_LARGE_SHARE * len(rows), _OFTEN * np.bincount(by_person).max())
        is_chained = np.bincount(groups)[groups] > min(largest, len(rows) / 2)
        return np.where(is_chained, by_person, _first_with(groups + 1))


def shuffled_folds(data: Dataset, count: int, seed: int | None) -> Array:
    """Each row's fold, stratified by class, without regard to groups."""
    sides, folds = data.deserving, np.zeros(len(data.deserving), int)
    from sklearn.model_selection import StratifiedKFold  # slow to load, and predict needs none

    splitter = StratifiedKFold(count, shuffle=True, random_state=seed and int(seed) % 2**32)
    for fold, (_, rows) in enumerate(splitter.split(sides, sides)):
        folds[rows] = fold
    return folds


def regrouped(folds: Array, leaders: Array, data: Dataset) -> Array:
    """Each row's fold, once every group is whole. Every fold holds both classes.

    There are fewer folds than before if a class has too few groups, and just one if it has one.
    """
    count, moved = folds.max() + 1, folds[leaders]
    counted = slice(None) if data.sample_weight is None else data.sample_weight > 0
    sides = data.deserving[counted]
    sizes = np.bincount(2 * moved[counted] + sides, minlength=2 * count).reshape(count, 2)
    if np.array_equal(moved, folds) or (sizes >= sizes.mean(axis=0) / 2).all():
        return np.asarray(moved)
    # Deal the groups in turn. Those with both classes go in the middle, so that the groups of
    # each class are dealt without a gap.
    groups = pd.factorize(leaders)[0]
    cheaters, deserving = (
        np.bincount(groups[counted][sides == side], minlength=groups.max() + 1) for side in (0, 1)
    )
    kinds = np.sign(deserving) - np.sign(cheaters) + 3 * (cheaters + deserving == 0)
    turns = np.lexsort((-cheaters - deserving, kinds)).argsort()
    count = min(count, np.count_nonzero(cheaters), np.count_nonzero(deserving))
    return np.asarray(turns[groups] % count)


def _first_with(keys: Array) -> Array:
    """For each row, the first row with the same key. A key of 0 matches no other."""
    ordered, firsts = np.sort(keys[keys > 0]), np.arange(len(keys))
    rows = np.flatnonzero(pd.Index(keys).isin(ordered[1:][ordered[1:] == ordered[:-1]]))
    _, earliest, codes = np.unique(keys[rows], return_index=True, return_inverse=True)
    firsts[rows] = rows[earliest][codes]
    return firsts


def _common(table: Table) -> Array:
    """The hashes of repeated rows that chance explains, or that make up much of the table."""
    hashes, rows, repeats = np.unique(row_hashes(table), return_index=True, return_counts=True)
    hashes, rows, repeats = (each[repeats > 1] for each in (hashes, rows, repeats))
    is_large = repeats > max(_LARGE_SHARE * len(table), _OFTEN / 2)
    if len(table.names) > _MOST_DISCRETE or not len(rows):
        return np.asarray(hashes[is_large])
    # How often chance gives each row if columns are independent, and if all rows are as likely.
    independent, uniform = np.full(len(rows), float(len(table))), float(len(table))
    for name in table.names:
        column = table.column(name)
        codes = pd.factorize(column if table.is_numeric(name) else column.astype(str))[0] + 1
        frequencies = np.bincount(codes)
        independent *= frequencies[codes[rows]] / len(table)
        uniform /= np.count_nonzero(frequencies)
        if max(independent.max(), uniform) < _OFTEN:  # both only fall
            break
    is_expected = (independent >= _OFTEN) & (repeats <= _OFTEN * independent)
    return np.asarray(hashes[is_large | is_expected | (uniform >= _OFTEN)])
