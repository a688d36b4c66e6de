"""The correction of a logistic model's scores on its own rows, against really leaving them out."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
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


def test_rows_of_rare_categories_move_as_they_do_when_left_out():
    random = np.random.default_rng(0)
    y = np.arange(3000) % 2 == 0
    X = pd.DataFrame({0: random.normal(size=3000) + y, 1: random.zipf(2, 3000).astype(str)})
    model = gp.StrategicLogisticRegression(THREAT, alpha=1e-3).fit(X, y)
    data, own = dataset_of(X, y, THREAT, None), model.acceptance_score(X)
    pull = pulls(model, data, leaders_of(data, THREAT))
    rows = as_if_left_out(HeldOut(y, *np.ones((3, 3000)), *[own[None]] * 3), pull[None])
    design = np.column_stack([X[0] / X[0].std(), pd.get_dummies(X[1])])
    plain = LogisticRegression(C=1 / 3, solver="newton-cholesky", tol=1e-10)
    before = plain.fit(design, y).decision_function(design)
    for row in np.flatnonzero(X[1].map(X[1].value_counts()).between(2, 20))[:5]:
        plain.fit(np.delete(design, row, 0), np.delete(y, row))
        moved = before[row] - plain.decision_function(design[[row]])[0]
        assert own[row] - rows.honest[0, row] == pytest.approx(moved, rel=0.25)


def test_a_heavy_row_moves_about_as_it_does_when_left_out():
    X, y, _, _ = fitted(2000, 2)
    X[0], weights = -3, np.append(200, np.ones(1999))
    model = gp.StrategicLogisticRegression(THREAT, alpha=1e-8).fit(X, y, sample_weight=weights)
    data, own = dataset_of(X, y, THREAT, weights), model.acceptance_score(X)
    pull = pulls(model, data, leaders_of(data, THREAT))
    rows = as_if_left_out(HeldOut(y, *np.ones((3, 2000)), *[own[None]] * 3), pull[None])
    moved = own[0] - LogisticRegression(C=1e8).fit(X[1:], y[1:]).decision_function(X[:1])[0]
    assert own[0] - rows.honest[0, 0] == pytest.approx(moved, rel=0.3)


@pytest.mark.parametrize("layout", ["csr_matrix", "csc_matrix", "coo_matrix", "csr_array"])
def test_a_policy_is_the_same_on_sparse_rows(layout):
    X, y, _, _ = fitted(600, 4)
    X, threat = np.maximum(X, 0), gp.Threat(THREAT.cost, favorable=True, gain=1)
    dense, thin = (
        gp.Policy(threat, "logistic", max_rejected=0.1).fit(rows, y).predict(X)
        for rows in (X, getattr(sparse, layout)(X))
    )
    assert (dense == thin).mean() > 0.995
