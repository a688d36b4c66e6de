"""The model form: all that a search needs to know of a classifier, whichever library made it."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

from gameproof.data.table import Array, Table
from gameproof.models.forest import Forest

# The categories of each input column, by position, that a classifier reads as categories.
Codes: TypeAlias = dict[int, list[Any]]


class Linear(NamedTuple):
    """A sum of one term per input column, which the classifier's `decision_function` computes.

    `slopes`, of shape (n_inputs,), holds the score per unit of each numeric input. `chances` turns
    scores into probabilities, if it is known how. For a classifier that splits text itself,
    `words` holds each text input's weights by word, and `in_bags` restates a geometric cost on
    raw columns as one on their words, with the weights of what then moves.
    """

    slopes: Array
    intercept: float
    codes: Codes
    chances: Callable[[Array], Array] | None = expit
    words: Mapping[int, pd.Series] = MappingProxyType({})
    in_bags: Callable[[Any], tuple[Any, Array]] | None = None


class Trees(NamedTuple):
    """The sum of a forest's leaves. Its features are the input columns, as `matrix` gives them.

    `round` gives numbers as the trees see them. A probability is the logistic function of
    `steepness` times the score, or the score itself if that is zero. Where there are `ranks`, they
    replace a column's codes; their last two are for an empty cell and an unknown category. A
    library that turns categories into numbers itself lends its function as `encode`.
    """

    forest: Forest
    codes: Codes
    round: Callable[[Array], Array]
    steepness: float = 1.0
    rounding: float = 1e-12  # in the library's own sum of the leaves
    ranks: Mapping[int, Array] = MappingProxyType({})
    encode: Callable[[Any], Array] | None = None

    def chances(self, scores: Array) -> Array:
        return np.asarray(expit(self.steepness * scores) if self.steepness else scores)

    def matrix(self, X: Any) -> Array:
        """The classifier's input as floats of shape (n_rows, n_inputs), with NaN for empty."""
        if sparse.issparse(X):
            X = X.toarray()
        if self.encode:
            X = self.encode(X)
        elif self.codes or not isinstance(X, np.ndarray):
            frame = pd.DataFrame(X.to_pandas() if hasattr(X, "to_pandas") else X)
            positions = pd.RangeIndex(frame.shape[1])
            table = Table(frame.set_axis(positions, axis=1), positions, X)
            X, numeric = np.empty(frame.shape), np.ones(frame.shape[1], bool)
            numeric[list(self.codes)] = False
            X[:, numeric] = frame.iloc[:, numeric].to_numpy(np.float64, na_value=np.nan)
            for position, known in self.codes.items():
                unranked = np.append(np.arange(len(known)), [np.nan, np.nan])
                X[:, position] = self.ranks.get(position, unranked)[table.codes(position, known)]
        return self.round(np.asarray(X, np.float64))


class Faces(NamedTuple):
    """Accepts a row x if `normals @ x >= cutoffs`. `normals` has the shape (n_faces, n_inputs)."""

    normals: Array
    cutoffs: Array


Score: TypeAlias = Linear | Trees | Faces


class Form(NamedTuple):
    """A model's whole decision. Raw columns pass the transformers in `steps`, and get a `score`.

    That rises toward the second class. A row is accepted if `Model.sign` times its score is above
    `boundary`, which takes in every threshold and calibration around the classifier.
    """

    steps: list[Any]
    score: Score
    boundary: float


def in_float32(numbers: Array) -> Array:
    return numbers.astype(np.float32).astype(np.float64)
