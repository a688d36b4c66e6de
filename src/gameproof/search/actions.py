"""The moves open to each row under per-column prices, as arrays for the knapsack."""

import math
from collections import ChainMap
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from fractions import Fraction
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from gameproof._util.errors import InputError, listing
from gameproof._util.threads import map_blocks, row_blocks
from gameproof.data.names import name_index
from gameproof.data.table import Array, Table
from gameproof.search import fixed_charge, knapsack
from gameproof.search.attacks import Move
from gameproof.search.row_rules import Bounds, RowRules
from gameproof.threat.costs.column import ColumnPrice, holds_categories
from gameproof.threat.costs.empty import kinds_of, marked, past_codes
from gameproof.threat.costs.paths import Paths, path_table
from gameproof.threat.costs.rules import (
    BLANK,
    CATEGORICAL,
    DOWN,
    FACTOR,
    FEE,
    FIELDS,
    HIGH,
    INTEGER,
    LOW,
    PATHS,
    START,
    TIE,
    UP,
    path_prices,
    price_changes,
)

_FEW_PRICES = 16  # for one move, beyond which they are unlikely to share a useful divisor
_FEW_COLUMNS = 16  # up to which reading them one by one is quicker, and copies less
_QUICK_NODES = 2000  # after which the knapsack's stronger bound is worth its time
_ONLY_NAN = np.array([np.nan])

Solver: TypeAlias = Callable[[Array, Array, Array, Array], tuple[Array, Array, Array, Array]]


