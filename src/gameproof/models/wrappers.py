"""See through scikit-learn's pipelines, searches, thresholds and calibration.

Their modules load on first use: `predict` needs none of them.
"""

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if

from gameproof.table import Array


def unwrapped(model: Any) -> tuple[list[Any], list[Any], Any]:
    """The transformers in order, the wrappers from the outermost, and the classifier inside."""
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.frozen import FrozenEstimator
    from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
    from sklearn.pipeline import Pipeline

    transformers: list[Any] = []
    wrappers: list[Any] = []
    while True:
        if isinstance(model, FrozenEstimator):
            model = model.estimator
        elif hasattr(model, "best_estimator_"):
            model = model.best_estimator_
        elif isinstance(model, Pipeline):
            transformers += [step for _, step in model.steps[:-1] if hasattr(step, "transform")]
            model = model.steps[-1][1]
        elif type(model) in (FixedThresholdClassifier, TunedThresholdClassifierCV):
            wrappers.append(model)
            model = getattr(model, "estimator_", model.estimator)
        elif (
            type(model) is CalibratedClassifierCV
            and len(getattr(model, "calibrated_classifiers_", [])) == 1
        ):
            wrappers.append(model)
            model = model.calibrated_classifiers_[0].estimator
        else:
            return transformers, wrappers, model


def reads_texts(step: Any) -> bool:
    """Whether a first step takes a column of texts, and not a table."""
    from sklearn.feature_extraction.text import CountVectorizer

    return isinstance(step, CountVectorizer)


def around_score(wrappers: list[Any], classifier: Any, link: Callable[[Array], Array]) -> Any:
    """The wrappers' own logic, as a model whose one input column is the classifier's score."""
    model: Any = _Score(classifier, link)
    for wrapper in map(copy, reversed(wrappers)):
        if hasattr(wrapper, "calibrated_classifiers_"):
            wrapper.calibrated_classifiers_ = [copy(wrapper.calibrated_classifiers_[0])]
            wrapper.calibrated_classifiers_[0].estimator = model
        else:
            wrapper.estimator = wrapper.estimator_ = model
        model = wrapper
    return model


class _Score(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Stands in for a classifier, with just the methods that it has."""

    def __init__(self, classifier: Any, link: Callable[[Array], Array]) -> None:
        self.classifier = classifier
        self.link = link
        self.classes_ = classifier.classes_

    def fit(self, X: Any, y: Any) -> "_Score":
        return self

    @available_if(lambda self: hasattr(self.classifier, "decision_function"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: Array) -> Array:
        return X[:, 0]

    @available_if(lambda self: hasattr(self.classifier, "predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Array) -> Array:
        chances = self.link(X[:, 0])
        return np.column_stack([1 - chances, chances])
