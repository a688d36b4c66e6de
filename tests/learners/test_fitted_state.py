"""What a fitted model and an audit keep, and what they say about the rows that they are given."""

import json
import threading
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import gameproof as gp
from gameproof._util.errors import DataWarning
from gameproof.data.table import Table

LEARNERS = [gp.StrategicLogisticRegression, gp.StrategicBoostingClassifier]


def applicants(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=rows)
    job = np.where(rng.random(rows) < 0.1 + 0.8 * y, "fixed", "temp")
    return pd.DataFrame({"job": job, "a": rng.normal(y), "b": rng.normal(y).round()}), y


def threat(**settings):
    prices = {"job": {"switch": 9}, "a": {"up": 4, "missing": "stays"}}
    return gp.Threat(gp.FeatureCost(prices), favorable=1, gain=2, **settings)


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_model_keeps_its_threat(learner, tmp_path):
    X, y = applicants()
    model = learner(threat(person="who", frozen=["b"])).fit(X, y)
    before = model.decision_function(X.assign(job="new"))
    gp.save(model, tmp_path / "before.json")
    del model.threat.cost.prices["job"]
    model.set_params(threat__favorable=0, threat__gain=7)
    gp.save(model, tmp_path / "after.json")
    assert np.array_equal(model.decision_function(X.assign(job="new")), before)
    assert (tmp_path / "after.json").read_text() == (tmp_path / "before.json").read_text()
    loaded = gp.load(tmp_path / "after.json").threat_
    assert (loaded.person, loaded.frozen, model.fit(X, y).threat_.gain) == ("who", ["b"], 7)


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_state_makes_the_same_model(learner):
    X, y = applicants()
    model = learner(threat()).fit(X, y)
    twin = clone(model).set_state(json.loads(json.dumps(model.get_state())))
    assert np.array_equal(twin.acceptance_score(X), model.acceptance_score(X))


@pytest.mark.parametrize("favorable", [0, 1])
def test_the_form_scores_as_the_published_weights_do(favorable):
    X, y = applicants()
    X = X.assign(b=X["b"].mask(X.index % 7 == 0), town=np.resize(["x", "y", None], len(X)))
    model = gp.StrategicLogisticRegression(threat().set_params(favorable=favorable)).fit(X, y)
    w, sign = dict(zip(model.coef_names_, model.coef_[0], strict=True)), 2 * favorable - 1
    rows = pd.DataFrame(
        {"job": ["temp", "new"], "a": [2.0, 0.0], "b": [3.0, np.nan], "town": [None, "new"]}
    )
    worst_job = sign * min(sign * w["job = fixed"], sign * w["job = temp"])
    expected = model.intercept_[0] + np.array(
        [
            w["job = temp"] + 2 * w["a"] + 3 * w["b"] + w["town is empty"],
            worst_job + X["b"].mean() * w["b"] + w["b is empty"],
        ]
    )
    assert model.form().margins(Table.of(rows)) == pytest.approx(sign * expected)


def test_empty_cells_score_alike_in_dense_and_sparse_rows():
    X, y = applicants()
    X = X[["a", "b"]].mask(np.resize([True, False, False, False, False], (len(X), 2))).to_numpy()
    game = threat().set_params(cost=gp.FeatureCost({0: {"up": 4, "missing": "stays"}}))
    model = gp.StrategicLogisticRegression(game).fit(X, y)
    assert model.acceptance_score(sparse.csr_array(X)) == pytest.approx(model.acceptance_score(X))


@pytest.mark.parametrize(
    ("learner", "name", "value"),
    [
        (gp.StrategicLogisticRegression, "alpha", 0),
        (gp.StrategicLogisticRegression, "tol", np.inf),
        (gp.StrategicLogisticRegression, "max_iter", 2.5),
        (gp.StrategicBoostingClassifier, "num_leaves", 1),
        (gp.StrategicBoostingClassifier, "learning_rate", "0.1"),
        (gp.NashSVM, "solver", "newtn"),
        (gp.NashSVM, "shift_radius", -1),
        (gp.StackelbergClassifier, "fit_intercept", "yes"),
        (gp.StackelbergClassifier, "adversary_loss", ["linear"]),
    ],
)
def test_a_bad_parameter_is_named(learner, name, value):
    game = threat() if learner in LEARNERS else threat().set_params(cost=gp.QuadraticCost({"a": 1}))
    with pytest.raises(gp.InputError, match=f"'{name}' in {learner.__name__}"):
        learner(game, **{name: value}).fit(*applicants())


