"""Follow raw columns through a model's transformers.

A linear classifier behind them is linear in the raw columns when changeable numbers pass only
through affine steps, and changeable categories only through steps that treat columns separately.
Trees need numbers to keep their order, and every column to stay separate. Unchangeable
columns may pass through anything.

A step that *bends* each input on its own says where: at its *turns*. Between them each output is
monotone and has a `Shape`. `search/knots.py` pulls the turns back to values of the raw columns.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from numbers import Real
from typing import NamedTuple, TypeAlias, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from gameproof._util.errors import NotExact
from gameproof.data.table import Array
from gameproof.models.form import Codes, Inputs
from gameproof.models.registry import adapter_of, require_known

ALL = -1  # the position of a trace that holds for every column
_MADE_UP = "(made up)"


class Shape(IntEnum):
    """What is known of a monotone function between two turns, from the most to the least."""

    CONSTANT = 0
    AFFINE = 1
    CURVED = 2  # convex or concave
    MONOTONE = 3

    def then(self, outer: "Shape") -> "Shape":
        """That of a function of this one."""
        if Shape.CONSTANT in (self, outer):
            return Shape.CONSTANT
        return Shape.MONOTONE if min(self, outer) >= Shape.CURVED else max(self, outer)


@dataclass(frozen=True)
class Trace:
    """What a step's input column owes to a raw column. `is_raw` if it still has its values.

    It may come from one of the `others` in place of that column, or from many if it `is_mixed`.
    Between the turns so far it has a `shape` in each raw number.
    """

    column: Hashable
    is_number: bool
    is_raw: bool = True
    others: frozenset[Hashable] = frozenset()
    is_mixed: bool = False
    shape: Shape = Shape.AFFINE

    @property
    def sources(self) -> frozenset[Hashable]:
        return self.others | {self.column}


Traces: TypeAlias = dict[int, Trace]  # by position
Feed: TypeAlias = tuple[Callable[[Inputs], Inputs], ...]  # in turn, from the model's own input


class Bend(NamedTuple):
    """A step's sorted `turns` in each input that has a trace, and the `feed` that gives those."""

    feed: Feed
    traces: Traces
    turns: dict[int, Array]


class StepAdapter:
    """Reads a fitted transformer."""

    takes_texts = False  # a column of them, and not a table
    weighs_words = False  # right after a step that takes texts, it is a part of reading them

    def firsts(self, step: BaseEstimator) -> list[BaseEstimator]:
        """The steps inside it that get its whole input."""
        return []

    def follow(self, step: BaseEstimator, traces: Traces, walk: "Walk") -> Traces:
        """The traces of the step's output, given those of its input. Tells `walk` what it meets."""
        raise NotImplementedError

    def inputs(self, step: BaseEstimator) -> BaseEstimator:
        """What has scikit-learn's attributes for the number and the names of its columns."""
        return step


