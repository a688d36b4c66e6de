"""The cheapest way past a linear model under per-column prices."""

import operator
from collections.abc import Callable, Hashable, Mapping
from copy import copy
from functools import partial
from typing import Any

import numpy as np

from gameproof._util.errors import listing
from gameproof._util.threads import map_blocks
from gameproof.data.table import Array, Table
from gameproof.models.model import Model
from gameproof.search.actions import ActionSet, Solver
from gameproof.search.attacks import Attacks, Climb, Move, Plan, Reach, confirmed
from gameproof.search.claimable import model_actions
from gameproof.search.curves import curved_solver
from gameproof.search.linear import LinearModel
from gameproof.search.row_rules import RowRules
from gameproof.search.vectorizers import word_actions
from gameproof.search.words import Options, word_options
from gameproof.threat.costs.column import ColumnPrice, holds_categories
from gameproof.threat.costs.rules import BLANK, TIE

# A row whose search takes more steps than this is reported as unproven.
MOST_NODES = 1_000_000
# A price within this share of its lower bound is the cheapest. Whether a row gets in is decided
# with no such gap, so an audit can afford a wider one.
PRICE_GAP = 1e-7


class _Knapsacks:
    """A linear score and the prices of some `rows` of its table, which are then counted from 0.

    No question spends more than a row's entry in `budgets`, and its `savings`.
    """

    def __init__(
        self,
        linear: LinearModel,
        prices: Mapping[Hashable, ColumnPrice],
        bounds: Mapping[Hashable, RowRules],
        rows: Array,
        budgets: Array,
        gap: float,
        most_nodes: int | None,
    ) -> None:
        model = linear.model
        cells = {name: price for name, price in prices.items() if not price.rewords}
        self.actions = model_actions(model, linear.walk, linear.table, cells, rows, bounds)
        self.terms = _terms(linear, self.actions)
        self.wording = [
            word_actions(linear, name, price, rows, bounds.get(name))
            for name, price in prices.items()
            if price.rewords and name in model.features
        ]
        # Dropping one written word may remove several of the model's, which a plan pays for singly.
        self.savings = np.zeros(len(rows))
        for words in self.wording:
            self.savings += words.savings
        effort = gap, most_nodes or MOST_NODES
        self._solve: Callable[..., tuple[Array, ...]] = (
            curved_solver(linear, self.actions, self.terms, budgets + self.savings, *effort)
            if linear.walk.shapes
            else partial(_with_ceilings, self.actions.solver(self.terms, *effort))
        )

    def upper_bound(self) -> "_Knapsacks":
        """The same, with rewordings that no real ones beat. Often that is this one itself."""
        bound = copy(self)
        bound.wording = [words.upper_bound() for words in self.wording]
        return self if all(map(operator.is_, bound.wording, self.wording)) else bound

    def plan(self, places: Array, needs: Array, aims: Array, limits: Array) -> Plan:
        """The cheapest moves that raise each score by its need."""
        options, (after, _, price, proven, _) = self._solved(places, needs, aims, limits)
        price += options.prices
        proven &= ~self.actions.steps_on_code(after)
        best, moves = self._first_by(price, places, options, after)
        return Plan(price[best], self._by_row(np.logical_and, proven, options), moves)

    def rises(self, budgets: Array) -> tuple[Array, list[Move], Array]:
        """What each row's budget can add to its score, by what moves, and the most that it may."""
        places, endless = np.arange(len(budgets)), np.full(len(budgets), np.inf)
        options, (after, rises, _, _, most) = self._solved(places, endless, endless, budgets)
        rises += options.rises
        best, moves = self._first_by(-rises, places, options, after)
        return rises[best], moves, self._by_row(np.maximum, most + options.rises, options)

    def _by_row(self, join: np.ufunc, each: Array, options: Options) -> Array:
        """One value for each row, from one for each of its options."""
        return join.reduceat(each, _firsts(options)) if self.wording else each

    def _first_by(
        self, key: Array, places: Array, options: Options, after: Array
    ) -> tuple[Array | slice, list[Move]]:
        """Each row's option of the lowest key, and its moves."""
        if not self.wording:
            return slice(None), self.actions.moves(places, after)
        best = np.lexsort((key, options.places))[_firsts(options)]
        edits = options.edits[best] * (key[best] < np.inf)[:, None, None]
        texts = [words.move(places, edits[:, column]) for column, words in enumerate(self.wording)]
        return best, self.actions.moves(places, after[:, best]) + texts

    def _solved(
        self, places: Array, needs: Array, aims: Array, limits: Array
    ) -> tuple[Options, list[Array]]:
        """The ways to reword the rows, and the solution of the knapsack that each way leaves."""
        options = word_options(self.wording, places, limits)
        each = options.places
        left = (
            places[each],
            limits[each] - options.prices,
            np.maximum(needs[each] - options.rises, 0),
            aims[each] - options.rises,
        )
        parts = map_blocks(lambda b: self._solve(*(field[b] for field in left)), len(each), 8192)
        found = [np.concatenate(part, axis=-1) for part in zip(*parts, strict=True)]
        self.actions.choose_blanks(found[0], self.terms)
        return options, found


