"""Map and reduce over partitions of rows. In memory, all rows are one partition."""

from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar

T = TypeVar("T", covariant=True)
R = TypeVar("R")


class Partitions(Protocol[T]):
    """One value per partition, such as its rows, their design matrix or their losses.

    `work` gets such a value and then `args`. It may run again, and in another process. So it is a
    module's function or the value's method, and `args` do not grow with the rows.
    """

    def map(self, work: Callable[..., R], *args: object) -> "Partitions[R]":
        """What `work` makes of each partition. It stays where the partition is."""

    def map_reduce(self, work: Callable[..., R], *args: object) -> R:
        """What `work` returns for each partition, `added` in order."""

    def persist(self) -> "Partitions[T]":
        """The same values, ready for many passes."""

    @property
    def single(self) -> T:
        """The value for all rows. Raises `NotInMemory` if they are not in memory."""


class InMemory(Generic[T]):
    """`Partitions` with one value, on which all work is done at once."""

    def __init__(self, value: T) -> None:
        self.single = value

    def map(self, work: Callable[..., R], *args: object) -> Partitions[R]:
        return InMemory(work(self.single, *args))

    def map_reduce(self, work: Callable[..., R], *args: object) -> R:
        return work(self.single, *args)

    def persist(self) -> Partitions[T]:
        return self


def is_dask(X: object) -> bool:
    """Whether this is a Dask collection, without loading Dask."""
    return hasattr(type(X), "__dask_graph__") and hasattr(X, "npartitions")


def added(left: Any, right: Any) -> Any:
    """Tuples add by place and dictionaries by key. Lists join."""
    if isinstance(left, tuple):
        return tuple(map(added, left, right))
    if isinstance(left, dict):
        return left | {k: added(left[k], v) if k in left else v for k, v in right.items()}
    return left + right
