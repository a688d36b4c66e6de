"""The rows of one period, as the model decides on them."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from gameproof.data.table import Array, Table
from gameproof.models.model import Model
from gameproof.models.routes import Routes, Scored
from gameproof.models.rules import model_of
from gameproof.threat.threat import Threat

_MOST_MISPLACED = 0.01  # of the rows, on the wrong side of a threshold that had to be inferred


@dataclass(frozen=True, eq=False)
class Period:
    """One period's rows in memory: all or a sample, and only the first of each person.

    Attributes
    ----------
    model : Model
        Bound to `table`, so that `search_for(model, table, threat, limit)` searches these rows.
    table : Table
        Grouped by the threat's dummies, and without its label.
    margins : float array of shape (n_thresholds, n_rows)
        Score minus threshold, which passes from 0 on. It is NaN where that threshold does not
        decide: a rule does, or another model of a policy.
    thresholds : list of str
        The name of each: "model", and in a policy also those of its checks, and "veto".
    accepted : bool array of shape (n_rows,)
        The outcome if the row is true.
    deserving : bool array of shape (n_rows,), or None without labels
    """

    model: Model
    table: Table
    margins: Array
    thresholds: list[str]
    accepted: Array
    deserving: Array | None = None

    @classmethod
    def of(
        cls,
        estimator: object,
        table: Table,
        threat: Threat,
        threshold: float | None = None,
        deserving: Array | None = None,
    ) -> "Period":
        """Score a grouped table. The first four arguments are those of `model_of`."""
        model = model_of(estimator, table, threat, threshold)
        accepted = model.accepts(table)
        if model.boundary is not None and isinstance(model.bare.form.score, Routes):
            named = _policy_margins(model.bare, table)
        else:
            named = [("model", _margins(model, table, accepted))]
        names, margins = zip(*named, strict=True)
        scored = np.where(model.verdicts(table) == 0, margins, np.nan)
        return cls(model, table, scored, list(names), accepted, deserving)

    def __len__(self) -> int:
        return len(self.table)


def _margins(model: Model, table: Table, accepted: Array) -> Array:
    """Shape (n_rows,). All are NaN for a model whose decision is no threshold on its score."""
    scores, boundary = model.acceptance_scores(table), model.boundary
    if boundary is None and model.threshold is not None:
        boundary = model.boundary_at(model.threshold)
    if boundary is None:
        boundary = scores[accepted].min(initial=scores.max())
        if np.mean((scores >= boundary) != accepted) > _MOST_MISPLACED:
            return np.full(len(table), np.nan)
    # A tie or a rounding error may lie on either side, and the model's own decision says which.
    distances = np.abs(scores - boundary)
    return np.where(accepted, distances, -np.maximum(distances, np.finfo(float).tiny))


def _policy_margins(model: Model, table: Table) -> list[tuple[str, Array]]:
    """Each model's margins, on the rows whose route would change if they crossed its threshold."""
    routes = cast(Routes[Scored], model.form.score)
    rows = model.transformed(table.select(model.features))
    margins = np.array([each.acceptance_score(rows) for each in routes.models])
    margins -= model.form.boundary
    is_open = np.ones(len(table), bool)
    last = []
    if routes.veto is not None:
        veto = routes.veto.acceptance_score(rows) - model.form.boundary
        is_open = veto >= 0
        last = [("veto", np.where((margins >= 0).any(axis=0), veto, np.nan))]
    named = []
    for name, own in zip(["model", *(c.name for c, _ in routes.checks)], margins, strict=True):
        named.append((name, np.where(is_open, own, np.nan)))
        is_open = is_open & (own < 0)
    return named + last
