"""Run an export before it is written, and compare its answers with the model's."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from gameproof._util.errors import DataWarning, InputError
from gameproof.data.table import Array, Table
from gameproof.exporting.edge_rows import edge_rows, refused_rows
from gameproof.exporting.rule import Number, Rule, column_names
from gameproof.fitted import FittedModel, FittedPolicy
from gameproof.models.routes import route_of


class Draft(NamedTuple):
    """A file's `content`, and a function that runs just that content on rows.

    `run` takes a frame of `Rule.columns`: float64 with NaN for an empty cell, or objects with None
    for text. It gives `score`, `decision` and, for a policy, `check` (null if none is asked for),
    in the same order. The score of a refused row is NaN.
    """

    content: bytes
    run: Callable[[pd.DataFrame], pd.DataFrame]


def check(draft: Draft, rule: Rule, model: FittedModel, checked: str | None) -> None:
    """Raises `InputError` unless the draft answers as the model does on the rule's edge rows."""
    rows = edge_rows(rule)
    wanted, scores = _answers(model, rows, checked)
    tried = pd.concat([rows, refused_rows(rule, rows[:1])], ignore_index=True)
    answers = draft.run(tried)
    is_rejected = answers["score"].isna() & (answers["decision"] == rule.labels[0])
    is_wrong = ~is_rejected.to_numpy()  # as it is for a refused row
    got, rounding = answers[: len(rows)], _rounding(rule, rows)
    is_same = np.abs(got["score"].to_numpy(float, na_value=np.nan) - wanted["score"]) <= rounding
    is_tied = (np.abs(scores) < rounding).any(axis=0)
    for name in wanted.columns.drop("score"):
        ours, theirs = (each[name].to_numpy(object, na_value=None) for each in (got, wanted))
        is_same &= (ours == theirs) | is_tied
    is_wrong[: len(rows)] = ~is_same
    if is_wrong.any():
        row = int(is_wrong.argmax())
        expected = wanted.iloc[row].to_dict() if row < len(rows) else "refuses it"
        raise InputError(
            f"The export differs from the model on {is_wrong.sum():,} of {len(tried):,} trial "
            f"rows, so nothing was written. For {tried.iloc[row].to_dict()!s:.400} it gives "
            f"{answers.iloc[row].to_dict()}, and the model {expected}."
        )


def _answers(
    model: FittedModel, rows: pd.DataFrame, checked: str | None
) -> tuple[pd.DataFrame, Array]:
    """The model's own answers, and the scores behind them, of shape (n_routes, n_rows)."""
    table = Table.of(rows.reindex(columns=column_names(model), fill_value=0.0))
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        if not isinstance(model, FittedPolicy):
            score = model.acceptance_score(table)
            return pd.DataFrame({"score": score, "decision": model.predict(table)}), score[None]
        # As `decide`, without the time that its reasons take.
        scores, route = (
            model.routes_.scores(model.select_features(table)),
            model.route_after(checked),
        )
    scores = scores[[route]] if route else scores
    routes = route_of(scores > 0)
    names = np.array([None, *(each.name for each, _ in model.routes_.checks), None], object)
    decisions = np.array(["accept", "check", "reject"])[np.sign(routes)]
    return pd.DataFrame({"score": scores[0], "decision": decisions, "check": names[routes]}), scores


def _rounding(rule: Rule, rows: pd.DataFrame) -> Array:
    """How far the order of adding can move each row's score. The model's own order varies."""
    rounding = np.full(len(rows), 1e-300)
    for scorer in rule.scorers:
        if not isinstance(scorer, list):
            rounding += 1e-14 * len(scorer.roots) * np.abs(scorer.value).max()
            continue
        for total in scorer:
            size = np.full(len(rows), abs(total.intercept))
            for position, slope, empty in total.terms:
                feature = rule.features[position]
                if isinstance(feature, Number):
                    size += np.fmax(np.abs(slope * rows[feature.column].to_numpy()), abs(empty))
                else:
                    size += np.abs(feature.values).max()
            rounding += 1e-12 * size
    return rounding
