"""scikit-learn's estimator contract."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_classifiers_train, parametrize_with_checks

import gameproof as gp


def threat(cost, who="cheaters"):
    # Nearly all checks have a label 1. They expect a plain model's accuracy, so gaming is dear.
    return gp.Threat(cost, favorable=1, gain=0.01, who=who)


ESTIMATORS = [
    gp.StrategicLogisticRegression(threat(gp.NormCost())),
    gp.StrategicLogisticRegression(threat(gp.FeatureCost({0: {"up": 1.0, "missing": "stays"}}))),
    gp.StrategicLogisticRegression(threat(gp.QuadraticCost(100), who="everyone")),
    gp.CutoffClassifier(threat(gp.LinearCost({0: 1.0}))),
    gp.NashLogisticRegression(threat(gp.QuadraticCost(100))),
    gp.NashSVM(threat(gp.QuadraticCost(100), who="everyone")),
    gp.StackelbergClassifier(threat(gp.QuadraticCost(100))),
    gp.StrategicBoostingClassifier(
        threat(gp.FeatureCost({0: {"up": 1.0, "missing": "stays"}})), n_estimators=10
    ),
]


each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda e: type(e).__name__)


def exceptions(estimator):
    """Checks that cannot pass, and why. A test below stands in for each."""
    reasons = {
        "check_classifiers_classes": "no one favorable label is in all of its sets of labels",
        "check_dtype_object": "it wants a TypeError for a dict in a cell, but gets an InputError",
    }
    if isinstance(estimator, gp.CutoffClassifier):
        reasons["check_classifiers_train"] = "it needs a direction that suits its two columns"
    if isinstance(estimator, gp.StrategicBoostingClassifier):
        for data in ["dense", "sparse"]:
            reasons[f"check_sample_weight_equivalence_on_{data}_data"] = (
                "LightGBM places its bins by counting rows, whatever their weights"
            )
    return reasons


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=exceptions)
def test_estimator_checks(estimator, check):
    check(estimator)


def separable_rows():
    X = np.random.default_rng(0).normal(size=(40, 2))
    X[:, 0] += 3 * np.sign(X[:, 0])
    return X, (X[:, 0] > 0).astype(int)


@each_estimator
@pytest.mark.parametrize("labels", [("one", "two"), ("two", "one"), (1, -1), (True, False)])
def test_any_two_labels(estimator, labels):
    X, deserving = separable_rows()
    y = np.array(labels)[deserving]
    model = clone(estimator).set_params(threat__favorable=labels[1]).fit(X, y)
    assert model.classes_.tolist() == sorted(labels)
    assert_array_equal(model.predict(X), y)
    assert_array_equal(model.decision_function(X) > 0, y == max(labels))


@each_estimator
def test_object_array_must_hold_numbers(estimator):
    X, y = separable_rows()
    X = X.astype(object)
    assert_array_equal(clone(estimator).fit(X, y).predict(X), y)
    X[0, 0] = {"not": "a number"}
    with pytest.raises(gp.InputError, match="Column 0"):
        clone(estimator).fit(X, y)


def test_cutoff_passes_the_training_check_with_a_suitable_direction():
    check_classifiers_train("CutoffClassifier", gp.CutoffClassifier(threat(gp.LinearCost([0, -1]))))


def test_boosting_weights_equal_repeats_when_every_value_has_its_own_bin(monkeypatch):
    monkeypatch.setattr("gameproof.learners.boosting._PLENTY_PER_CLASS", 0)  # folds split repeats
    rng = np.random.default_rng(0)
    X, counts = rng.integers(4, size=(600, 2)), rng.integers(4, size=600)
    y = (X.sum(axis=1) + rng.normal(size=600) > 3).astype(int)
    weighted = clone(ESTIMATORS[-1]).fit(X, y, counts)
    repeated = clone(ESTIMATORS[-1]).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-5)


@each_estimator
def test_columns_are_matched_by_name(estimator):
    X, y = separable_rows()
    X = pd.DataFrame(X, columns=["income", "age"])
    model = clone(estimator).fit(X, y)
    assert model.feature_names_in_.tolist() == ["income", "age"]
    assert_array_equal(model.predict(X[["age", "income"]]), y)
    with pytest.raises(gp.InputError, match="income"):
        model.predict(X.rename(columns={"income": "salary"}))


def test_threat_can_be_searched_without_being_changed():
    X = np.random.default_rng(0).normal(size=(200, 2))
    y = (X[:, 0] > 0).astype(int)
    real = gp.Threat(gp.NormCost(scale=1.0), favorable=1, gain=1, who="everyone")
    model = gp.StrategicLogisticRegression(clone(real))
    grid = {"threat__gain": [0.1, 2], "threat__cost__scale": [0.5, 2]}
    search = GridSearchCV(
        model, grid, cv=2, scoring=lambda m, X, y: gp.audit(m, X, y, real).accuracy["everyone"]
    )
    search.fit(X, y)
    assert search.best_params_ == {"threat__gain": 2, "threat__cost__scale": 2}
    assert (model.threat.gain, model.threat.cost.scale) == (1, 1)
