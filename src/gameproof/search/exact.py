"""Choose the exact search that suits a model and a cost."""

import math
from collections.abc import Hashable, Mapping
from types import MappingProxyType

import numpy as np

from gameproof.data.table import Array, Table
from gameproof.models.form import Faces, Linear
from gameproof.models.model import Model
from gameproof.search.actions import RowRules
from gameproof.search.attacks import Attacks, Reach
from gameproof.search.claims import claim_attacks, claim_reach
from gameproof.search.forests import ForestSearch, forest_attacks, forest_reach
from gameproof.search.polyhedra import polyhedron_attacks
from gameproof.search.priced import priced_attacks, priced_reach
from gameproof.search.shifts import shift_attacks, shift_reach
from gameproof.threat.costs.base import Moves
from gameproof.threat.costs.column import ColumnPrice
from gameproof.threat.costs.geometry import Geometry, Halfspace, Halfspaces
from gameproof.threat.costs.separable import Claims


def exact_attacks(
    model: Model,
    table: Table,
    cost: Moves,
    limits: Array,
    most_nodes: int | None,
    with_moves: bool,
    bounds: Mapping[Hashable, RowRules] = MappingProxyType({}),
) -> Attacks:
    """Each row's cheapest way in below its limit. Raises `NotExact` if no search fits.

    Per-column prices and limits can differ by row, as `bounds` says for each such column.
    """
    if isinstance(cost, Claims):
        return claim_attacks(model, table, cost, limits)
    steps, score = model.form.steps, model.form.score
    if not isinstance(cost, Geometry | Halfspaces):
        boxed = [name for name, own in bounds.items() if own.low is not None]
        prices = {n: p if n in boxed else _as_encoded(model, n, p) for n, p in cost.prices.items()}
        if isinstance(score, Linear):
            return priced_attacks(model, table, prices, bounds, limits, most_nodes, with_moves)
        search = ForestSearch(model, table, prices, bounds)
        return forest_attacks(search, limits, most_nodes, with_moves)
    if isinstance(score, Faces) and isinstance(cost, Halfspace | Halfspaces) and not steps:
        return polyhedron_attacks(model, score, table, cost, limits)
    return shift_attacks(model, table, cost, limits, with_moves)


def exact_reach(
    model: Model, table: Table, cost: Moves, gains: Array, most_nodes: int | None
) -> Reach:
    """Each row's best score within its positive gain. Raises `NotExact` if no search fits."""
    if isinstance(cost, Claims):
        return claim_reach(model, table, cost, gains)
    if isinstance(cost, Geometry | Halfspaces):
        return shift_reach(model, table, cost, gains)
    prices = {name: _as_encoded(model, name, price) for name, price in cost.prices.items()}
    if isinstance(model.form.score, Linear):
        return priced_reach(model, table, prices, gains, most_nodes)
    search = ForestSearch(model, table, prices, {}, np.arange(len(table)))
    return forest_reach(search, gains, most_nodes)


def _as_encoded(model: Model, name: Hashable, price: ColumnPrice) -> ColumnPrice:
    """Flags or codes that can only be blanked are categories, if the model reads them so."""
    only_blanks = not (price.slides or price.rewords) and math.isnan(price.fill)
    if only_blanks and price.switch is None and name in model.categories:
        return price.model_copy(update={"switch": {}, "integer": False})
    return price
