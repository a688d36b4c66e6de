"""The linear models that come from a prediction game."""

from gameproof.fitted.linear import FittedLinear
from gameproof.threat.costs import QuadraticCost
from gameproof.threat.threat import Threat


class FittedNash(FittedLinear, name="nash"):
    trained_by = "NashLogisticRegression"
    usable_costs = (QuadraticCost,)

    def __init__(
        self,
        threat: Threat,
        alpha: float = 1e-3,
        solver: str = "newton",
        tol: float = 1e-8,
        max_iter: int | None = None,
        fit_intercept: bool = True,
        weight_radius: float | None = None,
        shift_radius: float | None = None,
        start: str = "zero",
        random_state: int | None = 0,
    ) -> None:
        self.threat = threat
        self.alpha = alpha
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.fit_intercept = fit_intercept
        self.weight_radius = weight_radius
        self.shift_radius = shift_radius
        self.start = start
        self.random_state = random_state


class FittedNashSVM(FittedNash, name="nash-svm"):
    trained_by = "NashSVM"


class FittedStackelberg(FittedLinear, name="stackelberg"):
    trained_by = "StackelbergClassifier"
    usable_costs = (QuadraticCost,)

    def __init__(
        self,
        threat: Threat,
        alpha: float = 1e-3,
        loss: str = "logistic",
        adversary_loss: str = "logistic",
        solver: str = "newton",
        tol: float = 1e-8,
        max_iter: int | None = None,
        fit_intercept: bool = True,
    ) -> None:
        self.threat = threat
        self.alpha = alpha
        self.loss = loss
        self.adversary_loss = adversary_loss
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.fit_intercept = fit_intercept
