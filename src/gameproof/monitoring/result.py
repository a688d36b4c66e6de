"""What monitoring found."""

from dataclasses import dataclass, field
from os import PathLike
from typing import Any, Literal, TypeAlias

import pandas as pd

from gameproof.data.table import Array
from gameproof.evaluation.plain_values import plain
from gameproof.threat.threat import Threat

Verdict: TypeAlias = Literal["gaming", "none", "unknown"]


@dataclass(frozen=True, eq=False)
class Monitoring:
    """Whether people game a model, how many, at what gain, and through which columns.

    Attributes
    ----------
    verdict : "gaming", "none" or "unknown"
        With `before`, "gaming" means more than before.
    p_value : float, or None if the verdict is "unknown"
        Of the jump at the threshold. It allows for the number of thresholds.
    level : float
        The alarm fires at a `p_value` below this.
    rows : dict
        By period, "now" and "before": how many rows were tested.
    rejected : dict
        By period: the share of those that the model rejects.
    threat : Threat
        The one given, updated on the safe side after an alarm.
    stated_gain : float or str
        The gain of the threat that was given.
    detectable : float or None
        After a quiet result: the smallest share that the test would have seen four times in five.
    share, gain : float or None
        After an alarm, with `before`: the part of those who could afford to game who did, and
        what they paid at most. With `y_before`, `share` is the part of such cheaters.
        Where the threat's gain differs by row, `gain` is a multiple of each person's own.
    share_of : "people" or "cheaters"
        Whom `share` is a part of.
    rho : float or None
        With a `gain`, under a quadratic cost with one scale: the scale at which a gain of 2 buys
        the same moves. That is Brückner's ρ under best responses.
    intervals : dict
        The 95% intervals of "share", "gain" and "rho", where those are estimated.
    columns : data frame or None
        After an alarm, with `before`: each `changeable` `column`, the most used first, and then
        any other that moved. `move` is its mean change among those who gamed, from `low` to `high`:
        that of its amount, or of the share who claim a `category`. `paid` is the mean price paid
        for it, which weighs the `measured` one against that of best responses at `stated` prices.
    repeats : data frame or None
        With `person`: repeated applications whose changes the threat calls impossible or too dear.
        Each has the `person`, the `period` and position (`row`) of the accepted application, the
        `columns` at fault, the `price`, the `gain`, the `reason`, and `among_accepted`: how often
        people who were accepted both times changed those columns.
    thinning : data frame or None
        By band of price, above `low` and up to `high`: the rejected rows `expected` and `seen`, and
        the `share` who vanished, from `share_low` to `share_high`.
    notes : list of str
        What a reader must know to trust the figures.
    """

    verdict: Verdict
    p_value: float | None
    level: float
    rows: dict[str, int]
    rejected: dict[str, float]
    threat: Threat = field(repr=False)
    stated_gain: float | str
    detectable: float | None = None
    share: float | None = None
    share_of: Literal["people", "cheaters"] = "people"
    gain: float | None = None
    rho: float | None = None
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    columns: pd.DataFrame | None = field(default=None, repr=False)
    repeats: pd.DataFrame | None = field(default=None, repr=False)
    thinning: pd.DataFrame | None = field(default=None, repr=False)
    notes: list[str] = field(default_factory=list)
    # For the report: the rows' margins by threshold, the clearest jump first, and then by period.
    margins: dict[str, dict[str, Array]] = field(default_factory=dict, repr=False)
    # For each earlier margin of the first threshold: how many rows drift alone would give now.
    expected: Array | None = field(default=None, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """The figures as plain values, ready for JSON."""
        names = ["verdict", "p_value", "level", "rows", "rejected", "detectable", "share", "gain"]
        figures = {
            name: plain(getattr(self, name))
            for name in [*names, "share_of", "rho", "columns", "repeats"]
        }
        intervals = {name: [*map(plain, ends)] for name, ends in self.intervals.items()}
        return figures | {"intervals": intervals, "notes": list(self.notes)}

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """The report as one self-contained page, also written to `path` if one is given."""
        from gameproof.report.html import report

        return report(self, path)

    def _repr_html_(self) -> str:
        from gameproof.report.html import inline

        return inline(self)

    def __str__(self) -> str:
        from gameproof.report.terminal import as_text

        return as_text(self)
