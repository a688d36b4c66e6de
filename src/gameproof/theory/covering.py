"""A finite game in which everyone games, as a covering problem.

Accepting a point serves the deserving people who can reach it, and lets in the cheaters who can.
"""

import math
import time
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, linprog, milp
from scipy.sparse.csgraph import connected_components

from gameproof._util.compiled import kernel
from gameproof.data.design import Matrix
from gameproof.data.table import Array

_BATCH_OPTIONS = 200  # tiny components share one call of the solver
_LARGE_OPTIONS = 2000  # from here on the solver may not get past its root, so it gets help
_MOST_ENTRIES = 3_000_000


@dataclass(frozen=True)
class _Cover:
    """`options`: which points each deserving person could use. `admits`: each point's cheaters."""

    points: Array
    options: sparse.csr_array
    admits: sparse.csr_array
    worth: Array
    harm: Array

    def part(self, people: Array) -> "_Cover":
        """Just these deserving people, their points and those points' cheaters."""
        options = self.options[people]
        points = np.unique(options.indices)
        admits = self.admits[points]
        cheaters = np.unique(admits.indices)
        return _Cover(
            self.points[points],
            _renumbered(options, points),
            _renumbered(admits, cheaters),
            self.worth[people],
            self.harm[cheaters],
        )

    def value(self, accepted: Array) -> float:
        return float(
            self.worth @ (self.options @ accepted > 0) - self.harm @ (accepted @ self.admits > 0)
        )


def best_cover(reach: sparse.csr_array, values: Array, deadline: float) -> tuple[Array, float]:
    """The points to accept, and how much better a rule could be. `values` are signed weights."""
    admits = reach[values < 0].T.tocsr().astype(np.float32)
    accepted = np.diff(admits.indptr) == 0  # no cheater can reach these
    waiting = (values > 0) & ~(reach @ accepted)
    options = reach[waiting].astype(np.float32)
    whole = _Cover(np.arange(len(values)), options, admits, values[waiting], -values[values < 0])
    whole = _without_dominated(whole.part(np.arange(options.shape[0])))
    slack, left = 0.0, whole.options.nnz
    for people in _batches(whole):
        cover = whole.part(people)
        # Small parts go first, and leave what they do not use to the large.
        allowance = (deadline - time.monotonic()) * min(1.0, 3 * cover.options.nnz / left)
        left -= cover.options.nnz
        chosen, bound = _solve(cover, time.monotonic() + allowance)
        accepted[cover.points[chosen]] = True
        slack += max(bound - cover.value(chosen), 0.0)
    return accepted, slack


def _without_dominated(cover: _Cover) -> _Cover:
    """Nobody needs a point if another of theirs admits only some of the same cheaters."""
    work = np.square(np.bincount(cover.admits.indices), dtype=float).sum()
    if not 0 < work < 2e8:
        return cover
    shared = (cover.admits @ cover.admits.T).tocoo()
    sizes = np.diff(cover.admits.indptr)
    better, worse = shared.row, shared.col
    shared.data = 1.0 * (
        (shared.data == sizes[better]) & ((sizes[better] < sizes[worse]) | (better < worse))
    )
    shared.eliminate_zeros()
    options = cover.options - cover.options.multiply(cover.options @ shared > 0)
    options.eliminate_zeros()
    return _Cover(cover.points, options, cover.admits, cover.worth, cover.harm)


def _batches(cover: _Cover) -> list[Array]:
    """The deserving people in groups that share no cheater, smallest first."""
    people, points = cover.options.shape
    if not people:
        return []
    used = sparse.diags_array(np.bincount(cover.options.indices, minlength=points) > 0, dtype=float)
    links = sparse.vstack([cover.options, (used @ cover.admits).T], format="csr")
    graph = sparse.block_array([[None, links], [links.T, None]])
    labels = connected_components(graph, directed=False)[1][:people]
    sizes = np.bincount(labels, np.diff(cover.options.indptr))
    order = np.argsort(sizes, kind="stable")
    batch = np.empty(len(sizes), int)
    batch[order] = np.cumsum(sizes[order]) // _BATCH_OPTIONS
    members = np.argsort(batch[labels], kind="stable")
    return np.split(members, np.flatnonzero(np.diff(batch[labels][members])) + 1)


