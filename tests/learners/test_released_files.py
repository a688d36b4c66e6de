"""Files that version 0.1.0 wrote or read still open, and mean what they meant.

That version trained the models on generated rows. `answers.csv` is what it said of `rows.csv`,
which has empty cells, and categories and words that no model saw. Never write these files anew.
"""

import json
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gameproof as gp

FOLDER = Path(__file__).parents[1] / "released" / "0.1.0"
CLASSES = {
    "logistic": gp.StrategicLogisticRegression,
    "boosting": gp.StrategicBoostingClassifier,
    "cutoff": gp.CutoffClassifier,
    "nash": gp.NashLogisticRegression,
    "nash-svm": gp.NashSVM,
    "stackelberg": gp.StackelbergClassifier,
}


def assert_answers(model, learner):
    rows, answers = pd.read_csv(FOLDER / "rows.csv"), pd.read_csv(FOLDER / "answers.csv")
    assert type(model) is CLASSES[learner]
    assert model.predict(rows).tolist() == answers[f"{learner} decision"].tolist()
    assert_allclose(model.acceptance_score(rows), answers[f"{learner} score"], rtol=0, atol=1e-12)


@pytest.mark.parametrize("learner", CLASSES)
def test_a_model_decides_as_it_did(learner):
    assert_answers(gp.load(FOLDER / f"{learner}.json"), learner)


@pytest.mark.parametrize("learner", CLASSES)
def test_a_model_keeps_its_settings_when_it_is_saved_again(tmp_path, learner):
    path = FOLDER / f"{learner}.json"
    gp.save(gp.load(path), tmp_path / "again.json")
    model, written = gp.load(tmp_path / "again.json"), json.loads(path.read_text())
    assert_answers(model, learner)
    assert model.get_params().items() >= written["parameters"].items()
    assert model.left_out_ == dict(written["left_out"])


@pytest.mark.parametrize(
    "read",
    [
        lambda: gp.Threat.from_toml(FOLDER / "every-key.toml"),
        lambda: gp.load(FOLDER / "logistic.json").threat,
    ],
    ids=["threat file", "model file"],
)
def test_every_key_of_a_threat_is_read(read):
    threat = read()
    assert (threat.label, threat.favorable, threat.who) == ("status", "good", "everyone")
    assert (threat.gain, threat.weight) == ("worth", "count")
    assert threat.stakes == {"false_accept": 2.5, "false_reject": 1}
    assert (threat.ignore, threat.keep, threat.text) == (["worth"], ["rank"], ["remark"])
    assert threat.derived == {"debt_to_income": "debt / income"}
    assert threat.cost.prices == {
        "income": {"up": 1, "down": 0.5, "min": 1, "max": 20, "missing": "stays", "blank": 3},
        "years": {"up": 0.8, "integer": True, "missing": 0},
        "job": {"switch": {"clerk": 0.7, "Köchin": 1.2}},
        "region": {"switch": 2},
        "letter": {"add_word": 0.9, "drop_word": 0.4},
    }
