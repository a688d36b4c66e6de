"""Rules before a model, against enumeration."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import gameproof as gp
from tests.support.opaque import Decisions
from tests.support.oracles import linear_model
from tests.support.trees import (
    NUMBERS,
    applicants,
    assert_valid,
    enumerated_prices,
    make,
    people,
    random_prices,
    threat_of,
)

# Each as gameproof's formula and as a function of the frame.
RULES = [
    ("`net income` >= 3.5", lambda X: X["net income"] >= 3.5),
    ("debt > 2.5 and years < 2", lambda X: (X.debt > 2.5) & (X.years < 2)),
    (
        "job in ['nurse', 'clerk'] and debt <= 1",
        lambda X: X.job.isin(["nurse", "clerk"]) & (X.debt <= 1),
    ),
    ("age < 1 or years == 3", lambda X: (X.age < 1) | (X.years == 3)),
    (
        "not (debt == debt) and job != 'pilot'",
        lambda X: X.debt.isna() & X.job.notna() & (X.job != "pilot"),
    ),
    ("2 * years - age > 5", lambda X: 2 * X.years - X.age > 5),
    ("1 < net income < 2", lambda X: (X["net income"] > 1) & (X["net income"] < 2)),
]


def holding(rules, X):
    return np.any([np.zeros(len(X), bool), *(test(X) for _, test in rules)], axis=0)


@pytest.mark.parametrize("seed", range(8))
def test_prices_equal_enumeration(seed):
    X, y = people(seed, jobs=True, empty=True)
    prices, favorable = random_prices(seed, jobs=True, empty=True), seed % 2
    prices["debt"]["fee"] = 0.3 * (seed % 3)
    order = np.random.default_rng(seed).permutation(len(RULES))
    accept, reject = [RULES[k] for k in order[: seed % 3]], [RULES[k] for k in order[3:6]]
    read = list(X)[seed % 4 :]  # the rules read columns that the model does not
    model = make("lightgbm", seed)
    model = (CalibratedClassifierCV(model, cv=2) if seed == 4 else model).fit(X[read], y)
    rules = gp.Rules(model, [text for text, _ in accept], [text for text, _ in reject], favorable)
    X = applicants(X, seed, 30)

    def accepts(rows):
        by_model = model.predict(rows[read]) == favorable
        return ~holding(reject, rows) & (holding(accept, rows) | by_model)

    assert_array_equal(rules.predict(X) == favorable, accepts(X))
    assert_array_equal(rules.predict_proba(X)[:, favorable] > 0.5, accepts(X))
    response = gp.best_response(rules, X, threat_of(prices, favorable))
    assert_valid(response, accepts, X, prices)
    assert_allclose(response.price, enumerated_prices(accepts, X, prices, {}), atol=1e-4)
    assert response.exact.all()
    assert response.moved.any()


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("sign", "gets_in"), [(">=", True), (">", False)])
def test_a_rule_at_the_very_bound(sign, gets_in, dtype):
    X = pd.DataFrame({"a": [1.0], "b": [0.0]}, dtype=dtype)
    rules = gp.Rules(linear_model([0, 0], -1), accept=[f"a {sign} 2"])
    with pytest.warns(UserWarning, match="feature names"):
        response = gp.best_response(rules, X, threat_of({"a": {"up": 1, "max": 2}}))
    assert response.price.tolist() == [1 if gets_in else np.inf]
    assert response.exact.all()


def loans(rows=300):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"income": rng.uniform(1, 10, rows), "debt": rng.uniform(1, 10, rows)})
    return X, (X.income + rng.normal(size=rows) > 5).to_numpy(int)


LOAN_PRICES = {"income": {"up": 1}, "debt": {"down": 0.8, "min": 0}}


@pytest.mark.parametrize("is_derived", [False, True])
def test_a_rule_on_two_changeable_columns(is_derived):
    X, y = loans()
    model = LogisticRegression().fit(X[["income"]], y)
    threat = threat_of(LOAN_PRICES)
    if is_derived:
        X, threat = (
            X.eval("ratio = debt / income"),
            threat.set_params(derived={"ratio": "debt / income"}),
        )
    rules = gp.Rules(model, reject=["ratio > 0.5" if is_derived else "debt / income > 0.5"])
    # Raise the income as far as the model needs, and then lower the debt, which is the cheaper.
    income = np.maximum(X.income, -model.intercept_[0] / model.coef_[0, 0])
    price = income - X.income + 0.8 * np.maximum(X.debt - income / 2, 0)
    result = gp.audit(rules, X, y, threat)
    assert result.unproven <= 0.01
    assert_array_equal(
        result.per_row.gets_in[result.per_row.proven], (price < threat.gain)[result.per_row.proven]
    )
    response = gp.best_response(rules, X[:40], threat)
    assert_allclose(response.price, np.where(price < threat.gain, price, np.inf)[:40], rtol=0.02)
    assert_allclose(
        response.price[response.exact],
        np.where(price < threat.gain, price, np.inf)[:40][response.exact],
        atol=1e-5,
    )


def test_one_price_buys_a_category_that_only_a_rule_names():
    X = pd.DataFrame({"income": [1.0, 9.0], "tier": ["basic", "banned"]})
    model = LogisticRegression().fit(X[["income"]], [0, 1])
    threat = threat_of({"tier": {"switch": 1}})
    response = gp.best_response(gp.Rules(model, accept=["tier == 'vip'"]), X, threat)
    assert response.X.tier.tolist() == ["vip", "banned"]
    response = gp.best_response(gp.Rules(model, reject=["tier in ['basic', 'banned']"]), X, threat)
    assert response.price.tolist() == [np.inf, 1]
    assert response.exact.all()


@pytest.mark.parametrize("formula", ["city == 'Rome'", "city == home"])
@pytest.mark.parametrize("reader", ["rule", "follower"])
def test_one_price_buys_what_a_formula_compares_with(reader, formula):
    X = pd.DataFrame({"city": ["Oslo", "Bern"], "home": "Rome", "same": 0})
    threat = threat_of({"city": {"switch": 1}})
    if reader == "rule":
        model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression())
        model = gp.Rules(model.fit(X.loc[[0, 0, 0, 1, 1, 1], ["city"]], [0, 0, 1] * 2), [formula])
    else:
        model = LogisticRegression().fit(pd.DataFrame({"same": [0, 1]}), [0, 1])
        threat.set_params(derived={"same": formula})
    response = gp.best_response(model, X, threat)
    assert response.X.city.tolist() == ["Rome", "Rome"]
    assert response.exact.all()


def test_a_rule_that_keeps_empty_cells_from_the_model():
    X, y = loans(40)
    rules = gp.Rules(LogisticRegression().fit(X, y), reject=["not (income == income)"])
    X.loc[0, "income"] = np.nan
    response = gp.best_response(rules, X[:1], threat_of({"income": {"up": 1, "missing": 9}}))
    assert response.X.income[0] >= 9


@pytest.mark.parametrize("checks", [[], [gp.Check("payslip", ["income"])]])
def test_rules_before_a_policy(checks):
    X, y = loans(600)
    threat = threat_of(LOAN_PRICES)
    policy = gp.Policy(threat, "logistic", 0.2, checks, 0.5 if checks else None).fit(X, y)
    plain = gp.audit(policy, X, y, threat).per_row
    ruled = gp.audit(gp.Rules(policy, accept=["debt < 1"]), X, y, threat).per_row
    assert ruled.proven.all()
    assert_array_equal(ruled.gets_in, plain.gets_in | (0.8 * (X.debt - 1) < threat.gain))
    assert (ruled.gets_in != plain.gets_in).any()


@pytest.mark.parametrize("forge", [None, 0.5])
def test_a_rejecting_rule_closes_the_ways_through_a_check(forge):
    X, y = loans(600)
    threat, check = threat_of(LOAN_PRICES), gp.Check("payslip", ["income"], forge=forge)
    policy = gp.Policy(threat, "logistic", 0.2, [check], 0.5).fit(X, y)
    plain = gp.audit(policy, X, y, threat).per_row
    X["age"] = np.resize([17, 30], len(X))
    ruled = gp.audit(gp.Rules(policy, reject=["age < 18"]), X, y, threat).per_row
    assert ruled.proven.all()
    assert_array_equal(ruled.gets_in, plain.gets_in & (X.age >= 18))


def test_a_limit_on_rejections_moves_only_the_model():
    X, y = loans()
    model, threat = LogisticRegression().fit(X, y), threat_of(LOAN_PRICES)
    rules = gp.Rules(model, accept=["debt < 1.5"], reject=["debt > 9.5"])
    result = gp.audit(rules, X, y, threat, max_rejected=0.2)
    assert 0.19 < result.deserving_rejected["nobody"] <= 0.2
    assert_array_equal(result.per_row.accepted[X.debt > 9.5], False)
    assert_array_equal(result.per_row.accepted[X.debt < 1.5], True)
    assert "Rules decide before the model" in " ".join(result.notes)
    curve = result.details.thresholds
    assert_allclose(curve.cheaters_stopped, curve.stopped_at_most)
    assert "debt" in result.to_html()
    with pytest.raises(gp.InputError, match="rules alone reject more"):
        gp.audit(rules, X, y, threat, max_rejected=0.01)


def test_a_predict_of_its_own_points_to_rules():
    class Guarded(LogisticRegression):
        def predict(self, X):
            return super().predict(X) * (X.debt < 9).to_numpy()

    class Stricter(gp.Rules):
        def predict(self, X):
            return super().predict(X) * (X.debt < 9).to_numpy()

    X, y = loans(60)
    plain = LogisticRegression().fit(X, y)
    for model in (Guarded().fit(X, y), Decisions(plain), Stricter(plain, ["debt < 2"], [], 1)):
        result = gp.audit(model, X, y, threat_of(LOAN_PRICES), search_limit=20)
        assert not result.exact_search
        assert "gameproof.Rules" in " ".join(result.notes)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"accept": "age < 1"}, "list of"),
        ({"accept": ["agee < 1"]}, "'agee < 1'.*'age'"),
        ({"accept": ["age <"]}, "is no formula"),
        ({"accept": ["job == 1"]}, "holds text"),
        ({"reject": ["age == '1'"]}, "without quotes"),
        ({"reject": ["lookup(age)"]}, "must be a condition"),
        ({"reject": ["age < 1"], "favorable": 0}, "people want 1"),
    ],
)
def test_bad_rules(rules, message):
    X, y = people(0, jobs=True)
    model = LogisticRegression().fit(X[NUMBERS], y)
    with pytest.raises(gp.InputError, match=message):
        gp.audit(gp.Rules(model, **rules), X, y, threat_of(random_prices(0)))


def test_predict_never_guesses_which_label_accepts():
    X, y = loans()
    with pytest.raises(gp.InputError, match="favorable=0 or 1"):
        gp.Rules(LogisticRegression().fit(X, y), ["debt < 2"]).predict(X)
    own = gp.StrategicLogisticRegression(threat_of(LOAN_PRICES, favorable=0)).fit(X, y)
    assert_array_equal(gp.Rules(own, ["debt < 99"]).predict(X), 0)


def test_a_value_that_gets_past_the_rules_to_a_strict_encoder_is_named():
    X = pd.DataFrame({"job": ["clerk", "nurse"] * 10})
    model = make_pipeline(OneHotEncoder(), LogisticRegression()).fit(X, X.job == "nurse")
    threat = gp.Threat(gp.FeatureCost({"job": {"blank": 1}}), favorable=True, gain=2)
    with pytest.raises(gp.InputError, match="cannot score a value that the threat allows in 'job'"):
        gp.best_response(gp.Rules(model, reject=["job == 'pilot'"]), X, threat)