def _firsts(options: Options) -> Array:
    return np.flatnonzero(np.diff(options.places, prepend=-1))


def _with_ceilings(solve: Solver, *question: Array) -> tuple[Array, ...]:
    """Its answer, and the most that each budget can add. An unfinished search cannot tell."""
    after, rises, prices, proven = solve(*question)
    return after, rises, prices, proven, np.where(proven, rises * (1 + 2 * PRICE_GAP), np.inf)


def priced_attacks(
    model: Model,
    table: Table,
    prices: Mapping[Hashable, ColumnPrice],
    bounds: Mapping[Hashable, RowRules],
    limits: Array,
    most_nodes: int | None,
    with_moves: bool,
) -> Attacks:
    """Each row's cheapest way in below its limit."""
    linear = _linear(model, table, prices)
    standing = linear.standing()
    gap = PRICE_GAP if with_moves else 1e-3
    knapsacks = _Knapsacks(
        linear, prices, bounds, standing.rejected, limits[standing.rejected], gap, most_nodes
    )
    actions, attacks = knapsacks.actions, Attacks.none_yet(standing.accepted)
    slopes = knapsacks.terms[actions.offsets[:-1]]
    rises, falls = actions.free_directions()
    if len(free := actions.columns[(rises & (slopes > 0)) | (falls & (slopes < 0))]):
        attacks.free_entry = (
            f"the model rewards {listing(free)}, which can be moved that way at price 0 and "
            "without a bound"
        )
    for name, slope, cells in zip(actions.columns, slopes, actions.cells, strict=True):
        if name not in actions.categories:  # large terms that cancel leave their rounding behind
            np.add(standing.tie, np.fmax(TIE * np.abs(slope * cells), 0), out=standing.tie)
    confirmed(
        model, table, attacks, knapsacks.plan, standing, limits, changeable=len(actions.columns)
    )
    bound = knapsacks.upper_bound()
    if len(places := np.flatnonzero((knapsacks.savings > 0) | (bound is not knapsacks))):
        rows = standing.rejected[places]
        needs = np.maximum(standing.needs - standing.tie, 0)[places]
        budgets = limits[rows] + knapsacks.savings[places]
        relaxed = bound.plan(places, needs, needs, budgets)
        is_cheapest = relaxed.price - bound.savings[places] >= attacks.price[rows] * (1 - 2 * gap)
        attacks.exact[rows] &= relaxed.proven & (is_cheapest | ~(relaxed.price < budgets))
    return attacks


def priced_climb(
    model: Model,
    table: Table,
    prices: Mapping[Hashable, ColumnPrice],
    bounds: Mapping[Hashable, RowRules],
    gains: Array,
    most_nodes: int | None,
) -> Climb:
    """Each row's best affordable score."""
    rows, scores, linear = np.arange(len(table)), model.scores(table), _linear(model, table, prices)
    knapsacks = _Knapsacks(linear, prices, bounds, rows, gains, PRICE_GAP, most_nodes)
    least, moves, most = knapsacks.rises(gains)
    if (bound := knapsacks.upper_bound()) is not knapsacks or bound.savings.any():
        _, _, most = bound.rises(gains + bound.savings)
    return Climb(Reach(scores + least, scores + most), moves)


def _linear(model: Model, table: Table, prices: Mapping[Hashable, ColumnPrice]) -> LinearModel:
    is_category = {n: not p.rewords and holds_categories(table, n, p) for n, p in prices.items()}
    return LinearModel(model, table, is_category, with_knots=True)


def _terms(linear: LinearModel, actions: ActionSet) -> Array:
    """The model's score as the action set's terms, with zeros for the columns that bend."""
    terms = np.zeros(actions.offsets[-1])
    numeric = ~actions.among([*actions.categories, *linear.walk.shapes])
    terms[actions.offsets[:-1][numeric]] = linear.slopes(actions.columns[numeric])
    # Ask only about values that occur or can be claimed: the model may refuse the others.
    cells: list[tuple[Hashable, Any]] = []
    places, gappy = [], []
    for position, name in enumerate(actions.columns):
        start = actions.offsets[position]
        if name in actions.categories:
            values = actions.values[name]
            codes = actions.codes_in_play(position)
            cells += [(name, values[code]) for code in codes.tolist()]
            places += (start + codes).tolist()
        elif numeric[position] and (
            actions.has_empty[position] or np.isfinite(actions.rules[position, BLANK])
        ):
            gappy.append(position)
    terms[places] = linear.category_scores(cells)
    empties = {name: actions.empties_of(name) for name in actions.columns[gappy]}
    places = [at for j in gappy for at in range(actions.offsets[j] + 1, actions.offsets[j + 1])]
    terms[places] = linear.empty_scores(empties, terms[actions.offsets[gappy]])
    return terms
