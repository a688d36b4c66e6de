"""Where to split a box, so that conditions on the row come to hold or fail on all of it."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from gameproof.data.table import Array
from gameproof.search.boxes import Boxes, BoxSpace
from gameproof.search.knots import bisect
from gameproof.threat.costs.rules import CATEGORICAL
from gameproof.threat.formulas.formula import Formula
from gameproof.threat.formulas.intervals import Interval, is_true

_FAR = np.finfo(np.float64).max


def splits_settling(
    formulas: Sequence[Formula],
    unsettled: Array,
    space: BoxSpace,
    boxes: Boxes,
    cells: Mapping[Hashable, Interval],
) -> tuple[Array, Array]:
    """The `variables` and `lasts` of `BoxSpace.split`, or −1 where no split helps.

    `unsettled`, of shape (n_formulas, n_boxes), marks the formulas that matter in each box, and
    `cells` bound their inputs there. A comparison that hangs on one number is cut just where it
    turns. For the others a box is halved.
    """
    columns, count = space.actions.columns, len(boxes.places)
    is_number = space.actions.rules[:, CATEGORICAL] == 0
    matters, is_wide = np.zeros(boxes.low.shape, bool), boxes.is_wide
    variables, lasts = np.full(count, -1), np.full(count, np.nan)
    for formula, is_wanted in zip(formulas, unsettled, strict=True):
        for atom in formula.atoms() if is_wanted.any() else ():
            truth = is_true(atom.interval(cells))
            own = (
                columns.isin(atom.inputs)[:, None] & is_wide & is_wanted & (truth.low < truth.high)
            )
            matters |= own
            is_alone = own & (own.sum(axis=0) == 1) & ~boxes.empty & (variables < 0)
            for column in np.flatnonzero(is_number & is_alone.any(axis=1)).tolist():
                at = np.flatnonzero(is_alone[column])
                inputs = {name: cells[name].take(at) for name in atom.inputs}
                lasts[at] = _last_settled(atom, columns[column], inputs)
                variables[at] = np.where(np.isnan(lasts[at]), -1, column)
    return np.where(variables < 0, boxes.least_split(matters), variables), lasts


def _last_settled(atom: Formula, name: Hashable, inputs: Mapping[Hashable, Interval]) -> Array:
    """The highest value up to which the atom stays as it is at the column's low end.

    NaN where intervals are too coarse to tell, as they are if the column comes in it twice.
    """
    x, start = inputs[name], np.maximum(inputs[name].low, -_FAR)[:, None]
    # A row for each box, and a column for each value that is tried.
    others = {key: Interval._make(field[:, None] for field in y) for key, y in inputs.items()}

    def truth(low: Array, high: Array) -> Interval:
        span = Interval._make(np.broadcast_arrays(low, high, x.empty[:, None]))
        return is_true(atom.interval({**others, name: span}))

    end = np.minimum(x.high, _FAR)
    beyond = bisect(start[:, 0], end, lambda values: ~truth(start, values).is_known)[:, None]
    last = np.nextafter(beyond, -np.inf)
    return np.where(truth(last, last).low != truth(beyond, beyond).low, last, np.nan)[:, 0]
