"""Translate a forest's tests into cells of the raw columns, by asking the model's own pipeline."""

from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from gameproof._util.errors import NotExact
from gameproof._util.threads import row_blocks
from gameproof.data.table import Array
from gameproof.models.forest import Forest, sides_of
from gameproof.models.model import trying_values
from gameproof.search.actions import ActionSet
from gameproof.search.knots import bisect
from gameproof.search.tree_cells import Grid
from gameproof.threat.costs.empty import marked

_TAME = 1e18  # within float32 after scaling, so that no library refuses it
_MOST_SIDES = 1_000_000_000  # bits

# From values of raw columns to the features that the trees see, with a row per value.
Probe = Callable[..., Array]
# By raw column, its precision and its pieces: the value at which each of its `_Changes` happens.
Crossings = dict[Hashable, Array]


class _Changes(NamedTuple):
    """Each time that a node changes sides as a number rises: above `low`, and by `high`."""

    column: Hashable
    nodes: Array
    low: Array
    high: Array


def grid_of(
    forest: Forest,
    actions: ActionSet,
    may_be_empty: Array,
    pieces: Mapping[Hashable, tuple[Array, Array]],
    probe: Probe,
    crossings: Crossings,
    all_codes: bool = False,
) -> Grid:
    """Each feature must depend on one changeable column at most.

    It must be monotone in a number, or else within each of that one's `pieces`, which are as
    `pieces_of` gives them. `crossings` holds those found so far for this forest, and gains others.
    The grid serves the categories that are in play, or else `all_codes`.
    """
    tests, checks, changes = _Tests(forest, actions.columns), {}, {}
    keys: dict[Hashable, Hashable] = {}
    empties = {name: marked(np.arange(len(actions.empties_of(name)))) for name in actions.columns}
    for column, name in enumerate(actions.columns):
        if name not in actions.categories:
            bits, ends = np.finfo(actions.table.float_type(name)).bits, _ends(actions, pieces, name)
            checks[name] = np.append(ends, empties[name] if may_be_empty[column] else [])
            keys[name] = name, bits, ends.tobytes(), actions.empties_of(name).tobytes()
            seen = _asked(probe, {name: checks[name]})
            changes[keys[name]] = tests.read_number(column, ends.ravel(), seen)
            continue
        values, by_price = actions.values[name], actions.by_price(column)
        if len(codes := np.arange(len(values)) if all_codes else actions.codes_in_play(column)):
            seen = _asked(probe, {name: values[codes]})
            tests.find_nodes(column, seen)
            tests.add_sets(column, seen, by_price.argsort()[codes], len(by_price))
    new = {key: own for key, own in changes.items() if key not in crossings}
    crossings |= zip(new, _crossings(forest, list(new.values()), probe), strict=True)
    in_sets = actions.columns.isin(list(actions.categories))
    starts, lowest, highest, cell_of = [0], [], [], [np.zeros(0, int)]
    for column, name in enumerate(actions.columns):
        if name in actions.categories:
            lowest.append(actions.by_price(column).astype(float))
            highest.append(lowest[-1])
        else:
            kind, nodes = actions.table.float_type(name), changes[keys[name]].nodes
            edges, ranks = np.unique(crossings[keys[name]].astype(kind), return_inverse=True)
            lowest.append(np.concatenate([[-np.inf], edges, empties[name]]))
            below = np.nextafter(edges, kind(-np.inf))
            highest.append(np.concatenate([below, [np.inf], actions.empties_of(name)]))
            tests.cut[nodes], in_sets[column] = starts[-1] + ranks, (np.diff(nodes) == 0).any()
            in_sets[column] |= len(empties[name]) > 1
            least = checks[name][:1]
            if in_sets[column]:
                held = np.concatenate([least, edges, empties[name] if may_be_empty[column] else []])
                seen = _asked(probe, {name: held})
                tests.add_sets(column, seen, np.arange(len(held)), len(lowest[-1]))
        cell_of.append(starts[-1] + lowest[-1].argsort())
        starts.append(starts[-1] + len(lowest[-1]))
    bounds = [np.concatenate([np.zeros(0), *parts]) for parts in (lowest, highest)]
    cells = [np.array(starts), *bounds, np.concatenate(cell_of), in_sets]
    sides = [tests.owner, tests.cut, tests.low_side, tests.empty_side, np.concatenate(tests.sides)]
    return Grid._make([actions.rules, actions.offsets, actions.claim_prices, *cells, *sides, 1.0])


