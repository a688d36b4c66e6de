"""A fitted classifier seen as a decision: accept or reject."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from gameproof.blocks import row_blocks
from gameproof.errors import InputError
from gameproof.population import favorable_position
from gameproof.table import Array, Table
from gameproof.threat import Threat


class Judge:
    """Asks `model` about rows with the columns of `table`, in its own words and precision."""

    def __init__(
        self, model: Any, table: Table, threat: Threat, threshold: float | None = None
    ) -> None:
        if isinstance(model, BaseEstimator):
            check_is_fitted(model)
        if not (hasattr(model, "predict") and hasattr(model, "classes_")):
            raise InputError(f"Expected a fitted classifier, not {model!r:.60}.")
        if threshold is not None:
            if not (isinstance(threshold, Real) and 0 < threshold < 1):
                raise InputError(f"The threshold must lie between 0 and 1, not {threshold!r}.")
            if not hasattr(model, "predict_proba"):
                raise InputError(
                    f"A threshold cuts a probability, and {type(model).__name__} gives none. "
                    "Leave the threshold out."
                )
        self.model = model
        self.threshold = threshold
        self.favors_last = bool(favorable_position(threat, model.classes_))
        self.features = _features(model, table, threat)
        *self.transformers, self.classifier = _steps(model)

    def accepts(self, table: Table) -> Array:
        if self.threshold is None:
            says_last = self._ask("predict", table) == self.model.classes_[1]
        else:
            says_last = self._ask("predict_proba", table)[:, 1] >= self.threshold
        accepted: Array = says_last == self.favors_last
        return accepted

    def scores(self, table: Table) -> Array:
        """The model's decision function, turned so that high means accepted."""
        scores = self._ask("decision_function", table).astype(np.float64, copy=False).ravel()
        return scores if self.favors_last else -scores

    def margins(self, table: Table) -> tuple[Array, Array]:
        """How far each score is above the boundary, and who is accepted."""
        scores = self.scores(table)
        sign = 1 if self.favors_last else -1
        # Asking about a few rows shows whether the score really is what decides.
        sample = slice(None, None, max(1, len(table) // 256))
        if self.threshold is None:
            accepted = scores > 0 if self.favors_last else scores >= 0
            clear = np.abs(scores[sample]) > 1e-6
            if np.array_equal(self.accepts(table.take(sample))[clear], accepted[sample][clear]):
                return scores, accepted
            raise InputError("The model's predict does not follow its decision_function.")
        chances = self._ask("predict_proba", table.take(sample))
        if not np.allclose(chances[:, 1], expit(sign * scores[sample]), atol=1e-6):
            raise InputError(
                "A threshold needs a model whose probability is the logistic function of its "
                "score, such as LogisticRegression."
            )
        return scores - sign * logit(self.threshold), self.accepts(table)

    def _ask(self, method: str, table: Table) -> Array:
        """In blocks of rows, because a pipeline may copy its input several times over."""
        size = len(table) if table.is_sparse else max(256, 2**20 // len(self.features))
        blocks = (table.take(rows).select(self.features) for rows in row_blocks(len(table), size))
        if self.transformers:  # some write into their input
            blocks = (block.copy() for block in blocks)
        return np.concatenate([getattr(self.model, method)(block.native()) for block in blocks])


def _features(model: Any, table: Table, threat: Threat) -> pd.Index:
    """The columns that the model reads, in its order."""
    if table.has_names and hasattr(model, "feature_names_in_"):
        for name in model.feature_names_in_:
            table.require(name, "the model reads")
        return pd.Index(model.feature_names_in_)
    expected = getattr(model, "n_features_in_", None)
    features = table.names if expected == len(table.names) else threat.features(table)
    if expected is not None and len(features) == expected + 1 and isinstance(threat.gain, str):
        features = features.drop(threat.gain, errors="ignore")
    if expected not in (None, len(features)):
        raise InputError(f"The model reads {expected} columns, but the data has {len(features)}.")
    return features


def _steps(model: Any) -> list[Any]:
    """The transformers in order, then the classifier, out of any searches and pipelines."""
    if isinstance(model, FrozenEstimator):
        return _steps(model.estimator)
    if hasattr(model, "best_estimator_"):
        return _steps(model.best_estimator_)
    if isinstance(model, Pipeline):
        steps = [step for _, step in model.steps if step not in (None, "passthrough")]
        return [*steps[:-1], *_steps(steps[-1])]
    return [model]
