"""The cheapest way past a model that reads followers: branch and bound over their inputs.

A box limits each priced column that a follower depends on. Interval arithmetic gives all that the
followers can be there, and the exact search runs with them free within that. If it finds no way
in, the box has none. If its way in fails once the followers are recomputed, the box is halved.

A follower that was found and not declared may be a mistake, so a row is proven only if it also
stays out with that column frozen.
"""

from collections.abc import Hashable, Mapping
from dataclasses import replace

import numpy as np

from gameproof.data.table import Array, Table
from gameproof.models.model import Model
from gameproof.search.attacks import Attacks, Move, total_prices
from gameproof.search.box_search import BoxSearch, Splits, box_attacks, merged
from gameproof.search.boxes import Boxes, BoxSpace
from gameproof.search.exact import exact_attacks
from gameproof.search.relaxation import Relaxation
from gameproof.search.row_rules import Bounds
from gameproof.threat.costs.column import ColumnPrice
from gameproof.threat.costs.feature import ColumnMoves
from gameproof.threat.costs.rules import CATEGORICAL, INTEGER
from gameproof.threat.followers.following import Followers, cells_of, differs
from gameproof.threat.formulas.formula import codes
from gameproof.threat.formulas.intervals import Interval

_MOST_CHOICES = 64
_CURVED_GAP = 1e-4  # no box can prove a price more closely than the curves' slack allows


def branching_attacks(
    model: Model,
    table: Table,
    prices: Mapping[Hashable, ColumnPrice],
    bounds: Bounds,
    followers: Followers,
    limits: Array,
    most_nodes: int | None,
    with_moves: bool,
) -> Attacks:
    """As `exact_attacks`. The moves are people's own, and leave the followers to be recomputed."""
    # With the followers frozen, the exact search finds most attacks at once.
    effort = most_nodes, with_moves
    frozen = exact_attacks(model, table, ColumnMoves.of(prices), limits, *effort, bounds)
    attacks = Attacks.none_yet(frozen.accepted)
    attacks.free_entry = frozen.free_entry
    if not all(each.is_declared for each in followers.members):  # they may be frozen after all
        attacks.exact = frozen.exact & (frozen.accepted | np.isinf(frozen.price))

    def search_of(rows: Array) -> BoxSearch:
        relaxation = Relaxation(model, table, rows, prices, bounds, followers, effort)
        search = _FollowerSearch(relaxation, limits[rows], with_moves)
        places = np.full(len(table), -1)
        places[rows] = np.arange(len(rows))
        own = (replace(move, rows=places[move.rows]) for move in frozen.moves)
        search.try_moves(np.arange(len(rows)), [move.subset(move.rows >= 0) for move in own])
        return search

    return box_attacks(attacks, limits, with_moves, search_of)


class _FollowerSearch(BoxSearch):
    """Its variables are the priced columns that the followers depend on, or that follow."""

    def __init__(self, relaxation: Relaxation, limits: Array, wants_cheapest: bool) -> None:
        space = BoxSpace(relaxation.actions, relaxation.texts)
        super().__init__(relaxation.model, relaxation.table, space, limits, wants_cheapest)
        self.relaxation, self.followers = relaxation, relaxation.followers
        if relaxation.has_slack:
            self.price_gap = _CURVED_GAP
        self.actions, self.read = relaxation.actions, relaxation.read
        self.cells = self.followers.cells(self.table)
        self.choices = {name: self._choices(name) for name in relaxation.categorical}
        self.choices = {n: each for n, each in self.choices.items() if len(each) <= _MOST_CHOICES}

    def whole(self) -> Boxes:
        return self.space.whole(self.limits, len(self.choices))

    def examine(self, boxes: Boxes, is_new: Array) -> Splits:
        boxes, is_new = self._picked(boxes, is_new)
        return self._searched(boxes, is_new) if len(is_new) else Splits(boxes, boxes.places)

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

    def _searched(self, boxes: Boxes, is_new: Array) -> Splits:
        """The corner of each box that `is_new` is searched too, for ways in that are real."""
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
        whole = merged(moves, further, len(both.places))
        self.try_moves(both.places, [move.subset(has_way[move.rows]) for move in whole])
        paid = total_prices(moves, len(both.places))
        is_open = is_box & np.where(
            has_way, paid + found.price <= self.limits[both.places], ~found.exact
        )
        is_open &= self.limits[both.places] > 0
        variables = self._to_halve(
            both, whole, cells_of(relaxed.edited(found.moves), self.read), cells, has_way
        )
        return Splits(both.take(is_open), variables[is_open])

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
        return boxes.least_split(matters)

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
