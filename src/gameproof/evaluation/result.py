"""The figures of an audit."""

import math
from collections.abc import Hashable
from copy import deepcopy
from dataclasses import dataclass, field, fields
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gameproof.errors import listing
from gameproof.population import Population
from gameproof.table import Array, Table
from gameproof.threat import SCENARIOS, Scenario

if TYPE_CHECKING:
    from gameproof.evaluation.details import Details

_Z = 1.959963984540054  # two-sided 95% point of the normal distribution


@dataclass(frozen=True)
class Outcome:
    """What became of each row. An `unproven` row may have a way in that was not found."""

    accepted: Array
    gets_in: Array
    unproven: Array
    pays_nothing: Array
    blame: pd.Series
    unchangeable: list[Hashable]
    unread: list[Hashable]
    free_entry: str | None
    not_exact: str | None
    undeclared: dict[Hashable, str]


@dataclass(frozen=True)
class Trial:
    """A model, and the unseen rows on which it was audited."""

    model: Any
    table: Table
    population: Population
    threshold: float | None = None
    search_limit: int | None = None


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
    rows, unproven
        How many rows were audited, and how many may have a way in that was not found.
    exact_search
        False if the model could only be probed. `accuracy` then shows the attacks found, and the
        floor says next to nothing.
    notes
        What a reader must know beside the figures.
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
    rows: int
    unproven: int
    notes: list[str]
    exact_search: bool
    trials: list[Trial] = field(repr=False, compare=False)

    @classmethod
    def of(cls, outcome: Outcome, population: Population, trials: list[Trial]) -> "Audit":
        accuracy, bounds, intervals, stopped, rejected, at_most = {}, {}, {}, {}, {}, {}
        for who in SCENARIOS:
            gaming = population.gaming(who)
            found = outcome.accepted | (gaming & outcome.gets_in)
            possible = found | (gaming & outcome.unproven)
            cheaters_in, deserving_in = _accepted_shares(found, population)
            most_cheaters_in, most_deserving_in = _accepted_shares(possible, population)
            worst = np.array([1 - most_cheaters_in, deserving_in])
            best = np.array([1 - cheaters_in, most_deserving_in])
            accuracy[who] = float(np.dot(population.shares, [1 - cheaters_in, deserving_in]))
            bounds[who] = float(worst @ population.shares), float(best @ population.shares)
            intervals[who] = _interval(worst, population)[0], _interval(best, population)[1]
            stopped[who], rejected[who] = 1 - most_cheaters_in, 1 - deserving_in
            at_most[who] = 1 - cheaters_in
        blame = outcome.blame[outcome.blame > 0].sort_values(ascending=False, kind="stable")
        return cls(
            floor=bounds["cheaters"][0],
            accuracy=accuracy,
            bounds=bounds,
            intervals=intervals,
            cheaters_stopped=stopped,
            deserving_rejected=rejected,
            stopped_at_most=at_most,
            accept_all=population.shares[1],
            reject_all=population.shares[0],
            gamed=(blame / blame.sum()).to_dict(),
            unchangeable=outcome.unchangeable,
            rows=len(outcome.accepted),
            unproven=int(outcome.unproven.sum()),
            notes=_caveats(outcome) + _notes(outcome),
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


def _accepted_shares(accepted: Array, population: Population) -> list[float]:
    """Of the cheaters, and of the deserving."""
    cells = 2 * population.deserving.view(np.uint8) + accepted
    totals = np.bincount(cells, population.counts, minlength=4).reshape(2, 2)
    return list((totals[:, 1] / totals.sum(axis=1)).tolist())


def _interval(right: Array, population: Population) -> tuple[float, float]:
    """Combine a Wilson interval for each class's rate of right decisions.

    One interval over all rows would be too narrow when one class is rare.
    """
    sizes, shares = population.effective_sizes, np.array(population.shares)
    pad = _Z**2 / sizes
    center = (right + pad / 2) / (1 + pad)
    half = np.sqrt(pad * right * (1 - right) + pad**2 / 4) / (1 + pad)
    mix = 0.0
    if population.threat.stakes != "balanced":  # the classes' shares are estimates too
        mix = _Z * (right[0] - right[1]) * shares.prod() * math.sqrt((1 / sizes).sum())
    below = math.hypot(*shares * (right - center + half), mix)
    above = math.hypot(*shares * (center + half - right), mix)
    accuracy = float(shares @ right)
    return max(accuracy - below, 0.0), min(accuracy + above, 1.0)


def _caveats(outcome: Outcome) -> list[str]:
    notes = [
        f"Column {name!r} equals {formula}, so it was treated as changing with them. Add "
        f'{name} = "{formula}" under [derived] in the threat, and train again.'
        for name, formula in outcome.undeclared.items()
    ]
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
    return notes


def _notes(outcome: Outcome) -> list[str]:
    rejected = ~outcome.accepted
    if not rejected.any():
        return ["The model accepts everybody, even before any gaming."]
    if outcome.pays_nothing[rejected].all():
        used = listing(outcome.blame.index[outcome.blame > 0])
        reason = outcome.free_entry or f"the threat puts a price of 0 on the moves in {used}"
        return [f"Everybody gets in for free: {reason}."]
    if outcome.gets_in[rejected].all():
        return ["Everybody who games gets in: every price of acceptance is below the gain."]
    if not (outcome.accepted | outcome.gets_in | outcome.unproven).any():
        return ["The model rejects everybody, even those who game."]
    return []
