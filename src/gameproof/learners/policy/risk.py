"""Calibrate the risk of a policy."""

import numpy as np
from scipy.special import logit

from gameproof.data.table import Array
from gameproof.fitted.policy.risk import Risk
from gameproof.learners.policy.thresholds import VETO, HeldOut

_KNOTS = np.array([0, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95, 0.99, 1])  # quantiles of the scores
_ROWS_PER_KNOT = 25  # of the rarer class
_BUNCH = 0.01  # those who game land this close above a threshold


def calibrated_risk(rows: HeldOut, thresholds: Array, gamed: Array) -> Risk:
    """For scores that count from the `thresholds`.

    `gamed`, of shape (n_models, n_moves), holds those of some people who have gamed their way
    in. They stand for all who would, and there may be none.
    """
    from sklearn.linear_model import LogisticRegression  # slow to load

    scores, cheats, weights = _population(rows, thresholds, gamed)
    count = np.clip(np.bincount(cheats).min() // _ROWS_PER_KNOT, 2, len(_KNOTS))
    levels = _KNOTS[np.linspace(0, len(_KNOTS) - 1, count).round().astype(int)]
    steps = [-1e-6, 0, _BUNCH, 1.01 * _BUNCH] if gamed.size else []
    knots = [np.unique([*np.quantile(each, levels), *steps]) for each in scores]
    # One ramp between each two knots, so the penalty falls on the rise between them.
    ramps = [
        np.clip((each[:, None] - at[:-1]) / np.diff(at), 0, 1)
        for each, at in zip(scores, knots, strict=True)
    ]
    design = np.hstack(ramps)
    if not design.shape[1]:
        share = np.average(cheats, weights=weights)
        return Risk(float(logit(share)), knots, [np.zeros(1) for _ in knots])
    fit = LogisticRegression(C=10, solver="newton-cholesky")
    fit.fit(design, cheats, weights / weights.mean())
    rises = np.split(fit.coef_[0], np.cumsum([len(at) - 1 for at in knots])[:-1])
    return Risk(float(fit.intercept_[0]), knots, [np.append(0, x.cumsum()) for x in rises])


def _population(rows: HeldOut, thresholds: Array, gamed: Array) -> tuple[Array, Array, Array]:
    """The scores that the policy will meet, who cheats, and the weights."""
    honest, best = (scores - thresholds[:, None] for scores in (rows.honest, rows.best))
    is_in = (honest[:VETO] >= 0).any(axis=0) & (honest[VETO] >= 0)
    moving = np.flatnonzero((best[:VETO] >= 0).any(axis=0) & ~is_in & bool(gamed.size))
    weights, moved = rows.weights.copy(), (rows.weights * rows.share)[moving]
    weights[moving] -= moved
    landed = gamed[:, np.arange(len(moving)) % max(gamed.shape[1], 1)]
    cheats = ~np.append(rows.deserving, rows.deserving[moving])
    return np.hstack([honest[: len(gamed)], landed]), cheats, np.append(weights, moved)
