"""The Nash models against general optimizers, and what all three game learners share."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_moons
from sklearn.exceptions import ConvergenceWarning

import gameproof as gp
from tests.support.game_oracles import (
    AWKWARD,
    CASES,
    LEARNERS,
    NASH,
    Game,
    awkward,
    case,
    point_of,
    sample,
)
from tests.support.game_oracles import threat as quadratic

PAPERS = ["nikaido-isoda", "extragradient"]
SOLVERS = ["newton", *PAPERS]

each_nash = pytest.mark.parametrize("learner", NASH)
each_learner = pytest.mark.parametrize("learner", LEARNERS)
each_case = pytest.mark.parametrize("name", CASES)


def solve(learner, name, scale, alpha=0.2, **params):
    """A fitted model, its game, and both players' actions."""
    X, y, weights, threat = case(name, scale)
    model = learner(threat, alpha=alpha, **params).fit(X, y, sample_weight=weights)
    return model, Game.of(model, X, y, weights), point_of(model), model.shift(X, y).toarray()


def assert_equilibrium(game, point, moves):
    # Savings below zero would mean an action outside its set, or an optimizer that failed.
    assert game.learner_saving(point, moves) == pytest.approx(0, abs=1e-8)
    assert_allclose(game.people_savings(point, moves), 0, atol=1e-8)
    still = np.ones(moves.shape, bool)
    still[np.ix_(game.players, game.movable)] = False
    assert not moves[still].any()


@each_nash
@each_case
@pytest.mark.parametrize("scale", [10, 0.3])
def test_nobody_gains_by_deviating(learner, name, scale):
    model, game, point, moves = solve(learner, name, scale)
    assert_equilibrium(game, point, moves)
    assert model.objective_ == pytest.approx(game.learner_cost(point, moves)[0])
    assert model.equilibrium_gap_ == pytest.approx(0, abs=1e-10)


@each_nash
@each_case
@pytest.mark.parametrize("solver", PAPERS)
def test_solvers_agree_inside_the_certificate(learner, name, solver):
    model, _, point, moves = solve(learner, name, 6.5, solver=solver)
    *_, wanted_point, wanted_moves = solve(learner, name, 6.5)
    assert model.certificate_.holds
    assert_allclose(point, wanted_point, rtol=0, atol=1e-6)
    assert_allclose(moves, wanted_moves, rtol=0, atol=1e-6)


@each_nash
@pytest.mark.parametrize("solver", SOLVERS)
def test_without_an_intercept(learner, solver):
    _, game, point, moves = solve(learner, "all", 6.5, solver=solver, fit_intercept=False)
    assert point[-1] == 0
    assert_equilibrium(game, point, moves)


@each_nash
@pytest.mark.parametrize("name", ["cheaters", "all"])
@pytest.mark.parametrize("solver", PAPERS)
@pytest.mark.parametrize(("weight", "shift"), [(0.2, None), (None, 0.02), (0.2, 0.01)])
def test_radii_that_bind(learner, name, solver, weight, shift):
    radii = {"weight_radius": weight, "shift_radius": shift}
    model, game, point, moves = solve(learner, name, 6.5, solver=solver, **radii)
    if weight:
        assert np.linalg.norm(model.coef_) == pytest.approx(weight)
    if shift:
        assert game.lengths(moves[:, game.movable]).max() == pytest.approx(shift)
    assert_equilibrium(game, point, moves)
    assert model.equilibrium_gap_ == pytest.approx(0, abs=1e-8)


@pytest.mark.parametrize("radius", ["weight_radius", "shift_radius"])
def test_newton_refuses_radii(radius):
    with pytest.raises(gp.InputError, match="extragradient"):
        solve(gp.NashSVM, "cheaters", 1, **{radius: 1.0})


