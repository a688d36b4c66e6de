"""The cheapest way past a linear model under a geometric cost."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gameproof._util.errors import InputError, listing
from gameproof.data.table import Array, Table
from gameproof.models.model import Model
from gameproof.search.attacks import Attacks, Move, Plan, Reach, confirmed
from gameproof.search.linear import LinearModel
from gameproof.threat.costs.geometry import Geometry, Halfspace, Halfspaces, Shifts, require_filled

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
    linear = _linear(model, table, cost)
    standing = linear.standing()
    if with_moves and len(text := cost.columns.intersection(list(linear.words))):
        raise InputError(
            f"A shifted bag of words is no text, so column {text[0]!r} has no best response under "
            "this cost. Use audit, or price it with add_word and drop_word."
        )
    cost, w = _weights(linear, cost)
    columns = cost.columns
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


def shift_reach(model: Model, table: Table, cost: Geometry | Halfspaces, gains: Array) -> Reach:
    """In closed form. The gains are positive."""
    cost, w = _weights(_linear(model, table, cost), cost)
    geometry = cost.cheapest_piece(w) if isinstance(cost, Halfspaces) else cost
    best = model.scores(table)
    if w.any() and isinstance(geometry, Halfspace) and geometry.free_shift(w) is not None:
        best = np.full(len(table), np.inf)
    elif w.any():
        shifts = geometry.farthest(w, gains)
        best = best + shifts.amounts @ (shifts.directions @ w)
    return Reach(best, best)


def _linear(model: Model, table: Table, cost: Geometry | Halfspaces) -> LinearModel:
    linear = LinearModel(model, table, dict.fromkeys(cost.columns, False))
    require_filled(table.with_missing(cost.columns.drop(list(linear.words), errors="ignore")))
    return linear


def _weights(
    linear: LinearModel, cost: Geometry | Halfspaces
) -> tuple[Geometry | Halfspaces, Array]:
    """The cost with text columns as their words, and the score per unit of each of its columns."""
    if linear.score.in_bags is None or not cost.columns.isin(list(linear.words)).any():
        return cost, linear.slopes(cost.columns)
    cost, weights = linear.score.in_bags(cost)
    return cost, linear.model.sign * weights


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
