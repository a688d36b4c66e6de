"""CatBoost's classifier, and its general model with a binary loss."""

import json
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from math import prod
from numbers import Integral
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any, NamedTuple

import catboost
import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.base import BaseEstimator

from gameproof._util.errors import InputError, NotExact
from gameproof._util.schema import Content
from gameproof.data.readers.categories import folded
from gameproof.data.readers.numerals import EMPTY_WORDS
from gameproof.data.table import Array
from gameproof.models.adapter import ClassifierAdapter, Values, require_objective
from gameproof.models.forest import Forest
from gameproof.models.form import Codes, Hashed, Inputs, Trees, in_float32
from gameproof.models.registry import register, require_known

_BINARY = "Logloss", "CrossEntropy", "Focal"
_MOST_NODES = 10_000_000
_MOST_GUESSES = 10_000_000  # at the parts of a table's keys
_MIXER = np.uint64(0x4906BA494954CB65)  # of the hash of a combination, modulo 2**64
_UNMIXER = np.uint64(pow(int(_MIXER), -1, 2**64))
_NONE = 2**64 - 1  # the key of an unused slot, and the size of a table that has no limit
_FLAGS = {"true": True, "false": False}


class _Classifier(ClassifierAdapter):
    takes_unknown = hashes_categories = True

    def inputs(self, model: BaseEstimator) -> BaseEstimator:
        """A loaded model counts no columns, and one trained without names numbers them."""
        names = model.feature_names_ or []
        is_named = names != [str(position) for position in range(len(names))]
        return SimpleNamespace(n_features_in_=len(names), feature_names_in_=names * is_named)

    def score(self, model: BaseEstimator, X: Inputs) -> Trees:
        _require_readable(model)
        names = self.inputs(model).feature_names_in_
        if names and names != list(map(str, getattr(X, "columns", names))):
            raise NotExact("CatBoost is given other columns than in training")
        content = _exported(model)
        features = _Features(content)
        builder = _Builder(features)
        forest = builder.forest(content)
        return Trees(
            forest,
            {position: [] for position in features.categorical},
            in_float32,
            encode=_Encoder(features, list(builder.virtual)),
            cutoff=float(np.clip(logit(model.get_probability_threshold()), -1e9, 1e9)),
            entangled={p for t in features.tables if len(t.columns) > 1 for p in t.columns},
            hashed=features.stored_categories(),
        )

    def categories(self, model: BaseEstimator, values: Values) -> Codes:
        """Those among the values that it knows, as they were spelt in training."""
        positions = [*model.get_cat_feature_indices(), *model.get_text_feature_indices()]
        held = {position: values(position) for position in positions}
        if _has_prose(model) or not any(held.values()):
            return held
        features = _Features(_exported(model))
        stored = features.stored_categories()
        counted = {position for table in features.tables for position in table.columns}
        codes: Codes = {}
        for position, texts in held.items():
            spellings = [_spellings(str(text)) for text in [*texts, *EMPTY_WORDS]]
            known = set(stored[position].known([form for forms in spellings for form in forms]))
            found = [next((form for form in forms if form in known), None) for forms in spellings]
            if position not in counted:  # it stores only the categories that it splits on
                are_flags = any(isinstance(form, bool) for form in known)
                for place, text in enumerate(texts):
                    if found[place] is None:
                        found[place] = _FLAGS.get(folded(str(text)), text) if are_flags else text
            codes[position] = [form for form in dict.fromkeys(found) if form is not None]
        return codes


class _General(ClassifierAdapter):
    def as_classifier(self, model: BaseEstimator) -> BaseEstimator:
        """Its own `predict` gives raw scores."""
        if not model.is_fitted():
            return model
        require_objective(_loss(model), *_BINARY)
        try:
            require_known(model)
        except NotExact as reason:
            raise InputError(f"{reason}. Audit a CatBoostClassifier, or a function.") from None
        return catboost.to_classifier(model)

    def from_file(self, model: BaseEstimator) -> BaseEstimator:
        """CatBoost does not check the trees' splits and tables when it loads them."""
        with suppress(NotExact):
            _require_readable(model)
            if not model.tree_count_:
                raise ValueError("it has no trees")
            content = _exported(model)
            _Builder(_Features(content)).forest(content)
        return model


def _loss(model: BaseEstimator) -> str:
    return str(model._object._get_loss_function_name())


def _require_readable(model: BaseEstimator) -> None:
    if (loss := _loss(model)) not in _BINARY:
        raise NotExact(f"it has the loss {loss!r}")
    if _has_prose(model):
        raise NotExact("CatBoost's text and embedding features are not read")


