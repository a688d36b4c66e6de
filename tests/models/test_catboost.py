"""CatBoost: prices against enumeration with its own `predict`, and its trees at their edges."""

import json
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import gameproof as gp
from gameproof.data.table import Table
from gameproof.models.model import Model
from gameproof.search.exact import exact_attacks, exact_climb
from gameproof.search.row_rules import RowRules
from tests.support.oracles import cell_price
from tests.support.trees import GAIN, JOBS, assert_valid, enumerated_prices, threat_of

catboost = pytest.importorskip("catboost")
QUIET = {"allow_writing_files": False, "thread_count": 1, "verbose": False}
CATEGORIES = ["job", "region", "owner", "bank"]
CUTS = dict.fromkeys(["income", "years"], np.arange(9) / 2)
PRICES = {
    "income": {"up": 1.13, "max": 3.5, "missing": 1, "blank": 1.9},
    "years": {"down": 1.27, "integer": True, "fee": 0.2},
    "job": {"switch": {"clerk": 0.4, "nurse": 1.1, "pilot": 0.9}, "fee": 0.1},
    "region": {"switch": {1: 0.7, 3: 1.2}},
    "owner": {"switch": {True: 0.6}},
}


def people(seed=4, rows=600):
    """Labels that depend on pairs of categories, and on a category together with a number."""
    rng = np.random.default_rng(seed)
    income, years, job, region, owner, bank = rng.integers([5, 5, 5, 4, 2, 3], size=(rows, 6)).T
    is_empty = rng.random(rows) < 0.15
    merit = rng.normal(size=(5, 4))[job, region] + rng.normal(size=(5, 3))[job, bank]
    merit += (
        rng.normal(size=(4, 2, 2))[region, owner, income // 3] + (income - years) / 3 + is_empty
    )
    columns = {"job": np.array(JOBS)[job], "income": np.where(is_empty, np.nan, income)}
    columns |= {"region": region, "years": years, "owner": owner > 0}
    X = pd.DataFrame(columns | {"bank": np.array(["é", "b", "c"])[bank]})
    return X, np.where(merit > np.median(merit), "yes", "no")


@cache
def trained(seed=4, **options):
    # CatBoost combines categories only from 200 iterations on, unless it is told to.
    options = {"iterations": 25, "depth": 4, "max_ctr_complexity": 4, **options}
    model = catboost.CatBoostClassifier(
        cat_features=CATEGORIES, learning_rate=0.4, random_seed=seed, **options, **QUIET
    )
    return model.fit(*people(seed))


def as_model(estimator, X, favorable="yes"):
    table = Table.of(X)
    return Model(estimator, table, threat_of(PRICES, favorable)), table


def assert_cheapest(model, X, prices=PRICES, favorable="yes", claims=None):
    def accepts(rows):
        return model.predict(rows) == favorable

    response = gp.best_response(model, X, threat_of(prices, favorable))
    assert_valid(response, accepts, X, prices | (claims or {}))
    expected = enumerated_prices(accepts, X, prices | (claims or {}), CUTS)
    assert_allclose(response.price, expected, atol=1e-4)
    assert response.exact.all()
    assert response.moved.any()


@pytest.mark.parametrize(
    ("seed", "options"),
    [
        (4, {}),
        (1, {"nan_mode": "Max"}),
        (2, {"grow_policy": "Depthwise"}),
        (3, {"grow_policy": "Lossguide", "max_leaves": 9}),
        (0, {"one_hot_max_size": 4}),
        (5, {"max_ctr_complexity": 1}),
    ],
)
def test_prices_are_those_of_enumeration(seed, options):
    X = people(seed)[0][:25]
    assert_cheapest(trained(seed, **options), X, favorable=["yes", "no"][seed % 2])


@pytest.mark.parametrize("columns", [["job"], ["income"]])
def test_one_changeable_column_beside_fixed_categories(columns):
    X = people()[0][:40].astype({"job": "category", "bank": object})
    assert_cheapest(trained(), X, {name: PRICES[name] for name in columns})


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"nan_mode": "Max", "grow_policy": "Depthwise"},
        {"ctr_leaf_count_limit": 3},
        {"simple_ctr": "Buckets", "combinations_ctr": "BinarizedTargetMeanValue"},
    ],
    ids=str,
)
def test_scores_on_borders_and_for_unknown_categories(options):
    options = {key: (value,) if key.endswith("ctr") else value for key, value in options.items()}
    model, rng = trained(**options), np.random.default_rng(0)
    borders = np.float32([*model.get_borders()[1], np.nan]).astype(float)
    with np.errstate(over="ignore"):
        near = [
            np.nextafter(borders.astype(t), t(end)) for t in (np.float32, float) for end in (-9, 9)
        ]
    X = people(1)[0].assign(income=rng.choice(np.concatenate([borders, *near]), 600))
    X.loc[::7, "job"], X.loc[::5, "region"], X["years"] = (
        "poet",
        -7,
        X["years"].where(X.index % 9 > 0),
    )
    form = as_model(model, X)[0].form.score
    assert_allclose(
        form.forest.scores(form.matrix(X)), model.predict(X, "RawFormulaVal"), atol=1e-12
    )


