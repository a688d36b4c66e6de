"""Fit a policy's models for its limits, and set thresholds that hold on new rows."""

import math
import warnings
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from gameproof._util.errors import DataWarning, InputError, NotExact
from gameproof.data.dataset import Dataset
from gameproof.data.table import Array
from gameproof.fitted.policy.policy import FRONTIER
from gameproof.learners.base import StrategicClassifier
from gameproof.learners.linear import LinearLearner
from gameproof.learners.logistic import StrategicLogisticRegression
from gameproof.learners.policy.leverage import as_if_left_out, pulls
from gameproof.learners.policy.thresholds import FAR, VETO, HeldOut, Tuner, allowance
from gameproof.learners.splitting import folds, leaders_of
from gameproof.models.model import Model
from gameproof.models.routes import Routes
from gameproof.search.search import Search
from gameproof.threat.checks import Check, Limits
from gameproof.threat.followers.survey import followers_in
from gameproof.threat.threat import Threat

_FOLDS, _HOLD_ONE_IN = 3, 4
_MANY_ROWS, _MANY_PER_CLASS = 100_000, 2_000
_SAMPLE = 20_000  # rows of each class to set thresholds on, unless a small limit needs more
_PILOT = 2_500  # rows of each class
_TRIAL_TOLERANCE = 1e-4
_PILOT_TOLERANCE = 1e-2  # of the logistic learner: it moves a tilt about as much as sampling does
_LARGEST_TILT = math.log(1000)
_STEPS, _TRIES = 30, 100  # of a search and a probe for a row's best score, which needs no proof


class Trained(NamedTuple):
    routes: Routes[StrategicClassifier]
    scored: HeldOut  # to calibrate on
    thresholds: Array
    frontier: pd.DataFrame


class _Stage(NamedTuple):
    """A model to fit: against which threat, and how much more the deserving weigh."""

    threat: Threat
    tilt: float = 1.0


class _Design(NamedTuple):
    """One way to build the policy, with its models' scores on rows as if held out."""

    stages: list[_Stage]  # of the routes, and then of the veto if there is one
    models: list[StrategicClassifier]  # from the last split, or else from all rows
    scored: HeldOut  # as the models gave them
    tuner: Tuner
    thresholds: Array

    @property
    def loss(self) -> float:
        return float(self.tuner.at(self.thresholds).loss)


