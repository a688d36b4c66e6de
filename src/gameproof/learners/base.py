"""The estimator contract that all learners share."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from copy import copy, deepcopy
from inspect import signature
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from gameproof._util.errors import InputError, quoted, suggestion
from gameproof._util.schema import Content, Schema, validated
from gameproof._util.threads import serial_blas
from gameproof.data.dataset import Dataset
from gameproof.data.dummies import Dummies, grouped, in_members, is_grouped
from gameproof.data.edits import Edit
from gameproof.data.inputs import map_rows
from gameproof.data.labels import favorable_position
from gameproof.data.table import Array, Table
from gameproof.learners.hashing import fingerprint
from gameproof.learners.one_row import (
    NeedsTable,
    Row,
    RowScorer,
    as_frame,
    as_row,
    prepared,
    selected,
)
from gameproof.learners.state import SharedState, from_plain, require_distinct, to_plain
from gameproof.learners.unfamiliar import warn_of_damage
from gameproof.models.form import Form, Score
from gameproof.threat.constraints import constraints_in
from gameproof.threat.costs import Cost, FeatureCost
from gameproof.threat.costs.column import ColumnPrice
from gameproof.threat.costs.empty import without_codes
from gameproof.threat.datasets import dataset_of, left_out_columns
from gameproof.threat.followers.relations import Relation
from gameproof.threat.followers.survey import Survey, followers_in, require_fixed_stakes
from gameproof.threat.threat import Threat, checked

# By the name that the command line and the model file use. Learners enter as they are defined.
LEARNERS: dict[str, type["StrategicClassifier"]] = {}


class _OneRow(NamedTuple):
    """What `decide_one` would otherwise work out on each call."""

    scorer: RowScorer | None
    dummies: Dummies
    labels: list[object]  # of a rejected and of an accepted row


class StrategicClassifier(ClassifierMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """A binary classifier that is trained for a threat.

    A subclass trains in `_fit`, and describes the result in `score_form`, from which it predicts
    and is audited. `_get_fitted` and `_set_fitted` give and take that result for a model file.
    """

    usable_costs: ClassVar[tuple[type[Cost], ...]]
    reads_text: ClassVar[bool] = False
    _parameters: ClassVar[type[Schema]] = Schema  # what the parameters may hold
    threat: Threat
    _fingerprint: tuple[int, int] | None = None  # of the training rows

    def __init_subclass__(cls, name: str | None = None, **options: object) -> None:
        super().__init_subclass__(**options)
        if name:
            LEARNERS[name] = cls

    def fit(self, X: object, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train on raw rows.

        Columns that the threat sets aside are not read. Nor are identifiers and dates that it does
        not name; `left_out_` lists those. Nor are the columns that follow priced ones, which are in
        `followers_`. The model keeps its own copy of the threat, `threat_`.
        """
        threat = checked(self.threat)
        self.check_cost(threat.cost)
        data = dataset_of(X, y, threat, sample_weight)
        self.fit_dataset(data)
        self._fingerprint = fingerprint(data, self.select_features)
        return self

    def was_trained_on(self, data: Dataset) -> bool:
        """Whether these are the very rows that `fit` was given."""
        known = self._fingerprint
        if known is None or known[0] != data.size:
            return False
        return known == fingerprint(data, self.select_features)

    def fit_dataset(self, data: Dataset) -> Self:
        """`fit` on rows that are already checked, without noting them for `was_trained_on`."""
        self._check_parameters()
        table = data.preview.table
        features = self._readable(table)
        left_out = {
            name: kind
            for name, kind in left_out_columns(data, self.threat).items()
            if name in features
        }
        features = features.drop(list(left_out))
        require_fixed_stakes(table, self.threat, features)
        constraints_in(table, self.threat)
        moves = self.threat.bind(table, features)
        followers, survey = followers_in(table, self.threat, moves)
        # No floor on a follower is tight, and a learner would lean on just that column.
        unread = features[features.isin(followers.names)]
        if len(unread) == len(features):
            unread = unread.difference(moves.columns)
        if table.has_names and self.threat.goes_by_name() and len(unread) < len(features):
            features = features.drop(unread)
        elif len(unread):  # the columns go by position, so these stay in place without a weight
            data = data.map_tables(_flattened, unread)
        if codes := self.threat.cost.empty_codes(table.names):
            data = data.map_tables(without_codes, codes)
        self._start(data.classes, features, table.has_names)
        self.left_out_, self.survey_ = left_out, survey
        self.followers_ = {n: text for n, text in followers.formulas.items() if n in unread}
        with serial_blas():
            self._fit(data)
        self._is_fitted = True
        return self

    @classmethod
    def check_cost(cls, cost: Cost) -> None:
        if not isinstance(cost, cls.usable_costs):
            able = [
                f"{learner.__name__} (learner {name!r})"
                for name, learner in LEARNERS.items()
                if isinstance(cost, learner.usable_costs)
            ]
            raise InputError(
                f"{cls.__name__} cannot use {type(cost).__name__}. Use {' or '.join(able)}."
            )

    def form(self) -> Form:
        """The whole decision in raw columns. Raises `NotExact` if it rests on Python functions."""
        if not self.__sklearn_is_fitted__():  # quicker, and every prediction comes here
            check_is_fitted(self)
        return Form(self._features, [], self.score_form(), self._sign, 0.0, self.dummies_)

    def shifted(self, cutoff: float) -> Self:
        """A copy that accepts from this acceptance score on, where its own score is then zero."""
        model = copy(self)
        model._lower_score(cutoff)
        return model

    def get_settings(self) -> Content:
        """The parameters beside the threat, as values that JSON can hold."""
        return {k: to_plain(v) for k, v in self.get_params(deep=False).items() if k != "threat"}

    @classmethod
    def from_settings(cls, threat: Threat, settings: Content) -> Self:
        """The unfitted model whose `get_settings` these are. Damaged ones raise `InputError`."""
        known = [name for name in signature(cls).parameters if name != "threat"]
        parameters = {name: from_plain(value) for name, value in settings.items()}
        for name, value in parameters.items():
            if name not in known:
                raise InputError(f"Unknown parameter {quoted(name)}. {suggestion(name, known)}")
            if isinstance(value, list | dict):
                raise InputError(f"The parameter {name!r} must be one value, not {quoted(value)}.")
        cls.check_cost(threat.cost)
        return cls(threat, **parameters)

    def get_state(self) -> Content:
        """All that `fit` has learnt, as values that JSON can hold."""
        check_is_fitted(self)
        return {
            "classes": self.classes_.tolist(),
            "features": self._features.tolist(),
            "left_out": list(self.left_out_.items()),
            "followers": list(self.followers_.items()),
            "relations": [
                {
                    "columns": sorted(each.columns, key=str),
                    "formulas": list(each.formulas.items()),
                    "doubtful": each.doubtful,
                    "blur": list(each.blur.items()),
                    "leading": each.leading,
                }
                for each in self.survey_.relations
            ],
            "surveyed": self.survey_.rows,
            "fingerprint": self._fingerprint,
            "fitted": self._get_fitted(),
        }

    def set_state(self, state: Content) -> Self:
        """Become the model whose `get_state` this is. It must have had the same threat.

        The values may come from anywhere: damaged ones raise `InputError`.
        """
        shared = validated(SharedState, state, "the model")
        require_distinct(shared.features, "its columns")
        classes = np.array(shared.classes, object)
        if isinstance(classes[0], str) != isinstance(classes[1], str) or classes[0] >= classes[1]:
            raise InputError("Its classes must be two labels of one kind, in rising order.")
        self._start(
            classes if isinstance(classes[0], str) else np.array(shared.classes),
            pd.Index(shared.features),
            has_names=all(isinstance(name, str) for name in shared.features),
        )
        self.left_out_, self.followers_ = dict(shared.left_out), dict(shared.followers)
        relations = [
            Relation(
                frozenset(r.columns), dict(r.formulas), tuple(r.doubtful), dict(r.blur), r.leading
            )
            for r in shared.relations
        ]
        self.survey_ = Survey(relations, shared.surveyed)
        self._set_fitted(shared.fitted)
        self._fingerprint, self._is_fitted = shared.fingerprint, True
        return self

    def acceptance_score(self, X: object) -> Array:
        """Each row's score as it stands: positive if accepted, and negative if not."""
        check_is_fitted(self)
        return map_rows(self._acceptance_score, X, np.zeros(0))

    def _acceptance_score(self, X: object) -> Array:
        table = self.select_features(Table.of(X))
        scores = self._score(table)
        if not isinstance(X, Table):  # the user's own rows
            warn_of_damage(table, self.categories_)
        scores[scores == 0] = -np.finfo(np.float64).tiny
        return scores

    def decision_function(self, X: object) -> Array:
        """The score with scikit-learn's sign: positive means `classes_[1]`."""
        return self.acceptance_score(X) * self._sign

    def predict(self, X: object) -> Array:
        """The decision on each row as it stands. No gaming is simulated."""
        check_is_fitted(self)
        return map_rows(self._predict, X, self.classes_[:0])

    def _predict(self, X: object) -> Array:
        says_last = self.decision_function(X) > 0
        decisions: Array = self.classes_[says_last.view(np.uint8)]
        return decisions

    def decide_one(self, row: Mapping[Any, object]) -> dict[str, object]:
        """The `decision` of `predict` and the acceptance `score`, for one person's cells by column.

        It takes microseconds, and threads may share the model.
        """
        cells, (scorer, dummies, labels) = as_row(row), prepared(self, self._one_row)
        try:
            if scorer is not None:
                score = scorer.score(scorer.inputs(selected(cells, dummies, self.empty_codes_)))
                return {"decision": labels[score > 0], "score": score}
        except NeedsTable:
            pass
        frame = self._frame_of(cells)
        decision = self.predict(frame).tolist()[0]
        return {"decision": decision, "score": self.acceptance_score(Table.of(frame)).item()}

    def _one_row(self) -> _OneRow:
        check_is_fitted(self)
        is_own = type(self) in LEARNERS.values()  # a subclass may decide otherwise
        scorer = self._row_scorer() if is_own else None
        return _OneRow(scorer, self.dummies_, self.classes_.tolist()[:: self._sign])

    def _row_scorer(self) -> RowScorer | None:
        """A quick way to the scores of `_score`, if there is one."""
        return None

    def _frame_of(self, row: Row) -> pd.DataFrame:
        groups = {group: None for group in self.dummies_ if group in row}  # to be refused
        return as_frame(row, getattr(self, "feature_names_in_", self._features).tolist()).assign(
            **groups
        )

    @available_if(lambda self: self._is_logistic())  # type: ignore[untyped-decorator]
    def predict_proba(self, X: object) -> Array:
        """The logistic function of the score, for each class in the order of `classes_`."""
        return map_rows(self._predict_proba, X, np.zeros((0, 2)))

    def _predict_proba(self, X: object) -> Array:
        scores = self.decision_function(X)
        return np.column_stack([expit(-scores), expit(scores)])

    def _is_logistic(self) -> bool:
        """Whether the score is a log-odds."""
        return True

    @abstractmethod
    def _fit(self, data: Dataset) -> None: ...

    @abstractmethod
    def score_form(self) -> Score:
        """The fitted score, rising toward `classes_[1]`, with zero as its threshold."""

    def _lower_score(self, amount: float) -> None:
        """Take this from every acceptance score, without writing into what a copy shares."""
        raise InputError(f"{type(self).__name__} has no threshold that can be moved.")

    @abstractmethod
    def _get_fitted(self) -> Content:
        """What `_fit` has learnt, as plain values."""

    @abstractmethod
    def _set_fitted(self, fitted: Content) -> None:
        """Check the values of `_get_fitted`, and take them over."""

    def _score(self, table: Table) -> Array:
        """The acceptance score of a table that holds just the model's columns."""
        return self.form().margins(table)

    def _readable(self, table: Table) -> pd.Index:
        threat = self.threat
        features: pd.Index = threat.features(table)
        if not self.reads_text and len(text := features.intersection(threat.text_columns())):
            raise InputError(
                f"{type(self).__name__} cannot read text such as {text[0]!r}. "
                "Use StrategicLogisticRegression."
            )
        return features

    def _prices(self, table: Table) -> dict[Hashable, ColumnPrice]:
        """The per-column prices of the model's own columns."""
        cost = self.threat_.cost
        prices = cost.bind(table, self._features).prices if isinstance(cost, FeatureCost) else {}
        read = self._features.difference(list(self.followers_))
        # Learners see NaN in place of every code.
        plain = {n: p.model_copy(update={"empty": []}) for n, p in prices.items() if p.empty}
        return {name: price for name, price in (dict(prices) | plain).items() if name in read}

    def _check_parameters(self) -> None:
        given = {name: getattr(self, name) for name in self._parameters.model_fields}
        plain = {n: v.item() if isinstance(v, np.generic) else v for n, v in given.items()}
        validated(self._parameters, plain, type(self).__name__)

    def _start(self, classes: Array, features: pd.Index, has_names: bool) -> None:
        """Forget any earlier fit, and record the threat, labels and columns of this one."""
        for attribute in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, attribute)
        self._is_fitted = False
        self.threat_ = deepcopy(self.threat)
        self.classes_ = classes
        self._features = features
        self.empty_codes_ = self.threat_.cost.empty_codes(features)
        raw = pd.Index(in_members(features, self.dummies_)) if self.dummies_ else features
        self.n_features_in_ = len(raw)
        if has_names:
            self.feature_names_in_ = raw.to_numpy(object)
        self._sign = 1 if favorable_position(self.threat.favorable, classes) else -1

    def required_columns(self) -> pd.Index:
        """The columns in which it refuses an empty cell."""
        return pd.Index([])

    def select_features(self, table: Table) -> Table:
        """The model's columns: by name if both sides have names, and otherwise by position.

        Their `empty` codes become NaN.
        """
        table = grouped(
            table, {g: m for g, m in self.dummies_.items() if not is_grouped(table, g, m)}
        )
        if table.has_names and hasattr(self, "feature_names_in_"):
            for name in self._features[table.names.get_indexer(self._features) < 0]:
                table.require(name, "the model reads")
            return without_codes(table.select(self._features), self.empty_codes_)
        if len(table.names) != self.n_features_in_:
            raise InputError(
                f"X has {len(table.names)} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return without_codes(table.renamed(self._features), self.empty_codes_)

    @property
    def features_(self) -> pd.Index:
        """The columns that the model reads: their names, or else their positions.

        A group of dummies is one column here, and its members are in `feature_names_in_`.
        """
        check_is_fitted(self)
        return self._features

    @property
    def dummies_(self) -> Dummies:
        """The members of each group of dummies that the model reads."""
        return {g: members for g, members in self.threat_.groups.items() if g in self._features}

    @property
    def categories_(self) -> dict[Hashable, list[Hashable]]:
        """The categories of each column that the model reads as categories."""
        check_is_fitted(self)
        return {}

    def __sklearn_is_fitted__(self) -> bool:
        return bool(getattr(self, "_is_fitted", False))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse = True
        return tags


def _flattened(table: Table, names: pd.Index) -> Table:
    """The same rows with one value throughout each of these columns."""
    rows = np.arange(len(table))
    fills = {name: 0.0 if table.is_numeric(name) else "" for name in names}
    edits = (Edit(name, rows, np.full(len(rows), fill, object)) for name, fill in fills.items())
    return table.edited(edits).with_context(table.context)
