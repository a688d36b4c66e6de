"""What all costs share."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gameproof._util.errors import InputError
from gameproof._util.parameters import Parameters
from gameproof.data.table import Table
from gameproof.threat.costs.column import ColumnPrice
from gameproof.threat.costs.empty import EmptyCodes
from gameproof.threat.formulas.formula import Formula


@dataclass(frozen=True)
class Moves:
    """A cost bound to a table: the `columns` that can change, by name, and at what price.

    Each subclass is a kind of cost with searches of its own, which `search/exact.py` chooses.
    """

    columns: pd.Index

    @property
    def prices(self) -> Mapping[Hashable, ColumnPrice]:
        """Each column's own price. Empty where only a whole move has one."""
        return {}


class Cost(Parameters, ABC):
    """The price of moving from one row to another. Its parameters work as in scikit-learn."""

    @abstractmethod
    def check(self) -> None:
        """Raise `InputError` unless the parameters are valid. `set_params` does not."""

    @abstractmethod
    def bind(self, table: Table, features: pd.Index) -> Moves:
        """The moves that it allows in `table`. Positions count the model's `features`."""

    def named_columns(self) -> list[Hashable]:
        """The columns that the parameters name."""
        return []

    def formulas(self, names: Collection[Hashable]) -> list[Formula]:
        """The prices and bounds that are formulas, read against a table's column `names`."""
        return []

    def empty_codes(self, names: pd.Index) -> EmptyCodes:
        """The numbers that mean "no record", by column, for a table with these `names`."""
        return {}

    def reworded_columns(self) -> list[Hashable]:
        """Those of the named columns whose words have prices."""
        return []


def priced_column(key: Hashable, table: Table, features: pd.Index) -> Hashable:
    """The column that `key` names, or holds the position of among the model's `features`."""
    if isinstance(key, int | np.integer) and key not in table.names:
        if not features.equals(table.names):
            raise InputError(
                f"The threat prices column {key} by position, but the model does not read just "
                "the data's columns in their order. Name the column."
            )
        if not 0 <= key < len(features):
            raise InputError(
                f"The threat prices column {key}, but the data has {len(features)} columns, "
                "counted from 0."
            )
        name: Hashable = features[key]
        return name
    table.require(key, "the threat prices")
    return key
