"""A plain function from rows to labels or scores, as a classifier. It can only be probed."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if

from gameproof._util.errors import InputError, listing
from gameproof.data.table import Array, Table
from gameproof.data.values import find_value
from gameproof.models.form import Inputs

_SAMPLE_ROWS = 1024


class Function:
    """`function` gives one value per row: a label, or a score that rises toward the label 1.

    They are scores if a threshold `is_cut` on them, or if its answers on `rows` are numbers that
    cannot be labels. Otherwise `classes_` are the other label, or None until that has been seen,
    and the `favorable` one.
    """

    def __init__(
        self, function: Callable[[Inputs], ArrayLike], rows: Table, favorable: object, is_cut: bool
    ) -> None:
        self.function, self.favorable = function, favorable
        answers = self._answers(rows.take(slice(_SAMPLE_ROWS)).native())
        self.gives_scores = is_cut or (
            answers.dtype.kind in "iuf" and (len(set(answers)) > 2 or (answers % 1).any())
        )
        self.classes_: Array = np.array([0, 1] if self.gives_scores else [None, favorable], object)
        if not self.gives_scores:
            self._labels(answers)
        elif find_value(favorable, [0, 1]) is None:
            raise InputError(
                f"A function's scores must rise toward the label 1, and {favorable!r} is neither 0 "
                "nor 1. Let the function return the labels, or give them as 0 and 1."
            )

    def predict(self, X: Inputs) -> Array:
        if self.gives_scores:
            raise InputError(
                "The function returns scores. Give the threshold from which it decides for the "
                "label 1, or let it return labels."
            )
        return self._labels(self._answers(X))

    @available_if(lambda self: self.gives_scores)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Inputs) -> Array:
        """Shape (n_rows, 2), with the scores last. They may lie outside 0 and 1."""
        answers = self._answers(X)
        if answers.dtype.kind not in "biuf":
            raise InputError(
                f"A threshold cuts scores, but the function returns {listing(pd.unique(answers))}."
            )
        scores = answers.astype(np.float64)
        return np.column_stack([1 - scores, scores])

    def _answers(self, X: Inputs) -> Array:
        # A copy, because functions often write into the rows that they get.
        answers = np.asarray(self.function(X.clone() if hasattr(X, "clone") else X.copy()))
        if answers.shape not in ((count := X.shape[0],), (count, 1)):
            raise InputError(
                f"The function must return one label or score for each of the {count:,} rows that "
                f"it gets, not the shape {answers.shape}."
            )
        if pd.isna(answers).any():
            raise InputError("The function returns an empty value (NaN or None) for some rows.")
        return np.asarray(pd.Series(answers.ravel()).infer_objects())

    def _labels(self, answers: Array) -> Array:
        """The answers as `classes_`. One that is neither label must not pass for a rejection."""
        favorable = self.favorable
        # True may mean "accept" or "the label 1". Only where those agree is no guess needed.
        if answers.dtype == bool and not (
            isinstance(favorable, bool | np.bool_) or find_value(favorable, [1]) == 0
        ):
            raise InputError(
                f"The function returns True and False, and the favorable label is {favorable!r}. "
                "Let it return the labels themselves."
            )
        codes, distinct = pd.factorize(answers)
        is_favorable = np.array([find_value(favorable, [label]) == 0 for label in distinct], bool)
        others = {*distinct[~is_favorable].tolist(), self.classes_[0]} - {None}
        if len(others) > 1:
            raise InputError(
                f"The function must return {favorable!r} or one other label, but it returns "
                f"{listing(sorted(others, key=str))}. For scores, give a threshold."
            )
        self.classes_[0] = next(iter(others), None)
        return np.asarray(self.classes_[is_favorable[codes].astype(int)])


def is_function(model: object) -> bool:
    return callable(model) and not hasattr(model, "predict")
