"""An exported ONNX file decides as the model does, when it is run as the manual says."""

import json
import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

import gameproof as gp
from gameproof.exporting import onnx_graph
from tests.exporting.cases import (
    assert_decides_alike,
    each_public_case,
    exported_bytes,
    odd_case,
    public_case,
)

LEVELS = onnxruntime.GraphOptimizationLevel
CLASHING = ("score", "score_", "decision", "check", "", "t0", "t1", "rows", "a\0b", "a\0c")


@pytest.fixture
def exported(tmp_path):
    """Exports a model, and gives a function that runs the file on rows."""

    def exported(model, checked=None, level=LEVELS.ORT_ENABLE_ALL, threads=1):
        path = tmp_path / "model.onnx"
        path.write_bytes(exported_bytes(model, "model.onnx", None, checked))
        onnx.checker.check_model(path, full_check=True)
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level, options.intra_op_num_threads = level, threads
        session = onnxruntime.InferenceSession(path, options)
        columns = json.loads(session.get_modelmeta().custom_metadata_map["columns"])

        def answers(rows):
            feed = {}
            for each in session.get_inputs():
                kind, empty = (object, "\uffff") if "string" in each.type else (float, np.nan)
                cells = rows[columns[each.name]]
                feed[each.name] = np.array([empty if pd.isna(c) else c for c in cells], kind)
            names = [each.name for each in session.get_outputs()]
            frame = pd.DataFrame(dict(zip(names, session.run(names, feed), strict=True)))
            return frame.replace({"check": {"": None}})

        return answers

    return exported


def small(learner, X, y, cost=None, **settings):
    threat = gp.Threat(cost or gp.FeatureCost({X.columns[0]: {"up": 1}}), favorable=y.max(), gain=1)
    return learner(threat, **settings).fit(X, y)


def numbers(rows, columns):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(rows, columns))).add_prefix("x")
    return X, (X["x0"] + X["x1"] + random.normal(size=rows) > 0).astype(int)


@each_public_case
def test_public_data_and_its_best_responses(data_folder, exported, name, kind):
    model, rows = public_case(data_folder, name, kind)
    answers = exported(model)(rows)
    assert_decides_alike(answers, model, rows)
    assert answers["decision"].nunique() == (3 if "policy" in kind else 2)


@pytest.mark.parametrize("kind", ["logistic", "boosting", "logistic policy", "boosting policy"])
def test_odd_text_empty_cells_and_unknown_categories(exported, kind):
    model, rows = odd_case(kind)
    for level in LEVELS.ORT_DISABLE_ALL, LEVELS.ORT_ENABLE_ALL:
        answers = exported(model, level=level)
        assert_decides_alike(answers(rows), model, rows)
    assert_decides_alike(answers(rows[:1]), model, rows[:1])
    assert answers(rows[:0]).shape == (0, 3 if "policy" in kind else 2)


def test_a_policy_after_each_check(exported):
    policy, rows = odd_case("logistic policy")
    assert set(exported(policy)(rows)["check"].dropna()) == {"some", "it's all"}
    assert (policy.routes_.veto.acceptance_score(rows) < 0).any()
    for checked in "some", "it's all":
        assert_decides_alike(exported(policy, checked)(rows), policy, rows, checked)


def test_names_that_a_graph_cannot_give_an_input(exported, tmp_path):
    model, rows = odd_case("logistic", CLASHING, ("a", "a\0", "a\0b"))
    assert_decides_alike(exported(model)(rows), model, rows)
    inputs = [each.name for each in onnx.load(tmp_path / "model.onnx").graph.input]
    assert inputs[:8] == ["score__", "score_", "decision_", "check_", "_", "t0", "t1", "rows"]


def test_an_empty_text_is_not_an_empty_cell(exported):
    model, rows = odd_case("logistic")
    rows = rows.iloc[[0] * 3].assign(kind=["", None, "unknown"])
    assert exported(model)(rows)["score"].nunique() == 3


@pytest.mark.parametrize("damage", [{"x": np.inf}, {"owns": np.nan}, {"owns": 1, "rents": 1}])
@pytest.mark.parametrize("kind", ["logistic", "boosting policy"])
def test_a_row_that_the_model_refuses_is_rejected_without_a_score(exported, kind, damage):
    model, rows = odd_case(kind)
    with pytest.raises(gp.InputError):
        model.predict(rows.assign(**damage))
    answers = exported(model)(rows.assign(**damage))
    assert answers["score"].isna().all()
    assert set(answers["decision"]) == {"reject" if "policy" in kind else True}


