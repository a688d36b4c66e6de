"""What each column adds to a person's score, against a typical deserving person."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from contextlib import suppress

import numpy as np
import pandas as pd

from gameproof._util.errors import NotExact
from gameproof._util.threads import row_blocks
from gameproof.data.edits import Edit
from gameproof.data.table import Array, Table
from gameproof.fitted.base import FittedModel
from gameproof.models.form import Linear

MOST_REASONS = 4
_NOTHING = 1e-9  # of a score


def contributions(model: FittedModel, table: Table, typical: Mapping[Hashable, object]) -> Array:
    """Shape (n_rows, n_columns): the score that each cell adds, against the typical one.

    `table` has the columns of `typical`. For a linear model they add up, with the typical row's
    score, to the row's own.
    """
    result = np.zeros((len(table), len(table.names)))
    own = model.select_features(table)
    places = table.names.get_indexer(own.names)
    with suppress(NotExact):
        if isinstance((form := model.form()).score, Linear):
            base = form.score.terms_of(_replaced(own.take(slice(1)), typical, own.names))
            result[:, places] = form.sign * (form.score.terms_of(own) - base)
            return result
    scores = model.acceptance_score(own)
    for place, name in zip(places, own.names, strict=True):
        result[:, place] = scores - model.acceptance_score(_replaced(own, typical, [name]))
    return result


def reasons(
    model: FittedModel, table: Table, typical: Mapping[Hashable, object]
) -> list[list[Hashable]]:
    """For each row, the columns that cost it most score, the dearest first."""
    found, names = [], table.names.to_numpy(object)
    for block in row_blocks(len(table), max(2**22 // len(names), 1)):
        added = contributions(model, table.take(block), typical)
        order = np.argsort(added, axis=1, kind="stable")[:, :MOST_REASONS]
        counts = (np.take_along_axis(added, order, axis=1) < -_NOTHING).sum(axis=1)
        found += [row[:n] for row, n in zip(names[order].tolist(), counts.tolist(), strict=True)]
    return found


def reasons_of_one(added: Mapping[Hashable, float], names: Iterable[Hashable]) -> list[Hashable]:
    """As `reasons`, from one row's contributions. Equal ones keep the order of `names`."""
    costly = [name for name in names if added.get(name, 0) < -_NOTHING]
    return sorted(costly, key=added.__getitem__)[:MOST_REASONS]


def _replaced(table: Table, row: Mapping[Hashable, object], names: Collection[Hashable]) -> Table:
    """With the cells of `row` throughout these columns."""
    rows = np.arange(len(table))
    cells = {name: np.nan if row[name] is None else row[name] for name in names}
    if table.is_frame:  # in new columns, since the old one's type would round or respell them
        plain = [name for name in cells if table.dtype(name) != "category"]
        table = table.assigned({n: pd.Series(cells.pop(n), table.data.index) for n in plain})
    return table.edited(Edit(n, rows, np.full(len(rows), x, object)) for n, x in cells.items())
