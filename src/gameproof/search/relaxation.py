"""The exact search within a box, with the followers free inside their intervals."""

from collections.abc import Hashable, Mapping

import numpy as np

from gameproof._util.errors import InputError, NotExact
from gameproof.data.edits import Edit
from gameproof.data.readers.categories import holds_text
from gameproof.data.table import Array, Context, Table
from gameproof.models.model import Model
from gameproof.models.network import Network
from gameproof.models.steps import Shape
from gameproof.search.attacks import Attacks, Move, total_prices
from gameproof.search.boxes import Boxes
from gameproof.search.claimable import model_actions
from gameproof.search.exact import exact_attacks
from gameproof.search.networks import default_nodes
from gameproof.search.row_rules import Bounds, RowRules
from gameproof.threat.costs.column import ColumnPrice, holds_categories
from gameproof.threat.costs.feature import ColumnMoves
from gameproof.threat.followers.following import Followers, differs
from gameproof.threat.formulas.conditions import Conditions
from gameproof.threat.formulas.intervals import Interval

_FAR = 1e30  # beyond any real value, and still within float32
_NETWORK_BOX_NODES = 300
_ANY_NUMBER = {"up": 0.0, "down": 0.0, "missing": 0.0}


class Relaxation:
    """For some `rows` of a table, which `self.table` holds. No way in here means none in the box.

    `actions` are the moves of the priced columns that the followers depend on, or that follow
    themselves. `read` names the followers that the model reads. `effort` is the `most_nodes` and
    `with_moves` of `exact_attacks`.
    """

    def __init__(
        self,
        model: Model,
        table: Table,
        rows: Array,
        prices: Mapping[Hashable, ColumnPrice],
        bounds: Bounds,
        followers: Followers,
        effort: tuple[int | None, bool],
    ) -> None:
        self.model, self.followers = model, followers
        self.effort = effort[0] or _box_nodes(model), effort[1]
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
        for name in followers.empty_codes.keys() & self.read:
            if name in prices and prices[name].blank is not None and len(prices[name].empty) > 1:
                raise NotExact(f"{name!r} follows other columns, and can be emptied in many ways")
            coded = {"empty": followers.empty_codes[name], "blank": 0.0}
            free = self.prices[name].model_copy(update=coded)
            self.prices[name] = free.with_stored_codes(table, name)
        is_category = {n: holds_categories(table, n, p) for n, p in self.prices.items()}
        walk = model.walk(is_category, with_knots=True)
        categories = {
            name: table.categories(name)
            for name, is_one in is_category.items()
            if is_one and name not in self.texts
        }
        # One price also buys what only a formula names, unless the model refuses that.
        formulas = (each.rule.formula for each in followers.members if each.is_declared)
        compared = Conditions(tuple(each for each in formulas if not each.is_lookup))
        for name, texts in compared.compared(table).items():
            is_open = name not in model.features or walk.takes_unknown(name)
            is_bought = name in varied and isinstance(varied[name].switch, float)
            if is_open and is_bought and holds_text(categories[name]):
                categories[name] = list(dict.fromkeys([*categories[name], *texts]))
        self.context = Context(categories, None, None)
        self.actions = model_actions(
            model, walk, table.with_context(self.context), varied, rows, bounds
        )
        self.bounds = {n: own.take(rows) for n, own in bounds.items() if n not in self.read}
        self.has_slack = not walk.for_trees and max(walk.shapes.values(), default=0) > Shape.AFFINE
        self.bent = [name for name in self.read if name in walk.shapes]
        self.categorical = [name for name in self.read if is_category[name]]
        self.table = table.take(rows).with_context(self.context)

    def solve(
        self,
        boxes: Boxes,
        limits: Array,
        moves: list[Move],
        intervals: Mapping[Hashable, Interval],
        cells: Mapping[Hashable, Array],
    ) -> tuple[Table, Attacks]:
        """Each box as a row at its corner, and the exact search from there.

        `limits` has shape (n_rows,). The `moves` lead to the corners, `intervals` bound the
        variables and the followers, and `cells` are those before any move, all by box.
        """
        rows, everybody = self.table.take(boxes.places), np.arange(len(boxes.places))
        edits: list[Edit] = [move for move in moves if move.column not in self.read]
        limits = limits[boxes.places] - total_prices(moves, len(everybody))
        bounds = {name: own.take(boxes.places) for name, own in self.bounds.items()}
        prices, is_refused = dict(self.prices), np.zeros(len(everybody), bool)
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
                if prices[name].is_categorical:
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
            bounds[name] = bounds.get(name, RowRules())._replace(
                low=np.where(x.has_numbers, low, 0),
                high=np.where(x.has_numbers, high, 1.0 * ~x.is_known),
                fill=fill,
                may_blank=x.empty,
                fee_paid=np.isin(everybody, touched.get(name, [])),
            )
        relaxed = rows.edited(edits).with_context(self.context)
        try:
            found = exact_attacks(
                self.model,
                relaxed,
                ColumnMoves.of(prices),
                np.where(is_refused, 0, limits),
                *self.effort,
                bounds,
            )
        except InputError as error:
            if not self.bent:
                raise
            # An interval can hold values that no move gives, such as zero before a logarithm.
            raise NotExact(f"it refuses values that {self.bent[0]!r} may take") from error
        found.price[is_refused], found.exact[is_refused] = np.inf, True
        return relaxed, found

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


def _box_nodes(model: Model) -> int | None:
    """A network's steps are dear, and a row has many boxes. Other models keep their own limit."""
    if not isinstance(score := model.bare.form.score, Network):
        return None
    widths = np.array([len(score.weights[0]), *map(len, score.biases)])
    return min(default_nodes(widths), _NETWORK_BOX_NODES)
