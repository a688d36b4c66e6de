"""Check labels and sample weights, and weigh the two classes by the stakes."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gameproof._util.errors import ROW, InputError, listing, suggestion
from gameproof.data.table import Array, Table
from gameproof.data.values import find_value

_HEAVIEST, _LIGHTEST = 1e100, 1e-100  # so that sums of squared weights are still numbers
Stakes: TypeAlias = Literal["balanced", "equal"] | Mapping[str, float | str]
MISTAKES = "false_accept", "false_reject"  # on a cheater, and on a deserving row


class Target(NamedTuple):
    """What makes labels into a goal: the label that people want, and what each row counts for.

    Where the stakes are formulas, `row_stakes(table, deserving)` gives the money on each row. It
    must pickle. `tilt` multiplies the stakes of the deserving.
    """

    favorable: object
    stakes: Stakes = "balanced"
    weight_column: Hashable = None
    row_stakes: Callable[[Table, Array], Array] | None = None
    tilt: float = 1.0

    def sample_weight(self, table: Table, given: ArrayLike | None) -> Array | None:
        """Shape (rows,): the `given` weights, or else the weight column. None without either."""
        if given is not None:
            return _summable(_as_weights(given, len(table)), "sample_weight", None)
        if (name := self.weight_column) is None:
            return None
        table.require(name, "holds the threat's row weights")
        return _summable(table.numbers(name), f"The weight in column {name!r}", name)


def differ_by_row(stakes: Stakes) -> bool:
    """Whether any of the stakes is a formula."""
    return not isinstance(stakes, str) and any(isinstance(each, str) for each in stakes.values())


def class_shares(stakes: Stakes, totals: Iterable[float], tilt: float = 1) -> tuple[float, float]:
    """The shares of accuracy that rest on cheaters and deserving, given their summed weights.

    Where the stakes differ by row, those weights must have each row's money in them.
    """
    cheaters, deserving = (1.0, 1.0) if stakes == "balanced" else map(float, totals)
    if not isinstance(stakes, str):
        if not differ_by_row(stakes):
            accept, reject = (float(stakes[mistake]) for mistake in MISTAKES)
            exponent = math.frexp(max(accept, reject))[1]  # scaling by a power of two is exact
            cheaters *= math.ldexp(accept, -exponent)
            deserving *= math.ldexp(reject, -exponent)
        if min(cheaters, deserving) <= _LIGHTEST * max(cheaters, deserving):
            raise InputError("The stakes leave one class no weight. Bring them closer together.")
    deserving *= tilt
    return cheaters / (cheaters + deserving), deserving / (cheaters + deserving)


def require_both(
    favorable: object, classes: Array, totals: tuple[float, float], staked: tuple[float, float]
) -> None:
    """Each class needs rows, some weight in `totals`, and some money in `staked`."""
    if len(classes) == 1:
        raise InputError(f"The labels hold one class, {classes.tolist()[0]!r}; two are needed.")
    favorable_position(favorable, classes)
    if not all(totals):
        raise InputError("The row weights are zero for all of one class; both must count.")
    if min(totals) < _LIGHTEST:
        raise InputError(f"The row weights of one class sum to under {_LIGHTEST:g}. Scale them up.")
    for mistake, money in zip(MISTAKES, staked, strict=True):
        if money < _LIGHTEST:
            raise InputError(f"The stake {mistake} is zero in all rows; both mistakes must count.")


def favorable_position(favorable: object, classes: Array) -> int:
    """Whether the favorable label is the first or the second of two classes."""
    labels = np.asarray(classes).tolist()
    if len(labels) != 2:
        raise InputError(f"The model must decide between two classes, not {listing(labels)}.")
    position = find_value(favorable, labels)
    if position is None:
        raise InputError(
            f"The favorable label {favorable!r} is not one of the labels, "
            f"{labels[0]!r} and {labels[1]!r}. {suggestion(favorable, labels)}"
        )
    return position


def sorted_labels(y: ArrayLike | None) -> tuple[Array, Array]:
    """The one or two labels, and which rows have the last. Two comparisons beat a sort."""
    if y is None:
        raise InputError("This requires y to be passed, but the target y is None.")
    if isinstance(y, str):
        raise InputError(f"Pass the labels themselves as y, such as X[{y!r}].")
    if not isinstance(y, pd.Series) or isinstance(y.dtype, np.dtype):
        y = _as_column(np.asarray(y))
    if (empty := np.asarray(pd.isna(y))).any():
        raise InputError(
            f"The label is empty (NaN) in {empty.sum():,} rows, first in row {ROW}. "
            "Fill or drop those rows.",
            row=int(empty.argmax()),
        )
    if not len(y):
        raise InputError("There are no labels.")
    cells = y.array if isinstance(y, pd.Series) else y
    differs = np.asarray(cells != cells[0], bool)
    pair = cells[[0, int(differs.argmax())]]
    if not differs.any():
        return np.asarray(pair)[:1], ~differs
    if not np.array_equal(np.asarray(cells == pair[1], bool), differs):
        from sklearn.utils.multiclass import type_of_target

        labels = pd.unique(cells).tolist()
        kind = "continuous values" if type_of_target(cells) == "continuous" else "classes"
        raise InputError(
            f"Only binary classification is supported, but the labels hold {len(labels):,} "
            f"{kind}: {listing(labels)}. Merge them into two."
        )
    classes = np.asarray(pair)
    if isinstance(classes[0], str) != isinstance(classes[1], str):
        raise InputError(f"The labels mix text and numbers: {listing(classes)}. Use one kind.")
    return (classes, differs) if classes[0] < classes[1] else (classes[::-1].copy(), ~differs)


def non_negative(values: Array, what: str, column: Hashable) -> Array:
    """`values` of shape (rows,), if all are finite and not below zero. `what` names them."""
    if not (values.min() >= 0 and values.max() < math.inf):
        row = int(np.argmin((values >= 0) & (values < math.inf)))
        found = "empty" if np.isnan(values[row]) else f"{values[row]:g}"
        raise InputError(
            f"{what} must be zero or more, but is {found} in row {ROW}.", row=row, column=column
        )
    return values


def _as_column(y: Array) -> Any:
    if y.ndim == 1:
        return y
    from sklearn.utils.validation import column_or_1d

    return column_or_1d(y, warn=True)


def _as_weights(given: ArrayLike, rows: int) -> Array:
    if isinstance(given, str):
        raise InputError(
            "Pass numbers as sample_weight, or name the column in the threat's weight."
        )
    try:
        weights = np.asarray(given, np.float64)
    except (OverflowError, TypeError, ValueError) as error:
        raise InputError(f"sample_weight must hold ordinary numbers: {error}.") from None
    if weights.shape != (rows,):
        raise InputError(f"sample_weight has shape {weights.shape}, but there are {rows:,} rows.")
    return weights


def _summable(weights: Array, what: str, column: Hashable) -> Array:
    if non_negative(weights, what, column).max() > _HEAVIEST:
        raise InputError(
            f"{what} is over {_HEAVIEST:g} in row {ROW}. Scale the weights down.",
            row=int(weights.argmax()),
            column=column,
        )
    return weights
