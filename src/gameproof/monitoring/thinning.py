"""How many people game, and at what gain: rows priced below the gain are thinned by the share.

The log-odds that a rejected row is of this period, and not of the one before, are a smooth drift
plus log(1 - share) where its price is below the gain. Those who vanish reappear among the accepted,
who form one cell, so it does not matter where they land.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri
from scipy.stats import rankdata

from gameproof.data.table import Array

Z = float(ndtri(0.975))
# A change point's deviance is not chi-squared: it is below x with chance (1 - exp(-x / 2))².
_CHANGE_POINT = -2 * np.log(1 - np.sqrt(0.95))
_PRICE_BINS, _SCORE_BINS, _BANDS = 100, 8, 10
# How far each term of the drift may plausibly be from 0: the level, the slope and the curve in the
# position, and the slope in the rank of the price. The last two widen the share's interval by what
# a drift that is no straight line could do to it. The share itself comes last.
SPREADS = np.array([100, 0.5, 0.04, 0.1, 10])
_STEPS, _TOLERANCE = 30, 2e-4
_LEAST_LEFT = 1e-4  # of a cell, so that the log-odds stay finite when everybody games


class Rows(NamedTuple):
    """The rows of both periods. Every array has the shape (n_rows,).

    `position` is the normal score of a row's rank among the earlier scores. `price` is that of
    acceptance, and infinite if none was found. `cheater` counts on the earlier rows only, and is
    None if anybody may game.
    """

    is_now: Array
    accepted: Array
    position: Array
    price: Array
    cheater: Array | None = None


class Estimate(NamedTuple):
    """A value with its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Thinning:
    """The outcome of `fit_thinning`.

    Attributes
    ----------
    share : Estimate
        Of the rejected rows, or cheaters, that are priced below the gain.
    gain : Estimate or None
        In the unit of the prices. None if no price clearly parts those who vanished from the rest.
        Its upper end is infinite if people may have paid the `dearest` price that any row has.
    affordable, maybe_affordable : bool arrays of shape (n_rows,)
        The rejected rows that are priced below the gain, and below the upper end of its interval.
    vanished : float
        How many rows of this period gamed.
    drift : float array of shape (4,)
        The coefficients of the drift's terms.
    """

    share: Estimate
    gain: Estimate | None
    dearest: float
    affordable: Array
    maybe_affordable: Array
    vanished: float
    drift: Array

    def ratio(self, position: Array) -> Array:
        """How many rows to expect now for each earlier one at these positions, if nobody games."""
        return np.asarray(np.exp(_terms(position, np.zeros(len(position))) @ self.drift))


class _Cells(NamedTuple):
    """Rows alike in score and price: each period's count, their bin of price, the drift's terms."""

    before: Array
    now: Array
    step: Array
    terms: Array  # shape (n_cells, 4)


class _Fits(NamedTuple):
    """One fit for each candidate gain. `error` is the standard error of `share`."""

    deviance: Array
    share: Array
    error: Array
    drift: Array  # shape (n_candidates, 4)
    vanished: Array


