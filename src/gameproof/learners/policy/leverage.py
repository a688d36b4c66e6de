"""The scores that a logistic model would give its own rows if it had not been trained on them.

Leaving out a row takes one Newton step away from it. A row's leverage is taken as if
the columns were independent, so that the step needs no Hessian.
"""

import numpy as np
from scipy.special import expit

from gameproof.data.dataset import Dataset
from gameproof.data.design import Design
from gameproof.data.table import Array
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
    pull = weights / total * (count + _remoteness(model, data, curvatures / total))
    # The row's own curvature leaves with it.
    return np.asarray(pull / np.maximum(1 - pull * expit(scores) * expit(-scores), 0.1))


def _remoteness(model: StrategicLogisticRegression, data: Dataset, shares: Array) -> Array:
    """Each row's sum of squares in the standardized numeric columns, less the mean of that.

    An outlier in a skewed column all but sets that column's weight.
    """
    encoding = model.encoding_
    if not (is_read := model.coef_[0, : len(encoding.numeric)] != 0).any():
        return np.zeros(data.size)
    rows = with_numbers(data.map_tables(model.select_features), encoding.numeric)
    numbers = encoded(rows, encoding).design.parts[0].astype(np.float64)
    center = shares @ numbers
    variances = Design([numbers]).variances(shares, center)
    scale = np.divide(
        is_read, variances, np.zeros(len(center)), where=variances > 1e-14 * center**2
    )
    # Multiplied out, so that sparse rows stay sparse.
    squares = (numbers * numbers) @ scale - 2 * (numbers @ (center * scale)) + center**2 @ scale
    return np.asarray(np.maximum(squares, 0) - np.count_nonzero(scale))


def as_if_left_out(rows: HeldOut, pulls: Array) -> HeldOut:
    """`pulls` has a row for each model. No score moves toward its row's label."""
    pull = np.zeros_like(rows.honest)
    pull[: len(pulls)] = pulls
    honest, best, claimed = (
        scores - pull * (rows.deserving - expit(scores))
        for scores in (rows.honest, rows.best, rows.claimed)
    )
    return rows._replace(honest=honest, best=best, claimed=claimed)
