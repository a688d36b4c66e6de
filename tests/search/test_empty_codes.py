"""Codes that mean "no record", against enumeration."""

from functools import cache
from itertools import product

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer
from sklearn.tree import DecisionTreeClassifier

import gameproof as gp
from gameproof.report.phrases import move, prices
from tests.support.opaque import Probabilities
from tests.support.oracles import cell_price, linear_model, row_price
from tests.support.trees import make

GAIN = 2.03
WHOLE = {"integer": True, "min": 0, "max": 5}
PRICES = {
    "months": {"up": 0.61, "empty": [-7, -8, -9], "missing": 1, "blank": 0.9, "fee": 0.1, **WHOLE},
    "trades": {
        "up": 0.83,
        "down": 0.47,
        "empty": [-9, 99],
        "missing": "stays",
        "blank": 1.1,
        **WHOLE,
    },
    "debts": {"down": 0.71, "empty": [-9], "missing": 4, **WHOLE},
    "age": {"empty": [-9]},
}
CODES = {name: price["empty"] for name, price in PRICES.items()}


def imputing(*steps):
    return make_pipeline(SimpleImputer(strategy="constant", fill_value=-4), *steps)


def binned():
    return KBinsDiscretizer(110, strategy="uniform")


MODELS = {
    "linear": lambda: imputing(LogisticRegression()),
    "scorecard": lambda: imputing(binned(), LogisticRegression()),
    "imputed": lambda: imputing(SimpleImputer(missing_values=-9), LogisticRegression()),
    "trees": lambda: make("lightgbm", min_child_samples=5),
    "network": lambda: imputing(MLPClassifier(6, solver="lbfgs", max_iter=60, random_state=0)),
    "mean": lambda: VotingClassifier(
        [("a", make("hist")), ("b", imputing(LogisticRegression()))], voting="soft"
    ),
    "own linear": lambda: gp.StrategicLogisticRegression(threat_of(gain=0.3)),
    "own trees": lambda: gp.StrategicBoostingClassifier(threat_of(gain=0.3), n_estimators=8),
}
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def threat_of(prices=PRICES, gain=GAIN, **options):
    return gp.Threat(gp.FeatureCost(prices), favorable=1, gain=gain, **options)


