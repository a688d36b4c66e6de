"""The logistic fit on a bound of the reach, against the fit on the exact one."""

from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
import pytest

import gameproof as gp
from gameproof.data.table import Table
from gameproof.learners import logistic
from gameproof.learners.pooled_reach import _rounded
from tests.support.oracles import logistic_objective, row_weights


def counts(width, rows=400):
    rng = np.random.default_rng(width)
    y = rng.random(rows) < 0.6
    means = rng.uniform(0.3, 2, width) + np.outer(y, rng.uniform(0, 6 / width**0.5, width))
    X = pd.DataFrame(rng.poisson(means)).add_prefix("c").astype(float)
    X["limit"], X["worth"] = rng.integers(5, 12, rows), rng.uniform(1.5, 2.5, rows)
    X["shop"] = pd.Series(rng.integers(0, 30, rows) + 10 * y).map("s{}".format)
    X.loc[::9, ["c0", "shop"]] = np.nan
    return X, y


def threat_of(width, low, high, keys, shop=None, **terms):
    ups = np.random.default_rng(0).uniform(low, high, width)
    prices = {f"c{j}": {"up": up, "missing": "stays"} | keys for j, up in enumerate(ups)}
    cost = gp.FeatureCost(prices | ({"shop": shop} if shop else {}))
    return gp.Threat(cost, favorable=True, **{"gain": 2} | terms)


WHOLE = {"integer": True}
TARIFF = {"switch": {f"s{k}": 0.3 + k / 20 for k in range(40)}, "fee": 0.1, "missing": "stays"}
CASES = {
    "small steps": (8, 0.15, 0.3, WHOLE),
    "large steps": (8, 0.55, 1.9, WHOLE),
    "low caps": (8, 0.4, 1.2, WHOLE | {"max": 3}),
    "caps by row": (8, 0.15, 0.3, WHOLE | {"max": "limit"}),
    "filled in": (8, 0.15, 0.3, WHOLE | {"missing": 0}),
    "filled in high": (8, 0.15, 0.3, WHOLE | {"missing": 4, "max": 9}),
    "both ways": (66, 0.2, 0.6, {"down": 0.4, "min": 0, "max": 9}),
    "tariff": (2, 0.5, 1, {}, TARIFF),
    "tariff and one capped count": (1, 0.5, 1, WHOLE | {"max": 5}, TARIFF),
}


@pytest.mark.parametrize(
    ("case", "terms"),
    [
        *((case, {}) for case in CASES),
        ("small steps", {"gain": "worth"}),
        ("large steps", {"gain": "worth"}),
        ("tariff", {"share": 0.4}),
    ],
)
def test_bound_costs_little_of_the_exact_objective(case, terms, monkeypatch):
    (X, y), threat = counts(CASES[case][0]), threat_of(*CASES[case], **terms)
    model = gp.StrategicLogisticRegression(threat, alpha=0.01).fit(X, y)
    prices = model._prices(Table.of(X))
    assert logistic.pooled(prices, model.encoding_, threat.gain, 2)
    monkeypatch.setattr(logistic, "pooled", lambda *_: None)
    exact = gp.StrategicLogisticRegression(threat, alpha=0.01, tol=1e-5).fit(X, y)
    assert exact.objective_ * (1 - 1e-4) < model.objective_ < exact.objective_ + 0.003


@pytest.mark.parametrize(("low", "high"), [(0.2, 0.6), (0.6, 2.2)])
def test_hundred_counts_take_few_steps_and_are_audited_exactly(low, high):
    (X, y), threat = counts(100), threat_of(100, low, high, WHOLE | {"max": 6})
    X = X.filter(regex="^c").fillna(0)
    model = gp.StrategicLogisticRegression(threat, alpha=0.01).fit(X, y)
    assert model.n_iter_ < 60
    scores, cheaters = model.decision_function(X), np.flatnonzero(~y)
    scores[cheaters] += model.best_rises(Table.of(X), cheaters, np.full(len(cheaters), 2.0))
    weights, scaled = row_weights(y, np.ones(len(y)), "balanced"), model.coef_[0] * X.std(ddof=0)
    reached = logistic_objective(scores, y, weights, scaled.to_numpy(), 0.01)
    assert model.objective_ - 0.005 < reached <= model.objective_ + 1e-9
    assert gp.audit(model, X, y, threat).unproven == 0


