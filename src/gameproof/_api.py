"""The public names."""

from gameproof.costs import (
    FeatureCost,
    LinearCost,
    MixedCost,
    NormCost,
    QuadraticCost,
    SeparableCost,
)
from gameproof.errors import InputError
from gameproof.evaluation import Audit, Comparison, audit, compare, scorer
from gameproof.io.model_file import load, save
from gameproof.learners import (
    CutoffClassifier,
    NashLogisticRegression,
    NashSVM,
    StackelbergClassifier,
    StrategicLogisticRegression,
)
from gameproof.learners.nash import start_agreement
from gameproof.response import Response, best_response
from gameproof.threat import Threat

__all__ = [
    "Audit",
    "Comparison",
    "CutoffClassifier",
    "FeatureCost",
    "InputError",
    "LinearCost",
    "MixedCost",
    "NashLogisticRegression",
    "NashSVM",
    "NormCost",
    "QuadraticCost",
    "Response",
    "SeparableCost",
    "StackelbergClassifier",
    "StrategicLogisticRegression",
    "Threat",
    "audit",
    "best_response",
    "compare",
    "load",
    "save",
    "scorer",
    "start_agreement",
]
