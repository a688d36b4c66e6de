"""The general search, for models whose structure cannot be read."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.svm import SVC

import gameproof as gp
from tests.support.opaque import Decisions, Probabilities
from tests.support.trees import (
    GAIN,
    PRICES,
    applicants,
    assert_valid,
    enumerated_prices,
    make,
    people,
    random_prices,
    threat_of,
)

either_view = pytest.mark.parametrize("hide", [Decisions, Probabilities])


@pytest.mark.parametrize(("seed", "hide"), list(enumerate([Decisions, Probabilities] * 2)))
def test_attacks_keep_the_threat_and_few_are_missed(hide, seed):
    options = {"jobs": True, "empty": seed > 1}
    X, y = people(seed, **options)
    model, favorable = make("lightgbm").fit(X, y), seed % 2
    X, prices = applicants(X, seed), random_prices(seed, **options)

    def accepts(rows):
        return model.predict(rows) == favorable

    response = gp.best_response(hide(model), X, threat_of(prices, favorable))
    assert_valid(response, accepts, X, prices)
    assert not response.exact[~accepts(X)].any()
    cheapest = enumerated_prices(accepts, X, prices, {})
    assert (response.price >= cheapest - 1e-4).all()
    assert response.moved.sum() >= 0.85 * (~accepts(X) & (cheapest < GAIN)).sum() > 0


@pytest.mark.parametrize(
    "model",
    [
        SVC(),
        GaussianNB(),
        KNeighborsClassifier(),
        make_pipeline(PolynomialFeatures(), StandardScaler(), LogisticRegression()),
        CalibratedClassifierCV(KNeighborsClassifier(), cv=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_audit_shows_attacks_found_and_proves_nobody_safe(model):
    X, y = people(0)
    model.fit(X, y)
    X, y, prices = applicants(X, 0, 12), y[:12], PRICES
    response = gp.best_response(model, X, threat_of(prices))
    assert_valid(response, lambda rows: model.predict(rows) == 1, X, prices)
    result = gp.audit(model, X, y, threat_of(prices))
    assert not result.exact_search
    assert result.accuracy["cheaters"] < result.accuracy["nobody"]
    assert result.floor == pytest.approx((model.predict(X)[y == 1] == 1).mean() / 2)
    assert result.cheaters_stopped["cheaters"] == pytest.approx(0)


@pytest.mark.parametrize(
    ("cost", "price"),
    [
        (gp.NormCost(1), lambda d: np.abs(d).sum(axis=1)),
        (gp.NormCost(2, [1, 2, 1, np.inf]), lambda d: np.linalg.norm(d * [1, 2, 1, 1e12], axis=1)),
        (gp.NormCost(np.inf), lambda d: np.abs(d).max(axis=1)),
        (gp.QuadraticCost(0.5), lambda d: 0.5 * (d**2).sum(axis=1)),
        (
            gp.MixedCost([1, -1, 0, 0], 0.3),
            lambda d: 0.7 * np.maximum(0, d[:, 0] - d[:, 1]) + 0.3 * (d**2).sum(axis=1),
        ),
    ],
    ids=["l1", "l2", "max", "quadratic", "mixed"],
)
def test_hidden_trees_under_other_costs(cost, price):
    X, y = people(1)
    model, X, y = Probabilities(make("forest").fit(X, y)), X[:16], y[:16]
    threat = gp.Threat(cost, favorable=1, gain=1.2)
    response = gp.best_response(model, X, threat)
    before, paid = model.predict(X) == 1, price((response.X - X).to_numpy())
    assert response.moved.any()
    assert_array_equal(model.predict(response.X) == 1, before | response.moved)
    assert_allclose(paid, np.where(response.moved, response.price, 0), atol=1e-6)
    assert (paid < 1.2).all()
    assert not response.exact[~before].any()
    assert not gp.audit(model, X, y, threat).exact_search


@either_view
def test_prices_are_close_to_the_distance_from_a_hidden_plane(hide):
    X = np.random.default_rng(0).normal(size=(60, 3))
    model = LogisticRegression().fit(X, X @ [1, -2, 0.5] > 0)
    distance = np.maximum(0, -model.decision_function(X)) / np.linalg.norm(model.coef_)
    response = gp.best_response(hide(model), X, gp.Threat(gp.NormCost(), favorable=True, gain=1))
    assert (response.price >= distance - 1e-9).all()
    near = (distance > 0) & (distance < 0.7)
    assert response.moved[near].all()
    assert response.price[near].sum() < 1.25 * distance[near].sum()


@either_view
def test_each_row_keeps_to_its_own_gain(hide):
    X = pd.DataFrame({"income": [0.0, 0, 4, 4], "stake": [1.0, 3, 1, 3]})
    model = hide(LogisticRegression().fit(X, [0, 0, 1, 1]))
    response = gp.best_response(model, X, threat_of({"income": {"up": 1}}, gain="stake"))
    assert response.moved.tolist() == [False, True, False, False]


def test_threshold_applies_to_a_hidden_model():
    X, y = people(2)
    model, X, prices = make("lightgbm").fit(X, y), applicants(X, 2, 12), PRICES
    response = gp.best_response(Probabilities(model), X, threat_of(prices), threshold=0.8)
    assert_valid(response, lambda rows: model.predict_proba(rows)[:, 1] >= 0.8, X, prices)
    assert response.moved.any()
    with pytest.raises(gp.InputError, match="threshold"):
        gp.best_response(Decisions(model), X, threat_of(prices), threshold=0.8)


def test_search_is_repeatable_and_leaves_its_input_alone():
    X, y = people(3)
    model, X = Decisions(make("forest").fit(X, y)), applicants(X, 3, 10)
    original = X.copy()
    first, second = (gp.best_response(model, X, threat_of(PRICES)) for _ in range(2))
    pd.testing.assert_frame_equal(first.X, second.X)
    pd.testing.assert_frame_equal(X, original)