class Walk:
    """Follows the columns in `is_category` from a model's `features` through its steps.

    `sample` gives some rows as the model takes them. A proof needs it.

    Attributes
    ----------
    doubt
        Why the steps do not keep the classifier searchable in those columns, if so.
    categories
        Those that any step lists for each raw column, with the empty cells that it knows.
    readers
        The steps that take each column's raw values, or weigh the counts of its words.
    inputs
        The traces of the classifier's input.
    bends
        Those of the changeable numbers, each after all that feed it.
    shapes
        For each column in a bend, the least that holds of the classifier's inputs between knots.
    not_straight
        Why a search that knows nothing of knots would be wrong, if so.
    """

    def __init__(
        self,
        features: pd.Index,
        is_category: Mapping[Hashable, bool],
        for_trees: bool = False,
        sample: Callable[[], Inputs] | None = None,
    ) -> None:
        self.for_trees, self._sample = for_trees, sample
        self.doubt: str | None = None
        self.categories: dict[Hashable, list[Hashable]] = defaultdict(list)
        self.readers: dict[Hashable, list[BaseEstimator]] = defaultdict(list)
        self.inputs: Traces = {}
        self.bends: list[Bend] = []
        self.shapes: dict[Hashable, Shape] = {}
        self.not_straight: str | None = None
        self._feed: Feed = ()
        self._features, self.is_category = features, is_category
        self._open: set[Hashable] = set()

    @classmethod
    def joined(cls, walks: list["Walk"]) -> "Walk":
        """Just the categories of several models that all get the same rows."""
        joined = cls(walks[0]._features, walks[0].is_category)
        for walk in walks:
            for column, known in walk.categories.items():
                joined.categories[column] += known
        for column in joined.categories:
            if all(each.takes_unknown(column) for each in walks if each.categories.get(column)):
                joined._open.add(column)
        return joined

    def takes_unknown(self, column: Hashable) -> bool:
        return column in self._open

    def add_categories(self, column: Hashable, known: Iterable[Hashable], is_open: bool) -> None:
        """If it `is_open`, any other category gets a decision too."""
        self.categories[column] += known
        self._open |= {column} if is_open else set()

    def to_classifier(self, steps: list[BaseEstimator], classifier: BaseEstimator) -> Traces:
        """The traces of the classifier's input."""
        traces = self._spread(self.through(steps, self._raw(self._features)), classifier)
        self.inputs = traces
        for trace in set(traces.values()):
            for column in trace.sources & self.shapes.keys():
                self.shapes[column] = max(self.shapes[column], trace.shape)
        return traces

    def through(self, steps: Iterable[BaseEstimator], traces: Traces, select: Feed = ()) -> Traces:
        """The traces after these steps. `select` takes their input from that of the caller."""
        outer = self._feed
        self._feed += select
        after_texts = False
        for step in steps:
            if not traces or step == "drop":
                traces = {}
            elif step not in (None, "passthrough"):
                traces = self._follow(step, traces, after_texts)
                after_texts = (adapter_of(step, StepAdapter) or StepAdapter()).takes_texts
                self._feed += (step.transform,)
        self._feed = outer
        return traces

    def bend(
        self,
        step: BaseEstimator,
        traces: Traces,
        turns: Callable[[int], ArrayLike],
        shape: Shape,
        keeps_order: bool = False,
    ) -> Traces:
        """Record a step whose every output is a function of one input. Gives those their new shape.

        `turns` gives the values of the input at a position between which its outputs are monotone
        and of this `shape`. At a turn itself they may be anything. `keeps_order` if they are
        monotone over all numbers, which is all that trees need.
        """
        numbers = {position: trace for position, trace in traces.items() if trace.is_number}
        if ALL in numbers or any(trace.is_mixed for trace in numbers.values()):
            return self.passes(step, traces)
        if numbers:
            values = {
                position: np.unique(np.asarray(turns(position), float)) for position in numbers
            }
            finite = {position: own[np.isfinite(own)] for position, own in values.items()}
            self.bends.append(Bend(self._feed, numbers, finite))
            for column in frozenset().union(*(trace.sources for trace in numbers.values())):
                if not self.is_category[column]:
                    self.shapes[column] = Shape.CONSTANT  # until the classifier's inputs are known
            if not (keeps_order and self.for_trees):
                self.not_straight = self.not_straight or _passing(step, numbers)
        return traces | {p: replace(t, shape=t.shape.then(shape)) for p, t in numbers.items()}

    def looks_up(
        self, step: BaseEstimator, traces: Traces, codes: Codes, takes_unknown: bool
    ) -> Traces:
        """Record a step that reads the inputs in `codes` as categories. Gives the inputs' traces.

        A number is then an unknown category, except on a known one.
        """
        numbers = {p: trace for p, trace in traces.items() if trace.is_number and p in codes}
        self.encodes({p: traces[p] for p in traces.keys() - numbers.keys()}, codes, takes_unknown)
        sliding = {p for p, trace in numbers.items() if trace.shape > Shape.CONSTANT}
        if ALL in traces or (sliding and not takes_unknown):
            return self.passes(step, traces)

        def turns(position: int) -> ArrayLike:
            return turns_at(codes[position] if position in sliding else [])

        return traces | self.bend(step, numbers, turns, Shape.CONSTANT)

    def input_names(self, traces: Traces) -> dict[int, Hashable] | None:
        """What the current step's frame calls the traced inputs. None if it gets an array."""
        if self._sample is None:  # a guess is enough to list categories
            return {position: trace.column for position, trace in traces.items()}
        X = self._sample()
        for function in self._feed:
            X = function(X)
        return {p: X.columns[p] for p in traces} if isinstance(X, pd.DataFrame) else None

    def passes(self, step: BaseEstimator, traces: Traces) -> Traces:
        """Record a step that no search can see through."""
        self.doubt = self.doubt or _passing(step, traces)
        return {ALL: blend(traces.values())}

    def encodes(self, traces: Traces, codes: Codes, takes_unknown: bool) -> None:
        """Record that a step, or the classifier, reads some of its inputs as categories."""
        for position, trace in traces.items():
            if position in codes and trace.is_number:
                self.doubt = self.doubt or (
                    f"it reads {trace.column!r} as categories, but the threat moves it as a number"
                )
            if position in codes and trace.is_raw:
                self.add_categories(trace.column, codes[position], takes_unknown)

    def claims(self, column: Hashable, others: Iterable[Hashable] = ()) -> list[Hashable]:
        """The listed categories and `others`, and a made-up one if that gets a decision.

        It may score best.
        """
        listed = dict.fromkeys([*self.categories[column], *others])
        names = [name for name in listed if not pd.isna(name)]
        if not names or column not in self._open:
            return names
        if all(isinstance(name, bool) for name in names):
            return [False, True]
        are_numbers = all(isinstance(name, Real) for name in names)
        return [*names, max(cast(list[float], names)) + 1 if are_numbers else _MADE_UP]

    def _follow(self, step: BaseEstimator, traces: Traces, after_texts: bool) -> Traces:
        if (adapter := adapter_of(step, StepAdapter)) is None:
            return self.passes(step, traces)
        try:
            require_known(step)
        except NotExact as reason:
            self.doubt = self.doubt or str(reason)
        if after_texts and adapter.weighs_words:
            self.readers[traces[ALL].column].append(step)
            return traces
        return adapter.follow(step, self._spread(traces, step), self)

    def _raw(self, names: Iterable[Hashable]) -> Traces:
        return {
            position: Trace(name, is_number=not self.is_category[name])
            for position, name in enumerate(names)
            if name in self.is_category
        }

    def _spread(self, traces: Traces, reader: BaseEstimator) -> Traces:
        """With a trace for each input of `reader` in place of one for all."""
        if ALL not in traces:
            return traces
        if self.doubt:  # nothing will be proven, but names still tell which categories are whose
            return self._raw(getattr(reader, "feature_names_in_", [])) or traces
        width = getattr(reader, "n_features_in_", None)
        return traces if width is None else dict.fromkeys(range(width), traces[ALL])


def blend(traces: Iterable[Trace]) -> Trace:
    """The trace of a column that is computed from any one of these."""
    distinct = list(dict.fromkeys(traces))
    return replace(
        max(distinct, key=lambda trace: trace.is_number),
        is_raw=False,
        others=frozenset().union(*(trace.sources for trace in distinct)),
        is_mixed=any(trace.is_mixed for trace in distinct),
        shape=max((trace.shape for trace in distinct if trace.is_number), default=Shape.CONSTANT),
    )


def in_either_precision(turns: ArrayLike) -> Array:
    """The turns of a step that may round its input, or these values, to float32 to compare them."""
    near = np.ravel(turns).astype(np.float32)
    sides = [np.nextafter(near, np.float32(way)).astype(float) for way in (-np.inf, np.inf)]
    return np.concatenate([np.ravel(turns), near, *((near + side) / 2 for side in sides)])


def turns_at(values: Iterable[object]) -> Array:
    """The turns of a step that picks out the numbers among these values."""
    return in_either_precision([float(value) for value in values if isinstance(value, Real)])


def _passing(step: BaseEstimator, traces: Traces) -> str:
    column = blend(traces.values()).column
    return f"column {column!r} can change, and passes through {type(step).__name__}"
