"""What it costs to move from one row to another."""

from gameproof.costs.base import Cost
from gameproof.costs.feature import FeatureCost
from gameproof.costs.geometric import (
    GeometricCost,
    LinearCost,
    MixedCost,
    NormCost,
    QuadraticCost,
)
from gameproof.costs.minimum import MinCost
from gameproof.costs.separable import SeparableCost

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
