"""What monitoring says, as plain text for the terminal and the page alike."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from gameproof._util.errors import listing, quoted
from gameproof.monitoring.result import Monitoring
from gameproof.report.comparison import Grid
from gameproof.report.phrases import number, percent

_MOST_LINES = 10


class Section(NamedTuple):
    """A table, with a sentence that says how to read it. The `grid` may have no rows."""

    id: str
    title: str
    legend: str
    grid: Grid


def headline(seen: Monitoring) -> str:
    more = " more than before" * ("before" in seen.rows)
    return {
        "gaming": f"People are gaming this model{more}.",
        "none": f"No sign of {'more gaming than before' if more else 'gaming'}.",
        "unknown": "These rows cannot tell whether people are gaming.",
    }[seen.verdict]


def evidence(seen: Monitoring) -> str:
    if seen.p_value is None:
        return "That is no all-clear: the test for a jump at the threshold reached no verdict."
    test = f"p {_p_value(seen.p_value)}, and the alarm fires below {seen.level:g}"
    if seen.verdict == "gaming":
        return f"People are missing just below the threshold: the scores jump there ({test})."
    unseen = "Gaming that went on in both periods does not show. " * ("before" in seen.rows)
    if seen.detectable is None or not seen.detectable < 1:
        power = (
            "But the rows are too few to be sure of seeing it, even if all who can afford it did."
        )
    else:
        power = (
            f"The test would have seen {percent(seen.detectable)} of the people just below it "
            "leave, four times in five. It may miss fewer."
        )
    return f"The scores show no clear jump at the threshold ({test}). {power} {unseen}".strip()


def estimates(seen: Monitoring) -> list[tuple[str, str]]:
    """Each estimated figure, and what it means."""
    lines = []
    if seen.share is not None:
        low, high = map(percent, seen.intervals["share"])
        meaning = (
            f"of the {seen.share_of} who could afford to game did (95% interval: {low} to {high})"
        )
        lines.append((percent(seen.share), meaning))
    if seen.gain is not None:
        least, most = seen.intervals["gain"]
        span = f"{number(least, 3)} " + (f"to {number(most, 3)}" if most < math.inf else "or more")
        if isinstance(stated := seen.stated_gain, str):
            meaning = f"times the stated {quoted(stated)} is the estimated gain"
        else:
            meaning = f"is the estimated gain, against {number(stated)} stated"
        lines.append((number(seen.gain, 3), f"{meaning} (95% interval: {span})"))
    if seen.rho is not None:
        low, high = (number(end, 3) for end in seen.intervals["rho"])
        meaning = f"is the scale rho of a quadratic cost at gain 2 (95% interval: {low} to {high})"
        lines.append((number(seen.rho, 3), meaning))
    return lines


def periods(seen: Monitoring) -> Grid:
    return Grid(
        ["period", "rows tested", "rejected"],
        [[name, f"{rows:,}", percent(seen.rejected[name])] for name, rows in seen.rows.items()],
    )


def sections(seen: Monitoring) -> list[Section]:
    """The tables that this result has, in the order to show them."""
    return [*_columns(seen), *_repeats(seen)]


def _columns(seen: Monitoring) -> Iterator[Section]:
    if seen.columns is None:
        return
    changeable = seen.columns["changeable"]
    headings = ["column", "mean change", "95% interval"]
    if not (gamed := seen.columns[changeable]).empty:
        legend = (
            "The mean change among those who gamed, with the most used column first. The price "
            "paid also draws on the stated prices, where the change is too noisy to tell."
        )
        is_idle = (gamed["paid"] == 0) & (gamed["low"] <= 0) & (gamed["high"] >= 0)
        if is_idle.any():
            legend += f" There is no sign of use for {listing(gamed['column'][is_idle])}."
        rows = [[*_change(line), number(line["paid"], 3)] for _, line in gamed[~is_idle].iterrows()]
        yield _section("gamed", "Gamed columns", legend, [*headings, "mean price paid"], rows)
    rows = [_change(line) for _, line in seen.columns[~changeable].iterrows()]
    legend = "The threat lets nobody change these, but the newly accepted did."
    legend = legend if rows else "None was seen to move."
    yield _section("moved", "Unchangeable columns that moved", legend, headings, rows)


def _change(line: pd.Series) -> list[str]:
    """The cells of one line of `Monitoring.columns`. A category changes by a share of people."""
    name, figures = str(line["column"]), line[["move", "low", "high"]].to_numpy(float)
    if math.isnan(figures[0]):
        return [name, "not measured", "-"]
    if line["category"] is None:
        move, low, high = (f"{'+' * int(each > 0)}{number(each, 3)}" for each in figures)
    else:
        name, (move, low, high) = f"{name} = {line['category']}", map("{:+.0%}".format, figures)
    return [name, move, f"{low} to {high}"]


def _repeats(seen: Monitoring) -> Iterator[Section]:
    """By kind of change, since a list of thousands of people is for a program to read."""
    if seen.repeats is None:
        return
    kinds = seen.repeats.groupby(["columns", seen.repeats["price"] == math.inf], sort=False)
    rows = [
        [
            f"{columns} ({'impossible' if is_barred else 'too dear'})",
            f"{len(own):,}",
            _or_dash(own["among_accepted"].iloc[0]),
            str(own["person"].iloc[0]),
        ]
        for (columns, is_barred), own in sorted(kinds, key=lambda kind: -len(kind[1]))
    ]
    legend = (
        "People who were rejected, and then accepted after changes that the threat rules out. A "
        "change that is as common among those accepted both times may be honest."
    )
    if not rows:
        legend = "Nobody was accepted after a rejection through changes that the threat rules out."
    headings = [
        "changed columns",
        "applications",
        "among those\naccepted twice",
        "first such\nperson",
    ]
    yield _section("repeats", "Repeated applications", legend, headings, rows)


def _section(
    id: str, title: str, legend: str, headings: list[str], rows: list[list[str]]
) -> Section:
    if len(rows) > _MOST_LINES:
        legend += f" These are the first {_MOST_LINES} of {len(rows):,} lines."
    return Section(id, title, legend, Grid(headings, rows[:_MOST_LINES]))


def _p_value(value: float) -> str:
    return "< 0.0001" if value < 1e-4 else f"= {value:.2g}"


def _or_dash(share: float) -> str:
    return "-" if math.isnan(share) else percent(share)