def _has_prose(model: BaseEstimator) -> bool:
    """Such a model cannot be exported."""
    return bool(model.get_text_feature_indices() or model.get_embedding_feature_indices())


def _spellings(text: str) -> list[Hashable]:
    """What a cell of a file may have been in training, from the likeliest."""
    flag = [_FLAGS[folded(text)]] if folded(text) in _FLAGS else []
    return [text, f" {text}", folded(text), text.capitalize(), text.upper(), *flag]


def _exported(model: BaseEstimator, pool: Any = None) -> Content:
    with TemporaryDirectory() as folder:
        model.save_model(str(path := Path(folder) / "model.json"), "json", pool=pool)
        content: Content = json.loads(path.read_text("utf-8"))
    return content


@cache
def _hasher() -> BaseEstimator:
    """CatBoost gives the hashes of categories only when it exports a model that reads them."""
    model = catboost.CatBoostClassifier(1, allow_writing_files=False, thread_count=1, verbose=False)
    return model.fit([["a"], ["b"]], [0, 1], cat_features=[0])


def _as_text(category: Hashable) -> str:
    if isinstance(category, Integral | np.bool_):
        return str(int(category))
    if not isinstance(category, str | bytes):
        raise ValueError(f"CatBoost's categories are text or whole numbers, not {category!r}.")
    return category.decode() if isinstance(category, bytes) else category


def _widened(hashes: Sequence[int]) -> Array:
    """Hashes of categories as they enter that of a combination: with the sign of 32 bits."""
    return np.array(hashes, np.int64).astype(np.int32).astype(np.uint64)


def _mixed(parts: Sequence[Array | int]) -> Array:
    """The hashes of combinations, from those of their categories and the outcomes of tests."""
    key = np.zeros(1, np.uint64)
    for part in parts:
        key = _MIXER * (key + _MIXER * np.array(part, np.uint64, ndmin=1))
    return key


class _Test(NamedTuple):
    """Whether a number is above `value`, or a category has the one-hot code `value`."""

    position: int
    value: float


class _Table(NamedTuple):
    """Counts from training, by the sorted hashes of the categories in `columns` and of `tests`."""

    columns: list[int]
    tests: list[_Test]
    keys: Array
    counts: Array  # (n_keys + 1, n_counts), with zeros last for an unknown key
    total: int

    def places(self, hashes: dict[int, Array], outcomes: tuple[int, ...]) -> Array:
        """Each row's place in `counts`, if the tests come out so."""
        keys = _mixed([*(hashes[position] for position in self.columns), *outcomes])
        places = self.keys.searchsorted(keys)
        is_known = np.append(self.keys, np.uint64(_NONE))[places] == keys
        return np.where(is_known, places, -1)

    def hashes_of(self, position: int, known: dict[int, Array]) -> Array | None:
        """Those of one column, given all of the others'. None if that takes too many guesses."""
        choices = [[0] if p == position else known[p] for p in self.columns]
        choices += [[0, 1]] * len(self.tests)
        if prod(map(len, choices)) * len(self.keys) > _MOST_GUESSES:
            return None
        # A key is linear in its parts, and only a right guess leaves a hash of 32 bits.
        rest = _mixed(np.meshgrid(*choices, sparse=True)).ravel()
        power = len(choices) - self.columns.index(position) + 1
        left = (self.keys[:, None] - rest) * np.uint64(pow(int(_UNMIXER), power, 2**64))
        return np.unique(left[left == left.astype(np.int32).astype(np.uint64)])


class _Statistic(NamedTuple):
    """A number that is computed from a table's counts. `values` has one for each of its rows."""

    table: int
    values: Array


