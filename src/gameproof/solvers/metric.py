"""An estimate of the inverse Hessian."""

from collections import deque

import numpy as np

from gameproof.table import Array


class Metric:
    """A first guess, as a matrix or a diagonal, corrected by limited-memory BFGS."""

    def __init__(self, hessian: Array, memory: int = 12) -> None:
        self.rebase(hessian)
        self._pairs: deque[tuple[Array, Array, float]] = deque(maxlen=memory)

    def rebase(self, hessian: Array) -> None:
        """Replace the first guess, and keep the corrections."""
        self._inverse = 1 / hessian if hessian.ndim == 1 else _inverse(hessian)

    def learn(self, step: Array, change: Array) -> None:
        """Note that `step` changed the gradient by `change`."""
        curvature = float(step @ change)
        if curvature <= 1e-8 * np.linalg.norm(step) * np.linalg.norm(change):
            return
        self._pairs.append((step, change, curvature))

    def solve(self, vector: Array) -> Array:
        factors = []
        for step, change, curvature in reversed(self._pairs):
            factors.append(step @ vector / curvature)
            vector = vector - factors[-1] * change
        result: Array = (
            self._inverse @ vector if self._inverse.ndim == 2 else self._inverse * vector
        )
        if self._inverse.ndim == 1 and self._pairs:  # a diagonal gets only the proportions right
            _, change, curvature = self._pairs[-1]
            result *= curvature / (change @ (self._inverse * change))
        for (step, change, curvature), factor in zip(self._pairs, reversed(factors), strict=True):
            result += (factor - change @ result / curvature) * step
        return result


def _inverse(hessian: Array) -> Array:
    # Duplicated columns under a tiny penalty would otherwise be singular in floating point.
    return np.linalg.inv(hessian + np.diag(1e-12 * np.diag(hessian) + 1e-14))
