"""ReLU networks, against enumeration and an integer program."""

from itertools import pairwise, product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.special import logit
from sklearn import preprocessing as prep
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline

import gameproof as gp
from gameproof.data.table import Table
from gameproof.models.model import Model
from gameproof.search.exact import exact_attacks, exact_climb
from gameproof.search.row_rules import RowRules
from tests.support.oracles import cell_price
from tests.support.trees import (
    GAIN,
    NUMBERS,
    applicants,
    assert_valid,
    people,
    random_prices,
    threat_of,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def network(layers, seed=0, activation="relu"):
    return MLPClassifier(layers, activation, solver="lbfgs", max_iter=25, random_state=seed)


def with_weights(weights, biases, dtype=np.float64):
    layers = [len(own) for own in biases[:-1]]
    model = network(layers).fit(np.eye(2, len(weights[0])), [0, 1])
    model.coefs_ = [np.array(own, dtype) for own in weights]
    model.intercepts_ = [np.array(own, dtype) for own in biases]
    return model


def pipeline(last, *steps, projects=False):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), *steps, prep.StandardScaler())
    columns = make_column_transformer((numbers, NUMBERS), (prep.OneHotEncoder(), ["job"]))
    return make_pipeline(columns, *[PCA(9)] * projects, last)


def whole_case(seed):
    """Prices under which a row has few moves, with empty cells, categories and fees."""
    rng, prices = np.random.default_rng(seed), random_prices(seed, jobs=True, empty=True)
    for name, rule in prices.items():
        rule["fee"] = rng.uniform(0.1, 0.6) * (rng.random() < 0.4)
        rule |= {"integer": True} if name != "job" else {}
    return *people(seed, 200, jobs=True, empty=True), prices


def affordable(X, prices):
    """Every row that each row of X can become, with its position `row` and its `price`."""
    tries = []
    for position, row in enumerate(X.to_dict("records")):
        cells = []
        for name, old in row.items():
            rule = prices.get(name, {})
            values = [old, np.nan, *rule.get("switch", range(-4, 9))]
            priced = ((new, cell_price(old, new, rule)) for new in values if rule or new is old)
            cells.append([pair for pair in priced if pair[1] < GAIN])
        for choice in product(*cells):
            values, paid = zip(*choice, strict=True)
            tries += [(position, sum(paid), *values)] * (sum(paid) < GAIN)
    return pd.DataFrame(tries, columns=["row", "price", *X]).astype(X.dtypes)


def assert_prices_equal_enumeration(model, X, prices, favorable):
    def accepts(rows):
        return model.predict(rows[list(X)]) == favorable

    response = gp.best_response(model, X, threat_of(prices, favorable))
    assert_valid(response, accepts, X, prices)
    tries = affordable(X, prices)
    assert_allclose(
        response.price, tries.price.where(accepts(tries), np.inf).groupby(tries.row).min()
    )
    assert response.exact.all()
    assert response.moved.any()


@pytest.mark.parametrize(
    ("seed", "layers", "activation"),
    [
        (0, [9], "relu"),
        (1, [8, 6], "relu"),
        (2, [7, 5, 6], "relu"),
        (3, [5, 3], "identity"),
        (5, [], "relu"),
    ],
)
def test_prices_equal_enumeration(seed, layers, activation):
    X, y, prices = whole_case(seed)
    model = pipeline(network(layers, seed, activation), projects=seed == 1).fit(X, y)
    assert_prices_equal_enumeration(model, applicants(X, seed, 40), prices, seed % 2)


@pytest.mark.parametrize("wrapper", ["threshold", "sigmoid", "isotonic"])
def test_behind_a_threshold_or_a_calibration(wrapper):
    X, y, prices = whole_case(4)
    inner = FrozenEstimator(pipeline(network([8])).fit(X[:100], y[:100]))
    model = CalibratedClassifierCV(inner, method=wrapper)
    if wrapper == "threshold":
        model = FixedThresholdClassifier(inner, threshold=0.9)
    assert_prices_equal_enumeration(model.fit(X, y), X[:30], prices, 1)


BENDS = {
    "root": prep.FunctionTransformer(np.cbrt, feature_names_out="one-to-one"),
    "power": prep.PowerTransformer(),
    "quantiles": prep.QuantileTransformer(n_quantiles=20),
    "normal": prep.QuantileTransformer(n_quantiles=20, output_distribution="normal"),
    "bins": prep.KBinsDiscretizer(4, encode="onehot-dense", strategy="uniform"),
    "splines": prep.SplineTransformer(3, degree=2),
}


