"""Hardt's separable cost on a finite domain."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from gameproof.costs.base import Cost
from gameproof.errors import InputError
from gameproof.table import Array, Table


class SeparableCost(Cost):
    """max(0, c2(z) − c1(x)), for z among the points of `domain`. Staying is free.

    Parameters
    ----------
    c1, c2 : callable
        Each maps a matrix to one number per row.
    domain : matrix
        The points that can be claimed, with the columns that the model reads.
    """

    def __init__(self, c1: Callable[[Array], Any], c2: Callable[[Array], Any], domain: Any) -> None:
        self.c1 = c1
        self.c2 = c2
        self.domain = domain
        self.check()

    def check(self) -> None:
        if not (callable(self.c1) and callable(self.c2)):
            raise InputError("'c1' and 'c2' must be functions from a matrix to a vector.")
        if np.ndim(self.domain) != 2 or not np.shape(self.domain)[0]:
            raise InputError("'domain' must be a matrix with one point per row.")

    def points(self, features: pd.Index) -> Array:
        """The domain as a matrix of the model's columns."""
        self.check()
        domain = Table.of(self.domain)
        if domain.has_names and features.isin(domain.names).all():
            domain = domain.select(features)
        if len(domain.names) != len(features):
            raise InputError(
                f"'domain' has {len(domain.names)} columns, but the model reads {len(features)}."
            )
        return domain.dense(domain.names)

    def starts(self, matrix: Array) -> Array:
        return _evaluated("c1", self.c1, matrix)

    def levels(self, matrix: Array) -> Array:
        return _evaluated("c2", self.c2, matrix)


def count_affordable(levels: Array, starts: Array, gains: Array) -> Array:
    """How many of the sorted, distinct `levels` of c2 each person can pay for."""
    counts = np.searchsorted(levels, starts + gains)
    # The sum above rounds differently from the price, and the price is what counts.
    padded = np.concatenate([[-np.inf], levels, [np.inf]])
    while (short := padded[counts + 1] - starts < gains).any():
        counts += short
    while (over := padded[counts] - starts >= gains).any():
        counts -= over
    return np.where(gains > 0, counts, 0)


def _evaluated(name: str, function: Callable[[Array], Any], matrix: Array) -> Array:
    values = np.asarray(function(matrix), np.float64)
    if values.shape != (len(matrix),) or not np.isfinite(values).all():
        raise InputError(f"{name!r} must return one finite number per row.")
    return values
