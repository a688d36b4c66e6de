"""The figures of an audit."""

import math
from collections.abc import Hashable
from copy import deepcopy
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gameproof._util.errors import listing
from gameproof.data.dataset import Dataset
from gameproof.data.labels import class_shares
from gameproof.data.table import Array, Table
from gameproof.threat.followers.rule import ENOUGH_ROWS
from gameproof.threat.threat import SCENARIOS, Scenario, Threat

if TYPE_CHECKING:
    from gameproof.evaluation.details import Details

_Z = 1.959963984540054  # two-sided 95% point of the normal distribution
_MOST_FOLLOWERS = 4  # that get a note of their own
_LEFT_OUT = {
    "an identifier": "List it under 'ignore' to confirm that, or else under 'keep' or 'text'.",
    "a date": "List it under 'ignore', or turn it into a number such as an age in days.",
}


# An unproven row may have a way in that was not found.
ACCEPTED, GETS_IN, UNPROVEN, STAYS_OUT = range(4)


@dataclass(frozen=True)
class Outcome:
    """What became of some rows, as sums that add up over folds and partitions."""

    weights: Array  # by class and fate
    squares: Array  # of each class's row weights
    rows: Array  # by fate
    pay_nothing: int
    blame: pd.Series
    unchangeable: list[Hashable]
    unread: list[Hashable]
    all_empty: list[Hashable]  # priced columns without a value
    left_out: dict[Hashable, str]
    free_entry: str | None
    not_exact: str | None
    followers: dict[Hashable, str]  # with their formulas
    undeclared: dict[
        Hashable, tuple[str, str]
    ]  # with their formulas, and the lines to declare them
    doubtful: dict[Hashable, str]  # with those lines
    stopped_if_doubtful: float  # the weight of the cheaters who stay out even if those follow
    has_looked: bool  # for followers

    def __add__(self, other: "Outcome") -> "Outcome":
        return replace(
            self,
            weights=self.weights + other.weights,
            squares=self.squares + other.squares,
            rows=self.rows + other.rows,
            pay_nothing=self.pay_nothing + other.pay_nothing,
            blame=pd.concat([self.blame, other.blame]).groupby(level=0, sort=False).sum(),
            all_empty=[name for name in self.all_empty if name in other.all_empty],
            left_out=self.left_out | other.left_out,
            free_entry=self.free_entry or other.free_entry,
            not_exact=self.not_exact or other.not_exact,
            followers=self.followers | other.followers,
            undeclared=self.undeclared | other.undeclared,
            doubtful=self.doubtful | other.doubtful,
            stopped_if_doubtful=self.stopped_if_doubtful + other.stopped_if_doubtful,
        )


@dataclass(frozen=True)
class Trial:
    """A model, and the unseen rows on which it was audited, or a sample of them."""

    model: Any
    data: Dataset
    threat: Threat
    threshold: float | None = None
    search_limit: int | None = None

    @property
    def table(self) -> Table:
        return self.data.table