def fit_thinning(rows: Rows) -> Thinning | None:
    """The share and the gain by penalized maximum likelihood. None without rows to compare."""
    rejected, is_before = ~rows.accepted, ~rows.is_now
    priced = rejected & np.isfinite(rows.price)
    if not ((priced & is_before).any() and (rows.accepted & is_before).any()):
        return None
    edges = _edges(rows.price[priced], _PRICE_BINS)
    steps = np.searchsorted(edges, rows.price)  # candidate k affords the steps up to k
    terms = _terms(rows.position, _price_ranks(rows))
    cells, cell = _cells(rejected, rows, steps, terms)
    landing, _ = _cells(rows.accepted, rows, np.zeros_like(steps), terms)
    # The last candidate affords nothing, and so says that nobody games.
    affords = cells.step <= np.r_[np.arange(len(edges)), -1][:, None]
    fits = _fit(cells, landing, affords.astype(float))
    deviance = np.where(fits.share > 0, fits.deviance, fits.deviance[-1])[:-1]
    excess = deviance - deviance.min()
    # The likelihood of a change point is jagged, so its median is a better guess than its peak.
    mass = np.cumsum(np.exp(-excess / 2))
    near = np.flatnonzero(excess <= _CHANGE_POINT)
    best = near[np.abs(near - np.searchsorted(mass, mass[-1] / 2)).argmin()]
    gain = None
    if fits.deviance[-1] - deviance.min() > _CHANGE_POINT:
        ends = np.r_[0, edges, np.inf]
        value = edges[best : best + 2].mean()
        gain = Estimate(float(value), float(ends[near[0]]), float(ends[near[-1] + 2]))
    affordable = rejected & (steps <= best)

    shares, errors = fits.share[near], fits.error[near]
    if rows.cheater is not None:
        exposed = _cheating(cells, cell, rows.cheater[rejected] & is_before[rejected])
        of_cheaters = _fit(cells, landing, affords[near] * exposed)
        among = rows.cheater[affordable & is_before]
        unsure = 1 / (among.sum() + 1) - 1 / (len(among) + 2)  # the squared relative error
        shares = of_cheaters.share
        errors = np.sqrt(of_cheaters.error**2 + unsure * shares**2)
    # The share's interval holds every pair of share and gain that fits nearly as well as the best.
    widths = errors * np.sqrt(np.maximum(Z**2 - excess[near], 0))
    is_close = (widths > 0) | (near == best)
    figures = (
        shares[near == best][0],
        min((shares - widths)[is_close]),
        max((shares + widths)[is_close]),
    )
    share = Estimate(*np.clip(figures, 0, 1).tolist())
    return Thinning(
        share,
        gain,
        dearest=float(edges[-1]),
        affordable=affordable,
        maybe_affordable=rejected & (steps <= near[-1]),
        vanished=max(float(fits.vanished[best]), 0),
        drift=fits.drift[best],
    )


def vanished_by_price(rows: Rows, thinning: Thinning) -> pd.DataFrame:
    """The rejected rows in bands of price, each above `low` and up to `high`.

    `expected` counts those of this period if nobody gamed, and `seen` those that it has. `share`
    is the part that vanished, with the 95% interval from `share_low` to `share_high`.
    """
    rejected = ~rows.accepted
    ratios = np.exp(_terms(rows.position, _price_ranks(rows)) @ thinning.drift)[rejected]
    prices, is_now = rows.price[rejected], rows.is_now[rejected]
    ends = np.r_[0, _edges(prices[np.isfinite(prices)], _BANDS), np.inf]
    band = np.searchsorted(ends[1:], prices)
    seen, before, expected = (
        np.bincount(band, each, len(ends) - 1) for each in (is_now, ~is_now, ratios * ~is_now)
    )
    bands = pd.DataFrame({"low": ends[:-1], "high": ends[1:], "expected": expected, "seen": seen})
    bands, before = bands[before > 0].astype({"seen": int}), before[before > 0]
    left = (bands["seen"] + 0.5) / bands["expected"]  # half a row, so that an empty band has ends
    factor = np.exp(Z * np.sqrt(1 / (bands["seen"] + 0.5) + 1 / before))
    return bands.assign(
        share=1 - bands["seen"] / bands["expected"],
        share_low=1 - left * factor,
        share_high=(1 - left / factor).where(bands["seen"] > 0, 1),
    ).reset_index(drop=True)


def _edges(values: Array, bins: int) -> Array:
    """The upper ends of up to this many bins with equal counts. Each is one of the values."""
    return np.unique(np.quantile(values, np.arange(1, bins + 1) / bins, method="inverted_cdf"))


def _terms(position: Array, price_rank: Array) -> Array:
    return np.column_stack([np.ones(len(position)), position, position**2 - 1, price_rank])


def _price_ranks(rows: Rows) -> Array:
    """From -0.5 to 0.5 among the rejected rows, and 0 for the accepted."""
    ranks, rejected = np.zeros(len(rows.price)), ~rows.accepted
    ranks[rejected] = (rankdata(rows.price[rejected]) - 0.5) / rejected.sum() - 0.5
    return ranks


