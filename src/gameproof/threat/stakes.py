"""Stakes in money: a number, or a formula of the row, for each kind of mistake."""

from collections.abc import Collection, Hashable, Mapping
from typing import Annotated, TypeAlias

import numpy as np
from pydantic import Field, StrictStr

from gameproof._util.errors import ROW, InputError
from gameproof._util.schema import Positive, Schema
from gameproof.data.labels import MISTAKES, Stakes, non_negative
from gameproof.data.table import Array, Table
from gameproof.threat.formulas.formula import Formula, codes
from gameproof.threat.formulas.intervals import Interval

_MOST_MONEY = 1e15  # below the codes that stand for text in a formula
_Stake: TypeAlias = Positive | Annotated[StrictStr, Field(max_length=1000)]
_WANTED = 'a positive number, or a formula such as "0.6 * Amount" of at most 1,000 letters'


class StatedStakes(Schema):
    """What each kind of mistake costs."""

    false_accept: _Stake = Field(description=_WANTED)
    false_reject: _Stake = Field(description=_WANTED)


def stake_formulas(stakes: Stakes, names: Collection[Hashable]) -> dict[str, Formula]:
    """By mistake, the stakes that are formulas, read against a table's column `names`."""
    formulas = {}
    for mistake, stake in () if isinstance(stakes, str) else stakes.items():
        if not isinstance(stake, str):
            continue
        try:
            formulas[mistake] = Formula.parse(stake, names)
        except InputError as error:
            raise InputError(f"In the stakes' {mistake}: {error}") from None
        if formulas[mistake].is_lookup:
            raise InputError(f"The stakes' {mistake} cannot be a lookup. Write out its formula.")
    return formulas


def row_stakes(stakes: Mapping[str, float | str], table: Table, deserving: Array) -> Array:
    """Shape (rows,): `false_reject` for each deserving row, and `false_accept` for each cheater.

    A formula need have no value on the rows of the other class.
    """
    formulas, money = stake_formulas(stakes, table.names), np.zeros(len(table))
    for mistake, members in zip(MISTAKES, (~deserving, deserving), strict=True):
        formula = formulas.get(mistake)
        stake = stakes[mistake] if formula is None else _amounts(formula, table, mistake)
        amounts, what = np.where(members, stake, 0), f"The stake {mistake} = {stakes[mistake]!r}"
        if non_negative(amounts, what, None).max() > _MOST_MONEY:
            raise InputError(
                f"{what} gives text, or more than {_MOST_MONEY:g}, in row {ROW}.",
                row=int(amounts.argmax()),
            )
        money += amounts
    return money


def _amounts(formula: Formula, table: Table, mistake: str) -> Array:
    """Its value on each row, or one for all if it reads no column. NaN where it is empty."""
    cells = {}
    for name in formula.inputs:
        table.require(name, f"the stakes' {mistake} reads")
        is_amount = name in formula.numeric or not formula.literals
        cells[name] = Interval.of(table.numbers(name) if is_amount else codes(table.column(name)))
    result = formula.interval(cells)
    return np.where(result.empty, np.nan, result.low)
