"""Stakes in money: a number, or a formula of the row, for each kind of mistake."""

from collections.abc import Collection, Hashable, Mapping
from typing import Annotated, TypeAlias, cast

import numpy as np
from pydantic import Field, StrictStr

from gameproof._util.errors import ROW, InputError
from gameproof._util.schema import Positive, Schema
from gameproof.data.labels import MISTAKES, Stakes, non_negative
from gameproof.data.table import Array, Table
from gameproof.threat.formulas.amounts import LARGEST_AMOUNT, amount_formula, amounts
from gameproof.threat.formulas.formula import Formula

_Stake: TypeAlias = Positive | Annotated[StrictStr, Field(max_length=1000)]
_WANTED = 'a positive number, or a formula such as "0.6 * Amount" of at most 1,000 letters'


class StatedStakes(Schema):
    """What each kind of mistake costs."""

    false_accept: _Stake = Field(description=_WANTED)
    false_reject: _Stake = Field(description=_WANTED)


def stake_formulas(stakes: Stakes, names: Collection[Hashable]) -> dict[str, Formula]:
    """By mistake, the stakes that are formulas, read against a table's column `names`."""
    return {
        mistake: amount_formula(stake, names, f"the stakes' {mistake}")
        for mistake, stake in (() if isinstance(stakes, str) else stakes.items())
        if isinstance(stake, str)
    }


def row_stakes(stakes: Stakes, table: Table, deserving: Array) -> Array:
    """Shape (rows,): `false_reject` for each deserving row, and `false_accept` for each cheater.

    A formula need have no value on the rows of the other class.
    """
    formulas, money = stake_formulas(stakes, table.names), np.zeros(len(table))
    for mistake, members in zip(MISTAKES, (~deserving, deserving), strict=True):
        formula, where = formulas.get(mistake), f"the stakes' {mistake}"
        stated = cast(Mapping[str, float | str], stakes)[mistake]
        stake = stated if formula is None else amounts(formula, table, where)
        own, what = np.where(members, stake, 0), f"The stake {mistake} = {stated!r}"
        if non_negative(own, what, None).max() > LARGEST_AMOUNT:
            raise InputError(
                f"{what} gives text, or more than {LARGEST_AMOUNT:g}, in row {ROW}.",
                row=int(own.argmax()),
            )
        money += own
    return money
