"""Through which columns people game, measured by conservation.

Those who game leave the affordable rejected rows and land just above the threshold. Over both
places together nobody is lost, whoever it is that chooses to game, so a column's total there
changes only by their moves, and by drift. The rows on both sides of that zone show the drift.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from gameproof.data.table import Array, Table
from gameproof.monitoring.thinning import SPREADS, Rows, Thinning, Z
from gameproof.search.attacks import Move
from gameproof.threat.costs.column import ColumnPrice

MOST_COLUMNS = 200  # to measure, of the changeable ones and of the others
_MOST_CATEGORIES = 20
_BINS = 12  # of the score, on each side of the zone
_LEAST_ROWS = 30  # for a category, and for each period in a place that shows the drift
_TAIL = 0.02  # of a column's values at each end, which are winsorized
_BULK, _BEYOND = 0.6, 5  # the zone goes 5 times as far as it takes 60% of the vanished to reappear
_MOST_LANDING = 0.7  # of the accepted, so that some are left to show the drift
_UNEVEN = 0.5  # how much of a column's drift may be absent in the zone, or come on top
_OVERALL = 1.0  # standard errors by which a frozen column must have changed among all rows
_STRONG = 6.0  # the fall in deviance from which the measurements overrule the stated prices
_EMPTY = "(empty)"
_FIELDS = ["column", "changeable", "category", "move", "low", "high", "paid", "measured", "stated"]


class Measure(NamedTuple):
    """One trait of a column: its amount if `category` is None, or else the share of a category.

    `move` is its mean change among those who gamed, and `error` the standard error of that.
    `planned` is the same mean under best responses. `overall` is its change among all rows, in
    standard errors.
    """

    category: object
    move: float
    error: float
    overall: float
    planned: float


def moved_columns(
    tables: tuple[Table, Table],
    rows: Rows,
    thinning: Thinning,
    moves: Sequence[Move],
    changeable: Mapping[Hashable, ColumnPrice | None],
    frozen: Sequence[Hashable],
    level: float = 0.05,
) -> pd.DataFrame:
    """The changeable columns, the most used first, and then any `frozen` one that moved.

    `tables` are the earlier period and the present one, whose rows `rows` runs over in turn.
    `moves` are the cheapest ways in of the earlier rows. A changeable column has no price of its
    own under a cost of the whole shift. With chance `level`, a frozen column is named falsely.
    `Monitoring.columns` describes the frame.
    """
    able = thinning.affordable[: len(tables[0])]
    plans: dict[Hashable, list[Move]] = {name: [] for name in changeable}
    for move in moves:
        plans.setdefault(move.column, []).append(move.subset(able[move.rows]))
    count = max(able.sum(), 1)
    stated = {name: sum(move.prices.sum() for move in plans[name]) / count for name in changeable}
    zone = _Zone(rows, thinning)
    share = thinning.share
    unsure = (share.high - share.low) / (2 * Z * max(share.value, 0.01))  # of how many gamed

    def line(name: Hashable, found: Measure, z: float) -> list[object]:
        # The doubt of how many gamed scales a move, and cannot turn it.
        ends = found.move + np.array([-z, z]) * found.error
        more = np.hypot(z * found.error, Z * unsure * found.move) - z * found.error
        ends += np.where(ends * found.move > 0, [-1, 1] * np.minimum(more, abs(ends) / 2), 0)
        return [name, name in changeable, found.category, found.move, *ends]

    lines, paid = [], []
    for name in sorted(changeable, key=lambda name: -stated[name])[:MOST_COLUMNS]:
        found = zone.measures(tables, name, plans[name], count, changeable[name])
        chosen, rate = _priced(found, stated[name], changeable[name])
        lines.append(line(name, chosen, Z))
        paid.append((max(rate * chosen.move, 0), abs(rate) * chosen.error, stated[name]))
    measured, errors, expected = np.reshape(paid, (-1, 3)).T
    combined = _combined(measured, errors, expected)
    lines = [[*lines[i], combined[i], measured[i], expected[i]] for i in np.argsort(-combined)]

    tested = {name: zone.measures(tables, name, [], count, None) for name in frozen[:MOST_COLUMNS]}
    critical = -ndtri(level / 2 / max(sum(map(len, tested.values())), 1))
    for name, found in tested.items():
        # A move shows among all rows too. Drift in other columns only sorts them anew by score.
        moved = [each for each in found if each.overall * np.sign(each.move) > _OVERALL]
        if moved and _z(clearest := max(moved, key=_z)) > critical:
            lines.append([*line(name, clearest, critical), np.nan, np.nan, np.nan])
    frame = pd.DataFrame(lines, columns=_FIELDS, dtype=object)
    return frame.astype({"changeable": bool} | dict.fromkeys(_FIELDS[3:], float))


class _Zone:
    """Weights that give the change of a mean in the zone, and in the rows below and above it."""

    def __init__(self, rows: Rows, thinning: Thinning) -> None:
        is_inside = thinning.maybe_affordable | _landing(rows, thinning)
        ratio, errors = _drift_around(rows, is_inside)
        groups = [ratio * (is_inside & ~rows.is_now), 1.0 * (is_inside & rows.is_now)]
        for side in (~is_inside & ~rows.accepted, ~is_inside & rows.accepted):
            if min(np.sum(side & rows.is_now), np.sum(side & ~rows.is_now)) >= _LEAST_ROWS:
                groups += _at_equal_scores(rows, side)
        self.per_person = groups[1].sum() / max(thinning.vanished, 1)
        self.weights = np.array([each / max(each.sum(), 1e-300) for each in groups])
        self.squares = self.weights**2
        self.contrast = (rows.is_now - rows.is_now.mean()) / rows.is_now.std() / len(ratio) ** 0.5
        # What each error of the drift would add to the weights of the zone's earlier rows.
        self.tilts = self.weights[0] * (errors - errors @ self.weights[0][:, None])

    def measures(
        self,
        tables: tuple[Table, Table],
        name: Hashable,
        plans: list[Move],
        count: int,
        price: ColumnPrice | None,
    ) -> list[Measure]:
        """Of each trait of a column. `plans` are the best responses of `count` earlier rows."""
        if price is not None and price.rewords:
            return [Measure(None, np.nan, np.nan, 0, 0)]
        parts = [table.column(name) for table in tables]
        size = sum(map(len, parts))
        is_amount = all(table.is_numeric(name) for table in tables)
        is_amount &= price is None or not price.is_categorical
        claims = [move.values for move in plans]
        if is_amount:
            cells = np.concatenate([*(t.numbers(name) for t in tables), *claims], dtype=float)
            cells[np.isin(cells, price.empty if price else [])] = np.nan
            categories, traits = _amounts(cells, size)
        else:
            categories, traits = _categories(parts, claims, size)
        origins = np.concatenate([np.zeros(0, int), *(move.rows for move in plans)])
        planned = (traits[size:] - traits[origins]).sum(axis=0) / count
        found = zip(categories, *self._moves(traits[:size]), planned, strict=True)
        return [Measure(*each) for each in found]

    def _moves(self, traits: Array) -> tuple[Array, Array, Array]:
        """Each trait's `move`, `error` and `overall`, from traits of shape (n_rows, n_traits)."""
        traits = traits - traits.mean(axis=0)
        means = self.weights @ traits
        sizes = self.squares.sum(axis=1, keepdims=True)
        variances = (
            self.squares @ traits**2 - 2 * means * (self.squares @ traits) + sizes * means**2
        )
        # A trait that one place hardly shows must not seem to be known exactly there.
        variances = np.maximum(variances, 0.1 * sizes * traits.var(axis=0)) + 1e-300
        changes, noise = means[1::2] - means[::2], variances[1::2] + variances[::2]
        move, variance = changes[0], noise[0] + ((self.tilts @ traits) ** 2).sum(axis=0)
        if len(changes) > 1:
            shares = noise[1:].min(axis=0) / noise[1:]
            shares /= shares.sum(axis=0)
            drift, of_drift = (
                (shares * changes[1:]).sum(axis=0),
                (shares**2 * noise[1:]).sum(axis=0),
            )
            # Drift that is large, or that differs between the two sides, may differ inside too.
            large = _UNEVEN**2 * np.maximum(drift**2 - of_drift, 0)
            unequal = np.maximum(np.ptp(changes[1:], axis=0) ** 2 - noise[1:].sum(axis=0), 0) / 4
            move, variance = move - drift, variance + of_drift + large + unequal
        overall = self.contrast @ traits / (traits.std(axis=0) + 1e-300)
        return self.per_person * move, self.per_person * np.sqrt(variance), overall


