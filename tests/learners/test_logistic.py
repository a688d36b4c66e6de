"""Strategic logistic regression against a conic solver."""

import cvxpy as cp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

import gameproof as gp
from tests.support.oracles import (
    Design,
    extreme_moves,
    least_logistic_objective,
    logistic_objective,
    mixed_cost,
    norm_cost,
    quadratic_cost,
    row_weights,
    score,
)

either_who = pytest.mark.parametrize("who", ["cheaters", "everyone"])

TOLERANCE = 1e-4
STAKES = ["balanced", "equal", {"false_accept": 2.5, "false_reject": 1}]
SCALES = [1.0, 3.0, np.inf, 0.5]
DIRECTION = np.array([1.0, -2.0, 0.5, 0.25])
COSTS = {
    "l1": (gp.NormCost(1, 1.5), norm_cost(1, 1.5)),
    "l1-scales": (gp.NormCost(1, SCALES), norm_cost(1, SCALES)),
    "l2": (gp.NormCost(2, 1.5), norm_cost(2, 1.5)),
    "l2-cheap": (gp.NormCost(2, np.divide(SCALES, 20)), norm_cost(2, np.divide(SCALES, 20))),
    "l3-scales": (gp.NormCost(3, SCALES), norm_cost(3, SCALES)),
    "max": (gp.NormCost(np.inf, 2), norm_cost(np.inf, 2)),
    "quadratic": (gp.QuadraticCost(SCALES), quadratic_cost(SCALES)),
    "mixed": (gp.MixedCost(DIRECTION, 0.4, 2), mixed_cost(DIRECTION, 0.4, 2)),
    "mixed-nearly-linear": (gp.MixedCost(DIRECTION, 0.02), mixed_cost(DIRECTION, 0.02, 1)),
}


def numbers(seed, rows=80):
    rng = np.random.default_rng(seed)
    deserving = rng.random(rows) < 0.6
    X = rng.normal(size=(rows, 4)) + np.outer(deserving, [1.5, -1.2, 0.7, 1.0])
    return X * [1, 0.5, 10, 2] + [0, 3, -20, 0], deserving, rng.uniform(0.2, 2, rows)


def fit(X, deserving, cost, weight=None, *, favorable=1, gain=1, alpha=0.01, **terms):
    threat = gp.Threat(cost, favorable=favorable, gain=gain, **terms)
    y = np.where(deserving, favorable, 1 - favorable)
    return gp.StrategicLogisticRegression(threat, alpha=alpha).fit(X, y, sample_weight=weight)


def spread(X, weight):
    return Design(pd.DataFrame(X), {}, weight).scales


def assert_optimal(model, reached, least):
    assert reached == pytest.approx(least, rel=TOLERANCE)
    assert model.objective_ == pytest.approx(reached, rel=TOLERANCE)


@pytest.mark.parametrize(("seed", "alpha"), [(0, 1e-2), (1, 1e-4), (2, 0.3)])
@pytest.mark.parametrize("name", COSTS)
def test_objective_matches_conic_solver(name, seed, alpha):
    (cost, oracle), favorable, stakes = COSTS[name], seed % 2, STAKES[seed]
    X, deserving, weight = numbers(seed)
    model = fit(X, deserving, cost, weight, favorable=favorable, alpha=alpha, stakes=stakes)
    w = model.coef_[0] * (1 if favorable else -1)
    weights, scales = row_weights(deserving, weight, stakes), spread(X, weight)
    gamed = score(model, X, favorable) + ~deserving * oracle.most_score(w, 1)
    reached = logistic_objective(gamed, deserving, weights, w * scales, alpha)
    least = least_logistic_objective(
        X, deserving, weights, scales, alpha, lambda w: (oracle.reach(w, 1), [])
    )
    assert_optimal(model, reached, least)


