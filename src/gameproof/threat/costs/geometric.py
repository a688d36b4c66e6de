"""Costs that depend only on the shift δ = z − x of the numeric columns."""

import math
from abc import abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from gameproof._util.errors import InputError
from gameproof.data.table import Array, Table
from gameproof.threat.costs.base import Cost, priced_column
from gameproof.threat.costs.geometry import Ball, Geometry, Halfspace, Lens

# One number per feature, or by column name or position. Columns left out cannot change.
Vector: TypeAlias = Sequence[float] | Array | Mapping[Any, float]


class GeometricCost(Cost):
    """A cost of the shift alone, the same wherever a person starts."""

    def named_columns(self) -> list[Hashable]:
        vectors = self.get_params().values()
        return [key for vector in vectors if _is_keyed(vector) for key in dict(vector)]

    @abstractmethod
    def bind(self, table: Table, features: pd.Index) -> Geometry:
        """The closed forms on the table's movable columns."""


class NormCost(GeometricCost):
    """scale · ‖z − x‖ₚ.

    Parameters
    ----------
    p : float
        From 1 to infinity.
    scale : float or one float per feature
        With one per feature the price is ‖scale ∘ (z − x)‖ₚ; infinity freezes a feature.
    """

    def __init__(self, p: float = 2, scale: float | Vector = 1.0) -> None:
        self.p = p
        self.scale = scale
        self.check()

    def check(self) -> None:
        if not (isinstance(self.p, Real) and self.p >= 1):
            raise InputError(f"'p' must be a number of 1 or more, not {self.p!r}.")
        _check_scale(self.scale)

    def bind(self, table: Table, features: pd.Index) -> Ball:
        self.check()
        return Ball(*_bind_scale(self.scale, table, features), p=self.p, power=1)


class QuadraticCost(GeometricCost):
    """scale · ‖z − x‖².

    Parameters
    ----------
    scale : float or one float per feature
        With one per feature the price is Σ scaleⱼ (zⱼ − xⱼ)²; infinity freezes a feature.
    """

    def __init__(self, scale: float | Vector = 1.0) -> None:
        self.scale = scale
        self.check()

    def check(self) -> None:
        _check_scale(self.scale)

    def bind(self, table: Table, features: pd.Index) -> Ball:
        self.check()
        columns, scale = _bind_scale(self.scale, table, features)
        return Ball(columns, np.sqrt(scale), p=2, power=2)


class LinearCost(GeometricCost):
    """max(0, direction · (z − x)).

    Every move across `direction` is free, so only a model with weights along it keeps anyone out.
    """

    def __init__(self, direction: Vector) -> None:
        self.direction = direction
        self.check()

    def check(self) -> None:
        _check_direction(self.direction)

    def bind(self, table: Table, features: pd.Index) -> Halfspace:
        self.check()
        return Halfspace(*_bind_vector("direction", self.direction, table, features))


class MixedCost(GeometricCost):
    """scale · ((1 − epsilon) · max(0, direction · (z − x)) + epsilon · ‖z − x‖²)."""

    def __init__(self, direction: Vector, epsilon: float, scale: float = 1.0) -> None:
        self.direction = direction
        self.epsilon = epsilon
        self.scale = scale
        self.check()

    def check(self) -> None:
        _check_direction(self.direction)
        if not (isinstance(self.epsilon, Real) and 0 <= self.epsilon <= 1):
            raise InputError(f"'epsilon' must be a number from 0 to 1, not {self.epsilon!r}.")
        if not (isinstance(self.scale, Real) and 0 < self.scale < math.inf):
            raise InputError(f"'scale' must be one positive number, not {self.scale!r}.")

    def bind(self, table: Table, features: pd.Index) -> Geometry:
        self.check()
        columns, direction = _bind_vector("direction", self.direction, table, features)
        if self.epsilon == 0:
            return Halfspace(columns, self.scale * direction)
        if self.epsilon == 1:
            return Ball(columns, np.full(len(columns), math.sqrt(self.scale)), p=2, power=2)
        return Lens(columns, self.scale * (1 - self.epsilon) * direction, self.scale * self.epsilon)


def _is_keyed(vector: object) -> bool:
    return isinstance(vector, Mapping | pd.Series)


def _numbers(parameter: str, vector: Any) -> Array:
    numbers = np.asarray(list(dict(vector).values()) if _is_keyed(vector) else vector)
    if numbers.dtype.kind not in "iuf" or numbers.ndim > 1 or np.isnan(numbers).any():
        raise InputError(f"{parameter!r} must hold numbers, one per column, not {vector!r:.60}.")
    return numbers.astype(np.float64)


def _check_scale(scale: float | Vector) -> None:
    if np.any(_numbers("scale", scale) <= 0):
        raise InputError(
            "'scale' must be positive: a price cannot be negative, and a column that moves "
            "for nothing lets everybody in for free."
        )


def _check_direction(direction: Vector) -> None:
    numbers = _numbers("direction", direction)
    if numbers.ndim == 0 or not np.isfinite(numbers).all():
        raise InputError("'direction' must hold one finite number per column.")
    if not numbers.any():
        raise InputError("'direction' is all zeros, which lets everybody in for free.")


def _bind_vector(
    parameter: str, vector: Any, table: Table, features: pd.Index
) -> tuple[pd.Index, Array]:
    numbers = _numbers(parameter, vector)
    if _is_keyed(vector):
        return pd.Index([priced_column(key, table, features) for key in dict(vector)]), numbers
    if len(numbers) != len(features):
        raise InputError(
            f"{parameter!r} has {len(numbers)} numbers, but the model reads {len(features)} "
            "columns. Give one per column, or key them by column name."
        )
    return features, numbers


def _bind_scale(scale: float | Vector, table: Table, features: pd.Index) -> tuple[pd.Index, Array]:
    if not _is_keyed(scale) and _numbers("scale", scale).ndim == 0:
        columns = table.numeric(features)
        numbers = np.full(len(columns), _numbers("scale", scale))
    else:
        columns, numbers = _bind_vector("scale", scale, table, features)
    movable = np.isfinite(numbers)
    return (columns, numbers) if movable.all() else (columns[movable], numbers[movable])
