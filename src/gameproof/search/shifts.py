"""The cheapest way past a linear model under a geometric cost."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gameproof._util.errors import InputError, listing
from gameproof.data.table import Array, Table
from gameproof.models.model import Model
from gameproof.search.attacks import Attacks, Move, Plan, confirmed
from gameproof.search.linear import LinearModel
from gameproof.threat.costs.geometry import Geometry, Halfspace, Halfspaces, Shifts

# A shift changes every movable cell, so a wide sparse matrix would come back dense.
MOST_SPARSE_CELLS = 100_000_000


@dataclass
class _PricedShifts(Attacks):
    """Prices without the moved rows. `rises` holds the rejected rows' rises by column."""

    columns: pd.Index | None = None
    rises: Shifts | None = None

    def blame(self, weights: Array) -> pd.Series:
        if self.rises is None:
            return super().blame(weights)
        rises = np.abs(weights[~self.accepted] @ self.rises.amounts @ self.rises.directions)
        shares = pd.Series(rises * (weights.sum() / (rises.sum() or 1)), self.columns)
        return shares.groupby(level=0, sort=False).sum()


def shift_attacks(
    model: Model, table: Table, cost: Geometry | Halfspaces, limits: Array, with_moves: bool
) -> Attacks:
    columns = cost.columns
    linear = LinearModel(model, table, dict.fromkeys(columns, False))
    text = columns.intersection(list(linear.words))
    require_filled(table.with_missing(columns.drop(text)))
    standing = linear.standing()
    if linear.score.in_bags is None or not len(text):
        w = linear.slopes(columns)
    elif with_moves:
        raise InputError(
            f"A shifted bag of words is no text, so column {text[0]!r} has no best response under "
            "this cost. Use audit, or price it with add_word and drop_word."
        )
    else:
        cost, weights = linear.score.in_bags(cost)
        columns, w = cost.columns, model.sign * weights
    geometry = cost.cheapest_piece(w) if isinstance(cost, Halfspaces) else cost
    attacks = _PricedShifts.none_yet(standing.accepted)
    if not w.any():
        return attacks
    if isinstance(geometry, Halfspace) and geometry.free_shift(w) is not None:
        attacks.free_entry = (
            "a linear cost charges only for moves along its direction, and the model's weights "
            f"on {listing(columns)} point another way"
        )
    rejected = standing.rejected
    if not with_moves:
        needs = standing.needs + standing.tie
        price, shifts = geometry.cheapest(w, needs)
        attacks.price[rejected] = np.where(price < limits[rejected], price, np.inf)
        attacks.columns = columns
        attacks.rises = Shifts(shifts.amounts / needs[:, None], shifts.directions * w)
        return attacks
    if table.is_sparse:
        _require_room(geometry, w, standing.needs, limits[rejected])

    def plan(places: Array, needs: Array, aims: Array, limits: Array) -> Plan:
        price, _ = geometry.cheapest(w, needs)
        movers = np.flatnonzero(price < limits)
        shifts = geometry.cheapest(w, aims[movers])[1]
        before = table.take(rejected[places[movers]]).dense(columns)
        moves = moves_to(table, cost, movers, before, before + shifts.amounts @ shifts.directions)
        return Plan(price, np.ones(len(places), bool), moves)

    return confirmed(model, table, attacks, plan, standing, limits)


def require_filled(gappy: pd.Index) -> None:
    """A geometric cost has no price for an empty cell of a movable column."""
    if len(gappy):
        raise InputError(
            f"Column {gappy[0]!r} can change but has empty cells (NaN), which only FeatureCost "
            "can price. Fill them, use FeatureCost, or leave the column out of the cost."
        )


def _require_room(geometry: Geometry, w: Array, needs: Array, limits: Array) -> None:
    price, shifts = geometry.cheapest(w, needs)
    cells = np.count_nonzero(price < limits) * np.count_nonzero(shifts.directions.any(axis=0))
    if cells > MOST_SPARSE_CELLS:
        raise InputError(
            f"The moved rows would fill {cells:,} cells of a sparse matrix; the limit is "
            f"{MOST_SPARSE_CELLS:,}. Pass fewer rows, or use audit, which builds none."
        )


def moves_to(
    table: Table, geometry: Geometry | Halfspaces, movers: Array, before: Array, after: Array
) -> list[Move]:
    """The cells that differ in `after`, as they will be stored, with their prices."""
    if not len(movers):
        return []
    after = np.asfortranarray(after)
    for position, name in enumerate(geometry.columns):
        after[:, position] = after[:, position].astype(table.float_type(name))
    change = after - before
    # These costs do not add up by column, so each column is charged by its squared shift.
    squares = np.square(change, order="F")
    squares *= (geometry.price(change) / np.maximum(squares.sum(axis=1), 1e-300))[:, None]
    moves = (
        Move(name, movers, after[:, position], squares[:, position])
        for position, name in enumerate(geometry.columns)
    )
    return [move.subset(change[:, position] != 0) for position, move in enumerate(moves)]
