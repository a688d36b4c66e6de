"""Names load on first use, and a job imports only the libraries that it needs."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import gameproof as gp
from tests.support.own_models import LEARNERS, POLICIES, fitted


def test_type_checkers_see_the_names_that_load():
    stub = {"__package__": "gameproof"}
    exec(Path(gp.__file__).with_suffix(".pyi").read_text(), stub)
    assert gp.__all__ == sorted(stub["__all__"])
    assert all(getattr(gp, name) is stub[name] for name in gp.__all__)


def test_a_linear_model_predicts_without_the_libraries_that_trained_it(tmp_path):
    threat = gp.Threat(gp.FeatureCost({0: {"up": 1.0}}), favorable=1, gain=2)
    model = gp.StrategicLogisticRegression(threat).fit([[0], [1], [5], [6]], [0, 0, 1, 1])
    gp.save(model, tmp_path / "model.json")
    script = (
        "import sys, gameproof as gp; gp.load('model.json').predict([[3]]); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    heavy = {"numba", "lightgbm", "ortools", "treelite", "jinja2", "sklearn.model_selection"}
    assert not heavy.intersection(loaded.split())


# Runs each command in turn, and prints the packages that have been loaded by its end.
COMMANDS = """
import json, sys
from gameproof.__main__ import run
for line in sys.argv[1:]:
    sys.argv = ["gameproof", *line.split()]
    try:
        run()
    except SystemExit as stop:
        assert stop.code == 0
    print(json.dumps([name for name in sys.modules if name.count(".") < 2]))
"""
UNUSED = {
    *("sklearn", "scipy", "numba", "lightgbm", "ortools", "treelite", "joblib", "jinja2", "rich"),
    *("mailbox", "python_calamine", "pyarrow.parquet", "gameproof.learners", "gameproof.search"),
}


def loaded_by(folder, lines, watched=UNUSED):
    printed = subprocess.check_output([sys.executable, "-c", COMMANDS, *lines], cwd=folder)
    return [watched.intersection(json.loads(line)) for line in printed.splitlines()[-len(lines) :]]


def test_the_predict_command_loads_only_what_the_model_uses(tmp_path):
    names = sorted(LEARNERS + POLICIES, key=lambda name: "text" in name)
    for number, name in enumerate(names):
        gp.save(fitted(name)[0], tmp_path / f"{number}.json")
        fitted(name)[1].to_csv(tmp_path / f"{number}.csv", index=False)
    lines = [f"predict {n}.json {n}.csv --out {n}-out.csv" for n in range(len(names))]
    for number, (name, loaded) in enumerate(zip(names, loaded_by(tmp_path, lines), strict=True)):
        assert loaded == ({"scipy"} if "text" in name else set()), name  # words are a sparse matrix
        (model, X, _), written = fitted(name), pd.read_csv(tmp_path / f"{number}-out.csv")
        if name in POLICIES:
            expected = model.decide(X)
            assert written["reasons"].fillna("").tolist() == [*map(" | ".join, expected["reasons"])]
            np.testing.assert_allclose(written["risk"], expected["risk"], rtol=1e-9)
        else:
            expected = {"decision": model.predict(X), "score": model.acceptance_score(X)}
        assert written["decision"].tolist() == expected["decision"].tolist()
        np.testing.assert_allclose(written["score"], expected["score"], atol=1e-9)


@pytest.mark.parametrize("out", ["model.sql", "model.onnx"])
def test_the_export_command_loads_no_learner(tmp_path, out):
    gp.save(fitted("tree policy")[0], tmp_path / "model.json")
    assert loaded_by(tmp_path, [f"export model.json --out {out}"]) == [set()]


def test_the_audit_command_loads_no_other_models(tmp_path):
    model, X, y = fitted("nash")
    gp.save(model, tmp_path / "model.json")
    clone(model.threat).set_params(label="y").to_toml(tmp_path / "threat.toml")
    X.assign(y=y).to_csv(tmp_path / "rows.csv", index=False)
    others = {"lightgbm", "ortools", "jinja2", "sklearn.linear_model", "sklearn.tree"}
    lines = ["audit model.json rows.csv --threat threat.toml"]
    assert loaded_by(tmp_path, lines, others) == [set()]


def test_the_init_command_loads_no_learner(tmp_path):
    _, X, y = fitted("logistic")
    X.assign(y=y).to_csv(tmp_path / "rows.csv", index=False)
    (loaded,) = loaded_by(tmp_path, ["init rows.csv --label y --favorable good"])
    assert loaded <= {"scipy", "joblib"}


@pytest.mark.parametrize("module", ["typer", "numpy._core._multiarray_umath"])
def test_ctrl_c_during_the_imports_ends_quietly(tmp_path, module):
    script = f"""
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
def interrupt(event, arguments):
    if event == "import" and arguments[0] == {module!r}:
        signal.raise_signal(signal.SIGINT)
sys.addaudithook(interrupt)
from gameproof.__main__ import run
run()
"""
    line = [sys.executable, "-c", script, "predict", "model.json", "rows.csv"]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (128 + signal.SIGINT, "")
