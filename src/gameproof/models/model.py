"""A fitted classifier seen as a decision: accept or reject."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from gameproof.blocks import row_blocks
from gameproof.errors import InputError, NotExact, listing
from gameproof.models.memory import recall
from gameproof.models.wrappers import around_score, reads_texts, unwrapped
from gameproof.population import favorable_position
from gameproof.table import Array, Table
from gameproof.threat import Threat


class Model:
    """Asks `model` about rows with the columns of `table`, in its own words and precision.

    The model is `transformers`, then a `classifier`, whose score `wrappers` may calibrate or cut.
    """

    def __init__(
        self, model: Any, table: Table, threat: Threat, threshold: float | None = None
    ) -> None:
        self.transformers, self.wrappers, self.classifier = unwrapped(model)
        if isinstance(self.classifier, BaseEstimator):
            check_is_fitted(self.classifier)
        self.classes: Any = getattr(model, "classes_", getattr(self.classifier, "classes_", None))
        if not hasattr(model, "predict") or self.classes is None:
            raise InputError(f"Expected a fitted classifier with classes_, not {model!r:.60}.")
        if threshold is not None:
            if not (isinstance(threshold, Real) and 0 < threshold < 1):
                raise InputError(f"The threshold must lie between 0 and 1, not {threshold!r}.")
            if not hasattr(model, "predict_proba"):
                raise InputError(
                    f"A threshold cuts a probability, and {type(model).__name__} gives none. "
                    "Leave the threshold out."
                )
        self.estimator = model
        self.threshold = threshold
        self._method = "predict" if threshold is None else "predict_proba"
        self.favors_last = bool(favorable_position(threat, self.classes))
        self.sign = 1 if self.favors_last else -1
        knows_columns = hasattr(model, "n_features_in_") or hasattr(model, "feature_names_in_")
        named = model if knows_columns else [*self.transformers, self.classifier][0]
        self.features = _features(named, table, threat)

    def accepts(self, table: Table) -> Array:
        answers = self.ask_model(self._method, table)
        return np.asarray(self._read(answers) == self.favors_last)

    def leanings(self, table: Table) -> Array | None:
        """Anything that rises toward acceptance, if the model offers more than its decision."""
        if hasattr(self.estimator, "decision_function"):
            scores = self.ask_model("decision_function", table).reshape(len(table), -1)
            return np.asarray(self.sign * (scores[:, -1] - scores[:, :-1].sum(axis=1)))
        if hasattr(self.estimator, "predict_proba"):
            return self.ask_model("predict_proba", table)[:, int(self.favors_last)]
        return None

    def scores(self, table: Table) -> Array:
        """The bare classifier's decision function, turned so that high means accepted."""
        scores = self.ask_bare("decision_function", table)
        return self.sign * scores.astype(np.float64, copy=False).ravel()

    def boundary(self, steepness: float = 1.0) -> float:
        """The turned score of the bare classifier at which the decision changes.

        Its probability is the logistic function of `steepness` times the score, or else the score.
        """
        is_probability = not steepness
        if not self.wrappers and self.threshold is None:
            return self.sign * 0.5 * is_probability
        model = around_score(
            self.wrappers, self.classifier, lambda s: expit(steepness * s) if steepness else s
        )
        grid = np.linspace(0, 1, 201) if is_probability else np.sinh(np.linspace(-20, 20, 201))
        for narrowing in range(9):
            says_last = self._read(getattr(model, self._method)(grid[:, None]))
            if not narrowing and (np.diff(says_last.astype(int)) < 0).any():
                raise NotExact("its calibration does not rise with its score")
            if says_last.all() or not says_last.any():
                return self.sign * (-1e9 if says_last.all() else 1e9)
            first = int(says_last.argmax())
            grid = np.linspace(grid[first - 1], grid[first], 201)
        return self.sign * float(grid[-1])

    def transformed(self, X: Any) -> Any:
        for step in self.transformers:
            X = step.transform(X)
        return X

    def ask_model(self, method: str, table: Table) -> Array:
        question = getattr(self.estimator, method)
        return recall(self.estimator, table, method, lambda: self.ask(question, table))

    def ask_bare(self, method: str, table: Table) -> Array:
        """The classifier's own answer, without the wrappers."""
        if self.estimator is self.classifier:
            return self.ask_model(method, table)
        question = getattr(self.classifier, method)
        return recall(
            self.estimator,
            table,
            ("bare", method),
            lambda: self.ask(lambda X: question(self.transformed(X)), table),
        )

    def ask(self, question: Callable[[Any], Any], table: Table) -> Array:
        """In blocks of rows, because a pipeline may copy its input several times over."""
        size = len(table) if table.is_sparse else max(256, 2**20 // len(self.features))
        if len(table) <= size:
            return np.asarray(question(self.input(table)))
        return np.concatenate(
            [question(self.input(table.take(r))) for r in row_blocks(len(table), size)]
        )

    def input(self, table: Table) -> Any:
        rows = table.select(self.features)
        if self.estimator is self.classifier and hasattr(self.estimator, "vocabularies_"):
            return rows  # our own linear models take a table, with the words already split
        if self.transformers and reads_texts(self.transformers[0]):
            return rows.column(rows.names[0])
        return (rows.copy() if self.transformers else rows).native()  # some steps write into theirs

    def _read(self, answers: Any) -> Array:
        """Which of the model's answers are for the last class."""
        last = np.asarray(answers).reshape(len(answers), -1)[:, -1]  # some give a column per class
        return np.asarray(
            last == self.classes[1] if self.threshold is None else last >= self.threshold
        )


@contextmanager
def trying_values(columns: Iterable[Hashable]) -> Iterator[None]:
    """Around a question about values that the threat allows, and that the model may refuse."""
    try:
        yield
    except ValueError as error:
        raise InputError(
            f"The model cannot score a value that the threat allows in {listing(columns)}: "
            f"{str(error).splitlines()[0]}"
        ) from error


def _features(model: Any, table: Table, threat: Threat) -> pd.Index:
    """The columns that the model reads, in its order."""
    names = list(getattr(model, "feature_names_in_", []))
    if table.has_names and names and names != [f"Column_{k}" for k in range(len(names))]:
        spelt = {name.replace(" ", "_"): name for name in table.names}  # as LightGBM stores them
        names = [name if name in table.names else spelt.get(name, name) for name in names]
        for name in names:
            table.require(name, "the model reads")
        return pd.Index(names)
    expected = getattr(model, "n_features_in_", None)
    features = table.names if expected == len(table.names) else threat.features(table)
    if expected is not None and len(features) == expected + 1 and isinstance(threat.gain, str):
        features = features.drop(threat.gain, errors="ignore")
    if expected not in (None, len(features)):
        raise InputError(f"The model reads {expected} columns, but the data has {len(features)}.")
    return features
