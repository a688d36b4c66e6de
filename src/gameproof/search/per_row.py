"""The per-row result: each row's score, the best score that it can afford, and its way in."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gameproof._util.errors import NotExact
from gameproof.data.table import Array, Table
from gameproof.models.model import Model
from gameproof.search.attacks import Attacks, Checked, Reach
from gameproof.search.recomputing import followed
from gameproof.search.routes import search_for
from gameproof.search.search import Search
from gameproof.threat.threat import Threat

_QUICK_CLIMB = 30  # steps: enough for a good attack, above which one threshold is left to prove
_MOST_LEVELS = 256  # thresholds tried to close a gap


@dataclass(frozen=True, eq=False)
class PerRow:
    """What one search found out about some rows. Every array has the shape (n_rows,).

    `score` is the row's `Model.acceptance_scores` as it stands. `accepted`, `price` and `proven`
    concern the model's own decision, which changes at the score `boundary` if that is known.
    `price` is that of the way in found: 0 if none is needed, and infinite if none is affordable.
    `proven` says that the row gets in, or cannot. `reach` holds what else is known of the best
    affordable score, and `can_pay` marks the rows that have a gain. A policy with checks
    adds `checked`.
    """

    score: Array
    accepted: Array
    price: Array
    proven: Array
    can_pay: Array
    boundary: float | None
    reach: Reach | None = None
    checked: Checked | None = None

    @classmethod
    def of(cls, search: Search, attacks: Attacks, gains: Array) -> "PerRow":
        """From the `attacks` that `search` found within the `gains`."""
        model, table, reach = search.model, search.table, None
        has_way = np.isfinite(attacks.price)
        if attacks.not_exact and len(rows := np.flatnonzero(has_way & ~attacks.accepted)):
            moved = table.edited(followed(search.read_followers, table, attacks.moves))
            reach = Reach(np.full(len(table), -np.inf), np.full(len(table), np.inf))
            reach.low[rows] = model.acceptance_scores(moved.take(rows))
        score = model.acceptance_scores(table) if attacks.score is None else attacks.score
        proven = attacks.exact | has_way
        decision = attacks.accepted, attacks.price, proven
        return cls(score, *decision, gains > 0, model.boundary, reach, attacks.checked)

    @property
    def gets_in(self) -> Array:
        """Who is accepted as they stand, or by a move that was found."""
        return np.asarray(np.isfinite(self.price))

    @property
    def may_get_in(self) -> Array:
        """Who is not proven to stay out."""
        return np.asarray(self.gets_in | ~self.proven)

    @property
    def best(self) -> Reach:
        """Bounds on the best affordable score, up to rounding.

        A row can reach a threshold if `low >= threshold`, and cannot if `high < threshold`.
        """
        low, high = self.score, np.where(self.can_pay, np.inf, self.score)
        if self.reach is not None:
            low, high = np.maximum(low, self.reach.low), np.minimum(high, self.reach.high)
        if self.boundary is not None:
            low = np.where(self.gets_in & ~self.accepted, np.maximum(low, self.boundary), low)
            high = np.where(self.may_get_in, high, np.minimum(high, _below(self.boundary)))
        return Reach(low, np.maximum(low, high))

    def at(self, threshold: float) -> "PerRow":
        """The same rows if acceptance began at this score, with 0 for any affordable price."""
        (low, high), accepted = self.best, self.score >= threshold
        price = np.where(low >= threshold, 0.0, np.inf)
        proven = (low >= threshold) | (high < threshold)
        return PerRow(self.score, accepted, price, proven, self.can_pay, threshold, self.best)

    def take(self, rows: slice) -> "PerRow":
        reach = self.reach and Reach(self.reach.low[rows], self.reach.high[rows])
        arrays = ("score", "accepted", "price", "proven", "can_pay")
        checked = self.checked and Checked._make(each[rows] for each in self.checked)
        taken = {name: getattr(self, name)[rows] for name in arrays}
        return replace(self, reach=reach, checked=checked, **taken)

    def to_frame(self) -> pd.DataFrame:
        """As `Audit.per_row` shows it."""
        low, high = self.best
        scores = {"score": self.score, "best_at_least": low, "best_at_most": high}
        decision = {"accepted": self.accepted, "gets_in": self.gets_in, "price": self.price}
        frame = pd.DataFrame({**scores, **decision, "proven": self.proven})
        if self.checked is None:
            return frame
        return frame.assign(checked=self.checked.honest, checked_gaming=self.checked.gaming)


def best_scores(
    model: Model,
    table: Table,
    threat: Threat,
    thresholds: Sequence[float] = (),
    gap: float | None = None,
    players: Array | None = None,
    search_limit: int | None = None,
) -> PerRow:
    """Bound the best score that each row can afford, as tightly as the question needs.

    The bounds always settle the model's own decision. They also settle each of the `thresholds`,
    which are acceptance scores, and lie at most `gap` apart if one is given. They are wider for a
    row that needs more than `search_limit` steps, and a probed model has no upper bounds.
    `players`, of shape (n_rows,), marks the rows that game. By default all do.
    """
    search = search_for(model, table, threat, search_limit)
    gains = threat.gains(table) if players is None else threat.gains(table) * players
    attacks = search.attacks(gains, with_moves=False)
    result, rows = PerRow.of(search, attacks, gains), np.flatnonzero(gains > 0)
    if not len(rows) or (gap is None and not len(thresholds)):
        return result
    low, high = result.best
    search, known = search.among(rows), Reach(low[rows], high[rows])
    try:
        if attacks.not_exact:
            raise NotExact(attacks.not_exact)
        _narrow(search, gains[rows], known, thresholds, gap)
    except NotExact:
        np.maximum(known.low, search.probed_scores(gains[rows]), out=known.low)
    low[rows], high[rows] = known
    return replace(result, reach=Reach(low, high))


def _narrow(
    search: Search, gains: Array, known: Reach, thresholds: Sequence[float], gap: float | None
) -> None:
    """Climb toward the best scores, then settle the thresholds still open. Writes to `known`."""
    steps = min(search.limit or _QUICK_CLIMB, _QUICK_CLIMB) if gap is None else search.limit
    (low, high), climbed = known, search.exact_reach(gains, steps)
    np.maximum(low, climbed.low, out=low)
    np.minimum(high, climbed.high, out=high)
    # From the lowest up, so that a row's first proof settles all the thresholds above.
    for threshold, wanted in _levels(known, thresholds, gap):
        if len(rows := np.flatnonzero(wanted & (low < threshold) & (threshold <= high))):
            stricter = search.among(rows).cut_at(threshold)
            attacks = stricter.exact_attacks(gains[rows], with_moves=False)
            gets_in = np.isfinite(attacks.price)
            low[rows[gets_in]] = threshold
            high[rows[attacks.exact & ~gets_in]] = _below(threshold)


def _levels(
    known: Reach, thresholds: Sequence[float], gap: float | None
) -> Iterator[tuple[float, Array | bool]]:
    """The thresholds to settle, and for which rows. Reads `known` as it narrows."""
    yield from ((threshold, True) for threshold in sorted(thresholds))
    level = -math.inf
    for _ in range(_MOST_LEVELS):
        if gap is None or not (is_wide := known.high > known.low + gap).any():
            return
        level = max(level, known.low[is_wide].min()) + gap
        yield level, is_wide


def _below(threshold: float) -> float:
    return math.nextafter(threshold, -math.inf)
