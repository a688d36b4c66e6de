"""The cheapest way past a linear model under per-column prices."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from gameproof.blocks import map_blocks
from gameproof.costs.base import TIE
from gameproof.costs.feature import ColumnPrice, holds_categories
from gameproof.errors import InputError, listing
from gameproof.response.attacks import Attacks, Plan, confirmed
from gameproof.response.judge import Judge
from gameproof.response.knapsack import BLANK
from gameproof.response.linear import LinearModel
from gameproof.response.menu import Menu
from gameproof.table import Array, Table, as_number

# A row whose search takes more steps than this is reported as unproven.
MOST_NODES = 1_000_000
# A price within this share of its lower bound is the cheapest. Whether a row gets in is decided
# with no such gap, so an audit can afford a wider one.
PRICE_GAP = 1e-7


def priced_attacks(
    judge: Judge,
    table: Table,
    prices: Mapping[Hashable, ColumnPrice],
    limits: Array,
    with_moves: bool,
) -> Attacks:
    is_category = {name: holds_categories(table, name, price) for name, price in prices.items()}
    model = LinearModel(judge, table, is_category)
    standing = model.standing()
    unlisted = [
        n for n in prices if is_category[n] and n in judge.features and not model.categories.get(n)
    ]
    known = {name: _unlisted_categories(table, name, prices[name]) for name in unlisted}
    menu = Menu(table, prices, {**model.categories, **known}, standing.rejected)
    terms = _terms(model, menu)
    attacks = Attacks.none_yet(standing.accepted)
    slopes = terms[menu.offsets[:-1]]
    rises, falls = menu.free_directions()
    if len(free := menu.columns[(rises & (slopes > 0)) | (falls & (slopes < 0))]):
        attacks.free_entry = (
            f"the model rewards {listing(free)}, which can be moved that way at price 0 and "
            "without a bound"
        )
    for name, slope, cells in zip(menu.columns, slopes, menu.cells, strict=True):
        if name not in menu.categories:  # large terms that cancel leave their rounding behind
            np.add(standing.tie, np.fmax(TIE * np.abs(slope * cells), 0), out=standing.tie)
    solve = menu.solver(terms, PRICE_GAP if with_moves else 1e-3, MOST_NODES)

    def plan(rows: Array, needs: Array, aims: Array, limits: Array) -> Plan:
        parts = map_blocks(lambda b: solve(rows[b], limits[b], needs[b], aims[b]), len(rows), 8192)
        after, _, price, proven = (
            np.concatenate(part, axis=-1) for part in zip(*parts, strict=True)
        )
        return Plan(price, proven, menu.moves(rows, after))

    return confirmed(judge, table, attacks, plan, standing, limits)


def _unlisted_categories(table: Table, name: Hashable, price: ColumnPrice) -> list[Any]:
    """What can be claimed where the model keeps no list. These rows may lack the best claim."""
    if table.dtype(name).kind == "b":
        return [False, True]
    if isinstance(price.switch, float):
        raise InputError(
            f"The model does not list the categories of column {name!r}, so one 'switch' price "
            "cannot cover them. Price each in a table, such as switch = { 0 = 5, 1 = 5 }."
        )
    numbers = map(as_number, price.switch or {}) if table.is_numeric(name) else ()
    return [number for number in numbers if not np.isnan(number)]


def _terms(model: LinearModel, menu: Menu) -> Array:
    """The model's score as the menu's terms."""
    terms = np.zeros(menu.offsets[-1])
    numeric = ~menu.columns.isin(list(menu.categories))
    terms[menu.offsets[:-1][numeric]] = model.slopes(pd.Index(menu.columns[numeric]))
    # Ask only about values that occur or can be claimed: the model may refuse the others.
    for position, name in enumerate(menu.columns):
        start = menu.offsets[position]
        if name in menu.categories:
            values = [*menu.categories[name], np.nan]
            held = np.flatnonzero(np.bincount(menu.cells[position].astype(int)))
            codes = np.union1d(held, list(menu.offers[name])).astype(int)
            terms[start + codes] = model.category_scores(name, [values[code] for code in codes])
        elif menu.has_empty[position] or np.isfinite(menu.rules[position, BLANK]):
            terms[start + 1] = model.empty_score(name)
    return terms
