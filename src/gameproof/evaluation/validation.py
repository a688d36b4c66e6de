"""Which learner to use, judged within the training rows."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning

from gameproof._util.errors import DataWarning, InputError
from gameproof._util.progress import progress
from gameproof._util.threads import map_threads
from gameproof.data.dataset import MANAGEABLE_ROWS, Dataset
from gameproof.data.table import Array
from gameproof.evaluation.auditing import audit_each
from gameproof.evaluation.choosing import class_sample, fitted, name_of
from gameproof.evaluation.figures import Z
from gameproof.learners import StrategicBoostingClassifier, StrategicClassifier
from gameproof.learners.splitting import Split, fewest, folds
from gameproof.threat.threat import Threat

Choice: TypeAlias = tuple[BaseEstimator, str]  # the learner, and a sentence that says why

_FEWEST = 30  # rows of a class, below which the first learner is taken untried
_FEWEST_SETTLING = 300  # rows, below which a standard error is too rough to stop on
_MOST_VALIDATED = 5_000  # rows of each class in one fold
# A later, more complex learner must win by its sampling error, held within these ends.
_MARGINS = 0.005, 0.01
_REGRET = 0.015  # validation goes on while such a learner may be this much better
_MOST_ROUNDS = 4
_SHARING = range(4, 11)  # numbers of folds at which they also serve each other for validation


class _Marks(NamedTuple):
    """How far each learner is `right` on each row, with shape (learners, rows).

    A learner that cannot take the rows has NaN. The `weights` sum to 1.
    """

    right: Array
    weights: Array

    @classmethod
    def joined(cls, parts: list["_Marks"]) -> "_Marks":
        right, weights = (np.hstack(each) for each in zip(*parts, strict=True))
        return cls(right, weights / len(parts))

    @property
    def floors(self) -> Array:
        return np.asarray(self.right @ self.weights)

    def against(self, learner: int) -> tuple[Array, Array]:
        """Each learner's lead over this one, and the standard error of that lead."""
        gaps = self.right - self.right[learner]
        leads = gaps @ self.weights
        return leads, np.linalg.norm((gaps - leads[:, None]) * self.weights, axis=1)

    @property
    def best(self) -> int:
        leads, errors = self.against(0)
        return int(np.where(leads > np.clip(Z * errors, *_MARGINS), leads, 0).argmax())

    @property
    def is_settled(self) -> bool:
        """Whether a later learner is clearly the best, or none is likely to win much."""
        leads, errors = self.against(best := self.best)
        is_open = leads + Z * errors > 0 if best else leads + errors > _REGRET
        return len(self.weights) >= _FEWEST_SETTLING and not is_open.any()


def choose(estimators: list[BaseEstimator], data: Dataset, threat: Threat) -> Choice:
    """The best by validation on up to three folds."""
    if len(estimators) == 1 or fewest(data) < _FEWEST:
        return estimators[0], ""
    splits = folds(data.at_most(MANAGEABLE_ROWS), threat, 3, enough=600)
    if not splits:
        return estimators[0], ""
    seen: list[_Marks] = []
    with quietly(), progress("Choosing the learner"):
        for split in splits:
            if not _settles(seen):
                seen += _marks(estimators, *split(), threat)
    return _choice(estimators, seen, threat)


def choose_by_fold(
    estimators: list[BaseEstimator], data: Dataset, splits: list[Split], threat: Threat
) -> tuple[list[BaseEstimator], Choice]:
    """Each split's learner, chosen without its test rows, and the choice for all rows.

    A model trained without two folds serves both: each is judged on the other. All rows are then
    judged as well, without another fit.
    """
    count = len(splits)
    if len(estimators) == 1 or (fold := _fold_numbers(data, splits)) is None:
        apart = [choose(estimators, split()[0], threat) for split in splits]
        final = apart[0] if count == 1 else choose(estimators, data, threat)
        return [learner for learner, _ in apart], final

    @cache
    def without(pair: tuple[int, int]) -> dict[int, _Marks]:
        train = data.take(np.flatnonzero(~np.isin(fold, pair)))
        parts = [np.flatnonzero(fold == each) for each in pair]
        return dict(zip(pair, _marks(estimators, train, data, threat, parts), strict=True))

    # As in a round-robin tournament, two folds need each other in the same round.
    others = [[(turn - own) % count for turn in range(count)] for own in range(count)]
    others = [[other for other in each if other != own] for own, each in enumerate(others)]
    seen: list[list[_Marks]] = [[] for _ in splits]
    with quietly(), progress("Choosing the learner"):
        for turn in range(min(count - 1, _MOST_ROUNDS)):
            waiting = [own for own in range(count) if not _settles(seen[own])]
            pairs = [_pair(own, others[own][turn]) for own in waiting]
            map_threads(without, list(dict.fromkeys(pairs)))
            for own, pair in zip(waiting, pairs, strict=True):
                seen[own].append(without(pair)[others[own][turn]])
    chosen = [_choice(estimators, marks, threat)[0] for marks in seen]
    every = [without(_pair(own, others[own][0]))[own] for own in range(count)]
    return chosen, _choice(estimators, every, threat)


