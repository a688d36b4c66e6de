"""The audit command on pickled scorecards, encoders and explainable boosting machines."""

from pathlib import Path

import category_encoders as ce
import joblib
import numpy as np
import pytest
from interpret.glassbox import ExplainableBoostingClassifier
from optbinning import BinningProcess, Scorecard
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import gameproof as gp
from tests.support.commands import THREAT

COLUMNS = ["income", "branch", "region", "insured"]
TREE = DecisionTreeClassifier(max_depth=4, random_state=0)
MODELS = {
    "scorecard": Scorecard(
        BinningProcess(COLUMNS, categorical_variables=["region", "insured"]), LogisticRegression()
    ),
    "process": make_pipeline(BinningProcess(COLUMNS, categorical_variables=["region"]), TREE),
    "encoder": make_pipeline(ce.WOEEncoder(cols=COLUMNS[1:]), LogisticRegression()),
    "machine": ExplainableBoostingClassifier(
        feature_types=[None, "nominal", "nominal", None],
        interactions=1,
        outer_bags=1,
        max_rounds=20,
        learning_rate=0.2,
        n_jobs=1,
    ),
}


@pytest.mark.filterwarnings("ignore:Missing values detected")
@pytest.mark.parametrize("name", MODELS)
def test_a_file_is_typed_as_the_frame_in_training_was(run, rows, name):
    """Its branches look like numbers, its regions are numbers, and one column is True or False."""
    rows["branch"] = rows["branch"].replace({"x12": "012", "north": None})
    rows["region"], rows["insured"] = rows.pop("years") // 2, rows["status"] == "good"
    rows["insured"] ^= np.arange(len(rows)) % 4 == 0
    rows.to_csv("data.csv", index=False)
    Path("threat.toml").write_text(THREAT + "[features.branch]\nswitch = 6\n")
    X, y = rows[COLUMNS], (rows["status"] == "good").astype(int)
    joblib.dump(model := MODELS[name].fit(X, y), "model.joblib")
    prices = {"income": {"up": 1}, "branch": {"switch": 6}}
    expected = gp.audit(model, X, y, gp.Threat(gp.FeatureCost(prices), favorable=1, gain=10))
    printed = run("audit model.joblib data.csv --threat threat.toml --run-pickled-code")
    assert (expected.exact_search, expected.unproven) == (True, 0)
    assert printed.out.startswith(f"Floor: {expected.floor:.1%}")
    assert "without column names" not in printed.out + printed.err
