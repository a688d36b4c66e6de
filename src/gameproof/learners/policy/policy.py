"""The estimator that accepts, checks or rejects."""

import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import Field, StrictInt, StrictStr
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gameproof._util.errors import DataWarning, InputError, quoted, suggestion
from gameproof._util.schema import Content, Schema, validated
from gameproof.data.dataset import Dataset
from gameproof.data.inputs import map_rows
from gameproof.data.table import Array, Table
from gameproof.learners.base import LEARNERS, StrategicClassifier
from gameproof.learners.one_row import NeedsTable, as_row, prepared, selected
from gameproof.learners.policy.one_row import answer
from gameproof.learners.policy.reasons import contributions, reasons, typical_row
from gameproof.learners.policy.risk import Risk
from gameproof.learners.policy.training import FRONTIER, Trainer
from gameproof.learners.serialization import kind_of, model_from_dict, model_to_dict, name_of
from gameproof.learners.state import Items, Share, Weight
from gameproof.learners.unfamiliar import warn_of_damage
from gameproof.models.model import Model
from gameproof.models.routes import ACCEPTED, Routes, route_of
from gameproof.search.response import response_of
from gameproof.search.routes import search_for
from gameproof.threat.checks import Check, Limits, checks_from_dict, checks_to_dict, require_usable
from gameproof.threat.costs import Cost
from gameproof.threat.datasets import left_out_columns, with_context
from gameproof.threat.followers.survey import require_fixed_stakes
from gameproof.threat.threat import Label, Threat
from gameproof.threat.threat_file import read_threat_file

_DEFAULT_LEARNERS = "logistic", "cutoff"  # between them, they take every cost
_GAMED_ROWS, _GAMED_STEPS = 500, 100
_ANSWERS = {"decision": str, "check": "string", "score": float, "risk": float, "reasons": object}


class _Parameters(Limits):
    random_state: StrictInt | None = Field(ge=0, lt=2**32)


class _Settings(_Parameters):
    learner: StrictStr | tuple[StrictStr, Content] | None  # a pair adds the learner's own
    checks: Content


class _Fitted(Schema):
    first: Content
    checks: Items[Content]
    veto: Content | None
    risk: tuple[Weight, Items[Items[tuple[Weight, Weight]]]]
    typical: Items[Label | None]
    frontier: Items[tuple[Share, Share, Share]]


