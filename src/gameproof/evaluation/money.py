"""The loss in money: cheaters let in, deserving people lost, and checks paid for."""

from collections.abc import Mapping
from typing import cast

import numpy as np

from gameproof.data.dataset import Dataset
from gameproof.data.labels import MISTAKES
from gameproof.data.table import Array
from gameproof.evaluation.figures import Sums, by_class, in_scenario, sums_of
from gameproof.search.per_row import PerRow
from gameproof.threat.threat import Scenario

_CHECKS = "checks", "checks_found", "checks_worst"


def charges(rows: PerRow, deserving: Array, money: Array) -> dict[str, Array]:
    """What each row costs in mistakes and in checks, given the `money` of a mistake on it.

    There are three cases: as it stands, on the way in that was found, and at worst. At worst a
    cheater gets in through the dearest check, or sets off a dearer one in vain. All (n_rows,).
    """
    free, checked = np.zeros(len(money)), rows.checked
    honest, found, dearest_in, dearest_out = (
        (free, free, free, free)
        if checked is None
        else (checked.honest_cost, checked.gaming_cost, checked.dearest_in, checked.dearest_out)
    )
    enters = rows.may_get_in & (money + dearest_in >= dearest_out)
    mistakes = {name: money * wrong for name, wrong in _mistakes(rows, deserving, enters).items()}
    worst = np.where(deserving, found, np.where(enters, dearest_in, dearest_out))
    return mistakes | dict(zip(_CHECKS, (honest, found, worst), strict=True))


def summed_charges(rows: PerRow, data: Dataset) -> Sums:
    """The `charges` in each class, under the sample weights. The stakes must be stated."""
    deserving, weights = data.deserving, data.sample_weight
    if data.row_stakes is not None or rows.checked is not None:
        return sums_of(charges(rows, deserving, np.asarray(data.money)), deserving, weights)
    # All mistakes of a kind cost the same, and counting them is much quicker.
    stakes = cast(Mapping[str, float], data.target.stakes)
    units, wrong = [stakes[each] for each in MISTAKES], _mistakes(rows, deserving, rows.may_get_in)
    with np.errstate(over="ignore"):  # stakes near the largest number still give an accuracy
        sums = {name: by_class(mask, deserving, weights) * units for name, mask in wrong.items()}
    return sums | dict.fromkeys(_CHECKS, np.zeros(2))


def _mistakes(rows: PerRow, deserving: Array, enters: Array) -> dict[str, Array]:
    """Who gets the wrong decision in each case. `enters` marks the cheaters let in at worst."""
    gets_in = rows.gets_in
    return {
        "mistakes": rows.accepted != deserving,
        "mistakes_found": gets_in != deserving,
        "mistakes_worst": (enters & ~deserving) | (~gets_in & deserving),
    }


def loss_parts(sums: Sums, who: Scenario, case: str) -> dict[str, float]:
    """Money per row, from the sums of `charges`. The `case` is "worst" or "found"."""
    mistakes, checks = (
        in_scenario(who, sums[part], sums[f"{part}_{case}"]) / sums["everybody"].sum()
        for part in ("mistakes", "checks")
    )
    return {
        "cheaters_let_in": float(mistakes[0]),
        "deserving_lost": float(mistakes[1]),
        "checks": float(checks.sum()),
    }
