"""The cheapest way past a mean of models, such as a calibrated ensemble or a soft vote.

Each member's probability rises with its score, so the mean of their best probabilities in a box
bounds the model there. Their best points are the attacks to try. Where those differ, the box is
split between them.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gameproof.data.table import Array, Table
from gameproof.models.model import Model, trying_values
from gameproof.search.attacks import Attacks, Climb, Move, Reach, total_prices
from gameproof.search.box_search import BoxSearch, Splits, box_attacks, merged
from gameproof.search.boxes import Boxes
from gameproof.search.regions import Regions
from gameproof.search.row_rules import Bounds
from gameproof.threat.costs.column import Prices
from gameproof.threat.costs.rules import CATEGORICAL
from gameproof.threat.followers.following import differs
from gameproof.threat.formulas.formula import codes

# `exact_climb`: from a model, rows, prices, budgets, the most steps and bounds.
Climber = Callable[[Model, Table, Prices, Array, int, Bounds], Climb]

MOST_STEPS = 20_000  # per row: a box counts as `_BOX_STEPS`
_BOX_STEPS = 20
_CLIMB_STEPS = 300  # for one member in one box
_ROUNDING = 4e-9  # in a probability, with what a climb allows for
_PRICE_GAP = 1e-6
_MOST_BUDGETS = 60  # tried in the search for a price
_FAR = 1e18  # where a free move without a bound stops


def mean_attacks(
    model: Model,
    table: Table,
    prices: Prices,
    bounds: Bounds,
    limits: Array,
    most_nodes: int | None,
    with_moves: bool,
    climb: Climber,
) -> Attacks:
    def search_of(rows: Array) -> BoxSearch:
        regions = Regions(model, table, rows, prices, bounds, model.features)
        return _MeanSearch(model, regions, limits[rows], most_nodes, climb, with_moves)

    return box_attacks(Attacks.none_yet(model.accepts(table)), limits, with_moves, search_of)


def mean_climb(
    model: Model,
    table: Table,
    prices: Prices,
    bounds: Bounds,
    gains: Array,
    most_nodes: int | None,
    climb: Climber,
) -> Climb:
    """From one box per row, so the bounds are apart where the members disagree."""
    regions = Regions(model, table, np.arange(len(table)), prices, bounds, model.features)
    search = _MeanSearch(model, regions, gains, most_nodes, climb)
    return search.climbed(search.whole())[0]


class _Points(NamedTuple):
    """Each member's best cells, and what it pays for each. Both (variables, members, boxes)."""

    cells: Array
    paid: Array


