"""Read a linear model's weights in the units of the raw columns."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gameproof._util.errors import ROW, InputError, NotExact
from gameproof._util.threads import row_blocks
from gameproof.data.edits import Edit
from gameproof.data.names import positions_of
from gameproof.data.table import Array, Table
from gameproof.models.form import Inputs, Linear
from gameproof.models.model import Model, trying_values
from gameproof.search.attacks import Standing
from gameproof.threat.costs.rules import TIE

_EPSILON = float(np.finfo(np.float64).eps)
# A slope measured over so long a step loses nothing to the rounding of the score.
_LONG_STEP = 2.0**100


class LinearModel:
    """A model whose score is a sum of one term per changeable column, plus a fixed rest.

    `words` holds the weights by word of each text column that the classifier splits itself.
    The term of a number is affine, unless it is read `with_knots` and is in `walk.shapes`.
    """

    def __init__(
        self,
        model: Model,
        table: Table,
        is_category: Mapping[Hashable, bool],
        with_knots: bool = False,
    ) -> None:
        steps, score, self.boundary = model.form.steps, model.form.score, model.form.boundary
        if not isinstance(score, Linear):
            raise NotExact(f"{type(model.classifier).__name__} is not linear")
        self.model, self.table, self.score = model, table, score
        self.words: dict[Hashable, pd.Series] = {}
        if not steps:
            self.words = {model.features[p]: weights for p, weights in score.words.items()}
            for name in (model.features[position] for position in score.codes):
                if not is_category.get(name, True):
                    raise InputError(
                        f"The model reads {name!r} as categories; price it with 'switch'."
                    )
        self.walk = model.walk(is_category, with_knots)

    def standing(self) -> Standing:
        margins, accepted = self._margins()
        if not np.isfinite(margins).all():
            row = int(np.isfinite(margins).argmin())
            raise InputError(f"The model has no score for row {ROW}.", row=row)
        rejected = np.flatnonzero(~accepted)
        needs = np.maximum(-margins[rejected], 0)
        tie = TIE * (needs + self.size)
        if self.score.rounding:
            tie += self.score.rounding * (
                needs + abs(self.score.intercept) + self._sizes()[rejected]
            )
        return Standing(accepted, rejected, needs, tie)

    def _sizes(self) -> Array:
        """The sum of each row's terms without their signs."""
        model, unsigned = (
            self.model,
            self.score._replace(slopes=abs(self.score.slopes), intercept=0),
        )

        def sizes(X: Inputs) -> Array:
            inputs = Table.of(model.transformed(X))
            return unsigned.scores(Table.of(abs(inputs.matrix(inputs.names))))

        return model.ask(sizes, self.table)

    @cached_property
    def size(self) -> float:
        """That of a typical score, by which to judge rounding."""
        margins = self._scores[:: max(1, len(self.table) // 1024)] - self.boundary
        # The median, so that one wild row does not blur the ties of all the others.
        return float(abs(self.score.intercept) + np.median(np.abs(margins))) or 1e-100

    @cached_property
    def plain_row(self) -> Table:
        """The row with the smallest score. A huge one would drown what a probe changes."""
        return self.table.take(np.abs(self._scores).argmin(0, keepdims=True))

    @cached_property
    def _scores(self) -> Array:
        return self.model.scores(self.table)

    def _margins(self) -> tuple[Array, Array]:
        """How far each score is above the boundary, and who is accepted."""
        model = self.model
        margins = self._scores - self.boundary
        if not model.is_plain or self.score.rounding:
            return margins, model.accepts(self.table)
        return margins, margins > 0 if model.favors_last else margins >= 0

    def slopes(self, columns: pd.Index) -> Array:
        """The score per unit of each numeric column; zero if the model does not read it."""
        model = self.model
        if not model.form.steps or columns.empty:
            positions = positions_of(columns, model.features)
            return np.where(positions < 0, 0.0, model.sign * self.score.slopes[positions])
        return self._recall(("slopes", *columns), lambda: self._measured_slopes(columns))

    def _measured_slopes(self, columns: pd.Index) -> Array:
        base = self._base(columns)
        starts = base.dense(columns)[0]
        ends = _LONG_STEP * np.clip(np.abs(starts), 1, 1e250)
        rises = self._rises(base, list(zip(columns, ends, strict=True)))
        return np.asarray(rises / (ends - starts))

    def empty_scores(self, empties: Mapping[Hashable, Array], slopes: Array) -> Array:
        """The score of each numeric column's `empties` in turn, above that of an amount of zero."""
        if not empties:
            return np.zeros(0)
        cells: list[tuple[Hashable, Any]] = []
        for name, own in empties.items():
            amount = np.setdiff1d(np.arange(len(own) + 1.0), own)[0]  # zero may be a code
            cells += [(name, value) for each in own for value in (amount, each)]
        values = np.array([value for _, value in cells])
        key = "empty", *(name for name, _ in cells), values.tobytes()
        rises = self._recall(key, lambda: self._rises(self._base(pd.Index(list(empties))), cells))
        amounts = values[::2] * slopes.repeat([len(own) for own in empties.values()])
        return np.asarray(rises[1::2] - rises[::2] + amounts)

    def category_scores(self, cells: list[tuple[Hashable, Any]]) -> Array:
        """The score of each (column, value), up to a constant per column."""
        if not cells:
            return np.zeros(0)
        return self._recall(tuple(cells), lambda: self._category_scores(cells))

    def _category_scores(self, cells: list[tuple[Hashable, Any]]) -> Array:
        """Our own learners state the terms of texts. A table may store other values otherwise."""
        model, terms = self.model, {}
        if model.layers.takes_table and not model.transformers:
            for position, known in self.score.codes.items():
                *own, empty, unknown = (model.sign * self.score.terms[position]).tolist()
                terms[model.features[position]] = dict(zip(known, own, strict=True)), empty, unknown
        if not all(name in terms and (isinstance(v, str) or v is np.nan) for name, v in cells):
            return self._rises(self._base(pd.Index([])), cells)
        each = ((value, *terms[name]) for name, value in cells)
        return np.array(
            [empty if v is np.nan else own.get(v, other) for v, own, empty, other in each]
        )

    def _recall(self, question: Hashable, answer: Callable[[], Array]) -> Array:
        return self.model.remember((self.model.sign, question), answer)

    def _base(self, numeric: pd.Index) -> Table:
        """The row to probe, in float64, with these columns filled."""
        base = self.plain_row
        if base.has_float32(base.names) or any(base.dtype(name) != np.float64 for name in numeric):
            base = base.widened(numeric)
        empty = numeric[np.isnan(base.dense(numeric)[0])]
        return base.edited(Edit(name, np.zeros(1, int), np.zeros(1)) for name in empty)

    def _rises(self, base: Table, cells: list[tuple[Hashable, Any]]) -> Array:
        """How much the score of the row `base` rises when one cell is set, for each cell."""
        rises = np.zeros(len(cells))
        for block in row_blocks(len(cells), max(256, 2**22 // len(base.names))):
            places: dict[Hashable, list[int]] = defaultdict(list)
            for place, (name, _) in enumerate(cells[block]):
                places[name].append(place)
            values = np.fromiter((value for _, value in cells[block]), object)
            edits = [Edit(name, np.add(own, 1), values[own]) for name, own in places.items()]
            with trying_values(places):
                rows = base.take(np.zeros(len(values) + 1, int)).edited(edits)
                with warnings.catch_warnings(action="ignore", category=UserWarning):
                    scores = self.model.scores(rows)  # encoders warn of made-up categories
            change = scores[1:] - scores[0]
            rises[block] = np.where(np.abs(change) > 8 * _EPSILON * abs(scores[0]), change, 0)
        return rises
