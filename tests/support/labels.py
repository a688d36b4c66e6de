"""Labels for generated rows."""

import numpy as np


def people(rng, merit):
    """Noisy labels with both classes present, and whole weights that make accuracies tie."""
    deserving = merit + rng.normal(scale=2, size=len(merit)) > np.median(merit)
    deserving[:2] = True, False
    weight = rng.integers(0, 4, len(merit)).astype(float)
    weight[:2] += 1
    return deserving, weight
