"""Random moves that honour a cost, for the search that only probes a model."""

import math

import numpy as np

from gameproof._util.compiled import kernel
from gameproof.data.table import Array, Table
from gameproof.search.actions import ActionSet
from gameproof.search.attacks import Move
from gameproof.search.shifts import moves_to
from gameproof.threat.costs.empty import empty_cell, kind_count
from gameproof.threat.costs.geometry import Geometry, Halfspaces
from gameproof.threat.costs.rules import (
    CATEGORICAL,
    DOWN,
    INTEGER,
    PATHS,
    START,
    UP,
    apply_row_rules,
    farthest,
    number_price,
    price_of,
    start_of,
)

_INSIDE = 1 - 1e-6  # of the limit, so that rounding a move cannot make it too dear


class ActionSampler:
    """Under per-column prices."""

    def __init__(self, actions: ActionSet) -> None:
        self.actions, self.cells, self.moves = actions, actions.cells, actions.moves
        self.offered = np.flatnonzero(np.isfinite(actions.claim_prices))
        self.spreads = np.array(
            [
                1.0 if name in actions.categories else _spread(actions.table.numbers(name))
                for name in actions.columns
            ]
        )

    def propose(
        self,
        places: Array,
        parents: Array,
        donors: Array,
        limits: Array,
        random: np.random.Generator,
    ) -> Array:
        actions = self.actions
        rules = (actions.rules.copy(), actions.bounded, actions.row_rules[places])
        prices = (*rules, actions.offsets, actions.claim_prices, self.offered, self.spreads)
        own, parents, donors = (
            cells.T.copy() for cells in (self.cells[:, places], parents, donors)
        )
        return np.asarray(_mutated(*prices, own, parents, donors, limits * _INSIDE, random).T)

    def between(self, places: Array, after: Array, shares: Array) -> Array:
        before, rules = self.cells[:, places], self.actions.rules
        start = np.where(np.isnan(before), rules[:, [START]], before)
        cut = start + shares * (after - start)
        whole = np.where(after > start, np.ceil(cut), np.floor(cut))
        cut = np.where(rules[:, [INTEGER]] > 0, whole, cut)
        fixed = (rules[:, [CATEGORICAL]] > 0) | (shares == 1) | (after == before)
        fixed |= np.isnan(after)
        return np.where(shares == 0, before, np.where(fixed, after, cut))


class ShiftSampler:
    """Under a geometric cost."""

    def __init__(self, table: Table, geometry: Geometry | Halfspaces, rows: Array) -> None:
        self.table, self.geometry = table, geometry
        self.cells = table.take(rows).dense(geometry.columns).T.astype(np.float64)
        self.spreads = np.array([_spread(table.numbers(name)) for name in geometry.columns])
        axes = np.diag(self.spreads)
        self.units = self._stretched(axes, np.ones(len(axes))).diagonal()

    def propose(
        self,
        places: Array,
        parents: Array,
        donors: Array,
        limits: Array,
        random: np.random.Generator,
    ) -> Array:
        before = self.cells[:, places]
        shifts = (parents - before).T
        noise = random.normal(size=shifts.shape) * self.units
        noise *= random.random(shifts.shape) < random.choice([0.2, 1], (len(shifts), 1))
        lengths = np.linalg.norm(shifts / self.units, axis=1) + 1e-9
        noise *= (lengths * 10 ** random.uniform(-1.5, 0.5, len(shifts)) / math.sqrt(len(before)))[
            :, None
        ]
        toward = np.where(np.isinf(donors), 0, donors - before).T
        shifts = np.where(random.random((len(shifts), 1)) < 0.2, toward, shifts + noise)
        shifts = self._stretched(shifts, limits * _INSIDE)
        return np.asarray(
            before + (shifts * np.minimum(random.uniform(0, 4, len(shifts)), 1)[:, None]).T
        )

    def between(self, places: Array, after: Array, shares: Array) -> Array:
        return np.asarray(after - (1 - shares) * (after - self.cells[:, places]))

    def moves(self, places: Array, after: Array) -> list[Move]:
        rows = np.arange(len(places))
        return moves_to(self.table, self.geometry, rows, self.cells[:, places].T, after.T.copy())

    def _stretched(self, shifts: Array, limits: Array) -> Array:
        """Each shift at the length where it costs its limit, or else far outside the data."""
        far = (
            100
            * shifts
            / np.maximum(np.abs(shifts / self.spreads).max(axis=1, keepdims=True), 1e-300)
        )
        low, high = np.full(len(far), -40.0), np.zeros(len(far))
        for _ in range(24):
            middle = (low + high) / 2
            fits = self.geometry.price(far * np.exp(middle)[:, None]) < limits
            low, high = np.where(fits, middle, low), np.where(fits, high, middle)
        return np.asarray(far * np.exp(low)[:, None])