def test_an_audit_keeps_its_details_and_report():
    X, y = applicants()
    X, game = X[["a", "b"]].to_numpy(copy=True), threat()
    game.set_params(cost=gp.FeatureCost({0: {"up": 4}}))
    model = LogisticRegression().fit(X, y)
    page, result = gp.audit(model, X, y, game).to_html(), gp.audit(model, X, y, game)
    model.fit(X, 1 - y)
    X[:], y[:], game.gain, game.cost.prices[0]["up"] = 0, 0, 50, 1
    assert result.to_html() == page


def test_a_model_that_cannot_be_copied_is_audited():
    X, y = applicants()
    model = gp.StrategicLogisticRegression(threat()).fit(X, y)
    model.lock = threading.Lock()
    assert gp.audit(model, X, y, threat()).details.rows == len(X)


@pytest.mark.parametrize("learner", LEARNERS)
def test_an_audit_on_the_training_rows_says_so_first(learner, tmp_path):
    X, y = applicants()
    gp.save(learner(threat()).fit(X, y), tmp_path / "model.json")
    model = gp.load(tmp_path / "model.json")
    result = gp.audit(model, X.astype({"job": "category", "b": int}).iloc[:, ::-1], y, threat())
    assert "trained on" in result.notes[0]
    assert str(result).startswith(result.notes[0][:40])
    page = result.to_html()
    assert page.count(result.notes[0]) == 1
    assert page.index(result.notes[0]) < page.index("<h1>")
    assert not gp.audit(model, *applicants(seed=1), threat()).on_training_rows


def test_the_commands_know_the_training_rows_and_warn_once(run, tmp_path, recwarn):
    X, y = applicants()
    X.assign(y=y, who=np.arange(len(X)) // 2 + 10**17).to_csv("rows.csv", index=False)
    X.assign(y=y, b=np.nan).to_csv("empty.csv", index=False)
    (tmp_path / "t.toml").write_text(
        'label = "y"\nfavorable = 1\ngain = 2\nperson = "who"\n[features.a]\nup = 4\n'
    )
    run("fit rows.csv --threat t.toml --out m.json --learner logistic")
    assert list(gp.load("m.json").feature_names_in_) == list(X)
    assert run("audit m.json rows.csv").out.startswith("These are the very rows")
    assert run("predict m.json empty.csv").err.count("Every row is empty") == 1
    assert run("audit m.json empty.csv").out.startswith("Floor")
    assert not [each for each in recwarn if each.category is DataWarning]


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize(
    ("damage", "message"), [({"b": np.nan}, "empty in 'b'"), ({"job": "Fixed "}, "as 'fixed'")]
)
def test_damaged_rows_get_one_warning(learner, damage, message):
    X, y = applicants()
    model = learner(threat()).fit(X, y)
    for use in (model.predict, lambda rows: gp.audit(model, rows, y, threat()).details):
        with pytest.warns(DataWarning, match=message) as caught:
            use(X.assign(**damage))
        assert len(caught) == 1
    with warnings.catch_warnings(action="error"):
        model.predict(X.assign(job="pilot"))
        model.predict(X[:3].assign(b=np.nan))


@pytest.mark.parametrize("weight", [1e308, 1e200, 1e-200, 10**400])
def test_weights_out_of_range_are_refused(weight):
    X, y = applicants()
    with pytest.raises(gp.InputError, match="weight"):
        gp.StrategicLogisticRegression(threat()).fit(X, y, [weight] * len(X))


@pytest.mark.parametrize(("weight", "stake"), [(1e99, 1), (1e-99, 1), (1, 5e307), (1, 1e-320)])
def test_only_the_ratios_of_weights_and_stakes_matter(weight, stake):
    X, y = applicants()

    def figures(weight, stake):
        game = threat(weight="w", stakes={"false_accept": 2 * stake, "false_reject": stake})
        rows = X.assign(w=weight)
        result = gp.audit(gp.StrategicLogisticRegression(game).fit(rows, y), rows, y, game)
        return [result.floor, *result.intervals["cheaters"]]

    assert figures(weight, stake) == pytest.approx(figures(1, 1))
