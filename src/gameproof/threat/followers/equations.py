"""Formulas that rows obey: sums, and products of powers. They give bounds that are tight."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from gameproof.data.table import Array
from gameproof.threat.followers.rule import NEGLIGIBLE, mode, rounding_unit
from gameproof.threat.followers.rule import spread as spread_of


class Scale(NamedTuple):
    """A function in which a relation may be linear, and how a formula writes it."""

    function: Callable[[Array], Array]
    text: str

    def of(self, cells: Array) -> Array:
        with np.errstate(all="ignore"):
            values = self.function(cells)
        return np.where(np.isfinite(values), values, np.nan)


PLAIN, LOG = Scale(np.asarray, "{}"), Scale(lambda x: np.log(np.abs(x)), "log({})")
LOG1P = Scale(np.log1p, "log1p({})")


class Plane(NamedTuple):
    """The column is about `slopes` times the inputs at `places`, in the rows that are `close`.

    `share` is their part of those tried. It `is_exact` if they are many, and leave next to nothing.
    """

    places: list[int]
    slopes: Array
    close: Array
    share: float
    is_exact: bool


def fitted_plane(
    cells: Array, heights: Array, pool: Array, places: list[int], is_input: Array
) -> Plane | None:
    """A linear fit of `heights`, the `cells` on some scale, if nearly all rows lie on it.

    It starts from the columns of `pool` at `places`, adds any that `is_input` and that stale cells
    had hidden, and drops those that add nothing. Least trimmed squares leaves the stale cells out.
    """
    usable = ~(np.isnan(heights) | np.isnan(pool[:, places]).any(axis=1))
    for value in piled_up(cells) if len(places) else ():
        usable &= cells != value
    rows = np.flatnonzero(usable)
    if len(rows) < len(places) + 6 or len(np.unique(heights[rows])) < 4:
        return None
    heights, cells = heights[rows], cells[rows]
    spread = spread_of(heights)
    grain = rounding_unit(cells)  # what rounding does to the heights
    if grain and not np.array_equal(heights, cells):
        grain /= _quantile(np.abs(cells), 0.5)
    least, most = 1e-7 * spread + min(grain, 0.01 * spread) / 2, 0.03 * spread + grain / 2
    # Most columns are told by a few rows to follow no plane.
    glance = _trimmed_fit(pool[:, places][rows[:200]], heights[:200], least, most)[1]
    if _quantile(np.abs(glance), 0.7) > most + 0.05 * spread:
        return None
    for _ in range(8):
        inputs = pool[:, places][rows]
        slopes, residuals = _trimmed_fit(inputs, heights, least, most)
        typical = max(_quantile(np.abs(residuals), 0.8), least)
        close = np.abs(residuals) <= 3 * typical
        # A small term shows in the rows that are close, and one that is mostly zero in the others.
        suspects = (rows[close], residuals[close]), (rows, np.clip(residuals, -spread, spread))
        found = (_most_correlated(*each, pool, is_input, least) for each in suspects)
        hidden = next((each for each in found if each not in (None, *places)), None)
        if hidden is None or np.isnan(pool[rows, hidden]).any() or typical > 2 * most:
            break
        places = [*places, hidden]
    places = places[: len(slopes)]
    if typical > most:
        return None
    while len(places) > 1:
        weakest, effect = _weakest(inputs[close], slopes)
        if effect > typical / 2:
            break
        places, inputs = [*places[:weakest], *places[weakest + 1 :]], np.delete(inputs, weakest, 1)
        slopes = _least_squares(inputs[close], heights[close])[:-1]
    is_exact = (
        typical < 0.005 * spread and close.mean() > 0.85 and close.sum() > 50 + 5 * len(places)
    )
    return Plane(places, slopes, rows[close], close.mean(), is_exact) if slopes.all() else None


def sums(cells: Array, terms: Sequence[str], inputs: Array, slopes: Array) -> Iterator[str]:
    """Formulas for cells that are linear in `inputs`, from the plainest numbers to the longest."""
    options = []
    for rounded in _roundings(slopes):
        parts = [_times(slope, term) for slope, term in zip(rounded, terms, strict=True)]
        body = summed(sorted(parts, key=lambda part: part.startswith("-")))
        rest = np.median(cells - (values := inputs @ rounded), keepdims=True)
        options.append((body, values))
        options += [(summed([body, number(c[0])]), values + c) for c in _roundings(rest) if c[0]]
    return _closest(cells, options)


def summed(parts: Sequence[str]) -> str:
    """The parts as a sum, in which one that starts with a minus is subtracted."""
    first, *rest = parts
    return first + "".join(f" - {p[1:]}" if p.startswith("-") else f" + {p}" for p in rest)


def products(cells: Array, terms: Sequence[str], inputs: Array, powers: Array) -> Iterator[str]:
    """The same for cells that are a product of powers of the `inputs`."""
    options = []
    for rounded in _roundings(powers):
        above, below = (
            [_raised(t, sign * p) for t, p in zip(terms, rounded, strict=True) if sign * p > 0]
            for sign in (1, -1)
        )
        with np.errstate(all="ignore"):
            factor = np.median(cells / (values := np.prod(inputs**rounded, axis=1)), keepdims=True)
        for (plain,) in _roundings(factor) if np.isfinite(factor) else ():
            head = _times(plain, " * ".join(above)) if above else number(plain)
            options.append((" / ".join([head, *below]), plain * values))
    return _closest(cells, options)


def _closest(cells: Array, options: list[tuple[str, Array]]) -> Iterator[str]:
    """The first few formulas whose values are about as close to the cells as any."""
    errors = [np.abs(values - cells).mean() for _, values in options]
    allowed = (
        2.2 * min(errors, default=0)
        + 1e-7 * np.abs(cells).mean()
        + NEGLIGIBLE * spread_of(cells) / 2
    )
    return islice((text for (text, _), e in zip(options, errors, strict=True) if e <= allowed), 3)


def capped(text: str, cells: Array) -> str:
    """The formula, held to each end of the column at which cells pile up."""
    for value in piled_up(cells):
        if value in (np.nanmin(cells), np.nanmax(cells)):
            text = f"{'min' if value > np.nanmin(cells) else 'max'}({text}, {number(value)})"
    return text


def number(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def piled_up(cells: Array) -> list[float]:
    """The values at which a column of many is capped, or zero for most people."""
    filled = cells[~np.isnan(cells)]
    if not len(filled):
        return []
    heavy = max(5, 0.01 * len(filled), 3 * len(filled) / len(np.unique(filled)))
    values = dict.fromkeys([filled.min(), filled.max(), mode(filled)])
    return [value for value in values if (filled == value).sum() > heavy]


def _quantile(values: Array, share: float) -> float:
    place = int(share * len(values))
    return float(np.partition(values, place)[place])


def _least_squares(inputs: Array, heights: Array) -> Array:
    """The slopes, then the intercept. Far rows weigh less, or one stale cell there would rule."""
    center = inputs.mean(axis=0)
    sizes = np.abs(inputs - center).mean(axis=0) + 1e-7 * np.abs(center) + 1e-100
    design = np.column_stack([(inputs - center) / sizes, np.ones(len(inputs))])
    weighted = design.T / np.maximum(np.abs(design).max(axis=1) / 3, 1) ** 2
    ridge = 1e-14 * len(design) * np.eye(design.shape[1])
    solution = np.linalg.solve(weighted @ design + ridge, weighted @ heights)
    return np.append(solution[:-1] / sizes, solution[-1] - center @ (solution[:-1] / sizes))


def _trimmed_fit(
    inputs: Array, heights: Array, least: float, hopeless: float
) -> tuple[Array, Array]:
    """The slopes, and each row's residual. It gives up once most stall above `hopeless`."""
    kept, before = np.ones(len(heights), bool), np.inf
    for turn in range(8):
        solution = _least_squares(inputs[kept], heights[kept])
        residuals = heights - inputs @ solution[:-1] - solution[-1]
        typical = _quantile(np.abs(residuals), 0.8)
        if typical > max(hopeless, 0.85 * before):
            break
        kept = np.abs(residuals) <= max((3 if turn >= 6 else 1) * typical, 3 * least)
        if max(typical, before) <= least:
            break
        before = typical
    return solution[:-1], residuals


