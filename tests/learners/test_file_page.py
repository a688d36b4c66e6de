"""The manual's page on the model file names every key, and its scorer decides as the models do."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gameproof as gp
from gameproof.threat.costs.column import ColumnPrice
from gameproof.threat.threat import Settings
from tests.learners.test_released_files import CLASSES, FOLDER
from tests.test_docs import ROOT, blocks, prose

PAGE = ROOT / "docs" / "model-file.md"
PRICES = {
    "income": {"up": 1, "max": np.inf, "missing": 0, "empty": [-7]},
    "$job": {"switch": 1.5},
    "home": {"switch": {"owns": 1}},
}


@pytest.fixture(scope="module")
def scorer():
    names = {}
    exec(next(block for _, block in blocks(PAGE) if block.startswith("import json\n")), names)

    def scores(path, X):
        saved, rows = names["read"](path), X.astype(object).where(X.notna(), None)
        return np.array([names["score"](saved, row) for row in rows.to_dict("records")])

    return scores


def people(seed, size=150):
    rng = np.random.default_rng(seed)
    good, home = rng.integers(2, size=size), rng.integers(3, size=size)
    X = pd.DataFrame({"income": rng.normal(3 * good), "age": rng.normal(good)})
    X = X.mask(rng.random(X.shape) < 0.1)
    X.loc[::13, "income"] = -7
    X["$job"] = np.array(["none", "Fixed", "fixed ", None])[good + rng.integers(3, size=size)]
    X["town"] = rng.choice(["a", "b", None], size)
    X["owns"], X["rents"] = home == 0, (home == 1).astype(int)
    return X, good


def threat_for(favorable):
    return gp.Threat(
        gp.FeatureCost(PRICES), favorable=favorable, gain=2, dummies={"home": ["owns", "rents"]}
    )


@pytest.mark.filterwarnings("ignore:.*does not know")
@pytest.mark.parametrize("favorable", [1, "0"])
@pytest.mark.parametrize("learner", ["logistic", "boosting"])
def test_the_scorer_decides_as_the_model(scorer, tmp_path, learner, favorable):
    options = {"n_estimators": 5} if learner == "boosting" else {}
    model = CLASSES[learner](threat_for(favorable), **options).fit(*people(0))
    gp.save(model, tmp_path / "model.json")
    X, _ = people(1)
    X.loc[::7, "$job"], X.loc[::5, "town"] = "fixed", "A"
    scores = scorer(tmp_path / "model.json", X)
    assert_allclose(scores, model.acceptance_score(X), rtol=0, atol=1e-12)
    assert ((scores > 0) == (model.predict(X) == int(favorable))).all()


@pytest.mark.parametrize("learner", sorted(set(CLASSES) - {"cutoff"}))
def test_the_scorer_reads_format_1(scorer, learner):
    scores = scorer(FOLDER / f"{learner}.json", pd.read_csv(FOLDER / "rows.csv"))
    assert_allclose(scores, pd.read_csv(FOLDER / "answers.csv")[f"{learner} score"], atol=1e-12)


def keys_in(content):
    """Without those that the user chose: the names of columns, categories and checks."""
    if isinstance(content, list):
        return {key for item in content for key in keys_in(item)}
    if not isinstance(content, dict):
        return set()
    keys = set(content)
    for key, value in content.items():
        by_name = {"features", "checks", "dummies", "derived", "switch", "scale", "direction"}
        if key in by_name and isinstance(value, dict) and "$pairs" not in value:
            value = list(value.values())
        keys |= keys_in(value)
    return keys


def test_the_page_names_every_key(tmp_path):
    X, y = people(0)
    threat = threat_for(1)
    policy = gp.Policy(threat, max_rejected=0.1, checks=[gp.Check("payslip", ["income"])])
    policy.fit(X.assign(twice=2 * X["income"].replace(-7, np.nan)), y)
    mixed = gp.Threat(gp.MixedCost([1.0], 0.5), favorable=1, gain=1)
    models = [
        policy,
        gp.StrategicLogisticRegression(mixed).fit(y[:, None] + X[["owns"]].to_numpy(), y),
        *(gp.load(FOLDER / f"{learner}.json") for learner in CLASSES),
    ]
    keys = {*Settings.model_fields, *ColumnPrice.model_fields}
    for model in models:
        gp.save(model, tmp_path / "model.json")
        keys |= keys_in(json.loads((tmp_path / "model.json").read_text("utf-8")))
    assert keys >= {"blur", "forge", "empty_side", "holds", "$pairs", "$number"}
    assert keys - set(re.findall(r"`([$\w]+)`", prose(PAGE))) == set()
