"""Work on rows that may not be in one place. In memory, all of them are one part."""

from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar

T = TypeVar("T", covariant=True)
R = TypeVar("R")


class Parts(Protocol[T]):
    """`work` gets a part and then `args`. It may run again, and in another process.

    So it is a module's function or a part's method, and `args` do not grow with the rows.
    """

    def map(self, work: Callable[..., R], *args: Any) -> "Parts[R]":
        """What `work` makes of each part. It stays where the part is."""

    def total(self, work: Callable[..., R], *args: Any) -> R:
        """What `work` returns for each part, `added` in order."""

    def kept(self) -> "Parts[T]":
        """The same parts, ready for many passes."""

    @property
    def only(self) -> T:
        """The one part, for work that needs all rows in memory."""


class OnePart(Generic[T]):
    def __init__(self, part: T) -> None:
        self._part = part

    def map(self, work: Callable[..., R], *args: Any) -> Parts[R]:
        return OnePart(work(self._part, *args))

    def total(self, work: Callable[..., R], *args: Any) -> R:
        return work(self._part, *args)

    def kept(self) -> Parts[T]:
        return self

    @property
    def only(self) -> T:
        return self._part


def added(left: Any, right: Any) -> Any:
    """Tuples add by place and dictionaries by key. Lists join."""
    if isinstance(left, tuple):
        return tuple(map(added, left, right))
    if isinstance(left, dict):
        return left | {k: added(left[k], v) if k in left else v for k, v in right.items()}
    return left + right
