"""Trees with features that mix a changeable category with other categories.

Such a feature is known only once all its categories are. So each row's affordable combinations of
claims are tried in turn, from the cheapest, and the tree search spends what each leaves.
"""

import math
from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from gameproof._util.errors import NotExact
from gameproof._util.threads import row_blocks
from gameproof.data.edits import Edit
from gameproof.data.table import Array, Table
from gameproof.models.form import Trees
from gameproof.models.model import Model, trying_values
from gameproof.models.steps import Walk
from gameproof.search.actions import ActionSet
from gameproof.search.attacks import Move
from gameproof.search.claimable import model_actions
from gameproof.search.forests import ForestSearch
from gameproof.search.row_rules import RowRules
from gameproof.threat.costs.column import ColumnPrice, holds_categories
from gameproof.threat.costs.rules import FACTOR, FEE, START, TIE

_MOST_COMBINATIONS = 100_000  # of one row, which are held at once


def forest_search(
    model: Model,
    table: Table,
    prices: Mapping[Hashable, ColumnPrice],
    bounds: Mapping[Hashable, RowRules],
    limits: Array,
    rows: Array | None = None,
) -> ForestSearch:
    """The search for `rows` of a table, by default the rejected ones. Or raises `NotExact`."""
    if isinstance(trees := model.form.score, Trees) and trees.entangled:
        is_category = {n: holds_categories(table, n, price) for n, price in prices.items()}
        walk = model.walk(is_category, with_knots=True)
        mixed = {n for p, t in walk.inputs.items() if p in trees.entangled for n in t.sources}
        if tangled := {name: price for name, price in prices.items() if name in mixed}:
            return EntangledSearch(model, table, prices, bounds, limits, rows, tangled, walk)
    return ForestSearch(model, table, prices, bounds, limits, rows)


class _Combinations(NamedTuple):
    """By row and then by price. `ranks` count from 0 in each row. `codes` is (columns, all)."""

    rows: Array
    ranks: Array
    prices: Array
    codes: Array


