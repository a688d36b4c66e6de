"""How many rows it takes to trust the accuracy of the best cutoffs."""

import math
from bisect import bisect_left
from numbers import Integral, Real

from gameproof._util.errors import InputError
from gameproof.data.labels import Stakes, differ_by_row

_MOST_ROWS = 2**62


def sample_error(
    rows: int,
    delta: float = 0.05,
    pieces: int = 1,
    rademacher: float = 0.0,
    vc_dimension: int | None = None,
) -> float:
    """Hardt's bound on the gap between sample and true error, for all cutoffs at once.

    It holds with probability 1 − delta, for plain accuracy on independent rows.

    Parameters
    ----------
    rows : int
    delta : float
    pieces : int
        How many separable costs the cost is the cheapest of.
    rademacher : float
        The Rademacher complexity of the class of targets: 0 for one fixed target.
    vc_dimension : int, optional
        Bounds that complexity, in place of `rademacher`.

    Examples
    --------
    >>> round(sample_error(1_000_000), 3)
    0.032
    """
    _check_delta(delta)
    for name, count in {"rows": rows, "pieces": pieces, "vc_dimension": vc_dimension}.items():
        if not (isinstance(count, Integral) and count >= 1) and (count, name) != (
            None,
            "vc_dimension",
        ):
            raise InputError(f"{name} must be a whole number of 1 or more, not {count!r}.")
    if not (isinstance(rademacher, Real) and 0 <= rademacher <= 1):
        raise InputError(f"rademacher must be a number from 0 to 1, not {rademacher!r}.")
    if vc_dimension is not None:
        if rademacher:
            raise InputError("Give either rademacher or vc_dimension, not both.")
        share = min(vc_dimension / rows, 1)  # Sauer's lemma, then Massart's
        rademacher = math.sqrt(2 * share * math.log(math.e / share))
    cutoffs = 8 * math.sqrt(pieces * math.log(rows + 1) / rows)
    return 4 * rademacher + cutoffs + math.sqrt(2 * math.log(2 / delta) / rows)


def sample_size(
    error: float,
    delta: float = 0.05,
    pieces: int = 1,
    rademacher: float = 0.0,
    vc_dimension: int | None = None,
) -> int:
    """The fewest rows for which `sample_error` is at most `error`.

    The best cutoffs on that many rows are within twice `error` of the strategic maximum.
    """
    least = sample_error(_MOST_ROWS, delta, pieces, rademacher, vc_dimension)
    if not (isinstance(error, Real) and error >= least):
        raise InputError(
            f"No number of rows brings the error to {error!r}; it stays above {least:.3g}, "
            "which includes four times rademacher."
        )

    def is_enough(rows: int) -> bool:
        return sample_error(rows, delta, pieces, rademacher, vc_dimension) <= error

    return 1 + bisect_left(range(1, _MOST_ROWS), True, key=is_enough)


def accuracy_error(
    sizes: tuple[int, int], stakes: Stakes, pieces: int, delta: float, mixed: bool = False
) -> float:
    """The same gap for accuracy weighted by the stakes, from the numbers of cheaters and deserving.

    Given those numbers, each class's rate is a distribution function of its own sample. Unless the
    stakes are balanced, the classes' shares are estimates too, and take a third of `delta`. A
    `mixed` accuracy averages one with gaming and one without, and each takes half. Nothing bounds
    the weight of a row under stakes that differ by row, so the gap is then 1.
    """
    _check_delta(delta)
    if not all(sizes) or differ_by_row(stakes):
        return 1.0
    spread = math.log(2 * (2 if stakes == "balanced" else 3) * (1 + mixed) / delta) / 2
    # One piece: Dvoretzky, Kiefer and Wolfowitz. More: Massart's lemma and McDiarmid's inequality.
    errors = [
        math.sqrt(spread / size) + (pieces > 1) * math.sqrt(2 * pieces * math.log(size + 1) / size)
        for size in sizes
    ]
    if stakes == "balanced":
        return min(sum(errors) / 2, 1.0)
    ratio = (
        1.0
        if isinstance(stakes, str)
        else float(stakes["false_accept"]) / float(stakes["false_reject"])
    )
    seen, doubt = sizes[0] / sum(sizes), math.sqrt(spread / sum(sizes))
    rates = (max(seen - doubt, 0), seen, min(seen + doubt, 1))
    low, share, high = (ratio * rate / (ratio * rate + 1 - rate) for rate in rates)
    return min(share * errors[0] + (1 - share) * errors[1] + max(share - low, high - share), 1.0)


def _check_delta(delta: float) -> None:
    if not (isinstance(delta, Real) and 0 < delta < 1):
        raise InputError(f"delta must lie between 0 and 1, not {delta!r}.")
