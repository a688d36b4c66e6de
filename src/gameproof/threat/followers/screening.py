"""Quick passes over all columns at once, which say where a closer look is worth it."""

from collections.abc import Iterator
from itertools import chain
from typing import TypeAlias

import numpy as np
from scipy.special import ndtri, rel_entr

from gameproof._util.threads import map_blocks
from gameproof.data.table import Array

Selection: TypeAlias = tuple[int, list[int], Array]

_BLOCK = 64  # columns
_MOST_COMPARISONS = 10**9
_MOST_INPUTS = 64


def roughness(levels: Array, steps: Array, is_key: Array) -> Array:
    """How often each column jumps between neighbouring rows, when they are sorted by each other.

    `levels` holds ranks as small integers, with a column per feature. A jump is a change of more
    than the feature's entry in `steps`. A feature that `is_key` has no order, so only equal rows
    are neighbours. Entry [x, y] of the result is relative to chance: near 0 if y is a function of
    x, and near 1 if they are independent. This is Chatterjee's coefficient, made robust.
    """
    width = levels.shape[1]
    result = np.ones((width, width), np.float32)
    few = levels[: max(256, _MOST_COMPARISONS // width**2)]
    chance = (np.abs(levels[1:] - levels[:-1]) > steps).mean(axis=0)

    def measure(column: int) -> None:
        rows = levels if is_key[column] else few
        ordered = rows[np.argsort(rows[:, column], kind="stable")]
        changes = np.abs(ordered[1:] - ordered[:-1])
        if is_key[column]:
            changes = changes[changes[:, column] == 0]
        if len(changes):
            jumps = (changes > steps).sum(axis=0, dtype=np.int16)
            result[column] = jumps / np.maximum(len(changes) * chance, 1e-9)

    map_blocks(lambda block: list(map(measure, range(width)[block])), width, _BLOCK)
    np.fill_diagonal(result, 1)
    return result


def bunched(is_unusual: Array, ranks: Array) -> Array:
    """Whether each column has unusual rows that crowd together in some column of `ranks`.

    A threshold, bucket or copy of that column has, and so has a sum or an "or" that includes it.
    """
    rows, width = ranks.shape
    levels = np.ascontiguousarray(np.rint(2 * rows * ranks), np.int16)
    counts = np.array([np.bincount(each, minlength=2 * rows + 1) for each in levels.T], int)
    counts = counts.reshape(width, 2 * rows + 1)
    through, each = counts.cumsum(axis=1), np.arange(width)
    result = np.zeros(is_unusual.shape[1], bool)
    for column in np.flatnonzero(is_unusual.sum(axis=0) > 3):
        own = np.sort(levels[is_unusual[:, column]], axis=0)
        count, ends = len(own), through[each, own]
        starts = ends - counts[each, own]
        for size in {count, *range(4, count, max(count // 6, 1))}:
            # The least share of rows that lie among `size` unusual ones. Two only mark the ends.
            expected = (ends[size - 1 :] - starts[: count - size + 1]).min(initial=rows) / rows
            if expected < (seen := (size - 2) / count):
                chernoff = count * (rel_entr(seen, expected) + rel_entr(1 - seen, 1 - expected))
                result[column] |= chernoff > 7
    return result


def rare_ties(own: Array, others: Array) -> Array:
    """How well each column tells when a rare one is unusual, or its value then; 0 if by chance.

    `own` and `others` hold normal scores in its unusual rows. Over all rows, each of the `others`
    has a mean of 0 and a variance of 1.
    """
    own = own - own.mean()
    when = np.abs(others.mean(axis=0)) * np.sqrt(len(others))
    what = np.abs(own @ others) / (np.linalg.norm(own) + 1e-9)
    z = np.maximum(when, what)
    return np.where(z > np.sqrt(2 * np.log(len(z))) + 1.5, z, 0)


def strongest_first(strengths: Array) -> Array:
    """The places of those above 0."""
    return np.argsort(-strengths, kind="stable")[: np.count_nonzero(strengths)]


def changes_within(values: Array, groups: Array) -> Array:
    """The differences from each row to the next of its group."""
    order = np.argsort(groups, kind="stable")
    return np.asarray(np.diff(values[order], axis=0)[np.diff(groups[order]) == 0])


def closest_in_groups(ranks: Array, sources: Array, groups: Array) -> list[tuple[int, int]]:
    """Each column that clearly goes with one of `sources` within groups, and the closest such."""
    changes = changes_within(ranks, groups)
    changes /= np.maximum(np.linalg.norm(changes, axis=0), 1e-300)
    closeness = np.abs(changes.T @ changes[:, sources])
    closeness[sources, np.arange(len(sources))] = 0
    targets = np.flatnonzero(closeness.max(axis=1) > 0.15)
    return list(
        zip(targets.tolist(), sources[closeness[targets].argmax(axis=1)].tolist(), strict=True)
    )


def normal_scores(ranks: Array) -> Array:
    return np.asarray(ndtri(np.clip(ranks, 0.001, 0.999)))


def standardized(values: Array) -> Array:
    """Columns of mean 0 and length 1, with 0 for an empty cell.

    Rows with a far outlier are scaled down, which keeps every linear relation between the columns.
    """
    filled = ~np.isnan(values)
    counts = np.maximum(filled.sum(axis=0), 1)
    centered = np.where(filled, values - np.nansum(values, axis=0) / counts, 0)
    centered /= np.maximum(np.abs(centered).sum(axis=0) / counts, 1e-300)
    weights = 1 / np.maximum(np.abs(centered).max(axis=1, keepdims=True) / 6, 1)
    centered -= (weights**2 * centered).sum(axis=0) / np.maximum((weights**2 * filled).sum(0), 1e-9)
    centered *= weights * filled
    return np.asarray(centered / np.maximum(np.linalg.norm(centered, axis=0), 1e-300))


def forward_selection(scores: Array, is_input: Array) -> list[Selection]:
    """For each column, those that predict it best in a linear regression, added one at a time.

    `scores` are `standardized`, and `is_input[y, x]` says whether x may predict y. Each entry has
    the column, its predictors, and the share of its variance that is left after each of them.
    """
    rows, width = scores.shape
    correlations = scores.T @ scores
    least_ratio = 2 * np.log(width) + 8  # an F ratio that chance reaches for few of the columns

    def select(block: slice) -> Iterator[Selection]:
        targets = np.arange(block.start, block.stop)
        # What is left of each target's covariances, and of each column's variance.
        covariances, left = correlations[block].copy(), np.ones((len(targets), 1))
        variances = is_input[block] * correlations.diagonal()
        basis, chosen = np.empty((len(targets), 0, width)), np.empty((len(targets), 0), int)
        for step in range(min(_MOST_INPUTS, rows // 3) + 1):
            gains = covariances**2 / np.where(variances > 1e-9, variances, np.inf)
            picks, gain = gains.argmax(axis=1), gains.max(axis=1)
            # On few rows even a true input is not significant before the others are in.
            matters = (gain * rows > least_ratio * (left[:, -1] - gain)) | (step < 3 and rows < 100)
            goes_on = matters & (gain > 1e-12) & (step < min(_MOST_INPUTS, rows // 3))
            for place in np.flatnonzero(~goes_on) if step else ():
                yield int(targets[place]), chosen[place].tolist(), left[place, 1:]
            if not goes_on.any():
                break
            state = (targets, covariances, left, variances, basis, chosen, picks, gain)
            if not goes_on.all():
                state = tuple(each[goes_on] for each in state)
            targets, covariances, left, variances, basis, chosen, picks, gain = state
            each = np.arange(len(targets))
            length = np.sqrt(variances[each, picks])[:, None]
            new = (correlations[picks] - (basis[each, :, picks][:, None] @ basis)[:, 0]) / length
            covariances -= new * (covariances[each, picks][:, None] / length)
            variances -= new**2
            basis = np.concatenate([basis, new[:, None]], axis=1)
            chosen = np.column_stack([chosen, picks])
            left = np.column_stack([left, left[:, -1] - gain])

    return list(chain.from_iterable(map_blocks(lambda block: list(select(block)), width, _BLOCK)))


def exclusive_groups(flags: Array, prefixes: Array) -> list[list[int]]:
    """Sets of 0/1 columns that are all but never 1 together, though by chance they often would be.

    Columns with the same entry in `prefixes` are judged together, which shows the rare ones too.
    """
    counts, together = flags.sum(axis=0), flags.T @ flags
    expected = np.outer(counts, counts) / len(flags)
    is_rare = together <= 0.12 * expected  # what a twentieth of stale cells would give
    is_pair = is_rare & (expected - together >= 10 + 2 * np.log(len(counts) + 1))
    for prefix in np.unique(prefixes[prefixes >= 0]):
        alike = np.outer(prefixes == prefix, prefixes == prefix) & ~np.eye(len(counts), dtype=bool)
        chance = expected[alike].sum() / 2
        is_pair |= alike & (chance >= 5 and together[alike].sum() / 2 <= 0.12 * chance)
    groups, waiting = [], np.ones(len(counts), bool)
    order = np.argsort(-counts, kind="stable")
    for first in order[is_pair.any(axis=1)[order]].tolist():
        if not waiting[first]:
            continue
        group, met, chance = [first], together[first].copy(), expected[first].copy()
        is_open = together[first] <= 0.12 * expected[first] + 1
        for other in order[is_open[order]].tolist():
            is_apart = met[other] <= 0.12 * chance[other] and chance[other] - met[other] >= 10
            if other != first and is_open[other] and (is_apart or is_pair[other, group].any()):
                group.append(other)
                met, chance = met + together[other], chance + expected[other]
                is_open &= together[other] <= 0.12 * expected[other] + 1
        waiting[group] = False
        groups.append(sorted(group))
    return [group for group in groups if len(group) > 1]
