"""Boxes of the cells that people can move their priced columns to, for branch and bound."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from gameproof.data.table import Array
from gameproof.search.actions import ActionSet
from gameproof.search.attacks import Move, total_prices
from gameproof.threat.costs.empty import marked
from gameproof.threat.costs.rules import CATEGORICAL, INTEGER, START, reach
from gameproof.threat.formulas.formula import codes
from gameproof.threat.formulas.intervals import Interval


class Boxes(NamedTuple):
    """`places` says whose each box is. The other fields have a row per variable.

    A numeric variable lies from `low` to `high`, or is `empty`. For a categorical one those count
    its options: 0 is to stay, and its claims follow by price. `cuts` counts its splits.
    Where a box empties a number, `kinds` says which kind of empty cell it writes.
    `picks` has a row per follower of few categories: the code of the one that it takes, or NaN.
    """

    places: Array
    low: Array
    high: Array
    empty: Array
    cuts: Array
    picks: Array
    kinds: Array

    def take(self, boxes: Array) -> "Boxes":
        return Boxes._make(field[..., boxes] for field in self)

    def joined(self, other: "Boxes") -> "Boxes":
        return Boxes._make(np.concatenate(pair, axis=-1) for pair in zip(self, other, strict=True))

    @property
    def is_wide(self) -> Array:
        """Shape (n_variables, n_boxes): where there is more than one value."""
        return np.asarray((self.low < self.high) | (self.empty & ~np.isnan(self.low)))

    def least_split(self, matters: Array) -> Array:
        """Each box's least split wide variable among those marked, or −1 if it has none."""
        cuts = np.where(matters & self.is_wide, self.cuts, np.inf)
        return np.asarray(np.vstack([np.full(len(self.places), 1e300), cuts]).argmin(axis=0) - 1)


