"""Best responses to tree ensembles, against enumeration with each library's own `predict`."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import early_stopping
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    RandomForestClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
)

import gameproof as gp
from gameproof.data.table import Table
from gameproof.models.model import Model
from gameproof.search import forests
from gameproof.search.exact import exact_climb
from gameproof.search.tree_grid import grid_of
from tests.support.trees import (
    BOOSTED,
    GAIN,
    HALVES,
    JOBS,
    LIBRARIES,
    MODELS,
    NUMBERS,
    PRICES,
    applicants,
    assert_cheapest,
    assert_valid,
    enumerated_prices,
    enumerated_scores,
    make,
    people,
    random_prices,
    threat_of,
)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", MODELS)
def test_numbers(name, seed):
    X, y = people(seed)
    model, prices = make(name, seed).fit(X, y), random_prices(seed) if seed else PRICES
    assert_cheapest(model, applicants(X, seed), prices, favorable=seed % 2)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", [name for name in MODELS if name not in ("gradient", "adaboost")])
def test_missing_values(name, seed):
    X, y = people(seed, empty=True)
    model = make(name, seed).fit(X, y)
    assert_cheapest(model, applicants(X, seed), random_prices(seed, empty=True), seed % 2)


@pytest.mark.parametrize("name", LIBRARIES)
def test_missing_values_that_training_never_saw(name):
    model = make(name).fit(*people(0))
    assert_cheapest(model, applicants(people(0, empty=True)[0], 0), random_prices(1, empty=True))


def test_lightgbm_with_zero_as_missing():
    X, y = people(0, empty=True)
    model = make("lightgbm", zero_as_missing=True).fit(X, y)
    prices = {column: {"up": 1.1, "down": 0.9, "missing": "stays"} for column in NUMBERS[:2]}
    threat, X = threat_of(prices), applicants(X, 0, 60)
    response = gp.best_response(model, X, threat)
    assert_valid(response, lambda rows: model.predict(rows) == 1, X, prices)
    expected = enumerated_prices(lambda rows: model.predict(rows) == 1, X, prices, {})
    assert_allclose(response.price[response.exact], expected[response.exact], atol=1e-4)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", BOOSTED)
def test_categories(name, seed):
    options = {"jobs": True, "empty": seed > 1}
    X, y = people(seed, **options)
    model = make(name, seed).fit(X, y)
    assert_cheapest(model, applicants(X, seed), random_prices(seed, **options), seed % 2)


@pytest.mark.parametrize("name", BOOSTED)
def test_categories_in_another_order_than_in_training(name):
    X, y = people(1, jobs=True)
    rows = applicants(X, 1)
    rows["job"] = rows["job"].cat.reorder_categories(JOBS[2:] + JOBS[:2])
    assert_cheapest(make(name).fit(X, y), rows, random_prices(0, jobs=True))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", LIBRARIES)
def test_rows_within_rounding_of_a_split(name, dtype):
    # Tenths are not binary fractions, so the precision of the comparison decides the side.
    X, y = people(2)
    model = make(name).fit(((X + 1) / 10).astype(dtype), y)
    rows = ((applicants(X, 2, 40) + 1) / 10).astype(dtype)
    rows += np.spacing(rows) * np.random.default_rng(0).integers(-1, 2, rows.shape).astype(dtype)
    prices = {"net income": {"up": 11.0}, "debt": {"down": 13.0}}
    cuts = dict.fromkeys(prices, (HALVES + 1) / 10)
    assert_cheapest(model, rows, prices, cuts=cuts, atol=1e-3)


@pytest.mark.parametrize("name", LIBRARIES)
def test_integer_array_with_prices_by_position(name):
    X, y = people(3)
    X = X.to_numpy(int)
    model = make(name).fit(X, y)
    prices = {0: {"up": 0.9, "integer": True}, 1: {"down": 1.1, "min": 1, "integer": True}}
    response = gp.best_response(model, X[:40], threat_of(prices))
    expected = enumerated_prices(
        lambda rows: model.predict(rows.to_numpy()) == 1, pd.DataFrame(X[:40]), prices, {}
    )
    assert_allclose(response.price, expected)
    assert_array_equal(model.predict(response.X) == 1, np.isfinite(expected))


@pytest.mark.parametrize("favorable", ["bad", "good"])
@pytest.mark.parametrize("name", ["forest", "gradient", "hist", "lightgbm"])
def test_text_labels(name, favorable):
    X, y = people(4)
    model = make(name).fit(X, np.array(["bad", "good"])[y])
    assert_cheapest(model, applicants(X, 4), PRICES, favorable)


@pytest.mark.parametrize("favorable", [0, 1])
def test_tied_votes_go_to_the_first_class(favorable):
    X, y = people(5)
    model = RandomForestClassifier(2, random_state=0).fit(X, y)
    rows = applicants(X, 5)
    assert (model.predict_proba(rows)[:, 1] == 0.5).any()
    assert_cheapest(model, rows, random_prices(5), favorable)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("forest", {"class_weight": {0: 3, 1: 1}}),
        ("adaboost", {"learning_rate": 0.3}),
        ("bagging", {"bootstrap_features": True, "max_features": 1.0, "n_estimators": 9}),
        ("gradient", {"loss": "exponential"}),
        ("gradient", {"init": "zero", "subsample": 0.5}),
        ("hist", {"class_weight": {0: 3, 1: 1}}),
        ("lightgbm", {"boosting_type": "dart"}),
        ("lightgbm", {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1}),
        ("lightgbm", {"sigmoid": 2.5}),
        ("xgboost", {"base_score": 0.2}),
        ("xgboost", {"num_parallel_tree": 2, "subsample": 0.6}),
        ("xgboost", {"tree_method": "exact", "enable_categorical": False}),
    ],
    ids=str,
)
@pytest.mark.parametrize("threshold", [None, 0.63])
def test_training_options_and_thresholds(name, options, threshold):
    X, y = people(6)
    model = make(name, **options).fit(X, y)
    assert_cheapest(model, applicants(X, 6, 20), PRICES, threshold=threshold)


@pytest.mark.parametrize("name", LIBRARIES)
def test_threshold_when_the_first_class_is_favorable(name):
    X, y = people(7)
    assert_cheapest(make(name).fit(X, y), applicants(X, 7), PRICES, 0, threshold=0.3)


@pytest.mark.parametrize("name", ["gradient", *BOOSTED])
def test_early_stopping(name):
    X, y = people(8)
    train, watched = (X[:250], y[:250]), [(X[250:], y[250:])]
    if name == "xgboost":
        model = make(name, n_estimators=200, learning_rate=1, early_stopping_rounds=10)
        rounds = model.fit(*train, eval_set=watched, verbose=False).best_iteration
    elif name == "lightgbm":
        model = make(name, n_estimators=200, learning_rate=1)
        model.fit(*train, eval_set=watched, callbacks=[early_stopping(10, verbose=False)])
        rounds = model.best_iteration_
    elif name == "hist":
        rounds = (model := make(name, max_iter=200, early_stopping=True)).fit(X, y).n_iter_
    else:
        model = make(name, n_estimators=200, n_iter_no_change=3)
        rounds = model.fit(X, y).n_estimators_
    assert rounds < 190
    assert_cheapest(model, applicants(X, 8), PRICES)


def encoded(model, scaler=None, encoder=None):
    numbers = make_pipeline(
        SimpleImputer(strategy="most_frequent", add_indicator=True), scaler or StandardScaler()
    )
    encoder = encoder or OneHotEncoder(sparse_output=False)
    return make_pipeline(make_column_transformer((encoder, ["job"]), (numbers, NUMBERS)), model)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", ["gradient", *LIBRARIES])
def test_pipelines(name, seed):
    X, y = people(seed, jobs=True, empty=True)
    X["job"] = X["job"].astype("str").mask(X["job"].isna())  # pandas 2 would write "nan"
    steps = [(), (MinMaxScaler(), OrdinalEncoder(encoded_missing_value=-1))][seed]
    model = encoded(make(name), *steps).fit(X, y)
    prices = random_prices(seed, jobs=True, empty=True)
    assert_cheapest(model, applicants(X, seed), prices, favorable=seed)


def test_xgboost_reads_the_zeros_of_a_sparse_matrix_as_missing():
    X, y = people(1, jobs=True)
    columns = make_column_transformer(
        (OneHotEncoder(), ["job"]), remainder="passthrough", sparse_threshold=1
    )
    model = make_pipeline(columns, make("xgboost")).fit(X, y)
    prices = {"debt": {"down": 0.9, "min": 0}, "job": {"switch": dict.fromkeys(JOBS, 1.3)}}
    X = applicants(X, 1, 60)
    response = gp.best_response(model, X, threat_of(prices))
    assert_valid(response, lambda rows: model.predict(rows) == 1, X, prices)
    expected = enumerated_prices(lambda rows: model.predict(rows) == 1, X, prices, {})
    assert_allclose(response.price[response.exact], expected[response.exact], atol=1e-4)


WRAPPERS = {
    "fixed": lambda m: FixedThresholdClassifier(m, threshold=0.7),
    "fixed for 0": lambda m: FixedThresholdClassifier(m, threshold=0.35, pos_label=0),
    "tuned": lambda m: TunedThresholdClassifierCV(m, cv=2, thresholds=20),
    "sigmoid": lambda m: CalibratedClassifierCV(m, ensemble=False, cv=2),
    "isotonic": lambda m: CalibratedClassifierCV(m, method="isotonic", ensemble=False, cv=2),
    "frozen": lambda m: CalibratedClassifierCV(FrozenEstimator(m)),
    "nested": lambda m: FixedThresholdClassifier(
        CalibratedClassifierCV(FrozenEstimator(m), method="isotonic"), threshold=0.7
    ),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize(("name", "favorable"), [("forest", 1), ("lightgbm", 0), ("xgboost", 1)])
def test_wrappers(name, favorable, wrapper):
    X, y = people(9)
    model = WRAPPERS[wrapper](make(name).fit(X, y)).fit(X, y)
    assert_cheapest(model, applicants(X, 9, 20), PRICES, favorable)


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("favorable", [0, 1])
def test_wrappers_around_a_linear_pipeline(favorable, wrapper):
    X, y = people(9)
    linear = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
    model = WRAPPERS[wrapper](linear).fit(X, y)
    prices = {"debt": {"up": 1.3, "down": 1.3}}
    cuts = {"debt": np.arange(-3, 8, 0.02)}
    assert_cheapest(model, applicants(X, 9, 12), prices, favorable, cuts=cuts, atol=0.03)


@pytest.mark.parametrize("name", LIBRARIES)
def test_audit_counts_what_enumeration_finds(name):
    X, y = people(10)
    model, prices = make(name).fit(X, y), random_prices(2)
    X, y = X[:60], y[:60]
    gets_in = enumerated_prices(lambda rows: model.predict(rows) == 1, X, prices, {}) < GAIN
    floor = ((model.predict(X)[y == 1] == 1).mean() + (~gets_in[y == 0]).mean()) / 2
    result = gp.audit(model, X, y, threat_of(prices))
    assert result.bounds["cheaters"] == pytest.approx((floor, floor))
    assert (result.exact_search, result.unproven) == (True, 0)


def test_prices_beyond_the_gain_are_reported_but_not_paid():
    X, y = people(0)
    model, prices = make("lightgbm").fit(X, y), PRICES
    full = gp.best_response(model, X, threat_of(prices))
    poor = gp.best_response(model, X, threat_of(prices, gain=1), GAIN)
    assert_allclose(poor.price, full.price)
    assert_array_equal(poor.moved, full.moved & (full.price < 1))
    assert poor.moved.sum() < full.moved.sum()


def test_a_search_limit_never_raises_the_floor():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 8))
    y = (X.sum(axis=1) + np.sin(3 * X).sum(axis=1) > 0).astype(int)
    model = make("lightgbm", n_estimators=25).fit(X, y)
    threat = threat_of({j: {"up": 1, "down": 1} for j in range(8)}, gain=0.8)
    X, y = X[:100], y[:100]
    truth, floor = gp.best_response(model, X, threat), gp.audit(model, X, y, threat).floor
    assert truth.exact.all()
    unproven = []
    for limit in [1, 3, 10, 100]:
        response = gp.best_response(model, X, threat, search_limit=limit)
        assert_allclose(response.price[response.exact], truth.price[response.exact], atol=1e-6)
        assert (response.price >= truth.price - 1e-6).all()
        assert (model.predict(response.X)[response.moved] == 1).all()
        result = gp.audit(model, X, y, threat, search_limit=limit)
        low, high = result.bounds["cheaters"]
        assert result.floor == low <= floor + 1e-12 <= high + 2e-12
        unproven.append(result.unproven)
    assert unproven[0] > unproven[-1]


def test_a_climb_that_runs_out_of_steps_still_bounds_the_best_score():
    X, y = people(0)
    estimator, threat = make("lightgbm").fit(X, y), threat_of(PRICES)
    X = applicants(X, 0)
    table = Table.of(X)
    model, prices = Model(estimator, table, threat), threat.bind(table, table.names).prices
    best = enumerated_scores(lambda rows: estimator.predict(rows, raw_score=True), X, PRICES)
    gaps = []
    for steps in [1, 2, 3, 5, 8, 1000]:
        low, high = exact_climb(model, table, prices, np.full(len(X), GAIN), steps).reach
        assert (low <= best + 1e-9).all()
        assert (best <= high).all()
        gaps.append((high - low).sum())
    assert np.inf > gaps[0] > gaps[3] > 1e-6 > gaps[-1]


def test_one_grid_serves_rows_that_hold_fewer_values(monkeypatch):
    X, y = people(0, jobs=True, empty=True)
    prices = {
        "debt": {"down": 1, "missing": 0},
        "job": {"switch": {JOBS[0]: 1}, "missing": "stays"},
    }
    threat, table, made = threat_of(prices), Table.of(X), []
    # Without a step, the first grid would have all values.
    model = Model(make_pipeline(FunctionTransformer(), make("lightgbm")).fit(X, y), table, threat)
    monkeypatch.setattr(forests, "grid_of", lambda *given: made.append(1) or grid_of(*given))

    def best(rows):
        bound = threat.bind(table, model.features).prices
        return exact_climb(model, table.take(rows), bound, np.full(len(rows), GAIN), None).reach.low

    few = np.flatnonzero(X.debt.notna() & (X.job == JOBS[1]))
    fewer, every = best(few), best(np.arange(len(X)))
    assert len(made) == 2  # the first lacks values
    assert_allclose(fewer, every[few])
    others = np.flatnonzero(X.debt.notna() & (X.job == JOBS[2]))
    assert_allclose(best(others), every[others])
    assert len(made) == 2
