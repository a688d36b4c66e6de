"""scikit-learn's naive Bayes on counts, whose log-odds are linear."""

from copy import copy

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.naive_bayes import BernoulliNB, ComplementNB
from sklearn.preprocessing import Binarizer

from gameproof._util.errors import NotExact
from gameproof.models.adapter import ClassifierAdapter, WrapperAdapter
from gameproof.models.form import Inputs, Linear
from gameproof.models.registry import register


class _Counts(ClassifierAdapter):
    def score(self, model: BaseEstimator, X: Inputs) -> Linear:
        logs = model.feature_log_prob_
        priors = np.zeros(2) if isinstance(model, ComplementNB) else model.class_log_prior_
        if isinstance(model, BernoulliNB):  # an absent feature is evidence too
            absent = np.log(1 - np.exp(logs))
            logs, priors = logs - absent, priors + absent.sum(axis=1)
        if not (np.isfinite(logs).all() and np.isfinite(priors).all()):
            raise NotExact("some of its probabilities are 0 or 1")
        # It sums the logarithms for each class, which are far larger than their differences.
        return Linear(logs[1] - logs[0], float(priors[1] - priors[0]), {}, rounding=1e-11)


class _Binarizing(WrapperAdapter):
    """BernoulliNB is a Binarizer, and then a linear model."""

    def inner(self, wrapper: BaseEstimator) -> BaseEstimator:
        return None if wrapper.binarize is None else copy(wrapper).set_params(binarize=None)

    def steps(self, wrapper: BaseEstimator) -> list[BaseEstimator]:
        step = Binarizer(threshold=wrapper.binarize)
        if hasattr(wrapper, "feature_names_in_"):
            step.feature_names_in_ = wrapper.feature_names_in_
            step.set_output(transform="pandas")
        step.n_features_in_ = getattr(wrapper, "n_features_in_", None)
        return [step]


register(_Counts(), "sklearn", "MultinomialNB", "ComplementNB", "BernoulliNB")
register(_Binarizing(), "sklearn", "BernoulliNB")
