"""Identifiers, dates, and categories that are very many or new."""

import numpy as np
import pandas as pd
import pytest

import gameproof as gp

THREAT = gp.Threat(gp.FeatureCost({"x": {"up": 1}}), favorable=1, gain=0.5)
ROWS = 600


def rows(count=ROWS):
    """Sorted by label, so that a counter or a date would give the label away."""
    y = (np.arange(count) >= count / 2).astype(int)
    return pd.DataFrame({"x": np.random.default_rng(0).normal(y)}), y


DAYS = pd.date_range("2025-01-01", periods=ROWS)
SHUFFLED = np.random.default_rng(1).permutation(ROWS)


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("line", np.arange(ROWS) + 1000, "an identifier"),
        ("line", SHUFFLED + 1000, "an identifier"),
        ("Case Number", SHUFFLED * 977, "an identifier"),
        ("customerId", SHUFFLED % 400 * 977, "an identifier"),
        ("day", DAYS.strftime("%Y%m%d").astype(int), "a date"),
        ("created_at", 1_760_000_000 + 977 * SHUFFLED, "a date"),
        ("seen", 1_760_000_000 + 977 * SHUFFLED, "a date"),
        ("seen", 1_760_000_000.25 + 977 * SHUFFLED, "a date"),
        ("seen", DAYS.as_unit("s").asi8, "a date"),
        ("seen", DAYS.as_unit("ms").asi8, "a date"),
        ("seen", DAYS.as_unit("ns").asi8, "a date"),
        ("closed", np.where(np.arange(ROWS) < ROWS / 2, 0, DAYS.as_unit("s").asi8), "a date"),
        ("closed", np.where(SHUFFLED % 2, 99991231, DAYS.strftime("%Y%m%d").astype(int)), "a date"),
        ("period", DAYS.strftime("%Y%m").astype(int), "a date"),
        ("stamp", DAYS.strftime("%Y%m%d1330%S").astype(np.int64), "a date"),
        ("OrderDate", 45_000.5 + np.arange(ROWS) // 30, "a date"),
        ("period", DAYS.strftime("%Y-%m"), "a date"),
        ("period", DAYS.strftime("%Y%m01"), "a date"),
        ("sent", DAYS.repeat(3)[:ROWS].strftime("%a, %d %b %Y %H:%M:%S +0000"), "a date"),
        ("booking_ref", SHUFFLED * 977, "an identifier"),
        ("post_id", 2**62 + SHUFFLED * 7, "an identifier"),
        ("when", DAYS.strftime("%d.%m.%y"), "a date"),
        ("mail", [f"u{k}@example.org" for k in SHUFFLED], "an identifier"),
        ("when", DAYS, "a date"),
        ("when", DAYS.tz_localize("UTC"), "a date"),
        ("when", DAYS.date, "a date"),
        ("when", DAYS.strftime("%Y-%m-01"), "a date"),
        ("when", DAYS.strftime("%d/%m/%Y %H:%M"), "a date"),
        ("when", DAYS.strftime("%d-%b-%y"), "a date"),
    ],
)
@pytest.mark.parametrize(
    "kind_of_model", ["StrategicLogisticRegression", "StrategicBoostingClassifier"]
)
def test_left_out(name, cells, kind, kind_of_model):
    (X, y), learner = rows(), getattr(gp, kind_of_model)
    model = learner(THREAT).fit(X.assign(**{name: cells}), y)
    assert model.left_out_ == {name: kind}
    assert np.array_equal(model.acceptance_score(X), learner(THREAT).fit(X, y).acceptance_score(X))
    assert f"{name!r}: it looks like {kind}" in gp.audit(model, X[1:], y[1:], THREAT).notes[0]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("cents", SHUFFLED * 977),
        ("cents", np.arange(ROWS) ** 2),
        ("paid", SHUFFLED * 7),
        ("loan", 1_000_000_000 + SHUFFLED * 1_000_000),
        ("loan", 20_000_000 + SHUFFLED % 9 * 100_000),
        ("loan", np.random.default_rng(0).lognormal(21, 0.5, ROWS).round()),
        ("bytes_sent", 1_760_000_000 + 977 * SHUFFLED),
        ("salary", 40_000 + SHUFFLED * 7),
        ("candidate_salary", 40_000 + SHUFFLED * 7),
        ("house", 200_000 + SHUFFLED % 50 * 100),
        ("age", np.random.default_rng(0).integers(0, 2 * ROWS, ROWS)),
        ("id_age_days", SHUFFLED * 7),
        ("accounts_per_device_id", SHUFFLED % 150),
        ("app", [f"16.10.1{k % 3}" for k in SHUFFLED]),
        ("price index", SHUFFLED * 7),
        ("branch_id", SHUFFLED % 7),
        ("shop_id", [f"s{k // 3}" for k in SHUFFLED]),
        ("version", [f"1.{k % 3}.{k % 12}" for k in SHUFFLED]),
    ],
)
def test_signals_stay(name, cells):
    X, y = rows()
    model = gp.StrategicLogisticRegression(THREAT).fit(X.assign(**{name: cells}), y)
    assert list(model.feature_names_in_) == ["x", name]


