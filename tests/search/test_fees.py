"""A fee per column, against integer programs and enumeration."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import gameproof as gp
from gameproof.report.phrases import prices as described
from tests.support.opaque import Probabilities
from tests.support.oracles import cheapest_prices, linear_model, row_price
from tests.support.trees import (
    GAIN,
    NUMBERS,
    applicants,
    assert_valid,
    enumerated_prices,
    make,
    people,
    random_prices,
    threat_of,
)


def case(seed):
    """Rows with categories and empty cells, and prices of which most have a fee."""
    rng, prices = np.random.default_rng(seed), random_prices(seed, jobs=True, empty=True)
    for rule in prices.values():
        rule["fee"] = rng.uniform(0.1, 1.2) * (rng.random() < 0.8)
    return *people(seed, jobs=True, empty=True), prices


def accepts_of(model):
    return lambda rows: model.predict(rows) == 1


@pytest.mark.parametrize("seed", range(6))
def test_linear_model(seed):
    X, y, prices = case(seed)
    steps = (SimpleImputer(add_indicator=True), NUMBERS), (OneHotEncoder(), ["job"])
    model = make_pipeline(make_column_transformer(*steps), LogisticRegression()).fit(X, y)
    X = applicants(X, seed, 40)

    def score_of(rows):
        return model.decision_function(pd.DataFrame(rows).astype(X.dtypes))

    response = gp.best_response(model, X, threat_of(prices))
    assert_valid(response, accepts_of(model), X, prices)
    expected = cheapest_prices(score_of, X.to_dict("records"), prices, GAIN)
    assert_allclose(response.price, expected, atol=1e-5)
    assert response.exact.all()
    assert response.moved.any()


def test_many_columns_with_fees():
    rng = np.random.default_rng(0)
    w, X = rng.uniform(0.5, 1.5, 80), rng.uniform(0, 1, (8, 80))
    prices = {j: {"up": rng.uniform(0.5, 2), "max": 1, "fee": rng.uniform(0, 1)} for j in range(80)}
    model = linear_model(w, -0.65 * w.sum())
    response = gp.best_response(model, X, threat_of(prices, gain=15))

    def score_of(rows):
        return model.decision_function(pd.DataFrame(rows).to_numpy())

    expected = cheapest_prices(score_of, pd.DataFrame(X).to_dict("records"), prices, 15)
    assert_allclose(response.price, expected, atol=1e-5)
    assert response.exact.all()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", ["lightgbm", "hist"])
def test_trees(name, seed):
    X, y, prices = case(seed)
    model, X = make(name, seed).fit(X, y), applicants(X, seed, 40)
    response = gp.best_response(model, X, threat_of(prices))
    assert_valid(response, accepts_of(model), X, prices)
    assert_allclose(response.price, enumerated_prices(accepts_of(model), X, prices, {}), atol=1e-4)
    assert response.exact.all()
    assert response.moved.any()


def test_probing_pays_the_fee_and_finds_the_same_rows():
    X, y, prices = case(1)
    model, X = make("lightgbm").fit(X, y), applicants(X, 1, 60)
    probed = gp.best_response(Probabilities(model), X, threat_of(prices))
    assert_valid(probed, accepts_of(model), X, prices)
    assert_array_equal(probed.moved, gp.best_response(model, X, threat_of(prices)).moved)


@pytest.mark.parametrize("name", ["linear", "lightgbm"])
def test_input_of_a_derived_column_pays_its_fee_once(name):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(1, 20, (600, 2)), columns=["income", "debt"]).astype(float)
    X["ratio"] = X.debt / X.income
    y = (X.income / 8 - X.ratio + rng.normal(scale=0.3, size=600) > 0.4).to_numpy(int)
    model, X = (LogisticRegression() if name == "linear" else make(name)).fit(X, y), X[:80]
    prices = {
        "income": {"up": 0.21, "integer": True, "fee": 0.9},
        "debt": {"down": 0.13, "min": 1, "integer": True, "fee": 0.6},
    }
    threat = threat_of(prices).set_params(derived={"ratio": "debt / income"})
    expected = np.full(len(X), np.inf)
    for more, less in product(range(8), range(15)):
        paid = (0.9 + 0.21 * more) * (more > 0) + (0.6 + 0.13 * less) * (less > 0)
        moved = X.assign(income=X.income + more, debt=X.debt - less).eval("ratio = debt / income")
        works = (model.predict(moved) == 1) & (moved.debt >= 1) & (paid < GAIN)
        expected = np.minimum(expected, np.where(works, paid, np.inf))
    response = gp.best_response(model, X, threat)
    assert_allclose(response.price, expected, atol=1e-6)
    assert response.exact.all()
    before, after = (rows[list(prices)].to_dict("records") for rows in (X, response.X))
    paid = [row_price(old, new, prices) for old, new in zip(before, after, strict=True)]
    assert_allclose(paid, np.where(response.moved, expected, 0), atol=1e-6)


def test_words():
    X = pd.DataFrame({"text": ["cheap pills now", "cheap loans", "see you monday", "see you now"]})
    bag = make_column_transformer((TfidfVectorizer(binary=True, use_idf=False), "text"))
    model = make_pipeline(bag, LogisticRegression()).fit(X, [0, 0, 1, 1])
    rule = {"add_word": 1, "drop_word": 1.3}
    plain = gp.best_response(model, X, threat_of({"text": rule}, gain=9)).price
    assert (np.isfinite(plain) & (plain > 0)).tolist() == [True, True, False, False]
    for fee, expected in [(2, plain + 2 * (plain > 0)), (8.5, np.where(plain > 0, np.inf, 0))]:
        threat = threat_of({"text": rule | {"fee": fee}}, gain=9)
        assert_allclose(gp.best_response(model, X, threat).price, expected)


@pytest.mark.parametrize(
    "learner", [gp.StrategicLogisticRegression, gp.StrategicBoostingClassifier]
)
def test_learners_trust_a_column_whose_fee_nobody_can_pay(learner, tmp_path):
    X, y = people(0, jobs=True)
    y = ((X["net income"] > 1) & X.job.isin(["clerk", "nurse", "pilot"])).to_numpy(int)
    floors = []
    for fee in (GAIN - 0.1, GAIN):
        threat = threat_of({"net income": {"up": 0, "fee": fee}, "job": {"switch": 0, "fee": fee}})
        gp.save(learner(threat).fit(X, y), tmp_path / "model.json")
        model = gp.load(tmp_path / "model.json")
        floors.append(gp.audit(model, X, y, model.threat).floor)
    assert floors[0] < 0.7  # the other columns are noise, which trees fit a little
    assert floors[1] > 0.95


def test_fee_is_checked_and_described():
    for rule in ({"up": 1, "fee": -1}, {"up": 1, "fee": ["much"]}, {"fee": 1}):
        with pytest.raises(gp.InputError, match="price"):
            gp.FeatureCost({"a": rule})
    with pytest.raises(gp.InputError, match=r"'much'.*the 'fee' of column 0 reads"):
        gp.best_response(linear_model([1], 0), [[-1]], threat_of({0: {"up": 1, "fee": "much"}}))
    assert described({"up": 1, "fee": 20}) == "up at 1 a unit; a fee of 20 for any change"