class _Features:
    """What an exported model computes from its input columns, which go by their positions.

    `splits` holds, by CatBoost's index, a test or else a statistic's index and border.
    """

    def __init__(self, content: Content) -> None:
        listed = content["features_info"]
        numeric, categorical = (listed.get(f"{k}_features", []) for k in ("float", "categorical"))
        self._floats = {each["feature_index"]: each["flat_feature_index"] for each in numeric}
        self._cats = {each["feature_index"]: each["flat_feature_index"] for each in categorical}
        self.width = len(numeric) + len(categorical)
        self.categorical = {  # with the hashes that have a one-hot code
            each["flat_feature_index"]: each.get("values") or [] for each in categorical
        }
        self.empty_is_high = {
            each["flat_feature_index"]
            for each in numeric
            if each["has_nans"] and each["nan_value_treatment"] == "AsTrue"
        }
        self.splits: list[_Test | tuple[int, float]] = [
            _Test(each["flat_feature_index"], float(np.float32(border)))
            for each in numeric
            for border in each.get("borders") or []
        ]
        for position, hashes in self.categorical.items():
            self.splits += [_Test(position, code) for code in range(len(hashes))]
        stored = content.get("ctr_data") or {}
        self.tables = [self._table(json.loads(name), table) for name, table in stored.items()]
        self.statistics: list[_Statistic] = []
        places = {name: place for place, name in enumerate(stored)}
        for index, ctr in enumerate(listed.get("ctrs", [])):
            table = places[ctr["identifier"]]
            self.statistics.append(_Statistic(table, _statistic(ctr, self.tables[table])))
            self.splits += [(index, float(np.float32(border))) for border in ctr["borders"]]
        options = content["model_info"].get("params", {}).get("cat_feature_params", {})
        limit, counted = options.get("ctr_leaf_count_limit"), options.get("counter_calc_method")
        self._tables_are_whole = limit == _NONE and counted == "SkipTest"
        self._hashes: dict[str, int] = {}

    def hashes(self, categories: Sequence[Hashable]) -> Array:
        """CatBoost's own, of shape (n_categories,)."""
        texts = list(map(_as_text, categories))
        # Of texts that share a hash, an export lists one.
        while new := [[text] for text in set(texts) if text not in self._hashes]:
            pool = catboost.Pool(new, cat_features=[0], thread_count=1)
            found = _exported(_hasher(), pool)["features_info"]["cat_features_hash"]
            self._hashes |= {each["value"]: each["hash"] for each in found}
            if not any(text in self._hashes for (text,) in new):
                raise NotExact(f"CatBoost does not give the hash of the category {new[0][0]!r}")
        return _widened([self._hashes[text] for text in texts])

    def stored_categories(self) -> dict[int, Hashed]:
        """Those that each column's splits and tables tell from an unknown one."""
        stored = {position: _widened(hashes) for position, hashes in self.categorical.items()}
        whole: dict[int, Array] = {}  # a table that is not cut short has all of training's
        doubtful = set()
        for table in sorted(self.tables, key=lambda table: len(table.columns)):
            for position in [p for p in table.columns if p not in whole]:
                is_soluble = set(table.columns) - {position} <= set(whole)
                if not is_soluble or (found := table.hashes_of(position, whole)) is None:
                    doubtful.add(position)
                    continue
                stored[position] = np.union1d(stored[position], found)
                if self._tables_are_whole:
                    whole[position] = stored[position]
        doubtful -= set(whole)
        return {p: Hashed(self.hashes, stored[p], p not in doubtful) for p in stored}

    def _table(self, identifier: Content, stored: Content) -> _Table:
        columns, tests = [], []
        for part in identifier["identifier"]:
            if part["combination_element"] == "float_feature":
                position = self._floats[part["float_feature_index"]]
                tests.append(_Test(position, float(np.float32(part["border"]))))
            elif part["combination_element"] == "cat_feature_value":
                columns.append(self._cats[part["cat_feature_index"]])
            else:
                position = self._cats[part["cat_feature_index"]]
                tests.append(_Test(position, self.categorical[position].index(part["value"])))
        entries = np.array(stored["hash_map"], object).reshape(-1, stored["hash_stride"])
        keys = np.array(list(map(int, entries[:, 0])), np.uint64)
        order = keys.argsort()[: np.count_nonzero(keys != _NONE)]
        counts = np.pad(entries[order, 1:].astype(np.float64), [(0, 1), (0, 0)])
        return _Table(columns, tests, keys[order], counts, stored["counter_denominator"])


def _statistic(ctr: Content, table: _Table) -> Array:
    """Its value for each row of the table's counts. Every step is in float32, as in CatBoost."""
    kind, counts, target = ctr["ctr_type"], table.counts, ctr["target_border_idx"]
    if kind in ("Counter", "FeatureFreq"):
        part, total = counts[:, 0], np.full(len(counts), table.total)
    elif kind in ("BinarizedTargetMeanValue", "FloatTargetMeanValue"):
        part, total = counts.T
    elif kind == "Buckets":
        part, total = counts[:, target], counts.sum(axis=1)
    else:
        part, total = counts[:, min(target + 1, counts.shape[1] - 1) :].sum(1), counts.sum(axis=1)
    keys = "prior_numerator", "prior_denomerator", "shift", "scale"  # CatBoost's spelling
    above, below, shift, scale = (np.float32(ctr[key]) for key in keys)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = (part.astype(np.float32) + above) / (total.astype(np.float32) + below)
    return np.asarray((ratio + shift) * scale)


