"""The cheapest way past `Rules`: split each row's moves into boxes on which the rules are settled.

In a box that a rule accepts, the way in is its corner. In one that no rule touches, it is the
model's own. The model's search also ends any other box, if it finds no way or one that works.
"""

from collections.abc import Callable

import numpy as np

from gameproof._util.errors import InputError, NotExact
from gameproof.data.table import Array, Table
from gameproof.models.model import Model
from gameproof.models.rules import RuledModel
from gameproof.search.attacks import Attacks, total_prices
from gameproof.search.box_search import BoxSearch, Splits, box_attacks, merged
from gameproof.search.boxes import Boxes
from gameproof.search.conditions import splits_settling
from gameproof.search.regions import Regions
from gameproof.search.row_rules import Bounds
from gameproof.threat.costs.column import Prices

# `exact_attacks` at a given effort: from a model, rows, prices, limits and bounds.
Attacker = Callable[[Model, Table, Prices, Array, Bounds], Attacks]


def ruled_attacks(
    model: RuledModel,
    table: Table,
    prices: Prices,
    bounds: Bounds,
    limits: Array,
    with_moves: bool,
    attack: Attacker,
) -> Attacks:
    read = [*model.accept.inputs, *model.reject.inputs]
    for name in prices.keys() & read:
        is_coded = table.is_numeric(name) and table.dtype(name).kind != "b"
        if is_coded and isinstance(prices[name].switch, float):
            raise NotExact(f"a rule reads the codes in {name!r}, and one price buys any code")

    def search_of(rows: Array) -> BoxSearch:
        regions = Regions(model, table, rows, prices, bounds, read)
        return _RuleSearch(model, regions, limits[rows], with_moves, attack)

    return box_attacks(Attacks.none_yet(model.accepts(table)), limits, with_moves, search_of)


class _RuleSearch(BoxSearch):
    most_rounds, most_boxes = 100, 1000

    def __init__(
        self,
        model: RuledModel,
        regions: Regions,
        limits: Array,
        wants_cheapest: bool,
        attack: Attacker,
    ) -> None:
        super().__init__(model, regions.table, regions.space, limits, wants_cheapest)
        self.rules, self.regions, self.attack = model, regions, attack
        self.cells = model.accept.cells(self.table) | model.reject.cells(self.table)

    def examine(self, boxes: Boxes, is_new: Array) -> Splits:
        accept, reject, count = self.rules.accept, self.rules.reject, len(boxes.places)
        corners, moves = self.space.corners(boxes)
        cells = {name: x.take(boxes.places) for name, x in self.cells.items()}
        cells |= self.space.shown(boxes, corners)
        (is_in, may_be_in), (is_out, may_be_out) = (
            each.truths(cells, count) for each in (accept, reject)
        )
        is_left = np.asarray(~is_out.any(axis=0))
        # No way in through a box costs less than this.
        least = np.where(is_left, total_prices(moves, count), np.inf)
        tempts: Array = is_left & may_be_in.any(axis=0)
        self.try_moves(boxes.places, [move.subset(tempts[move.rows]) for move in moves])
        if len(asked := np.flatnonzero(is_left & ~tempts)):
            found = self._attacked(boxes.take(asked))
            least[asked] += np.where(found.exact, found.price, 0)
        is_open = least < self.limits[boxes.places]
        unsettled = np.vstack([may_be_in & ~is_in.any(axis=0), may_be_out])
        formulas = [*accept.formulas, *reject.formulas]
        variables, lasts = splits_settling(formulas, unsettled & is_open, self.space, boxes, cells)
        return Splits(boxes.take(is_open), variables[is_open], lasts[is_open])

    def _attacked(self, boxes: Boxes) -> Attacks:
        """The model's own search in each box, from its corner."""
        table, bounds, moves = self.regions.of(boxes)
        left = self.limits[boxes.places] - total_prices(moves, len(table))
        try:
            found = self.attack(
                self.rules.bare, table, self.regions.prices, np.maximum(left, 0), bounds
            )
        except ValueError as error:
            if isinstance(error, InputError) and error.__cause__ is None:
                raise
            # A rule may keep such values from the model, but its own search does not know that.
            raise NotExact("it refuses some values that people can enter") from error
        whole = merged(moves, found.moves, len(table))
        has_way = np.isfinite(found.price)
        self.try_moves(boxes.places, [move.subset(has_way[move.rows]) for move in whole])
        return found
