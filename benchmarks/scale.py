"""Every feature at a size and at ten times that size, beside a peer.

A job takes generated data and returns gameproof's call, the peer's name and the peer's call.
"""

import os
import subprocess
import sys
import time
import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import joblib
import numpy as np
from scipy.sparse.csgraph import connected_components
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_score
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, SplineTransformer

import gameproof as gp
from benchmarks import shapes
from benchmarks.finite import direct, plane
from benchmarks.harness import allocated, duration, forget, peer, times

LOGISTIC, BOOSTING = gp.StrategicLogisticRegression, gp.StrategicBoostingClassifier
TRAINING_ROWS = 20_000  # for models that are trained only to be attacked


def _lightgbm():
    return peer("lightgbm").LGBMClassifier(n_jobs=0, verbose=-1)  # threads as OpenMP says


def _policy(data, learner="logistic"):
    check = gp.Check("proof", verifies=list(data.prices)[:2])
    return gp.Policy(data.threat(), learner, max_rejected=0.05, checks=[check], max_checked=0.3)


def _pair(learner, data):
    """Our learner under a cost that it can use, and the plain model of its family."""
    cost = gp.QuadraticCost(100.0)
    if learner is gp.Policy:
        return _policy(data), "scikit-learn", data.plain()
    if learner is gp.CutoffClassifier:
        cost = gp.LinearCost(np.ones(data.X.shape[1]))
    ours = learner(data.threat(None if learner in (LOGISTIC, BOOSTING) else cost))
    if learner is BOOSTING:
        return ours, "LightGBM", _lightgbm()
    return ours, "scikit-learn", data.plain()


def _fitted(learner, data):
    ours, name, plain = _pair(learner, data)
    return ours.fit(data.X, data.y), name, plain.fit(data.X, data.y)


def fit(learner, data, folder):
    ours, name, plain = _pair(learner, data)
    return partial(ours.fit, data.X, data.y), name, partial(plain.fit, data.X, data.y)


def predict(learner, rows, data, folder):
    ours, name, plain = _fitted(learner, data if rows else data.head(TRAINING_ROWS))
    X = data.head(rows).X
    return partial(getattr(ours, "decide", ours.predict), X), name, partial(plain.predict, X)


def save_and_load(learner, data, folder):
    ours, _, plain = _fitted(learner, data)
    path = folder / "model"
    return (
        lambda: (gp.save(ours, path), gp.load(path)),
        "joblib",
        lambda: (joblib.dump(plain, path), joblib.load(path)),
    )


MODELS = {
    "linear": lambda data: LOGISTIC(data.threat()),
    "pipeline": lambda data: data.plain(),
    "trees": lambda data: _lightgbm(),
    "scorecard": lambda data: make_pipeline(KBinsDiscretizer(), data.plain()),
    "splines": lambda data: make_pipeline(SplineTransformer(), data.plain()),
    "calibrated": lambda data: CalibratedClassifierCV(_lightgbm()),
    "network": lambda data: MLPClassifier((32, 32), max_iter=20, random_state=0),
    "policy": lambda data: _policy(data),
    "probed": lambda data: MLPClassifier((16,), "tanh", max_iter=20, random_state=0),
}


def attack(feature, kind, data, folder):
    threat, known = data.threat(), data if "shop" in data.prices else data.head(TRAINING_ROWS)
    model = MODELS[kind](data).fit(known.X, known.y)
    ours = {
        "audit": lambda: gp.audit(model, data.X, data.y, threat),
        "best_response": lambda: gp.best_response(model, data.X, threat),
        "monitor": lambda: gp.monitor(model, data.X[::2], threat, before=data.X[1::2]),
        "report": lambda: gp.audit(model, data.X, data.y, threat).to_html(),
    }
    return ours[feature], "the model's predict", partial(model.predict, data.X)


