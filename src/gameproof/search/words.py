"""The moves open to free text: drop its worst words, and add the best that it lacks.

On a binary bag of unit length, a text with n words whose weights sum to S scores S/√n. For any
numbers of dropped and added words that choice is the best, so trying every pair is exact.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass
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

    `edits` holds the numbers of words dropped and added, for each text column.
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

    def options(self, rows: Array, budgets: Array) -> Options:
        present, factors = self.present[rows], self._factors(rows)
        with np.errstate(divide="ignore", invalid="ignore"):
            budgets = np.fmax(budgets / factors, 0)
        pairs, prices = affordable_pairs(self.column, self.price, present, budgets)
        ranking = np.argsort(-self.weights, kind="stable")
        budgets = budgets * (1 - TIE)
        found = _fronts(
            present.indptr, present.indices, self.weights, ranking, pairs, prices, budgets
        )
        places, chosen = found[:, :2].T.astype(int)
        paid = prices[chosen] * np.where(chosen > 0, factors[places], 0)
        return Options(places, paid, found[:, 2], pairs[chosen][:, None])

    def move(self, rows: Array, edits: Array) -> Move:
        """The real text of each row after its edit."""
        ranking, changed = (
            np.argsort(-self.weights, kind="stable"),
            np.flatnonzero(edits.any(axis=1)),
        )
        words, texts = self.vocabulary.to_numpy(), self.texts.iloc[rows[changed]].tolist()
        for place, (row, (drops, adds)) in enumerate(
            zip(rows[changed], edits[changed], strict=True)
        ):
            own = self.present.indices[self.present.indptr[row] : self.present.indptr[row + 1]]
            dropped = own[np.argsort(self.weights[own])[:drops]]
            best = ranking[: adds + len(own)]
            added = best[~np.isin(best, own, assume_unique=True, kind="sort")][:adds]
            texts[place] = rewritten(texts[place], set(words[dropped]), words[added].tolist())
        paid = self.price.word_prices(edits[changed]) * self._factors(rows[changed])
        return Move(self.column, changed, np.array(texts, object), paid)

    def _factors(self, rows: Array) -> Array:
        return np.ones(len(rows)) if self.factors is None else self.factors[rows]


def affordable_pairs(
    column: Hashable, price: ColumnPrice, present: sparse.csr_array, budgets: Array
) -> tuple[Array, Array]:
    """The numbers of dropped and added words that anybody can afford, by rising price."""
    budget = float(budgets.max(initial=0))
    limits = (
        (price.drop_word, np.diff(present.indptr).max(initial=0)),
        (price.add_word, present.shape[1]),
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
    joint = Options(np.arange(len(rows)), zeros, zeros, np.zeros((len(rows), 0, 2), int))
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
