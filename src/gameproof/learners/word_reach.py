"""What rewording buys, in a form smooth enough to train against.

At the optimum thousands of words tie for the best weight, which no cutting planes can follow. So
the sum of the k best weights gives way to Hölder's bound, k^(1 − 1/q) ‖w⁺‖_q. Dropping is exact.
"""

import math
from collections.abc import Callable, Hashable

import numpy as np
from scipy import sparse

from gameproof._util.compiled import kernel
from gameproof.data.table import Array
from gameproof.learners.reach import ActionReach
from gameproof.search.words import affordable_pairs
from gameproof.threat.costs.column import ColumnPrice
from gameproof.threat.costs.rules import TIE

_Q = 16
# One more word with this weight keeps the norm off its kink at zero, which empty texts push it to.
_LEAST_NORM = 0.05


class WordReach:
    """Of one text column, whose weights are `span`, on top of the reach of the `others`.

    Each is given the whole gain, which can only overstate what they buy together.
    """

    is_wide = True
    rough = True

    def __init__(
        self,
        others: "ActionReach | WordReach",
        column: Hashable,
        price: ColumnPrice,
        bags: sparse.csr_array,
        span: slice,
    ) -> None:
        self.others = others
        self.rows: Array = others.rows
        self.gains: Array = others.gains
        self.bags, self.span = bags, span
        self.pairs, self.prices = affordable_pairs(column, price, bags, self.gains)
        self._searched = np.full(1, np.nan)

    def rises(self, w: Array) -> Array:
        self._search(w)
        return np.asarray(self.others.rises(w) + self._rises)

    def moves(self, weights: Array) -> Callable[[Array], Array]:
        others = self.others.moves(weights)

        def at(w: Array) -> Array:
            self._search(w)
            total: Array = others(w)
            total[self.span] += weights @ self._changes + (weights @ self._adds) * self._shares ** (
                _Q - 1
            )
            return total

        return at

    def curvature(self, weights: Array, w: Array) -> Array:
        self._search(w)
        total: Array = self.others.curvature(weights, w)
        # The norm is a wall that a word feels only at the last moment. Braking the words that come
        # near it keeps one of thousands from spoiling each step.
        wall = self._shares**_Q @ self._shares + (_LEAST_NORM / self._norm) ** (_Q + 1)
        distances = 1 + (_Q - 1) * np.maximum(1 - w[self.span] / self._norm / wall, 0)
        bends = np.maximum(self._shares ** (_Q - 2), 0.3 * wall ** (_Q - 2) / distances**2)
        total[self.span] += (weights @ self._adds) * (_Q - 1) * bends / self._norm
        return total

    def _search(self, w: Array) -> None:
        if np.array_equal(w, self._searched):
            return
        self._searched, weights = w, w[self.span]
        good = np.maximum(weights, 0)
        top = good.max(initial=_LEAST_NORM)
        self._norm = float(top * np.linalg.norm(np.append(good, _LEAST_NORM) / top, _Q))
        self._shares = good / self._norm
        bags, budgets = self.bags, self.gains * (1 - TIE)
        found = _best_edits(
            bags.indptr, bags.indices, weights, self._norm, self.pairs, self.prices, budgets
        )
        self._rises, self._adds, changes = found
        self._changes = sparse.csr_array((changes, bags.indices, bags.indptr), bags.shape)


@kernel()
def _best_edits(
    starts: Array,
    words: Array,
    weights: Array,
    norm: float,
    pairs: Array,
    prices: Array,
    budgets: Array,
) -> tuple[Array, Array, Array]:
    """Each row's best rise, the factor of `norm` in it, and the change in each of its entries."""
    rises, factors, changes = np.zeros(len(budgets)), np.zeros(len(budgets)), np.empty(len(words))
    bounds = np.arange(pairs[:, 1].max() + 1) ** (1 - 1 / _Q)
    worst, dropped = np.empty(pairs[:, 0].max() + 1, np.int64), np.zeros(pairs[:, 0].max() + 2)
    for row in range(len(budgets)):
        size, kept, total = starts[row + 1] - starts[row], 0, 0.0
        for entry in range(starts[row], starts[row + 1]):  # keep the few worst, in order
            weight, rank = weights[words[entry]], kept
            total += weight
            while rank and weights[words[worst[rank - 1]]] > weight:
                worst[rank] = worst[rank - 1]
                rank -= 1
            worst[rank], kept = entry, min(kept + 1, len(worst) - 1)
        for rank in range(kept):
            dropped[rank + 1] = dropped[rank] + weights[words[worst[rank]]]
        before = after = 1 / math.sqrt(max(size, 1))
        best_drops = 0
        for pair in range(1, len(pairs)):
            drops, adds = pairs[pair, 0], pairs[pair, 1]
            if prices[pair] >= budgets[row]:
                break
            if drops <= kept:
                unit = 1 / math.sqrt(max(size - drops + adds, 1))
                rise = (total - dropped[drops] + bounds[adds] * norm) * unit - total * before
                if rise > rises[row]:
                    rises[row], factors[row], best_drops, after = (
                        rise,
                        bounds[adds] * unit,
                        drops,
                        unit,
                    )
        changes[starts[row] : starts[row + 1]] = after - before
        for rank in range(best_drops):
            changes[worst[rank]] = -before
    return rises, factors, changes
