"""Which learner to use, judged within the training rows."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import StratifiedKFold

from gameproof.errors import InputError, suggestion
from gameproof.evaluation.auditing import play_out
from gameproof.evaluation.result import Audit, Trial
from gameproof.learners import LEARNERS, StrategicClassifier
from gameproof.population import Population
from gameproof.table import Array, Table
from gameproof.threat import Threat

_MOST_VALIDATED = 5_000
_MARGIN = 0.005  # by which a later, more complex learner must win


def candidates(learner: Any, threat: Threat) -> list[StrategicClassifier]:
    """The learner given by name, class or example; or if None, all that can use the cost."""
    if learner is None:
        able = [kind for kind in LEARNERS.values() if isinstance(threat.cost, kind.usable_costs)]
        readers = [kind for kind in able if kind.reads_text or not threat.text_columns()]
        return [kind(threat) for kind in readers or able]
    if isinstance(learner, str):
        if learner not in LEARNERS:
            raise InputError(f"Unknown learner {learner!r}. {suggestion(learner, LEARNERS)}")
        learner = LEARNERS[learner]
    estimator = learner(threat) if isinstance(learner, type) else learner
    if not isinstance(estimator, StrategicClassifier):
        raise InputError(f"The learner must be one of gameproof's, not {learner!r:.60}.")
    estimator.check_cost(threat.cost)
    return [clone(estimator).set_params(threat=threat)]


def name_of(estimator: StrategicClassifier) -> str:
    names = (name for name, kind in LEARNERS.items() if type(estimator) is kind)
    return next(names, type(estimator).__name__)


def choose(
    estimators: list[StrategicClassifier], table: Table, population: Population
) -> tuple[StrategicClassifier, str]:
    """The best by validation, and a sentence that says so."""
    if len(estimators) == 1 or _fewest(population) < 30:
        return estimators[0], ""
    splits, floors = folds(population, 3, enough=600), {}
    for estimator in estimators:
        try:
            floors[name_of(estimator)] = float(
                np.mean([_floor(estimator, table, population, *s) for s in splits])
            )
        except InputError:  # such as empty cells for a cutoff; the first learner takes the most
            if not floors:
                raise
    first = next(iter(floors))
    best = max(floors, key=lambda name: floors[name] + _MARGIN * (name == first))
    figures = ", ".join(f"{name} {floor:.1%}" for name, floor in floors.items())
    measure = (
        "floor" if population.threat.who == "cheaters" else "least accuracy when everyone games"
    )
    sentence = (
        f"Took the learner {best} by its {measure}, validated within the training rows: {figures}."
    )
    if floors[best] < max(floors.values()):
        sentence += " The simplest wins a near tie."
    return next(e for e in estimators if name_of(e) == best), sentence


def tuned(
    estimators: list[StrategicClassifier],
    table: Table,
    population: Population,
    train: Array,
    later: Array,
) -> tuple[StrategicClassifier, str]:
    """The best learner and `alpha` on the `later` rows, and a sentence that says so."""
    floors: dict[str, tuple[float, StrategicClassifier]] = {}
    for estimator in estimators:
        alphas = (
            [estimator.alpha * f for f in (1, 10, 0.1, 0.01)]
            if hasattr(estimator, "alpha")
            else [None]
        )
        for alpha in alphas:
            trial = estimator if alpha is None else clone(estimator).set_params(alpha=alpha)
            name = name_of(trial) + ("" if alpha is None else f" with alpha {alpha:.3g}")
            try:
                floors[name] = _floor(trial, table, population, train, later), trial
            except InputError:  # as in `choose`
                if not floors:
                    raise
    best = max(floors, key=lambda name: floors[name][0])
    sentence = f"Took the learner {best}, the best of {len(floors)} on the tuning rows."
    return floors[best][1], sentence if len(floors) > 1 else ""


def periods(table: Table, population: Population, column: str) -> list[Array]:
    """The rows to train, tune and test on. Rows of the same moment stay together."""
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
            f"in row {unknown.argmax() + 1}."
        )
    period = np.searchsorted(
        [0.6, 0.8], (times.rank(method="min").to_numpy() - 1) / len(table), "right"
    )
    parts = [np.flatnonzero(period == index) for index in range(3)]
    for name, rows in zip(("earliest 60%", "next 20%", "latest 20%"), parts, strict=True):
        if not all(population.take(rows).totals):
            raise InputError(
                f"By column {column!r}, the {name} of the rows do not hold both labels."
            )
    return parts


def folds(population: Population, most: int, enough: int = 10_000) -> list[tuple[Array, Array]]:
    """Training and test rows, stratified. One split serves if it tests `enough` of each class."""
    if (fewest := _fewest(population)) < 2:
        raise InputError("One class has a single row, so it cannot be both trained on and tested.")
    splitter = StratifiedKFold(min(most, fewest), shuffle=True, random_state=0)
    splits = splitter.split(population.deserving, population.deserving)
    return [next(splits)] if fewest >= most * enough else list(splits)


def class_sample(population: Population, rows: Array, most: int) -> Array:
    """At most `most` of each class among `rows`, in order."""
    random, deserving = np.random.default_rng(1), population.deserving[rows]
    return np.sort(
        np.concatenate([random.permutation(rows[deserving == side])[:most] for side in (0, 1)])
    )


def _fewest(population: Population) -> int:
    counted = slice(None) if population.counts is None else population.counts > 0
    return int(np.bincount(population.deserving[counted]).min())


def _floor(
    estimator: StrategicClassifier, table: Table, population: Population, train: Array, test: Array
) -> float:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        truth = population.take(train)
        model = clone(estimator).fit(table.take(train), truth.labels, truth.counts)
    test = class_sample(population, test, _MOST_VALIDATED)
    unseen = population.take(test)
    result = Audit.of(
        play_out(Trial(model, table.take(test), unseen, search_limit=1000)), unseen, []
    )
    who = population.threat.who
    rates = result.cheaters_stopped[who], 1 - result.deserving_rejected[who]
    return float(np.dot(population.shares, rates))
