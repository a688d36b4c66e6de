"""The two pictures of monitoring: who is missing below a threshold, and at which prices."""

from collections.abc import Iterable, Mapping

import numpy as np

from gameproof.data.table import Array
from gameproof.monitoring.result import Monitoring
from gameproof.report.charts import Chart, Line, Point, in_percent, spanning
from gameproof.report.phrases import number

_PERIODS = {"now": ("Now", "model solid"), "before": ("Before", "current solid thin")}
_VANISHED = "share", "share_low", "share_high"


def score_chart(seen: Monitoring, margins: Mapping[str, Array], marks_gap: bool) -> Chart:
    """Each period's histogram around one threshold, from its `margins` by period.

    With `marks_gap` it shades the rejected who are missing: against the earlier period after
    its drift, or without one, against the first bin of the accepted.
    """
    finite = np.concatenate([each[np.isfinite(each)] for each in margins.values()])
    rejected = -finite[finite < 0]
    reach = float(np.quantile(rejected, 0.8)) if len(rejected) else 1.0
    x = spanning("Score minus threshold: rejected to the left of 0", -reach, reach, number)
    # About as many bins as keep the noise in each below a jump that the test can see.
    count = int(np.clip(np.sqrt(len(rejected) / len(margins)) / 5, 3, 15))
    edges = np.arange(-count, count + 1) * (max(x.ticks) / count)
    shares = {
        name: np.histogram(each, edges)[0] / seen.rows[name] for name, each in margins.items()
    }
    lines = [
        Line(*_PERIODS[name], _steps(edges, shares[name])) for name in _PERIODS if name in shares
    ]
    y = spanning("Share of the period's rows", 0, max(map(max, shares.values())), in_percent)
    lines.append(_upright("Threshold", "ink dashed", 0, y.ticks))
    if marks_gap:
        now = shares["now"]
        if "before" in shares:
            honest = shares["before"]
            if seen.expected is not None:
                honest = np.histogram(margins["before"], edges, weights=seen.expected)[0]
                honest = honest / seen.rows["now"]
                lines.append(Line("Expected from drift", "current dashed", _steps(edges, honest)))
            gap = _band(edges[: count + 1], now[:count], np.maximum(now, honest)[:count])
        else:
            last = now[count - 1 : count]
            gap = _band(edges[count - 1 : count + 1], last, np.maximum(last, now[count]))
        label = "Missing among the rejected" if "before" in shares else "The step at the threshold"
        lines.append(Line(label, "plain area", gap))
    return Chart(x, y, lines)


def price_chart(seen: Monitoring) -> Chart:
    """The share who vanished in each band of finite prices, with the estimated and stated gain."""
    assert seen.thinning is not None
    bands = seen.thinning[np.isfinite(seen.thinning["high"])]
    edges = np.append(0, bands["high"])
    # A band of few rows can reach far below zero, which says nothing but would flatten the rest.
    share, low, high = (bands[name].to_numpy().clip(-0.5, 1) for name in _VANISHED)
    is_multiple = isinstance(seen.stated_gain, str)
    stated = 1.0 if is_multiple else float(seen.stated_gain)
    title = "Price of acceptance" + ", as a multiple of each person's gain" * is_multiple
    x = spanning(title, 0, max(edges[-1], stated), number)
    y = spanning(
        "Rejected people who vanished", low.min(initial=0), high.max(initial=0), in_percent
    )
    lines = [
        Line("Vanished", "model solid", _steps(edges, share)),
        Line("Its 95% interval", "model area", _band(edges, low, high)),
    ]
    if seen.gain is not None:
        ends = np.minimum(seen.intervals["gain"], max(x.ticks))
        bottom, top = np.array([[min(y.ticks)], [max(y.ticks)]])
        lines.append(_upright("Estimated gain", "plain solid", seen.gain, y.ticks))
        lines.append(Line("Its 95% interval", "plain area", _band(ends, bottom, top)))
    return Chart(x, y, [*lines, _upright("Stated gain", "ink dashed", stated, y.ticks)])


def _steps(edges: Array, heights: Array) -> list[Point]:
    """The outline of a histogram, from n + 1 edges and n heights."""
    return list(zip(edges.repeat(2)[1:-1].tolist(), heights.repeat(2).tolist(), strict=True))


def _band(edges: Array, low: Array, high: Array) -> list[Point]:
    """The outline of the area between two histograms."""
    return _steps(edges, low) + _steps(edges, high)[::-1]


def _upright(label: str, style: str, place: float, heights: Iterable[float]) -> Line:
    return Line(label, style, [(place, min(heights)), (place, max(heights))])
