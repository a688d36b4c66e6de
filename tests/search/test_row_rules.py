"""Prices that differ by row, against one search per threat with those prices written out."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import gameproof as gp
from gameproof.data.table import Table
from gameproof.models.model import Model
from gameproof.search.actions import ActionSet
from gameproof.search.exact import exact_attacks
from gameproof.search.row_rules import RowRules
from gameproof.threat.costs.column import ColumnPrice

PRICES = {
    "income": {"up": 1.1, "max": 5.0, "missing": 1.0, "blank": 0.9},
    "debt": {"down": 1.7, "min": 0.0, "fee": 0.3},
    "savings": {"up": 2.3, "max": 6.0},
    "years": {"up": 0.5, "integer": True, "max": 6.0},
    "job": {"switch": {"b": 0.75, "c": 1.5}, "fee": 0.125},
}


def scaled(rule, factor):
    def times(price):
        return {k: p * factor for k, p in price.items()} if type(price) is dict else price * factor

    keys = ("up", "down", "blank", "switch", "add_word", "drop_word", "fee")
    return {key: times(value) if key in keys else value for key, value in rule.items()}


@pytest.mark.parametrize("kind", ["linear", "text", "trees"])
def test_price_factors_equal_separate_threats(kind):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(5, size=(200, 4)).astype(float), columns=list(PRICES)[:4])
    jobs, words = rng.integers(4, size=200), rng.integers(3, size=200)
    y = X @ [1, -1, 1, 0.4] + jobs + words + rng.normal(size=200) > 5.5
    X["job"] = np.array(list("abcd"))[jobs]
    X["note"] = np.array(["late again", "paid late", "paid early"])[words]
    X.loc[::7, "income"] = np.nan
    steps = [(SimpleImputer(add_indicator=True), list(X)[:4]), (OneHotEncoder(), ["job"])]
    prices = dict(PRICES)
    if kind == "text":
        steps.append((TfidfVectorizer(binary=True, use_idf=False), "note"))
        prices["note"] = {"add_word": 0.4, "drop_word": 0.3, "fee": 0.2}
    last = RandomForestClassifier(5, max_depth=5) if kind == "trees" else LogisticRegression()
    model = make_pipeline(make_column_transformer(*steps), last).fit(X, y)

    def threat(prices):
        return gp.Threat(gp.FeatureCost(prices), favorable=True, gain=2.9)

    factors = rng.choice([0, 0.3, 0.5, 1, 4, np.inf], (8, len(prices)))
    expected = []
    for own in factors:
        pairs = zip(prices.items(), own, strict=True)
        written = {name: scaled(rule, factor) for (name, rule), factor in pairs if factor < np.inf}
        expected.append(gp.best_response(model, X, threat(written)).price)
    table = Table.of(pd.concat([X] * len(factors), ignore_index=True))
    by_row = {
        name: RowRules(price_factor=own.repeat(len(X)))
        for name, own in zip(prices, factors.T, strict=True)
    }
    asked = Model(model, table, threat(prices), None)
    cost, limits = threat(prices).bind(table, asked.features), np.full(len(table), 2.9)
    found = exact_attacks(asked, table, cost, limits, None, True, by_row)
    assert found.exact.all()
    assert_allclose(found.price, np.concatenate(expected), atol=1e-5)


def test_equal_rows_at_different_prices_do_not_share_a_plan():
    prices = {0: ColumnPrice(up=1.0, max=1.0), 1: ColumnPrice(up=1.0)}
    rows, unlimited = np.arange(2), np.full(2, np.inf)
    by_row = {0: RowRules(price_factor=np.array([1, 0.5]))}
    actions = ActionSet(Table.of(np.zeros((2, 2))), prices, {}, rows, by_row)
    solve = actions.solver(np.array([3.0, 0, 1, 0]), 1e-9, 100)
    assert_allclose(solve(rows, np.full(2, 2.0), unlimited, unlimited)[1], [4, 4.5])
