"""Keep the latest results of slow work between calls."""

import sys
from collections import OrderedDict
from collections.abc import Callable, Hashable
from threading import Lock
from typing import Generic, TypeVar

import numpy as np

T = TypeVar("T")


class Recent(Generic[T]):
    """The results that were last asked for, up to a total `size` of (key, result) pairs of `most`.

    A key must be a copy of all that its result depends on, and never a model or its identity. Then
    no result can be stale. Threads share the results, so nobody may write to one.
    """

    def __init__(self, most: int, size: Callable[[object], int] = lambda entry: 1) -> None:
        self._most, self._size, self._total = most, size, 0
        self._entries: OrderedDict[Hashable, tuple[Hashable, T, int]] = OrderedDict()
        self._lock = Lock()

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        with self._lock:
            if entry := self._entries.get(key):
                self._entries.move_to_end(entry[0])  # the stored key is quicker to compare
                return entry[1]
        result = make()
        size = self._size((key, result))
        with self._lock:
            if size <= self._most and key not in self._entries:
                self._entries[key] = key, result, size
                self._total += size
            while self._total > self._most:
                self._total -= self._entries.popitem(last=False)[1][2]
        return result


def bytes_in(value: object) -> int:
    """About how much memory nested tuples of texts, bytes and arrays take."""
    if isinstance(value, tuple):
        return sum(map(bytes_in, value))
    return value.nbytes if isinstance(value, np.ndarray) else sys.getsizeof(value)
