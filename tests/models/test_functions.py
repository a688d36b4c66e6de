"""A plain function as the model."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import gameproof as gp

X = pd.DataFrame({"a": np.arange(40) % 8, "b": np.arange(40) // 8})
GOOD = (X.a >= 5).to_numpy()
NAMES = np.where(GOOD, "good", "bad")


def threat(favorable, column="a"):
    cost = gp.FeatureCost({column: {"up": 1, "integer": True}})
    return gp.Threat(cost, favorable=favorable, gain=2.5)


@pytest.mark.parametrize(
    ("function", "y", "favorable", "threshold"),
    [
        (lambda X: np.where(X.a >= 5, "good", "bad"), NAMES, "good", None),
        (lambda X: ["ok" if a >= 5 else "x" for a in X.a], np.where(GOOD, "ok", "x"), "ok", None),
        (lambda X: X.a >= 5, GOOD * 1, 1, None),
        (lambda X: X.a < 5, ~GOOD, False, None),
        (lambda X: np.where(X.a >= 5, -1.0, 1.0), 1 - 2 * GOOD, -1, None),
        (lambda X: 100 * X.a, GOOD * 1, 1, 500),
        (lambda X: 1 - X.a / 8, 1 - GOOD, 0, 0.5),
    ],
)
def test_a_function_is_probed(function, y, favorable, threshold):
    response = gp.best_response(function, X, threat(favorable), threshold=threshold)
    assert_array_equal(response.price, np.where(X.a >= 3, np.maximum(5 - X.a, 0), np.inf))
    assert_array_equal(response.exact, GOOD)
    result = gp.audit(function, X, y, threat(favorable), threshold=threshold, search_limit=100)
    assert (result.accuracy["nobody"], result.floor, result.exact_search) == (1, 0.5, False)


@pytest.mark.parametrize("rows", [X, pl.from_pandas(X), X.to_numpy()], ids=type)
def test_it_gets_rows_of_the_users_type_and_may_write_into_them(rows):
    is_array = isinstance(rows, np.ndarray)

    def decide(given):
        assert type(given) is type(rows)
        accepted = np.asarray(given)[:, 0] >= 5
        if is_array:
            given[:] = 0
        return accepted

    assert gp.best_response(decide, rows, threat(1, 0 if is_array else "a")).moved.sum() == 10


def test_scores_can_be_cut_at_a_limit_and_labels_compared():
    result = gp.audit(lambda X: 100 * X.a, X, GOOD, threat(True), max_rejected=0.1)
    assert result.accuracy["nobody"] == 1
    assert result.details.thresholds.threshold.max() > 100
    compared = gp.compare(X, GOOD, threat(True), test=(X, GOOD), current=lambda X: X.a >= 5)
    assert compared["current"].accuracy["nobody"] == 1
    assert gp.audit(lambda X: ["good"] * len(X), X, NAMES, threat("good")).floor == 0.5


@pytest.mark.parametrize(
    ("function", "favorable", "threshold", "message"),
    [
        (lambda X: X.a >= 5, "good", None, "labels themselves"),
        (lambda X: X.a >= 5, 0, None, "labels themselves"),
        (lambda X: X.a / 8, "good", 0.5, "rise toward the label 1"),
        (lambda X: X.a / 8, 1, None, "Give the threshold"),
        (lambda X: np.where(X.a >= 5, "Good", "bad"), "good", None, "one other label"),
        (lambda X: np.where(X.a >= 8, "Good", "bad"), "good", None, "one other label"),
        (lambda X: np.where(X.a >= 5, "good", "no"), "good", None, "has the label 'bad'"),
        (lambda X: ["yes"] * len(X), 1, 0.5, "cuts scores"),
        (lambda X: X.a.where(X.a > 0), 1, 0.5, "empty value"),
        (lambda X: X, 1, 0.5, "one label or score for each"),
        (lambda X: True, 1, None, "one label or score for each"),
    ],
)
def test_nothing_is_guessed(function, favorable, threshold, message):
    y = NAMES if favorable == "good" else GOOD * 1
    with pytest.raises(gp.InputError, match=message):
        gp.audit(function, X, y, threat(favorable), threshold=threshold)


def test_rules_may_come_before_it():
    ruled = gp.Rules(lambda X: X.a >= 5, reject=["b >= 4"], favorable=1)
    assert_array_equal(ruled.predict(X), GOOD & (X.b < 4))
    assert_array_equal(gp.best_response(ruled, X, threat(1)).moved, X.a.between(3, 4) & (X.b < 4))
