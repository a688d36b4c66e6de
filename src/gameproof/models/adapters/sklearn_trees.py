"""scikit-learn's decision trees, forests and gradient boosting."""

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier

from gameproof._util.errors import NotExact
from gameproof.data.table import Array
from gameproof.models.adapter import ClassifierAdapter, Values
from gameproof.models.forest import Forest
from gameproof.models.form import Codes, Inputs, Trees, in_float32
from gameproof.models.registry import register, require_known
from gameproof.models.stairs import constant

_BY_BITS, _BY_HASH = 1, 2  # the kinds of categorical split, from scikit-learn 1.10 on


def read_tree(member: BaseEstimator, values: Array) -> Forest:
    """A fitted decision tree, with these `values` of shape (n_nodes,) at its leaves."""
    require_known(member)
    tree, categories = member.tree_, {}
    nodes = tree.__getstate__()["nodes"]
    if "split_kind" in nodes.dtype.names:
        splits = np.isin(nodes["split_kind"], (_BY_BITS, _BY_HASH)) & (tree.children_left >= 0)
        for place in np.flatnonzero(splits).tolist():
            node = nodes[place]
            bits, count = node["left_cat_bitset"], tree._n_categories[node["feature"]]
            is_listed = node["split_kind"] == _BY_BITS
            categories[place] = _set_bits(bits) if is_listed else _hashed_left(bits[0], count)
    return Forest.tree(
        np.column_stack([tree.children_left, tree.children_right]),
        np.where(tree.children_left < 0, -1, tree.feature),
        tree.threshold,
        tree.missing_go_to_left == 0,
        values,
        categories,
    )


def _set_bits(words: Array) -> Array:
    return np.flatnonzero(np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little"))


def _hashed_left(seed: np.uint32, count: int) -> Array:
    """The categories that a random split sends left: those whose lowbias32 hash is odd."""
    mixed = np.arange(count, dtype=np.uint32) ^ seed
    for shift, factor in (16, 0x7FEB352D), (15, 0x846CA68B), (16, 1):
        mixed = (mixed ^ (mixed >> shift)) * np.uint32(factor)
    return np.flatnonzero(mixed & 1)


def _categories(model: BaseEstimator) -> Codes:
    if getattr(model, "is_categorical_", None) is None:
        return {}
    encoder = model._preprocessor.transformers_[0][1]
    pairs = zip(np.flatnonzero(model.is_categorical_).tolist(), encoder.categories_, strict=True)
    return {position: known.tolist() for position, known in pairs}


class MeanOfTrees(ClassifierAdapter):
    """The mean probability of one tree or several."""

    takes_unknown = True

    def score(self, model: BaseEstimator, X: Inputs) -> Trees:
        members = getattr(model, "estimators_", [model])
        trees = [read_tree(m, m.tree_.value[:, 0, 1] / len(members)) for m in members]
        codes = _categories(model)
        encode = (lambda X: model._preprocess_X(X, reset=False)) if codes else None
        return Trees(Forest.joined(trees), codes, in_float32, steepness=0, encode=encode)

    def categories(self, model: BaseEstimator, values: Values) -> Codes:
        return _categories(model)


class _Boosting(ClassifierAdapter):
    def score(self, model: BaseEstimator, X: Inputs) -> Trees:
        if (start := model.init_) != "zero":
            if type(start) is not DummyClassifier or start.strategy == "stratified":
                raise NotExact(f"it starts from the scores of a {type(start).__name__}")
            require_known(start)
        base = model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32)).item()
        members = model.estimators_[:, 0]
        trees = [read_tree(m, model.learning_rate * m.tree_.value[:, 0, 0]) for m in members]
        steepness = 2 if model.loss == "exponential" else 1
        return Trees(Forest.joined([constant(base), *trees]), {}, in_float32, steepness)


class _HistogramBoosting(MeanOfTrees):
    def score(self, model: BaseEstimator, X: Inputs) -> Trees:
        codes = _categories(model)
        # Its trees see the categorical columns first.
        order = np.argsort([p not in codes for p in range(model.n_features_in_)], kind="stable")
        trees = [constant(model._baseline_prediction.item())]
        for (predictor,) in model._predictors:
            nodes, bitsets = predictor.nodes, predictor.raw_left_cat_bitsets
            splits = np.flatnonzero(nodes["is_categorical"] > nodes["is_leaf"]).tolist()
            tree = Forest.tree(
                np.column_stack([nodes["left"], nodes["right"]]),
                np.where(nodes["is_leaf"], -1, order[nodes["feature_idx"]]),
                nodes["num_threshold"],
                nodes["missing_go_to_left"] == 0,
                nodes["value"],
                {place: _set_bits(bitsets[nodes["bitset_idx"][place]]) for place in splits},
            )
            trees.append(tree)

        def encode(X: Inputs) -> Array:
            return np.asarray(model._preprocess_X(X, reset=False)[:, order.argsort()])

        return Trees(Forest.joined(trees), codes, np.asarray, encode=encode if codes else None)


register(MeanOfTrees(), "sklearn", "DecisionTreeClassifier", "ExtraTreeClassifier")
register(MeanOfTrees(), "sklearn", "RandomForestClassifier", "ExtraTreesClassifier")
register(_Boosting(), "sklearn", "GradientBoostingClassifier")
register("part of gradient boosting", "sklearn", "DecisionTreeRegressor", "DummyClassifier")
register(_HistogramBoosting(), "sklearn", "HistGradientBoostingClassifier")