def _landing(rows: Rows, thinning: Thinning) -> Array:
    """Shape (n_rows,): the lowest accepted rows, among whom nearly all who vanished reappear."""
    accepted = np.flatnonzero(rows.accepted)
    accepted = accepted[np.argsort(rows.position[accepted])]
    position, is_now = rows.position[accepted], rows.is_now[accepted]
    surplus = np.maximum.accumulate(np.cumsum(np.where(is_now, 1, -thinning.ratio(position))))
    earlier = np.cumsum(~is_now)
    # The surplus is too noisy to show where the last of them land, so go on from the bulk.
    bulk = earlier[surplus <= _BULK * thinning.vanished].max(initial=0)
    count = min(max(_BEYOND * bulk, thinning.vanished), _MOST_LANDING * earlier[-1])
    return np.asarray(rows.accepted & (rows.position <= position[earlier.searchsorted(count)]))


def _drift_around(rows: Rows, is_inside: Array) -> tuple[Array, Array]:
    """Rows now per earlier row, by score, from those outside the zone, of whom nobody has left.

    Also gives independent standard errors of its logarithm, with the shape (3, n_rows).
    """
    terms = np.array([np.ones(len(is_inside)), rows.position, rows.position**2 - 1])
    outside, chance = terms[:, ~is_inside], rows.is_now.mean()
    variance = chance * (1 - chance)
    # One Newton step of a logistic regression, from no drift at all.
    covariance = np.linalg.inv(variance * outside @ outside.T + np.diag(SPREADS[:3] ** -2))
    drift = covariance @ outside @ (rows.is_now[~is_inside] - chance)
    return np.exp(drift @ terms), np.linalg.cholesky(covariance).T @ terms


