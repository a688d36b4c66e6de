"""XGBoost's classifiers and booster."""

import json
from collections.abc import Hashable, Iterable
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator

from gameproof._util.errors import InputError, NotExact
from gameproof._util.schema import Content
from gameproof.data.table import Array
from gameproof.models.adapter import (
    ClassifierAdapter,
    Values,
    category_columns,
    require_objective,
    require_one_output,
)
from gameproof.models.forest import Forest
from gameproof.models.form import Codes, Inputs, Linear, Trees, in_float32
from gameproof.models.registry import register, require_known

_RAW, _SOFTMAX = "binary:logitraw", ("multi:softprob", "multi:softmax")
_OBJECTIVES = "binary:logistic", "reg:logistic", _RAW, *_SOFTMAX


class NativeClassifier:
    """A booster as a classifier. It uses all the trees, and cuts log-odds at 0."""

    missing = np.nan

    def __init__(self, booster: Any) -> None:
        learner = json.loads(booster.save_config())["learner"]
        self._booster, self.objective = booster, learner["objective"]["name"]
        require_objective(self.objective, *_OBJECTIVES)
        require_one_output(int(learner["learner_model_param"]["num_target"]))
        self.classes_ = np.arange(max(int(learner["learner_model_param"]["num_class"]), 2))
        self.n_features_in_ = booster.num_features()
        if booster.feature_names:
            self.feature_names_in_ = np.array(booster.feature_names, object)

    def get_booster(self) -> Any:
        return self._booster

    def predict_proba(self, X: Inputs) -> Array:
        from xgboost import DMatrix

        rows, has_names = DMatrix(X, enable_categorical=True), hasattr(X, "columns")
        if self.objective == "multi:softmax":  # which predicts the class itself
            margins = self._booster.predict(rows, output_margin=True, validate_features=has_names)
            return np.asarray(softmax(margins.astype(float), axis=1))
        answers = self._booster.predict(rows, validate_features=has_names).astype(float)
        chance = expit(answers) if self.objective == _RAW else answers
        return np.asarray(chance) if chance.ndim == 2 else np.column_stack([1 - chance, chance])

    def predict(self, X: Inputs) -> Array:
        return np.asarray(self.predict_proba(X).argmax(axis=1))


class _Classifier(ClassifierAdapter):
    needs_category_dtype = True

    def score(self, model: BaseEstimator, X: Inputs) -> Trees | Linear:
        import treelite

        require_known(booster := model.get_booster())
        is_native = isinstance(model, NativeClassifier)
        kind = json.loads(booster.save_config())["learner"]["gradient_booster"]["name"]
        if (sparse.issparse(X) and kind != "gblinear") or not pd.isna(model.missing):
            raise NotExact(
                "XGBoost reads zeros in a sparse matrix, or its `missing` value, as empty"
            )
        if (best := booster.attr("best_iteration")) and not is_native and kind != "gblinear":
            booster = booster[: int(best) + 1]
        content = json.loads(booster.save_raw("json"))
        require_one_output(int(content["learner"]["learner_model_param"]["num_target"]))
        objective = content["learner"]["objective"]["name"]
        if objective not in _OBJECTIVES:
            raise NotExact(f"it has the objective {objective!r}")
        # XGBClassifier takes raw log-odds for a probability, and so cuts them at one half.
        cuts_at_half = objective == _RAW and not is_native
        weights = (-1, 1) if objective in _SOFTMAX else (1,)
        if kind == "gblinear":
            return _linear(booster, content, weights, cuts_at_half)
        stored = _take_categories(content)
        codes = {p: X.dtypes.iloc[p].categories.tolist() for p in category_columns(X, len(stored))}
        ranks = {}
        for position, names in stored.items():
            if _is_plain(names):
                codes[position] = _decoded(names)
            elif position in codes:
                _require_same(names, codes[position])
                # Names that are garbled alike all get one code.
                code_of = {name: code for code, name in reversed(names.in_search_order)}
                ranks[position] = np.array([*map(code_of.get, names), np.nan, np.nan])
        forest = Forest.from_treelite(
            lambda: treelite.frontend.from_xgboost_json(json.dumps(content)), weights
        )
        steepness = 0 if cuts_at_half else 1
        return Trees(forest, codes, in_float32, steepness, 2e-6, ranks, is_unbounded=cuts_at_half)

    def categories(self, model: BaseEstimator, values: Values) -> Codes:
        """None are stored before XGBoost 3.1, or for codes: then the table must hold the codes."""
        if "c" not in (model.get_booster().feature_types or ()):
            return {}
        stored = _take_categories(json.loads(model.get_booster().save_raw("json")))
        return {
            position: _decoded(names) if _is_plain(names) else _restored(names, values(position))
            for position, names in stored.items()
        }

    def from_file(self, model: BaseEstimator) -> BaseEstimator:
        model.get_booster().get_dump()  # XGBoost does not check the trees' links when it loads them
        return model


