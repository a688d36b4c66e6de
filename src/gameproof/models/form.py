"""Each library's trees, and how that library turns its input into the numbers they test."""

import json
import re
from collections.abc import Callable, Mapping
from copy import copy
from pathlib import Path
from tempfile import TemporaryDirectory
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

from gameproof.errors import InputError, NotExact, listing
from gameproof.models.forest import Forest
from gameproof.table import Array, Table

_TRUSTED = ("gameproof", "lightgbm", "sklearn", "xgboost")
_LIGHTGBM_ZERO = float(np.float32(1e-35))


class Trees(NamedTuple):
    """`codes` lists the categories of each input column, by position, that is read as codes.

    `round` gives numbers as the trees see them. A probability is the logistic function of
    `steepness` times the score, or the score itself if that is zero. Where there are `ranks`, they
    replace a column's codes; their last two are for an empty cell and an unknown category.
    """

    forest: Forest
    codes: dict[int, list[Any]]
    round: Callable[[Array], Array]
    steepness: float = 1.0
    takes_unknown: bool = False  # whether an unknown category counts as an empty cell
    rounding: float = 1e-12  # in the library's own sum of the leaves
    ranks: Mapping[int, Array] = MappingProxyType({})
    order: Array | None = None  # the input column behind each feature, if they are rearranged

    def chances(self, scores: Array) -> Array:
        return np.asarray(expit(self.steepness * scores) if self.steepness else scores)

    def matrix(self, X: Any) -> Array:
        if sparse.issparse(X):
            X = X.toarray()
        if self.codes or not isinstance(X, np.ndarray):
            frame = pd.DataFrame(X.to_pandas() if hasattr(X, "to_pandas") else X)
            positions = pd.RangeIndex(frame.shape[1])
            table = Table(frame.set_axis(positions, axis=1), positions, X)
            X, numeric = np.empty(frame.shape), np.ones(frame.shape[1], bool)
            numeric[list(self.codes)] = False
            X[:, numeric] = frame.iloc[:, numeric].to_numpy(np.float64, na_value=np.nan)
            for position, known in self.codes.items():
                unranked = np.append(np.arange(len(known)), [np.nan, np.nan])
                X[:, position] = self.ranks.get(position, unranked)[table.codes(position, known)]
        return self.round(np.asarray(X if self.order is None else X[:, self.order], np.float64))


def trees_of(classifier: Any, X: Any) -> Trees:
    """`X` is a sample of what the classifier is given. Raises `NotExact` for other models."""
    if hasattr(classifier, "trees_"):
        own: Trees = classifier.trees_
        return own
    library = {kind.__module__.partition(".")[0] for kind in type(classifier).__mro__}
    booster = getattr(classifier, "booster_", None)
    library.add(type(booster).__module__.partition(".")[0])
    if not ({"lightgbm", "xgboost"} & library or _is_sklearn_forest(classifier)):
        raise NotExact(
            f"{type(classifier).__name__} is neither linear nor a readable tree ensemble"
        )
    if type(classifier).predict.__module__.partition(".")[0] not in _TRUSTED:
        raise NotExact(f"{type(classifier).__name__} has a predict of its own")
    import treelite

    try:
        if "lightgbm" in library:
            return _lightgbm(booster, X)
        if "xgboost" in library:
            return _xgboost(classifier, X)
        return _scikit_learn(classifier)
    except (treelite.TreeliteError, NotImplementedError) as error:
        reason = str(error).splitlines()[0][-120:]
        raise NotExact(
            f"Treelite cannot read this {type(classifier).__name__} ({reason})"
        ) from None


def read_lightgbm(text: str) -> Forest:
    """From LightGBM's own text for a model."""
    import treelite

    if "\nis_linear=1" in text or "[zero_as_missing: 1]" in text:
        raise NotExact("LightGBM's linear trees and zero_as_missing are not read")
    with TemporaryDirectory() as folder:
        (path := Path(folder) / "model.txt").write_text(text, "utf-8")
        return Forest.from_treelite(treelite.frontend.load_lightgbm_model(path))


def as_lightgbm_sees(numbers: Array) -> Array:
    return np.where(np.abs(numbers) <= _LIGHTGBM_ZERO, 0.0, numbers)


def _in_float32(numbers: Array) -> Array:
    return numbers.astype(np.float32).astype(np.float64)


