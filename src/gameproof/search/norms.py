"""Trees under a norm or a quadratic cost.

The p-th power of a norm adds up over the columns, so the tree search runs on such powers.
"""

import math

import numpy as np

from gameproof._util.errors import NotExact
from gameproof.data.table import Array, Table
from gameproof.models.model import Model
from gameproof.search.attacks import Move
from gameproof.search.forests import ForestSearch
from gameproof.search.shifts import moves_to
from gameproof.threat.costs.column import ColumnPrice
from gameproof.threat.costs.geometry import Ball, require_filled

_HIGHEST_POWER = 8  # that of any float32 is still finite


class NormSearch(ForestSearch):
    """As `ForestSearch`, with budgets and prices in the units of the `ball`."""

    def __init__(
        self, model: Model, table: Table, ball: Ball, budgets: Array, rows: Array | None = None
    ) -> None:
        if _HIGHEST_POWER < ball.p < math.inf:
            raise NotExact(f"trees are searched for p up to {_HIGHEST_POWER}, or infinite")
        if len(others := ball.columns.difference(table.numeric(ball.columns), sort=False)):
            raise NotExact(f"the cost shifts column {others[0]!r}, which holds no numbers")
        require_filled(table.with_missing(ball.columns))
        prices = {
            name: ColumnPrice.model_validate({"up": scale, "down": scale})
            for name, scale in zip(ball.columns, ball.scale.tolist(), strict=True)
        }
        super().__init__(model, table, prices, {}, budgets ** (1 / ball.power), rows)
        self.ball, self.grid = ball, self.grid._replace(power=float(ball.p))

    def moves(self, places: Array, after: Array) -> list[Move]:
        before = self.actions.cells[:, places]
        movers = np.flatnonzero((after != before).any(axis=0))
        return moves_to(self.table, self.ball, movers, before.T[movers], after.T[movers])

    def run(
        self, places: Array, limits: Array, goals: Array, effort: tuple[int, int]
    ) -> list[Array]:
        exponent = 1.0 if self.ball.p == math.inf else self.ball.p / self.ball.power
        with np.errstate(over="ignore"):
            # Staying is affordable even if a tiny limit's power rounds to zero.
            budgets = np.maximum(limits**exponent, np.minimum(limits, 1e-300))
        after, score, price, open_bound = super().run(places, budgets, goals, effort)
        return [after, score, price ** (1 / exponent), open_bound]
