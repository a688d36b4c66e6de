"""Names load on first use, and a job imports only the libraries that it needs."""

import subprocess
import sys
from pathlib import Path

import gameproof as gp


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
