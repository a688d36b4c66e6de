"""The columns that follow the priced ones under a threat, and what moves do to them."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, reduce
from typing import NamedTuple

import numpy as np

from gameproof.data.table import Array, Table
from gameproof.threat.costs.by_row import row_values
from gameproof.threat.costs.column import ColumnPrice
from gameproof.threat.costs.empty import EmptyCodes, without_codes
from gameproof.threat.followers.rule import Columns, Rule
from gameproof.threat.formulas.formula import code, codes, spelt
from gameproof.threat.formulas.intervals import Interval

DECLARED = -1
_LONGEST_PATH = 5  # of relations that were found, beyond which a column may be anything


class Follower(NamedTuple):
    """A column's rule, and the place of the `relation` that it comes from, or `DECLARED`.

    Where the rows cannot say which column of a relation is the computed one, attacks recompute the
    likeliest, and proofs allow for the others too.
    """

    rule: Rule
    relation: int
    is_recomputed: bool = True

    @property
    def name(self) -> Hashable:
        return self.rule.name

    @property
    def is_declared(self) -> bool:
        return self.relation == DECLARED


class _Bound(NamedTuple):
    """Names, among the cells of the rows, the values of a formula for a follower's bound."""

    column: Hashable
    key: str


@dataclass(frozen=True)
class Followers:
    """`members` change when priced columns do. The `doubtful` ones are taken to stay.

    A follower with a price of its own follows for free, and can then be moved on at that price.
    `has_looked` is false if the rows were too few to show undeclared followers.
    """

    members: list[Follower] = field(default_factory=list)
    doubtful: list[Follower] = field(default_factory=list)
    prices: Mapping[Hashable, ColumnPrice] = field(default_factory=dict)
    has_looked: bool = True
    empty_codes: EmptyCodes = field(default_factory=dict)

    @property
    def names(self) -> list[Hashable]:
        return list(dict.fromkeys(each.name for each in self.members))

    @property
    def formulas(self) -> dict[Hashable, str]:
        """The likeliest of each follower."""
        likeliest_last = sorted(self.members, key=lambda each: not each.is_recomputed)[::-1]
        texts = {each.name: each.rule.formula.text for each in likeliest_last}
        return {name: texts[name] for name in self.names}

    @property
    def columns(self) -> list[Hashable]:
        """The followers, and all that they are computed from."""
        inputs = (name for each in self.members for name in each.rule.formula.inputs)
        return list(dict.fromkeys([*self.names, *inputs]))

    def cells(self, table: Table) -> dict[Hashable, Array]:
        """The `columns` of unmoved rows, and the bounds that those rows give priced followers."""
        table = without_codes(table, self.empty_codes)
        cells = cells_of(table, self.columns)
        for name in self.prices.keys() & self.names:
            stated = row_values(name, self.prices[name], table)
            cells |= {_Bound(name, key): stated[key] for key in stated.keys() & {"min", "max"}}
        return cells

    def behind(self, names: Collection[Hashable]) -> "Followers":
        """Those among `names`, and those that they are computed from."""
        wanted, count = set(names), 0
        while count < len(wanted):
            count = len(wanted)
            wanted.update(*(f.rule.formula.inputs for f in self.members if f.name in wanted))
        return replace(self, members=[each for each in self.members if each.name in wanted])

    def intervals(
        self, cells: Columns, own: Mapping[Hashable, Interval], picks: Columns
    ) -> dict[Hashable, Interval]:
        """All that each follower can be.

        `cells` are those before any move, and `own` says where people's own moves can take
        the priced ones. Where `picks` has a category for a follower, the question is only whether
        it can be that one.
        """
        # A relation that was only found may be mistaken. All such columns are tried frozen apart
        # from this, but a rival or a plain copy may also stay while others follow.
        found = Counter(each.relation for each in self.members if not each.is_declared)

        def may_stay(rule: Rule, relation: int) -> bool:
            is_copy = rule.formula.text == spelt(rule.formula.inputs[0])
            return relation in found and (found[relation] > 1 or (is_copy and len(found) > 1))

        @cache
        def interval(name: Hashable, path: frozenset[int]) -> Interval:
            unfollowed = own[name] if name in own else Interval.of(cells[name])
            ways = []
            for rule, relation, _ in self._ways(name, path):
                if len(path) == _LONGEST_PATH:
                    return unfollowed.hull(rule.unknown)
                further = path if relation == DECLARED else path | {relation}
                inputs = {key: interval(key, further) for key in rule.formula.inputs}
                can_stay = np.all([x.contains(cells[key]) for key, x in inputs.items()], axis=0)
                must_stay = can_stay & np.all([x.is_known for x in inputs.values()], axis=0)
                followed = rule.interval(inputs)
                if name in picks and rule.formula.literals:
                    is_ruled_out = ~(np.isnan(picks[name]) | rule.can_give(inputs, picks[name]))
                    followed = followed.only(~is_ruled_out | followed.empty)
                stays = can_stay | ~rule.fits(cells) | may_stay(rule, relation)
                if name in own:
                    stays |= followed.empty
                    followed = self._moved_on(name, followed, cells, unfollowed)
                ways.append(followed.only(~must_stay).hull(unfollowed.only(stays)))
            return reduce(Interval.hull, ways) if ways else unfollowed

        intervals = {name: interval(name, frozenset()) for name in self.names}
        for name, pick in picks.items():
            picked = Interval.of(pick).only(~np.isnan(pick) & intervals[name].contains(pick))
            intervals[name] = intervals[name].only(np.isnan(pick)).hull(picked)
        return intervals

    def values(self, cells: Columns, moved: Columns) -> dict[Hashable, Array]:
        """Each follower after people's own moves have turned some `cells` into `moved`."""

        @cache
        def value(name: Hashable, path: frozenset[int]) -> Array:
            result = own = moved.get(name, cells[name])
            for rule, relation, is_recomputed in reversed(list(self._ways(name, path))):
                if not is_recomputed or len(path) == _LONGEST_PATH:
                    continue
                further = path if relation == DECLARED else path | {relation}
                inputs = {key: value(key, further) for key in rule.formula.inputs}
                changed = np.any([differs(x, cells[key]) for key, x in inputs.items()], axis=0)
                followed = rule.values(inputs, cells[name])
                if name in moved:
                    further_on = self._shifted(name, followed, own - cells[name], cells)
                    is_set = differs(own, cells[name]) & np.isnan(further_on)
                    followed = np.where(
                        is_set, own, np.where(np.isnan(further_on), followed, further_on)
                    )
                result = np.where(changed, followed, result)
            return result

        return {name: value(name, frozenset()) for name in self.names}

    def stored(
        self, table: Table, name: Hashable, values: Array, claims: Iterable[object]
    ) -> Array:
        """The cells that a follower's `values` stand for, which may be its own `claims`."""
        if name in self.empty_codes:
            return np.where(np.isnan(values), self.empty_codes[name][0], values)
        if table.is_numeric(name):
            return values
        literals = (
            text for f in self.members if f.name == name for text in f.rule.formula.literals
        )
        by_code = {code(each): each for each in [*literals, *claims, *table.categories(name)]}
        return np.array([by_code.get(each, each) for each in values.tolist()], object)

    def _ways(self, name: Hashable, path: frozenset[int]) -> Iterator[Follower]:
        """A relation moves one of its columns or another, but never carries a move back."""
        return (each for each in self._by_name.get(name, ()) if each.relation not in path)

    @cached_property
    def _by_name(self) -> dict[Hashable, list[Follower]]:
        return {name: [f for f in self.members if f.name == name] for name in self.names}

    def _bounds(self, name: Hashable, cells: Columns) -> tuple[Array | float, Array | float]:
        price = self.prices[name]
        return cells.get(_Bound(name, "min"), price.min), cells.get(_Bound(name, "max"), price.max)

    def _shifted(self, name: Hashable, followed: Array, shifts: Array, cells: Columns) -> Array:
        """A follower's own move, within its bounds. NaN where the move is no shift."""
        if not self.prices[name].slides:
            return np.full(len(followed), np.nan)
        least, most = self._bounds(name, cells)
        low, high = np.fmin(followed, least), np.fmax(followed, most)
        return np.asarray(np.clip(followed + shifts, low, high))

    def _moved_on(
        self, name: Hashable, followed: Interval, cells: Columns, own: Interval
    ) -> Interval:
        price = self.prices[name]
        if not price.slides:
            return followed.hull(own.only(~(own.is_known & own.contains(cells[name]))))
        # Where a bound stopped the move, it may go further once following has made room.
        start = np.where(np.isnan(cells[name]), price.fill, cells[name])
        least, most = self._bounds(name, cells)
        down = np.where((own.low <= least) & (price.down is not None), -np.inf, own.low - start)
        up = np.where((own.high >= most) & (price.up is not None), np.inf, own.high - start)
        ends = zip(followed[:2], np.nan_to_num([down, up]), strict=True)
        low, high = (
            self._shifted(name, np.clip(end, -1e150, 1e150), by, cells) for end, by in ends
        )
        return Interval(low, high, followed.empty | own.empty)


def differs(after: Array, before: Array) -> Array:
    return np.asarray((after != before) & ~(np.isnan(after) & np.isnan(before)))


def cells_of(table: Table, names: Iterable[Hashable]) -> dict[Hashable, Array]:
    return {n: table.numbers(n) if table.is_numeric(n) else codes(table.column(n)) for n in names}
