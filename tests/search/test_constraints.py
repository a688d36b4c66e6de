"""Constraints between columns, against enumeration and linear programs."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer

import gameproof as gp
from tests.support.opaque import Probabilities
from tests.support.oracles import row_price
from tests.support.trees import make, threat_of

PRICES = {
    "words": {"up": 0.53, "down": 0.4, "min": 0, "max": 8, "integer": True},
    "distinct": {"up": 0.31, "max": 8, "integer": True, "fee": 0.1},
    "has_100": {"up": 0.9, "max": 1, "integer": True},
    "has_200": {"up": 0.2, "max": 1, "integer": True},
}
CONSTRAINTS = ["distinct <= words", "not has_200 or has_100", "words <= limit"]
MODELS = {
    "linear": LogisticRegression,
    "scorecard": lambda: make_pipeline(
        KBinsDiscretizer(5, strategy="uniform"), LogisticRegression()
    ),
    "trees": lambda: make("lightgbm"),
}


def reviews(seed, rows=500):
    """A few rows break the first constraint as they stand."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"words": rng.integers(1, 7, rows)})
    X["distinct"] = rng.integers(0, X.words + 1 + (rng.random(rows) < 0.2))
    X["has_100"] = rng.integers(2, size=rows)
    X["has_200"] = X.has_100 * rng.integers(2, size=rows)
    X["limit"] = X.words + rng.integers(3, size=rows)
    merit = X.distinct - 0.3 * X.words + X.has_200 - 0.3 * X.has_100 + rng.normal(size=rows)
    return X, (merit > 2.5).to_numpy(int)


def holding(X):
    return np.array([X.distinct <= X.words, X.has_200 <= X.has_100, X.words <= X.limit])


def claims(X, gain):
    """Every affordable row that keeps what its owner's row kept, with its owner and price."""
    grid = pd.DataFrame(product(range(9), range(9), (0, 1), (0, 1)), columns=list(PRICES))
    for owner, row in enumerate(X.to_dict("records")):
        near = grid[(grid.distinct >= row["distinct"]) & (grid.has_200 >= row["has_200"])]
        tried = near.assign(limit=row["limit"])
        paid = np.array([row_price(row, new, PRICES) for new in tried.to_dict("records")])
        keeps = (holding(tried) | ~holding(X[owner : owner + 1])).all(axis=0)
        yield tried[keeps & (paid < gain)], paid[keeps & (paid < gain)]


def cheapest(accepts, X, gain):
    return np.array([paid[accepts(rows)].min(initial=np.inf) for rows, paid in claims(X, gain)])


def constrained(prices=PRICES, constraints=CONSTRAINTS, **options):
    return threat_of(prices, **options).set_params(constraints=constraints)


@pytest.mark.parametrize(("seed", "name"), list(enumerate(MODELS)))
def test_prices_equal_enumeration(name, seed):
    X, y = reviews(seed)
    model, X, threat = MODELS[name]().fit(X, y), X[:40], constrained()
    response = gp.best_response(model, X, threat)
    expected = cheapest(lambda rows: model.predict(rows) == 1, X, threat.gain)
    assert_allclose(response.price, expected, atol=1e-9)
    assert response.exact.all()
    assert (holding(response.X) >= holding(X)).all()
    assert (gp.best_response(model, X, threat_of(PRICES)).price < expected).any()
    result = gp.audit(model, X, y[:40], threat)
    assert_array_equal(result.per_row.gets_in, np.isfinite(expected))
    assert "distinct <= words" in " ".join(result.notes)


def test_probing_keeps_them():
    X, y = reviews(0)
    model, X = make("lightgbm").fit(X, y), X[:40]
    probed = gp.best_response(Probabilities(model), X, constrained(), search_limit=400)
    exact = gp.best_response(model, X, constrained())
    assert (holding(probed.X) >= holding(X)).all()
    assert (probed.price >= exact.price - 1e-9).all()
    assert probed.moved.sum() >= 0.8 * exact.moved.sum()


def test_continuous_columns_against_a_linear_program():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"total": rng.uniform(1, 5, 300), "other": rng.uniform(0, 5, 300)})
    X["part"] = X.total * rng.random(300)
    y = (X.part + 0.2 * X.other - 0.2 * X.total + rng.normal(size=300) / 2 > 2.5).to_numpy(int)
    model, X = LogisticRegression().fit(X, y), X[:60]
    rates = {"total": 0.5, "other": 1.5, "part": 0.4}
    threat = constrained({name: {"up": rate} for name, rate in rates.items()}, ["part <= total"])
    sides = [-model.coef_[0], [-1, 0, 1]]
    rooms = zip(model.decision_function(X), X.total - X.part, strict=True)
    expected = np.array([linprog(list(rates.values()), sides, room).fun for room in rooms])
    response = gp.best_response(model, X, threat)
    assert_allclose(response.price, np.where(expected < threat.gain, expected, np.inf), atol=1e-5)
    assert response.exact.all()
    assert (response.X.part <= response.X.total).all()


