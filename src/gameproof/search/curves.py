"""What a bent column adds to a linear score: a piecewise linear curve, with its slack.

Between two knots each input of the classifier is constant, affine, convex or concave, so it lies
within twice its deviation at the midpoint from its chord. Bins have no slack. Behind two curved
steps only monotonicity is known, and the slack is about 1e-3 of the score. Proofs give a row all of
the slack, and attacks move far enough to cover it, so a price is the least up to what the slack
costs.
"""

from collections.abc import Callable, Hashable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from gameproof._util.errors import NotExact
from gameproof.data.edits import Edit
from gameproof.data.table import Array, Table
from gameproof.models.model import trying_values
from gameproof.models.steps import Shape
from gameproof.search import lanes
from gameproof.search.actions import ActionSet
from gameproof.search.knots import fed, pieces_of
from gameproof.search.linear import LinearModel
from gameproof.threat.costs.rules import BLANK, INTEGER

_TOLERANCE = 1e-7  # the slack to aim for, relative to the size of the score
_MOST_VERTICES = 2**14
_MOST_PARTS = 32  # of a segment, in one round
_MOST_ROUNDS = 16
_TAME = 1e18  # within float32 after scaling. A span that goes further counts as endless.
_FAR = 2.0 ** np.arange(0, 1024, 4)  # where to cut such a span


class Curve(NamedTuple):
    """A column's term at rising `values`. All fields have the shape (n_vertices,).

    From the vertex before up to each, the term is within `slack` of their chord. Unless they are
    `joined`, it is constant or no float lies between them.
    """

    values: Array
    terms: Array
    slack: Array
    joined: Array

    def vertices(self, is_whole: bool) -> Array:
        """As `lanes.py` takes them. If `is_whole`, each has the whole numbers next to it too."""
        slack = np.maximum(self.slack, np.append(self.slack[1:], 0))
        values = self.values
        if is_whole:
            near = np.concatenate([values, np.floor(values), np.ceil(values)])
            values = np.unique(np.clip(near, values[0], values[-1]))
        right = self.values.searchsorted(values)
        vertices = np.column_stack(
            [values, (self.terms + slack)[right], slack[right], self.joined[right]]
        )
        new = np.flatnonzero(values < self.values[right])
        right, left = right[new], right[new] - 1
        # `np.interp` would overflow in a slope between the floats next to zero.
        shares = (self.values[right] - values[new]) / (self.values[right] - self.values[left])
        for field, known in [(lanes.HEIGHT, self.terms + slack), (lanes.SLACK, slack)]:
            vertices[new, field] += shares * (known[left] - known[right])
        return vertices


def curved_solver(
    linear: LinearModel,
    actions: ActionSet,
    terms: Array,
    budgets: Array,
    gap: float,
    most_nodes: int,
) -> Callable[..., tuple[Array, ...]]:
    """`lanes.solve_rows` as a function of rows, budgets up to these, needs and aims.

    `terms` are those of the columns that do not bend, and gain the empty cells of the others.
    Raises `InputError` if the model refuses a value that a row can afford.
    """
    moves = actions.cells, actions.rules, actions.bounded, actions.row_rules
    spans = lanes.spans(*moves, budgets)
    vertices = [np.empty((0, 4))] * len(spans)
    for column in np.flatnonzero(actions.columns.isin(list(linear.walk.shapes))):
        if spans[column, 0] <= spans[column, 1]:  # or else no row has a number there
            tracer = _Tracer(linear, actions.columns[column], linear.plain_row)
            rule = actions.rules[column]
            curve = tracer.curve(spans[column])
            vertices[column] = curve.vertices(bool(rule[INTEGER]))
            if actions.has_empty[column] or rule[BLANK] < np.inf:
                terms[actions.offsets[column] + 1 : actions.offsets[column + 1]] = [
                    tracer.empty_term(curve, each) for each in actions.empties_of(tracer.column)
                ]
    curves = np.concatenate([np.empty((0, 4)), *vertices]), np.cumsum([0, *map(len, vertices)])
    score = lanes.Sum(actions.offsets, terms, *actions.worth_claiming(terms), *curves)
    return lambda rows, limits, needs, aims: lanes.solve_rows(
        *moves, actions.claim_prices, score, rows, limits, needs, aims, gap, most_nodes
    )


