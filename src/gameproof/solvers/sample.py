"""A small stand-in for a large problem, which gives a solver its start and its curvature."""

import numpy as np

from gameproof.table import Array

WIDEST_HESSIAN = 256  # from this many columns on, solvers make do with its diagonal
_SEED = 0x5A3D_91C7  # not a seed that the user's own labels were drawn with


def draw_sample(
    deserving: Array, weights: Array, width: int, per_column: int
) -> tuple[Array, Array] | None:
    """Some rows and their new weights, or None if the problem is small or wide.

    Drawing by weight within each class keeps a rare class and heavy rows.
    """
    per_class = max(4000, per_column * width)
    if len(weights) <= 8 * per_class or width >= WIDEST_HESSIAN:
        return None
    rates = per_class / np.bincount(deserving, weights)
    chances = np.minimum(weights * rates[deserving.view(np.uint8)], 1)
    rows = np.flatnonzero(np.random.default_rng(_SEED).random(len(chances)) < chances)
    return rows, weights[rows] / chances[rows]
