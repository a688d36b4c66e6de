"""Translate a forest's tests into cells of the raw columns, by asking the model's own pipeline."""

from collections.abc import Callable, Hashable, Mapping

import numpy as np

from gameproof._util.errors import NotExact
from gameproof._util.threads import row_blocks
from gameproof.data.table import Array
from gameproof.models.forest import Forest, sides_of
from gameproof.models.model import trying_values
from gameproof.search.actions import ActionSet
from gameproof.search.knots import bisect
from gameproof.search.tree_search import Grid

_TAME = 1e18  # within float32 after scaling, so that no library refuses it
_MOST_SIDES = 1_000_000_000  # bits

# From values of raw columns to the features that the trees see, with a row per value.
Probe = Callable[..., Array]
# By raw column and its precision: the least value that leaves the low side of each of its splits.
Crossings = dict[tuple[Hashable, type], Array]


def grid_of(
    forest: Forest, actions: ActionSet, may_be_empty: Array, probe: Probe, crossings: Crossings
) -> Grid:
    """Each feature must depend on one changeable column at most, and on a number monotonically.

    `crossings` holds those found so far for this forest, and gains the others.
    """
    size = len(forest.feature)
    owner, cut = np.full(size, -1), np.zeros(size, int)
    low_side, empty_side = np.zeros((2, size), np.uint8)
    sides, splits, checks = [np.zeros(0, np.int64)], {}, {}
    for column, name in enumerate(actions.columns):
        if name in actions.categories:
            values, codes = actions.values[name], actions.codes_in_play(column)
            tried = values[codes]
        else:
            far = float(np.finfo(actions.table.float_type(name)).max)
            tried = np.array([-far, far, np.nan][: 2 + int(may_be_empty[column])])
        if not len(tried):
            continue
        seen, checks[name] = _asked(probe, {name: tried}), tried
        varies = ~((seen == seen[0]) | (np.isnan(seen) & np.isnan(seen[0]))).all(axis=0)
        nodes = np.flatnonzero(np.append(varies, False)[forest.feature])
        if (owner[nodes] >= 0).any():
            raise NotExact(f"one of its features mixes {name!r} with another changeable column")
        owner[nodes] = column
        if name in actions.categories:
            if len(nodes) * len(values) > _MOST_SIDES:
                raise NotExact(f"column {name!r} has too many categories for so many trees")
            places = actions.by_price(column).argsort()[codes]
            bits = _packed_sides(forest, nodes, seen, places, len(values))
            cut[nodes] = sum(map(len, sides)) + np.arange(len(nodes)) * bits.shape[1]
            sides.append(bits.ravel())
            continue
        if np.isnan(forest.threshold[nodes]).any():
            raise NotExact(f"it reads {name!r} as categories, but the threat moves it as a number")
        ends = sides_of(forest, nodes, seen)
        low_side[nodes], empty_side[nodes] = ends[:, 0], ends[:, -1]
        cut[nodes] = 2**62  # unless found below, all numbers go one way
        splits[name] = nodes[ends[:, 0] != ends[:, 1]]
    keys = {name: (name, actions.table.float_type(name)) for name in splits}
    new = {keys[name]: nodes for name, nodes in splits.items() if keys[name] not in crossings}
    crossings |= _crossings(forest, new, low_side, probe)
    starts, lowest, highest, cell_of = [0], [], [], [np.zeros(0, int)]
    for column, name in enumerate(actions.columns):
        if name in actions.categories:
            lowest.append(actions.by_price(column).astype(float))
            highest.append(lowest[-1])
        else:
            precision = actions.table.float_type(name)
            edges, ranks = np.unique(crossings[keys[name]], return_inverse=True)
            cut[splits[name]] = starts[-1] + ranks
            lowest.append(np.concatenate([[-np.inf], edges.astype(precision), [np.nan]]))
            below = np.nextafter(edges, -np.inf).astype(precision)
            highest.append(np.concatenate([below, [np.inf, np.nan]]))
        cell_of.append(starts[-1] + lowest[-1].argsort())
        starts.append(starts[-1] + len(lowest[-1]))
    for name, cells in zip(actions.columns, lowest, strict=True):
        if name in splits:
            some = np.append(checks[name], cells[1 : -1 : len(cells) // 256 + 1])
            checks[name] = np.clip(some, -_TAME, _TAME)
    if checks:
        _asked(probe, checks, verify=True)
    bounds = [np.concatenate([np.zeros(0), *parts]) for parts in (lowest, highest)]
    tests = [np.concatenate(cell_of), owner, cut, low_side, empty_side, np.concatenate(sides)]
    return Grid._make(
        [actions.rules, actions.offsets, actions.claim_prices, np.array(starts), *bounds, *tests]
    )


def _packed_sides(forest: Forest, nodes: Array, seen: Array, places: Array, size: int) -> Array:
    """For each node, the side of each row of `seen` as the bit at its place."""
    bits = np.empty((len(nodes), -(-size // 64)), np.int64)
    for block in row_blocks(len(nodes), 2**22 // size + 1):
        table = np.zeros((len(nodes[block]), 64 * bits.shape[1]), np.uint8)
        table[:, places] = sides_of(forest, nodes[block], seen)
        bits[block] = np.packbits(table, axis=1, bitorder="little").view("<i8")
    return bits


def _asked(probe: Probe, values: Mapping[Hashable, Array], verify: bool = False) -> Array:
    with trying_values(values):
        return np.ascontiguousarray(probe(values, verify))


def _crossings(forest: Forest, splits: Crossings, low_side: Array, probe: Probe) -> Crossings:
    """Those of the nodes in `splits`, by bisection over all floats.

    Asking the pipeline itself settles `<` against `<=`, float32 and every scaler's rounding.
    """
    tests, inverses = {}, {}
    for key, nodes in splits.items():
        pairs = np.column_stack([forest.feature[nodes], forest.threshold[nodes]])
        _, first, inverses[key] = np.unique(pairs, axis=0, return_index=True, return_inverse=True)
        tests[key] = nodes[first]
    counts = [len(nodes) for nodes in tests.values()]
    far, stops = (
        np.repeat([float(np.finfo(kind).max) for _, kind in tests], counts),
        np.cumsum(counts),
    )

    def has_crossed(values: Array) -> Array:
        tried = zip(tests, np.split(values, stops[:-1]), strict=True)
        seen, sides = probe({name: own.ravel() for (name, _), own in tried}), []
        for nodes in tests.values():
            each = nodes.repeat(values.shape[1])
            side = seen[np.arange(len(each)), forest.feature[each]] > forest.threshold[each]
            sides.append(side != low_side[each])
        return np.concatenate(sides).reshape(values.shape)

    found = zip(tests, np.split(bisect(-far, far, has_crossed), stops[:-1]), strict=False)
    return {key: own[inverses[key].ravel()] for key, own in found}
