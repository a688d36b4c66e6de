"""Choose the search that suits the cost, and present what it finds."""

from collections.abc import Hashable, Mapping
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from gameproof._util.errors import InputError, NotExact, nearest
from gameproof.data.table import Array, Context, Table
from gameproof.models.model import Model
from gameproof.search.actions import ActionSet, RowRules
from gameproof.search.attacks import Attacks, Move, Reach
from gameproof.search.branching import branching_attacks
from gameproof.search.exact import exact_attacks, exact_reach
from gameproof.search.probing import Sampler, probe_attacks, probe_scores
from gameproof.search.recomputing import followed
from gameproof.search.samplers import ActionSampler, ShiftSampler
from gameproof.search.shifts import require_filled
from gameproof.threat.costs.column import holds_categories
from gameproof.threat.costs.geometry import Geometry, Halfspaces
from gameproof.threat.followers.survey import followers_in
from gameproof.threat.threat import Threat, checked

_MOST_PROBED_COLUMNS = 2000
_MOST_SPELLINGS = 100_000  # pairs of names to compare; with more, every named category counts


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
    model : fitted classifier
        Linear models and tree ensembles, alone or in a pipeline, are searched exactly. Any other
        is probed, which finds attacks and proves nothing.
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
    table = Table.of(X)
    gains = checked(threat).gains(table)
    if max_price is not None and not (isinstance(max_price, Real) and max_price >= 0):
        raise InputError(f"max_price must be a number of zero or more, not {max_price!r}.")
    limits = gains if max_price is None else np.broadcast_to(float(max_price), len(table))
    search = Search(Model(model, table, threat, threshold), table, threat, search_limit)
    return search.response(gains, limits)


class Search:
    """The exact search that suits a model and a cost, then probing for the rows that it leaves.

    `limit` is the most steps spent on one row. With `trust_doubts`, doubtful followers move too.
    """

    def __init__(
        self,
        model: Model,
        table: Table,
        threat: Threat,
        limit: int | None,
        trust_doubts: bool = False,
    ) -> None:
        if limit is not None and not (isinstance(limit, Integral) and limit >= 1):
            raise InputError(f"search_limit must be a whole number of 1 or more, not {limit!r}.")
        self.model, self.table, self.limit = model, table, limit and min(int(limit), 2**53)
        self.cost = threat.bind(table, model.features)
        self.changeable = self.cost.columns
        learned = getattr(model.classifier, "relations_", [])
        self.followers, _ = followers_in(table, threat, self.cost, learned, trust_doubts)
        self.read_followers = self.followers.behind(model.features)
        self.bounds: dict[Hashable, RowRules] = {}

    def among(self, rows: Array) -> "Search":
        """The same search for these rows, which may repeat. They keep what all rows can claim."""
        table, search = self.table, copy(self)
        categories = {
            name: table.categories(name)
            for name, price in self.cost.prices.items()
            if not price.rewords and holds_categories(table, name, price)
        }
        search.table = table.take(rows).with_context(Context(categories, None, None))
        return search

    def repriced(self, factors: Mapping[Hashable, Array]) -> "Search":
        """With some columns' prices multiplied row by row. An infinite factor freezes the cell."""
        if self.read_followers.names:
            raise NotExact("its followers cannot be searched under prices that differ by row")
        search = copy(self)
        search.bounds = {name: RowRules(price_factor=each) for name, each in factors.items()}
        return search

    def response(self, gains: Array, limits: Array) -> Response:
        """The rows after every move that costs less than the gain, and prices up to `limits`."""
        table, attacks = self.table, self.attacks(limits, with_moves=True)
        moved = ~attacks.accepted & (attacks.price < gains)
        moves = followed(self.followers, table, _by_column(attacks.moves, moved))
        before = table.cells((move.column, move.rows) for move in moves)
        history = list(zip(moves, before, strict=True))
        return Response(table.edited(moves).native(), moved, attacks.price, attacks.exact, history)

    def attacks(self, limits: Array, with_moves: bool) -> Attacks:
        """Each row's cheapest way in below its limit. `with_moves` asks for the moved cells too."""
        try:
            attacks = self.exact_attacks(limits, with_moves)
        except NotExact as reason:
            attacks = Attacks.none_yet(self.model.accepts(self.table))
            attacks.exact, attacks.not_exact = attacks.accepted | (limits == 0), str(reason)
        if attacks.not_exact and not attacks.exact.all():
            question = (self.model, self.table, attacks, self._sampler, self.read_followers, limits)
            return probe_attacks(*question, self.limit)
        return attacks

    def exact_reach(self, gains: Array, most_nodes: int | None) -> Reach:
        """Bounds on each row's best score within its positive gain, or `NotExact`."""
        if self.read_followers.names:  # their search only tells whether a threshold is reached
            return Reach(np.full(len(gains), -np.inf), np.full(len(gains), np.inf))
        return exact_reach(self.model, self.table, self.cost, gains, most_nodes)

    def probed_scores(self, gains: Array) -> Array:
        """The best score within its gain that probing finds for each row."""
        sampler = self._sampler(np.arange(len(gains)))
        return probe_scores(self.model, self.table, sampler, self.read_followers, gains, self.limit)

    def exact_attacks(self, limits: Array, with_moves: bool) -> Attacks:
        """As `attacks`, but raises `NotExact` rather than probe."""
        model, table, effort = self.model, self.table, (limits, self.limit, with_moves)
        if not (names := self.read_followers.names):
            return exact_attacks(model, table, self.cost, *effort, self.bounds)
        if not self.cost.prices:
            raise NotExact(f"{names[0]!r} follows columns that move, which takes per-column prices")
        return branching_attacks(model, table, self.cost.prices, self.read_followers, *effort)

    def _sampler(self, rows: Array) -> Sampler:
        table, prices = self.table, self.cost.prices
        if not isinstance(self.cost, Geometry | Halfspaces):
            if any(price.rewords for price in prices.values()):
                raise InputError(
                    "Prices of words need a linear model on a binary bag of words of unit length."
                )
            known = {name: self._named_categories(name) for name in prices}
            categorical = [n for n, price in prices.items() if holds_categories(table, n, price)]
            empty_cells = {name: self.model.empty_cells(table, name) for name in categorical}
            return ActionSampler(ActionSet(table, prices, known, rows, self.bounds, empty_cells))
        if len(self.cost.columns) > _MOST_PROBED_COLUMNS:
            raise InputError(
                f"This model can only be probed, which takes at most {_MOST_PROBED_COLUMNS:,} "
                f"changeable columns, not {len(self.cost.columns):,}."
            )
        require_filled(table.with_missing(self.cost.columns))
        return ShiftSampler(table, self.cost, rows)

    def _named_categories(self, name: Hashable) -> list[Any]:
        """A probed model lists none, so the threat's own count, unless they look misspelt."""
        table, switch = self.table, self.cost.prices[name].switch
        if table.dtype(name).kind == "b":
            return [False, True]
        if table.is_numeric(name):
            return list(self.cost.prices[name].numeric_claims())
        shown = set(table.categories(name))
        absent = [key for key in (switch if isinstance(switch, dict) else ()) if key not in shown]
        if len(absent) * len(shown) > _MOST_SPELLINGS:
            return absent
        return [key for key in absent if nearest(key, shown, cutoff=0.8) is None]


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