def applicants(rows=600):
    """Each code has an effect of its own. `months` holds NaN too, and the first row only codes."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(6, size=(rows, 4)).astype(float), columns=list(PRICES))
    merit = X.to_numpy() @ [0.5, 0.4, -0.5, 0.3] + rng.normal(scale=0.5, size=rows)
    for name, codes in {**CODES, "months": [-7, -8, -9, np.nan]}.items():
        for code in codes:
            has_it = rng.random(rows) < 0.09
            X.loc[has_it, name] = code
            merit[has_it] += rng.normal(scale=1.5) + 2 * (code in (-8, 99))
    X.iloc[0] = -9
    return X, (merit > np.quantile(merit, 0.7)).astype(int)


X, Y = applicants()
FEW = X[:70]


@cache
def fitted(name):
    return MODELS[name]().fit(X, Y)


def emptied(rows):
    return rows.mask(rows.isin(CODES))


@cache
def claims():
    """Every affordable claim of the first rows, with its owner and price."""
    found = []
    for owner, row in enumerate(FEW.to_dict("records")):
        options = []
        for name, price in PRICES.items():
            values = [*range(6), *price["empty"], *[np.nan] * (name == "months")]
            priced = [(new, cell_price(row[name], new, price)) for new in values]
            options.append([option for option in priced if option[1] < GAIN])
        for cells in product(*options):
            if (paid := sum(price for _, price in cells)) < GAIN:
                found.append([*(new for new, _ in cells), owner, paid])
    return pd.DataFrame(found, columns=[*PRICES, "owner", "paid"], dtype=float)


def cheapest(accepts):
    tried = claims()
    return tried.paid.where(accepts(tried[list(PRICES)]), np.inf).groupby(tried.owner).min()


def assert_real(response, model):
    pairs = zip(FEW.to_dict("records"), response.X.to_dict("records"), strict=True)
    paid = [row_price(old, new, PRICES) for old, new in pairs]
    assert_allclose(paid, np.where(response.moved, response.price, 0))
    assert model.predict(response.X)[response.moved].all()


@pytest.mark.parametrize("name", MODELS)
def test_prices_equal_enumeration(name):
    model = fitted(name)
    response = gp.best_response(model, FEW, threat_of())
    assert response.exact.all()
    assert response.moved.any()
    assert_allclose(response.price, cheapest(lambda rows: model.predict(rows) == 1))
    assert_real(response, model)


def test_probing_keeps_to_the_prices_and_tries_each_code():
    response = gp.best_response(Probabilities(fitted("trees")), FEW, threat_of())
    assert_real(response, fitted("trees"))
    assert_array_equal(response.moved, gp.best_response(fitted("trees"), FEW, threat_of()).moved)
    assert {-8, 99} <= set(response.changes["to"])


@pytest.mark.parametrize("name", ["linear", "trees"])
def test_rules_see_the_number_and_constraints_an_empty_cell(name):
    rules = {"accept": ["months == -9 and debts < 3"], "reject": ["trades > 50", "months == -8"]}
    model = gp.Rules(fitted(name), favorable=1, **rules)
    threat = threat_of(constraints=["not (months < debts - 2)"])

    def keeps(rows):
        return ~(emptied(rows).months < emptied(rows).debts - 2).to_numpy()

    was_broken = ~keeps(FEW)[claims().owner.astype(int)]
    response = gp.best_response(model, FEW, threat)
    assert response.exact.all()
    expected = cheapest(lambda rows: (model.predict(rows) == 1) & (keeps(rows) | was_broken))
    assert_allclose(response.price, expected)
    assert_real(response, model)


def test_a_derived_column_is_empty_after_a_code():
    def derived(rows):
        return rows.assign(total=emptied(rows).months + emptied(rows).trades)

    model = make("lightgbm").fit(derived(X), Y)
    threat = threat_of(derived={"total": "months + trades"})
    response = gp.best_response(model, derived(FEW), threat)
    assert response.exact.all()
    assert_allclose(response.price, cheapest(lambda rows: model.predict(derived(rows)) == 1))
    assert_array_equal(response.X.total, derived(response.X).total)


def test_codes_do_not_hide_a_follower():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.uniform(1, 9, (600, 3)), columns=["a", "b", "other"])
    rows["total"] = rows.a + rows.b
    rows.loc[:200, ["a", "total"]] = -9, -7
    stated = {"a": {"up": 1, "empty": [-9], "missing": "stays"}, "total": {"empty": [-7]}}
    model = gp.StrategicLogisticRegression(threat_of(stated)).fit(rows, 1 * (rows.other > 5))
    assert list(model.followers_) == ["total"]


@pytest.mark.parametrize("name", ["own linear", "own trees"])
def test_learners_read_a_code_as_an_empty_cell(name, tmp_path):
    plain = {n: {k: v for k, v in p.items() if k != "empty"} for n, p in PRICES.items()}
    del plain["age"]
    twin = MODELS[name]().set_params(threat=threat_of(plain, gain=0.3)).fit(emptied(X), Y)
    gp.save(fitted(name), tmp_path / "model.json")
    for model in (fitted(name), gp.load(tmp_path / "model.json")):
        assert_allclose(model.decision_function(X), twin.decision_function(emptied(X)))
    # Its score jumps where this threat sees amounts.
    response = gp.best_response(fitted(name), FEW, threat_of(plain))
    assert not response.exact[response.price > 0].any()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_amount_passes_over_a_code(dtype):
    rows, model = np.array([[0]], dtype), linear_model([-1], -6.5)
    price = {"down": 0.1, "integer": True, "empty": [-7, -8]}
    assert gp.best_response(model, rows, threat_of({0: price})).X == -9
    assert gp.best_response(model, rows, threat_of({0: price}, gain=0.85)).X == 0
    stopped = gp.best_response(model, rows, threat_of({0: price | {"min": -8}}))
    assert (stopped.X, stopped.exact) == (0, True)
    tree = make("tree").fit([[-7], [-6]], [1, 0])
    response = gp.best_response(tree, rows, threat_of({0: price}))
    assert (response.X, response.exact) == (-9, True)


def test_zero_can_be_a_code():
    rows = np.random.default_rng(0).integers(6, size=(300, 2)).astype(np.float32)
    y = 1 * ((rows[:, 0] > 3) | ((rows[:, 0] == 0) & (rows[:, 1] > 1)))
    price = {"up": 1, "max": 6, "missing": 1, "blank": 1.5}
    coded, gappy = {0: price | {"empty": [0]}}, np.where(rows == [0, -1], np.nan, rows)
    model = gp.StrategicLogisticRegression(threat_of(coded, gain=0.2)).fit(rows, y)
    twin = gp.StrategicLogisticRegression(threat_of({0: price}, gain=0.2)).fit(gappy, y)
    expected = gp.best_response(twin, gappy, threat_of({0: price}))
    assert expected.moved.any()
    assert_allclose(gp.best_response(model, rows, threat_of(coded)).price, expected.price, 1e-4)


def test_nan_can_be_written_in_a_partition_that_holds_none():
    rows = pd.DataFrame({"a": [1, -9, 1, 1, np.nan, np.nan], "y": [0, 0, 0, 0, 1, 1]})
    model = make("tree").fit(rows[["a"]], rows.y)
    threat, parts = threat_of({"a": {"blank": 1, "empty": [-9]}}), dd.from_pandas(rows, 3)
    assert gp.audit(model, parts[["a"]], parts.y, threat).cheaters_stopped["cheaters"] == 0.25


def test_a_policy_reads_the_codes_of_a_verified_column():
    threat = threat_of(stakes={"false_accept": 10, "false_reject": 5})
    checks, learner = [gp.Check("letter", ["months"])], gp.StrategicLogisticRegression(threat)
    policy = gp.Policy(threat, checks=checks, learner=learner).fit(X, Y)
    assert_array_equal(policy.acceptance_score(X), policy.acceptance_score(emptied(X)))
    for model in policy.form().score.models:
        assert model.empty_codes_ == CODES
    assert gp.audit(policy, FEW, Y[:70], threat).unproven == 0


def test_formulas_of_prices_and_stakes_see_an_empty_cell():
    rows, model = pd.DataFrame({"a": [0.0, 0], "b": [99.0, 1]}), linear_model([1, 0], -1)
    model.feature_names_in_ = np.array(["a", "b"], object)
    stated = {"a": {"up": "where(b == b, b, 2)"}, "b": {"empty": [99]}}
    assert_allclose(gp.best_response(model, rows, threat_of(stated)).price, [2, 1])
    threat = threat_of(stated, stakes={"false_accept": "b", "false_reject": 1})
    with pytest.raises(gp.InputError, match="false_accept"):
        gp.audit(model, rows, [0, 1], threat)


def test_a_report_names_codes():
    audit = gp.audit(fitted("trees"), FEW, Y[:70], threat_of())
    assert "-7 or -8 or -9 is an empty cell" in audit.to_html().replace("\N{MINUS SIGN}", "-")
    assert list(audit.details.unfrozen["column"]) == ["age"]
    assert "age" not in list(audit.details.half_price["column"])
    assert move({"from": -7.0, "to": 3.0}, empty=[-7]) == ("fill in", "with 3")
    assert move({"from": 3.0, "to": 99.0}, empty=[99]) == ("leave", "empty, as 99")
    assert prices({"empty": [99]}) == "99 is an empty cell"


@pytest.mark.parametrize(
    ("price", "message"),
    [
        ({"up": 1, "empty": [-9]}, r"empty cells \(-9\), so its prices must state 'missing'"),
        ({"up": 1, "empty": [-9], "missing": -9}, "cannot be in 'empty'"),
        ({"switch": 1, "empty": ["unknown"]}, "needs no code"),
        ({"switch": 1, "empty": [-9]}, "for categories and 'empty' for numbers"),
        ({"order": [0, 1], "up": 1, "empty": [-9]}, "for categories and 'empty' for numbers"),
        ({"empty": -9}, "a list of up to"),
        ({"empty": []}, "no price is given"),
    ],
)
def test_mistakes(price, message):
    with pytest.raises(gp.InputError, match=message):
        gp.best_response(fitted("trees"), FEW, threat_of({"debts": price}))


@pytest.mark.parametrize(
    "follow",
    [
        lambda months: 1 * (months == -7),
        lambda months: 1 * (months == -9),
        lambda months: months / 12,
        lambda months: months // 2,
    ],
)
def test_a_column_that_tells_a_rare_code_from_a_common_one_follows(follow):
    rng = np.random.default_rng(0)
    codes = np.where(rng.random(1000) < 0.93, -9, -7)
    months = np.where(rng.random(1000) < 0.4, codes, rng.integers(12, size=1000))
    X = pd.DataFrame({"months": months, "follower": follow(months)})
    model = DecisionTreeClassifier(random_state=0).fit(X[["follower"]], months == -7)
    if X.follower[months == -7].iloc[0] == 0:  # the flag for -9 needs the amount beside it
        model = LogisticRegression(C=1e4, max_iter=1000).fit(X, months == -7)
    assert_array_equal(model.predict(X[model.feature_names_in_]), months == -7)
    cost = gp.FeatureCost({"months": {"blank": 1, "empty": [-7, -9], "missing": "stays"}})
    response = gp.best_response(model, X, gp.Threat(cost, favorable=True, gain=2))
    assert not (response.exact & ~response.moved)[months >= 0].any()
    assert (response.exact & ~response.moved)[months == -9].all()
