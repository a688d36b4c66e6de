"""Conditions that no claimed row can break, such as `distinct_words <= words`."""

import numpy as np

from gameproof._util.errors import InputError, quoted
from gameproof.data.table import Table
from gameproof.threat.costs.empty import as_stored
from gameproof.threat.followers.survey import evidence
from gameproof.threat.formulas.conditions import Conditions
from gameproof.threat.formulas.formula import spelt
from gameproof.threat.threat import Threat

_FEWEST_ROWS = 20  # among fewer, most can break a right constraint by chance


def stated_constraints(table: Table, threat: Threat) -> Conditions:
    """The threat's constraints, read against the table's columns."""
    constraints = Conditions.parse(threat.constraints, table, "the constraint", threat.groups)
    stated = threat.cost.empty_codes(table.names)
    codes = {name: as_stored(own, table, name) for name, own in stated.items()}
    return Conditions(tuple(each.with_empty(codes) for each in constraints.formulas))


def constraints_in(table: Table, threat: Threat) -> Conditions:
    """The `stated_constraints`. One that most rows break is an error: the rest could do so too."""
    constraints = stated_constraints(table, threat)
    if not constraints.formulas or len(rows := evidence(table, threat)) < _FEWEST_ROWS:
        return constraints
    for formula, holds in zip(constraints.formulas, constraints.holding(rows), strict=True):
        if holds.mean() >= 0.5:
            continue
        gappy = [name for name in formula.inputs if rows.column(name)[~holds].isna().mean() > 0.5]
        remedy = "Correct it, or leave it out."
        if gappy:
            name = spelt(gappy[0])
            allowing = f"not ({name} == {name}) or {formula}"
            remedy = f"A comparison with an empty cell is false: write {quoted(allowing)}."
        raise InputError(
            f"{np.count_nonzero(~holds):,} of {len(rows):,} rows checked break the constraint "
            f"{quoted(formula.text)}, so such rows can be submitted. {remedy}"
        )
    return constraints
