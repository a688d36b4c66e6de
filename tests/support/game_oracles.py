"""Brückner's games, written out densely and solved by general optimizers.

Signs follow the papers: y = +1 is the unfavorable class, and the adversary wants low scores.
A point is the weights followed by the intercept; `moves` holds one shift per row.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit

import gameproof as gp


def softplus(u):
    return np.logaddexp(0, u), expit(u)


def ramp(u):
    """The smoothed hinge T(−u) and its slope."""
    angle = np.pi / 2 * np.clip(u, -1, 1)
    value = np.where(abs(u) < 1, (1 + u) / 2 - np.cos(angle) / np.pi, np.maximum(u, 0))
    return value, (1 + np.sin(angle)) / 2


RISING = {"logistic": softplus, "trigonometric": ramp}
NASH = {gp.NashLogisticRegression: "logistic", gp.NashSVM: "trigonometric"}
LEARNERS = [*NASH, gp.StackelbergClassifier]


def sample(seed=0, n=24, d=3):
    """Overlapping classes of unequal size, off the origin."""
    rng = np.random.default_rng(seed)
    y = (np.arange(n) % 3 == 0).astype(int)
    return rng.normal(size=(n, d)) + np.outer(y, np.linspace(1.5, -0.5, d)) + 0.3, y


def threat(scale=1.0, **settings):
    """With the gain at 2, the scale is the papers' ρ."""
    return gp.Threat(gp.QuadraticCost(scale), **{"favorable": 0, "gain": 2, **settings})


def case(name, scale):
    """Rows, labels, row weights and a threat whose cheapest feature has the given scale."""
    X, y = sample()
    rng = np.random.default_rng(1)
    weights = rng.uniform(0.2, 3, len(y))
    gains = rng.uniform(0.5, 3.5, len(y)) * (np.arange(len(y)) % 7 > 0)
    frame = pd.DataFrame(X, columns=list("abc")).assign(prize=gains)
    personal = {"gain": "prize", "ignore": ["prize"]}
    scales = [3 * scale, np.inf, scale]
    stakes = {"false_accept": 2.5, "false_reject": 1.0}
    return {
        "cheaters": (X, y, None, threat(scale)),
        "everyone": (X, y, None, threat(scale, who="everyone", stakes="equal")),
        "weights": (X, y, weights, threat(scale, who="everyone", favorable=1)),
        "scales": (X, y, None, threat(scales, favorable=1, stakes=stakes)),
        "gains": (frame, y, None, threat(scale, **personal)),
        "all": (frame, y, weights, threat(scales, who="everyone", stakes=stakes, **personal)),
    }[name]


CASES = ["cheaters", "everyone", "weights", "scales", "gains", "all"]


def awkward(name):
    X, y = sample(2, n=60, d=4)
    return {
        "separable": X + 8 * y[:, None],
        "constant": np.c_[X, np.full(60, 5.0), np.zeros(60)],
        "duplicated": np.c_[X, X[:, :2]],
        "badly scaled": X * [1e4, 1, 1e-4, 30],
    }[name], y


AWKWARD = ["separable", "constant", "duplicated", "badly scaled"]


def sign(model):
    """+1 if the model's own scores are high for the unfavorable class."""
    return 1 if model.threat.favorable == model.classes_[0] else -1


def point_of(model):
    return sign(model) * np.r_[np.ravel(model.coef_), model.intercept_]


def least(cost, start, slack=None):
    """Minimize a function that returns its value and gradient, keeping `slack` at 0 or more."""
    if slack is None:
        return minimize(cost, start, jac=True, method="BFGS", options={"gtol": 1e-10})
    limit = {"type": "ineq", "fun": slack}
    options = {"ftol": 1e-14, "maxiter": 500}
    return minimize(cost, start, jac=True, method="SLSQP", constraints=limit, options=options)


def jacobian(function, at, step=1e-5):
    steps = step * np.eye(len(at))
    return np.array([function(at + h) - function(at - h) for h in steps]).T / (2 * step)