def test_a_constraint_on_a_derived_column():
    X, y = reviews(1)
    X["variety"] = X.distinct / X.words
    model, X = LogisticRegression().fit(X.drop(columns="variety"), y), X[:40]
    threat = constrained(PRICES | {"words": PRICES["words"] | {"min": 1}})
    by_ratio = constrained(threat.cost.prices, ["variety <= 1", *CONSTRAINTS[1:]])
    by_ratio.set_params(derived={"variety": "distinct / words"})
    threat.set_params(derived=by_ratio.derived)
    expected, found = (gp.best_response(model, X, each) for each in (threat, by_ratio))
    assert_allclose(found.price, expected.price, atol=1e-9)
    assert found.exact.all()


def test_under_a_norm_an_attack_that_breaks_one_proves_nothing():
    X, y = reviews(2)
    X = X.astype(float)
    model, X = LogisticRegression().fit(X, y), X[:60]
    free = gp.Threat(gp.NormCost(2, {"words": 1, "distinct": 1}), favorable=1, gain=2)
    loose = gp.best_response(model, X, free)
    response = gp.best_response(model, X, free.set_params(constraints=CONSTRAINTS[:1]))
    assert (holding(response.X)[0] >= holding(X)[0]).all()
    is_broken = holding(loose.X)[0] < holding(X)[0]
    assert is_broken.any()
    assert_array_equal(response.exact, ~is_broken)
    assert_allclose(response.price[~is_broken], loose.price[~is_broken])


def test_a_verified_row_need_not_keep_them():
    """People claim more words to make room for distinct ones, and a check takes back the words."""
    X, y = reviews(3, 1500)
    threat, check = constrained(), gp.Check("count", ["words"])
    policy, X = gp.Policy(threat, "logistic", 0.1, [check], 0.5).fit(X, y), X[:40]
    gets_in = []
    for (rows, _), words in zip(claims(X, threat.gain), X.words, strict=True):
        first = policy.decide(rows).decision.to_numpy()
        second = policy.decide(rows.assign(words=words), checked="count").decision.to_numpy()
        gets_in.append(((first == "accept") | ((first == "check") & (second == "accept"))).any())
    found = gp.audit(policy, X, y[:40], threat).per_row
    assert (found.gets_in <= gets_in).all()
    assert ((found.gets_in | ~found.proven) >= gets_in).all()
    assert (holding(gp.best_response(policy, X, threat).X) >= holding(X)).all()


def test_the_report_lists_them_and_thresholds_keep_them():
    X, y = reviews(0)
    model, X, y = LogisticRegression().fit(X, y), X[:40], y[:40]
    result = gp.audit(model, X, y, constrained())
    assert "Nobody can submit a row that breaks" in result.to_html()
    line = result.details.thresholds.dropna().iloc[1]
    prices = cheapest(lambda rows: model.predict_proba(rows)[:, 1] >= line.threshold, X, 2.437)
    assert line.cheaters_stopped == pytest.approx(np.isinf(prices[y == 0]).mean())


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        ("words <= distinct", "rows checked break the constraint 'words <= distinct'"),
        ("rare <= words", r"write 'not \(rare == rare\) or rare <= words'"),
        ("wrods > 0", "In the constraint 'wrods > 0'.*'words'"),
    ],
)
def test_bad_constraints(constraint, message):
    X, y = reviews(0)
    X["rare"] = X.distinct.where(X.index % 5 == 0)
    threat = constrained(constraints=[constraint])
    with pytest.raises(gp.InputError, match=message):
        gp.audit(make("lightgbm").fit(X, y), X, y, threat)
    with pytest.raises(gp.InputError, match=message):
        gp.StrategicLogisticRegression(threat).fit(X, y)


@pytest.mark.parametrize(
    "learner", [gp.StrategicLogisticRegression, gp.StrategicBoostingClassifier]
)
@pytest.mark.parametrize("sign", [1, -1])
def test_learners_trust_a_column_that_a_constraint_holds(learner, sign):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"stated": rng.uniform(0, 10, 600), "noise": rng.random(600)})
    y = (sign * (X.stated - 5) > 0).to_numpy(int)
    X["on_file"] = X.stated + sign * rng.uniform(0, 0.5, 600)
    loose = gp.Threat(gp.FeatureCost({"stated": {"up": 0.1, "down": 0.1}}), favorable=1, gain=2)
    loose.set_params(ignore=["on_file"], frozen=["on_file"])
    threat = clone(loose).set_params(constraints=[f"{sign} * stated <= {sign} * on_file"])
    unaware, aware = (gp.audit(learner(each).fit(X, y), X, y, threat) for each in (loose, threat))
    assert unaware.floor < 0.8
    assert aware.floor > 0.95


def test_a_constraint_does_not_freeze_a_flag_that_is_computed():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"house": rng.integers(2, size=600), "age": rng.normal(size=600)})
    X["assets"] = X.house | (rng.random(600) < 0.02)
    model = LogisticRegression().fit(X, X.assets)
    cost = gp.FeatureCost({"house": {"up": 1, "max": 1, "integer": True}})
    threat = gp.Threat(cost, favorable=1, gain=2, constraints=["not house or assets"])
    assert_array_equal(gp.best_response(model, X, threat).moved, X.assets == 0)
    assert not gp.best_response(model, X, threat.set_params(frozen=["assets"])).moved.any()
    wider = gp.FeatureCost({"assets": {"up": 1, "max": 1, "integer": True}})
    result = gp.audit(model.fit(X, X.house), X, X.house, threat.set_params(cost=wider, frozen=[]))
    assert (list(result.followers), list(result.doubtful)) == ([], ["house"])
