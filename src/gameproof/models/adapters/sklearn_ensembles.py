"""scikit-learn's AdaBoost over decision trees, Bagging and soft voting."""

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline

from gameproof._util.errors import NotExact
from gameproof.data.table import Array
from gameproof.models.adapter import ClassifierAdapter
from gameproof.models.adapters.sklearn_trees import read_tree
from gameproof.models.forest import Forest
from gameproof.models.form import Inputs, Trees, in_float32
from gameproof.models.layers import Layers
from gameproof.models.registry import register


def _is_tree(member: BaseEstimator) -> bool:
    from sklearn.tree import DecisionTreeClassifier  # slow to load, and every audit loads this file

    return isinstance(member, DecisionTreeClassifier)


def _second_class_shares(member: BaseEstimator) -> Array:
    """At each of a member's nodes."""
    if not _is_tree(member):
        raise NotExact(f"it is made of {type(member).__name__}, and not of single trees")
    if getattr(member, "is_categorical_", None) is not None:
        raise NotExact("each of its trees codes the categories in its own way")
    return np.asarray(member.tree_.value[:, 0, 1])


def _unwrapped(member: BaseEstimator) -> BaseEstimator:
    """The classifier inside, if what holds it acts only in training, as a sampler does."""
    layers = Layers(member)
    is_bare = not (layers.transformers or layers.changes_decision or layers.doubt)
    return layers.classifier if is_bare else member


def _selection(model: BaseEstimator, columns: Array) -> BaseEstimator:
    """A step that gives these of the model's input columns as an array."""
    from sklearn.compose import ColumnTransformer

    step = ColumnTransformer([("kept", "passthrough", columns.tolist())], sparse_threshold=1)
    row = np.zeros((1, model.n_features_in_))
    if hasattr(model, "feature_names_in_"):
        row = pd.DataFrame(row, columns=model.feature_names_in_)
    return step.set_output(transform="default").fit(row)


class AdaBoost(ClassifierAdapter):
    """A weighted vote, from −2 to 2."""

    def score(self, model: BaseEstimator, X: Inputs) -> Trees:
        weights = 2 * model.estimator_weights_ / model.estimator_weights_.sum()
        trees = []
        for member, weight in zip(model.estimators_, weights, strict=False):  # it may stop early
            votes_second = _second_class_shares(member) > member.tree_.value[:, 0, 0]
            trees.append(read_tree(member, np.where(votes_second, weight, -weight)))
        return Trees(Forest.joined(trees), {}, in_float32)


class Bagging(ClassifierAdapter):
    """The mean probability of models that each see some of the columns. Trees make one forest."""

    def members(self, model: BaseEstimator) -> list[tuple[float, BaseEstimator]]:
        members = getattr(model, "estimators_", [])
        if any(
            _is_tree(_unwrapped(each))
            or not hasattr(each, "predict_proba")  # then it counts votes
            or len(each.classes_) != 2
            for each in members
        ):
            return []
        return [
            (1 / len(members), make_pipeline(_selection(model, columns), each))
            for each, columns in zip(
                members, getattr(model, "estimators_features_", []), strict=True
            )
        ]

    def score(self, model: BaseEstimator, X: Inputs) -> Trees:
        trees = []
        for member, columns in zip(model.estimators_, model.estimators_features_, strict=True):
            bare = _unwrapped(member)
            tree = read_tree(bare, _second_class_shares(bare) / len(model.estimators_))
            trees.append(tree._replace(feature=np.append(columns, -1)[tree.feature]))
        return Trees(Forest.joined(trees), {}, in_float32, steepness=0)


class _Voting(ClassifierAdapter):
    def score(self, model: BaseEstimator, X: Inputs) -> Trees:
        raise NotExact("it counts its members' votes, and only voting='soft' is read")

    def members(self, model: BaseEstimator) -> list[tuple[float, BaseEstimator]]:
        members = getattr(model, "estimators_", []) if model.voting == "soft" else []
        weights = np.array(model._weights_not_none or [1] * len(members), float)
        return list(zip((weights / weights.sum()).tolist(), members, strict=False))


register(_Voting(), "sklearn", "VotingClassifier")
register(AdaBoost(), "sklearn", "AdaBoostClassifier")
register(Bagging(), "sklearn", "BaggingClassifier")
