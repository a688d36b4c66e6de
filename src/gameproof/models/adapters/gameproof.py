"""gameproof's own learners."""

from typing import Any

import numpy as np
import pandas as pd

from gameproof.data.table import Array
from gameproof.models.adapter import ClassifierAdapter, Values
from gameproof.models.form import Codes, Faces, Linear, Score, Trees
from gameproof.models.registry import register


def _inputs(model: Any) -> pd.Index:
    return model._features


def _categories(model: Any) -> Codes:
    return {_inputs(model).get_loc(name): known for name, known in model.categories_.items()}


class _Learner(ClassifierAdapter):
    takes_unknown = True

    def categories(self, model: Any, values: Values) -> Codes:
        return _categories(model)


class _Linear(_Learner):
    takes_table = True

    def score(self, model: Any, X: Any) -> Linear:
        inputs, encoding, weights = _inputs(model), model.encoding_, model.coef_[0]
        slopes = np.zeros(len(inputs))
        slopes[inputs.get_indexer(encoding.numeric)] = weights[: len(encoding.numeric)]
        words = {
            inputs.get_loc(name): pd.Series(weights[span], encoding.vocabularies[name])
            for name, span in encoding.word_spans.items()
        }

        def in_bags(cost: Any) -> tuple[Any, Array]:
            cost, positions = encoding.movable(cost)
            return cost, weights[positions]

        return Linear(slopes, model.intercept_[0], _categories(model), words=words, in_bags=in_bags)


class _Boosting(_Learner):
    def score(self, model: Any, X: Any) -> Trees:
        trees: Trees = model.trees_
        return trees


class _Cutoff(_Learner):
    def score(self, model: Any, X: Any) -> Score:
        if hasattr(model, "faces_"):
            return Faces(model.faces_.to_numpy(), model.cutoff_)
        if hasattr(model, "coef_"):
            return Linear(model.coef_[0], model.intercept_[0], {}, chances=None)
        return super().score(model, X)  # a cutoff on a finite domain


register(_Linear(), "gameproof", "LinearLearner")
register(_Boosting(), "gameproof", "StrategicBoostingClassifier")
register(_Cutoff(), "gameproof", "CutoffClassifier")
