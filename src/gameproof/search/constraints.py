"""Hold attacks to the threat's constraints.

A search that ignores them proves no less. So only the rows whose way in breaks one are searched
again, with a rejecting rule for each constraint that the row keeps as it stands.
"""

from collections.abc import Iterator

import numpy as np

from gameproof.data.table import Array, Table
from gameproof.search.attacks import Move
from gameproof.search.recomputing import followed
from gameproof.threat.followers.following import Followers
from gameproof.threat.formulas.conditions import Conditions


def breaking(
    constraints: Conditions, followers: Followers, table: Table, moves: list[Move]
) -> Array:
    """Shape (n_rows,): whose own `moves` break a constraint that held before them."""
    if not (constraints.formulas and moves):
        return np.zeros(len(table), bool)
    moves = followed(followers.behind(constraints.inputs), table, moves)
    after = table.edited(move for move in moves if move.column in constraints.inputs)
    return np.asarray((constraints.holding(table) & ~constraints.holding(after)).any(axis=0))


def by_kept(
    constraints: Conditions, table: Table, rows: Array
) -> Iterator[tuple[Array, Conditions]]:
    """These rows in groups that keep the same constraints, each with what would break those."""
    holds = constraints.holding(table.take(rows))
    patterns, groups = np.unique(holds, axis=1, return_inverse=True)
    for group, pattern in enumerate(patterns.T):
        kept = (
            each for each, is_kept in zip(constraints.formulas, pattern, strict=True) if is_kept
        )
        yield rows[groups.ravel() == group], Conditions(tuple(each.negated() for each in kept))
