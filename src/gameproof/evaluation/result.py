"""The figures of an audit."""

from collections.abc import Hashable
from copy import deepcopy
from dataclasses import dataclass, field, fields
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from gameproof._util.errors import InputError
from gameproof.data.labels import class_shares
from gameproof.data.partitions import added
from gameproof.data.table import Array
from gameproof.evaluation.figures import (
    Sums,
    deserving_rejected,
    in_scenario,
    interval,
    right_decisions,
)
from gameproof.evaluation.groups import group_frame
from gameproof.evaluation.money import loss_parts
from gameproof.evaluation.notes import Findings
from gameproof.evaluation.plain_values import plain
from gameproof.evaluation.snapshot import Assumptions, Trial
from gameproof.search.per_row import PerRow
from gameproof.threat.threat import SCENARIOS, Scenario, Threat

if TYPE_CHECKING:
    from gameproof.evaluation.details import Details


class TestedRows(NamedTuple):
    """A per-row result, with the rows' index and, for a fold, their `positions` in all rows."""

    result: PerRow
    labels: pd.Index | None
    positions: Array | None


@dataclass(frozen=True)
class Tally:
    """All that an audit is made of. Those of partitions and folds add up.

    `people` counts rows by their sample weights, and `staked` by their weights in accuracy.
    `blame` is each column's weight of cheaters who get in.
    """

    people: Sums
    staked: Sums
    groups: dict[Hashable, Sums]
    blame: dict[Hashable, float]
    found: Findings
    tested: list[TestedRows]

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(**added(vars(self), vars(other)))


