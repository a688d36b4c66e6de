"""The best cutoff for each of several pieces. A rule accepts where every level meets its cutoff.

All values are signed weights that sum to 1 in size: positive for cheaters. A row that games gets in
if, for some piece, its `reach` is above the lowest level that the rule accepts.
"""

import math
from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from gameproof._util.errors import InputError
from gameproof.data.dataset import Dataset
from gameproof.data.table import Array
from gameproof.solvers.closure import heaviest_closure
from gameproof.solvers.orthant import heaviest_orthant
from gameproof.solvers.sweep import best_cutoff, between

_MOST_DEPENDENT = 16


class Found(NamedTuple):
    """Cutoffs, their accuracy above that of accepting everybody, and a bound on that for any."""

    cutoffs: Array
    gain: float
    bound: float


def one_on_domain(domain: Array, own: Array, reach: Array, data: Dataset, gaming: Array) -> Found:
    """One piece. Number the domain's levels from 1, and find the last that accepts each row."""
    values = np.unique(domain)
    last = np.searchsorted(values, own, side="right")
    last[gaming] = np.maximum(last, np.searchsorted(values, reach))[gaming]
    low, high, gain = best_cutoff(last + 1.0 * ~data.deserving, data)
    candidates = np.concatenate([[-np.inf], values, [np.inf]])
    cutoff = between(low, high) if math.isinf(low + high) else candidates[int(low + high) // 2]
    return Found(np.array([cutoff]), gain, gain)


def against_everyone(
    reaches: Array, values: Array, attain: Callable[[Array], Array], deadline: float
) -> Found:
    """The rejected rows are an orthant of reaches, whose corner the rule must really attain."""
    order = np.concatenate([np.flatnonzero(values < 0), np.flatnonzero(values > 0)])
    return Found(*heaviest_orthant(reaches.take(order, axis=1), values[order], attain, deadline))


def widened(found: Found, reaches: Array, attain: Callable[[Array], Array], far: float) -> Found:
    """Move the cutoffs off the last rejected reach, as far toward midway as changes no outcome."""
    if np.isinf(found.cutoffs).any():
        return found
    nexts = [
        np.min(np.where(r > c, r, np.inf)) for r, c in zip(reaches, found.cutoffs, strict=True)
    ]
    room = np.where(np.isinf(nexts), far, nexts - found.cutoffs)
    for halvings in range(1, 20):
        cutoffs = attain(found.cutoffs + room / 2**halvings)
        if (cutoffs < nexts).all():
            return found._replace(cutoffs=cutoffs)
    return found


def against_cheaters(levels: Array, reaches: Array, values: Array, in_space: bool) -> Found:
    """Accepting a deserving row lets in whoever can reach one of its levels: a closure problem."""
    deserving, cheaters = np.flatnonzero(values < 0), np.flatnonzero(values > 0)
    causes, effects, nodes = [], [], len(values)
    for level, reach in zip(levels, reaches, strict=True):
        # Node k of a chain stands for letting in the k + 1 cheaters who reach highest.
        order = cheaters[np.argsort(-reach[cheaters])]
        chain = nodes + np.arange(len(order))
        admitted = np.searchsorted(-reach[order], -level[deserving])
        # Skips as in a Fenwick tree keep paths short, and with them the search for the cut.
        steps = np.arange(1, len(order) + 1)
        skips = np.flatnonzero((steps % 2 == 0) & (steps & (steps - 1) > 0))
        causes += [chain, chain[1:], chain[skips], deserving[admitted > 0]]
        effects += [order, chain[:-1], chain[(steps & (steps - 1))[skips] - 1]]
        effects.append(chain[admitted[admitted > 0] - 1])
        nodes += len(order)
    worth = np.append(-values, np.zeros(nodes - len(values)))
    taken = heaviest_closure(worth, np.concatenate(causes), np.concatenate(effects))
    cutoffs = levels[:, deserving[taken[deserving]]].min(axis=1, initial=np.inf)
    stopped = cheaters[(reaches[:, cheaters] <= cutoffs[:, None]).all(axis=0)]
    if not len(stopped):
        return Found(np.full(len(levels), -np.inf), 0.0, 0.0)
    if in_space:
        cutoffs = np.minimum((cutoffs + levels[:, stopped].max(axis=1)) / 2, cutoffs)
    rejected = deserving[(levels[:, deserving] < cutoffs[:, None]).any(axis=0)]
    gain = float(values[stopped].sum() + values[rejected].sum())
    return Found(cutoffs, gain, gain)


def attainable_on_domain(levels: Array) -> Callable[[Array], Array]:
    """From cutoffs to the lowest levels among the domain's points that meet them all."""
    return lambda cutoffs: levels[:, (levels >= cutoffs[:, None]).all(axis=0)].min(
        axis=1, initial=np.inf
    )


def attainable_in_space(directions: Array, rounding: Array) -> Callable[[Array], Array]:
    """The same for linear pieces, where all points exist.

    By duality each minimal linear dependence among the directions is one condition. If its
    coefficients have one sign it can empty the rule; if one differs it bounds that piece's level.
    """
    dependences = [sign * mix for mix in _circuits(directions) for sign in (1, -1)]
    if not dependences:
        return lambda cutoffs: cutoffs
    mixes = np.array([mix for mix in dependences if (mix < 0).sum() <= 1]).reshape(
        -1, len(directions)
    )
    empties, bounds = mixes[(mixes >= 0).all(axis=1)], mixes[(mixes < 0).any(axis=1)]
    bounded = bounds.argmin(axis=1) if len(bounds) else np.zeros(0, int)
    shares = np.maximum(bounds, 0) / -bounds.min(axis=1, keepdims=True, initial=0)

    def attain(cutoffs: Array) -> Array:
        if (empties @ cutoffs > empties @ rounding).any():
            return np.full(len(cutoffs), np.inf)
        lowest = cutoffs.copy()
        np.maximum.at(lowest, bounded, shares @ cutoffs)
        return lowest

    return attain


def _circuits(directions: Array) -> list[Array]:
    """The coefficients of every minimal set of linearly dependent directions."""
    directions = directions / np.maximum(np.abs(directions).max(axis=0), 1e-300)  # units differ
    lengths = np.linalg.norm(directions, axis=1)
    units, pieces = directions / lengths[:, None], len(directions)
    rank = np.linalg.matrix_rank(units, tol=1e-10)
    if rank < pieces > _MOST_DEPENDENT:
        raise InputError(
            f"At most {_MOST_DEPENDENT} pieces can be linearly dependent, not {pieces}."
        )
    circuits = []
    for size in range(2, rank + 2 if rank < pieces else 0):
        for members in map(list, combinations(range(pieces), size)):
            left, singular, _ = np.linalg.svd(units[members], full_matrices=size > units.shape[1])
            if (singular > 1e-10).sum() == size - 1 and np.abs(left[:, -1]).min() > 1e-10:
                mix = np.zeros(pieces)
                mix[members] = left[:, -1] / lengths[members]
                circuits.append(mix)
    return circuits
