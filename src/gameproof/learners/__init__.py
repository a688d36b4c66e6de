"""scikit-learn classifiers that are trained for a threat."""

from gameproof.learners.base import StrategicClassifier
from gameproof.learners.cutoff import CutoffClassifier
from gameproof.learners.logistic import StrategicLogisticRegression

# The names used by the command line and the model file.
LEARNERS: dict[str, type[StrategicClassifier]] = {
    "logistic": StrategicLogisticRegression,
    "cutoff": CutoffClassifier,
}

__all__ = ["LEARNERS", "CutoffClassifier", "StrategicClassifier", "StrategicLogisticRegression"]
