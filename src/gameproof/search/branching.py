"""The cheapest way past a model that reads followers: branch and bound over their inputs.

A box limits each priced column that a follower depends on. Interval arithmetic gives all that the
followers can be there, and the exact search runs with them free within that. If it finds no way
in, the box has none. If its way in fails once the followers are recomputed, the box is halved.
"""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from gameproof._util.threads import row_blocks
from gameproof.data.edits import Edit
from gameproof.data.table import Array, Context, Table
from gameproof.models.model import Model
from gameproof.search.actions import RowRules, model_actions
from gameproof.search.attacks import Attacks, Move, total_prices
from gameproof.search.exact import exact_attacks
from gameproof.search.priced import PRICE_GAP
from gameproof.threat.costs.column import ColumnPrice, holds_categories
from gameproof.threat.costs.feature import ColumnMoves
from gameproof.threat.costs.rules import CATEGORICAL, INTEGER, START, reach
from gameproof.threat.followers.following import Followers, cells_of, differs
from gameproof.threat.formulas.formula import codes
from gameproof.threat.formulas.intervals import Interval

MOST_BOXES = 200  # per row
_MOST_ROUNDS, _MOST_CHOICES = 30, 64
_ROWS_AT_ONCE = 20_000
_FAR = 1e30  # beyond any real value, and still within float32
_ANY_NUMBER = {"up": 0.0, "down": 0.0, "missing": 0.0}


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


def followed(followers: Followers, table: Table, moves: list[Move]) -> list[Move]:
    """People's own moves, with the changes that they cause in the followers."""
    causes = [move for move in moves if move.column in followers.columns and len(move.rows)]
    if not causes:
        return moves
    cells = cells_of(table, followers.columns)
    moved: dict[Hashable, Array] = {}
    paid = {name: np.zeros(len(table)) for name in followers.columns}
    for move in causes:
        moved.setdefault(move.column, cells[move.column].copy())[move.rows] = codes(move.values)
        paid[move.column][move.rows] += move.prices
    values = followers.values(cells, moved)
    result = [move for move in moves if move.column not in values]
    for name, after in values.items():
        rows = np.flatnonzero(differs(after, cells[name]) | (paid[name] > 0))
        claimed = [
            each for move in causes if move.column == name for each in pd.unique(move.values)
        ]
        stored = followers.stored(table, name, after[rows], claimed)
        result.append(Move(name, rows, stored, paid[name][rows]))
    return result


def allowed(table: Table, own: list[Move], moves: list[Move]) -> Array:
    """Which rows a model can be asked about after `followed` has made `moves` of their `own`.

    A model need not take what a division by zero gives.
    """
    has_blank, valid = np.zeros(len(table), bool), np.ones(len(table), bool)
    for move in own:
        has_blank[move.rows] |= pd.isna(move.values)
    for move in (move for move in moves if pd.isna(move.values).any()):
        was_empty = table.column(move.column).isna().to_numpy()
        valid[move.rows] &= ~pd.isna(move.values) | (has_blank | was_empty)[move.rows]
    return valid


