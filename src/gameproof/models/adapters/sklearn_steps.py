"""scikit-learn's transformers."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing

from gameproof.models.registry import register
from gameproof.models.steps import ALL, StepAdapter, Traces, Walk, blend


class _Pipeline(StepAdapter):
    def follow(self, step: BaseEstimator, traces: Traces, walk: Walk) -> Traces:
        return walk.through([inner for _, inner in step.steps], traces)


class _Frozen(StepAdapter):
    def follow(self, step: BaseEstimator, traces: Traces, walk: Walk) -> Traces:
        return walk.through([step.estimator], traces)


class _Union(StepAdapter):
    def follow(self, step: BaseEstimator, traces: Traces, walk: Walk) -> Traces:
        branches = [walk.through([branch], traces) for _, branch in step.transformer_list]
        return {ALL: blend([t for branch in branches for t in branch.values()] or traces.values())}


class _Columns(StepAdapter):
    def follow(self, step: BaseEstimator, traces: Traces, walk: Walk) -> Traces:
        positions = pd.DataFrame([range(step.n_features_in_)], columns=_input_names(step))
        output: Traces = {}
        for name, branch, columns in step.transformers_:
            span = step.output_indices_[name]
            if span.start < span.stop:
                taken = enumerate(np.ravel(_safe_indexing(positions, columns, axis=1)))
                inner = {place: traces[source] for place, source in taken if source in traces}
                for place, trace in walk.through([branch], inner).items():
                    places = range(span.start, span.stop) if place == ALL else [span.start + place]
                    output |= dict.fromkeys(places, trace)
        return output


class _Function(StepAdapter):
    def follow(self, step: BaseEstimator, traces: Traces, walk: Walk) -> Traces:
        return traces if step.func is None else walk.passes(step, traces)


class _Vectorizer(StepAdapter):
    """What a text's words can do is checked where they are priced."""

    takes_texts = True

    def follow(self, step: BaseEstimator, traces: Traces, walk: Walk) -> Traces:
        for trace in traces.values():
            walk.readers[trace.column].append(step)
        return {ALL: blend(traces.values())}


@dataclass(frozen=True)
class _Transformer(StepAdapter):
    """A step whose every output comes from one input, unless it `mixes` them."""

    is_affine: bool = False
    is_monotone: bool = False
    keeps_values: bool = False  # of filled cells
    keeps_names: bool = True  # an output named as an input comes from that one
    mixes: bool = False

    def follow(self, step: BaseEstimator, traces: Traces, walk: Walk) -> Traces:
        for trace in traces.values():
            if trace.is_raw:
                walk.readers[trace.column].append(step)
        mixed = blend(traces.values())
        # An imputer that fills some number in place of another bends the column there.
        keeps_form = pd.isna(getattr(step, "missing_values", None)) and (
            self.is_monotone if walk.for_trees else self.is_affine and not getattr(step, "clip", 0)
        )
        if not keeps_form and (mixed.is_number or self.mixes):
            return walk.passes(step, traces)
        if self.mixes or not self.keeps_names:
            return {ALL: replace(mixed, is_number=mixed.is_number or self.mixes)}
        names = _input_names(step)
        position_of = {name: position for position, name in enumerate(names)}
        output = {}
        for place, name in enumerate(step.get_feature_names_out(names)):
            if name not in position_of:
                output[place] = mixed
            elif (source := traces.get(position_of[name])) is not None:
                output[place] = replace(source, is_raw=source.is_raw and self.keeps_values)
        return output


class _Imputer(_Transformer):
    def follow(self, step: BaseEstimator, traces: Traces, walk: Walk) -> Traces:
        if step.missing_values is None:
            walk.encodes(
                traces, {p: [None] for p, trace in traces.items() if not trace.is_number}, False
            )
        return super().follow(step, traces, walk)


class _Encoder(_Transformer):
    def follow(self, step: BaseEstimator, traces: Traces, walk: Walk) -> Traces:
        output = super().follow(step, traces, walk)
        codes = {p: known.tolist() for p, known in enumerate(step.categories_) if p in traces}
        walk.encodes(traces, codes, getattr(step, "handle_unknown", "") != "error")
        return output


def _input_names(step: BaseEstimator) -> list[str]:
    if hasattr(step, "feature_names_in_"):
        return list(step.feature_names_in_)
    return [f"x{position}" for position in range(step.n_features_in_)]


_SCALERS = "StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler"
_SELECTORS = (
    *("GenericUnivariateSelect", "SelectFdr", "SelectFpr", "SelectFwe", "SelectKBest"),
    *("SelectPercentile", "SelectFromModel", "RFE", "RFECV", "SequentialFeatureSelector"),
    "VarianceThreshold",
)
_PROJECTIONS = "PCA", "TruncatedSVD", "IncrementalPCA"
_UNCHANGED = {"is_affine": True, "is_monotone": True, "keeps_values": True}

register(_Pipeline(), "sklearn", "Pipeline")
register(_Frozen(), "sklearn", "FrozenEstimator")
register(_Union(), "sklearn", "FeatureUnion")
register(_Columns(), "sklearn", "ColumnTransformer")
register(_Function(), "sklearn", "FunctionTransformer")
register(_Vectorizer(), "sklearn", "CountVectorizer", "TfidfVectorizer")
register(_Transformer(**_UNCHANGED), "sklearn", *_SELECTORS)
register(_Imputer(**_UNCHANGED), "sklearn", "SimpleImputer", "MissingIndicator")
register(_Transformer(is_affine=True, is_monotone=True), "sklearn", *_SCALERS)
register(_Transformer(is_affine=True, mixes=True), "sklearn", *_PROJECTIONS)
register(_Transformer(is_monotone=True), "sklearn", "Binarizer", "QuantileTransformer")
register(_Transformer(), "sklearn", "PowerTransformer")
register(_Transformer(keeps_names=False), "sklearn", "KBinsDiscretizer", "SplineTransformer")
register(_Encoder(), "sklearn", "OrdinalEncoder", "TargetEncoder")
register(_Encoder(keeps_names=False), "sklearn", "OneHotEncoder")