@pytest.mark.parametrize(("seed", "bend"), list(enumerate(BENDS)))
def test_prices_behind_a_bend_equal_enumeration(seed, bend):
    X, y, prices = whole_case(seed)
    model = pipeline(network([7, 5], seed), clone(BENDS[bend])).fit(X, y)
    assert_prices_equal_enumeration(model, applicants(X, seed, 30), prices, seed % 2)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("bend", ["root", "quantiles", "bins"])
def test_a_slide_along_a_bend_costs_what_a_fine_grid_says(bend, dtype):
    X = np.random.default_rng(0).lognormal(size=(200, 2)).astype(dtype)
    model = make_pipeline(clone(BENDS[bend]), network([6])).fit(
        X, np.sin(2 * X[:, 0]) > X[:, 1] / 3
    )
    X, moves = X[:15], np.linspace(-3, 3, 6001)
    response = gp.best_response(model, X, threat_of({0: {"up": 1, "down": 1}}, False, gain=3))
    expected = []
    for row in X:
        is_in = ~model.predict((row + np.outer(moves, [1, 0])).astype(dtype))
        expected.append(np.abs(moves[is_in]).min(initial=np.inf))
    assert_allclose(response.price, expected, atol=1.2e-3)
    assert response.exact.all()
    assert response.moved.any()


def test_the_least_step_from_a_common_zero_is_a_jump_in_its_quantile():
    X = np.maximum(np.arange(-50.0, 50), 0)[:, None]
    quantiles = prep.QuantileTransformer(n_quantiles=100).fit(X)
    threat = threat_of({0: {"up": 1, "max": 1e-320}})
    for needed, gets_in in [(0.4, True), (0.6, False)]:
        model = make_pipeline(quantiles, with_weights([[[1]], [[1]]], [[0], [-needed]]))
        response = gp.best_response(model, X[:1], threat)
        assert (response.moved[0], response.exact[0]) == (gets_in, True)


@pytest.mark.parametrize("most_nodes", [1, None])
def test_a_climb_holds_the_best_score_within_each_rows_rules(most_nodes):
    X, y, prices = whole_case(7)
    fitted, X = pipeline(network([8, 6])).set_params(mlpclassifier__alpha=4).fit(X, y), X[:40]
    table, threat, ceiling = Table.of(X), threat_of(prices, 0), X["years"].to_numpy() + 1
    frozen = np.where(np.arange(40) % 2, np.inf, 1)
    bounds = {"years": RowRules(high=ceiling), "job": RowRules(price_factor=frozen)}
    tries = affordable(X, prices)
    before = X.iloc[tries.row].reset_index(drop=True)
    keeps_job = tries.job.cat.codes == before.job.cat.codes
    tries = tries[~(tries.years > before.years + 1) & (keeps_job | (tries.row % 2 == 0))]
    best = (
        pd.Series(logit(fitted.predict_proba(tries[list(X)])[:, 0])).groupby(tries.row.values).max()
    )

    model, gains = Model(fitted, table, threat), np.full(40, GAIN)
    cost = threat.bind(table, model.features)
    (low, high), moves = exact_climb(model, table, cost.prices, gains, most_nodes, bounds)
    assert_allclose(logit(fitted.predict_proba(table.edited(moves).native())[:, 0]), low, atol=1e-7)
    assert ((low - 1e-7 <= best) & (best <= high + 1e-7) & np.isfinite(high)).all()
    assert (high - low < 1e-4).all() == (most_nodes is None)
    attacks = exact_attacks(model, table, cost, gains, most_nodes, True, bounds)
    assert_array_equal(np.isfinite(attacks.price)[attacks.exact], (best >= 0)[attacks.exact])
    assert attacks.exact.all() == (most_nodes is None)


