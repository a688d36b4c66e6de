"""The cheapest way past a ReLU network under per-column prices."""

from collections.abc import Hashable, Mapping
from functools import reduce
from typing import Any, cast

import numpy as np

from gameproof._util.errors import NotExact
from gameproof._util.progress import progress
from gameproof._util.threads import map_blocks
from gameproof.data.table import Array, Table
from gameproof.models.form import Inputs
from gameproof.models.model import Model
from gameproof.models.network import Network
from gameproof.search.actions import ActionSet
from gameproof.search.attacks import Attacks, Climb, Plan, Reach, Standing, confirmed
from gameproof.search.claimable import model_actions
from gameproof.search.network_boxes import LARGEST, Curves, Graph
from gameproof.search.network_search import search_rows
from gameproof.search.network_terms import Curve, input_terms
from gameproof.search.row_rules import Bounds
from gameproof.threat.costs.column import ColumnPrice, holds_categories
from gameproof.threat.costs.rules import reach

_MOST_NODES, _FEWEST_NODES = 20_000, 20
_MOST_WORK = 4e9  # multiplications for one row, which limits the boxes of a large network
_POLISH_NODES = 3  # an audit needs a good attack, and not the cheapest
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
_GAP = 1e-6  # between a price and its lower bound as a share. Likewise for a climb's score


def default_nodes(widths: Array) -> int:
    """The most steps for one row, in a network whose inputs and layers have these widths."""
    work = widths[1:].sum() * (widths[1:] @ widths[:-1] + widths[0] ** 2)  # of one box
    return int(np.clip(_MOST_WORK / work, _FEWEST_NODES, _MOST_NODES))