def export(learner, suffix, data, folder):
    ours, _, plain = _fitted(learner, data)
    return (
        partial(gp.export, ours, folder / f"model{suffix}"),
        "joblib",
        partial(joblib.dump, plain, folder / "model"),
    )


def simulate(data, folder):
    return (
        partial(gp.simulate, data.X, data.y, data.threat(), rounds=5, learner="logistic"),
        "scikit-learn, 5 folds",
        partial(cross_val_score, data.plain(), data.X, data.y),
    )


def compare_folds(data, folder):
    return (
        partial(gp.compare, data.X, data.y, data.threat(), "logistic"),
        "scikit-learn, 5 folds",
        partial(cross_val_score, data.plain(), data.X, data.y),
    )


def compare_and_choose(data, folder):
    """On given test rows, since five folds would only do the same six times."""
    models, test = [data.plain(), _lightgbm()], (data.X, data.y)
    return (
        partial(gp.compare, data.X, data.y, data.threat(), test=test),
        "scikit-learn and LightGBM, 3 folds",
        lambda: [cross_val_score(model, data.X, data.y, cv=3) for model in models],
    )


def finite_game(who, game, folder):
    ours = partial(gp.solve_finite_game, *game, gain=1, who=who)
    if who == "everyone":
        return ours, "HiGHS", partial(direct, *game)
    return ours, "SciPy's connected components", partial(connected_components, game[0])


_READ = "import joblib, pandas as pd\nX = pd.read_csv('data.csv'); y = X.pop('y')\n"
_SCRIPTS = {
    "init": "import pandas as pd\nprint(pd.read_csv('data.csv').describe(include='all'))",
    "fit": _READ + "from sklearn.model_selection import cross_val_score\n"
    "model = joblib.load('plain'); print(cross_val_score(model, X, y))\n"
    "joblib.dump(model.fit(X, y), 'out')",
    "audit": _READ + "print(joblib.load('plain').score(X, y))",
    "predict": _READ + "scores = joblib.load('plain').decision_function(X)\n"
    "pd.DataFrame({'decision': (scores > 0) * 1, 'score': scores}).to_csv('out', index=False)",
    "monitor": _READ + "from scipy.stats import ks_2samp\n"
    "scores = joblib.load('plain').decision_function\n"
    "print(ks_2samp(scores(X), scores(pd.read_csv('data.csv').drop(columns='y'))))",
    "export": "import joblib\njoblib.dump(joblib.load('plain'), 'out')",
}
_ARGUMENTS = {
    "init": "data.csv --label y --favorable 1 --out new.toml --force",
    "fit": "data.csv --threat threat.toml --learner logistic --out new.json",
    "audit": "model.json data.csv",
    "predict": "model.json data.csv --out out.csv",
    "monitor": "model.json data.csv --before data.csv",
    "export": "model.json --out out.sql",
}


def command(name, rows, data, folder):
    ours, _, plain = _fitted(LOGISTIC, data.head(TRAINING_ROWS))
    ours.threat_.set_params(label="y")  # the copy that is saved
    gp.save(ours, folder / "model.json")
    joblib.dump(plain, folder / "plain")
    shown = data.head(rows)
    shown.X.assign(y=shown.y).to_csv(folder / "data.csv", index=False, float_format="%.5f")
    lines = ['label = "y"', "favorable = 1", f"gain = {data.gain}", "[features]"]
    lines += [f"{column} = {_toml(price)}" for column, price in data.prices.items()]
    (folder / "threat.toml").write_text("\n".join(lines))
    return (
        Process(folder, ["-m", "gameproof", name, *_ARGUMENTS[name].split()]),
        {"init": "pandas script", "audit": "script, no gaming"}.get(name, "script"),
        Process(folder, ["-c", _SCRIPTS[name]]),
    )


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + "}"
    return str(value).lower()