@either_who
@pytest.mark.parametrize("sign", [1, -1], ids=["helpful", "backward"])
def test_linear_cost_fits_along_its_direction(sign, who):
    X, deserving, weight = numbers(0)
    direction = sign * DIRECTION
    model = fit(X, deserving, gp.LinearCost(direction), weight, who=who)
    w = model.coef_[0]
    t = w @ direction / (direction @ direction)
    assert t >= 0
    assert_allclose(w, t * direction, atol=1e-12)

    weights, scales = row_weights(deserving, weight, "balanced"), spread(X, weight)
    gamed = model.decision_function(X) + t * (~deserving | (who == "everyone"))
    reached = logistic_objective(gamed, deserving, weights, w * scales, 0.01)
    slope = cp.Variable(nonneg=True)
    bought = slope if who == "cheaters" else 0  # a reach that all share moves into the intercept
    least = least_logistic_objective(
        X, deserving, weights, scales, 0.01, lambda w: (bought, [w == slope * direction])
    )
    assert_optimal(model, reached, least)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_model_fitted_for_a_linear_cost_is_not_free_to_enter(dtype):
    X, deserving, _ = numbers(0)
    X = X.astype(dtype)
    model = fit(X, deserving, gp.LinearCost(DIRECTION / 3))
    response = gp.best_response(model, X, model.threat)
    assert (response.price[model.predict(X) == 0] > 0).all()
    assert np.isinf(response.price).any()


@pytest.mark.parametrize("favorable", [0, 1])
@pytest.mark.parametrize("name", ["l1-scales", "l2", "quadratic", "mixed"])
def test_for_everyone_it_is_the_plain_model_with_a_raised_bar(name, favorable):
    cost, oracle = COSTS[name]
    X, deserving, weight = numbers(3)
    model = fit(X, deserving, cost, weight, favorable=favorable, who="everyone")
    scales = spread(X, weight)
    plain = LogisticRegression(C=100, solver="newton-cholesky", tol=1e-10)
    plain.fit(X / scales, deserving, row_weights(deserving, weight, "balanced"))
    expected = plain.decision_function(X / scales) - oracle.most_score(plain.coef_[0] / scales, 1)
    assert_allclose(score(model, X, favorable), expected, atol=5e-3)


# Per-column prices

PRICES = {
    "unbounded": {"a": {"up": 1}, "b": {"down": 2, "up": 1}, "d": {"up": 0.6}},
    "bounded": {
        "a": {"up": 0.5, "max": 1},
        "b": {"down": 1, "min": 2.6},
        "d": {"up": 0.4, "down": 0.1, "min": -1, "max": 2},
    },
    "free": {"a": {"up": 0, "max": 0.5}, "b": {"down": 2}},
    "integers": {
        "a": {"up": 0.7, "max": 1.5},
        "count": {"up": 0.4, "max": 5, "integer": True},
        "d": {"up": 0.45, "integer": True},
    },
    "integers-at-the-gain": {"count": {"up": 0.5, "integer": True}, "kind": {"switch": {"x": 1}}},
    "categories": {
        "a": {"up": 1},
        "count": {"up": 0.3, "integer": True},
        "kind": {"switch": {"x": 0.8, "y": 0.25}},
    },
    "fees": {
        "a": {"up": 0.5, "fee": 0.3},
        "b": {"down": 0, "min": 2.6, "fee": 0.55},
        "count": {"up": 0.2, "integer": True, "fee": 0.25},
        "gappy": {"up": 0.8, "missing": 0.5, "blank": 0.1, "fee": 0.4},
        "kind": {"switch": {"x": 0.3}, "fee": 0.35},
    },
    "fees-on-slides": {"a": {"up": 0.5, "fee": 0.6}, "d": {"up": 0.3, "fee": 0.1}},
    "empty-cells": {
        "gappy": {"up": 0.8, "max": 2, "missing": -0.5, "blank": 0.3},
        "a": {"up": 1.5, "blank": 0.6},
        "kind": {"switch": {"x": 0.5}, "missing": "stays", "blank": 0.2},
    },
}


def table(seed, rows=60):
    X, deserving, weight = numbers(seed, rows)
    rng = np.random.default_rng(seed + 100)
    X = pd.DataFrame(X, columns=list("abcd"))
    kinds = np.array(["z", "y", "x"])[rng.binomial(2, 0.25 + 0.45 * deserving)]
    X.insert(1, "kind", pd.Series(kinds).mask(rng.random(rows) < 0.1))
    X["count"] = rng.poisson(1 + 2.5 * deserving)
    X["gappy"] = pd.Series(rng.normal(1.5 * deserving)).mask(rng.random(rows) < 0.2)
    X["worth"] = rng.uniform(0.3, 1.5, rows)
    return X, deserving, weight


