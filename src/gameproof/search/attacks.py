"""What a search for the cheapest way in has found, and the check that each way really works."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from gameproof._util.threads import row_blocks
from gameproof.data.edits import Edit
from gameproof.data.table import Array, Table
from gameproof.models.model import Model
from gameproof.threat.costs.rules import TIE


@dataclass(frozen=True)
class Move(Edit):
    """An edit, with each row's price for it."""

    prices: Array

    def subset(self, keep: Array) -> "Move":
        return Move(self.column, self.rows[keep], self.values[keep], self.prices[keep])


class Checked(NamedTuple):
    """How each row meets a policy's checks. Every array has the shape (n_rows,).

    `honest` marks who is checked as they stand, and `gaming` who is checked on the way in that was
    found, or else as they stand. Each has its cost to the decision maker. No way in passes a check
    that costs more than `dearest_in`, and no move at all leads to one over `dearest_out`.
    """

    honest: Array
    gaming: Array
    honest_cost: Array
    gaming_cost: Array
    dearest_in: Array
    dearest_out: Array


@dataclass
class Attacks:
    """Per row: whether it is accepted as it stands, the price of acceptance, and if that is proven.

    `free_entry` says why the model lets everybody in for nothing, where the cost knows a reason.
    `not_exact` says why the model could only be probed, if so. `score` holds the rows' acceptance
    scores, if the search had them anyway. `checked` is for a policy with checks.
    """

    accepted: Array
    price: Array
    exact: Array
    moves: list[Move] = field(default_factory=list)
    free_entry: str | None = None
    not_exact: str | None = None
    score: Array | None = None
    checked: Checked | None = None

    @classmethod
    def none_yet(cls, accepted: Array) -> Self:
        return cls(accepted, np.where(accepted, 0.0, np.inf), np.ones(len(accepted), bool))

    def update(self, rows: Array, others: "Attacks") -> None:
        """Put what was found for just these rows in the place of what they have."""
        self.price[rows], self.exact[rows] = others.price, others.exact
        self.moves = [move.subset(~np.isin(move.rows, rows)) for move in self.moves]
        self.moves += [replace(move, rows=rows[move.rows]) for move in others.moves]

    def blame(self, weights: Array) -> pd.Series:
        """Split each row's weight among the columns it changes, by what it pays for each."""
        parts = [np.maximum(move.prices, 1e-100) for move in self.moves]  # free moves share evenly
        totals = np.zeros(len(weights))
        for move, part in zip(self.moves, parts, strict=True):
            totals[move.rows] += part
        shares = [
            weights[move.rows] @ (part / totals[move.rows])
            for move, part in zip(self.moves, parts, strict=True)
        ]
        columns = pd.Index([move.column for move in self.moves])
        return pd.Series(shares, columns, float).groupby(level=0, sort=False).sum()


class Reach(NamedTuple):
    """Each row's best affordable acceptance score lies from `low` to `high`. Shapes: (n_rows,)."""

    low: Array
    high: Array


class Climb(NamedTuple):
    """Bounds on each row's best affordable score, and the moves that reach the lower one.

    The moves are not confirmed. A search that ends on the limit of a price may not afford them.
    """

    reach: Reach
    moves: list[Move]


@dataclass(frozen=True)
class Standing:
    """Who is accepted. For the `rejected` rows: the score they lack, and the rounding in it."""

    accepted: Array
    rejected: Array
    needs: Array
    tie: Array


@dataclass(frozen=True)
class Plan:
    """Moves for some rows, counted from 0 among them. `price` is before overshoot and rounding."""

    price: Array
    proven: Array
    moves: list[Move]


# Given places among the rejected rows, their needs, the rises to aim for, and their price limits.
Planner = Callable[[Array, Array, Array, Array], Plan]


def confirmed(
    model: Model,
    table: Table,
    attacks: Attacks,
    plan: Planner,
    standing: Standing,
    limits: Array,
    overshoot: float | None = None,
    changeable: int | None = None,
) -> Attacks:
    """Plan each rejected row's move and keep it only if the model's own `predict` accepts it.

    The first try counts a score on the boundary as enough, and the second does not. A row that
    the second says can get in, but that rounding keeps out in every try, is marked unproven.
    `changeable` bounds how many cells a move fills in a sparse row.
    """
    # How far past the boundary a move aims, relative to the size of the score.
    overshoot = overshoot or (1e-6 if table.has_float32(model.features) else 1e-11) / TIE
    tries = [(-1, 1), (1, 0.125), (overshoot, 2), (overshoot, 32), (overshoot, 1024)]
    width = len(table.names)
    if table.is_sparse and changeable is not None:
        width = table.data.nnz // len(table) + changeable + 1
    for block in row_blocks(len(standing.rejected), max(64, 2**21 // width)):
        places = np.arange(block.start, block.stop)
        for attempt, (extra, factor) in enumerate(tries):
            rows, needs, tie = (
                standing.rejected[places],
                standing.needs[places],
                standing.tie[places],
            )
            aims = needs + factor * overshoot * tie
            found = plan(places, np.maximum(needs + extra * tie, 0), aims, limits[rows])
            affordable = found.price < limits[rows]
            if attempt < 2:
                attacks.exact[rows] = found.proven & ~affordable
            moves = [move.subset(affordable[move.rows]) for move in found.moves]
            paid = total_prices(moves, len(rows))
            works = affordable & (paid < limits[rows])
            if works.any():
                works[works] = model.accepts(_tried(table, rows, works, moves))
            attacks.price[rows[works]] = paid[works]
            attacks.exact[rows[works]] = found.proven[works]
            kept = (move.subset(works[move.rows]) for move in moves)
            attacks.moves += [
                replace(move, rows=rows[move.rows]) for move in kept if len(move.rows)
            ]
            places = places[affordable & ~works]
            if not len(places):
                break
    return attacks


def total_prices(moves: list[Move], rows: int) -> Array:
    paid = np.zeros(rows)
    for move in moves:
        paid[move.rows] += move.prices
    return paid


def _tried(table: Table, rows: Array, chosen: Array, moves: list[Move]) -> Table:
    """The chosen rows after their moves."""
    places = np.cumsum(chosen) - 1
    kept = (move.subset(chosen[move.rows]) for move in moves)
    return table.take(rows[chosen]).edited(replace(move, rows=places[move.rows]) for move in kept)
