"""Choose the search that suits a model and a cost."""

from collections.abc import Hashable, Iterator, Mapping
from copy import copy
from numbers import Integral
from typing import Any

import numpy as np

from gameproof._util.errors import InputError, NotExact, nearest
from gameproof.data.table import Array, Context, Table
from gameproof.models.model import Model, trying_values
from gameproof.models.rules import RuledModel
from gameproof.search.actions import ActionSet
from gameproof.search.attacks import Attacks, Move, Reach
from gameproof.search.branching import branching_attacks
from gameproof.search.constraints import breaking, by_kept
from gameproof.search.exact import exact_attacks, exact_climb, exact_reach
from gameproof.search.probing import Sampler, probe_attacks, probe_scores
from gameproof.search.recomputing import followed
from gameproof.search.row_rules import RowRules, stated_bounds
from gameproof.search.samplers import ActionSampler, ShiftSampler
from gameproof.search.word_sampler import WordSampler
from gameproof.threat.constraints import constraints_in
from gameproof.threat.costs.column import ColumnPrice, holds_categories
from gameproof.threat.costs.geometry import Geometry, Halfspaces, require_filled
from gameproof.threat.followers.results import NO_SURVEY
from gameproof.threat.followers.survey import followers_in
from gameproof.threat.formulas.conditions import Conditions
from gameproof.threat.threat import Threat

_MOST_PROBED_COLUMNS = 2000
_TEXT_TRIES = 200  # a text is slow to score, and its best words are tried first
_MOST_SPELLINGS = 100_000  # pairs of names to compare; with more, every named category counts


