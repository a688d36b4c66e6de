"""An audit's sample against what training has shown."""

from enum import StrEnum

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import gameproof as gp
from gameproof.data.table import Context, Table
from gameproof.threat.followers.results import Relation, Survey
from gameproof.threat.followers.survey import followers_in

PRICES = {name: {"up": 1.0, "down": 1.0} for name in ("a", "b")}


def rows(count, seed, tie=None):
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"a": random.uniform(0, 12, count), "b": random.normal(size=count)})
    X["c"] = random.normal(size=count)
    if tie:
        X[tie[0]] = np.sin(X["a"]) if tie[1] == "lookup" else 12.0 * X["a"]
    return X, X["a"] + random.normal(size=count) > 6


@pytest.mark.parametrize(
    ("trained_on", "tie", "follows"),
    [
        (1000, ("b", "lookup"), True),
        (200, ("b", "lookup"), True),
        (1000, ("c", "lookup"), True),
        (1000, ("b", "formula"), True),
    ],
)
def test_a_tie_that_training_never_saw_counts(trained_on, tie, follows):
    threat = gp.Threat(gp.FeatureCost(PRICES), favorable=True, gain=2)
    model = gp.StrategicLogisticRegression(threat).fit(*rows(trained_on, 1))
    assert bool(gp.audit(model, *rows(600, 2, tie), threat).followers) == follows


def test_a_tie_that_training_read_otherwise_is_doubtful():
    threat = gp.Threat(gp.FeatureCost(PRICES), favorable=True, gain=2)
    model = gp.StrategicLogisticRegression(threat).fit(*rows(1000, 1))
    audited = rows(600, 2, ("b", "lookup"))
    undisputed = gp.audit(model, *audited, threat)
    weak = Relation(frozenset("bc"), {"b": "lookup(c)"}, doubtful=("b",))
    model.survey_ = Survey([weak], 1000)
    result = gp.audit(model, *audited, threat)
    assert (result.followers, result.doubtful) == ({}, ["b"])
    assert result.floor_if_doubtful == undisputed.floor < result.floor
    model.survey_ = Survey([weak], 200)
    assert gp.audit(model, *audited, threat).floor == undisputed.floor


def test_folds_share_a_survey_only_under_the_same_threat():
    table = Table.of(rows(500, 0, ("c", "formula"))[0])
    shared = table.with_context(Context({}, table, None))

    def followers(priced, **settings):
        cost = gp.FeatureCost({priced: {"up": 1.0}})
        threat = gp.Threat(cost, favorable=True, gain=1, **settings)
        return followers_in(shared.take(np.arange(50)), threat, threat.bind(table, table.names))[0]

    assert followers("a").names == ["c"]
    assert followers("a") is followers("a")
    assert followers("b").names == followers("a", frozen=["c"]).names == []


def test_a_subclass_shares_a_survey_only_under_the_same_settings():
    table = Table.of(rows(500, 0, ("c", "formula"))[0])
    shared = table.with_context(Context({}, table, None))

    class Ours(gp.Threat):
        def __init__(self, gain=1, **settings):
            cost = gp.FeatureCost({"a": {"up": 1.0}})
            super().__init__(cost, favorable=True, gain=gain, **settings)

    class Outcome(StrEnum):  # which cannot be pickled
        GOOD = "good"

    threats = Ours(frozen=["c"]), Ours(), Ours()
    threats[2].favorable = Outcome.GOOD
    found = [followers_in(shared, each, each.bind(table, table.names))[0] for each in threats]
    assert [each.names for each in found] == [[], ["c"], ["c"]]
    assert threats[0].get_params() == {"gain": 1}


def test_rare_followers_are_found_among_hundreds_of_rare_columns():
    random = np.random.default_rng(0)
    words = random.poisson(3, (2000, 600)) * (random.random((2000, 600)) < 0.015)
    X = pd.DataFrame(words).add_prefix("w").assign(a=random.normal(size=2000))
    X["price"] = random.lognormal(7, 0.5, 2000).round()
    X["refund"] = np.where(random.random(2000) < 0.04, random.lognormal(5, 2, 2000).round(), np.nan)
    followers = {
        "refunded_share": X["refund"] / X["price"],
        "is_high": 1 * (X["a"] > 2.2),
        "is_extreme": 1 * (X["a"].abs() > 2.2),
        "twice": 2 * X["w400"],
        "both": X["w401"] + X["w402"],
    }
    cost = gp.FeatureCost({name: {"up": 1.0} for name in ("a", "price", "w400", "w402")})
    table, threat = Table.of(X.assign(**followers)), gp.Threat(cost, favorable=1, gain=1)
    found, _ = followers_in(table, threat, threat.bind(table, table.names))
    assert set(found.names) - {"w401"} == set(followers)  # a sum can be read both ways