def test_many_trees_give_the_score_to_the_last_bit(exported):
    X, y = numbers(200, 2)
    model = small(gp.StrategicBoostingClassifier, X, y, n_estimators=900, num_leaves=3)
    assert len(model.score_form().forest.roots) > 500
    for threads in 1, 2:
        answers = exported(model, threads=threads)
        for rows in X, X[:1]:
            assert answers(rows)["score"].tolist() == model.acceptance_score(rows).tolist()


def test_trees_of_one_leaf(exported):
    X, y = numbers(12, 2)
    model = small(gp.StrategicBoostingClassifier, X * 0, y)
    assert (model.score_form().forest.feature < 0).all()
    assert_decides_alike(exported(model)(X), model, X)


def test_a_wide_table_without_names(exported):
    X, y = numbers(40, 300)
    threat = gp.Threat(gp.LinearCost(np.linspace(-1, 1, 300)), favorable=0, gain=1)
    model = gp.CutoffClassifier(threat).fit(X.to_numpy(), y)
    assert_decides_alike(exported(model)(X), model, X.to_numpy())


def test_too_many_columns_are_refused(tmp_path):
    threat = gp.Threat(gp.LinearCost(np.ones(2001)), favorable=1, gain=1)
    model = gp.CutoffClassifier(threat).fit(np.eye(2, 2001), [0, 1])
    with pytest.raises(gp.InputError, match="2,001 columns, and the limit is 2,000"):
        gp.export(model, tmp_path / "model.onnx")


@pytest.mark.parametrize("slope", [1 + 1e-12, 1e-50])
def test_constants_that_are_neutral_in_single_precision_stay(exported, slope):
    X = pd.DataFrame({"x": [0.0, 1.0, 3.0, 4.0]}) / slope
    model = small(gp.CutoffClassifier, X, pd.Series([0.0, 0, 1, 1]), gp.LinearCost({"x": slope}))
    model = model.shifted(-model.cutoff_).shifted(1e-50)
    rows = pd.concat([X, X * 1e-51], ignore_index=True)
    answers = exported(model)(rows)
    assert answers["score"].tolist() == model.acceptance_score(rows).tolist()


@pytest.mark.parametrize("stakes", [(1000, 1), (1, 1000)])
def test_a_cutoff_that_decides_alike_on_everybody(exported, stakes):
    X, y = pd.DataFrame({"x": [0.0, 1, 2, 3]}), [1, 1, 0, 0]
    stakes = dict(zip(["false_accept", "false_reject"], stakes, strict=True))
    threat = gp.Threat(gp.LinearCost({"x": 1}), favorable=1, gain=1, stakes=stakes)
    model = gp.CutoffClassifier(threat).fit(X, y)
    assert np.isinf(model.cutoff_)
    answers = exported(model)
    assert_decides_alike(answers(X), model, X)
    assert answers(X * np.nan)["score"].isna().all()


@pytest.mark.parametrize(
    ("category", "message"), [("\uffff", "stands for an empty cell"), ("\ud800", "valid Unicode")]
)
def test_categories_that_a_graph_cannot_hold_are_refused(tmp_path, category, message):
    X, y = numbers(60, 2)
    model = small(gp.StrategicLogisticRegression, X.assign(kind=np.where(y, "yes", "no")), y)
    gp.save(model, file := tmp_path / "model.json")
    file.write_text(file.read_text("utf-8").replace('"yes"', json.dumps(category)), "utf-8")
    model = gp.load(file)
    with pytest.raises(gp.InputError, match=message):
        gp.export(model, tmp_path / "model.onnx")


def test_a_graph_that_differs_is_not_written(tmp_path, monkeypatch):
    tree = onnx_graph._tree

    def in_single_precision(graph, forest, *rest):
        rounded = forest.threshold.clip(-1e30, 1e30).astype(np.float32).astype(float)
        return tree(graph, forest._replace(threshold=rounded), *rest)

    monkeypatch.setattr(onnx_graph, "_tree", in_single_precision)
    with pytest.raises(gp.InputError, match="differs from the model"):
        gp.export(odd_case("boosting")[0], tmp_path / "model.onnx")
    assert list(tmp_path.iterdir()) == []


def test_the_command(run, tmp_path, monkeypatch):
    model, rows = odd_case("logistic")
    gp.save(model, "model.json")
    run("export model.json --out model.onnx")
    answers = onnx_graph.run((tmp_path / "model.onnx").read_bytes(), rows)
    assert_decides_alike(answers, model, rows)
    for option in "--dialect sqlite", "--table people":
        assert "only for SQL" in run(f"export model.json --out a.onnx {option}", status=2).err
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert '".[onnx]"' in run("export model.json --out a.onnx", status=2).err
    assert not (tmp_path / "a.onnx").exists()
