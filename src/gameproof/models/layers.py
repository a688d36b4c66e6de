"""Take a fitted estimator apart into its wrappers, its transformers and the classifier inside."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any

import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline

from gameproof._util.errors import NotExact
from gameproof.models.adapter import ClassifierAdapter, WrapperAdapter
from gameproof.models.registry import adapter_of, require_known
from gameproof.models.steps import StepAdapter, Walk

_MADE_UP_NAMES = "Column_{}", "feature_{:04}"


class Layers:
    """Sees through subclasses too, which take the same rows. `doubt` says if they may differ."""

    def __init__(self, estimator: Any) -> None:
        self.transformers: list[BaseEstimator] = []
        self._wrappers: list[tuple[BaseEstimator, WrapperAdapter]] = []  # from the outermost
        self.estimator = layer = estimator = as_classifier(estimator)
        while (wrapper := adapter_of(layer, WrapperAdapter)) and wrapper.inner(layer) is not None:
            self._wrappers.append((layer, wrapper))
            self.transformers += wrapper.steps(layer)
            layer = wrapper.inner(layer)
        self.classifier = layer
        self.adapter = adapter_of(layer, ClassifierAdapter) or ClassifierAdapter()
        self.changes_decision = any(wrapper.changes_decision for _, wrapper in self._wrappers)
        self.last_reader = self.adapter.inputs(layer)  # which says what the classifier takes
        first = [*self.transformers, self.last_reader][0]
        knows = hasattr(estimator, "n_features_in_") or hasattr(estimator, "feature_names_in_")
        knows &= bool(self.transformers) or first is layer  # a wrapper asks the classifier itself
        step = adapter_of(first, StepAdapter) or StepAdapter()
        self.first_reader = estimator if knows else step.inputs(first)  # says what columns it takes
        self._first = first
        self.takes_table = self.adapter.takes_table and layer is estimator and not self.doubt

    @cached_property
    def doubt(self) -> str | None:
        """Why the wrappers or the classifier may decide otherwise than their adapters say."""
        try:
            for wrapper, _ in self._wrappers:
                require_known(wrapper)
            if type(self.adapter) is not ClassifierAdapter:  # which has its own words for that
                require_known(self.classifier)
        except NotExact as reason:
            return str(reason)
        return None

    @cached_property
    def members(self) -> list[tuple[float, BaseEstimator]]:
        """Those of a classifier that is a mean of models, each behind the transformers."""
        members = self.adapter.members(self.classifier)
        if not self.transformers:
            return members
        return [(weight, make_pipeline(*self.transformers, each)) for weight, each in members]

    @cached_property
    def parts(self) -> list["Layers"]:
        """The single models that it consists of."""
        return [part for _, each in self.members for part in Layers(each).parts] or [self]

    @cached_property
    def takes_texts(self) -> bool:
        """Whether it takes a column of them, and not a table."""
        return any(_takes_texts(part._first) for part in self.parts)

    def around(self, stand_in: BaseEstimator) -> BaseEstimator:
        """The wrappers' own logic, with `stand_in` in place of the transformers and classifier."""
        for wrapper, adapter in reversed(self._wrappers):
            stand_in = adapter.around(wrapper, stand_in)
        return stand_in

    def categories(
        self, features: pd.Index, values: Callable[[Hashable], list[Hashable]] | None = None
    ) -> tuple[dict[Hashable, list[Hashable]], list[Hashable]]:
        """What the estimator lists for each raw column, and which need the type 'category'.

        The lists include the empty cells that it knows. `values` gives those that a table holds
        in a column. Without it the table is taken to have its types, and none is asked for.
        """
        walks, typed = zip(*(part._walked(features, values) for part in self.parts), strict=True)
        listed = Walk.joined(list(walks)).categories
        needed = list(dict.fromkeys(name for names in typed for name in names))
        return {name: list(dict.fromkeys(known)) for name, known in listed.items()}, needed

    def _walked(
        self, features: pd.Index, values: Callable[[Hashable], list[Hashable]] | None
    ) -> tuple[Walk, list[Hashable]]:
        walk = Walk(features, dict.fromkeys(features, True))
        traces = walk.to_classifier(self.transformers, self.last_reader)
        typed = []
        if values or not self.adapter.needs_category_dtype:
            raw = {position: trace.column for position, trace in traces.items() if trace.is_raw}
            codes = self.adapter.categories(
                self.classifier, lambda p: values(raw[p]) if values and p in raw else []
            )
            walk.encodes(traces, codes, self.adapter.takes_unknown)
            typed = [raw[p] for p in codes if p in raw and self.adapter.needs_category_dtype]
        return walk, typed


def _takes_texts(step: BaseEstimator) -> bool:
    adapter = adapter_of(step, StepAdapter) or StepAdapter()
    return adapter.takes_texts or any(map(_takes_texts, adapter.firsts(step)))


def as_classifier(model: object) -> BaseEstimator:
    """Any library's model with the methods of a scikit-learn classifier, if its adapter can."""
    return (adapter_of(model, ClassifierAdapter) or ClassifierAdapter()).as_classifier(model)


def stored_names(model: BaseEstimator) -> list[str]:
    """The names of its columns in training. LightGBM and interpret make some up if it had none."""
    names = list(getattr(model, "feature_names_in_", []))
    made_up = ([form.format(k) for k in range(len(names))] for form in _MADE_UP_NAMES)
    return [] if names in made_up else names
