"""A tree ensemble as flat arrays."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gameproof._util.compiled import inner, is_worth_loading, kernel, unguarded
from gameproof._util.errors import NotExact
from gameproof._util.threads import map_blocks, row_blocks
from gameproof.data.table import Array

_LEAF, _CATEGORICAL = 0, 2  # Treelite's kinds of node
_LESS, _GREATER, _AT_LEAST = 2, 4, 5  # and its comparisons; 3 is "at most"
_SECONDS_PER_NODE, _SECONDS_PER_CELL = 2e-6, 3e-10  # roughly, in `_add_leaves_by_column`


class Forest(NamedTuple):
    """The score is the sum of the leaves' `value`. A leaf's `feature` is −1.

    A row goes to `children[node, 0]` if its feature is at most `threshold`, or is among the node's
    sorted `categories[category_starts[node] : category_starts[node + 1]]` if `threshold` is NaN.
    An empty cell goes to `children[node, empty_side[node]]`.
    """

    roots: Array
    children: Array
    feature: Array
    threshold: Array
    empty_side: Array
    value: Array
    category_starts: Array
    categories: Array

    @classmethod
    def tree(
        cls,
        children: Array,
        feature: Array,
        threshold: Array,
        empty_side: Array,
        value: Array,
        categories: Mapping[int, Array],
    ) -> "Forest":
        """One tree, from arrays over its nodes. `categories` go left at the nodes that list any."""
        nodes, counts = sorted(categories), np.zeros(len(feature), int)
        counts[nodes] = [len(categories[node]) for node in nodes]
        threshold = threshold.astype(np.float64)
        threshold[nodes] = np.nan
        return cls(
            np.zeros(1, int),
            children.astype(int),
            feature,
            threshold,
            empty_side.astype(np.uint8),
            np.where(feature < 0, value, 0.0),
            np.append(0, counts.cumsum()),
            np.concatenate([np.zeros(0), *(np.sort(categories[node]) for node in nodes)]),
        )

    @classmethod
    def from_treelite(cls, load: Callable[[], Any], weights: Sequence[float] = (1,)) -> "Forest":
        """The raw score of the boosted ensemble that `load` reads with Treelite.

        Where it has a score for each class, this is their sum with `weights`.
        """
        import treelite

        try:
            model = load()
        except (treelite.TreeliteError, NotImplementedError) as error:
            reason = str(error).splitlines()[0][-120:]
            raise NotExact(f"Treelite cannot read its trees ({reason})") from None
        header = model.get_header_accessor()
        if header.get_field("leaf_vector_shape").prod() > 1:
            raise NotExact("its leaves hold a value for each class")
        classes = header.get_field("class_id")
        factors = np.array(weights, float)[classes]
        if header.get_field("average_tree_output")[0]:
            factors /= np.bincount(classes)[classes]
        kept = np.flatnonzero(factors)
        forest = _forest([model.get_tree_accessor(index) for index in kept.tolist()], factors[kept])
        first_tree = slice(forest.roots[1] if len(kept) > 1 else None)
        forest.value[first_tree] += header.get_field("base_scores") @ np.array(weights)
        return forest

    @classmethod
    def joined(cls, forests: list["Forest"]) -> "Forest":
        """Their sum."""
        starts = np.cumsum([0, *(len(forest.feature) for forest in forests)])

        def chained(parts: Iterable[ArrayLike], dtype: DTypeLike) -> Array:
            return np.concatenate([np.zeros(0, dtype), *map(np.ravel, parts)]).astype(dtype)

        return cls(
            chained((f.roots + start for f, start in zip(forests, starts, strict=False)), int),
            chained(
                (f.children + start for f, start in zip(forests, starts, strict=False)), int
            ).reshape(-1, 2),
            chained((f.feature for f in forests), int),
            chained((f.threshold for f in forests), float),
            chained((f.empty_side for f in forests), np.uint8),
            chained((f.value for f in forests), float),
            np.append(0, np.cumsum(chained((np.diff(f.category_starts) for f in forests), int))),
            chained((f.categories for f in forests), float),
        )

    def scores(self, matrix: Array) -> Array:
        scores = np.zeros(len(matrix))
        seconds = len(self.feature) * (_SECONDS_PER_NODE + _SECONDS_PER_CELL * len(matrix))
        if not is_worth_loading(seconds) and not np.isnan(self.threshold[self.feature >= 0]).any():
            for block in row_blocks(len(matrix), 2**15):
                _add_leaves_by_column(self, matrix[block], scores[block])
            return scores
        rows = np.ascontiguousarray(matrix, np.float64)
        map_blocks(lambda block: _add_leaves(self, rows[block], scores[block]), len(rows), 512)
        return scores

    def scorer(self) -> Callable[[Array], Array]:
        """`scores` for a few rows of float64 in C order, at the least cost per call."""
        _add_leaves(self, np.zeros((0, 1)), np.zeros(0))
        add_leaves = unguarded(_add_leaves)

        def scores(rows: Array) -> Array:
            add_leaves(self, rows, sums := np.zeros(len(rows)))
            return sums

        return scores


def _forest(trees: list[Any], factors: Array) -> Forest:
    """From Treelite's trees, and what each one's leaves are multiplied by."""

    def field(name: str, dtype: DTypeLike, trees: list[Any] = trees) -> Array:
        return np.concatenate([tree.get_field(name) for tree in trees]).astype(dtype)

    by_tree = [tree.get_field("node_type") for tree in trees]
    sizes = np.array([len(kinds) for kinds in by_tree])
    kinds, roots, comparison = np.concatenate(by_tree), sizes.cumsum() - sizes, field("cmp", int)
    threshold = field("threshold", np.float64)
    strict = np.isin(comparison, (_LESS, _AT_LEAST))
    threshold[strict] = np.nextafter(threshold[strict], -np.inf)
    swapped, categories = comparison >= _GREATER, {}
    for index in np.flatnonzero(np.logical_or.reduceat(kinds == _CATEGORICAL, roots)).tolist():
        listed, begins, ends, lists_right = (
            field(f"category_list{part}", int, [trees[index]])
            for part in ("", "_begin", "_end", "_right_child")
        )
        for node in np.flatnonzero(by_tree[index] == _CATEGORICAL).tolist():
            swapped[roots[index] + node] = lists_right[node]
            categories[roots[index] + node] = listed[begins[node] : ends[node]]
    children = np.column_stack([field("cleft", int), field("cright", int)])
    children[swapped] = children[swapped, ::-1]
    return Forest.tree(
        children + roots.repeat(sizes)[:, None],
        np.where(kinds == _LEAF, -1, field("split_index", int)),
        threshold,
        field("default_left", bool) == swapped,
        field("leaf_value", np.float64) * factors.repeat(sizes),
        categories,
    )._replace(roots=roots)


@inner
def side_of(forest: Forest, node: int, cell: float) -> int:
    if np.isnan(cell):
        return int(forest.empty_side[node])
    if not np.isnan(forest.threshold[node]):
        return int(cell > forest.threshold[node])
    low, high = forest.category_starts[node], forest.category_starts[node + 1]
    while low < high:
        middle = (low + high) // 2
        if forest.categories[middle] == np.floor(cell):
            return 0
        low, high = (middle + 1, high) if forest.categories[middle] < cell else (low, middle)
    return 1


@kernel()
def sides_of(forest: Forest, nodes: Array, matrix: Array) -> Array:
    """Where each row goes at each of `nodes`."""
    sides = np.empty((len(nodes), len(matrix)), np.uint8)
    for place, node in enumerate(nodes):
        for row in range(len(matrix)):
            sides[place, row] = side_of(forest, node, matrix[row, forest.feature[node]])
    return sides


@kernel()
def _add_leaves(forest: Forest, matrix: Array, scores: Array) -> None:
    for root in forest.roots:  # one tree at a time stays in the cache
        for row in range(len(matrix)):
            node = root
            while forest.feature[node] >= 0:
                node = forest.children[
                    node, side_of(forest, node, matrix[row, forest.feature[node]])
                ]
            scores[row] += forest.value[node]


def _add_leaves_by_column(forest: Forest, matrix: Array, scores: Array) -> None:
    """The very sums of `_add_leaves` without Numba, for trees that test no categories.

    Every split tests all rows, and hands up the leaf that each would reach from there.
    """
    columns = np.ascontiguousarray(matrix.T, np.float64)
    children, features = forest.children.tolist(), forest.feature.tolist()
    for root in forest.roots.tolist():
        nodes = [root]
        for node in nodes:
            nodes += children[node] if features[node] >= 0 else []
        leaves = [node for node in nodes if features[node] < 0]
        places = np.arange(len(leaves), dtype=np.min_scalar_type(len(leaves)))
        reached = dict(zip(leaves, places, strict=True))
        for node in reversed(nodes):
            if features[node] >= 0:
                left, right = map(reached.pop, children[node])
                cells, threshold = columns[features[node]], forest.threshold[node]
                if forest.empty_side[node]:  # an empty cell fails either comparison
                    rest, passes = right, cells <= threshold
                else:
                    rest, passes = left, cells > threshold
                reached[node] = rest ^ (left ^ right) * passes.view(np.uint8)  # a quick `where`
        scores += forest.value[leaves].take(reached[root])
