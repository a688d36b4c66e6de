"""Figures as sums over the per-row result, which add up over partitions and folds."""

import math
from typing import TypeAlias

import numpy as np

from gameproof.data.dataset import Dataset
from gameproof.data.table import Array
from gameproof.search.per_row import PerRow
from gameproof.threat.threat import Scenario

_Z = 1.959963984540054  # two-sided 95% point of the normal distribution

# By name, a sum of shape (2,): over the cheaters, and over the deserving. They merge with `added`.
Sums: TypeAlias = dict[str, Array]


def sums_of(rows: PerRow, data: Dataset) -> Sums:
    """All that the figures are made of, for the per-row result of `data`."""
    values = {
        "everybody": np.ones(data.size, bool),
        "accepted": rows.accepted,
        "gets_in": rows.gets_in,
        "may_get_in": rows.may_get_in,
    }
    return {name: by_class(each, data) for name, each in values.items()} | {"squares": data.squares}


def by_class(values: Array, data: Dataset) -> Array:
    """The sum of `values`, of shape (n_rows,), in each class, under the sample weights."""
    if data.sample_weight is None and values.dtype == bool:  # counting is much quicker
        deserving = np.count_nonzero(values & data.deserving)
        return np.array([np.count_nonzero(values) - deserving, deserving], float)
    weighted = values if data.sample_weight is None else values * data.sample_weight
    return np.bincount(data.deserving, weighted, minlength=2)


def right_decisions(sums: Sums, who: Scenario) -> tuple[Array, Array, Array]:
    """The shares of cheaters stopped and of the deserving accepted, each pair of shape (2,).

    The three pairs are: at worst, under the attacks found, and at best.
    """
    games = [who != "nobody", who == "everyone"]
    found, most = (
        np.where(games, sums[name], sums["accepted"]) / sums["everybody"]
        for name in ("gets_in", "may_get_in")
    )
    pairs = [[1 - most[0], found[1]], [1 - found[0], found[1]], [1 - found[0], most[1]]]
    return tuple(np.array(pairs))


def interval(right: Array, sums: Sums, shares: Array, is_balanced: bool) -> tuple[float, float]:
    """A 95% interval of accuracy, from a Wilson interval for each class's rate of right decisions.

    One interval over all rows would be too narrow when one class is rare.
    """
    sizes = sums["everybody"] ** 2 / sums["squares"]
    pad = _Z**2 / sizes
    center = (right + pad / 2) / (1 + pad)
    half = np.sqrt(pad * right * (1 - right) + pad**2 / 4) / (1 + pad)
    mix = 0.0
    if not is_balanced:  # the classes' shares are estimates too
        mix = _Z * (right[0] - right[1]) * shares.prod() * math.sqrt((1 / sizes).sum())
    below = math.hypot(*shares * (right - center + half), mix)
    above = math.hypot(*shares * (center + half - right), mix)
    accuracy = float(shares @ right)
    return max(accuracy - below, 0.0), min(accuracy + above, 1.0)
