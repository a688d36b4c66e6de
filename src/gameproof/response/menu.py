"""The moves open to each row under per-column prices, as arrays for the knapsack."""

import math
from collections.abc import Hashable, Mapping
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gameproof.blocks import map_blocks
from gameproof.costs.feature import ColumnPrice, holds_categories
from gameproof.errors import InputError
from gameproof.response import knapsack
from gameproof.response.attacks import Move
from gameproof.response.knapsack import BLANK, CATEGORICAL, DOWN, HIGH, INTEGER, LOW, START, UP
from gameproof.table import Array, Table


class Menu:
    """The changeable cells of some rows of a table, and the rules for changing them.

    A linear score comes as `terms`. From `offsets[j]` on, numeric column j has its slope and the
    score of an empty cell; a categorical one has a score per category, then for an empty cell.
    """

    def __init__(
        self,
        table: Table,
        prices: Mapping[Hashable, ColumnPrice],
        known: Mapping[Hashable, list[Any]],
        rows: Array,
    ) -> None:
        self.table = table
        self.columns = pd.Index(list(prices))
        self.categories = {
            name: list(dict.fromkeys([*known.get(name, []), *table.categories(name)]))
            for name, price in prices.items()
            if holds_categories(table, name, price)
        }
        self.offers = {name: prices[name].offers(name, c) for name, c in self.categories.items()}
        self.rules = np.array([self._rule(name, prices[name]) for name in prices]).reshape(-1, 8)
        sizes = [len(self.categories.get(name, [None])) + 1 for name in prices]
        self.offsets = np.cumsum([0, *sizes])
        self.has_empty = self.columns.isin(table.gappy(self.columns.drop(list(self.categories))))
        for name in self.columns[self.has_empty]:
            if prices[name].slides and prices[name].missing is None:
                raise InputError(
                    f"Column {name!r} can change and has empty cells (NaN), so its prices must "
                    "state 'missing': \"stays\", or the number from which filling one in is priced."
                )
        self.cells = self._cells(rows)

    @property
    def only_slides(self) -> bool:
        """Whether every move can be bought in part."""
        rules = self.rules
        fills = self.has_empty & ~np.isnan(rules[:, START])
        return not (rules[:, [INTEGER, CATEGORICAL]].any() or fills.any()) and bool(
            np.isinf(rules[:, BLANK]).all()
        )

    def free_directions(self) -> tuple[Array, Array]:
        """Which columns can rise, and which can fall, without price or limit."""
        rules = self.rules
        return (
            (rules[:, UP] == 0) & np.isinf(rules[:, HIGH]),
            (rules[:, DOWN] == 0) & np.isinf(rules[:, LOW]),
        )

    def by_rate(self, terms: Array) -> tuple[Array, int]:
        """The columns by price per unit of score, and how many can slide to any effect."""
        slopes = terms[self.offsets[:-1]]
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            rates = np.where(slopes > 0, self.rules[:, UP], self.rules[:, DOWN]) / np.abs(slopes)
        return np.argsort(rates, kind="stable"), int(np.isfinite(rates).sum())

    def solver(self, terms: Array, gap: float, most_nodes: int) -> Any:
        """`knapsack.solve_rows` for this score, as a function of rows, budgets, needs and aims."""
        fronts = [
            self._worth_claiming(name, terms[start:]) if name in self.offers else np.empty((0, 2))
            for name, start in zip(self.columns, self.offsets, strict=False)
        ]
        offers = np.concatenate([np.empty((0, 2)), *fronts])
        starts = np.cumsum([0, *map(len, fronts)])
        fixed = (
            self.cells,
            self.rules,
            self.offsets,
            terms,
            offers,
            starts,
            self.by_rate(terms)[0],
        )
        effort = (self._grid, gap, float(most_nodes))
        return lambda rows, budgets, needs, aims: knapsack.solve_rows(
            *fixed, rows, budgets, needs, aims, effort
        )

    def moves(self, rows: Array, after: Array) -> list[Move]:
        """The cells that differ in `after`, as they will be stored, with their prices."""
        moves = []
        for name, rule, cells, new in zip(self.columns, self.rules, self.cells, after, strict=True):
            old = cells[rows]
            if name not in self.categories:
                new = _stored(new, old, rule, self.table.float_type(name))
            changed = np.flatnonzero((old != new) & ~(np.isnan(old) & np.isnan(new)))
            old, new = old[changed], new[changed]
            if name in self.categories:
                codes = new.astype(int)
                tariff = np.zeros(len(self.categories[name]) + 1)
                tariff[list(self.offers[name])] = list(self.offers[name].values())
                values = np.array([*self.categories[name], np.nan], object)
                moves.append(Move(name, changed, values[codes], tariff[codes]))
            else:
                shift = new - np.where(np.isnan(old), rule[START], old)
                unit_price = np.where(shift > 0, rule[UP], np.where(shift < 0, rule[DOWN], 0))
                price = np.where(np.isnan(new), rule[BLANK], unit_price * np.abs(shift))
                moves.append(Move(name, changed, new, price))
        return moves

    @cached_property
    def _grid(self) -> float:
        """A number that divides the price of every whole step and claim, or zero."""
        steps = self.rules[self.rules[:, INTEGER] > 0][:, [UP, DOWN]]
        prices = {
            *steps[np.isfinite(steps)],
            *(p for o in self.offers.values() for p in o.values()),
        }
        fractions = [Fraction(price).limit_denominator(10**6) for price in prices]
        if not all(
            math.isclose(f, p, rel_tol=1e-15) for f, p in zip(fractions, prices, strict=True)
        ):
            return 0.0
        denominator = math.lcm(*(fraction.denominator for fraction in fractions))
        return math.gcd(*(int(fraction * denominator) for fraction in fractions)) / denominator

    def _rule(self, name: Hashable, price: ColumnPrice) -> list[float]:
        up, down, blank = (np.inf if p is None else p for p in (price.up, price.down, price.blank))
        start = price.fill
        if name in self.categories:
            start = len(self.categories[name]) if price.missing == "stays" else -1
        return [
            up,
            down,
            price.min,
            price.max,
            price.integer,
            start,
            blank,
            name in self.categories,
        ]

    def _cells(self, rows: Array) -> Array:
        table = self.table
        cells = np.empty((len(self.columns), len(rows)))
        if not (table.is_frame or table.is_sparse or self.categories):
            # Reading a row-major matrix by columns would pass over all of it for each.
            def copy(block: slice) -> None:
                cells[:, block] = table.data[rows[block]].T[self.columns.to_numpy(int)]

            map_blocks(copy, len(rows), 4096)
            return cells
        for position, name in enumerate(self.columns):
            categories = self.categories.get(name)
            column = table.numbers(name) if categories is None else table.codes(name, categories)
            cells[position] = column[rows]
        return cells

    def _worth_claiming(self, name: Hashable, scores: Array) -> Array:
        """The (code, price) of each offer that scores above all those that cost no more."""
        offers = np.array(list(self.offers[name].items())).reshape(-1, 2)
        offered = scores[offers[:, 0].astype(int)]
        order = np.lexsort((-offered, offers[:, 1]))
        best_so_far = np.maximum.accumulate(np.append(-np.inf, offered[order]))[:-1]
        front: Array = offers[order[offered[order] > best_so_far]]
        return front


