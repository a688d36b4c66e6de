"""A search for attacks on any model, by asking it about many moves at once. It proves nothing."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from gameproof._util.progress import progress
from gameproof._util.threads import row_blocks
from gameproof.data.table import Array, Table
from gameproof.models.model import Model
from gameproof.search.attacks import Attacks, Move, total_prices
from gameproof.search.recomputing import allowed, followed
from gameproof.threat.followers.following import Followers

TRIES = 2000
_PER_ROUND = 20


class Sampler(Protocol):
    """Makes and prices moves. `cells` holds the changeable cells, with a column per row."""

    cells: Array

    def propose(
        self,
        places: Array,
        parents: Array,
        donors: Array,
        limits: Array,
        random: np.random.Generator,
    ) -> Array:
        """A variation on each parent, within its limit. A donor is another row's way in."""

    def between(self, places: Array, after: Array, shares: Array) -> Array:
        """The moves cut back to the given share, per cell, of their length."""

    def moves(self, places: Array, after: Array) -> list[Move]: ...


def probe_attacks(
    model: Model,
    table: Table,
    attacks: Attacks,
    sampler_for: Callable[[Array], Sampler],
    followers: Followers,
    limits: Array,
    tries: int | None,
) -> Attacks:
    """Look for a way in for each row that is not `exact`, and add those found to `attacks`."""
    rows = np.flatnonzero(~attacks.exact & np.isinf(attacks.price))
    sampler, random = sampler_for(rows), np.random.default_rng(0)
    if not len(sampler.cells):
        return attacks
    rounds, blocks = _rounds(tries), _blocks(table, len(rows))
    with progress("Probing the model", rounds * len(blocks)) as advance:
        for block in blocks:
            places = np.arange(block.start, block.stop)
            probe = _Probe(model, table, sampler, followers, rows, limits[rows])
            best, is_in = probe.climb(places, rounds, random, advance)
            if not is_in.any():
                continue
            places = places[is_in]
            moves = sampler.moves(places, probe.cheapened(places, best[:, is_in], random))
            attacks.price[rows[places]] = total_prices(moves, len(places))
            attacks.moves += [
                Move(m.column, rows[places][m.rows], m.values, m.prices) for m in moves
            ]
    return attacks


def probe_scores(
    model: Model,
    table: Table,
    sampler: Sampler,
    followers: Followers,
    gains: Array,
    tries: int | None,
) -> Array:
    """The acceptance score of the best affordable move found for each row, or -inf if none was."""
    rows, random = np.arange(len(table)), np.random.default_rng(0)
    best, rounds = np.full(len(table), -np.inf), _rounds(tries)
    probe = _Probe(model, table, sampler, followers, rows, gains)
    blocks = _blocks(table, len(rows) if len(sampler.cells) else 0)
    with progress("Probing the model", rounds * len(blocks)) as advance:
        for block in blocks:
            after, _ = probe.climb(rows[block], rounds, random, advance, stops_inside=False)
            best[block] = model.acceptance_scores(probe.applied(rows[block], after)[0])
    return best


def _rounds(tries: int | None) -> int:
    return max(min(tries or TRIES, 100 * TRIES) // _PER_ROUND, 1)


def _blocks(table: Table, rows: int) -> list[slice]:
    by_memory = 2**22 * len(table) // table.nbytes  # which binds for long texts
    return row_blocks(rows, max(16, min(2**17 // len(table.names), by_memory)))


class _Probe:
    def __init__(
        self,
        model: Model,
        table: Table,
        sampler: Sampler,
        followers: Followers,
        rows: Array,
        limits: Array,
    ) -> None:
        self.model, self.table, self.sampler, self.followers = model, table, sampler, followers
        self.rows, self.limits = rows, limits

    def climb(
        self,
        places: Array,
        rounds: int,
        random: np.random.Generator,
        advance: Callable[[float], None],
        stops_inside: bool = True,
    ) -> tuple[Array, Array]:
        """Each row's best move, and whether it gets in. Without a score to climb, this samples."""
        best, is_in = self.sampler.cells[:, places], np.zeros(len(places), bool)
        heights = np.full(len(places), -np.inf)
        for _ in range(rounds):
            advance(1)
            if not len(waiting := np.flatnonzero(~(is_in & stops_inside))):
                continue
            each = waiting.repeat(_PER_ROUND)
            lenders = random.choice(np.flatnonzero(is_in) if is_in.any() else waiting, len(each))
            unchanged = best[:, lenders] == self.sampler.cells[:, places[lenders]]
            donors = np.where(unchanged, np.inf, best[:, lenders])
            tried = self.sampler.propose(
                places[each], best[:, each], donors, self.limits[places[each]], random
            )
            moved, valid = self.applied(places[each], tried)
            leanings = self.model.leanings(moved)
            if leanings is None:  # wander, so that later moves combine earlier ones
                leanings, heights[waiting] = (
                    self.model.accepts(moved) + random.random(len(each)) / 2,
                    -np.inf,
                )
            leanings = np.where(valid, leanings, -np.inf).reshape(-1, _PER_ROUND)
            winners = np.arange(len(waiting)) * _PER_ROUND + leanings.argmax(axis=1)
            better = valid[winners] & (leanings.max(axis=1) >= heights[waiting])
            if better.any():
                best[:, waiting[better]] = tried[:, winners[better]]
                heights[waiting[better]] = leanings.max(axis=1)[better]
                is_in[waiting[better]] = self.model.accepts(moved.take(winners[better]))
        return best, is_in

    def cheapened(self, places: Array, best: Array, random: np.random.Generator) -> Array:
        """Cut each successful move back as far as it still works."""
        changed = best != self.sampler.cells[:, places]
        paid = total_prices(self.sampler.moves(places, best), len(places))
        for attempt in range(24):
            # First drop single cells, then shorten them, then shorten the whole move.
            one = np.arange(len(best))[:, None] == (changed * random.random(best.shape)).argmax(
                axis=0
            )
            share = 0.0 if attempt < 6 else 1 - 0.5 ** (1 + attempt % 6)
            tried = self.sampler.between(places, best, np.where(one | (attempt >= 18), share, 1.0))
            moved, valid = self.applied(places, tried)
            price = total_prices(self.sampler.moves(places, tried), len(places))
            works = valid & (price <= paid) & self.model.accepts(moved)
            best[:, works], paid[works] = tried[:, works], price[works]
            changed = best != self.sampler.cells[:, places]
        return best

    def applied(self, places: Array, after: Array) -> tuple[Table, Array]:
        """The rows after their moves, and which moves are allowed. The others are not made."""
        before = self.table.take(self.rows[places])
        own = self.sampler.moves(places, after)
        moves = followed(self.followers, before, own)
        valid = total_prices(own, len(places)) < self.limits[places]
        valid &= allowed(self.followers, before, own, moves)
        return before.edited(move.subset(valid[move.rows]) for move in moves), valid
