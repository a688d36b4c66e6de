"""Follow raw columns through a model's transformers.

A linear classifier behind them is linear in the raw columns when changeable numbers pass only
through affine steps, and changeable categories only through steps that treat columns separately.
Trees need numbers to keep their order, and every column to stay separate. Unchangeable
columns may pass through anything.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import TypeAlias, cast

import pandas as pd
from sklearn.base import BaseEstimator

from gameproof._util.errors import NotExact
from gameproof.models.form import Codes
from gameproof.models.registry import adapter_of, require_known

ALL = -1  # the position of a trace that holds for every column
_MADE_UP = "(made up)"


@dataclass(frozen=True)
class Trace:
    """What a step's input column owes to a raw column. `is_raw` if it still has its values."""

    column: Hashable
    is_number: bool
    is_raw: bool = True


Traces: TypeAlias = dict[int, Trace]  # by position


class StepAdapter:
    """Reads a fitted transformer."""

    takes_texts = False  # a column of them, and not a table

    def follow(self, step: BaseEstimator, traces: Traces, walk: "Walk") -> Traces:
        """The traces of the step's output, given those of its input. Tells `walk` what it meets."""
        raise NotImplementedError


class Walk:
    """Follows the columns in `is_category` from a model's `features` through its steps.

    Attributes
    ----------
    doubt
        Why the steps do not keep the classifier searchable in those columns, if so.
    categories
        Those that any step lists for each raw column, with the empty cells that it knows.
    readers
        The steps that take each column's raw values.
    """

    def __init__(
        self, features: pd.Index, is_category: Mapping[Hashable, bool], for_trees: bool = False
    ) -> None:
        self.for_trees = for_trees
        self.doubt: str | None = None
        self.categories: dict[Hashable, list[Hashable]] = defaultdict(list)
        self.readers: dict[Hashable, list[BaseEstimator]] = defaultdict(list)
        self._features, self._is_category = features, is_category
        self._open: set[Hashable] = set()

    def to_classifier(self, steps: list[BaseEstimator], classifier: BaseEstimator) -> Traces:
        """The traces of the classifier's input."""
        return self._spread(self.through(steps, self._raw(self._features)), classifier)

    def through(self, steps: Iterable[BaseEstimator], traces: Traces) -> Traces:
        for step in steps:
            if not traces or step == "drop":
                return {}
            if step not in (None, "passthrough"):
                traces = self._follow(step, self._spread(traces, step))
        return traces

    def passes(self, step: BaseEstimator, traces: Traces) -> Traces:
        """Record a step that no search can see through."""
        column, name = blend(traces.values()).column, type(step).__name__
        self.doubt = self.doubt or f"column {column!r} can change, and passes through {name}"
        return {ALL: blend(traces.values())}

    def encodes(self, traces: Traces, codes: Codes, takes_unknown: bool) -> None:
        """Record that a step, or the classifier, reads some of its inputs as categories."""
        for position, trace in traces.items():
            if position in codes and trace.is_number:
                self.doubt = self.doubt or (
                    f"it reads {trace.column!r} as categories, but the threat moves it as a number"
                )
            if position in codes and trace.is_raw:
                self.categories[trace.column] += codes[position]
                self._open |= {trace.column} if takes_unknown else set()

    def claims(self, column: Hashable) -> list[Hashable]:
        """The listed categories, and a made-up one if that gets a decision. It may score best."""
        names = [name for name in self.categories[column] if not pd.isna(name)]
        if not names or column not in self._open:
            return names
        if all(isinstance(name, bool) for name in names):
            return [False, True]
        are_numbers = all(isinstance(name, Real) for name in names)
        return [*names, max(cast(list[float], names)) + 1 if are_numbers else _MADE_UP]

    def _follow(self, step: BaseEstimator, traces: Traces) -> Traces:
        if (adapter := adapter_of(step, StepAdapter)) is None:
            return self.passes(step, traces)
        try:
            require_known(step)
        except NotExact as reason:
            self.doubt = self.doubt or str(reason)
        return adapter.follow(step, traces, self)

    def _raw(self, names: Iterable[Hashable]) -> Traces:
        return {
            position: Trace(name, is_number=not self._is_category[name])
            for position, name in enumerate(names)
            if name in self._is_category
        }

    def _spread(self, traces: Traces, reader: BaseEstimator) -> Traces:
        """With a trace for each input of `reader` in place of one for all."""
        if ALL not in traces:
            return traces
        if self.doubt:  # nothing will be proven, but names still tell which categories are whose
            return self._raw(getattr(reader, "feature_names_in_", [])) or traces
        return dict.fromkeys(range(getattr(reader, "n_features_in_", 1)), traces[ALL])


def blend(traces: Iterable[Trace]) -> Trace:
    """The trace of a column that is computed from all of these."""
    return replace(max(traces, key=lambda trace: trace.is_number), is_raw=False)
