"""Find the columns of a table that are functions of others, whatever the threat.

The labels play no part. Functions of one input are screened by how often a column jumps when the
rows are sorted by another. Sums and products are screened by forward selection on the columns and
their logarithms, and confirmed by least trimmed squares. Any other shape is screened by forward
selection on normal scores, and confirmed by a robust local fit or a sharp boundary. A function
that differs by group shows in the order of the rows within each. Dummies are 0/1 columns that are 1
together far less often than chance would have it.
"""

import re
from collections.abc import Collection, Hashable, Iterator
from functools import cache, cached_property
from itertools import islice

import numpy as np
import pandas as pd

from gameproof.data.table import Array
from gameproof.threat.followers import screening
from gameproof.threat.followers.dependence import FEWEST_TELLING
from gameproof.threat.followers.equations import LOG, PLAIN, Scale, piled_up
from gameproof.threat.followers.explaining import Explainer
from gameproof.threat.followers.relations import Finding, settled
from gameproof.threat.followers.results import Relation
from gameproof.threat.followers.rule import FEWEST_ROWS, rounding_unit
from gameproof.threat.followers.sample import FEW_VALUES, Features, Sample

RARE_TARGET = 0.1  # the share of unusual cells, below which forward selection misses a column
_MOST_INPUTS = 6  # of a function without a formula
_MOST_TRIED = 200  # columns for which one of several inputs is looked for
_MOST_GROUPED = 1000  # categorical columns times numeric ones


def find_relations(sample: Sample, moving: Collection[Hashable] = ()) -> list[Relation]:
    """Each pass leaves out the columns that an earlier one found to add nothing."""
    if len(sample.names) < 2:
        return []
    groups = _dummy_groups(sample)
    if len((sample := sample.without_rare(moving)).names) < 2:
        return groups
    passes = _Passes(sample)
    with np.errstate(all="ignore"):
        passes.of_one_feature(slice(0, len(sample.names)))
        for scale in (PLAIN, LOG):
            passes.linear(scale)
        passes.of_one_feature(slice(len(sample.names), None))
        if masked := passes.of_any_shape():
            passes.of_any_shape(masked)
        passes.of_rare()
        passes.within_groups()
    found = [each for each in passes.found if not any(each.columns <= g.columns for g in groups)]
    return [*settled(found, sample), *groups]


def _dummy_groups(sample: Sample) -> list[Relation]:
    cells = sample.cells
    is_flag = ((cells == 0) | (cells == 1) | np.isnan(cells)).all(axis=0)
    flags = np.flatnonzero(is_flag & ~sample.is_category)
    names = [sample.names[place] for place in flags]
    stems = [re.match(r"(.+)[_=:].|", str(name))[1] for name in names]  # type: ignore[index]
    prefixes = pd.factorize(pd.Series(stems, dtype=object))[0]
    groups = screening.exclusive_groups(np.fmax(cells[:, flags], 0), prefixes)
    relations = []
    for group in groups:
        members = tuple(names[place] for place in group)
        # Two flags may only be opposed. Two dummies stand together, or are named alike.
        is_sure = (
            len(group) > 2
            or np.ptp(flags[group]) == 1
            or prefixes[group[0]] == prefixes[group[1]] >= 0
        )
        relations.append(Relation(frozenset(members), doubtful=() if is_sure else members))
    return relations