def programmed_price(model, row, up, down, limit):
    """The cheapest move to a score of 0. Each unit has an output, and a switch that turns it on."""
    width, hidden = len(row), sum(model.hidden_layer_sizes)
    variables, big = np.eye(2 * width + 2 * hidden), 200
    outputs, switches = np.split(variables[2 * width :], 2)
    slopes, fixed = variables[:width] - variables[width : 2 * width], row.astype(float)
    constraints, first = [], 0
    for weights, biases in zip(model.coefs_[:-1], model.intercepts_[:-1], strict=True):
        slopes, fixed = weights.T @ slopes, fixed @ weights + biases
        own = slice(first, first := first + len(biases))
        constraints += [
            LinearConstraint(outputs[own] - slopes, lb=fixed),
            LinearConstraint(outputs[own] - slopes + big * switches[own], ub=fixed + big),
            LinearConstraint(outputs[own] - big * switches[own], ub=0),
        ]
        slopes, fixed = outputs[own], np.zeros(len(biases))
    constraints.append(LinearConstraint(model.coefs_[-1].T @ slopes, lb=-model.intercepts_[-1]))
    result = milp(
        np.r_[up, down, np.zeros(2 * hidden)],
        integrality=switches.sum(axis=0),
        bounds=Bounds(0, np.r_[limit / up, limit / down, [big] * hidden, [1] * hidden]),
        constraints=constraints,
        options={"mip_rel_gap": 0},
    )
    return result.fun if result.status == 0 and result.fun < limit else np.inf


def random_case(seed, layers, dtype=np.float64):
    """A network of random weights that accepts a quarter of the rows, and prices per unit."""
    rng, sizes = np.random.default_rng(seed), [4, *layers, 1]
    weights = [rng.normal(size=shape) / 2 for shape in pairwise(sizes)]
    model = with_weights(weights, [rng.normal(size=size) / 2 for size in sizes[1:]], dtype)
    X = rng.normal(size=(12, 4)).astype(dtype)
    model.intercepts_[-1] -= np.quantile(logit(model.predict_proba(X)[:, 1]), 0.75)
    return model, X, *rng.uniform(0.5, 2, (2, 4))


@pytest.mark.parametrize(
    ("seed", "layers", "dtype"), [(0, [8], float), (1, [5, 4], float), (2, [6, 3], np.float32)]
)
def test_prices_equal_an_integer_program(seed, layers, dtype):
    model, X, up, down = random_case(seed, layers, dtype)
    prices = {j: {"up": up[j], "down": down[j]} for j in range(4)}
    expected = np.array([programmed_price(model, row, up, down, 12) for row in X])
    for limit, rows in [(1.5, X), (np.inf, X), (1e9, X), (1.5, sparse.csr_array(X))]:
        response = gp.best_response(model, rows, threat_of(prices, gain=1.5), max_price=limit)
        assert_allclose(response.price, np.where(expected < limit, expected, np.inf), atol=3e-4)
        assert_array_equal(model.predict(response.X), expected < 1.5)
        assert response.exact.all()


@pytest.mark.parametrize("peak", [3.0, 1e7, -1e12])
def test_a_free_move_without_a_bound_finds_a_narrow_peak(peak):
    """The score is `height` at the peak, and 1 less from one unit to either side."""
    threat = threat_of({0: {"up": 0, "down": 0}})
    for height, price in [(0.1, 0), (-0.1, np.inf)]:
        weights, biases = [[[1, -1]], [[-1], [-1]], [[1]]], [[-peak, peak], [1], [height - 1]]
        response = gp.best_response(with_weights(weights, biases), np.zeros((1, 1)), threat)
        assert (response.price[0], response.exact[0]) == (price, True)


def test_a_score_of_zero_goes_to_the_first_class():
    model, X = with_weights([[[1]], [[1]]], [[0], [0]]), np.array([[2.0]])
    threat = threat_of({0: {"down": 1, "integer": True}}, favorable=0, gain=9)
    response = gp.best_response(model, X, threat)
    assert (response.price[0], response.exact[0]) == (2, True)
    assert not gp.best_response(model, X, threat.set_params(gain=2)).moved[0]


def test_what_cannot_be_read_is_probed():
    class Own(MLPClassifier):
        def _forward_pass_fast(self, X, check_input=True):
            return super()._forward_pass_fast(X, check_input)

    X, y = people(0, 60)
    prices = {"debt": {"down": 1}}
    for model, threat in [
        (network([3], activation="tanh"), threat_of(prices)),
        (Own([3], max_iter=2, random_state=0), threat_of(prices)),
        (make_pipeline(prep.Normalizer(), network([3])), threat_of(prices)),
        (network([3]), gp.Threat(gp.QuadraticCost(1), favorable=1, gain=1)),
    ]:
        assert not gp.audit(model.fit(X, y), X, y, threat, search_limit=5).exact_search
