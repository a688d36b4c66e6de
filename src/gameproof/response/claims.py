"""The cheapest way past any model under a separable cost: claim its lowest accepted point."""

import numpy as np

from gameproof.costs import SeparableCost
from gameproof.response.attacks import Attacks, Move
from gameproof.response.judge import Judge
from gameproof.table import Array, Edit, Table


def claim_attacks(judge: Judge, table: Table, cost: SeparableCost, limits: Array) -> Attacks:
    attacks = Attacks.none_yet(judge.accepts(table))
    domain = domain_rows(judge, table, cost)
    points = domain.dense(judge.features)
    levels = np.where(judge.accepts(domain), cost.levels(points), np.inf)
    target = points[levels.argmin()]
    before = table.dense(judge.features)
    price = np.maximum(levels.min() - cost.starts(before), 0)
    rows = np.flatnonzero(~attacks.accepted & (price < limits))
    attacks.price[rows] = price[rows]
    changed = before[rows] != target
    # The price belongs to the whole claim, so the changed columns share it evenly.
    each = price[rows] / np.maximum(changed.sum(axis=1), 1)
    for position, name in enumerate(judge.features):
        move = Move(name, rows, np.full(len(rows), target[position]), each)
        attacks.moves.append(move.subset(changed[:, position]))
    return attacks


def domain_rows(judge: Judge, table: Table, cost: SeparableCost) -> Table:
    """The points that can be claimed, in the types of the table's columns."""
    points = cost.points(judge.features)
    rows = np.arange(len(points))
    edits = (Edit(name, rows, points[:, position]) for position, name in enumerate(judge.features))
    return table.take(np.zeros_like(rows)).edited(edits)
