"""The cheapest way past a ReLU network under per-column prices."""

import warnings
from collections.abc import Hashable, Mapping
from typing import Any, cast

import numpy as np
from sklearn.utils import assert_all_finite

from gameproof._util.errors import NotExact
from gameproof._util.progress import progress
from gameproof._util.threads import map_blocks
from gameproof.data.edits import Edit
from gameproof.data.table import Array, Table
from gameproof.models.form import Inputs
from gameproof.models.model import Model, trying_values
from gameproof.models.network import Network
from gameproof.search.actions import ActionSet, Bounds, model_actions
from gameproof.search.attacks import Attacks, Climb, Plan, Reach, Standing, confirmed
from gameproof.search.network_search import LARGEST, Graph, search_rows
from gameproof.threat.costs.column import ColumnPrice, holds_categories
from gameproof.threat.costs.rules import BLANK, reach

_MOST_NODES, _FEWEST_NODES = 20_000, 20
_MOST_WORK = 2e10  # multiplications for one row, which limits the boxes of a large network
_POLISH_NODES = 3  # an audit needs a good attack, and not the cheapest
_GAP = 1e-6  # between a price and its lower bound as a share. Likewise for a climb's score
# A slope measured over so long a step loses nothing to the rounding of the inputs.
_LONG_STEP = 2.0**100


