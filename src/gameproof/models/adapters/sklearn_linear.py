"""scikit-learn's linear classifiers."""

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.base import BaseEstimator

from gameproof.models.adapter import ClassifierAdapter, require_one_output
from gameproof.models.form import Inputs, Linear, Score
from gameproof.models.registry import register


class _Linear(ClassifierAdapter):
    needs_sample = False

    def score(self, model: BaseEstimator, X: Inputs) -> Score:
        if getattr(model, "kernel", "linear") != "linear":
            return super().score(model, X)
        weights = model.coef_.toarray() if sparse.issparse(model.coef_) else model.coef_
        weights = np.atleast_2d(np.asarray(weights, np.float64))
        require_one_output(len(weights))
        is_logistic = not (
            hasattr(model, "kernel")  # libsvm fits a curve of its own
            or getattr(model, "loss", "") == "modified_huber"
        )
        # A softmax over two classes, before scikit-learn 1.8, scores them s and −s.
        steepness = 2 if getattr(model, "multi_class", "") == "multinomial" else 1
        chances = (lambda scores: expit(steepness * scores)) if is_logistic else None
        intercept = float(np.ravel(model.intercept_)[0])
        return Linear(weights[0], intercept, {}, chances)


register(
    _Linear(),
    "sklearn",
    *("LogisticRegression", "LogisticRegressionCV", "RidgeClassifier", "RidgeClassifierCV"),
    *("SGDClassifier", "Perceptron", "PassiveAggressiveClassifier", "LinearDiscriminantAnalysis"),
    *("LinearSVC", "SVC", "NuSVC"),
)
