"""Trees under norms and quadratic costs, against enumeration with the model's own `predict`."""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from interpret.glassbox import ExplainableBoostingClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, KBinsDiscretizer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import gameproof as gp
from gameproof.data.table import Table
from gameproof.models.model import Model
from gameproof.search.per_row import best_scores
from tests.support.trees import make

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.integers(0, 5, (400, 3)).astype(float), columns=list("abc"))
y = (X.a + X.b - (X.c - 2) ** 2 + RANDOM.normal(size=400) > 3).astype(int)
ROWS = pd.DataFrame(RANDOM.uniform(0, 4, (16, 3)).round(2) + 0.003, columns=X.columns)
# Trained on whole numbers, trees split at those or halfway between them. LightGBM also
# splits at zero, which behind a scaler is the mean.
EDGES = np.add.outer([*np.arange(0, 4.5, 0.5), *X.mean()], [-1e-6, 1e-6]).ravel()
SCALE, GAIN = np.array([1.0, 0.7, 1.6]), 1.1
COSTS = {
    **{
        p: (gp.NormCost(p, SCALE), lambda shifts, p=p: np.linalg.norm(shifts * SCALE, p, axis=-1))
        for p in (1, 2, 3.5, np.inf)
    },
    "quadratic": (gp.QuadraticCost(SCALE), lambda shifts: shifts**2 @ SCALE),
}
WHOLE_STEPS = gp.Threat(gp.FeatureCost({"a": {"up": 1, "integer": True}}), favorable=1, gain=1.5)
MODELS = {
    "xgboost": lambda: make("xgboost"),
    "forest": lambda: make("forest"),
    "scaled": lambda: make_pipeline(StandardScaler(), make("lightgbm")),
    "bent": lambda: make_pipeline(FunctionTransformer(np.square), make("xgboost")),
    "binned": lambda: make_pipeline(
        KBinsDiscretizer(4, encode="onehot-dense", strategy="uniform"), make("xgboost")
    ),
    "catboost": lambda: CatBoostClassifier(10, depth=3, verbose=0, allow_writing_files=False),
    "ebm": lambda: ExplainableBoostingClassifier(
        interactions=1, outer_bags=1, max_rounds=20, n_jobs=1
    ),
    "own": lambda: gp.StrategicBoostingClassifier(WHOLE_STEPS, n_estimators=10),
}


@cache
def enumerated(name):
    """The model, each row's candidate shifts, and the chance of the label 1 after each."""
    model = MODELS[name]().fit(X, y)
    points = np.array([list(product(*([cell, *EDGES] for cell in row))) for row in ROWS.values])
    chances = model.predict_proba(pd.DataFrame(points.reshape(-1, 3), columns=X.columns))[:, 1]
    return model, points - ROWS.to_numpy()[:, None], chances.reshape(len(ROWS), -1)


@pytest.mark.parametrize("kind", COSTS)
@pytest.mark.parametrize("name", MODELS)
def test_cheapest_ways_in(name, kind):
    (model, shifts, chances), (cost, price_of) = enumerated(name), COSTS[kind]
    favorable = int(kind in (1, np.inf, "quadratic"))
    threat = gp.Threat(cost, favorable=favorable, gain=GAIN)
    cheapest = np.where((chances > 0.5) == favorable, price_of(shifts), np.inf).min(axis=1)
    response = gp.best_response(model, ROWS, threat, max_price=1.5)
    assert response.exact.all()
    assert response.moved.any()
    assert_allclose(response.price, np.where(cheapest < 1.5, cheapest, np.inf), atol=1e-5)
    assert_array_equal(model.predict(response.X) == favorable, cheapest < GAIN)
    paid = price_of((response.X - ROWS).to_numpy())[response.moved]
    assert_allclose(paid, response.price[response.moved])
    assert_allclose(paid, response.changes.groupby("row").price.sum())
    audit = gp.audit(model, ROWS, np.arange(len(ROWS)) % 2, threat)
    assert audit.unproven == 0
    assert_array_equal(audit.per_row.gets_in, cheapest < GAIN)


@pytest.mark.parametrize("kind", COSTS)
@pytest.mark.parametrize("name", ["xgboost", "binned"])
def test_best_scores(name, kind):
    (model, shifts, chances), (cost, price_of) = enumerated(name), COSTS[kind]
    threat, table = gp.Threat(cost, favorable=1, gain=GAIN), Table.of(ROWS)
    best = np.where(price_of(shifts) < GAIN, chances, 0).max(axis=1)
    for bound in best_scores(Model(model, table, threat), table, threat, gap=1e-4).best:
        assert_allclose(bound, np.log(best / (1 - best)), atol=2e-4)


@pytest.mark.parametrize("cost", [gp.NormCost(np.inf), gp.NormCost(2), gp.QuadraticCost(0.5)])
def test_nobody_pays_the_whole_gain(cost):
    model = DecisionTreeClassifier().fit([[0], [4]], [1, 0])  # accepts up to 2
    threat = gp.Threat(cost, favorable=1, gain=2)
    response = gp.best_response(model, np.array([[4], [3.99]], np.float32), threat)
    assert response.moved.tolist() == [False, True]
    assert response.exact.all()


def test_sparse_rows_pay_the_same():
    model, threat = make("forest").fit(X.values, y), gp.Threat(gp.NormCost(), favorable=1, gain=1)
    dense, thin = (gp.best_response(model, f(ROWS), threat) for f in (np.array, sparse.csr_array))
    assert thin.exact.all()
    assert_array_equal(thin.price, dense.price)


def test_columns_left_out_stay():
    threat = gp.Threat(gp.NormCost(np.inf, {"a": 1, "c": np.inf}), favorable=1, gain=GAIN)
    assert set(gp.best_response(enumerated("xgboost")[0], ROWS, threat).changes.column) == {"a"}


def test_a_power_that_could_overflow_is_probed():
    threat = gp.Threat(gp.NormCost(50), favorable=1, gain=GAIN)
    assert not gp.audit(
        enumerated("forest")[0], X[:20], y[:20], threat, search_limit=9
    ).exact_search


def test_empty_cells_are_refused():
    rows = ROWS.assign(a=ROWS.a.where(ROWS.index > 0))
    with pytest.raises(gp.InputError, match="'a' can change but has empty cells"):
        gp.best_response(
            enumerated("xgboost")[0], rows, gp.Threat(gp.NormCost(), favorable=1, gain=1)
        )


def test_a_policy_over_trees_and_its_report():
    policy = gp.Policy(WHOLE_STEPS, MODELS["own"](), 0.2).fit(X, y)
    shifts, (cost, price_of) = enumerated("xgboost")[1], COSTS[2]
    points = pd.DataFrame((ROWS.to_numpy()[:, None] + shifts).reshape(-1, 3), columns=X.columns)
    accepted = (policy.decide(points)["decision"] == "accept").to_numpy().reshape(len(ROWS), -1)
    audit = gp.audit(policy, ROWS, y[: len(ROWS)], gp.Threat(cost, favorable=1, gain=0.5))
    assert audit.unproven == 0
    assert_array_equal(audit.per_row.gets_in, (accepted & (price_of(shifts) < 0.5)).any(axis=1))
    assert len(audit.details.thresholds)
