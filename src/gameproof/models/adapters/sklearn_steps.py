"""scikit-learn's transformers."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.interpolate import PPoly
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing

from gameproof.models.registry import register
from gameproof.models.steps import (
    ALL,
    Shape,
    StepAdapter,
    Traces,
    Walk,
    blend,
    in_either_precision,
)

_TAIL = 1e-7  # within which `QuantileTransformer` cuts off the normal distribution
# NumPy's functions of one number, with their turns, which include the ends of their domains.
_FUNCTIONS: dict[object, tuple[Shape, list[float]]] = {
    **dict.fromkeys([np.log, np.log2, np.log10, np.sqrt, np.cbrt], (Shape.CURVED, [0])),
    **dict.fromkeys([np.square, np.tanh, np.arctan, np.sinh, np.arcsinh], (Shape.CURVED, [0])),
    **dict.fromkeys([np.exp, np.exp2, np.expm1], (Shape.CURVED, [])),
    **dict.fromkeys([np.abs, np.fabs], (Shape.AFFINE, [0])),
    np.log1p: (Shape.CURVED, [-1]),
    np.negative: (Shape.AFFINE, []),
    np.sign: (Shape.CONSTANT, [0]),
}


class _Pipeline(StepAdapter):
    def firsts(self, step: BaseEstimator) -> list[BaseEstimator]:
        return [step.steps[0][1]]

    def follow(self, step: BaseEstimator, traces: Traces, walk: Walk) -> Traces:
        return walk.through([inner for _, inner in step.steps], traces)


class _Frozen(StepAdapter):
    def firsts(self, step: BaseEstimator) -> list[BaseEstimator]:
        return [step.estimator]

    def follow(self, step: BaseEstimator, traces: Traces, walk: Walk) -> Traces:
        return walk.through([step.estimator], traces)


class _Union(StepAdapter):
    def firsts(self, step: BaseEstimator) -> list[BaseEstimator]:
        return [branch for _, branch in step.transformer_list]

    def follow(self, step: BaseEstimator, traces: Traces, walk: Walk) -> Traces:
        bends = len(walk.bends)
        branches = [walk.through([branch], traces) for _, branch in step.transformer_list]
        if len(walk.bends) > bends and _works_in_place(step):
            return walk.passes(step, traces)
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
                select = partial(_safe_indexing, indices=columns, axis=1)
                is_weighted = name in (step.transformer_weights or {})
                for place, trace in walk.through([branch], inner, (select,)).items():
                    places = range(span.start, span.stop) if place == ALL else [span.start + place]
                    output |= dict.fromkeys(places, blend([trace]) if is_weighted else trace)
        return output


class _Function(StepAdapter):
    def follow(self, step: BaseEstimator, traces: Traces, walk: Walk) -> Traces:
        if step.func is None:
            return traces
        if (known := self._read(step.func, step.kw_args or {})) is None:
            return walk.passes(step, traces)
        bent = walk.bend(step, traces, lambda _: known[1], known[0])
        return {position: replace(trace, is_raw=False) for position, trace in bent.items()}

    def _read(
        self, function: object, arguments: dict[str, object]
    ) -> tuple[Shape, ArrayLike] | None:
        """Its shape and turns, if it is one of NumPy's own."""
        if isinstance(function, np.ufunc) and not arguments:
            return _FUNCTIONS.get(function)
        if function is np.clip and arguments.keys() <= {"a_min", "a_max", "min", "max"}:
            ends = [np.asarray(end, float) for end in arguments.values() if end is not None]
            if all(end.ndim <= 1 for end in ends):  # or else they differ by row
                return Shape.AFFINE, np.hstack([[], *ends])
        return None


class _Vectorizer(StepAdapter):
    """What a text's words can do is checked where they are priced."""

    takes_texts = True

    def follow(self, step: BaseEstimator, traces: Traces, walk: Walk) -> Traces:
        for trace in traces.values():
            walk.readers[trace.column].append(step)
        return {ALL: replace(blend(traces.values()), is_mixed=True)}


@dataclass(frozen=True)
class Columnwise(StepAdapter):
    """A step whose every output comes from one input. It is affine unless `bent` says more."""

    keeps_values: bool = False  # of filled cells
    keeps_names: bool = True  # an output named as an input comes from that one

    def bent(self, step: BaseEstimator, traces: Traces, walk: Walk) -> Traces:
        """The traces of the inputs, after telling `walk` how the step bends them."""
        return traces

    def follow(self, step: BaseEstimator, traces: Traces, walk: Walk) -> Traces:
        for trace in traces.values():
            if trace.is_raw:
                walk.readers[trace.column].append(step)
        traces = self.bent(step, traces, walk)
        mixed = blend(traces.values())
        if not self.keeps_names or ALL in traces:
            return {ALL: mixed}
        names = _input_names(step)
        position_of = {name: position for position, name in enumerate(names)}
        output = {}
        for place, name in enumerate(step.get_feature_names_out(names)):
            if name not in position_of:
                output[place] = mixed
            elif (source := traces.get(position_of[name])) is not None:
                output[place] = replace(source, is_raw=source.is_raw and self.keeps_values)
        return output


class _Projection(Columnwise):
    def bent(self, step: BaseEstimator, traces: Traces, walk: Walk) -> Traces:
        mixed = blend(traces.values())
        if walk.for_trees or mixed.shape > Shape.AFFINE:  # a sum of curves need not be monotone
            return walk.passes(step, traces)
        return {ALL: replace(mixed, is_number=True, is_mixed=True)}


