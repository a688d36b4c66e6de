"""Audits and comparisons, against counts made from the model's own decisions."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, balanced_accuracy_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gameproof as gp
from gameproof.data.table import Table
from gameproof.evaluation.baselines import PlainLogisticRegression, retuned
from gameproof.threat.datasets import dataset_of

PRICES = {"cheap": {"up": 1}, "dear": {"up": 5, "integer": True}}
COSTS = [
    gp.FeatureCost(PRICES),
    gp.NormCost(scale={"cheap": 1, "dear": 5}),
    gp.MixedCost({"cheap": 1, "dear": 5}, 0.3),
]


def people(rows=600, cheating=0.3, seed=1):
    rng = np.random.default_rng(seed)
    y = (rng.random(rows) < cheating).astype(int)
    X = pd.DataFrame(rng.normal(size=(rows, 3)) - np.outer(y, [2.5, 1.5, 0.8]))
    X.columns = ["cheap", "dear", "fixed"]
    return X.assign(dear=X.dear.round()), y


@pytest.mark.parametrize("cost", COSTS, ids=lambda cost: type(cost).__name__)
@pytest.mark.parametrize("threshold", [None, 0.2])
@pytest.mark.parametrize("stakes", ["balanced", "equal", {"false_accept": 3, "false_reject": 2}])
def test_figures_equal_counts_on_the_moved_rows(cost, threshold, stakes):
    X, y = people()
    weights = np.random.default_rng(2).exponential(size=len(y))
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
    threat = gp.Threat(cost, favorable=0, gain=1.5, stakes=stakes)
    result = gp.audit(model, X, y, threat, weights, threshold)

    moved = gp.best_response(model, X, threat, threshold=threshold).X
    before, after = (model.predict_proba(rows)[:, 1] >= (threshold or 0.5) for rows in (X, moved))
    staked = weights * np.where(y, 3, 2) if isinstance(stakes, dict) else weights
    metric = balanced_accuracy_score if stakes == "balanced" else accuracy_score
    scenarios = {"nobody": before, "cheaters": np.where(y, after, before), "everyone": after}
    for who, flagged in scenarios.items():
        assert result.accuracy[who] == pytest.approx(metric(y, flagged, sample_weight=staked))
        assert result.cheaters_stopped[who] == pytest.approx(np.average(flagged, None, weights * y))
        rejected = np.average(flagged, None, weights * (1 - y))
        assert result.deserving_rejected[who] == pytest.approx(rejected)
        assert result.intervals[who][0] < result.accuracy[who] < result.intervals[who][1]
    assert result.floor == result.accuracy["cheaters"] < result.accuracy["nobody"]
    assert result.accept_all == pytest.approx(metric(y, 0 * y, sample_weight=staked))
    assert result.reject_all == pytest.approx(metric(y, 0 * y + 1, sample_weight=staked))
    assert next(iter(result.gamed)) == "cheap"
    assert sum(result.gamed.values()) == pytest.approx(1)
    assert result.unchangeable == ["fixed"]
    assert gp.scorer(threat, threshold)(model, X, y, weights) == result.floor


@pytest.mark.parametrize(("stakes", "cheating"), [("balanced", 0.03), ("equal", 0.3)])
def test_interval_covers_the_true_accuracy(stakes, cheating):
    model = LogisticRegression(class_weight="balanced").fit(*people(2000, cheating))
    threat = gp.Threat(COSTS[1], favorable=0, gain=1.5, stakes=stakes)
    truth = gp.audit(model, *people(400_000, cheating), threat).floor
    samples = (people(500, cheating, seed) for seed in range(2, 202))
    intervals = np.array([gp.audit(model, *rows, threat).intervals["cheaters"] for rows in samples])
    assert 0.91 <= np.mean((intervals[:, 0] <= truth) & (truth <= intervals[:, 1])) < 1


def test_unproven_rows_lower_the_floor(monkeypatch):
    X, y = people()
    model = LogisticRegression().fit(X, y)
    cost = gp.FeatureCost({name: {"up": 1, "integer": True} for name in X})
    threat = gp.Threat(cost, favorable=0, gain=2.5)
    proven = gp.audit(model, X, y, threat)
    monkeypatch.setattr("gameproof.search.priced.MOST_NODES", 2)
    hasty = gp.audit(model, X, y, threat)
    assert proven.unproven == 0 < hasty.unproven
    assert hasty.floor <= proven.floor < hasty.accuracy["cheaters"]


@pytest.mark.parametrize(
    ("cost", "why"),
    [
        (gp.LinearCost([1, 1, 1]), "only for moves along its direction"),
        (gp.FeatureCost({"dear": {"up": 0}}), "'dear'.*price 0"),
        (gp.FeatureCost({"dear": {"up": 0, "max": 99}}), "price of 0.*'dear'"),
    ],
)
def test_free_entry_is_explained(cost, why):
    X, y = people()
    result = gp.audit(LogisticRegression().fit(X, y), X, y, gp.Threat(cost, favorable=0, gain=1))
    assert result.cheaters_stopped["cheaters"] == 0
    assert pd.Series(result.notes).str.match(f"Everybody gets in for free: .*{why}").all()
    assert "for free" in str(result)


def test_learner_behind_a_scaler_is_refused():
    X, y = people()
    threat = gp.Threat(gp.NormCost(), favorable=0, gain=1)
    model = make_pipeline(StandardScaler(), gp.StrategicLogisticRegression(threat)).fit(X, y)
    with pytest.raises(gp.InputError, match="units that StandardScaler puts out"):
        gp.audit(model, X, y, threat)


def test_labels_that_the_model_never_saw_are_refused():
    X, y = people()
    threat = gp.Threat(gp.NormCost(), favorable=0, gain=1)
    with pytest.raises(gp.InputError, match="has the label 2"):
        gp.audit(LogisticRegression().fit(X, y), X, 2 * y, threat)


def test_search_passes_row_weights_to_the_scorer():
    X, y = people()
    threat = gp.Threat(COSTS[0], favorable=0, gain=1.5)
    weights, split = np.where(X.fixed > -1, 9.0, 1.0), (np.arange(300), np.arange(300, 600))
    search = GridSearchCV(LogisticRegression(), {"C": [1]}, scoring=gp.scorer(threat), cv=[split])
    search.fit(X, y, sample_weight=weights)
    model = LogisticRegression().fit(X[:300], y[:300], weights[:300])
    assert search.best_score_ == gp.audit(model, X[300:], y[300:], threat, weights[300:]).floor


def test_comparison_on_own_test_rows_equals_separate_audits():
    (X, y), test = people(), people(seed=2)
    threat = gp.Threat(COSTS[0], favorable=0, gain=3)
    comparison = gp.compare(X, y, threat, "logistic", test)
    hardened = gp.StrategicLogisticRegression(threat).fit(X, y)
    assert comparison["hardened"] == gp.audit(hardened, *test, threat)
    for name, columns in ("plain", list(X)), ("unchangeable", ["fixed"]):
        peer = LogisticRegression(C=1e3 / len(y), class_weight="balanced", tol=1e-10)
        peer = make_pipeline(StandardScaler(), peer).fit(X[columns], y)
        assert comparison[name].accuracy == pytest.approx(gp.audit(peer, *test, threat).accuracy)
    floors = {name: result.floor for name, result in comparison.audits.items()}
    assert max(floors, key=floors.get) == "hardened"
    assert json.loads(json.dumps(comparison.to_dict()))["plain"]["floor"] == floors["plain"]


@pytest.mark.parametrize("who", ["cheaters", "everyone"])
@pytest.mark.parametrize("kind", [0, 1, 2, "separable"])
def test_retuned_threshold_is_the_best_one(kind, who):
    X, y = people(60)
    cost = gp.SeparableCost(*[lambda M: M[:, 0]] * 2, X) if kind == "separable" else COSTS[kind]
    threat = gp.Threat(cost, favorable=0, gain=1.5, who=who)
    plain = PlainLogisticRegression(threat).fit(X, y)
    table = Table.of(X)
    tuned = gp.audit(retuned(plain, dataset_of(table, y, threat)), X, y, threat)
    tried = [
        gp.audit(plain, X, y, threat, threshold=threshold).accuracy[who]
        for threshold in 1 / (1 + np.exp(np.linspace(-3, 9, 40)))
    ]
    assert tuned.accuracy[who] >= max(tried) - 1e-12


def test_cross_validation_never_tests_on_training_rows():
    rng = np.random.default_rng(3)
    X, y = rng.normal(size=(200, 150)), rng.integers(2, size=200)
    comparison = gp.compare(X, y, gp.Threat(gp.NormCost(), favorable=0, gain=0.01), "logistic")
    assert comparison["plain"].rows == 200
    assert comparison["plain"].accuracy["nobody"] < 0.62  # on its training rows it is perfect


def test_claimable_category_may_be_absent_from_a_fold():
    X, y = people()
    X["plan"] = ["gold"] + ["free", "paid"] * 299 + ["free"]
    threat = gp.Threat(gp.FeatureCost({"plan": {"switch": {"gold": 1}}}), favorable=0, gain=2)
    assert gp.compare(X, y, threat, "logistic")["hardened"].floor > 0.85
