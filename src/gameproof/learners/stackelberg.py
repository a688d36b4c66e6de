"""The best commitment against people who can see the model."""

from typing import Literal

from gameproof.data.dataset import Dataset
from gameproof.fitted.games import FittedStackelberg
from gameproof.games import stackelberg
from gameproof.games.certificate import certify
from gameproof.learners.game import GameLearner, GameParameters
from gameproof.solvers.losses import ADVERSARY_LOSSES, LOSSES, Loss


class _Parameters(GameParameters):
    loss: Literal["logistic", "trigonometric"]
    adversary_loss: Literal["logistic", "trigonometric", "linear", "worst-case"]
    solver: Literal["newton", "sqp"]


class StackelbergClassifier(FittedStackelberg, GameLearner, name="stackelberg"):
    """The linear model that does best once people have shifted in answer to it.

    With a logistic or trigonometric adversary there can be several local minima. The fit tries
    several starts, the Nash equilibrium among them, and returns the best that it finds.

    Parameters
    ----------
    threat : Threat
        With a `QuadraticCost`.
    alpha : float
        The penalty on the squared weights, in the columns' own units.
    loss : "logistic" or "trigonometric"
    adversary_loss : "logistic", "trigonometric", "linear" or "worst-case"
        The first three want a high score; the last wants the learner to be wrong.
    solver : "newton" or "sqp"
        "sqp" is the paper's form, for at most 1,000 unknowns. It resolves a gradient of about 1e-6.
    tol : float
        On the norm of the leader's gradient, with large columns scaled down to size 1.
    max_iter : int, optional
    fit_intercept : bool

    Attributes
    ----------
    objective_ : float
        The leader's cost on the shifted rows.
    certificate_ : Certificate
        Never holds: uniqueness is proven only for Nash equilibria.

    Examples
    --------
    >>> import gameproof as gp
    >>> threat = gp.Threat(gp.QuadraticCost(1), favorable=0, gain=2)
    >>> X, y = [[0], [1], [2], [3]], [0, 0, 1, 1]
    >>> StackelbergClassifier(threat).fit(X, y).shift(X, y).mean_distance[0]
    0.0
    """

    _parameters = _Parameters

    def _fit(self, data: Dataset) -> None:
        by_sqp = self.solver == "sqp"
        game = self._game(data, leads=True)
        solve = stackelberg.solve_by_sqp if by_sqp else stackelberg.solve
        state, steps, converged, _ = solve(game, self.tol, self.max_iter or 1000)
        self._keep(*game.model(state.theta))
        self.n_iter_, self.objective_ = max(steps, 1), state.cost
        self.certificate_ = certify(game, state.sums.spokes)
        if not converged:
            self._warn_unconverged(f"the gradient's norm is {game.error(state.residual):.2g}")

    def _losses(self) -> tuple[Loss, Loss]:
        return LOSSES[self.loss], ADVERSARY_LOSSES[self.adversary_loss]

    def _is_logistic(self) -> bool:
        return self.loss == "logistic"
