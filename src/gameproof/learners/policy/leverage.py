"""The scores that a logistic model would give its own rows if it had not been trained on them.

Leaving out a row takes one Newton step away from it. As in generalized cross-validation, all rows
get the mean leverage, so that the step needs only their scores.
"""

import numpy as np
from scipy.special import expit

from gameproof.data.dataset import Dataset
from gameproof.data.table import Array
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
    pull = np.bincount(groups, data.weights)[groups] * (np.count_nonzero(model.coef_) + 1)
    return pull / total if pull @ curvatures < _LARGEST_PULL * total**2 else None


def as_if_left_out(rows: HeldOut, pulls: Array) -> HeldOut:
    """`pulls` has a row for each model. No score moves toward its row's label."""
    pull = np.zeros_like(rows.honest)
    pull[: len(pulls)] = pulls
    honest, best, claimed = (
        scores - pull * (rows.deserving - expit(scores))
        for scores in (rows.honest, rows.best, rows.claimed)
    )
    return rows._replace(honest=honest, best=best, claimed=claimed)