class _Builder:
    """Writes the trees so that each node reads one number, or categories alone.

    A statistic may combine categories with tests on other columns. Once the path to a node has
    settled those, the node reads a feature in `virtual`: the statistic, given their outcomes.
    """

    def __init__(self, features: _Features) -> None:
        self._features = features
        self.virtual: dict[tuple[int, tuple[int, ...]], int] = {}

    def forest(self, content: Content) -> Forest:
        scale, bias = content["scale_and_bias"]
        trees, size = [], 0
        for root in content.get("trees") or map(_nested, content.get("oblivious_trees") or []):
            nodes: list[list[float]] = []
            self._add(root, {}, nodes)
            if (size := size + len(nodes)) > _MOST_NODES:
                raise NotExact(f"its trees have more than {_MOST_NODES:,} nodes")
            trees.append(self._tree(np.array(nodes)))
        forest = Forest.joined([*trees, self._tree(np.array([[-1, -1, -1, 0, 0.0]]))])
        forest.value[:] *= scale
        forest.value[-1] = sum(bias or [])
        return forest

    def _add(self, node: Content, settled: dict[_Test, int], nodes: list[list[float]]) -> int:
        """Append a subtree as rows of both children, feature, threshold and value."""
        place, features = len(nodes), self._features
        if "split" not in node:
            nodes.append([-1, -1, -1, 0, node["value"]])
            return place
        split, sides = features.splits[node["split"]["split_index"]], [node["left"], node["right"]]
        if not isinstance(split, _Test):
            tests = features.tables[features.statistics[split[0]].table].tests
            if unsettled := [test for test in tests if test not in settled]:
                split, sides = unsettled[0], [node, node]
            else:
                key = split[0], tuple(settled[test] for test in tests)
                split = self.virtual.setdefault(key, features.width + len(self.virtual)), split[1]
        nodes.append([0, 0, *split, 0])
        for side, child in enumerate(sides):
            below = settled | {split: side} if isinstance(split, _Test) else settled
            nodes[place][side] = self._add(child, below, nodes)
        return place

    def _tree(self, nodes: Array) -> Forest:
        children, feature, threshold = nodes[:, :2], nodes[:, 2].astype(int), nodes[:, 3]
        is_one_hot = np.isin(feature, list(self._features.categorical))
        empty_side = np.isin(feature, list(self._features.empty_is_high))
        children[is_one_hot] = children[is_one_hot, ::-1]  # a `Forest` sends those listed left
        codes = {node: threshold[node : node + 1] for node in np.flatnonzero(is_one_hot).tolist()}
        return Forest.tree(children, feature, threshold, empty_side, nodes[:, 4], codes)


def _nested(tree: Content) -> Content:
    """A symmetric tree as a nested one. Split k sets bit k of a leaf's index."""
    level = [{"value": value} for value in tree["leaf_values"]]
    for split in reversed(tree["splits"] or []):
        half = len(level) // 2
        level = [
            {"split": split, "left": left, "right": right}
            for left, right in zip(level[:half], level[half:], strict=True)
        ]
    return level[0]


@dataclass(frozen=True)
class _Encoder:
    """Gives the input columns, with categories as one-hot codes, and then the virtual features."""

    features: _Features
    virtual: list[tuple[int, tuple[int, ...]]]

    def __call__(self, X: Inputs) -> Array:
        features = self.features
        frame = pd.DataFrame(X.to_pandas() if hasattr(X, "to_pandas") else X)
        matrix = np.empty((len(frame), features.width + len(self.virtual)))
        numeric = [p for p in range(features.width) if p not in features.categorical]
        matrix[:, numeric] = frame.iloc[:, numeric].to_numpy(np.float64, na_value=np.nan)
        hashes = {}
        for position, listed in features.categorical.items():
            codes, categories = pd.factorize(frame.iloc[:, position], use_na_sentinel=False)
            hashes[position] = features.hashes(categories.tolist())[codes]
            matrix[:, position] = pd.Index(_widened(listed)).get_indexer(hashes[position])
        places = cache(lambda table, outcomes: features.tables[table].places(hashes, outcomes))
        for feature, (index, outcomes) in enumerate(self.virtual, features.width):
            table, values = features.statistics[index]
            matrix[:, feature] = values[places(table, outcomes)]
        return matrix


register(_Classifier(), "catboost", "CatBoostClassifier")
register(_General(), "catboost", "CatBoost", "CatBoostRegressor", "CatBoostRanker")
