"""A small stand-in for a large problem, which gives a solver its start and its curvature."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from gameproof.data.partitions import Partitions

T = TypeVar("T")
R = TypeVar("R")

WIDEST_HESSIAN = 256  # from this many columns on, solvers make do with its diagonal


@dataclass(frozen=True)
class Sampled(Generic[T]):
    """All rows, and a reweighted sample of them in memory if the problem is tall."""

    all: Partitions[T]
    sample: Partitions[T] | None = None

    def map(self, work: Callable[..., R], *args: object) -> "Sampled[R]":
        sample = None if self.sample is None else self.sample.map(work, *args)
        return Sampled(self.all.map(work, *args).persist(), sample)


def sample_size(rows: int, width: int, per_column: int) -> int | None:
    """How many rows of each class to draw, or None if the problem is small or wide."""
    per_class = max(4000, per_column * width)
    return None if rows <= 8 * per_class or width >= WIDEST_HESSIAN else per_class
