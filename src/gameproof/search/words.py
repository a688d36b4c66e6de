"""The moves open to free text: drop its worst words, and add the best that it lacks.

On a binary bag of unit length, a text with n words whose weights sum to S scores S/√n. For any
numbers of dropped and added words that choice is the best, so trying every pair is exact.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from gameproof._util.compiled import kernel
from gameproof._util.errors import InputError
from gameproof.data.table import Array
from gameproof.data.words import rewritten
from gameproof.search.attacks import Move
from gameproof.threat.costs.column import ColumnPrice
from gameproof.threat.costs.rules import TIE

_MOST_PAIRS = 2_000_000


class Options(NamedTuple):
    """Ways to reword, each better than all that cost its row no more. Rows are in order.

    `edits` holds, for each text column, the numbers of words dropped and added, and a variant that
    tells the column's actions which words those are.
    """

    places: Array
    prices: Array
    rises: Array
    edits: Array


@dataclass(frozen=True)
class WordActions:
    """One text column of some rows. `present` says which words of the vocabulary each holds.

    `savings` bounds what a row saves because one written word holds several of the vocabulary.
    `factors` multiplies each row's prices; infinity freezes its text.
    """

    column: Hashable
    price: ColumnPrice
    texts: pd.Series
    present: sparse.csr_array
    vocabulary: pd.Index
    weights: Array
    savings: Array | float = 0.0
    factors: Array | None = None

    def upper_bound(self) -> "WordActions":
        """Actions whose options no real edit beats. These are their own."""
        return self

    def options(self, rows: Array, budgets: Array) -> Options:
        present, factors = self.present[rows], self._factors(rows)
        with np.errstate(divide="ignore", invalid="ignore"):
            budgets = np.fmax(budgets / factors, 0)
        pairs, prices = self._pairs(present, budgets)
        found = self._front(present, pairs, prices, budgets * (1 - TIE))
        places, chosen, variants = found[:, [0, 1, 3]].T.astype(int)
        paid = prices[chosen] * np.where(chosen > 0, factors[places], 0)
        edits = np.column_stack([pairs[chosen], variants])
        return Options(places, paid, found[:, 2], edits[:, None])

    def move(self, rows: Array, edits: Array) -> Move:
        """The real text of each row after its edit."""
        changed = np.flatnonzero(edits[:, :2].any(axis=1))
        words, texts = self.vocabulary.to_numpy(), self.texts.iloc[rows[changed]].tolist()
        rows, edits = rows[changed], edits[changed]
        for place, (row, edit) in enumerate(zip(rows, edits, strict=True)):
            kept, added = self._words(row, *edit)
            dropped = {words[word]: uses for word, uses in kept.items()}
            texts[place] = rewritten(texts[place], dropped, words[added].tolist())
        paid = self.price.word_prices(edits[:, :2]) * self._factors(rows)
        return Move(self.column, changed, np.array(texts, object), paid)

    def _pairs(self, present: sparse.csr_array, budgets: Array) -> tuple[Array, Array]:
        return affordable_pairs(self.column, self.price, present, budgets)

    def _front(
        self, present: sparse.csr_array, pairs: Array, prices: Array, budgets: Array
    ) -> Array:
        """(row, pair, rise, variant) for each pair that beats all cheaper ones."""
        bags = (present.indptr, present.indices)
        found = _fronts(*bags, self.weights, self._ranking, pairs, prices, budgets)
        return np.column_stack([found, np.zeros(len(found))])

    def _words(self, row: int, drops: int, adds: int, variant: int) -> tuple[dict[int, int], Array]:
        """The dropped words with the uses that each keeps, and the added ones, by position."""
        own = self.present.indices[self.present.indptr[row] : self.present.indptr[row + 1]]
        dropped, best = own[np.argsort(self.weights[own])[:drops]], self._ranking[: adds + len(own)]
        added = best[~np.isin(best, own, assume_unique=True, kind="sort")][:adds]
        return dict.fromkeys(dropped, 0), added

    @cached_property
    def _ranking(self) -> Array:
        return np.argsort(-self.weights, kind="stable")

    def _factors(self, rows: Array) -> Array:
        return np.ones(len(rows)) if self.factors is None else self.factors[rows]


def affordable_pairs(
    column: Hashable,
    price: ColumnPrice,
    present: sparse.csr_array,
    budgets: Array,
    most_added: float | None = None,
) -> tuple[Array, Array]:
    """The numbers of dropped and added words that anybody can afford, by rising price.

    No more are added than the vocabulary has, or than `most_added` where words can be repeated.
    """
    budget = float(budgets.max(initial=0))
    limits = (
        (price.drop_word, np.diff(present.indptr).max(initial=0)),
        (price.add_word, present.shape[1] if most_added is None else most_added),
    )
    most = [
        0 if unit is None else int(min(budget / unit if unit else math.inf, words))
        for unit, words in limits
    ]
    if (most[0] + 1) * (most[1] + 1) > _MOST_PAIRS:
        raise InputError(
            f"The gain buys {most[0]:,} dropped or {most[1]:,} added words in column {column!r}; "
            f"their product is limited to {_MOST_PAIRS:,}. Raise the prices of words."
        )
    pairs = np.indices((most[0] + 1, most[1] + 1)).reshape(2, -1).T
    prices = price.word_prices(pairs)
    order = np.lexsort((pairs.sum(axis=1), prices))
    order = order[prices[order] <= budget]
    return pairs[order], prices[order]


def word_options(columns: list[WordActions], rows: Array, budgets: Array) -> Options:
    """For all text columns together. Each row's first option is to change nothing."""
    zeros = np.zeros(len(rows))
    joint = Options(np.arange(len(rows)), zeros, zeros, np.zeros((len(rows), 0, 3), int))
    for column in columns:
        more = column.options(rows[joint.places], budgets[joint.places] - joint.prices)
        places, prices, rises, edits = (field[more.places] for field in joint)
        joint = Options(
            places, prices + more.prices, rises + more.rises, np.hstack([edits, more.edits])
        )
        order = np.lexsort((-joint.rises, joint.prices, joint.places))
        rises = pd.Series(joint.rises[order]).groupby(joint.places[order])
        kept = order[
            ~(joint.rises[order] <= rises.cummax().groupby(joint.places[order]).shift().to_numpy())
        ]
        joint = Options._make(field[kept] for field in joint)
    return joint