def tuned(
    estimators: list[BaseEstimator], train: Dataset, later: Dataset, threat: Threat
) -> Choice:
    """The best learner and `alpha` on the `later` rows."""
    trials = {}
    for estimator in estimators:
        if isinstance(estimator, StrategicClassifier) and hasattr(estimator, "alpha"):
            for alpha in (estimator.alpha * factor for factor in (1, 10, 0.1, 0.01)):
                name = f"{name_of(estimator)} with alpha {alpha:.3g}"
                trials[name] = clone(estimator).set_params(alpha=alpha)
        else:
            trials[name_of(estimator)] = estimator
    if len(trials) == 1:
        return estimators[0], ""
    with quietly(), progress("Choosing the learner"):
        floors = _marks(list(trials.values()), train, later, threat)[0].floors
    best, count = list(trials)[np.nanargmax(floors.round(12))], np.isfinite(floors).sum()
    return trials[best], f"Took the learner {best}, the best of {count} on the tuning rows."


def _pair(one: int, other: int) -> tuple[int, int]:
    return min(one, other), max(one, other)


def _fold_numbers(data: Dataset, splits: list[Split]) -> Array | None:
    """Each row's fold, if the splits are folds in memory that can validate for each other."""
    if len(splits) not in _SHARING or data.size > MANAGEABLE_ROWS:
        return None
    fold = np.full(data.size, -1)
    for turn, (train, test) in enumerate(split() for split in splits):
        rows = test.positions
        if rows is None or train.size + test.size < data.size or fewest(train) < _FEWEST:
            return None
        if (fold[rows] >= 0).any():
            return None
        fold[rows] = turn
    return fold


def _settles(seen: list[_Marks]) -> bool:
    return bool(seen) and _Marks.joined(seen).is_settled


def _choice(estimators: list[BaseEstimator], seen: list[_Marks], threat: Threat) -> Choice:
    marks = _Marks.joined(seen)
    best, floors = estimators[marks.best], marks.floors
    figures = ", ".join(
        f"{name_of(each)} {floor:.1%}"
        for each, floor in zip(estimators, floors, strict=True)
        if not math.isnan(floor)
    )
    measure = "floor" if threat.who == "cheaters" else "least accuracy when everyone games"
    if threat.share < 1:
        measure = f"least accuracy when {100 * threat.share:g}% game"
    sentence = (
        f"Took the learner {name_of(best)} by its {measure}, validated within the training rows: "
        f"{figures}."
    )
    if floors[marks.best] < np.nanmax(floors):
        sentence += " The simplest wins a near tie."
    return best, sentence


def _marks(
    estimators: list[BaseEstimator],
    train: Dataset,
    unseen: Dataset,
    threat: Threat,
    parts: list[Array] | None = None,
) -> list[_Marks]:
    """For all `unseen` rows, or each of their `parts`, from one fit and audit of each learner."""
    parts = [class_sample(unseen, p, _MOST_VALIDATED) for p in parts or [np.arange(unseen.size)]]
    test = unseen.take(np.concatenate(parts))

    first = fitted(estimators[0], train, threat)

    def right(estimator: BaseEstimator) -> Array:
        if estimator is estimators[0]:
            return _right(first, test, threat)
        try:
            if isinstance(estimator, StrategicBoostingClassifier):
                return _right(clone(estimator).fit_above(first, train), test, threat)
            return _right(fitted(estimator, train, threat), test, threat)
        except InputError:  # such as empty cells for a cutoff; the first learner takes the most
            return np.full(test.size, np.nan)

    rights, marks = np.array(map_threads(right, estimators)), []
    for rows in np.split(np.arange(test.size), np.cumsum([len(p) for p in parts[:-1]], dtype=int)):
        sides, weights = test.deserving[rows].view(np.uint8), test.weights[rows]
        scale = np.divide(train.shares, np.bincount(sides, weights, 2))
        marks.append(_Marks(rights[:, rows], scale[sides] * weights))
    return marks


def _right(model: BaseEstimator, test: Dataset, threat: Threat) -> Array:
    """Shape (rows,): the least chance of a right decision, at the share who game."""
    rows = audit_each([(model, test)], threat, search_limit=1000, with_rows=True).tested[0].result
    helped = rows.gets_in if threat.who == "everyone" else rows.accepted
    gamed = np.where(test.deserving, helped, ~rows.may_get_in)
    return np.asarray((1 - threat.share) * (rows.accepted == test.deserving) + threat.share * gamed)


@contextmanager
def quietly() -> Iterator[None]:
    """Around fits whose warnings say nothing new. Threads within may set filters of their own."""
    with (
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        warnings.catch_warnings(action="ignore", category=DataWarning),
    ):
        yield
