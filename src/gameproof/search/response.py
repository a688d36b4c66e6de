"""How every row responds to a model."""

from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from gameproof._util.errors import InputError
from gameproof.data.dummies import Dummies, grouped, ungrouped
from gameproof.data.table import Array, Table
from gameproof.models.rules import model_of
from gameproof.search.attacks import Move
from gameproof.search.recomputing import followed
from gameproof.search.routes import search_for
from gameproof.search.search import Search
from gameproof.threat.threat import Threat, checked


@dataclass(frozen=True, eq=False)
class Response:
    """How every row responds to a model.

    Attributes
    ----------
    X
        The rows after gaming, with the type and columns of the input.
    moved
        Who changed something.
    price
        The cheapest price of acceptance: 0 if already accepted, infinite if none is below
        `max_price`.
    exact
        Whether each row's answer is proven.
    """

    X: Any
    moved: Array
    price: Array
    exact: Array
    _moves: list[tuple[Move, Any]] = field(repr=False)

    @cached_property
    def changes(self) -> pd.DataFrame:
        """One line per changed cell: its row's position, column, from, to and price."""
        if not self._moves:
            return pd.DataFrame(columns=["row", "column", "from", "to", "price"])
        moves, before = zip(*self._moves, strict=True)
        names = pd.Index([move.column for move in moves])
        changes = {
            "row": np.concatenate([move.rows for move in moves]),
            "column": names.repeat([len(move.rows) for move in moves]),
            "from": np.concatenate([np.asarray(cells) for cells in before]),
            "to": np.concatenate([move.values for move in moves]),
            "price": np.concatenate([move.prices for move in moves]),
        }
        return pd.DataFrame(changes).sort_values("row", kind="stable", ignore_index=True)


def best_response(
    model: object,
    X: object,
    threat: Threat,
    max_price: float | None = None,
    *,
    threshold: float | None = None,
    search_limit: int | None = None,
) -> Response:
    """Let every rejected row move to the cheapest accepted point, if that costs less than its gain.

    Parameters
    ----------
    model : fitted classifier or function
        Linear models, tree ensembles and ReLU networks, alone or in a pipeline, are searched
        exactly. Any other is probed, which finds attacks and proves nothing. A function takes rows,
        and returns a label for each, or with `threshold` a score that rises toward the label 1.
    X : array, sparse matrix or data frame
    threat : Threat
    max_price : float, optional
        Report prices up to this one, in place of the gain. Nobody pays the gain or more.
    threshold : float, optional
        The probability of `classes_[1]` at which the model decides for that class.
    search_limit : int, optional
        The most steps spent on one row. A row that needs more is not `exact`.

    Examples
    --------
    >>> import gameproof as gp
    >>> from sklearn.linear_model import LogisticRegression
    >>> model = LogisticRegression().fit([[0], [1], [4], [5]], ["no", "no", "yes", "yes"])
    >>> threat = gp.Threat(gp.FeatureCost({0: {"up": 1, "integer": True}}), favorable="yes", gain=3)
    >>> gp.best_response(model, [[0], [1], [4]], threat).price.tolist()
    [inf, 2.0, 0.0]
    """
    table = grouped(Table.of(X), checked(threat).groups)
    gains = threat.gains(table)
    if max_price is not None and not (isinstance(max_price, Real) and max_price >= 0):
        raise InputError(f"max_price must be a number of zero or more, not {max_price!r}.")
    limits = gains if max_price is None else np.broadcast_to(float(max_price), len(table))
    search = search_for(model_of(model, table, threat, threshold), table, threat, search_limit)
    return response_of(search, gains, limits, threat.groups)


def response_of(search: Search, gains: Array, limits: Array, dummies: Dummies) -> Response:
    """The rows after every move that costs less than the gain, and prices up to `limits`."""
    table, attacks = search.table, search.responses(limits)
    moved = ~attacks.accepted & (attacks.price < gains)
    moves = followed(search.followers, table, _by_column(attacks.moves, moved))
    before = table.cells((move.column, move.rows) for move in moves)
    history = list(zip(moves, before, strict=True))
    after = ungrouped(table.edited(moves), dummies).native()
    return Response(after, moved, attacks.price, attacks.exact, history)


def _by_column(moves: list[Move], moved: Array) -> list[Move]:
    groups: dict[Any, list[tuple[Array, Array, Array]]] = {}
    while moves:  # emptied on the way, to free its memory
        move = moves.pop()
        move = move.subset(moved[move.rows])
        if len(move.rows):
            groups.setdefault(move.column, []).append((move.rows, move.values, move.prices))
    return [
        Move(column, *map(np.concatenate, zip(*parts, strict=True)))
        for column, parts in reversed(groups.items())
    ]
