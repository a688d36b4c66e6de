"""The cheapest way past a tree ensemble under per-column prices."""

from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from sklearn import config_context

from gameproof._util.errors import NotExact
from gameproof._util.progress import progress
from gameproof._util.recent import Recent, bytes_in
from gameproof._util.threads import map_blocks, row_blocks
from gameproof.data.edits import Edit
from gameproof.data.table import Array, Table
from gameproof.models.form import Trees
from gameproof.models.model import Model
from gameproof.search import lanes
from gameproof.search.actions import ActionSet
from gameproof.search.attacks import Attacks, Climb, Move, Plan, Reach, Standing, confirmed
from gameproof.search.claimable import model_actions
from gameproof.search.knots import pieces_of
from gameproof.search.row_rules import RowRules
from gameproof.search.tree_cells import Grid
from gameproof.search.tree_grid import Crossings, grid_of, verify_on
from gameproof.search.tree_search import search_rows
from gameproof.threat.costs.column import ColumnPrice, holds_categories
from gameproof.threat.costs.rules import BLANK

MOST_NODES = 20_000
_POLISH_NODES = 30  # an audit needs a good attack, and not the cheapest
_GRIDS = Recent[Grid](2**25, bytes_in)


class ForestSearch:
    """Searches for `rows` of a table. By default those are the rejected ones.

    No search may spend more than `budgets`, which has the shape (rows of the table,).
    """

    def __init__(
        self,
        model: Model,
        table: Table,
        prices: Mapping[Hashable, ColumnPrice],
        bounds: Mapping[Hashable, RowRules],
        budgets: Array,
        rows: Array | None = None,
    ) -> None:
        trees, self.boundary = model.form.score, model.form.boundary
        if not isinstance(trees, Trees):
            raise NotExact(f"{type(model.classifier).__name__} is neither linear nor made of trees")
        if any(price.rewords and name in model.features for name, price in prices.items()):
            raise NotExact("its trees read words that can change")
        self.model, self.table, self.trees = model, table, trees
        is_category = {name: holds_categories(table, name, own) for name, own in prices.items()}
        walk = model.walk(is_category, with_knots=True)
        self.accepted = model.accepts(table)
        # Our own learners predict from these very trees.
        is_foreign = not model.layers.takes_table or model.threshold is not None
        if is_foreign:
            sample = table if len(table) < 256 else table.take(np.s_[:: len(table) // 256 + 1])
            model.remember(("verified", model.threshold), lambda: self._verify(sample))
        self.rows = np.flatnonzero(~self.accepted) if rows is None else rows
        self.actions = model_actions(model, walk, table, prices, self.rows, bounds)
        self.forest = trees.forest._replace(value=model.sign * trees.forest.value)
        may_be_empty = self.actions.has_empty | np.isfinite(self.actions.rules[:, BLANK])
        bent = [name for name in prices if name in walk.shapes and walk.not_straight]
        spans = self._spans(bent, budgets[self.rows])

        # A grid also serves rows that hold fewer values, as those of a search in boxes do.
        layout = _layout(self.actions)
        made: list[tuple[Array, Grid]] = model.remember((layout, *spans.items()), list)
        in_play = _in_play(self.actions, may_be_empty)
        grid = next((grid for covered, grid in made if (covered >= in_play).all()), None)
        if grid is None:
            pieces = {name: pieces_of(model, walk, table, name, spans[name]) for name in spans}
            grid = self._grid(layout, may_be_empty, pieces)
            if is_foreign:
                verify_on(grid, self.actions, may_be_empty, pieces, self._probe)
            made.append((in_play, grid))
        self.grid = grid._replace(rules=self.actions.rules, claim_prices=self.actions.claim_prices)

    def scores(self, table: Table) -> Array:
        """Turned so that high means accepted."""
        parts = map(table.take, row_blocks(len(table), self._block_size))
        return np.concatenate([np.zeros(0), *map(self.forest.scores, map(self._seen, parts))])

    def moves(self, places: Array, after: Array) -> list[Move]:
        """Those that lead to the cells that `run` gave."""
        return self.actions.moves(places, after)

    def run(
        self, places: Array, limits: Array, goals: Array, effort: tuple[int, int]
    ) -> list[Array]:
        """`search_rows` for some of the rows."""
        parts = [
            self.run_from(self.table.take(self.rows[own]), own, limits[block], goals[block], effort)
            for block in row_blocks(len(places), self._block_size)
            for own in [places[block]]
        ]
        return [np.concatenate(part, axis=-1) for part in zip(*parts, strict=True)]

    def run_from(
        self, rows: Table, places: Array, limits: Array, goals: Array, effort: tuple[int, int]
    ) -> list[Array]:
        """As `run`, but the cells that this search does not change are those of `rows`."""
        matrix = np.ascontiguousarray(self._seen(rows))
        actions = self.actions
        with progress("Searching the trees", len(places)) as advance:

            def search(block: slice) -> Any:
                own = places[block]
                grid = self.grid._replace(rules=actions.rules.copy())
                moves = (actions.cells.take(own, axis=1), actions.bounded, actions.row_rules[own])
                found = search_rows(
                    self.forest, grid, matrix[block], *moves, limits[block], goals[block], *effort
                )
                advance(block.stop - block.start)
                return found

            parts = map_blocks(search, len(places), int(np.clip(len(places) // 64, 4, 256)))
        return [np.concatenate(part, axis=-1) for part in zip(*parts, strict=True)]

    def _grid(
        self, layout: Hashable, may_be_empty: Array, pieces: Mapping[Hashable, tuple[Array, Array]]
    ) -> Grid:
        """Trees that read raw cells get one for all values, which later searches find again.

        Its key copies all that it is made from, so a changed model or table cannot find it.
        """
        model, actions = self.model, self.actions
        crossings: Crossings = model.remember("crossings", dict)
        if model.transformers or self.trees.encode:
            return grid_of(self.forest, actions, may_be_empty, pieces, self._probe, crossings)
        key: tuple[object, ...] = (
            self.trees.tests(),
            tuple(model.features.tolist()),
            tuple((name, np.array(codes).tobytes()) for name, codes in model.empty_codes.items()),
            layout,
            # A column's type decides how it stores a claim, and 1, 1.0 and True are spelt apart.
            tuple(self.table.dtype(name).type for name in actions.columns.tolist()),
            tuple(tuple(map(type, known)) for known in actions.values.values()),
        )
        question = self.forest, actions, np.ones_like(may_be_empty), pieces, self._probe, crossings
        return _GRIDS.get(key, lambda: grid_of(*question, True))

    def _spans(self, names: list[Hashable], budgets: Array) -> dict[Hashable, tuple[float, float]]:
        """The least and the most that these numbers can become. Steps may refuse what lies beyond.

        They take in the spans of earlier searches, so that most searches find their grid made.
        """
        if not names:
            return {}
        known: dict[Hashable, tuple[float, float]] = self.model.remember("spans", dict)
        actions = self.actions
        own = lanes.spans(actions.cells, actions.rules, actions.bounded, actions.row_rules, budgets)
        for name, (low, high) in zip(names, own[actions.columns.get_indexer(names)], strict=True):
            # The first row's cell stands in where no searched row has a number.
            ends = [*known.get(name, ()), self.table.numbers(name)[0]]
            ends += [low, high] if low <= high else []
            known[name] = np.fmin.reduce(ends), np.fmax.reduce(ends)
        return {name: known[name] for name in names}

    @cached_property
    def _block_size(self) -> int:
        """In rows. The trees may read far more features than there are columns."""
        return max(256, 2**23 // (int(self.forest.feature.max(initial=0)) + 1))

    def _matrix(self, X: Any) -> Array:
        return self.trees.matrix(self.model.transformed(X))

    def _seen(self, rows: Table) -> Array:
        """What the trees see of these rows. Callers must not write to it."""
        is_only_row = len(rows) == 1 and rows.data is self.table.data
        return self._first_row if is_only_row else self.model.ask(self._matrix, rows)

    @cached_property
    def _first_row(self) -> Array:
        return self.model.ask(self._matrix, self.table.take(slice(1)))

    def _probe(self, values: Mapping[Hashable, Array], verify: bool = False) -> Array:
        """What the trees see of the first row, with each column running through its values."""
        values = {name: self.actions.shown(name, cells) for name, cells in values.items()}
        is_raw = not (self.model.transformers or self.trees.encode or self.model.empty_codes)
        count, inputs = max(map(len, values.values()), default=1), self.model.features
        has_categories = any(cells.dtype == object for cells in values.values())
        # The largest numbers overflow on their way to the trees, which keeps their order.
        with np.errstate(all="ignore"), config_context(assume_finite=not verify):
            if is_raw and not (verify or has_categories):
                matrix = self._first_row.repeat(count, axis=0)  # the same, without a table
                for name, cells in values.items():
                    if name in inputs:
                        stored = cells.astype(self.table.float_type(name)).astype(np.float64)
                        matrix[: len(cells), inputs.get_loc(name)] = self.trees.round(stored)
                return matrix
            edits = (Edit(name, np.arange(len(cells)), cells) for name, cells in values.items())
            rows = self.table.take(np.zeros(count, int)).edited(edits)
            if verify:
                self._verify(rows)
            return self.model.ask(self._matrix, rows)

    def _verify(self, rows: Table) -> None:
        """A guard against misreading a library: the trees as read must agree with it."""
        model = self.model
        scores = model.ask(lambda X: self.trees.forest.scores(self._matrix(X)), rows)
        chances = model.ask_bare("predict_proba", rows)[:, 1]
        margins = model.sign * scores - self.boundary
        clear = np.abs(margins) > 1e-4
        if not (
            np.allclose(self.trees.chances(scores), chances, rtol=0, atol=1e-5)
            and np.array_equal(model.accepts(rows)[clear], margins[clear] > 0)
        ):
            raise NotExact("its trees, as read, do not give its own predictions")


def _layout(actions: ActionSet) -> Hashable:
    """All that cells depend on: the columns' types and categories, and those in order of price."""
    layout: list[object] = [tuple(actions.columns.tolist()), actions.is_float32.tobytes()]
    layout += [(name, empties.tobytes()) for name, empties in actions.empties.items()]
    for name, known in actions.values.items():
        layout += [(name, *known), actions.by_price(actions.columns.get_loc(name)).tobytes()]
    return tuple(layout)


def _in_play(actions: ActionSet, may_be_empty: Array) -> Array:
    """Which values can occur: a flag for each column's empty cell, then one for each category."""
    flags = [may_be_empty]
    for name, known in actions.values.items():
        codes = actions.codes_in_play(actions.columns.get_loc(name))
        flags.append(np.bincount(codes, minlength=len(known)) > 0)
    return np.concatenate(flags)


def forest_climb(search: ForestSearch, gains: Array, most_nodes: int | None) -> Climb:
    """For all of the search's rows."""
    effort, endless = most_nodes or MOST_NODES, np.full(len(gains), np.inf)
    places = np.arange(len(gains))
    after, best, _, open_bound = search.run(places, gains, endless, (effort, effort))
    # The climb ignores rises under 1e-9.
    reach = Reach(best, np.maximum(best + 1e-9, open_bound) + search.trees.rounding)
    return Climb(reach, search.moves(places, after))


def forest_attacks(
    search: ForestSearch, limits: Array, most_nodes: int | None, with_moves: bool
) -> Attacks:
    attacks, rejected = Attacks.none_yet(search.accepted), search.rows
    attacks.score = search.scores(search.table)
    if not len(rejected):
        return attacks
    most_nodes = most_nodes or MOST_NODES
    scores = attacks.score[rejected]
    needs = np.maximum(search.boundary - scores, 0)
    tie = np.full(len(needs), search.trees.rounding)
    effort = most_nodes, most_nodes if with_moves else _POLISH_NODES

    def plan(places: Array, needs: Array, aims: Array, limits: Array) -> Plan:
        after, _, price, open_bound = search.run(places, limits, scores[places] + needs, effort)
        return Plan(price, open_bound == -np.inf, search.moves(places, after))

    standing = Standing(search.accepted, rejected, needs, tie)
    return confirmed(search.model, search.table, attacks, plan, standing, limits, overshoot=4)
