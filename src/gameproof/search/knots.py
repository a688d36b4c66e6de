"""Cut a raw numeric column into pieces within which no step of the model turns."""

import warnings
from collections.abc import Callable, Hashable
from functools import partial

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.utils import _safe_indexing

from gameproof.data.edits import Edit
from gameproof.data.table import Array, Table
from gameproof.models.form import Inputs
from gameproof.models.model import Model, trying_values
from gameproof.models.steps import Bend, Feed, Walk


def pieces_of(
    model: Model, walk: Walk, table: Table, column: Hashable, span: tuple[float, float]
) -> tuple[Array, Array]:
    """The first and the last value of each piece of `span`, in order. Shapes: (n_pieces,).

    The first values are the column's *knots*. Together the pieces hold every float of the column's
    precision in the span, and many hold just one. Within a piece each input of the classifier is
    monotone in the column and of the shape `walk.shapes[column]`, or it is NaN throughout.
    Raises `InputError` if a step that feeds another refuses a value in the span.
    """
    precision = table.float_type(column)
    far = float(np.finfo(precision).max)
    low, high = np.clip(span, -far, far).astype(precision)
    knots = np.array([low])
    for bend in walk.bends:
        found = _knots(model, table, column, bend, knots, _ends(knots, high))
        knots = np.union1d(knots, found[(low < found) & (found <= high)])
    return knots.astype(float), _ends(knots, high).astype(float)


def fed(
    model: Model,
    row: Table,
    column: Hashable,
    feed: Feed,
    positions: list[int] | None,
    values: Array,
) -> Array:
    """What `feed` makes of the first row with each of the `values` in a column, as dense floats.

    The shape is (n_values, n_positions). No step checks that its input is finite.
    """

    def question(X: Inputs) -> Array:
        for function in feed:
            X = function(X)
        X = X.tocsr() if sparse.issparse(X) else X
        X = X if positions is None else _safe_indexing(X, positions, axis=1)
        return np.asarray(X.toarray() if sparse.issparse(X) else X, float)

    rows = row.take(np.zeros(len(values), int))
    with trying_values([column]), config_context(assume_finite=True), np.errstate(all="ignore"):
        rows = rows.edited([Edit(column, np.arange(len(values)), values)])
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return model.ask(question, rows)


def bisect(low: Array, high: Array, has_crossed: Callable[[Array], Array]) -> Array:
    """For each test, the least float above `low`, and up to `high`, at which it has crossed.

    `low` and `high` have the shape (n_tests,). `has_crossed` takes and gives (n_tests, n_values).
    """
    low, high = _as_rank(low), _as_rank(high)
    # Asking a pipeline is slow however few the rows, so each round tries many values per test.
    bits = int(np.clip(np.log2(2**15 / (len(low) + 1)), 1, 8))
    while (low + 1 < high).any():
        step = np.maximum((high >> bits) - (low >> bits), 1)[:, None]
        tried = np.minimum(low[:, None] + step * np.arange(1, 2**bits), high[:, None] - 1)
        crossed = has_crossed(_as_float(tried))
        low = np.where(crossed, low[:, None], tried).max(axis=1)
        high = np.where(crossed, tried, high[:, None]).min(axis=1)
    return _as_float(high)


def _knots(
    model: Model, table: Table, column: Hashable, bend: Bend, starts: Array, ends: Array
) -> Array:
    """Where the bend's inputs, which are monotone in each piece, reach a turn and leave it.

    Asking the pipeline itself settles `<` against `<=`, float32 and every scaler's rounding.
    """
    own = [p for p, trace in bend.traces.items() if column in trace.sources and len(bend.turns[p])]
    # An input has left a turn once it has reached the next float.
    levels = [np.append(bend.turns[p], np.nextafter(bend.turns[p], np.inf)) for p in own]
    if all(bend.traces[p].is_raw for p in own):
        exact = np.hstack([[], *levels])
        with np.errstate(over="ignore"):
            near = exact.astype(starts.dtype)
        return np.where(near < exact, np.nextafter(near, starts.dtype.type(np.inf)), near)
    inputs = partial(fed, model, table, column, bend.feed, own)
    first, last = np.split(inputs(np.append(starts, ends).astype(float)), 2)
    tests = []
    for place, each in enumerate(levels):
        pieces, crossed = np.nonzero((first[:, [place]] >= each) != (last[:, [place]] >= each))
        tests.append((pieces, np.full(len(pieces), place), each[crossed]))
    pieces, places, level = map(np.concatenate, zip(*tests, strict=True))

    def has_crossed(values: Array) -> Array:
        seen = inputs(values.ravel())[np.arange(values.size), places.repeat(values.shape[1])]
        is_above = seen.reshape(values.shape) >= level[:, None]
        return np.asarray(is_above != (first[pieces, places] >= level)[:, None])

    return bisect(starts[pieces], ends[pieces], has_crossed).astype(starts.dtype)


def _ends(knots: Array, high: float) -> Array:
    return np.append(np.nextafter(knots[1:], knots.dtype.type(-np.inf)), high)


def _as_rank(floats: Array) -> Array:
    """Floats have the order of their bits, but for the sign."""
    return np.asarray(np.where(floats < 0, -1, 1) * np.abs(floats, dtype=float).view(np.int64))


def _as_float(ranks: Array) -> Array:
    return np.asarray(np.sign(ranks) * np.abs(ranks).view(np.float64))