class EntangledSearch(ForestSearch):
    """Enumerates the claims in the `tangled` columns, whose cells come after the others'."""

    def __init__(
        self,
        model: Model,
        table: Table,
        prices: Mapping[Hashable, ColumnPrice],
        bounds: Mapping[Hashable, RowRules],
        limits: Array,
        rows: Array | None,
        tangled: Mapping[Hashable, ColumnPrice],
        walk: Walk,
    ) -> None:
        if any(price.rewords for price in tangled.values()):
            raise NotExact("its trees read words that can change")
        rest = {name: price for name, price in prices.items() if name not in tangled}
        super().__init__(model, table, rest, bounds, limits, rows)
        self.claims = claims = model_actions(model, walk, table, tangled, self.rows, bounds)
        offered = {
            name: claims.values[name][claims.codes_in_play(column)]
            for column, name in enumerate(claims.columns)
        }
        if len(self.rows):
            with trying_values(offered):
                question = ("claims verified", *((n, *values) for n, values in offered.items()))
                model.remember(question, lambda: len(self._probe(offered, verify=True)))

    def moves(self, places: Array, after: Array) -> list[Move]:
        others, codes = np.split(after, [len(self.actions.columns)])
        return super().moves(places, others) + self.claims.moves(places, codes)

    def run(
        self, places: Array, limits: Array, goals: Array, effort: tuple[int, int]
    ) -> list[Array]:
        """A row tries as many combinations at most as each one's search has steps."""
        counts = [len(self.claims.codes_in_play(j)) for j in range(len(self.claims.columns))]
        most = min(effort[0], _MOST_COMBINATIONS)
        size = max(1, self._block_size // min(math.prod(counts), most))
        parts = [
            self._best(places[block], limits[block], goals[block], effort, most)
            for block in row_blocks(len(places), size)
        ]
        return [np.concatenate(part, axis=-1) for part in zip(*parts, strict=True)]

    def _best(
        self, places: Array, limits: Array, goals: Array, effort: tuple[int, int], most: int
    ) -> list[Array]:
        """As `run`, for a block of rows."""
        after = np.vstack([self.actions.cells[:, places], self.claims.cells[:, places]])
        score, price = np.full(len(places), -np.inf), np.full(len(places), np.inf)
        options = self._combinations(places, limits, most + 1)
        # Where a search was cut short or never run, the best that it could still score.
        open_bounds = np.where(options.ranks < most, -np.inf, self._highest_score)
        climbs = goals == np.inf
        # Each round has twice as many per row. The earlier ones lower the price to beat.
        rounds = np.where(options.ranks < most, np.frexp(options.ranks)[1], -1)
        for number in range(rounds.max() + 1):
            budgets = np.where(climbs, limits, np.minimum(limits, price * (1 - 1e-9)))
            left = budgets[options.rows] - options.prices
            now = np.flatnonzero((rounds == number) & ((left > 0) | (options.ranks == 0)))
            if not len(now):
                break
            rows, codes, own = options.rows[now], options.codes[:, now], places[options.rows[now]]
            cells, scores, paid, open_bounds[now] = self.run_from(
                self._claiming(own, codes), own, left[now], goals[rows], effort
            )
            paid += options.prices[now]
            order = np.lexsort([np.where(climbs[rows], -scores, paid), rows])
            best = order[np.unique(rows[order], return_index=True)[1]]
            their = rows[best]
            best = best[
                np.where(climbs[their], scores[best] > score[their], paid[best] < price[their])
            ]
            after[:, rows[best]] = np.vstack([cells, codes])[:, best]
            score[rows[best]], price[rows[best]] = scores[best], paid[best]
        matters = climbs[options.rows] | (options.prices < price[options.rows])
        open_bound = np.full(len(places), -np.inf)
        np.maximum.at(open_bound, options.rows[matters], open_bounds[matters])
        return [after, score, price, open_bound]

    @property
    def _highest_score(self) -> float:
        leaves = np.where(self.forest.feature < 0, self.forest.value, -np.inf)
        return float(np.maximum.reduceat(leaves, self.forest.roots).sum())

    def _claiming(self, places: Array, codes: Array) -> Table:
        """These rows, which may repeat, with these categories."""
        edits = []
        for name, old, new in zip(self.claims.columns, self.claims.cells, codes, strict=True):
            if len(changed := np.flatnonzero(old[places] != new)):
                edits.append(Edit(name, changed, self.claims.values[name][new[changed]]))
        return self.table.take(self.rows[places]).edited(edits)

    def _combinations(self, places: Array, limits: Array, most: int) -> _Combinations:
        """The `most` cheapest that each row can afford. The first is to stay as it is."""
        claims, budgets = self.claims, limits * (1 - TIE)
        rules = np.tile(claims.rules, (len(places), 1, 1))
        rules[:, *claims.bounded.T] = claims.row_rules[places]
        rows, ranks = np.arange(len(places)), np.zeros(len(places), int)
        prices, codes = np.zeros(len(places)), claims.cells[:, places].astype(int)
        for column in range(len(claims.columns)):
            rule = rules[:, column]
            offers, listed, firsts, lengths = _joined_lists(claims, column, places, most + 1)
            # To extend rank r by claim c is no cheaper than (r + 1)(c + 1) combinations are.
            counts = np.minimum(lengths[rows], most // (ranks + 1) + 1)
            counts[codes[column] == rule[rows, START]] = 0
            base = np.arange(len(rows)).repeat(counts)
            their = rows[base]
            new = offers[at := firsts[their] + _ranks(base)]
            paid = prices[base] + listed[at] * rule[their, FACTOR] + rule[their, FEE]
            is_move = (paid < budgets[their]) & (new != codes[column, base])
            extended = codes[:, base[is_move]]
            extended[column] = new[is_move]
            rows, prices = np.append(rows, their[is_move]), np.append(prices, paid[is_move])
            order = np.lexsort([prices, rows])
            ranks = _ranks(rows[order])
            kept, ranks = order[ranks < most], ranks[ranks < most]
            rows, prices, codes = rows[kept], prices[kept], np.hstack([codes, extended])[:, kept]
        return _Combinations(rows, ranks, prices, codes)


def _joined_lists(claims: ActionSet, column: int, places: Array, most: int) -> list[Array]:
    """The first `most` codes and prices of all price lists, and each row's start and length."""
    codes, prices, total = [np.zeros(0, int)], [np.zeros(0)], 0
    firsts, lengths = np.zeros((2, len(places)), int)
    for members, offered, listed in claims.price_lists(column, places):
        codes.append(offered[:most])
        prices.append(listed[:most])
        firsts[members], lengths[members] = total, len(codes[-1])
        total += len(codes[-1])
    return [np.concatenate(codes), np.concatenate(prices), firsts, lengths]


def _ranks(groups: Array) -> Array:
    """Each entry's place among its equals, in a sorted array."""
    return np.asarray(np.arange(len(groups)) - groups.searchsorted(groups))