class _Tracer:
    """Asks the model's steps what each value of a column, in `row`, adds through each input."""

    def __init__(self, linear: LinearModel, column: Hashable, row: Table) -> None:
        self.linear, self.column, self.shape = linear, column, linear.walk.shapes[column]
        self.row, self.precision = row, row.float_type(column)
        inputs = linear.walk.inputs.items()
        self.positions = [p for p, trace in inputs if trace.is_number and column in trace.sources]
        self._key = column, linear.model.sign, np.dtype(self.precision), self.shape
        feed = (linear.model.transformed,)
        self._inputs = partial(fed, linear.model, self.row, column, feed)

    def curve(self, span: Array) -> Curve:
        """Over this span at least. The model keeps the widest so far."""
        far = float(np.finfo(self.precision).max)
        low, high = np.clip(span, -far, far).astype(self.precision).tolist()
        known: list[Curve] = self.linear.model.remember(("curve", self._key), list)
        if known:
            first, last = known[0].values[[0, -1]].tolist()
            if first <= low and high <= last:
                return known[0]
            low, high = min(low, first), max(high, last)
        known[:] = [curve := self._traced(low, high, is_endless=max(-low, high) > _TAME)]
        return curve

    def empty_term(self, curve: Curve, empty: float) -> float:
        """That of an empty cell, which is NaN or a code, on the scale of the curve."""
        nearest = np.abs(curve.terms).argmin()
        values = np.array([curve.values[nearest], empty])

        def rise() -> float:
            parts = self._parts(values, self.positions)
            self._verify(values, parts.sum(axis=1))
            return float((parts[1] - parts[0]).sum())

        key = ("empty term", self._key, values.tobytes())
        return float(curve.terms[nearest] + self.linear.model.remember(key, rise))

    def _traced(self, low: float, high: float, is_endless: bool) -> Curve:
        linear = self.linear
        values = np.union1d(
            *pieces_of(linear.model, linear.walk, self.row, self.column, (low, high))
        )
        if is_endless:
            cuts = np.concatenate([-_FAR, _FAR])
            values = np.union1d(values, cuts[(values[0] < cuts) & (cuts < values[-1])])
        parts = self._parts(values, self.positions)
        terms = parts.sum(axis=1)
        if is_endless and not (np.abs(terms) < 1e300).all():
            raise NotExact(f"nothing bounds column {self.column!r}, and its score overflows")
        is_tame = (not is_endless) | (np.abs(values) <= _TAME)  # the largest overflow on their way
        self._verify(values[is_tame], terms[is_tame])
        self._verify_whole(values)
        # An input that is the same at both ends of each piece is the same everywhere.
        varies = (parts != parts[0]).any(axis=0)
        positions, parts = np.array(self.positions, int)[varies].tolist(), parts[:, varies]
        slack, tolerance = self._slack(values, parts, positions)
        for _ in range(_MOST_ROUNDS):
            if is_endless:  # keep the vertices for the numbers that rows are likely to need
                tolerance = tolerance * np.maximum(np.abs(values[1:]) / self._far_out, 1)
            if not len(more := self._cuts(values, slack / tolerance)):
                break
            values, first = np.unique(np.append(values, more), return_index=True)
            parts = np.concatenate([parts, self._parts(more, positions)])[first]
            slack, tolerance = self._slack(values, parts, positions)
        terms = parts.sum(axis=1)
        is_level = (np.diff(terms) == 0) & (slack == 0)
        joined = np.append(False, ~is_level & self._has_inside(values))
        kept = ~(np.append(False, is_level) & np.append(is_level, False))
        return Curve(values[kept], terms[kept], np.append(0, slack)[kept], joined[kept])

    @cached_property
    def _far_out(self) -> float:
        return 100 * float(
            np.fmax.reduce(np.abs(self.linear.table.numbers(self.column)), initial=1)
        )

    def _parts(self, values: Array, positions: list[int]) -> Array:
        """What the classifier's inputs add to the score. Shape: (n_values, n_positions)."""
        if not positions:
            return np.zeros((len(values), 0))
        score, inputs = self.linear.score, self._inputs(positions, values)
        with np.errstate(all="ignore"):
            parts = inputs * score.slopes[positions]
        if score.empty is not None:
            parts = np.where(np.isnan(inputs), score.empty[positions], parts)
        return np.asarray(self.linear.model.sign * parts)

    def _verify(self, values: Array, terms: Array) -> None:
        """The model must take the values, and score them as its steps were read."""
        rows = self.row.take(np.zeros(len(values), int))
        with trying_values([self.column]), np.errstate(all="ignore"):
            edit = Edit(self.column, np.arange(len(values)), values)
            scores = self.linear.model.scores(rows.edited([edit]))
        rest = scores - terms
        size = self.linear.size + np.abs(terms) + np.abs(terms).min()
        if not (np.abs(rest - rest[size.argmin()]) <= 1e-4 * size).all():
            raise NotExact(f"its steps, as read, do not give its own scores for {self.column!r}")

    def _verify_whole(self, values: Array) -> None:
        """In a narrow type of whole numbers, NumPy's functions overflow or lose precision."""
        dtype = self.row.dtype(self.column)
        if dtype.kind in "iu" and dtype.itemsize < 8:
            limits = np.iinfo(getattr(dtype, "numpy_dtype", dtype))
            whole = np.unique(np.clip([np.ceil(values), np.floor(values)], limits.min, limits.max))
            if len(whole := whole[(values[0] <= whole) & (whole <= values[-1])]):
                floats = _Tracer(self.linear, self.column, self.row.widened([self.column]))
                self._verify(whole, floats._parts(whole, self.positions).sum(axis=1))

    def _slack(self, values: Array, parts: Array, positions: list[int]) -> tuple[Array, Array]:
        """How far the term may leave each segment's chord, and how far is near enough."""
        changes = np.abs(np.diff(parts, axis=0))
        sizes = np.abs(parts).sum(axis=1)
        sizes = np.maximum(sizes[1:], sizes[:-1])
        slack = changes.sum(axis=1) * self._has_inside(
            values
        )  # which holds for all that is monotone
        epsilon = np.finfo(np.float32 if self.row.has_float32(self.row.names) else float).eps
        if self.shape < Shape.MONOTONE and len(own := np.flatnonzero(slack)):
            starts, ends = values[own], values[own + 1]
            middles = (starts / 2 + ends / 2).astype(self.precision).astype(float)
            shares = (middles - starts) / (ends - starts)
            chords = parts[own] + shares[:, None] * (parts[own + 1] - parts[own])
            # What is convex or concave is nowhere further from its chord than this.
            with np.errstate(divide="ignore", invalid="ignore"):
                bulges = np.abs(self._parts(middles, positions) - chords).sum(axis=1)
                bulges /= np.minimum(shares, 1 - shares)
            slack[own] = np.fmin(slack[own], bulges + epsilon * sizes[own])
        return slack, _TOLERANCE * (self.linear.size + sizes) + 8 * epsilon * sizes

    def _cuts(self, values: Array, excess: Array) -> Array:
        """New vertices for the segments whose slack is `excess` times too large, as many as fit."""
        counts = excess if self.shape == Shape.MONOTONE else np.sqrt(excess)
        room = max(_MOST_VERTICES - len(values), 0)
        counts = counts * min(1, room / (counts[counts > 1].sum() + 1))
        counts = np.minimum(np.ceil(counts), _MOST_PARTS).astype(int)
        segments, steps = np.nonzero(np.arange(1, _MOST_PARTS) < counts[:, None])
        cuts = values[segments] + np.diff(values)[segments] * ((steps + 1) / counts[segments])
        return np.setdiff1d(cuts.astype(self.precision).astype(float), values)

    def _has_inside(self, values: Array) -> Array:
        floats = values.astype(self.precision)
        return np.asarray(np.nextafter(floats[:-1], floats[1:]) < floats[1:])
