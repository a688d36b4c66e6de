"""Where the marks of the line charts go, in percent of the plot from its top left.

The template draws them as SVG that stretches to any width while its text keeps its size.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from gameproof.evaluation import Audit
from gameproof.report.phrases import MODELS, number

Point = tuple[float, float]


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: dict[float, str]

    def place(self, value: float) -> float:
        low, high = min(self.ticks), max(self.ticks)
        return round(100 * (value - low) / (high - low), 2)


@dataclass(frozen=True)
class Line:
    """`mark` is where the model stands now."""

    label: str
    style: str
    points: list[Point]
    mark: Point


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
