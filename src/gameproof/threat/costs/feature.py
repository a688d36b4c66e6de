"""A price for each column."""

import pickle
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self
from weakref import WeakKeyDictionary

import pandas as pd

from gameproof._util.errors import InputError
from gameproof._util.schema import validated
from gameproof.data.names import name_index
from gameproof.data.table import Table
from gameproof.threat.costs.base import Cost, Moves, priced_column
from gameproof.threat.costs.by_row import price_formulas
from gameproof.threat.costs.column import ColumnPrice
from gameproof.threat.costs.empty import EmptyCodes
from gameproof.threat.formulas.formula import Formula


@dataclass(frozen=True)
class ColumnMoves(Moves):
    """Each column changes on its own, and a move costs the sum of its columns' prices."""

    by_column: Mapping[Hashable, ColumnPrice]

    @classmethod
    def of(cls, prices: Mapping[Hashable, ColumnPrice]) -> Self:
        return cls(name_index(prices), prices)

    @property
    def prices(self) -> Mapping[Hashable, ColumnPrice]:
        return self.by_column


class FeatureCost(Cost):
    """The sum of per-column prices. A column that is not listed cannot change.

    Parameters
    ----------
    prices : dict
        Maps a column's name or position to the keys of its table in the threat file:
        `up`, `down`, `min`, `max`, `integer`, `missing`, `blank`, `empty`, `switch`, `switch_from`,
        `order`, `add_word`, `drop_word` and `fee`.
        `up`, `down`, `min`, `max` and `fee` may be formulas of the row.

    Notes
    -----
    A formula must give a number on every row, except where the column's own cell is empty and stays
    so. It must give no negative price, and no `min` above `max`. The `fee` of a text column is
    always a number.

    A `fee` is also due for filling or emptying a cell, and once for a whole chain of claims. No
    chain leads through an empty cell. Under an `order`, `min` and `max` limit only the steps, no
    step reaches a category that only the model knows, and `up` and `down` take formulas only
    without `switch` and `switch_from`.

    Only numbers take `empty` codes, and a column may have them without a price. No amount lands on
    a code, and no code turns into another. A derived column that becomes empty gets the first of
    its own codes, and one that tells the codes apart follows as a `lookup`. A learner is only
    probed under a threat that lacks its codes for a priced column.

    scikit-learn's encoders take None and NaN for two categories, so `blank` gives whichever of them
    the model knows or the column holds.

    Examples
    --------
    >>> cost = FeatureCost({"Income": {"up": 1.0, "max": 959}, "Job": {"switch": {"fixed": 70}}})
    >>> cost.named_columns()
    ['Income', 'Job']
    """

    def __init__(self, prices: Mapping[Any, Mapping[str, Any]]) -> None:
        self.prices = prices
        self.check()

    def check(self) -> None:
        self._parsed()

    def named_columns(self) -> list[Hashable]:
        return list(self.prices)

    def formulas(self, names: Collection[Hashable]) -> list[Formula]:
        by_column = (price_formulas(*each, names) for each in self._parsed().items())
        return [formula for own in by_column for formula in own.values()]

    def empty_codes(self, names: pd.Index) -> EmptyCodes:
        codes = {}
        for key, price in self._parsed().items():
            if price.empty and key in names:
                codes[key] = price.empty
            elif price.empty and isinstance(key, Integral) and 0 <= int(key) < len(names):
                codes[names[key]] = price.empty
        return codes

    def reworded_columns(self) -> list[Hashable]:
        return [key for key, price in self._parsed().items() if price.rewords]

    def categorical_columns(self) -> list[Hashable]:
        """Those whose keys say that they hold categories."""
        return [key for key, price in self._parsed().items() if price.is_categorical]

    def bind(self, table: Table, features: pd.Index) -> ColumnMoves:
        """The prices by column name, checked against what the columns hold."""
        bound: dict[Hashable, ColumnPrice] = {}
        for key, price in self._parsed().items():
            name = priced_column(key, table, features)
            if name in bound:
                raise InputError(f"The threat prices column {name!r} by both name and position.")
            if price.only_names_codes:
                continue
            if price.empty:
                price = price.with_stored_codes(table, name)
            if table.dtype(name).kind == "b" and not price.is_categorical:
                limits = {"min": max(price.min, 0.0), "max": min(price.max, 1.0), "integer": True}
                price = price.model_copy(update=limits)
            bound[name] = price
        return ColumnMoves.of(bound)

    def _parsed(self) -> dict[Hashable, ColumnPrice]:
        if not isinstance(self.prices, Mapping):
            raise InputError('Prices must map columns to tables, such as {"Income": {"up": 1}}.')
        # The user may edit `prices` in place, so only an equal snapshot spares the check.
        try:
            snapshot = pickle.dumps(self.prices)
        except (pickle.PicklingError, AttributeError, TypeError):
            snapshot = None
        if snapshot is None or _checked.get(self, [None])[0] != snapshot:
            _checked[self] = (
                snapshot,
                {
                    key: validated(ColumnPrice, price, f"the prices of column {key!r}")
                    for key, price in self.prices.items()
                },
            )
        return _checked[self][1]


# Kept outside the cost, whose attributes scikit-learn copies and compares.
_checked: WeakKeyDictionary[FeatureCost, tuple[bytes | None, dict[Hashable, ColumnPrice]]] = (
    WeakKeyDictionary()
)
