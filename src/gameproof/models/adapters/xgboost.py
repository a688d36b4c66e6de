"""XGBoost's classifiers and booster."""

import json
from collections.abc import Hashable, Iterable
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator

from gameproof._util.errors import InputError, NotExact
from gameproof._util.schema import Content
from gameproof.models.adapter import (
    ClassifierAdapter,
    Values,
    category_columns,
    require_objective,
    require_one_output,
)
from gameproof.models.forest import Forest
from gameproof.models.form import Codes, Inputs, Trees, in_float32
from gameproof.models.registry import register, require_known


class _Classifier(ClassifierAdapter):
    needs_category_dtype = True

    def score(self, model: BaseEstimator, X: Inputs) -> Trees:
        import treelite

        if sparse.issparse(X) or not pd.isna(model.missing):
            raise NotExact(
                "XGBoost reads zeros in a sparse matrix, or its `missing` value, as empty"
            )
        require_known(booster := model.get_booster())
        if (best := booster.attr("best_iteration")) is not None and model.booster != "gblinear":
            booster = booster[: int(best) + 1]
        content = json.loads(booster.save_raw("json"))
        require_one_output(int(content["learner"]["learner_model_param"]["num_target"]))
        objective = content["learner"]["objective"]["name"]
        if objective not in ("binary:logistic", "reg:logistic"):
            raise NotExact(f"it has the objective {objective!r}")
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
            lambda: treelite.frontend.from_xgboost_json(json.dumps(content))
        )
        return Trees(forest, codes, in_float32, rounding=2e-6, ranks=ranks)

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
    def from_file(self, model: BaseEstimator) -> BaseEstimator:
        from xgboost import XGBClassifier

        objective = json.loads(model.save_config())["learner"]["objective"]["name"]
        require_objective(objective, "binary:logistic")
        # A booster predicts with all its trees. Only the classifier stops at the best iteration.
        if model.attr("scikit_learn") is None:
            model.set_attr(best_iteration=None)
        classifier = XGBClassifier(enable_categorical=True)
        classifier.load_model(model.save_raw())
        return _Classifier().from_file(classifier)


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
register(_Booster(), "xgboost", "Booster")
