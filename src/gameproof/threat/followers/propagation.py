"""Which columns follow: propagate the priced columns' moves through formulas and relations."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gameproof._util.errors import InputError
from gameproof.data.table import Table
from gameproof.threat.costs.base import Moves
from gameproof.threat.costs.by_row import row_values
from gameproof.threat.followers.following import DECLARED, Follower, Followers, cells_of
from gameproof.threat.followers.relations import lookup_of, parsed
from gameproof.threat.followers.results import Relation
from gameproof.threat.followers.rule import ENOUGH_ROWS, Rule, evaluated
from gameproof.threat.formulas.formula import Formula
from gameproof.threat.formulas.intervals import Interval
from gameproof.threat.threat import Threat

_MOST_STALE = 0.15


def propagate(
    threat: Threat, rows: Table, moves: Moves, relations: Sequence[Relation], trust_doubts: bool
) -> Followers:
    """The followers of the columns that `moves` changes. `rows` show how columns are computed.

    A cost without prices by column states all that its columns can become: they follow nothing.
    """
    for name in threat.frozen:
        rows.require(name, "the threat lists as frozen")
    state = _Propagation(threat, rows, moves, trust_doubts)
    state.check_formulas()
    while state.through_formulas() | state.through(relations):
        pass
    doubtful = [each for each in state.doubtful.values() if each.name not in state.reached]
    codes = threat.cost.empty_codes(rows.names)
    return Followers(state.members, doubtful, state.prices, len(rows) >= ENOUGH_ROWS, codes)


class _Pull(NamedTuple):
    """Whether following moves a priced column in a direction that it has a price for, and whether
    it takes it beyond its own reach.
    """

    is_along: bool
    is_beyond: bool


class _Propagation:
    """The followers so far. Each pass adds those that they move, up to a fixed point."""

    def __init__(
        self,
        threat: Threat,
        rows: Table,
        moves: Moves,
        trust_doubts: bool,
    ) -> None:
        self.threat, self.rows, self.trust_doubts = threat, rows, trust_doubts
        self.prices = moves.prices
        self.declared = threat.formulas(rows.names)
        self.never = {*threat.frozen, *(() if self.prices else moves.columns)}
        self.members: list[Follower] = []
        self.doubtful: dict[Hashable, Follower] = {}
        self.reached: set[Hashable] = set()
        # For each column that moves: the priced columns behind that, each with the last relation.
        self.causes: dict[Hashable, set[tuple[Hashable, int | None]]] = {
            n: {(n, None)} for n in moves.columns
        }
        self._rules: dict[Hashable, Rule] = {}
        self._read: dict[tuple[Hashable, Formula], Rule] = {}
        self._seen: set[tuple[Hashable, int]] = set()

    def check_formulas(self) -> None:
        """All of them, since a misspelt input would leave its column frozen."""
        moving = self.causes.keys() | self.declared.keys()
        for name, formula in self.declared.items():
            if name in self.rows.names or not moving.isdisjoint(formula.inputs):
                self._rules[name] = self._checked(name, formula)

    def through_formulas(self) -> bool:
        """Returns whether anything new moves."""
        waiting = [(n, f) for n, f in self.declared.items() if self._roots(n, f.inputs, None)]
        new = [(n, f) for n, f in waiting if n not in self.reached and n not in self.never]
        for name, _ in new:
            self._add(Follower(self._rules[name], DECLARED))
        return bool(new)

    def through(self, relations: Sequence[Relation]) -> bool:
        count = len(self.members)
        for place, relation in enumerate(relations):
            ways = self._ways(relation, place)
            # Just those that are listed as doubtful: a priced column's weak ties never are.
            trusted = [n for n in ways if self.trust_doubts and n not in self.prices]
            sure = [n for n in ways if n not in relation.doubtful or n in trusted]
            # If the likeliest columns are those that people set, the next one gives way.
            if not sure and set(relation.formulas).difference(relation.doubtful, self.never):
                sure = [n for n in ways if n not in self.prices][:1]
            if not relation.is_dummies:
                sure = self._likeliest(relation, place, sure, ways)
            for name in [name for name in ways if (name, place) not in self._seen]:
                if name not in sure and (name in self.prices or name not in relation.doubtful):
                    continue
                is_first = not any(each.relation == place for each in self.members)
                rule = self._rule(name, ways[name])
                follower = Follower(replace(rule, blur={**rule.blur, **relation.blur}), place)
                if name in sure:
                    self._add(follower._replace(is_recomputed=is_first or relation.is_dummies))
                else:
                    self.doubtful.setdefault(name, follower)
        return len(self.members) > count

    def _ways(self, relation: Relation, place: int) -> dict[Hashable, Formula]:
        """The formula of each column of a relation that another of its columns can move."""
        names, texts = self.rows.names, relation.formulas
        if relation.is_dummies:
            group = names[names.isin(relation.columns)].tolist()
            moving = [name for name in group if self._roots(None, [name], place)]
            others = {name: [n for n in moving if n != name] for name in group}
            texts = {name: lookup_of(inputs) for name, inputs in others.items() if inputs}
        ways = {}
        for name, text in texts.items():
            formula = parsed(text, relation.columns)
            if (
                name not in names
                or name in self.never
                or not self._roots(name, formula.inputs, place)
            ):
                continue
            # The rows cannot contradict a lookup that lacks an input, but they can show that input.
            stated = self.declared.get(name)
            is_stated = stated and not (stated.is_lookup and name not in self.reached)
            # A dummy that has a formula of its own needs no other dummy to tell it.
            has_formula = relation.is_dummies and any(
                f.name == name and f.relation != place for f in self.members
            )
            if is_stated or has_formula or self._is_declared_input(name, formula.inputs):
                continue
            present = [key for key in formula.inputs if key in names]
            is_whole = len(present) == len(formula.inputs)
            ways[name] = formula if is_whole else parsed(lookup_of(present), present)
        return ways

    def _likeliest(
        self, relation: Relation, place: int, sure: list[Hashable], ways: Mapping[Hashable, Formula]
    ) -> list[Hashable]:
        """People set the columns that have prices, so those follow only on good evidence."""
        unpriced = [name for name in sure if name not in self.prices]
        if len(relation.columns) > 2 and not unpriced:
            leading = list(relation.formulas)[: relation.leading]
            return [name for name in sure if name in leading] or sure[:1]
        pulls = {name: self._pull(name, ways[name], place) for name in sure if name in self.prices}
        # Beside a column without a price, one with a price counts only if it is pulled its own way.
        along = [name for name, pull in pulls.items() if pull.is_along or not unpriced]
        # Of priced columns that move together, one that gains nothing by following may lead.
        priced = [name for name in along if pulls[name].is_beyond] or along[:1]
        return [name for name in sure if name in (*unpriced, *priced)]

    def _pull(self, name: Hashable, formula: Formula, place: int) -> _Pull:
        price, keys = self.prices[name], [name, *formula.inputs]
        if not price.slides or any(
            f.name in keys[1:] and f.relation != place for f in self.members
        ):
            return _Pull(True, True)
        cells, gains = cells_of(self.rows, keys), self.threat.gains(self.rows)
        own = {key: Interval.of(cells[key]) for key in keys}
        stated = {k: row_values(k, self.prices[k], self.rows) for k in keys if k in self.prices}
        own |= {k: self.prices[k].reach(cells[k], gains, each) for k, each in stated.items()}
        low, high = stated[name].get("min", price.min), stated[name].get("max", price.max)
        rule = self._rule(name, formula)
        # How far it gets downward and upward. Rounding and its own bounds are no gain.
        ends = np.clip(rule.interval(own)[:2], low, high)
        noise = rule.rounding.unit + rule.rounding.margin + 1e-4 * np.abs(cells[name])
        followed = (ends - cells[name]) * [[-1], [1]] - noise
        alone = np.abs(np.array(own[name][:2]) - cells[name])
        signs = ((followed > 0) & (alone > 0), followed > 1.01 * alone)
        return _Pull(*(bool(sign.any(axis=0).mean() > _MOST_STALE) for sign in signs))

    def _roots(
        self, name: Hashable, inputs: Iterable[Hashable], place: int | None
    ) -> set[Hashable]:
        """The priced columns, other than `name`, that move `inputs` from outside a relation."""
        causes = (cause for key in inputs for cause in self.causes.get(key, ()))
        return {root for root, last in causes if root != name and (last is None or last != place)}

    def _add(self, follower: Follower) -> None:
        name, place = follower.name, follower.relation
        roots = self._roots(name, follower.rule.formula.inputs, None)
        self.causes.setdefault(name, set()).update((root, place) for root in roots)
        self.members.append(follower)
        self.reached.add(name)
        self._seen.add((name, place))

    def _is_declared_input(self, name: Hashable, inputs: Iterable[Hashable]) -> bool:
        """Whether the threat says that one of `inputs` is computed from `name`."""
        waiting, seen = [key for key in inputs if key in self.declared], set[Hashable]()
        while waiting:
            new = set(self.declared[waiting.pop()].inputs) - seen
            seen |= new
            waiting += new & self.declared.keys()
        return name in seen

    def _rule(self, name: Hashable, formula: Formula) -> Rule:
        if (name, formula) in self._read:
            return self._read[name, formula]
        cells = cells_of(self.rows, [name, *formula.inputs])
        rule = Rule.of(name, formula, cells)
        for key in formula.inputs:
            if key in self.prices and len(self.prices[key].empty) > 1:
                rule = rule.open_where_empty(key, cells)
        return self._read.setdefault((name, formula), rule)

    def _checked(self, name: Hashable, formula: Formula) -> Rule:
        """The rule of a declared formula, if the rows bear it out."""
        self.rows.require(name, "the threat derives")
        for key in formula.inputs:
            self.rows.require(key, f"the formula of {name!r} reads")
        for key in formula.numeric:
            self.rows.numbers(key)
        rule, cells = self._rule(name, formula), cells_of(self.rows, [name, *formula.inputs])
        agreement = rule.agreement(cells)
        misses, count = agreement.rows[~agreement.fits], len(agreement.rows)
        by_chance = 2 + np.sqrt(len(misses))
        if len(misses) - by_chance <= min(_MOST_STALE * count, len(agreement.telling) / 2):
            return rule
        held = self.rows.column(name).iloc[misses[:1]].tolist()[0]
        given = evaluated(formula, cells)[misses[0]] if not formula.is_lookup else np.nan
        example = (
            f" One holds {held:.6g} where it gives {given:.6g}."
            if self.rows.is_numeric(name) and np.isfinite(given)
            else ""
        )
        raise InputError(
            f"Column {name!r} is not {formula} in {len(misses):,} of {count:,} rows checked."
            f"{example} Correct its formula under [derived]."
        )
