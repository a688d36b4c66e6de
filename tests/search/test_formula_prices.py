"""Prices and bounds that are formulas of the row, against brute force on each row's own numbers."""

from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder

import gameproof as gp
from gameproof.data.table import Table
from gameproof.report.phrases import prices as described
from gameproof.search import relaxation
from gameproof.search.actions import ActionSet
from gameproof.search.row_rules import stated_bounds
from tests.support.opaque import Probabilities
from tests.support.oracles import cheapest_prices, linear_model, row_price, written_out
from tests.support.trees import (
    GAIN,
    NUMBERS,
    applicants,
    assert_valid,
    enumerated_prices,
    make,
    people,
    threat_of,
)

PRICES = {
    "net income": {
        "up": "where(job == 'nurse', 0.6, 1.3)",
        "max": "net income + 1.5",
        "missing": "stays",
    },
    "debt": {"down": 0.9, "min": "where(age > 2, 0.5, 1.5)", "fee": "0.1 * age"},
    "years": {"up": "0.5 + age / 8", "integer": True, "max": "age + 1"},
    "job": {"switch": {"clerk": 0.7, "pilot": 1.1}, "fee": "where(debt > 1, 0.3, 0)"},
}


def case(seed):
    X, y = people(seed, jobs=True)
    X.loc[::9, "net income"] = np.nan
    rows = applicants(X, seed)
    rows["net income"] = X["net income"]  # so that its bound is among the enumerated values
    return X, y, rows


def linear(*steps):
    numbers = make_pipeline(SimpleImputer(), *steps), NUMBERS
    columns = make_column_transformer(numbers, (OneHotEncoder(), ["job"]))
    return make_pipeline(columns, LogisticRegression())


def accepts_of(model):
    return lambda rows: model.predict(rows) == 1


@pytest.mark.parametrize("seed", range(2))
def test_linear_model(seed):
    X, y, rows = case(seed)
    model = linear().fit(X, y)

    def score_of(records):
        return model.decision_function(pd.DataFrame(records).astype(X.dtypes))

    response = gp.best_response(model, rows, threat_of(PRICES))
    assert_valid(response, accepts_of(model), rows, PRICES)
    expected = cheapest_prices(score_of, rows.to_dict("records"), PRICES, GAIN)
    assert_allclose(response.price, expected, atol=1e-5)
    assert response.exact.all()
    assert response.moved.any()


@pytest.mark.parametrize("kind", ["scorecard", "trees", "rules"])
def test_models_with_steps(kind):
    X, y, rows = case(2)
    bins = KBinsDiscretizer(4, strategy="uniform")
    model = (linear(bins) if kind == "scorecard" else make("lightgbm")).fit(X, y)
    if kind == "rules":
        model = gp.Rules(model, reject=["debt > 2 and years < 3"], favorable=1)
    response = gp.best_response(model, rows, threat_of(PRICES))
    assert_valid(response, accepts_of(model), rows, PRICES)
    cuts = {"net income": np.arange(12) / 2}
    assert_allclose(
        response.price, enumerated_prices(accepts_of(model), rows, PRICES, cuts), atol=1e-4
    )
    assert response.exact.all()
    assert response.moved.any()


def test_probing_keeps_each_rows_rules():
    X, y, rows = case(0)
    model = linear().fit(X, y)
    response = gp.best_response(Probabilities(model), rows, threat_of(PRICES))
    assert_valid(response, accepts_of(model), rows, PRICES)
    assert_array_equal(response.moved, gp.best_response(model, rows, threat_of(PRICES)).moved)


@pytest.mark.parametrize(
    "own", [{}, {"total": {"up": "1 + c", "max": "total + 1 + c", "integer": True}}]
)
def test_followers_equal_a_search_for_each_segment(own):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers([3, 3, 2], size=(60, 3)), columns=list("abc")).astype(float)
    X["total"] = X["a"] + X["b"]
    model = LogisticRegression().fit(X, X["total"] + rng.normal(size=60) > 3)
    prices = {
        "a": {"up": "0.7 + c", "max": "a + 1", "integer": True},
        "b": {"up": 1.5, "fee": "0.4 * c", "integer": True},
        **own,
    }

    def respond(rows, prices):
        cost = gp.FeatureCost(prices)
        threat = gp.Threat(cost, favorable=True, gain=3, derived={"total": "a + b"})
        return gp.best_response(model, rows, threat)

    rows = X.drop_duplicates()[:6]
    response = respond(rows, prices)
    expected = [
        respond(rows[i : i + 1], written_out(prices, row)).price[0]
        for i, row in enumerate(rows.to_dict("records"))
    ]
    assert_allclose(response.price, expected, atol=1e-3)
    assert response.exact.all()
    assert response.moved.any()


@pytest.mark.parametrize(("limit", "steps"), [(None, 300), (5000, 5000)])
def test_a_network_gets_few_steps_in_each_box_of_followers(monkeypatch, limit, steps):
    X, y = people(0, rows=100)
    X["total"] = X["debt"] + X["years"]
    model = MLPClassifier(3, solver="lbfgs", tol=0.1, random_state=0).fit(X, y)
    cost = gp.FeatureCost({"debt": {"down": "1 + age", "min": "debt - 1", "integer": True}})
    threat = gp.Threat(cost, favorable=1, gain=3, derived={"total": "debt + years"})
    search = Mock(wraps=relaxation.exact_attacks)
    monkeypatch.setattr(relaxation, "exact_attacks", search)
    response = gp.best_response(model, X, threat, search_limit=limit)
    lowered = X.assign(debt=X["debt"] - 1, total=X["total"] - 1)
    gets_in = (model.predict(lowered) > model.predict(X)) & (X["age"] < 2)
    assert_array_equal(response.moved, gets_in)
    assert gets_in.any()
    assert {call.args[4] for call in search.call_args_list} == {steps}


