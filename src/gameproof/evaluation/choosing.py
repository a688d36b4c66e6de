"""The learners to choose from, and the rows to judge them on."""

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils.validation import has_fit_parameter

from gameproof._util.errors import ROW, InputError, NotInMemory, suggestion
from gameproof.data.dataset import MANAGEABLE_ROWS, Dataset
from gameproof.data.dummies import ungrouped
from gameproof.data.table import Array, Table
from gameproof.learners import LEARNERS, StrategicBoostingClassifier, StrategicClassifier
from gameproof.learners.linear import LinearLearner
from gameproof.learners.policy import Policy
from gameproof.threat.threat import Threat

_MOST_DENSIFIED = 1_000  # columns


def candidates(learner: object, threat: Threat, only_linear: bool = False) -> list[BaseEstimator]:
    """The learner given by name, class or example; or if None, all that can use the cost.

    For a policy, they are the learners to put `within` it.
    """
    if isinstance(learner, Policy):
        own = clone(learner).set_params(threat=threat).unfitted_learner()
        if learner.learner is not None:
            return candidates(own, threat)
        able = candidates(None, threat, only_linear)
        return [each for each in able if name_of(each) in ("logistic", "boosting")] or [own]
    if learner is None:
        able = [kind for kind in LEARNERS.values() if isinstance(threat.cost, kind.usable_costs)]
        only_linear = only_linear or bool(threat.text_columns())
        fitting = [kind for kind in able if issubclass(kind, LinearLearner) or not only_linear]
        return [kind(threat) for kind in fitting or able]
    if isinstance(learner, str):
        if learner not in LEARNERS:
            raise InputError(f"Unknown learner {learner!r}. {suggestion(learner, LEARNERS)}")
        learner = LEARNERS[learner]
    estimator = learner
    if isinstance(learner, type):
        estimator = learner(threat) if issubclass(learner, StrategicClassifier) else learner()
    if isinstance(estimator, StrategicClassifier):
        estimator.check_cost(threat.cost)
        return [clone(estimator).set_params(threat=threat)]
    if not (isinstance(estimator, BaseEstimator) and is_classifier(estimator)):
        raise InputError(
            "The learner must be one of gameproof's or a scikit-learn classifier, "
            f"not {learner!r:.60}."
        )
    return [clone(estimator)]


def practical(estimators: list[BaseEstimator], table: Table) -> list[BaseEstimator]:
    """Without boosting, if there is another and it would have to make a wide matrix dense."""
    if not table.is_sparse or len(table.names) <= _MOST_DENSIFIED:
        return estimators
    return [e for e in estimators if not isinstance(e, StrategicBoostingClassifier)] or estimators


def within(policy: Policy | None, learner: BaseEstimator, threat: Threat) -> BaseEstimator:
    """An unfitted copy of the policy with this learner, or the learner itself if there is none."""
    if policy is None:
        return learner
    kind = LEARNERS.get(name := name_of(learner))
    is_default = kind is not None and kind(threat).get_settings() == learner.get_settings()
    return clone(policy).set_params(threat=threat, learner=name if is_default else learner)


def fitted(estimator: BaseEstimator, data: Dataset, threat: Threat) -> BaseEstimator:
    """A copy, trained on the columns that the threat does not set aside."""
    if isinstance(estimator, StrategicClassifier):
        return clone(estimator).fit_dataset(data)
    table = ungrouped(data.table, threat.groups)
    X = table.select(threat.features(table)).native()
    if data.sample_weight is None:
        return clone(estimator).fit(X, data.labels)
    if not has_fit_parameter(estimator, "sample_weight"):
        raise InputError(f"The rows have weights, but {name_of(estimator)} takes no sample_weight.")
    return clone(estimator).fit(X, data.labels, sample_weight=data.sample_weight)


def name_of(estimator: BaseEstimator) -> str:
    names = (name for name, kind in LEARNERS.items() if type(estimator) is kind)
    return next(names, type(estimator).__name__)


def periods(data: Dataset, column: str) -> list[Dataset]:
    """The rows to train, tune and test on. Rows of the same moment stay together."""
    try:
        table = data.table
    except NotInMemory:
        raise InputError(
            f"Rows that lie in partitions can be ordered only up to {MANAGEABLE_ROWS:,} of them. "
            "Split them by time yourself, and give the later ones as test rows."
        ) from None
    table.require(column, "orders the rows")
    times = table.column(column)
    if times.dtype.kind not in "iufM":
        numbers = pd.to_numeric(times := times.astype(str), errors="coerce")
        dates = pd.to_datetime(times, format="ISO8601", errors="coerce", utc=True)
        times = numbers if numbers.count() > dates.count() else dates
    if (unknown := times.isna().to_numpy()).any():
        raise InputError(
            f"Column {column!r} must order the rows by numbers or by dates such as 2026-12-31, "
            f"but holds {table.column(column).iloc[unknown.argmax()]!r:.40} "
            f"in row {ROW}.",
            row=int(unknown.argmax()),
            column=column,
        )
    period = np.searchsorted(
        [0.6, 0.8], (times.rank(method="min").to_numpy() - 1) / len(table), "right"
    )
    parts = [np.flatnonzero(period == index) for index in range(3)]
    for name, rows in zip(("earliest 60%", "next 20%", "latest 20%"), parts, strict=True):
        if not all(data.take(rows).totals):
            raise InputError(
                f"By column {column!r}, the {name} of the rows do not hold both labels."
            )
    return [data.take(rows) for rows in parts]


def class_sample(data: Dataset, rows: Array, most: int) -> Array:
    """At most `most` of each class among `rows`, in order."""
    random, deserving = np.random.default_rng(1), data.deserving[rows]
    return np.sort(
        np.concatenate([random.permutation(rows[deserving == side])[:most] for side in (0, 1)])
    )
