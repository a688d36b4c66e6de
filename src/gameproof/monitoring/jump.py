"""The test for gaming: do rows go missing just below the threshold?

Drift changes the density of the scores smoothly. People who game leave the rejected side and land
on the accepted one, so the density jumps at the threshold. Both tests fit a line on each side, and
measure the gap between the two lines' ends.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from gameproof.data.table import Array

_POWER = 0.8
_MOST_HIDDEN = 0.5  # a quiet test that could miss this share has shown nothing
_LEAST_ROWS = 20  # to expect of each period on each side
_LEAST_SCORES = 8  # distinct ones, for the line on each side
# These three are divided by the fifth root of the number of rows. What a smooth curve adds to the
# gap falls with the cube of the bandwidth, and so faster than the sampling error.
_RATIO_SPAN, _DENSITY_SPAN = 4.0, 2.5  # in normal scores of the ranks
_WIDEST = 2.6  # in standard deviations of the score
_ALLOWANCE = 1.1  # widens the error, for the bias that the lines still have
_LUMP_CORRELATION = 0.1  # among rows with one score: no lump outweighs ten single rows
_BINS = 10  # of the histogram, in one bandwidth
_PLACEBO_REACH = 5  # in bandwidths from the threshold
_PLACEBO_FREEDOM = 10  # about how many independent jumps fit there

_FEW = "Too few rows lie near the threshold."
_NONE_PASS = "No row of one period passes the threshold. Give all applications, accepted ones too."
_LUMPY = "The scores near the threshold are too lumpy: many rows share a few values."


@dataclass(frozen=True)
class Jump:
    """The outcome of `jump_test`. The figures are NaN if no lines could be fitted.

    Attributes
    ----------
    p_value : float
        One-sided: small if rows are missing on the rejected side.
    z : float
        The normal deviate with that p-value.
    detectable : float
        The smallest share of the rows just below the threshold whose leaving the test would see
        four times in five, wherever they land. It sees fewer if they land just above.
    why_unknown : str or None
        A sentence, if the test cannot tell: it fitted no lines, or is quiet but could miss half.
    """

    p_value: float = np.nan
    z: float = np.nan
    detectable: float = np.nan
    why_unknown: str | None = None


@dataclass(frozen=True)
class _Gap:
    """A jump in a log density or in log-odds, to first order."""

    size: float
    error: float
    sampling_error: float  # what the error would be without lumps
    freedom: float  # the error's degrees of freedom


def jump_test(now: Array, before: Array | None = None, level: float = 0.05) -> Jump:
    """Test whether rows are missing just below a threshold.

    Parameters
    ----------
    now, before : float arrays of shape (n_rows,)
        Each period's scores minus the threshold, accepted from 0 on. Only finite ones count.
        Without `before`, the density of `now` is taken to be smooth unless people game.
    level : float
        The p-value below which the caller raises an alarm.
    """
    periods = [each[np.isfinite(each)] for each in (now, before) if each is not None]
    periods = [_rounded(each) for each in periods]
    scores, counts = np.unique(np.concatenate(periods), return_counts=True)
    sides = [counts[scores < 0], counts[scores >= 0]]
    shorter = min(map(len, periods)) / max(counts.sum(), 1)
    if shorter * min(side.sum() for side in sides) < _LEAST_ROWS:
        return Jump(why_unknown=_FEW)
    if not all((each >= 0).any() for each in periods):  # gaming cannot empty that side
        return Jump(why_unknown=_NONE_PASS)
    if min(map(len, sides)) < _LEAST_SCORES:
        return Jump(why_unknown=_LUMPY)

    gap = _density_gap(scores, counts) if before is None else _ratio_gap(scores, counts, periods[0])
    error = _ALLOWANCE * gap.error
    p_value = max(stdtr(gap.freedom, -gap.size / error), np.finfo(float).tiny)
    needed = stdtrit(gap.freedom, 1 - level) + stdtrit(gap.freedom, _POWER)
    detectable = -np.expm1(-needed * error)
    why_unknown = None
    if p_value >= level and detectable > _MOST_HIDDEN:
        why_unknown = _LUMPY if gap.error > 1.5 * gap.sampling_error else _FEW
    return Jump(float(p_value), float(-ndtri(p_value)), float(detectable), why_unknown)


def _ratio_gap(scores: Array, counts: Array, now: Array) -> _Gap:
    """The jump in the log-odds that a row is of this period, and not of the one before.

    `scores` are the distinct margins of both periods in order, and `counts` their numbers of rows.
    The lines are fitted to shares: log-odds are infinite where everybody has left.
    """
    recent = np.bincount(np.searchsorted(scores, np.sort(now)), minlength=len(scores))
    shares, total, rejected = recent / counts, counts.sum(), scores < 0
    # The earlier rows set the window, because a heap of people who game would shrink it.
    bandwidth = _bandwidth(scores, counts - recent, _RATIO_SPAN, len(now) * (1 - len(now) / total))
    distances = np.abs(scores)
    # The rows with one score may drift as one, so a lump is one observation, of limited weight.
    weights = counts / (1 + (counts - 1) * _LUMP_CORRELATION)

    influence, residuals = np.zeros((2, len(scores)))
    for side in (rejected, ~rejected):
        reach = max(bandwidth, 1.2 * np.sort(distances[side])[_LEAST_SCORES - 1])
        near = side & (distances < reach)
        design, fit = _line(distances[near] / reach, weights[near])
        influence[near] = fit[0]
        # A point pulls the line toward itself, which hides part of its error (HC2).
        leverages = np.minimum(np.sum(design * fit.T, axis=1), 1 - 1e-9)
        residuals[near] = (shares[near] - design @ (fit @ shares[near])) / np.sqrt(1 - leverages)

    gap = float(np.where(rejected, -influence, influence) @ shares)
    # Without a jump, both sides have one share. It sets the least variance, which holds even
    # where a side has no rows of one period, and so no residuals.
    local = np.average(shares, weights=np.abs(influence))
    spread = max(local * (1 - local), 1 / total)
    sampling = spread * np.sum(influence**2 / counts)
    variance = max(sampling, np.sum((influence * residuals) ** 2))
    terms = influence**2 / weights
    freedom = terms.sum() ** 2 / np.sum(terms**2)  # Satterthwaite
    return _Gap(gap / spread, variance**0.5 / spread, sampling**0.5 / spread, freedom)


def _density_gap(scores: Array, counts: Array) -> _Gap:
    """The jump in the log density of one period, with an error from the jumps at other cuts.

    `scores` are its distinct margins in order, and `counts` their numbers of rows.
    """
    # Each score is spread over one step of its scale. Otherwise whole-numbered scores would always
    # have a heap on the threshold, and an empty bin below it.
    half_step = np.diff(scores).min() / 2
    borders = np.column_stack([scores - half_step, scores + half_step]).ravel()
    below = np.column_stack([np.cumsum(counts) - counts, np.cumsum(counts)]).ravel()
    cut = np.searchsorted(scores, 0)
    threshold = np.clip(0, scores[cut - 1] + half_step, scores[cut] - half_step)
    spacing = (scores[cut + _LEAST_SCORES - 1] - threshold) / (_LEAST_SCORES - 0.5)
    width = max(_bandwidth(scores, counts, _DENSITY_SPAN, counts.sum()) / _BINS, spacing)
    n_bins = (_PLACEBO_REACH + 1) * _BINS
    edges = threshold + width * np.arange(-n_bins, n_bins + 1)
    histogram = np.diff(np.interp(edges, borders, below))

    roots = 2 * np.sqrt(histogram + 3 / 8)  # Anscombe's transform gives counts a variance of 1
    _, (end, _) = _line((np.arange(_BINS) + 0.5) / _BINS, np.ones(_BINS))
    contrast = np.r_[-end[::-1], end]
    jumps = np.correlate(roots, contrast)
    middle = len(jumps) // 2
    # Cuts within a bandwidth see the gaming too, and those with no rows near them see nothing.
    others = np.abs(np.arange(len(jumps)) - middle) > _BINS
    rows_near = np.correlate(histogram, np.ones(2 * _BINS))
    sampling = np.sum(contrast**2)
    variance = max(sampling, np.average(jumps[others] ** 2, weights=rows_near[others] + 1))
    unit = roots[n_bins - _BINS : n_bins + _BINS].mean() / 2
    return _Gap(jumps[middle] / unit, variance**0.5 / unit, sampling**0.5 / unit, _PLACEBO_FREEDOM)


def _rounded(margins: Array) -> Array:
    """To twelve digits, so that rounding errors do not split a lump into several scores."""
    mantissas, exponents = np.frexp(margins.astype(float))
    return np.asarray(np.ldexp(mantissas.round(12), exponents))


def _bandwidth(scores: Array, counts: Array, span: float, rows: float) -> float:
    """How far from the threshold the lines reach, for an estimate that rests on `rows` rows.

    Ranks keep the window off a steep end of the scores. But they stretch it across a valley between
    two classes, where drift bends the most, so the scores' spread limits it too.
    """
    shrink = rows**-0.2
    ranks = np.cumsum(counts) / counts.sum()
    centre = ndtri(counts[scores < 0].sum() / counts.sum())
    marks = ndtr([centre - span * shrink, centre + span * shrink, -1, 1])
    low, high, lower, upper = np.interp(marks, ranks, scores)
    return float(min(-low, high, _WIDEST * shrink * (upper - lower) / 2))


def _line(distances: Array, weights: Array) -> tuple[Array, Array]:
    """Local linear regression with a triangular kernel, at distances from 0 to 1.

    Returns the design, of shape (n_points, 2), and the matrix of shape (2, n_points) that turns
    the points' values into the line's height at 0 and its slope.
    """
    design = np.column_stack([np.ones(len(distances)), distances])
    weighted = design.T * weights * (1 - distances)
    return design, np.linalg.solve(weighted @ design, weighted)
