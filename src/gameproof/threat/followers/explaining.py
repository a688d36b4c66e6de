"""Try to write one column of a sample as a function of a few given others."""

import json
import re
from collections.abc import Hashable, Iterable, Iterator
from itertools import combinations, takewhile

import numpy as np
import pandas as pd

from gameproof.data.table import Array
from gameproof.threat.followers import dependence, equations, steps
from gameproof.threat.followers.dependence import Evidence
from gameproof.threat.followers.equations import LOG, LOG1P, PLAIN, Plane, Scale, piled_up
from gameproof.threat.followers.relations import Finding, parsed
from gameproof.threat.followers.results import Relation
from gameproof.threat.followers.rule import Agreement, Columns, Rule, evaluated, mode, rounding_unit
from gameproof.threat.followers.sample import FEW_VALUES, MOST_KEYS, Features, Sample
from gameproof.threat.formulas.formula import spelt
from gameproof.threat.formulas.intervals import Interval

# Common formulas that no linear fit finds. They only make the bounds tighter.
_OF_TWO = ["{0} * {1}", "abs({0} - {1})", "{0} > {1}", "{0} < {1}"]
_OF_TWO += ["{0} / {1}", "{1} / {0}", "{0} / ({1} + 1)", "{1} / ({0} + 1)"]
_ROWS_PER_CUT = 40
_COMPUTED_NAME = re.compile(r"(?i)total|sum|ratio|diff|gap|net|left|remain|share|per[ _]|%|pct")