def _categorical_positions(X: Any) -> list[int]:
    dtypes = X.dtypes if isinstance(X, pd.DataFrame) else []
    return [p for p, dtype in enumerate(dtypes) if isinstance(dtype, pd.CategoricalDtype)]


def _require_categorical(X: Any, count: int) -> None:
    if isinstance(X, pd.DataFrame) and len(_categorical_positions(X)) < count:
        text = listing(X.select_dtypes(exclude=["number", "bool", "category"]).columns)
        raise InputError(
            f"The model was trained with {count} columns of the type 'category'. Give them that "
            f"type again{': ' if text else ''}{text}."
        )


def _lightgbm(booster: Any, X: Any) -> Trees:
    _require_categorical(X, len(booster.pandas_categorical or []))
    codes = dict(zip(_categorical_positions(X), booster.pandas_categorical or [], strict=False))
    # Like predict, the text ends at the best iteration.
    text = booster.model_to_string()
    steepness = re.search(r"^objective=binary sigmoid:(\S+)", text, re.MULTILINE)
    return Trees(
        read_lightgbm(text),
        codes,
        as_lightgbm_sees,
        float(steepness[1]) if steepness else 1,
        takes_unknown=True,
    )


def _xgboost(classifier: Any, X: Any) -> Trees:
    import treelite

    if sparse.issparse(X) or not pd.isna(classifier.missing):
        raise NotExact("XGBoost reads zeros in a sparse matrix, or its `missing` value, as empty")
    booster = classifier.get_booster()
    stored = (
        booster.get_categories(export_to_arrow=True) if hasattr(booster, "get_categories") else None
    )
    lists = [] if stored is None or stored.empty() else [values for _, values in stored.to_arrow()]
    codes = {p: X.dtypes.iloc[p].categories.tolist() for p in _categorical_positions(X)}
    codes |= {p: values.to_pylist() for p, values in enumerate(lists) if values is not None}
    _require_categorical(X, len(codes))
    if (best := booster.attr("best_iteration")) is not None:
        booster = booster[: int(best) + 1]
    content = json.loads(booster.save_raw("json"))
    boosted = content["learner"]["gradient_booster"]
    # Treelite refuses a model that lists its categories, and `codes` holds them now.
    boosted.get("gbtree", boosted)["model"].pop("cats", None)
    forest = Forest.from_treelite(treelite.frontend.from_xgboost_json(json.dumps(content)))
    return Trees(forest, codes, _in_float32, rounding=2e-6)


def _is_sklearn_forest(classifier: Any) -> bool:
    from sklearn import ensemble, tree

    return type(classifier) in (
        tree.DecisionTreeClassifier,
        tree.ExtraTreeClassifier,
        ensemble.RandomForestClassifier,
        ensemble.ExtraTreesClassifier,
        ensemble.GradientBoostingClassifier,
        ensemble.HistGradientBoostingClassifier,
    )


def _scikit_learn(classifier: Any) -> Trees:
    from sklearn import ensemble
    from treelite.sklearn import import_model

    kind = type(classifier)
    if hasattr(classifier, "tree_"):  # Treelite reads ensembles only
        alone, classifier = classifier, ensemble.RandomForestClassifier(1)
        shared = ("classes_", "n_classes_", "n_features_in_", "n_outputs_")
        vars(classifier).update(
            {name: getattr(alone, name) for name in shared}, estimators_=[alone]
        )
    if kind is not ensemble.HistGradientBoostingClassifier:
        # Treelite trusts this number, and reads past the trees of a model that stopped early.
        classifier = copy(classifier)
        classifier.n_estimators = len(classifier.estimators_)
        forest = Forest.from_treelite(import_model(classifier))
        return Trees(
            forest,
            {},
            _in_float32,
            {"log_loss": 1, "exponential": 2}.get(getattr(classifier, "loss", ""), 0),
        )
    # This model codes its categorical columns and moves them first. Treelite reads only numbers.
    bare, codes, order = copy(classifier), {}, None
    if classifier.is_categorical_ is not None:
        order = np.argsort(~classifier.is_categorical_, kind="stable")
        known = classifier._preprocessor.named_transformers_["encoder"].categories_
        codes = {int(p): c[~pd.isna(c)].tolist() for p, c in zip(order, known, strict=False)}
        bare._preprocessor = None
    return Trees(
        Forest.from_treelite(import_model(bare)), codes, np.asarray, takes_unknown=True, order=order
    )