@pytest.mark.parametrize("seed", range(4))
def test_rounded_sizes_admit_every_affordable_plan(seed):
    rng = np.random.default_rng(seed)
    prices = np.append(rng.uniform(0.2, 1, 8).round(1 + seed), [0.2, 0.25, 0.5])
    sizes = np.append(prices[prices < 1] / (1 - 1e-12), 0)
    plans = np.array(list(combinations_with_replacement(range(len(sizes)), 4)))
    plans = plans[sizes[plans].sum(axis=1) <= 1]
    assert _rounded(sizes)[:, plans].sum(axis=2).max() == pytest.approx(1)


def test_a_nearly_free_count_does_not_stop_the_others():
    (X, y), threat = counts(5), threat_of(5, 0.15, 0.3, WHOLE)
    without = gp.StrategicLogisticRegression(threat).fit(X, y)
    prices = {name: dict(price) for name, price in threat.cost.prices.items()}
    prices["posts"] = {"up": 0, "max": 1e12, "integer": True}
    threat = gp.Threat(gp.FeatureCost(prices), favorable=True, gain=2)
    posts = np.random.default_rng(0).poisson(1 + 8 * y)
    model = gp.StrategicLogisticRegression(threat).fit(X.assign(posts=posts), y)
    assert model.objective_ == pytest.approx(without.objective_, abs=1e-3)


def test_tall_table_reaches_the_optimum_of_its_distinct_rows():
    (X, y), threat = counts(8), threat_of(*CASES["small steps"])
    small = gp.StrategicLogisticRegression(threat).fit(X, y)
    repeat = np.arange(len(X)).repeat(90)
    large = gp.StrategicLogisticRegression(threat).fit(X.iloc[repeat], y[repeat])
    assert large.objective_ == pytest.approx(small.objective_, rel=1e-4)


def test_empty_messages_under_both_labels_take_few_more_steps():
    rng = np.random.default_rng(0)
    words = (1500 ** rng.random((1000, 20))).astype(int)
    y = rng.normal(size=1500)[words].sum(axis=1) > rng.logistic(size=1000)
    texts = pd.Series([" ".join(f"w{word}" for word in row) for row in words])
    cost = gp.FeatureCost({"text": {"add_word": 1, "drop_word": 2}})
    model = gp.StrategicLogisticRegression(gp.Threat(cost, favorable=True, gain=3))
    full, gappy = (
        model.fit(texts.mask(rng.random(1000) < share, "").to_frame("text"), y).n_iter_
        for share in (0, 0.3)
    )
    assert gappy < 2 * full


@pytest.mark.parametrize("others", [0, 19])
@pytest.mark.parametrize("switches", [(80, 40), (80, 20)])
def test_claims_that_the_gain_cannot_all_buy_reach_the_exact_objective(
    switches, others, monkeypatch
):
    rng = np.random.default_rng(0)
    y = rng.random(600) < 0.6
    X = pd.DataFrame(rng.normal(size=(600, 1 + others)) + 0.1 * y[:, None]).add_prefix("x")
    prices = {name: {"up": 100.0} for name in X}
    for size, switch in zip((20, 4), switches, strict=True):
        X[f"of {size}"] = (size * rng.beta(1 + 3 * y, 4 - 3 * y)).astype(int).astype(str)
        prices[f"of {size}"] = {"switch": switch}
    threat = gp.Threat(gp.FeatureCost(prices), favorable=True, gain=100)
    model = gp.StrategicLogisticRegression(threat).fit(X, y)
    assert logistic.pooled(model._prices(Table.of(X)), model.encoding_, 100, 100)
    monkeypatch.setattr(logistic, "pooled", lambda *_: None)
    exact = gp.StrategicLogisticRegression(threat, tol=1e-5).fit(X, y)
    assert model.objective_ == pytest.approx(exact.objective_, abs=0.003)
