"""Carry people's own moves on to the columns that follow from them."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from gameproof.data.table import Array, Table
from gameproof.search.attacks import Move
from gameproof.threat.costs.empty import as_stored
from gameproof.threat.followers.following import Followers, differs
from gameproof.threat.formulas.formula import codes


def followed(followers: Followers, table: Table, moves: list[Move]) -> list[Move]:
    """People's own moves, with the changes that they cause in the followers."""
    causes = [move for move in moves if move.column in followers.columns and len(move.rows)]
    if not causes:
        return moves
    cells = followers.cells(table)
    moved: dict[Hashable, Array] = {}
    paid = {name: np.zeros(len(table)) for name in followers.columns}
    for move in causes:
        new = np.where(_is_empty(followers, table, move), np.nan, codes(move.values))
        moved.setdefault(move.column, cells[move.column].copy())[move.rows] = new
        paid[move.column][move.rows] += move.prices
    values = followers.values(cells, moved)
    result = [move for move in moves if move.column not in values]
    for name, after in values.items():
        rows = np.flatnonzero(differs(after, cells[name]) | (paid[name] > 0))
        claimed = [
            each for move in causes if move.column == name for each in pd.unique(move.values)
        ]
        stored = followers.stored(table, name, after[rows], claimed)
        for move in (move for move in causes if move.column == name):
            blanked = move.subset(_is_empty(followers, table, move) & np.isnan(after[move.rows]))
            if name in followers.empty_codes:  # with the code that its owner chose
                stored[np.isin(rows, blanked.rows)] = blanked.values[blanked.rows.argsort()]
        result.append(Move(name, rows, stored, paid[name][rows]))
    return result


def _is_empty(followers: Followers, table: Table, move: Move) -> Array:
    """Which of the move's new cells are."""
    if move.column not in followers.empty_codes:
        return np.asarray(pd.isna(move.values))
    listed = as_stored(followers.empty_codes[move.column], table, move.column)
    return np.asarray(pd.isna(move.values) | np.isin(codes(move.values), listed))


def allowed(followers: Followers, table: Table, own: list[Move], moves: list[Move]) -> Array:
    """Which rows a model can be asked about after `followed` has made `moves` of their `own`.

    A model need not take what a division by zero gives.
    """
    has_blank, valid = np.zeros(len(table), bool), np.ones(len(table), bool)
    for move in own:
        has_blank[move.rows] |= _is_empty(followers, table, move)
    for move in (move for move in moves if pd.isna(move.values).any()):
        was_empty = table.column(move.column).isna().to_numpy()
        valid[move.rows] &= ~pd.isna(move.values) | (has_blank | was_empty)[move.rows]
    return valid