def _most_correlated(
    rows: Array, residuals: Array, pool: Array, is_input: Array, least: float
) -> int | None:
    """The complete column of `pool` that explains much of the residuals in these rows, if any."""
    if residuals.std() <= least:
        return None
    rows, residuals = rows[:500], residuals[:500] - residuals[:500].mean()
    centered = pool[rows] - pool[rows].mean(axis=0)
    squares = np.einsum("ij,ij->j", centered, centered) * (residuals @ residuals)
    explained = np.nan_to_num((residuals @ centered) ** 2 / np.maximum(squares, 1e-300))
    best = int((explained := explained * is_input).argmax())
    return best if explained[best] * len(rows) > 2 * np.log(pool.shape[1]) + 12 else None


def _weakest(inputs: Array, slopes: Array) -> tuple[int, float]:
    """The input that adds least beside the others, and the typical residual without it."""
    terms = (inputs - inputs.mean(axis=0)) * slopes
    sizes = np.maximum(terms.std(axis=0), 1e-300)
    correlations = (terms / sizes).T @ (terms / sizes) / len(terms)
    effects = sizes / np.sqrt(
        np.abs(np.linalg.inv(correlations + 1e-12 * np.eye(len(sizes))).diagonal())
    )
    return int(effects.argmin()), float(effects.min())


def _roundings(numbers: Array) -> Iterator[Array]:
    """The numbers to ever more digits."""
    options = (tuple(_rounded(each, digits) for each in numbers) for digits in (1, 2, 3, 4, 6, 12))
    return map(np.array, dict.fromkeys(options))


def _rounded(value: float, digits: int) -> float:
    """As a decimal, or as a fraction like 1/12 if that is much closer."""
    plain, divisor = float(f"{value:.{digits}g}"), float(f"{1 / (value or 1):.{digits}g}")
    is_fraction = abs(divisor) > 1 and _is_whole(divisor)
    return (
        1 / divisor if is_fraction and abs(1 / divisor - value) < abs(plain - value) / 3 else plain
    )


def _is_whole(value: float) -> bool:
    return abs(value - round(value)) < 1e-9 and abs(value) < 1e6


def _times(factor: float, term: str) -> str:
    sign, size = "-" * bool(factor < 0), abs(factor)
    if size == 1:
        return sign + term
    if 0 < size < 1 and _is_whole(1 / size):
        return f"{sign}{term} / {round(1 / size)}"
    return f"{sign}{number(size)} * {term}"


def _raised(term: str, power: float) -> str:
    return {1: term, 0.5: f"sqrt({term})"}.get(power, f"{term} ** {number(power)}")