@dataclass(frozen=True)
class Audit:
    """How a model fares when nobody, the cheaters or everyone games it.

    Attributes
    ----------
    floor
        The proven least accuracy on these rows when the cheaters game.
    accuracy
        By scenario, weighted by the stakes, under the attacks found.
    bounds
        By scenario, the range of accuracy that unproven rows leave open.
    intervals
        By scenario, an approximate 95% confidence interval for sampling error, around `bounds`.
    cheaters_stopped, deserving_rejected
        By scenario. An unproven row counts against the model in both.
    stopped_at_most
        By scenario, the share of cheaters for whom no way in was found.
    accept_all, reject_all
        The accuracy of deciding the same for everybody.
    gamed
        Each column's share of the cheaters' gaming, largest first.
    unchangeable
        The model's columns that the threat assumes nobody can change.
    followers
        The columns that change with the priced ones, each with its formula.
    doubtful, floor_if_doubtful
        Unchangeable columns that may follow priced ones after all, and the floor if they do.
    rows, unproven
        How many rows were audited, and how many may have a way in that was not found.
    exact_search
        False if the model could only be probed. `accuracy` then shows the attacks found, and the
        floor says next to nothing.
    notes
        What a reader must know beside the figures.
    on_training_rows
        True if the model is one of gameproof's, and these are the rows that it was trained on.
    """

    floor: float
    accuracy: dict[Scenario, float]
    bounds: dict[Scenario, tuple[float, float]]
    intervals: dict[Scenario, tuple[float, float]]
    cheaters_stopped: dict[Scenario, float]
    deserving_rejected: dict[Scenario, float]
    stopped_at_most: dict[Scenario, float]
    accept_all: float
    reject_all: float
    gamed: dict[Hashable, float]
    unchangeable: list[Hashable]
    followers: dict[Hashable, str]
    doubtful: list[Hashable]
    floor_if_doubtful: float
    rows: int
    unproven: int
    notes: list[str]
    exact_search: bool
    trials: list[Trial] = field(repr=False, compare=False)
    on_training_rows: bool = False

    @classmethod
    def of(cls, outcome: Outcome, threat: Threat, trials: list[Trial]) -> "Audit":
        accuracy, bounds, intervals, stopped, rejected, at_most = {}, {}, {}, {}, {}, {}
        running = outcome.weights.cumsum(axis=1)
        totals = running[:, -1]
        shares, sizes = np.array(class_shares(threat.stakes, totals)), totals**2 / outcome.squares
        up_to = running / totals[:, None]  # each class's share with this fate or a luckier one
        for who in SCENARIOS:
            games = [who != "nobody", who == "everyone"]
            cheaters_in, deserving_in, most_cheaters_in, most_deserving_in = (
                np.where(games, up_to.T[[GETS_IN, UNPROVEN]], up_to[:, ACCEPTED]).ravel().tolist()
            )
            worst = np.array([1 - most_cheaters_in, deserving_in])
            best = np.array([1 - cheaters_in, most_deserving_in])
            accuracy[who] = float(shares @ [1 - cheaters_in, deserving_in])
            bounds[who] = float(worst @ shares), float(best @ shares)
            lower, upper = (_interval(right, sizes, shares, threat) for right in (worst, best))
            intervals[who] = lower[0], upper[1]
            stopped[who], rejected[who] = 1 - most_cheaters_in, 1 - deserving_in
            at_most[who] = 1 - cheaters_in
        right = [outcome.stopped_if_doubtful / totals[0], 1 - rejected["cheaters"]]
        floor_if_doubtful = float(shares @ right) if outcome.doubtful else bounds["cheaters"][0]
        blame = outcome.blame[outcome.blame > 0].sort_values(ascending=False, kind="stable")
        return cls(
            floor=bounds["cheaters"][0],
            accuracy=accuracy,
            bounds=bounds,
            intervals=intervals,
            cheaters_stopped=stopped,
            deserving_rejected=rejected,
            stopped_at_most=at_most,
            accept_all=float(shares[1]),
            reject_all=float(shares[0]),
            gamed=(blame / blame.sum()).to_dict(),
            unchangeable=outcome.unchangeable,
            followers=outcome.followers,
            doubtful=list(outcome.doubtful),
            floor_if_doubtful=floor_if_doubtful,
            rows=int(outcome.rows.sum()),
            unproven=int(outcome.rows[UNPROVEN]),
            notes=_on_followers(outcome, floor_if_doubtful) + _caveats(outcome) + _notes(outcome),
            exact_search=outcome.not_exact is None,
            trials=trials,
        )

    def to_dict(self) -> dict[str, Any]:
        """The figures as plain values, ready for JSON."""
        return {f.name: deepcopy(getattr(self, f.name)) for f in fields(self) if f.compare}

    @cached_property
    def details(self) -> "Details":
        """The figures of the report, as data frames. They take several more audits."""
        from gameproof.evaluation.details import details_of

        return details_of(self)

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """The report as one self-contained page, also written to `path` if one is given."""
        from gameproof.report.html import report

        return report(self, path)

    def _repr_html_(self) -> str:
        from gameproof.report.html import inline

        return inline(self)

    def to_frame(self) -> pd.DataFrame:
        """One row per scenario."""
        figures = ("accuracy", "bounds", "intervals", "cheaters_stopped", "deserving_rejected")
        return pd.DataFrame({name: getattr(self, name) for name in figures}).rename_axis("scenario")

    def __str__(self) -> str:
        from gameproof.report.terminal import as_text

        return as_text(self)


