"""Native boosters, rarer objectives, naive Bayes and balanced ensembles, against enumeration."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from imblearn import ensemble
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import naive_bayes
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.tree import DecisionTreeClassifier

import gameproof as gp
from gameproof.models.foreign_files import _load
from tests.support.trees import (
    PRICES,
    applicants,
    assert_valid,
    enumerated_prices,
    make,
    people,
    random_prices,
    threat_of,
)

LIGHT = {"num_leaves": 6, "min_data_per_group": 5, "verbose": -1, "num_threads": 1, "eta": 0.4}
TWO = {"num_class": 2}
WHOLE = {
    "net income": {"up": 1.13, "down": 0.87, "min": 0, "integer": True},
    "debt": {"up": 1.41, "down": 0.93, "min": 0, "integer": True, "fee": 0.2},
}


def matrix(X, y=None):
    return xgboost.DMatrix(X, y, enable_categorical=True)


def extreme(X, y, **params):
    return xgboost.train({"objective": "binary:logistic", "nthread": 1} | params, matrix(X, y), 6)


def decisions(model, X):
    """By the library's own `predict`, as its users read it."""
    if isinstance(model, xgboost.Booster):
        margins = model.predict(matrix(X), output_margin=True)
        return margins > 0 if margins.ndim == 1 else margins.argmax(axis=1)
    answers = model.predict(X)
    return answers > 0.5 if answers.ndim == 1 else answers.argmax(axis=1)


def assert_enumerated(model, X, prices, favorable, threshold=None):
    def accepts(rows):
        if threshold:
            return (model.predict_proba(rows)[:, 1] >= threshold) == favorable
        return decisions(model, rows) == favorable

    response = gp.best_response(model, X, threat_of(prices, favorable), threshold=threshold)
    assert response.exact.all()
    assert response.moved.any()
    assert_allclose(response.price, enumerated_prices(accepts, X, prices, {}), atol=1e-3)
    assert_valid(response, accepts, X, prices)


TREES = {
    "lightgbm": lambda X, y: lightgbm.train(
        LIGHT | {"objective": "binary"}, lightgbm.Dataset(X, y), 6
    ),
    "lightgbm softmax": lambda X, y: lightgbm.train(
        LIGHT | TWO | {"objective": "multiclass", "feature_fraction": 0.7},
        lightgbm.Dataset(X, y),
        6,
    ),
    "xgboost": lambda X, y: extreme(X, y, max_depth=3),
    "xgboost raw": lambda X, y: extreme(X, y, max_depth=3, objective="binary:logitraw"),
    "xgboost softmax": lambda X, y: extreme(X, y, max_depth=3, objective="multi:softmax", **TWO),
    "dart": make("xgboost", booster="dart", rate_drop=0.5).fit,
    "raw": make("xgboost", objective="binary:logitraw").fit,
    "softprob": make("xgboost", objective="multi:softprob", subsample=0.7, **TWO).fit,
    "softmax": make("xgboost", objective="multi:softmax", **TWO).fit,
    "multiclass": make("lightgbm", objective="multiclass", **TWO).fit,
    "ova": make("lightgbm", objective="multiclassova", sigmoid=0.7, **TWO).fit,
}


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(TREES)))
def test_boosted_trees_equal_enumeration(seed, kind):
    X, y = people(seed, jobs=True, empty=True)
    y[:60] = 1  # so that the score does not start from zero
    model, prices = TREES[kind](X, y), random_prices(seed, jobs=True, empty=True)
    assert_enumerated(model, applicants(X, seed, 16), prices, seed % 2)
    if hasattr(model, "predict_proba"):
        assert_enumerated(model, applicants(X, seed, 16), prices, 1 - seed % 2, threshold=0.6)


@pytest.mark.parametrize(
    "model",
    [
        ensemble.BalancedRandomForestClassifier(5, max_depth=4),
        ensemble.BalancedBaggingClassifier(DecisionTreeClassifier(max_depth=4), 5, max_features=3),
        ensemble.RUSBoostClassifier(DecisionTreeClassifier(max_depth=2), n_estimators=6),
    ],
    ids=lambda model: type(model).__name__,
)
def test_balanced_ensembles_equal_enumeration(model):
    X, y = people(3)
    y[:80] = 0
    model = clone(model).set_params(random_state=0).fit(X, y)
    for favorable in (0, 1):
        assert_enumerated(model, applicants(X, 0, 24), PRICES, favorable)


