"""What one search keeps for the next must never change an answer."""

import gc
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.tree import DecisionTreeClassifier

import gameproof as gp
from gameproof._util.recent import Recent, bytes_in
from gameproof.data.table import Table
from gameproof.models.adapters import lightgbm
from gameproof.search import forests


def people(seed, count=300):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "income": np.where(rng.random(count) < 0.1, np.nan, rng.normal(size=count)),
            "years": rng.integers(0, 9, count),
            "job": pd.Categorical(rng.choice(["none", "part", "full", None], count)),
            "age": rng.normal(size=count),
        }
    )
    merit = X["income"].fillna(0) + X["years"] / 3 + X["age"] + 2 * (X["job"] == "full")
    return X, (merit + rng.normal(size=count) > 2).astype(int)


def new_threat():
    prices = {
        "income": {"up": 1.0, "missing": 0.0},
        "years": {"up": 0.4, "integer": True},
        "job": {"switch": {"full": 0.9, "part": 0.3}},
    }
    return gp.Threat(gp.FeatureCost(prices), favorable=1, gain=1.5)


X, y = people(0)
ROWS = X[:40]
MAKERS = {
    "logistic": lambda: gp.StrategicLogisticRegression(new_threat()),
    "boosting": lambda: gp.StrategicBoostingClassifier(new_threat(), n_estimators=10),
    "lightgbm": lambda: LGBMClassifier(n_estimators=10, min_data_per_group=5, n_jobs=1, verbose=-1),
}


@pytest.fixture(scope="module", params=MAKERS)
def fitted(request):
    return MAKERS[request.param]().fit(X, y)


def answer(model, rows, threat):
    response = gp.best_response(model, rows, threat)
    assert response.exact.all()
    return response.price


