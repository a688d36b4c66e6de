"""Find the columns of a table that are functions of others, whatever the threat."""

import json
import re
from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import combinations, islice, takewhile
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from gameproof.data.table import Array
from gameproof.threat.followers import dependence, equations, screening
from gameproof.threat.followers.dependence import Evidence
from gameproof.threat.followers.equations import LOG, LOG1P, PLAIN, Plane, Scale
from gameproof.threat.followers.rule import Agreement, Columns, Rule, evaluated, mode, rounding_unit
from gameproof.threat.followers.sample import FEW_VALUES, MOST_KEYS, Sample
from gameproof.threat.formulas.formula import Formula, spelt
from gameproof.threat.formulas.intervals import Interval

_MOST_INPUTS = 6  # of a function without a formula
_MOST_TRIED = 200  # columns for which one of several inputs is looked for
# Common formulas that no linear fit finds. They only make the bounds tighter.
_OF_TWO = ["{0} * {1}", "max({0}, {1})", "min({0}, {1})", "abs({0} - {1})"]
_OF_TWO += ["{0} / ({1} + 1)", "{1} / ({0} + 1)", "{0} > {1}", "{0} < {1}"]


@dataclass(frozen=True)
class Relation:
    """Columns that the rows tie together.

    `formulas` has a formula for each column that could be the computed one, the likeliest first.
    The `leading` ones are about equally likely. For the `doubtful` ones the evidence is weak.
    `blur` says by how much the rows leave a cut on each input open. A group of dummies, of which a
    row has at most one, has no formulas.
    """

    columns: frozenset[Hashable]
    formulas: dict[Hashable, str] = field(default_factory=dict)
    doubtful: tuple[Hashable, ...] = ()
    blur: dict[Hashable, float] = field(default_factory=dict)
    leading: int = 1

    @property
    def is_dummies(self) -> bool:
        return not self.formulas


class _Found(NamedTuple):
    relation: Relation
    evidence: Evidence

    @property
    def columns(self) -> frozenset[Hashable]:
        return self.relation.columns

    @property
    def name(self) -> Hashable:
        return next(iter(self.relation.formulas))

    @property
    def is_lookup(self) -> bool:
        return self.relation.formulas[self.name].startswith("lookup(")

    @property
    def merit(self) -> float:
        """A lookup only has to come close to a row, so it counts for less than a formula."""
        return self.evidence.share - 0.15 * self.is_lookup


def parsed(text: str, columns: Iterable[Hashable]) -> Formula:
    """A relation's formula. Odd names are in backticks there, so a bare 12 is never a column."""
    return Formula.parse(text, [name for name in columns if not isinstance(name, str)])


def find_relations(sample: Sample) -> list[Relation]:
    """Each pass leaves out the columns that an earlier one found to add nothing."""
    if len(sample.names) < 2:
        return []
    search = _Search(sample)
    groups = search.dummies()
    with np.errstate(all="ignore"):
        search.of_one_feature(range(len(sample.names)))
        search.linear(PLAIN)
        search.linear(LOG)
        search.of_one_feature(range(len(sample.names), len(sample.sources)))
        if masked := search.of_any_shape():
            search.of_any_shape(masked)
    found = [each for each in search.found if not any(each.columns <= g.columns for g in groups)]
    by_columns: dict[frozenset[Hashable], list[_Found]] = {}
    for each in found:
        if not any(_replaces(other, each) for other in found):
            by_columns.setdefault(each.columns, []).append(each)
    return [*(_merged(same, sample) for same in by_columns.values()), *groups]


def _replaces(other: _Found, found: _Found) -> bool:
    """Of two relations for one column, one within the other, the wider must fit more rows.

    A column that equals another in nine rows of ten may be the larger of two in all.
    """
    is_better = (other.columns > found.columns and other.merit > found.merit + 0.01) or (
        other.columns < found.columns and other.merit >= found.merit - 0.01
    )
    # An equation explains all of its columns, and a lookup only its own.
    is_equation = len(other.columns) > 2 and not other.is_lookup
    explained = other.columns if is_equation else other.relation.formulas
    return is_better and other.evidence.sure and found.name in explained


