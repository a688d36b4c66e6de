"""Each cost's reach, in the coordinates of an encoded linear model."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import sparse

from gameproof._util.threads import map_blocks
from gameproof.data.table import Array
from gameproof.fitted.encoding import Encoding
from gameproof.learners.changes import slide_rows, sum_changes
from gameproof.search.actions import ActionSet
from gameproof.threat.costs.geometry import Ball, Geometry

# Training needs a good move and not a proof, so it gives up on a hard row sooner than an audit.
_GAP, _MOST_NODES = 1e-6, 2000
_SEARCH_BLOCK = 1024
_WIDE = 128
MOST_KINKS = 1000


class _RowReach:
    """The reach of `rows`, each with a positive gain."""

    def __init__(self, rows: Array, gains: Array) -> None:
        self.rows = rows
        self.gains = gains
        self.is_wide = self.rough = False

    def curvature(self, weights: Array, w: Array) -> Array:
        """A guess at the diagonal of the Hessian of the weighted reach."""
        return np.zeros(len(w))


class ShiftReach(_RowReach):
    """Under a geometric cost. Rows with the same gain make the same move."""

    def __init__(self, geometry: Geometry, positions: Array, rows: Array, gains: Array) -> None:
        super().__init__(rows, gains)
        self.kinds, self.distinct_gains = pd.factorize(gains)
        self.geometry = geometry
        self.positions = positions
        # Where p is 1 or infinity the optimum sits on kinks, so cuts are worth more columns.
        kinked = isinstance(geometry, Ball) and geometry.p in (1, np.inf)
        self.is_wide = len(positions) > (MOST_KINKS if kinked else _WIDE)

    def rises(self, w: Array) -> Array:
        movable = w[self.positions]
        if not movable.any():
            return np.zeros(len(self.rows))
        shifts = self.geometry.farthest(movable, self.distinct_gains)
        rises: Array = (shifts.amounts @ (shifts.directions @ movable))[self.kinds]
        return rises

    def moves(self, weights: Array) -> Callable[[Array], Array]:
        totals = np.bincount(self.kinds, weights, len(self.distinct_gains))

        def at(w: Array) -> Array:
            total = np.zeros(len(w))
            if (movable := w[self.positions]).any():
                shifts = self.geometry.farthest(movable, self.distinct_gains)
                total[self.positions] = totals @ shifts.amounts @ shifts.directions
            return total

        return at

    def curvature(self, weights: Array, w: Array) -> Array:
        """Slope over weight, as in reweighted least squares."""
        return np.asarray(np.abs(self.moves(weights)(w)) / np.maximum(np.abs(w), 1e-30))


class ActionReach(_RowReach):
    """Under per-column prices. `actions` holds just the gaming rows."""

    def __init__(self, actions: ActionSet, encoding: Encoding, rows: Array, gains: Array) -> None:
        super().__init__(rows, gains)
        self.actions = actions
        self.only_slides = actions.only_slides
        self.to_terms = _to_terms(actions, encoding)
        self.from_terms = self.to_terms.T.tocsr()
        # Each block returns a sum with one entry per category, which must not outweigh the block.
        self._block = max(_SEARCH_BLOCK, int(actions.offsets[-1]))
        self._searched = np.zeros(0)
        self._plans: list[tuple[Array, Array]] = []

    def rises(self, w: Array) -> Array:
        parts = self._slide(w, self.gains) if self.only_slides else self._search(w)
        return np.concatenate([np.zeros(0), *(rises for rises, _ in parts)])

    def moves(self, weights: Array) -> Callable[[Array], Array]:
        def at(w: Array) -> Array:
            changes = np.zeros(self.to_terms.shape[0])
            if self.only_slides:
                changes[::2] = sum(change for _, change in self._slide(w, weights))
            else:
                actions, plans = self.actions, self._search(w)

                def total(block: slice) -> Array:
                    after = plans[block.start // self._block][1]
                    layout = (actions.cells, actions.rules, actions.offsets)
                    return sum_changes(*layout, block.start, after, weights[block])

                changes += sum(map_blocks(total, len(self.rows), self._block))
            return np.asarray(self.from_terms @ changes)

        return at

    def _slide(self, w: Array, weights: Array) -> list[tuple[Array, Array]]:
        """Per block of rows, their highest rises and the weighted sum of their changes."""
        cells, rules = self.actions.cells, self.actions.rules
        terms = self.to_terms @ w
        order, useful = self.actions.by_rate(terms)
        slopes, order = terms[::2].copy(), order[:useful]

        def slide(rows: slice) -> tuple[Array, Array]:
            per_row = (self.gains[rows], weights[rows])
            return slide_rows(cells, rules, slopes, order, rows.start, *per_row)

        return map_blocks(slide, len(self.rows), 2**16)

    def _search(self, w: Array) -> list[tuple[Array, Array]]:
        """Per block of rows, their highest rises and their cells after the move."""
        if not np.array_equal(w, self._searched):  # the solver asks about each point several times
            solve = self.actions.solver(self.to_terms @ w, _GAP, _MOST_NODES)

            def search(block: slice) -> tuple[Array, Array]:
                rows = np.arange(block.start, block.stop)
                unlimited = np.full(len(rows), np.inf)
                after, rises, _, _ = solve(rows, self.gains[block], unlimited, unlimited)
                return rises, after

            self._plans = []
            self._searched, self._plans = w, map_blocks(search, len(self.rows), self._block)
        return self._plans


def _to_terms(actions: ActionSet, encoding: Encoding) -> sparse.csr_array:
    """The linear map from the encoded model's weights to the action set's terms."""
    entries: list[tuple[int, int, float]] = []
    for name, offset in zip(actions.columns, actions.offsets, strict=False):
        if name in actions.categories:
            count = len(actions.categories[name]) + 1
            entries += [(offset + code, encoding.starts[name] + code, 1) for code in range(count)]
            continue
        position = encoding.numeric.get_loc(name)
        entries += [(offset, position, 1), (offset + 1, position, encoding.means[position])]
        if name in encoding.starts:
            entries.append((offset + 1, encoding.starts[name], 1))
    terms, positions, factors = np.array(entries).reshape(-1, 3).T
    places = (terms.astype(int), positions.astype(int))
    return sparse.csr_array((factors, places), (actions.offsets[-1], encoding.width))
