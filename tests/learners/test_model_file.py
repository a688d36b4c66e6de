"""Saving and loading."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import gameproof as gp
from gameproof import learners
from gameproof.fitted import MODELS
from gameproof.fitted.model_file import read_model
from gameproof.threat.threat_file import threat_to_dict

PRICES = {
    "a": {"up": 1, "max": np.inf, "missing": 0, "blank": 3},
    "$kind": {"switch": {"é": 1}},
    "code": {"switch": {2: 0.5}},
}
LEARNERS = [
    (gp.StrategicLogisticRegression, gp.FeatureCost({0: {"up": 1}})),
    (gp.StrategicLogisticRegression, gp.NormCost(np.inf, np.array([1, np.inf]))),
    (gp.StrategicLogisticRegression, gp.MixedCost([1, 2], 0.5)),
    (gp.CutoffClassifier, gp.LinearCost([1, 2])),
    (gp.CutoffClassifier, gp.LinearCost({1: -1})),
]


def rows(labels=(0, 1)):
    rng = np.random.default_rng(1)
    good = rng.integers(2, size=120)
    return rng.normal(size=(120, 2)) + 2 * good[:, None], np.array(labels)[good]


@pytest.fixture
def saved(tmp_path):
    X, y = rows(("bad", "good"))
    X = pd.DataFrame(X, columns=["a", "b"]).mask(X > 3)
    X = X.assign(code=np.resize([1, 2, 3, 1], 120), **{"$kind": np.resize(["é", None, "007"], 120)})
    threat = gp.Threat(gp.FeatureCost(PRICES), favorable="good", gain=1.5, label="y", ignore=["id"])
    model = gp.StrategicLogisticRegression(threat, alpha=0.01).fit(X, y)
    gp.save(model, tmp_path / "model.json")
    return model, X, y, tmp_path / "model.json"


def test_frame_model_comes_back_whole(saved):
    model, X, y, path = saved
    loaded = gp.load(path)
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert threat_to_dict(loaded.threat) == threat_to_dict(model.threat)
    assert (loaded.alpha, loaded.coef_names_) == (0.01, model.coef_names_)
    assert gp.audit(loaded, X, y, loaded.threat) == gp.audit(model, X, y, model.threat)


@pytest.mark.parametrize("labels", [(0, 1), (True, False), (2.0, -1.0), ("no", "1")])
@pytest.mark.parametrize(("learner", "cost"), LEARNERS)
def test_round_trip(tmp_path, learner, cost, labels):
    X, y = rows(labels)
    model = learner(gp.Threat(cost, favorable=y[X[:, 0].argmax()], gain=1)).fit(X, y)
    gp.save(model, tmp_path / "model.json")
    loaded = gp.load(tmp_path / "model.json")
    np.testing.assert_array_equal(loaded.decision_function(X), model.decision_function(X))
    assert list(map(repr, loaded.predict(X).tolist())) == list(map(repr, model.predict(X).tolist()))
    assert gp.audit(loaded, X, y, loaded.threat) == gp.audit(model, X, y, model.threat)


def test_columns_left_out_are_remembered(saved):
    model, X, y, path = saved
    X = X.assign(ticket=[f"T{row}" for row in range(120)], day=pd.date_range("2020", periods=120))
    gp.save(model.fit(X, y), path)
    loaded = gp.load(path)
    assert loaded.left_out_ == {"ticket": "an identifier", "day": "a date"}
    assert gp.audit(loaded, X, y, loaded.threat).notes == gp.audit(model, X, y, model.threat).notes


def test_first_format_still_opens():
    model = gp.load(Path(__file__).parents[1] / "released" / "version1.json")
    X = pd.DataFrame({"income": [10, None, 4], "job": ["fixed", "none", "unseen"]})
    assert model.acceptance_score(X).tolist() == [
        0.5 * 10 + 2 - 4,
        0.5 * 6 - 1 - 2 - 4,
        0.5 * 4 - 4,
    ]
    assert model.threat.cost.prices["income"] == {"up": 1, "missing": "stays"}


@pytest.mark.parametrize(
    "damage",
    [
        lambda file: file.pop("classes"),
        lambda file: file.update(learner="os.system"),
        lambda file: file.update(classes=["good", "bad"]),
        lambda file: file.update(features=["a", "b"]),
        lambda file: file["parameters"].update(beta=1),
        lambda file: file.update(learner="nash-svm"),
        lambda file: file["threat"].update(gain=-1),
        lambda file: file["threat"].update(features={"$pairs": 3}),
        lambda file: file["fitted"]["coef"].pop(),
        lambda file: file["fitted"].update(intercept=float("nan")),
    ],
)
def test_damaged_content_is_refused(saved, damage):
    path = saved[-1]
    content = json.loads(path.read_text("utf-8"))
    damage(content)
    path.write_text(json.dumps(content))
    with pytest.raises(gp.InputError, match=r"model\.json: .*damaged") as refusal:
        gp.load(path)
    with pytest.raises(gp.InputError) as in_predict:
        read_model(path)
    assert str(in_predict.value) == str(refusal.value)


def test_each_learner_has_a_fitted_class_that_stands_in_for_it():
    assert list(MODELS) == list(learners.LEARNERS)
    for name, learner in learners.LEARNERS.items():
        assert MODELS[name].public_name() == learner.__name__
        assert MODELS[name].__init__ is learner.__init__
        assert MODELS[name].usable_costs == learner.usable_costs


@pytest.mark.parametrize(
    "content", [b"", b'{"format": "gamepr', b"[]", b"\x80\x04K\x01.", b"[" * 9999]
)
def test_other_files_are_refused(tmp_path, content):
    (tmp_path / "model.json").write_bytes(content)
    with pytest.raises(gp.InputError, match="no gameproof model"):
        gp.load(tmp_path / "model.json")


def test_later_format_asks_for_an_upgrade(tmp_path):
    (tmp_path / "model.json").write_text('{"format": "gameproof", "version": 99}')
    with pytest.raises(gp.InputError, match="Upgrade gameproof"):
        gp.load(tmp_path / "model.json")


def test_refused_save_leaves_the_old_file(saved):
    path, (X, y) = saved[-1], rows()
    before = path.read_bytes()
    cost = gp.SeparableCost(*[lambda M: M[:, 0]] * 2, X)
    separable = gp.CutoffClassifier(gp.Threat(cost, favorable=1, gain=1))
    for model, message in (separable, "holds no code"), (LogisticRegression(), "own models"):
        with pytest.raises(gp.InputError, match=message):
            gp.save(model.fit(X, y), path)
    assert path.read_bytes() == before
