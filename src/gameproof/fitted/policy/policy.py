"""A policy that accepts, checks or rejects, with its risk and reasons."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import Field, StrictInt, StrictStr

from gameproof._util.errors import InputError, quoted, suggestion
from gameproof._util.garbage import collector_paused
from gameproof._util.schema import Content, Schema, validated
from gameproof.data.inputs import has_no_rows, map_rows
from gameproof.data.table import Array, Table
from gameproof.fitted.base import FittedModel
from gameproof.fitted.one_row import NeedsTable, as_row, prepared, selected
from gameproof.fitted.policy.one_row import answer
from gameproof.fitted.policy.reasons import contributions, reasons
from gameproof.fitted.policy.risk import Risk
from gameproof.fitted.serialization import kind_of, model_from_dict, model_to_dict, name_of
from gameproof.fitted.state import Items, Share, Weight
from gameproof.fitted.unfamiliar import warn_of_damage
from gameproof.models.routes import ACCEPTED, Routes, route_of
from gameproof.threat.checks import Check, Limits, checks_from_dict, checks_to_dict
from gameproof.threat.costs import Cost
from gameproof.threat.threat import Label, Threat

FRONTIER = ["deserving_checked", "all_checked", "cheaters_stopped"]
_ANSWERS = {"decision": str, "check": "string", "score": float, "risk": float, "reasons": object}


class PolicyParameters(Limits):
    random_state: StrictInt | None = Field(ge=0, lt=2**32)


class _Settings(PolicyParameters):
    learner: StrictStr | tuple[StrictStr, Content] | None  # a pair adds the learner's own
    checks: Content


class _Fitted(Schema):
    first: Content
    checks: Items[Content]
    veto: Content | None
    risk: tuple[Weight, Items[Items[tuple[Weight, Weight]]]]
    typical: Items[Label | None]
    frontier: Items[tuple[Share, Share, Share]]


class FittedPolicy(FittedModel):
    """Its inner models are of its own `kinds`, among which is no policy."""

    trained_by = "Policy"
    usable_costs: ClassVar[tuple[type[Cost], ...]] = (Cost,)
    routes_: Routes[FittedModel]
    frontier_: pd.DataFrame
    _risk: Risk
    _row: dict[Hashable, object]  # the typical person's cells

    def __init__(
        self,
        threat: Threat,
        learner: str | FittedModel | None = None,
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
        self.require_fitted()
        decided = partial(self._decided, self.route_after(checked))
        empty = pd.DataFrame(columns=list(_ANSWERS)).astype(_ANSWERS)
        # In many a batch, nobody was asked for this check.
        return empty if checked is not None and has_no_rows(X) else map_rows(decided, X, empty)

    @collector_paused()  # a list of reasons per row would set it off again and again
    def _decided(self, route: int, X: object) -> pd.DataFrame:
        table = self._rows(X)
        scores = self.routes_.after_veto(own := self.routes_.own_scores(table))
        routes = route_of((scores[[route]] if route else scores) > 0)
        why: list[list[Hashable]] = [[] for _ in range(len(table))]
        for model, rows in self._deciders(own, route, routes != ACCEPTED):
            for row, names in zip(rows, reasons(model, table.take(rows), self._row), strict=True):
                why[row] = names
        names = [None, *(check.name for check, _ in self.routes_.checks), None]
        columns = {
            "decision": np.array(["accept", "check", "reject"])[np.sign(routes)],
            "check": np.array(names, object)[routes],
            "score": scores[route],
            "risk": self._risk.chances(list(own)),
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
            if self.is_own():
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
        own, added = self.routes_.own_scores(table), np.zeros((len(table), len(table.names)))
        for model, rows in self._deciders(own, route, np.ones(len(table), bool)):
            added[rows] = contributions(model, table.take(rows), self._row)
        base = self.routes_.after_veto(own)[route] - added.sum(axis=1)
        index = table.data.index if table.is_frame else None
        return pd.DataFrame(np.column_stack([added, base]), index, [*table.names, "(base)"])

    def _in_order(self) -> list[Check]:
        """The cheapest first, and of equally dear ones that which asks for least."""
        return sorted(self.checks, key=lambda check: (check.cost, len(check.verifies)))

    def _rows(self, X: object) -> Table:
        self.require_fitted()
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
        self, own: Array, route: int, wanted: Array
    ) -> Iterator[tuple[FittedModel, Array]]:
        """The route's model and the veto, each with the `wanted` rows whose score it gives."""
        model, veto = self.routes_.models[route], self.routes_.veto
        is_lower = (own[-1] < own[route]) & (veto is not None)
        for decider, rows in (model, wanted & ~is_lower), (veto, wanted & is_lower):
            if decider is not None and rows.any():
                yield decider, np.flatnonzero(rows)

    @property
    def _models(self) -> list[FittedModel]:
        return self.routes_.with_veto

    @property
    def categories_(self) -> dict[Hashable, list[Hashable]]:
        return {n: known for model in self._models[::-1] for n, known in model.categories_.items()}

    def score_form(self) -> Routes[FittedModel]:
        return self.routes_

    def get_settings(self) -> Content:
        learner = self.learner
        if isinstance(learner, FittedModel):
            named: object = name_of(learner, self.kinds), learner.get_settings()
        else:
            named = learner
        plain = {name: plain_number(getattr(self, name)) for name in PolicyParameters.model_fields}
        checks = [check for check, _ in self.routes_.checks]
        return plain | {"learner": named, "checks": checks_to_dict(checks)}

    @classmethod
    def from_settings(cls, threat: Threat, settings: Content) -> Self:
        given = validated(_Settings, settings, "the policy")
        learner: str | FittedModel | None
        if isinstance(given.learner, tuple):
            learner = kind_of(given.learner[0], cls.kinds).from_settings(threat, given.learner[1])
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
            "first": model_to_dict(routes.first, self.kinds),
            "checks": [model_to_dict(model, self.kinds) for _, model in routes.checks],
            "veto": None if routes.veto is None else model_to_dict(routes.veto, self.kinds),
            "risk": (intercept, curves),
            "typical": list(self._row.values()),
            "frontier": self.frontier_.to_numpy().tolist(),
        }

    def _set_fitted(self, fitted: Content) -> None:
        state = validated(_Fitted, fitted, "the fitted values")
        checks = (model_from_dict(each, self.kinds) for each in state.checks)
        behind = zip(self._in_order(), checks, strict=False)
        veto = None if state.veto is None else model_from_dict(state.veto, self.kinds)
        self.routes_ = Routes(model_from_dict(state.first, self.kinds), tuple(behind), veto)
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

    def is_own(self) -> bool:
        return type(self) is FittedPolicy


def plain_number(value: object) -> object:
    return value.item() if isinstance(value, np.generic) else value
