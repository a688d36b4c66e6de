"""Means of models, against enumeration and integer programs."""

import numpy as np
import pytest
from imblearn.ensemble import EasyEnsembleClassifier
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier, VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import gameproof as gp
from tests.support.oracles import linear_model
from tests.support.trees import (
    JOBS,
    NUMBERS,
    applicants,
    assert_valid,
    enumerated_prices,
    make,
    people,
    random_prices,
    threat_of,
)


def encoded(*steps, unknown="ignore"):
    numbers = SimpleImputer(add_indicator=True), NUMBERS
    jobs = OneHotEncoder(handle_unknown=unknown, sparse_output=False), ["job"]
    return make_pipeline(make_column_transformer(numbers, jobs), *steps)


def soft_vote(*members, weights=None):
    named = [(f"m{place}", member) for place, member in enumerate(members)]
    return VotingClassifier(named, voting="soft", weights=weights)


MEANS = {
    "calibrated trees": lambda: CalibratedClassifierCV(make("lightgbm"), cv=3),
    "isotonic": lambda: CalibratedClassifierCV(make("hist"), method="isotonic", cv=2),
    "calibrated linear": lambda: CalibratedClassifierCV(encoded(LogisticRegression())),
    "vote": lambda: soft_vote(
        encoded(LogisticRegression()), make("xgboost"), encoded(make("forest")), weights=[1, 2, 1]
    ),
    "nested": lambda: FixedThresholdClassifier(
        soft_vote(CalibratedClassifierCV(make("lightgbm"), cv=2), make("hist")), threshold=0.6
    ),
    "bagging": lambda: encoded(
        BaggingClassifier(LogisticRegression(), 3, max_features=0.7, random_state=0)
    ),
    "easy": lambda: encoded(EasyEnsembleClassifier(2, make("adaboost"), random_state=0)),
}


@pytest.mark.parametrize(("seed", "name"), list(enumerate(MEANS)))
def test_prices_equal_enumeration(name, seed):
    X, y = people(seed, jobs=True, empty=True)
    prices, favorable = random_prices(seed, jobs=True, empty=True), seed % 2
    if name not in ("calibrated trees", "isotonic", "nested", "easy"):
        for column in NUMBERS[:3]:  # so that enumeration meets every point of a slope
            prices[column]["integer"] = True
    prices["debt"]["fee"] = 0.2
    model, X = MEANS[name]().fit(X, y), applicants(X, seed, 14)

    def accepts(rows):
        return model.predict(rows) == favorable

    response = gp.best_response(model, X, threat_of(prices, favorable))
    assert_valid(response, accepts, X, prices)
    assert_allclose(response.price, enumerated_prices(accepts, X, prices, {}), atol=1e-4)
    assert response.exact.all()
    assert response.moved.any()
    result = gp.audit(model, X, y[:14], threat_of(prices, favorable))
    assert_array_equal(result.per_row.gets_in, np.isfinite(response.price))
    assert result.unproven == 0


def test_members_that_want_different_moves():
    """Each alone could be bought, but their mean needs the budget in both columns."""
    vote = soft_vote(LogisticRegression(), LogisticRegression()).fit([[0, 0], [1, 1]], [0, 1])
    vote.estimators_ = [linear_model([3, 0], -3), linear_model([0, 2], -3)]
    X = np.array([[0.0, 0.0], [0.4, 0.1], [0.6, 0.0]])
    threat = threat_of({0: {"up": 1, "max": 1.2}, 1: {"up": 1}}, gain=2)
    # The mean of two sigmoids is over a half when 3a + 2b > 6, and a is the cheaper.
    expected = (1.2 - X[:, 0]) + (1.2 - X[:, 1])
    result = gp.audit(vote, X, [0, 0, 1], threat)
    assert result.unproven == 0
    assert result.per_row.gets_in.tolist() == (expected < 2).tolist() == [False, True, True]
    assert_allclose(gp.best_response(vote, X, threat).price[1:], expected[1:], rtol=1e-3)


@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 100), (np.float64, 1e6)])
def test_a_best_point_that_rounding_makes_too_dear(dtype, offset):
    rng = np.random.default_rng(0)
    X = (offset + rng.normal(size=(80, 1))).astype(dtype)
    y = (X[:, 0] - offset + rng.normal(size=80) > 0).astype(int)
    linear = make_pipeline(StandardScaler(), LogisticRegression())
    model = CalibratedClassifierCV(linear, method="isotonic", cv=2).fit(X, y)
    for gain in (1.9, 2):
        rows = gp.audit(model, X, y, threat_of({0: {"up": 1.1}}, gain=gain)).per_row
        assert_array_equal(rows.gets_in, model.predict(X + dtype(gain / 1.1 - 1e-4)))


@pytest.mark.parametrize("unknown", ["ignore", "error"])
def test_one_price_buys_what_all_members_take(unknown):
    X, y = people(3, jobs=True)
    model = soft_vote(encoded(LogisticRegression(), unknown=unknown), make("lightgbm")).fit(X, y)
    X = X[:60].astype({"job": "category"})
    response = gp.best_response(model, X, threat_of({"job": {"switch": 1}}))
    claims = JOBS + ["astronaut"] * (unknown == "ignore")
    works = [model.predict(X.assign(job=job).astype({"job": "category"})) for job in claims]
    assert_array_equal(np.isfinite(response.price), np.any(works, axis=0))
    assert response.exact.all()


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (soft_vote(make("tree"), KNeighborsClassifier()), "KNeighborsClassifier"),
        (soft_vote(make("tree"), make("forest")).set_params(voting="hard"), "voting='soft'"),
    ],
)
def test_one_unknown_member_leaves_no_proof(model, reason):
    X, y = people(0)
    result = gp.audit(model.fit(X, y), X[:20], y[:20], threat_of(random_prices(0)), search_limit=20)
    assert not result.exact_search
    assert reason in " ".join(result.notes)


def test_a_falling_calibration_leaves_no_proof():
    X, y = people(0)
    model = CalibratedClassifierCV(make("tree"), cv=2).fit(X, y)
    calibrator = model.calibrated_classifiers_[1].calibrators[0]
    calibrator.a_, calibrator.b_ = 0.5, 1.0  # below a half everywhere, so no decision shows it
    result = gp.audit(model, X[:20], y[:20], threat_of(random_prices(0)), search_limit=20)
    assert not result.exact_search


def test_a_limit_on_rejections_and_the_report():
    X, y = people(1)
    model = CalibratedClassifierCV(make("lightgbm"), cv=2).fit(X, y)
    X, y, prices = X[:60], y[:60], random_prices(1)
    result = gp.audit(model, X, y, threat_of(prices), max_rejected=0.3)
    cut = result.trials[0].probability
    expected = enumerated_prices(lambda rows: model.predict_proba(rows)[:, 1] >= cut, X, prices, {})
    assert_array_equal(result.per_row.gets_in, np.isfinite(expected))
    curve = result.details.thresholds
    assert_allclose(curve.cheaters_stopped, curve.stopped_at_most)
