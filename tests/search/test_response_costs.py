"""Best responses under norm, quadratic, mixed, linear and separable costs."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gameproof as gp
from tests.support.oracles import linear_model, mixed_cost, norm_cost, quadratic_cost, score

either_label = pytest.mark.parametrize("favorable", [0, 1])

GAIN = 2
SCALES = [0.5, 2.0, np.inf, 1.3]
DIRECTION = np.array([1.0, -0.5, 0.25, 2.0])
COSTS = {
    "l1": (gp.NormCost(1, 1.5), norm_cost(1, 1.5)),
    "l2": (gp.NormCost(2, 1.5), norm_cost(2, 1.5)),
    "l3": (gp.NormCost(3, 1.5), norm_cost(3, 1.5)),
    "max": (gp.NormCost(np.inf, 3), norm_cost(np.inf, 3)),
    "l1-scales": (gp.NormCost(1, SCALES), norm_cost(1, SCALES)),
    "l1.5-scales": (gp.NormCost(1.5, SCALES), norm_cost(1.5, SCALES)),
    "l2-dict": (gp.NormCost(2, {0: 0.5, 1: 2.0, 3: 1.3}), norm_cost(2, SCALES)),
    "max-scales": (gp.NormCost(np.inf, SCALES), norm_cost(np.inf, SCALES)),
    "quadratic": (gp.QuadraticCost(0.7), quadratic_cost(0.7)),
    "quadratic-scales": (gp.QuadraticCost(SCALES), quadratic_cost(SCALES)),
    "mixed": (gp.MixedCost(DIRECTION, 0.3, 1.5), mixed_cost(DIRECTION, 0.3, 1.5)),
    "mixed-nearly-linear": (gp.MixedCost(DIRECTION, 0.05, 4), mixed_cost(DIRECTION, 0.05, 4)),
    "mixed-all-quadratic": (gp.MixedCost(DIRECTION, 1.0), mixed_cost(DIRECTION, 1.0, 1)),
}


def respond(model, X, cost, favorable=1, gain=GAIN, **options):
    return gp.best_response(model, X, gp.Threat(cost, favorable=favorable, gain=gain), **options)


def assert_valid(response, model, X, paid, favorable, gain=GAIN):
    """Those who moved had to, got in, and paid what is reported."""
    assert type(response.X) is type(X)
    before, moved = model.predict(X) == favorable, response.moved
    assert_array_equal(model.predict(response.X) == favorable, before | moved)
    assert_array_equal(moved, ~before & (response.price < gain))
    deltas = np.asarray(response.X, dtype=float) - np.asarray(X, dtype=float)
    assert_array_equal(deltas.any(axis=1), moved)
    prices = np.array([paid(delta) for delta in deltas])
    assert (prices < gain).all()
    assert_allclose(prices[moved], response.price[moved], rtol=1e-5, atol=1e-6)
    assert response.exact.all()


def below(prices, limit):
    return np.where(prices < limit, prices, np.inf)


@either_label
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-5), (np.float32, 1e-3)])
@pytest.mark.parametrize("name", COSTS)
def test_matches_conic_program(name, dtype, tolerance, favorable):
    cost, oracle = COSTS[name]
    rng = np.random.default_rng([len(name), favorable])
    X, w = rng.normal(scale=2, size=(30, 4)).astype(dtype), rng.normal(size=4)
    model = linear_model(w, -1, favorable, dtype)
    response = respond(model, X, cost, favorable)
    assert response.X.dtype == dtype
    assert response.moved.any()
    assert_valid(response, model, X, oracle.paid, favorable)
    expected = oracle.cheapest(w, score(model, X, favorable))
    assert_allclose(response.price, below(expected, GAIN), atol=tolerance)


@pytest.mark.parametrize("angle", [0, 0.05, 0.4, 1.0, np.pi / 2, 2.5, np.pi])
def test_mixed_cost_at_every_angle_to_its_direction(angle):
    w, oracle = np.array([np.cos(angle), np.sin(angle)]), mixed_cost([2, 0], 0.2, 1)
    X, model = -np.outer(np.geomspace(0.01, 5, 12), w), linear_model(w, 0)
    response = respond(model, X, gp.MixedCost([2, 0], 0.2), max_price=50)
    assert_valid(response, model, X, oracle.paid, 1)
    assert_allclose(response.price, oracle.cheapest(w, X @ w), atol=1e-5)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("name", ["l1-scales", "l2", "quadratic-scales", "mixed"])
def test_prices_are_in_raw_units_behind_a_scaler(name, frame):
    cost, oracle = COSTS[name]
    rng = np.random.default_rng(1)
    values = rng.normal([0, 50, -3, 7], [4, 2, 0.1, 3], size=(40, 4))
    y = (values - values.mean(axis=0)) @ [1, 1, 10, 1] > 0
    X = frame(dict(zip("abcd", values.T, strict=True)))
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
    response = respond(model, X, cost, True)
    assert response.moved.any()
    assert_valid(response, model, X, oracle.paid, True)
    expected = oracle.cheapest(model[1].coef_[0] / model[0].scale_, model.decision_function(X))
    assert_allclose(response.price, below(expected, GAIN), atol=1e-5)


@pytest.mark.parametrize("name", ["l1", "l2-dict", "quadratic", "mixed"])
def test_sparse_rows_stay_sparse(name):
    X = sparse.random_array(
        (30, 4), density=0.4, format="csr", random_state=np.random.default_rng(0)
    )
    model, cost = linear_model([1, -2, 0.5, 3], -1), COSTS[name][0]
    response, dense = respond(model, X, cost), respond(model, X.toarray(), cost)
    assert sparse.issparse(response.X)
    assert response.moved.any()
    assert (model.predict(response.X)[response.moved] == 1).all()
    assert_allclose(response.X.toarray(), dense.X, atol=1e-8)


@pytest.mark.parametrize("name", ["l2-dict", "quadratic-scales"])
def test_gain_per_person(name):
    cost, oracle = COSTS[name]
    rng = np.random.default_rng(2)
    X = pd.DataFrame(rng.normal(size=(30, 4)), columns=["a", "b", "worth", "d"])
    X["worth"] = rng.uniform(0.01, 1, 30)
    model = LogisticRegression().fit(X, (X.a + X.b > 0.5).astype(int))
    response = respond(model, X, cost, gain="worth")
    assert_valid(response, model, X, oracle.paid, 1, X.worth.to_numpy())
    expected = oracle.cheapest(model.coef_[0], model.decision_function(X))
    assert_allclose(response.price, below(expected, X.worth), atol=1e-5)


@either_label
@pytest.mark.parametrize(
    "cost",
    [gp.NormCost(1), gp.NormCost(2), gp.QuadraticCost(0.5), gp.LinearCost([1, 0])],
    ids=["l1", "l2", "quadratic", "linear"],
)
def test_ties_at_the_gain_and_at_the_boundary(cost, favorable):
    X, model = np.array([[-2, 0], [-1.999, 0], [0, 0]]), linear_model([1, 0], 0, favorable)
    response = respond(model, X, cost, favorable)
    assert response.moved.tolist() == [False, True, favorable == 1]
    assert (model.predict(response.X) == favorable).tolist() == [False, True, True]


@pytest.mark.parametrize("name", ["l1-scales", "l1.5-scales", "quadratic-scales", "max-scales"])
def test_model_on_unchangeable_columns_cannot_be_gamed(name):
    X = np.random.default_rng(0).normal(size=(10, 4))
    response = respond(linear_model([0, 0, 1, 0], 0), X, COSTS[name][0], max_price=1e9)
    assert_array_equal(response.price, np.where(X[:, 2] > 0, 0, np.inf))
    assert_array_equal(response.X, X)


# Linear costs


def linear_price(delta):
    return max(0.0, DIRECTION @ delta)


@either_label
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_linear_cost_charges_a_parallel_model(dtype, favorable):
    X = np.random.default_rng(0).normal(size=(60, 4)).astype(dtype)
    model = linear_model(0.37 * DIRECTION, -0.37, favorable, dtype)
    response = respond(model, X, gp.LinearCost(DIRECTION), favorable)
    assert_valid(response, model, X, linear_price, favorable)
    assert_allclose(response.price, below((1 - X @ DIRECTION).clip(0), GAIN), atol=1e-4)


@either_label
@pytest.mark.parametrize(
    "w",
    [-DIRECTION, DIRECTION + np.array([0.01, 0, 0, 0]), [0, 1, 0, 0]],
    ids=["opposite", "near", "far"],
)
def test_linear_cost_lets_everybody_into_any_other_model_for_free(w, favorable):
    X, model = np.random.default_rng(0).normal(size=(30, 4)), linear_model(w, -5, favorable)
    response = respond(model, X, gp.LinearCost(DIRECTION), favorable)
    assert_valid(response, model, X, linear_price, favorable)
    assert_allclose(response.price, 0, atol=1e-6)


def test_column_left_out_of_a_direction_is_fixed_but_a_zero_is_free():
    X, model = np.array([[0.0, 0], [0, -5]]), linear_model([1, 1], -1)
    assert_allclose(respond(model, X, gp.LinearCost({0: 1.0})).price, [1, np.inf])
    assert_allclose(respond(model, X, gp.LinearCost([1.0, 0.0])).price, [0, 0], atol=1e-9)


# Separable costs


@either_label
@pytest.mark.parametrize("seed", range(5))
def test_separable_cost_matches_enumeration_for_any_model(seed, favorable):
    rng = np.random.default_rng(seed)
    domain = np.indices((5, 5)).reshape(2, -1).T.astype(float)
    X = domain[rng.integers(25, size=40)]
    labels = np.where(domain.sum(axis=1) + rng.integers(3, size=25) > 6, favorable, 1 - favorable)
    model = KNeighborsClassifier(1).fit(domain, labels)

    def c1(points):
        return points.sum(axis=1) - points[:, 0] % 2

    def c2(points):
        return points.sum(axis=1)

    response = respond(model, X, gp.SeparableCost(c1, c2, domain), favorable)
    before, moved = model.predict(X) == favorable, response.moved
    cheapest = (c2(domain[labels == favorable]) - c1(X)[:, None]).clip(0).min(axis=1)
    assert_array_equal(response.price, np.where(before, 0, below(cheapest, GAIN)))
    assert_array_equal(moved, ~before & (cheapest < GAIN))
    assert_array_equal(model.predict(response.X) == favorable, before | moved)
    assert_array_equal((c2(response.X) - c1(X)).clip(0)[moved], cheapest[moved])
    assert set(map(tuple, response.X)) <= set(map(tuple, domain))
