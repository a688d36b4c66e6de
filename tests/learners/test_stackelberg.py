"""The Stackelberg learner. What it shares with the Nash models is in `test_nash.py`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

import gameproof as gp
from tests.support.game_oracles import (
    AWKWARD,
    CASES,
    NASH,
    RISING,
    Game,
    awkward,
    case,
    jacobian,
    point_of,
    sample,
    threat,
)

each_loss = pytest.mark.parametrize("loss", RISING)
each_adversary = pytest.mark.parametrize("adversary", [*RISING, "linear", "worst-case"])


def solve(name, scale, loss="logistic", adversary="logistic", **params):
    X, y, weights, threat = case(name, scale)
    model = gp.StackelbergClassifier(threat, 0.05, loss=loss, adversary_loss=adversary, **params)
    model.fit(X, y, sample_weight=weights)
    return model, Game.of(model, X, y, weights), model.shift(X, y).toarray()


@each_loss
@each_adversary
@pytest.mark.parametrize("name", CASES)
def test_people_reply_best_and_the_leader_is_at_a_minimum(loss, adversary, name):
    model, game, moves = solve(name, 2, loss, adversary)
    point = point_of(model)
    assert_allclose(game.people_savings(point, moves), 0, atol=1e-9)
    assert model.objective_ == pytest.approx(game.leader_cost(point))
    assert_allclose(jacobian(game.leader_cost, point), 0, atol=1e-7)
    nearby = point + 0.02 * np.random.default_rng(0).normal(size=(6, len(point)))
    assert min(map(game.leader_cost, nearby)) > model.objective_


@each_loss
@each_adversary
@pytest.mark.parametrize("name", ["cheaters", "all"])
def test_sqp_confirms_the_point(loss, adversary, name):
    newton, sqp = (solve(name, 2, loss, adversary, solver=s)[0] for s in ["newton", "sqp"])
    assert sqp.objective_ == pytest.approx(newton.objective_, abs=1e-9)
    assert_allclose(point_of(sqp), point_of(newton), atol=1e-5)


@pytest.mark.parametrize("solver", ["newton", "sqp"])
def test_without_an_intercept(solver):
    model, game, _ = solve("all", 2, solver=solver, fit_intercept=False)
    assert point_of(model)[-1] == 0
    assert_allclose(jacobian(game.leader_cost, point_of(model))[:-1], 0, atol=1e-6)


@pytest.mark.parametrize("favorable", [0, 1])
@pytest.mark.parametrize("scale", [0.05, 3, [0.5, np.inf, 2]])
def test_linear_adversary_only_raises_the_intercept(favorable, scale):
    X, y = sample()
    everyone = threat(scale, favorable=favorable, who="everyone", stakes="equal")
    model = gp.StackelbergClassifier(everyone, 0.05, adversary_loss="linear").fit(X, y)
    plain = LogisticRegression(C=1 / (0.05 * len(y)), solver="newton-cholesky", tol=1e-12)
    w = plain.fit(X, y != favorable).coef_[0]
    assert_allclose(point_of(model), np.r_[w, plain.intercept_ + w @ (w / scale)], atol=1e-5)


@pytest.mark.parametrize(("nash", "loss"), NASH.items())
@pytest.mark.parametrize("who", ["cheaters", "everyone"])
def test_leading_never_costs_more_than_the_nash_equilibrium(nash, loss, who):
    rng = np.random.default_rng(0)
    for seed in range(25):
        X, y = sample(seed, n=rng.integers(6, 20), d=rng.integers(1, 4))
        settings = threat(10 ** rng.uniform(-2, 1), who=who), 10 ** rng.uniform(-3, -1)
        leader = gp.StackelbergClassifier(*settings, loss=loss, adversary_loss=loss).fit(X, y)
        cost = Game.of(leader, X, y).leader_cost
        assert cost(point_of(leader)) <= cost(point_of(nash(*settings).fit(X, y))) + 1e-9, seed


@pytest.mark.parametrize(
    ("loss", "adversary"),
    [
        ("logistic", "logistic"),
        ("trigonometric", "trigonometric"),
        ("logistic", "linear"),
        ("trigonometric", "worst-case"),
    ],
)
@pytest.mark.parametrize("columns", AWKWARD)
@pytest.mark.parametrize("who", ["cheaters", "everyone"])
@pytest.mark.parametrize("product", [1e-4, 1, 1e4])
def test_newton_converges_on_awkward_columns(loss, adversary, columns, who, product):
    X, y = awkward(columns)
    model = gp.StackelbergClassifier(
        threat(product / 1e-3, who=who), alpha=1e-3, loss=loss, adversary_loss=adversary
    ).fit(X, y)
    game, point = Game.of(model, X, y), point_of(model)
    sizes = np.r_[np.maximum(1, X.std(axis=0)), 1]
    slopes = jacobian(lambda scaled: game.leader_cost(scaled / sizes), point * sizes, step=1e-6)
    assert_allclose(slopes, 0, atol=1e-6)


@each_loss
@each_adversary
def test_no_certificate_is_claimed(loss, adversary):
    assert not solve("everyone", 1e4, loss, adversary)[0].certificate_.holds


@pytest.mark.parametrize("solver", ["newton", "sqp"])
def test_an_unfinished_fit_warns(solver):
    with pytest.warns(ConvergenceWarning):
        model, game, _ = solve("all", 0.3, solver=solver, max_iter=1)
    assert model.objective_ == pytest.approx(game.leader_cost(point_of(model)))


def test_sqp_refuses_large_problems():
    with pytest.raises(gp.InputError, match="1,000"):
        gp.StackelbergClassifier(threat(who="everyone"), solver="sqp").fit(*sample(n=1001))
