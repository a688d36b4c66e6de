"""How a column's prices and limits differ from row to row."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple, TypeAlias

from gameproof.data.table import Array, Table
from gameproof.threat.costs.by_row import row_values
from gameproof.threat.costs.column import Prices

_FIELD_OF = {"min": "low", "max": "high"}


class RowRules(NamedTuple):
    """How one column's rule differs by row. Each field is None, or has shape (rows of the table,).

    A number stays from `low` to `high`. An empty cell can be filled from `fill`, unless that is
    NaN, and a cell can be emptied only where `may_blank`. A category stays where `low == high`.
    `price_factor` multiplies every price of the column, words included; infinity freezes the cell.
    Where `fee_paid`, the cell has been changed before, and changing it further takes no fee.
    `up`, `down` and `fee` replace the column's own, before the factor.
    """

    low: Array | None = None
    high: Array | None = None
    fill: Array | None = None
    may_blank: Array | None = None
    price_factor: Array | None = None
    fee_paid: Array | None = None
    up: Array | None = None
    down: Array | None = None
    fee: Array | None = None

    def take(self, rows: Array) -> "RowRules":
        return RowRules._make(field if field is None else field[rows] for field in self)


Bounds: TypeAlias = Mapping[Hashable, RowRules]


def stated_bounds(prices: Prices, table: Table) -> dict[Hashable, RowRules]:
    """What the formulas among the `prices` give. They read `table`, so its rows must be unmoved."""
    return {
        name: RowRules(**{_FIELD_OF.get(key, key): values for key, values in own.items()})
        for name, price in prices.items()
        if (own := row_values(name, price, table))
    }
