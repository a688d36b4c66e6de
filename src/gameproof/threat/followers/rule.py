"""One way to compute a column: a formula, with all that the rows show of how it is applied."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from gameproof.data.table import Array
from gameproof.threat.formulas.formula import Formula
from gameproof.threat.formulas.intervals import Interval

Columns: TypeAlias = Mapping[Hashable, Array]  # cells as `formula.codes` gives them

FEWEST_ROWS = 8  # in which a formula can show
ENOUGH_ROWS = 100  # to tell that a column follows no other
_FEWEST_ROUNDED = 30  # rows that tell how a column is rounded
_PRECISION = 2e-6  # relative: float32, with room for a few operations
_PRINTED = 1e-5  # relative: six digits in a file
NEGLIGIBLE = 5e-4  # of a column's spread
_MOST_DISSENT = 0.2  # among the rows that show one input, for it to have one result
_UNITS = np.array([1e3, 1e2, 10, 1, 0.1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6])
_ROUNDINGS = (np.round, np.floor, np.ceil, np.trunc)


class Rounding(NamedTuple):
    """A column holds multiples of `unit`. Without a `function`, it may be rounded either way."""

    unit: float
    function: Callable[[Array], Array] | None = None
    error: float = 0.0  # relative, from the precision in which the column was computed
    margin: float = 0.0  # absolute, such as from a tiny number that is stored in place of zero

    def interval(self, exact: Interval) -> Interval:
        with np.errstate(over="ignore"):
            low = exact.low * (1 - self.error * np.sign(exact.low)) - self.margin
            high = exact.high * (1 + self.error * np.sign(exact.high)) + self.margin
        if not self.unit:
            return Interval(low, high, exact.empty)
        # A value on the grid stays there. One at a known function's step may go either way.
        down, up = (self.function,) * 2 if self.function else (np.floor, np.ceil)
        nudge = -1e-9 if self.function else 1e-9
        with np.errstate(over="ignore"):
            low, high = down(low / self.unit + nudge), up(high / self.unit - nudge)
        return Interval(self._scaled(low), self._scaled(high), exact.empty)

    def applied(self, exact: Array) -> Array:
        return self._scaled(self.function(exact / self.unit)) if self.function else exact

    def _scaled(self, steps: Array) -> Array:
        """Dividing by 100 gives the float that 0.07 is read as. Multiplying by 0.01 does not."""
        return steps * self.unit if self.unit >= 1 else steps / round(1 / self.unit)


@dataclass(frozen=True, eq=False)
class Rule:
    """How the column `name` follows the inputs of its formula.

    `blur` says how far each input may be from the value that the formula got. `unknown` is what
    the column can be where nothing is known. `fallbacks` holds what it is where the formula gives
    an empty cell, by the input that was empty, or by None for a zero divisor and the like.
    `shown` is the table of a lookup.
    """

    name: Hashable
    formula: Formula
    unknown: Interval
    rounding: Rounding = field(default_factory=lambda: Rounding(0))
    blur: Mapping[Hashable, float] = field(default_factory=dict)
    fallbacks: Mapping[Hashable, Interval] = field(default_factory=dict)
    shown: pd.DataFrame | None = None

    @classmethod
    def of(cls, name: Hashable, formula: Formula, rows: Columns) -> "Rule":
        """Read the rounding, or the lookup's table, off the rows."""
        cells = rows[name]
        is_flag = set(pd.unique(cells[~np.isnan(cells)])) == {0, 1}
        ends = (0.0, 1.0) if is_flag else (-np.inf, np.inf)
        unknown = Interval(np.array(ends[0]), np.array(ends[1]), np.array(True))
        if formula.is_lookup:
            unknown = unknown._replace(empty=np.array(np.isnan(cells).any()))
            shown = _lookup_table(_keys([rows[key] for key in formula.inputs]), cells, unknown)
            return cls(name, formula, unknown, shown=shown)
        values = evaluated(formula, rows)
        gaps: dict[Hashable, Array] = {key: np.isnan(rows[key]) for key in formula.inputs}
        gaps[None] = ~np.any([np.zeros(len(cells), bool), *gaps.values()], axis=0)
        fallbacks = {
            cause: _usual(cells[marked & np.isnan(values)], unknown)
            for cause, marked in gaps.items()
        }
        rounding, share = _best_rounding(values, cells)
        strict = cls(name, formula, unknown, rounding, {}, fallbacks)
        if share > 0.995:
            return strict
        # The inputs may have been rounded after the column was computed from them.
        blur = {
            key: rounding_unit(rows[key]) / 2 for key in formula.numeric if _is_amount(rows[key])
        }
        loose = Rounding(rounding_unit(cells), None, _PRINTED, NEGLIGIBLE * spread(cells))
        blurred = cls(name, formula, unknown, loose, blur, fallbacks)
        return blurred if blurred.agreement(rows).share > share + 0.02 else strict

    def open_where_empty(self, key: Hashable, rows: Columns) -> "Rule":
        """For an input with several kinds of empty cell: a rare result may be that of a rare kind.

        So the column is unknown where that input is empty, unless those `rows` all agree.
        """
        is_empty = np.isnan(rows[key])
        if len(held := np.unique(rows[self.name][is_empty])) < 2:
            return self
        if self.shown is not None:
            keys = _keys([rows[each][is_empty] for each in self.formula.inputs])
            return replace(self, shown=self.shown.drop(keys))
        unknown = self.unknown._replace(empty=np.array(np.isnan(held).any()))
        return replace(self, fallbacks={**self.fallbacks, key: unknown})

    @property
    def is_strict(self) -> bool:
        """Whether the rows match it up to the column's own rounding."""
        return self.rounding.error < _PRINTED

    def interval(self, inputs: Mapping[Hashable, Interval]) -> Interval:
        """All that the column can be while each input stays within its interval."""
        if self.shown is not None:
            return self._looked_up(self.shown, [inputs[key] for key in self.formula.inputs])
        blurred = {key: self._blurred(key, inputs[key]) for key in self.formula.inputs}
        exact = self.formula.interval(blurred)
        result = self.rounding.interval(exact)._replace(empty=np.zeros_like(exact.empty))
        if not exact.empty.any():
            return result
        filled = {key: each._replace(empty=~each.has_numbers) for key, each in blurred.items()}
        has_numbers = np.all([each.has_numbers for each in blurred.values()], axis=0)
        causes: dict[Hashable, Array] = {key: each.empty for key, each in blurred.items()}
        causes[None] = self.formula.interval(filled).empty & has_numbers
        for cause, marked in causes.items():
            result = result.hull(self.fallbacks[cause].only(marked & exact.empty))
        return result

    def can_give(self, inputs: Mapping[Hashable, Interval], wanted: Array) -> Array:
        """An interval of texts' codes holds many that the formula cannot give. This tells."""
        blurred = {key: self._blurred(key, inputs[key]) for key in self.formula.inputs}
        return np.asarray(self.formula.interval(blurred, wanted).high > 0)

    def values(self, inputs: Columns, cells: Array) -> Array:
        """The column for known inputs. Where that is open, the `cells` change the least."""
        possible = self.interval({key: Interval.of(inputs[key]) for key in self.formula.inputs})
        if self.formula.is_lookup:
            return possible.nearest(cells)
        values = self.rounding.applied(evaluated(self.formula, inputs))
        return np.where(np.isnan(values) & ~possible.empty, possible.nearest(cells), values)

    def fits(self, rows: Columns) -> Array:
        """Which rows hold what it gives."""
        cells = rows[self.name]
        possible = self.interval({key: Interval.of(rows[key]) for key in self.formula.inputs})
        return possible.widened(_PRECISION * np.abs(np.nan_to_num(cells))).contains(cells)

    def agreement(self, rows: Columns) -> "Agreement":
        """Over the rows in which both the column and its formula have a value."""
        cells = rows[self.name]
        known = ~np.isnan(cells)
        if not self.formula.is_lookup:
            known &= ~np.isnan(evaluated(self.formula, rows))
        return Agreement(np.flatnonzero(known), cells[known], self.fits(rows)[known])

    def _blurred(self, key: Hashable, cells: Interval) -> Interval:
        if not self.is_strict and key in self.formula.numeric:
            cells = Rounding(0, error=_PRINTED).interval(cells)
        return cells.widened(self.blur.get(key, 0.0))

    def _looked_up(self, shown: pd.DataFrame, inputs: list[Interval]) -> Interval:
        places = shown.index.get_indexer(_keys([each.low for each in inputs]))
        is_shown = (places >= 0) & np.all([each.is_known for each in inputs], axis=0)
        found = Interval._make(shown[end].to_numpy()[places] for end in Interval._fields)
        return found.only(is_shown).hull(self.unknown.only(~is_shown))