@dataclass(frozen=True)
class Audit:
    """How a model fares when nobody, the cheaters or everyone games it.

    Attributes
    ----------
    floor
        The proven least accuracy on these rows when the cheaters game.
    expected
        The proven least accuracy when only the threat's `share` of the cheaters game.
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
    checks
        By name, what each check of a policy `verifies`, its `cost`, and its price to `forge`.
    deserving_checked, all_checked
        By scenario, the shares of the deserving, and of all rows, that are asked for proof.
    loss, loss_parts
        By scenario, the most money lost per row, and its parts: `cheaters_let_in`,
        `deserving_lost` and `checks`. Like the next two, None unless the stakes are money.
    loss_at_least
        By scenario, the loss under the attacks found.
    expected_loss
        The loss when only `share` of the cheaters game.
    by_group
        With `by`, one line for each value of that column, and one for its empty cells. It counts
        `rows`, `cheaters` and `deserving`, and gives `deserving_rejected`, `deserving_checked`,
        `stopped_ungamed` and `cheaters_stopped`, each with the ends of a 95% interval in `_low`
        and `_high`, and `stopped_at_most`.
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
    expected: float
    share: float
    accuracy: dict[Scenario, float]
    bounds: dict[Scenario, tuple[float, float]]
    intervals: dict[Scenario, tuple[float, float]]
    cheaters_stopped: dict[Scenario, float]
    deserving_rejected: dict[Scenario, float]
    stopped_at_most: dict[Scenario, float]
    checks: dict[str, dict[str, object]]
    deserving_checked: dict[Scenario, float]
    all_checked: dict[Scenario, float]
    loss: dict[Scenario, float] | None
    loss_parts: dict[Scenario, dict[str, float]] | None
    loss_at_least: dict[Scenario, float] | None
    expected_loss: float | None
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
    by_group: pd.DataFrame | None = field(repr=False, compare=False)
    trials: list[Trial] = field(repr=False, compare=False)
    tested: list[TestedRows] = field(repr=False, compare=False)
    on_training_rows: bool = False

    @classmethod
    def of(cls, tally: Tally, threat: Threat, by: Hashable, trials: list[Trial]) -> "Audit":
        """From the tally of all rows, whose groups are the values of column `by`."""
        people, staked, blame, found = tally.people, tally.staked, tally.blame, tally.found
        shares = np.array(class_shares(threat.stakes, tuple(staked["everybody"])))
        accuracy, bounds, intervals, stopped, at_most, checked = {}, {}, {}, {}, {}, {}
        for who in SCENARIOS:
            worst, attacked, best = right_decisions(staked, who)
            accuracy[who] = float(shares @ attacked)
            bounds[who] = float(shares @ worst), float(shares @ best)
            lower, upper = (
                interval(right, staked, shares, threat.stakes == "balanced")
                for right in (worst, best)
            )
            intervals[who] = lower[0], upper[1]
            stopped[who], _, at_most[who] = (float(r[0]) for r in right_decisions(people, who))
            checked[who] = in_scenario(who, people["checked"], people["checked_gaming"])
        doubted = staked | {"may_get_in": staked["may_get_in_if_doubtful"]}
        floor_if_doubtful = float(shares @ right_decisions(doubted, "cheaters")[0])
        floor, share, everybody = bounds["cheaters"][0], float(threat.share), people["everybody"]
        loss = parts = least_loss = expected_loss = None
        if threat.states_stakes:
            parts = {who: loss_parts(people, who, "worst") for who in SCENARIOS}
            loss = {who: sum(each.values()) for who, each in parts.items()}
            least_loss = {who: sum(loss_parts(people, who, "found").values()) for who in SCENARIOS}
            expected_loss = (1 - share) * loss["nobody"] + share * loss["cheaters"]
        used = [name for name in blame if blame[name] > 0]
        total = sum(blame.values())
        return cls(
            floor=floor,
            expected=(1 - share) * accuracy["nobody"] + share * floor,
            share=share,
            accuracy=accuracy,
            bounds=bounds,
            intervals=intervals,
            cheaters_stopped=stopped,
            deserving_rejected={who: deserving_rejected(people, who) for who in SCENARIOS},
            stopped_at_most=at_most,
            checks=found.checks,
            deserving_checked={who: float(n[1] / everybody[1]) for who, n in checked.items()},
            all_checked={who: float(n.sum() / everybody.sum()) for who, n in checked.items()},
            loss=loss,
            loss_parts=parts,
            loss_at_least=least_loss,
            expected_loss=expected_loss,
            accept_all=float(shares[1]),
            reject_all=float(shares[0]),
            gamed={name: blame[name] / total for name in sorted(used, key=lambda n: -blame[n])},
            unchangeable=found.unchangeable,
            followers=found.followers,
            doubtful=list(found.doubtful),
            floor_if_doubtful=floor_if_doubtful,
            rows=found.counts["rows"],
            unproven=found.counts["unproven"],
            notes=found.notes(floor_if_doubtful, used, by),
            exact_search=found.not_exact is None,
            by_group=None if by is None else group_frame(tally.groups, by),
            trials=trials,
            tested=tally.tested,
        )

    @property
    def per_row(self) -> pd.DataFrame:
        """One line per audited row, in the rows' order and with their index.

        `score` is high for accepted rows, and the best score that the row can afford lies from
        `best_at_least` to `best_at_most`. `accepted` is the decision as the row stands. `gets_in`
        adds the ways in that were found, and `price` is theirs. `proven` is false if the row may
        have one that was not found. A policy with checks adds `checked` and `checked_gaming`: who
        is asked for proof as they stand, and on that way in.

        The score is that of a linear model or of trees before any calibration, and otherwise the
        probability of acceptance. It is ±1e12 where a rule decides. The bounds are only as tight as
        the threshold needs, so one is often infinite. In a comparison, a row has the result of the
        first split that tested it. A Dask table that was fetched whole may be numbered anew from 0.
        """
        if not self.tested:
            raise InputError(
                "An audit of rows in partitions keeps only sums over them. For per_row, audit the "
                "rows of interest in memory, or one partition at a time."
            )
        frames = []
        for result, index, positions in self.tested:
            frame, labels = result.to_frame(), positions if index is None else index
            frames.append(frame if labels is None else frame.set_axis(labels))
        if self.tested[0].positions is None:
            return frames[0]
        positions = np.concatenate([np.asarray(each.positions) for each in self.tested])
        return pd.concat(frames).iloc[np.unique(positions, return_index=True)[1]]

    def to_dict(self) -> dict[str, Any]:
        """The figures as plain values, ready for JSON."""
        figures = {f.name: deepcopy(getattr(self, f.name)) for f in fields(self) if f.compare}
        groups = None if self.by_group is None else self.by_group.reset_index(names="group")
        return figures | {"by_group": plain(groups)}

    @cached_property
    def details(self) -> "Details":
        """The figures of the report, as data frames. They take several more searches."""
        from gameproof.evaluation.details import details_of

        return details_of(self)

    @cached_property
    def assumptions(self) -> Assumptions:
        """What the report says of the threat and the threshold."""
        return Assumptions.of(self.trials[0])

    def __getstate__(self) -> dict[str, object]:
        """All that needs the model and the rows is worked out now, and they stay behind."""
        return vars(self) | {"details": self.details, "assumptions": self.assumptions, "trials": []}

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """The report as one self-contained page, also written to `path` if one is given."""
        from gameproof.report.html import report

        return report(self, path)

    def _repr_html_(self) -> str:
        from gameproof.report.html import inline

        return inline(self)

    def to_frame(self) -> pd.DataFrame:
        """One row per scenario. Checks and money have columns only where there are any."""
        names = ["accuracy", "bounds", "intervals", "cheaters_stopped", "deserving_rejected"]
        names += ["deserving_checked", "all_checked"] if self.checks else []
        frame = pd.DataFrame({name: getattr(self, name) for name in names})
        if self.loss_parts is not None:
            parts = pd.DataFrame(self.loss_parts).T.add_prefix("loss_")
            frame = frame.assign(loss=pd.Series(self.loss)).join(parts)
        return frame.rename_axis("scenario")

    def __str__(self) -> str:
        from gameproof.report.terminal import as_text

        return as_text(self)