def claimable(
    table: Table,
    prices: Mapping[Hashable, ColumnPrice],
    listed: Mapping[Hashable, list[Any]],
    features: pd.Index,
) -> dict[Hashable, list[Any]]:
    """The categories that a model lists, and for its other switched columns those priced."""
    return dict(listed) | {
        name: _unlisted_categories(table, name, price)
        for name, price in prices.items()
        if price.switch is not None and name in features and not listed.get(name)
    }


def _unlisted_categories(table: Table, name: Hashable, price: ColumnPrice) -> list[Any]:
    """What can be claimed where the model keeps no list. These rows may lack the best claim."""
    if table.dtype(name).kind == "b":
        return [False, True]
    if isinstance(price.switch, float):
        raise InputError(
            f"The model does not list the categories of column {name!r}, so one 'switch' price "
            "cannot cover them. Price each in a table, such as switch = { 0 = 5, 1 = 5 }."
        )
    return price.numeric_claims() if table.is_numeric(name) else []


def _stored(new: Array, old: Array, rule: Array, precision: type[np.floating[Any]]) -> Array:
    """Round to the column's precision, without passing a bound that the move stopped at."""
    start = np.where(np.isnan(old), rule[START], old)
    low, high = np.fmin(rule[LOW], start), np.fmax(rule[HIGH], start)
    stored = np.clip(new, low, high).astype(precision)
    if precision is np.float32:
        for outside, inward in ((stored > high, -np.inf), (stored < low, np.inf)):
            stored[outside] = np.nextafter(stored[outside], precision(inward))
    return stored.astype(np.float64, copy=False)
