"""Whether a column is a function of a few others, without a formula for it.

Stale cells and noise both make rows miss. Stale cells are few, and lie anywhere. Noise touches
every row, so it shows in each small residual, and in the rows nearest to a jump. The tests here
tell the two apart in that way, and not by the variance that is left.
"""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import bdtrc, expit

from gameproof.data.table import Array
from gameproof.threat.followers.rule import FEWEST_ROWS, mode, rounding_unit

# Misses, as a share of those of always guessing the commonest value.
_STALE, _MAYBE_STALE = 0.12, 0.25
# Residuals of a smooth fit, as shares of the rows. A correlation of 0.98 leaves about 0.08.
_CLOSE, _NEAR = 0.01, 0.03
_LARGE_GROUP = 10  # rows, among which neighbours are close
FEWEST_TELLING = 15  # rows beside those with the commonest value


class Evidence(NamedTuple):
    """The share of rows that fit a function. If it is not `sure`, noise could explain them too."""

    share: float
    sure: bool


def by_groups(target: Array, keys: Array, are_categories: bool) -> Evidence | None:
    """Whether rows that are equal in `keys`, of shape (rows, inputs), are equal in `target`."""
    groups = row_codes(keys)
    sizes = np.bincount(groups)
    repeated = sizes[groups] > 1
    # Among numbers, the few that repeat may be special ones, such as zero.
    if repeated.mean() <= 0.3 * (not are_categories):
        return None
    groups, cells = groups[repeated], row_codes(target[repeated, None])
    commonest = commonest_counts(cells, groups, len(sizes))
    # The first row of each group only sets its value.
    tested, misses = sizes[sizes > 1] - 1, (sizes - commonest)[sizes > 1]
    by_chance = tested.sum() * (1 - np.bincount(cells).max() / len(cells))
    if by_chance < FEWEST_TELLING or misses.sum() > _MAYBE_STALE * by_chance:
        return None
    rate = misses.sum() / tested.sum()
    if (bdtrc(misses - 1, tested, max(rate, 0.02)) * len(tested) < 1e-3).any():
        return None  # the misses gather in some groups
    return Evidence(1 - rate, misses.sum() <= _STALE * by_chance)


