"""What saves time on large inputs gives the answers of the long way."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression

import gameproof as gp
from gameproof.data.table import Table
from gameproof.evaluation import details
from gameproof.models.model import Model
from gameproof.search.actions import ActionSet
from gameproof.threat.costs.column import ColumnPrice

SHOPS = [f"s{code}" for code in range(150)]


def shops(seed, rows=1500):
    """Labels that depend on two numbers and on a category with many values, and its prices."""
    rng = np.random.default_rng(seed)
    codes = rng.integers(len(SHOPS), size=rows)
    X = pd.DataFrame(rng.normal(size=(rows, 2)).round(1), columns=["a", "b"])
    merits = rng.normal(size=len(SHOPS))
    y = (X["a"] + X["b"] + merits[codes] + rng.normal(size=rows) > 1).astype(int)
    prices = (3 + merits + rng.random(len(SHOPS))).clip(0).round(2).tolist()
    return (
        X.assign(shop=pd.Categorical.from_codes(codes, SHOPS)),
        y,
        dict(zip(SHOPS, prices, strict=True)),
    )


def trees():
    return LGBMClassifier(n_estimators=15, min_data_per_group=3, cat_smooth=1, n_jobs=1, verbose=-1)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("ours", [False, True])
def test_trees_find_the_cheapest_of_many_categories(seed, ours):
    X, y, switch = shops(seed)
    prices = {"shop": {"switch": switch}, "a": {"up": 3, "integer": True}}
    X["a"] = X["a"].round()
    threat = gp.Threat(gp.FeatureCost(prices), favorable=1, gain=4.505)
    model = (gp.StrategicBoostingClassifier(threat, 5) if ours else trees()).fit(X, y)
    rows, cheapest = X[:200], np.full(200, np.inf)
    for steps in (0, 1):
        tried = rows.loc[rows.index.repeat(len(SHOPS))]
        claimed = pd.Categorical(SHOPS * len(rows), SHOPS)
        paid = 3 * steps + np.tile(list(switch.values()), len(rows)) * (
            claimed != tried["shop"].array
        )
        works = model.predict(tried.assign(shop=claimed, a=tried["a"] + steps)) == 1
        paid = np.where(works & (paid < threat.gain), paid, np.inf)
        cheapest = np.minimum(cheapest, paid.reshape(len(rows), -1).min(axis=1))
    response = gp.best_response(model, rows, threat)
    assert response.exact.all()
    assert response.moved.any()
    assert response.price == pytest.approx(cheapest)


@pytest.mark.parametrize("linear", [False, True])
def test_a_report_that_remembers_equals_one_that_does_not(monkeypatch, linear):
    X, y, switch = shops(0, rows=400)
    prices = {"shop": {"switch": switch}, "a": {"up": 3}}
    threat = gp.Threat(gp.FeatureCost(prices), favorable=1, gain=3)
    model = (gp.StrategicLogisticRegression(threat) if linear else trees()).fit(X, y)
    result = gp.audit(model, X, y, threat)
    remembered = details.details_of(result).to_dict()
    monkeypatch.setattr(Model, "remember", lambda self, question, answer: answer())
    assert details.details_of(result).to_dict() == remembered


def test_rows_that_share_a_plan_get_the_one_they_would_alone():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(0, 9, (300, 3)), rng.uniform(0, 9, 300)])
    rules = [{"up": price, "max": 8, "integer": True} for price in (0.7, 0.9, 1.3)]
    prices = dict(enumerate(map(ColumnPrice.model_validate, [*rules, {"up": 1.1, "max": 8}])))
    rows, gains = np.arange(len(X)), rng.choice([2.0, 3.0], len(X))
    solve = ActionSet(Table.of(X), prices, {}, rows).solver(
        np.array([1, 0, 1.3, 0, 1.9, 0, 1, 0]), 0, 999
    )
    endless = np.full(len(X), np.inf)
    after, rises, _, _ = solve(rows, gains, endless, endless)
    for row in rows:
        alone = solve(rows[[row]], gains[[row]], endless[:1], endless[:1])
        assert after[:, row] == pytest.approx(alone[0][:, 0])
        assert rises[row] == pytest.approx(alone[1][0])


def test_text_keys_find_numeric_categories():
    price = ColumnPrice.model_validate({"switch": {"2": 1.0, "x": 2.0, "4.0": 3.0, 7: 4.0}})
    assert price.offers("shop", [4, "x", "7", 2.0]) == {3: 1.0, 1: 2.0, 0: 3.0, 2: 4.0}


def test_prices_that_are_edited_in_place_are_checked_again():
    cost = gp.FeatureCost({"a": {"up": 1}})
    cost.prices["a"]["up"] = True
    with pytest.raises(gp.InputError, match="'up'"):
        cost.check()


def test_screening_a_wide_table_keeps_its_influential_columns():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 120))
    y = (X[:, [0, 70, 119]].sum(axis=1) > 0).astype(int)
    threat = gp.Threat(gp.FeatureCost({0: {"up": 1}}), favorable=1, gain=1)
    result = gp.audit(LogisticRegression().fit(X, y), X, y, threat)
    assert set(result.details.unfrozen["column"][:2]) == {70, 119}
