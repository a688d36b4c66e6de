"""The cheapest way past a model that reads followers: branch and bound over their inputs.

A box limits each priced column that a follower depends on. Interval arithmetic gives all that the
followers can be there, and the exact search runs with them free within that. If it finds no way
in, the box has none. If its way in fails once the followers are recomputed, the box is halved.
"""

from collections.abc import Hashable, Mapping
from dataclasses import replace

import numpy as np

from gameproof._util.threads import row_blocks
from gameproof.data.table import Array, Table
from gameproof.models.model import Model
from gameproof.search.attacks import Attacks, Move, total_prices
from gameproof.search.boxes import Boxes, BoxSpace
from gameproof.search.exact import exact_attacks
from gameproof.search.priced import PRICE_GAP
from gameproof.search.recomputing import allowed, followed
from gameproof.search.relaxation import Relaxation
from gameproof.threat.costs.column import ColumnPrice
from gameproof.threat.costs.feature import ColumnMoves
from gameproof.threat.costs.rules import CATEGORICAL, INTEGER
from gameproof.threat.followers.following import Followers, cells_of, differs
from gameproof.threat.formulas.formula import codes
from gameproof.threat.formulas.intervals import Interval

MOST_BOXES = 200  # per row
_MOST_ROUNDS, _MOST_CHOICES = 30, 64
_ROWS_AT_ONCE = 20_000


def branching_attacks(
    model: Model,
    table: Table,
    prices: Mapping[Hashable, ColumnPrice],
    followers: Followers,
    limits: Array,
    most_nodes: int | None,
    with_moves: bool,
) -> Attacks:
    """As `exact_attacks`. The moves are people's own, and leave the followers to be recomputed."""
    # With the followers frozen, the exact search finds most attacks at once.
    frozen = exact_attacks(model, table, ColumnMoves.of(prices), limits, most_nodes, with_moves)
    attacks = Attacks.none_yet(frozen.accepted)
    attacks.free_entry = frozen.free_entry
    if not all(each.is_declared for each in followers.members):  # they may be frozen after all
        attacks.exact = frozen.exact & (frozen.accepted | np.isinf(frozen.price))
    rejected = np.flatnonzero(~frozen.accepted & (limits > 0))
    for block in row_blocks(len(rejected), _ROWS_AT_ONCE):
        rows = rejected[block]
        search = _BoxSearch(model, table, rows, prices, followers, limits, most_nodes, with_moves)
        places = np.full(len(table), -1)
        places[rows] = np.arange(len(rows))
        own = (replace(move, rows=places[move.rows]) for move in frozen.moves)
        search.try_moves(np.arange(len(rows)), [move.subset(move.rows >= 0) for move in own])
        is_closed = search.run()
        attacks.price[rows] = search.price
        # A row that gets in is settled, unless its cheapest price is asked for.
        attacks.exact[rows] = np.where(
            np.isfinite(search.price), is_closed | (not with_moves), is_closed & attacks.exact[rows]
        )
        attacks.moves += [replace(move, rows=rows[move.rows]) for move in search.best_moves()]
    return attacks