class NetworkSearch:
    """Searches for `rows` of a table, which the methods count from 0.

    The network's first layer is a fixed part for each row, plus one of the `terms` for each
    changeable column. Those are laid out as `ActionSet.offsets` says, each with a value per unit.
    """

    def __init__(
        self,
        model: Model,
        table: Table,
        prices: Mapping[Hashable, ColumnPrice],
        bounds: Bounds,
        rows: Array,
    ) -> None:
        network = cast(Network, model.form.score)
        if any(price.rewords and name in model.features for name, price in prices.items()):
            raise NotExact("its network reads words that can change")
        walk = model.walk({n: holds_categories(table, n, price) for n, price in prices.items()})
        self.model, self.network, self.table, self.rows = model, network, table, rows
        self.actions = model_actions(model, walk, table, prices, rows, bounds)
        inputs = _input_terms(model, self.actions)
        self.terms = inputs @ network.weights[0]
        self.graph = _graph(network, self.terms, model.sign)
        # What a term adds to the scale of the rounding.
        self._sizes = np.linalg.multi_dot([np.abs(inputs), *network.absolute().weights])[:, 0]

    def rounding(self, budgets: Array) -> Array:
        """How far the library's score may be from the search's, within each row's budget."""
        actions, absolute = self.actions, self.network.absolute()

        def size_of(X: Inputs) -> Array:
            inputs = Table.of(self.model.transformed(X))
            return absolute.scores(Table.of(abs(inputs.matrix(inputs.names))))

        sizes = 4 + self.model.ask(size_of, self.table.take(self.rows))
        for column, (name, cells) in enumerate(zip(actions.columns, actions.cells, strict=True)):
            own = self._sizes[actions.offsets[column] : actions.offsets[column + 1]]
            if name in actions.categories:
                sizes += own.max()
                continue
            ends = reach(actions.rules_of(column, np.arange(len(cells))), cells, budgets)[:2]
            sizes += own[1] + own[0] * np.abs(
                np.nan_to_num([cells, *ends], posinf=0, neginf=0)
            ).max(0)
        is_float32 = self.network.precision == np.float32 or actions.is_float32.any()
        return np.asarray(sizes * (2.0**-23 if is_float32 else 2.0**-46))

    def run(
        self, places: Array, limits: Array, goals: Array, most_nodes: int | None, polishes: bool
    ) -> list[Array]:
        """`search_rows` for some of the rows, with its cells as (n_columns, n_places)."""
        actions, starts = self.actions, self.graph.starts
        work = (starts[-1] - starts[1]) * (
            np.diff(starts)[1:] @ np.diff(starts)[:-1] + starts[1] ** 2
        )
        most_nodes = most_nodes or int(np.clip(_MOST_WORK / work, _FEWEST_NODES, _MOST_NODES))
        effort = _GAP, most_nodes, most_nodes if polishes else _POLISH_NODES
        fixed = self.graph, actions.rules, actions.offsets, actions.claim_prices
        first_layer = self.model.ask(
            lambda X: self.network.first_layer(Table.of(self.model.transformed(X))),
            self.table.take(self.rows[places]),
        )
        with progress("Searching the network", len(places)) as advance:

            def search(block: slice) -> Any:
                cells = np.ascontiguousarray(actions.cells[:, places[block]].T)
                own = cells, actions.bounded, actions.row_rules[places[block]]
                biases = self._biases(first_layer[block], cells)
                found = search_rows(*fixed, *own, biases, limits[block], goals[block], *effort)
                advance(len(cells))
                return found

            parts = map_blocks(search, len(places), int(np.clip(len(places) // 128, 4, 64)))
        return [np.concatenate(part).T for part in zip(*parts, strict=True)]

    def _biases(self, first_layer: Array, cells: Array) -> Array:
        """Those of the graph for some rows. The first layer's take in all that cannot change."""
        actions, starts = self.actions, self.graph.starts
        is_category = actions.columns.isin(list(actions.categories))
        held = actions.offsets[:-1] + np.where(is_category, cells, np.isnan(cells)).astype(int)
        biases = np.zeros((len(cells), starts[-1]))
        levels = np.where(is_category | np.isnan(cells), 1, cells)
        biases[:, starts[1] : starts[2]] = first_layer - np.einsum(
            "rc,rcu->ru", levels, self.terms[held]
        )
        biases[:, starts[2] :] = np.concatenate(self.network.biases[1:])
        biases[:, -1] *= self.model.sign
        return biases


def _input_terms(model: Model, actions: ActionSet) -> Array:
    """What each term adds to the classifier's inputs, of shape (n_terms, n_inputs)."""
    numeric = actions.columns.drop(list(actions.categories))
    base = actions.table.take(slice(1)).widened(numeric)
    base = base.edited(Edit(name, np.zeros(1, int), np.zeros(1)) for name in numeric)
    # Ask only about values that occur or can be claimed: the model may refuse the others.
    edits, slopes = [], []
    for column, name in enumerate(actions.columns):
        first = actions.offsets[column]
        if name in actions.categories:
            codes = actions.codes_in_play(column)
            edits.append(Edit(name, first + codes, actions.values[name][codes]))
        else:
            count = 1 + (actions.has_empty[column] or np.isfinite(actions.rules[column, BLANK]))
            edits.append(
                Edit(name, first + np.arange(count), np.array([_LONG_STEP, np.nan])[:count])
            )
            slopes.append(first)

    def inputs(X: Inputs) -> Array:
        table = Table.of(model.transformed(X))
        return table.dense(table.names)

    with (
        trying_values(actions.columns),
        warnings.catch_warnings(action="ignore", category=UserWarning),
    ):
        seen = model.ask(inputs, base.take(np.zeros(actions.offsets[-1] + 1, int)).edited(edits))
        assert_all_finite(seen)  # as the network does
    terms = seen[:-1] - seen[-1]
    terms[slopes] /= _LONG_STEP
    return np.asarray(terms)


def _graph(network: Network, terms: Array, sign: int) -> Graph:
    """Turned so that a high score means accepted."""
    layers = [terms, *network.weights[1:-1], sign * network.weights[-1]]
    starts = np.cumsum([0, len(terms), *(weights.shape[1] for weights in layers)])

    def stacked(blocks: list[Array]) -> Array:
        width = max(block.shape[1] for block in blocks)
        padded = [np.pad(block, [(0, 0), (0, width - block.shape[1])]) for block in blocks]
        return np.ascontiguousarray(np.vstack(padded))

    steepest = np.abs(terms).max(axis=1)
    growth = np.prod([max(np.abs(weights).sum(), 1) for weights in layers[1:]])
    strides, longest = 1 / np.fmax(steepest, 1e-100), LARGEST / growth / np.fmax(steepest, 1)
    return Graph(starts, stacked([w.T for w in layers]), stacked(layers), strides, longest)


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
    search = NetworkSearch(model, table, prices, bounds, rows)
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
    search = NetworkSearch(model, table, prices, bounds, rejected)
    if not len(rejected):
        return attacks
    scores, budgets = model.scores(table)[rejected], limits[rejected]
    if with_moves:  # a limit far above the price would blur the price with its rounding
        everyone = np.arange(len(rejected)), budgets, np.full(len(rejected), boundary)
        budgets = np.minimum(budgets, 2 * search.run(*everyone, _FEWEST_NODES, False)[2])
    tie = search.rounding(budgets)
    standing = Standing(attacks.accepted, rejected, np.maximum(boundary - scores, 0), tie)

    def plan(places: Array, needs: Array, aims: Array, limits: Array) -> Plan:
        goals = scores[places] + needs
        after, _, price, open_bound = search.run(places, limits, goals, most_nodes, with_moves)
        # A row that falls short only of a goal above the boundary may get in by rounding.
        is_settled = np.isfinite(price) | (needs <= standing.needs[places])
        return Plan(
            price, is_settled & (open_bound == -np.inf), search.actions.moves(places, after)
        )

    return confirmed(model, table, attacks, plan, standing, limits, overshoot=4)
