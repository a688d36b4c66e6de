"""A bound on the reach under very many prices, from one exchange rate for all rows.

If a unit of price is worth λ in score, a person takes each move that earns more than it costs. The
gain at that rate plus those surpluses bounds the reach, and the solver picks the best λ. This is
Lagrange's relaxation of the knapsack. Each surplus is a hinge that all rows share.
"""

import math
from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import binom

from gameproof.data.design import Design
from gameproof.data.partitions import Partitions
from gameproof.data.table import Array
from gameproof.fitted.encoding import Encoding
from gameproof.search.actions import ActionSet
from gameproof.solvers.batch import Batch
from gameproof.solvers.hinges import Hinges
from gameproof.threat.costs.column import ColumnPrice, Prices
from gameproof.threat.costs.rules import INTEGER, START, TIE, farthest

# Up to these numbers of columns, and of claims in one, the exact reach is quick enough.
MOST_WHOLE, MOST_NUMBERS, MOST_CLAIMS = 4, 64, 16
_FEW_PLANS = 5000
_TOLERANCE_PER_COLUMN = 1e-4
_MOST_UNSPENT = _MOST_LACKING = 0.02  # means over the players: in gains, and in score
_DIVISORS = 16


class Pool(NamedTuple):
    """The hinges, in this order: one per exchange rate, one per way to move a number, one per
    column in `fills`, one per category that a row may leave, and one per claim.

    `ways` holds the position among the prices and the sign of each move of a number, and `prices`
    what a unit of it costs: infinity where whole steps are too few to fill the gain. The bound
    `is_coarse` if the gain buys few plans, or not all claims at once.
    """

    hinges: Hinges
    rates: int
    ways: Array
    prices: Array
    fills: list[Hashable]
    claimable: list[Hashable]
    is_coarse: bool

    def polish(self, batches: Partitions[Batch], w: Array) -> float | None:
        """If the bound may have been loose, the tolerance to which the exact reach should go on.

        It is tight if there is little to round, and all rows pay the same for their last point of
        score.
        """
        numbers = len(set(self.ways[:, 0]))
        tolerance = _TOLERANCE_PER_COLUMN * max(numbers, 1)
        if self.is_coarse:
            return tolerance
        if not numbers and len(self.claimable) == 1:
            return None
        slopes = (self.hinges.own @ w)[self.rates :][: len(self.ways)]
        worth = slopes / np.maximum(self.prices, 1e-100)
        is_best = (worth > 0) & (worth > 0.95 * worth.max(initial=0))
        prices = np.append(np.zeros(self.rates), np.where(is_best, self.prices, 0))
        unspent, rooms, weight = batches.map_reduce(_rooms_at, prices)
        # A row that lacks room in one of those ways values the price of a claim less.
        lacking = (worth * (rooms[0] - (rooms * prices)[self.rates :]))[is_best].max(initial=0)
        differ = self.claimable and lacking > _MOST_LACKING * weight
        return tolerance if differ or unspent > _MOST_UNSPENT * rooms[0] else None


def _rooms_at(batch: Batch, prices: Array) -> tuple[float, Array, float]:
    """Weighted sums: of the gain that the ways with `prices` cannot take up, the rooms, and 1."""
    if not isinstance(reach := batch.reach, PooledReach):
        return 0.0, 0 * prices, 0.0
    rooms, weights = reach.rooms.parts[0], batch.weights[reach.rows]
    return weights @ np.maximum(rooms[:, 0] - rooms @ prices, 0), weights @ rooms, weights.sum()


def pooled(
    prices: Prices, encoding: Encoding, gain: float | str, typical_gain: float
) -> Pool | None:
    """None if the prices are few, or if one of them cannot be shared by all rows."""
    if not all(_is_shared(name, price, encoding, gain) for name, price in prices.items()):
        return None
    budget = np.inf if isinstance(gain, str) else gain * (1 - TIE)
    steps, claims = [], {}
    for column, (name, price) in enumerate(prices.items()):
        if name in encoding.categories:
            offers = price.offers(name, encoding.categories[name])
            codes, listed = np.array(list(offers)), np.array(list(offers.values())) + price.fee
            if (is_open := listed < budget).any():
                claims[name] = codes[is_open], listed[is_open]
            continue
        for sign, each in (1, price.up), (-1, price.down):
            if each is not None and (each < budget or not price.integer):
                steps.append((column, sign, encoding.numeric.get_loc(name), each, price.integer))
    columns, signs, positions, unit_prices, is_whole = np.reshape(steps, (-1, 5)).T
    numbers, whole = len(set(columns)), len(set(columns[is_whole > 0]))
    most_claims = max((len(codes) for codes, _ in claims.values()), default=0)
    if numbers <= MOST_NUMBERS and most_claims <= MOST_CLAIMS and whole <= MOST_WHOLE:
        return None
    has_few_plans = False
    if whole > MOST_WHOLE and numbers <= MOST_NUMBERS:
        bought = typical_gain / max(np.median(unit_prices[is_whole > 0]), 1e-9 * typical_gain)
        has_few_plans = binom(whole + bought, whole) <= _FEW_PLANS
    filling = np.where(is_whole * (whole <= MOST_WHOLE), np.inf, unit_prices)

    # An empty cell is weighed against the number that would fill it, and not against the mean.
    fills = [
        name for name in encoding.flagged if name in prices and not math.isnan(prices[name].fill)
    ]
    flags = np.array([encoding.starts[name] for name in fills], int)
    filled = encoding.numeric.get_indexer(pd.Index(fills))
    offsets = np.array([prices[name].fill for name in fills]) - encoding.means[filled]
    shear = sparse.coo_array((offsets, (flags, filled)), (encoding.width, encoding.width))
    blocks = [(positions, signs, unit_prices, is_whole, -1), (flags, -1, 0, 0, -1)]
    # A row earns what the best claim is worth, a shared level, less its own category's weight.
    for level, name in enumerate(claims):
        codes = np.arange(len(encoding.categories[name]) + 1)
        blocks.append((encoding.starts[name] + codes, -1, 0, 0, level))
    for level, (name, (codes, listed)) in enumerate(claims.items()):
        blocks.append((encoding.starts[name] + codes, 1, listed, 1, level))
    positions, signs, paid, is_whole, levels = np.hstack([np.broadcast_arrays(*b) for b in blocks])
    tariff = [paid]
    if budget < np.inf and whole + len(claims) > 1:
        tariff += list(budget * _rounded(is_whole * paid / budget))
    shared = -np.column_stack([*tariff, (levels[:, None] == range(len(claims))) * signs[:, None]])
    rates = len(tariff)  # a rate's own hinge keeps it from counting below zero
    places = rates + np.arange(len(signs)), positions.astype(int)
    own = sparse.csr_array((signs, places), (rates + len(signs), encoding.width))
    hinges = Hinges(own, np.vstack([np.eye(rates, shared.shape[1]), shared]), shear)
    ways = np.column_stack([columns, signs[: len(columns)]]).astype(int)
    # Who must choose between claims values the gain more than who holds a good category already.
    must_choose = sum(listed.max() for _, listed in claims.values()) >= budget
    return Pool(hinges, rates, ways, filling, fills, list(claims), has_few_plans or must_choose)


