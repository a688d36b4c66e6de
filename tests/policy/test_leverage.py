"""The correction of a logistic model's scores on its own rows, against really leaving them out."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

import gameproof as gp
from gameproof.learners.policy.leverage import as_if_left_out, pulls
from gameproof.learners.policy.thresholds import HeldOut
from gameproof.learners.splitting import leaders_of
from gameproof.threat.datasets import dataset_of

THREAT = gp.Threat(gp.FeatureCost({0: {"up": 1.0}}), favorable=True, gain=1, share=0)


def fitted(rows, columns, copies=1):
    random = np.random.default_rng(0)
    y = np.arange(rows) % 2 == 0
    X = random.normal(size=(rows, columns)) + 0.4 * y[:, None]
    X, y = X.repeat(copies, axis=0), y.repeat(copies)
    model = gp.StrategicLogisticRegression(THREAT, alpha=1e-8).fit(X, y)
    data = dataset_of(X, y, THREAT, None)
    return X, y, model.acceptance_score(X), pulls(model, data, leaders_of(data, THREAT))


@pytest.mark.parametrize("copies", [1, 3])
def test_scores_move_as_they_do_when_a_row_and_its_copies_are_left_out(copies):
    X, y, own, pull = fitted(200, 10, copies)
    rows = as_if_left_out(HeldOut(y, *np.ones((3, len(y))), *[own[None]] * 3), pull[None])
    plain = LogisticRegression(C=1e8, solver="newton-cholesky")
    left_out = cross_val_predict(
        plain,
        X,
        y,
        groups=np.arange(len(y)) // copies,
        cv=LeaveOneGroupOut(),
        method="decision_function",
    )
    assert np.abs(own - rows.honest).mean() == pytest.approx(
        np.abs(own - left_out).mean(), rel=0.15
    )
    assert np.abs(rows.honest - left_out).mean() < 0.4 * np.abs(own - left_out).mean()


def test_few_rows_for_each_weight_need_folds():
    assert fitted(200, 40)[-1] is None


def test_outliers_of_skewed_columns_move_as_they_do_when_left_out():
    random = np.random.default_rng(0)
    y = np.arange(400) % 2 == 0
    X = random.lognormal(0.3 * y[:, None], 1.5, (400, 8))
    model = gp.StrategicLogisticRegression(THREAT, alpha=1e-8).fit(X, y)
    data, own = dataset_of(X, y, THREAT, None), model.acceptance_score(X)
    pull = pulls(model, data, leaders_of(data, THREAT))
    rows = as_if_left_out(HeldOut(y, *np.ones((3, 400)), *[own[None]] * 3), pull[None])
    far, plain = X.argmax(axis=0), LogisticRegression(C=1e8, solver="newton-cholesky")
    left_out = [
        plain.fit(np.delete(X, row, 0), np.delete(y, row)).decision_function(X[[row]])[0]
        for row in far
    ]
    moved = np.median((own[far] - rows.honest[0, far]) / (own[far] - left_out))
    assert moved == pytest.approx(1, abs=0.3)