class NetworkSearch:
    """Searches for `rows` of a table, which the methods count from 0.

    The network's first layer is a fixed part for each row, plus a term for each changeable column.
    No search may spend more than the row's budget. `budgets` has the shape of `rows`.
    """

    def __init__(
        self,
        model: Model,
        table: Table,
        prices: Mapping[Hashable, ColumnPrice],
        bounds: Bounds,
        rows: Array,
        budgets: Array,
    ) -> None:
        network = cast(Network, model.form.score)
        if any(price.rewords and name in model.features for name, price in prices.items()):
            raise NotExact("its network reads words that can change")
        is_category = {n: holds_categories(table, n, price) for n, price in prices.items()}
        walk = model.walk(is_category, with_knots=True)
        self.model, self.network, self.table, self.rows = model, network, table, rows
        self.actions = model_actions(model, walk, table, prices, rows, bounds)
        inputs, self.curves = input_terms(model, walk, self.actions, budgets)
        self.graph = _graph(network, model.sign, inputs, self.curves, self.actions)
        # How much each input can add to the score at most, and with that to its rounding.
        self._gains = reduce(np.matmul, network.absolute().weights)[:, 0]
        self._sizes = np.abs(inputs) @ self._gains

    def rounding(self, budgets: Array) -> Array:
        """How far the library's score may be from the search's, within each row's budget."""
        actions, absolute = self.actions, self.network.absolute()

        def size_of(X: Inputs) -> Array:
            inputs = Table.of(self.model.transformed(X))
            return absolute.scores(Table.of(abs(inputs.matrix(inputs.names))))

        sizes, errors = 4 + self.model.ask(size_of, self.table.take(self.rows)), 0.0
        for column, (name, cells) in enumerate(zip(actions.columns, actions.cells, strict=True)):
            own = self._sizes[actions.offsets[column] : actions.offsets[column + 1]]
            if name in actions.categories:
                sizes += own.max()
                continue
            ends = reach(actions.rules_of(column, np.arange(len(cells))), cells, budgets)[:2]
            held = np.nan_to_num([cells, *ends], posinf=0, neginf=0)
            sizes += own[1:].max() + own[0] * np.abs(held).max(axis=0)
            for curve in self.curves[column]:
                levels, gain = (
                    np.interp(held, curve.knots, curve.levels),
                    self._gains[curve.position],
                )
                sizes += gain * np.abs(levels).max(axis=0)
                errors += 2 * gain * curve.error  # where the row stands, and where it goes
        is_float32 = self.network.precision == np.float32 or actions.is_float32.any()
        return np.asarray(sizes * (2.0**-23 if is_float32 else 2.0**-46) + errors)

    def run(
        self, places: Array, limits: Array, goals: Array, most_nodes: int | None, polishes: bool
    ) -> list[Array]:
        """`search_rows` for some of the rows, with its cells as (n_columns, n_places)."""
        actions, most_nodes = self.actions, most_nodes or default_nodes(np.diff(self.graph.starts))
        effort = _GAP, most_nodes, most_nodes if polishes else _POLISH_NODES
        first_layer = self.model.ask(
            lambda X: self.network.first_layer(Table.of(self.model.transformed(X))),
            self.table.take(self.rows[places]),
        )
        with progress("Searching the network", len(places)) as advance:

            def search(block: slice) -> Any:
                fixed = self.graph, actions.rules.copy(), actions.offsets, actions.claim_prices
                cells = np.ascontiguousarray(actions.cells[:, places[block]].T)
                own = cells, actions.bounded, actions.row_rules[places[block]]
                question = first_layer[block], limits[block], goals[block]
                found = search_rows(*fixed, *own, *question, *effort)
                advance(len(cells))
                return found

            parts = map_blocks(search, len(places), int(np.clip(len(places) // 128, 4, 64)))
        return [np.concatenate(part).T for part in zip(*parts, strict=True)]


def _graph(
    network: Network, sign: int, inputs: Array, curves: list[list[Curve]], actions: ActionSet
) -> Graph:
    """Turned so that a high score means accepted."""
    every, first = [curve for own in curves for curve in own], network.weights[0]
    terms = np.vstack([inputs @ first, first[[curve.position for curve in every]]])
    layers = [terms, *network.weights[1:-1], sign * network.weights[-1]]
    starts = np.cumsum([0, len(terms), *(weights.shape[1] for weights in layers)])

    def stacked(blocks: list[Array]) -> Array:
        width = max(block.shape[1] for block in blocks)
        padded = [np.pad(block, [(0, 0), (0, width - block.shape[1])]) for block in blocks]
        return np.ascontiguousarray(np.vstack(padded))

    steepest = np.abs(terms).max(axis=1)
    growth = np.prod([max(np.abs(weights).sum(), 1) for weights in layers[1:]])
    strides, longest = 1 / np.fmax(steepest, 1e-100), LARGEST / growth / np.fmax(steepest, 1)
    for column, term in enumerate(actions.offsets[:-1]):
        longest[term] = min(
            longest[term], _LARGEST_FLOAT32 if actions.is_float32[column] else np.inf
        )
        if curves[column]:  # it has no slope to go by
            strides[term] = np.nanmax(np.abs(actions.cells[column]), initial=1)
    biases = np.concatenate([np.zeros(len(terms)), *network.biases[:-1], sign * network.biases[-1]])
    polylines = Curves(
        np.cumsum([0, *map(len, curves)]),
        np.cumsum([0, *(len(curve.knots) for curve in every)]),
        np.concatenate([[], *(curve.knots for curve in every)]),
        np.concatenate([[], *(curve.levels for curve in every)]),
    )
    weights = stacked([layer.T for layer in layers]), stacked(layers)
    return Graph(starts, *weights, biases, strides, longest, polylines)


def network_climb(
    model: Model,
    table: Table,
    prices: Mapping[Hashable, ColumnPrice],
    bounds: Bounds,
    gains: Array,
    most_nodes: int | None,
) -> Climb:
    """Each row's best affordable score."""
    rows = np.arange(len(table))
    search = NetworkSearch(model, table, prices, bounds, rows, gains)
    after, best, _, open_bound = search.run(
        rows, gains, np.full(len(rows), np.inf), most_nodes, True
    )
    high = np.maximum(best + _GAP * np.maximum(np.abs(best), 1), open_bound) + search.rounding(
        gains
    )
    return Climb(Reach(best, high), search.actions.moves(rows, after))


def network_attacks(
    model: Model,
    table: Table,
    prices: Mapping[Hashable, ColumnPrice],
    bounds: Bounds,
    limits: Array,
    most_nodes: int | None,
    with_moves: bool,
) -> Attacks:
    """Each row's cheapest way in below its limit."""
    attacks, boundary = Attacks.none_yet(model.accepts(table)), model.form.boundary
    rejected = np.flatnonzero(~attacks.accepted)
    search = NetworkSearch(model, table, prices, bounds, rejected, limits[rejected])
    if not len(rejected):
        return attacks
    scores, budgets = model.scores(table)[rejected], limits[rejected]
    if with_moves:  # a limit far above the price would blur the price with its rounding
        everyone = np.arange(len(rejected)), budgets, np.full(len(rejected), boundary)
        budgets = np.minimum(budgets, 2 * search.run(*everyone, _FEWEST_NODES, False)[2])
    tie = search.rounding(budgets)
    standing = Standing(attacks.accepted, rejected, np.maximum(boundary - scores, 0), tie)

    def plan(places: Array, needs: Array, aims: Array, limits: Array) -> Plan:
        goals = scores[places] + np.where(needs > 0, needs, -tie[places])
        after, _, price, open_bound = search.run(places, limits, goals, most_nodes, with_moves)
        # A row that falls short only of a goal above the boundary may get in by rounding.
        is_settled = np.isfinite(price) | (needs <= standing.needs[places])
        is_settled &= ~search.actions.steps_on_code(after)
        return Plan(
            price, is_settled & (open_bound == -np.inf), search.actions.moves(places, after)
        )

    return confirmed(model, table, attacks, plan, standing, limits, overshoot=4)
