"""The cheapest way past a linear model under per-column prices."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from gameproof._util.errors import listing
from gameproof._util.threads import map_blocks
from gameproof.data.table import Array, Table
from gameproof.models.model import Model
from gameproof.search.actions import ActionSet, RowRules, model_actions
from gameproof.search.attacks import Attacks, Plan, confirmed
from gameproof.search.linear import LinearModel
from gameproof.search.vectorizers import word_actions
from gameproof.search.words import word_options
from gameproof.threat.costs.column import ColumnPrice, holds_categories
from gameproof.threat.costs.rules import BLANK, TIE

# A row whose search takes more steps than this is reported as unproven.
MOST_NODES = 1_000_000
# A price within this share of its lower bound is the cheapest. Whether a row gets in is decided
# with no such gap, so an audit can afford a wider one.
PRICE_GAP = 1e-7


def priced_attacks(
    model: Model,
    table: Table,
    prices: Mapping[Hashable, ColumnPrice],
    bounds: Mapping[Hashable, RowRules],
    limits: Array,
    most_nodes: int | None,
    with_moves: bool,
) -> Attacks:
    reworded = {name: price for name, price in prices.items() if price.rewords}
    prices = {name: price for name, price in prices.items() if not price.rewords}
    is_category = {name: holds_categories(table, name, price) for name, price in prices.items()}
    linear = LinearModel(model, table, is_category | dict.fromkeys(reworded, False))
    standing = linear.standing()
    actions = model_actions(model, linear.walk, table, prices, standing.rejected, bounds)
    terms = _terms(linear, actions)
    attacks = Attacks.none_yet(standing.accepted)
    slopes = terms[actions.offsets[:-1]]
    rises, falls = actions.free_directions()
    if len(free := actions.columns[(rises & (slopes > 0)) | (falls & (slopes < 0))]):
        attacks.free_entry = (
            f"the model rewards {listing(free)}, which can be moved that way at price 0 and "
            "without a bound"
        )
    for name, slope, cells in zip(actions.columns, slopes, actions.cells, strict=True):
        if name not in actions.categories:  # large terms that cancel leave their rounding behind
            np.add(standing.tie, np.fmax(TIE * np.abs(slope * cells), 0), out=standing.tie)
    wording = [
        word_actions(linear, name, price, standing.rejected, bounds.get(name))
        for name, price in reworded.items()
        if name in model.features
    ]
    solve = actions.solver(terms, PRICE_GAP if with_moves else 1e-3, most_nodes or MOST_NODES)

    def plan(rows: Array, needs: Array, aims: Array, limits: Array) -> Plan:
        # Each way to reword a row leaves a knapsack of its own.
        options = word_options(wording, rows, limits)
        each = options.places
        left = (
            limits[each] - options.prices,
            np.maximum(needs[each] - options.rises, 0),
            aims[each] - options.rises,
        )
        parts = map_blocks(
            lambda b: solve(rows[each[b]], left[0][b], left[1][b], left[2][b]), len(each), 8192
        )
        after, _, price, proven = (
            np.concatenate(part, axis=-1) for part in zip(*parts, strict=True)
        )
        if not wording:
            return Plan(price, proven, actions.moves(rows, after))
        price += options.prices
        firsts = np.searchsorted(each, np.arange(len(rows)))
        best = np.lexsort((price, each))[firsts]
        edits = options.edits[best] * np.isfinite(price[best])[:, None, None]
        texts = [words.move(rows, edits[:, column]) for column, words in enumerate(wording)]
        return Plan(
            price[best],
            np.logical_and.reduceat(proven, firsts),
            actions.moves(rows, after[:, best]) + texts,
        )

    confirmed(model, table, attacks, plan, standing, limits, changeable=len(prices))
    # Dropping one written word may remove several of the model's, which the plan paid for singly.
    savings = np.zeros(len(standing.rejected))
    for words in wording:
        savings += words.savings
    if len(places := np.flatnonzero(savings)):
        rows, needs = (
            standing.rejected[places],
            np.maximum(standing.needs - standing.tie, 0)[places],
        )
        budgets = limits[rows] + savings[places]
        relaxed = plan(places, needs, needs, budgets)
        attacks.exact[rows] &= relaxed.proven & ~(relaxed.price < budgets)
    return attacks


def _terms(linear: LinearModel, actions: ActionSet) -> Array:
    """The model's score as the action set's terms."""
    terms = np.zeros(actions.offsets[-1])
    numeric = ~actions.columns.isin(list(actions.categories))
    terms[actions.offsets[:-1][numeric]] = linear.slopes(pd.Index(actions.columns[numeric]))
    # Ask only about values that occur or can be claimed: the model may refuse the others.
    cells: list[tuple[Hashable, Any]] = []
    places, gappy = [], []
    for position, name in enumerate(actions.columns):
        start = actions.offsets[position]
        if name in actions.categories:
            values = actions.values[name]
            codes = actions.codes_in_play(position)
            cells += [(name, values[code]) for code in codes.tolist()]
            places += (start + codes).tolist()
        elif actions.has_empty[position] or np.isfinite(actions.rules[position, BLANK]):
            gappy.append(position)
    terms[places] = linear.category_scores(cells)
    terms[actions.offsets[gappy] + 1] = linear.empty_scores(actions.columns[gappy])
    return terms
