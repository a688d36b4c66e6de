"""scikit-learn's AdaBoost and Bagging, over decision trees."""

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.tree import DecisionTreeClassifier

from gameproof._util.errors import NotExact
from gameproof.data.table import Array
from gameproof.models.adapter import ClassifierAdapter
from gameproof.models.adapters.sklearn_trees import read_tree
from gameproof.models.forest import Forest
from gameproof.models.form import Inputs, Trees, in_float32
from gameproof.models.layers import Layers
from gameproof.models.registry import register


def _second_class_shares(member: BaseEstimator) -> Array:
    """At each of a member's nodes."""
    if not isinstance(member, DecisionTreeClassifier):
        raise NotExact(f"it is made of {type(member).__name__}, and not of single trees")
    if getattr(member, "is_categorical_", None) is not None:
        raise NotExact("each of its trees codes the categories in its own way")
    return np.asarray(member.tree_.value[:, 0, 1])


def _unwrapped(member: BaseEstimator) -> BaseEstimator:
    """The classifier inside, if what holds it acts only in training, as a sampler does."""
    layers = Layers(member)
    is_bare = not (layers.transformers or layers.changes_decision or layers.doubt)
    return layers.classifier if is_bare else member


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
    """The mean probability of trees that each see some of the columns."""

    def score(self, model: BaseEstimator, X: Inputs) -> Trees:
        trees = []
        for member, columns in zip(model.estimators_, model.estimators_features_, strict=True):
            bare = _unwrapped(member)
            tree = read_tree(bare, _second_class_shares(bare) / len(model.estimators_))
            trees.append(tree._replace(feature=np.append(columns, -1)[tree.feature]))
        return Trees(Forest.joined(trees), {}, in_float32, steepness=0)


register(AdaBoost(), "sklearn", "AdaBoostClassifier")
register(Bagging(), "sklearn", "BaggingClassifier")
