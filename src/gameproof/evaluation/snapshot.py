"""What an audit keeps for its details: its own copy of the model, the threat and some rows."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gameproof.data.table import Context
from gameproof.evaluation.result import Audit, Trial
from gameproof.models.model import Model
from gameproof.threat.costs import FeatureCost
from gameproof.threat.costs.base import priced_column
from gameproof.threat.followers.survey import evidence

MOST_ROWS = 2000
SEARCH_LIMIT = 300
_MOST_CATEGORIES = 200


def snapshot(result: Audit) -> Audit:
    """The same audit, on which no later change to the model, the rows or the threat has effect."""
    size = max(MOST_ROWS // len(result.trials), 2)
    return replace(result, trials=[_copied(_sampled(trial, size)) for trial in result.trials])


def _copied(trial: Trial) -> Trial:
    with suppress(Exception):  # a model that holds a connection or a lock cannot be copied
        trial = replace(trial, model=deepcopy(trial.model))
    return replace(trial, threat=deepcopy(trial.threat))


def model_of(trial: Trial) -> Model:
    return Model(trial.model, trial.table, trial.threat, trial.threshold)


def column_prices(trial: Trial) -> dict[Hashable, Mapping[str, Any]]:
    """The per-column prices as the user wrote them, by name. Other costs have none."""
    cost = trial.threat.cost
    if not isinstance(cost, FeatureCost):
        return {}
    features = model_of(trial).features
    return {priced_column(key, trial.table, features): p for key, p in cost.prices.items()}


def _sampled(trial: Trial, size: int) -> Trial:
    """Half from each class, as far as the rarer one allows."""
    truth = trial.data
    counts = np.ones(len(trial.table)) if truth.sample_weight is None else truth.sample_weight
    classes = [np.flatnonzero((truth.deserving == side) & (counts > 0)) for side in (False, True)]
    random = np.random.default_rng(0)
    weights = np.zeros(len(counts))
    for rows, others, total in zip(classes, classes[::-1], truth.totals, strict=True):
        room = max(size // 2, size - len(others))
        chosen = random.choice(rows, min(room, len(rows)), replace=False)
        weights[chosen] = counts[chosen] * (total / counts[chosen].sum())
    kept = weights > 0
    # A category can be claimed only if some row shows it, so such rows come along without weight.
    for name, price in column_prices(trial).items():
        if price.get("switch") is not None:
            column: pd.Series = trial.table.column(name)
            lacking = ~(column.duplicated() | column.isin(column[kept]))
            kept[np.flatnonzero(lacking)[:_MOST_CATEGORIES]] = True
    rows = np.flatnonzero(kept)
    # The same rows as in the audit show the followers.
    context = replace(
        trial.table.context or Context({}, None, None),
        sample=evidence(trial.table, trial.threat).copy(),
    )
    return replace(
        trial,
        data=replace(truth.take(rows), sample_weight=weights[rows]).with_context(context),
        search_limit=min(trial.search_limit or SEARCH_LIMIT, SEARCH_LIMIT),
    )
