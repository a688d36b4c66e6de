"""The public names, as type checkers see them. At run time `__init__` loads each on first use."""

from gameproof._util.errors import InputError
from gameproof.data.readers.mail import read_mail
from gameproof.evaluation import Audit, Comparison, audit, compare, scorer
from gameproof.learners import (
    CutoffClassifier,
    NashLogisticRegression,
    NashSVM,
    StackelbergClassifier,
    StrategicBoostingClassifier,
    StrategicLogisticRegression,
)
from gameproof.learners.cutoff import strategic_maximum
from gameproof.learners.model_file import load, save
from gameproof.learners.nash import start_agreement
from gameproof.search.response import Response, best_response
from gameproof.theory.bounds import sample_error, sample_size
from gameproof.theory.finite import solve_finite_game
from gameproof.theory.sat import sat_game
from gameproof.threat.costs import (
    FeatureCost,
    LinearCost,
    MinCost,
    MixedCost,
    NormCost,
    QuadraticCost,
    SeparableCost,
)
from gameproof.threat.threat import Threat

__all__ = [
    "Audit",
    "Comparison",
    "CutoffClassifier",
    "FeatureCost",
    "InputError",
    "LinearCost",
    "MinCost",
    "MixedCost",
    "NashLogisticRegression",
    "NashSVM",
    "NormCost",
    "QuadraticCost",
    "Response",
    "SeparableCost",
    "StackelbergClassifier",
    "StrategicBoostingClassifier",
    "StrategicLogisticRegression",
    "Threat",
    "audit",
    "best_response",
    "compare",
    "load",
    "read_mail",
    "sample_error",
    "sample_size",
    "sat_game",
    "save",
    "scorer",
    "solve_finite_game",
    "start_agreement",
    "strategic_maximum",
]
