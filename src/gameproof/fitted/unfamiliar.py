"""Warn of cells that a model can score, but that were probably not meant as they are."""

import warnings
from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd

from gameproof._util.errors import DataWarning, listing, quoted
from gameproof.data.table import Table

_FEW_ROWS = 20  # of fewer, all may lack a value by chance
_MOST_SPELLINGS_READ = 10_000  # rows, so that deciding on a large table takes no longer


def warn_of_damage(table: Table, categories: Mapping[Hashable, list[object]]) -> None:
    """`table` holds a model's columns, and `categories` those that it knows in each."""
    if len(table) >= _FEW_ROWS and (empty := empty_columns(table)):
        warnings.warn(f"Every row is empty in {listing(empty)}.", DataWarning, stacklevel=3)
    for name, known in categories.items():
        cells = table.column(name).array[:: len(table) // _MOST_SPELLINGS_READ + 1]
        unknown = {cell for cell in cells.unique() if isinstance(cell, str)}.difference(known)
        spellings = {spelling(each): each for each in known} if unknown else {}
        if miscased := sorted(c for c in unknown if spelling(c) in spellings):
            meant = spellings[spelling(miscased[0])]
            warnings.warn(
                f"Column {name!r} has categories that the model does not know: "
                f"{listing(miscased, 3)}. Spell them as in training, such as {quoted(meant)}.",
                DataWarning,
                stacklevel=3,
            )


def spelling(category: object) -> str:
    """The same for categories that were probably meant to be one."""
    return str(category).strip().casefold()


def empty_columns(table: Table) -> list[Hashable]:
    """The columns without a value. The first row clears most."""
    first = table.take(slice(1)).data
    is_empty = np.asarray(pd.isna(first.toarray() if table.is_sparse else first), bool)[0]
    return [name for name in table.names[is_empty] if table.column(name).isna().all()]