# A child's peak starts at its parent's size, so a small process stands between.
_LAUNCH = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass
class Process:
    """Runs Python, and keeps its peak resident memory."""

    folder: Path
    arguments: list
    peak: int = 0

    def __call__(self):
        # Installed packages have their bytecode, so a checkout must be allowed to write its own.
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
        line = [sys.executable, "-S", "-c", _LAUNCH, sys.executable, *self.arguments]
        done = subprocess.run(line, cwd=self.folder, env=env, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr)
        self.peak = int(done.stdout) * (1 if sys.platform == "darwin" else 1024)


# The generator of each shape, and what its size counts.
SHAPES = {
    "tall": (shapes.tall, "rows"),
    "numbers": (shapes.numbers, "rows"),
    "integers": (shapes.integers, "rows"),
    "wide": (shapes.wide, "columns"),
    "sparse": (shapes.square_sparse, "rows and columns"),
    "categories": (shapes.categories, "values"),
    "switchable": (shapes.switchable, "values"),
    "tariffs": (shapes.tariffs, "values"),
    "text": (shapes.text, "messages"),
    "plane": (partial(plane, labels="half-plane"), "points"),
}
_MANY = {"categories": 10_000, "switchable": 10_000}
_ALL = {"tall": 50_000, "wide": 300, "sparse": 10_000, **_MANY, "text": 3000}
_FEW = {"tall": 50_000, "wide": 300, "text": 3000}
_GAMES = {"numbers": 50_000, "wide": 300, "sparse": 10_000}

# Each feature's job, and the smaller size of each shape that it runs on.
FEATURES = {
    "fit logistic": (
        partial(fit, LOGISTIC),
        _ALL | {"sparse": 5000, "integers": 400, "tariffs": 100},
    ),
    "fit boosting": (partial(fit, BOOSTING), {"tall": 30_000, "wide": 10, "switchable": 3000}),
    "fit cutoff": (partial(fit, gp.CutoffClassifier), _GAMES),
    "fit nash": (partial(fit, gp.NashLogisticRegression), _GAMES),
    "fit nash-svm": (partial(fit, gp.NashSVM), {"numbers": 50_000}),
    "fit stackelberg": (partial(fit, gp.StackelbergClassifier), {"numbers": 50_000}),
    "fit policy": (partial(fit, gp.Policy), {"tall": 20_000, "wide": 50}),
    "decide policy": (partial(predict, gp.Policy, None), {"tall": 20_000, "wide": 50}),
    "predict logistic": (partial(predict, LOGISTIC, None), {"tall": 100_000, "text": 2000}),
    "predict boosting": (partial(predict, BOOSTING, None), {"tall": 20_000}),
    "one row logistic": (partial(predict, LOGISTIC, 1), {"tall": 1000, "wide": 300, **_MANY}),
    "one row boosting": (partial(predict, BOOSTING, 1), {"tall": 1000}),
    "audit linear": (partial(attack, "audit", "linear"), _ALL),
    "audit pipeline": (
        partial(attack, "audit", "pipeline"),
        {"tall": 50_000, "categories": 10_000, "tariffs": 10_000},
    ),
    "audit trees": (partial(attack, "audit", "trees"), {"tall": 2000, "wide": 50, "tariffs": 300}),
    "audit scorecard": (partial(attack, "audit", "scorecard"), {"numbers": 10_000, "wide": 30}),
    "audit splines": (partial(attack, "audit", "splines"), {"numbers": 500, "wide": 6}),
    "audit calibrated": (partial(attack, "audit", "calibrated"), {"tall": 300}),
    "audit network": (partial(attack, "audit", "network"), {"numbers": 1000}),
    "audit policy": (partial(attack, "audit", "policy"), {"tall": 20_000, "wide": 50}),
    "audit probed": (partial(attack, "audit", "probed"), {"numbers": 500}),
    "best_response linear": (partial(attack, "best_response", "linear"), _FEW),
    "best_response pipeline": (partial(attack, "best_response", "pipeline"), {"tall": 50_000}),
    "best_response trees": (partial(attack, "best_response", "trees"), {"tall": 1000}),
    "best_response probed": (partial(attack, "best_response", "probed"), {"numbers": 500}),
    "monitor linear": (partial(attack, "monitor", "linear"), {"tall": 20_000, "wide": 50}),
    "monitor trees": (partial(attack, "monitor", "trees"), {"tall": 5000}),
    "simulate": (simulate, {"tall": 5000, "wide": 30}),
    "export sql logistic": (partial(export, LOGISTIC, ".sql"), {"wide": 50, "switchable": 500}),
    "export sql boosting": (partial(export, BOOSTING, ".sql"), {"tall": 1000}),
    "export onnx logistic": (partial(export, LOGISTIC, ".onnx"), {"wide": 50}),
    "export onnx boosting": (partial(export, BOOSTING, ".onnx"), {"tall": 1000}),
    "compare logistic": (compare_folds, {"tall": 10_000, "wide": 50}),
    "compare default": (compare_and_choose, {"tall": 500}),
    "report linear": (partial(attack, "report", "linear"), {"tall": 10_000, "wide": 50}),
    "report trees": (partial(attack, "report", "trees"), {"tall": 1000}),
    "save+load logistic": (partial(save_and_load, LOGISTIC), {"wide": 300, "switchable": 10_000}),
    "save+load boosting": (partial(save_and_load, BOOSTING), {"tall": 1000}),
    "finite cheaters": (partial(finite_game, "cheaters"), {"plane": 30_000}),
    "finite everyone": (partial(finite_game, "everyone"), {"plane": 25}),
    "command init": (partial(command, "init", None), {"tall": 30_000, "wide": 50}),
    "command fit": (partial(command, "fit", None), {"tall": 10_000}),
    "command audit": (partial(command, "audit", None), {"tall": 30_000}),
    "command predict": (partial(command, "predict", None), {"tall": 30_000}),
    "command monitor": (partial(command, "monitor", None), {"tall": 30_000}),
    "command export": (partial(command, "export", None), {"wide": 30}),
    "command predict one row": (partial(command, "predict", 1), {"wide": 100}),
}