def corners(X, prices, gains):
    """Every row's extreme moves in one table, and the position of the row behind each."""
    rows = zip(X.to_dict("records"), gains, strict=True)
    moves = [extreme_moves(row, prices, gain) for row, gain in rows]
    owner = np.repeat(np.arange(len(X)), [len(own) for own in moves])
    return pd.DataFrame([move for own in moves for move in own]), owner


def best_scores(model, X, prices, gains, favorable):
    moves, owner = corners(X, prices, gains)
    return pd.Series(score(model, moves, favorable)).groupby(owner).max().to_numpy()


def scaled_coef(model, design):
    count = len(design.numeric)
    assert list(model.coef_names_[:count]) == design.numeric
    return np.r_[model.coef_[0, :count] * design.scales[:count], model.coef_[0, count:]]


@pytest.mark.parametrize(
    ("seed", "alpha", "gain"), [(0, 1e-2, 1), (1, 1e-3, 1), (2, 0.03, "worth")]
)
@pytest.mark.parametrize("name", PRICES)
def test_objective_with_column_prices_matches_conic_solver(name, seed, alpha, gain):
    assert_priced_optimum(*table(seed), PRICES[name], seed, alpha, gain)


@pytest.mark.parametrize(("seed", "alpha"), [(0, 1e-2), (3, 1e-3)])
@pytest.mark.parametrize(
    "tariff", [lambda k: 0.3, lambda k: 5.0, lambda k: (0.2, 0.6, 0.6, 0.1 + k / 99)[k % 4]]
)
def test_objective_with_many_claimable_categories_matches_conic_solver(tariff, seed, alpha):
    rng, shops = np.random.default_rng(seed), np.arange(192) % 64
    X = pd.DataFrame({"x": rng.normal(size=len(shops)), "shop": [f"s{k}" for k in shops]})
    deserving = X.x.to_numpy() + rng.normal(size=64)[shops] > rng.logistic(size=len(X))
    prices = {"x": {"up": 1.5}, "shop": {"switch": {f"s{k}": tariff(k) for k in range(64)}}}
    assert_priced_optimum(X, deserving, np.ones(len(X)), prices, seed, alpha, gain=1)


def test_very_many_prices_are_rounded_down_by_less_than_a_tenth():
    rng, shops = np.random.default_rng(0), np.arange(1200) % 400
    X = pd.DataFrame({"x": rng.normal(size=len(shops)), "shop": [f"s{k}" for k in shops]})
    deserving = 3 * X.x.to_numpy() + 2 * rng.normal(size=400)[shops] > rng.logistic(size=len(X))
    tariff, cheaters = rng.uniform(0.3, 0.6, 400), X[~deserving]
    prices = {"x": {"up": 3.0}, "shop": {"switch": {f"s{k}": p for k, p in enumerate(tariff)}}}
    model = fit(X, deserving, gp.FeatureCost(prices), favorable=1, gain=1, alpha=1e-3)
    weights = dict(zip(model.coef_names_, model.coef_[0], strict=True))
    claims = np.array([weights[f"shop = s{k}"] for k in range(400)])
    penalty = np.append(weights["x"] * X.x.std(ddof=0), model.coef_[0, 1:])

    def objective(discount):
        rate, gamed = weights["x"] / 3, model.decision_function(X)
        best = (claims - rate * discount * tariff).max()
        gamed[~deserving] += rate + np.maximum(best - claims[shops[cheaters.index]], 0)
        shares = row_weights(deserving, np.ones(len(X)), "balanced")
        return logistic_objective(gamed, deserving, shares, penalty, 1e-3)

    assert objective(1) - 1e-6 < model.objective_ < objective(0.9)


def test_many_categories_that_can_only_be_emptied():
    X = pd.DataFrame({"shop": [f"s{k % 40}" for k in range(400)]})
    cost = gp.FeatureCost({"shop": {"blank": 0.5}})
    model = fit(X, np.arange(400) % 2 == 0, cost, favorable=1, gain=1)
    assert model.predict(pd.DataFrame({"shop": ["s0", "s1", None]})).tolist() == [1, 0, 0]


