"""Linear models behind steps that bend columns, against trying every move on a grid."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    Binarizer,
    FunctionTransformer,
    KBinsDiscretizer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    PowerTransformer,
    QuantileTransformer,
    SplineTransformer,
    StandardScaler,
)

import gameproof as gp
from gameproof.data.table import Table
from gameproof.models.model import Model
from gameproof.search.exact import exact_attacks, exact_climb
from gameproof.search.row_rules import RowRules
from tests.search.test_response_prices import assert_valid, respond
from tests.support.oracles import cell_price, score

GAIN = 3.0
GRID = np.arange(-8, 8.01, 1 / 16)


def bins(count=5, **options):
    return KBinsDiscretizer(count, quantile_method="averaged_inverted_cdf", **options)


def function(known, **arguments):
    return FunctionTransformer(known, kw_args=arguments)


STEPS = {
    "bins": lambda: [bins()],
    "ranks of scaled bins": lambda: [StandardScaler(), bins(encode="ordinal", dtype=np.float32)],
    "bins, encoded": lambda: [bins(encode="ordinal"), OneHotEncoder()],
    "numbers as categories": lambda: [OneHotEncoder(handle_unknown="ignore", sparse_output=False)],
    "bins, mixed": lambda: [bins(encode="onehot-dense"), PCA(5)],
    "flags and numbers": lambda: [make_union(Binarizer(threshold=0.3), StandardScaler())],
    "log of abs": lambda: [function(np.abs), function(np.log1p)],
    "bins of squares": lambda: [function(np.square), bins(3, strategy="uniform")],
    "tanh": lambda: [function(np.tanh)],
    "clip": lambda: [function(np.clip, a_min=[-1, 0, -2], a_max=1.5)],
    "clipping scalers": lambda: [make_union(MinMaxScaler(clip=True), MaxAbsScaler(clip=True))],
    "power": lambda: [PowerTransformer()],
    "quantiles": lambda: [QuantileTransformer(n_quantiles=12)],
    "normal": lambda: [QuantileTransformer(n_quantiles=9, output_distribution="normal")],
    "splines": lambda: [SplineTransformer(4)],
    "lines": lambda: [SplineTransformer(4, 1, extrapolation="continue", sparse_output=True)],
    "zero is missing": lambda: [SimpleImputer(missing_values=0, add_indicator=True)],
}


def random_case(seed, steps, dtype=np.float64):
    """Three numbers that pass the steps, one that does not, and a category."""
    rng = np.random.default_rng(seed)
    numbers = rng.normal(scale=1.5, size=(60, 4))
    numbers = np.where(rng.random(numbers.shape) < 0.4, numbers.round(), numbers)
    numbers[:, :2][rng.random((60, 2)) < 0.15] = np.nan
    X = pd.DataFrame(numbers.astype(dtype), columns=list("abcd"))
    X["kind"] = rng.choice(list("xyz"), len(X))
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), *steps), list("abc")),
        (OneHotEncoder(), ["kind"]),
        remainder="passthrough",
    )
    model = make_pipeline(columns, LogisticRegression(max_iter=1, tol=1e9))
    model.fit(X, np.arange(len(X)) % 2)
    model[-1].coef_[:] = rng.normal(size=model[-1].coef_.shape)
    favorable = seed % 2
    edge = np.quantile(score(model, X[:25], favorable), 0.75) + 0.01
    model[-1].intercept_ -= edge if favorable else -edge
    prices = {"kind": {"switch": {"x": rng.uniform(0.2, 2), "y": rng.uniform(0.2, 2)}}}
    for name in "abcd":
        rule = prices[name] = {"integer": bool(rng.random() < 0.4)}
        for key, bound, sign in [("up", "max", 1), ("down", "min", -1)]:
            if rng.random() < 0.8 or (key == "down" and "up" not in rule):
                rule[key] = 0.0 if rng.random() < 0.05 else rng.uniform(1, 4)
                rule[bound] = sign * rng.integers(2, 12) / 2
        if rng.random() < 0.3:
            rule["fee"] = rng.uniform(0.1, 1)
        if name in "ab":
            rule["missing"] = "stays" if rng.random() < 0.3 else float(rng.integers(-1, 2))
            rule |= {"blank": rng.uniform(0.2, 2)} if rng.random() < 0.5 else {}
    return model, X[:25], prices, favorable


def fronts(model, X, prices, favorable, own_rules=None):
    """For each row, the prices and scores of all moves on the grid that no other beats."""
    now, found = score(model, X, favorable), []
    tried = {
        n: list("xyz") if n == "kind" else [*GRID, np.nan][: len(GRID) + (n in "ab")]
        for n in prices
    }
    terms = {}
    for name, values in tried.items():
        rows = X.iloc[[0] * (len(values) + len(X))]
        cells = pd.Series([*values, *X[name]], rows.index, X[name].dtype)
        terms[name] = np.split(score(model, rows.assign(**{name: cells}), favorable), [len(values)])
    for row, cells in enumerate(X.to_dict("records")):
        paid, scores = np.zeros(1), now[[row]]
        for name, rule in prices.items():
            old, (new, own) = cells[name], terms[name]
            price = np.array([cell_price(old, value, rule) for value in tried[name]])
            if name == "a" and own_rules is not None:
                is_allowed = (own_rules.low[row] <= GRID) & (own_rules.high[row] >= GRID)
                is_allowed = np.append(is_allowed, own_rules.may_blank[row])
                price = np.where(is_allowed, price * own_rules.price_factor[row], np.inf)
            paid = np.add.outer(paid, np.append(0, price[price < GAIN])).ravel()
            scores = np.add.outer(scores, np.append(0, new[price < GAIN] - own[row])).ravel()
            order = np.argsort(paid, kind="stable")[: (paid < GAIN).sum()]
            order = order[scores[order] >= np.maximum.accumulate(scores[order])]
            order = order[np.diff(scores[order], prepend=-np.inf) > 0]
            paid, scores = paid[order], scores[order]
        found.append((paid, scores))
    return found


def cheapest(found, margin=1e-5):
    return np.array([paid[scores > margin].min(initial=np.inf) for paid, scores in found])


def check_prices(seed, steps, dtype=np.float64):
    model, X, prices, favorable = random_case(seed, steps, dtype)
    response = respond(model, X, prices, favorable, GAIN)
    assert_valid(response, model, X, prices, favorable, GAIN)
    # The moves are real, so they are the cheapest if none on the grid costs less.
    assert (response.price <= cheapest(fronts(model, X, prices, favorable)) + 1e-4).all()
    return response


@pytest.mark.parametrize(("seed", "name"), list(enumerate(STEPS, 17)))
def test_prices_against_a_grid(seed, name):
    assert check_prices(seed, STEPS[name]()).moved.any()


@pytest.mark.parametrize("name", ["bins", "splines"])
def test_float32(name):
    assert check_prices(3, STEPS[name](), np.float32).moved.any()


def check_climb(seed, steps):
    model, X, prices, favorable = random_case(seed, steps)
    threat, table = gp.Threat(gp.FeatureCost(prices), favorable=favorable, gain=GAIN), Table.of(X)
    ours, gains = Model(model, table, threat), np.full(len(X), GAIN)
    cost, room = threat.bind(table, ours.features), np.linspace(3, 0, len(X))
    lows, highs = X["a"].fillna(-1).to_numpy() - room, X["a"].fillna(1).to_numpy() + room
    bounds = {"a": RowRules(lows, highs, may_blank=room < 2, price_factor=3.2 - room)}
    found = fronts(model, X, prices, favorable, bounds["a"])
    best = np.array([scores[-1] for _, scores in found])
    (low, high), moves = exact_climb(ours, table, cost.prices, gains, None, bounds)
    assert (best <= high + 1e-9).all()
    assert_allclose(low, high, atol=1e-4)
    assert (low <= score(model, table.edited(moves).native(), favorable) + 1e-9).all()
    hasty = exact_climb(ours, table, cost.prices, gains, 1, bounds).reach
    assert (np.isfinite(hasty.high) & (hasty.high >= low - 1e-9) & (hasty.low <= high + 1e-9)).all()
    attacks = exact_attacks(ours, table, cost, gains, None, True, bounds)
    assert (attacks.exact & (attacks.price <= cheapest(found) + 1e-4)).all()
    assert_array_equal(attacks.price < GAIN, low > 0)


@pytest.mark.parametrize(("seed", "name"), [(0, "bins"), (1, "splines"), (2, "normal")])
def test_best_scores_under_rules_that_differ_by_row(seed, name):
    check_climb(seed, STEPS[name]())


def one_column(steps, weights, intercept, values=(0.0, 0.1, 0.2, 0.3, 1.0), dtype=np.float64):
    X = np.array(values, dtype)[:, None]
    model = make_pipeline(*steps, LogisticRegression()).fit(X, np.arange(len(X)) % 2)
    model[-1].coef_[:], model[-1].intercept_[:] = weights, intercept
    return model


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("way", [1, -1])
@pytest.mark.parametrize(
    "steps",
    [
        lambda: [bins(3, strategy="uniform", encode="ordinal"), Binarizer()],
        lambda: [bins(3, strategy="uniform", encode="ordinal", dtype=np.float32), Binarizer()],
        lambda: [Binarizer(threshold=1 / 3)],
        lambda: [MinMaxScaler((1, 4)), Binarizer(threshold=2)],
    ],
)
def test_a_move_ends_on_the_first_float_past_an_edge(steps, way, dtype):
    model = one_column(steps(), way, -way / 2, dtype=dtype)
    X, key = np.array([[0.5 - way / 2]], dtype), "up" if way > 0 else "down"
    edge = respond(model, X, {0: {key: 1}}, 1, 2).X
    short = np.nextafter(edge, X)
    assert model.predict(np.vstack([edge, short])).tolist() == [1, 0]
    for limit, gets_in in [(edge, True), (short, False)]:
        rule = {key: 1, "max" if way > 0 else "min": limit.item()}
        response = respond(model, X, {0: rule}, 1, 2)
        assert (response.moved.item(), response.exact.item()) == (gets_in, True)


def test_a_number_that_stands_for_missing_is_found():
    imputer = SimpleImputer(missing_values=0.3, strategy="constant", fill_value=9)
    response = respond(one_column([imputer], 1, -5), np.zeros((1, 1)), {0: {"up": 1}}, 1, 2)
    assert response.X.item() == 0.3


def test_price_behind_a_log():
    model, X = one_column([function(np.log1p)], 1, -2), np.array([[0.0], [3.0]])
    for rule in [{"up": 1}, {"up": 0, "fee": 1}]:
        response = respond(model, X, {0: rule}, 1, 50)
        assert_valid(response, model, X, {0: rule}, 1, 50)
        assert_allclose(response.X, np.expm1(2), rtol=1e-5)
    with pytest.raises(gp.InputError, match="cannot score a value that the threat allows"):
        respond(model, X, {0: {"down": 1}}, 1, 50)


def test_whole_numbers_that_overflow_are_not_proven():
    model, X = one_column([function(np.square)], -1, -1), np.array([[10]], np.int8)
    assert model.predict(X + 2).item() == 1  # 144 wraps around
    assert respond(model, X, {0: {"up": 1, "integer": True}}, 1, 5).moved.item()


def test_two_curves_in_a_row_are_bounded():
    model = one_column([function(np.exp), function(np.tanh)], 1, -0.9)
    X, edge = np.linspace(-3, 0, 40)[:, None], np.log(np.arctanh(0.9))
    response = respond(model, X, {0: {"up": 1}}, 1, 2)
    assert response.exact.all()
    assert_allclose(response.price, np.where(edge - X < 2, edge - X, np.inf).ravel(), atol=1e-2)


@pytest.mark.parametrize(
    "steps",
    [
        lambda: [FunctionTransformer(lambda X: np.tanh(X))],
        lambda: [function(np.sin)],
        lambda: [function(np.tanh, dtype=np.float32)],
        lambda: [SplineTransformer(extrapolation="periodic")],
        lambda: [function(np.tanh), PCA()],
        lambda: [PCA(), bins()],
        lambda: [make_union(StandardScaler(copy=False), Binarizer())],
    ],
)
def test_what_is_no_sum_of_known_curves_is_only_probed(steps):
    X = np.random.default_rng(0).normal(size=(40, 2))
    model = make_pipeline(*steps(), LogisticRegression()).fit(X, X.sum(axis=1) > 0)
    response = respond(model, X, {0: {"up": 1}}, True, 2, search_limit=20)
    assert_array_equal(response.exact, model.predict(X))


@pytest.mark.parametrize("step", [bins(), function(np.log)], ids=["bins", "log"])
def test_a_follower_may_bend(step):
    X = pd.DataFrame(np.random.default_rng(0).uniform(1, 4, (30, 2)), columns=["debt", "pay"])
    X["ratio"] = X["debt"] / X["pay"]
    model = make_pipeline(step, LogisticRegression(C=10)).fit(X, X["ratio"] < 0.7)
    cost = gp.FeatureCost({"pay": {"up": 1}})
    threat = gp.Threat(cost, favorable=True, gain=1, derived={"ratio": "debt / pay"})
    response, steps = gp.best_response(model, X, threat), np.linspace(0, 0.999, 300)
    tried = X.iloc[np.arange(len(X)).repeat(len(steps))]
    tried = tried.assign(pay=tried["pay"] + np.tile(steps, len(X))).eval("ratio = debt / pay")
    expected = np.where(model.predict(tried).reshape(len(X), -1), steps, np.inf).min(axis=1)
    assert response.exact.all()
    assert response.moved.any()
    assert_allclose(response.price, expected, atol=0.01)


def test_words_beside_bins():
    texts = ["cheap pills", "cheap offer now", "meeting notes", "notes now"] * 5
    X = pd.DataFrame({"text": texts, "age": np.arange(20.0)})
    words = TfidfVectorizer(binary=True, use_idf=False)
    columns = make_column_transformer((words, "text"), (bins(4), ["age"]))
    model = make_pipeline(columns, LogisticRegression()).fit(X, X["age"] > 9)
    model[-1].coef_[0, :-4], model[-1].intercept_[:] = [-1, 1, 0.5, 0, -0.5, -1], -1.2
    prices = {"text": {"add_word": 1.0}, "age": {"up": 0.3, "integer": True}}
    expected = np.full(len(X), np.inf)
    for added, years in product([[], ["meeting"], ["notes"], ["meeting", "notes"]], range(10)):
        tried = X.assign(text=X["text"] + " " + " ".join(added), age=X["age"] + years)
        expected = np.minimum(
            expected, np.where(model.predict(tried), len(added) + 0.3 * years, np.inf)
        )
    response = respond(model, X, prices, True, 2.95)
    assert response.exact.all()
    assert response.moved.any()
    assert_allclose(response.price, np.where(expected < 2.95, expected, np.inf))


def test_a_curve_is_only_probed_under_a_norm():
    model, X = one_column([function(np.tanh)], 1, -0.5), np.array([[-9.0], [0.0]])
    response = gp.best_response(model, X, gp.Threat(gp.NormCost(), favorable=1, gain=1))
    assert (response.moved.tolist(), response.exact.tolist()) == ([False, True], [False, False])
