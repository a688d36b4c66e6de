"""Keep many weights at or below one other, by Bertsekas's two-metric projection.

Weights that press against their cap move as one with it. The others move freely and are clipped.
"""

from typing import NamedTuple

import numpy as np

from gameproof.data.table import Array


class Cap(NamedTuple):
    """The position of a weight, and those of the weights that may not exceed it."""

    top: int
    below: Array


def clipped(theta: Array, caps: list[Cap]) -> Array:
    """In place. Each cap is then the largest of its weights."""
    for top, below in caps:
        theta[top] = min(theta[top], theta[below].max())
        theta[below] = np.minimum(theta[below], theta[top])
    return theta


def pressing(caps: list[Cap], theta: Array, gradient: Array) -> list[Array]:
    """Each cap, with the weights that press against it."""
    ties = []
    for top, below in caps:
        presses = (theta[below] >= theta[top] - 1e-12) & (gradient[below] <= 0)
        presses[theta[below].argmax()] |= gradient[top] < 0  # a cap cannot rise alone
        ties.append(np.append(below[presses], top))
    return ties
