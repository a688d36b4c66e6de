"""A classifier that knows its classes only as 0 and 1, under the labels of the data."""

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.metaestimators import available_if

from gameproof.data.table import Array
from gameproof.models.form import Inputs


class Relabelled:
    """Decides as the fitted `model` does. `classes_` are the labels of its classes 0 and 1."""

    def __init__(self, model: BaseEstimator, classes: Array) -> None:
        self.model, self.classes_ = model, classes

    def predict(self, X: Inputs) -> Array:
        return np.asarray(self.classes_[np.asarray(self.model.predict(X), int)])

    @available_if(lambda self: hasattr(self.model, "predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Inputs) -> Array:
        return np.asarray(self.model.predict_proba(X))

    @available_if(lambda self: hasattr(self.model, "decision_function"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: Inputs) -> Array:
        return np.asarray(self.model.decision_function(X))