def _rounded(sizes: Array) -> Array:
    """Other sizes for whole moves, a row for each way to round. Those that fit into 1 still do.

    Each row gets an exchange rate too, which keeps fractions of large moves from filling the gain.
    The ways are Gomory's mixed-integer rounding, and that of Carlier, Clautiaux and Moukrim.
    """
    if not len(distinct := np.unique(sizes[sizes > 1e-3])):
        return np.zeros((0, len(sizes)))
    divisors = distinct[np.unique(np.linspace(0, len(distinct) - 1, _DIVISORS).astype(int)), None]
    (counts, parts), (most, spare) = np.divmod(sizes, divisors), np.divmod(1, divisors)
    mixed = counts + np.maximum(parts - spare, 0) / (divisors - spare)
    paired = np.where(sizes > 0.5, most - (1 - sizes) // divisors, counts)
    return np.unique(np.vstack([mixed / most, paired / most]), axis=0)


def _is_shared(name: Hashable, price: ColumnPrice, encoding: Encoding, gain: float | str) -> bool:
    """Whether all rows pay and earn alike for a unit of each move, and none is free and endless."""
    if price.order or price.switch_from or price.formulas.keys() - {"min", "max"}:
        return False
    if name in encoding.categories:
        return not isinstance(gain, str)
    is_endless = (price.up, price.max) == (0, math.inf) or (price.down, price.min) == (0, -math.inf)
    return not (price.fee or price.blank is not None or is_endless)


class PooledReach:
    """Linear in the hinges' values, which come after the weights. `actions` holds the `rows`."""

    is_wide = rough = False

    def __init__(self, pool: Pool, actions: ActionSet, rows: Array, gains: Array) -> None:
        self.rows, self.count = rows, len(pool.hinges.shared)
        rooms = np.empty((pool.rates + len(pool.ways), len(rows)))
        rooms[: pool.rates] = gains
        rooms[pool.rates :] = _rooms(actions, pool.ways, gains * (1 - TIE))
        parts = [rooms.T]
        if pool.fills:
            parts.append(1.0 * np.isnan(actions.cells[actions.columns.get_indexer(pool.fills)].T))
        for column in actions.columns.get_indexer(pool.claimable):
            codes = actions.cells[column].astype(int)
            can_leave = 1.0 * (codes != actions.rules[column, START])
            shape = len(rows), len(actions.claim_prices_of(column))
            parts.append(sparse.csr_array((can_leave, codes, np.arange(len(rows) + 1)), shape))
        self.rooms = Design(parts)

    def rises(self, w: Array) -> Array:
        values = w[-self.count :]
        return np.asarray(self.rooms.times(values) + values[self.rooms.shape[1] :].sum())

    def moves(self, weights: Array) -> Callable[[Array], Array]:
        """By hinge, whatever the model's weights."""
        total = np.full(self.count, weights.sum())
        total[: self.rooms.shape[1]] = self.rooms.sum_rows(weights)
        return lambda w: total

    def curvature(self, weights: Array, w: Array) -> Array:
        return np.zeros(len(w))


def _rooms(actions: ActionSet, ways: Array, budgets: Array) -> Array:
    """How many units each row can go in each way, if it spends all on that. Shape (ways, rows)."""
    rooms, (columns, signs) = np.empty((len(ways), len(budgets))), ways.T
    # One call serves many columns, if they are alike and have no bounds by row.
    own = np.where(np.isin(columns, actions.bounded[:, 0]), columns + 1, 0)
    kinds = signs * (1 + actions.rules[columns, INTEGER] + 2 * own)
    for kind in np.unique(kinds):
        group = columns[alike := kinds == kind]
        cells, rule = actions.cells[group], actions.rules[group].T[:, :, None]
        if own[alike].any():
            rule = actions.rules_of(group[0], np.arange(len(budgets)))
        cells = np.where(np.isnan(cells), rule[START], cells)
        with np.errstate(divide="ignore", invalid="ignore"):
            rooms[alike] = np.fmax(abs(farthest(rule, cells, kind > 0, budgets) - cells), 0)
    return rooms
