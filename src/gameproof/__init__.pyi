# The public names. Type checkers read this file, and so does `lazy_loader` at run time.

from ._util.errors import InputError
from .data.readers.mail import read_mail
from .evaluation import Audit, Comparison, audit, compare, scorer
from .exporting import export
from .learners import (
    CutoffClassifier,
    NashLogisticRegression,
    NashSVM,
    StackelbergClassifier,
    StrategicBoostingClassifier,
    StrategicLogisticRegression,
)
from .learners.cutoff import strategic_maximum
from .learners.model_file import load, save
from .learners.nash import start_agreement
from .learners.policy import Policy
from .models.rules import Rules
from .monitoring.monitor import monitor
from .monitoring.result import Monitoring
from .monitoring.rounds import simulate
from .search.response import Response, best_response
from .theory.bounds import sample_error, sample_size
from .theory.finite import solve_finite_game
from .theory.sat import sat_game
from .threat.checks import Check
from .threat.costs import (
    FeatureCost,
    LinearCost,
    MinCost,
    MixedCost,
    NormCost,
    QuadraticCost,
    SeparableCost,
)
from .threat.threat import Threat

__version__: str

__all__ = [
    "Audit",
    "Check",
    "Comparison",
    "CutoffClassifier",
    "FeatureCost",
    "InputError",
    "LinearCost",
    "MinCost",
    "MixedCost",
    "Monitoring",
    "NashLogisticRegression",
    "NashSVM",
    "NormCost",
    "Policy",
    "QuadraticCost",
    "Response",
    "Rules",
    "SeparableCost",
    "StackelbergClassifier",
    "StrategicBoostingClassifier",
    "StrategicLogisticRegression",
    "Threat",
    "audit",
    "best_response",
    "compare",
    "export",
    "load",
    "monitor",
    "read_mail",
    "sample_error",
    "sample_size",
    "sat_game",
    "save",
    "scorer",
    "simulate",
    "solve_finite_game",
    "start_agreement",
    "strategic_maximum",
]
