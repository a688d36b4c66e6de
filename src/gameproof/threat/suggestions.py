"""What the rows suggest for a threat: groups of dummies, constraints, and codes for empty cells.

Each holds on every row, and would rarely do so by chance. Only the user can confirm it.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import pairwise

import numpy as np
import pandas as pd

from gameproof.data.table import Array
from gameproof.threat.formulas.formula import spelt

Pair = tuple[str, str]

_SCREENED_ROWS = 200  # on which all pairs of numbers are compared
_COUNTED_ROWS = 5000  # on which all pairs of flags are
_NEAREST = 3  # of the columns that may lie above another
_MOST_CODES, _SMALLEST_PILE, _MANY_VALUES = 4, 5, 10


def numbers_in(data: pd.DataFrame) -> dict[str, Array]:
    """The numeric columns as floats, with NaN for an empty cell."""
    numeric = (name for name, dtype in data.dtypes.items() if dtype.kind in "biuf")
    return {name: data[name].to_numpy(np.float64, na_value=np.nan) for name in numeric}


def flags_in(numbers: Mapping[str, Array]) -> dict[str, Array]:
    """The columns that hold both 0 and 1 and nothing else, as booleans."""
    return {
        name: cells == 1
        for name, cells in numbers.items()
        if ((cells == 0) | (cells == 1)).all() and np.ptp(cells)
    }


def dummy_groups(flags: Mapping[str, Array], taken: Collection[str]) -> dict[str, list[str]]:
    """Sets of flags of which no row has two, under names that are not `taken`."""
    by_stem = defaultdict(list)
    for name in flags:
        for sign in re.finditer(r"(?<=.)[_=:. -](?=.)", name):
            by_stem[name[: sign.start()]].append(name)
    found, left = [], dict(flags)
    for stem in sorted(by_stem, key=len):  # names show even the rare members
        members = [name for name in by_stem[stem] if name in left]
        counts = np.array([np.count_nonzero(left[name]) for name in members])
        if len(members) > 1 and (held := np.sum([left[n] for n in members], axis=0)).max() == 1:
            by_chance = (counts.sum() ** 2 - counts @ counts) / 2 / len(held)
            if by_chance >= 5 or held.all():
                found.append((stem, members))
                left = {name: cells for name, cells in left.items() if name not in members}
    found += [("group", members) for members in _exclusive(left)]
    groups: dict[str, list[str]] = {}
    for stem, members in found:
        names = (f"{stem}_{number}" if number > 1 else stem for number in range(1, 10**6))
        groups[next(n for n in names if n not in taken and n not in groups)] = members
    return groups


def nested_flags(flags: Mapping[str, Array]) -> list[Pair]:
    """The pairs (a, b) in which every row with a has b, but not the other way round."""
    names, (counts, together, rows) = list(flags), _counted(flags)
    by_chance = np.outer(counts, 1 - counts / rows)
    is_nested = (together == counts[:, None]) & (by_chance >= _telling(len(names)))
    is_nested &= counts[:, None] < counts
    pairs = _nearest_above(is_nested, counts, names)
    return [(a, b) for a, b in pairs if not (flags[a] & ~flags[b]).any()]


def are_nested(columns: Iterable[Array]) -> bool:
    """Whether these are flags, each with all the rows of the last and more. None is computed."""
    flags = sorted(columns, key=np.count_nonzero)
    return all(np.isin(cells, (0, 1)).all() for cells in flags) and all(
        (a <= b).all() and (a < b).any() for a, b in pairwise(flags)
    )


def _inequalities(numbers: Mapping[str, Array]) -> list[Pair]:
    """The pairs (a, b) in which a is never above b, and not for their scales alone."""
    names = [name for name, cells in numbers.items() if len(_distinct(cells)[0]) > 2]
    if len(names) < 2:
        return []
    sample = np.column_stack([_spread(numbers[name], _SCREENED_ROWS) for name in names])
    frame = pd.DataFrame(sample)
    may_hold = frame.quantile(0.95).to_numpy()[:, None] > frame.quantile(0.05).to_numpy()
    np.fill_diagonal(may_hold, False)
    for row in sample.astype(np.float32):
        may_hold &= ~(row[:, None] > row)
    pairs = _nearest_above(may_hold, frame.mean().to_numpy(), names)
    return [(a, b) for a, b in pairs if _is_limit(numbers[a], numbers[b], len(names))]


def constraints(nested: list[Pair], numbers: Mapping[str, Array]) -> list[str]:
    """Formulas for `nested` flags and for inequalities, without those that two others imply."""
    texts = [f"not {spelt(a)} or {spelt(b)}" for a, b in _direct(nested)]
    for a, b in _direct(_inequalities(numbers)):
        has_gaps = np.isnan(numbers[a]).any() or np.isnan(numbers[b]).any()
        # A comparison with an empty cell is false.
        texts.append(f"not {spelt(a)} > {spelt(b)}" if has_gaps else f"{spelt(a)} <= {spelt(b)}")
    return texts


def empty_codes(cells: Array) -> list[int]:
    """Whole numbers that pile up apart from the rest, such as -7 in a count, or 9999."""
    values, counts = _distinct(cells)
    low = _codes_below(values, counts)
    high = _codes_below(-values[low:][::-1], counts[low:][::-1], are_amounts=False)
    return [int(value) for value in (*values[:low], *values[len(values) - high :])]


def _codes_below(values: Array, counts: Array, are_amounts: bool = True) -> int:
    """How many of the lowest of the sorted `values` are codes. Amounts are seldom negative."""
    for size in range(min(_MOST_CODES, len(values) - 3), 0, -1):
        codes, rest = values[:size], values[size:]
        if (codes % 1).any() or np.abs(codes).max() > 1e15 or counts[:size].max() < _SMALLEST_PILE:
            continue
        gap, span = rest[0] - codes[-1], rest[-1] - rest[0]
        are_nines = all(re.fullmatch(r"9+[6-9]", f"{abs(code):.0f}") for code in codes)
        are_piles = len(rest) >= _MANY_VALUES and counts[:size].min() >= _SMALLEST_PILE
        if (are_nines and gap > max(span / 4, 5)) or (are_piles and gap > 5 * span):
            return size
        if are_amounts and codes[-1] < 0 <= rest[0]:
            is_apart = gap > 2 * np.diff(rest[:_MANY_VALUES]).max() and rest[0] < -codes[-1]
            stands_out = size == 1 and are_piles and counts[0] > 2 * counts[1:4].max()
            if is_apart or (stands_out and span >= -10 * codes[0]):
                return size
    return 0


def _exclusive(flags: Mapping[str, Array]) -> Iterator[list[str]]:
    """Groups that grow from their most common flag, whatever the names."""
    names, (counts, together, _) = list(flags), _counted(flags)
    order, is_free = np.argsort(-counts, kind="stable"), np.ones(len(names), bool)
    for first in order.tolist():
        if not is_free[first]:
            continue
        group, held = [first], flags[names[first]]
        share = held.mean()
        for other in order[(is_free & (together[first] == 0))[order]].tolist():
            if counts[other] * share < _telling(len(names)):
                break
            if not (held & flags[names[other]]).any():
                group, held = [*group, other], held | flags[names[other]]
                share = held.mean()
        if len(group) > 1:
            is_free[group] = False
            yield [names[place] for place in sorted(group)]


def _is_limit(a: Array, b: Array, columns: int) -> bool:
    """Whether a never passes b, though it often would by chance, and some rows come close."""
    filled = np.isfinite(a) & np.isfinite(b)
    a, b = a[filled], b[filled]
    if (a > b).any() or (a == b).all():
        return False
    chance = np.searchsorted(np.sort(b), a).mean() / len(b)
    if chance < 0.05 or chance * len(a) < _telling(columns):
        return False
    room = (b - a)[a > a.min()]  # two zeros say nothing
    return bool(np.quantile(room, 0.01) <= 0.05 * room.mean())


def _nearest_above(is_above: Array, levels: Array, names: list[str]) -> list[Pair]:
    """For each column, the few lowest of those that its row of `is_above` marks."""
    order = np.argsort(levels, kind="stable")
    return [
        (name, names[other])
        for name, marks in zip(names, is_above, strict=True)
        for other in order[marks[order]][:_NEAREST]
    ]


def _direct(pairs: list[Pair]) -> list[Pair]:
    above = defaultdict(set)
    for a, b in pairs:
        above[a].add(b)
    return [(a, c) for a, c in pairs if not any(c in above[b] for b in above[a])]


def _counted(flags: Mapping[str, Array]) -> tuple[Array, Array, int]:
    """In a sample: the rows with each flag, those with each two, and all its rows."""
    sample = np.array(
        [_spread(cells, _COUNTED_ROWS) for cells in flags.values()], np.float32, ndmin=2
    )
    together = (sample @ sample.T)[: len(flags), : len(flags)]
    return together.diagonal(), together, sample.shape[1]


def _telling(columns: int) -> float:
    """How many exceptions chance must lead one to expect, so that none in any pair is no luck."""
    return float(8 + 2 * np.log(columns + 1))


def _spread(cells: Array, most: int) -> Array:
    return cells[:: len(cells) // (most + 1) + 1]


def _distinct(cells: Array) -> tuple[Array, Array]:
    values, counts = np.unique(cells[np.isfinite(cells)], return_counts=True)
    return values, counts
