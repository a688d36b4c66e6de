"""Groups of 0/1 columns, of which a row has at most one, seen as one categorical column each.

A *grouped* table has one more column per group. Its categories are the members' names, and it is
empty where all members are zero. Moves change only that column, so the members there stay as the
person truly is, and `ungrouped` brings them up to date.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from gameproof._util.errors import ROW, InputError, quoted
from gameproof.data.table import Array, Table

Dummies: TypeAlias = Mapping[str, Sequence[str]]  # each group's members


def group_of(dummies: Dummies) -> dict[Hashable, str]:
    """The group of each member."""
    return {member: group for group, members in dummies.items() for member in members}


def in_groups(names: Iterable[Hashable], dummies: Dummies) -> list[Hashable]:
    """The names, with each group once in the place of its members."""
    groups = group_of(dummies)
    return list(dict.fromkeys(groups.get(name, name) for name in names))


def in_members(names: Iterable[Hashable], dummies: Dummies) -> list[Hashable]:
    """The names, with the members in the place of each group."""
    members: dict[Hashable, Sequence[Hashable]] = dict(dummies.items())
    return [member for name in names for member in members.get(name, [name])]


def grouped(table: Table, dummies: Dummies) -> Table:
    """The user's rows with a column for each group. Raises `InputError` unless they fit."""
    if not dummies:
        return table
    if not table.has_names:
        raise InputError("Groups of dummies need a data frame whose columns have names.")
    return table.assigned({group: _choices(table, group, dummies[group]) for group in dummies})


def is_grouped(table: Table, group: str, members: Sequence[str]) -> bool:
    """Whether the table has the column that `grouped` would add."""
    if group not in table.names:
        return False
    is_categorical = isinstance(table.dtype(group), pd.CategoricalDtype)
    return is_categorical and bool((table.codes(group, members) >= 0).all())


def ungrouped(table: Table, dummies: Dummies) -> Table:
    """The user's columns and types again, with the members set as their groups say."""
    if not dummies:
        return table
    members = member_columns(table, dummies, table)
    return table.assigned(members).select(table.names.drop(list(dummies)))


def member_columns(table: Table, dummies: Dummies, like: Table) -> dict[Hashable, pd.Series]:
    """What the groups' columns in `table` stand for, in the types that the members have `like`."""
    columns: dict[Hashable, pd.Series] = {}
    for group, members in dummies.items():
        codes = table.codes(group, members)
        for code, member in enumerate(members):
            columns[member] = pd.Series(codes == code, table.data.index).astype(like.dtype(member))
    return columns


def _choices(table: Table, group: str, members: Sequence[str]) -> pd.Series:
    if group in table.names:
        raise InputError(
            f"The data has a column {quoted(group)}, so a group of dummies cannot have that name. "
            "Give the group another."
        )
    codes = np.full(len(table), -1)
    for code, member in enumerate(members):
        is_set = _flags(table, member, group)
        if (twice := is_set & (codes >= 0)).any():
            row = int(twice.argmax())
            raise InputError(
                f"The dummies of {quoted(group)} are not exclusive: row {ROW} has both "
                f"{quoted(members[codes[row]])} and {quoted(member)}. Price each on its own, or "
                "correct the row.",
                row=row,
                column=member,
            )
        codes[is_set] = code
    return pd.Series(pd.Categorical.from_codes(codes, list(members)), table.data.index)


def _flags(table: Table, member: str, group: str) -> Array:
    table.require(member, f"the threat lists among the dummies of {quoted(group)}")
    cells = table.numbers(member) if table.is_numeric(member) else np.full(len(table), np.nan)
    if (wrong := (cells != 0) & (cells != 1)).any():
        row = int(wrong.argmax())
        cell = table.column(member).iloc[[row]].tolist()[0]
        held = "is empty" if pd.isna(cell) else f"holds {quoted(cell)}"
        if isinstance(table.dtype(member), pd.CategoricalDtype):
            held += ", as a category"
        raise InputError(
            f"Column {quoted(member)} is a dummy of {quoted(group)}, so it must hold the numbers 0 "
            f"and 1, or true and false. Row {ROW} {held}.",
            row=row,
            column=member,
        )
    return np.asarray(cells == 1)