def test_a_column_stays_if_the_cost_names_or_counts_it():
    X, y = rows()
    X["line"] = np.arange(ROWS)
    for cost in (gp.FeatureCost({"line": {"up": 1}}), gp.NormCost(scale=[1, 2])):
        model = gp.StrategicLogisticRegression(gp.Threat(cost, favorable=1, gain=1)).fit(X, y)
        assert model.n_features_in_ == 2


def test_keep_overrules_the_guess():
    X, y = rows()
    threat = gp.Threat(THREAT.cost, favorable=1, gain=1, keep=["rank"])
    assert gp.StrategicLogisticRegression(threat).fit(X.assign(rank=SHUFFLED), y).left_out_ == {}


def test_all_folds_read_the_columns_of_the_final_model():
    X, y = rows()
    X["shop"] = [f"s{k % 566}" for k in SHUFFLED]  # too many repeats for an identifier, just
    comparison = gp.compare(X, y, THREAT, "logistic")
    models = [trial.model for trial in comparison["hardened"].trials]
    assert [m.n_features_in_ for m in (*models, comparison.estimator.fit(X, y))] == [2] * 6


@pytest.mark.parametrize("numbers", [SHUFFLED % 9, SHUFFLED / 7])
def test_one_bad_cell_does_not_turn_numbers_into_categories(numbers):
    X, y = rows()
    X["debt"] = [*map(str, numbers[1:]), "oops"]
    with pytest.raises(gp.InputError, match="'debt' holds numbers, but also 'oops'"):
        gp.StrategicLogisticRegression(THREAT).fit(X, y)


def test_a_bad_number_is_named_by_its_row_in_the_table():
    X, y = rows()
    X.loc[590, "x"] = np.inf
    with pytest.raises(gp.InputError, match="row 591"):
        gp.compare(X, y, THREAT, "logistic")


def test_a_priced_column_without_values_is_mentioned():
    X, y = rows()
    threat = gp.Threat(gp.FeatureCost({"x": {"up": 1, "missing": "stays"}}), favorable=1, gain=1)
    model = gp.StrategicLogisticRegression(threat).fit(X, y)
    assert "Every row is empty in 'x'" in gp.audit(model, X * np.nan, y, threat).notes[0]


def test_only_a_switch_on_an_array():
    X, y = np.array([[0.0], [1.0], [2.0]] * 9), [0, 1, 1] * 9
    threat = gp.Threat(gp.FeatureCost({0: {"switch": 5}}), favorable=1, gain=1)
    assert gp.audit(gp.StrategicLogisticRegression(threat).fit(X, y), X, y, threat).floor == 1


def test_a_counter_does_not_inflate_the_comparison():
    X, y = rows()
    floors = [
        gp.compare(table, y, THREAT, "logistic")["hardened"].floor
        for table in (X, X.assign(line=np.arange(ROWS)))
    ]
    assert floors[0] == floors[1] < 0.75


def test_a_category_with_100_000_values_is_learned_and_a_new_one_is_neutral():
    rng = np.random.default_rng(0)
    shops = np.arange(300_000) % 100_000
    y = (rng.random(len(shops)) < np.where(shops % 2, 0.9, 0.1)).astype(int)
    X = pd.DataFrame({"x": rng.normal(y), "shop": pd.Series(shops).map("s{}".format)})
    model = gp.StrategicLogisticRegression(THREAT).fit(X, y)
    assert len(model.categories_["shop"]) == 100_000
    scores = model.acceptance_score(pd.DataFrame({"x": 0.0, "shop": [*X["shop"][:1000], "new"]}))
    assert scores[:-1:2].mean() < scores[-1] < scores[1::2].mean()