def commonest_counts(cells: Array, groups: Array, count: int) -> Array:
    """How many rows of each of `count` groups hold its commonest cell. Both are `row_codes`."""
    pairs, counts = np.unique(groups * len(cells) + cells, return_counts=True)
    commonest = np.zeros(count, int)
    np.maximum.at(commonest, pairs // len(cells), counts)
    return commonest


def by_order(target: Array, numbers: Array, groups: Array) -> Evidence | None:
    """Whether `target` only rises with `numbers` within each group, or only falls.

    A rank, a z-score or a flag for "above the median" within a region does. The rows come in
    random order, in which their steps show what chance would give.
    """
    # Rows that repeat, as one person's do, are no evidence.
    rows = first_rows(row_codes(np.column_stack([target, numbers, groups])))
    target, numbers, groups = target[rows], numbers[rows], row_codes(groups[rows, None])
    is_large = np.bincount(groups)[groups] >= _LARGE_GROUP

    def steps(keys: Array, *inner: Array) -> tuple[Array, Array, Array]:
        """From each row to the next of its key: the target's rise, the gap, and the later row."""
        order = np.lexsort((*inner, keys))
        is_step = np.diff(keys[order]) == 0
        first, second = order[:-1][is_step], order[1:][is_step]
        return target[second] - target[first], np.abs(numbers[second] - numbers[first]), second

    def wrong_share(rises: Array) -> float:
        return min(np.count_nonzero(rises > 0), np.count_nonzero(rises < 0)) / max(len(rises), 1)

    at_random, usual_gaps, _ = steps(groups)
    rises, gaps, later = steps(groups, numbers)
    if not len(rises):
        return None
    # Over a long step a strong correlation keeps the order too, and small groups have many.
    rises = rises[is_large[later] | (gaps <= 0.3 * np.median(usual_gaps))]
    wrong, by_chance = wrong_share(rises), wrong_share(at_random)
    if by_chance * len(rises) < FEWEST_TELLING or wrong > _MAYBE_STALE * by_chance:
        return None
    if wrong_share(steps(0 * groups, numbers)[0]) <= 2 * wrong + 3 / len(rises):
        return None  # the groups add nothing
    return Evidence(1 - wrong, wrong <= 1.25 * _STALE * by_chance)


def at_jumps(
    target: Array, predicted: Array, distances: Array, inputs: Array, fitted: int
) -> Evidence | None:
    """Whether a prediction of few values is as good next to its jumps as it is far from them.

    `fitted` counts the numbers that were fitted to these rows, each of which can hide a miss.
    """
    misses, telling = predicted != target, int((target != mode(target)).sum())
    if misses.mean() > 0.1 or misses.sum() > telling / 2 or telling < FEWEST_TELLING / 2:
        return None
    order, count = np.argsort(distances, kind="stable"), min(max(len(target) // 20, 20), telling)
    near, far = order[:count], order[max(count, len(order) // 2) :]
    expected = count * misses[far].mean() if len(far) else 0.0
    allowed = (
        expected + 2.5 * np.sqrt(expected) + count // 25 + fitted * (expected > 0 or fitted > 1)
    )
    # A cut is fitted to leave the very nearest rows clean, so the nearer half is tested too.
    in_far_half = misses[order[len(order) // 2 :]].sum()
    excess = misses.sum() - 2 * in_far_half - 3 * np.sqrt(in_far_half)
    if misses[near].sum() > 1.5 * allowed + 1 or excess > 0.03 * len(target):
        return None
    # Between a few distinct inputs no row is near a jump, so only the number of misses tells.
    is_coarse = row_codes(inputs[near]).max() < count / 4
    if is_coarse and misses.sum() > _MAYBE_STALE * telling:
        return None
    is_sharp = misses[near].sum() <= allowed and excess <= max(len(target) // 60 - 2 * fitted, 0)
    is_sharp &= misses.sum() + fitted <= 0.07 * len(target)
    # A boundary without a single miss needs fewer rows to be believed.
    fewest = max(FEWEST_TELLING, 12 * fitted) if misses.any() else max(FEWEST_ROWS, 4 * fitted)
    is_noisy = telling < fewest or (is_coarse and misses.sum() > _STALE * telling)
    return Evidence(1 - float(misses.mean()), bool(is_sharp and not is_noisy))


def by_boundary(target: Array, inputs: Array) -> Evidence | None:
    """Whether a flag says on which side of a plane a row lies.

    A logistic regression is refitted to ever fewer rows near its boundary, which stale cells far
    from it then cannot tilt.
    """
    design = np.column_stack([_centered(inputs), np.ones(len(inputs))])
    rows, weights = np.arange(min(len(target), 500)), np.zeros(design.shape[1])
    for share in (0.4, 0.2, 0.1, 0.05, 0.05):
        near, sides = design[rows], target[rows]
        for _ in range(5):
            chances = expit(near @ weights)
            curvature = (near.T * (chances * (1 - chances))) @ near + 1e-6 * np.eye(len(weights))
            step = np.linalg.solve(curvature, near.T @ (sides - chances))
            weights += step / max(1, np.linalg.norm(step) / (np.linalg.norm(weights) + 5))
        scores = design @ weights
        misses = (scores > 0) != target
        if misses.mean() > 0.12 or misses[rows].mean() > 0.25:
            return None
        rows = np.argsort(np.abs(scores))[: max(int(share * len(target)), 20 * len(weights))]
    return at_jumps(target, scores > 0, np.abs(scores), inputs, len(weights) - 1)


def by_neighbours(target: Array, inputs: Array, ranks: Array) -> Evidence | None:
    """Whether a robust quadratic fit to each row's neighbours (LOESS) gives the row itself."""
    distinct = first_rows(row_codes(inputs))
    terms = (inputs.shape[1] + 1) * (inputs.shape[1] + 2) // 2
    count = 3 * terms + 3
    if len(distinct) < 2 * count:
        return None
    target, inputs, ranks = target[distinct], evened(inputs[distinct]), ranks[distinct]
    is_positive, is_usual = target.min() > 0, target == mode(target)
    from scipy.spatial import KDTree

    tree, ordered = KDTree(ranks, balanced_tree=False), np.sort(target)
    least = max(0.55 * rounding_unit(target), 1e-3 * float(np.median(np.abs(ordered - target))))
    heights = np.log(target) if is_positive else target

    def shares(rows: Array) -> Array:
        """Of the rows that are close, and that are near."""
        neighbours = tree.query(ranks[rows], count + 1)[1][:, 1:]
        fitted = _local_fit(inputs[neighbours] - inputs[rows, None], heights[neighbours])
        residuals = np.abs(
            (np.exp(np.minimum(fitted, 700)) if is_positive else fitted) - target[rows]
        )
        places = np.linspace(0, 1, len(ordered))
        own = places[ordered.searchsorted(target[rows])]
        ends = np.interp(own + np.array([[-_CLOSE], [-_NEAR], [_CLOSE], [_NEAR]]), places, ordered)
        return np.asarray((residuals <= np.maximum((ends[2:] - ends[:2]) / 2, least)).mean(axis=1))

    telling = np.flatnonzero(~is_usual)
    if len(telling) < FEWEST_TELLING or shares(telling[:20])[1] < 0.7:
        return None
    close, near = shares(telling[:120])
    if is_usual.sum() >= FEWEST_TELLING:
        close, near = np.minimum([close, near], shares(np.flatnonzero(is_usual)[:30]) + 0.05)
    return Evidence(close, close >= 0.8) if near >= 0.85 else None


def evened(inputs: Array) -> Array:
    """Logarithms of the positive columns, in which products are sums and long tails are short."""
    is_positive = inputs.min(axis=0) > 0
    return np.where(is_positive, np.log(np.where(is_positive, inputs, 1)), inputs)


def _local_fit(offsets: Array, heights: Array) -> Array:
    """The height at offset 0, from `offsets` of shape (rows, neighbours, inputs)."""
    offsets = offsets / np.maximum(np.abs(offsets).max(axis=1, keepdims=True), 1e-300)
    linear = np.concatenate([np.ones_like(offsets[..., :1]), offsets], axis=2)
    first, second = np.array(list(combinations_with_replacement(range(linear.shape[2]), 2))).T
    design, ridge = linear[..., first] * linear[..., second], 1e-9 * np.eye(len(first))
    center = np.sort(heights)[:, [heights.shape[1] // 2]]
    heights = heights - center
    residuals = np.abs(heights)
    for _ in range(3):
        typical = np.sort(residuals)[:, [residuals.shape[1] // 2]] + 1e-300
        weights = (1 + np.minimum(residuals / (3 * typical), 1e9) ** 2) ** -2
        weighted = design.transpose(0, 2, 1) * weights[:, None]
        solution = np.linalg.solve(weighted @ design + ridge, weighted @ heights[..., None])
        residuals = np.abs(heights - (design @ solution)[..., 0])
    return np.asarray(solution[:, 0, 0] + center[:, 0])


def _centered(inputs: Array) -> Array:
    centered = inputs - inputs.mean(axis=0)
    return np.asarray(centered / np.maximum(np.abs(centered).mean(axis=0), 1e-300))


def first_rows(codes: Array) -> Array:
    """Where each code first occurs, in the order of the rows."""
    return np.sort(np.unique(codes, return_index=True)[1])


def row_codes(columns: Array) -> Array:
    """A small integer for each distinct row."""
    codes = np.zeros(len(columns), int)
    for column in columns.T:
        own = pd.factorize(column, use_na_sentinel=False)[0]
        codes = pd.factorize(codes * len(columns) + own)[0]
    return codes