def assert_priced_optimum(X, deserving, weight, prices, seed, alpha, gain):
    favorable, stakes = seed % 2, STAKES[seed % 3]
    terms = {"favorable": favorable, "gain": gain, "alpha": alpha, "stakes": stakes}
    model = fit(X, deserving, gp.FeatureCost(prices), weight, **terms)
    design, weights = Design(X, prices, weight), row_weights(deserving, weight, stakes)
    cheaters = X[~deserving]
    gains = cheaters.worth if gain == "worth" else np.ones(len(cheaters))
    gamed = score(model, X, favorable)
    gamed[~deserving] = best_scores(model, cheaters, prices, gains, favorable)
    reached = logistic_objective(gamed, deserving, weights, scaled_coef(model, design), alpha)

    moves, owner = corners(cheaters, prices, gains)
    shifts, bought = design(moves) - design(cheaters)[owner], cp.Variable(len(cheaters))

    def reach(w):
        return bought, [shifts @ w <= bought[owner]]

    least = least_logistic_objective(design(X), deserving, weights, design.scales, alpha, reach)
    assert_optimal(model, reached, least)


@pytest.mark.parametrize("name", ["unbounded", "bounded", "categories", "empty-cells"])
def test_for_everyone_with_column_prices_beats_every_shifted_plain_model(name):
    X, deserving, weight = table(4)
    prices, ones = PRICES[name], np.ones(len(X))
    design, weights = Design(X, prices, weight), row_weights(deserving, weight, "balanced")

    def objective(model, shifts):
        gamed, coef = best_scores(model, X, prices, ones, 1), scaled_coef(model, design)
        return min(logistic_objective(gamed - s, deserving, weights, coef, 0.01) for s in shifts)

    model = fit(X, deserving, gp.FeatureCost(prices), weight, who="everyone")
    plain = fit(X, deserving, gp.FeatureCost(prices), weight, who="everyone", gain=1e-9)
    reached = objective(model, [0])
    assert model.objective_ == pytest.approx(reached, rel=TOLERANCE)
    assert reached <= objective(plain, np.linspace(-1, 6, 141)) * (1 + TOLERANCE)


@either_who
def test_free_unbounded_column_gets_no_weight(who):
    X, deserving, _ = numbers(0)
    model = fit(X, deserving, gp.FeatureCost({0: {"up": 0}, 1: {"up": 0}}), who=who)
    assert model.coef_[0, 0] == 0
    assert model.coef_[0, 1] < 0  # raising this one does not help, so it is safe to use
    assert not gp.best_response(model, X, model.threat).moved.any()


# Invariances


@either_who
@pytest.mark.parametrize("name", ["unbounded", "empty-cells"])
def test_weights_equal_repeated_rows(name, who):
    X, deserving, _ = table(5)
    counts = np.random.default_rng(0).integers(0, 4, len(X))
    repeat, cost = np.repeat(np.arange(len(X)), counts), gp.FeatureCost(PRICES[name])
    weighted = fit(X, deserving, cost, counts, who=who)
    repeated = fit(X.iloc[repeat], deserving[repeat], cost, who=who)
    assert_allclose(weighted.decision_function(X), repeated.decision_function(X), atol=0.01)


@pytest.mark.parametrize("name", ["unbounded", "bounded", "categories"])
def test_large_table_reaches_the_optimum_of_its_distinct_rows(name):
    """Shortcuts for many rows must not lose accuracy, even when some rows are rare."""
    X, deserving, _ = table(0)
    counts = np.random.default_rng(0).choice([1, 30, 6000], len(X))
    repeat, cost = np.repeat(np.arange(len(X)), counts), gp.FeatureCost(PRICES[name])
    large = fit(X.iloc[repeat], deserving[repeat], cost)
    assert large.objective_ == pytest.approx(
        fit(X, deserving, cost, counts).objective_, rel=TOLERANCE
    )


@either_who
@pytest.mark.parametrize(("unit", "origin"), [(1e6, 0), (1e-6, 0), (1, 1e7)])
def test_units_do_not_matter(unit, origin, who):
    def scores(unit, origin, currency):
        X, deserving, _ = numbers(6)
        X[:, 0] = X[:, 0] * unit + origin
        prices = {0: {"up": currency / unit, "max": 2 * unit + origin}, 1: {"down": 2 * currency}}
        model = fit(X, deserving, gp.FeatureCost(prices), gain=currency, who=who)
        return model.decision_function(X)

    assert_allclose(scores(unit, origin, 1000), scores(1, 0, 1), atol=0.01)


