"""Split work on many rows into blocks, and run them on all cores."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from os import getpid
from typing import TypeVar

from joblib import cpu_count

T = TypeVar("T")


def row_blocks(rows: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` rows that cover all of them."""
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]


def map_blocks(work: Callable[[slice], T], rows: int, size: int) -> list[T]:
    """Run `work`, which should release the GIL, on each block.

    The blocks do not depend on the number of cores, so neither do sums over them.
    """
    blocks = row_blocks(rows, size)
    if len(blocks) <= 1:
        return [work(block) for block in blocks]
    return list(_threads(getpid()).map(work, blocks))


@cache
def _threads(process: int) -> ThreadPoolExecutor:
    """One pool per process, because threads do not survive a fork."""
    return ThreadPoolExecutor(cpu_count(), thread_name_prefix="gameproof")