@kernel()
def _fronts(
    starts: Array,
    words: Array,
    weights: Array,
    ranking: Array,
    pairs: Array,
    prices: Array,
    budgets: Array,
) -> Array:
    """(row, pair, rise) for each pair that beats all cheaper ones, the empty pair included."""
    found, count = np.empty((2 * len(budgets) + 1, 3)), 0
    holder = np.full(len(weights), -1)
    added = np.zeros(pairs[:, 1].max() + 1)
    for row in range(len(budgets)):
        own = words[starts[row] : starts[row + 1]]
        holder[own] = row
        dropped = np.cumsum(np.append(0.0, np.sort(weights[own])))
        most_added = 0
        for word in ranking:
            if most_added + 1 == len(added):
                break
            if holder[word] != row:
                added[most_added + 1] = added[most_added] + weights[word]
                most_added += 1
        now, best = dropped[-1] / math.sqrt(max(len(own), 1)), -math.inf
        for pair in range(len(pairs)):
            drops, adds = pairs[pair, 0], pairs[pair, 1]
            if pair and prices[pair] >= budgets[row]:
                break
            if drops > len(own) or adds > most_added:
                continue
            total = dropped[-1] - dropped[drops] + added[adds]
            rise = total / math.sqrt(max(len(own) - drops + adds, 1)) - now
            if rise > best:
                if count == len(found):
                    found = np.concatenate((found, found))
                found[count, 0], found[count, 1], found[count, 2], best = row, pair, rise, rise
                count += 1
    return found[:count]