def _spread(values: Array) -> float:
    filled = values[np.isfinite(values)]
    return float(np.ptp(filled) or np.abs(filled).max() or 1) if len(filled) else 1.0


@kernel()
def _mutated(
    rules: Array,
    bounded: Array,
    row_rules: Array,
    offsets: Array,
    claim_prices: Array,
    offered: Array,
    spreads: Array,
    before: Array,
    parents: Array,
    donors: Array,
    budgets: Array,
    random: np.random.Generator,
) -> Array:
    """Change a few cells of each parent, then take back from the others what the budget lacks."""
    after, width = parents.copy(), len(rules)
    paid = np.empty(width)
    for row in range(len(after)):
        apply_row_rules(rules, bounded, row_rules, row)
        old, new, budget, luck = before[row], after[row], budgets[row], random.random()
        last = -1
        if luck < 0.35:  # start afresh, or from where another row got in
            for column in range(width):
                borrows = luck < 0.2 and donors[row, column] != math.inf
                new[column] = donors[row, column] if borrows else old[column]
        for _ in range(int(luck > 0.1) + int(random.exponential(0.8))):
            last, chance = int(random.random() * width), random.random()
            rule = rules[last]
            first, stop = np.searchsorted(offered, offsets[last : last + 2])
            if chance < 0.1:
                new[last] = old[last]
            elif rule[CATEGORICAL]:
                # Most categories may be out of reach from this row's own, so draw until one is not.
                for _ in range((stop - first) if rule[PATHS] else min(stop - first, 1)):
                    code = offered[first + int(random.random() * (stop - first))] - offsets[last]
                    new[last] = code
                    if price_of(rules, offsets, claim_prices, last, old[last], new[last]) < budget:
                        break
            elif chance < 0.25 and number_price(rule, 0.0, math.nan) < budget:
                kinds = kind_count(offsets, last)
                new[last] = empty_cell(min(int((chance - 0.1) / 0.15 * kinds), kinds - 1))
            else:
                upward = rule[DOWN] == math.inf or (rule[UP] < math.inf and random.random() < 0.5)
                share = min(1.1 * random.random(), 1.0) ** (1 if chance < 0.6 else 3)
                start, free_step = start_of(rule, old[last]), 2 * spreads[last] * share
                new[last] = farthest(rule, start, upward, budget * share, free_step)
        for column in range(width):
            paid[column] = price_of(rules, offsets, claim_prices, column, old[column], new[column])
            if not paid[column] < math.inf:
                new[column], paid[column] = old[column], 0.0
        # Going round from a random column, the last one changed gives way last.
        turn, fills = int(random.random() * width), random.random() < 0.5
        for step in range(width + 1):
            column = (turn + step) % width if step < width else last
            excess = paid.sum() - budget
            if (
                (column == last and step < width)
                or column < 0
                or not paid[column]
                or (excess <= 0 and not fills)
            ):
                continue
            rule = rules[column]
            if not rule[CATEGORICAL] and not math.isnan(new[column]):
                start, spend = start_of(rule, old[column]), paid[column] - excess * (1 + 1e-9)
                step = new[column] - start
                new[column] = farthest(rule, start, step > 0, spend, abs(step))
            elif excess > 0:
                new[column] = old[column]
            paid[column] = price_of(rules, offsets, claim_prices, column, old[column], new[column])
    return after