def test_the_model_of_these_tests_has_every_kind_of_combination(tmp_path):
    trained().save_model(str(path := tmp_path / "model.json"), "json")
    ctrs = json.loads(path.read_text())["features_info"]["ctrs"]
    kinds = [[part["combination_element"] for part in ctr["elements"]] for ctr in ctrs]
    assert {kind for parts in kinds for kind in parts[1:]} == {
        "cat_feature_value",
        "cat_feature_exact_value",
        "float_feature",
    }


def test_scale_bias_and_the_threshold_of_the_model():
    model = trained().copy()
    model.set_scale_and_bias(0.7, [-0.4])
    model.set_probability_threshold(0.8)
    assert_cheapest(model, people()[0][:25])
    assert_cheapest(make_pipeline(model), people()[0][:25], favorable="no")


def test_early_stopping():
    X, y = people()
    model = catboost.CatBoostClassifier(60, 0.9, 4, cat_features=CATEGORIES, **QUIET)
    model.fit(X[:300], y[:300], eval_set=(X[300:], y[300:]))
    assert model.tree_count_ < 60
    assert_cheapest(model, X[:20])


def test_a_general_model_with_columns_in_another_order():
    X, y = people()
    options = {"iterations": 9, "cat_features": CATEGORIES, **QUIET}
    model = catboost.CatBoost({"loss_function": "Logloss", **options}).fit(X, y)
    found = gp.best_response(model, X.iloc[:20, ::-1], threat_of(PRICES, "yes"))
    expected = enumerated_prices(lambda rows: model.predict(rows) > 0, X[:20], PRICES, CUTS)
    assert_allclose(found.price, expected, atol=1e-4)
    with pytest.raises(gp.InputError, match="'RMSE'"):
        gp.best_response(catboost.CatBoost(options).fit(X, X["years"]), X, threat_of(PRICES))


def test_one_price_covers_all_categories_and_a_made_up_one():
    X, model = people()[0][:60], trained()
    prices = {"job": {"switch": 0.8}, "region": {"switch": 0.9}}
    claims = {
        "job": {"switch": dict.fromkeys([*JOBS, "(made up)"], 0.8)},
        "region": {"switch": dict.fromkeys(range(5), 0.9)},
    }
    for favorable in ("yes", "no"):
        assert_cheapest(model, X, prices, favorable, claims)


@pytest.mark.parametrize(("column", "absent"), [("job", "pilot"), ("region", 3), ("bank", "é")])
def test_a_category_that_only_the_model_knows(column, absent):
    X = people()[0][:80].query(f"{column} != @absent")
    with pytest.raises(gp.InputError, match="these rows do not show"):
        gp.best_response(trained(), X, threat_of({column: {"switch": 1}}, "yes"))
    prices = {column: {"switch": {absent: 1}}, "income": PRICES["income"]}
    assert_cheapest(trained(), X, prices)
    with pytest.raises(gp.InputError, match="neither the data nor the model"):
        gp.best_response(trained(), X, threat_of({column: {"switch": {"77": 1}}}, "yes"))


