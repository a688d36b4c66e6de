"""The threshold at which a model rejects at most a given share of the deserving."""

import math
from numbers import Real
from typing import NamedTuple

import numpy as np

from gameproof._util.errors import InputError
from gameproof.data.dataset import Dataset
from gameproof.data.partitions import Partitions
from gameproof.data.table import Array
from gameproof.learners.policy import Policy
from gameproof.models.rules import RULED_SCORE, model_of
from gameproof.threat.threat import Threat

_BINS = 2**12  # per pass over the scores
_MARGIN = 1e-6  # below the lowest score, relative to its size: more than rounding in float32


class _Scores(NamedTuple):
    """Each row's acceptance score, and its weight if it is deserving or else 0. Both (n_rows,)."""

    values: Array
    weights: Array


def cut_for(model: object, data: Dataset, threat: Threat, max_rejected: float) -> float:
    """The acceptance score, for `Model.cut_at`, that rejects the most rows within the limit.

    Rows with the same score share a fate, so ties leave part of the limit unused.
    """
    if not (isinstance(max_rejected, Real) and 0 < max_rejected < 1):
        raise InputError(
            "max_rejected must be a share between 0 and 1, such as 0.05 for 5%, "
            f"not {max_rejected!r:.60}."
        )
    scores = data.partitions.map(_scores, model, threat).persist()
    if max_rejected * (rows := scores.map_reduce(_counted)) < 1 - 1e-9:
        raise InputError(
            f"A limit of {max_rejected:g} on rejections needs {math.ceil(1 / max_rejected):,} "
            f"deserving rows, and there are {rows:,}. "
            + (f"The nearest limit that can be met is {_above(1 / rows):g}." if rows > 1 else "")
        )
    lowest = _lowest_accepted(scores, max_rejected, data.totals[1])
    if lowest == -RULED_SCORE:
        raise InputError(
            f"The rules alone reject more than {max_rejected:g} of the deserving. Ease the rules, "
            "or raise max_rejected."
        )
    below = max(scores.map_reduce(_highest_below, lowest))
    if below <= -RULED_SCORE:
        return lowest - _MARGIN * max(abs(lowest), 1)
    # Halfway between neighbouring scores, so that rounding decides nobody's fate.
    return max(below / 2 + lowest / 2, math.nextafter(below, math.inf))


def _lowest_accepted(scores: Partitions[_Scores], limit: float, total: float) -> float:
    """The first deserving score at which the weight up to it passes the limit.

    Histograms close in on it, so that no scores have to leave their partitions.
    """
    low, high = -math.inf, math.inf
    while True:
        ends = scores.map_reduce(_ends_within, low, high)
        low, high = min(ends), max(ends)
        if low == high:
            return low
        edges = np.linspace(low, high, _BINS)
        up_to = np.cumsum(scores.map_reduce(_histogram, edges)) / total
        first = min(int(np.searchsorted(up_to, limit, "right")), int(np.argmax(up_to)))
        low, high = math.nextafter(edges[first - 1], math.inf) if first else low, edges[first]


def _scores(data: Dataset, estimator: object, threat: Threat) -> _Scores:
    model = model_of(estimator, data.table, threat)
    if isinstance(model.classifier, Policy):
        raise InputError(
            "A policy sets its own thresholds in training. Leave max_rejected out of the audit, or "
            "give it to Policy and fit again."
        )
    if not model.has_score:
        raise InputError(
            f"max_rejected moves the threshold on a score, and {type(estimator).__name__} gives "
            "only decisions. Leave max_rejected out."
        )
    values = model.acceptance_scores(data.table)
    if not np.isfinite(values).all():
        raise InputError("max_rejected needs finite scores, and the model gives some that are not.")
    weights = 1.0 if data.sample_weight is None else data.sample_weight
    return _Scores(values, weights * data.deserving)


def _counted(scores: _Scores) -> int:
    return int(np.count_nonzero(scores.weights))


def _ends_within(scores: _Scores, low: float, high: float) -> list[float]:
    """The least and the greatest deserving score from `low` to `high`, if there are any."""
    inside = scores.values[(scores.weights > 0) & (low <= scores.values) & (scores.values <= high)]
    return [float(inside.min()), float(inside.max())] if len(inside) else []


def _histogram(scores: _Scores, edges: Array) -> Array:
    """The deserving weight up to each edge, and above the edge before."""
    return np.bincount(edges.searchsorted(scores.values), scores.weights, len(edges) + 1)[:-1]


def _highest_below(scores: _Scores, level: float) -> list[float]:
    return [float(scores.values.max(initial=-math.inf, where=scores.values < level))]


def _above(share: float) -> float:
    """Rounded up to two digits."""
    unit = 10.0 ** (math.floor(math.log10(share)) - 1)
    return math.ceil(share / unit - 1e-9) * unit
