"""A sample of an audit's rows, small enough to audit many times over."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from gameproof.data.table import Array, Table
from gameproof.evaluation.auditing import audit_each, audited_rows
from gameproof.evaluation.result import Audit, Trial
from gameproof.models.model import Model


class Sample:
    """Some rows of each trial, weighted so that each class counts as it does in the whole."""

    def __init__(self, result: Audit) -> None:
        self.trials = result.trials
        self.threat = self.trials[0].threat
        self.shares = np.array([result.reject_all, result.accept_all])
        self.deserving = np.concatenate([t.data.deserving for t in self.trials])
        self.counts = np.concatenate([np.asarray(t.data.sample_weight) for t in self.trials])
        self.rows = int(np.count_nonzero(self.counts))

    @cached_property
    def as_stated(self) -> dict[str, float]:
        return self.audited(lambda trial: trial)

    def audited(self, change: Callable[[Trial], Trial]) -> dict[str, float]:
        """The figures when the cheaters game, after the same change to every trial."""
        rates = np.array([_rates(change(trial)) for trial in self.trials])
        totals = np.array([trial.data.totals for trial in self.trials])
        ungamed, stopped, at_most, rejected = np.average(rates, 0, totals[:, [0, 0, 0, 1]])
        return {
            "floor": float(self.shares @ [stopped, 1 - rejected]),
            "accuracy": float(self.shares @ [at_most, 1 - rejected]),
            "cheaters_stopped": stopped,
            "stopped_at_most": at_most,
            "stopped_ungamed": ungamed,
            "deserving_rejected": rejected,
        }

    def class_shares(self, rows: Array) -> Array:
        """The share of the cheaters, and of the deserving, that these rows make up."""
        chosen, everybody = (
            np.bincount(self.deserving, counts, 2) for counts in (self.counts * rows, self.counts)
        )
        return np.asarray(chosen / everybody)


def scores(model: Model, table: Table) -> Array:
    """What a threshold cuts: the probability of `classes_[1]`, or else the decision function."""
    if hasattr(model.estimator, "predict_proba"):
        return model.ask_model("predict_proba", table)[:, 1].astype(float)
    if hasattr(model.estimator, "decision_function"):
        return model.ask_model("decision_function", table).ravel().astype(float)
    return model.accepts(table).astype(float)


def _rates(trial: Trial) -> list[float]:
    truth = trial.data
    rows = audited_rows(trial.table, truth.labels, trial.threat, truth.sample_weight)
    result = audit_each([(trial.model, rows)], trial.threat, trial.threshold, trial.search_limit)
    return [
        result.cheaters_stopped["nobody"],
        result.cheaters_stopped["cheaters"],
        result.stopped_at_most["cheaters"],
        result.deserving_rejected["cheaters"],
    ]
