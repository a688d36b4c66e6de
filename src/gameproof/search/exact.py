"""Choose the exact search that suits a model and a cost."""

import math
from collections.abc import Hashable
from types import MappingProxyType

import numpy as np

from gameproof._util.errors import NotExact
from gameproof.data.table import Array, Table
from gameproof.models.form import Faces, Linear, Mean, Trees
from gameproof.models.model import Model
from gameproof.models.network import Network
from gameproof.models.rules import RuledModel
from gameproof.search.attacks import Attacks, Climb, Reach
from gameproof.search.claims import claim_attacks, claim_reach
from gameproof.search.entangled import forest_search
from gameproof.search.forests import forest_attacks, forest_climb
from gameproof.search.means import mean_attacks, mean_climb
from gameproof.search.networks import network_attacks, network_climb
from gameproof.search.norms import NormSearch
from gameproof.search.polyhedra import polyhedron_attacks
from gameproof.search.priced import priced_attacks, priced_climb
from gameproof.search.row_rules import Bounds
from gameproof.search.rules import ruled_attacks
from gameproof.search.shifts import shift_attacks, shift_reach
from gameproof.threat.costs.base import Moves
from gameproof.threat.costs.column import ColumnPrice, Prices
from gameproof.threat.costs.empty import as_stored
from gameproof.threat.costs.feature import ColumnMoves
from gameproof.threat.costs.geometry import Ball, Geometry, Halfspace, Halfspaces
from gameproof.threat.costs.separable import Claims


def exact_attacks(
    model: Model,
    table: Table,
    cost: Moves,
    limits: Array,
    most_nodes: int | None,
    with_moves: bool,
    bounds: Bounds = MappingProxyType({}),
) -> Attacks:
    """Each row's cheapest way in below its limit. Raises `NotExact` if no search fits.

    Per-column prices and limits can differ by row, as `bounds` says for each such column.
    """
    _require_shared_codes(model, table, cost)
    if isinstance(cost, Claims):
        return claim_attacks(model, table, cost, limits)
    if isinstance(model, RuledModel) and not isinstance(cost, Geometry | Halfspaces):

        def attack(
            bare: Model, rows: Table, prices: Prices, limits: Array, bounds: Bounds
        ) -> Attacks:
            moves = ColumnMoves.of(prices)
            return exact_attacks(bare, rows, moves, limits, most_nodes, with_moves, bounds)

        prices = _as_encoded(model, cost.prices, bounds)
        return ruled_attacks(model, table, prices, bounds, limits, with_moves, attack)
    steps, score = model.form.steps, model.form.score
    if not isinstance(cost, Geometry | Halfspaces):
        prices = _as_encoded(model, cost.prices, bounds)
        if isinstance(score, Linear):
            return priced_attacks(model, table, prices, bounds, limits, most_nodes, with_moves)
        if isinstance(score, Network):
            return network_attacks(model, table, prices, bounds, limits, most_nodes, with_moves)
        if isinstance(score, Mean):
            effort = most_nodes, with_moves
            return mean_attacks(model, table, prices, bounds, limits, *effort, exact_climb)
        search = forest_search(model, table, prices, bounds, limits)
        return forest_attacks(search, limits, most_nodes, with_moves)
    if isinstance(score, Trees) and isinstance(cost, Ball):
        search = NormSearch(model, table, cost, limits)
        return forest_attacks(search, limits, most_nodes, with_moves)
    if isinstance(score, Faces) and isinstance(cost, Halfspace | Halfspaces) and not steps:
        return polyhedron_attacks(model, score, table, cost, limits)
    return shift_attacks(model, table, cost, limits, with_moves)


def exact_reach(
    model: Model,
    table: Table,
    cost: Moves,
    gains: Array,
    most_nodes: int | None,
    bounds: Bounds = MappingProxyType({}),
) -> Reach:
    """Each row's best score within its positive gain. Raises `NotExact` if no search fits."""
    _require_shared_codes(model, table, cost)
    if isinstance(cost, Claims):
        return claim_reach(model, table, cost, gains)
    if isinstance(cost, Ball) and isinstance(model.form.score, Trees):
        search = NormSearch(model, table, cost, gains, np.arange(len(table)))
        return forest_climb(search, gains, most_nodes).reach
    if isinstance(cost, Geometry | Halfspaces):
        return shift_reach(model, table, cost, gains)
    return exact_climb(model, table, cost.prices, gains, most_nodes, bounds).reach


def exact_climb(
    model: Model,
    table: Table,
    prices: Prices,
    gains: Array,
    most_nodes: int | None,
    bounds: Bounds = MappingProxyType({}),
) -> Climb:
    """As `exact_reach` under per-column prices, with the moves."""
    _require_shared_codes(model, table, ColumnMoves.of(prices))
    prices = _as_encoded(model, prices, bounds)
    if isinstance(model.form.score, Linear):
        return priced_climb(model, table, prices, bounds, gains, most_nodes)
    if isinstance(model.form.score, Network):
        return network_climb(model, table, prices, bounds, gains, most_nodes)
    if isinstance(model.form.score, Mean):
        return mean_climb(model, table, prices, bounds, gains, most_nodes, exact_climb)
    search = forest_search(model, table, prices, bounds, gains, np.arange(len(table)))
    return forest_climb(search, gains, most_nodes)


def _require_shared_codes(model: Model, table: Table, cost: Moves) -> None:
    """A learner's score jumps at its own `empty` codes, so amounts must keep off them."""
    for part in model.parts:
        for name in (name for name in part.empty_codes if name in cost.columns):
            listed = cost.prices[name].empty if name in cost.prices else []
            if not np.isin(as_stored(part.empty_codes[name], table, name), listed).all():
                raise NotExact(f"it has 'empty' codes in {name!r} that the threat does not list")


def _as_encoded(model: Model, prices: Prices, bounds: Bounds) -> dict[Hashable, ColumnPrice]:
    """Flags or codes that can only be blanked are categories, if the model reads them so."""
    encoded = dict(prices)
    for name, price in prices.items():
        only_blanks = not (price.slides or price.rewords or price.empty) and math.isnan(price.fill)
        is_boxed = name in bounds and bounds[name].low is not None
        if only_blanks and not is_boxed and not price.is_categorical and name in model.categories:
            encoded[name] = price.model_copy(update={"switch": {}, "integer": False})
    return encoded
