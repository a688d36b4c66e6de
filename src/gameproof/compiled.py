"""Numba's decorators, with the settings that all kernels share.

Numba takes half a second to load, so it waits until a kernel is called.
"""

from collections.abc import Callable
from functools import cached_property, update_wrapper
from threading import Lock
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

_unregistered: list[Callable[..., Any]] = []
_lock = Lock()


def kernel(**options: Any) -> Callable[[F], F]:
    """Compile once and cache on disk. Kernels release the GIL, so `map_blocks` can share them."""

    def decorator(function: F) -> F:
        return cast(F, _Kernel(function, options))

    return decorator


def inner(function: F) -> F:
    """Mark a part of a kernel. It must allocate nothing. Other callers get plain Python."""
    _unregistered.append(function)
    return function


class _Kernel:
    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self._function, self._options = function, options
        update_wrapper(self, function)

    def __call__(self, *arguments: Any) -> Any:
        return self._compiled(*arguments)

    def __reduce__(self) -> str:
        return self._function.__qualname__

    @property
    def _numba_type_(self) -> Any:
        """Lets one kernel call another."""
        return self._compiled._numba_type_

    @cached_property
    def _compiled(self) -> Any:
        from numba import njit
        from numba.extending import register_jitable

        # Unlike njit, this compiles a part once however many constants it is called with.
        # Reference counting would cost more than a part's work.
        register = register_jitable(_nrt=False, forceinline=True, error_model="numpy")
        with _lock:
            while _unregistered:
                register(_unregistered.pop())
        return njit(cache=True, nogil=True, error_model="numpy", **self._options)(self._function)