@dataclass(frozen=True)
class Trainer:
    """`learner` is unfitted, and the `checks` are in the order in which they are asked for."""

    learner: StrategicClassifier
    threat: Threat
    checks: list[Check]
    limits: Limits
    seed: int | None

    def train(self, data: Dataset) -> Trained:
        # A linear score keeps its scale when fitted again on all rows, so thresholds carry over.
        # Other models, and those with rows to spare, stay as they were when rows were held out.
        is_large = data.size >= _MANY_ROWS and min(data.sizes) >= _MANY_PER_CLASS
        refits = isinstance(self.learner, LinearLearner) and not is_large
        most, enough = (_FOLDS, data.size) if refits else (_HOLD_ONE_IN, 0)
        makers = folds(data, self.threat, most, enough, self.seed)
        if not makers:
            raise InputError(
                "A policy sets its thresholds on rows that it holds out, so it needs at least two "
                "different rows, or people, of each class."
            )
        splits = [(train, self._sampled(test)) for train, test in (make() for make in makers)]
        weights = np.concatenate([test.counts[test.deserving] for _, test in splits])
        allowance(self.limits.max_rejected, weights, "max_rejected")  # before the work, if too few
        candidates = self._candidates(data, *splits[0])
        final = cache(partial(self._fitted, data=data))
        designs = self._without_folds(candidates, final, data) if refits else []
        designs = designs or [self._design(each, splits, refits) for each in candidates]
        stages, models, scored, tuner, thresholds = min(designs, key=lambda design: design.loss)
        if refits:
            models = [final(stage) for stage in stages]
            if repaired := self._repaired(thresholds, stages, models, data):
                scored, tuner, thresholds = repaired.rows, repaired, repaired.best()
        shifted = [model.shifted(float(t)) for model, t in zip(models, thresholds, strict=False)]
        count = len(self.checks) + 1
        routes = Routes(
            shifted[0],
            tuple(zip(self.checks, shifted[1:count], strict=True)),
            shifted[count] if shifted[count:] and thresholds[VETO] > -FAR else None,
        )
        return Trained(routes, scored, thresholds, _frontier(tuner))

    def _candidates(self, data: Dataset, train: Dataset, test: Dataset) -> list[list[_Stage]]:
        """The stages of each design to try. `train` and `test` serve to find their tilts."""
        table = data.preview.table
        features = self.threat.features(table)
        followers = followers_in(table, self.threat, self.threat.bind(table, features))[0].names
        left = [check.leaves(self.threat, table, features, followers) for check in self.checks]
        rejected, checked = self.limits.max_rejected, self.limits.max_checked
        refused = rejected  # by the first model, which leaves the rest to the checks
        if self.checks:
            refused = None if checked is None or rejected is None else min(rejected + checked, 1)
        train = train if train.size <= 4 * _PILOT else train.sample(_PILOT)
        stages = [self._tilted(self.threat, refused, train, test)]
        stages += [self._tilted(threat, rejected, train, test) for threat in left]
        if not 0 < self.threat.share < 1:
            return [stages]
        # Or they expect everybody to game, and a plain veto catches those who do not. Or nobody.
        hardened, plain = (
            [stage._replace(threat=_with_share(stage.threat, share)) for stage in stages]
            for share in (1, 0)
        )
        return [stages, [*hardened, _Stage(plain[0].threat)], plain]

    def _tilted(self, threat: Threat, limit: float | None, train: Dataset, test: Dataset) -> _Stage:
        """With the stakes at which the model would reject about this share of the deserving.

        Weighing them k times as much adds log k to a score that is a log-odds.
        """
        if limit is None or not hasattr(self.learner, "predict_proba"):
            return _Stage(threat)
        is_logistic = isinstance(self.learner, StrategicLogisticRegression)
        tolerance = _PILOT_TOLERANCE if is_logistic else _TRIAL_TOLERANCE
        pilot = self._fitted(_Stage(threat), train, tolerance)
        scores = pilot.acceptance_score(test.table)[test.deserving]
        weights = test.counts[test.deserving]
        score = float(np.quantile(scores, limit, weights=weights, method="inverted_cdf"))
        return _Stage(threat, math.exp(min(max(-score, 0), _LARGEST_TILT)))

    def _design(
        self, stages: list[_Stage], splits: list[tuple[Dataset, Dataset]], is_trial: bool
    ) -> _Design:
        parts = []
        for train, test in splits:
            models = [self._fitted(stage, train, _TRIAL_TOLERANCE * is_trial) for stage in stages]
            parts.append(self._scored(stages, models, test))
        rows = HeldOut._make(np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))
        tuner = self._tuner(rows)
        return _Design(stages, models, rows, tuner, tuner.best())

    def _without_folds(
        self,
        candidates: list[list[_Stage]],
        final: Callable[[_Stage], StrategicClassifier],
        data: Dataset,
    ) -> list[_Design]:
        """All the designs from their `final` models alone, or none if one needs folds."""
        if not isinstance(self.learner, StrategicLogisticRegression):
            return []
        data = self._sampled(data)
        leaders, found = leaders_of(data, self.threat), {}
        for stage in chain(*candidates):
            if (pull := pulls(final(stage), data.tilted(stage.tilt), leaders)) is None:
                return []
            found[stage] = pull
        designs = []
        for stages in candidates:
            models = [final(stage) for stage in stages]
            rows = self._scored(stages, models, data)
            pull = np.array([found[stage] for stage in stages])
            # The limits need it for the deserving. For cheaters it would only discourage checks.
            thresholds = self._tuner(as_if_left_out(rows, pull * rows.deserving)).best()
            tuner = self._tuner(as_if_left_out(rows, pull))
            designs.append(_Design(stages, models, rows, tuner, thresholds))
        return designs

    def _repaired(
        self,
        thresholds: Array,
        stages: list[_Stage],
        models: list[StrategicClassifier],
        data: Dataset,
    ) -> Tuner | None:
        """To set the thresholds anew, if the final models break a limit even on their own rows.

        Where many rows share a score, the least change of a model can tip them all over.
        """
        data = self._sampled(data)
        own = self._tuner(self._scored(stages, models, data, searches=False))
        found, total, size = own.at(thresholds), data.totals[1], data.effective_sizes[1]
        limits = self.limits.max_rejected, self.limits.max_checked
        for limit, weight in zip(limits, (found.rejected, found.checked), strict=True):
            if limit is not None and weight / total > limit + math.sqrt(limit * (1 - limit) / size):
                return self._tuner(self._scored(stages, models, data))
        return None

    def _fitted(self, stage: _Stage, data: Dataset, tolerance: float = 0.0) -> StrategicClassifier:
        """The solver of a model that is not kept may stop early, at this `tolerance`."""
        settings = self.learner.get_params(deep=False) | {"threat": stage.threat}
        if isinstance(settings.get("tol"), float):
            settings["tol"] = max(settings["tol"], tolerance)
        model = type(self.learner)(**settings)
        return model.fit_dataset(data.tilted(stage.tilt)).shifted(0.0)

    def _scored(
        self,
        stages: list[_Stage],
        models: list[StrategicClassifier],
        data: Dataset,
        searches: bool = True,
    ) -> HeldOut:
        """Without `searches`, nobody games."""
        honest = np.full((len(self.checks) + 2, data.size), np.inf)
        honest[: len(models)] = [model.acceptance_score(data.table) for model in models]
        rows, gains = self.threat.players(data)
        if not (searches and self.threat.share):
            rows, gains = rows[:0], gains[:0]
        best, claimed, share = honest.copy(), honest.copy(), np.zeros(data.size)
        share[rows], best[VETO, rows] = self.threat.share, np.inf

        def raise_to(scores: Array, route: int, threat: Threat, budgets: Array) -> None:
            if len(able := rows[budgets > 0]):
                with warnings.catch_warnings(action="ignore", category=DataWarning):  # on claims
                    reached = _best_scores(models[route], data, threat, able, budgets[budgets > 0])
                scores[route, able] = np.maximum(scores[route, able], reached)

        raise_to(best, 0, self.threat, gains)
        for route, check in enumerate(self.checks, 1):
            raise_to(best, route, stages[route].threat, gains)
            if check.forge is not None:
                raise_to(best, route, self.threat, gains - check.forge)
            if check.cost:
                raise_to(claimed, route, self.threat, gains)
        weights = data.counts
        # Without money, a mistake's weight in accuracy stands for it.
        stakes = data.money
        if stakes is None:
            stakes = np.divide(data.weights, weights, np.zeros(data.size), where=weights > 0)
            stakes = stakes * weights.sum()
        return HeldOut(data.deserving, weights, stakes, share, honest, best, np.fmax(best, claimed))

    def _tuner(self, rows: HeldOut) -> Tuner:
        return Tuner(rows, np.array([0, *(check.cost for check in self.checks), 0.0]), self.limits)

    def _sampled(self, data: Dataset) -> Dataset:
        """In memory, with enough rows to tell the limit on rejections within a tenth."""
        per_class = max(_SAMPLE, int(100 / max(self.limits.max_rejected or 1, 1e-5)))
        data = data if data.size <= 2 * per_class else data.sample(per_class)
        return data.collect(data.size, 2**40)


