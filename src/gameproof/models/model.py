"""A fitted classifier seen as a decision: accept or reject."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from gameproof._util.errors import InputError, NotExact, listing
from gameproof._util.threads import row_blocks
from gameproof.data.edits import respelt
from gameproof.data.labels import favorable_position
from gameproof.data.names import name_index
from gameproof.data.table import Array, Table
from gameproof.data.values import find_value
from gameproof.models.adapter import (
    require_filled_categories,
    require_one_output,
    require_whole_categories,
)
from gameproof.models.boundary import StandIn, lowest_score
from gameproof.models.dummies import DummyEncoder
from gameproof.models.form import Faces, Form, Inputs, Linear, Mean, Score, Trees
from gameproof.models.function import Function, is_function
from gameproof.models.layers import Layers, stored_names
from gameproof.models.network import Network
from gameproof.models.routes import Routes
from gameproof.models.steps import Walk
from gameproof.threat.costs.empty import EmptyCodes, without_codes
from gameproof.threat.threat import Threat

T = TypeVar("T")


class Model:
    """Asks `estimator` about rows with the columns of `table`, in its own words and precision.

    The estimator is `transformers`, then a `classifier`, whose score wrappers may calibrate or
    cut. It reads the columns `features`. Any can be asked, but only some have a `form`.

    The table is grouped by the threat's dummies, and `features` has the groups. Where the
    estimator reads their members, a `DummyEncoder` comes first among the `transformers`.
    """

    def __init__(
        self, estimator: Any, table: Table, threat: Threat, threshold: float | None = None
    ) -> None:
        self.threshold_range = (0.0, 1.0)  # without its ends
        raw = table.select(table.names.drop(list(threat.groups))) if threat.groups else table
        if is_function(estimator):
            rows = raw.select(threat.features(raw))
            estimator = Function(estimator, rows, threat.favorable, threshold is not None)
            self.threshold_range = (-np.inf, np.inf)
        self.layers = Layers(estimator)
        was_wrapped, estimator = self.layers.estimator is not estimator, self.layers.estimator
        self.transformers, self.classifier = self.layers.transformers, self.layers.classifier
        if isinstance(self.classifier, BaseEstimator):
            check_is_fitted(self.classifier)
        self.classes: Any = getattr(
            estimator, "classes_", getattr(self.classifier, "classes_", None)
        )
        if not hasattr(estimator, "predict") or self.classes is None:
            raise InputError(
                f"Expected a fitted classifier with classes_, or a function, not {estimator!r:.60}."
            )
        if was_wrapped and find_value(threat.favorable, self.classes.tolist()) is None:
            raise InputError(
                f"This model knows its classes only as {listing(self.classes.tolist())}. Give the "
                f"labels as it was trained on them, and one of those in place of "
                f"{threat.favorable!r} as favorable."
            )
        if len(self.classes) and np.ndim(self.classes[0]):
            require_one_output(len(self.classes))
        if threshold is not None:
            low, high = self.threshold_range
            if not (isinstance(threshold, Real) and low < threshold < high):
                raise InputError(
                    f"The threshold must lie between {low:g} and {high:g}, not {threshold!r}."
                )
            if not hasattr(estimator, "predict_proba"):
                raise InputError(
                    f"A threshold cuts a probability, and {type(estimator).__name__} gives none. "
                    "Leave the threshold out."
                )
        self.estimator = estimator
        self.threshold: float | None = threshold
        self.is_plain = threshold is None and not self.layers.changes_decision
        self._method = "predict" if threshold is None else "predict_proba"
        self.favors_last = bool(favorable_position(threat.favorable, self.classes))
        self.sign = 1 if self.favors_last else -1
        if _reads_groups(self.layers, threat):
            self.features: pd.Index = self.classifier.features_
        else:
            self.features = _features(self.layers.first_reader, raw, threat)
        if self.layers.takes_texts:  # one column, and the threat may say which
            is_text = self.features.isin(threat.text_columns())
            self.features = self.features[[is_text.argmax()]]
        self._reads = self.features  # what the estimator itself is given
        read = {
            g: members for g, members in threat.groups.items() if self._reads.isin(members).any()
        }
        self._encoder = DummyEncoder(self._reads, read, table) if read else None
        if self._encoder:
            self.features = self._encoder.inputs
            self.transformers = [self._encoder, *self.transformers]
        self._table, self._threat = table, threat
        self._notes: dict[Hashable, Any] = {}
        self._cut: float | None = None
        self.rules: dict[str, list[str]] = {}  # any that come first, as `Rules` takes them

    @cached_property
    def form(self) -> Form:
        """Raises `NotExact` unless the estimator's whole decision is known."""
        if self.layers.doubt:
            raise NotExact(self.layers.doubt)
        if self.transformers and getattr(self.classifier, "empty_codes_", None):
            raise NotExact("its learner reads 'empty' codes in what other steps give it")
        score = self.remember("score", self._read_score)
        if self._cut is not None:  # `cut_at` sets the form, where there is one
            raise NotExact("its threshold is on a score whose parts are not known")
        boundary = self.sign * self._threshold_on(score)
        return Form(
            self.features, self.transformers, score, self.sign, boundary, self._threat.groups
        )

    @cached_property
    def boundary(self) -> float | None:
        """The acceptance score at which the decision changes, if that is known."""
        try:
            return None if isinstance(self.form.score, Faces) else self.form.boundary
        except NotExact:
            return None

    @cached_property
    def empty_codes(self) -> EmptyCodes:
        """By column, the numbers that one of gameproof's learners reads as empty cells."""
        codes = {} if self.transformers else getattr(self.classifier, "empty_codes_", {})
        return {self.features[self.classifier.features_.get_loc(n)]: codes[n] for n in codes}

    @property
    def bare(self) -> "Model":
        """The model without any rules that come before it."""
        return self

    def verdicts(self, table: Table) -> Array:
        """Shape (n_rows,): 1 where a rule accepts, −1 where one rejects, and else 0."""
        return np.zeros(len(table), int)

    @property
    def members(self) -> list[tuple[float, "Model"]]:
        """Those of a `Mean`, with their weights. Each favors the same class as this model."""

        def read(estimator: BaseEstimator) -> Model:
            threat = copy(self._threat)
            threat.favorable = Layers(estimator).classifier.classes_[int(self.favors_last)]
            return Model(estimator, self._table, threat)

        members = self.layers.members
        return self.remember("members", lambda: [(share, read(each)) for share, each in members])

    @property
    def parts(self) -> list["Model"]:
        """The single models that it consists of, without rules."""
        return [part for _, each in self.bare.members for part in each.parts] or [self.bare]

    def chances_at(self, scores: Array) -> Array:
        """The probability of `classes_[1]` at these acceptance scores. Or raises `NotExact`."""
        if isinstance(score := self.form.score, Faces | Routes):
            raise NotExact("it gives no probability")
        wrapped = self.layers.around(StandIn(self.classifier, score.chances))
        ends = (0, 1) if _is_bounded(score) else (-1e9, 1e9)
        return np.asarray(wrapped.predict_proba(np.clip(self.sign * scores, *ends)[:, None])[:, 1])

    def cut_at(self, boundary: float) -> "Model":
        """The same model, accepting from this acceptance score on."""
        has_form, model = self.boundary is not None, copy(self)
        if has_form:
            model.form, model.boundary = replace(self.form, boundary=boundary), boundary
        else:
            vars(model).pop("form", None)
        model._cut, model.is_plain = boundary, False
        return model

    @property
    def has_score(self) -> bool:
        """Whether `acceptance_scores` says more than the decision."""
        methods = ("predict_proba", "decision_function")
        return self.boundary is not None or any(hasattr(self.estimator, m) for m in methods)

    def probability_at(self, boundary: float) -> float | None:
        """The `threshold` that decides as `cut_at(boundary)` does, if there is one."""
        if not hasattr(self.estimator, "predict_proba"):
            return None
        chance = boundary if self.favors_last else 1 - boundary
        try:
            if self.boundary is not None:
                chance = float(self.chances_at(np.array([boundary]))[0])
            # A calibration can be flat, and a probability can round to 0 or 1.
            is_same = 0 < chance < 1 and np.isclose(self.boundary_at(chance), boundary, 0, 1e-6)
        except NotExact:
            return None
        return chance if is_same else None

    def boundary_at(self, probability: float) -> float:
        """The acceptance score at which `classes_[1]` has this probability, or `NotExact`."""
        if self.boundary is None:
            return probability if self.favors_last else 1 - probability
        model = copy(self)
        model.threshold, model._method, model.is_plain = probability, "predict_proba", False
        return self.sign * model._threshold_on(self.form.score)

    def remember(self, question: Hashable, answer: Callable[[], T]) -> T:
        """For what holds of the estimator whichever rows it gets. Callers must not write to it."""
        if question not in self._notes:
            self._notes[question] = answer()
        known: T = self._notes[question]
        return known

    def walk(self, is_category: Mapping[Hashable, bool], with_knots: bool = False) -> Walk:
        """The way of the changeable columns to the score. Raises `NotExact` if it is unknown.

        It may bend only for a caller that searches `with_knots`.
        """
        steps, score = self.form.steps, self.form.score
        if isinstance(score, Mean):
            return Walk.joined([each.walk(is_category, with_knots) for _, each in self.members])

        def walked() -> Walk:
            walk = Walk(self.features, is_category, isinstance(score, Trees), self._sample)
            traces = walk.to_classifier(steps, self.layers.last_reader)
            if isinstance(score, Linear | Trees):
                as_numbers = score.in_order if isinstance(score, Trees) else ()
                coded = {p: t for p, t in traces.items() if not (t.is_number and p in as_numbers)}
                walk.encodes(coded, score.codes, self.layers.adapter.takes_unknown)
            return walk

        walk = self.remember(("walk", *is_category.items()), walked)
        if doubt := walk.doubt or (None if with_knots else walk.not_straight):
            raise NotExact(doubt)
        return walk

    def empty_cells(self, table: Table, name: Hashable) -> list[Hashable]:
        """Which of NaN and None the estimator knows in a categorical column, or is given there.

        scikit-learn's encoders take them for two categories.
        """
        if self.layers.adapter.takes_table:
            return []
        column = table.column(name)
        held = respelt(column[column.isna()], self._spellings.get(name, np.nan)).tolist()
        are_none = {cell is None for cell in filter(pd.isna, held + self.categories.get(name, []))}
        return [None if is_none else np.nan for is_none in sorted(are_none)]

    def accepts(self, table: Table) -> Array:
        if self._cut is not None:
            return self.acceptance_scores(table) >= self._cut
        answers = self.ask_model(self._method, table)
        return np.asarray(self._says_last(answers) == self.favors_last)

    def acceptance_scores(self, table: Table) -> Array:
        """Each row's score as the library computes it, turned so that high means accepted.

        It is that of the `form`. Without a `boundary`, it is the probability of acceptance, or
        else the decision function, or else the decision as 0 or 1.
        """
        if self.boundary is None:
            if hasattr(self.estimator, "predict_proba"):
                chances = self.ask_model("predict_proba", table)[:, 1].astype(float)
                return chances if self.favors_last else 1 - chances
            leanings = self.leanings(table)
            return (self.accepts(table) if leanings is None else leanings).astype(float)
        if isinstance(score := self.form.score, Linear | Network | Routes):
            return self.scores(table)
        chances = self.ask_bare("predict_proba", table).astype(float)
        if not (isinstance(score, Trees) and score.steepness):
            return np.asarray(self.sign * chances[:, 1])
        logs = np.log(np.maximum(chances, np.finfo(float).tiny))
        return np.asarray(self.sign * (logs[:, 1] - logs[:, 0]) / score.steepness)

    def leanings(self, table: Table) -> Array | None:
        """Anything that rises toward acceptance, if the model offers more than its decision."""
        if hasattr(self.estimator, "decision_function"):
            scores = self.ask_model("decision_function", table).reshape(len(table), -1)
            return np.asarray(self.sign * (scores[:, -1] - scores[:, :-1].sum(axis=1)))
        if hasattr(self.estimator, "predict_proba"):
            return self.ask_model("predict_proba", table)[:, int(self.favors_last)]
        return None

    def scores(self, table: Table) -> Array:
        """The bare classifier's decision function, turned so that high means accepted."""
        if hasattr(self.classifier, "decision_function"):
            scores = self.ask_bare("decision_function", table)
        else:
            score = cast(Linear | Network, self.form.score)
            scores = self._ask_once(
                "scores", lambda X: score.scores(Table.of(self.transformed(X))), table
            )
        return self.sign * scores.astype(np.float64, copy=False).ravel()

    def transformed(self, X: Inputs) -> Inputs:
        for step in self.transformers:
            X = step.transform(X)
        return X

    def ask_model(self, method: str, table: Table) -> Array:
        question = getattr(self.estimator, method)
        if encoder := self._encoder:
            return self._ask_once(method, lambda X: question(encoder.transform(X)), table)
        return self._ask_once(method, question, table)

    def ask_bare(self, method: str, table: Table) -> Array:
        """The classifier's own answer, without the wrappers."""
        if self.estimator is self.classifier:
            return self.ask_model(method, table)
        question = getattr(self.classifier, method)
        return self._ask_once(("bare", method), lambda X: question(self.transformed(X)), table)

    def _ask_once(
        self, key: Hashable, question: Callable[[Inputs], ArrayLike], table: Table
    ) -> Array:
        """Answers about the model's own table are kept, so callers must not write to them."""
        if table is not self._table:
            return self.ask(question, table)
        return self.remember(key, lambda: self.ask(question, table))

    def ask(self, question: Callable[[Inputs], ArrayLike], table: Table) -> Array:
        """In blocks of rows, because a pipeline may copy its input several times over."""
        size = len(table) if table.is_sparse else max(256, 2**20 // len(self.features))
        rows = table.select(self.features)
        with rows.naming_bad_cells():
            if len(rows) <= size:
                answers = np.asarray(question(self._input(rows)))
            else:
                blocks = row_blocks(len(rows), size)
                answers = np.concatenate([question(self._input(rows.take(b))) for b in blocks])
        if len(answers) != len(rows):  # a vectorizer takes a frame for the list of its names
            raise InputError(
                f"The model gives {len(answers):,} answers for {len(rows):,} rows. If it takes a "
                "list of texts, put its first steps in a ColumnTransformer that names the column."
            )
        return answers

    def _input(self, rows: Table) -> Inputs:
        """Rows of just the `features`, as the estimator takes them."""
        if self.empty_codes:  # its form knows NaN only
            names = rows.names[self.features.get_indexer(list(self.empty_codes))]
            rows = without_codes(rows, dict(zip(names, self.empty_codes.values(), strict=True)))
        if self.layers.takes_table:
            return rows
        if self.layers.takes_texts:
            return rows.column(rows.names[0])
        if any(p.adapter.hashes_categories and not p.transformers for p in self.layers.parts):
            require_filled_categories(rows.data, self.categories)
            if all(p.adapter.hashes_categories for p in self.layers.parts):
                require_whole_categories(rows.data, self.categories)
        X = (rows.copy() if self.transformers else rows).native()  # some steps write into theirs
        if self._spellings and isinstance(X, pd.DataFrame):
            X = X.copy(deep=False)
            for name, empty in self._spellings.items():
                if rows.column(name).hasnans:
                    X[name] = respelt(rows.column(name), empty)
        return X

    @cached_property
    def categories(self) -> dict[Hashable, list[Hashable]]:
        """What its encoders list for each column of a frame, with the empty cells they know."""
        if not self._table.is_frame:
            return {}
        listed = self.remember("categories", lambda: self.layers.categories(self._reads)[0])
        return {name: known for name, known in listed.items() if name in self.features}

    @cached_property
    def _spellings(self) -> dict[Hashable, object]:
        """What stands for pandas' NA, as in Dask's text, or for an empty number, by column."""
        if not self._table.is_frame:
            return {}
        spellings: dict[Hashable, object] = {
            name: np.nan for name in self.features if self._table.dtype(name).kind in "OU"
        }
        for name, listed in self.categories.items():
            known = list(filter(pd.isna, listed))
            if known and not any(isinstance(cell, float) for cell in known):
                spellings[name] = known[0]
        return spellings

    def _sample(self) -> Inputs:
        return self._input(self._table.take(slice(256)).select(self.features))

    def _read_score(self) -> Score:
        if self.members:
            self._require_mean()
            return Mean()
        adapter = self.layers.adapter
        sample = self.transformed(self._sample()) if adapter.needs_sample else None
        return adapter.score(self.classifier, sample)

    def _require_mean(self) -> None:
        """Each member's probability must rise with its score, and all must give the library's."""
        rows = self._table.take(slice(256))
        chances = np.zeros(len(rows))
        grid = np.sort(np.append(np.sinh(np.linspace(-9, 9, 401)), np.linspace(-1, 1, 401)))
        for weight, member in self.members:
            if weight < 0 or (member.sign * np.diff(member.chances_at(grid)) < -1e-12).any():
                raise NotExact("the probability of one of its members falls as its score rises")
            chances += weight * member.chances_at(member.acceptance_scores(rows))
        if not np.allclose(chances, self.ask_bare("predict_proba", rows)[:, 1], 0, 1e-4):
            raise NotExact("its members, as read, do not give its own predictions")

    def _threshold_on(self, score: Score) -> float:
        """The classifier's score at which the decision changes."""
        if self.is_plain and _is_probability(score):
            return 0.5
        if self.is_plain:
            return score.cutoff if isinstance(score, Trees) else 0.0
        if isinstance(score, Faces | Routes):
            raise NotExact("its rule has several cutoffs, and something else decides on them")
        decide = getattr(self.layers.around(StandIn(self.classifier, score.chances)), self._method)
        return lowest_score(lambda scores: self._says_last(decide(scores)), _is_bounded(score))

    def _says_last(self, answers: Array) -> Array:
        """Which of the model's answers are for the last class."""
        columns = np.asarray(answers).reshape(len(answers), -1)
        # Some give a column per class, but those never add up to more than one.
        if columns.shape[1] > 1 and (columns.dtype.kind in "OU" or columns.sum(1).max() > 1.001):
            require_one_output(columns.shape[1])
        last = columns[:, -1]
        return np.asarray(
            last == self.classes[1] if self.threshold is None else last >= self.threshold
        )


def _is_probability(score: Score) -> bool:
    return isinstance(score, Mean) or (isinstance(score, Trees) and not score.steepness)


def _is_bounded(score: Score) -> bool:
    return _is_probability(score) and not (isinstance(score, Trees) and score.is_unbounded)


@contextmanager
def trying_values(columns: Iterable[Hashable]) -> Iterator[None]:
    """Around a question about values that the threat allows, and that the model may refuse."""
    try:
        yield
    except ValueError as error:
        raise InputError(
            f"The model cannot score a value that the threat allows in {listing(columns)}: "
            f"{str(error).splitlines()[0]:.200}"
        ) from error


def _reads_groups(layers: Layers, threat: Threat) -> bool:
    """Whether the classifier groups dummies itself. It must do so as the threat does."""
    dummies = layers.adapter.dummies(layers.classifier)
    for group, members in dummies.items():
        if layers.transformers or set(members) != set(threat.groups.get(group, ())):
            raise InputError(
                f"The model was trained with {listing(members)} as the dummies of {group!r}. List "
                "them so under the threat's dummies, and put no other step before the model."
            )
    return bool(dummies)


def _features(model: BaseEstimator, table: Table, threat: Threat) -> pd.Index:
    """The columns that the model reads, in its order."""
    if table.has_names and (names := stored_names(model)):
        own = {name: name for name in table.names.tolist()}
        spelt = {name.replace(" ", "_"): name for name in own} | own  # as LightGBM stores them
        names = [spelt.get(name, name) for name in names]
        for name in names:
            table.require(name, "the model reads")
        return name_index(names)
    expected = getattr(model, "n_features_in_", None)
    features = table.names if expected == len(table.names) else threat.features(table)
    if expected is not None and len(features) == expected + 1:
        features = features.drop(threat.gain_columns(table.names), errors="ignore")
    if expected not in (None, len(features)):
        raise InputError(f"The model reads {expected} columns, but the data has {len(features)}.")
    return features
