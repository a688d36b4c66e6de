"""What a trained model is: its state, its file, its form and its decisions.

Nothing here imports scikit-learn. Each estimator in `learners` is one of these classes,
plus training.
"""

# Messages list the kinds in the order in which they are defined.
from gameproof.fitted.linear import FittedLinear  # isort: skip
from gameproof.fitted.base import MODELS, FittedModel
from gameproof.fitted.boosting import FittedBoosting
from gameproof.fitted.cutoff import FittedCutoff
from gameproof.fitted.games import FittedNash
from gameproof.fitted.policy.policy import FittedPolicy

__all__ = [
    "MODELS",
    "FittedBoosting",
    "FittedCutoff",
    "FittedLinear",
    "FittedModel",
    "FittedNash",
    "FittedPolicy",
]