class _Boxes(NamedTuple):
    """`places` says whose each box is. The other fields have a row per variable.

    A numeric variable lies from `low` to `high`, or is `empty`. For a categorical one those count
    its options: 0 is to stay, and its claims follow by price. `cuts` counts its halvings.
    `picks` has a row per follower of few categories: the code of the one that it takes, or NaN.
    """

    places: Array
    low: Array
    high: Array
    empty: Array
    cuts: Array
    picks: Array

    def take(self, boxes: Array) -> "_Boxes":
        return _Boxes._make(field[..., boxes] for field in self)

    def joined(self, other: "_Boxes") -> "_Boxes":
        return _Boxes._make(np.concatenate(pair, axis=-1) for pair in zip(self, other, strict=True))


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
        self.model, self.followers, self.effort = model, followers, (most_nodes, with_moves)
        moving = [name for name in followers.columns if name in prices]
        self.texts = [name for name in moving if prices[name].rewords]
        varied = {name: prices[name] for name in moving if name not in self.texts}
        # A box may hold an emptied cell, though the table has none.
        stays = {
            n: p.model_copy(update={"missing": "stays"})
            for n, p in varied.items()
            if p.missing is None and p.slides
        }
        self.prices = {**prices, **stays}
        self.read = [name for name in followers.names if name in model.features]
        self.prices |= {name: self._free(table, name) for name in self.read}
        is_category = {n: holds_categories(table, n, p) for n, p in self.prices.items()}
        self.actions = model_actions(model, model.walk(is_category), table, varied, rows, {})
        categories = {
            name: table.categories(name)
            for name, is_one in is_category.items()
            if is_one and name not in self.texts
        }
        self.context = Context(categories, None, None)
        self.table = table.take(rows).with_context(self.context)
        self.cells = cells_of(self.table, followers.columns)
        self.choices = {name: self._choices(name) for name in self.read if is_category[name]}
        self.choices = {n: each for n, each in self.choices.items() if len(each) <= _MOST_CHOICES}
        self.limits, self.price = limits[rows].copy(), np.full(len(rows), np.inf)
        self._found: list[tuple[Array, list[Move]]] = []

    def run(self) -> Array:
        """Which rows are left without a box that could hold a cheaper way in."""
        boxes, is_open = self._whole_boxes(), np.zeros(len(self.table), bool)
        is_new, count = np.zeros(len(self.table), bool), np.zeros(len(self.table), int)
        for _ in range(_MOST_ROUNDS):
            boxes, is_kept = self._affordable(boxes)
            boxes, is_new = self._picked(boxes, is_new[is_kept])
            if not len(boxes.places):
                break
            boxes, variables = self._searched(boxes, is_new)
            count += np.bincount(boxes.places, minlength=len(count))
            gives_up = (variables < 0) | (count[boxes.places] > MOST_BOXES / 2)
            is_open[boxes.places[gives_up]] = True
            boxes = self._halved(boxes.take(~gives_up), variables[~gives_up])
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
        self.limits[rows] = self.price[rows] * (1 - PRICE_GAP) * self.effort[1]
        kept = (move.subset(is_best[move.rows]) for move in own)
        self._found.append((rows, [replace(move, rows=places[move.rows]) for move in kept]))

    def best_moves(self) -> list[Move]:
        is_waiting, best = np.ones(len(self.table), bool), []
        for rows, moves in reversed(self._found):
            best += [move.subset(is_waiting[move.rows]) for move in moves]
            is_waiting[rows] = False
        return best

    def _free(self, table: Table, name: Hashable) -> ColumnPrice:
        """The prices under which the exact search moves a follower within its bounds."""
        rules = (each.rule for each in self.followers.members if each.name == name)
        is_category = not table.is_numeric(name) or name in self.model.categories
        free = {"switch": 0.0} if is_category else _ANY_NUMBER
        if any(rule.unknown.empty for rule in rules):
            try:
                self.model.accepts(
                    table.take(slice(1)).edited([Edit(name, np.zeros(1, int), np.array([np.nan]))])
                )
                free = {**free, "blank": 0.0}
            except ValueError:  # a model that refuses an empty cell does not accept it
                pass
        return ColumnPrice.model_validate(free)

    def _whole_boxes(self) -> _Boxes:
        actions, shape = self.actions, self.actions.cells.shape
        low, high, empty = np.zeros(shape), np.zeros(shape), np.zeros(shape, bool)
        for column, (name, cells) in enumerate(zip(actions.columns, actions.cells, strict=True)):
            if name in actions.categories:
                high[column] = actions.affordable_claims(column, np.arange(shape[1]), self.limits)
            else:
                low[column], high[column], empty[column] = reach(
                    actions.rules[column], cells, self.limits
                )
        picks = np.full((len(self.choices), shape[1]), np.nan)
        return _Boxes(np.arange(shape[1]), low, high, empty, np.zeros(shape, int), picks)

    def _choices(self, name: Hashable) -> Array:
        rules = [each.rule for each in self.followers.members if each.name == name]
        literals = [text for rule in rules for text in rule.formula.literals]
        known = [*self.table.categories(name), *self.model.categories.get(name, []), *literals]
        choices = np.unique(codes(np.array(known, object)))
        return np.asarray(choices[~np.isnan(choices)])

    def _followed(
        self, boxes: _Boxes, own: Mapping[Hashable, Interval]
    ) -> dict[Hashable, Interval]:
        cells = {name: column[boxes.places] for name, column in self.cells.items()}
        return self.followers.intervals(
            cells, own, dict(zip(self.choices, boxes.picks, strict=True))
        )

    def _picked(self, boxes: _Boxes, is_new: Array) -> tuple[_Boxes, Array]:
        """A box for each category that a follower can take. The exact search would offer all."""
        for place, (name, choices) in enumerate(self.choices.items()):
            x = self._followed(boxes, self._intervals(boxes, self._corners(boxes)[0]))[name]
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
            x = self._followed(boxes, self._intervals(boxes, self._corners(boxes)[0]))[name]
            boxes, is_new = boxes.take(x.has_numbers | x.empty), is_new[x.has_numbers | x.empty]
        return boxes, is_new

    def _corners(self, boxes: _Boxes) -> tuple[Array, list[Move]]:
        """The cheapest cells of each box, and the moves to them."""
        actions = self.actions
        cells = actions.cells[:, boxes.places]
        corners = np.clip(self._starts(boxes), boxes.low, boxes.high)
        corners[np.isnan(cells) & boxes.empty] = np.nan
        for column in np.flatnonzero(actions.rules[:, CATEGORICAL]).tolist():
            option = boxes.low[column].astype(int)
            is_claimed = (option > 0) & (option == boxes.high[column])
            corners[column] = np.where(
                is_claimed, actions.by_price(column)[option - 1], cells[column]
            )
        return corners, actions.moves(boxes.places, corners)

    def _starts(self, boxes: _Boxes) -> Array:
        cells = self.actions.cells[:, boxes.places]
        return np.where(np.isnan(cells), self.actions.rules[:, [START]], cells)

    def _affordable(self, boxes: _Boxes) -> tuple[_Boxes, Array]:
        """The boxes cut down to what each row can pay, and which of them are left."""
        actions, (corners, moves) = self.actions, self._corners(boxes)
        left = self.limits[boxes.places] - total_prices(moves, len(boxes.places))
        is_kept, (_, low, high, empty, *_) = left > 0, boxes
        for column, (rule, move) in enumerate(zip(actions.rules, moves, strict=True)):
            if rule[CATEGORICAL]:
                cheaper = actions.affordable_claims(column, boxes.places, left)
                high[column] = np.where(
                    low[column] < high[column], np.minimum(high[column], cheaper), high[column]
                )
                is_kept &= low[column] <= high[column]
                continue
            near = np.clip(self._starts(boxes)[column], low[column], high[column])
            spend = left + total_prices([move], len(left))  # all that the other columns leave
            x = reach(rule, actions.cells[column, boxes.places], spend)
            low[column] = np.maximum(low[column], np.fmin(x.low, near))
            high[column] = np.minimum(high[column], np.fmax(x.high, near))
            empty[column] &= np.isnan(corners[column]) | x.empty
        return boxes.take(is_kept), is_kept

    def _searched(self, boxes: _Boxes, is_new: Array) -> tuple[_Boxes, Array]:
        """The boxes that may hold a way in, and the variable at which to halve each, or -1.

        The corner of each box that `is_new` is searched too, for ways in that are real.
        """
        count = len(boxes.places)
        corners, _ = self._corners(boxes.take(is_new))
        is_category = self.actions.rules[:, [CATEGORICAL]] > 0
        options = np.where(boxes.low == boxes.high, boxes.low, 0)[:, is_new]
        point = np.where(is_category, options, corners)
        both = boxes.joined(
            boxes.take(is_new)._replace(low=point, high=point, empty=np.isnan(point))
        )
        corners, moves = self._corners(both)
        cells = {name: column[both.places] for name, column in self.cells.items()}
        own = self._intervals(both, corners)
        intervals = self._followed(both, own)
        exact = self.followers.values(
            cells, {n: x.low for n, x in own.items() if n not in self.texts}
        )
        is_box = np.arange(len(both.places)) < count
        intervals = {
            n: x.only(is_box).hull(Interval.of(exact[n]).only(~is_box))
            for n, x in intervals.items()
        }
        relaxed, found = self._relaxed(both, moves, own | intervals, cells)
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

    def _intervals(self, boxes: _Boxes, corners: Array) -> dict[Hashable, Interval]:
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

    def _relaxed(
        self,
        boxes: _Boxes,
        moves: list[Move],
        intervals: Mapping[Hashable, Interval],
        cells: Mapping[Hashable, Array],
    ) -> tuple[Table, Attacks]:
        """Each box as a row at its corner, and the exact search from there."""
        rows, everybody = self.table.take(boxes.places), np.arange(len(boxes.places))
        edits: list[Edit] = [move for move in moves if move.column not in self.read]
        limits = self.limits[boxes.places] - total_prices(moves, len(everybody))
        bounds, prices, is_refused = {}, dict(self.prices), np.zeros(len(everybody), bool)
        touched = {move.column: move.rows for move in moves}
        for name in dict.fromkeys([*self.actions.columns, *self.read]):
            x = intervals[name]
            low, high = np.minimum(x.low, _FAR), np.maximum(x.high, -_FAR)
            fill = np.where(x.has_numbers, prices[name].fill, np.nan)
            if name in self.read:
                is_refused |= ~(x.has_numbers | (x.empty & (prices[name].blank is not None)))
                if prices[name].blank is None:
                    x = x._replace(empty=~x.has_numbers)
                start, fill = (
                    np.clip(x.nearest(cells[name]), -_FAR * 1e9, _FAR * 1e9),
                    np.clip(0, low, high),
                )
                is_set = differs(start, cells[name]) & ~is_refused
                if prices[name].switch is not None:
                    is_set &= x.is_known
                elif rows.is_numeric(name):
                    start = np.clip(start, -_FAR, _FAR)
                edits.append(
                    Edit(
                        name,
                        everybody[is_set],
                        self.followers.stored(
                            rows, name, start[is_set], self.actions.categories.get(name, [])
                        ),
                    )
                )
            if holds_categories(rows, name, prices[name]):
                low, high = np.zeros(len(everybody)), 1.0 * ~x.is_known
            bounds[name] = RowRules(
                np.where(x.has_numbers, low, 0),
                np.where(x.has_numbers, high, 1.0 * ~x.is_known),
                fill,
                x.empty,
                fee_paid=np.isin(everybody, touched.get(name, [])),
            )
        relaxed = rows.edited(edits).with_context(self.context)
        found = exact_attacks(
            self.model,
            relaxed,
            ColumnMoves.of(prices),
            np.where(is_refused, 0, limits),
            *self.effort,
            bounds,
        )
        found.price[is_refused], found.exact[is_refused] = np.inf, True
        return relaxed, found

    def _to_halve(
        self,
        boxes: _Boxes,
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

    def _halved(self, boxes: _Boxes, variables: Array) -> _Boxes:
        """The halves that hold each box's corner, and then the others."""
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
        near, beyond = (_Boxes._make(field.copy() for field in boxes) for _ in range(2))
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
        return near.joined(beyond)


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
