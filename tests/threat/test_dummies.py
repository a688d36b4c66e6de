"""Groups of 0/1 columns that are priced as one categorical column."""

from itertools import product

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, StandardScaler

import gameproof as gp
from gameproof.data.dummies import grouped
from gameproof.data.table import Table

HOME = ["Home_owner", "Home_rent", "Home parents"]
YEARS = {"up": 3.1, "integer": True, "max": 8}
SWITCH = {"Home_owner": 9.0, "Home parents": 2.0}
GAIN = 12


def people(has_base=True, count=240):
    """The members lie apart, and differ in type. Having none of them scores best."""
    random = np.random.default_rng(0)
    home, years = random.integers(0, 3 + has_base, count), random.integers(0, 9, count)
    X = pd.DataFrame(
        {
            "Home_rent": (home == 1).astype(np.uint8),
            "years": years,
            "Home_owner": home == 0,
            "debt": random.normal(size=count),
            "Home parents": (home == 2).astype(np.float32),
        }
    )
    score = np.array([1.5, -2, 0, 2.5])[home] + 0.5 * years - X["debt"] - 3
    return X, (score + random.normal(size=count) > 0).astype(int)


def threat_of(home=None, **settings):
    cost = gp.FeatureCost({"Home": home or {"switch": SWITCH}, "years": YEARS})
    return gp.Threat(cost, favorable=1, gain=GAIN, **{"dummies": {"Home": HOME}} | settings)


def brute_force(predict, X, home):
    """Each row's cheapest price, from all rows that it can become, in the user's own columns."""
    offers = home["switch"] if isinstance(home["switch"], dict) else dict.fromkeys(HOME, 4.0)
    offers = offers | ({"none": home["blank"]} if "blank" in home else {})
    claims, prices = [], []
    for (claim, price), steps in product([(None, 0), *offers.items()], range(4)):
        Z = X.assign(years=X["years"] + steps)
        if claim:
            Z[HOME] = np.tile([name == claim for name in HOME], (len(X), 1))
        claims.append(Z.astype(X.dtypes))
        prices.append(np.where(Z["years"] <= 8, price + 3.1 * steps, np.inf))
    accepted = np.reshape(predict(pd.concat(claims, ignore_index=True)), (len(claims), -1)) == 1
    best = np.where(accepted, prices, np.inf).min(axis=0)
    return np.where(best < GAIN, best, np.inf)


def assert_right(response, X, expected):
    assert response.exact.all()
    assert "Home" in set(response.changes["column"])
    np.testing.assert_allclose(response.price, expected)
    pd.testing.assert_series_equal(response.X.dtypes, X.dtypes)
    assert response.X[HOME].sum(axis=1).max() == 1


def scorecard():
    bins = KBinsDiscretizer(4, encode="onehot-dense", strategy="uniform")
    steps = make_column_transformer((bins, ["years", "debt"]), remainder="passthrough")
    return make_pipeline(steps, LogisticRegression())


MODELS = {
    "linear": LogisticRegression,
    "scaled": lambda: make_pipeline(StandardScaler(), LogisticRegression()),
    "scorecard": scorecard,
    "forest": lambda: RandomForestClassifier(5, max_depth=4, random_state=0),
    "lightgbm": lambda: LGBMClassifier(n_estimators=8, min_child_samples=5, verbose=-1, n_jobs=1),
    "own": lambda: gp.StrategicLogisticRegression(threat_of().set_params(gain=1)),
    "own trees": lambda: gp.StrategicBoostingClassifier(threat_of().set_params(gain=1), 3),
    "own, of members": lambda: gp.StrategicLogisticRegression(
        gp.Threat(gp.FeatureCost({"years": YEARS}), favorable=1, gain=1)
    ),
}


@pytest.mark.parametrize("kind", MODELS)
def test_prices_equal_brute_force(kind):
    X, y = people()
    model = MODELS[kind]().fit(X, y)
    for home in {"switch": SWITCH}, {"switch": 4.0}, {"switch": SWITCH, "blank": 5.0}:
        response = gp.best_response(model, X, threat_of(home))
        assert_right(response, X, brute_force(model.predict, X, home))
        assert (model.predict(response.X)[response.moved] == 1).all()
        emptied = X[HOME].any(axis=1) & ~response.X[HOME].any(axis=1)
        assert emptied.any() == ("blank" in home)


