"""What the changeable columns add to a network's inputs, as measured through its own pipeline."""

import warnings
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from sklearn.utils import assert_all_finite

from gameproof._util.errors import NotExact
from gameproof.data.edits import Edit
from gameproof.data.table import Array, Table
from gameproof.models.form import Inputs
from gameproof.models.model import Model, trying_values
from gameproof.models.steps import Shape, Walk
from gameproof.search import lanes
from gameproof.search.actions import ActionSet
from gameproof.search.knots import fed, pieces_of
from gameproof.search.network_boxes import LARGEST
from gameproof.threat.costs.rules import BLANK

# A slope measured over so long a step loses nothing to the rounding of the inputs.
_LONG_STEP = 2.0**100
_MOST_KNOTS, _MOST_HALVINGS = 2**17, 100


class Curve(NamedTuple):
    """The input at a `position` lies within `error` of the polyline of `levels` over `knots`.

    Both have the shape (n_knots,), and the levels count from that of the first knot.
    """

    position: int
    knots: Array
    levels: Array
    error: float


def input_terms(
    model: Model, walk: Walk, actions: ActionSet, budgets: Array
) -> tuple[Array, list[list[Curve]]]:
    """What each term of the action set adds to the inputs, and each column's curves.

    The first has the shape (n_terms, n_inputs). A bent column has curves in place of a slope, as
    far as the rows' `budgets` go, and its empty cell counts from their first knot.
    """
    numeric = actions.columns.drop(list(actions.categories))
    origins = {name: 0.0 for name in numeric if name not in walk.shapes}
    base = actions.table.take(slice(1)).widened(origins)
    moves = actions.cells, actions.rules, actions.bounded, actions.row_rules
    spans = lanes.spans(*moves, budgets) if walk.shapes else np.empty(0)
    curves: list[list[Curve]] = [[] for _ in actions.columns]
    for column in np.flatnonzero(actions.columns.isin(list(walk.shapes))).tolist():
        name = actions.columns[column]
        far = min(LARGEST, float(np.finfo(actions.table.float_type(name)).max))
        ends = np.clip(spans[column], -far, far)
        low, high = ends.astype(actions.table.float_type(name)).tolist()
        if low <= high:  # or else no row has a number there
            origins[name], curves[column] = _curves(model, walk, actions.table, name, (low, high))
    base = base.edited(Edit(name, np.zeros(1, int), np.array([x])) for name, x in origins.items())
    # Ask only about values that occur or can be claimed: the model may refuse the others.
    edits, slopes = [], []
    for column, name in enumerate(actions.columns):
        first = actions.offsets[column]
        if name in actions.categories:
            codes = actions.codes_in_play(column)
            edits.append(Edit(name, first + codes, actions.values[name][codes]))
            continue
        cells = np.append(_LONG_STEP, actions.empties_of(name))
        may_be_empty = actions.has_empty[column] or np.isfinite(actions.rules[column, BLANK])
        asked = np.flatnonzero([name not in walk.shapes, *[may_be_empty] * (len(cells) - 1)])
        edits.append(Edit(name, first + asked, cells[asked]))
        slopes.append(first)

    def inputs(X: Inputs) -> Array:
        table = Table.of(model.transformed(X))
        return table.dense(table.names)

    rows = base.take(np.zeros(actions.offsets[-1] + 1, int)).edited(edits)
    with trying_values(actions.columns):
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            seen = model.ask(inputs, rows)  # encoders warn of made-up categories
        assert_all_finite(seen)  # as the network does
    terms = seen[:-1] - seen[-1]
    terms[slopes] /= _LONG_STEP
    return terms, curves


def _curves(
    model: Model, walk: Walk, table: Table, column: Hashable, span: tuple[float, float]
) -> tuple[float, list[Curve]]:
    """The start of `span` or of a wider one, and a curve for each input that changes within it."""
    share = 1e-6 if table.has_float32(model.features) else 2e-8
    known: list[tuple[tuple[float, float], list[Curve]]]
    known = model.remember(
        ("network curves", column, share, table.float_type(column).__name__), list
    )
    if known:
        (low, high), curves = known[0]
        if low <= span[0] and span[1] <= high:
            return low, curves
        span = min(low, span[0]), max(high, span[1])
    curves = _traced(model, walk, table, column, span, share)
    known[:] = [(span, curves)]
    return span[0], curves


def _traced(
    model: Model,
    walk: Walk,
    table: Table,
    column: Hashable,
    span: tuple[float, float],
    share: float,
) -> list[Curve]:
    """Halves each curved piece until its middle is within a `share` of the input's size."""
    if walk.shapes[column] > Shape.CURVED:
        raise NotExact(f"column {column!r} can change, and passes through several curves")
    precision, feed = table.float_type(column), (model.transformed,)
    knots = np.union1d(*pieces_of(model, walk, table, column, span))
    levels = fed(model, table, column, feed, None, knots)
    if not (np.abs(levels) < 1e100).all():
        raise NotExact(f"its inputs overflow for some values that {column!r} can take")
    positions = np.flatnonzero((levels != levels[0]).any(axis=0)).tolist()
    levels, is_curved = levels[:, positions], walk.shapes[column] == Shape.CURVED
    errors = share * np.abs(levels).max(axis=0) * is_curved
    rough = np.arange(len(knots) - 1 if is_curved and positions else 0)
    for halvings in range(_MOST_HALVINGS + 1):
        middles = (knots[rough] / 2 + knots[rough + 1] / 2).astype(precision).astype(float)
        is_inside = (knots[rough] < middles) & (middles < knots[rough + 1])
        if not is_inside.any():
            break
        if halvings == _MOST_HALVINGS or len(knots) > _MOST_KNOTS:
            raise NotExact(f"column {column!r} can move too far along a curve")
        rough, middles = rough[is_inside], middles[is_inside]
        seen = fed(model, table, column, feed, positions, middles)
        way = ((middles - knots[rough]) / (knots[rough + 1] - knots[rough]))[:, None]
        # What is convex or concave is nowhere further from its chord than this.
        bulges = np.abs(seen - (1 - way) * levels[rough] - way * levels[rough + 1])
        is_cut = ~(bulges <= errors * np.minimum(way, 1 - way)).all(axis=1)
        places = rough[is_cut] + 1
        knots = np.insert(knots, places, middles[is_cut])
        levels = np.insert(levels, places, seen[is_cut], axis=0)
        rough = np.add.outer(places + np.arange(len(places)), [-1, 0]).ravel()
    if precision is np.float32:  # a number between two neighbors is stored as the nearer one
        stored = knots.astype(precision)
        steps = np.flatnonzero(np.nextafter(stored[:-1], stored[1:]) == stored[1:])
        sides = np.nextafter((knots[steps] + knots[steps + 1])[:, None] / 2, [-np.inf, np.inf])
        knots = np.insert(knots, steps.repeat(2) + 1, sides.ravel())
        copies = levels[np.add.outer(steps, [0, 1]).ravel()]
        levels = np.insert(levels, steps.repeat(2) + 1, copies, axis=0)
    each = zip(positions, (levels - levels[0]).T, errors.tolist(), strict=True)
    return [Curve(position, knots, own, error) for position, own, error in each]