@dataclass(frozen=True)
class Game:
    X: np.ndarray
    y: np.ndarray
    c: np.ndarray
    gains: np.ndarray  # zero for those who do not play
    scale: np.ndarray
    alpha: float
    loss: str
    adversary_loss: str
    fit_intercept: bool
    weight_radius: float | None
    shift_radius: float | None

    @classmethod
    def of(cls, model, X, y, weights=None):
        """The game that an estimator's parameters describe. Nothing fitted is read."""
        threat, params = model.threat, model.get_params()
        bad = y != threat.favorable
        gains = X[threat.gain].to_numpy() if isinstance(threat.gain, str) else threat.gain
        if isinstance(X, pd.DataFrame):
            X = X.drop(columns=list(threat.ignore)).to_numpy()
        c = np.ones(len(y)) if weights is None else weights
        if threat.stakes == "balanced":
            c = c / np.where(bad, c[bad].sum(), c[~bad].sum())
        elif threat.stakes != "equal":
            c = c * np.where(bad, threat.stakes["false_accept"], threat.stakes["false_reject"])
        loss = NASH.get(type(model)) or model.loss
        return cls(
            X=X,
            y=np.where(bad, 1.0, -1.0),
            c=c / c.sum(),
            gains=gains * (bad | (threat.who == "everyone")).astype(float),
            scale=np.broadcast_to(threat.cost.scale, X.shape[1]).astype(float),
            alpha=model.alpha,
            loss=loss,
            adversary_loss=params.get("adversary_loss", loss),
            fit_intercept=model.fit_intercept,
            weight_radius=params.get("weight_radius"),
            shift_radius=params.get("shift_radius"),
        )

    @property
    def players(self):
        return np.flatnonzero(self.gains)

    @property
    def movable(self):
        return np.flatnonzero(np.isfinite(self.scale))

    def scores(self, point, moves):
        return (self.X + moves) @ point[:-1] + point[-1]

    def learner_loss(self, z):
        value, slope = RISING[self.loss](-self.y * z)
        return value, -self.y * slope

    def person_loss(self, z, y):
        if self.adversary_loss in RISING:
            return RISING[self.adversary_loss](z)
        slope = y if self.adversary_loss == "worst-case" else np.ones_like(z)
        return slope * z, slope

    def learner_cost(self, point, moves):
        """The learner's cost and its gradient, with the moves held fixed."""
        w = point[:-1]
        value, slope = self.learner_loss(self.scores(point, moves))
        g = self.c * slope
        gradient = np.r_[g @ (self.X + moves) + self.alpha * w, g.sum() * self.fit_intercept]
        return self.c @ value + self.alpha / 2 * w @ w, gradient

    def person_cost(self, point, i, move):
        """One person's cost and its gradient, for a move in the movable features."""
        w, scale = point[self.movable], self.scale[self.movable]
        value, slope = self.person_loss(self.X[i] @ point[:-1] + point[-1] + move @ w, self.y[i])
        return self.gains[i] * value + scale @ move**2, self.gains[i] * slope * w + 2 * scale * move

    def lengths(self, move):
        """What `shift_radius` bounds, for moves in the movable features."""
        return np.sqrt(move**2 @ self.scale[self.movable] / self.scale.min())

    def learner_reply(self, moves):
        radius = self.weight_radius
        slack = radius and (lambda point: radius**2 - point[:-1] @ point[:-1])
        start = np.zeros(self.X.shape[1] + 1)
        return least(lambda point: self.learner_cost(point, moves), start, slack)

    def person_reply(self, point, i):
        radius = self.shift_radius
        slack = radius and (lambda move: radius**2 - self.lengths(move) ** 2)
        start = np.zeros(len(self.movable))
        return least(lambda move: self.person_cost(point, i, move), start, slack)

    def learner_saving(self, point, moves):
        return self.learner_cost(point, moves)[0] - self.learner_reply(moves).fun

    def people_savings(self, point, moves):
        now = [self.person_cost(point, i, moves[i, self.movable])[0] for i in self.players]
        return np.subtract(now, [self.person_reply(point, i).fun for i in self.players])

    def gap(self, point, moves):
        """The Nikaido–Isoda gap. Rosen's weights give each person's loss the learner's weight."""
        rosen = self.c[self.players] / self.gains[self.players]
        return self.learner_saving(point, moves) + rosen @ self.people_savings(point, moves)

    def best_moves(self, point):
        """Everyone's unconstrained best response, by bisection on the score reached."""
        direction = point[:-1] / self.scale
        start, pull = self.scores(point, 0), self.gains / 2 * (direction @ point[:-1])
        low, high = start - pull, start + pull
        for _ in range(80):
            z = (low + high) / 2
            slope = self.person_loss(z, self.y)[1]
            above = z + pull * slope > start
            low, high = np.where(above, low, z), np.where(above, z, high)
        return np.outer(-self.gains / 2 * slope, direction)

    def leader_cost(self, point):
        return self.learner_cost(point, self.best_moves(point))[0]

    def relative_norm(self, gradient):
        """The norm that `tol` bounds."""
        sizes = np.r_[np.maximum(1, np.sqrt(self.c @ self.X**2)), 1]
        return np.linalg.norm(gradient / sizes)

    def plain(self):
        """The best point when nobody moves."""
        return replace(self, weight_radius=None).learner_reply(0).x

    def pseudo_jacobian(self, point, moves):
        """Of Rosen's weighted gradients: the point first, then each player's movable features."""
        cells, size = np.ix_(self.players, self.movable), len(point)

        def field(actions):
            at, moved = actions[:size], np.zeros_like(self.X)
            moved[cells] = actions[size:].reshape(len(self.players), -1)
            people = [
                self.c[i] / self.gains[i] * self.person_cost(at, i, moved[i, self.movable])[1]
                for i in self.players
            ]
            return np.concatenate([self.learner_cost(at, moved)[1], *people])

        return jacobian(field, np.r_[point, moves[cells].ravel()])

    def arrowhead(self, point, moves):
        """The pseudo-Jacobian less the losses' curvature, symmetrized and freed of the weights."""
        z, size, width = self.scores(point, moves), len(point), len(self.movable)
        curvature = (self.learner_loss(z + 1e-5)[1] - self.learner_loss(z - 1e-5)[1]) / 2e-5
        own = np.kron(np.eye(len(z))[:, self.players], point[self.movable])
        change = np.c_[self.X + moves, np.ones(len(z)), own]  # of each score, by each action
        rest = self.pseudo_jacobian(point, moves) - change.T * (self.c * curvature) @ change
        rosen = self.c[self.players] / (self.gains[self.players] / (2 * len(z)))
        roots = np.sqrt(np.r_[np.ones(size), np.repeat(rosen, width)])
        matrix = (rest + rest.T) / np.outer(roots, roots)
        return np.delete(np.delete(matrix, size - 1, 0), size - 1, 1)  # the intercept

    def factor(self):
        return self.alpha * self.scale.min() / (self.c @ self.gains / 2)
