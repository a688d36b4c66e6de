"""Figures as sums over the per-row result, which add up over partitions and folds."""

import math
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from gameproof.data.dataset import Dataset
from gameproof.data.table import Array
from gameproof.search.per_row import PerRow
from gameproof.threat.threat import Scenario

Z = 1.959963984540054  # two-sided 95% point of the normal distribution

# By name, a sum of shape (2,): over the cheaters, and over the deserving. They merge with `added`.
Sums: TypeAlias = dict[str, Array]


def outcomes(rows: PerRow) -> dict[str, Array]:
    """What befalls each row, as masks of shape (n_rows,)."""
    nobody, checked = np.zeros(len(rows.accepted), bool), rows.checked
    return {
        "everybody": ~nobody,
        "accepted": rows.accepted,
        "gets_in": rows.gets_in,
        "may_get_in": rows.may_get_in,
        "checked": nobody if checked is None else checked.honest,
        "checked_gaming": nobody if checked is None else checked.gaming,
    }


def sums_of(values: Mapping[str, Array], deserving: Array, weights: Array | None) -> Sums:
    """The weighted sums of `values` in each class, and the weights' "squares". All (n_rows,)."""
    values = {**values, "squares": np.ones(len(deserving), bool) if weights is None else weights}
    return {name: by_class(each, deserving, weights) for name, each in values.items()}


def people_and_stakes(values: Mapping[str, Array], data: Dataset) -> tuple[Sums, Sums]:
    """The sums behind shares of people, and those behind accuracy, in which rows count by money."""
    people = sums_of(values, data.deserving, data.sample_weight)
    if data.row_stakes is None:
        return people, people
    return people, sums_of(values, data.deserving, data.relative_weights)


def by_class(values: Array, deserving: Array, weights: Array | None) -> Array:
    """Shape (2,): the weighted sum of `values` over the cheaters, and over the deserving."""
    if weights is None and values.dtype == bool:  # counting is much quicker
        count = np.count_nonzero(values & deserving)
        return np.array([np.count_nonzero(values) - count, count], float)
    return np.bincount(deserving, values if weights is None else values * weights, minlength=2)


def in_scenario(who: Scenario, honest: Array, gaming: Array) -> Array:
    """Of two sums of shape (2,), that for `gaming` in each class that games."""
    return np.where([who != "nobody", who == "everyone"], gaming, honest)


def right_decisions(sums: Sums, who: Scenario) -> tuple[Array, Array, Array]:
    """The shares of cheaters stopped and of the deserving accepted, each pair of shape (2,).

    The three pairs are: at worst, under the attacks found, and at best.
    """
    found, most = (
        in_scenario(who, sums["accepted"], sums[name]) / sums["everybody"]
        for name in ("gets_in", "may_get_in")
    )
    pairs = [[1 - most[0], found[1]], [1 - found[0], found[1]], [1 - found[0], most[1]]]
    return tuple(np.array(pairs))


def deserving_rejected(sums: Sums, who: Scenario) -> float:
    """Not one less the share accepted, which can round to just over a limit that is met."""
    accepted = in_scenario(who, sums["accepted"], sums["gets_in"])
    return float((sums["everybody"][1] - accepted[1]) / sums["everybody"][1])


def wilson(rates: Array, sums: Sums) -> tuple[Array, Array]:
    """The ends of a 95% interval around a rate in each class. All have the shape (2,)."""
    pad = Z**2 * sums["squares"] / sums["everybody"] ** 2
    center = (rates + pad / 2) / (1 + pad)
    half = np.sqrt(pad * rates * (1 - rates) + pad**2 / 4) / (1 + pad)
    return np.clip(center - half, 0, rates), np.clip(center + half, rates, 1)


def interval(right: Array, sums: Sums, shares: Array, is_balanced: bool) -> tuple[float, float]:
    """A 95% interval of accuracy, from a Wilson interval for each class's rate of right decisions.

    One interval over all rows would be too narrow when one class is rare.
    """
    (low, high), mix = wilson(right, sums), 0.0
    if not is_balanced:  # the classes' shares are estimates too
        spread = math.sqrt((sums["squares"] / sums["everybody"] ** 2).sum())
        mix = Z * (right[0] - right[1]) * shares.prod() * spread
    below, above = (math.hypot(*shares * gap, mix) for gap in (right - low, high - right))
    accuracy = float(shares @ right)
    return max(accuracy - below, 0.0), min(accuracy + above, 1.0)