def _seconds(call):
    """The least of the calls that fit into a quarter of a second, or of one."""
    spent = []
    while sum(spent) < 0.25 and len(spent) < 20:
        forget()
        start = time.perf_counter()
        call()
        spent.append(time.perf_counter() - start)
    return min(spent)


def _measured(job, data, warm_up):
    """Our time and memory, the peer's name and its time."""
    with TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        ours, name, theirs = job(data, Path(folder))
        if warm_up:  # compilation and late imports
            ours()
        seconds = _seconds(ours)
        memory = ours.peak if isinstance(ours, Process) else allocated(ours)
        return seconds, memory, name, _seconds(theirs)


def run(settings):
    """Each feature at a size and at ten times that size, on generated data.

    Pairs of figures are for the two sizes. "time / peer" is below 1 where gameproof is faster; no
    peer but HiGHS does anything about gaming. Memory is the peak at the larger size: for a command
    the whole process, and otherwise what Python, NumPy and Numba allocate beyond the data.
    """
    for feature, (job, sizes) in FEATURES.items():
        for shape, full in sizes.items():
            if not settings.wants(f"{feature} {shape}"):
                continue
            print(f"{feature}, {shape}", file=sys.stderr, flush=True)
            make, unit = SHAPES[shape]
            size = max(round(full * settings.size), min(full, 300))
            small, memory, name, peer_small = _measured(job, make(size), warm_up=True)
            large, more_memory, _, peer_large = _measured(job, make(10 * size), warm_up=False)
            yield {
                "feature": feature,
                "data": f"{shape}: {size:,} {unit}",
                "time": f"{duration(small)}, {duration(large)}",
                "growth": times(large / small),
                "memory": f"{more_memory / 1e6:,.1f} MB",
                "its growth": times(more_memory / memory),
                "peer": name,
                "time / peer": f"{times(small / peer_small)}, {times(large / peer_large)}",
            }