def test_signs_follow_scikit_learn_whichever_label_is_favorable():
    X, deserving, _ = numbers(7)
    first, last = (fit(X, deserving, gp.NormCost(), favorable=label) for label in (0, 1))
    assert_allclose(first.coef_, -last.coef_, atol=1e-6)
    for model in first, last:
        scores = model.decision_function(X)
        assert_allclose(scores, X @ model.coef_[0] + model.intercept_)
        assert_array_equal(model.predict(X), scores > 0)
        assert_allclose(model.predict_proba(X)[:, 1], 1 / (1 + np.exp(-scores)))


@pytest.mark.parametrize(
    "container", [pd.DataFrame, pl.DataFrame, sparse.csr_array, sparse.csc_matrix, np.float32]
)
@pytest.mark.parametrize(
    "cost", [gp.NormCost(), gp.FeatureCost({0: {"up": 1, "max": 1}})], ids=["norm", "prices"]
)
def test_container_does_not_matter(cost, container):
    X, deserving, weight = numbers(8)
    X[np.abs(X) < 0.7] = 0
    expected = fit(X, deserving, cost, weight).decision_function(X)
    model = fit(container(X), deserving, cost, weight)
    assert_allclose(model.decision_function(container(X)), expected, atol=0.01)


def test_constant_and_duplicate_columns():
    X, deserving, _ = numbers(9)
    X = np.column_stack([X, X[:, 0], np.full(len(X), 0.1)])
    model = fit(X, deserving, gp.NormCost())
    assert model.coef_[0, 4] == pytest.approx(model.coef_[0, 0], abs=1e-3)
    assert model.coef_[0, 5] == pytest.approx(0, abs=1e-6)


def test_rare_cheaters_are_still_stopped_with_default_settings():
    rng = np.random.default_rng(0)
    fraud = rng.random(20_000) < 0.01
    X = rng.normal(size=(20_000, 3)) - np.outer(fraud, [3, 1.5, 1])
    threat = gp.Threat(gp.FeatureCost({0: {"up": 0.25}, 1: {"up": 4}}), favorable=False, gain=1)
    X_train, X_test, y_train, y_test = train_test_split(X, fraud, test_size=0.5, random_state=0)
    model = gp.StrategicLogisticRegression(threat).fit(X_train, y_train)
    audited = gp.audit(model, X_test, y_test, threat)
    assert audited.cheaters_stopped["cheaters"] > 0.65
    assert audited.deserving_rejected["cheaters"] < 0.3


@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
def test_many_changeable_columns_match_conic_solver(p):
    rng = np.random.default_rng(4)
    deserving = rng.random(300) < 0.5
    X = rng.normal(size=(300, 140)) + np.outer(deserving, rng.normal(size=140)) / 3
    scale, ones = 10 if p == np.inf else 1.5, np.ones(300)
    model = fit(X, deserving, gp.NormCost(p, scale))
    oracle, weights = norm_cost(p, scale), row_weights(deserving, ones, "balanced")
    least = least_logistic_objective(
        X, deserving, weights, spread(X, ones), 0.01, lambda w: (oracle.reach(w, 1), [])
    )
    assert model.objective_ == pytest.approx(least, rel=TOLERANCE)


@pytest.mark.parametrize("integer", [False, True])
def test_sampled_fit_of_repeated_rows_reaches_the_weighted_optimum(integer):
    X, deserving, _ = numbers(5, rows=2000)
    rule = {"up": 0.7, "down": 0.9, "min": -25, "max": 4}
    cost = gp.FeatureCost({j: rule | {"integer": integer and j > 1} for j in range(4)})
    small = fit(X, deserving, cost)
    large = fit(X.repeat(40, axis=0), deserving.repeat(40), cost)
    assert large.objective_ == pytest.approx(small.objective_, rel=1e-5)


def test_made_up_category_scores_as_the_worst_one_that_can_be_claimed():
    X = pd.DataFrame({"mail": ["throwaway"] * 9 + ["company"] * 11})
    model = fit(X, np.arange(20) > 7, gp.FeatureCost({"mail": {"switch": {"company": 5}}}))
    scores = model.decision_function(pd.DataFrame({"mail": ["throwaway", "made up", "company"]}))
    assert scores[0] == scores[1] < 0 < scores[2]
