"""Read a linear model's weights in the units of the raw columns."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from gameproof.blocks import row_blocks
from gameproof.costs.base import TIE
from gameproof.edits import Edit
from gameproof.errors import InputError, NotExact
from gameproof.models.memory import recall
from gameproof.models.model import Model, trying_values
from gameproof.response.attacks import Standing
from gameproof.table import Array, Table

_EPSILON = float(np.finfo(np.float64).eps)
# A slope measured over so long a step loses nothing to the rounding of the score.
_LONG_STEP = 2.0**40


class LinearModel:
    """A judge whose score is a sum of one term per changeable column, plus a fixed rest."""

    def __init__(self, judge: Model, table: Table, is_category: Mapping[Hashable, bool]) -> None:
        classifier = judge.classifier
        if not (hasattr(classifier, "coef_") and hasattr(classifier, "decision_function")):
            raise NotExact(f"{type(classifier).__name__} is not linear")
        self.judge = judge
        self.table = table
        self.boundary = judge.boundary()
        self.categories: Mapping[Hashable, list[Any]]
        if judge.transformers:
            from gameproof.models.steps import encoded_categories  # much of scikit-learn

            self.categories = encoded_categories(judge.transformers, judge.features, is_category)
            return
        own = getattr(classifier, "categories_", {})
        trained = getattr(classifier, "feature_names_in_", range(len(judge.features)))
        self.categories = (
            {
                name: own[key]
                for name, key in zip(judge.features, trained, strict=True)
                if key in own
            }
            if own
            else {}
        )
        for name in self.categories:
            if not is_category.get(name, True):
                raise InputError(f"The model reads {name!r} as categories; price it with 'switch'.")

    def standing(self) -> Standing:
        margins, accepted = self._margins(self.table)
        if not np.isfinite(margins).all():
            raise InputError(f"The model has no score for row {np.isfinite(margins).argmin() + 1}.")
        intercept = np.abs(getattr(self.judge.classifier, "intercept_", 0.0)).max()
        # The median, so that one wild row does not blur the ties of all the others.
        typical = np.median(np.abs(margins[:: max(1, len(margins) // 1024)]))
        # Weights are measured on the row with the smallest score; a huge one would drown them.
        self._probe_place = int(np.abs(margins + self.boundary).argmin())
        rejected = np.flatnonzero(~accepted)
        needs = np.maximum(-margins[rejected], 0)
        return Standing(accepted, rejected, needs, TIE * (needs + (intercept + typical or 1e-100)))

    def _margins(self, table: Table) -> tuple[Array, Array]:
        """How far each score is above the boundary, and who is accepted."""
        judge = self.judge
        scores = judge.scores(table)
        margins = scores - self.boundary
        accepted = margins > 0 if judge.favors_last else margins >= 0
        # Asking about a few rows shows whether the score really is what decides.
        sample = slice(None, None, max(1, len(table) // 256))
        is_plain = not judge.wrappers and judge.threshold is None

        def about_sample(question: str, ask: Callable[[Table], Array]) -> Array:
            return recall(judge.estimator, table, question, lambda: ask(table.take(sample)))

        decided = accepted if is_plain else judge.accepts(table)
        checked = about_sample("decisions", judge.accepts) if is_plain else decided[sample]
        clear = np.abs(margins[sample]) > 1e-6
        if not np.array_equal(checked[clear], accepted[sample][clear]):
            raise NotExact("its decisions do not follow its linear score")
        if not is_plain and hasattr(judge.classifier, "predict_proba"):
            chances = about_sample("chances", partial(judge.ask_bare, "predict_proba"))
            if not np.allclose(chances[:, 1], expit(judge.sign * scores[sample]), atol=1e-6):
                raise NotExact("its probability is not the logistic function of its score")
        return margins, decided

    def slopes(self, columns: pd.Index) -> Array:
        """The score per unit of each numeric column; zero if the model does not read it."""
        slopes = self._recall(("slopes", *columns), lambda: self._slopes(columns))
        library = type(self.judge.classifier).predict.__module__.partition(".")[0]
        if library not in ("sklearn", "gameproof") and slopes.any():
            steepest = [int(np.abs(slopes).argmax())]
            self._check_boundary(columns[steepest], slopes[steepest[0]])
        return slopes

    def _check_boundary(self, column: pd.Index, slope: float) -> None:
        """Somebody's own `predict` may decide elsewhere than at a score of zero."""
        base = self._base(column)
        wanted = np.array([-1e-4, 1e-4])
        values = (
            base.numbers(column[0]) + (wanted + self.boundary - self.judge.scores(base)) / slope
        )
        self._margins(base.take(np.zeros(2, int)).edited([Edit(column[0], np.arange(2), values)]))

    def _slopes(self, columns: pd.Index) -> Array:
        judge = self.judge
        coef = judge.classifier.coef_
        coef = np.asarray(coef.toarray() if hasattr(coef, "toarray") else coef, np.float64).ravel()
        if not (
            judge.transformers or self.categories or getattr(judge.classifier, "vocabularies_", {})
        ):
            positions = judge.features.get_indexer(columns)
            slopes: Array = np.where(positions < 0, 0.0, coef[positions])
            return slopes if judge.favors_last else -slopes
        if columns.empty:
            return np.zeros(0)
        base = self._base(columns)
        starts = base.dense(columns)[0]
        ends = _LONG_STEP * np.maximum(np.abs(starts), 1)
        rises = self._rises(base, list(zip(columns, ends, strict=True)))
        return np.asarray(rises / (ends - starts))

    def empty_scores(self, columns: pd.Index) -> Array:
        """The score of an empty cell in each numeric column, above that of a zero."""
        if columns.empty:
            return np.zeros(0)
        cells = [(name, value) for name in columns for value in (0.0, np.nan)]
        rises = self._recall(("empty", *columns), lambda: self._rises(self._base(columns), cells))
        return np.asarray(rises[1::2] - rises[::2])

    def category_scores(self, cells: list[tuple[Hashable, Any]]) -> Array:
        """The score of each (column, value), up to a constant per column."""
        if not cells:
            return np.zeros(0)
        return self._recall(tuple(cells), lambda: self._rises(self._base(pd.Index([])), cells))

    def _recall(self, question: Hashable, answer: Callable[[], Array]) -> Array:
        return recall(self.judge.estimator, self.table, question, answer)

    def _base(self, numeric: pd.Index) -> Table:
        """The row to probe, in float64, with these columns filled."""
        base = self.table.take(np.array([self._probe_place]))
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
                    scores = self.judge.scores(rows)  # encoders warn of made-up categories
            change = scores[1:] - scores[0]
            rises[block] = np.where(np.abs(change) > 8 * _EPSILON * abs(scores[0]), change, 0)
        return rises
