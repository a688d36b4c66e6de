"""A cutoff on each piece of a linear or separable cost."""

import math
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import StrictFloat

from gameproof._util.errors import InputError, NotExact
from gameproof._util.schema import Content, Schema, validated
from gameproof.data.design import Design
from gameproof.data.table import Array, Table
from gameproof.fitted.base import FittedModel
from gameproof.fitted.one_row import FacesScorer, LinearScorer, RowScorer
from gameproof.fitted.state import Count, Items, Share
from gameproof.models.form import Faces, Linear, Score
from gameproof.threat.costs import LinearCost, MinCost, SeparableCost
from gameproof.threat.costs.rules import TIE
from gameproof.threat.costs.separable import Claims
from gameproof.threat.threat import Threat

MOST_WEIGHTS = 10_000_000  # pieces times columns, which a small file can make huge


class _Fitted(Schema):
    cutoffs: Items[StrictFloat | Literal["inf", "-inf"]]
    accuracy: Share
    upper_bound: Share
    class_sizes: tuple[Count, Count]


class FittedCutoff(FittedModel, name="cutoff"):
    trained_by = "CutoffClassifier"
    usable_costs = (LinearCost, SeparableCost, MinCost)
    accuracy_: float
    upper_bound_: float
    class_sizes_: tuple[int, int]

    def __init__(self, threat: Threat, time_limit: float | None = 60) -> None:
        self.threat = threat
        self.time_limit = time_limit

    def _aim(self, table: Table) -> None:
        cost: Any = self.threat_.cost
        self._bound = cost.bind(table, self._features)
        if len(aside := self._bound.columns.difference(self._features)):
            raise InputError(f"The threat both prices and sets aside column {aside[0]!r}.")

    def _publish(self, values: Array) -> None:
        several = isinstance(self.threat_.cost, MinCost)
        self.cutoff_: Any = values if several else float(values[0])
        if isinstance(self._bound, Claims):
            return
        faces = pd.DataFrame(self._weights(), columns=self._features)
        if several:
            self.faces_ = faces
            return
        finite = math.isfinite(self.cutoff_)
        self.coef_ = self._sign * finite * faces.to_numpy() + 0.0
        self.intercept_ = -self._sign * (values if finite else np.sign(values))

    def _lower_score(self, amount: float) -> None:
        # An infinite cutoff leaves no score to move, so the levels themselves take its place.
        self._publish(np.nan_to_num(np.ravel(self.cutoff_), posinf=0, neginf=0) + amount)

    def _weights(self) -> Array:
        """Each piece's direction over all of the model's columns."""
        directions = np.atleast_2d(self._bound.direction)
        weights = np.zeros((len(directions), self.n_features_in_))
        weights[:, self._features.get_indexer(self._bound.columns)] = directions
        return weights

    def _levels(self, table: Table) -> Array:
        """c2 of each row, with a row per piece."""
        if isinstance(self._bound, Claims):
            return self._bound.levels(table.dense(self._features))
        columns = self._bound.columns if table.is_frame else table.names
        weights = self._weights()[:, self._features.get_indexer(columns)]
        design = Design([table.matrix(columns)])
        with np.errstate(invalid="ignore"):
            rows = [design.times(direction) for direction in weights]
            levels = rows[0][None] if len(rows) == 1 else np.array(rows)
            if not np.isfinite(levels.sum()):
                name = table.with_missing(columns)[0]
                raise InputError(
                    f"Column {name!r} has empty cells (NaN); a cutoff needs them filled."
                )
        return levels

    def score_form(self) -> Score:
        if hasattr(self, "faces_"):
            return Faces(self.faces_.to_numpy(), self.cutoff_)
        if hasattr(self, "coef_"):
            return Linear(self.coef_[0], self.intercept_[0], {}, chances=None)
        raise NotExact(f"{self.public_name()} is neither linear nor a readable tree ensemble")

    def _get_fitted(self) -> Content:
        return {
            "cutoffs": [c if np.isfinite(c) else str(c) for c in np.ravel(self.cutoff_).tolist()],
            "accuracy": self.accuracy_,
            "upper_bound": self.upper_bound_,
            "class_sizes": self.class_sizes_,
        }

    def _set_fitted(self, fitted: Content) -> None:
        state = validated(_Fitted, fitted, "the fitted values")
        pieces, width = len(getattr(self.threat_.cost, "pieces", [None])), self.n_features_in_
        if len(state.cutoffs) != pieces:
            raise InputError("Its cutoffs do not match its cost.")
        if pieces * width > MOST_WEIGHTS:
            raise InputError(
                f"Its {pieces:,} pieces on {width:,} columns are over the limit of "
                f"{MOST_WEIGHTS:,} weights."
            )
        self._aim(Table.of(pd.DataFrame(np.zeros((1, width)), columns=self._features)))
        self._publish(np.array([float(cutoff) for cutoff in state.cutoffs]))
        self.accuracy_, self.upper_bound_ = state.accuracy, state.upper_bound
        self.class_sizes_ = state.class_sizes

    def _score(self, table: Table) -> Array:
        """Not from the form, which a finite domain lacks."""
        scores, values = self._levels(table), np.atleast_1d(self.cutoff_)[:, None]
        if np.isinf(values).any():
            return np.full(len(table), -np.sign(values.max()))
        scores -= values
        # A row on the cutoff is accepted, whichever way its sum was rounded.
        rounding = 0.0 if isinstance(self._bound, Claims) else TIE / 4 * np.abs(values)
        scores[np.abs(scores) <= rounding] = np.finfo(np.float64).tiny
        return np.asarray(scores.min(axis=0))

    def required_columns(self) -> pd.Index:
        columns: pd.Index = self._bound.columns
        return columns

    def _row_scorer(self) -> RowScorer | None:
        if isinstance(self._bound, Claims):
            return None
        faces = [
            LinearScorer(self._features, Linear(weights, -cutoff, {}), 1, TIE * abs(cutoff))
            for weights, cutoff in zip(self._weights(), np.ravel(self.cutoff_), strict=True)
        ]
        return FacesScorer(self._features, faces) if hasattr(self, "faces_") else faces[0]