class BoxSpace:
    """Makes, prices and splits boxes. The variables are the columns of `actions`.

    `texts` are the priced inputs that hold free text, which no box limits.
    """

    def __init__(self, actions: ActionSet, texts: list[Hashable]) -> None:
        self.actions, self.texts = actions, texts

    def whole(self, limits: Array, n_picks: int = 0) -> Boxes:
        """A box for each row, with all that it can afford. `limits` has shape (n_rows,)."""
        actions, shape = self.actions, self.actions.cells.shape
        low, high, empty = np.zeros(shape), np.zeros(shape), np.zeros(shape, bool)
        places = np.arange(shape[1])
        for column, (name, cells) in enumerate(zip(actions.columns, actions.cells, strict=True)):
            if name in actions.categories:
                high[column] = actions.affordable_claims(column, places, limits)
            else:
                rule = actions.rules_of(column, places)
                low[column], high[column], empty[column] = reach(rule, cells, limits)
        picks = np.full((n_picks, shape[1]), np.nan)
        return Boxes(places, low, high, empty, np.zeros(shape, int), picks, np.zeros(shape, int))

    def corners(self, boxes: Boxes) -> tuple[Array, list[Move]]:
        """The cheapest cells of each box, shape (n_variables, n_boxes), and the moves to them."""
        actions = self.actions
        cells = actions.cells[:, boxes.places]
        corners = np.clip(self._starts(boxes), boxes.low, boxes.high)
        corners = np.where(np.isnan(corners), marked(boxes.kinds), corners)
        np.copyto(corners, cells, where=np.isnan(cells) & boxes.empty)
        for column in np.flatnonzero(actions.rules[:, CATEGORICAL]).tolist():
            option = boxes.low[column].astype(int)
            is_claimed = (option > 0) & (option == boxes.high[column])
            corners[column], claiming = cells[column], np.flatnonzero(is_claimed)
            for members, offered, _ in actions.price_lists(column, boxes.places[claiming]):
                corners[column, claiming[members]] = offered[option[claiming[members]] - 1]
        return corners, actions.moves(boxes.places, corners)

    def _starts(self, boxes: Boxes) -> Array:
        starts = self.actions.cells[:, boxes.places]
        for column, cells in enumerate(starts):
            np.copyto(
                cells, self.actions.rules_of(column, boxes.places)[START], where=np.isnan(cells)
            )
        return starts

    def affordable(self, boxes: Boxes, limits: Array) -> tuple[Boxes, Array]:
        """The boxes cut down to what each row can pay, and which of them are left."""
        actions, (corners, moves) = self.actions, self.corners(boxes)
        left = limits[boxes.places] - total_prices(moves, len(boxes.places))
        is_kept, (_, low, high, empty, *_) = left > 0, boxes
        nearest = np.clip(self._starts(boxes), low, high)
        for column, (near, move) in enumerate(zip(nearest, moves, strict=True)):
            if actions.rules[column, CATEGORICAL]:
                cheaper = actions.affordable_claims(column, boxes.places, left)
                high[column] = np.where(
                    low[column] < high[column], np.minimum(high[column], cheaper), high[column]
                )
                is_kept &= low[column] <= high[column]
                continue
            spend = left + total_prices([move], len(left))  # all that the other columns leave
            rule = actions.rules_of(column, boxes.places)
            x = reach(rule, actions.cells[column, boxes.places], spend)
            low[column] = np.maximum(low[column], np.fmin(x.low, near))
            high[column] = np.minimum(high[column], np.fmax(x.high, near))
            empty[column] &= np.isnan(corners[column]) | x.empty
        return boxes.take(is_kept), is_kept

    def intervals(self, boxes: Boxes, corners: Array) -> dict[Hashable, Interval]:
        """Where people's own moves can take each priced input."""
        anything = Interval.anything(len(boxes.places))
        own: dict[Hashable, Interval] = dict.fromkeys(self.texts, anything)
        for column, name in enumerate(self.actions.columns):
            own[name] = Interval(boxes.low[column], boxes.high[column], boxes.empty[column])
            if name in self.actions.categories:
                is_known = boxes.low[column] == boxes.high[column]
                claimed = codes(self.actions.values[name])[corners[column].astype(int)]
                own[name] = Interval.of(claimed).only(is_known).hull(anything.only(~is_known))
        return own

    def shown(self, boxes: Boxes, corners: Array) -> dict[Hashable, Interval]:
        """As `intervals`, but with the codes of empty cells as the numbers that a model sees."""
        own = self.intervals(boxes, corners)
        for name, empties in self.actions.empties.items():
            x, corner = own[name], corners[self.actions.columns.get_loc(name)]
            held = Interval.of(self.actions.shown(name, corner)).only(np.isnan(corner))
            own[name] = x._replace(empty=np.zeros_like(x.empty)).hull(held)
            for each in empties:
                written = Interval.of(np.full(len(corner), each))
                own[name] = own[name].hull(written.only(x.empty & ~np.isnan(corner)))
        return own

    def split(self, boxes: Boxes, variables: Array, lasts: Array | None = None) -> Boxes:
        """The part that holds each box's corner, and then all the others.

        A box is halved, unless `lasts` has a number for it: the highest of its lower part.
        """
        at, rules = (variables, np.arange(len(variables))), self.actions.rules[variables]
        low, high, empty = boxes.low[at], boxes.high[at], boxes.empty[at]
        start = np.where(rules[:, CATEGORICAL], 0, self._starts(boxes)[at])
        corner = np.clip(start, low, high)
        goes_up = high > corner
        far, sign = np.where(goes_up, high, low), np.where(goes_up, 1, -1)
        # A free move has no end, so its halves grow from the corner outward.
        step = np.minimum(
            np.abs(far - corner) / 2,
            3 * np.abs(corner) + 4.0 ** boxes.cuts[at] + np.where(np.isinf(far), 0, np.inf),
        )
        middle = np.where((low < corner) & goes_up, corner, corner + sign * step)
        is_whole = rules[:, [INTEGER, CATEGORICAL]].any(axis=1)
        inner = np.where(
            is_whole, sign * np.maximum(np.floor(sign * middle), sign * corner), middle
        )
        outer = np.where(is_whole, sign * (np.floor(sign * middle) + 1), middle)
        if lasts is not None:
            is_given, goes_up = (
                ~np.isnan(lasts),
                np.where(np.isnan(lasts), goes_up, corner <= lasts),
            )
            below, above = self._around(lasts, variables)
            # A row can stand between two whole numbers.
            last_near = np.where(goes_up, np.maximum(below, corner), np.minimum(above, corner))
            inner = np.where(is_given, last_near, inner)
            outer = np.where(is_given, np.where(goes_up, above, below), outer)
        near, beyond = (Boxes._make(field.copy() for field in boxes) for _ in range(2))
        near.low[at], near.high[at] = np.where(goes_up, low, inner), np.where(goes_up, inner, high)
        beyond.low[at], beyond.high[at] = (
            np.where(goes_up, outer, low),
            np.where(goes_up, high, outer),
        )
        # An empty cell is set apart from the numbers first.
        was_empty = np.isnan(self.actions.cells[:, boxes.places][at])
        for half, is_empty in ((near, was_empty), (beyond, ~was_empty)):
            half.low[at] = np.where(empty, np.where(is_empty, np.nan, low), half.low[at])
            half.high[at] = np.where(empty, np.where(is_empty, np.nan, high), half.high[at])
            half.empty[at] = empty & is_empty
            half.cuts[at] += 1
        # Emptying a number gives a box for each kind of empty cell.
        counts = np.where(empty & ~was_empty, np.diff(self.actions.offsets)[variables] - 1, 1)
        sources, kinds = np.nonzero(np.arange(counts.max(initial=1)) < counts[:, None])
        beyond = beyond.take(sources)
        beyond.kinds[variables[sources], np.arange(len(sources))] += kinds
        return near.joined(beyond)

    def _around(self, lasts: Array, variables: Array) -> tuple[Array, Array]:
        """The values that each variable can hold: the highest up to `lasts`, and the next."""
        with np.errstate(over="ignore"):
            short = lasts.astype(np.float32)
        short = np.where(short > lasts, np.nextafter(short, np.float32(-np.inf)), short)
        kinds = [self.actions.rules[variables, INTEGER] > 0, self.actions.is_float32[variables]]
        below = np.select(kinds, [np.floor(lasts), short], lasts)
        nexts = [below + 1, np.nextafter(short, np.float32(np.inf))]
        return below, np.select(kinds, nexts, np.nextafter(lasts, np.inf))