def applicants(seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.lognormal(0, 0.6, (2000, 2)), columns=["income", "debt"])
    return X.assign(a=random.normal(size=2000), flag=1 * (random.random(2000) < 0.03)), random


RARE = {
    "ratio": lambda X: 1 * (X["debt"] / X["income"] > 5),
    "sum": lambda X: 1 * (X["income"] + X["a"] > 3.6),
    "product": lambda X: X["income"] * X["flag"],
}
RAISING = gp.Threat(gp.FeatureCost({"income": {"up": 1.0}}), favorable=1, gain=5)


@pytest.mark.parametrize("kind", RARE)
def test_a_rare_function_of_two_columns_is_not_held_fixed(kind):
    X = applicants(0)[0].assign(rare=RARE[kind])
    # Only the rare column counts, and a higher income turns it toward acceptance.
    y = 1 * {"ratio": X["rare"] == 0, "sum": X["rare"] == 1, "product": X["rare"] > 2}[kind]
    model = DecisionTreeClassifier(max_depth=1).fit(X, y)
    raised = X.assign(income=X["income"] + 4.9).assign(rare=RARE[kind])
    gets_in = (y == 0) & (model.predict(raised) == 1)
    stopped = gp.audit(model, X, y, RAISING).cheaters_stopped["cheaters"]
    assert stopped <= 1 - gets_in.sum() / (y == 0).sum() + 1e-12 < 1


@pytest.mark.parametrize("seed", range(5))
def test_a_rare_flag_with_noise_does_not_follow(seed):
    X, random = applicants(seed)
    table = Table.of(X.assign(rare=1 * (X["income"] + X["a"] + random.normal(size=2000) > 4)))
    found, _ = followers_in(table, RAISING, RAISING.bind(table, table.names))
    assert not len(found.names)


CUTS = {"north": 0.25, "south": 0.3, "east": 0.4, "isles": 0.6}
WITH_CATEGORIES = {
    "in one region": lambda X: 1 * ((X["income"] < 0.8) & (X["region"] == "isles")),
    "rare by region": lambda X: 1 * (X["income"] < X["region"].map(CUTS)),
    "common by region": lambda X: 1 * (X["income"] < 3 * X["region"].map(CUTS)),
    "as text": lambda X: np.where(X["debt"] / X["income"] > 5, "high", "fine"),
    "an amount if low": lambda X: X["debt"] * (X["income"] < 0.33),
}


def in_regions(seed):
    X, random = applicants(seed)
    return X.assign(region=random.choice(list(CUTS), 2000, p=[0.4, 0.3, 0.2, 0.1])), random


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", WITH_CATEGORIES)
def test_a_flag_of_a_number_and_a_category_follows(kind, seed):
    table = Table.of(in_regions(seed)[0].assign(computed=WITH_CATEGORIES[kind]))
    found, _ = followers_in(table, RAISING, RAISING.bind(table, table.names))
    assert "computed" in found.names


def test_a_rare_flag_of_one_region_does_not_raise_the_floor():
    X = in_regions(0)[0].assign(rare=WITH_CATEGORIES["in one region"])
    y = 1 - X["rare"]
    model = make_pipeline(make_column_transformer(("passthrough", ["rare"])), LogisticRegression())
    assert (model.fit(X, y).predict(X) == y).all()
    # Every flagged person can afford an income of 0.8, which clears the flag.
    assert gp.audit(model, X, y, RAISING).cheaters_stopped["cheaters"] == 0


@pytest.mark.parametrize("seed", range(5))
def test_a_flag_that_only_goes_with_a_number_and_a_category_stays(seed):
    X, random = in_regions(seed)
    odds = 3 * np.log(X["income"]) + 2 * (X["region"] == "isles") + random.logistic(size=2000)
    table = Table.of(X.assign(rare=np.where(odds > 5, "high", "fine")))
    found, _ = followers_in(table, RAISING, RAISING.bind(table, table.names))
    assert not len(found.names)
    assert not found.doubtful


