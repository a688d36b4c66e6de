"""Search a whole policy: one ordinary search for each way that leads into it.

A cheater who gets in was accepted by the first model, by a check's model on a verified row, or
by that model on a forged one. So nobody gets in for whom all those searches fail, however they
lie or steer. An attack counts only once it has been played through the policy.
"""

from collections.abc import Callable, Collection, Hashable, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from gameproof._util.errors import InputError, NotExact
from gameproof.data.table import Array, Context, Table
from gameproof.models.model import Model
from gameproof.models.routes import ACCEPTED, REJECTED, Routes, Scored, route_of
from gameproof.models.rules import RuledModel, Rules, model_of
from gameproof.search.attacks import Attacks, Checked, Move, Reach
from gameproof.search.recomputing import followed
from gameproof.search.search import Search
from gameproof.threat.threat import Threat


def search_for(
    model: Model, table: Table, threat: Threat, limit: int | None, trust_doubts: bool = False
) -> Search:
    """The search for any model, a policy too. The arguments are those of `Search`."""
    is_policy = model.boundary is not None and isinstance(model.bare.form.score, Routes)
    return (RoutedSearch if is_policy else Search)(model, table, threat, limit, trust_doubts)


class _Way(NamedTuple):
    """The search of one route's model, and the price of forging its check, if the way does so."""

    route: int
    search: Search
    forge: float | None = None