@each_learner
@pytest.mark.parametrize("name", ["cheaters", "all"])
def test_dear_moves_give_the_plain_model(learner, name):
    errors = []
    for scale in 1e1, 1e3, 1e7:
        _, game, point, _ = solve(learner, name, scale)
        errors.append(np.linalg.norm(point - game.plain()))
    assert errors[0] > 1e-3 > errors[1] > 1e-6 > errors[2]


@each_nash
@each_case
@pytest.mark.parametrize("scale", [0.3, 30])
def test_certificate_matches_a_numerical_decomposition(learner, name, scale):
    model, game, point, moves = solve(learner, name, scale)
    certificate = model.certificate_
    assert certificate.factor == pytest.approx(game.factor())
    assert certificate.holds == (scale == 30)
    smallest = np.linalg.eigvalsh(game.arrowhead(point, moves))[0]
    assert certificate.smallest_eigenvalue == pytest.approx(smallest, abs=1e-6)


@pytest.mark.parametrize("product", [0.99, 1.01])
def test_the_papers_game_is_certified_above_a_product_of_one(product):
    certificate = solve(gp.NashSVM, "everyone", product / 0.2)[0].certificate_
    assert certificate.factor == pytest.approx(product)
    assert certificate.holds == (product > 1)


def lowest_curvature(game, point, moves):
    matrix = game.pseudo_jacobian(point, moves)
    return np.linalg.eigvalsh(matrix + matrix.T)[0]


@each_nash
@each_case
def test_certified_games_are_monotone(learner, name):
    scale = 1.01 / solve(learner, name, 1)[0].certificate_.factor
    model, game, *_ = solve(learner, name, scale)
    assert model.certificate_.holds
    rng = np.random.default_rng(0)
    for size in 0.3, 1, 3:
        point, moves = size * rng.normal(size=4), rng.normal(size=game.X.shape) / game.scale
        moves[game.gains == 0] = 0
        curved = learner is gp.NashLogisticRegression or min(abs(game.scores(point, moves))) < 0.99
        assert lowest_curvature(game, point, moves) > (1e-7 if curved else -1e-7)


@pytest.mark.parametrize(("product", "monotone"), [(1.01, True), (0.5, False)])
def test_svm_is_at_best_semidefinite_where_no_score_is_near_zero(product, monotone):
    model, game, *_ = solve(gp.NashSVM, "everyone", product / 0.2)
    lowest = lowest_curvature(game, np.array([0, 0, 0, 5.0]), np.zeros_like(game.X))
    assert model.certificate_.holds == monotone
    assert abs(lowest) < 1e-8 if monotone else lowest < -1e-3


@each_nash
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("name", ["cheaters", "all"])
def test_an_unfinished_fit_warns_and_reports_its_gap(learner, solver, name):
    with pytest.warns(ConvergenceWarning):
        model, game, point, moves = solve(learner, name, 0.5, 0.02, solver=solver, max_iter=1)
    assert model.n_iter_ == 1
    assert game.gap(point, moves) > 1e-8
    assert model.equilibrium_gap_ == pytest.approx(game.gap(point, moves), rel=1e-3)


def residual(model, X, y):
    game, point = Game.of(model, X, y), point_of(model)
    return game.relative_norm(game.learner_cost(point, game.best_moves(point))[1])


@each_nash
@pytest.mark.parametrize("columns", AWKWARD)
@pytest.mark.parametrize("who", ["cheaters", "everyone"])
@pytest.mark.parametrize("product", [1e-4, 1e-2, 1, 1e4])
def test_newton_converges_on_awkward_columns(learner, columns, who, product):
    X, y = awkward(columns)
    model = learner(quadratic(product / 1e-3, who=who), alpha=1e-3).fit(X, y)
    assert residual(model, X, y) < 1e-7


@each_nash
@pytest.mark.parametrize("columns", AWKWARD)
@pytest.mark.parametrize("solver", PAPERS)
def test_the_papers_solvers_converge_or_say_so(learner, columns, solver):
    X, y = awkward(columns)
    model = learner(quadratic(0.1, who="everyone"), solver=solver, max_iter=50)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        model.fit(X, y)
    assert np.isfinite([*point_of(model), model.equilibrium_gap_, model.objective_]).all()
    warned = any(warning.category is ConvergenceWarning for warning in caught)
    assert warned or residual(model, X, y) < 1e-6


