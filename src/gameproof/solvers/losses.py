"""Losses of a margin, and the score at which somebody who minimizes one comes to rest."""

import math
from dataclasses import dataclass

import numpy as np

from gameproof._util.compiled import inner, kernel
from gameproof.data.table import Array

_LOGISTIC, _TRIGONOMETRIC, _LINEAR = range(3)


@dataclass(frozen=True)
class Loss:
    """A convex, falling function of the margin, with a slope of −1 at the steepest.

    An adversary's margin is its score, or the learner's margin reversed if it is `spiteful`.
    """

    code: int
    spiteful: bool = False

    def __call__(self, margins: Array) -> Array:
        """The values, slopes and curvatures, as three rows."""
        return _evaluate(self.code, margins)

    def resting(self, starts: Array, pulls: Array) -> Array:
        """Solve margin = start − pull · slope(margin) for each start."""
        return _rest_all(self.code, starts, pulls)


LOSSES = {"logistic": Loss(_LOGISTIC), "trigonometric": Loss(_TRIGONOMETRIC)}
ADVERSARY_LOSSES = LOSSES | {"linear": Loss(_LINEAR), "worst-case": Loss(_LINEAR, spiteful=True)}


@inner
def value(code: int, margin: float) -> float:
    if code == _LOGISTIC:
        return max(-margin, 0.0) + math.log(1 + math.exp(-abs(margin)))
    if code == _LINEAR or margin <= -1:
        return -margin
    return 0.0 if margin >= 1 else (1 - margin) / 2 - math.cos(math.pi / 2 * margin) / math.pi


@inner
def derivatives(code: int, margin: float) -> tuple[float, float, float]:
    """The first three."""
    if code == _LOGISTIC:
        small = math.exp(-abs(margin))
        large = 1 / (1 + small)
        wrong = large * (small if margin > 0 else 1.0)
        curvature = small * large * large
        return -wrong, curvature, curvature * (2 * wrong - 1)
    if code == _LINEAR or abs(margin) >= 1:
        return -1.0 if code == _LINEAR or margin < 0 else 0.0, 0.0, 0.0
    sine = math.sin(math.pi / 2 * margin)
    cosine = math.sqrt((1 - sine) * (1 + sine))
    return (sine - 1) / 2, math.pi / 4 * cosine, -(math.pi**2) / 8 * sine


@inner
def rest(code: int, start: float, pull: float) -> tuple[float, float, float, float]:
    """The margin that equals start − pull · slope(margin), and the three derivatives there."""
    if code == _LINEAR:
        return start + pull, -1.0, 0.0, 0.0
    # The slope bends only at zero, so Newton's method never overshoots from that side.
    margin = min(max(0.0, start), start + pull)
    for _ in range(200):
        slope, curvature, twist = derivatives(code, margin)
        step = (start - margin - pull * slope) / (1 + pull * curvature)
        margin += step
        if not abs(step) > 1e-8 * max(1.0, abs(margin)):
            break
    return margin, slope + step * curvature, curvature + step * twist, twist


@kernel()
def _evaluate(code: int, margins: Array) -> Array:
    result = np.empty((3, len(margins)))
    for row, margin in enumerate(margins):
        result[0, row] = value(code, margin)
        result[1, row], result[2, row], _ = derivatives(code, margin)
    return result


@kernel()
def _rest_all(code: int, starts: Array, pulls: Array) -> Array:
    margins = np.empty(len(starts))
    for row in range(len(starts)):
        margins[row] = rest(code, starts[row], pulls[row])[0]
    return margins
