"""Hardt's separable cost on a finite domain."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gameproof._util.errors import InputError
from gameproof.data.table import Array, Table
from gameproof.threat.costs.base import Cost, Moves

Function: TypeAlias = Callable[[Array], ArrayLike]


@dataclass(frozen=True)
class Claims(Moves):
    """The `points` that can be claimed, and each piece's c1 and c2. Results have a row a piece."""

    points: Array
    pieces: list[tuple[Function, Function]]

    def starts(self, matrix: Array) -> Array:
        return np.array([_evaluated("c1", c1, matrix) for c1, _ in self.pieces])

    def levels(self, matrix: Array) -> Array:
        return np.array([_evaluated("c2", c2, matrix) for _, c2 in self.pieces])

    def reaches(self, matrix: Array, gains: Array) -> Array:
        """The lowest level on the domain that each person cannot pay for, or infinity."""
        reaches = []
        for levels, starts in zip(self.levels(self.points), self.starts(matrix), strict=True):
            padded = np.concatenate([[-np.inf], np.unique(levels), [np.inf]])
            first = np.searchsorted(padded, starts + gains)
            # The sum above rounds differently from the price, and the price is what counts.
            while (short := padded[first] - starts < gains).any():
                first += short
            while (over := padded[first - 1] - starts >= gains).any():
                first -= over
            reaches.append(padded[np.where(gains > 0, first, 1)])
        return np.array(reaches)


class SeparableCost(Cost):
    """max(0, c2(z) − c1(x)), for z among the points of `domain`. Staying is free.

    Parameters
    ----------
    c1, c2 : callable
        Each maps a matrix to one number per row.
    domain : matrix
        The points that can be claimed, with the columns that the model reads.
    """

    def __init__(self, c1: Function, c2: Function, domain: ArrayLike) -> None:
        self.c1 = c1
        self.c2 = c2
        self.domain = domain
        self.check()

    def check(self) -> None:
        if not (callable(self.c1) and callable(self.c2)):
            raise InputError("'c1' and 'c2' must be functions from a matrix to a vector.")
        if np.ndim(self.domain) != 2 or not np.shape(self.domain)[0]:
            raise InputError("'domain' must be a matrix with one point per row.")

    def bind(self, table: Table, features: pd.Index) -> Claims:
        self.check()
        domain = Table.of(self.domain)
        if domain.has_names and table.has_names:
            if len(absent := features.difference(domain.names)):
                raise InputError(f"'domain' has no column {absent[0]!r}, which the model reads.")
            domain = domain.select(features)
        if len(domain.names) != len(features):
            raise InputError(
                f"'domain' has {len(domain.names)} columns, but the model reads {len(features)}."
            )
        return Claims(features, domain.dense(domain.names), [(self.c1, self.c2)])


def _evaluated(name: str, function: Function, matrix: Array) -> Array:
    values = np.asarray(function(matrix), np.float64)
    if values.shape != (len(matrix),) or not np.isfinite(values).all():
        raise InputError(f"{name!r} must return one finite number per row.")
    return values