class Search:
    """The exact search that suits a model and a cost, then probing for the rows that it leaves.

    `limit` is the most steps spent on one row. With `trust_doubts`, doubtful followers move too.
    """

    def __init__(
        self,
        model: Model,
        table: Table,
        threat: Threat,
        limit: int | None,
        trust_doubts: bool = False,
    ) -> None:
        self.model, self.table, self.limit = model, table, checked_limit(limit)
        self.cost = threat.bind(table, model.features)
        self.changeable = self.cost.columns
        learned = getattr(model.classifier, "survey_", NO_SURVEY)
        self.followers, _ = followers_in(table, threat, self.cost, learned, trust_doubts)
        self.read_followers = self.followers.behind(model.features)
        self.constraints = constraints_in(table, threat)
        self.bounds = stated_bounds(self.cost.prices, threat.without_codes(table))

    def among(self, rows: Array) -> "Search":
        """The same search for these rows, which may repeat. They keep what all rows can claim."""
        table, search = self.table, copy(self)
        categories = {
            name: table.categories(name)
            for name, price in self.cost.prices.items()
            if not price.rewords and holds_categories(table, name, price)
        }
        search.table = table.take(rows).with_context(Context(categories, None, None))
        search.bounds = {name: own.take(rows) for name, own in self.bounds.items()}
        return search

    def repriced(self, factors: Mapping[Hashable, Array]) -> "Search":
        """With some columns' prices multiplied row by row. An infinite factor freezes the cell."""
        if self.read_followers.names:
            raise NotExact("which columns follow may differ once a priced one is frozen")
        search = copy(self)
        search.bounds = self.bounds | {
            name: self.bounds.get(name, RowRules())._replace(price_factor=each)
            for name, each in factors.items()
        }
        return search

    def cut_at(self, boundary: float) -> "Search":
        """The same search if acceptance began at this score."""
        search = copy(self)
        search.model = self.model.cut_at(boundary)
        return search

    def attacks(self, limits: Array, with_moves: bool) -> Attacks:
        """Each row's cheapest way in below its limit. `with_moves` asks for the moved cells too."""
        try:
            attacks = self.exact_attacks(limits, with_moves)
        except NotExact as reason:
            attacks = Attacks.none_yet(self.model.accepts(self.table))
            attacks.exact, attacks.not_exact = attacks.accepted | (limits == 0), str(reason)
        if attacks.not_exact and not attacks.exact.all():
            return self.probed(attacks, limits)
        return attacks

    def responses(self, limits: Array) -> Attacks:
        """`attacks` with their moves, and without what only an audit needs."""
        return self.attacks(limits, with_moves=True)

    def probed(self, attacks: Attacks, limits: Array) -> Attacks:
        """`attacks`, with the ways in that probing finds for the rows that they leave open."""
        if self.constraints.formulas:
            left = np.flatnonzero(~attacks.exact & np.isinf(attacks.price))
            for rows, search in self._constrained(left):
                attacks.update(rows, search.probed(_unproven(len(rows)), limits[rows]))
            return attacks
        question = (self.model, self.table, attacks, self._sampler, self.read_followers, limits)
        with trying_values(self.changeable):
            return probe_attacks(*question, self._tries())

    def exact_reach(self, gains: Array, most_nodes: int | None) -> Reach:
        """Bounds on each row's best score within its positive gain, or `NotExact`."""
        # The searches of followers and of rules only tell whether a threshold is reached.
        if self.read_followers.names or self.model.rules:
            return Reach(np.full(len(gains), -np.inf), np.full(len(gains), np.inf))
        model, table = self.model, self.table
        if prices := self.cost.prices:
            reach, moves = exact_climb(model, table, prices, gains, most_nodes, self.bounds)
            is_void = self.breaking(moves)
        else:
            reach = exact_reach(model, table, self.cost, gains, most_nodes, self.bounds)
            is_void = np.full(len(gains), bool(self.constraints.formulas))
        return reach._replace(low=np.where(is_void, -np.inf, reach.low))

    def probed_scores(self, gains: Array) -> Array:
        """The best score within its gain that probing finds for each row."""
        if self.constraints.formulas:
            best = np.empty(len(gains))
            for rows, search in self._constrained(np.arange(len(gains))):
                best[rows] = search.probed_scores(gains[rows])
            return best
        sampler = self._sampler(np.arange(len(gains)))
        with trying_values(self.changeable):
            return probe_scores(
                self.model, self.table, sampler, self.read_followers, gains, self._tries()
            )

    def exact_attacks(self, limits: Array, with_moves: bool) -> Attacks:
        """As `attacks`, but raises `NotExact` rather than probe."""
        needs_moves = with_moves or bool(self.constraints.formulas and not self.cost.prices)
        attacks = self._unconstrained_attacks(limits, needs_moves)
        for rows, search in self._constrained(np.flatnonzero(self.breaking(attacks.moves))):
            attacks.update(rows, search.attacks(limits[rows], with_moves))
        return attacks

    def accepts_after(self, moves: list[Move]) -> Array:
        """Shape (n_rows,): who gets in after these moves of their own, whatever they aimed at."""
        return self.model.accepts(self.table.edited(followed(self.followers, self.table, moves)))

    def breaking(self, moves: list[Move]) -> Array:
        """Shape (n_rows,): whose moves break a constraint."""
        return breaking(self.constraints, self.followers, self.table, moves)

    def _constrained(self, rows: Array) -> Iterator[tuple[Array, "Search"]]:
        """Groups of these rows, each with a search whose model rejects what they cannot claim."""
        for group, broken in by_kept(self.constraints, self.table, rows) if len(rows) else ():
            search = self.among(group)
            search.model = RuledModel(self.model, Conditions(), broken)
            search.read_followers = self.followers.behind(search.model.features)
            search.constraints = Conditions()
            yield group, search

    def _unconstrained_attacks(self, limits: Array, with_moves: bool) -> Attacks:
        model, table, effort = self.model, self.table, (limits, self.limit, with_moves)
        if not (names := self.read_followers.names):
            return exact_attacks(model, table, self.cost, *effort, self.bounds)
        if not self.cost.prices:
            raise NotExact(f"{names[0]!r} follows columns that move, which takes per-column prices")
        prices, followers = self.cost.prices, self.read_followers
        return branching_attacks(model, table, prices, self.bounds, followers, *effort)

    def _word_prices(self) -> dict[Hashable, ColumnPrice]:
        read = self.model.features
        return {name: p for name, p in self.cost.prices.items() if p.rewords and name in read}

    def _tries(self) -> int | None:
        return self.limit or (_TEXT_TRIES if self._word_prices() else None)

    def _sampler(self, rows: Array) -> Sampler:
        table, prices = self.table, self.cost.prices
        if not isinstance(self.cost, Geometry | Halfspaces):
            prices = {name: price for name, price in prices.items() if not price.rewords}
            known = {name: self._named_categories(name) for name in prices}
            categorical = [n for n, price in prices.items() if holds_categories(table, n, price)]
            empty_cells = {name: self.model.empty_cells(table, name) for name in categorical}
            actions = ActionSet(table, prices, known, rows, self.bounds, empty_cells)
            sampler: Sampler = ActionSampler(actions)
            for name, price in self._word_prices().items():
                sampler = WordSampler(self.model, table, name, price, rows, self.bounds, sampler)
            return sampler
        if len(self.cost.columns) > _MOST_PROBED_COLUMNS:
            raise InputError(
                f"This model can only be probed, which takes at most {_MOST_PROBED_COLUMNS:,} "
                f"changeable columns, not {len(self.cost.columns):,}."
            )
        require_filled(table.with_missing(self.cost.columns))
        return ShiftSampler(table, self.cost, rows)

    def _named_categories(self, name: Hashable) -> list[Any]:
        """A probed model lists none, so the threat's own count, unless they look misspelt."""
        table, price = self.table, self.cost.prices[name]
        if table.dtype(name).kind == "b":
            return [False, True]
        if table.is_numeric(name):
            return list(price.numeric_claims())
        shown = set(table.categories(name))
        absent = [key for key in price.named_categories if key not in shown]
        if len(absent) * len(shown) > _MOST_SPELLINGS:
            return absent
        return [key for key in absent if nearest(key, shown, cutoff=0.8) is None]


def checked_limit(limit: int | None) -> int | None:
    """The user's `search_limit`, within what a float holds exactly."""
    if limit is not None and not (isinstance(limit, Integral) and limit >= 1):
        raise InputError(f"search_limit must be a whole number of 1 or more, not {limit!r}.")
    return limit and min(int(limit), 2**53)


def _unproven(count: int) -> Attacks:
    return Attacks(np.zeros(count, bool), np.full(count, np.inf), np.zeros(count, bool))
