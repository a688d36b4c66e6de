"""`order` and `switch_from`, against enumeration of chains of claims."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder

import gameproof as gp
from gameproof.data.table import Table
from gameproof.report.phrases import prices as described
from gameproof.search.actions import ActionSet
from gameproof.threat.costs.column import ColumnPrice
from tests.support.opaque import Probabilities
from tests.support.oracles import cell_price
from tests.support.trees import (
    GAIN,
    JOBS,
    NUMBERS,
    applicants,
    assert_valid,
    enumerated_prices,
    enumerated_scores,
    make,
    people,
    random_claims,
    threat_of,
)

YEARS = {"up": 1.27, "down": 0.9, "min": 0, "max": 4, "integer": True, "missing": "stays"}


def encoded(classifier, *steps):
    numbers = make_pipeline(SimpleImputer(), *steps), NUMBERS
    jobs = OneHotEncoder(sparse_output=False), ["job"]
    return make_pipeline(make_column_transformer(numbers, jobs), classifier)


MODELS = {
    "linear": lambda: encoded(LogisticRegression()),
    "scorecard": lambda: encoded(LogisticRegression(), KBinsDiscretizer(3, strategy="uniform")),
    "trees": lambda: make("lightgbm"),
    "network": lambda: encoded(MLPClassifier((4,), solver="lbfgs", tol=0.01, random_state=0)),
    "mean": lambda: CalibratedClassifierCV(make("lightgbm"), cv=2),
    "rules": lambda: gp.Rules(
        make("lightgbm"), ["job == 'pilot' and years > 3"], ["job == 'smith'"], 1
    ),
}


def case(name, seed):
    X, y = people(seed, jobs=True, empty=True)
    model = MODELS[name]()
    (model.model if name == "rules" else model).fit(X, y)
    return model, applicants(X, seed, 40), {"years": YEARS, "job": random_claims(seed)}


def assert_cheapest(model, X, prices, threat=None):
    def accepts(rows):
        return model.predict(rows) == 1

    response = gp.best_response(model, X, threat or threat_of(prices))
    assert_valid(response, accepts, X, prices)
    assert_allclose(response.price, enumerated_prices(accepts, X, prices, {}), atol=1e-4)
    assert response.exact.all()
    assert response.moved.any()


def actions_of(rule, cells):
    table = Table.of(pd.DataFrame({"a": cells}))
    return ActionSet(table, {"a": ColumnPrice.model_validate(rule)}, {}, np.arange(len(cells)))


def test_every_claim_costs_its_cheapest_chain():
    cells = [*"abcdefghi", np.nan]
    for seed in range(40):
        rule = random_claims(seed, cells[:-1])
        actions = actions_of(rule, cells)
        rows, codes = np.divmod(np.arange(100), 10)
        (move,) = actions.moves(rows, codes[None].astype(float))
        pairs = zip(rows[move.rows], move.values, strict=True)
        assert_allclose(move.prices, [cell_price(cells[row], new, rule) for row, new in pairs])
        assert len(move.rows) == 90


def test_a_chain_is_priced_where_no_single_claim_is():
    actions = actions_of({"switch_from": {"a": {"b": 1}, "b": {"c": 2}}, "fee": 10}, [*"abc"])
    (move,) = actions.moves(np.array([0, 2]), np.array([[2.0, 0.0]]))
    assert move.prices.tolist() == [13, np.inf]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", MODELS)
def test_prices_equal_enumeration(name, seed):
    assert_cheapest(*case(name, seed + 3 * list(MODELS).index(name)))


@pytest.mark.parametrize("name", ["linear", "trees"])
def test_an_order_longer_than_a_word_of_bits(name):
    rng, levels = np.random.default_rng(0), [f"level {k}" for k in range(150)]
    X, codes = people(0, 3000)[0], rng.integers(150, size=3000)
    X["job"] = pd.Categorical.from_codes(codes, levels)
    model = MODELS[name]().fit(X, (rng.random(150) < 0.2)[codes].astype(int))
    rule = {"order": levels, "up": 0.51, "down": 0.73, "switch_from": {"level 3": {"level 99": 0}}}
    assert_cheapest(model, X.iloc[np.argsort(codes)[:200:25]], {"job": rule})


def test_entangled_categories():
    catboost = pytest.importorskip("catboost")
    X, y = people(2, jobs=True)
    X = X.assign(job=X.job.astype(str), age=X.age.astype(int))
    options = {"max_ctr_complexity": 4, "allow_writing_files": False, "verbose": False}
    model = catboost.CatBoostClassifier(15, 0.4, 4, cat_features=["job", "age"], **options)
    prices = {"job": random_claims(2), "age": {"order": [0, 1, 2, 3, 4], "up": 0.7, "down": 1.1}}
    assert_cheapest(model.fit(X, y), X[:30], prices)


def test_a_follower_of_an_ordered_column():
    X, y = people(5, jobs=True)
    rule, skilled = random_claims(5), ["nurse", "pilot"]

    def followed(rows):
        return rows.assign(skilled=rows.job.isin(skilled).astype(float))

    X, y = followed(X), y | X.job.isin(skilled).to_numpy()
    model, X = make("lightgbm").fit(X, y), X[:60]
    threat = threat_of({"job": rule}).set_params(derived={"skilled": f"job in {skilled}"})
    expected = enumerated_prices(lambda X: model.predict(followed(X)) == 1, X, {"job": rule}, {})
    response = gp.best_response(model, X, threat)
    assert_allclose(response.price, expected, atol=1e-6)
    assert response.exact.all()
    assert response.moved.any()


def test_probing_finds_the_same_rows():
    model, X, prices = case("trees", 2)
    probed = gp.best_response(Probabilities(model), X, threat_of(prices))
    assert_valid(probed, lambda rows: model.predict(rows) == 1, X, prices)
    assert_array_equal(probed.moved, gp.best_response(model, X, threat_of(prices)).moved)


@pytest.mark.parametrize("name", ["linear", "trees", "rules"])
def test_steps_priced_by_a_formula(name):
    model, X, _ = case(name, 0)
    X, rule = X.fillna({"age": 0}), {"order": JOBS, "missing": "nurse", "max": "pilot"}
    formulas = {"up": "where(age > 2, 0.4, 1.3)", "down": "where(age > 2, 1.5, 0.6)"}
    price = gp.best_response(model, X, threat_of({"job": rule | formulas})).price
    for rows, up, down in [(X.age > 2, 0.4, 1.5), (X.age <= 2, 1.3, 0.6)]:
        prices = {"job": rule | {"up": up, "down": down}}
        expected = enumerated_prices(lambda X: model.predict(X) == 1, X[rows], prices, {})
        assert_allclose(price[rows], expected)


@pytest.mark.parametrize("name", ["linear", "trees"])
def test_codes_that_the_model_reads_as_numbers_match_keys_that_are_text(name):
    X, y = people(1)
    model = (LogisticRegression() if name == "linear" else make("lightgbm")).fit(X, y)
    stated = {"order": [*"30142"], "up": 0.8, "switch_from": {"4": {"0": 0.3}}, "max": "4"}
    rule = {"order": [3, 0, 1, 4, 2], "up": 0.8, "switch_from": {4: {0: 0.3}}, "max": 4}
    assert_cheapest(model, X[:40], {"debt": rule}, threat_of({"debt": stated}))


@pytest.mark.parametrize("seed", range(3))
def test_the_logistic_learner_knows_each_rows_reach(seed):
    X, y = people(seed, jobs=True, empty=True)
    prices = {"job": random_claims(seed)}
    model, X = gp.StrategicLogisticRegression(threat_of(prices)).fit(X, y), X[:40]
    rises = model.best_rises(Table.of(X), np.arange(40), np.full(40, GAIN))
    best = enumerated_scores(model.decision_function, X, prices)
    assert_allclose(model.decision_function(X) + rises, best, atol=1e-9)


@pytest.mark.parametrize(
    "learner", [gp.StrategicLogisticRegression, gp.StrategicBoostingClassifier]
)
def test_learners_ask_for_a_level_that_cheaters_cannot_reach(learner, tmp_path):
    """Cheaters hold levels up to 9. They can afford two steps, or level 29 and then one step."""
    rng, levels = np.random.default_rng(0), [f"level {k}" for k in range(32)]
    codes = rng.choice([*range(12), *range(14, 32)], 3000)
    X = pd.DataFrame({"degree": pd.Categorical.from_codes(codes, levels)})
    y = codes > 9
    rule = {"order": levels, "up": 1, "switch": dict.fromkeys(levels[:8], 0.5) | {levels[29]: 1}}
    gp.save(learner(threat_of({"degree": rule}, True)).fit(X, y), tmp_path / "model.json")
    model = gp.load(tmp_path / "model.json")
    floor = gp.audit(model, X, y, model.threat).floor
    assert floor == pytest.approx(1 - np.isin(codes[y], [10, 11, 29, 30]).mean() / 2)


def test_tables_grow_no_faster_than_the_keys():
    names = [f"c{k}" for k in range(3000)]
    links = {"switch_from": {"c1": {"c7": 1}}}
    for rule in ({"order": names, "up": 1}, {"order": names, "up": 1} | links, links):
        assert len(actions_of(rule, names).claim_prices) < 8 * len(names)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"order": JOBS[1:], "up": 1, "missing": "stays"}, "'order' of column 'job' lacks 'clerk'"),
        ({"order": [*JOBS, "nurse"], "up": 1}, "lists 'nurse' more than once"),
        ({"order": [*JOBS, "nurze"], "up": 1}, "prices 'nurze' in column 'job', but neither"),
        ({"switch_from": {"nurze": {"pilot": 1}}}, "prices 'nurze' in column 'job', but neither"),
        ({"order": JOBS, "up": 1}, "must state 'missing'"),
        ({"order": JOBS}, "needs the price of a step"),
        ({"order": "clerk", "up": 1}, "a list of two or more categories"),
        ({"order": JOBS, "up": 1, "max": "king"}, "'max' must be a category of 'order'"),
        ({"order": JOBS, "up": 1, "min": "pilot", "max": "nurse"}, "'min' comes after 'max'"),
        ({"order": JOBS, "up": 1, "min": "pilot", "missing": "nurse"}, "must lie between"),
        ({"order": JOBS, "up": 1, "integer": True}, "'integer' for numbers"),
        ({"order": JOBS, "up": "age", "switch": 1}, "'up' must be a number"),
        ({"switch_from": {"clerk": 1}}, "from one category to others"),
        ({"switch_from": {"clerk": {"pilot": -1}}}, "from one category to others"),
        ({"switch_from": {"clerk": {"pilot": 1}}, "up": 1}, "'switch_from' is for categories"),
        ({"switch_from": {}}, "no price is given"),
    ],
)
def test_mistakes(rule, message):
    X, y = people(0, 60, jobs=True, empty=True)
    with pytest.raises(gp.InputError, match=message):
        gp.best_response(MODELS["linear"]().fit(X, y), X, threat_of({"job": rule}))


def test_they_are_described():
    rule = {"order": [*"abc"], "up": 2, "max": "b", "missing": "a", "switch_from": {"c": {"a": 1}}}
    assert described(rule) == (
        "in the order a < b < c; up at 2 a step; at most b; from c claim a for 1; "
        "an empty cell is priced from a"
    )
