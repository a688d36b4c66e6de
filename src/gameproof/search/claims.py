"""The cheapest way past any model on a finite domain: claim its lowest accepted point."""

import numpy as np

from gameproof.data.edits import Edit
from gameproof.data.table import Array, Table
from gameproof.models.model import Model
from gameproof.search.attacks import Attacks, Move, Reach
from gameproof.threat.costs.separable import Claims


def claim_attacks(model: Model, table: Table, claims: Claims, limits: Array) -> Attacks:
    attacks = Attacks.none_yet(model.accepts(table))
    is_open = model.accepts(domain_rows(table, claims))
    levels = np.where(is_open, claims.levels(claims.points), np.inf)
    before = table.dense(claims.columns)
    prices = np.maximum(levels.min(axis=1, keepdims=True) - claims.starts(before), 0)
    price = prices.min(axis=0)
    rows = np.flatnonzero(~attacks.accepted & (price < limits))
    attacks.price[rows] = price[rows]
    targets = claims.points[levels.argmin(axis=1)][prices[:, rows].argmin(axis=0)]
    changed = before[rows] != targets
    # The price belongs to the whole claim, so the changed columns share it evenly.
    each = price[rows] / np.maximum(changed.sum(axis=1), 1)
    for position, name in enumerate(claims.columns):
        move = Move(name, rows, targets[:, position], each)
        attacks.moves.append(move.subset(changed[:, position]))
    return attacks


def claim_reach(model: Model, table: Table, claims: Claims, gains: Array) -> Reach:
    """The best score among the points that each row can afford to claim."""
    claimed = model.acceptance_scores(domain_rows(table, claims))
    best = model.acceptance_scores(table)
    too_dear = claims.reaches(table.dense(claims.columns), gains)
    for levels, limits in zip(claims.levels(claims.points), too_dear, strict=True):
        order = np.argsort(levels)
        best_below = np.maximum.accumulate(np.append(-np.inf, claimed[order]))
        best = np.maximum(best, best_below[levels[order].searchsorted(limits)])
    return Reach(best, best)


def domain_rows(table: Table, claims: Claims) -> Table:
    """The points that can be claimed, in the types of the table's columns."""
    rows = np.arange(len(claims.points))
    edits = (
        Edit(name, rows, cells) for name, cells in zip(claims.columns, claims.points.T, strict=True)
    )
    return table.take(np.zeros_like(rows)).edited(edits)