class RoutedSearch(Search):
    """For a model whose form is `Routes`."""

    def __init__(
        self,
        model: Model,
        table: Table,
        threat: Threat,
        limit: int | None,
        trust_doubts: bool = False,
    ) -> None:
        super().__init__(model, table, threat, limit, trust_doubts)
        self.routes = routes = cast(Routes[Scored], model.bare.form.score)
        self._boundary = model.bare.form.boundary
        _require_own_terms(model, threat)
        if any(check.forge is not None for check, _ in routes.checks):
            table = _with_categories(table, model)

        def search(stage: object, threat: Threat) -> Search:
            reader = model_of(stage, table, threat)
            reader = reader.cut_at(self._boundary) if self._boundary else reader
            return Search(reader, table, threat, limit, trust_doubts)

        def ruled(stage: object) -> object:
            return Rules(stage, **model.rules) if model.rules else stage

        def guarded(stage: object, lies: Collection[Hashable] = ()) -> Rules:
            """Behind the rejecting rules that see the same cells as it does."""
            rules = model.reject.formulas if isinstance(model, RuledModel) else ()
            return Rules(
                stage, reject=[each.text for each in rules if not {*each.inputs} & {*lies}]
            )

        self._ways = [_Way(ACCEPTED, search(ruled(routes.first), threat))]
        self._verified: dict[int, list[Hashable]] = {}
        # By route: the policy under the prices that the check leaves, and its model under all.
        self._behind: dict[int, Search] = {ACCEPTED: Search(model, table, threat, limit)}
        self._claims: dict[int, Search] = {}
        for route, (check, stage) in enumerate(routes.checks, 1):
            left = check.leaves(threat, table, model.features, self.followers.names)
            self._verified[route] = check.columns(table, model.features, threat.groups)
            self._behind[route] = Search(model, table, left, limit, trust_doubts)
            self._claims[route] = search(stage, threat)
            lies = [*self._verified[route], *self.followers.names]
            self._ways.append(_Way(route, search(guarded(stage, lies), left)))
            if check.forge is not None:
                forged = search(guarded(stage), threat) if model.rules else self._claims[route]
                self._ways.append(_Way(route, forged, check.forge))
        self._veto = None if routes.veto is None else search(ruled(routes.veto), threat)
        self._refusal = None  # of the first model: the way into a check, for those whom it accepts
        if routes.costs.any():
            reverse = copy(threat)
            reverse.favorable = model.classes[int(not model.favors_last)]
            self._refusal = search(routes.first, reverse)

    def among(self, rows: Array) -> "RoutedSearch":
        return self._changed(lambda search: Search.among(search, rows))

    def repriced(self, factors: Mapping[Hashable, Array]) -> "RoutedSearch":
        return self._changed(
            lambda search: Search.repriced(
                search, {name: each for name, each in factors.items() if name in search.changeable}
            )
        )

    def cut_at(self, boundary: float) -> "RoutedSearch":
        if any(way.search.model.boundary is None for way in self._ways):
            raise NotExact("its rule has several cutoffs")
        search = self._changed(lambda search: Search.cut_at(search, boundary))
        search._boundary, search._refusal = boundary, None
        return search

    def attacks(self, limits: Array, with_moves: bool) -> Attacks:
        return self._joined(limits, with_moves, Search.attacks)

    def responses(self, limits: Array) -> Attacks:
        search = copy(self)
        search._refusal = None  # whose searches only bound the cost of the checks
        return replace(search.attacks(limits, with_moves=True), checked=None)

    def exact_attacks(self, limits: Array, with_moves: bool) -> Attacks:
        return self._joined(limits, with_moves, Search.exact_attacks)

    def exact_reach(self, gains: Array, most_nodes: int | None) -> Reach:
        if self._is_one_model:
            return self._ways[0].search.exact_reach(gains, most_nodes)
        return Reach(np.full(len(gains), -np.inf), np.full(len(gains), np.inf))

    def probed_scores(self, gains: Array) -> Array:
        if self._is_one_model:
            return self._ways[0].search.probed_scores(gains)
        return self.model.acceptance_scores(self.table)

    def accepts_after(self, moves: list[Move]) -> Array:
        return np.asarray(self._played(np.arange(len(self.table)), moves, None) != REJECTED)

    @property
    def _is_one_model(self) -> bool:
        return len(self._ways) == 1 and self._veto is None

    def _changed(self, change: Callable[[Search], Search]) -> "RoutedSearch":
        """A copy with the same change made to each of its searches."""
        search = cast(RoutedSearch, change(self))
        search._ways = [way._replace(search=change(way.search)) for way in self._ways]
        search._behind = {route: change(each) for route, each in self._behind.items()}
        search._claims = {route: change(each) for route, each in self._claims.items()}
        search._veto = self._veto and change(self._veto)
        search._refusal = self._refusal and change(self._refusal)
        return search

    def _joined(
        self, limits: Array, with_moves: bool, attack: Callable[[Search, Array, bool], Attacks]
    ) -> Attacks:
        if self._is_one_model:
            return attack(self._ways[0].search, limits, with_moves)
        honest = self._routes(self.table)
        result, taken = Attacks.none_yet(honest != REJECTED), honest.copy()
        least = np.full(len(limits), np.inf)  # no way in costs less
        may_pass = np.zeros((len(self.routes.models), len(limits)), bool)
        for way in self._ways:
            extra = way.forge or 0.0
            found = attack(way.search, np.maximum(limits - extra, 0), True)
            bound = np.where(found.exact, found.price, 0) + extra
            bound[(limits <= extra) & (way.forge is not None)] = np.inf
            least = np.minimum(least, bound)
            may_pass[way.route] |= _open(bound)
            self._keep_working(result, taken, found, limits, way)
            result.not_exact = result.not_exact or found.not_exact
            result.free_entry = result.free_entry or found.free_entry
        if self._veto is not None:
            # A claimed row must pass the veto too, whichever way it then takes.
            found = attack(self._veto, limits * _open(least), True)
            least = np.maximum(least, np.where(found.exact, found.price, 0))
            self._keep_working(result, taken, found, limits, self._ways[0])
        for route, search in self._behind.items():
            left = may_pass[route] & _open(least) & ~_open(result.price)
            if left.any() and not result.not_exact:
                with suppress(InputError):  # a cost that cannot be probed leaves them unproven
                    start = Attacks(result.accepted, np.full(len(left), np.inf), ~left)
                    found = search.probed(start, limits)
                    self._keep_working(result, taken, found, limits, _Way(route, search))
        result.exact = result.accepted | (result.price <= least)
        if self.routes.checks:
            result.checked = self._checked(honest, taken, may_pass & _open(least), limits)
        return result

    def _keep_working(
        self, result: Attacks, taken: Array, found: Attacks, limits: Array, way: _Way
    ) -> None:
        """Write those of the attacks `found` into `result` that are cheaper and get in.

        `taken` gets the route of each.
        """
        price = found.price + (way.forge or 0.0)
        is_better = (price < result.price) & (price < limits) & ~self.breaking(found.moves)
        rows = np.flatnonzero(is_better)
        if not len(rows):
            return
        routes = self._played(rows, found.moves, None if way.forge is None else way.route)
        rows, routes = rows[routes != REJECTED], routes[routes != REJECTED]
        result.price[rows], taken[rows] = price[rows], routes
        works = np.isin(np.arange(len(price)), rows)
        kept = [move.subset(~works[move.rows]) for move in result.moves]
        kept += [move.subset(works[move.rows]) for move in found.moves]
        result.moves = [move for move in kept if len(move.rows)]

    def _played(self, rows: Array, moves: list[Move], forged: int | None) -> Array:
        """The route by which each of `rows` gets in after its moves, or `REJECTED`."""
        places = np.full(len(self.table), -1)
        places[rows] = np.arange(len(rows))
        moves = [move.subset(places[move.rows] >= 0) for move in moves]
        moves = [replace(move, rows=places[move.rows]) for move in moves if len(move.rows)]
        true = self.table.take(rows)
        routes = self._routes(true.edited(followed(self.read_followers, true, moves)))
        for route in set(routes[routes > ACCEPTED].tolist()) - {forged}:
            lies = [move for move in moves if move.column not in self._verified[route]]
            verified = true.edited(followed(self._behind[route].read_followers, true, lies))
            routes[(routes == route) & ~self._passes(verified)[route]] = REJECTED
        return routes

    def _routes(self, claimed: Table) -> Array:
        """Any rules see the claimed row only, and a check's model then decides alone."""
        verdicts = self.model.verdicts(claimed)
        ruled = np.where(verdicts > 0, ACCEPTED, REJECTED)
        return np.where(verdicts == 0, route_of(self._passes(claimed)), ruled)

    def _passes(self, table: Table) -> Array:
        model = self.model.bare
        rows = model.transformed(table.select(model.features))
        return np.asarray(self.routes.scores(rows) >= self._boundary)

    def _checked(self, honest: Array, taken: Array, may_pass: Array, limits: Array) -> Checked:
        """From each row's route as it stands and as it games, and those that may let it in."""
        costs = self.routes.costs
        dearest_in, dearest_out = np.zeros((2, len(honest)))
        if self._refusal is not None:
            refused = self._refusal.attacks(limits, with_moves=False)
            may_be_asked = _open(refused.price) | ~refused.exact
            for route, search in self._claims.items():
                claims = search.attacks(limits * may_be_asked, with_moves=False)
                cost = costs[route] * may_be_asked
                dearest_in = np.maximum(dearest_in, cost * may_pass[route])
                dearest_out = np.maximum(dearest_out, cost * (_open(claims.price) | ~claims.exact))
        asked = honest > ACCEPTED, taken > ACCEPTED
        return Checked(*asked, costs[honest], costs[taken], dearest_in, dearest_out)


def _require_own_terms(model: Model, threat: Threat) -> None:
    """The routes' models are searched on raw rows, and toward the policy's own favorable label."""
    if steps := model.layers.transformers:
        raise InputError(
            f"A policy cannot be searched behind {type(steps[-1]).__name__}. Fit it "
            "on the raw columns, or search the last step alone on transformed rows."
        )
    if model.classifier.form().sign != model.sign:
        raise InputError(
            f"The policy favors {model.classifier.threat_.favorable!r}, but the threat says that "
            f"people want {threat.favorable!r}. Correct the threat's 'favorable'."
        )


def _with_categories(table: Table, model: Model) -> Table:
    """A check's model may drop a verified column's rare categories, but a forger can claim them."""
    context = table.context or Context({}, None, None)
    categories = {
        name: list(dict.fromkeys([*table.categories(name), *known]))
        for name, known in model.classifier.categories_.items()
        if name in table.names
    }
    return table.with_context(replace(context, categories=context.categories | categories))


def _open(prices: Array) -> Array:
    return np.asarray(np.isfinite(prices))