class _Scaler(Columnwise):
    def bent(self, step: BaseEstimator, traces: Traces, walk: Walk) -> Traces:
        if not getattr(step, "clip", False):
            return traces
        if hasattr(step, "feature_range"):
            ends = np.subtract.outer(step.feature_range, step.min_) / step.scale_
        else:
            ends = np.outer([-1, 1], step.scale_)
        return walk.bend(step, traces, lambda p: ends[:, p], Shape.AFFINE, keeps_order=True)


class _WordWeights(StepAdapter):
    weighs_words = True

    def follow(self, step: BaseEstimator, traces: Traces, walk: Walk) -> Traces:
        return walk.passes(step, traces)


class _Binarizer(Columnwise):
    weighs_words = True

    def bent(self, step: BaseEstimator, traces: Traces, walk: Walk) -> Traces:
        turns = in_either_precision(step.threshold)
        return walk.bend(step, traces, lambda _: turns, Shape.CONSTANT, keeps_order=True)


class _Bins(Columnwise):
    def bent(self, step: BaseEstimator, traces: Traces, walk: Walk) -> Traces:
        compared = in_either_precision if step.dtype == np.float32 else np.asarray
        return walk.bend(step, traces, lambda p: compared(step.bin_edges_[p][1:-1]), Shape.CONSTANT)


class _Power(Columnwise):
    def bent(self, step: BaseEstimator, traces: Traces, walk: Walk) -> Traces:
        return walk.bend(step, traces, lambda _: [0], Shape.CURVED)


class _Quantiles(Columnwise):
    def bent(self, step: BaseEstimator, traces: Traces, walk: Walk) -> Traces:
        is_normal = step.output_distribution == "normal"

        def turns(position: int) -> ArrayLike:
            quantiles = step.quantiles_[:, position]
            bends = np.interp([_TAIL, 0.5, 1 - _TAIL], step.references_, quantiles)
            tails = in_either_precision([quantiles[0] + _TAIL, quantiles[-1] - _TAIL])
            # It leaves the zeros of a sparse matrix alone.
            return np.hstack([0, quantiles, *([bends, tails] if is_normal else [])])

        shape = Shape.CURVED if is_normal else Shape.AFFINE
        return walk.bend(step, traces, turns, shape, keeps_order=True)


class _Splines(Columnwise):
    def bent(self, step: BaseEstimator, traces: Traces, walk: Walk) -> Traces:
        if step.extrapolation == "periodic" and blend(traces.values()).is_number:
            return walk.passes(step, traces)

        def turns(position: int) -> ArrayLike:
            """The knots, and where a basis function has an extremum or an inflection."""
            knots, weights, degree = step.bsplines_[position].tck
            basis = [PPoly.from_spline((knots, own, degree)) for own in weights.T]
            roots = [each.derivative(order).roots() for each in basis for order in (1, 2)]
            return np.hstack([knots, *roots])

        return walk.bend(step, traces, turns, Shape(min(step.degree, Shape.CURVED)))


class _Imputer(Columnwise):
    def bent(self, step: BaseEstimator, traces: Traces, walk: Walk) -> Traces:
        if step.missing_values is None:
            walk.encodes(
                traces, {p: [None] for p, trace in traces.items() if not trace.is_number}, False
            )
        if pd.isna(step.missing_values) or isinstance(step.missing_values, str):
            return traces
        return walk.bend(
            step, traces, lambda _: in_either_precision(step.missing_values), Shape.AFFINE
        )


class _Encoder(Columnwise):
    def bent(self, step: BaseEstimator, traces: Traces, walk: Walk) -> Traces:
        codes = {p: known.tolist() for p, known in enumerate(step.categories_) if p in traces}
        return walk.looks_up(step, traces, codes, getattr(step, "handle_unknown", "") != "error")


def _works_in_place(union: BaseEstimator) -> bool:
    """Whether a branch may write into the input of the next, and so move its turns."""
    return any(key.endswith("__copy") and not value for key, value in union.get_params().items())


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

register(_Pipeline(), "sklearn", "Pipeline")
register(_Frozen(), "sklearn", "FrozenEstimator")
register(_Union(), "sklearn", "FeatureUnion")
register(_Columns(), "sklearn", "ColumnTransformer")
register(_Function(), "sklearn", "FunctionTransformer")
register(_Vectorizer(), "sklearn", "CountVectorizer", "TfidfVectorizer")
register(Columnwise(keeps_values=True), "sklearn", *_SELECTORS)
register(_Imputer(keeps_values=True), "sklearn", "SimpleImputer", "MissingIndicator")
register(_Scaler(), "sklearn", *_SCALERS)
register(_Projection(), "sklearn", *_PROJECTIONS)
register(_WordWeights(), "sklearn", "TfidfTransformer")
register(_Binarizer(), "sklearn", "Binarizer")
register(_Quantiles(), "sklearn", "QuantileTransformer")
register(_Power(), "sklearn", "PowerTransformer")
register(_Bins(keeps_names=False), "sklearn", "KBinsDiscretizer")
register(_Splines(keeps_names=False), "sklearn", "SplineTransformer")
register(_Encoder(), "sklearn", "OrdinalEncoder", "TargetEncoder")
register(_Encoder(keeps_names=False), "sklearn", "OneHotEncoder")
