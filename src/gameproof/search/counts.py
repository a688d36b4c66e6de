"""The moves open to a text that a linear model reads as weighted counts of words, as in TF-IDF.

The score is a sum N over the words, or at unit length N/√Q, where Q is a sum of squares. For a
multiplier λ, the edit that makes N − λQ greatest is found word by word. That edit is a real attack,
and its value h limits all others to N ≤ h + λQ. A grid of multipliers fences in every edit, and the
highest score along the fence is the upper bound. Where that is positive it lies at a corner, which
is nearly always one of the attacks. Without unit length, λ = 0 alone is exact.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import sparse

from gameproof._util.compiled import inner, kernel
from gameproof._util.errors import NotExact
from gameproof._util.threads import map_blocks
from gameproof.data.table import Array
from gameproof.search.words import WordActions, affordable_pairs

_GRID = np.geomspace(1e-5, 2, 64)  # of multipliers, relative to the largest weight
_MOST_ADDED, _MOST_PAIRS = 1000, 20_000
_TOTAL, _SQUARE, _WORD, _USES = range(4)  # the fields of a step of an edit
_Reading: TypeAlias = tuple[Array, Array, bool]  # the weights, the squares, and if it is binary


@dataclass(frozen=True, kw_only=True)
class CountActions(WordActions):
    """`present` holds each row's uses of each word, which are at most 1 if it `is_binary`.

    A word with c uses adds c times its weight to N, and c² times its entry in `squares` to Q.
    Those are None if the text is not scaled to unit length. An edit's variant is its multiplier.
    """

    squares: Array | None
    is_binary: bool
    is_bound: bool = False  # its rises are upper bounds, which its moves need not reach
    _shortlists: dict[int, Array] = field(default_factory=dict)

    def upper_bound(self) -> WordActions:
        return self if self.squares is None else replace(self, is_bound=True)

    def _pairs(self, present: sparse.csr_array, budgets: Array) -> tuple[Array, Array]:
        most = len(self.weights) if self.is_binary else math.inf
        if self.price.add_word is not None:
            unit = self.price.add_word
            most = min(most, budgets.max(initial=0) / unit if unit else math.inf)
            if most > _MOST_ADDED:
                raise NotExact(f"the gain buys over {_MOST_ADDED:,} words in {self.column!r}")
        pairs, prices = affordable_pairs(self.column, self.price, present, budgets, most)
        if len(pairs) > _MOST_PAIRS:
            raise NotExact(f"the gain buys too many dropped and added words in {self.column!r}")
        return pairs, prices

    def _front(
        self, present: sparse.csr_array, pairs: Array, prices: Array, budgets: Array
    ) -> Array:
        shortlists = self._shortlist(int(pairs[:, 1].max()))
        fixed = (self._multipliers, shortlists, self._pile, self._reading)

        def front(block: slice) -> Array:
            rows = present[block]
            bags = (rows.indptr.astype(int), rows.indices.astype(int), rows.data.astype(float))
            found = _fronts(bags, *fixed, pairs.copy(), prices, budgets[block], self.is_bound)
            return np.asarray(found + np.array([block.start, 0, 0, 0]))

        return np.concatenate([np.zeros((0, 4)), *map_blocks(front, len(budgets), 64)])

    def _words(self, row: int, drops: int, adds: int, variant: int) -> tuple[dict[int, int], Array]:
        span = slice(*self.present.indptr[row : row + 2])
        own, uses = self.present.indices[span].astype(int), self.present.data[span].astype(float)
        held = np.zeros(len(self.weights), bool)
        held[own] = True
        multiplier = self._multipliers[variant]
        piles = multiplier < 0 and not self.is_binary
        offered = self._pile if piles else self._shortlist(int(adds))[variant]
        dropped, added = np.zeros((drops + 1, 4)), np.zeros((adds + 1, 4))
        _steps(own, uses, held, offered, multiplier, self._reading, dropped, added)
        words = added[1:, _WORD].astype(int)
        words = words[-1:].repeat(adds) if piles else words
        kept = {int(word): int(left) for word, left in dropped[1:, _WORD:] if word >= 0}
        return kept, words[words >= 0]

    @cached_property
    def _reading(self) -> _Reading:
        squares = np.zeros(len(self.weights)) if self.squares is None else self.squares
        return self.weights, squares, self.is_binary

    @cached_property
    def _multipliers(self) -> Array:
        if self.squares is None:
            return np.zeros(1)
        grid = _GRID * (np.abs(self.weights / self.squares).max() or 1)
        return np.concatenate([-grid[::-1], [0], grid])

    @cached_property
    def _pile(self) -> Array:
        """The words that no other beats in both weight and square."""
        weights, squares, _ = self._reading
        order = np.lexsort((-squares, -weights))
        highest = np.maximum.accumulate(squares[order])
        return np.asarray(order[np.append(True, highest[1:] > highest[:-1])])

    @cached_property
    def _longest(self) -> int:
        return int(np.diff(self.present.indptr).max(initial=1))

    def _shortlist(self, adds: int) -> Array:
        """For each multiplier, the best words to add, in order. Every row lacks `adds` of them."""
        weights, squares, _ = self._reading
        size = min(adds + self._longest, len(weights))

        def best(losses: Array) -> Array:
            words = np.argpartition(losses, size - 1)[:size]
            return np.asarray(words[np.lexsort((words, losses[words]))])

        if size > max(self._shortlists, default=0):
            lists = [best(multiplier * squares - weights) for multiplier in self._multipliers]
            self._shortlists[size] = np.array(lists)
        return self._shortlists[max(self._shortlists)]


@kernel()
def _steps(
    own: Array,
    uses: Array,
    held: Array,
    offered: Array,
    multiplier: float,
    reading: _Reading,
    dropped: Array,
    added: Array,
) -> None:
    """`_best_steps`, for callers outside a kernel."""
    scratch = np.empty((3, len(own) + len(added) + len(offered)))
    _best_steps(own, uses, held, offered, multiplier, reading, dropped, added, scratch)


@inner
def _best_steps(
    own: Array,
    uses: Array,
    held: Array,
    offered: Array,
    multiplier: float,
    reading: _Reading,
    dropped: Array,
    added: Array,
    scratch: Array,
) -> None:
    """Line k of `dropped` and `added` gets the changes in N and Q from the best k such steps.

    It also gets the word of the last step, or −1 if none helps, and for a drop the uses it keeps.
    Under a negative multiplier a count's worth is convex, so all added uses go to that one word.
    """
    weights, squares, is_binary = reading
    words, counts, gains = scratch[0], scratch[1], scratch[2]
    for place in range(len(own)):
        weight, curve, now = weights[own[place]], multiplier * squares[own[place]], uses[place]
        left = min(max(np.rint(weight / (2 * curve)), 0.0), now) if curve > 0 else 0.0
        counts[place], gains[place] = left, (left - now) * (weight - curve * (left + now))
    for step in range(1, len(dropped)):
        best = _highest(gains, len(own))
        _take(dropped, step, step - 1, -1, 0.0, 0.0, weights, squares)
        if best >= 0:
            _take(dropped, step, step - 1, own[best], uses[best], counts[best], weights, squares)
            gains[best] = 0.0
    piles, size = multiplier < 0 and not is_binary, 0
    for place in range(0 if is_binary else len(own)):
        words[size], counts[size], size = own[place], uses[place], size + 1
    enough = size + (len(offered) if piles else len(added) - 1)
    for word in offered:
        if size == enough:
            break
        if not held[word]:
            words[size], counts[size], size = word, 0.0, size + 1
    for step in range(1, len(added)):
        more, start = (step, 0) if piles else (1, step - 1)
        for place in range(size):
            word, now = int(words[place]), counts[place]
            worth = more * (weights[word] - multiplier * squares[word] * (2 * now + more))
            gains[place] = 0.0 if is_binary and now else worth
        best = _highest(gains, size)
        _take(added, step, start, -1, 0.0, 0.0, weights, squares)
        if best >= 0:
            now = counts[best]
            _take(added, step, start, int(words[best]), now, now + more, weights, squares)
            counts[best] += not piles


@inner
def _highest(gains: Array, size: int) -> int:
    """The place of the highest among the first `size`, or −1 if none is positive."""
    best, highest = -1, 0.0
    for place in range(size):
        if gains[place] > highest:
            best, highest = place, gains[place]
    return best


@inner
def _take(
    steps: Array,
    step: int,
    start: int,
    word: int,
    old: float,
    new: float,
    weights: Array,
    squares: Array,
) -> None:
    """Make line `step` the line `start` with a change in the uses of one word."""
    steps[step, _TOTAL] = steps[start, _TOTAL] + weights[word] * (new - old)
    steps[step, _SQUARE] = steps[start, _SQUARE] + squares[word] * (new * new - old * old)
    steps[step, _WORD], steps[step, _USES] = word, new


@inner
def _score(total: float, square: float, least: float) -> float:
    """`least` is the Q of the shortest text with a word, or 0 where length does not count."""
    if not least:
        return total
    return total / math.sqrt(square) if square > least / 2 else 0.0


@inner
def _fence_top(heights: Array, multipliers: Array, least: float) -> float:
    """The highest N/√Q with Q from `least` on, if N ≤ height + multiplier × Q for each pair."""
    top, right = -math.inf, 1e100
    for line in range(len(heights)):
        height, slope, left = heights[line], multipliers[line], least
        if line + 1 < len(heights):  # where the next line takes over
            left = max((height - heights[line + 1]) / (multipliers[line + 1] - slope), least)
        peak = min(max(height / slope, left), right) if height < 0 and slope < 0 else left
        for square in (left, peak, right):
            top = max(top, (height + slope * square) / math.sqrt(square))
        right = left
        if left == least:
            break
    return top


@kernel()
def _fronts(
    bags: tuple[Array, Array, Array],
    multipliers: Array,
    shortlists: Array,
    pile: Array,
    reading: _Reading,
    pairs: Array,
    prices: Array,
    budgets: Array,
    bound: bool,
) -> Array:
    """(row, pair, rise, multiplier's place) for each pair that beats all cheaper ones.

    The rise is that of the best edit found, or with `bound` one that no edit exceeds.
    """
    (starts, words, all_uses), (weights, squares, is_binary) = bags, reading
    found, count, lines = np.empty((len(budgets) * len(pairs), 4)), 0, len(multipliers)
    most_dropped = most_added = 0
    for pair in range(len(pairs)):
        most_dropped, most_added = (
            max(most_dropped, pairs[pair, 0]),
            max(most_added, pairs[pair, 1]),
        )
    dropped, added = np.zeros((lines, most_dropped + 1, 4)), np.zeros((lines, most_added + 1, 4))
    scratch = np.empty((3, len(words) + most_added + len(pile)))
    held, heights, least = np.zeros(len(weights), np.bool_), np.empty(lines), squares.min()
    for row in range(len(budgets)):
        own, uses = words[starts[row] : starts[row + 1]], all_uses[starts[row] : starts[row + 1]]
        total = square = 0.0
        for place, word in enumerate(own):
            held[word] = True
            total += weights[word] * uses[place]
            square += squares[word] * uses[place] ** 2
        for line, multiplier in enumerate(multipliers):
            offered = pile if multiplier < 0 and not is_binary else shortlists[line]
            _best_steps(
                own, uses, held, offered, multiplier, reading, dropped[line], added[line], scratch
            )
        for word in own:
            held[word] = False
        now, best = _score(total, square, least), -math.inf
        for pair in range(len(pairs)):
            if pair and prices[pair] >= budgets[row]:
                break
            drops, adds, top, chosen = pairs[pair, 0], pairs[pair, 1], -math.inf, 0
            for line in range(lines):
                new_total = total + dropped[line, drops, _TOTAL] + added[line, adds, _TOTAL]
                new_square = square + dropped[line, drops, _SQUARE] + added[line, adds, _SQUARE]
                heights[line] = new_total - multipliers[line] * new_square
                score = _score(new_total, new_square, least)
                if score > top:
                    # Dropping a word and piling onto its old uses as well is no real edit.
                    is_real = True
                    for step in range(1, drops + 1 if adds else 0):
                        word = dropped[line, step, _WORD]
                        is_real &= word < 0 or word != added[line, adds, _WORD]
                    if is_real:
                        top, chosen = score, line
            if bound and least and pair:
                top = max(top, _fence_top(heights, multipliers, least))
                top = max(top, 0.0) if drops >= len(own) else top  # a text without words
            rise = top - now
            if rise > best:
                found[count, 0], found[count, 1], found[count, 2] = row, pair, rise
                found[count, 3], best, count = chosen, rise, count + 1
    return found[:count]