@each_nash
@pytest.mark.parametrize("solver", SOLVERS)
def test_random_starts_agree_inside_the_certificate(learner, solver):
    X, y, weights, threat = case("weights", 6.5)
    model = learner(threat, alpha=0.2, solver=solver)
    result = gp.start_agreement(model, X, y, starts=3, sample_weight=weights)
    assert result.agree
    assert result.spread < 1e-6
    assert_allclose(result.gaps, np.zeros(3), atol=1e-10)
    model.fit(X, y, sample_weight=weights)
    assert_allclose(result.solutions, [np.append(model.coef_, model.intercept_)] * 3, atol=1e-6)


def test_unfinished_random_starts_do_not_agree():
    model = gp.NashLogisticRegression(quadratic(6.5), 0.2, solver="extragradient", max_iter=1)
    with pytest.warns(ConvergenceWarning):
        result = gp.start_agreement(model, *sample(), starts=3)
    assert not result.agree
    distances = [np.linalg.norm(a - b) for a in result.solutions for b in result.solutions]
    assert result.spread == pytest.approx(max(distances))
    assert result.spread > 1e-3


@each_learner
@pytest.mark.parametrize("favorable", ["ham", "spam"])
def test_shift_of_new_rows(learner, favorable):
    labels = np.array(["ham", "spam"])
    (X, y), (new, new_y) = sample(), sample(5, n=10)
    model = learner(quadratic([1, np.inf, 0.5], favorable=favorable), alpha=0.05).fit(X, labels[y])
    new_y = labels[new_y]
    shift, wanted = model.shift(new, new_y), Game.of(model, new, new_y).best_moves(point_of(model))
    assert_allclose(shift.toarray(), wanted, atol=1e-9)
    assert_allclose(np.outer(shift.amounts, shift.direction), wanted, atol=1e-9)
    distances = np.linalg.norm(wanted, axis=1)
    assert_allclose(shift.distances, distances, atol=1e-9)
    assert shift.mean_distance == pytest.approx({k: distances[new_y == k].mean() for k in labels})


@each_learner
@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize("width", [6, 400])
def test_sparse_equals_dense(learner, container, width):
    X, y = sample(n=50, d=width)
    X[abs(X) < 1] = 0
    model = learner(quadratic(np.resize([5, np.inf, 20], width), who="everyone"), alpha=0.1)
    dense, model = clone(model).fit(X, y), model.fit(container(X), y)
    assert_allclose(point_of(model), point_of(dense), atol=1e-6)
    assert_allclose(model.shift(container(X), y).toarray(), dense.shift(X, y).toarray(), atol=1e-6)


@each_learner
def test_weights_are_repeated_rows(learner):
    X, y = sample()
    counts = np.random.default_rng(0).integers(4, size=len(y))
    model = learner(quadratic(2, who="everyone"), alpha=0.1)
    repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
    model.fit(X, y, sample_weight=counts)
    assert_allclose(point_of(model), point_of(repeated), atol=1e-6)
    assert model.certificate_.factor == pytest.approx(repeated.certificate_.factor)


def applicants():
    X, y = sample(n=90, d=2)
    branch = np.where(np.arange(90) % 6 == 0, "north", np.resize(["east", "west"], 90))
    frame = pd.DataFrame({"branch": branch, "links": X[:, 0], "age": X[:, 1]})
    return frame, np.array(["good", "bad"])[y]


@each_learner
def test_categories_are_indicators_that_cannot_move(learner):
    frame, y = applicants()
    X = pd.get_dummies(frame, dtype=float).to_numpy()
    model = learner(quadratic({"age": 4, "links": 1}, favorable="good"), alpha=0.05).fit(frame, y)
    wanted = learner(quadratic([1, 4, *[np.inf] * 3], favorable="good"), alpha=0.05).fit(X, y)
    assert_allclose(model.decision_function(frame), wanted.decision_function(X), atol=1e-6)
    assert_allclose(model.shift(frame, y).distances, wanted.shift(X, y).distances, atol=1e-6)