def test_empty_categories_need_a_step_that_fills_them():
    X, y = people()
    X = X[["job", "bank", "income"]].astype({"job": object})
    X.loc[::4, "job"] = np.nan
    fill = SimpleImputer(strategy="constant", fill_value="none")
    steps = make_column_transformer((fill, ["job"]), remainder="passthrough")
    classifier = catboost.CatBoostClassifier(
        20, 0.4, cat_features=[0, 1], max_ctr_complexity=2, **QUIET
    )
    claims = dict.fromkeys([*JOBS, "none", "(made up)"], 1.2)
    assert_cheapest(
        make_pipeline(steps, classifier).fit(X, y),
        X[:40],
        {"job": {"switch": 1.2, "blank": 0.5}, "income": PRICES["income"]},
        claims={"job": {"switch": claims, "blank": 0.5}},
    )
    with pytest.raises(gp.InputError, match="empty cell among the categories of column 'job'"):
        gp.best_response(trained(), people()[0].assign(job=X["job"]), threat_of(PRICES, "yes"))
    with pytest.raises(gp.InputError, match="threat allows in 'job'"):
        gp.best_response(trained(), people()[0], threat_of({"job": {"blank": 1}}, "yes"))


def test_what_is_not_read_is_probed():
    X, y = people(rows=60)
    vectors = X[["income"]].assign(vector=list(np.random.default_rng(0).normal(size=(60, 2))))
    for rows, options in [
        (vectors, {"embedding_features": ["vector"]}),
        (X[["income"]], {"loss_function": "MultiClass"}),
    ]:
        model = catboost.CatBoostClassifier(3, **options, **QUIET).fit(rows, y)
        assert as_model(model, rows)[0].boundary is None


def affordable_rows(X, factors):
    """Every row that each can become by its claims and its years, with the price."""
    tries = []
    for place, row in enumerate(X.to_dict("records")):
        choices = [{row[name], *PRICES[name].get("switch", range(5))} for name in factors]
        for cells in product(*choices):
            new = dict(zip(factors, cells, strict=True))
            changed = [name for name in new if new[name] != row[name]]
            paid = sum(cell_price(row[n], new[n], PRICES[n]) * factors[n][place] for n in changed)
            tries += [row | new | {"row": place, "paid": paid}] * bool(paid < GAIN)
    return pd.DataFrame(tries)


@pytest.mark.parametrize("limit", [None, 3])
def test_both_questions_under_prices_that_differ_by_row(limit):
    X, rng = people()[0][:40], np.random.default_rng(0)
    factors = {name: rng.choice([0.5, 1, 2, np.inf], 40) for name in ("job", "region", "years")}
    bounds = {name: RowRules(price_factor=each) for name, each in factors.items()}
    model, table = as_model(trained(), X)
    cost = threat_of({name: PRICES[name] for name in factors}).bind(table, model.features)
    tries, gains = affordable_rows(X, factors), np.full(40, GAIN)
    scores = pd.Series(trained().predict(tries[list(X)], "RawFormulaVal"))
    best = scores.groupby(tries["row"]).max()
    cheapest = tries["paid"].where(scores > 0, np.inf).groupby(tries["row"]).min()

    (low, high), moves = exact_climb(model, table, cost.prices, gains, limit, bounds)
    assert_allclose(model.acceptance_scores(table.edited(moves)), low, atol=1e-9)
    assert np.isfinite(high).all()
    assert_array_equal((low <= best + 1e-9) & (best <= high), True)
    attacks = exact_attacks(model, table, cost, gains, limit, True, bounds)
    assert_allclose(attacks.price[attacks.exact], cheapest[attacks.exact])
    assert (high - low < 1e-6).all() == attacks.exact.all() == (limit is None)


@pytest.mark.parametrize("cost", [gp.NormCost(), gp.FeatureCost({"region": {"up": 1}})])
def test_a_cost_that_shifts_a_category_gets_a_clear_message(cost):
    X, y = people(rows=100)
    X = X[["region", "years"]]
    model = catboost.CatBoostClassifier(3, cat_features=["region"], **QUIET).fit(X, y)
    with pytest.raises(gp.InputError, match=r"'region' holds categories.*out of the cost\.$"):
        gp.best_response(model, X, gp.Threat(cost, favorable="yes", gain=1))
