"""The calibrated chance that a person is a cheater, from the scores of a policy's models."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from gameproof.data.table import Array
from gameproof.learners.policy.thresholds import FAR, VETO, HeldOut

_KNOTS = np.array([0, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95, 0.99, 1])  # quantiles of the scores
_ROWS_PER_KNOT = 25  # of the rarer class
_BUNCH = 0.01  # how far above a threshold those who game are taken to land


class Risk(NamedTuple):
    """A log-odds: the `intercept`, plus one piecewise linear function of each model's score."""

    intercept: float
    knots: list[Array]
    heights: list[Array]

    @classmethod
    def of(cls, rows: HeldOut, thresholds: Array, models: int) -> "Risk":
        """Fitted on the first so many `models`, for scores that count from the `thresholds`."""
        from sklearn.linear_model import LogisticRegression  # slow to load

        scores, cheats, weights = _population(rows, thresholds)
        scores = scores[:models] - thresholds[:models, None]
        count = np.clip(np.bincount(cheats).min() // _ROWS_PER_KNOT, 2, len(_KNOTS))
        levels = _KNOTS[np.linspace(0, len(_KNOTS) - 1, count).round().astype(int)]
        steps = [-1e-6, 0, _BUNCH, 1.01 * _BUNCH] if len(cheats) > len(rows.share) else []
        knots = [np.unique([*np.quantile(each, levels), *steps]) for each in scores]
        # One ramp between each two knots, so the penalty falls on the rise between them.
        ramps = [
            np.clip((each[:, None] - at[:-1]) / np.diff(at), 0, 1)
            for each, at in zip(scores, knots, strict=True)
        ]
        design = np.hstack(ramps)
        if not design.shape[1]:
            share = np.average(cheats, weights=weights)
            return cls(float(logit(share)), knots, [np.zeros(1) for _ in knots])
        fit = LogisticRegression(C=10, solver="newton-cholesky")
        fit.fit(design, cheats, weights / weights.mean())
        rises = np.split(fit.coef_[0], np.cumsum([len(at) - 1 for at in knots])[:-1])
        return cls(float(fit.intercept_[0]), knots, [np.append(0, x.cumsum()) for x in rises])

    def chances(self, scores: list[Array]) -> Array:
        """Shape (n_rows,), from each model's acceptance scores."""
        terms = map(np.interp, scores, self.knots, self.heights)
        return np.asarray(expit(self.intercept + sum(terms)))


def _population(rows: HeldOut, thresholds: Array) -> tuple[Array, Array, Array]:
    """The scores that the policy will meet, who cheats, and the weights.

    A share below 1 is a forecast, so those who game are added, a little above the thresholds that
    they can reach. A share of 1 is the worst case, and the rows are taken as they are.
    """
    cuts = thresholds[:, None]
    is_in = (rows.honest[:VETO] >= cuts[:VETO]).any(axis=0) & (rows.honest[VETO] >= cuts[VETO])
    can = (rows.best[:VETO] >= cuts[:VETO]).any(axis=0)
    moving = np.flatnonzero(can & ~is_in & (rows.share > 0) & (rows.share < 1))
    honest, best = rows.honest[:, moving], np.minimum(rows.best[:, moving], FAR)
    aims = cuts + np.linspace(0, _BUNCH, len(moving))
    gamed = np.where((honest < cuts) & (best >= cuts), np.minimum(aims, best), honest)
    weights, moved = rows.weights.copy(), (rows.weights * rows.share)[moving]
    weights[moving] -= moved
    cheats = ~np.append(rows.deserving, rows.deserving[moving])
    return np.hstack([rows.honest, gamed]), cheats, np.append(weights, moved)
