"""The best threshold on a line, by one sweep over sorted values."""

import math

import numpy as np

from gameproof._util.compiled import kernel
from gameproof._util.threads import map_threads
from gameproof.data.dataset import Dataset
from gameproof.data.table import Array


def best_cutoff(levels: Array, data: Dataset, slack: float = 0.0) -> tuple[float, float, float]:
    """The range of thresholds with the highest accuracy, as (low, high, gain over accepting all).

    A deserving row is accepted when the threshold is at most its level. A cheater is stopped when
    the threshold plus `slack` is at least its level. `high` is the lowest deserving level that
    stays accepted, and `low` the highest stopped cheater's; either is infinite if there is none.
    """
    relative, units = data.relative_weights, np.divide(data.shares, data.staked)

    def ordered(side: int) -> tuple[Array, Array]:
        members = data.deserving if side else ~data.deserving
        unit = units[side]
        if relative is None:
            values = _members(levels, members)
            values.sort()
            return values, np.broadcast_to(unit, len(values))
        members = members & (relative > 0)
        values, weights = _members(levels, members), _members(relative, members)
        order, values = quick_sorted(values)
        return values, np.broadcast_to(weights[order] * unit, len(values))

    cheaters, deserving = map_threads(ordered, [0, 1])
    return _sweep(*cheaters, *deserving, slack)


def between(low: float, high: float) -> float:
    """The threshold to publish: midway, or infinite to reject or accept everybody."""
    return high if high == math.inf else min((low + high) / 2, high)


def quick_sorted(values: Array) -> tuple[Array, Array]:
    """A stable order and its values. `sort` beats `argsort`, so rows ride in the low bits."""
    mask = (1 << len(values).bit_length()) - 1
    packed = (np.clip(values, -1e300, 1e300) + 0.0).view(np.int64)
    packed &= ~mask
    flips = (packed >> 63) & mask  # among negative numbers, larger low bits sort first
    packed |= np.arange(len(values)) ^ flips
    packed.view(np.float64).sort()
    packed ^= packed >> 63
    packed &= mask
    nearly = values[packed]
    finish = nearly.argsort(kind="stable")  # quick, as only near ties are out of order
    return packed[finish], nearly[finish]


@kernel()
def _members(values: Array, members: Array) -> Array:
    """`values[members]` without a branch, which a random mask would mispredict half the time."""
    kept = np.empty(members.sum() + 1)
    count = 0
    for row in range(len(values)):
        kept[count] = values[row]
        count += members[row]
    return kept[:count]


@kernel()
def _sweep(
    cheaters: Array,
    cheater_weights: Array,
    deserving: Array,
    deserving_weights: Array,
    slack: float,
) -> tuple[float, float, float]:
    # Gains are counted from accepting everybody. Rounding must not choose among equal thresholds.
    best, low, high = 0.0, -math.inf, deserving[0]
    gain, stopped = 0.0, 0
    for rejected in range(len(deserving) + 1):
        threshold = deserving[rejected] if rejected < len(deserving) else math.inf
        while stopped < len(cheaters) and cheaters[stopped] <= threshold + slack:
            gain += cheater_weights[stopped]
            stopped += 1
        if gain > best + 1e-13:
            best, low, high = gain, cheaters[stopped - 1], threshold
        if rejected < len(deserving):
            gain -= deserving_weights[rejected]
    return low, high, best