class Policy(StrategicClassifier):
    """Accepts, asks for proof or rejects, with the least loss that its limits allow.

    `predict` gives the outcome for rows that are true, and `decide` the next step for each.

    Parameters
    ----------
    threat : Threat
    learner : str or gameproof learner, optional
        Such as "logistic", the default, or "boosting". An unfitted learner lends its settings.
    max_rejected : float, optional
        The largest share of deserving people that may be rejected.
    checks : list of Check
    max_checked : float, optional
        The largest share of deserving people that may be checked.
    random_state : int, optional
        For the choice of the rows that are held out.

    Attributes
    ----------
    routes_
        The fitted models: `first`, `checks` as pairs of a check and its model, and `veto` or None.
    frontier_ : data frame
        The cheaters that more or fewer checks would stop, on the rows that were held out.

    Examples
    --------
    >>> import gameproof as gp
    >>> threat = gp.Threat(gp.FeatureCost({0: {"up": 1.0}}), favorable="yes", gain=9)
    >>> X, y = [[k / 10] for k in range(100)], ["no"] * 50 + ["yes"] * 50
    >>> policy = gp.Policy(threat, max_rejected=0.1, checks=[gp.Check("proof", [0])]).fit(X, y)
    >>> policy.decide([[1], [8]])["decision"].tolist()
    ['reject', 'check']
    """

    usable_costs: ClassVar[tuple[type[Cost], ...]] = (Cost,)
    _parameters = _Parameters
    routes_: Routes[StrategicClassifier]

    def __init__(
        self,
        threat: Threat,
        learner: str | StrategicClassifier | None = None,
        max_rejected: float | None = None,
        checks: Sequence[Check] = (),
        max_checked: float | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.threat = threat
        self.learner = learner
        self.max_rejected = max_rejected
        self.checks = checks
        self.max_checked = max_checked
        self.random_state = random_state

    @classmethod
    def from_toml(
        cls, path: str | PathLike[str], learner: str | StrategicClassifier | None = None
    ) -> Self:
        """An unfitted policy with a threat file's threat, `[policy]` and `[checks]`."""
        threat, limits, checks, _ = read_threat_file(path)
        return cls(threat, learner, limits.max_rejected, checks, limits.max_checked)

    def decide(self, X: object, checked: str | None = None) -> pd.DataFrame:
        """The next step for each row. With `checked`, the rows are those that this check verified.

        Returns
        -------
        data frame
            `decision` is "accept", "check" or "reject", and `check` names the one to ask for.
            `score` is positive if the row is accepted now. `risk` is the calibrated chance that
            the person is a cheater. `reasons` lists the columns that cost those who are not
            accepted most score.
        """
        check_is_fitted(self)
        decided = partial(self._decided, self.route_after(checked))
        return map_rows(decided, X, pd.DataFrame(columns=list(_ANSWERS)).astype(_ANSWERS))

    def _decided(self, route: int, X: object) -> pd.DataFrame:
        table = self._rows(X)
        scores = self.routes_.scores(table)
        routes = route_of((scores[[route]] if route else scores) > 0)
        why: list[list[Hashable]] = [[] for _ in range(len(table))]
        for model, rows in self._deciders(table, route, routes != ACCEPTED):
            for row, names in zip(rows, reasons(model, table.take(rows), self._row), strict=True):
                why[row] = names
        names = [None, *(check.name for check, _ in self.routes_.checks), None]
        columns = {
            "decision": np.array(["accept", "check", "reject"])[np.sign(routes)],
            "check": np.array(names, object)[routes],
            "score": scores[route],
            "risk": self._risk.chances([model.acceptance_score(table) for model in self._models]),
            "reasons": why,
        }
        return pd.DataFrame(columns, table.data.index if table.is_frame else None).astype(_ANSWERS)

    def decide_one(
        self, row: Mapping[Any, object], checked: str | None = None
    ) -> dict[str, object]:
        """`decide` for one person's cells, by column. `check` is None if none is asked for."""
        cells, dummies = as_row(row), prepared(self, self._one_row).dummies
        route = self.route_after(checked)
        try:
            if type(self) is Policy:  # a subclass may decide otherwise
                cells_read = selected(cells, dummies, self.empty_codes_)
                return answer(self.routes_, self._risk, self._row, cells_read, route)
        except NeedsTable:
            pass
        return dict(self.decide(self._frame_of(cells), checked).to_dict("records")[0])

    def contributions(self, X: object, checked: str | None = None) -> pd.DataFrame:
        """What each column adds to the `score` of `decide`, against a typical deserving person.

        The last column, "(base)", is the rest of the score. For a linear model, that is the score
        of the typical person.
        """
        table, route = self._rows(X), self.route_after(checked)
        added = np.zeros((len(table), len(table.names)))
        for model, rows in self._deciders(table, route, np.ones(len(table), bool)):
            added[rows] = contributions(model, table.take(rows), self._row)
        base = self.routes_.scores(table)[route] - added.sum(axis=1)
        index = table.data.index if table.is_frame else None
        return pd.DataFrame(np.column_stack([added, base]), index, [*table.names, "(base)"])

    def unfitted_learner(self) -> StrategicClassifier:
        """The learner that `learner` stands for."""
        learner, cost = self.learner, self.threat.cost
        if learner is None:
            able = (n for n in _DEFAULT_LEARNERS if isinstance(cost, LEARNERS[n].usable_costs))
            learner = next(able, _DEFAULT_LEARNERS[0])
        if isinstance(learner, str):
            if learner not in LEARNERS:
                raise InputError(f"Unknown learner {learner!r}. {suggestion(learner, LEARNERS)}")
            learner = LEARNERS[learner](self.threat)
        if not isinstance(learner, StrategicClassifier) or isinstance(learner, Policy):
            raise InputError(
                f"A policy's learner is one of gameproof's, such as 'logistic' or 'boosting', not "
                f"{learner!r:.60}. To put another model at a limit, audit it with max_rejected."
            )
        learner.check_cost(cost)
        return learner

    def fit_dataset(self, data: Dataset) -> Self:
        self._check_parameters()
        table = data.preview.table
        require_usable(self.checks, self.threat, table)
        require_fixed_stakes(table, self.threat, self.threat.features(table))
        self._fit(data)
        return self

    def _fit(self, data: Dataset) -> None:
        threat, table = self.threat, data.preview.table
        if table.context is None:  # so that every fold sees the same columns and followers
            data = with_context(data, threat, left_out_columns(data, threat))
        limits = Limits.model_validate({n: _plain(getattr(self, n)) for n in Limits.model_fields})
        checks, features = self._in_order(), threat.features(table)
        if table.has_names and threat.goes_by_name():  # positions shift as columns are left out
            checks = [
                replace(each, verifies=each.columns(table, features, threat.groups))
                for each in checks
            ]
        trainer = Trainer(self.unfitted_learner(), threat, checks, limits, self.random_state)
        routes, held_out, thresholds, frontier = trainer.train(data)
        read = {name for model in _models_of(routes) for name in model.features_}
        self._start(data.classes, table.names[table.names.isin(read)], table.has_names)
        self.routes_, self.frontier_, self._is_fitted = routes, frontier, True
        self.left_out_, self.survey_ = routes.first.left_out_, routes.first.survey_
        self.followers_ = routes.first.followers_
        for _, model in routes.checks:  # a forger moves followers that it had no cause to look for
            model.survey_ = self.survey_
        self._row = typical_row(data, self._features, self.categories_, threat)
        self._risk = Risk.of(held_out, thresholds, self._gamed_scores(data))

    def _gamed_scores(self, data: Dataset) -> Array:
        """Shape (n_models, n_moves): the scores of some rows once they have gamed their way in.

        A share below 1 is a forecast, which `risk` allows for. A share of 1 is only the worst case.
        """
        threat, none = self.threat_, np.zeros((len(self._models), 0))
        if not 0 < threat.share < 1:
            return none
        sample = data.sample(_GAMED_ROWS)
        rows, gains = threat.players(sample)
        if not len(rows):
            return none
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # about claimed rows
            model = Model(self, sample.table, threat)
            search = search_for(model, sample.table, threat, _GAMED_STEPS).among(rows)
            response = response_of(search, gains, gains, threat.groups)
        if not response.moved.any():
            return none
        moved = Table.of(response.X).take(np.flatnonzero(response.moved))
        return np.array([each.acceptance_score(moved) for each in self._models])

    def _in_order(self) -> list[Check]:
        """The cheapest first, and of equally dear ones that which asks for least."""
        return sorted(self.checks, key=lambda check: (check.cost, len(check.verifies)))

    def _rows(self, X: object) -> Table:
        check_is_fitted(self)
        table = self.select_features(Table.of(X))
        warn_of_damage(table, self.categories_)
        return table

    def route_after(self, checked: str | None) -> int:
        """The route of rows that this check has verified, and 0 without one."""
        names = [None, *(check.name for check, _ in self.routes_.checks)]
        if not isinstance(checked, str | None):
            raise InputError(
                f"checked takes the name of one check, not a {type(checked).__name__}."
            )
        if checked not in names:
            advice = suggestion(checked, names[1:]) if names[1:] else "It has none."
            raise InputError(f"The policy has no check {quoted(checked)}. {advice}")
        return names.index(checked)

    def _deciders(
        self, table: Table, route: int, wanted: Array
    ) -> Iterator[tuple[StrategicClassifier, Array]]:
        """The route's model and the veto, each with the `wanted` rows whose score it gives."""
        model, veto = self.routes_.models[route], self.routes_.veto
        is_lower = np.zeros(len(table), bool)
        if veto is not None:
            is_lower = veto.acceptance_score(table) < model.acceptance_score(table)
        for decider, rows in (model, wanted & ~is_lower), (veto, wanted & is_lower):
            if decider is not None and rows.any():
                yield decider, np.flatnonzero(rows)

    @property
    def _models(self) -> list[StrategicClassifier]:
        return _models_of(self.routes_)

    @property
    def categories_(self) -> dict[Hashable, list[Hashable]]:
        return {n: known for model in self._models[::-1] for n, known in model.categories_.items()}

    def score_form(self) -> Routes[StrategicClassifier]:
        return self.routes_

    def _is_logistic(self) -> bool:
        return False

    def get_settings(self) -> Content:
        learner = self.learner
        if isinstance(learner, StrategicClassifier):
            named: object = name_of(learner), learner.get_settings()
        else:
            named = learner
        plain = {name: _plain(getattr(self, name)) for name in _Parameters.model_fields}
        checks = [check for check, _ in self.routes_.checks]
        return plain | {"learner": named, "checks": checks_to_dict(checks)}

    @classmethod
    def from_settings(cls, threat: Threat, settings: Content) -> Self:
        given = validated(_Settings, settings, "the policy")
        learner: str | StrategicClassifier | None
        if isinstance(given.learner, tuple):
            learner = kind_of(given.learner[0]).from_settings(threat, given.learner[1])
        else:
            learner = given.learner
        checks = checks_from_dict(given.checks)
        return cls(
            threat, learner, given.max_rejected, checks, given.max_checked, given.random_state
        )

    def _get_fitted(self) -> Content:
        routes, (intercept, knots, heights) = self.routes_, self._risk
        curves = [np.column_stack(pair).tolist() for pair in zip(knots, heights, strict=True)]
        return {
            "first": model_to_dict(routes.first),
            "checks": [model_to_dict(model) for _, model in routes.checks],
            "veto": None if routes.veto is None else model_to_dict(routes.veto),
            "risk": (intercept, curves),
            "typical": list(self._row.values()),
            "frontier": self.frontier_.to_numpy().tolist(),
        }

    def _set_fitted(self, fitted: Content) -> None:
        state = validated(_Fitted, fitted, "the fitted values")
        behind = zip(self._in_order(), map(model_from_dict, state.checks), strict=False)
        veto = None if state.veto is None else model_from_dict(state.veto)
        self.routes_ = Routes(model_from_dict(state.first), tuple(behind), veto)
        intercept, curves = state.risk
        is_whole = (
            len(state.checks) == len(self.checks)
            and len(curves) == len(self._models)
            and all(curves)
            and len(state.typical) == len(self._features)
            and all(
                model.features_.isin(self._features).all()
                and np.array_equal(model.classes_, self.classes_)
                and model._sign == self._sign
                for model in self._models
            )
        )
        if not is_whole:
            raise InputError("Its models do not match its checks, columns or labels.")
        knots, heights = ([np.array(curve)[:, side] for curve in curves] for side in (0, 1))
        self._risk = Risk(intercept, knots, heights)
        self._row = dict(zip(self._features, state.typical, strict=True))
        self.frontier_ = pd.DataFrame(state.frontier, columns=FRONTIER, dtype=float)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _models_of(routes: Routes[StrategicClassifier]) -> list[StrategicClassifier]:
    return routes.models if routes.veto is None else [*routes.models, routes.veto]


def _plain(value: object) -> object:
    return value.item() if isinstance(value, np.generic) else value
