"""A threat file, commands, and other libraries' models, for the tests of the command line."""

from pathlib import Path

import lightgbm
import skops.io as skops
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBClassifier

THREAT = """\
label = "status"
favorable = "good"
gain = 10
ignore = ["user_id"]

[features.income]
up = 1
"""
POLICY = """
[policy]
max_rejected = 0.05
max_checked = 0.3

[checks.payslip]
verifies = ["income"]
"""
CHOOSING_FIT = "fit data.csv --threat threat.toml --out model.json"
FIT = CHOOSING_FIT + " --learner logistic"


def light(X, y, **options):
    return lightgbm.LGBMClassifier(n_estimators=8, verbose=-1, n_jobs=1, **options).fit(X, y)


def extreme(X, y):
    return XGBClassifier(n_estimators=8, max_depth=3, enable_categorical=True, n_jobs=1).fit(X, y)


def save(model, kind):
    if kind == "lightgbm":
        model.booster_.save_model("model")
    elif kind == "skops":
        skops.dump(model, "model")
    else:
        Path("model").write_bytes(model.get_booster().save_raw(kind))


def forest(X, y):
    encoder = make_column_transformer((OneHotEncoder(), ["branch"]), remainder="passthrough")
    return make_pipeline(encoder, RandomForestClassifier(3, max_depth=3, random_state=0)).fit(X, y)
