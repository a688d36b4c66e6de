"""LightGBM's classifier and booster."""

import re
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from gameproof._util.errors import InputError, NotExact
from gameproof._util.recent import Recent, bytes_in
from gameproof.data.table import Array
from gameproof.models.adapter import ClassifierAdapter, Values, category_columns, require_objective
from gameproof.models.forest import Forest
from gameproof.models.form import Codes, Inputs, Trees, as_lightgbm_sees
from gameproof.models.registry import register, require_known

_BINARY = "binary", "cross_entropy", "multiclass", "multiclassova"
_FORESTS = Recent[Forest](2**25, bytes_in)


class BoosterClassifier:
    """A booster as a classifier. LightGBM reads columns by position, so their names may change."""

    def __init__(self, booster: Any) -> None:
        self.booster_ = booster
        self.classes_ = np.arange(max(booster.num_model_per_iteration(), 2))
        self.n_features_in_ = booster.num_feature()
        self.feature_names_in_ = np.array(booster.feature_name(), object)

    def predict_proba(self, X: Inputs) -> Array:
        chance = self.booster_.predict(X)
        return np.asarray(chance) if chance.ndim == 2 else np.column_stack([1 - chance, chance])

    def predict(self, X: Inputs) -> Array:
        return np.asarray(self.predict_proba(X).argmax(axis=1))


class _Classifier(ClassifierAdapter):
    takes_unknown = needs_category_dtype = drops_spaces = True

    def score(self, model: BaseEstimator, X: Inputs) -> Trees:
        require_known(booster := model.booster_)
        stored = booster.pandas_categorical or []
        codes = dict(zip(category_columns(X, len(stored)), stored, strict=False))
        text = booster.model_to_string()  # like predict, it ends at the best iteration
        if (objective := _objective(text)) not in _BINARY:
            raise NotExact(f"it has the objective {objective!r}")
        if getattr(model, "pred_early_stop", False):
            raise NotExact("it stops adding trees early when it predicts")
        steepness = re.search(r"^objective=.* sigmoid:(\S+)", text, re.MULTILINE)
        if objective == "multiclassova":
            forest = read_lightgbm(text, (0, 1))
            _require_mirrored(read_lightgbm(text, (-1, 0)), forest)
        else:
            forest = read_lightgbm(text, (-1, 1) if objective == "multiclass" else (1,))
        return Trees(forest, codes, as_lightgbm_sees, float(steepness[1]) if steepness else 1)

    def categories(self, model: BaseEstimator, values: Values) -> Codes:
        """LightGBM lists the categories of a frame's columns in order, but not the columns."""
        booster = model.booster_
        stored = booster.pandas_categorical or []
        ranges = booster.dump_model(1)["feature_infos"]
        seen = [ranges.get(name, {}) for name in booster.feature_name()]
        # Not the same: ordered categories count as numbers, and codes may count as categories.
        declared = booster.params.get("categorical_feature") or []

        def has_codes(position: int, known: list[Hashable]) -> bool:
            low, high = (seen[position].get(end, 0) for end in ("min_value", "max_value"))
            return bool(low >= -1 and high < len(known) and low % 1 == high % 1 == 0)

        def shares_values(position: int, known: list[Hashable]) -> bool:
            return has_codes(position, known) and not set(values(position)).isdisjoint(known)

        def has_no_others(position: int, known: list[Hashable]) -> bool:
            return shares_values(position, known) and set(values(position)) <= set(known)

        def is_declared(position: int, known: list[Hashable]) -> bool:
            return position in declared and has_codes(position, known)

        # Text in a column that is taken for numbers is an error, so with text no guess goes unseen.
        is_text = all(isinstance(name, str) for known in stored for name in known)
        tests = [is_declared] * is_text + [has_codes, shares_values, has_no_others]
        for fits in [*tests, lambda *pair: is_declared(*pair) and has_no_others(*pair)]:
            if (positions := _only_match(stored, len(seen), fits)) is not None:
                return dict(zip(positions, stored, strict=True))
        raise InputError(
            f"The model has categories for {len(stored)} columns but does not say which, and these "
            "rows do not settle it. Audit it from Python, on a data frame with the types that it "
            "was trained on."
        )

    def from_file(self, model: BaseEstimator) -> BaseEstimator:
        model.booster_.dump_model()  # LightGBM does not check the trees' links when it loads them
        return model


class _Booster(ClassifierAdapter):
    def as_classifier(self, model: BaseEstimator) -> BaseEstimator:
        require_objective(_objective(model.model_to_string(1)), *_BINARY)
        return BoosterClassifier(model)

    def from_file(self, model: BaseEstimator) -> BaseEstimator:
        return _Classifier().from_file(self.as_classifier(model))


def read_lightgbm(text: str, weights: Sequence[float] = (1,)) -> Forest:
    """From LightGBM's own text for a model. `weights` are as in `Forest.from_treelite`."""
    return _FORESTS.get((text, *weights), lambda: _parsed(text, weights))


def _parsed(text: str, weights: Sequence[float]) -> Forest:
    import treelite

    if "\nis_linear=1" in text or "[zero_as_missing: 1]" in text:
        raise NotExact("LightGBM's linear trees and zero_as_missing are not read")
    with TemporaryDirectory() as folder:
        (path := Path(folder) / "model.txt").write_text(text, "utf-8")
        return Forest.from_treelite(lambda: treelite.frontend.load_lightgbm_model(path), weights)


def _require_mirrored(negated_first: Forest, second: Forest) -> None:
    """Otherwise the decision and the probability of the second class follow different scores."""
    shapes = zip(negated_first._replace(value=second.value), second, strict=True)
    if not (
        all(np.array_equal(*pair, equal_nan=True) for pair in shapes)
        and np.abs(negated_first.value - second.value).sum() < 1e-12
    ):
        raise NotExact("its two classes have trees of their own, which do not mirror each other")


def _objective(text: str) -> str:
    stated = re.search(r"^objective=(\S+)", text, re.MULTILINE)
    return stated[1] if stated else "custom"


def _only_match(
    lists: list[list[Hashable]], width: int, fits: Callable[[int, list[Hashable]], bool]
) -> list[int] | None:
    """Rising positions below `width` that fit the lists in turn, if only one choice does."""

    def first_fits(order: int) -> list[int]:
        positions = iter(range(width)[::order])
        return [next((p for p in positions if fits(p, known)), -1) for known in lists[::order]]

    earliest, latest = first_fits(1), first_fits(-1)[::-1]
    return earliest if earliest == latest and -1 not in earliest else None


register(_Classifier(), "lightgbm", "LGBMClassifier")
register(_Classifier(), "gameproof", "BoosterClassifier")
register(_Booster(), "lightgbm", "Booster")
