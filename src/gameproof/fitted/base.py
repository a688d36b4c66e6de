"""What all fitted models share: their columns, labels, state and decisions."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from copy import copy, deepcopy
from inspect import signature
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from gameproof._util.errors import InputError, quoted, suggestion
from gameproof._util.schema import Content, validated
from gameproof.data.dummies import Dummies, grouped, in_members, is_grouped
from gameproof.data.inputs import map_rows
from gameproof.data.labels import favorable_position
from gameproof.data.table import Array, Table
from gameproof.fitted.one_row import (
    NeedsTable,
    Row,
    RowScorer,
    as_frame,
    as_row,
    prepared,
    selected,
)
from gameproof.fitted.state import SharedState, from_plain, require_distinct, to_plain
from gameproof.fitted.unfamiliar import warn_of_damage
from gameproof.models.form import Form, Score
from gameproof.threat.costs import Cost
from gameproof.threat.costs.empty import without_codes
from gameproof.threat.followers.results import Relation, Survey
from gameproof.threat.threat import Threat

# By the name that the command line and the model file use. Classes enter as they are defined.
MODELS: dict[str, type["FittedModel"]] = {}


class _OneRow(NamedTuple):
    """What `decide_one` would otherwise work out on each call."""

    scorer: RowScorer | None
    dummies: Dummies
    labels: list[object]  # of a rejected and of an accepted row


class FittedModel(ABC):
    """A trained binary classifier, which can decide but not train.

    A subclass takes the threat and its learner's settings as arguments, and describes its score in
    `score_form`, from which it predicts and is audited. `_get_fitted` and `_set_fitted` give and
    take that score for a model file.
    """

    kinds: ClassVar[dict[str, type[Any]]] = MODELS  # where a subclass with a `name` is listed
    trained_by: ClassVar[str]  # the learner's class, which is the one that users know
    usable_costs: ClassVar[tuple[type[Cost], ...]]
    threat: Threat
    left_out_: dict[Hashable, str]
    followers_: dict[Hashable, str]
    _fingerprint: tuple[int, int] | None = None  # of the training rows

    def __init__(self, threat: Threat) -> None:
        self.threat = threat

    def __init_subclass__(cls, name: str | None = None, **options: object) -> None:
        super().__init_subclass__(**options)
        if name:
            cls.kinds[name] = cls

    @classmethod
    def check_cost(cls, cost: Cost) -> None:
        if not isinstance(cost, cls.usable_costs):
            able = [
                f"{learner.public_name()} (learner {name!r})"
                for name, learner in cls.kinds.items()
                if isinstance(cost, learner.usable_costs)
            ]
            raise InputError(
                f"{cls.public_name()} cannot use {type(cost).__name__}. Use {' or '.join(able)}."
            )

    def form(self) -> Form:
        """The whole decision in raw columns. Raises `NotExact` if it rests on Python functions."""
        self.require_fitted()
        return Form(self._features, [], self.score_form(), self._sign, 0.0, self.dummies_)

    def shifted(self, cutoff: float) -> Self:
        """A copy that accepts from this acceptance score on, where its own score is then zero."""
        model = copy(self)
        model._lower_score(cutoff)
        return model

    def get_settings(self) -> Content:
        """The parameters beside the threat, as values that JSON can hold."""
        return {name: to_plain(getattr(self, name)) for name in sorted(self._setting_names())}

    @classmethod
    def from_settings(cls, threat: Threat, settings: Content) -> Self:
        """The unfitted model whose `get_settings` these are. Damaged ones raise `InputError`."""
        known = cls._setting_names()
        parameters = {name: from_plain(value) for name, value in settings.items()}
        for name, value in parameters.items():
            if name not in known:
                raise InputError(f"Unknown parameter {quoted(name)}. {suggestion(name, known)}")
            if isinstance(value, list | dict):
                raise InputError(f"The parameter {name!r} must be one value, not {quoted(value)}.")
        cls.check_cost(threat.cost)
        return cls(threat, **parameters)

    @classmethod
    def _setting_names(cls) -> list[str]:
        return [name for name in signature(cls).parameters if name != "threat"]

    def get_state(self) -> Content:
        """All that `fit` has learnt, as values that JSON can hold."""
        self.require_fitted()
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
        self.require_fitted()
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
        self.require_fitted()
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
        self.require_fitted()
        scorer = self._row_scorer() if self.is_own() else None
        return _OneRow(scorer, self.dummies_, self.classes_.tolist()[:: self._sign])

    def _row_scorer(self) -> RowScorer | None:
        """A quick way to the scores of `_score`, if there is one."""
        return None

    def _frame_of(self, row: Row) -> pd.DataFrame:
        groups = {group: None for group in self.dummies_ if group in row}  # to be refused
        return as_frame(row, getattr(self, "feature_names_in_", self._features).tolist()).assign(
            **groups
        )

    @abstractmethod
    def score_form(self) -> Score:
        """The fitted score, rising toward `classes_[1]`, with zero as its threshold."""

    def _lower_score(self, amount: float) -> None:
        """Take this from every acceptance score, without writing into what a copy shares."""
        raise InputError(f"{self.public_name()} has no threshold that can be moved.")

    @abstractmethod
    def _get_fitted(self) -> Content:
        """What `_fit` has learnt, as plain values."""

    @abstractmethod
    def _set_fitted(self, fitted: Content) -> None:
        """Check the values of `_get_fitted`, and take them over."""

    def _score(self, table: Table) -> Array:
        """The acceptance score of a table that holds just the model's columns."""
        return self.form().margins(table)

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
            for name in self._features.tolist():
                table.require(name, "the model reads")
            return without_codes(table.select(self._features), self.empty_codes_)
        if len(table.names) != self.n_features_in_:
            raise InputError(
                f"X has {len(table.names)} features, but {self.public_name()} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return without_codes(table.renamed(self._features), self.empty_codes_)

    @property
    def features_(self) -> pd.Index:
        """The columns that the model reads: their names, or else their positions.

        A group of dummies is one column here, and its members are in `feature_names_in_`.
        """
        self.require_fitted()
        return self._features

    @property
    def dummies_(self) -> Dummies:
        """The members of each group of dummies that the model reads."""
        return {g: members for g, members in self.threat_.groups.items() if g in self._features}

    @property
    def categories_(self) -> dict[Hashable, list[Hashable]]:
        """The categories of each column that the model reads as categories."""
        self.require_fitted()
        return {}

    @classmethod
    def public_name(cls) -> str:
        """What messages call it."""
        return cls.trained_by

    def is_own(self) -> bool:
        """Whether it is none of a user's subclasses, which may decide otherwise."""
        return type(self) in self.kinds.values()

    def require_fitted(self) -> None:  # noqa: B027
        """Only a learner can be unfitted."""
