"""Several ways to cheat."""

from collections.abc import Hashable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from gameproof._util.errors import InputError
from gameproof.data.table import Table
from gameproof.threat.costs.base import Cost
from gameproof.threat.costs.geometric import LinearCost
from gameproof.threat.costs.geometry import Halfspaces
from gameproof.threat.costs.separable import Claims, SeparableCost


class MinCost(Cost):
    """The cheapest of several linear or separable costs.

    A column that one linear piece names moves for free under the others. If any piece is separable,
    the points of all domains together are the only ones that exist, for linear pieces too.
    """

    def __init__(self, pieces: Sequence[LinearCost | SeparableCost]) -> None:
        self.pieces = pieces
        self.check()

    def check(self) -> None:
        pieces = self.pieces if isinstance(self.pieces, Sequence) else []
        if not pieces or not all(isinstance(p, LinearCost | SeparableCost) for p in pieces):
            raise InputError("'pieces' must be a list of one or more linear or separable costs.")
        for piece in pieces:
            piece.check()

    def named_columns(self) -> list[Hashable]:
        return list(dict.fromkeys(name for piece in self.pieces for name in piece.named_columns()))

    def bind(self, table: Table, features: pd.Index) -> Halfspaces | Claims:
        self.check()
        bound = [piece.bind(table, features) for piece in self.pieces]
        domains = [piece.points for piece in bound if isinstance(piece, Claims)]
        linear = [piece for piece in bound if not isinstance(piece, Claims)]
        columns = (
            features if domains else linear[0].columns.append([p.columns for p in linear]).unique()
        )
        functions, directions = [], []
        for piece in bound:
            if isinstance(piece, Claims):
                functions += piece.pieces
                continue
            if len(unread := piece.columns.difference(columns)):
                raise InputError(f"A piece prices column {unread[0]!r}, which the domain lacks.")
            direction = pd.Series(piece.direction, piece.columns).reindex(columns, fill_value=0.0)
            directions.append(direction.to_numpy())
            functions.append((partial(np.inner, directions[-1]),) * 2)
        if domains:
            return Claims(features, np.unique(np.concatenate(domains), axis=0), functions)
        return Halfspaces(columns, np.array(directions))
