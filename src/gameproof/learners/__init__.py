"""scikit-learn classifiers that are trained for a threat."""

from gameproof.learners.base import LEARNERS, StrategicClassifier
from gameproof.learners.boosting import StrategicBoostingClassifier
from gameproof.learners.cutoff import CutoffClassifier
from gameproof.learners.logistic import StrategicLogisticRegression
from gameproof.learners.nash import NashLogisticRegression, NashSVM
from gameproof.learners.stackelberg import StackelbergClassifier

__all__ = [
    "LEARNERS",
    "CutoffClassifier",
    "NashLogisticRegression",
    "NashSVM",
    "StackelbergClassifier",
    "StrategicBoostingClassifier",
    "StrategicClassifier",
    "StrategicLogisticRegression",
]
