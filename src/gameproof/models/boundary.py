"""Find the score at which a classifier's decision changes, behind thresholds and calibration."""

from collections.abc import Callable
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if

from gameproof._util.errors import NotExact
from gameproof.data.table import Array


def lowest_score(says_last: Callable[[Array], Array], is_probability: bool) -> float:
    """The least score that is decided for the second class; far out if all are decided alike.

    `says_last` decides on scores of shape (n, 1), and must be monotone in them.
    """
    grid = np.linspace(0, 1, 201) if is_probability else np.sinh(np.linspace(-20, 20, 201))
    for narrowing in range(9):
        decided = says_last(grid[:, None])
        if not narrowing and (np.diff(decided.astype(int)) < 0).any():
            raise NotExact("its calibration does not rise with its score")
        if decided.all() or not decided.any():
            return -1e9 if decided.all() else 1e9
        first = int(decided.argmax())
        grid = np.linspace(grid[first - 1], grid[first], 201)
    return float(grid[-1])


class StandIn(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Has just the methods of `classifier`, but its one input column is that one's score."""

    def __init__(self, classifier: BaseEstimator, chances: Callable[[Array], Array] | None) -> None:
        self.classifier = classifier
        self.chances = chances
        self.classes_ = classifier.classes_

    def fit(self, X: Array, y: Array) -> Self:
        return self

    @available_if(lambda self: hasattr(self.classifier, "decision_function"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: Array) -> Array:
        return X[:, 0]

    @available_if(lambda self: hasattr(self.classifier, "predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Array) -> Array:
        if self.chances is None:
            raise NotExact("its probability is not the logistic function of its score")
        chances = self.chances(X[:, 0])
        return np.column_stack([1 - chances, chances])