@pytest.mark.parametrize("width", [1, 4, 12, 40])
def test_slides_behind_fees_equal_integer_programs(width):
    rng = np.random.default_rng(width)
    X = pd.DataFrame(rng.uniform(0.1, 1, (8, width))).add_prefix("x")
    w = rng.uniform(0.5, 1.5, width) * rng.choice([1, 1, -1], width)
    prices = {
        name: {
            "up": f"{rng.choice([0, 1, 2])} * x0",
            "down": rng.uniform(0.5, 2),
            "min": f"{name} / 2",
            "max": f"2 * {name}",
            "fee": rng.choice([0, 0.2, 0.5, 0.9]),
            "integer": name == "x3",
        }
        for name in X
    }
    model = linear_model(w, -X.mean() @ w - 0.12 * np.abs(w).sum())
    model.feature_names_in_, gain = X.columns.to_numpy(object), 1 + width / 4

    def score_of(records):
        return model.decision_function(pd.DataFrame(records))

    response = gp.best_response(model, X, threat_of(prices, gain=gain))
    expected = cheapest_prices(score_of, X.to_dict("records"), prices, gain)
    assert_allclose(response.price, expected, atol=1e-5)
    assert response.exact.all()
    assert response.moved.any()

    # The highest rise is the one whose cheapest price is the whole budget.
    table, rows, endless = Table.of(X), np.arange(len(X)), np.full(len(X), np.inf)
    bound = threat_of(prices).bind(table, table.names).prices
    actions = ActionSet(table, bound, {}, rows, stated_bounds(bound, table))
    solve = actions.solver(np.column_stack([w, 0 * w]).ravel(), 1e-9, 10**6)
    budgets = np.full(len(X), gain / 2)
    after, rises, _, proven = solve(rows, budgets, endless, endless)
    moved = pd.DataFrame(after.T, columns=X.columns)
    pairs = zip(X.to_dict("records"), moved.to_dict("records"), strict=True)
    assert all(row_price(old, new, prices) <= gain / 2 for old, new in pairs)
    assert_allclose((moved - X) @ w, rises, atol=1e-9)
    assert np.isinf(solve(rows, budgets, rises + 1e-6, rises + 1e-6)[2]).all()
    assert proven.all()


@pytest.mark.parametrize(
    "learner", [gp.StrategicLogisticRegression, gp.StrategicBoostingClassifier]
)
def test_learners_train_for_each_rows_reach(learner):
    """At most 1 above one's own value is the reach that a gain of 1 gives at a price of 1."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(50, 2)), columns=["a", "b"])
    y = (X["a"] + X["b"] + rng.normal(size=50) > 0).astype(int)
    by_row = learner(threat_of({"a": {"up": "0 * b", "max": "a + 0.5"}}, gain=1)).fit(X, y)
    shared = learner(threat_of({"a": {"up": 2}}, gain=1)).fit(X, y)
    assert_allclose(by_row.decision_function(X), shared.decision_function(X), atol=1e-3)


@pytest.mark.parametrize("up", [-0.0, "0 * (age - 9)"])
def test_a_price_of_negative_zero_is_free(up):
    X, y = people(0)
    model = make("tree").fit(X, y)
    prices = [{"debt": {"up": each, "down": each}} for each in (up, 0)]
    found, free = (gp.best_response(model, X[:30], threat_of(each)) for each in prices)
    assert_array_equal(found.price, free.price)
    assert found.moved.any()


def test_no_weight_rewards_a_move_that_is_free_for_some():
    X, y = people(0)
    free = threat_of({"net income": {"up": "where(age > 3, 0, 50)"}})
    dear = threat_of({"net income": {"up": "where(age > 9, 0, 50)"}})
    weights = [gp.StrategicLogisticRegression(each).fit(X, y).coef_[0, 0] for each in (free, dear)]
    assert weights[0] <= 0 < weights[1]


@pytest.mark.parametrize(
    ("price", "message"),
    [
        ({"up": "2 * agee"}, r"'agee'.*the 'up' of column 'a' reads.*Did you mean 'age'"),
        ({"up": "lookup(age)"}, "The 'up' of column 'a' cannot be a lookup"),
        ({"up": "2 *"}, r"In the 'up' of column 'a': '2 \*' is no formula"),
        ({"up": "where(age > 1, 'high', 1)"}, "gives text, .* in row 3"),
        ({"up": 1, "fee": "1 - age"}, "fee = '1 - age' is negative in row 3"),
        ({"up": "1 / abs(age - 1)"}, "has no value in row 2"),
        ({"up": 1, "min": "age", "max": 1.5}, "'min' is above 'max' in row 3"),
        ({"up": 1, "max": "2 * a", "missing": 0}, r"max = '2 \* a' has no value in row 4"),
        ({"up": 1, "min": "age", "missing": 0}, "'missing' .* between 'min' and 'max' in row 4"),
        ({"add_word": 1, "fee": "age"}, "with prices of words, 'fee' must be a number"),
    ],
)
def test_mistakes(price, message):
    X = pd.DataFrame({"a": [1, 2, 3, np.nan], "age": [0, 1, 2, 3]})
    with pytest.raises(gp.InputError, match=message):
        gp.StrategicLogisticRegression(threat_of({"a": price})).fit(X, [0, 1, 0, 1])


def test_a_report_spells_out_formulas():
    assert described({"up": "1 + age", "max": "2 * x", "fee": "age"}) == (
        "up at 1 + age a unit; at most 2 * x; a fee of age for any change"
    )