def _cells(chosen: Array, rows: Rows, steps: Array, terms: Array) -> tuple[_Cells, Array]:
    """The cells of the chosen rows, and the cell of each."""
    position, is_now = rows.position[chosen], rows.is_now[chosen]
    bins = np.searchsorted(_edges(position, _SCORE_BINS), position)
    keys, cell, counts = np.unique(
        steps[chosen] * _SCORE_BINS + bins, return_inverse=True, return_counts=True
    )
    means = np.column_stack([np.bincount(cell, term) / counts for term in terms[chosen].T])
    now = np.bincount(cell, is_now)
    return _Cells(counts - now, now, keys // _SCORE_BINS, means), cell


def _cheating(cells: _Cells, cell: Array, cheaters: Array) -> Array:
    """Shape (n_cells,): the part of each cell's earlier rows that are cheaters, smoothed."""
    root = np.sqrt(cells.before)
    counts = np.bincount(cell, cheaters) / np.maximum(root, 1)
    line = np.linalg.lstsq(cells.terms * root[:, None], counts, rcond=None)[0]
    return np.asarray(np.clip(cells.terms @ line, 0.01, 1))


def _fit(cells: _Cells, landing: _Cells, exposed: Array) -> _Fits:
    """Fisher scoring for all candidates at once.

    `exposed` has the shape (n_candidates, n_cells): the part of each rejected cell that may game.
    `landing` holds the accepted rows, whose cells only say how drift changes their total.
    """
    now, before = np.r_[cells.now, landing.now.sum()], np.r_[cells.before, landing.before.sum()]
    most = (1 - _LEAST_LEFT) / exposed.max(axis=1).clip(0.01)
    values = np.zeros((len(exposed), len(SPREADS)))
    values[:, 0] = np.log(now.sum() / before.sum())
    slopes = np.zeros((len(exposed), len(now), len(SPREADS)))  # of each cell's log-odds
    slopes[:, :-1, :-1] = cells.terms
    for _ in range(_STEPS):
        drift, share = values[:, :-1], values[:, -1:]
        ratios, left = np.exp(drift @ cells.terms.T), 1 - share * exposed
        able = ratios * exposed * cells.before
        honest = np.exp(drift @ landing.terms.T) * landing.before
        accepted = np.maximum(honest.sum(axis=1) + share[:, 0] * able.sum(axis=1), 0.5)
        slopes[:, :-1, -1] = -exposed / left
        slopes[:, -1, :-1] = honest @ landing.terms + share * (able @ cells.terms)
        slopes[:, -1, -1] = able.sum(axis=1)
        slopes[:, -1] /= accepted[:, None]
        odds = np.column_stack([ratios * left, accepted / before[-1]])
        chance = odds / (1 + odds)
        weighted = slopes * ((now + before) * chance * (1 - chance))[..., None]
        information = weighted.swapaxes(1, 2) @ slopes + np.diag(SPREADS**-2)
        score = ((now - (now + before) * chance)[:, None] @ slopes)[:, 0] - values / SPREADS**2
        covariance = np.linalg.inv(information)
        step = (covariance @ score[..., None])[..., 0]
        # Where the share meets a bound, the drift takes the step that is best for that share.
        highest = np.minimum(most, share[:, 0] + 0.9 * (most - share[:, 0]) + _LEAST_LEFT)
        blocked = np.clip(share[:, 0] + step[:, -1], -0.5, highest) - share[:, 0] - step[:, -1]
        step += covariance[:, -1] * (blocked / covariance[:, -1, -1])[:, None]
        if np.abs(step).max() < _TOLERANCE:
            break
        values = values + step / np.maximum(np.abs(step).max(axis=1, keepdims=True), 1)
    likelihood = np.log(chance) @ now - np.log1p(odds) @ before
    penalty = ((np.c_[drift, share] / SPREADS) ** 2).sum(axis=1)
    # The information is unbounded where nobody is left, though a few rows might have been.
    error = np.sqrt(covariance[:, -1, -1] + np.maximum(able.sum(axis=1), 1) ** -2)
    vanished = share[:, 0] * able.sum(axis=1)
    return _Fits(penalty - 2 * likelihood, share[:, 0], error, drift, vanished)