@pytest.mark.parametrize("objective", ["binary:logistic", "binary:logitraw", "multi:softprob"])
def test_gblinear_equals_enumeration(objective):
    X, y = people(1, empty=True)
    y[:60] = 1
    options = {"booster": "gblinear", "objective": objective} | (
        TWO if "multi" in objective else {}
    )
    prices = {name: rule | {"missing": 2, "blank": 1.7} for name, rule in WHOLE.items()}
    model = xgboost.XGBClassifier(n_estimators=9, n_jobs=1, **options).fit(X, y)
    assert_enumerated(model, X[:25], prices, 1)
    assert_enumerated(model, X[:25], prices, 0, threshold=0.4)
    assert_enumerated(extreme(X, y, **options), X[:25], prices, 0)


def test_gblinear_is_passed_in_float32():
    X, y = people(1)
    model = extreme(X := X * 1000 + 1e4, y, booster="gblinear")
    response = gp.best_response(model, X, threat_of({"debt": {"up": 1, "down": 1}}, gain=1e9))
    assert response.exact.all()
    assert decisions(model, response.X).all()
    short = X + 0.99 * (response.X - X)
    assert not decisions(model, short)[response.price > 100].any()


@pytest.mark.parametrize("favorable", [0, 1])
@pytest.mark.parametrize(
    "model",
    [naive_bayes.MultinomialNB(), naive_bayes.ComplementNB(), naive_bayes.BernoulliNB(binarize=2)],
)
def test_naive_bayes_equals_enumeration(model, favorable):
    X, y = people(2)
    y[:30] = 1
    assert_enumerated(
        clone(model).fit(X, y), X[:25], WHOLE, favorable, threshold=0.6 * favorable or None
    )


def test_a_calibration_may_cut_raw_scores_below_zero():
    X, y = people(0)
    raw = FrozenEstimator(make("xgboost", objective="binary:logitraw").fit(X, y))
    model = CalibratedClassifierCV(raw).fit(X, y)
    assert_enumerated(model, applicants(X, 0, 16), random_prices(0), 1, threshold=0.2)


def test_early_stopping_counts_as_in_the_boosters_own_predict(tmp_path):
    (X, y), (seen, labels) = people(0), people(1)
    light = lightgbm.train(
        LIGHT | {"objective": "binary"},
        lightgbm.Dataset(X, y),
        valid_sets=[lightgbm.Dataset(seen, labels)],
        callbacks=[lightgbm.early_stopping(6, verbose=False)],
        keep_training_booster=True,
    )
    assert light.best_iteration < light.num_trees()
    stopped = make("xgboost", n_estimators=50, early_stopping_rounds=6)
    booster = stopped.fit(X, y, eval_set=[(seen, labels)], verbose=False).get_booster()
    assert (decisions(booster, X) != stopped.predict(X)).any()
    for model in (light, booster, stopped):
        assert_enumerated(model, applicants(X, 0, 16), random_prices(0), 1)
    for model in (booster, stopped):
        model.save_model(path := tmp_path / "model.json")
        assert_array_equal(_load(path, "XGBoost").predict(X), decisions(model, X))


@pytest.mark.parametrize("kind", ["lightgbm", "xgboost"])
def test_a_booster_is_audited_and_compared(kind):
    (X, y), threat = people(0), threat_of(WHOLE)
    model = TREES[kind](X, y)
    result = gp.audit(model, X, y, threat, max_rejected=0.2)
    assert result.exact_search
    assert result.details.thresholds.threshold.between(0, 1).all()
    current = gp.compare(X, y, threat, test=(X, y), current=model)["current"]
    assert current.accuracy["nobody"] == pytest.approx((decisions(model, X) == y).mean())
    with pytest.raises(gp.InputError, match="only as 0"):
        gp.audit(model, X, np.where(y, "good", "bad"), threat_of(WHOLE, "good"))
    model.predict = model.predict
    assert not gp.audit(model, X[:20], y[:20], threat, search_limit=20).exact_search


def test_a_booster_for_regression_is_refused():
    X, y = people(0)
    with pytest.raises(gp.InputError, match="reg:squarederror"):
        gp.audit(extreme(X, y, objective="reg:squarederror"), X, pd.Series(y), threat_of(WHOLE))
