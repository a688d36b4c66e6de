"""Equilibria against people who cannot see the model."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import StrictInt
from scipy.spatial.distance import pdist
from sklearn.base import BaseEstimator, clone

from gameproof._util.errors import InputError
from gameproof._util.schema import Positive
from gameproof.data.dataset import Dataset
from gameproof.data.table import Array
from gameproof.fitted.games import FittedNash
from gameproof.games import newton
from gameproof.games.certificate import certify, reduced_gap
from gameproof.games.game import Game
from gameproof.games.joint import JointGame
from gameproof.learners.game import GameLearner, GameParameters
from gameproof.solvers.losses import LOSSES, Loss

_DEFAULT_STEPS = {"newton": 1000, "nikaido-isoda": 2000, "extragradient": 100_000}


class _Parameters(GameParameters):
    solver: Literal["newton", "nikaido-isoda", "extragradient"]
    weight_radius: Positive | None
    shift_radius: Positive | None
    start: Literal["zero", "random"]
    random_state: StrictInt | None


class _NashLearner(FittedNash, GameLearner):
    _parameters = _Parameters
    _loss: ClassVar[str]

    def _fit(self, data: Dataset) -> None:
        solver = self.solver
        radii = [n for n in ("weight_radius", "shift_radius") if getattr(self, n) is not None]
        if radii and solver == "newton":
            raise InputError(f"{radii[0]} needs solver='extragradient' or 'nikaido-isoda'.")
        game = self._game(data, leads=False)
        steps = self.max_iter or _DEFAULT_STEPS[solver]
        theta, random = np.zeros(len(game.center) + 1), None
        if self.start == "random":
            random = np.random.default_rng(self.random_state)
            theta = game.random_theta(random)
        if solver == "newton":
            state, self.n_iter_, converged, saving = newton.solve(game, theta, self.tol, steps)
            # Costs that differ by less than this cannot be told apart by minimizing them.
            self.equilibrium_gap_ = saving if saving < 1e-10 else reduced_gap(game, state)
            self._keep(*game.model(state.theta))
            self.objective_, self.certificate_ = state.cost, certify(game, state.sums.spokes)
        else:
            joint = JointGame(game, self.weight_radius or math.inf, self.shift_radius or math.inf)
            run = joint.extragradient if solver == "extragradient" else joint.descend_gap
            found = run(joint.start(theta, random), self.tol, steps)
            theta, self.n_iter_, converged, self.equilibrium_gap_ = found
            self._keep_joint(game, theta)
        if not converged:
            self._warn_unconverged(f"the equilibrium gap is {self.equilibrium_gap_:.2g}")

    def _keep_joint(self, game: Game, theta: Array) -> None:
        w, intercept = game.model(theta)
        self._keep(w, intercept)
        rows, scores = game.everybody, game.centered_rows @ theta
        scores += self._amounts(scores, rows.signs, rows.eagerness, w, game.ease) * (
            game.ease @ w**2
        )
        values, slopes, _ = game.loss(rows.signs * scores)
        self.objective_ = float(rows.weights @ values + game.alpha / 2 * w @ w)
        slope_sums = rows.signs * slopes + game.adversary(scores)[1]
        self.certificate_ = certify(game, float(rows.weights * rows.eagerness @ slope_sums**2))

    def _amounts(
        self, scores: Array, signs: Array, eagerness: Array, w: Array, ease: Array
    ) -> Array:
        amounts = super()._amounts(scores, signs, eagerness, w, ease)
        length = math.sqrt(ease.max() * (ease @ w**2))
        return (
            np.minimum(amounts, self.shift_radius / length)
            if self.shift_radius and length
            else amounts
        )

    def _losses(self) -> tuple[Loss, Loss]:
        return LOSSES[self._loss], LOSSES[self._loss]

    def _is_logistic(self) -> bool:
        return self._loss == "logistic"


class NashLogisticRegression(_NashLearner, name="nash"):
    """The Nash equilibrium between a logistic learner and people who shift toward acceptance.

    Parameters
    ----------
    threat : Threat
        With a `QuadraticCost`.
    alpha : float
        The penalty on the squared weights, in the columns' own units.
    solver : "newton", "nikaido-isoda" or "extragradient"
        The last two are the paper's. They are much slower, and take radii.
    tol : float
        On the norm of the learner's gradient, with large columns scaled down to size 1.
    max_iter : int, optional
    fit_intercept : bool
    weight_radius, shift_radius : float, optional
        Bounds on the length of the weights, and of each shift. With a scale per column, a shift's
        length is √(Σ δⱼ² scaleⱼ / least scale).
    start : "zero" or "random"
    random_state : int, optional
        Seeds a random start.

    Attributes
    ----------
    certificate_ : Certificate
        Whether the equilibrium is proven to be the only one.
    equilibrium_gap_ : float
        What all players together could still save by deviating alone.
    objective_ : float
        The learner's cost on the shifted rows.

    Examples
    --------
    >>> import gameproof as gp
    >>> threat = gp.Threat(gp.QuadraticCost(20), favorable=0, gain=2, who="everyone")
    >>> model = NashLogisticRegression(threat, alpha=0.1).fit([[0], [1], [2], [3]], [0, 0, 1, 1])
    >>> model.certificate_.holds, round(model.certificate_.factor, 6)
    (True, 2.0)
    """

    _loss = "logistic"


class NashSVM(_NashLearner, name="nash-svm"):
    """`NashLogisticRegression` with the smoothed hinge as both players' loss."""

    _loss = "trigonometric"


@dataclass(frozen=True, eq=False)
class Agreement:
    """Each start's weights and intercept, its equilibrium gap, and their largest distance."""

    agree: bool
    spread: float
    solutions: Array
    gaps: Array


def start_agreement(
    estimator: BaseEstimator,
    X: object,
    y: ArrayLike,
    starts: int = 5,
    sample_weight: ArrayLike | None = None,
) -> Agreement:
    """Fit a Nash estimator from random starts. Agreement is evidence of uniqueness, not proof.

    The starts agree if all are equilibria and their spread is below 10⁻⁴ of the weights' length,
    which needs a `tol` near the default.
    """
    if not isinstance(estimator, _NashLearner):
        raise InputError(f"Expected NashLogisticRegression or NashSVM, not {estimator!r:.60}.")
    if not (isinstance(starts, Integral) and starts >= 2):
        raise InputError(f"starts must be a whole number of 2 or more, not {starts!r}.")
    seeds = np.random.default_rng(estimator.random_state).integers(2**31, size=starts).tolist()
    fits = [
        clone(estimator).set_params(start="random", random_state=seed).fit(X, y, sample_weight)
        for seed in seeds
    ]
    solutions = np.array([np.append(fit.coef_, fit.intercept_) for fit in fits])
    gaps = np.array([fit.equilibrium_gap_ for fit in fits])
    spread = float(pdist(solutions).max())
    close = spread <= 1e-4 * max(1.0, float(np.linalg.norm(solutions[0])))
    return Agreement(bool(close and gaps.max() <= 1e-8), spread, solutions, gaps)
