"""A neural network with ReLU units, as a score."""

from typing import NamedTuple

import numpy as np

from gameproof.data.table import Array, Table


def expit(scores: Array) -> Array:
    """SciPy's own, to round as other libraries do. No decision needs it, so it loads late."""
    from scipy import special

    return np.asarray(special.expit(scores))


class Network(NamedTuple):
    """The one output of layers with ReLU units between them. It is the log-odds of a class.

    Each layer has `weights` of shape (n_units before, n_units), and `biases` of shape (n_units,).
    The library computes it in this `precision`.
    """

    weights: list[Array]
    biases: list[Array]
    precision: np.dtype[np.floating]

    def chances(self, scores: Array) -> Array:
        return expit(scores.astype(self.precision))

    def first_layer(self, table: Table) -> Array:
        """Before its ReLU, for each row of a table of the inputs. Shape: (n_rows, n_units)."""
        return np.asarray(table.matrix(table.names) @ self.weights[0] + self.biases[0])

    def scores(self, table: Table) -> Array:
        """The score of each row of a table of the inputs, of shape (n_rows,), in float64."""
        units = self.first_layer(table)
        for weights, biases in zip(self.weights[1:], self.biases[1:], strict=True):
            units = np.maximum(units, 0) @ weights + biases
        return units[:, 0]

    def absolute(self) -> "Network":
        """The network in which nothing cancels. Its score is the scale of this one's rounding."""
        return Network([*map(np.abs, self.weights)], [*map(np.abs, self.biases)], self.precision)
