"""What it costs to move from one row to another."""

from gameproof.threat.costs.base import Cost
from gameproof.threat.costs.feature import FeatureCost
from gameproof.threat.costs.geometric import (
    GeometricCost,
    LinearCost,
    MixedCost,
    NormCost,
    QuadraticCost,
)
from gameproof.threat.costs.minimum import MinCost
from gameproof.threat.costs.separable import SeparableCost

__all__ = [
    "Cost",
    "FeatureCost",
    "GeometricCost",
    "LinearCost",
    "MinCost",
    "MixedCost",
    "NormCost",
    "QuadraticCost",
    "SeparableCost",
]
