"""The estimator that accepts, checks or rejects."""

import warnings
from dataclasses import replace
from os import PathLike
from typing import Self

import numpy as np
from sklearn.utils import Tags

from gameproof._util.errors import DataWarning, InputError, suggestion
from gameproof._util.threads import serial_blas
from gameproof.data.dataset import Dataset
from gameproof.data.table import Array, Table
from gameproof.fitted.policy.policy import FittedPolicy, PolicyParameters, plain_number
from gameproof.learners.base import LEARNERS, StrategicClassifier
from gameproof.learners.policy.risk import calibrated_risk
from gameproof.learners.policy.training import Trainer
from gameproof.learners.policy.typical import typical_row
from gameproof.models.model import Model
from gameproof.models.routes import Routes
from gameproof.search.response import response_of
from gameproof.search.routes import search_for
from gameproof.threat.checks import Limits, require_usable
from gameproof.threat.datasets import left_out_columns, with_context
from gameproof.threat.followers.survey import require_fixed_stakes
from gameproof.threat.threat_file import read_threat_file

_DEFAULT_LEARNERS = "logistic", "cutoff"  # between them, they take every cost
_GAMED_ROWS, _GAMED_STEPS = 500, 100


class Policy(FittedPolicy, StrategicClassifier):
    """Accepts, asks for proof or rejects, with the least loss that its limits allow.

    `predict` gives the outcome for rows that are true, and `decide` the next step for each.

    Parameters
    ----------
    threat : Threat
    learner : str or gameproof learner, optional
        Such as "logistic", the default, or "boosting". An unfitted learner lends its settings.
    max_rejected : float, optional
        The largest share of deserving people that may be rejected.
    checks : list of Check
    max_checked : float, optional
        The largest share of deserving people that may be checked.
    random_state : int, optional
        For the choice of the rows that are held out.

    Attributes
    ----------
    routes_
        The fitted models: `first`, `checks` as pairs of a check and its model, and `veto` or None.
    frontier_ : data frame
        The cheaters that more or fewer checks would stop, as estimated in training.

    Examples
    --------
    >>> import gameproof as gp
    >>> threat = gp.Threat(gp.FeatureCost({0: {"up": 1.0}}), favorable="yes", gain=9)
    >>> X, y = [[k / 10] for k in range(100)], ["no"] * 50 + ["yes"] * 50
    >>> policy = gp.Policy(threat, max_rejected=0.1, checks=[gp.Check("proof", [0])]).fit(X, y)
    >>> policy.decide([[1], [8]])["decision"].tolist()
    ['reject', 'check']
    """

    _parameters = PolicyParameters
    routes_: Routes[StrategicClassifier]

    @classmethod
    def from_toml(
        cls, path: str | PathLike[str], learner: str | StrategicClassifier | None = None
    ) -> Self:
        """An unfitted policy with a threat file's threat, `[policy]` and `[checks]`."""
        threat, limits, checks, _ = read_threat_file(path)
        return cls(threat, learner, limits.max_rejected, checks, limits.max_checked)

    def unfitted_learner(self) -> StrategicClassifier:
        """The learner that `learner` stands for."""
        learner, cost = self.learner, self.threat.cost
        if learner is None:
            able = (n for n in _DEFAULT_LEARNERS if isinstance(cost, LEARNERS[n].usable_costs))
            learner = next(able, _DEFAULT_LEARNERS[0])
        if isinstance(learner, str):
            if learner not in LEARNERS:
                raise InputError(f"Unknown learner {learner!r}. {suggestion(learner, LEARNERS)}")
            learner = LEARNERS[learner](self.threat)
        if not isinstance(learner, StrategicClassifier) or isinstance(learner, Policy):
            raise InputError(
                f"A policy's learner is one of gameproof's, such as 'logistic' or 'boosting', not "
                f"{learner!r:.60}. To put another model at a limit, audit it with max_rejected."
            )
        learner.check_cost(cost)
        return learner

    def fit_dataset(self, data: Dataset) -> Self:
        self._check_parameters()
        table = data.preview.table
        require_usable(self.checks, self.threat, table)
        require_fixed_stakes(table, self.threat, self.threat.features(table))
        with serial_blas():
            self._fit(data)
        return self

    def _fit(self, data: Dataset) -> None:
        threat, table = self.threat, data.preview.table
        if table.context is None:  # so that every fold sees the same columns and followers
            data = with_context(data, threat, left_out_columns(data, threat))
        limits = Limits.model_validate(
            {n: plain_number(getattr(self, n)) for n in Limits.model_fields}
        )
        checks, features = self._in_order(), threat.features(table)
        if table.has_names and threat.goes_by_name():  # positions shift as columns are left out
            checks = [
                replace(each, verifies=each.columns(table, features, threat.groups))
                for each in checks
            ]
        trainer = Trainer(self.unfitted_learner(), threat, checks, limits, self.random_state)
        routes, scored, thresholds, frontier = trainer.train(data)
        read = {name for model in routes.with_veto for name in model.features_}
        self._start(data.classes, table.names[table.names.isin(read)], table.has_names)
        self.routes_, self.frontier_, self._is_fitted = routes, frontier, True
        self.left_out_, self.survey_ = routes.first.left_out_, routes.first.survey_
        self.followers_ = routes.first.followers_
        for _, model in routes.checks:  # a forger moves followers that it had no cause to look for
            model.survey_ = self.survey_
        self._row = typical_row(data, self._features, self.categories_, threat)
        self._risk = calibrated_risk(scored, thresholds, self._gamed_scores(data))

    def _gamed_scores(self, data: Dataset) -> Array:
        """Shape (n_models, n_moves): the scores of some rows once they have gamed their way in.

        A share below 1 is a forecast, which `risk` allows for. A share of 1 is only the worst case.
        """
        threat, none = self.threat_, np.zeros((len(self._models), 0))
        if not 0 < threat.share < 1:
            return none
        sample = data.sample(_GAMED_ROWS)
        rows, gains = threat.players(sample)
        if not len(rows):
            return none
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # about claimed rows
            model = Model(self, sample.table, threat)
            search = search_for(model, sample.table, threat, _GAMED_STEPS).among(rows)
            response = response_of(search, gains, gains, threat.groups)
        if not response.moved.any():
            return none
        moved = Table.of(response.X).take(np.flatnonzero(response.moved))
        return np.array([each.acceptance_score(moved) for each in self._models])

    def is_own(self) -> bool:
        return type(self) is Policy

    def _is_logistic(self) -> bool:
        return False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
