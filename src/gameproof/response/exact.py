"""Choose the exact search that suits a model and a cost."""

from collections.abc import Hashable, Mapping
from types import MappingProxyType
from typing import Any

from gameproof.costs.geometry import Halfspace, Halfspaces
from gameproof.costs.separable import Claims
from gameproof.models.model import Model
from gameproof.response.attacks import Attacks
from gameproof.response.claims import claim_attacks
from gameproof.response.forests import ForestSearch, forest_attacks
from gameproof.response.menu import Bounds
from gameproof.response.polyhedra import polyhedron_attacks
from gameproof.response.priced import priced_attacks
from gameproof.response.shifts import shift_attacks
from gameproof.table import Array, Table


def exact_attacks(
    judge: Model,
    table: Table,
    cost: Any,
    limits: Array,
    most_nodes: int | None,
    with_moves: bool,
    bounds: Mapping[Hashable, Bounds] = MappingProxyType({}),
) -> Attacks:
    """Each row's cheapest way in below its limit. Raises `NotExact` if no search fits.

    `cost` is bound to the table. Per-column prices can be narrowed row by row with `bounds`.
    """
    if isinstance(cost, Claims):
        return claim_attacks(judge, table, cost, limits)
    if isinstance(cost, dict):
        if hasattr(judge.classifier, "coef_"):
            return priced_attacks(judge, table, cost, bounds, limits, most_nodes, with_moves)
        search = ForestSearch(judge, table, cost, bounds)
        return forest_attacks(search, limits, most_nodes, with_moves)
    is_bare = not (judge.transformers or judge.wrappers)
    if is_bare and hasattr(judge.classifier, "faces_") and isinstance(cost, Halfspace | Halfspaces):
        return polyhedron_attacks(judge, table, cost, limits)
    return shift_attacks(judge, table, cost, limits, with_moves)
