"""Split work on many rows into blocks, and run them on all cores."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")


def row_blocks(rows: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` rows that cover all of them."""
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]


def map_blocks(work: Callable[[slice], R], rows: int, size: int) -> list[R]:
    """Run `work` on each block. Blocks do not depend on the cores, so sums over them do not."""
    return map_threads(work, row_blocks(rows, size))


def map_threads(work: Callable[[T], R], jobs: Sequence[T]) -> list[R]:
    """Run `work`, which should release the GIL, on each job."""
    if len(jobs) <= 1:
        return [work(job) for job in jobs]
    results: list[Any] = [None] * len(jobs)
    waiting = enumerate(jobs)

    def drain() -> None:
        for index, job in waiting:
            results[index] = work(job)

    pool, cores = _pool(os.getpid())
    with serial_blas():
        helpers = [pool.submit(drain) for _ in range(min(cores, len(jobs)) - 1)]
        try:
            drain()
        finally:
            list(waiting)  # after an error or an interrupt, leave the helpers nothing to start
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return results


def has_spare_core() -> bool:
    return _pool(os.getpid())[1] > 1


@cache
def _pool(process: int) -> tuple[ThreadPoolExecutor, int]:
    """One per process, because threads do not survive a fork. joblib's workers get their share."""
    from joblib import cpu_count

    limit = os.environ.get("OMP_NUM_THREADS", "")
    cores = max(1, int(limit)) if limit.isdigit() else cpu_count()
    return ThreadPoolExecutor(cores, thread_name_prefix="gameproof"), cores


@cache
def _blas(with_scipy: bool) -> Any:
    """SciPy brings a BLAS of its own, and may be imported after the first call."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


_blas_lock, _blas_limit = Lock(), ExitStack()
_blas_users = 0


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on one thread. Its threads would fight ours, and stall on a busy machine."""
    global _blas_users
    with _blas_lock:
        if not _blas_users:
            _blas_limit.enter_context(_blas("scipy.linalg" in sys.modules).limit(limits=1))
        _blas_users += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users -= 1
            if not _blas_users:
                _blas_limit.close()
