"""Cheaters stopped against deserving people rejected, as the threshold moves."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier

from gameproof._util.errors import InputError
from gameproof.evaluation.details.sample import Sample, scores
from gameproof.evaluation.result import Trial
from gameproof.evaluation.snapshot import model_of

# The shares of deserving people to reject: dense at the low end, where models are run.
_REJECTED = np.array([0.002, 0.01, 0.03, 0.06, 0.1, 0.15, 0.22, 0.3, 0.45, 0.6, 0.8, 0.95])


def threshold_curve(sample: Sample) -> pd.DataFrame:
    """From lenient to strict. The current line has no threshold if the model chose its own."""
    first = sample.trials[0]
    has_chances = hasattr(first.model, "predict_proba")
    has_scores = isinstance(first.model, BaseEstimator) and hasattr(
        first.model, "decision_function"
    )
    if not (has_chances or has_scores):
        raise InputError("The model gives no probability or scikit-learn score to cut elsewhere.")
    sign = 1 if model_of(first).favors_last else -1
    honest = np.concatenate([scores(model_of(trial), trial.table) for trial in sample.trials])
    cuts = sign * _cuts(sign * honest, sample)
    if has_chances:
        cuts = cuts[(cuts > 0) & (cuts < 1)]
    lines = [
        {"threshold": cut, "current": False, **sample.audited(partial(_cut_at, cut))}
        for cut in cuts.tolist()
    ]
    own = np.nan if first.threshold is None else first.threshold
    lines.append({"threshold": own, "current": True, **sample.as_stated})
    order = ["deserving_rejected", "stopped_ungamed", "stopped_at_most"]
    return pd.DataFrame(lines).sort_values(order, ignore_index=True)


def _cuts(merits: np.ndarray, sample: Sample) -> np.ndarray:
    """Halfway between neighbouring scores, so that rounding decides nobody's fate."""
    levels = np.unique(merits)
    rows = sample.deserving
    wanted = np.quantile(
        merits[rows], _REJECTED, weights=sample.counts[rows], method="inverted_cdf"
    )
    middles = (levels[:-1] + levels[1:]) / 2
    if not len(middles):
        raise InputError("The model gives everybody the same score.")
    return np.unique(middles[np.minimum(middles.searchsorted(wanted), len(middles) - 1)])


def _cut_at(cut: float, trial: Trial) -> Trial:
    if hasattr(trial.model, "predict_proba"):
        return replace(trial, threshold=cut)
    moved = FixedThresholdClassifier(
        FrozenEstimator(trial.model), threshold=cut, response_method="decision_function"
    )
    return replace(trial, model=moved.fit(trial.table.native(), trial.data.labels))
