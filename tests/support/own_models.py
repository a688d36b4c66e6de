"""A small fitted model of each of gameproof's kinds."""

from functools import cache

import numpy as np
import pandas as pd

import gameproof as gp

PRICES = {
    "income": {"up": 1.0, "empty": [-7, 0.1], "missing": 0},
    "job": {"switch": {"fixed": 0.7}},
    "home": {"switch": {"owner": 0.9}},
}


def people(count=300):
    random = np.random.default_rng(0)
    good = random.random(count) < 0.6
    home = random.binomial(2, 0.3 + 0.3 * good)
    X = pd.DataFrame(
        {
            "job": np.where(random.random(count) < 0.3 + 0.4 * good, "fixed", "temp"),
            "income": random.normal(2 * good, 1),
            "years": random.normal(good, 1),
            "zone": pd.Categorical(random.binomial(2, 0.3 + 0.3 * good)),
            "owner": home == 2,
            "renter": (home == 1).astype(int),
            "note": [
                " ".join(random.choice(["cheap", "pills", "día", "hi"][g:], 3))
                for g in good.astype(int)
            ],
        }
    )
    X.loc[::11, "income"], X.loc[::13, "years"], X.loc[::17, "job"] = -7, np.nan, None
    return X, np.where(good, "good", "poor")


@cache
def fitted(name):
    """A model, its rows and their labels."""
    X, y = people()
    tabular, numbers = X.drop(columns="note"), X[["income", "years"]].fillna(0)
    options = {"favorable": "good", "gain": 1, "dummies": {"home": ["owner", "renter"]}}
    threat = gp.Threat(gp.FeatureCost(PRICES), **options)
    worded = gp.Threat(gp.FeatureCost(PRICES), text=["note"], **options)
    ball = gp.Threat(gp.QuadraticCost({"income": 1.0}), favorable="poor", gain=1)
    lines = [gp.LinearCost([1.0, 0.3]), gp.LinearCost([0.2, 1.0])]
    line, least = (gp.Threat(c, favorable="good", gain=0.3) for c in (lines[0], gp.MinCost(lines)))
    checks = [gp.Check("payslip", ["income"]), gp.Check("all", list(PRICES))]
    trees = gp.StrategicBoostingClassifier(threat, n_estimators=8)
    model, rows = {
        "logistic": (gp.StrategicLogisticRegression(threat), tabular),
        "text": (gp.StrategicLogisticRegression(worded), X),
        "boosting": (trees, tabular),
        "nash": (gp.NashLogisticRegression(ball), numbers),
        "svm": (gp.NashSVM(ball), numbers),
        "stackelberg": (gp.StackelbergClassifier(ball), numbers),
        "cutoff": (gp.CutoffClassifier(line), numbers),
        "faces": (gp.CutoffClassifier(least), numbers),
        "policy": (gp.Policy(threat, "logistic", 0.15, checks, 0.4), tabular),
        "text policy": (gp.Policy(worded, "logistic", 0.15), X),
        "tree policy": (gp.Policy(threat, trees, 0.15, checks[:1], 0.4), tabular),
        "cutoff policy": (gp.Policy(line, "cutoff", 0.15), numbers),
    }[name]
    return model.fit(rows, y), rows, y


LEARNERS = ["logistic", "text", "boosting", "nash", "svm", "stackelberg", "cutoff", "faces"]
POLICIES = ["policy", "text policy", "tree policy", "cutoff policy"]
