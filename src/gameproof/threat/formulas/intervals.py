"""Interval arithmetic on cells that may be empty. A known cell is an interval of width zero."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from gameproof.data.table import Array

_HUGE = 1e150  # stands in for infinity, where infinity times zero would give no number


class Interval(NamedTuple):
    """All that a cell can be, per row: a number from `low` to `high`, or `empty` if that is true.

    Where it can hold no number, both ends are NaN.
    """

    low: Array
    high: Array
    empty: Array

    @classmethod
    def of(cls, cells: Array | float) -> "Interval":
        cells = np.asarray(cells, np.float64)
        return cls(cells, cells, np.isnan(cells))

    @classmethod
    def anything(cls, rows: int) -> "Interval":
        return cls(np.full(rows, -np.inf), np.full(rows, np.inf), np.ones(rows, bool))

    @property
    def has_numbers(self) -> Array:
        return np.asarray(~np.isnan(self.low))

    @property
    def is_known(self) -> Array:
        """Where it is one value, or surely empty."""
        return np.asarray(np.where(self.empty, ~self.has_numbers, self.low == self.high))

    def take(self, rows: Array) -> "Interval":
        low = self.low[rows]  # equal ends stay one array, which spares arithmetic
        return Interval(low, low if self.low is self.high else self.high[rows], self.empty[rows])

    def contains(self, cells: Array) -> Array:
        return np.where(np.isnan(cells), self.empty, (self.low <= cells) & (cells <= self.high))

    def nearest(self, cells: Array) -> Array:
        """The cells themselves where it contains them, and otherwise the closest that it does."""
        numbers = np.clip(np.nan_to_num(cells), self.low, self.high)
        return np.where(self.contains(cells), cells, numbers)

    def hull(self, other: "Interval") -> "Interval":
        low, high = np.fmin(self.low, other.low), np.fmax(self.high, other.high)
        return Interval(low, high, self.empty | other.empty)

    def only(self, rows: Array) -> "Interval":
        """The same in the marked rows. In the others it adds nothing to a hull."""
        low, high = np.where(rows, self.low, np.nan), np.where(rows, self.high, np.nan)
        return Interval(low, high, self.empty & rows)

    def widened(self, margin: Array | float) -> "Interval":
        if not np.any(margin):
            return self
        return Interval(self.low - margin, self.high + margin, self.empty)


def add(a: Interval, b: Interval) -> Interval:
    return _at_corners(np.add, a, b)


def subtract(a: Interval, b: Interval) -> Interval:
    return _at_corners(np.subtract, a, b)


def multiply(a: Interval, b: Interval) -> Interval:
    return _at_corners(np.multiply, a, b)


def divide(a: Interval, b: Interval, quotient: np.ufunc = np.divide) -> Interval:
    """A zero divisor gives an empty cell."""
    if b.low is b.high:
        return _at_corners(quotient, a, Interval.of(np.where(b.low == 0, np.nan, b.low)))
    negative = Interval(b.low, np.minimum(b.high, -1 / _HUGE), b.empty).only(b.low < 0)
    positive = Interval(np.maximum(b.low, 1 / _HUGE), b.high, b.empty).only(b.high > 0)
    result = _at_corners(quotient, a, negative).hull(_at_corners(quotient, a, positive))
    return result._replace(empty=a.empty | b.empty | ((b.low <= 0) & (b.high >= 0)))


def power(base: Interval, exponent: Interval) -> Interval:
    """A negative base takes whole exponents only, and zero takes no negative one."""
    if base.low is base.high and exponent.low is exponent.high:
        cells = base.low**exponent.low
        return Interval.of(np.where(base.empty | exponent.empty | np.isinf(cells), np.nan, cells))
    positive = Interval(np.maximum(base.low, 0), base.high, base.empty)
    negative = Interval(base.low, np.minimum(base.high, -0.0), base.empty).only(base.low < 0)
    fails_at_zero = (base.low <= 0) & (base.high >= 0) & (exponent.low < 0)
    has_positive = (base.high > 0) | ((base.high == 0) & (exponent.high >= 0))
    result = _at_corners(np.power, positive.only(has_positive), exponent)
    result = result.hull(_at_corners(np.power, negative, exponent))
    # Between two exponents, the powers of a negative base swing through both signs.
    swings = (base.low < 0) & (exponent.low < exponent.high)
    result = result.hull(Interval(np.array(-np.inf), np.array(np.inf), swings).only(swings))
    fails = fails_at_zero | ((base.low < 0) & (exponent.low % 1 != 0))
    return result._replace(empty=result.empty | base.empty | fails)


def rising(
    function: Callable[[Array], Array], x: Interval, start: float = -np.inf, is_open: bool = False
) -> Interval:
    """A rising function that takes numbers from `start` on, or only above it if `is_open`."""
    outside = np.less_equal if is_open else np.less
    low, high = function(np.maximum(x.low, start)), function(x.high)
    inside = Interval(low, high, x.empty).only(~outside(x.high, start))
    return inside._replace(empty=x.empty | outside(x.low, start))


def absolute(x: Interval) -> Interval:
    low = np.maximum(np.maximum(x.low, -x.high), 0)
    return Interval(low, np.maximum(-x.low, x.high), x.empty)


def extreme(pick: np.ufunc, *xs: Interval) -> Interval:
    """The least or greatest, by `np.minimum` or `np.maximum`."""
    lows, highs, empties = zip(*xs, strict=True)
    return Interval(reduce(pick, lows), reduce(pick, highs), reduce(np.logical_or, empties))


def truth(surely: Array, possibly: Array) -> Interval:
    """1 for true and 0 for false."""
    low, high = np.asarray(surely, np.float64), np.asarray(possibly, np.float64)
    return Interval(low, high, np.zeros(low.shape, bool))


def less(a: Interval, b: Interval, order: np.ufunc = np.less) -> Interval:
    """Like every comparison, it is false if either cell is empty."""
    return truth(order(a.high, b.low) & ~(a.empty | b.empty), order(a.low, b.high))


def equal(a: Interval, b: Interval) -> Interval:
    return extreme(np.minimum, less(a, b, np.less_equal), less(b, a, np.less_equal))


def unequal(a: Interval, b: Interval) -> Interval:
    apart = extreme(np.maximum, less(a, b), less(b, a))
    return truth(apart.low, apart.high)


def is_filled(x: Interval) -> Interval:
    return truth(~x.empty, x.has_numbers)


def is_true(x: Interval) -> Interval:
    return unequal(x, Interval.of(0))


def negated(x: Interval) -> Interval:
    holds = is_true(x)
    return truth(1 - holds.high, 1 - holds.low)


def where(condition: Interval, if_true: Interval, if_false: Interval) -> Interval:
    holds = is_true(condition)
    return if_true.only(holds.high > 0).hull(if_false.only(holds.low < 1))


def _at_corners(function: np.ufunc, a: Interval, b: Interval) -> Interval:
    """For a function that is monotone in each argument while the other is held."""
    lefts, rights = ([x.low] if x.low is x.high else np.clip(x[:2], -_HUGE, _HUGE) for x in (a, b))
    corners = [function(left, right) for left in lefts for right in rights]
    if len(corners) == 1:
        return Interval(corners[0], corners[0], a.empty | b.empty)
    # NumPy gives 1 for 1 ** NaN and for NaN ** 0.
    result = Interval(reduce(np.fmin, corners), reduce(np.fmax, corners), a.empty)
    return result.only(a.has_numbers & b.has_numbers)._replace(empty=a.empty | b.empty)


def emptied(codes: Array, x: Interval) -> Interval:
    """`x`, where each of the `codes` stands for an empty cell."""
    numbers = x.only(~((x.low == x.high) & np.isin(x.low, codes)))
    may_be_code = ((x.low[..., None] <= codes) & (codes <= x.high[..., None])).any(axis=-1)
    return numbers._replace(empty=x.empty | may_be_code)
