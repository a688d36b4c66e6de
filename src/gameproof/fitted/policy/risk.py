"""The chance that a person is a cheater, from the scores of a policy's models."""

from typing import NamedTuple

import numpy as np

from gameproof.data.table import Array


class Risk(NamedTuple):
    """A log-odds: the `intercept`, plus one piecewise linear function of each model's score."""

    intercept: float
    knots: list[Array]
    heights: list[Array]

    def chances(self, scores: list[Array] | list[float]) -> Array:
        """Shape (n_rows,), from each model's acceptance scores."""
        terms = map(np.interp, scores, self.knots, self.heights)
        return np.asarray(np.exp(-np.logaddexp(0, -self.intercept - sum(terms))))