class Agreement(NamedTuple):
    """Some rows, their cells in a column, and which of those a rule gives."""

    rows: Array
    cells: Array
    fits: Array

    @property
    def share(self) -> float:
        return float(self.fits.mean()) if len(self.fits) else 0.0

    @property
    def telling(self) -> Array:
        """`fits` without the matches on the commonest value: any formula may give 0 for 0."""
        return np.asarray(self.fits[~(self.fits & (self.cells == mode(self.cells)))])


def evaluated(formula: Formula, rows: Columns) -> Array:
    """The formula's own result for each row, with NaN where it is empty."""
    result = formula.interval({key: Interval.of(rows[key]) for key in formula.inputs})
    size = len(next(iter(rows.values())))
    return np.broadcast_to(np.where(result.empty | np.isinf(result.low), np.nan, result.low), size)


def spread(cells: Array) -> float:
    """The mean distance of the numbers from their mean."""
    filled = cells[np.isfinite(cells)]
    return float(np.abs(filled - filled.mean()).mean()) if len(filled) else 0.0


def mode(cells: Array) -> float:
    """The commonest value, which may be NaN."""
    values, counts = np.unique(cells, return_counts=True)
    return float(values[counts.argmax()]) if len(values) else np.nan


def rounding_unit(cells: Array) -> float:
    """The last decimal place that the numbers use, or 0 if they do not look rounded."""
    cells = cells[(np.abs(cells) < 1e30) & (cells != 0)]
    precision = 1e-7 if (cells.astype(np.float32) == cells).all() else 1e-12

    def are_multiples(some: Array, units: Array) -> Array:
        counts = some[:, None] / units
        return np.asarray((np.abs(np.rint(counts) - counts) <= precision * np.abs(counts)).all(0))

    # A few cells tell at once against most units. Tens and more are believed only of many.
    units = _UNITS[0 if len(set(cells[:64].tolist())) > 4 else 3 :]
    possible = units[are_multiples(cells[:64], units)]
    return next((float(unit) for unit in possible if are_multiples(cells, np.array([unit]))), 0.0)