@pytest.mark.parametrize("kind", ["linear", "forest", "own"])
def test_an_order_and_links_between_members(kind):
    X, y = people(has_base=False)
    model = MODELS[kind]().fit(X, y)
    order, link = ["Home_rent", "Home parents", "Home_owner"], {"Home_rent": {"Home_owner": 7.0}}
    offers = {"Home_rent": {"Home parents": 4.0, "Home_owner": 7.0}, order[1]: {"Home_owner": 4.0}}
    by_start = [brute_force(model.predict, X, {"switch": offers.get(name, {})}) for name in order]
    expected = np.select([X[name] == 1 for name in order], by_start)
    threat = threat_of({"order": order, "up": 4.0, "switch_from": link})
    assert_right(gp.best_response(model, X, threat), X, expected)


@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize("reads", [["years", "Home_owner", "Home_rent"], None])
def test_a_model_may_drop_a_level_or_go_by_position(reads):
    X, y = people(has_base=False)
    model = LogisticRegression().fit(X[reads] if reads else X.to_numpy(float), y)
    expected = brute_force(lambda Z: model.predict(Z[reads or X.columns]), X, {"switch": 4.0})
    assert_right(gp.best_response(model, X, threat_of({"switch": 4.0})), X, expected)


def test_probing_keeps_one_dummy_and_the_kind_of_frame():
    X, y = people(has_base=False)
    model, schema = GaussianNB().fit(X, y), pl.from_pandas(X).schema

    def decide(rows):
        assert rows.schema == schema
        assert (rows.to_pandas()[HOME].sum(axis=1) == 1).all()
        return model.predict(rows)

    response = gp.best_response(
        decide, pl.from_pandas(X), threat_of({"switch": 4.0}), search_limit=20
    )
    assert (response.price >= brute_force(model.predict, X, {"switch": 4.0}) - 1e-9).all()
    assert "Home" in set(response.changes["column"])
    assert (decide(response.X)[response.moved] == 1).all()


def test_rules_and_constraints_see_members_move():
    X, y = people()
    model, home = LogisticRegression().fit(X, y), {"switch": 4.0}
    ruled = gp.Rules(model, ["Home_rent + years >= 9"], ["Home parents and debt > 0"], favorable=1)
    assert_right(
        gp.best_response(ruled, X, threat_of(home)), X, brute_force(ruled.predict, X, home)
    )
    X = X[~X["Home_owner"] | (X["years"] >= 6)]
    expected = brute_force(lambda Z: model.predict(Z) * (~Z.Home_owner | (Z.years >= 6)), X, home)
    threat = threat_of(home, constraints=["not Home_owner or years >= 6"])
    assert_right(gp.best_response(model, X, threat), X, expected)


def test_no_rule_makes_up_a_category():
    X, y = people(has_base=False)
    ruled = gp.Rules(LogisticRegression().fit(X, y), ["Home == 'owner'"])
    assert gp.best_response(ruled, X, threat_of({"switch": 4.0})).X[HOME].any(axis=1).all()


@pytest.mark.parametrize("derived", [{"equity": "Home_owner * years"}, None])
def test_a_column_follows_a_member(derived):
    def with_equity(Z):
        return Z.assign(equity=Z["Home_owner"] * Z["years"])

    X, y = people(count=400)
    model, home = LogisticRegression().fit(X := with_equity(X), y), {"switch": SWITCH}
    expected = brute_force(lambda Z: model.predict(with_equity(Z)), X, home)
    threat = threat_of(home, derived=derived)
    result = gp.audit(model, X, y, threat)
    assert list(result.followers) == ["equity"]
    rows = result.per_row
    assert (rows["gets_in"] | ~rows["proven"])[np.isfinite(expected)].all()
    if derived:
        response = gp.best_response(model, X, threat)
        assert_right(response, X, expected)
        pd.testing.assert_frame_equal(response.X, with_equity(response.X))


def test_a_bound_reads_the_true_member():
    X, y = people()
    model, threat = LogisticRegression().fit(X, y), threat_of()
    threat.cost.prices["years"] = YEARS | {"max": "8 * Home_rent"}
    moved = gp.best_response(model, X, threat).X["years"] != X["years"]
    assert moved.any()
    assert X["Home_rent"][moved].all()


