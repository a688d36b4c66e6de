"""The best rule for any cost matrix."""

import math
import time
import warnings
from dataclasses import dataclass
from numbers import Real
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from gameproof._util.errors import InputError
from gameproof.data.design import Matrix
from gameproof.data.labels import non_negative
from gameproof.data.table import Array
from gameproof.solvers.closure import heaviest_closure
from gameproof.theory.covering import best_cover


@dataclass(frozen=True, eq=False)
class FiniteSolution:
    """The points to accept, their accuracy after gaming, and what no rule exceeds."""

    accepted: Array
    accuracy: float
    upper_bound: float

    @property
    def optimal(self) -> bool:
        return self.accuracy == self.upper_bound


def solve_finite_game(
    costs: Matrix,
    deserving: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    gain: ArrayLike,
    who: Literal["cheaters", "everyone"] = "cheaters",
    time_limit: float | None = 60,
) -> FiniteSolution:
    """Choose the accepted points so that the weighted accuracy after gaming is highest.

    Parameters
    ----------
    costs : square matrix, dense or sparse
        `costs[i, j]` is the price of moving from i to j. In a sparse matrix a stored zero is a free
        move and an absent entry an impossible one. Staying is always free.
    deserving : booleans
    weights : array, optional
        A point of weight zero can still be claimed.
    gain : float or array
    who : "cheaters" or "everyone"
        The first takes one minimum cut. The second is NP-hard.
    time_limit : float, optional
        Seconds for the hard case. A search that runs out warns, and returns its best rule.

    Examples
    --------
    >>> costs = [[0, 1, 3], [1, 0, 1], [3, 1, 0]]
    >>> solve_finite_game(costs, [False, True, True], gain=2, who="everyone")
    FiniteSolution(accepted=array([False, False,  True]), accuracy=1.0, upper_bound=1.0)
    """
    deadline = deadline_after(time_limit)
    if who not in ("cheaters", "everyone"):
        raise InputError(f'who must be "cheaters" or "everyone", not {who!r}.')
    deserving = _array("deserving", deserving)
    if deserving.ndim != 1 or not len(deserving) or not np.isin(deserving, (0, 1)).all():
        raise InputError("deserving must hold True or False for each point.")
    deserving = deserving.astype(bool)
    weights = _per_point("weights", 1 if weights is None else weights, len(deserving))
    if not weights.any():
        raise InputError("The weights are all zero.")
    weights = weights / weights.max()
    reach = _reach(costs, _per_point("gain", gain, len(deserving)))
    values = np.where(deserving, weights, -weights)
    if who == "cheaters":
        claims = reach[values < 0].tocoo()
        opens = values[claims.col] > 0
        cheaters = np.flatnonzero(values < 0)[claims.row[opens]]
        accepted = heaviest_closure(values, claims.col[opens], cheaters) & deserving
        slack, gets_in = 0.0, np.where(deserving, accepted, reach @ accepted)
    else:
        accepted, slack = best_cover(reach, values, deadline)
        gets_in = reach @ accepted
    accuracy = 1 - float(weights[gets_in != deserving].sum() / weights.sum())
    solution = FiniteSolution(accepted, accuracy, min(accuracy + slack / float(weights.sum()), 1.0))
    if not solution.optimal:
        warn_out_of_time(accuracy, solution.upper_bound)
    return solution


def deadline_after(time_limit: float | None) -> float:
    if time_limit is not None and not (isinstance(time_limit, Real) and time_limit >= 0):
        raise InputError(f"time_limit must be a number of seconds or None, not {time_limit!r}.")
    return math.inf if time_limit is None else time.monotonic() + time_limit


def warn_out_of_time(accuracy: float, bound: float) -> None:
    warnings.warn(
        f"The search ran out of time at accuracy {accuracy:.4f}. No rule exceeds {bound:.4f}; "
        "raise time_limit to narrow the gap.",
        ConvergenceWarning,
        stacklevel=3,
    )


def _array(name: str, values: ArrayLike) -> Array:
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError(f"The rows of {name} differ in length.") from None


def _per_point(name: str, values: ArrayLike, points: int) -> Array:
    array = _array(name, values)
    if array.dtype.kind not in "biuf" or array.shape not in ((), (points,)):
        raise InputError(f"{name} must be one number, or one for each of the {points:,} points.")
    return non_negative(np.broadcast_to(array.astype(np.float64), points), name, None)


def _reach(costs: Matrix, gains: Array) -> sparse.csr_array:
    """Who can afford which point, their own included."""
    if isinstance(costs, pd.DataFrame) and set(costs.index) == set(costs.columns):
        costs = costs[costs.index]
    if getattr(costs, "format", "") in ("dia", "bsr"):
        raise InputError("Give sparse costs as COO, CSR or CSC, which keep stored zeros apart.")
    is_sparse = sparse.issparse(costs)
    costs = sparse.coo_array(costs, copy=True) if is_sparse else _array("costs", costs)
    if costs.shape != (len(gains),) * 2 or costs.dtype.kind not in "biuf":
        raise InputError(
            f"costs must be a matrix of numbers with a row and a column for each of the "
            f"{len(gains):,} points in deserving, but has shape {costs.shape}."
        )
    if is_sparse:
        costs = costs.tocsr()  # adds up repeated entries, and keeps stored zeros
    if not (costs.data if is_sparse else costs).min(initial=0) >= 0:
        raise InputError("Costs must be zero or more. Use infinity for an impossible move.")
    if is_sparse:
        costs.data = costs.data < np.repeat(gains, np.diff(costs.indptr))
    else:
        costs = sparse.csr_array(costs < gains[:, None])
    reach = costs + sparse.eye_array(len(gains), dtype=bool, format="csr")
    reach.eliminate_zeros()
    return reach
