"""Prices and bounds that are formulas of the person's own, unmoved row."""

import math
from collections.abc import Collection, Hashable

import numpy as np

from gameproof._util.errors import ROW, InputError, quoted
from gameproof.data.table import Array, Table
from gameproof.threat.costs.column import ColumnPrice, holds_categories
from gameproof.threat.formulas.amounts import LARGEST_AMOUNT, amount_formula, amounts
from gameproof.threat.formulas.formula import Formula


def price_formulas(
    name: Hashable, price: ColumnPrice, names: Collection[Hashable]
) -> dict[str, Formula]:
    """By key, the formulas of column `name`, read against a table's column `names`."""
    return {
        key: amount_formula(text, names, f"the {key!r} of column {name!r}")
        for key, text in price.formulas.items()
    }


def row_values(name: Hashable, price: ColumnPrice, table: Table) -> dict[str, Array]:
    """By key, what each formula of column `name` gives on the unmoved rows. Shapes: (rows,).

    A formula need have no value where the column's own cell is empty and stays so.
    """
    if not price.formulas:
        return {}
    is_empty = table.column(name).isna().to_numpy()
    can_fill = not math.isnan(price.fill)
    if holds_categories(table, name, price):
        can_fill = price.missing != "stays"
    can_move = ~is_empty | can_fill

    def refuse(is_wrong: Array, message: str) -> None:
        if (is_wrong := is_wrong & can_move).any():
            message = f"In the prices of column {name!r}: {message}"
            raise InputError(message, row=int(is_wrong.argmax()), column=name)

    values = {}
    for key, formula in price_formulas(name, price, table.names).items():
        found = amounts(formula, table, f"the {key!r} of column {name!r}")
        what = f"{key} = {quoted(formula.text)}"
        refuse(
            np.isnan(found),
            f"{what} has no value in row {ROW}, as after an empty cell or a zero divisor. Give it "
            "one there, as in where(x == x, x, 0).",
        )
        refuse(
            np.abs(found) > LARGEST_AMOUNT,
            f"{what} gives text, or more than {LARGEST_AMOUNT:g}, in row {ROW}.",
        )
        if key not in ("min", "max"):
            refuse(found < 0, f"{what} is negative in row {ROW}. A price must be zero or more.")
        values[key] = np.where(can_move, found, 1.0)  # any number will do for a cell that stays
    low, high = values.get("min", price.min), values.get("max", price.max)
    refuse(np.greater(low, high), f"'min' is above 'max' in row {ROW}.")
    refuse(
        is_empty & ((price.fill < low) | (price.fill > high)),
        f"'missing' ({price.fill:g}) must lie between 'min' and 'max', and does not in row {ROW}.",
    )
    return values