@each_learner
@pytest.mark.parametrize("name", ["cheaters", "scales", "all"])
def test_saved_model_comes_back_whole(learner, name, tmp_path):
    X, y, _, threat = case(name, 2)
    model = solve(learner, name, 2)[0]
    gp.save(model, tmp_path / "model.json")
    loaded = gp.load(tmp_path / "model.json")
    assert (type(loaded), loaded.alpha) == (learner, model.alpha)
    assert (loaded.certificate_, loaded.objective_) == (model.certificate_, model.objective_)
    assert_array_equal(loaded.decision_function(X), model.decision_function(X))
    assert_array_equal(loaded.shift(X, y).toarray(), model.shift(X, y).toarray())
    assert gp.audit(loaded, X, y, loaded.threat) == gp.audit(model, X, y, threat)


@each_learner
@pytest.mark.parametrize("name", ["cheaters", "scales"])
def test_audit_lets_in_those_within_reach(learner, name):
    X, y, _, threat = case(name, 8)
    model, game, point, _ = solve(learner, name, 8)
    z, reach = game.scores(point, 0), np.sqrt(2 * point[:-1] ** 2 @ (1 / game.scale))
    movers = {"nobody": 0, "cheaters": game.y > 0, "everyone": 1}
    wanted = {who: game.c @ (game.y * (z - reach * moves) > 0) for who, moves in movers.items()}
    assert dict(gp.audit(model, X, y, threat).accuracy) == pytest.approx(wanted)


THREAT_FILE = """\
label = "status"
favorable = "good"
gain = 2

[cost]
kind = "quadratic"
scale = { links = 1, age = 4 }
"""


@pytest.mark.parametrize(
    ("name", "learner"), list(zip(["nash", "nash-svm", "stackelberg"], LEARNERS, strict=True))
)
def test_command_line(name, learner, run):
    frame, y = applicants()
    frame.assign(status=y).to_csv("data.csv", index=False)
    Path("threat.toml").write_text(THREAT_FILE)
    run(f"fit data.csv --threat threat.toml --out model.json --learner {name}")
    saved, wanted = gp.load("model.json"), learner(gp.Threat.from_toml("threat.toml")).fit(frame, y)
    assert type(saved) is learner
    assert_allclose(saved.decision_function(frame), wanted.decision_function(frame), atol=1e-5)
    floor = json.loads(run("audit model.json data.csv --json").out)["floor"]
    assert floor == pytest.approx(gp.audit(wanted, frame, y, wanted.threat).floor)


@pytest.mark.parametrize("learner", [gp.NashLogisticRegression, gp.NashSVM])
def test_small_gradient_alone_is_not_convergence(learner):
    X, y = make_moons(60, noise=0.2, random_state=0)
    model = learner(gp.Threat(gp.QuadraticCost(1e4), favorable=0, gain=2))
    expected = model.fit(X, y).coef_
    np.testing.assert_allclose(model.fit(X + 1e8, y).coef_, expected, rtol=1e-3)

    model.set_params(alpha=1e-7, threat__cost__scale=1e8)
    assert gp.start_agreement(model, [[-10], [-9], [9], [10]], [0, 0, 1, 1]).spread < 1e-3


def test_shift_of_one_class():
    X, y = make_moons(60, noise=0.2, random_state=0)
    model = gp.NashSVM(gp.Threat(gp.QuadraticCost(10), favorable=0, gain=2)).fit(X, y)
    expected = {1: model.shift(X, y).mean_distance[1]}
    assert model.shift(X[y == 1], y[y == 1]).mean_distance == pytest.approx(expected)
    with pytest.raises(gp.InputError, match="one of 0, 1"):
        model.shift(X, 5 * y)
