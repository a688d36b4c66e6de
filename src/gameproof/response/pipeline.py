"""Follow the changeable columns through scikit-learn's transformers.

A linear classifier behind them is linear in the raw columns when changeable numbers pass only
through affine steps, and changeable categories only through steps that treat columns separately.
Unchangeable columns may pass through anything.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn import decomposition, impute
from sklearn import preprocessing as prep
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import _safe_indexing

from gameproof.errors import InputError

_SCALERS = (prep.StandardScaler, prep.MinMaxScaler, prep.MaxAbsScaler, prep.RobustScaler)
_IMPUTERS = (impute.SimpleImputer, impute.MissingIndicator)
_PROJECTIONS = (decomposition.PCA, decomposition.TruncatedSVD, decomposition.IncrementalPCA)
_ENCODERS = (prep.OneHotEncoder, prep.OrdinalEncoder, prep.TargetEncoder)
_CURVES = (
    prep.Binarizer,
    prep.KBinsDiscretizer,
    prep.PowerTransformer,
    prep.QuantileTransformer,
    prep.SplineTransformer,
)
# Offered too where an encoder lets unknown categories through, since they may score best.
_MADE_UP = "(made up)"
_ALL = -1  # the position of a trace that holds for every column


class NotLinear(InputError):
    """The model is not linear in the columns that the threat can change."""


@dataclass(frozen=True)
class _Trace:
    """What a transformer's input column owes to a changeable raw column."""

    column: Hashable
    needs_affine: bool
    is_raw: bool = True


def encoded_categories(
    transformers: list[Any], features: pd.Index, is_category: Mapping[Hashable, bool]
) -> dict[Hashable, list[Any]]:
    """The categories that the encoders know for each changeable column.

    Raises `NotLinear` unless the steps keep a linear classifier linear in those columns.
    """
    found: dict[Hashable, list[Any]] = defaultdict(list)
    traces = {
        position: _Trace(name, needs_affine=not is_category[name])
        for position, name in enumerate(features)
        if name in is_category
    }
    for step in transformers:
        traces = _follow(step, traces, found)
    return found


def _follow(
    step: Any, traces: dict[int, _Trace], found: dict[Hashable, list[Any]]
) -> dict[int, _Trace]:
    """The traces of a step's output, by position, given those of its input."""
    if not traces or step == "drop":
        return {}
    if step in (None, "passthrough") or (type(step) is prep.FunctionTransformer and not step.func):
        return traces
    if isinstance(step, FrozenEstimator):
        return _follow(step.estimator, traces, found)
    if isinstance(step, Pipeline):
        for _, inner in step.steps:
            traces = _follow(inner, traces, found)
        return traces
    if isinstance(step, FeatureUnion):
        inner = [t for _, s in step.transformer_list for t in _follow(s, traces, found).values()]
        blend = replace(_strictest(inner or list(traces.values())), is_raw=False)
        return {_ALL: blend}
    if _ALL in traces:
        traces = dict.fromkeys(range(getattr(step, "n_features_in_", 1)), traces[_ALL])
    if isinstance(step, ColumnTransformer):
        return _follow_branches(step, traces, found)
    return _follow_leaf(step, traces, found)


def _follow_branches(
    step: ColumnTransformer, traces: dict[int, _Trace], found: dict[Hashable, list[Any]]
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
            for place, trace in _follow(branch, inner, found).items():
                places = range(span.start, span.stop) if place == _ALL else [span.start + place]
                output |= dict.fromkeys(places, trace)
    return output


def _follow_leaf(
    step: Any, traces: dict[int, _Trace], found: dict[Hashable, list[Any]]
) -> dict[int, _Trace]:
    kind = type(step)  # a subclass may do anything
    strictest = _strictest(list(traces.values()))
    keeps_values = isinstance(step, SelectorMixin) or (
        kind in _IMPUTERS and pd.isna(step.missing_values)
    )
    affine = keeps_values or (kind in _SCALERS + _PROJECTIONS and not getattr(step, "clip", False))
    separate = kind in _SCALERS + _IMPUTERS + _ENCODERS + _CURVES
    if not (affine or (separate and not strictest.needs_affine)):
        raise NotLinear(
            f"Column {strictest.column!r} can change, and {kind.__name__} makes the model "
            "nonlinear in it. Use scalers and imputers on changeable numbers, and price "
            "encoded columns with 'switch'."
        )
    if kind in _ENCODERS:
        for position, trace in traces.items():
            if trace.is_raw:
                known = step.categories_[position]
                names = known[~pd.isna(known)].tolist()
                lenient = getattr(step, "handle_unknown", "") != "error"
                made_up = lenient and all(isinstance(name, str) for name in names)
                found[trace.column] += [*names, _MADE_UP] if made_up else names
    names = _input_names(step)
    position_of = {name: position for position, name in enumerate(names)}
    blend = _Trace(strictest.column, strictest.needs_affine or kind in _PROJECTIONS, is_raw=False)
    output = {}
    for place, name in enumerate(step.get_feature_names_out(names)):
        if name not in position_of or kind in _PROJECTIONS:
            output[place] = blend
        elif (source := traces.get(position_of[name])) is not None:
            still_raw = source.is_raw and (keeps_values or kind in _IMPUTERS)
            output[place] = replace(source, is_raw=still_raw)
    return output


def _strictest(traces: list[_Trace]) -> _Trace:
    return max(traces, key=lambda trace: trace.needs_affine)


def _input_names(step: Any) -> list[str]:
    if hasattr(step, "feature_names_in_"):
        return list(step.feature_names_in_)
    return [f"x{position}" for position in range(step.n_features_in_)]