class _Passes:
    """Columns and features are named by their places in the sample."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self.found: list[Finding] = []
        self.explainer = Explainer(sample)
        # Columns that add nothing to others, and whether that holds to the last digit. As inputs
        # they would hide what those others are computed from.
        self.redundant: dict[int, bool] = {}
        self.coarser: dict[int, int] = {}  # flags and buckets, each with the column that it is of

    def of_one_feature(self, features: slice) -> None:
        sample, width, roughness = self.sample, len(self.sample.names), self._roughness
        for target in range(width - 1, -1, -1):
            # Among equally good inputs the first is taken, so copies all point to one column.
            inputs = features.start + np.flatnonzero(roughness[features, target] < 0.4)
            inputs = inputs[np.argsort(roughness[inputs, target] // 0.05, kind="stable")]
            linked: set[int] = set()
            for source in islice((each for each in inputs.tolist() if each not in linked), 2):
                columns = sample.sources[source]
                if (
                    sample.is_text[target]
                    or target in columns
                    or self._is_explained(target, columns)
                ):
                    continue
                if not (ways := self.explainer.by_one_feature(target, source)):
                    continue
                self.found += ways
                found = max(ways, key=lambda each: each.evidence[::-1])
                linked.update(np.flatnonzero(roughness[source] < 0.4).tolist())
                linked.update(np.flatnonzero(roughness[:, source] < 0.4).tolist())
                if source >= width or not found.evidence.sure or found.evidence.share < 0.92:
                    continue
                computed = sample.names.index(found.name)
                origin = source + target - computed
                if roughness[target, source] >= 0.4:
                    self.coarser[target] = source
                elif origin not in self.redundant and self._is_explained(source, [target]):
                    self.redundant[computed] = found.merit > 0.99

    def linear(self, scale: Scale) -> None:
        """Sums on this scale, first of numbers alone, and then with a term for each category."""
        sample = self.sample
        exact = [place for place, is_exact in self.redundant.items() if is_exact]
        if len(amounts := np.setdiff1d(np.flatnonzero(sample.is_amount), exact)) < 2:
            return
        heights, solved = np.asfortranarray(scale.of(sample.cells[:, amounts])), set[Hashable]()
        # A cap, or a code for "unknown", would hide how the other cells are computed.
        clean = np.where(self._is_piled[:, amounts], np.nan, heights)
        for target, inputs in self._selected(clean, amounts, solved):
            self._add(
                found := self.explainer.by_plane(target, amounts, heights, inputs, scale, scale)
            )
            if found and found.merit > 0.9 and found.evidence.sure and len(found.columns) > 2:
                solved.update(found.relation.formulas)
                self.redundant[sample.names.index(found.name)] = True
        solved.update(sample.names[place] for place in self.coarser)
        for key in self._keys(amounts, sample.is_key):
            changes = screening.changes_within(clean, sample.cells[:, key])
            for target, inputs in self._selected(changes, amounts, solved, key):
                self._add(self.explainer.within_groups(target, key, amounts, changes, inputs))

    def of_any_shape(self, only: Collection[int] | None = None) -> set[int]:
        """Returns the columns left unexplained whose inputs turned out to be computed."""
        sample, unexplained = self.sample, {}
        if len(pool := np.setdiff1d(np.flatnonzero(~sample.is_text), list(self.redundant))) < 3:
            return set()
        features, known = sample.with_dummies(pool), len(self.found)
        scores = screening.standardized(screening.normal_scores(features.ranks))
        selections = screening.forward_selection(scores, self._inputs(features.owners))
        for place, inputs, left in sorted(selections, key=lambda s: s[2][-1])[:_MOST_TRIED]:
            target, gains = int(features.owners[place]), -np.diff(left, prepend=1)
            chosen = features.at(np.array(inputs)[gains > 0.02 * left[-1]])
            is_wanted = left[-1] < 0.9 and len(chosen.owners) > 1 and (not only or target in only)
            if not is_wanted or target in self.coarser or self._is_explained(target, chosen.owners):
                continue
            for found in filter(
                None, self._shapes(target, features.values[:, place], chosen, features.at(inputs))
            ):
                self.found.append(found)
                if found.evidence.sure:
                    break
            else:
                unexplained[target] = set(chosen.owners.tolist())
        # Of the columns that are functions of each other, the least rounded is taken out.
        unit = cache(lambda name: rounding_unit(sample.columns[name]))
        sure = sorted((f for f in self.found[known:] if f.evidence.sure), key=lambda f: f.merit)
        finest = {f.columns: f.name for f in sure if unit(f.name) == min(map(unit, f.columns))}
        computed = set(map(sample.names.index, finest.values()))
        self.redundant |= dict.fromkeys(computed, False)
        return {target for target, inputs in unexplained.items() if inputs & computed}

    def of_rare(self) -> None:
        """Rare flags, categories and amounts: too little variance for forward selection."""
        sample, explainer = self.sample, self.explainer
        for target, cells, is_unusual, inputs in islice(self._rare_suspects(), _MOST_TRIED):
            are_amounts = sample.is_amount[[target, *inputs]].all()
            found = explainer.formula_of_two(target, inputs) if are_amounts else None
            self._add(
                found := found or explainer.by_features(target, cells, sample.with_dummies(inputs))
            )
            if not (found and found.evidence.sure):  # its few values may not show their shape
                self._add(explainer.by_cuts(target, 1.0 * is_unusual, inputs))

    def within_groups(self) -> None:
        """Any rising or falling function of one number that differs from group to group."""
        sample, ranks = self.sample, self.sample.ranks
        if not len(amounts := np.flatnonzero(sample.is_amount)):
            return
        for key in self._keys(amounts, sample.is_whole):
            if len(ranks) - sample.counts[key] < 4 * FEWEST_TELLING:  # too few rows share a value
                continue
            for target, source in screening.closest_in_groups(ranks, amounts, ranks[:, key]):
                columns = {sample.names[each] for each in (target, source, key)}
                is_known = any(
                    each.evidence.sure
                    and each.columns <= columns
                    and sample.names[source] in each.columns
                    for each in self.found
                    if sample.names[target] in each.relation.formulas or not each.is_lookup
                )
                if not (is_known or sample.is_text[target]):
                    self._add(self.explainer.by_order(target, source, key))

    def _keys(self, amounts: Array, is_code: Array) -> list[int]:
        """The columns to group rows by. Beside real amounts, whole numbers may be codes."""
        sample = self.sample
        keys = np.flatnonzero(sample.is_category)
        if not sample.is_key[amounts].all():
            codes = np.flatnonzero(
                (sample.is_key | is_code) & sample.is_amount & (sample.counts > 2)
            )
            keys = np.append(keys, codes[np.argsort(~sample.is_key[codes], kind="stable")])
        return list(keys[: _MOST_GROUPED // len(amounts)].tolist())

    def _rare_suspects(self) -> Iterator[tuple[int, Array, Array, Array]]:
        """Each rare column, its cells or a dummy, which of those are unusual, and likely inputs."""
        sample = self.sample
        pool = np.setdiff1d(np.flatnonzero(~sample.is_text), list(self.redundant))
        owners, values, ranks = sample.with_dummies(pool)
        is_unusual = ranks != np.median(ranks[:101], axis=0)
        counts = is_unusual.sum(axis=0)
        if not (is_rare := (counts >= FEWEST_ROWS) & (counts < RARE_TARGET * len(ranks))).any():
            return
        scores = screening.normal_scores(ranks)
        scores = (scores - scores.mean(axis=0)) / (scores.std(axis=0) + 1e-9)
        for place in np.flatnonzero(is_rare):
            target, rows = int(owners[place]), scores[is_unusual[:, place]]
            ties = screening.rare_ties(rows[:, place], rows * (owners != target))
            inputs = pd.unique(owners[screening.strongest_first(ties)])[:3]
            is_open = len(inputs) > 1 and target not in self.coarser
            if is_open and not self._is_explained(target, inputs.tolist()):
                yield target, values[:, place], is_unusual[:, place], inputs

    def _shapes(
        self, target: int, cells: Array, chosen: Features, selected: Features
    ) -> Iterator[Finding | None]:
        """Formulas of all `selected` inputs, then any function of the strongest."""
        sample, explainer = self.sample, self.explainer
        amounts = selected.owners[sample.is_amount[selected.owners]]
        if sample.is_amount[target] and len(amounts) > 1:
            yield explainer.by_extreme(target, amounts)
            yield explainer.by_points(target, amounts[: 2 * _MOST_INPUTS])
            # A divisor is an input that pulls the other way.
            signs = (sample.ranks[:, target] - 0.5) @ (sample.ranks[:, amounts] - 0.5)
            for divisor in amounts[signs < 0][: int(sample.counts[target] > FEW_VALUES)]:
                yield explainer.by_quotient(target, divisor, amounts[amounts != divisor])
        most = min(len(chosen.owners), _MOST_INPUTS)
        for count in sorted({2, min(3, most), most}, reverse=True):
            yield explainer.by_features(target, cells, chosen.at(np.arange(count)))

    def _selected(
        self, heights: Array, columns: Array, solved: Collection[Hashable], *keys: int
    ) -> Iterator[tuple[int, list[int]]]:
        """Each column that a linear fit mostly explains, best first, with its inputs' places."""
        if len(heights) < FEWEST_ROWS:
            return
        selections = screening.forward_selection(
            screening.standardized(heights), self._inputs(columns)
        )
        for place, inputs, left in sorted(selections, key=lambda each: each[2][-1]):
            target = int(columns[place])
            is_open = left[-1] <= 0.5 and self.sample.names[target] not in solved
            if is_open and not self._is_explained(
                target, [*columns[inputs], *keys], by_formula=True
            ):
                yield target, inputs

    def _inputs(self, columns: Array) -> Array:
        """Which of `columns` may explain each. A bucket would only stand in for its own input."""
        origins = np.array([self.coarser.get(each, -1) for each in columns.tolist()])
        is_input = (origins < 0) | (origins == columns[:, None])
        return np.asarray(is_input & (columns != columns[:, None]))

    def _add(self, found: Finding | None) -> None:
        self.found += [found] if found else []

    def _is_explained(self, target: int, inputs: Collection[int], by_formula: bool = False) -> bool:
        """Whether a relation that nothing could better ties the target to these inputs already."""
        name = self.sample.names[target]
        columns = {name, *(self.sample.names[each] for each in inputs)}
        return any(
            each.evidence.sure
            and name in each.columns
            and not (by_formula and each.is_lookup)
            and (each.columns == columns or (each.columns < columns and each.merit > 0.99))
            and (name in each.relation.formulas or each.is_equation(self.sample))
            for each in self.found
        )

    @cached_property
    def _roughness(self) -> Array:
        return screening.roughness(*self.sample.levels())

    @cached_property
    def _is_piled(self) -> Array:
        columns = zip(self.sample.cells.T, self.sample.counts, strict=True)
        return np.array(
            [np.isin(c, piled_up(c) if count > FEW_VALUES else []) for c, count in columns]
        ).T
