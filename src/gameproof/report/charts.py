"""Where the marks of the line charts go, in percent of the plot from its top left.

The template draws them as SVG that stretches to any width while its text keeps its size.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import pandas as pd

from gameproof.evaluation import Audit
from gameproof.report.phrases import MODELS, by_share, number

Point = tuple[float, float]
_STRATEGIES = {
    "left alone": ("Plain, left alone", "current dashed"),
    "latest rows": ("Retrained on the latest rows", "plain dotted"),
    "all rows": ("Retrained on all rows so far", "plain solid"),
    "hardened": ("Hardened", "hardened solid"),
}


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: dict[float, str]

    def place(self, value: float) -> float:
        low, high = min(self.ticks), max(self.ticks)
        return round(100 * (value - low) / (high - low), 2)


@dataclass(frozen=True)
class Line:
    """`mark` is where the model stands now. The style "area" fills the outline in `points`."""

    label: str
    style: str
    points: list[Point]
    mark: Point | None = None


@dataclass(frozen=True)
class Chart:
    x: Axis
    y: Axis
    lines: list[Line]

    def place(self, point: Point) -> Point:
        return self.x.place(point[0]), round(100 - self.y.place(point[1]), 2)


def threshold_chart(audits: Mapping[str, Audit]) -> Chart:
    lines = []
    for name, audit in audits.items():
        if (curve := audit.details.thresholds).empty:
            continue
        for figure, label, style in [
            *_gamed(audit, curve, "cheaters_stopped", "stopped_at_most"),
            ("stopped_ungamed", "nobody games", "dashed"),
        ]:
            points = list(zip(curve["deserving_rejected"], curve[figure], strict=True))
            mark = points[curve["current"].argmax()]
            lines.append(Line(_label(name, label), f"{name} {style}", points, mark))
    return Chart(_shares("Deserving people rejected"), _shares("Cheaters stopped"), lines)


def gain_chart(audits: Mapping[str, Audit]) -> Chart:
    lines = []
    for name, audit in audits.items():
        if (curve := audit.details.gains).empty:
            continue
        for figure, label, style in _gamed(audit, curve, "floor", "accuracy"):
            points = list(zip(curve["multiple"], curve[figure], strict=True))
            mark = next(point for point in points if point[0] == 1)
            lines.append(Line(_label(name, label), f"{name} {style}", points, mark))
    gain = next(iter(audits.values())).assumptions.gain
    if isinstance(gain, str):
        x = Axis("Gain, as a multiple of each person's own", {m: f"{m}x" for m in range(5)})
    else:
        x = Axis("Gain", {m: number(m * gain) for m in range(5)})
    lowest = min((y for line in lines for _, y in line.points), default=0)
    return Chart(x, _shares("Accuracy", min(lowest, 0.8)), lines)


def share_chart(audits: Mapping[str, Audit]) -> Chart:
    """The loss, or without stated stakes the accuracy, against the share of cheaters who game."""
    lines = []
    for name, audit in audits.items():
        points = []
        for share in (0.0, audit.share, 1.0):  # each cheater adds the same, so the line is straight
            accuracy, loss = by_share(audit, share)
            points.append((share, accuracy if loss is None else loss))
        label = "proven" if audit.exact_search else "attacks found"
        lines.append(Line(_label(name, label), f"{name} solid", points, points[1]))
    heights = [y for line in lines for _, y in line.points]
    if next(iter(audits.values())).loss is None:
        y = _shares("Accuracy", min(*heights, 0.8))
    else:
        y = spanning("Loss per applicant", 0, max(heights), number)
    return Chart(_shares("Cheaters who game"), y, lines)


def frontier_chart(audit: Audit) -> Chart:
    """The curve comes from a policy's training, so the audited point need not lie on it."""
    curve = audit.details.frontier
    points = sorted(zip(curve["deserving_checked"], curve["cheaters_stopped"], strict=True))
    stopped = audit.cheaters_stopped if audit.exact_search else audit.stopped_at_most
    mark = audit.deserving_checked["cheaters"], stopped["cheaters"]
    line = Line("Cheaters game, as estimated in training", "model solid", points, mark)
    across, heights = zip(*points, mark, strict=True)
    x = spanning("Deserving people checked", 0, max(*across, 0.05), in_percent)
    return Chart(x, _shares("Cheaters stopped", min(*heights, 0.8)), [line])


def rounds_chart(rounds: pd.DataFrame, figure: str, title: str) -> Chart:
    """One column of `simulate`'s frame, with a line for each strategy that ends in a dot."""
    lines = []
    for strategy, own in rounds.groupby("strategy", sort=False):
        points = list(zip(own["round"], own[figure], strict=True))
        lines.append(Line(*_STRATEGIES[strategy], points, points[-1]))
    last = max(int(rounds["round"].max()), 2)
    step = math.ceil(last / 12)
    x = Axis("Round", {count: str(count) for count in range(1, last + step, step)})
    heights = rounds[["floor", "accuracy"]].to_numpy()  # so that both charts have one scale
    lowest, highest = max(heights.min() - 0.005, 0), min(heights.max() + 0.005, 1)
    return Chart(x, spanning(title, lowest, highest, in_percent), lines)


def _gamed(audit: Audit, curve: pd.DataFrame, proven: str, found: str) -> list[tuple[str, ...]]:
    """The figure, label and style of each line that shows the cheaters gaming."""
    if not audit.exact_search:
        return [(found, "attacks found", "solid")]
    if (curve[found] - curve[proven]).max() < 0.002:
        return [(proven, "cheaters game", "solid")]
    return [(proven, "cheaters game, proven", "solid"), (found, "attacks found", "dotted")]


def _label(model: str, line: str) -> str:
    return line.capitalize() if model == "model" else f"{MODELS[model]}, {line}"


def _shares(title: str, lowest: float = 0) -> Axis:
    step = 20 if lowest < 0.4 else 10
    start = step * math.floor(100 * lowest / step)
    return Axis(title, {tick / 100: f"{tick}%" for tick in range(start, 101, step)})


def spanning(title: str, lowest: float, highest: float, label: Callable[[float], str]) -> Axis:
    """In about five round steps."""
    width = highest - lowest or 1.0
    unit = 10.0 ** math.floor(math.log10(width) - math.log10(5))
    step = next(size * unit for size in (1, 2, 5, 10, 20) if 5 * size * unit >= width)
    counts = range(math.floor(lowest / step), math.ceil((lowest + width) / step) + 1)
    return Axis(title, {count * step: label(count * step) for count in counts})


def in_percent(share: float) -> str:
    return f"{100 * share:.4g}%"