class _MeanSearch(BoxSearch):
    most_rounds = 40

    def __init__(
        self,
        model: Model,
        regions: Regions,
        limits: Array,
        most_nodes: int | None,
        climb: Climber,
        wants_price: bool = False,
    ) -> None:
        super().__init__(model, regions.table, regions.space, limits, wants_cheapest=False)
        self.regions, self.climb, self.wants_price = regions, climb, wants_price
        self._best = np.full(len(limits), -np.inf)  # the best score met
        self.most_boxes = max((most_nodes or MOST_STEPS) // _BOX_STEPS, 2)
        self.steps = min(most_nodes or _CLIMB_STEPS, max(self.most_boxes // 3, _CLIMB_STEPS))

    def run(self) -> Array:
        """A best point spends all that it may, so the cheapest price is a root to be found.

        That is by false position, in its Illinois form, between a budget that fails and a price.
        """
        budgets = self.limits.copy()
        is_closed = super().run()
        if not self.wants_price:
            return is_closed
        too_little, has_failed = np.zeros(len(is_closed)), np.zeros(len(is_closed), bool)
        boundary = self.model.form.boundary
        # Where a best point leaves money over, prices come in steps: it is often the cheapest.
        tries_below = is_step = self.price < budgets * (1 - _PRICE_GAP)
        short, over = boundary - self.model.acceptance_scores(self.table), self._best - boundary
        for _ in range(min(self.most_boxes // 3, _MOST_BUDGETS)):
            below = self.price * (1 - _PRICE_GAP)
            if not (is_left := is_closed & (too_little < below) & (below < np.inf)).any():
                break
            share = np.clip(short / np.maximum(short + over, 1e-300), 0.02, 0.98)
            guess = np.minimum(too_little + share * (self.price - too_little), below)
            budgets, before = np.where(tries_below, below, guess), self.price.copy()
            self.limits, self._best = np.where(is_left, budgets, 0), np.full(len(below), -np.inf)
            is_closed &= super().run() | (self.price < before)
            fails, margin = (
                is_left & (self.price == before),
                np.abs(self._best - boundary).clip(0, 1),
            )
            damping = np.where(fails == has_failed, 0.5, 1)
            short, over = np.where(fails, (margin, over * damping), (short * damping, margin))
            too_little[fails], has_failed = budgets[fails], fails
            is_step = np.where(fails, is_step, self.price < budgets * (1 - _PRICE_GAP))
            tries_below = is_step & ~tries_below
        is_cheapest = np.isinf(self.price) | (too_little >= self.price * (1 - _PRICE_GAP))
        return np.asarray(is_closed & is_cheapest)

    def examine(self, boxes: Boxes, is_new: Array) -> Splits:
        ((low, high), moves), points = self.climbed(boxes)
        np.maximum.at(self._best, boxes.places, low)
        boundary = self.model.form.boundary - _ROUNDING
        self.try_moves(boxes.places, [move.subset(low[move.rows] >= boundary) for move in moves])
        # A box whose best point has been tried is done, even on the boundary itself. Rounding can
        # make that point too dear to try, and then a cheaper one may work.
        limits = self.limits[boxes.places]
        is_done = (high <= low + _ROUNDING) & (total_prices(moves, len(limits)) < limits)
        is_open = (high >= boundary) & ~is_done & (limits > 0)
        boxes = boxes.take(is_open)
        return Splits(boxes, *self._between(boxes, *(each[..., is_open] for each in points)))

    def climbed(self, boxes: Boxes) -> tuple[Climb, _Points]:
        """The model's climb in each box, with moves from the rows as they were."""
        table, bounds, to_corner = self.regions.of(boxes)
        count, model, prices = len(table), self.model, self.regions.prices
        budgets = self.limits[boxes.places] - total_prices(to_corner, count)
        high, tries = np.zeros(count), []
        for place, (weight, member) in enumerate(model.members):
            reach, moves = self.climb(member, table, prices, budgets, self.steps, bounds)
            high += weight * model.sign * member.chances_at(reach.high)
            for move in merged(to_corner, moves, count):
                values = (
                    move.values if move.values.dtype == object else move.values.clip(-_FAR, _FAR)
                )
                tries.append(Move(move.column, move.rows + place * count, values, move.prices))
        places = np.tile(boxes.places, len(model.members))
        tries = merged([], tries, len(places))
        tried = self.table.take(places).edited(tries)
        with trying_values(prices):
            scores = model.acceptance_scores(tried).reshape(-1, count)
        is_best = (np.arange(len(scores))[:, None] == scores.argmax(axis=0)).ravel()
        kept = (move.subset(is_best[move.rows]) for move in tries)
        moves = [replace(move, rows=move.rows % count) for move in kept]
        columns, shape = self.space.actions.columns, (-1, len(scores), count)
        cells = np.reshape([codes(tried.column(name)) for name in columns], shape)
        paid = [total_prices([m for m in tries if m.column == n], len(places)) for n in columns]
        return Climb(Reach(scores.max(axis=0), high), moves), _Points(
            cells, np.reshape(paid, shape)
        )

    def _between(self, boxes: Boxes, cells: Array, paid: Array) -> tuple[Array, Array]:
        """Split the variable on which the members' spending differs most, as `Splits` says it."""
        if not len(cells):
            return np.full(len(boxes.places), -1), np.full(len(boxes.places), np.nan)
        disagree = differs(cells, cells[:, :1]).any(axis=1) & boxes.is_wide
        # Equal prices can buy different categories, or opposite directions.
        spread = np.where(disagree, np.ptp(paid, axis=1) + 1e-3 * paid.max(axis=1), -1)
        variables = np.where(
            disagree.any(axis=0), spread.argmax(axis=0), boxes.least_split(disagree | True)
        )
        at = variables, np.arange(len(variables))
        corner, values = self.space.corners(boxes)[0][at], cells[at[0], :, at[1]]
        low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
        goes_up = high - corner > corner - low
        # A member's point is often just past one of its thresholds, which is the place to cut. At
        # the end of a box, it has only run out of room.
        edges = np.where(goes_up, np.nextafter(high, -np.inf), low)
        room = np.where(goes_up, boxes.high[at] - high, low - boxes.low[at])
        lasts = np.where(room > 1e-6 * (high - low), edges, low / 2 + high / 2)
        is_number = self.space.actions.rules[variables, CATEGORICAL] == 0
        return variables, np.where(is_number & (low < high), lasts, np.nan)