def _is_amount(cells: Array) -> bool:
    """Flags and small counts are not rounded from anything."""
    return len(pd.unique(cells)) > min(10, len(cells) / 2)


def _best_rounding(values: Array, cells: Array) -> tuple[Rounding, float]:
    """The rounding that turns most `values` into their `cells`, and the share that it does."""
    known = np.isfinite(values) & np.isfinite(cells)
    values, cells, unit = values[known], cells[known], rounding_unit(cells)
    if not len(cells):
        return Rounding(unit), 1.0
    options = [Rounding(0), *(Rounding(unit, function) for function in _ROUNDINGS if unit)]
    gaps = np.array([np.abs(option.applied(values) - cells) for option in options])
    errors = gaps / np.maximum(np.abs(cells), 1e-300)
    shares = (errors <= _PRECISION).mean(axis=1)
    best = 0 if shares[0] > shares.max() - 0.02 else int(shares.argmax())
    error = 2 * float(errors[best].max(initial=0, where=errors[best] <= _PRECISION))
    rounding = options[best] if len(cells) >= _FEWEST_ROUNDED else Rounding(unit)
    return rounding._replace(error=error), float(shares[best])


def _usual(cells: Array, unknown: Interval) -> Interval:
    """The value that nearly all of these cells hold, or else what is `unknown`."""
    usual = Interval.of(mode(cells))
    is_usual = len(cells) and usual.contains(cells).mean() >= 1 - _MOST_DISSENT / 2
    # Where a code counts as an empty input, the model may never have met an empty follower.
    may_be_empty = len(cells) < FEWEST_ROWS or np.isnan(cells).any()
    return usual if is_usual else unknown._replace(empty=np.array(may_be_empty))


def _keys(columns: list[Array]) -> pd.Index:
    """One number for each row's combination of cells."""
    keys = np.zeros(1, np.uint64)
    for cells in columns:
        plain = np.where(np.isnan(cells), np.inf, cells + 0.0).astype(np.float64)
        keys = pd.util.hash_array(keys ^ plain.view(np.uint64))
    return pd.Index(keys)


def _lookup_table(keys: pd.Index, cells: Array, unknown: Interval) -> pd.DataFrame:
    """For each key, the interval of the column: its usual value, or else all that is `unknown`."""
    distinct, key_of, rows = np.unique(keys.to_numpy(), return_inverse=True, return_counts=True)
    values, value_of = np.unique(cells, return_inverse=True)
    pairs, counts = np.unique(key_of * len(values) + value_of, return_counts=True)
    owners, held = np.divmod(pairs, len(values))
    usual = np.lexsort((-counts, owners))[owners.searchsorted(np.arange(len(distinct)))]
    dissent = 1 - counts[usual] / rows
    # Of two values the rarer may be no stale cell, but another dummy of the same group.
    is_settled = dissent <= (_MOST_DISSENT if len(values) > 2 else 0)
    if dissent.any():  # where some cells are stale, one or two rows prove nothing
        is_settled &= counts[usual] > 2
    ends = Interval.of(values[held[usual]]).only(is_settled).hull(unknown.only(~is_settled))
    return pd.DataFrame(ends._asdict(), distinct)
