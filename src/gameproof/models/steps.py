"""Follow the changeable columns through scikit-learn's transformers.

A linear classifier behind them is linear in the raw columns when changeable numbers pass only
through affine steps, and changeable categories only through steps that treat columns separately.
Trees need numbers to keep their order, and every column to stay separate. Unchangeable
columns may pass through anything.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn import decomposition, impute
from sklearn import preprocessing as prep
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import _safe_indexing

from gameproof.errors import NotExact

_SCALERS = (prep.StandardScaler, prep.MinMaxScaler, prep.MaxAbsScaler, prep.RobustScaler)
_IMPUTERS = (impute.SimpleImputer, impute.MissingIndicator)
_PROJECTIONS = (decomposition.PCA, decomposition.TruncatedSVD, decomposition.IncrementalPCA)
_ENCODERS = (prep.OneHotEncoder, prep.OrdinalEncoder, prep.TargetEncoder)
_MONOTONE = (prep.Binarizer, prep.QuantileTransformer)
_CURVES = (prep.KBinsDiscretizer, prep.PowerTransformer, prep.SplineTransformer)
# Offered too where an encoder lets unknown categories through, since they may score best.
_MADE_UP = "(made up)"
_ALL = -1  # the position of a trace that holds for every column


@dataclass(frozen=True)
class _Trace:
    """What a transformer's input column owes to a changeable raw column."""

    column: Hashable
    is_number: bool
    is_raw: bool = True


@dataclass(frozen=True)
class _Walk:
    found: dict[Hashable, list[Any]]
    for_trees: bool


def encoded_categories(
    transformers: list[Any],
    features: pd.Index,
    is_category: Mapping[Hashable, bool],
    tree_codes: Mapping[int, list[Any]] | None = None,
    takes_unknown: bool = False,
) -> dict[Hashable, list[Any]]:
    """The categories that the encoders know for each changeable column.

    For trees, `tree_codes` lists the categories that they know themselves, by input column.
    Raises `NotExact` unless the steps keep the classifier searchable in the changeable columns.
    """
    walk = _Walk(defaultdict(list), tree_codes is not None)
    traces = {
        position: _Trace(name, is_number=not is_category[name])
        for position, name in enumerate(features)
        if name in is_category
    }
    for step in transformers:
        traces = _follow(step, traces, walk)
    for position, names in (tree_codes or {}).items():
        if (trace := traces.get(position)) is not None and trace.is_number:
            raise NotExact(
                f"it reads {trace.column!r} as categories, but the threat moves it as a number"
            )
        if trace is not None and trace.is_raw:
            walk.found[trace.column] += _offered(names, takes_unknown)
    return walk.found


def _offered(names: list[Any], takes_unknown: bool) -> list[Any]:
    if not takes_unknown or not names or any(isinstance(name, bool) for name in names):
        return names
    if all(isinstance(name, str) for name in names):
        return [*names, _MADE_UP]
    return [*names, max(names) + 1] if all(isinstance(name, Real) for name in names) else names


def _follow(step: Any, traces: dict[int, _Trace], walk: _Walk) -> dict[int, _Trace]:
    """The traces of a step's output, by position, given those of its input."""
    if not traces or step == "drop":
        return {}
    if step in (None, "passthrough") or (type(step) is prep.FunctionTransformer and not step.func):
        return traces
    if isinstance(
        step, CountVectorizer
    ):  # what a text's words can do is checked where they are priced
        return {_ALL: replace(_strictest(list(traces.values())), is_raw=False)}
    if isinstance(step, FrozenEstimator):
        return _follow(step.estimator, traces, walk)
    if isinstance(step, Pipeline):
        for _, inner in step.steps:
            traces = _follow(inner, traces, walk)
        return traces
    if isinstance(step, FeatureUnion):
        inner = [t for _, s in step.transformer_list for t in _follow(s, traces, walk).values()]
        blend = replace(_strictest(inner or list(traces.values())), is_raw=False)
        return {_ALL: blend}
    if _ALL in traces:
        traces = dict.fromkeys(range(getattr(step, "n_features_in_", 1)), traces[_ALL])
    if isinstance(step, ColumnTransformer):
        return _follow_branches(step, traces, walk)
    return _follow_leaf(step, traces, walk)


def _follow_branches(
    step: ColumnTransformer, traces: dict[int, _Trace], walk: _Walk
) -> dict[int, _Trace]:
    positions = pd.DataFrame([range(step.n_features_in_)], columns=_input_names(step))
    output: dict[int, _Trace] = {}
    for name, branch, columns in step.transformers_:
        span = step.output_indices_[name]
        if span.start < span.stop:
            taken = np.ravel(_safe_indexing(positions, columns, axis=1))
            inner = {
                place: traces[source] for place, source in enumerate(taken) if source in traces
            }
            for place, trace in _follow(branch, inner, walk).items():
                places = range(span.start, span.stop) if place == _ALL else [span.start + place]
                output |= dict.fromkeys(places, trace)
    return output


def _follow_leaf(step: Any, traces: dict[int, _Trace], walk: _Walk) -> dict[int, _Trace]:
    kind = type(step)  # a subclass may do anything
    strictest = _strictest(list(traces.values()))
    keeps_values = isinstance(step, SelectorMixin) or (
        kind in _IMPUTERS and pd.isna(step.missing_values)
    )
    affine = kind in _SCALERS + _PROJECTIONS and not getattr(step, "clip", False)
    keeps_form = keeps_values or (kind in _SCALERS + _MONOTONE if walk.for_trees else affine)
    separate = kind in _SCALERS + _IMPUTERS + _ENCODERS + _CURVES + _MONOTONE
    if not (keeps_form or (separate and not strictest.is_number)):
        raise NotExact(
            f"column {strictest.column!r} can change, and passes through {kind.__name__}"
        )
    if kind in _ENCODERS:
        for position, trace in traces.items():
            if trace.is_raw:
                known = step.categories_[position]
                lenient = getattr(step, "handle_unknown", "") != "error"
                walk.found[trace.column] += _offered(known[~pd.isna(known)].tolist(), lenient)
    names = _input_names(step)
    position_of = {name: position for position, name in enumerate(names)}
    blend = _Trace(strictest.column, strictest.is_number or kind in _PROJECTIONS, is_raw=False)
    output = {}
    for place, name in enumerate(step.get_feature_names_out(names)):
        if name not in position_of or kind in _PROJECTIONS:
            output[place] = blend
        elif (source := traces.get(position_of[name])) is not None:
            still_raw = source.is_raw and (keeps_values or kind in _IMPUTERS)
            output[place] = replace(source, is_raw=still_raw)
    return output


def _strictest(traces: list[_Trace]) -> _Trace:
    return max(traces, key=lambda trace: trace.is_number)


def _input_names(step: Any) -> list[str]:
    if hasattr(step, "feature_names_in_"):
        return list(step.feature_names_in_)
    return [f"x{position}" for position in range(step.n_features_in_)]