def _solve(cover: _Cover, deadline: float) -> tuple[Array, float]:
    """The best points found, and a bound on their value."""
    candidates, bound = [np.zeros(len(cover.points), bool)], float(cover.worth.sum())

    def seconds(share: float) -> dict[str, float]:
        return {"time_limit": max(share * (deadline - time.monotonic()), 0.0)}

    # The solver's tolerances are absolute, and whole numbers let it round its bounds.
    weights = np.concatenate([cover.harm, cover.worth])
    unit = max(weights.min(), weights.max() / 1e6)
    if time.monotonic() < deadline and cover.options.nnz + cover.admits.nnz < _MOST_ENTRIES:
        costs, matrix, limits = _program(cover)
        if cover.options.nnz > _LARGE_OPTIONS:
            relaxed = linprog(
                costs / unit,
                matrix,
                limits,
                bounds=(0, 1),
                method="highs-ipm",
                options=seconds(0.7),
            )
            bound = -relaxed.fun * unit if relaxed.status == 0 else bound
        found = milp(
            costs / unit,
            constraints=LinearConstraint(matrix, ub=limits),
            integrality=np.arange(len(costs)) < len(cover.harm),
            bounds=Bounds(0, 1),
            options=seconds(0.6 if cover.options.nnz > _LARGE_OPTIONS else 0.9)
            | {"mip_rel_gap": 0},
        )
        if found.x is not None:
            candidates.append(cover.admits @ (found.x[: len(cover.harm)] < 0.5) == 0)
            if found.status == 0:
                return candidates[-1], cover.value(candidates[-1])
            bound = min(bound, -found.mip_dual_bound * unit)
    candidates.append(_annealed(cover, deadline))
    return max(candidates, key=cover.value), bound


def _program(cover: _Cover) -> tuple[Array, Matrix, Array]:
    """Minimize costs · x subject to matrix x ≤ limits. x begins with which cheaters get in."""
    (people, points), options = cover.options.shape, cover.options.tocoo()
    if np.diff(cover.admits.indptr)[options.col].sum() > _MOST_ENTRIES:
        # One variable per point and per person: compact, with a weak relaxation.
        admits = cover.admits.tocoo()
        blocks = [
            [-_picker(admits.col, len(cover.harm)), _picker(admits.row, points), None],
            [None, -cover.options, sparse.eye_array(people)],
        ]
        matrix = sparse.block_array(blocks, format="csr")
        return (
            np.concatenate([cover.harm, np.zeros(points), -cover.worth]),
            matrix,
            np.zeros(matrix.shape[0]),
        )
    # One variable per option. A person uses at most one, and those of their options that admit a
    # cheater share one constraint, which makes the relaxation nearly whole.
    needs = cover.admits[options.col].tocoo()
    keys = options.row[needs.row].astype(np.int64) * len(cover.harm) + needs.col
    pairs, constraint = np.unique(keys, return_inverse=True)
    uses = sparse.coo_array((needs.data, (constraint, needs.row)), (len(pairs), options.nnz))
    blocks = [
        [-_picker(pairs % len(cover.harm), len(cover.harm)), uses],
        [None, _picker(options.row, people).T],
    ]
    limits = np.concatenate([np.zeros(len(pairs)), np.ones(people)])
    return (
        np.append(cover.harm, -cover.worth[options.row]),
        sparse.block_array(blocks, format="csr"),
        limits,
    )


def _picker(columns: Array, width: int) -> sparse.csr_array:
    """One row for each of `columns`, with a 1 there."""
    return sparse.csr_array(
        (np.ones(len(columns)), columns, np.arange(len(columns) + 1)), (len(columns), width)
    )


def _renumbered(matrix: sparse.csr_array, columns: Array) -> sparse.csr_array:
    entries = (matrix.data, np.searchsorted(columns, matrix.indices), matrix.indptr)
    return sparse.csr_array(entries, (matrix.shape[0], len(columns)))


def _annealed(cover: _Cover, deadline: float) -> Array:
    """A good rule by simulated annealing, cooled so as to end by the deadline."""
    effects = sparse.hstack([cover.options.T, cover.admits], format="csr")
    values = np.append(cover.worth, -cover.harm)
    accepted, covered = np.zeros(len(cover.points), bool), np.zeros(len(values), np.int32)
    random, start = np.random.default_rng(0), time.monotonic()
    warmest, sweeps = 0.5 * float(np.abs(values).mean()), 20_000
    for sweep in range(sweeps + 1):
        progress = max(
            sweep / sweeps, (time.monotonic() - start) / max(0.9 * (deadline - start), 1e-9)
        )
        temperature = warmest * math.exp(-2.5 * progress) * (progress < 1)
        tolerated = random.standard_exponential(len(accepted)) * temperature
        _flip_points(effects.indptr, effects.indices, values, accepted, covered, tolerated)
        if progress >= 1:
            break
    return accepted


@kernel()
def _flip_points(
    starts: Array, people: Array, values: Array, accepted: Array, covered: Array, tolerated: Array
) -> None:
    """Flip each point whose flip loses no more than is `tolerated`. `covered` counts ways in."""
    for point in range(len(accepted)):
        mine = people[starts[point] : starts[point + 1]]
        sign, change = 1 - 2 * accepted[point], 0.0
        for person in mine:
            change += values[person] * (covered[person] == accepted[point])
        if sign * change > -tolerated[point]:
            accepted[point] = not accepted[point]
            for person in mine:
                covered[person] += sign
