"""An action set with the categories that a model lets people claim."""

from collections.abc import Hashable, Mapping

import numpy as np

from gameproof._util.errors import InputError
from gameproof.data.readers.categories import holds_text
from gameproof.data.table import Array, Table
from gameproof.models.form import Trees
from gameproof.models.model import Model
from gameproof.models.steps import Walk
from gameproof.search.actions import ActionSet
from gameproof.search.row_rules import RowRules
from gameproof.threat.costs.column import ColumnPrice, holds_categories


def model_actions(
    model: Model,
    walk: Walk,
    table: Table,
    prices: Mapping[Hashable, ColumnPrice],
    rows: Array,
    bounds: Mapping[Hashable, RowRules],
) -> ActionSet:
    """With the categories that the model lists, and for its other switched columns those priced."""
    known, empty_cells = {}, {}
    for name, price in prices.items():
        if name in model.features and holds_categories(table, name, price):
            parts = ((part, part.walk(walk.is_category, with_knots=True)) for part in model.parts)
            hashed = [
                each for part in parts for each in _hashed_categories(*part, table, name, price)
            ]
            known[name] = walk.claims(name, hashed)
            empty_cells[name] = model.empty_cells(table, name)
            if price.is_categorical and not known[name]:
                known[name] = _unlisted_categories(table, name, price)
    return ActionSet(table, prices, known, rows, bounds, empty_cells)


def _hashed_categories(
    model: Model, walk: Walk, table: Table, name: Hashable, price: ColumnPrice
) -> list[Hashable]:
    """Where the model keeps only hashes, the names come from the rows and from the threat."""
    hashed = score.hashed if isinstance(score := model.form.score, Trees) else {}
    positions = [
        p for p, t in walk.inputs.items() if p in hashed and t.is_raw and name in t.sources
    ]
    if not positions:
        return []
    names: list[Hashable] = list(table.categories(name))
    if table.dtype(name).kind == "b":
        names += [False, True]
    are_numbers = bool(names) and not holds_text(names)
    priced: list[Hashable] = [*map(str, price.named_categories)]
    if are_numbers:
        priced = [int(number) for number in price.numeric_claims() if number.is_integer()]
    empty = table.take(np.flatnonzero(table.column(name).isna())[:1])
    for position in positions:
        names += hashed[position].known(priced)
        if not isinstance(price.switch, float):
            continue
        if len(empty):  # a step fills such cells with a name, which anybody can write
            names.append(
                model.ask(lambda X: np.array(model.transformed(X), object), empty)[0, position]
            )
        if not hashed[position].are_all(names):
            raise InputError(
                f"The model may know categories of column {name!r} that these rows do not show, "
                "and it stores no names, so one 'switch' price cannot cover them. Price each in a "
                "table, such as switch = { a = 5, b = 5 }, or audit rows that show them all, or "
                "list them all in the column's type 'category'."
            )
    return names


def _unlisted_categories(table: Table, name: Hashable, price: ColumnPrice) -> list[Hashable]:
    """What can be claimed where the model keeps no list. These rows may lack the best claim."""
    if table.dtype(name).kind == "b":
        return [False, True]
    if isinstance(price.switch, float):
        raise InputError(
            f"The model does not list the categories of column {name!r}, so one 'switch' price "
            "cannot cover them. Price each in a table, such as switch = { 0 = 5, 1 = 5 }."
        )
    return [*price.numeric_claims()] if table.is_numeric(name) else []
