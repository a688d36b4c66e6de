"""The time to decide on one person."""

import numpy as np
import pandas as pd

import gameproof as gp
from benchmarks.harness import duration, peer, timed, times

PEOPLE = 200


def _per_call(call, rows):
    return timed(lambda: [call(row) for row in rows])[0] / len(rows)


def _tables(settings):
    for name in ["credit", "apontador"]:
        X = pd.read_csv(settings.file(f"{name}.csv")).sample(frac=1, random_state=0)
        yield name, X, gp.Threat.from_toml(settings.file(f"{name}.toml"))
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(2000, 200))).add_prefix("x")
    X["good"] = X["x0"] + X["x1"] > random.normal(size=len(X))
    cost = gp.FeatureCost({"x0": {"up": 1}})
    yield "200 columns", X, gp.Threat(cost, favorable=True, gain=1, label="good")


def run(settings):
    """`decide_one` on a dict, against `Booster.predict` of LightGBM's 100 trees on a ready array.

    Means over 200 rows, and over 200 best responses. LightGBM has one thread or all, whichever is
    quicker. The policy may reject 5%, and check the priced columns of 30%.
    """
    lightgbm = peer("lightgbm")
    for name, X, threat in _tables(settings):
        y, checks = X.pop(threat.label), [gp.Check("proof", list(threat.cost.prices))]
        texts = X.select_dtypes(exclude="number")
        matrix = X.assign(**{n: pd.factorize(texts[n])[0] for n in texts}).to_numpy(float)
        options = {"objective": "binary", "verbose": -1, "num_threads": 1}
        booster = lightgbm.train(options, lightgbm.Dataset(matrix, y == threat.favorable))
        arrays = [np.array([row]) for row in matrix[:PEOPLE]]
        models = {
            "logistic": gp.StrategicLogisticRegression(threat),
            "boosting": gp.StrategicBoostingClassifier(threat),
            "logistic policy": gp.Policy(threat, "logistic", 0.05, checks, 0.3),
            "boosting policy": gp.Policy(threat, "boosting", 0.05, checks, 0.3),
        }
        for label, model in models.items():
            response = gp.best_response(model.fit(X, y), X, threat)
            moved = response.X[response.moved].head(PEOPLE).to_dict("records")
            ours = _per_call(model.decide_one, X.head(PEOPLE).to_dict("records"))
            theirs = _per_call(lambda row, b=booster: b.predict(row, num_threads=1), arrays)
            plain = _per_call(booster.predict, arrays)
            yield {
                "data": name,
                "model": label,
                "decide_one": duration(ours),
                "best responses": duration(_per_call(model.decide_one, moved)) if moved else "",
                "LightGBM": duration(min(theirs, plain)),
                "time / peer": times(ours / min(theirs, plain)),
            }
