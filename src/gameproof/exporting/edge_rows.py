"""Rows at and beside every split, bound and category of a rule, on which an export is tried."""

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
import pandas as pd

from gameproof.data.table import Array
from gameproof.exporting.rule import Category, Feature, Group, Number, Rule, Sum, columns_of
from gameproof.models.forest import Forest

_Source: TypeAlias = tuple[str, ...]  # one raw column, or the members of a group
_ORDINARY = [0.0, -0.0, 1.0, -1.0, 0.1, 3.0, 1e-36, -1e-36]
_BESIDE = 1e-9  # a bound, per size of the sum's terms


def edge_rows(rule: Rule) -> pd.DataFrame:
    """Rows that the model decides on, with the rule's columns: float64, or objects for text."""
    cells = _Cells(rule)
    picks = [cells.each_once()]
    for forest in (scorer for scorer in rule.scorers if isinstance(scorer, Forest)):
        picks += cells.leaf_corners(forest)
    sums = [each for scorer in rule.scorers if isinstance(scorer, list) for each in scorer]
    frames = [cells.frame(np.concatenate(picks)), *(cells.at_bound(each) for each in sums)]
    return pd.concat(frames, ignore_index=True)


def refused_rows(rule: Rule, row: pd.DataFrame) -> pd.DataFrame:
    """A `row` that the model decides on, damaged in each way that makes it refuse one."""
    damage: list[dict[str, float]] = []
    for feature in rule.features:
        if isinstance(feature, Number):
            empty = [np.nan, *feature.codes] if feature.is_required else []
            damage += [{feature.column: cell} for cell in (np.inf, -np.inf, *empty)]
        elif isinstance(feature, Group):
            damage += [{member: cell} for member in feature.members for cell in (np.nan, 0.5)]
            damage += [dict.fromkeys(feature.members, 1.0)] * (len(feature.members) > 1)
    columns = {name: np.repeat(row[name].to_numpy(), len(damage)) for name in row}
    for place, cells in enumerate(damage):
        for name, cell in cells.items():
            columns[name][place] = cell
    return pd.DataFrame({name: pd.Series(own, dtype=own.dtype) for name, own in columns.items()})


