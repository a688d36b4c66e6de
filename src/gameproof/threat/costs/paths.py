"""Claims whose price depends on the category that a row holds: `order` and `switch_from`.

A person may pass through other categories, so a claim costs as much as its cheapest path. Steps
along an order are priced from ranks when they are asked for, and only the ends of links are listed.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gameproof._util.threads import row_blocks
from gameproof.data.table import Array
from gameproof.threat.costs.rules import DOWN, HIGH, LOW, UP

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Paths(NamedTuple):
    """In codes: the `order`, each link's price by (from, to), and where an empty cell starts."""

    order: list[int]
    links: Mapping[tuple[int, int], float]
    fill: int | None

    @property
    def codes(self) -> set[int]:
        """All that lie on some path."""
        return {*self.order, *(code for link in self.links for code in link)}


def path_table(paths: Paths, rule: Array, listed: Array, empty: Array) -> tuple[Array, Array]:
    """A column's entries in `claim_prices` and its table of paths, as `rules.py` reads them.

    `listed` has the price of claiming each code from anywhere, shape (codes,). The `empty` codes
    stand for empty cells.
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    size, order = len(listed), np.array(paths.order, int)
    ranks = -1.0 - np.arange(size)
    ranks[order] = np.arange(len(order))
    moves = _steps(order, rule)
    for link, price in paths.links.items():
        moves[link] = min(price, moves.get(link, np.inf))
    # One more node, which stands for anywhere, leads to the categories that have a listed price.
    entries = {(size, code): listed[code] for code, _ in moves if listed[code] < np.inf}
    edges = moves | entries
    starts, ends = np.array(list(edges), np.int32).reshape(-1, 2).T
    graph = csr_array((np.array(list(edges.values()), float), (starts, ends)), (size + 1,) * 2)
    shared = np.minimum(listed, dijkstra(graph, indices=size)[:size])
    targets = np.unique(np.array([target for _, target in paths.links], int))
    sources, landings, prices = _distances(graph, np.unique(starts[: len(moves)]), targets)
    by_rank = np.lexsort([ranks[landings], sources])
    bounds = 4 * size + 2 * sources[by_rank].searchsorted(np.arange(size + 1))
    heads = np.column_stack([shared, ranks, bounds[:-1], bounds[1:]])
    lowest = shared.copy()
    lowest[ends[: len(moves)]] = 0
    if paths.fill is not None:
        heads[empty, 1:], lowest[paths.fill] = heads[paths.fill, 1:], 0
    return lowest, np.append(heads, np.column_stack([ranks[landings], prices])[by_rank])


def _steps(order: Array, rule: Array) -> dict[tuple[int, int], float]:
    """The price of each allowed step (from, to) between neighbours in the order."""
    steps = {}
    for rank, (lower, higher) in enumerate(pairwise(order.tolist())):
        if rule[UP] < np.inf and rank + 1 <= rule[HIGH]:
            steps[lower, higher] = float(rule[UP])
        if rule[DOWN] < np.inf and rank >= rule[LOW]:
            steps[higher, lower] = float(rule[DOWN])
    return steps


def _distances(graph: "csr_array", sources: Array, targets: Array) -> tuple[Array, Array, Array]:
    """The source, target and length of each shortest path that exists between these nodes."""
    from scipy.sparse.csgraph import dijkstra

    if len(targets) < len(sources):  # search from the side that has fewer
        targets, sources, lengths = _distances(graph.T.tocsr(), targets, sources)
        return sources, targets, lengths
    found = [(sources[:0], targets[:0], np.zeros(0))]
    for block in row_blocks(len(sources), 2**20 // graph.shape[0] + 1):
        table = dijkstra(graph, indices=sources[block])[:, targets]
        rows, columns = np.nonzero(table < np.inf)
        found.append((sources[block][rows], targets[columns], table[rows, columns]))
    sources, targets, lengths = map(np.concatenate, zip(*found, strict=True))
    return sources, targets, lengths
