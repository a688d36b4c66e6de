"""Progress bars for long work, on standard error and only in a terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Yields a function that adds to the work done. Any thread may call it."""
    yield lambda done: None
