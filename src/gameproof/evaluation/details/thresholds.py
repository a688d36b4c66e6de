"""Cheaters stopped against deserving people rejected, as the threshold moves."""

from contextlib import suppress

import numpy as np
import pandas as pd

from gameproof._util.errors import InputError, NotExact
from gameproof.data.table import Array
from gameproof.evaluation.details.sample import Sample, quick_limit
from gameproof.learners.policy import Policy
from gameproof.search.per_row import PerRow, best_scores

# The shares of deserving people to reject: dense at the low end, where models are run.
_REJECTED = np.array([0.002, 0.01, 0.03, 0.06, 0.1, 0.15, 0.22, 0.3, 0.45, 0.6, 0.8, 0.95])


def threshold_curve(sample: Sample, is_exact: bool) -> pd.DataFrame:
    """From lenient to strict. The current line has no threshold if the model chose its own."""
    if any(_has_several(trial.reader.classifier) for trial in sample.trials):
        raise InputError(
            "A policy with checks or a veto has several thresholds, which are set together. Fit "
            "it with another max_rejected to see what that would stop."
        )
    cuts, levels = _thresholds(sample)
    results = []
    for trial, own in zip(sample.trials, levels, strict=True):
        # Proofs get as many steps as in the audit, or the curve would peak at its threshold.
        limit = trial.search_limit if is_exact else quick_limit(trial)
        subject = (trial.reader, trial.table, trial.threat)
        results.append(best_scores(*subject, own, None, ~trial.data.deserving, limit))
    lines = [
        {"threshold": cut, "current": False, **sample.figures(map(PerRow.at, results, each))}
        for cut, *each in zip(cuts.tolist(), *levels, strict=True)
    ]
    stated = sample.trials[0].probability
    lines.append({"threshold": stated or np.nan, "current": True, **sample.figures(results)})
    order = ["deserving_rejected", "stopped_ungamed", "stopped_at_most"]
    return pd.DataFrame(lines).sort_values(order, ignore_index=True)


def _has_several(model: object) -> bool:
    return isinstance(model, Policy) and bool(
        model.routes_.checks or model.routes_.veto is not None
    )


def _thresholds(sample: Sample) -> tuple[Array, list[list[float]]]:
    """The thresholds as a user would state them, and for each trial as acceptance scores."""
    trials, sign = sample.trials, sample.trials[0].reader.sign
    if hasattr(trials[0].reader.estimator, "predict_proba"):
        chances = [t.reader.ask_model("predict_proba", t.table)[:, 1] for t in trials]
        cuts = sign * _cuts(sign * np.concatenate(chances).astype(float), sample)
        low, high = trials[0].reader.threshold_range
        cuts = cuts[(cuts > low) & (cuts < high)]
        with suppress(NotExact):  # the probability is not known as a function of the score
            return cuts, [[t.reader.boundary_at(cut) for cut in cuts.tolist()] for t in trials]
    elif not hasattr(trials[0].reader.estimator, "decision_function"):
        raise InputError("The model gives no probability or scikit-learn score to cut elsewhere.")
    cuts = _cuts(np.concatenate([t.reader.acceptance_scores(t.table) for t in trials]), sample)
    return sign * cuts, [cuts.tolist()] * len(trials)


def _cuts(merits: Array, sample: Sample) -> Array:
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