class ActionSet:
    """The changeable cells of some rows of a table, and the rules for changing them.

    `known` lists a model's categories, and `empty_cells` is `Model.empty_cells` by column. `rows`
    index the table; the methods count them from 0.

    Attributes
    ----------
    cells : (columns, rows)
        Numbers as they are, and categories as their codes in `categories`. An empty number is NaN.
    empties : dict
        By column with `empty` codes, what the model sees for each kind of empty cell.
    rules : (columns, fields)
        As in `threat/costs/rules.py`.
    bounded : (entries, 2), row_rules : (rows, entries)
        The column and field of each entry of `rules` that differs by row, and its values.
    offsets : (columns + 1,)
        The layout of a linear score's `terms`. From `offsets[j]` on, numeric column j has its slope
        and a score per kind of empty cell; a categorical one has one per code, the empty one last.
    claim_prices : (terms and more,)
        Each category's listed price, and infinity for other terms. Tables of paths follow.
    """

    def __init__(
        self,
        table: Table,
        prices: Mapping[Hashable, ColumnPrice],
        known: Mapping[Hashable, list[Hashable]],
        rows: Array,
        bounds: Mapping[Hashable, RowRules] | None = None,
        empty_cells: Mapping[Hashable, list[Hashable]] | None = None,
    ) -> None:
        self.table = table
        self.columns = name_index(prices)
        self.categories = {
            name: list(dict.fromkeys([*known.get(name, []), *table.categories(name)]))
            for name, price in prices.items()
            if holds_categories(table, name, price)
        }
        self._empty = empty_cells or {}
        # Where a model tells them apart, None is one more category, at the price of a blank.
        twice_empty = [name for name, spellings in self._empty.items() if len(spellings) > 1]
        for name in twice_empty:
            self.categories[name].append(None)
        counts = {name: len(categories) for name, categories in self.categories.items()}
        rules = [price.rule(counts.get(name)) for name, price in prices.items()]
        self.rules = np.reshape(rules, (-1, len(FIELDS)))
        self.empties = {name: np.array(p.empty) for name, p in prices.items() if p.empty}
        sizes = [counts.get(name, len(self.empties_of(name))) + 1 for name in prices]
        self.offsets = np.cumsum([0, *sizes])
        self.claim_prices = np.full(self.offsets[-1], np.inf)
        for name, categories in self.categories.items():
            offers = prices[name].offers(name, categories)
            self.claim_prices_of(self.columns.get_loc(name))[list(offers)] = list(offers.values())
        gappy = table.with_missing(self.columns[~self.among(self.categories)])
        coded = [n for n, own in self.empties.items() if np.isin(table.numbers(n), own).any()]
        self.has_empty = self.among([*gappy, *coded])
        for name in self.columns[self.has_empty]:
            if prices[name].slides and prices[name].missing is None:
                held = ", ".join(
                    f"{each:g}".replace("nan", "NaN") for each in self.empties_of(name)
                )
                raise InputError(
                    f"Column {name!r} can change and has empty cells ({held}), so its prices must "
                    "state 'missing': \"stays\", or the number from which filling one in is priced."
                )
        self.cells = self._cells(rows)
        for name, empties in self.empties.items():
            cells = self.cells[self.columns.get_loc(name)]
            cells[np.isnan(cells)] = marked(np.array(len(empties) - 1))
            places, kinds = np.nonzero(cells[:, None] == empties)
            cells[places] = marked(kinds)
        bounds = {name: own for name, own in (bounds or {}).items() if name in prices}
        for name in twice_empty:
            column = self.columns.get_loc(name)
            self.claim_prices_of(column)[-2] = self.claim_prices_of(column)[-1]
            is_none = np.array([cell is None for cell in table.column(name).tolist()])
            self.cells[column, is_none[rows]] = len(self.categories[name]) - 1
            if prices[name].missing == "stays":
                own = bounds.get(name, RowRules())
                factors = 1.0 if own.price_factor is None else own.price_factor
                bounds[name] = own._replace(price_factor=np.where(is_none, np.inf, factors))
        for name, categories in self.categories.items():
            if (paths := prices[name].paths(name, categories)) is not None:
                # A box's corner may hold what no row did, such as a made-up category.
                if paths.order and (name not in bounds or bounds[name].low is None):
                    self._require_ranks(name, paths, prices[name].missing is not None)
                self._add_paths(name, paths)
        self._vary(bounds, rows)

    @property
    def only_slides(self) -> bool:
        """Whether every move can be bought in part, under the same rules in all rows."""
        rules = self.rules
        fills = self.has_empty & ~np.isnan(rules[:, START])
        return not (
            rules[:, [INTEGER, CATEGORICAL, FEE]].any() or fills.any() or len(self.bounded)
        ) and bool(np.isinf(rules[:, BLANK]).all())

    @cached_property
    def values(self) -> dict[Hashable, Array]:
        """What each code of a categorical column stands for."""
        return {
            name: np.array([*known, (self._empty.get(name) or [np.nan])[0]], object)
            for name, known in self.categories.items()
        }

    def among(self, names: Iterable[Hashable]) -> Array:
        """Shape (columns,): which have one of these names."""
        named = set(names)
        return np.array([name in named for name in self.columns.tolist()], bool)

    def empties_of(self, name: Hashable) -> Array:
        """What the model sees for each kind of empty cell in a numeric column."""
        return self.empties.get(name, _ONLY_NAN)

    def shown(self, name: Hashable, cells: Array) -> Array:
        """A column's cells as the model is to see them: empty ones as their codes."""
        if (empties := self.empties.get(name)) is None:
            return cells
        amounts = past_codes(cells, empties, True, False, self.table.float_type(name))
        return np.where(np.isnan(cells), empties[kinds_of(cells, len(empties))], amounts)

    def choose_blanks(self, after: Array, terms: Array) -> None:
        """Give the emptied cells in `after` the kind with the best of a linear score's terms."""
        for column in map(self.columns.get_loc, self.empties):
            best = terms[self.offsets[column] + 1 : self.offsets[column + 1]].argmax()
            after[column, np.isnan(after[column])] = marked(np.array(best))

    def steps_on_code(self, after: Array) -> Array:
        """Which plans put a whole number on a code. `moves` steps on, which costs more."""
        found = np.zeros(after.shape[1], bool)
        for name, empties in self.empties.items():
            if self.rules[column := self.columns.get_loc(name), INTEGER]:
                found |= np.isin(after[column], empties)
        return found

    def rules_of(self, column: int, places: Array) -> Array:
        """A column's rule, of shape (fields,), or (fields, places) if it differs by row."""
        entries = np.flatnonzero(self.bounded[:, 0] == column)
        if not len(entries):
            return np.asarray(self.rules[column])
        rules = np.tile(self.rules[column, :, None], len(places))
        rules[self.bounded[entries, 1]] = self.row_rules[np.ix_(places, entries)].T
        return rules

    def field_of(self, column: int, field: int) -> Array:
        """One field of a column's rule, of shape (1,), or (rows,) if it differs by row."""
        if not len(self.bounded):
            return self.rules[column, field : field + 1].copy()
        (entry,) = np.nonzero((self.bounded == (column, field)).all(axis=1))
        return self.row_rules[:, entry[0]] if len(entry) else self.rules[column, [field]]

    def claim_prices_of(self, column: int) -> Array:
        return self.claim_prices[self.offsets[column] : self.offsets[column + 1]]

    def by_price(self, column: int) -> Array:
        """A categorical column's codes by listed price. No row can claim one for less."""
        return np.argsort(self.claim_prices_of(column), kind="stable")

    def price_lists(self, column: int, places: Array) -> Iterator[tuple[Array, Array, Array]]:
        """For each group of rows that pay alike in a categorical column: its positions in `places`,
        the codes that it can claim from the cheapest, and their prices before factor and fee.
        """
        codes, listed = self._offers[column]
        if not self.rules[column, PATHS]:
            yield np.arange(len(places)), codes, listed
            return
        cells = self.cells[column, places].astype(int)
        rules = np.broadcast_to(self.rules_of(column, places).T, (len(places), len(FIELDS)))
        kinds = pd.DataFrame({"cell": cells, "up": rules[:, UP], "down": rules[:, DOWN]})
        for members in map(np.asarray, kinds.groupby(list(kinds)).indices.values()):
            rule, cell = rules[members[0]].copy(), cells[members[0]]
            own = path_prices(rule, self.claim_prices, self.offsets[column], cell, codes)
            own[codes == cell] = np.inf
            cheapest = np.argsort(own, kind="stable")[: np.isfinite(own).sum()]
            yield members, codes[cheapest], own[cheapest]

    def affordable_claims(self, column: int, places: Array, budgets: Array) -> Array:
        """How many codes of its price list each row can claim for less than its budget."""
        rule, counts = self.rules_of(column, places), np.zeros(len(places), int)
        with np.errstate(divide="ignore", invalid="ignore"):
            dearest = np.fmax((budgets * (1 - TIE) - rule[FEE]) / rule[FACTOR], 0)
        for members, _, listed in self.price_lists(column, places):
            counts[members] = np.searchsorted(listed, dearest[members])
        return np.where(self.cells[column, places] == rule[START], 0, counts)

    def codes_in_play(self, column: int) -> Array:
        """Those of a categorical column that some row holds or can claim."""
        in_play = np.isfinite(self.claim_prices_of(column))
        in_play[self.cells[column].astype(int)] = True
        return np.flatnonzero(in_play)

    def free_directions(self, highest_fee: float = 0.0) -> tuple[Array, Array]:
        """Which columns some row can raise, and which lower, without limit for at most this fee."""
        rules = self.rules
        is_open = (rules[:, FEE] <= highest_fee) & (rules[:, CATEGORICAL] == 0)
        rises = is_open & (rules[:, UP] == 0) & np.isinf(rules[:, HIGH])
        falls = is_open & (rules[:, DOWN] == 0) & np.isinf(rules[:, LOW])
        for column in np.unique(self.bounded[:, 0]).tolist():
            own = partial(self.field_of, column)
            for is_free, price, bound in ((rises, UP, HIGH), (falls, DOWN, LOW)):
                is_free[column] = is_free[column] and np.any(
                    (own(FEE) <= highest_fee) & (own(price) == 0) & np.isinf(own(bound))
                )
        return rises, falls

    def by_rate(self, terms: Array) -> tuple[Array, int]:
        """The columns by price per unit of score, and how many can slide to any effect."""
        rules = self.rules.copy()
        slopes = np.where(rules[:, CATEGORICAL], 0, terms[self.offsets[:-1]])
        if len(self.row_rules):  # one row's prices stand for those of all
            rules[tuple(self.bounded.T)] = self.row_rules[0]
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            rates = np.where(slopes > 0, rules[:, UP], rules[:, DOWN]) / np.abs(slopes)
        return np.argsort(rates, kind="stable"), int(np.isfinite(rates).sum())

    def worth_claiming(self, terms: Array) -> tuple[Array, Array]:
        """The (code, price) of the offers that help this score, and where each column's begin."""
        fronts, counts = [np.empty((0, 2))], np.zeros(len(self.columns) + 1, int)
        for column, (codes, prices) in self._offers.items():
            scores = terms[self.offsets[column] + codes]
            if self.rules[column, PATHS]:  # any of those listed at zero may be some row's best
                own = prices.searchsorted(0, "right")
                front = _worth_claiming(codes[own:], prices[own:], scores[own:])
                front = np.vstack([np.column_stack([codes[:own], prices[:own]]), front])
                fronts.append(
                    front[terms[self.offsets[column] + front[:, 0].astype(int)].argsort()]
                )
            else:
                fronts.append(_worth_claiming(codes, prices, scores))
            counts[column + 1] = len(fronts[-1])
        return np.concatenate(fronts), counts.cumsum()

    def solver(self, terms: Array, gap: float, most_nodes: int) -> Solver:
        """`knapsack.solve_rows` for this score, as a function of rows, budgets, needs and aims."""
        moves = self.cells, self.rules, self.bounded, self.row_rules, self.offsets
        score = terms, *self.worth_claiming(terms), self.by_rate(terms)[0]
        effort, quick = (self._grid, gap, float(most_nodes)), min(most_nodes, _QUICK_NODES)

        def solve(*question: Array) -> tuple[Array, Array, Array, Array]:
            rows, budgets, needs, aims = question
            fixed = *moves, self.claim_prices, *score
            return knapsack.solve_rows(*fixed, rows, budgets, needs, aims, effort)

        def solve_slides_first(*question: Array) -> tuple[Array, Array, Array, Array]:
            rows, budgets, needs, aims = question
            found = fixed_charge.solve_rows(*moves, *score, rows, budgets, needs, aims, gap, quick)
            if len(left := np.flatnonzero(~found[3])):
                rest = solve(*(each[left] for each in question))
                for whole, part in zip(found, rest, strict=True):
                    whole[..., left] = part
            return found

        return solve_slides_first if self._is_fixed_charge else solve

    def moves(self, rows: Array, after: Array) -> list[Move]:
        """The cells that differ in `after`, as they will be stored, with their prices."""
        by_row = (self.bounded, self.row_rules)
        fixed = (
            self.rules.copy(),
            self.offsets,
            self.claim_prices,
            *by_row,
            self.is_float32,
            self.cells,
        )
        moves, room = [], (np.empty(len(rows), np.int64), np.empty(len(rows)), np.empty(len(rows)))
        for column, (name, cells) in enumerate(zip(self.columns.tolist(), after, strict=True)):
            if name in self.empties:
                cells = self._off_codes(column, rows, cells)
            count = 0
            if len(rows) > 1 or (cells != self.cells[column, rows]).any():
                count = price_changes(*fixed, rows, np.ascontiguousarray(cells), column, *room)
            changed, new, prices = (each[:count].copy() for each in room)
            if name in self.empties:
                new = np.where(np.isnan(new), self.shown(name, cells[changed]), new)
            values = self.values[name][new.astype(int)] if name in self.values else new
            moves.append(Move(name, changed, values, prices))
        return moves

    def _off_codes(self, column: int, rows: Array, cells: Array) -> Array:
        """An amount that lands on a code goes on, or back where its bound forbids that."""
        name, rule = self.columns[column], self.rules_of(column, rows)
        start = np.where(np.isnan(old := self.cells[column, rows]), rule[START], old)
        bounded = np.clip(cells, np.fmin(rule[LOW], start), np.fmax(rule[HIGH], start))
        cells = np.where(np.isnan(cells), cells, bounded)
        grain = bool(self.rules[column, INTEGER]), self.table.float_type(name)
        on, back = (
            past_codes(cells, self.empties[name], upward, *grain)
            for upward in (cells > start, cells < start)
        )
        return np.where(np.where(cells > start, on > rule[HIGH], on < rule[LOW]), back, on)

    @cached_property
    def is_float32(self) -> Array:
        return np.array([self.table.float_type(name) is np.float32 for name in self.columns], bool)

    @cached_property
    def _is_fixed_charge(self) -> bool:
        """Whether some number has a fee, and none can be emptied."""
        is_number = self.rules[:, CATEGORICAL] == 0
        columns, fields = self.bounded.T
        own_fees = self.row_rules[:, (fields == FEE) & is_number[columns]]
        has_fee = self.rules[is_number, FEE].any() or own_fees.any()
        return bool(has_fee and np.isinf(self.rules[is_number, BLANK]).all())

    @cached_property
    def _offers(self) -> dict[int, tuple[Array, Array]]:
        """The codes that can be claimed in each categorical column and their prices, by price."""
        offers = {}
        for column in np.flatnonzero(self.rules[:, CATEGORICAL]).tolist():
            claim_prices = self.claim_prices_of(column)
            codes = self.by_price(column)[: np.isfinite(claim_prices).sum()]
            offers[column] = codes, claim_prices[codes]
        return offers

    @cached_property
    def _grid(self) -> float:
        """A number that divides the price of every whole step and claim, or zero."""
        if self.rules[:, PATHS].any():
            return 0.0
        prices = {0.0}
        for column in np.flatnonzero(self.rules[:, [INTEGER, CATEGORICAL]].any(axis=1)).tolist():
            is_claimed = self.rules[column, CATEGORICAL]
            fields = (FEE, FACTOR) if is_claimed else (UP, DOWN)
            held = (self.field_of(column, field) for field in fields)
            first, second = (pd.unique(each) if len(each) > 1 else each for each in held)
            if max(len(first), len(second)) > _FEW_PRICES:
                return 0.0
            if is_claimed:
                second = np.outer(self._offers[column][1], second).ravel()
            prices.update(first.tolist(), second.tolist())
        numerator, denominator = 0, 1
        for price in prices - {math.inf}:
            fraction = Fraction(price).limit_denominator(10**6) if price % 1 else int(price)
            if not math.isclose(fraction, price, rel_tol=1e-15):
                return 0.0
            numerator = math.gcd(numerator, fraction.numerator)
            denominator = math.lcm(denominator, fraction.denominator)
        return numerator / denominator

    def _require_ranks(self, name: Hashable, paths: Paths, states_missing: bool) -> None:
        """Every row of the table must have a place in the column's order."""
        held = np.unique(self.table.codes(name, self.categories[name]))
        others = self.values[name][np.setdiff1d(held, paths.order)]
        if len(unranked := others[~pd.isna(others)]):
            raise InputError(
                f"The 'order' of column {name!r} lacks {listing(unranked)}, which the data has. "
                "List every category."
            )
        if len(others) and not states_missing:
            raise InputError(
                f"Column {name!r} has an 'order' and empty cells, so its prices must state "
                "'missing': \"stays\", or the category from which filling one in is priced."
            )

    def _add_paths(self, name: Hashable, paths: Paths) -> None:
        column = self.columns.get_loc(name)
        listed, empty = self.claim_prices_of(column), np.flatnonzero(pd.isna(self.values[name]))
        listed[:], table = path_table(paths, self.rules[column], listed, empty)
        self.rules[column, PATHS] = len(self.claim_prices)
        self.claim_prices = np.append(self.claim_prices, table)

    def _vary(self, bounds: Bounds, rows: Array) -> None:
        """Store just the fields that differ by row."""
        varied = {
            (column, field): values
            for column, own in zip(map(self.columns.get_loc, bounds), bounds.values(), strict=True)
            for field, values in self._narrowed(column, own.take(rows)).items()
        }
        self.bounded = np.array(list(varied), np.int64).reshape(-1, 2)
        self.row_rules = np.empty((len(rows), len(varied)))
        for block in row_blocks(len(rows) if varied else 0, 4096):  # which stays in the cache
            self.row_rules[block] = np.array([values[block] for values in varied.values()]).T

    def _narrowed(self, column: int, bounds: RowRules) -> dict[int, Array]:
        """The fields of a column's rule that `bounds` changes, each of shape (rows,)."""
        stated = {UP: bounds.up, DOWN: bounds.down, FEE: bounds.fee, START: bounds.fill}
        own = {field: values for field, values in stated.items() if values is not None}
        rule = ChainMap[int, Any](own, dict(enumerate(self.rules[column])))
        is_category, stays = rule[CATEGORICAL], np.zeros(self.cells.shape[1], bool)
        if bounds.price_factor is not None:
            stays = np.isinf(bounds.price_factor)
            rule[FACTOR] = np.where(stays, 1.0, bounds.price_factor)
            rule[FEE] = rule[FEE] * rule[FACTOR]
            for field in () if is_category else (UP, DOWN, BLANK):
                if self.rules[column, field] < np.inf:
                    rule[field] = np.where(stays, np.inf, rule[field] * rule[FACTOR])
        if bounds.fee_paid is not None:
            rule[FEE] = np.where(bounds.fee_paid, 0, rule[FEE])
        if is_category:
            if bounds.low is not None:
                stays |= bounds.low == bounds.high
            rule[START] = np.where(stays, self.cells[column], self.rules[column, START])
            return own
        if bounds.low is not None:
            rule[LOW] = np.fmax(rule[LOW], bounds.low)
        if bounds.high is not None:
            rule[HIGH] = np.fmin(rule[HIGH], bounds.high)
        if bounds.may_blank is not None:
            rule[BLANK] = np.where(bounds.may_blank, rule[BLANK], np.inf)
        if stays.any():
            rule[START] = np.where(stays, np.nan, rule[START])
        return own

    def _cells(self, rows: Array) -> Array:
        table = self.table
        cells = np.empty((len(self.columns), len(rows)))
        if not (table.is_frame or table.is_sparse or self.categories):
            # Reading a row-major matrix by columns would pass over all of it for each.
            def copy(block: slice) -> None:
                cells[:, block] = table.data[rows[block]].T[self.columns.to_numpy(int)]

            map_blocks(copy, len(rows), 4096)
            return cells
        is_number = self.rules[:, CATEGORICAL] == 0
        numeric = self.columns[is_number]
        if len(numeric) > _FEW_COLUMNS and table.numeric(numeric).equals(numeric):
            part = table.select(numeric).take(rows)
            cells[is_number] = part.dense(part.names).T
        else:
            for position, name in zip(np.flatnonzero(is_number), numeric, strict=True):
                cells[position] = table.numbers(name)[rows]
        for name, categories in self.categories.items():
            cells[self.columns.get_loc(name)] = table.codes(name, categories)[rows]
        return cells


def _worth_claiming(codes: Array, prices: Array, scores: Array) -> Array:
    """The (code, price) of each offer that scores above all those that cost no more."""
    best_so_far = np.maximum.accumulate(np.append(-np.inf, scores))[:-1]
    better = np.flatnonzero(scores > best_so_far)
    front = better[np.append(prices[better[1:]], np.inf) > prices[better]]
    return np.column_stack([codes[front], prices[front]])
