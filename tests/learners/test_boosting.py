"""The boosted learner."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_array_equal

import gameproof as gp
from tests.support.trees import (
    applicants,
    assert_valid,
    enumerated_prices,
    people,
    random_prices,
    threat_of,
)

THREAT = threat_of({"claim": {"up": 1.0}, "proof": {"up": 8.0}}, gain=2.5)


def claimants(seed, rows=1500):
    """`claim` tells most but is cheap to fake. `age` is fixed, and no line can use it."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=rows)
    X = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["claim", "proof", "age"])
    return X + np.c_[2.5 * y, y, 2.5 * y * rng.choice([-1, 1], rows)], y


@pytest.mark.parametrize("favorable", [0, 1])
def test_floor_beats_plain_lightgbm_and_the_linear_learner(favorable):
    threat = threat_of({"claim": {"up": 1.0}, "proof": {"up": 8.0}}, favorable, 2.5)
    train, test = ((X, y if favorable else 1 - y) for X, y in (claimants(0), claimants(1, 600)))
    hardened, plain, linear = (
        gp.audit(model.fit(*train), *test, threat)
        for model in [
            gp.StrategicBoostingClassifier(threat, n_estimators=40, num_leaves=8),
            LGBMClassifier(n_estimators=40, num_leaves=8, n_jobs=1, verbose=-1),
            gp.StrategicLogisticRegression(threat),
        ]
    )
    assert (hardened.exact_search, hardened.unproven) == (True, 0)
    assert hardened.floor > plain.bounds["cheaters"][1] + 0.1
    assert hardened.floor > linear.floor + 0.05


@pytest.fixture(scope="module", params=[0, 1])
def fitted(request):
    """A model of a frame with categories and empty cells, for either favorable label."""
    X, y = people(request.param, rows=800, jobs=True, empty=True)
    prices = random_prices(request.param, jobs=True, empty=True)
    prices["net income"] |= {"up": 3.1, "down": 3.1}
    threat = threat_of(prices, favorable=request.param)
    model = gp.StrategicBoostingClassifier(threat, n_estimators=20, num_leaves=8).fit(X, y)
    return model, X, y, prices


def test_no_enumerated_attack_beats_the_response(fitted):
    model, X, _, prices = fitted
    X = applicants(X, 0, 60)

    def accepts(rows):
        return model.predict(rows) == model.threat.favorable

    response = gp.best_response(model, X, model.threat)
    assert_valid(response, accepts, X, prices)
    assert response.exact.all()
    assert 0 < accepts(X).mean() < 1
    assert (response.price <= enumerated_prices(accepts, X, prices, {}) + 1e-4).all()


def test_round_trip(fitted, tmp_path):
    model, X, y, _ = fitted
    gp.save(model, tmp_path / "model.json")
    loaded = gp.load(tmp_path / "model.json")
    assert type(loaded) is gp.StrategicBoostingClassifier
    assert (loaded.n_estimators, loaded.num_leaves) == (20, 8)
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert gp.audit(loaded, X, y, loaded.threat).floor == gp.audit(model, X, y, model.threat).floor


def test_categories_are_matched_by_name(fitted):
    model, X, _, _ = fitted
    reordered = X["job"].cat.reorder_categories(X["job"].cat.categories[::-1])
    for job in [reordered, X["job"].astype(object)]:
        assert_array_equal(model.predict_proba(X.assign(job=job)), model.predict_proba(X))


def test_ignored_columns_are_not_read():
    X, y = claimants(0, 300)
    threat = gp.Threat(THREAT.cost, favorable=1, gain=2.5, ignore=["leak"])
    model = gp.StrategicBoostingClassifier(threat, n_estimators=5).fit(X.assign(leak=y), y)
    assert_array_equal(*(model.predict_proba(X.assign(leak=value)) for value in (0, 1)))


def test_dearer_false_accepts_let_fewer_in():
    X, y = claimants(0, 600)

    def accepted(false_accept):
        stakes = {"false_accept": false_accept, "false_reject": 1}
        threat = gp.Threat(THREAT.cost, favorable=1, gain=2.5, stakes=stakes)
        return gp.StrategicBoostingClassifier(threat, n_estimators=20).fit(X, y).predict(X).mean()

    assert accepted(5) < accepted(1) < accepted(0.2)


def test_other_costs_are_refused():
    threat = gp.Threat(gp.LinearCost([1, 1, 1]), favorable=1, gain=1)
    model = gp.StrategicBoostingClassifier(threat)
    with pytest.raises(gp.InputError, match="cannot use LinearCost"):
        model.fit(*claimants(0, 100))


def test_compare_takes_the_learner_by_name():
    hardened = gp.compare(*claimants(0, 400), THREAT, learner="boosting").audits["hardened"]
    assert [type(trial.model) for trial in hardened.trials] == [gp.StrategicBoostingClassifier] * 5
    assert hardened.floor > 0.7


def test_the_shortcuts_do_without_a_priced_follower():
    X, y = claimants(0, 200)
    X["total"] = X["claim"] + X["proof"]
    cost = gp.FeatureCost({name: {"up": 1.0} for name in ("claim", "proof", "total")})
    threat = gp.Threat(cost, favorable=1, gain=2.5, derived={"total": "claim + proof"})
    learner = gp.StrategicBoostingClassifier(threat, n_estimators=5)
    frozen = gp.compare(X, y, threat, learner, (X, y))["unchangeable"]
    assert frozen.floor == frozen.accuracy["nobody"] > 0.6