def _merged(found: list[_Found], sample: Sample) -> Relation:
    """One relation for all that was found of the same columns.

    A formula for one of three or more columns explains why the others seemed functions too.
    Without one, the likeliest are the last column, the best fit and those rounded least.
    """
    found = [each for each in found if each.evidence.sure] or found
    found.sort(key=lambda each: (each.is_lookup, -sample.names.index(each.name)))
    first, width = found[0], len(found[0].columns)
    if width > 2 and not first.is_lookup:
        return first.relation
    formulas: dict[Hashable, str] = {}
    for each in found:
        formulas |= {k: text for k, text in each.relation.formulas.items() if k not in formulas}
    units = {name: rounding_unit(sample.columns[name]) for name in formulas}
    likely = {first.name, max(found, key=lambda each: each.merit).name}
    likely |= {k for k in units if width == 2 or (width == 3 and units[k] == min(units.values()))}
    doubtful = tuple(name for name in formulas if name not in likely or not first.evidence.sure)
    return Relation(first.columns, formulas, doubtful, first.relation.blur)


class _Search:
    """Columns and features are named by their places in the sample."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self.found: list[_Found] = []
        self._positions = [name for name in sample.names if not isinstance(name, str)]
        # Columns that add nothing to others, and whether that holds to the last digit. As inputs
        # they would hide what those others are computed from.
        self.redundant: dict[int, bool] = {}
        self.coarser: dict[int, int] = {}  # flags and buckets, each with the column that it is of

    def dummies(self) -> list[Relation]:
        sample = self.sample
        cells = np.nan_to_num(sample.cells)
        flags = np.flatnonzero(((cells == 0) | (cells == 1)).all(axis=0) & ~sample.is_category)
        names = [sample.names[place] for place in flags]
        stems = [re.match(r"(.+)[_=:].|", str(name))[1] for name in names]  # type: ignore[index]
        prefixes = pd.factorize(pd.Series(stems, dtype=object))[0]
        groups = screening.exclusive_groups(cells[:, flags], prefixes)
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

    def of_one_feature(self, features: range) -> None:
        sample, width, roughness = self.sample, len(self.sample.names), self._roughness
        for target in range(width - 1, -1, -1):
            # Among equally good inputs the first is taken, so copies all point to one column.
            inputs = features.start + np.flatnonzero(roughness[features, target] < 0.4)
            inputs = inputs[np.argsort(roughness[inputs, target] // 0.05, kind="stable")]
            linked: set[int] = set()
            for source in islice((each for each in inputs.tolist() if each not in linked), 2):
                columns = sample.sources[source]
                if target in columns or self._is_explained(target, columns):
                    continue
                if (found := self._explanation(target, source)) is None:
                    continue
                self.found.append(found)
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
        sample = self.sample
        exact = [place for place, is_exact in self.redundant.items() if is_exact]
        amounts = np.setdiff1d(np.flatnonzero(sample.is_amount), exact)
        if len(amounts) < 3:
            return
        heights, solved = np.asfortranarray(scale.of(sample.cells[:, amounts])), set[Hashable]()
        selections = screening.forward_selection(
            screening.standardized(heights), self._inputs(amounts)
        )
        for place, inputs, left in sorted(selections, key=lambda each: each[2][-1]):
            target = int(amounts[place])
            if (
                left[-1] > 0.5
                or sample.names[target] in solved
                or self._is_explained(target, amounts[inputs], by_formula=True)
            ):
                continue
            self._add(found := self._linear(target, amounts, heights, inputs, scale, scale))
            if found and found.evidence.sure and found.merit > 0.9:
                solved.update(found.relation.formulas)
                self.redundant[sample.names.index(found.name)] = True

    def of_any_shape(self, only: Collection[int] | None = None) -> set[int]:
        """Returns the columns left unexplained whose inputs turned out to be computed."""
        sample, unexplained = self.sample, {}
        if len(pool := np.setdiff1d(np.flatnonzero(~sample.is_text), list(self.redundant))) < 3:
            return set()
        features, known = _Features(*sample.with_dummies(pool)), len(self.found)
        scores = screening.standardized(ndtri(np.clip(features.ranks, 0.001, 0.999)))
        selections = screening.forward_selection(scores, self._inputs(features.owners))
        for place, inputs, left in sorted(selections, key=lambda s: s[2][-1])[:_MOST_TRIED]:
            target, gains = int(features.owners[place]), -np.diff(left, prepend=1)
            chosen = features.at(np.array(inputs)[gains > 0.02 * left[-1]][:_MOST_INPUTS])
            is_wanted = left[-1] < 0.9 and len(chosen.owners) > 1 and (not only or target in only)
            if not is_wanted or self._is_explained(target, chosen.owners):
                continue
            for count in sorted({2, min(3, len(chosen.owners)), len(chosen.owners)}, reverse=True):
                found = self._pruned(target, features.values[:, place], chosen.at(np.arange(count)))
                self._add(found)
                if found and found.evidence.sure:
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

    def _inputs(self, columns: Array) -> Array:
        """Which of `columns` may explain each. A bucket would only stand in for its own input."""
        origins = np.array([self.coarser.get(each, -1) for each in columns.tolist()])
        is_input = (origins < 0) | (origins == columns[:, None])
        return np.asarray(is_input & (columns != columns[:, None]))

    def _pruned(self, target: int, cells: Array, features: "_Features") -> _Found | None:
        """The function of the fewest of these inputs that fits as well as one of all."""
        best = self._function(target, cells, features)
        for owner in pd.unique(features.owners)[::-1] if best and best.is_lookup else ():
            others = features.at(np.flatnonzero(features.owners != owner))
            without = self._function(target, cells, others) if len(others.owners) else None
            if best and without and _is_as_good(without.evidence, best.evidence):
                best, features = without, others
        return best

    def _explanation(self, target: int, source: int) -> _Found | None:
        """How the target depends on one feature."""
        sample = self.sample
        cells, owners = sample.cells[:, target], np.array(sample.sources[source])
        if sample.is_text[target]:
            return None
        if sample.is_amount[[target, *owners]].all() and source < len(sample.names):
            for scales in ((PLAIN, PLAIN), (LOG, LOG), (PLAIN, LOG), (PLAIN, LOG1P)):
                heights = scales[1].of(sample.cells[:, owners])
                if found := self._linear(target, owners, heights, [0], *scales):
                    if found.evidence.sure:
                        return found
                    self._add(found)
        if source < len(sample.names):
            features = _Features(owners, sample.cells[:, owners], sample.ranks[:, owners])
            return self._function(target, cells, features)
        values, ranks = sample.features[:, [source]], sample.feature_ranks[:, [source]]
        return self._formula_of_two(target, owners) or self._lookup(
            target, owners, self._evidence(cells, values, ranks, target)
        )

    def _function(self, target: int, cells: Array, features: "_Features") -> _Found | None:
        """`cells` holds the target, or for a category one of its dummies."""
        sample, owners = self.sample, pd.unique(features.owners)
        by_groups = None
        # Many combinations of numbers that repeat are one person's rows, and show no function.
        combinations = sample.counts[owners[sample.is_amount[owners]]].prod(dtype=float)
        if sample.is_key[owners].all() and (len(owners) == 1 or combinations <= MOST_KEYS):
            by_groups = dependence.by_groups(sample.cells[:, target], sample.cells[:, owners])
        has_order = sample.is_amount[owners].all()
        if (
            has_order
            and sample.counts[target] <= (FEW_VALUES if len(owners) == 1 else 3)
            and (found := self._steps(target, owners))
        ):
            return found
        if by_groups or (len(owners) == 1 and sample.is_category[owners[0]]):
            return self._lookup(target, owners, by_groups)
        evidence = self._evidence(cells, features.values, features.ranks, target)
        formula = self._formula_of_two(target, owners) if evidence and has_order else None
        return formula or self._lookup(target, owners, evidence)

    def _evidence(self, cells: Array, inputs: Array, ranks: Array, target: int) -> Evidence | None:
        rows = ~(np.isnan(cells) | np.isnan(inputs).any(axis=1))
        cells, inputs, ranks = cells[rows], inputs[rows], ranks[rows]
        if len(cells) < 20:
            return None
        if self.sample.counts[target] > FEW_VALUES and not self.sample.is_category[target]:
            return dependence.by_neighbours(cells, inputs, ranks)
        # A column of few values must jump sharply at each of its cuts. Three are tried.
        values, counts = np.unique(cells, return_counts=True)
        smaller_side = np.minimum(counts.cumsum(), len(cells) - counts.cumsum())
        cuts = values[smaller_side >= max(min(smaller_side.max(), 30), 1)]
        sides = (
            [cells > cut for cut in dict.fromkeys(cuts[[len(cuts) // 2, 0, -1]])]
            if len(cuts)
            else []
        )
        for scaled in [inputs, dependence.evened(inputs)] if inputs.shape[1] > 1 else [ranks]:
            found = list(takewhile(bool, (dependence.by_boundary(side, scaled) for side in sides)))
            if len(found) == len(sides) > 0:
                return min(filter(None, found), key=lambda evidence: evidence[::-1])
        return None

    def _lookup(self, target: int, owners: Array, evidence: Evidence | None) -> _Found | None:
        if evidence is None:
            return None
        text = f"lookup({', '.join(self._terms(sorted(owners)))})"
        return self._single(target, owners, text, evidence)

    def _steps(self, target: int, owners: Array) -> _Found | None:
        sample = self.sample
        rows = ~np.isnan(sample.cells[:, target])
        values, classes = np.unique(sample.cells[rows, target], return_inverse=True)
        inputs, ranks = sample.cells[:, owners][rows], sample.ranks[:, owners][rows]
        known = sample.categories.get(target, {})
        labels = [
            json.dumps(known[v], ensure_ascii=False) if v in known else equations.number(v)
            for v in values
        ]
        steps = equations.fitted_steps(classes, labels, self._terms(owners), inputs, ranks)
        cuts = steps.text.count("where(")
        evidence = dependence.at_jumps(classes, steps.predicted, steps.distances, inputs, cuts)
        if evidence is None or not evidence.sure:
            return None
        used = parsed(steps.text, self._positions).inputs
        owners_used = np.array([each for each in owners if sample.names[each] in used])
        # The tree leaves out values that few rows have, and those may lie just beyond its last cut.
        if len(np.unique(steps.predicted)) < len(values):
            return self._lookup(target, owners_used, evidence)
        blur = {sample.names[owners[place]]: width for place, width in steps.blur.items()}
        return self._single(target, owners_used, steps.text, evidence, blur)

    def _formula_of_two(self, target: int, owners: Array) -> _Found | None:
        for pair in combinations(owners[:3], 2):
            texts = (text.format(*self._terms(sorted(pair))) for text in _OF_TWO)
            if (best := self._best(target, texts)) and best[1].sure:
                return self._single(target, np.array(pair), best[0].formula.text, best[1])
        return None

    def _linear(
        self, target: int, pool: Array, heights: Array, start: list[int], own: Scale, theirs: Scale
    ) -> _Found | None:
        """A relation that is linear in `heights`, which are the columns `pool` on their scale."""
        cells = self.sample.cells
        plane = equations.fitted_plane(
            cells[:, target], own.of(cells[:, target]), heights, start, pool != target
        )
        if plane is None:
            return None
        # The same equation, solved for each of its columns.
        members, slopes = np.append(pool[plane.places], target), np.append(plane.slopes, -1)
        order = np.argsort(members)
        members, slopes = members[order], slopes[order]

        def solved_for(member: int) -> tuple[Rule, Evidence] | None:
            others = members != member
            solved = Plane(members[others].tolist(), -slopes[others] / slopes[~others], plane.close)
            return self._best(member, self._texts(member, solved, own, theirs))

        if (first := solved_for(target)) is None:
            return None
        if own is not theirs or not first[1].sure:
            return self._single(target, pool[plane.places], _written(first[0]), first[1])
        ways = {k: first if k == target else solved_for(k) for k in members.tolist()}
        sizes = np.abs(slopes) * own.of(cells[:, members][plane.close]).std(axis=0)
        return self._directed(
            {k: way for k, way in ways.items() if way}, dict(zip(ways, sizes, strict=True))
        )

    def _texts(self, target: int, plane: Plane, own: Scale, theirs: Scale) -> Iterator[str]:
        column, terms = self.sample.cells[:, target], self._terms(plane.places)
        cells, inputs = column[plane.close], self.sample.cells[:, plane.places][plane.close]
        if own is LOG:
            texts = equations.products(cells, terms, inputs, plane.slopes)
        else:
            terms = [theirs.text.format(term) for term in terms]
            texts = equations.sums(cells, terms, theirs.of(inputs), plane.slopes)
        capped = equations.capped("{}", column)
        for text in texts:
            yield from dict.fromkeys([text, capped.format(text)])

    def _directed(self, ways: dict[int, tuple[Rule, Evidence]], sizes: dict[int, float]) -> _Found:
        """Which columns of an equation could be the computed one. `sizes` are those of its terms.

        Rounding often tells. Where it does not, the last column and the largest terms are the
        likeliest, and only among four or more are the others merely doubtful.
        """
        names, rows = self.sample.names, self.sample.columns
        evidence = max(each for _, each in ways.values())
        strict = [k for k, (rule, _) in ways.items() if rule.is_strict] or list(ways)
        plausible = [k for k in strict if _keeps_grid(ways[k][0], rows)] or strict
        if len(sizes) == 2:  # whichever of two columns is priced, the other cannot stay
            plausible += [k for k in ways if k not in plausible]
            order = sorted(plausible, key=lambda k: (k not in strict, -k))
        else:
            # The last may miss only because an input was rounded after it was computed.
            plausible += [max(ways)] * (max(ways) not in strict)
            last = max(plausible)
            order = sorted(plausible, key=lambda k: (k != last, -sizes[k]))
        large = 0.6 * max(sizes[k] for k in order)
        is_minor = [len(order) > 3 and k != order[0] and sizes[k] < large for k in order]
        doubtful = [k for k, minor in zip(order, is_minor, strict=True) if minor]
        formulas = {names[k]: _written(ways[k][0]) for k in order}
        leading = 1 + (sizes[order[0]] < max(sizes[k] for k in order))
        columns = frozenset(names[k] for k in sizes)
        relation = Relation(columns, formulas, tuple(names[k] for k in doubtful), {}, int(leading))
        return _Found(relation, evidence)

    def _best(self, target: int, texts: Iterable[str]) -> tuple[Rule, Evidence] | None:
        """The first formula that fits about as many rows as any, if that is most of them."""
        name, rows, best, most = self.sample.names[target], self.sample.columns, None, 0.0
        cells = rows[name][:200]
        is_telling = cells != mode(cells)
        near = rounding_unit(cells) + 0.05 * np.nanstd(rows[name])
        for text in texts:
            formula = parsed(text, self._positions)
            glance = evaluated(formula, {key: rows[key][:200] for key in (name, *formula.inputs)})
            if (np.abs(glance - cells) > near)[is_telling].sum() > 0.3 * is_telling.sum() + 3:
                continue
            rule = Rule.of(name, formula, rows)
            agreement = rule.agreement(rows)
            merit = agreement.share + 0.03 * rule.is_strict
            if merit > most + 0.005 and (evidence := _judged(rule, agreement, rows)):
                best, most = (rule, evidence), merit
            if best and best[1].share > 0.99 - 0.03 * (not rule.is_strict):
                break
        return best

    def _single(
        self,
        target: int,
        owners: Array,
        text: str,
        evidence: Evidence,
        blur: dict[Hashable, float] | None = None,
    ) -> _Found:
        name, columns = self.sample.names[target], [self.sample.names[k] for k in owners]
        relation = Relation(
            frozenset([name, *columns]), {name: text}, () if evidence.sure else (name,), blur or {}
        )
        return _Found(relation, evidence)

    def _add(self, found: _Found | None) -> None:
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
            and (name in each.relation.formulas or (len(each.columns) > 2 and not each.is_lookup))
            for each in self.found
        )

    def _terms(self, places: Iterable[int]) -> list[str]:
        return [spelt(self.sample.names[place]) for place in places]

    @cached_property
    def _roughness(self) -> Array:
        return screening.roughness(*self.sample.levels())


class _Features(NamedTuple):
    """Inputs as `values` and as `ranks`, a column for each. A category owns several."""

    owners: Array
    values: Array
    ranks: Array

    def at(self, places: Array | list[int]) -> "_Features":
        return _Features(self.owners[places], self.values[:, places], self.ranks[:, places])


def _written(rule: Rule) -> str:
    is_floored = rule.rounding[:2] == (1, np.floor)
    return f"floor({rule.formula})" if is_floored else rule.formula.text


def _is_as_good(evidence: Evidence, other: Evidence) -> bool:
    return evidence.sure >= other.sure and evidence.share > other.share - 0.02


def _judged(rule: Rule, agreement: Agreement, rows: Columns) -> Evidence | None:
    """A formula must fit most rows, in more ways than it has numbers, and closer than noise."""
    cells, telling = agreement.cells, agreement.telling
    distinct = len(np.unique(cells[agreement.fits]))
    if (
        distinct < (2 if rule.unknown.high == 1 else 4)
        or telling.sum() < len(rule.formula.inputs) + 5
    ):
        return None
    if not rule.is_strict:
        allowed = rule.interval({key: Interval.of(rows[key]) for key in rule.formula.inputs})
        width = np.median((allowed.high - allowed.low)[agreement.rows[cells != mode(cells)]])
        if width > 0.1 * np.abs(cells - np.median(cells)).mean():
            return None
    # Among few values, noise too leaves most rows on the right one.
    needed = 0.85 if distinct > min(FEW_VALUES, len(cells) / 3) else 0.92
    share = min(agreement.share, float(telling.mean()) * 0.7 + 0.3)
    return Evidence(share, share >= needed) if share >= 3 * needed - 1.9 else None


def _keeps_grid(rule: Rule, rows: Columns) -> bool:
    """A whole number that equals a quotient is its input: other quotients would not be whole."""
    unit, first = rounding_unit(rows[rule.name]), rule.formula.inputs[0]
    if not unit or rule.rounding.function:
        return True
    mixed = {key: rows[key] for key in rule.formula.inputs} | {first: np.roll(rows[first], 1)}
    return rounding_unit(evaluated(rule.formula, mixed)) >= unit
