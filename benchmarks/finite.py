"""Finite games on random points in the plane, against the direct integer program."""

import time
import warnings
from functools import partial

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.spatial import KDTree
from sklearn.exceptions import ConvergenceWarning

import gameproof as gp
from benchmarks.harness import duration, times

CAP = 20
CASES = [("cheaters", 1_000_000), ("everyone", 200), ("everyone", 500), ("everyone", 10_000)]


def plane(size, labels):
    """The distances below 1 between points that have about nine such neighbours, and labels."""
    rng, side = np.random.default_rng(0), np.sqrt(size * np.pi / 9)
    points = rng.random((size, 2)) * side
    tree = KDTree(points)
    costs = tree.sparse_distance_matrix(tree, 1, output_type="coo_matrix").tocsr()
    flipped = rng.random(size) < (0.5 if labels == "noise" else 0.2)
    return costs, (points[:, 0] > side / 2) ^ flipped


def direct(costs, deserving):
    """HiGHS with one binary for each point's being accepted and one for its person's getting in."""
    size = len(deserving)
    own, reach = sparse.identity(size, format="csr"), costs.copy()
    reach.data[:] = 1
    person, point = reach.nonzero()
    person, point = person[~deserving[person]], point[~deserving[person]]
    rows = sparse.bmat([[-reach[deserving], own[deserving]], [own[point], -own[person]]])
    return milp(
        np.r_[np.zeros(size), np.where(deserving, -1, 1)],
        constraints=LinearConstraint(rows, ub=0),
        integrality=1,
        bounds=Bounds(0, 1),
        options={"time_limit": CAP, "mip_rel_gap": 0},
    )


def once(call):
    start = time.perf_counter()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        result = call()
    return time.perf_counter() - start, result


def run(settings):
    """Solving games on random points in the plane, with about nine neighbours each.

    Labels come from a half-plane with 20% flipped, or are pure noise. gameproof gets 55 s and the
    direct integer program in HiGHS 20 s; where that runs out, the ratio is a lower bound. The gap
    is the proven bound less the accuracy. Each time is from one run, after a warm-up.
    """
    for who in ["cheaters", "everyone"]:
        gp.solve_finite_game(*plane(100, "noise"), gain=1, who=who)
    for labels in ["half-plane", "noise"]:
        for who, full in CASES:
            size = max(50, round(full * settings.size))
            game = plane(size, labels)
            solve = partial(gp.solve_finite_game, *game, gain=1, who=who, time_limit=55)
            ours, solution = once(solve)
            peer = ratio = "not run"
            if full <= 500:
                theirs, program = once(partial(direct, *game))
                accuracy = ((~game[1]).sum() - program.fun) / size if program.success else None
                if (
                    accuracy
                    and not solution.accuracy - 1e-6 <= accuracy <= solution.upper_bound + 1e-6
                ):
                    raise AssertionError(f"HiGHS found {accuracy}, gameproof {solution.accuracy}.")
                over = "" if program.success else "over "
                peer, ratio = over + duration(theirs), over + times(theirs / ours)
            yield {
                "labels": labels,
                "who games": who,
                "points": f"{size:,}",
                "gameproof": duration(ours),
                "accuracy": solution.accuracy,
                "gap": "proven optimal"
                if solution.optimal
                else f"{solution.upper_bound - solution.accuracy:.4f}",
                "HiGHS": peer,
                "HiGHS / gameproof": ratio,
            }
