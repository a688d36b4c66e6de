"""The scores that a logistic model would give its own rows if it had not been trained on them.

Leaving out a row takes one Newton step away from it. A row's leverage is taken as if
the columns were independent, so that the step needs no Hessian.
"""

import numpy as np
from scipy.special import expit

from gameproof.data.dataset import Dataset
from gameproof.data.design import Design
from gameproof.data.table import Array
from gameproof.data.values import is_sparse
from gameproof.learners.encoding import encoded, with_numbers
from gameproof.learners.logistic import StrategicLogisticRegression
from gameproof.learners.policy.thresholds import HeldOut

_LARGEST_PULL = 0.5  # in log-odds, on average near the threshold, for one step to be enough


def pulls(model: StrategicLogisticRegression, data: Dataset, leaders: Array) -> Array | None:
    """How far each row has drawn its own score, per unit of its residual.

    Rows with the same leader draw together. None if the rows are too few for the model's weights.
    """
    scores, groups = model.acceptance_score(data.table), 2 * leaders + data.deserving
    curvatures = data.weights * expit(scores) * expit(-scores)
    total = float(curvatures.sum())
    weights, count = np.bincount(groups, data.weights)[groups], np.count_nonzero(model.coef_) + 1
    if not count * weights @ curvatures < _LARGEST_PULL * total**2:
        return None
    pull = weights / total * _leverages(model, data, curvatures)
    # The row's own curvature leaves with it. For a row that holds most of it, one step overshoots.
    return np.asarray(pull / np.maximum(1 - pull * expit(scores) * expit(-scores), 0.5))


def _leverages(model: StrategicLogisticRegression, data: Dataset, curvatures: Array) -> Array:
    """One for the intercept, and each row's sum of squares in the standardized columns.

    An outlier in a skewed column all but sets that column's weight. The few rows of a rare
    category would too, but the penalty holds them back.
    """
    encoding, shares = model.encoding_, curvatures / curvatures.sum()
    rows = with_numbers(data.map_tables(model.select_features), encoding.numeric)
    design = encoded(rows, encoding).design
    center = design.sum_rows(shares)
    variances = design.variances(shares, center)
    is_read = (model.coef_[0] != 0) & (variances > 1e-14 * center**2)
    penalty = model.alpha * data.weights.sum() / curvatures.sum()
    variances[len(encoding.numeric) : encoding.first_word] += penalty
    scale = np.divide(1, variances, np.zeros(len(center)), where=is_read)
    # Multiplied out, so that sparse rows stay sparse.
    parts = (part.astype(np.float64, copy=False) for part in design.parts)
    squared = Design([part.power(2) if is_sparse(part) else part**2 for part in parts])
    squares = squared.times(scale) - 2 * design.times(center * scale) + center**2 @ scale
    return np.asarray(1 + np.maximum(squares, 0))


def as_if_left_out(rows: HeldOut, pulls: Array) -> HeldOut:
    """`pulls` has a row for each model. No score moves toward its row's label."""
    pull = np.zeros_like(rows.honest)
    pull[: len(pulls)] = pulls
    honest, best, claimed = (
        scores - pull * (rows.deserving - expit(scores))
        for scores in (rows.honest, rows.best, rows.claimed)
    )
    return rows._replace(honest=honest, best=best, claimed=claimed)
