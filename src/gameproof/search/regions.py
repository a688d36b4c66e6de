"""Boxes as input to any exact search: each is a row at its corner, with limits of its own."""

from collections.abc import Collection, Hashable

import numpy as np

from gameproof.data.table import Array, Context, Table
from gameproof.models.model import Model
from gameproof.search.attacks import Move
from gameproof.search.boxes import Boxes, BoxSpace
from gameproof.search.claimable import model_actions
from gameproof.search.row_rules import Bounds, RowRules
from gameproof.threat.costs.column import Prices, holds_categories
from gameproof.threat.costs.rules import START


class Regions:
    """For some `rows` of a table, which `self.table` holds. Boxes limit the priced `variables`.

    Attributes
    ----------
    space
        Makes the boxes, within the rows' own `bounds`.
    prices
        Those to search the boxes with. They list each category that `model` lets people claim,
        since a part of it may know others.
    """

    def __init__(
        self,
        model: Model,
        table: Table,
        rows: Array,
        prices: Prices,
        bounds: Bounds,
        variables: Collection[Hashable],
    ) -> None:
        cells = {name: price for name, price in prices.items() if not price.rewords}
        is_category = {n: n in cells and holds_categories(table, n, p) for n, p in prices.items()}
        walk = model.walk(is_category, with_knots=True)
        varied = {name: price for name, price in cells.items() if name in variables}
        actions = model_actions(model, walk, table, varied, rows, bounds)
        self.space = BoxSpace(actions, [n for n in prices if n in variables and n not in cells])
        listed = {n: [c for c in known if c is not None] for n, known in actions.categories.items()}
        others = {n: table.categories(n) for n in cells if is_category[n] and n not in varied}
        self._context = Context(listed | others, None, None)
        self.table = table.take(rows).with_context(self._context)
        self._bounds = {name: own.take(rows) for name, own in bounds.items()}
        self.prices = dict(prices)
        for name, price in varied.items():
            if isinstance(price.switch, float):
                each = dict.fromkeys(listed[name], price.switch)
                self.prices[name] = price.model_copy(update={"switch": each})
            elif price.missing is None and price.slides:  # a corner may be an emptied cell
                self.prices[name] = price.model_copy(update={"missing": "stays"})

    def of(self, boxes: Boxes) -> tuple[Table, Bounds, list[Move]]:
        """A row for each box, its limits from there on, and the moves that took it there."""
        actions, moves = self.space.actions, self.space.corners(boxes)[1]
        bounds = {name: own.take(boxes.places) for name, own in self._bounds.items()}
        for column, move in enumerate(moves):
            own, has_numbers = bounds.get(move.column, RowRules()), ~np.isnan(boxes.low[column])
            is_paid = np.zeros(len(boxes.places), bool)
            is_paid[move.rows] = True
            bounds[move.column] = own._replace(
                low=np.where(has_numbers, boxes.low[column], 0),
                high=np.where(has_numbers, boxes.high[column], 0),
                fill=np.where(has_numbers, actions.rules_of(column, boxes.places)[START], np.nan),
                may_blank=boxes.empty[column],
                fee_paid=is_paid if own.fee_paid is None else is_paid | own.fee_paid,
            )
        table = self.table.take(boxes.places).edited(moves)
        return table.with_context(self._context), bounds, moves