def _at_equal_scores(rows: Rows, chosen: Array) -> list[Array]:
    """Weights of the chosen earlier rows, and of the present ones, that match their scores."""
    edges = np.quantile(rows.position[chosen], np.linspace(0, 1, _BINS + 1)[1:-1])
    bins, periods = edges.searchsorted(rows.position), (chosen & ~rows.is_now, chosen & rows.is_now)
    before, now = (np.bincount(bins, each, _BINS) for each in periods)
    total = np.maximum(before + now, 1)
    return [periods[0] * (now / total)[bins], periods[1] * (before / total)[bins]]


def _amounts(cells: Array, size: int) -> tuple[list[object], Array]:
    """The traits of numbers: a winsorized amount, and being empty. Rows end at `size`."""
    is_empty = np.isnan(cells)
    known = cells[:size][np.isfinite(cells[:size])]
    known = known if len(known) else np.zeros(1)
    low, middle, high = np.quantile(known, [_TAIL, 0.5, 1 - _TAIL])
    if low == high:  # a rare flag is all tail
        low, high = known.min(), known.max()
    amounts = np.where(is_empty, middle, cells.clip(low, high))
    if is_empty.sum() < _LEAST_ROWS:
        return [None], amounts[:, None]
    return [None, _EMPTY], np.column_stack([amounts, is_empty])


def _categories(
    parts: list[pd.Series], claims: list[Array], size: int
) -> tuple[list[object], Array]:
    """The traits of categories: being each of the commonest, or empty."""
    pieces = [pd.factorize(each, use_na_sentinel=False) for each in (*parts, *claims)]
    names = pd.Series(np.concatenate([np.asarray(own, object) for _, own in pieces]), dtype=object)
    merged, known = pd.factorize(names.where(names.notna(), _EMPTY))
    starts = np.cumsum([0, *(len(own) for _, own in pieces)])
    codes = np.concatenate([merged[s + own] for s, (own, _) in zip(starts, pieces, strict=False)])
    counts = np.bincount(codes[:size], minlength=len(known))
    common = np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]
    common = common[: max(np.sum(counts >= _LEAST_ROWS), 1)]
    return known[common].tolist(), (codes[:, None] == common).astype(float)


def _z(found: Measure) -> float:
    return abs(found.move) / found.error


def _priced(
    found: list[Measure], stated: float, price: ColumnPrice | None
) -> tuple[Measure, float]:
    """The trait that best shows a changeable column's use, and the price of one unit of it.

    That is what best responses pay per unit, or where none uses the column, the stated price.
    """
    used = [each for each in found if each.planned > 0 or (each.category is None and each.planned)]
    if used:
        chosen = max(used, key=lambda each: abs(each.planned) / each.error)
        return chosen, stated / chosen.planned
    rates = [_rate(each, price) if price else np.nan for each in found]
    pairs = [pair for pair in zip(found, rates, strict=True) if not np.isnan(pair[1])]
    if not pairs:
        return max(found, key=_z), np.nan
    return max(pairs, key=lambda pair: np.sign(pair[1]) * pair[0].move / pair[0].error)


def _rate(found: Measure, price: ColumnPrice) -> float:
    """The stated price of one unit of a trait, negative for a fall. NaN if it has no such price."""
    if found.category is None:
        is_up = price.down is None or (price.up is not None and found.move > 0)
        rate = price.up if is_up else price.down and -price.down
    elif found.category == _EMPTY:
        rate = price.blank
    else:
        rate = price.switch.get(found.category) if isinstance(price.switch, dict) else price.switch
    return rate or np.nan


def _combined(measured: Array, errors: Array, stated: Array) -> Array:
    """The price paid for each column: the measurement and the stated prices, by their precision.

    How far the stated ones are off is estimated from all columns, as in a random-effects model.
    """
    is_known = np.isfinite(measured) & (errors > 1e-100)
    gaps, noise = (measured - stated)[is_known], errors[is_known] ** 2
    spreads = np.r_[0, np.geomspace(0.01, 1, 30)][:, None] * np.max(gaps**2, initial=0)
    deviance = (np.log(noise + spreads) + gaps**2 / (noise + spreads)).sum(axis=1)
    spread = spreads[deviance.argmin()] if deviance[0] - deviance.min() > _STRONG else 0
    combined = stated.copy()
    combined[is_known] += gaps * spread / (spread + noise)
    return combined
