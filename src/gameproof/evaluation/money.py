"""The loss in money: cheaters let in, deserving people lost, and checks paid for."""

import numpy as np

from gameproof.data.table import Array
from gameproof.evaluation.figures import Sums, in_scenario
from gameproof.search.per_row import PerRow
from gameproof.threat.threat import Scenario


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
    return {
        "mistakes": money * (rows.accepted != deserving),
        "checks": honest,
        "mistakes_found": money * (rows.gets_in != deserving),
        "checks_found": found,
        "mistakes_worst": money * np.where(deserving, ~rows.gets_in, enters),
        "checks_worst": np.where(deserving, found, np.where(enters, dearest_in, dearest_out)),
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
