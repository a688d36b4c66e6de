"""Numba's decorators, with the settings that all kernels share.

Numba takes half a second to load, so it waits until a kernel is called.
"""

import _signal as signal  # type: ignore[import-not-found]  # `signal` makes slow enums
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial, update_wrapper
from threading import Lock, current_thread, main_thread
from typing import Any, TypeVar, cast

from gameproof._util.garbage import collector_paused
from gameproof._util.progress import progress

F = TypeVar("F", bound=Callable[..., object])

# A wrapper for C, which nothing calls, would compile each inlined part a second time.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_unregistered: list[Callable[..., object]] = []
_lock = Lock()
_SECONDS_TO_LOAD = 0.7
_seconds_without = 0.0


def kernel(**options: object) -> Callable[[F], F]:
    """Compile once, and cache on disk where possible.

    Kernels release the GIL, so `map_blocks` can share them. Ctrl-C takes effect when one returns.
    Each kind of allocation, slice assignment or array expression is slow to compile, so leave
    those to the caller. With `_nrt=False` a kernel cannot allocate, and counts no references.
    """

    def decorator(function: F) -> F:
        return cast(F, _Kernel(function, options))

    return decorator


def inner(function: F) -> F:
    """Mark a part of a kernel. It must allocate nothing. Other callers get plain Python."""
    _unregistered.append(function)
    return function


def unguarded(function: F) -> F:
    """A kernel without the guard on signals, which takes longer than a few rows do.

    Only for one that returns no array, once it has been called with arguments of the same types.
    """
    return cast(F, cast(_Kernel, function)._compiled)


def is_missing_on_disk(function: Callable[..., object]) -> bool:
    """Whether a kernel's cache could be written, and is known to be empty."""
    with suppress(Exception):  # there is no cache, or its index cannot be read
        return not cast(_Kernel, function)._compiled._cache._cache_file._load_index()
    return False


def exit_between_writes() -> None:
    """End the process at once, but leave no kernel half saved."""
    with _lock:
        os._exit(0)


def is_worth_loading(seconds: float) -> bool:
    """Whether to call a kernel, for work that takes NumPy about this long.

    It is once Numba has been loaded, or once such work adds up to the time that loading takes.
    """
    global _seconds_without
    _seconds_without += seconds
    return _seconds_without > _SECONDS_TO_LOAD or "numba" in sys.modules


class _Kernel:
    def __init__(self, function: Callable[..., object], options: dict[str, object]) -> None:
        self._function, self._options = function, options
        update_wrapper(self, function)

    def __call__(self, *arguments: object) -> object:
        with _signals_deferred():
            return self._compiled(*arguments)

    def __reduce__(self) -> str:
        return self._function.__qualname__

    @property
    def _numba_type_(self) -> object:
        """Lets one kernel call another."""
        return self._compiled._numba_type_

    @cached_property
    def _compiled(self) -> Any:
        from numba import njit
        from numba.extending import register_jitable

        # Unlike njit, this compiles a part once however many constants it is called with.
        # Reference counting would cost more than a part's work.
        register = register_jitable(_nrt=False, forceinline=True, **_OPTIONS)
        with _lock:
            while _unregistered:
                register(_unregistered.pop())
        compiled: Any = njit(nogil=True, **_OPTIONS, **self._options)(self._function)
        compiled._compiler.compile = partial(_compile, compiled._compiler.compile)
        with suppress(RuntimeError):  # no folder is writable
            compiled.enable_caching()
            compiled._cache = _OptionalCache(compiled._cache)
        return compiled


class _OptionalCache:
    """Numba's disk cache, except that a file which cannot be read or written is no error."""

    def __init__(self, cache: Any) -> None:
        self._cache = cache

    def __getattr__(self, name: str) -> object:
        return getattr(self._cache, name)

    def load_overload(self, *key: object) -> object:
        try:
            return self._cache.load_overload(*key)
        except Exception:  # the index of an earlier release can name types that are gone
            with suppress(OSError):
                self._cache.flush()
            return None

    def save_overload(self, *entry: object) -> None:
        try:
            with _lock:
                self._cache.save_overload(*entry)
        except Exception:
            # The index is written first, and may now point at the code of an earlier version.
            with suppress(OSError):
                self._cache.flush()


def _compile(compile: Callable[..., object], *types: object) -> object:
    """Say why the user waits. Looking for garbage among Numba's objects would add a sixth."""
    with progress("Compiling, on the first run only"), collector_paused():
        return compile(*types)


# CPython keeps frames in small chunks, and maps one anew whenever a call crosses the end of the
# last. Numba's deep calls do so all the time. A large frame gets a chunk with room for them all.
_compile.__code__ = _compile.__code__.replace(co_stacksize=2**16)


@contextmanager
def _signals_deferred() -> Iterator[None]:
    """Run Python's handlers of Ctrl-C and SIGTERM after the block, and not inside it.

    Numba calls Python from native code, both to compile and to return an array. An exception that
    a handler raises there is lost, or becomes a SystemError.
    """
    stops = (signal.SIGINT, signal.SIGTERM) if current_thread() is main_thread() else ()
    handlers = {stop: handler for stop in stops if callable(handler := signal.getsignal(stop))}
    arrived: list[int] = []
    try:
        for stop in handlers:
            signal.signal(stop, lambda number, frame: arrived.append(number))
        yield
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
        for number in arrived:
            handlers[number](number, None)
