"""Formulas that give each row an amount: a stake, a price or a bound.

`what` names such a formula in messages, as in "the stakes' false_accept".
"""

from collections.abc import Collection, Hashable

import numpy as np

from gameproof._util.errors import InputError
from gameproof.data.table import Array, Table
from gameproof.threat.formulas.formula import Formula, codes
from gameproof.threat.formulas.intervals import Interval

LARGEST_AMOUNT = 1e15  # below the codes that stand for text in a formula


def amount_formula(text: str, names: Collection[Hashable], what: str) -> Formula:
    """Read `text` against a table's column `names`."""
    try:
        formula = Formula.parse(text, names)
    except InputError as error:
        raise InputError(f"In {what}: {error}") from None
    if formula.is_lookup:
        raise InputError(f"{what[0].upper()}{what[1:]} cannot be a lookup. Write out its formula.")
    return formula


def numeric_inputs(formula: Formula) -> Collection[Hashable]:
    """The columns that must hold numbers: without quoted text to compare with, all of them."""
    return formula.numeric if formula.literals else formula.inputs


def amounts(formula: Formula, table: Table, what: str) -> Array:
    """Its value on each row, or one for all if it reads no column. NaN where it is empty."""
    cells, numeric = {}, numeric_inputs(formula)
    for name in formula.inputs:
        table.require(name, f"{what} reads")
        column = table.numbers(name) if name in numeric else codes(table.column(name))
        cells[name] = Interval.of(column)
    result = formula.interval(cells)
    return np.where(result.empty, np.nan, result.low)
