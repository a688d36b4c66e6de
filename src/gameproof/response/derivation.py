"""What moves do to derived columns, and all that those columns could become."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from gameproof.costs.base import TIE
from gameproof.costs.feature import ColumnPrice
from gameproof.derived import Formula, affected
from gameproof.relations import relations, rounding_unit
from gameproof.response.attacks import Move
from gameproof.table import Array, Table
from gameproof.threat import Threat


@dataclass(frozen=True)
class Derivation:
    """Attacks recompute `formulas`. Bounds allow for `suspects` too.

    Where two unpriced columns and a changeable one are related, the data cannot say which of the
    two follows the others. The later one is taken to, and the earlier is a suspect.
    """

    formulas: dict[Any, Formula] = field(default_factory=dict)
    suspects: dict[Any, Formula] = field(default_factory=dict)
    undeclared: dict[Any, Formula] = field(default_factory=dict)

    @classmethod
    def of(cls, threat: Threat, table: Table, changeable: pd.Index) -> "Derivation":
        declared = affected(threat.formulas(), changeable)
        for name, formula in declared.items():
            for column in (formula.left, formula.right):
                table.require(column, f"the formula of {name!r} reads")
            table.require(name, "the threat derives")
        if table.whole and table.whole.sample:  # a short partition alone would show nothing
            table = table.whole.sample
        noticed: dict[Any, Formula] = {}
        suspects: dict[Any, Formula] = {}
        while True:  # a column may be derived from a derived one
            moving = changeable.union(pd.Index([*declared, *noticed]), sort=False)
            count = len(noticed)
            for name, formula in reversed(relations(table, table.names.difference(moving), moving)):
                trio = {name, formula.left, formula.right}
                if any(trio == {n, f.left, f.right} for n, f in declared.items()):
                    continue
                taken = any(trio == {n, f.left, f.right} for n, f in noticed.items())
                (suspects if taken else noticed).setdefault(name, formula)
            if len(noticed) == count:
                break
        suspects = {name: formula for name, formula in suspects.items() if name not in noticed}
        return cls(declared | noticed, suspects, noticed)

    @property
    def columns(self) -> pd.Index:
        return pd.Index([*self.formulas, *self.suspects])

    def followed(self, table: Table, moves: list[Move]) -> list[Move]:
        """The moves, and the free ones that they cause in derived columns."""
        moves = list(moves)
        for name, formula in self.formulas.items():
            causes = [move for move in moves if move.column in (formula.left, formula.right)]
            if causes:
                rows = np.unique(np.concatenate([move.rows for move in causes]))
                inputs = {c: table.numbers(c).copy() for c in (formula.left, formula.right)}
                for move in causes:
                    inputs[move.column][move.rows] = move.values
                values = formula.value(inputs[formula.left][rows], inputs[formula.right][rows])
                moves.append(Move(name, rows, values, np.zeros(len(rows))))
        return moves

    def spans(self, table: Table, prices: Mapping[Hashable, ColumnPrice], gains: Array) -> Array:
        """Per column and row: its lowest, its highest, and whether it can be empty.

        Each input is allowed the whole gain. A cell that can hold no number has NaN for both ends.
        """
        known: dict[Hashable, Array] = {}

        def span(name: Hashable) -> Array:
            if name not in known:
                known[name] = reachable_span(table.numbers(name), prices.get(name), gains)
            return known[name]

        spans = []
        for name, formula in (self.formulas | self.suspects).items():
            low, high, empty = formula.span(span(formula.left), span(formula.right))
            now = table.numbers(name)
            # The column may be rounded, and the formula does not say what it makes of an empty
            # input or a division by zero.
            unit = rounding_unit(now)
            with np.errstate(over="ignore"):
                low, high = np.floor(low / unit + 1e-9) * unit, np.ceil(high / unit - 1e-9) * unit
            unknown = (empty > 0) & ~np.isnan(now)
            low, high = np.where(unknown, -np.inf, low), np.where(unknown, np.inf, high)
            spans.append([np.fmin(low, now), np.fmax(high, now), np.maximum(empty, np.isnan(now))])
            if name in self.formulas:
                known[name] = np.array(spans[-1])
        return np.array(spans).reshape(-1, 3, len(table))


def reachable_span(cells: Array, price: ColumnPrice | None, gains: Array) -> Array:
    """Each cell's lowest and highest for the whole gain, and whether it can be empty."""
    empty = np.isnan(cells)
    if price is None:
        return np.array([cells, cells, empty])
    if price.switch is not None:  # codes that are also used as numbers
        return np.array([np.full_like(cells, -np.inf), np.full_like(cells, np.inf), 1 + 0 * gains])
    start = np.where(empty, price.fill, cells)
    ends = []
    for sign, unit_price, bound in ((-1, price.down, price.min), (1, price.up, price.max)):
        reach = 0.0 if unit_price is None else gains / unit_price if unit_price else np.inf
        end = np.minimum(np.maximum(sign * bound, sign * start), sign * start + reach * (1 - TIE))
        ends.append(sign * (np.maximum(np.floor(end), sign * start) if price.integer else end))
    return np.array([*ends, empty | (price.blank is not None and price.blank < gains)])