def verify_on(
    grid: Grid,
    actions: ActionSet,
    may_be_empty: Array,
    pieces: Mapping[Hashable, tuple[Array, Array]],
    probe: Probe,
) -> None:
    """Have the probe check the trees against their library, at the cells' ends that are in play."""
    checks = {}
    for column, name in enumerate(actions.columns):
        if name not in actions.categories:
            kinds, ends = len(actions.empties_of(name)), _ends(actions, pieces, name).ravel()
            edges = grid.lowest[grid.starts[column] + 1 : grid.starts[column + 1] - kinds]
            last = np.append(ends, marked(np.arange(kinds)) if may_be_empty[column] else [])[-2:]
            some = np.concatenate([ends[:1], last, edges[:: len(edges) // 256 + 1]])
            checks[name] = np.clip(some, -_TAME, _TAME)
        elif len(codes := actions.codes_in_play(column)):
            checks[name] = actions.values[name][codes]
    if checks:
        _asked(probe, checks, verify=True)


def _ends(
    actions: ActionSet, pieces: Mapping[Hashable, tuple[Array, Array]], name: Hashable
) -> Array:
    """Those of each piece of a number, of shape (n_pieces, 2)."""
    precision = np.finfo(actions.table.float_type(name))
    return np.column_stack(pieces.get(name, (precision.min, precision.max))).astype(float)


class _Tests:
    """Gathers the `Grid`'s fields for the nodes.

    In its methods, `seen` holds the features at some values of a column: (n_values, n_features).
    """

    def __init__(self, forest: Forest, names: pd.Index) -> None:
        self.forest, self.names, size = forest, names, len(forest.feature)
        self.owner = np.full(size, -1)
        self.cut = np.full(size, 2**62)  # unless one is found, all numbers go one way
        self.low_side, self.empty_side = np.zeros((2, size), np.uint8)
        self.sides = [np.zeros(0, np.int64)]

    def find_nodes(self, column: int, seen: Array) -> Array:
        """Those whose feature varies with the column, which then owns them."""
        varies = ~((seen == seen[0]) | (np.isnan(seen) & np.isnan(seen[0]))).all(axis=0)
        nodes = np.flatnonzero(np.append(varies, False)[self.forest.feature])
        if (self.owner[nodes] >= 0).any():
            name = self.names[column]
            raise NotExact(f"one of its features mixes {name!r} with another changeable column")
        self.owner[nodes] = column
        return nodes

    def read_number(self, column: int, ends: Array, seen: Array) -> _Changes:
        """Its changes, by node. The values are the `ends` of each piece, and then perhaps NaN."""
        forest, name, nodes = self.forest, self.names[column], self.find_nodes(column, seen)
        if np.isnan(forest.threshold[nodes]).any():
            raise NotExact(f"it reads {name!r} as categories, but the threat moves it as a number")
        self.low_side[nodes], self.empty_side[nodes] = sides_of(forest, nodes, seen[[0, -1]]).T
        seen, found = seen[: len(ends)], [np.zeros((0, 2), int)]
        if (np.isnan(seen[::2]) != np.isnan(seen[1::2])).any():
            raise NotExact(f"its steps overflow on values that column {name!r} can take")
        for block in row_blocks(len(nodes), 2**22 // len(ends) + 1):
            sides = sides_of(forest, nodes[block], seen)
            found.append(np.argwhere(sides[:, 1:] != sides[:, :-1]) + np.array([block.start, 0]))
        places, lows = np.concatenate(found).T
        # From one piece to the next there is nothing to search for.
        return _Changes(name, nodes[places], ends[lows + lows % 2], ends[lows + 1])

    def add_sets(self, column: int, seen: Array, places: Array, count: int) -> None:
        """Give each of its nodes a bit for `count` cells. The values lie in those at `places`."""
        nodes, name = np.flatnonzero(self.owner == column), self.names[column]
        if len(nodes) * count > _MOST_SIDES:
            raise NotExact(f"column {name!r} has too many categories or bends for so many trees")
        bits = np.empty((len(nodes), -(-count // 64)), np.int64)
        for block in row_blocks(len(nodes), 2**22 // count + 1):
            table = np.zeros((len(nodes[block]), 64 * bits.shape[1]), np.uint8)
            table[:, places] = sides_of(self.forest, nodes[block], seen)
            bits[block] = np.packbits(table, axis=1, bitorder="little").view("<i8")
        self.cut[nodes] = sum(map(len, self.sides)) + np.arange(len(nodes)) * bits.shape[1]
        self.sides.append(bits.ravel())


def _asked(probe: Probe, values: Mapping[Hashable, Array], verify: bool = False) -> Array:
    with trying_values(values):
        return np.ascontiguousarray(probe(values, verify))


def _crossings(forest: Forest, changes: list[_Changes], probe: Probe) -> list[Array]:
    """The value at which each change happens, by bisection in all columns at once.

    Asking the pipeline itself settles `<` against `<=`, float32 and every scaler's rounding. Where
    it leaves a number as it is, the first guesses leave nothing to bisect.
    """
    if not changes:
        return []
    counts = [len(own.nodes) for own in changes]
    nodes, low, high = map(np.concatenate, list(zip(*changes, strict=True))[1:])
    places = np.arange(len(changes)).repeat(counts)
    kinds = np.stack([high, low, forest.threshold[nodes], forest.feature[nodes], places])
    order = np.lexsort(kinds)  # many nodes make the same test
    is_new = np.ones(len(order), bool)
    is_new[1:] = (kinds[:, order[1:]] != kinds[:, order[:-1]]).any(axis=0)
    first, inverse = order[is_new], (is_new.cumsum() - 1)[order.argsort()]
    places, nodes, low, high = places[first], nodes[first], low[first], high[first]

    def sides(tests: Array, values: Array) -> Array:
        """Of these tests, each at its own values. Both have the shape (n_tests, n_values)."""
        own, each = places[tests].repeat(values.shape[1]), nodes[tests].repeat(values.shape[1])
        present, starts = np.unique(own, return_index=True)
        names = (changes[place].column for place in present)
        seen = probe(dict(zip(names, np.split(values.ravel(), starts[1:]), strict=True)))
        rows = np.arange(len(own)) - own.searchsorted(own)
        return np.reshape(seen[rows, forest.feature[each]] > forest.threshold[each], values.shape)

    if len(tests := np.flatnonzero(low < high)):
        ends = low[tests, None], high[tests, None]
        tried = np.hstack([ends[0], np.clip(_guesses(forest.threshold[nodes[tests]]), *ends)])
        found = sides(tests, tried)
        crossed = found != found[:, :1]
        low[tests] = np.where(crossed, ends[0], tried).max(axis=1)
        high[tests] = np.where(crossed, tried, ends[1]).min(axis=1)
        is_open = np.nextafter(low[tests], np.inf) < high[tests]
        tests, low_sides = tests[is_open], found[is_open, :1]
        high[tests] = bisect(low[tests], high[tests], lambda at: sides(tests, at) != low_sides)
    return np.split(high[inverse], np.cumsum(counts)[:-1])


def _guesses(thresholds: Array) -> Array:
    """Values around where a raw number passes each, in float64 or float32. Shape: (n, 5)."""
    with np.errstate(over="ignore", invalid="ignore"):
        near = thresholds.astype(np.float32)
        below = np.where(near > thresholds, np.nextafter(near, np.float32(-np.inf)), near)
        middle = (below.astype(float) + np.nextafter(below, np.float32(np.inf))) / 2
        around = np.nextafter(middle, -np.inf), middle, np.nextafter(middle, np.inf)
        return np.column_stack([thresholds, np.nextafter(thresholds, np.inf), *around])
