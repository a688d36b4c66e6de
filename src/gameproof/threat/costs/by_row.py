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
    staying = np.flatnonzero(is_empty & (not can_fill))

    def refuse(is_wrong: Array, message: str) -> None:
        is_wrong[staying] = False
        if is_wrong.any():
            message = f"In the prices of column {name!r}: {message}"
            raise InputError(message, row=int(is_wrong.argmax()), column=name)

    values = {}
    for key, formula in price_formulas(name, price, table.names).items():
        found = amounts(formula, table, f"the {key!r} of column {name!r}")
        # The sum also turns −0.0 into 0.0. A budget divided by the former would buy nothing.
        values[key] = found = np.broadcast_to(found, len(table)) + 0.0
        found[staying] = 1  # any number will do
        least = -LARGEST_AMOUNT if key in ("min", "max") else 0
        if least <= found.min(initial=0) and found.max(initial=0) <= LARGEST_AMOUNT:
            continue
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
        refuse(found < least, f"{what} is negative in row {ROW}. A price must be zero or more.")
    if values.keys() & {"min", "max"}:
        low, high = values.get("min", price.min), values.get("max", price.max)
        refuse(np.greater(low, high), f"'min' is above 'max' in row {ROW}.")
        if can_fill:
            refuse(
                is_empty & ((price.fill < low) | (price.fill > high)),
                f"'missing' ({price.fill:g}) is not between 'min' and 'max' in row {ROW}.",
            )
    return values