def _best_scores(
    model: StrategicClassifier, data: Dataset, threat: Threat, rows: Array, gains: Array
) -> Array:
    """The best score that a short search finds for each of `rows` within its gain."""
    search = Search(Model(model, data.table, threat), data.table, threat, _TRIES).among(rows)
    if not len(search.changeable):
        return np.full(len(rows), -np.inf)
    try:
        if not search.read_followers.names:
            return np.minimum(search.exact_reach(gains, _STEPS).low, 2 * FAR)
    except NotExact:
        pass
    return search.probed_scores(gains)


def _frontier(tuner: Tuner) -> pd.DataFrame:
    """Empty without checks. Each line stops more cheaters than those that check fewer people."""
    rows = tuner.rows
    cheaters, deserving = np.bincount(rows.deserving, rows.weights, minlength=2)
    points = [
        (
            each.checked / deserving,
            (each.checked + each.cheaters_checked) / (cheaters + deserving),
            each.stopped / cheaters,
        )
        for each in (tuner.frontier() if len(tuner.costs) > 2 else [])
    ]
    frame = pd.DataFrame(sorted(points), columns=FRONTIER, dtype=float)
    stopped = frame["cheaters_stopped"]
    return frame[stopped > stopped.cummax().shift(fill_value=-1)].reset_index(drop=True)


def _with_share(threat: Threat, share: float) -> Threat:
    changed = copy(threat)
    changed.share = share
    return changed
