"""optbinning's `BinningProcess` and `Scorecard`."""

from collections.abc import Hashable
from types import SimpleNamespace

import numpy as np
from sklearn.base import BaseEstimator

from gameproof.models.adapter import ClassifierAdapter, WrapperAdapter
from gameproof.models.form import Inputs
from gameproof.models.registry import register
from gameproof.models.steps import ALL, Shape, StepAdapter, Traces, Walk, blend, turns_at


class _Binning(StepAdapter):
    """Of one variable. A special code has a bin of its own, wherever it lies."""

    def follow(self, step: BaseEstimator, traces: Traces, walk: Walk) -> Traces:
        for trace in traces.values():
            if trace.is_raw:
                walk.readers[trace.column].append(step)
        special = _special_codes(step)
        if step.dtype == "numerical":
            turns = np.append(step.splits, turns_at(special))
            traces = walk.bend(step, traces, lambda _: turns, Shape.CONSTANT)
        else:
            known = [name for names in step.splits for name in np.array(names, object).tolist()]
            # A process gives all its variables the same codes, which text cannot always hold.
            are_texts = {isinstance(name, str) for name in known}
            known += [code for code in special if isinstance(code, str) in are_texts]
            traces = walk.looks_up(step, traces, dict.fromkeys(traces, known), takes_unknown=True)
        return {ALL: blend(traces.values())}


def _special_codes(binning: BaseEstimator) -> list[Hashable]:
    codes = [] if binning.special_codes is None else binning.special_codes
    groups = codes.values() if isinstance(codes, dict) else [codes]
    return [code for group in groups for code in np.array(group, object).ravel().tolist()]


class _Process(StepAdapter):
    """Has one output for each variable that it selected."""

    def follow(self, step: BaseEstimator, traces: Traces, walk: Walk) -> Traces:
        if ALL in traces:
            return walk.passes(step, traces)
        # It takes a frame's columns by name, in whatever order they come.
        names = walk.input_names(traces) or dict(enumerate(step.variable_names))
        positions = {names[position]: position for position in traces}
        output = {}
        for place, name in enumerate(step.get_support(names=True).tolist()):
            if name in positions:
                own = {positions[name]: traces[positions[name]]}
                output[place] = blend(walk.through([step._binned_variables[name]], own).values())
        return output

    def inputs(self, step: BaseEstimator) -> BaseEstimator:
        names = list(step.variable_names)
        return SimpleNamespace(feature_names_in_=names, n_features_in_=len(names))


class ScorecardBinning:
    """A scorecard's binning as a step, with the scorecard's values for special and empty cells."""

    def __init__(self, card: BaseEstimator) -> None:
        self.card = card

    def transform(self, X: Inputs) -> Inputs:
        return self.card._transform(X, None, self.card._metric_special, self.card._metric_missing)


class _ScorecardBinning(StepAdapter):
    def follow(self, step: BaseEstimator, traces: Traces, walk: Walk) -> Traces:
        return walk.through([step.card.binning_process_], traces)

    def inputs(self, step: BaseEstimator) -> BaseEstimator:
        return _Process().inputs(step.card.binning_process_)


class _Scorecard(WrapperAdapter):
    """Its `predict` is that of its estimator. Its points, which may be rounded, decide nothing."""

    def inner(self, wrapper: BaseEstimator) -> BaseEstimator:
        return wrapper.estimator_

    def steps(self, wrapper: BaseEstimator) -> list[BaseEstimator]:
        return [ScorecardBinning(wrapper)]


class _ScorecardFile(ClassifierAdapter):
    def from_file(self, model: BaseEstimator) -> BaseEstimator:
        if hasattr(model.estimator_, "classes_"):
            model.classes_ = model.estimator_.classes_
        return model


register(_Binning(), "optbinning", "OptimalBinning")
register(_Process(), "optbinning", "BinningProcess")
register(_ScorecardBinning(), "gameproof", "ScorecardBinning")
register(_Scorecard(), "optbinning", "Scorecard")
register(_ScorecardFile(), "optbinning", "Scorecard")
