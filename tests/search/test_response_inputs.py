"""Inputs and pipelines that could hide an attack."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler

import gameproof as gp

rng = np.random.default_rng(1)
y = rng.integers(2, size=400)
X = pd.DataFrame(
    {
        "age": rng.normal(size=400) + y,
        "verified": rng.random(400) < 0.1 + 0.8 * y,
        "plan": np.where(rng.random(400) < 0.1 + 0.8 * y, "gold", "none"),
    }
)
NUMBERS = X[["age", "verified"]]


def threat(prices, **options):
    return gp.Threat(gp.FeatureCost(prices), favorable=1, gain=2, **options)


def prices_paid(model, rows, prices):
    response = gp.best_response(model, rows, threat(prices))
    assert response.exact.all()
    assert response.moved.any()
    assert (model.predict(response.X)[response.moved] == 1).all()
    return response.price


@pytest.mark.parametrize(("dtype", "switch"), [(bool, 1), (bool, {"true": 1}), (int, {"1": 1})])
def test_claim_that_no_audited_row_holds(dtype, switch):
    rows = NUMBERS.astype({"verified": dtype})
    model = LogisticRegression().fit(rows, y)
    rows = rows[~X.verified]
    expected = prices_paid(model, rows, {"verified": {"up": 1, "max": 1, "integer": True}})
    assert (prices_paid(model, rows, {"verified": {"switch": switch}}) == expected).all()


def test_one_price_needs_a_list_of_categories():
    hidden = make_union(SimpleImputer(strategy="most_frequent"))
    for rows, steps in (X[["verified"]] * 1, []), (X[["plan"]], [hidden, OneHotEncoder()]):
        model = make_pipeline(*steps, LogisticRegression()).fit(rows, y)
        with pytest.raises(gp.InputError, match="does not list the categories"):
            gp.best_response(model, rows, threat({rows.columns[0]: {"switch": 1}}))


def test_made_up_category_is_tried():
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    model = make_pipeline(
        make_column_transformer((encoder, ["plan"]), remainder="passthrough"), LogisticRegression()
    )
    rows = X.assign(age=X.age - 3)
    response = gp.best_response(model.fit(X, y), rows, threat({"plan": {"switch": 1}}))
    assert ((response.price < 2) == model.predict(rows.assign(plan="anything"))).all()


@pytest.mark.parametrize(("dtype", "wild"), [("float32", 1e9), ("float64", 3e38)])
def test_wild_first_row_hides_nothing(dtype, wild):
    rows = NUMBERS.astype(dtype)
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(rows, y)
    prices = {"verified": {"switch": {1: 1}}, "age": {"up": 4}}
    expected = prices_paid(model, rows, prices)
    rows.loc[0, "age"] = wild
    np.testing.assert_allclose(prices_paid(model, rows, prices)[1:], expected[1:], atol=1e-4)


@pytest.mark.parametrize("form", ["object", "polars", "arrow", "sparse"])
def test_column_storage_makes_no_difference(form):
    prices = {"verified": {"up": 0.5, "missing": "stays"}, "plan": {"switch": 1}}
    plain = X.assign(
        verified=X.verified.astype("boolean").mask((X.index == 3) & (form != "sparse"))
    )
    rows = {
        "object": lambda: plain.astype(object),
        "polars": lambda: pl.from_pandas(plain),
        "arrow": lambda: plain.convert_dtypes(dtype_backend="pyarrow"),
        "sparse": lambda: X.astype({"verified": "Sparse[bool]"}),
    }[form]()
    fit = gp.StrategicLogisticRegression(threat(prices).set_params(gain=0)).fit
    expected = prices_paid(fit(plain, y), plain, prices)
    np.testing.assert_allclose(prices_paid(fit(rows, y), rows, prices), expected)


def test_own_predict_with_another_boundary_is_only_probed():
    class Lenient(LogisticRegression):
        def predict(self, X):
            return (self.predict_proba(X)[:, 1] > 0.2).astype(int)

    rows = 20.0 * y[:, None]
    assert not gp.audit(Lenient().fit(rows, y), rows, y, threat({0: {"up": 1}})).exact_search


def test_steps_that_work_in_place_leave_the_input_alone():
    rows = NUMBERS.to_numpy(float, copy=True)
    model = make_pipeline(StandardScaler(copy=False), LogisticRegression()).fit(rows.copy(), y)
    gp.audit(model, rows, y, threat({0: {"up": 1}}))
    np.testing.assert_array_equal(rows, NUMBERS.to_numpy(float))


def test_union_may_bend_an_unchangeable_column():
    bent = make_column_transformer((FunctionTransformer(np.abs), ["age"]))
    kept = make_column_transformer(("passthrough", ["verified"]))
    model = make_pipeline(make_union(bent, kept), StandardScaler(), LogisticRegression()).fit(X, y)
    price = prices_paid(model, X, {"verified": {"up": 1}})
    assert ((price < 2) == model.predict(X.assign(verified=True))).all()


def test_price_on_a_column_that_the_model_does_not_read_is_named():
    model = LogisticRegression().fit(NUMBERS, y)
    notes = gp.audit(model, X, y, threat({"plan": {"switch": 1}})).notes
    assert "prices 'plan', which the model does not read" in notes[0]


@pytest.mark.parametrize(
    ("prices", "label", "message"),
    [
        ({"age": {"up": 1}}, "Truth", "Did you mean 'truth'"),
        ({"truth": {"up": 1}}, "truth", "is the label"),
        ({1: {"up": 1}}, "truth", "Name the column"),
    ],
)
def test_label_column_cannot_slip_in(prices, label, message):
    with pytest.raises(gp.InputError, match=message):
        gp.StrategicLogisticRegression(threat(prices, label=label)).fit(X.assign(truth=y), y)
