"""After an alarm: price the rejected rows, and estimate the share, the gain and the columns."""

import math
from collections.abc import Hashable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from gameproof._util.errors import listing
from gameproof.data.dummies import in_groups
from gameproof.data.table import Array, Table
from gameproof.monitoring.columns import MOST_COLUMNS, moved_columns
from gameproof.monitoring.periods import Period
from gameproof.monitoring.result import Monitoring
from gameproof.monitoring.thinning import Estimate, Rows, Thinning, fit_thinning, vanished_by_price
from gameproof.monitoring.updating import implied_rho, updated
from gameproof.search.attacks import Move
from gameproof.search.routes import search_for
from gameproof.search.search import Search
from gameproof.threat.threat import Threat

# Prices are searched up to this many times the stated gain, and farther if that finds no end to it.
HORIZON, _FAR_HORIZON = 8, 100
_MOST_REJECTED = 20_000  # rows to price in each period
_MOST_UNPROVEN = 0.05
_LEAST_DEARER = 0.1  # of the priced rows
_SEED = 0x7A1B_93C1  # not a seed that the user's own rows were drawn with

_NO_WAY_IN = (
    f"The threat gives no rejected row a way in below {_FAR_HORIZON} times the gain, so it cannot "
    "explain the alarm. Check its gain, and which columns can change."
)
_NO_GAIN = (
    "The gain is not estimated: no price clearly parts those who vanished from the rest. Too few "
    "may game, or they may change other columns than the threat prices."
)
_OPEN = (
    "The gain has no upper end: people may have paid even the highest price that was found. The "
    "updated threat covers that price, which may be too little, so monitor again after a refit."
)


class Priced(NamedTuple):
    """Rows of one period, with their price of acceptance. The arrays have the shape (n_rows,).

    `score` orders the rows, and is negative for the rejected. `price` is in multiples of the row's
    gain, and infinite from the search's horizon on. `moves` are the cheapest ways in.
    """

    table: Table
    score: Array
    price: Array
    moves: list[Move]
    deserving: Array | None = None


class _Fit(NamedTuple):
    """Both periods priced up to one horizon, the share of unproven prices, and what they show."""

    before: Priced
    now: Priced
    search: Search
    unproven: float
    rows: Rows
    thinning: Thinning | None

    @property
    def gain(self) -> Estimate | None:
        return None if self.thinning is None else self.thinning.gain

    @property
    def bounds_gain(self) -> bool:
        """Whether the gain's end rests on dearer rows that stayed, and not just on the horizon."""
        prices = self.rows.price[~self.rows.accepted & np.isfinite(self.rows.price)]
        return self.gain is not None and bool(np.mean(prices > self.gain.high) >= _LEAST_DEARER)


def with_estimates(
    seen: Monitoring, before: Period, now: Period, threat: Threat, limit: int | None, lower: bool
) -> Monitoring:
    """`seen` with the estimates and the updated threat. `limit` is that of the searches."""
    fit = _fit(before, now, threat, limit, HORIZON)
    if not fit.bounds_gain and np.isinf(fit.rows.price).any():
        farther = _fit(before, now, threat, limit, _FAR_HORIZON)
        fit = farther if farther.gain or not fit.gain else fit
    earlier, present, search, unproven, rows, thinning = fit
    notes = [*seen.notes]
    if unproven > _MOST_UNPROVEN:
        notes.append(
            f"The prices of {unproven:.0%} of the rejected rows are not proven to be the cheapest, "
            "as when a model is probed. The gain may be overestimated, and the share too low."
        )
    columns = columns_of(earlier, present, rows, thinning, search, threat, seen.level)
    if columns is not None:
        notes += _on_columns(columns, search)
    seen = replace(seen, columns=columns, notes=notes)
    if thinning is None:
        return replace(seen, notes=[*notes, _NO_WAY_IN])

    unit = 1.0 if isinstance(threat.gain, str) else float(threat.gain)
    estimates = {"share": thinning.share}
    if thinning.gain is None:
        notes.append(_NO_GAIN)
    else:
        estimates["gain"] = gain = Estimate(*(unit * each for each in thinning.gain))
        if rho := implied_rho(threat, gain):
            estimates["rho"] = rho
        if math.isinf(gain.high):
            notes.append(_OPEN)
        if isinstance(threat.gain, str):
            notes.append("The gain and the bands of price are multiples of each person's own gain.")
    if rows.cheater is not None and thinning.share.value == 1:
        notes.append("As many vanished as there were cheaters, so deserving people may game too.")
    bands = vanished_by_price(rows, thinning)
    bands[["low", "high"]] *= unit
    # The drift was fitted to samples, and the report draws all rows that one threshold decides.
    ratios = thinning.ratio(_positions(_scores(before), earlier.score))
    ratios *= len(now) / ratios.sum()
    clearest = next(iter(seen.margins))
    # People who paid more than was priced, or changed other columns, make the estimates too low.
    lower = lower and fit.bounds_gain and (columns is None or bool(columns["changeable"].all()))
    return replace(
        seen,
        share=thinning.share.value,
        share_of="people" if rows.cheater is None else "cheaters",
        gain=estimates["gain"].value if "gain" in estimates else None,
        rho=estimates["rho"].value if "rho" in estimates else None,
        intervals={name: (each.low, each.high) for name, each in estimates.items()},
        thinning=bands,
        expected=ratios[~np.isnan(before.margins[before.thresholds.index(clearest)])],
        threat=updated(threat, thinning, now.table.names, before.deserving is not None, lower),
    )