@pytest.mark.parametrize("seed", [3, 6, 10, 19])
def test_a_noisy_flag_that_a_category_predicts_well_stays(seed):
    X, random = applicants(seed)
    first, second = np.log(X["income"].to_numpy()) / 0.6 + 0.4 * random.normal(size=(2, 2000))
    band = pd.qcut(first, 12, labels=False).astype(str)
    table = Table.of(X.assign(band=band, rare=np.where(second > 1.5, "high", "fine"))[:400])
    found, _ = followers_in(table, RAISING, RAISING.bind(table, table.names))
    assert not len(found.names)


@pytest.mark.parametrize("kind", [int, "category"])
def test_an_amount_against_that_of_its_region_follows(kind):
    X, random = applicants(0)
    region = random.integers(30, size=2000)
    X = X.assign(region=region, relative=X["income"] / random.lognormal(0, 0.5, 30)[region])
    table = Table.of(X.astype({"region": kind}))
    found, _ = followers_in(table, RAISING, RAISING.bind(table, table.names))
    assert list(found.names) == ["relative"]


def test_the_same_cells_as_numbers_and_as_categories_get_their_own_surveys():
    X, random = applicants(1)
    X = X.assign(shop=random.integers(150, size=2000))
    X["relative"] = X["income"] / random.lognormal(0, 0.5, 150)[X["shop"]]
    for rows in X, X.astype({"shop": "category"}):  # 150 numbers are too many to pass for codes
        table = Table.of(rows)
        found, _ = followers_in(table, RAISING, RAISING.bind(table, table.names))
    assert "relative" in found.names


@pytest.mark.parametrize("is_priced", [True, False])
def test_a_rare_lookup_that_training_did_not_find_is_doubtful_only_if_priced(is_priced):
    def excess(X):
        return np.maximum(X["debt"] - 4.5 * X["income"], 0)

    (train, random), test = applicants(0), applicants(1)[0].assign(excess=excess)
    train["excess"] = random.permutation(excess(train))
    prices = {"income": {"up": 1.0}} | ({"excess": {"down": 50.0}} if is_priced else {})
    threat = gp.Threat(gp.FeatureCost(prices), favorable=True, gain=5)
    model = gp.StrategicLogisticRegression(threat).fit(train, train["a"] > train["excess"])
    result = gp.audit(model, test, test["a"] > test["excess"], threat)
    assert ("excess" in result.doubtful, "excess" in result.followers) == (is_priced, not is_priced)


def in_shops(kind):
    X, random = applicants(0)
    shop = random.integers(40, size=2000)
    X = X.assign(shop=shop.astype(kind), income=X["income"] * random.lognormal(0, 0.5, 40)[shop])
    return X, X.groupby("shop")["income"], random


WITHIN_SHOPS = {
    "z-score": lambda own, by: (own - by.transform("mean")) / by.transform("std"),
    "rank": lambda own, by: by.rank(pct=True, ascending=False),
    "flag": lambda own, by: 1 * (own > by.transform("median")),
    "band": lambda own, by: pd.cut(by.rank(pct=True), 3, labels=["low", "mid", "high"]).astype(str),
}


@pytest.mark.parametrize("kind", [str, int])
@pytest.mark.parametrize("shape", WITHIN_SHOPS)
def test_a_function_of_a_number_within_each_group_follows(shape, kind):
    X, by_shop, random = in_shops(kind)
    fresh = np.asarray(WITHIN_SHOPS[shape](X["income"], by_shop))
    table = Table.of(X.assign(own=np.where(random.random(2000) < 0.03, np.roll(fresh, 1), fresh)))
    found, _ = followers_in(table, RAISING, RAISING.bind(table, table.names))
    assert list(found.names) == ["own"]


@pytest.mark.parametrize("kind", [str, int])
def test_a_close_correlation_within_groups_does_not_follow(kind):
    X, by_shop, random = in_shops(kind)
    own = X["income"] / by_shop.transform("median") * random.lognormal(0, 0.15, 2000)
    # Each person has several rows, whose agreement says nothing.
    for rows in (
        X.assign(own=own),
        X.assign(own=own)[:500].sample(2000, replace=True, random_state=0),
    ):
        table = Table.of(rows.assign(a=random.normal(size=2000)))
        found, _ = followers_in(table, RAISING, RAISING.bind(table, table.names))
        assert not len(found.names)
