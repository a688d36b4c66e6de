"""The cheapest way past a tree ensemble under per-column prices."""

from collections.abc import Hashable, Mapping
from functools import partial
from typing import Any

import numpy as np

from gameproof.blocks import map_blocks
from gameproof.costs.feature import ColumnPrice, holds_categories
from gameproof.edits import Edit
from gameproof.errors import NotExact
from gameproof.models.form import trees_of
from gameproof.models.memory import recall
from gameproof.models.model import Model
from gameproof.models.steps import encoded_categories
from gameproof.progress import progress
from gameproof.response.attacks import Attacks, Plan, Standing, confirmed
from gameproof.response.menu import Bounds, Menu, claimable
from gameproof.response.rules import BLANK
from gameproof.response.tree_cells import bind_cells
from gameproof.response.tree_search import search_rows
from gameproof.table import Array, Table

MOST_NODES = 20_000
_POLISH_NODES = 30  # an audit needs a good attack, and not the cheapest
_MISREAD = "its trees, as read, do not give its own predictions"


class ForestSearch:
    """Searches for `rows` of a table. By default those are the rejected ones."""

    def __init__(
        self,
        judge: Model,
        table: Table,
        prices: Mapping[Hashable, ColumnPrice],
        bounds: Mapping[Hashable, Bounds],
        rows: Array | None = None,
    ) -> None:
        remembered = partial(recall, judge.estimator, table)
        stride = slice(None, None, len(table) // 256 + 1)
        sample = table.take(stride)
        self.trees = remembered(
            "trees", lambda: trees_of(judge.classifier, judge.transformed(judge.input(sample)))
        )
        self.judge, self.table = judge, table
        is_category = {name: holds_categories(table, name, price) for name, price in prices.items()}
        known = encoded_categories(
            judge.transformers,
            judge.features,
            is_category,
            self.trees.codes,
            self.trees.takes_unknown,
        )
        self.boundary = judge.boundary(self.trees.steepness)
        self.accepted = judge.accepts(table)
        scores = remembered("sample scores", lambda: self._verified_scores(sample))
        self._verify_decisions(scores, self.accepted[stride])
        self.rows = np.flatnonzero(~self.accepted) if rows is None else rows
        self.menu = Menu(
            table, prices, claimable(table, prices, known, judge.features), self.rows, bounds
        )
        self.forest = self.trees.forest._replace(value=judge.sign * self.trees.forest.value)
        self._first_row = remembered("row", lambda: judge.ask(self._matrix, table.take(slice(1))))
        self._inputs = (
            judge.features if self.trees.order is None else judge.features[self.trees.order]
        )
        may_be_empty = self.menu.has_empty | np.isfinite(self.menu.rules[:, BLANK])
        self.cells = remembered(
            _layout(self.menu, may_be_empty),
            lambda: bind_cells(self.forest, self.menu, may_be_empty, self._probe),
        )._replace(rules=self.menu.rules, tariff=self.menu.tariff)

    def scores(self, table: Table) -> Array:
        """Turned so that high means accepted."""
        return self.judge.ask(lambda X: self.forest.scores(self._matrix(X)), table)

    def run(
        self, places: Array, limits: Array, goals: Array, effort: tuple[int, int]
    ) -> list[Array]:
        """`search_rows` for some of the rows."""
        rows = self.table.take(self.rows[places])
        matrix = np.ascontiguousarray(self.judge.ask(self._matrix, rows))
        menu = self.menu
        with progress("Searching the trees", len(places)) as advance:

            def search(block: slice) -> Any:
                own = places[block]
                cells = self.cells._replace(rules=menu.rules.copy())
                moves = (menu.cells.take(own, axis=1), menu.bounded, menu.row_rules[own])
                question = (limits[block], goals[block], *effort)
                found = search_rows(self.forest, cells, matrix[block], *moves, *question)
                advance(block.stop - block.start)
                return found

            parts = map_blocks(search, len(places), int(np.clip(len(places) // 128, 4, 256)))
        return [np.concatenate(part, axis=-1) for part in zip(*parts, strict=True)]

    def _matrix(self, X: Any) -> Array:
        return self.trees.matrix(self.judge.transformed(X))

    def _probe(self, values: Mapping[Hashable, Array], verify: bool = False) -> Array:
        """What the trees see of the first row, with each column running through its values."""
        count = max(map(len, values.values()), default=1)
        has_categories = any(cells.dtype == object for cells in values.values())
        if not (
            verify or has_categories or self.judge.transformers
        ):  # the same, without building a table each time
            matrix = self._first_row.repeat(count, axis=0)
            for name, cells in values.items():
                if name in self._inputs:
                    stored = cells.astype(self.table.float_type(name)).astype(np.float64)
                    matrix[: len(cells), self._inputs.get_loc(name)] = self.trees.round(stored)
            return matrix
        edits = (Edit(name, np.arange(len(cells)), cells) for name, cells in values.items())
        rows = self.table.take(np.zeros(count, int)).edited(edits)
        if verify:
            self._verify_decisions(self._verified_scores(rows), self.judge.accepts(rows))
        return self.judge.ask(self._matrix, rows)

    def _verified_scores(self, rows: Table) -> Array:
        """The trees as read must agree with the library, or nothing about them is proven."""
        judge = self.judge
        scores = judge.ask(lambda X: self.trees.forest.scores(self._matrix(X)), rows)
        chances = judge.ask_bare("predict_proba", rows)[:, 1]
        if not np.allclose(self.trees.chances(scores), chances, rtol=0, atol=1e-5):
            raise NotExact(_MISREAD)
        return judge.sign * scores

    def _verify_decisions(self, scores: Array, accepted: Array) -> None:
        margins = scores - self.boundary
        clear = np.abs(margins) > 1e-4
        if not np.array_equal(accepted[clear], margins[clear] > 0):
            raise NotExact(_MISREAD)


def _layout(menu: Menu, may_be_empty: Array) -> Hashable:
    """All that cells depend on: which values can occur, and the order of the categories' prices."""
    layout = [tuple(menu.columns), may_be_empty.tobytes()]
    for name, known in menu.categories.items():
        column = menu.columns.get_loc(name)
        layout += [
            (name, *known),
            menu.codes_in_play(column).tobytes(),
            menu.by_price(column).tobytes(),
        ]
    return tuple(layout)


def forest_attacks(
    search: ForestSearch, limits: Array, most_nodes: int | None, with_moves: bool
) -> Attacks:
    attacks, rejected = Attacks.none_yet(search.accepted), search.rows
    if not len(rejected):
        return attacks
    most_nodes = most_nodes or MOST_NODES
    scores = search.scores(search.table.take(rejected))
    needs = np.maximum(search.boundary - scores, 0)
    tie = np.full(len(needs), search.trees.rounding)
    effort = most_nodes, most_nodes if with_moves else _POLISH_NODES

    def plan(places: Array, needs: Array, aims: Array, limits: Array) -> Plan:
        after, _, price, proven = search.run(places, limits, scores[places] + needs, effort)
        return Plan(price, proven, search.menu.moves(places, after))

    standing = Standing(search.accepted, rejected, needs, tie)
    return confirmed(search.judge, search.table, attacks, plan, standing, limits, overshoot=4)