def test_a_learner_takes_the_users_columns(tmp_path):
    X, y = people(has_base=False)
    model = gp.StrategicLogisticRegression(threat := threat_of()).fit(X, y)
    assert set(model.feature_names_in_) == set(X.columns)
    assert model.form().dummies == {"Home": HOME}
    gp.save(model, tmp_path / "model.json")
    scores = gp.load(tmp_path / "model.json").decision_function(X[X.columns[::-1]])
    np.testing.assert_allclose(scores, model.decision_function(X))
    result = gp.audit(model, X, y, threat)
    assert not result.followers
    assert result.on_training_rows
    assert "Home" in result.to_html()
    lazy = dd.from_pandas(X.assign(y=y), npartitions=2)
    again = gp.StrategicLogisticRegression(threat).fit(lazy[list(X)], lazy["y"])
    np.testing.assert_array_equal(again.predict(lazy[list(X)]).compute(), model.predict(X))
    assert gp.audit(model, lazy[list(X)], lazy["y"], threat).floor == pytest.approx(result.floor)
    ruled = gp.Rules(model, reject=["Home_rent"], favorable=1)
    np.testing.assert_array_equal(ruled.predict(X), model.predict(X) * (1 - X["Home_rent"]))
    with pytest.raises(gp.InputError, match=r"trained with .* as the dummies of 'Home'"):
        gp.audit(model, X, y, gp.Threat(gp.FeatureCost({"years": YEARS}), favorable=1, gain=1))
    with pytest.raises(gp.InputError, match="columns have names"):
        model.predict(X.to_numpy(float))


def test_a_check_verifies_the_group():
    X, y = people()
    threat = threat_of(share=0.5)
    with pytest.raises(gp.InputError, match="only some dummies of 'Home'"):
        gp.Policy(threat, checks=[gp.Check("deed", ["Home_owner", "years"])]).fit(X, y)
    policy = gp.Policy(threat, checks=[gp.Check("deed", ["Home", "years"])]).fit(X, y)
    assert policy.routes_.checks[0][0].verifies == ["Home", "years"]
    assert policy.decide_one(X.iloc[0].to_dict())["decision"] == policy.decide(X)["decision"][0]
    assert gp.audit(policy, X, y, threat).floor > 0.7


def test_a_verified_group_need_not_keep_a_constraint_on_a_member():
    X, _ = people()
    threat = threat_of(constraints=["not Home_owner or years >= 6", "years < 9"])
    table = grouped(Table.of(X), threat.dummies)
    left = gp.Check("deed", ["Home"]).leaves(threat, table, threat.features(table), [])
    assert left.constraints == ["years < 9"]


def test_compare_trains_any_classifier_on_the_users_columns():
    X, y = people()
    result = gp.compare(X, y, threat_of(), LogisticRegression(), test=(X, y))
    alone = gp.audit(LogisticRegression().fit(X, y), X, y, threat_of())
    assert result["hardened"].floor == pytest.approx(alone.floor)
    assert "Home" in alone.gamed


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dummies": {"Home": HOME, "Flat": ["Home_rent"]}}, "'Home_rent' is listed twice"),
        ({"dummies": {"Home": HOME, "Flat": ["Home"]}}, "the name of a group"),
        ({"dummies": {"Home": [*HOME, "years"]}}, "'years' is a dummy of 'Home', so it has no"),
        ({"dummies": {"Home": []}}, "must be a table of lists"),
        ({"home": {"switch": {"Home_ownr": 1}}}, "none of its dummies.*'Home_owner'"),
        ({"ignore": ["Home_rent"]}, "both dummies and ignore"),
        ({"dummies": {"Home": [*HOME, "debt"]}}, "must hold the numbers 0 and 1.*Row 1 holds"),
        ({"dummies": {"Home": [*HOME, "old"]}}, "not exclusive: row 1 has both"),
        ({"dummies": {"Home": [*HOME, "Home_x"]}}, "no column 'Home_x'"),
        ({"dummies": {"Home": HOME, "debt": ["old"]}}, "has a column 'debt'"),
        ({"stakes": {"false_accept": "1 + Home_rent", "false_reject": 1}}, "stakes read .*'Home'"),
    ],
)
def test_mistakes(settings, message):
    X, y = people(has_base=False)
    with pytest.raises(gp.InputError, match=message):
        gp.StrategicLogisticRegression(threat_of(**settings)).fit(X.assign(old=1), y)
