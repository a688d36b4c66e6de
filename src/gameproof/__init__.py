"""Audit and train classifiers for decisions that people game."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gameproof._api import *  # noqa: F403

__version__ = "0.1.0"

# Names load on first use, so that a command imports only the libraries that its job needs.
_NAMES = {
    "threat.costs": [
        "FeatureCost",
        "LinearCost",
        "MinCost",
        "MixedCost",
        "NormCost",
        "QuadraticCost",
        "SeparableCost",
    ],
    "_util.errors": ["InputError"],
    "evaluation": ["Audit", "Comparison", "audit", "compare", "scorer"],
    "data.readers.mail": ["read_mail"],
    "learners.model_file": ["load", "save"],
    "learners": [
        "CutoffClassifier",
        "NashLogisticRegression",
        "NashSVM",
        "StackelbergClassifier",
        "StrategicBoostingClassifier",
        "StrategicLogisticRegression",
    ],
    "learners.cutoff": ["strategic_maximum"],
    "learners.nash": ["start_agreement"],
    "search.response": ["Response", "best_response"],
    "theory.bounds": ["sample_error", "sample_size"],
    "theory.finite": ["solve_finite_game"],
    "theory.sat": ["sat_game"],
    "threat.threat": ["Threat"],
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return sorted(_HOMES)
    if name not in _HOMES:
        raise AttributeError(f"module 'gameproof' has no attribute {name!r}")
    return getattr(import_module(f"gameproof.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*sorted(_HOMES), "__version__"]
