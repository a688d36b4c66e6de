"""An estimate of the inverse Hessian."""

import numpy as np

from gameproof.data.table import Array


class Metric:
    """A first guess, as a matrix or a diagonal, corrected by limited-memory BFGS."""

    def __init__(self, hessian: Array, memory: int = 12) -> None:
        self.rebase(hessian)
        self._memory, self._ties = memory, list[tuple[Array, Array]]()
        self._steps = self._changes = np.zeros((0, len(hessian)))

    def rebase(self, hessian: Array) -> None:
        """Replace the first guess, and keep the corrections."""
        self._ray: Array | None = None
        self._diagonal = hessian if hessian.ndim == 1 else np.diag(hessian)
        self._inverse = 1 / hessian if hessian.ndim == 1 else _inverse(hessian)

    def free(self, theta: Array, rest: Array) -> None:
        """A reach is straight along `theta`, so there only the `rest` of the diagonal counts."""
        ray = (self._diagonal - rest) * theta * self._inverse
        self._ray = ray / np.sqrt(ray @ (theta * rest) + 1e-100)

    def learn(self, step: Array, change: Array) -> None:
        """Note that `step` changed the gradient by `change`."""
        if step @ change <= 1e-8 * np.linalg.norm(step) * np.linalg.norm(change):
            return
        kept = slice(1 - self._memory, None)
        self._remember(
            np.vstack([self._steps[kept], step]), np.vstack([self._changes[kept], change])
        )

    def _remember(self, steps: Array, changes: Array) -> None:
        self._steps, self._changes, overlaps = steps, changes, steps @ changes.T
        self._curvatures, self._unmix = np.diag(overlaps), np.linalg.inv(np.triu(overlaps))

    def tie(self, sets: list[Array]) -> None:
        """From now on, the coordinates of each set move as one."""
        self._ties = [(tied, self._diagonal[tied] / self._diagonal[tied].sum()) for tied in sets]

    def solve(self, vector: Array) -> Array:
        vector = vector.copy()
        for tied, shares in self._ties:
            vector[tied] = shares * vector[tied].sum()
        step = self._untied(vector)
        for tied, shares in self._ties:
            step[tied] = shares @ step[tied]
        return step

    def _untied(self, vector: Array) -> Array:
        """The two-loop recursion, with each loop as one triangular system."""
        if not len(self._steps):
            return self._guess(vector)
        factors = self._unmix @ (self._steps @ vector)
        result = self._guess(vector - factors @ self._changes) * self._rescaling()
        result += (self._curvatures * factors - self._changes @ result) @ self._unmix @ self._steps
        return result

    def _rescaling(self) -> float:
        """A diagonal gets only the proportions right."""
        if self._inverse.ndim == 2:
            return 1.0
        return float(self._curvatures[-1] / (self._changes[-1] @ self._guess(self._changes[-1])))

    def _guess(self, vector: Array) -> Array:
        inverse = self._inverse
        if self._ray is not None:
            return np.asarray(inverse * vector + self._ray * (self._ray @ vector))
        return np.asarray(inverse @ vector if inverse.ndim == 2 else inverse * vector)


def _inverse(hessian: Array) -> Array:
    # Duplicated columns under a tiny penalty would otherwise be singular in floating point.
    return np.linalg.inv(hessian + np.diag(1e-12 * np.diag(hessian) + 1e-14))