def _interval(right: Array, sizes: Array, shares: Array, threat: Threat) -> tuple[float, float]:
    """Combine a Wilson interval for each class's rate of right decisions.

    One interval over all rows would be too narrow when one class is rare.
    """
    pad = _Z**2 / sizes
    center = (right + pad / 2) / (1 + pad)
    half = np.sqrt(pad * right * (1 - right) + pad**2 / 4) / (1 + pad)
    mix = 0.0
    if threat.stakes != "balanced":  # the classes' shares are estimates too
        mix = _Z * (right[0] - right[1]) * shares.prod() * math.sqrt((1 / sizes).sum())
    below = math.hypot(*shares * (right - center + half), mix)
    above = math.hypot(*shares * (center + half - right), mix)
    accuracy = float(shares @ right)
    return max(accuracy - below, 0.0), min(accuracy + above, 1.0)


def _on_followers(outcome: Outcome, floor_if_doubtful: float) -> list[str]:
    notes = []
    for name, (formula, line) in list(outcome.undeclared.items())[:_MOST_FOLLOWERS]:
        inputs = formula.removeprefix("lookup(")[:-1] if formula.startswith("lookup(") else None
        how = (
            f"follows {inputs} in a way that no formula was found for"
            if inputs
            else f"equals {formula}"
        )
        how = "follows other columns" if len(how) > 100 else how
        notes.append(
            f"Column {name!r} {how}, so it was treated as changing with them. To confirm that, add "
            f"{line} under [derived] in the threat. If it does not change, list it under frozen."
        )
    if others := list(outcome.undeclared)[_MOST_FOLLOWERS:]:
        notes.append(f"So were {listing(others, 40)}. `gameproof init` writes their lines.")
    if outcome.doubtful:
        lines = "; ".join(list(outcome.doubtful.values())[:_MOST_FOLLOWERS])
        notes.append(
            f"The rows leave open whether {listing(outcome.doubtful)} can change with priced "
            f"columns. If so, the floor is {floor_if_doubtful:.1%}. Settle it in the threat: under "
            f"frozen, or under [derived] with {lines}."
        )
    if not outcome.has_looked:
        notes.append(
            f"Fewer than {ENOUGH_ROWS} rows are too few to show which columns follow priced ones. "
            "Those declared under [derived] count, and any that a gameproof model met in training."
        )
    return notes


def _caveats(outcome: Outcome) -> list[str]:
    notes = []
    if outcome.not_exact:
        notes.append(
            f"The model could only be probed, because {outcome.not_exact}. The figures show the "
            "attacks found, and there may be more."
        )
    if outcome.unread:
        notes.append(
            f"The threat prices {listing(outcome.unread)}, which the model does not read. If it "
            "reads columns made from them, the floor misses that gaming: audit the whole pipeline."
        )
    if outcome.all_empty:
        notes.append(
            f"Every row is empty in {listing(outcome.all_empty)}, which the threat prices. The "
            "floor does not hold for people who have a value there."
        )
    for kind, advice in _LEFT_OUT.items():
        if names := [name for name, found in outcome.left_out.items() if found == kind]:
            looks = "it looks" if len(names) == 1 else "each looks"
            notes.append(f"The model does not read {listing(names)}: {looks} like {kind}. {advice}")
    return notes


def _notes(outcome: Outcome) -> list[str]:
    everybody = outcome.rows.sum()
    if not (rejected := everybody - outcome.rows[ACCEPTED]):
        return ["The model accepts everybody, even before any gaming."]
    if outcome.pay_nothing == rejected:
        used = listing(outcome.blame.index[outcome.blame > 0])
        reason = outcome.free_entry or f"the threat puts a price of 0 on the moves in {used}"
        return [f"Everybody gets in for free: {reason}."]
    if outcome.rows[GETS_IN] == rejected:
        return ["Everybody who games gets in: every price of acceptance is below the gain."]
    if outcome.rows[STAYS_OUT] == everybody:
        return ["The model rejects everybody, even those who game."]
    return []