class _BoxSearch:
    """For some `rows` of a table, which are then counted from 0.

    Its variables are the priced columns that the followers depend on, or that follow themselves.
    """

    def __init__(
        self,
        model: Model,
        table: Table,
        rows: Array,
        prices: Mapping[Hashable, ColumnPrice],
        followers: Followers,
        limits: Array,
        most_nodes: int | None,
        with_moves: bool,
    ) -> None:
        self.model, self.followers, self.with_moves = model, followers, with_moves
        relaxation = Relaxation(model, table, rows, prices, followers, (most_nodes, with_moves))
        self.relaxation, self.table, self.read = relaxation, relaxation.table, relaxation.read
        self.actions, self.space = (
            relaxation.actions,
            BoxSpace(relaxation.actions, relaxation.texts),
        )
        self.cells = cells_of(self.table, followers.columns)
        self.choices = {name: self._choices(name) for name in relaxation.categorical}
        self.choices = {n: each for n, each in self.choices.items() if len(each) <= _MOST_CHOICES}
        self.limits, self.price = limits[rows].copy(), np.full(len(rows), np.inf)
        self._found: list[tuple[Array, list[Move]]] = []

    def run(self) -> Array:
        """Which rows are left without a box that could hold a cheaper way in."""
        boxes = self.space.whole(self.limits, len(self.choices))
        is_open = np.zeros(len(self.table), bool)
        is_new, count = np.zeros(len(self.table), bool), np.zeros(len(self.table), int)
        for _ in range(_MOST_ROUNDS):
            boxes, is_kept = self.space.affordable(boxes, self.limits)
            boxes, is_new = self._picked(boxes, is_new[is_kept])
            if not len(boxes.places):
                break
            boxes, variables = self._searched(boxes, is_new)
            count += np.bincount(boxes.places, minlength=len(count))
            gives_up = (variables < 0) | (count[boxes.places] > MOST_BOXES / 2)
            is_open[boxes.places[gives_up]] = True
            boxes = self.space.halved(boxes.take(~gives_up), variables[~gives_up])
            is_new = np.arange(len(boxes.places)) >= len(boxes.places) // 2
        is_open[boxes.places] = True
        return ~is_open

    def try_moves(self, places: Array, own: list[Move]) -> None:
        """Keep each cheaper way in that works with the followers recomputed.

        The rows of the moves count the `places`, in which a row can come several times.
        """
        before, paid = self.table.take(places), total_prices(own, len(places))
        moves = followed(self.followers, before, own)
        works = allowed(before, own, moves) & (paid < self.limits[places])
        works &= np.isin(np.arange(len(places)), np.concatenate([[], *(m.rows for m in own)]))
        if works.any():
            after = before.edited(move.subset(works[move.rows]) for move in moves)
            works[works] = self.model.accepts(after.take(np.flatnonzero(works)))
        by_price = np.flatnonzero(works)[np.argsort(paid[works], kind="stable")]
        rows, first = np.unique(places[by_price], return_index=True)
        is_best = np.isin(np.arange(len(places)), by_price[first])
        self.price[rows] = paid[by_price[first]]
        # An audit needs one way in, and a response the cheapest.
        self.limits[rows] = self.price[rows] * (1 - PRICE_GAP) * self.with_moves
        kept = (move.subset(is_best[move.rows]) for move in own)
        self._found.append((rows, [replace(move, rows=places[move.rows]) for move in kept]))

    def best_moves(self) -> list[Move]:
        is_waiting, best = np.ones(len(self.table), bool), []
        for rows, moves in reversed(self._found):
            best += [move.subset(is_waiting[move.rows]) for move in moves]
            is_waiting[rows] = False
        return best

    def _choices(self, name: Hashable) -> Array:
        rules = [each.rule for each in self.followers.members if each.name == name]
        literals = [text for rule in rules for text in rule.formula.literals]
        known = [*self.table.categories(name), *self.model.categories.get(name, []), *literals]
        choices = np.unique(codes(np.array(known, object)))
        return np.asarray(choices[~np.isnan(choices)])

    def _followed(self, boxes: Boxes, own: Mapping[Hashable, Interval]) -> dict[Hashable, Interval]:
        cells = {name: column[boxes.places] for name, column in self.cells.items()}
        return self.followers.intervals(
            cells, own, dict(zip(self.choices, boxes.picks, strict=True))
        )

    def _picked(self, boxes: Boxes, is_new: Array) -> tuple[Boxes, Array]:
        """A box for each category that a follower can take. The exact search would offer all."""
        for place, (name, choices) in enumerate(self.choices.items()):
            x = self._followed(boxes, self.space.intervals(boxes, self.space.corners(boxes)[0]))[
                name
            ]
            is_listed = np.isin(x.low, choices) & np.isin(x.high, choices)
            if self.table.is_numeric(name):  # with no number between that the choices lack
                is_listed &= np.ptp(choices.searchsorted(x[:2]), axis=0) == x.high - x.low
            forks = is_listed & ~(x.is_known | x.empty)
            sources = np.flatnonzero(forks).repeat(len(choices))
            forked = boxes.take(sources)
            forked.picks[place] = np.tile(choices, forks.sum())
            boxes, is_new = (
                boxes.take(~forks).joined(forked),
                np.append(is_new[~forks], is_new[sources]),
            )
            x = self._followed(boxes, self.space.intervals(boxes, self.space.corners(boxes)[0]))[
                name
            ]
            boxes, is_new = boxes.take(x.has_numbers | x.empty), is_new[x.has_numbers | x.empty]
        return boxes, is_new

    def _searched(self, boxes: Boxes, is_new: Array) -> tuple[Boxes, Array]:
        """The boxes that may hold a way in, and the variable at which to halve each, or -1.

        The corner of each box that `is_new` is searched too, for ways in that are real.
        """
        count = len(boxes.places)
        corners, _ = self.space.corners(boxes.take(is_new))
        is_category = self.actions.rules[:, [CATEGORICAL]] > 0
        options = np.where(boxes.low == boxes.high, boxes.low, 0)[:, is_new]
        point = np.where(is_category, options, corners)
        both = boxes.joined(
            boxes.take(is_new)._replace(low=point, high=point, empty=np.isnan(point))
        )
        corners, moves = self.space.corners(both)
        cells = {name: column[both.places] for name, column in self.cells.items()}
        own = self.space.intervals(both, corners)
        intervals = self._followed(both, own)
        exact = self.followers.values(
            cells, {n: x.low for n, x in own.items() if n not in self.space.texts}
        )
        is_box = np.arange(len(both.places)) < count
        intervals = {
            n: x.only(is_box).hull(Interval.of(exact[n]).only(~is_box))
            for n, x in intervals.items()
        }
        relaxed, found = self.relaxation.solve(both, self.limits, moves, own | intervals, cells)
        # What people do themselves: the moves to the corner, and on from there.
        further = [move for move in found.moves if move.column not in intervals]
        has_way = np.isfinite(found.price)
        whole = _merged(moves, further, len(both.places))
        self.try_moves(both.places, [move.subset(has_way[move.rows]) for move in whole])
        paid = total_prices(moves, len(both.places))
        is_open = is_box & np.where(
            has_way, paid + found.price <= self.limits[both.places], ~found.exact
        )
        is_open &= self.limits[both.places] > 0
        variables = self._to_halve(
            both, whole, cells_of(relaxed.edited(found.moves), self.read), cells, has_way
        )
        return both.take(is_open), variables[is_open]

    def _to_halve(
        self,
        boxes: Boxes,
        own: list[Move],
        claimed: Mapping[Hashable, Array],
        cells: Mapping[Hashable, Array],
        has_way: Array,
    ) -> Array:
        """The least halved variable behind the followers that a relaxed way in got wrong."""
        actions, moved = self.actions, {name: column.copy() for name, column in cells.items()}
        for move in own:
            if move.column in moved:
                moved[move.column][move.rows] = codes(move.values)
        real = self.followers.values(cells, {name: moved[name] for name in actions.columns})
        matters = np.zeros(boxes.low.shape, bool)
        for name in self.read:
            is_wrong = differs(claimed[name], real[name]) | ~has_way
            matters[actions.columns.isin(self._narrowing(name))] |= is_wrong
        is_wide = (boxes.low < boxes.high) | (boxes.empty & ~np.isnan(boxes.low))
        cuts = np.where(matters & is_wide, boxes.cuts, np.inf)
        return (
            np.where(np.isfinite(cuts).any(axis=0), cuts.argmin(axis=0), -1)
            if len(cuts)
            else np.full(len(has_way), -1)
        )

    def _narrowing(self, name: Hashable) -> list[Hashable]:
        """The columns whose halving narrows a follower. A lookup shows nothing between its rows."""
        behind = self.followers.behind([name])
        is_stepped = self.actions.rules[:, [INTEGER, CATEGORICAL]].any(axis=1)
        free = [
            key
            for each in behind.members
            if each.rule.formula.is_lookup
            for key in each.rule.formula.inputs
        ]
        return [
            key
            for key in behind.columns
            if key not in free or key in self.actions.columns[is_stepped]
        ]


def _merged(first: list[Move], then: list[Move], count: int) -> list[Move]:
    """One move for each cell, where a later move goes on from an earlier one."""
    merged = []
    for name in dict.fromkeys(move.column for move in first + then):
        moves = [move for move in first + then if move.column == name]
        rows, values = (
            np.concatenate(parts)
            for parts in zip(*((m.rows, m.values) for m in moves), strict=True)
        )
        distinct, last = np.unique(rows[::-1], return_index=True)
        merged.append(
            Move(name, distinct, values[::-1][last], total_prices(moves, count)[distinct])
        )
    return merged
