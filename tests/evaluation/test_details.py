"""The figures of the report, against direct audits."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import gameproof as gp

PRICES = {"cheap": {"up": 1}, "dear": {"up": 5, "integer": True}}


def people(rows=300, cheating=0.3):
    rng = np.random.default_rng(1)
    y = (rng.random(rows) < cheating).astype(int)
    values = rng.normal(size=(rows, 3)) - np.outer(y, [2.5, 1.5, 0.8])
    return pd.DataFrame(values, columns=["cheap", "dear", "fixed"]), y


def threat(prices=PRICES, gain=2.0, favorable=0, **settings):
    return gp.Threat(gp.FeatureCost(prices), favorable=favorable, gain=gain, **settings)


X, y = people()
MODEL = LogisticRegression().fit(X, y)
WEIGHTS = np.random.default_rng(2).integers(4, size=len(y))
STAKES = {"false_accept": 3, "false_reject": 1}


def audited(threshold=0.4, **changes):
    return gp.audit(MODEL, X, y, threat(stakes=STAKES, **changes), WEIGHTS, threshold)


@pytest.fixture(scope="module")
def details():
    return audited().details


def test_each_threshold_equals_an_audit(details):
    assert len(details.thresholds) > 10
    assert details.thresholds.query("current")["threshold"].tolist() == [0.4]
    for line in details.thresholds.itertuples():
        direct = audited(line.threshold)
        assert line.floor == pytest.approx(direct.floor)
        assert line.cheaters_stopped == pytest.approx(direct.cheaters_stopped["cheaters"])
        assert line.stopped_ungamed == pytest.approx(direct.cheaters_stopped["nobody"])
        assert line.deserving_rejected == pytest.approx(direct.deserving_rejected["cheaters"])


@pytest.mark.parametrize("kind", [LogisticRegression, RidgeClassifier])
@pytest.mark.parametrize("favorable", [0, 1])
def test_thresholds_span_the_range_for_either_label_and_kind_of_score(kind, favorable):
    labels = y ^ favorable
    result = gp.audit(kind().fit(X, labels), X, labels, threat(favorable=favorable))
    curve = result.details.thresholds
    assert curve["deserving_rejected"].min() < 0.02
    assert curve["deserving_rejected"].max() > 0.9
    assert curve["cheaters_stopped"].is_monotonic_increasing
    assert curve["floor"].tolist() == pytest.approx(curve["accuracy"].tolist())


def test_each_gain_equals_an_audit(details):
    assert details.gains["gain"].iloc[[0, -1]].tolist() == [0, 8]
    for line in details.gains[::4].itertuples():
        direct = audited(gain=line.gain)
        assert line.floor == pytest.approx(direct.floor)
        assert line.accuracy_everyone == pytest.approx(direct.accuracy["everyone"])


def test_a_gain_column_is_scaled_person_by_person():
    rows = X.assign(worth=np.arange(len(X)) % 4 * 0.7)
    curve = gp.audit(MODEL, rows, y, threat(gain="worth")).details.gains.set_index("multiple")
    tripled = gp.audit(MODEL, rows.assign(worth=3 * rows["worth"]), y, threat(gain="worth"))
    assert curve["floor"][3.0] == pytest.approx(tripled.floor)


def test_price_bands_count_the_best_responses(details):
    price = gp.best_response(MODEL, X, threat(), np.inf, threshold=0.4).price
    assert details.prices[["cheaters", "deserving"]].sum().tolist() == pytest.approx([1, 1])
    for band in details.prices.query("high > 0").itertuples():
        inside = (price > 0) & (price >= 2 * band.low) & (price < 2 * band.high)
        assert band.cheaters == pytest.approx(np.average(inside, weights=WEIGHTS * y))
        assert band.deserving == pytest.approx(np.average(inside, weights=WEIGHTS * (1 - y)))


def test_attacks_are_best_responses_of_cheaters(details):
    changes = gp.best_response(MODEL, X, threat(), threshold=0.4).changes
    prices = details.attacks.groupby("attack")["price"].sum()
    assert len(prices) == 5
    assert prices.is_monotonic_increasing
    for cell in details.attacks.to_dict("records"):
        (same,) = changes[changes["from"] == cell["from"]].to_dict("records")
        assert y[same["row"]] == 1
        assert cell["to"] == pytest.approx(same["to"])


def test_a_formula_is_halved_and_its_bound_is_not():
    def with_price(up):
        return audited(prices={**PRICES, "cheap": {"up": up, "max": "cheap + 1.2"}})

    stated, halved = with_price("1 + abs(fixed)"), with_price("0.5 + abs(fixed) / 2")
    line = stated.details.half_price.set_index("column").loc["cheap"]
    assert line["floor"] == pytest.approx(halved.floor)
    assert halved.floor < stated.floor


def test_what_ifs_equal_audits(details):
    halved = audited(prices={**PRICES, "cheap": {"up": 0.5}})
    line = details.half_price.set_index("column").loc["cheap"]
    assert line["floor"] == pytest.approx(halved.floor)
    assert line["change"] == pytest.approx(halved.floor - audited().floor)
    free = audited(prices={**PRICES, "fixed": {"up": 0, "max": X["fixed"][WEIGHTS > 0].max()}})
    assert details.unfrozen["column"].tolist() == ["fixed"]
    assert details.unfrozen["floor"][0] == pytest.approx(free.floor)
    assert free.floor < audited().floor


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_most_influential_unchangeable_columns_are_tried(form):
    noise = np.random.default_rng(3).normal(size=(len(y), 60))
    rows = form(np.column_stack([X["fixed"], noise, X["cheap"]]))
    result = gp.audit(LogisticRegression().fit(rows, y), rows, y, threat({0: {"up": 1}}))
    assert len(result.details.unfrozen) == 8
    assert result.details.unfrozen["column"][0] == 61


def test_folds_are_pooled():
    result = gp.compare(X, y, threat(stakes=STAKES), "logistic", sample_weight=WEIGHTS)["plain"]
    assert result.details.thresholds.query("current")["floor"].item() == pytest.approx(result.floor)
    assert result.details.gains.query("multiple == 1")["floor"].item() == pytest.approx(
        result.floor
    )


def test_a_sample_keeps_a_rare_class_and_a_rare_claim():
    rows, labels = people(20_000, cheating=0.01)
    rows["plan"] = np.where(
        np.arange(len(rows)) == np.flatnonzero(labels == 0)[-1], "gold", "basic"
    )
    encode = FunctionTransformer(lambda given: given.assign(plan=given["plan"] == "gold"))
    model = make_pipeline(encode, LogisticRegression()).fit(rows, labels)
    model[-1].coef_[0, -1] = -50  # gold gets anybody in
    claim = threat({"plan": {"switch": 1}}, stakes="equal")
    result = gp.audit(model, rows, labels, claim)
    now = result.details.thresholds.query("current").iloc[0]
    assert result.details.rows == 2000
    assert not result.details.omitted
    assert now["stopped_ungamed"] == pytest.approx(result.cheaters_stopped["nobody"])
    assert now["accuracy"] == pytest.approx(result.accuracy["cheaters"], abs=0.01)
    assert now["stopped_at_most"] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    "model", [GaussianNB(), RandomForestClassifier(20, max_depth=4, random_state=0)]
)
def test_unproven_rows_are_never_shown_as_safe(model):
    result = gp.audit(model.fit(X, y), X, y, threat(), search_limit=1)
    assert result.bounds["cheaters"][0] < result.accuracy["cheaters"]
    bands = result.details.prices.groupby("kind")["cheaters"].sum()
    assert bands["too dear"] == pytest.approx(result.cheaters_stopped["cheaters"])
    assert bands["unproven"] > 0
    stated = result.details.gains.query("multiple == 1").iloc[0]
    assert stated["floor"] < stated["accuracy"]


def test_what_cannot_be_made_is_left_out_with_a_reason():
    details = gp.audit(MODEL, X, y, gp.Threat(gp.NormCost(), favorable=0, gain=0)).details
    assert set(details.omitted) == {"gains", "prices", "attacks", "half_price", "unfrozen"}
    assert "NormCost" in details.omitted["half_price"]
    assert "gain is zero" in details.omitted["gains"]


def test_the_figures_are_strict_json(details):
    values = json.loads(json.dumps(details.to_dict(), allow_nan=False))
    assert values["prices"][-3]["high"] is None
    assert values["gamed"][0] == {"column": "cheap", "share": audited().gamed["cheap"]}
