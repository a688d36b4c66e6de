"""Best responses under per-column prices, against one integer program per row."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    PolynomialFeatures,
    RobustScaler,
    StandardScaler,
)
from sklearn.svm import LinearSVC

import gameproof as gp
from tests.support.oracles import cell_price, cheapest_prices, linear_model, row_price, score

either_label = pytest.mark.parametrize("favorable", [0, 1])


def records(X):
    if isinstance(X, pl.DataFrame):
        return X.to_dicts()
    return pd.DataFrame(X.toarray() if sparse.issparse(X) else X).to_dict("records")


def respond(model, X, prices, favorable, gain, **options):
    threat = gp.Threat(gp.FeatureCost(prices), favorable=favorable, gain=gain)
    return gp.best_response(model, X, threat, **options)


def assert_valid(response, model, X, prices, favorable, gain):
    """Those who moved had to, got in, kept the rules and paid what is reported."""
    assert type(response.X) is type(X)
    paid = [row_price(a, b, prices) for a, b in zip(records(X), records(response.X), strict=True)]
    paid, moved = np.array(paid), response.moved
    before = model.predict(X) == favorable
    assert not (before & moved).any()
    assert_array_equal(model.predict(response.X) == favorable, before | moved)
    assert_array_equal(moved, ~before & (response.price < gain))
    assert (paid < gain).all()
    assert_allclose(paid, np.where(moved, response.price, 0), rtol=1e-6, atol=1e-9)
    assert response.exact.all()


def random_prices(rng, width):
    """Every mix of directions, bounds, integers and free moves. The last column is fixed."""
    prices = {}
    for column in range(width - 1):
        rule = {"integer": bool(rng.random() < 0.5)}
        for key, bound, sign in [("up", "max", 1), ("down", "min", -1)]:
            if rng.random() < 0.6:
                rule[bound] = sign * rng.integers(1, 8) / 2
            if rng.random() < 0.75 or (key == "down" and "up" not in rule):
                free = bound in rule and rng.random() < 0.1
                rule[key] = 0.0 if free else rng.uniform(0.3, 2)
        prices[column] = rule
    return prices


def random_case(seed, rows=20, width=6):
    rng = np.random.default_rng(seed)
    X = rng.normal(scale=2, size=(rows, width))  # often outside the bounds
    X = np.where(rng.random(X.shape) < 0.5, X.round(), X)
    w = rng.normal(size=width)
    return X, w, -np.quantile(X @ w, 0.8) - 0.01, random_prices(rng, width)


def expected_prices(model, X, prices, favorable, limit):
    def score_of(rows):
        return score(model, pd.DataFrame(rows).to_numpy(float), favorable)

    return cheapest_prices(score_of, records(X), prices, limit)


@pytest.mark.parametrize("seed", range(24))
def test_matches_integer_program(seed):
    X, w, b, prices = random_case(seed)
    favorable = seed % 2
    model = linear_model(w, b, favorable)
    response = respond(model, X, prices, favorable, 3)
    assert_valid(response, model, X, prices, favorable, 3)
    assert_allclose(response.price, expected_prices(model, X, prices, favorable, 3), atol=1e-5)


@either_label
@pytest.mark.parametrize("model_dtype", [np.float32, np.float64])
@pytest.mark.parametrize("seed", range(4))
def test_float32_moves_are_accepted_in_float32(seed, model_dtype, favorable):
    X, w, b, prices = random_case(100 + seed, rows=300)
    X = X.astype(np.float32)
    model = linear_model(w, b, favorable, model_dtype)
    response = respond(model, X, prices, favorable, 3)
    assert response.X.dtype == np.float32
    assert response.moved.any()
    assert_valid(response, model, X, prices, favorable, 3)
    expected = expected_prices(model, X[:8], prices, favorable, 3)
    assert_allclose(response.price[:8], expected, atol=1e-3)


@either_label
def test_float32_keeps_a_bound_that_it_cannot_represent(favorable):
    assert float(np.float32(0.1)) > 0.1
    X = np.zeros((1, 2), dtype=np.float32)
    prices = {0: {"up": 1, "max": 0.1}, 1: {"up": 2}}
    model = linear_model([1, 1], -0.5, favorable, np.float32)
    response = respond(model, X, prices, favorable, 2)
    assert_valid(response, model, X, prices, favorable, 2)
    assert_allclose(response.price, [0.9], atol=1e-4)


@either_label
def test_float32_with_large_values_that_cancel(favorable):
    rng = np.random.default_rng(0)
    X = (1e4 + rng.normal(size=(200, 2))).astype(np.float32)
    prices = {0: {"up": 1}}
    model = linear_model([1.7, -1.7], -3, favorable, np.float32)
    response = respond(model, X, prices, favorable, 20)
    assert_valid(response, model, X, prices, favorable, 20)
    shortfall = 3 / 1.7 - (X[:, 0] - X[:, 1])
    assert_allclose(response.price, shortfall.clip(0), atol=0.05)


@pytest.mark.parametrize(
    "container", [sparse.csr_matrix, sparse.csr_array, sparse.csc_array, np.asfortranarray]
)
def test_matrix_type_does_not_matter(container):
    X, w, b, prices = random_case(3, rows=60)
    model, given = linear_model(w, b), container(X)
    response = respond(model, given, prices, 1, 3)
    assert_valid(response, model, given, prices, 1, 3)
    assert_allclose(response.price, respond(model, X, prices, 1, 3).price, atol=1e-8)
    assert records(given) == records(X)


def test_integer_array_can_make_a_fractional_move():
    X, model, prices = np.array([[0], [5]]), linear_model([1], -0.5), {0: {"up": 1}}
    response = respond(model, X, prices, 1, 0.75)
    assert_valid(response, model, X, prices, 1, 0.75)
    assert_allclose(response.X, [[0.5], [5]], atol=1e-6)


def test_max_price_reports_further_but_moves_nobody_else():
    X, w, b, prices = random_case(5, rows=30)
    model = linear_model(w, b)
    response = respond(model, X, prices, 1, 1, max_price=6)
    assert ((response.price > 1) & (response.price < 6)).any()
    assert_valid(response, model, X, prices, 1, 1)
    assert_allclose(response.price, expected_prices(model, X, prices, 1, 6), atol=1e-5)


# Ties. scikit-learn gives a score of exactly 0 to the first class.


@pytest.mark.parametrize(("favorable", "steps"), [(0, 3), (1, 4)])
def test_integer_move_onto_the_boundary(favorable, steps):
    X, model = np.zeros((1, 1)), linear_model([1], -3, favorable)
    response = respond(model, X, {0: {"up": 1, "integer": True}}, favorable, 10)
    assert response.X.tolist() == [[steps]]
    assert response.price.tolist() == [steps]


@pytest.mark.parametrize(("favorable", "price"), [(0, 3), (1, np.inf)])
def test_bound_on_the_boundary(favorable, price):
    X, model, prices = np.zeros((1, 1)), linear_model([1], -3, favorable), {0: {"up": 1, "max": 3}}
    response = respond(model, X, prices, favorable, 10)
    assert_valid(response, model, X, prices, favorable, 10)
    assert_allclose(response.price, [price])


@either_label
def test_row_on_the_boundary(favorable):
    X, model, prices = np.array([[3.0]]), linear_model([1], -3, favorable), {0: {"up": 1}}
    response = respond(model, X, prices, favorable, 1)
    assert_valid(response, model, X, prices, favorable, 1)
    assert response.moved.tolist() == [favorable == 1]


@either_label
@pytest.mark.parametrize(("integer", "intercept"), [(False, -2), (True, -1.5)])
def test_nobody_pays_exactly_the_gain(integer, intercept, favorable):
    X, model = np.zeros((1, 1)), linear_model([1], intercept, favorable)
    prices = {0: {"up": 1, "integer": integer}}
    assert respond(model, X, prices, favorable, 2).price.tolist() == [np.inf]
    assert respond(model, X, prices, favorable, 2 + 1e-6).moved.tolist() == [True]


@either_label
@pytest.mark.parametrize("seed", range(4))
def test_whole_number_games_match_enumeration(seed, favorable):
    """Whole weights and prices tie all the time, at the boundary and at the gain."""
    rng = np.random.default_rng(seed)
    grid = np.indices((5, 5, 5)).reshape(3, -1).T.astype(float)
    w, rates = rng.choice([-2, -1, 1, 2, 3], 3), rng.integers(1, 4, 3)
    model = linear_model(w, -np.quantile(grid @ w, 0.8, method="lower"), favorable)
    rule = {"min": 0, "max": 4, "integer": True}
    prices = {j: {"up": int(rate), "down": int(rate), **rule} for j, rate in enumerate(rates)}
    accepted = grid[model.predict(grid) == favorable]
    cheapest = (np.abs(grid[:, None] - accepted) @ rates).min(axis=1)
    response = respond(model, grid, prices, favorable, 4)
    assert_valid(response, model, grid, prices, favorable, 4)
    assert_array_equal(response.price, np.where(cheapest < 4, cheapest, np.inf))


def test_rounding_the_fractional_answer_is_not_enough():
    prices = {0: {"up": 9, "integer": True}, 1: {"up": 1}}
    response = respond(linear_model([10, 1], -12), np.zeros((1, 2)), prices, 1, 15)
    assert_allclose(response.X, [[1, 2]], atol=1e-6)


@pytest.mark.parametrize("integer", [False, True])
def test_free_unbounded_column_lets_everybody_in(integer):
    X, model = np.array([[0.5, -1e6], [0, -3]]), linear_model([1e-3, 1], 0)
    prices = {0: {"up": 0, "integer": integer}, 1: {"up": 1}}
    response = respond(model, X, prices, 1, 1)
    assert_valid(response, model, X, prices, 1, 1)
    assert response.price.tolist() == [0, 0]


def test_value_outside_its_bounds_stays_or_moves_toward_them():
    X = np.array([[12.0, 0], [-5, 15]])
    prices = {0: {"up": 1, "min": 0, "max": 10}, 1: {"up": 3}}
    response = respond(linear_model([1, 1], -13), X, prices, 1, 10)
    assert_allclose(response.X, [[12, 1], [-2, 15]], atol=1e-6)


# Data frames and pipelines

NUMBERS, CATEGORIES = ["income", "debt", "years", "age"], ["job", "home"]
PRICES = {
    "income": {"up": 0.004, "max": 1500, "missing": 600, "blank": 0.8},
    "debt": {"down": 0.05, "up": 0.01, "min": 0, "missing": "stays", "blank": 0.4},
    "years": {"up": 0.45, "max": 7, "integer": True, "missing": 0},
    "job": {"switch": {"fixed": 1.3, "freelance": 0.5}, "blank": 0.7},
    "home": {"switch": {"owner": 0.9}, "missing": "stays"},
}


def applicants(seed, rows=300):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "job": rng.choice(["fixed", "freelance", "none"], rows),
            "income": rng.normal(1000, 300, rows),
            "debt": rng.exponential(30, rows),
            "home": rng.choice(["owner", "rent"], rows),
            "years": rng.poisson(4, rows).astype(float),
            "age": rng.integers(18, 70, rows),
        },
        index=rng.permutation(rows) + 10,
    )
    merit = X.income / 300 - X.debt / 30 + X.years / 3 + X.age / 20
    merit += 1.2 * (X.job == "fixed") + 0.6 * (X.job == "freelance") + (X.home == "owner")
    good = (merit + rng.normal(size=rows) > merit.quantile(0.65)).to_numpy()
    for column in PRICES:
        X[column] = X[column].mask(rng.random(rows) < 0.15)
    return X, good


def pipeline(scaler, classifier, imputer=None, **one_hot):
    imputer = imputer or SimpleImputer(add_indicator=True)
    columns = make_column_transformer(
        (make_pipeline(imputer, scaler), NUMBERS), (OneHotEncoder(**one_hot), CATEGORIES)
    )
    return make_pipeline(columns, classifier)


def imputed_categories():
    encode = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder())
    columns = make_column_transformer((encode, CATEGORIES), remainder=SimpleImputer())
    return make_pipeline(columns, StandardScaler(), LogisticRegression())


def dropped_columns():
    columns = make_column_transformer(
        (SimpleImputer(), ["income", "years"]), ("passthrough", ["age"])
    )
    return make_pipeline(columns, StandardScaler(), LogisticRegression())


MODELS = {
    "standard": lambda _: pipeline(StandardScaler(), LogisticRegression()),
    "minmax-svm": lambda _: pipeline(MinMaxScaler(), LinearSVC(), drop="first"),
    "robust-ridge": lambda _: pipeline(
        RobustScaler(), RidgeClassifier(), SimpleImputer(strategy="median")
    ),
    "maxabs-sgd": lambda _: pipeline(
        MaxAbsScaler(),
        SGDClassifier(alpha=0.01, random_state=0),
        SimpleImputer(strategy="constant", fill_value=0, add_indicator=True),
        handle_unknown="ignore",
    ),
    "pandas-output": lambda _: pipeline(
        StandardScaler(), LogisticRegression(), sparse_output=False
    ).set_output(transform="pandas"),
    "imputed-categories": lambda _: imputed_categories(),
    "dropped-columns": lambda _: dropped_columns(),
    "hardened": lambda favorable: gp.StrategicLogisticRegression(
        gp.Threat(gp.FeatureCost(PRICES), favorable=favorable, gain=0.6)
    ),
}


def fitted(name, favorable="good", seed=0):
    X, good = applicants(seed)
    return MODELS[name](favorable).fit(X, np.where(good, favorable, "bad")), X


@pytest.mark.parametrize("favorable", ["approved", "good"], ids=["first", "last"])
@pytest.mark.parametrize("name", MODELS)
def test_pipeline_matches_integer_program(name, favorable):
    model, X = fitted(name, favorable, seed=len(name + favorable))
    response = respond(model, X, PRICES, favorable, 2)
    assert response.moved.any()
    assert_valid(response, model, X, PRICES, favorable, 2)
    assert response.X.index.equals(X.index)
    assert response.X.columns.equals(X.columns)
    expected = cheapest_prices(
        lambda rows: score(model, pd.DataFrame(rows), favorable), records(X[:30]), PRICES, 2
    )
    assert_allclose(response.price[:30], expected, atol=1e-5)


@pytest.mark.parametrize("name", ["standard", "hardened"])
@pytest.mark.parametrize(
    "dtypes",
    [
        {"job": "category", "home": "category"},
        {"job": object, "home": object},
        {"income": "float32", "debt": "float32", "years": "float32"},
        {"years": "Int64", "income": "Float64"},
    ],
    ids=["category", "object", "float32", "nullable"],
)
def test_column_types_are_kept(name, dtypes):
    model, X = fitted(name)
    typed = X.astype(dtypes)
    response = respond(model, typed, PRICES, "good", 2)
    assert_valid(response, model, typed, PRICES, "good", 2)
    assert_allclose(response.price, respond(model, X, PRICES, "good", 2).price, atol=1e-3)
    pd.testing.assert_series_equal(response.X.dtypes, typed.dtypes)
    pd.testing.assert_frame_equal(typed, X.astype(dtypes))


@pytest.mark.parametrize("name", ["standard", "hardened"])
def test_polars_gives_the_same_answer(name):
    model, X = fitted(name)
    frame = pl.from_pandas(X)
    twin = MODELS[name]("good").fit(frame, np.where(applicants(0)[1], "good", "bad"))
    response = respond(twin, frame, PRICES, "good", 2)
    assert response.X.schema == frame.schema
    assert_valid(response, twin, frame, PRICES, "good", 2)
    assert_allclose(response.price, respond(model, X, PRICES, "good", 2).price, atol=1e-3)


def test_changes_list_exactly_the_cells_that_differ():
    model, X = fitted("standard")
    response = respond(model, X, PRICES, "good", 2)
    assert list(response.changes) == ["row", "column", "from", "to", "price"]
    before, after, replayed = records(X), records(response.X), records(X)
    for row, column, old, new, price in response.changes.itertuples(index=False):
        assert cell_price(before[row][column], old, {}) == 0
        assert cell_price(old, new, {}) == np.inf
        assert price == pytest.approx(cell_price(old, new, PRICES[column]))
        replayed[row][column] = new
    assert all(row_price(a, b, {}) == 0 for a, b in zip(replayed, after, strict=True))
    assert set(response.changes["column"]) == set(PRICES)


@pytest.mark.parametrize("name", ["standard", "hardened"])
def test_one_switch_price_offers_categories_absent_from_the_rows(name):
    model, X = fitted(name)
    X = X[X.job == "none"]
    listed = {"job": {"switch": dict.fromkeys(["fixed", "freelance", "none"], 1.0)}}
    response = respond(model, X, {"job": {"switch": 1.0}}, "good", 2)
    assert response.moved.any()
    assert_valid(response, model, X, listed, "good", 2)
    assert_array_equal(response.price, respond(model, X, listed, "good", 2).price)


def test_gain_per_person():
    model, X = fitted("standard")
    response = respond(model, X, PRICES, "good", "age")
    assert_valid(response, model, X, PRICES, "good", X.age.to_numpy())
    dear = {"income": {"up": 0.1, "missing": "stays"}, "years": {**PRICES["years"], "up": 9}}
    cheapest = respond(model, X, dear, "good", 70).price
    response = respond(model, X, dear, "good", "age")
    assert (np.isfinite(cheapest) & (cheapest > X.age)).any()
    assert_allclose(response.price, np.where(cheapest < X.age, cheapest, np.inf), atol=1e-6)


def test_gain_is_read_before_its_column_moves():
    X = pd.DataFrame({"amount": [4.0, 6.0]})
    model = linear_model([1], -10)
    model.feature_names_in_ = np.array(["amount"], dtype=object)
    response = respond(model, X, {"amount": {"up": 1}}, 1, "amount")
    assert response.moved.tolist() == [False, True]


NONLINEAR = {
    "squares": make_pipeline(PolynomialFeatures(), LogisticRegression()),
    "waves": make_pipeline(FunctionTransformer(np.sin), LogisticRegression()),
    "clipped mixture": make_pipeline(PCA(), MinMaxScaler(clip=True), LogisticRegression()),
}


@pytest.mark.parametrize("name", NONLINEAR)
def test_model_that_is_not_linear_is_only_probed(name):
    X = np.random.default_rng(0).normal(size=(80, 2))
    model = NONLINEAR[name].fit(X, X.sum(axis=1) > 0)
    response = gp.best_response(
        model, X, gp.Threat(gp.FeatureCost({0: {"up": 1}}), favorable=True, gain=2)
    )
    assert (response.exact == model.predict(X)).all()


def test_model_may_be_nonlinear_in_unchangeable_columns():
    X = np.random.default_rng(0).normal(size=(20, 2))
    bend = make_column_transformer((FunctionTransformer(np.tanh), [1]), remainder="passthrough")
    model = make_pipeline(bend, LogisticRegression()).fit(X, (X.sum(axis=1) > 0).astype(int))
    prices = {0: {"up": 1}}
    response = respond(model, X, prices, 1, 1)
    assert_valid(response, model, X, prices, 1, 1)
    assert_allclose(response.price, expected_prices(model, X, prices, 1, 1), atol=1e-5)
