"""Trees behind steps that fold a number or have a limited domain, against enumeration."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import preprocessing as prep
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import gameproof as gp
from gameproof.data.table import Table
from gameproof.models.model import Model
from gameproof.search.exact import exact_attacks
from gameproof.search.row_rules import RowRules
from tests.support.trees import (
    GAIN,
    NUMBERS,
    applicants,
    assert_cheapest,
    make,
    people,
    random_prices,
    threat_of,
)


def behind(steps, classifier="lightgbm", columns=NUMBERS):
    bent = make_column_transformer((make_pipeline(*steps), columns), remainder="passthrough")
    return make_pipeline(bent, make(classifier))


def one_hot_bins():
    return [SimpleImputer(), prep.KBinsDiscretizer(4, encode="onehot-dense", strategy="uniform")]


def distance_from_the_middle():
    return [prep.MinMaxScaler((-1, 1)), prep.FunctionTransformer(np.abs)]


@pytest.mark.parametrize(("name", "seed"), [("forest", 0), ("lightgbm", 1), ("forest", 2)])
@pytest.mark.parametrize("steps", [one_hot_bins, distance_from_the_middle])
def test_folded_numbers(steps, name, seed):
    X, y = people(seed, empty=seed > 0)
    prices = random_prices(seed, empty=seed > 0)
    prices["debt"]["fee"] = 0.15 * seed
    model = behind(steps(), name).fit(X, y)
    assert_cheapest(model, applicants(X, seed, 20), prices, favorable=seed % 2)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_within_rounding_of_a_bins_edge(dtype):
    X, y = people(2)
    model = behind(one_hot_bins()).fit(((X + 1) / 10).astype(dtype), y)
    rows = ((applicants(X, 2, 40) + 1) / 10).astype(dtype)
    rows += np.spacing(rows) * np.random.default_rng(0).integers(-1, 2, rows.shape).astype(dtype)
    prices = {"net income": {"up": 11.0}, "debt": {"down": 13.0}}
    assert_cheapest(model, rows, prices, cuts=dict.fromkeys(prices, np.arange(6) / 10), atol=1e-3)


def wavy(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(1, 9, (600, 2)), columns=["a", "b"])
    return X, (np.sin(2 * X.a) + X.b / 4 + rng.normal(0, 0.3, len(X)) > 1.7).astype(int)


@pytest.mark.filterwarnings("ignore:(invalid value|divide by zero) encountered in log")
@pytest.mark.parametrize(
    ("step", "least"),
    [
        (prep.SplineTransformer(n_knots=7, extrapolation="continue"), -9),
        (prep.PowerTransformer("box-cox"), 0.5),
        (prep.FunctionTransformer(np.log), -9),  # below 0, the trees see an empty cell
    ],
    ids=["splines", "box-cox", "log"],
)
def test_curves_against_a_fine_grid(step, least):
    X, y = wavy(0)
    model = behind([step], columns=["a"]).set_params(lgbmclassifier__n_estimators=40).fit(X, y)
    prices = {"a": {"up": 2.1, "down": 1.3, "min": least}}
    rows, shifts = X[:60], np.arange(-1900, 1200) / 1000
    tries = rows.loc[rows.index.repeat(len(shifts))].reset_index(drop=True)
    tries["a"] = np.maximum(tries["a"] + np.tile(shifts, len(rows)), least)
    paid = np.where(shifts > 0, 2.1 * shifts, -1.3 * shifts)
    works = model.predict(tries).reshape(len(rows), -1) & (paid < GAIN)
    response = gp.best_response(model, rows, threat_of(prices))
    assert response.exact.all()
    assert response.moved.any()
    assert_allclose(response.price, np.where(works, paid, np.inf).min(axis=1), atol=3e-3)


def test_a_value_beyond_a_steps_domain_is_refused_only_if_a_row_can_reach_it():
    X, y = wavy(1)
    model = behind([prep.PowerTransformer("box-cox")], columns=["a"]).fit(X, y)
    assert gp.audit(model, X, y, threat_of({"a": {"down": 3}})).unproven == 0
    with pytest.raises(gp.InputError, match="cannot score a value that the threat allows in 'a'"):
        gp.audit(model, X, y, threat_of({"a": {"down": 0.3}}))


def test_whole_numbers_in_hundreds_of_cells_with_rules_by_row():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": np.arange(-300, 301)})
    y = (rng.random(301) < 0.2)[X["a"].abs()].astype(int)
    fold = prep.FunctionTransformer(np.square)
    estimator = make_pipeline(fold, DecisionTreeClassifier()).fit(X, y)
    threat, table = threat_of({"a": {"up": 0.31, "down": 0.23, "integer": True}}), Table.of(X)
    model, cost, a = Model(estimator, table, threat), threat.bind(table, table.names), X["a"].values
    for narrowness in (9, 0.1):  # the second search goes beyond the first one's span
        rules = RowRules(low=a - rng.integers(30, size=len(a)), price_factor=narrowness + (a % 3))
        found = exact_attacks(model, table, cost, np.full(len(a), GAIN), None, True, {"a": rules})
        goals = np.arange(-500, 501)
        shifts = goals - a[:, None]
        paid = np.where(shifts > 0, 0.31, -0.23) * shifts * rules.price_factor[:, None]
        works = estimator.predict(pd.DataFrame({"a": goals})) & (goals >= rules.low[:, None])
        assert found.exact.all()
        assert_allclose(found.price, np.where(works & (paid < GAIN), paid, np.inf).min(axis=1))