class _Cells:
    """The cells worth trying in each source. A row is first a *pick* of one for each source."""

    def __init__(self, rule: Rule) -> None:
        self._rule, self._random = rule, np.random.default_rng(0)
        found: dict[_Source, list[object]] = {}
        for position, feature in enumerate(rule.features):
            found.setdefault(columns_of(feature), []).extend(self._worth_trying(position))
        for feature in rule.features:
            if isinstance(feature, Number) and feature.is_required:
                cells = np.array(found[columns_of(feature)])
                found[columns_of(feature)] = list(cells[~np.isnan(_values(feature, cells))])
        is_text = rule.columns
        self._cells = {
            source: np.array(cells, object if is_text[source[0]] else float)
            for source, cells in found.items()
        }
        # By feature: the position of its source, and its value for each of that source's cells.
        self._sources = [list(found).index(columns_of(each)) for each in rule.features]
        self._values = [_values(each, self._cells[columns_of(each)]) for each in rule.features]

    def each_once(self) -> Array:
        """Picks of shape (n_rows, n_sources), among which is every cell."""
        picks = self._any(max(map(len, self._cells.values()), default=1))
        for place, cells in enumerate(self._cells.values()):
            picks[self._random.permutation(len(picks))[: len(cells)], place] = range(len(cells))
        return picks

    def leaf_corners(self, forest: Forest) -> Iterator[Array]:
        """For each leaf, picks that reach it: the lowest, the highest and the emptiest."""
        by_value = [np.argsort(values) for values in self._values]  # NaN sorts last
        others = self._any(len(forest.feature))
        stack: list[tuple[int, dict[int, Array]]] = [(root, {}) for root in forest.roots]
        while stack:
            node, allowed = stack.pop()
            if (feature := forest.feature[node]) >= 0:
                cells = allowed.get(feature, by_value[feature])
                values = self._values[feature][cells]
                sides = np.where(
                    np.isnan(values), forest.empty_side[node], values > forest.threshold[node]
                )
                for side, child in enumerate(forest.children[node]):
                    if len(reaching := cells[sides == side]):
                        stack.append((child, allowed | {feature: reaching}))
                continue
            picks = others[[node] * 3]
            for feature, cells in allowed.items():
                filled = int(np.count_nonzero(~np.isnan(self._values[feature][cells])))
                picks[:, self._sources[feature]] = cells[[0, filled - 1, -1]]
            yield picks

    def at_bound(self, total: Sum) -> pd.DataFrame:
        """Rows that each number in turn takes to where the sum is zero, and to either side."""
        picks = self._any(3 * len(total.terms))
        rows, parts = self.frame(picks), np.zeros((len(picks), len(total.terms)))
        for place, (feature, slope, empty) in enumerate(total.terms):
            values = self._values[feature][picks[:, self._sources[feature]]]
            parts[:, place] = np.where(np.isnan(values), empty, slope * values)
        for place, term in enumerate(total.terms):
            number, own = self._rule.features[term.feature], slice(3 * place, 3 * place + 3)
            if isinstance(number, Number) and abs(term.slope) > 1e-100:
                rest = np.delete(parts[own], place, axis=1)
                aims = _BESIDE * (np.abs(rest).sum(axis=1) + abs(total.intercept)) * [-1, 0, 1]
                cells = (aims - rest.sum(axis=1) - total.intercept) / term.slope
                rows.loc[rows.index[own], number.column] = cells
        return rows

    def frame(self, picks: Array) -> pd.DataFrame:
        columns = {}
        for place, (source, cells) in enumerate(self._cells.items()):
            chosen = cells[picks[:, place]].reshape(len(picks), len(source))
            for column, own in zip(source, chosen.T, strict=True):
                columns[column] = pd.Series(own, dtype=own.dtype)
        return pd.DataFrame(columns, range(len(picks)))

    def _any(self, count: int) -> Array:
        sizes = np.array([len(cells) for cells in self._cells.values()], int)
        return self._random.integers(sizes, size=(count, len(sizes)))

    def _worth_trying(self, position: int) -> list[object]:
        feature = self._rule.features[position]
        if isinstance(feature, Group):
            return list(np.eye(len(feature.members) + 1, len(feature.members)))
        if isinstance(feature, Category) and feature.is_text:
            texts = list(map(str, feature.known))
            near = [t for text in texts for t in (text.swapcase(), f"{text} ", text[:-1])]
            return [*texts, *near, "", "%", None]
        forests = [scorer for scorer in self._rule.scorers if isinstance(scorer, Forest)]
        if isinstance(feature, Category):
            edges = np.array(feature.known)
        else:
            splits = [forest.threshold[forest.feature == position] for forest in forests]
            edges = np.unique(np.concatenate([feature.codes, *splits]))
        # The largest double only parts numbers from empty cells. Engines differ on the smallest.
        edges = edges[np.abs(edges) < np.finfo(np.float64).max]
        beside = np.concatenate([np.nextafter(edges, -np.inf), np.nextafter(edges, np.inf)])
        return [*edges, *beside[np.abs(beside) > 1e-200], *_ORDINARY, np.nan]


def _values(feature: Feature, cells: Array) -> Array:
    """The feature for each of its source's cells."""
    if isinstance(feature, Number):
        return np.where(np.isin(cells, feature.codes), np.nan, cells)
    if isinstance(feature, Group):
        return np.array(feature.values)[np.where(cells.any(axis=1), cells.argmax(axis=1), -1)]
    places: dict[object, int] = {known: place for place, known in enumerate(feature.known)}
    return np.array(feature.values)[[-2 if pd.isna(c) else places.get(c, -1) for c in cells]]