class _Booster(ClassifierAdapter):
    def as_classifier(self, model: BaseEstimator) -> BaseEstimator:
        return NativeClassifier(model)

    def from_file(self, model: BaseEstimator) -> BaseEstimator:
        from xgboost import XGBClassifier

        classifier: BaseEstimator = NativeClassifier(model)
        if model.attr("scikit_learn") is not None:  # the classifier saved it, and may stop early
            classifier = XGBClassifier(enable_categorical=True)
            classifier.load_model(model.save_raw())
        return _Classifier().from_file(classifier)


def _linear(booster: Any, content: Content, weights: tuple[int, ...], cuts_at_half: bool) -> Linear:
    """The booster gblinear. It stores a weight per input and class, with the biases last."""
    from xgboost import DMatrix

    stored = np.array(content["learner"]["gradient_booster"]["model"]["weights"], np.float32)
    slopes = stored.reshape(-1, len(weights))[:-1].astype(float) @ weights
    # Asked, because it does not add the base score that it stores for each class.
    zeros = DMatrix(np.zeros((1, len(slopes))))
    start = booster.predict(zeros, output_margin=True, validate_features=False)
    return Linear(
        slopes,
        float(start.ravel() @ weights) - 0.5 * cuts_at_half,
        {},
        (lambda scores: scores + 0.5) if cuts_at_half else expit,
        empty=np.zeros(len(slopes)),
        rounding=1e-6,  # it adds up in float32
    )


class _Names(list[Any]):
    """A column's categories as stored: numbers or bytes. XGBoost looks them up in sorted order."""

    in_search_order: list[tuple[int, Hashable]]  # with their codes


def _take_categories(content: Content) -> dict[int, _Names]:
    """Remove the categories from a model's JSON, with which Treelite would refuse it."""
    boosted = content["learner"]["gradient_booster"]
    listed = boosted.get("gbtree", boosted)["model"].pop("cats", {})
    stored = {}
    for position, column in enumerate(listed.get("enc", [])):
        names = _Names(column["values"])
        if "offsets" in column:
            names = _Names(_cut(bytes(value % 256 for value in names), column["offsets"]))
        if names:
            codes = listed["sorted_idx"][listed["feature_segments"][position] :][: len(names)]
            names.in_search_order = [(code, names[code]) for code in codes]
            stored[position] = names
    return stored


def _is_plain(names: _Names) -> bool:
    return all(not isinstance(name, bytes) or name.isascii() for name in names)


def _decoded(names: Iterable[Hashable]) -> list[Hashable]:
    return [name.decode() if isinstance(name, bytes) else name for name in names]


def _cut(joined: bytes, offsets: Iterable[int]) -> list[bytes]:
    return [joined[start:stop] for start, stop in pairwise(offsets)]


def _is_stored_as(stored: list[bytes], names: list[Hashable]) -> bool:
    """XGBoost 3.2 joins names as UTF-8, but cuts them apart by their lengths in characters."""
    texts = [str(name) for name in names]
    garbled = _cut("".join(texts).encode(), accumulate(map(len, texts), initial=0))
    return stored in (garbled, [text.encode() for text in texts])


def _require_same(stored: list[bytes], names: list[Hashable]) -> None:
    if not _is_stored_as(stored, names):
        raise InputError(
            "XGBoost garbles categories that are not ASCII, and finds them again only if a column "
            "has just those of training, in their order. Audit it from Python, on a data frame "
            "with the types that it was trained on."
        )


def _restored(stored: list[bytes], seen: list[Hashable]) -> list[Hashable]:
    """The names that were garbled. The last are lost, so they come from `seen`, in sorted order."""
    with suppress(UnicodeDecodeError):
        if set(seen) <= set(intact := _decoded(stored)):
            return intact
    text = b"".join(stored).decode(errors="ignore")
    offsets = pairwise(accumulate(map(len, stored), initial=0))
    names: list[Hashable] = [text[start:stop] for start, stop in offsets if stop <= len(text)]
    names += sorted(set(map(str, seen)).difference(names))
    _require_same(stored, names)
    return names


register(_Classifier(), "xgboost", "XGBClassifier", "XGBRFClassifier")
register(_Classifier(), "gameproof", "NativeClassifier")
register(_Booster(), "xgboost", "Booster")
