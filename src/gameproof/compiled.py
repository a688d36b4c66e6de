"""Numba's decorator, with the settings that all kernels share."""

from collections.abc import Callable
from typing import Any, TypeVar

from numba import njit

F = TypeVar("F", bound=Callable[..., Any])


def kernel(**options: Any) -> Callable[[F], F]:
    """Compile once and cache on disk. Kernels release the GIL, so `map_blocks` can share them."""
    decorator: Callable[[F], F] = njit(cache=True, nogil=True, error_model="numpy", **options)
    return decorator


# For the inner parts of a kernel. They allocate nothing, so they can skip reference counting,
# which otherwise costs more than their work.
inner = kernel(_nrt=False, forceinline=True)
