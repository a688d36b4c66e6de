"""The jobs that users wait for most, each beside its plain counterpart.

A job yields its case, gameproof's time, the peer's name and time, and what it found.
"""

import json
import os
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer

import gameproof as gp
from benchmarks import games, scale, shapes
from benchmarks.harness import duration, timed, times

_CROSS_VALIDATE = """\
import sys
import joblib, pandas as pd
from lightgbm import LGBMClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

rows = pd.read_csv(sys.argv[1])
y = rows.pop(sys.argv[2])
X = pd.get_dummies(rows, dtype=float)
linear = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler(), LogisticRegression())
for model in linear, LGBMClassifier(verbose=-1):
    print(cross_val_score(model, X, y, scoring="balanced_accuracy").mean())
    joblib.dump(model.fit(X, y), "out")
"""


def _python(folder, *arguments, **variables):
    """What it prints. Installed packages have their bytecode, so a checkout may write its own."""
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | variables
    line = [sys.executable, *map(str, arguments)]
    return subprocess.run(line, cwd=folder, env=env, capture_output=True, check=True).stdout


def fit_and_report(settings, folder):
    for name in "credit", "apontador":
        data, threat = (settings.file(f"{name}.{kind}").resolve() for kind in ("csv", "toml"))
        line = "fit", data, "--threat", threat, "--out", "m.json", "--report", "r.html", "--json"
        ours, printed = timed(partial(_python, folder, "-m", "gameproof", *line))
        label = gp.Threat.from_toml(threat).label
        theirs, _ = timed(partial(_python, folder, "-c", _CROSS_VALIDATE, data, label))
        floor = json.loads(printed)["hardened"]["floor"]
        yield name, ours, "script", theirs, f"floor {floor:.3f}"


def first_demo(settings, folder):
    demo = partial(_python, folder, "-m", "gameproof", "demo", "--force")
    later, _ = timed(demo)
    start = time.perf_counter()
    demo(NUMBA_CACHE_DIR=str(folder / "kernels"))
    yield "no kernel cached", time.perf_counter() - start, "a later run", later, ""


def predict(settings, folder):
    ours, name, theirs = scale.command("predict", None, shapes.tall(30_000), folder)
    yield "30,000 rows", timed(ours)[0], name, timed(theirs)[0], ""


def _fits(cases, settings, folder):
    """Trains on the first half of the rows, and audits the second."""
    for case, make in cases.items():
        data = make()
        half = len(data.y) // 2
        ours, name, theirs = scale.fit(scale.LOGISTIC, data.head(half), folder)
        seconds, model = timed(ours)
        floor = gp.audit(model, data.X[half:], data.y[half:], data.threat()).floor
        again, plain = timed(ours, before=lambda: None)[0], timed(theirs)[0]
        found = f"floor {floor:.3f}, {model.n_iter_} steps, {times(again / plain)} in a refit"
        yield case, seconds, name, plain, found


def _with_empty_messages(share):
    data = shapes.text(6000)
    is_empty = np.random.default_rng(6).random(len(data.y)) < share
    return replace(data, X=data.X.assign(body=data.X["body"].mask(is_empty, "")))


_COUNTS = {f"5,000 x {n}": partial(shapes.integers, 10_000, n) for n in (30, 100, 500)}
_SPARSE = {f"{n // 2:,} rows": partial(shapes.square_sparse, n) for n in (10_000, 100_000)}
_TARIFFS = {f"{n:,} categories": partial(shapes.tariffs, n, 6) for n in (100, 1000)}
_EMPTY = {f"{share:.0%} empty": partial(_with_empty_messages, share) for share in (0, 0.3)}


def nash(settings, folder):
    mail = pd.read_parquet(settings.file("enron.parquet")).sample(frac=0.5, random_state=0)
    y, alpha = (mail["label"] == "spam").to_numpy(int), 3e-5
    for words, options in {"TF-IDF": {}, "binary": {"binary": True, "use_idf": False}}.items():
        X = TfidfVectorizer(**options).fit_transform(mail["text"]).sorted_indices()
        solver, theirs = games.fastest_peer(X, y, alpha)
        for name, learner in games.NASH.items():
            threats = [games.threat(alpha, 1.5, who) for who in ("cheaters", "everyone")]
            models = [learner(threat, alpha, tol=games.GRADIENT) for threat in threats]
            ours = max(timed(partial(model.fit, X, y))[0] for model in models)
            yield f"{name}, {words}", ours, solver, theirs, ""


def one_person(settings, folder):
    threat = gp.Threat.from_toml(settings.file("credit.toml"))
    X = pd.read_csv(settings.file("credit.csv"))
    y = X.pop(threat.label)
    for learner in scale.LOGISTIC, scale.BOOSTING:
        model = learner(threat).fit(X, y)
        rejected = X[model.predict(X) != threat.favorable]
        people = [rejected[k : k + 1] for k in range(50)]
        gp.best_response(model, rejected[-1:], threat)
        calls = [partial(gp.best_response, model, person, threat) for person in people]
        median = np.median([games.least_time(call, fill=0) for call in calls])
        theirs, _ = timed(partial(model.predict, people[0]))
        yield learner.__name__, median, "its predict", theirs, ""


JOBS = {
    "fit --report": fit_and_report,
    "first demo": first_demo,
    "predict command": predict,
    "fit counts": partial(_fits, _COUNTS),
    "fit sparse": partial(_fits, _SPARSE),
    "fit tariffs": partial(_fits, _TARIFFS),
    "fit text": partial(_fits, _EMPTY),
    "fit nash": nash,
    "one best_response": one_person,
}


def run(settings):
    """Everyday jobs, beside what does the same with no thought of gaming.

    The script beside `fit` cross-validates, fits and saves LightGBM and a logistic regression.
    Floors are on held-out rows. A refit on the same rows skips the search for derived columns.
    The Nash games are on half of Enron, for the slower value of `who`.
    `best_response` is the median of 50 rejected people of credit, each asked about once.
    """
    for name, job in JOBS.items():
        if settings.wants(name):
            with TemporaryDirectory() as folder:
                for case, ours, peer, theirs, found in job(settings, Path(folder)):
                    print(name, case, duration(ours), found, file=sys.stderr, flush=True)
                    yield {
                        "job": name,
                        "case": case,
                        "gameproof": duration(ours),
                        "peer": f"{duration(theirs)} ({peer})",
                        "time / peer": times(ours / theirs),
                        "result": found,
                    }