def fresh(model, rows, threat):
    """With nothing kept."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(forests, "_GRIDS", Recent(0))
        patch.setattr(lightgbm, "_FORESTS", Recent(0))
        return answer(model, rows, threat)


def test_one_person_gets_the_answer_of_the_crowd(fitted):
    threat, (rows, _) = new_threat(), people(1, 1100)  # too many to be read as a small frame
    crowd = gp.best_response(fitted, rows, threat)
    assert 0 < crowd.moved[:25].sum() < np.count_nonzero(crowd.price[:25])
    for k in range(25):
        alone = gp.best_response(fitted, rows[k : k + 1], threat)
        assert alone.exact[0]
        assert alone.price[0] == pytest.approx(crowd.price[k], abs=1e-6)
        assert fitted.predict(alone.X)[0] == np.isfinite(crowd.price[k])


def test_the_grid_is_made_once(monkeypatch):
    model, made, make = MAKERS["boosting"]().fit(X, y), [], forests.grid_of
    monkeypatch.setattr(forests, "_GRIDS", Recent(1))
    monkeypatch.setattr(forests, "grid_of", lambda *a, **k: made.append(1) or make(*a, **k))
    for k in range(20):
        answer(model, X[k : k + 1], new_threat())
    assert len(made) == 1


def test_a_refitted_model(fitted):
    model, threat = deepcopy(fitted), new_threat()
    before = answer(model, ROWS, threat)
    model.set_params(**({"n_estimators": 5} if hasattr(model, "n_estimators") else {}))
    after = answer(model.fit(*people(2)), ROWS, threat)
    assert not np.array_equal(after, before)
    assert np.array_equal(after, fresh(model, ROWS, threat))


def _lower_thresholds(model):
    model.trees_.forest.threshold[...] -= 0.3


def _move_leaf(model):
    model.booster_.set_leaf_output(0, 0, 5.0)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("logistic", lambda model: np.multiply(model.coef_, 0.5, out=model.coef_)),
        ("logistic", lambda model: model.encoding_.categories["job"].reverse()),
        ("boosting", _lower_thresholds),
        ("boosting", lambda model: model.trees_.forest.value.__iadd__(0.05)),
        ("boosting", lambda model: model.trees_.codes[2].reverse()),
        ("boosting", lambda model: model.trees_.ranks[2].fill(0)),
        ("lightgbm", _move_leaf),
        ("lightgbm", lambda model: model.booster_.pandas_categorical[0].reverse()),
    ],
)
def test_a_model_changed_in_place(name, change):
    model, threat = MAKERS[name]().fit(X, y), new_threat()
    threat.gain = 4
    before = answer(model, ROWS, threat)
    change(model)
    after = answer(model, ROWS, threat)
    assert not np.array_equal(after, before)
    assert np.array_equal(after, fresh(model, ROWS, threat))


def test_a_tree_changed_in_place():
    model = DecisionTreeClassifier().fit([[0], [4]], [0, 1])
    threat = gp.Threat(gp.FeatureCost({0: {"up": 1}}), favorable=1, gain=1.5)
    assert answer(model, [[0.0]], threat) == np.inf
    model.tree_.threshold[0] = 1
    assert answer(model, [[0.0]], threat) == pytest.approx(1)


@pytest.mark.parametrize(
    "change",
    [
        lambda prices: prices["income"].update(up=0.1),
        lambda prices: prices["job"]["switch"].update(full=0.01, none=0.02),
        lambda prices: prices.update(age={"up": 0.1}),
        lambda prices: prices["years"].update(empty=[7], missing="stays", blank=0.01),
    ],
)
def test_a_threat_changed_in_place(fitted, change):
    threat = new_threat()
    before = answer(fitted, ROWS, threat)
    change(threat.cost.prices)
    after = gp.best_response(fitted, ROWS, threat).price
    assert not np.array_equal(after, before)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(forests, "_GRIDS", Recent(0))
        assert np.array_equal(after, gp.best_response(fitted, ROWS, threat).price)


@pytest.mark.parametrize(
    "rows",
    [
        ROWS.astype({"income": "float32"}),
        ROWS.astype({"years": "Int64"}),
        ROWS.assign(job=ROWS["job"].cat.rename_categories({"part": "new"})),
        ROWS.assign(job=ROWS["job"].cat.reorder_categories(["part", "none", "full"])),
        ROWS[ROWS.columns[::-1]].assign(other="unread"),
    ],
)
def test_other_rows(fitted, rows):
    threat = new_threat()
    answer(fitted, ROWS, threat)
    assert np.array_equal(answer(fitted, rows, threat), fresh(fitted, rows, threat))


def test_threads_share_what_is_kept(fitted):
    threat = new_threat()
    expected = fresh(fitted, ROWS[:12], threat)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda k: answer(fitted, X[k : k + 1], threat)[0], range(12)))
    assert found == pytest.approx(expected, abs=1e-6)


def test_no_model_is_kept_alive(fitted):
    answer(model := deepcopy(fitted), ROWS, new_threat())
    watched = weakref.ref(model)
    del model
    for _ in range(100):  # a thread of the pool may not yet have dropped its last job
        gc.collect()
        if watched() is None:
            break
        time.sleep(0.02)
    assert watched() is None


def test_the_least_recent_results_go_first():
    recent, made = Recent(2500, bytes_in), []
    for key in "abacabdd":
        size = 9000 if key == "d" else 1000
        recent.get(key, lambda key=key, size=size: made.append(key) or np.zeros(size, bool))
    assert "".join(made) == "abcbdd"


def test_a_small_frame_is_read_as_a_large_one():
    cells = {
        "whole": [2**62 + 1, -3, 0],
        "single": np.array([0.1, np.nan, 3], np.float32),
        "flag": [True, False, True],
        "nullable": pd.array([1, None, 3], "Int64"),
        "text": pd.array(["b", None, "a"], "string"),
        "day": pd.to_datetime(["2020-01-01", None, "2021-01-01"]),
    }
    frame = pd.DataFrame(cells)
    small, large = Table.of(frame), Table.of(pd.concat([frame] * 1000))
    numeric = small.numeric(small.names)
    for names in numeric, numeric[2::-1]:
        assert np.array_equal(small.select(names).dense(names), large.dense(names)[:3], True)
        assert small.with_missing(names).tolist() == large.with_missing(names).tolist()
        pd.testing.assert_frame_equal(small.select(names).native(), frame[names])
    assert small.categories("text") == large.categories("text") == ["b", "a"]
    assert small.codes("text", ["a"]).tolist() == [-1, 1, 0]
