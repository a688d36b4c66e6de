"""Branch and bound over boxes, for all rows at once. A subclass says what a box can hold."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gameproof._util.threads import row_blocks
from gameproof.data.table import Array, Table
from gameproof.models.model import Model
from gameproof.search.attacks import Attacks, Move, total_prices
from gameproof.search.boxes import Boxes, BoxSpace
from gameproof.search.priced import PRICE_GAP
from gameproof.search.recomputing import allowed, followed
from gameproof.threat.followers.following import Followers

_ROWS_AT_ONCE = 20_000


class Splits(NamedTuple):
    """The `boxes` that may hold a way in, and how to split each, as `BoxSpace.split` takes it.

    A variable of −1 gives the box up, and leaves its row unproven.
    """

    boxes: Boxes
    variables: Array
    lasts: Array | None = None


class BoxSearch(ABC):
    """Looks for each row of `table` to get past `model` for less than its limit.

    A search that `wants_cheapest` goes on after a row's first way in.

    Attributes
    ----------
    price : (n_rows,)
        That of the best way in so far.
    limits : (n_rows,)
        What a way in must cost less than to be of further use.
    """

    followers = Followers()  # recomputed before the model is asked
    most_rounds, most_boxes = 30, 200  # the boxes are per row
    price_gap = PRICE_GAP

    def __init__(
        self, model: Model, table: Table, space: BoxSpace, limits: Array, wants_cheapest: bool
    ) -> None:
        self.model, self.table, self.space = model, table, space
        self.wants_cheapest = wants_cheapest
        self.limits, self.price = limits.copy(), np.full(len(table), np.inf)
        self._found: list[tuple[Array, list[Move]]] = []

    @abstractmethod
    def examine(self, boxes: Boxes, is_new: Array) -> Splits:
        """Bound each box, and `try_moves` in it. `is_new` marks those with a corner not met yet."""

    def whole(self) -> Boxes:
        return self.space.whole(self.limits)

    def run(self) -> Array:
        """Which rows are left without a box that could hold a way in below their limit."""
        boxes, is_open = self.whole(), np.zeros(len(self.table), bool)
        is_new, count = np.zeros(len(self.table), bool), np.zeros(len(self.table), int)
        for _ in range(self.most_rounds):
            boxes, is_kept = self.space.affordable(boxes, self.limits)
            if not len(boxes.places):
                break
            boxes, variables, lasts = self.examine(boxes, is_new[is_kept])
            count += np.bincount(boxes.places, minlength=len(count))
            goes_on = (variables >= 0) & (count[boxes.places] <= self.most_boxes / 2)
            is_open[boxes.places[~goes_on]] = True
            lasts = None if lasts is None else lasts[goes_on]
            boxes = self.space.split(boxes.take(goes_on), variables[goes_on], lasts)
            is_new = np.arange(len(boxes.places)) >= goes_on.sum()
        is_open[boxes.places] = True
        return ~is_open

    def try_moves(self, places: Array, own: list[Move]) -> None:
        """Keep each cheaper way in that the model confirms.

        The rows of the moves count the `places`, in which a row can come several times.
        """
        before, paid = self.table.take(places), total_prices(own, len(places))
        moves = followed(self.followers, before, own)
        works = allowed(self.followers, before, own, moves) & (paid < self.limits[places])
        works &= np.isin(np.arange(len(places)), np.concatenate([[], *(m.rows for m in own)]))
        if works.any():
            after = before.edited(move.subset(works[move.rows]) for move in moves)
            works[works] = self.model.accepts(after.take(np.flatnonzero(works)))
        by_price = np.flatnonzero(works)[np.argsort(paid[works], kind="stable")]
        rows, first = np.unique(places[by_price], return_index=True)
        is_best = np.isin(np.arange(len(places)), by_price[first])
        self.price[rows] = paid[by_price[first]]
        self.limits[rows] = self.price[rows] * (1 - self.price_gap) * self.wants_cheapest
        kept = (move.subset(is_best[move.rows]) for move in own)
        self._found.append((rows, [replace(move, rows=places[move.rows]) for move in kept]))

    def best_moves(self) -> list[Move]:
        is_waiting, best = np.ones(len(self.table), bool), []
        for rows, moves in reversed(self._found):
            best += [move.subset(is_waiting[move.rows]) for move in moves]
            is_waiting[rows] = False
        return best


def box_attacks(
    attacks: Attacks, limits: Array, with_moves: bool, search_of: Callable[[Array], BoxSearch]
) -> Attacks:
    """Fill in `attacks` for its rejected rows. `search_of` makes the search for some of them."""
    rejected = np.flatnonzero(~attacks.accepted & (limits > 0))
    for block in row_blocks(len(rejected), _ROWS_AT_ONCE):
        search = search_of(rows := rejected[block])
        is_closed = search.run()
        attacks.price[rows] = search.price
        # A row that gets in is settled, unless its cheapest price is asked for.
        attacks.exact[rows] = np.where(
            np.isfinite(search.price), is_closed | (not with_moves), is_closed & attacks.exact[rows]
        )
        attacks.moves += [replace(move, rows=rows[move.rows]) for move in search.best_moves()]
    return attacks


def merged(first: list[Move], then: list[Move], count: int) -> list[Move]:
    """One move for each cell of `count` rows, where a later move goes on from an earlier one."""
    result = []
    for name in dict.fromkeys(move.column for move in first + then):
        moves = [move for move in first + then if move.column == name]
        rows, values = (
            np.concatenate(parts)
            for parts in zip(*((m.rows, m.values) for m in moves), strict=True)
        )
        distinct, last = np.unique(rows[::-1], return_index=True)
        result.append(
            Move(name, distinct, values[::-1][last], total_prices(moves, count)[distinct])
        )
    return result