def rows_of(before: Priced, now: Priced, threat: Threat) -> Rows:
    """Both periods in turn. Labels count only if the threat's `share` is one of cheaters."""
    scores = np.r_[before.score, now.score]
    is_now = np.arange(len(scores)) >= len(before.score)
    cheater = None
    if before.deserving is not None and threat.who == "cheaters":
        cheater = np.r_[~before.deserving, np.zeros(len(now.score), bool)]
    prices = np.r_[before.price, now.price]
    return Rows(is_now, scores >= 0, _positions(scores, before.score), prices, cheater)


def columns_of(
    before: Priced,
    now: Priced,
    rows: Rows,
    thinning: Thinning | None,
    search: Search,
    threat: Threat,
    level: float,
) -> pd.DataFrame | None:
    """`moved_columns` for all that the model reads but followers. None if too few vanished."""
    if thinning is None or thinning.gain is None:
        # People who change other columns than the priced ones still come from near the threshold.
        by_score = fit_thinning(rows._replace(price=rows.position.max() - rows.position))
        thinning = by_score if by_score and by_score.gain else thinning
    if thinning is None or not thinning.vanished:
        return None
    changeable = {name: search.cost.prices.get(name) for name in search.changeable}
    moving = {*changeable, *search.followers.names, *threat.text_columns()}
    read: list[Hashable] = in_groups(search.model.features, threat.groups)
    frozen = [name for name in read if name not in moving]
    tables = before.table, now.table
    return moved_columns(tables, rows, thinning, before.moves, changeable, frozen, level)


def _fit(before: Period, now: Period, threat: Threat, limit: int | None, horizon: float) -> _Fit:
    earlier, search, is_proven = _priced(before, threat, limit, horizon, with_moves=True)
    present, _, is_proven_now = _priced(now, threat, limit, horizon, with_moves=False)
    rows, unproven = rows_of(earlier, present, threat), 1 - np.r_[is_proven, is_proven_now].mean()
    return _Fit(earlier, present, search, unproven, rows, fit_thinning(rows))


def _priced(
    period: Period, threat: Threat, limit: int | None, horizon: float, with_moves: bool
) -> tuple[Priced, Search, Array]:
    """A sample of the period, the search of its rejected rows, and which of those are proven."""
    chance = _MOST_REJECTED / max(np.sum(~period.accepted), 1)
    kept = np.flatnonzero(np.random.default_rng([_SEED, with_moves]).random(len(period)) < chance)
    # A policy may reject nobody outright, and a search needs a row.
    places = np.flatnonzero(~period.accepted[kept] | period.accepted.all())[: 2 * _MOST_REJECTED]
    search = search_for(period.model, period.table, threat, limit).among(kept[places])
    gains = threat.gains(period.table)[kept[places]]
    attacks = search.attacks(horizon * gains, with_moves)
    price = np.zeros(len(kept))
    price[places] = np.divide(
        attacks.price, gains, out=np.full(len(gains), np.inf), where=gains > 0
    )
    moves = [replace(move, rows=places[move.rows]) for move in attacks.moves]
    deserving = None if period.deserving is None else period.deserving[kept]
    priced = Priced(period.table.take(kept), _scores(period)[kept], price, moves, deserving)
    return priced, search, attacks.exact


def _scores(period: Period) -> Array:
    """Each row's distance from its nearest threshold: negative if rejected, infinite by rule."""
    distances: Array = np.fmin.reduce(np.abs(period.margins), initial=np.inf)
    return np.maximum(distances, np.finfo(float).tiny) * np.where(period.accepted, 1, -1)


def _positions(scores: Array, earlier: Array) -> Array:
    """Normal scores of the ranks among the earlier scores, which gaming has not bent."""
    order, earlier = np.argsort(scores), np.sort(earlier)
    ranks = np.empty(len(scores))
    ranks[order] = sum(earlier.searchsorted(scores[order], side) for side in ("left", "right")) / 2
    return np.asarray(ndtri((ranks + 0.5) / (len(earlier) + 1)))


def _on_columns(columns: pd.DataFrame, search: Search) -> list[str]:
    notes = []
    if moved := columns["column"][~columns["changeable"]].tolist():
        notes.append(
            f"The threat does not let {listing(moved)} change, but the newly accepted did. Until "
            "that has a price, the floor and the estimated gain do not hold."
        )
    changeable = len(search.changeable)
    if max(changeable, len(search.model.features) - changeable) > MOST_COLUMNS:
        notes.append(f"At most {MOST_COLUMNS} changeable columns are measured, and as many others.")
    return notes