class Explainer:
    """Each method takes a `target` and candidate inputs, as places among the sample's columns."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self._positions = [name for name in sample.names if not isinstance(name, str)]

    def by_one_feature(self, target: int, source: int) -> list[Finding]:
        """`source` is a place among the sample's features."""
        sample, found = self.sample, []
        cells, owners = sample.cells[:, target], np.array(sample.sources[source])
        if source >= len(sample.names):
            values, ranks = sample.features[:, [source]], sample.feature_ranks[:, [source]]
            evidence = self._evidence(cells, values, ranks, target)
            found = [self.formula_of_two(target, owners) or self._lookup(target, owners, evidence)]
            return list(filter(None, found))
        scales = [(PLAIN, PLAIN), (LOG, LOG), (PLAIN, LOG), (PLAIN, LOG1P)]
        for own, theirs in scales if sample.is_amount[[target, source]].all() else ():
            found.append(
                self.by_plane(target, owners, theirs.of(sample.cells[:, owners]), [0], own, theirs)
            )
            if (last := found[-1]) and last.evidence.sure and not last.is_lookup:
                return [last]
        features = Features(owners, sample.cells[:, owners], sample.ranks[:, owners])
        return list(filter(None, [*found, self._function(target, cells, features)]))

    def by_quotient(self, target: int, divisor: int, others: Array) -> Finding | None:
        """As a sum of `others` over one column."""
        sample, pool = self.sample, np.flatnonzero(self.sample.is_amount)
        inputs = sample.cells if sample.is_amount.all() else sample.cells[:, pool]
        numerator = sample.cells[:, target] * sample.cells[:, divisor]
        start = pool.searchsorted(np.append(others, divisor)).tolist()
        plane = equations.fitted_plane(numerator, numerator, inputs, start, pool != target)
        if plane is None or not (owners := np.union1d(pool[plane.places], divisor)).size > 1:
            return None
        terms, close = self._terms(pool[plane.places]), inputs[:, plane.places][plane.close]
        sums = list(equations.sums(numerator[plane.close], terms, close, plane.slopes))
        # The same rows show the divisor as the sum over the target.
        turns = [(target, divisor), (divisor, target)][: 1 + (divisor not in pool[plane.places])]
        ways = {
            own: best
            for own, other in turns
            if (best := self._best(own, (f"({text}) / {self._terms([other])[0]}" for text in sums)))
            and best[1].sure
        }
        return (
            self._directed(ways, dict.fromkeys([*owners.tolist(), target], 1.0)) if ways else None
        )

    def by_extreme(self, target: int, inputs: Array) -> Finding | None:
        """As the least or greatest of those `inputs` that it equals in some rows."""
        cells = self.sample.cells
        owners = np.sort(inputs[(cells[:, inputs] == cells[:, [target]]).mean(axis=0) > 0.005])
        listed = ", ".join(self._terms(owners))
        best = self._best(target, [f"max({listed})", f"min({listed})"] * (len(owners) > 1))
        return best and self._single(target, owners, best[0].formula.text, best[1])

    def within_groups(
        self, target: int, key: int, pool: Array, changes: Array, start: list[int]
    ) -> Finding | None:
        """As a sum or product with a term for each category of `key`.

        `changes` holds the differences in the columns `pool` between rows of one category.
        """
        own = changes[:, pool == target][:, 0]
        plane = equations.fitted_plane(own, own, changes, start, pool != target)
        if plane is None or not plane.is_exact:
            return None
        return self._lookup(target, np.append(pool[plane.places], key), Evidence(plane.share, True))

    def by_order(self, target: int, source: int, key: int) -> Finding | None:
        """As rising or falling with the number `source`, in its own way for each value of `key`."""
        owners = np.array([source, key])
        cells, _, ranks = self._filled(target, owners)
        if self.sample.is_category[target]:  # in the order that the number gives them
            cells = pd.Series(ranks[:, 0]).groupby(cells).transform("mean").to_numpy()
        return self._lookup(target, owners, dependence.by_order(cells, *ranks.T))

    def by_features(self, target: int, cells: Array, features: Features) -> Finding | None:
        """The function of the fewest of these inputs that fits as well as one of all."""
        best = self._function(target, cells, features)
        for owner in (
            pd.unique(features.owners)[::-1]
            if best and best.is_lookup and best.evidence.sure
            else ()
        ):
            others = features.at(np.flatnonzero(features.owners != owner))
            without = self._function(target, cells, others) if len(others.owners) else None
            if best and without and _is_as_good(without.evidence, best.evidence):
                best, features = without, others
        return best

    def _function(self, target: int, cells: Array, features: Features) -> Finding | None:
        """`cells` holds the target, or for a category one of its dummies."""
        sample, owners = self.sample, pd.unique(features.owners)
        by_groups = None
        # Many combinations of numbers that repeat are one person's rows, and show no function.
        combinations = sample.counts[owners[sample.is_amount[owners]]].prod(dtype=float)
        if sample.is_key[owners].all() and (len(owners) == 1 or combinations <= MOST_KEYS):
            by_groups = dependence.by_groups(
                sample.cells[:, target], sample.cells[:, owners], sample.is_category[owners].all()
            )
        has_order = sample.is_amount[owners].all()
        if has_order and (found := self._by_tree(target, owners)):
            return found
        if by_groups or (len(owners) == 1 and sample.is_category[owners[0]]):
            return self._lookup(target, owners, by_groups)
        evidence = self._evidence(cells, features.values, features.ranks, target)
        formula = self.formula_of_two(target, owners) if evidence and has_order else None
        found = formula or self._lookup(target, owners, evidence)
        if has_order or sample.counts[target] > 3 or (found and found.evidence.sure):
            return found
        return self.by_cuts(target, cells, owners) or found

    def by_cuts(self, target: int, cells: Array, owners: Array) -> Finding | None:
        """As a small tree of the numbers among `owners`, with other cuts for each category.

        `cells` has few values. It holds the target, or a flag that is read from it.
        """
        sample, rows = self.sample, ~np.isnan(cells)
        numbers, keys = owners[~sample.is_category[owners]], owners[sample.is_category[owners]]
        groups = dependence.row_codes(sample.cells[:, keys][rows])
        if not len(numbers) or groups.max() >= FEW_VALUES:
            return None
        inputs, ranks = sample.cells[:, numbers][rows], sample.ranks[:, numbers][rows]
        predicted, distances, cuts = steps.fitted_by_group(cells[rows], groups, inputs, ranks)
        evidence = dependence.at_jumps(cells[rows], predicted, distances, inputs, cuts)
        if not (evidence and cuts):
            return None
        if evidence.sure:
            # Categories that go with a noisy column predict it well, and any cut adds a little.
            codes = dependence.row_codes(cells[rows, None])
            left = len(groups) - dependence.commonest_counts(codes, groups, FEW_VALUES).sum()
            evidence = evidence._replace(sure=bool(3 * (predicted != cells[rows]).sum() <= left))
        return self._lookup(target, owners, evidence)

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
        for scaled in (
            [inputs, dependence.evened(inputs)][: 1 + (inputs.min(axis=0) > 0).any()]
            if inputs.shape[1] > 1
            else [ranks]
        ):
            found = list(takewhile(bool, (dependence.by_boundary(side, scaled) for side in sides)))
            if len(found) == len(sides) > 0:
                return min(filter(None, found), key=lambda evidence: evidence[::-1])
        return None

    def _lookup(self, target: int, owners: Array, evidence: Evidence | None) -> Finding | None:
        if evidence is None:
            return None
        text = f"lookup({', '.join(self._terms(sorted(owners)))})"
        return self._single(target, owners, text, evidence)

    def by_points(self, target: int, owners: Array) -> Finding | None:
        """As a scorecard: a sum of points for passing cuts."""
        cells, inputs, ranks = self._filled(target, owners)
        if not 2 < self.sample.counts[target] <= len(cells) / 8:
            return None
        fit = steps.fitted_points(cells, self._terms(owners), inputs, ranks)
        return fit and self._judged_steps(target, owners, fit)

    def _by_tree(self, target: int, owners: Array) -> Finding | None:
        if self.sample.counts[target] > (FEW_VALUES if len(owners) == 1 else 3):
            return None
        (cells, inputs, ranks), known = (
            self._filled(target, owners),
            self.sample.categories.get(target, {}),
        )
        labels = [
            json.dumps(known[v], ensure_ascii=False) if v in known else equations.number(v)
            for v in np.unique(cells)
        ]
        fit = steps.fitted_tree(cells, labels, self._terms(owners), inputs, ranks)
        return self._judged_steps(target, owners, fit)

    def _judged_steps(self, target: int, owners: Array, fit: steps.Steps) -> Finding | None:
        names, (cells, inputs, _) = self.sample.names, self._filled(target, owners)
        evidence = dependence.at_jumps(cells, fit.predicted, fit.distances, inputs, fit.cuts)
        if evidence is None or not evidence.sure:
            return None
        # Among a few rows, a staircase of cuts also fits a slanted boundary, as that of a ratio.
        if len(owners) > 1 and np.count_nonzero(cells != mode(cells)) < _ROWS_PER_CUT * fit.cuts:
            return self._lookup(target, owners, evidence)
        used = owners[[names[k] in parsed(fit.text, self._positions).inputs for k in owners]]
        # A fit leaves out rare values, and those may lie just beyond its last cut.
        if not np.isin(cells, fit.predicted).all():
            return self._lookup(target, used, evidence)
        blur = {names[owners[place]]: width for place, width in fit.blur.items()}
        return self._single(target, used, fit.text, evidence, blur)

    def _filled(self, target: int, owners: Array) -> tuple[Array, Array, Array]:
        """The target's cells that are not empty, and the inputs and their ranks in those rows."""
        cells, ranks = self.sample.cells, self.sample.ranks
        rows = ~np.isnan(cells[:, target])
        return cells[rows, target], cells[:, owners][rows], ranks[:, owners][rows]

    def formula_of_two(self, target: int, owners: Array) -> Finding | None:
        for pair in combinations(owners[:3], 2):
            texts = (text.format(*self._terms(sorted(pair))) for text in _OF_TWO)
            if (
                (best := self._best(target, texts))
                and best[1].sure
                and _keeps_grid(best[0], self.sample.columns)
            ):
                return self._single(target, np.array(pair), best[0].formula.text, best[1])
        return None

    def by_plane(
        self, target: int, pool: Array, heights: Array, start: list[int], own: Scale, theirs: Scale
    ) -> Finding | None:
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
            solved = plane._replace(
                places=members[others].tolist(), slopes=-slopes[others] / slopes[~others]
            )
            return self._best(member, self._texts(member, solved, own, theirs))

        first = solved_for(target)
        is_coded = plane.is_exact and plane.share > 0.93 and len(piled_up(cells[:, target]))
        if not (first and first[1].sure) and is_coded:
            # It is computed for some people, and the others have a code such as 0.
            return self._lookup(target, pool[plane.places], Evidence(0.85, True))
        if first is None:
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

    def _directed(self, ways: dict[int, tuple[Rule, Evidence]], sizes: dict[int, float]) -> Finding:
        """Which columns of an equation could be the computed one. `sizes` are those of its terms.

        Rounding often tells. Where it does not, the last column and the largest terms are the
        likeliest. The others are merely doubtful among four or more, or if the last alone has a
        name such as "total".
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
        doubtful = [k for k in order[1:] if len(order) > 3 and sizes[k] < large]
        if (
            len(sizes) > 2
            and [k for k in order if _COMPUTED_NAME.search(str(names[k]))] == order[:1]
        ):
            doubtful = order[1:]
        formulas = {names[k]: _written(ways[k][0]) for k in order}
        leading = 1 + (sizes[order[0]] < max(sizes[k] for k in order))
        columns = frozenset(names[k] for k in sizes)
        relation = Relation(columns, formulas, tuple(names[k] for k in doubtful), {}, int(leading))
        return Finding(relation, evidence)

    def _best(self, target: int, texts: Iterable[str]) -> tuple[Rule, Evidence] | None:
        """The first formula that fits about as many rows as any, if that is most of them."""
        name, rows, best, most = self.sample.names[target], self.sample.columns, None, 0.0
        # A glance at some rows rules out most formulas. Those of a rare column must be among them.
        is_unusual = self.sample.is_unusual[:, target]
        some = (np.arange(len(is_unusual)) < 200) | (is_unusual & (is_unusual.cumsum() <= 30))
        cells = rows[name][some]
        is_telling = cells != mode(cells)
        near = max(0.999 * rounding_unit(cells), 0.05 * np.nanstd(rows[name]))
        for text in texts:
            formula = parsed(text, self._positions)
            glance = evaluated(formula, {key: rows[key][some] for key in (name, *formula.inputs)})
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
    ) -> Finding:
        name, columns = self.sample.names[target], [self.sample.names[k] for k in owners]
        relation = Relation(
            frozenset([name, *columns]), {name: text}, () if evidence.sure else (name,), blur or {}
        )
        return Finding(relation, evidence)

    def _terms(self, places: Iterable[int]) -> list[str]:
        return [spelt(self.sample.names[place]) for place in places]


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
