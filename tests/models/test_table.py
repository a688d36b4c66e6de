"""The manual's table of model kinds is true: each line has examples, which get what it says."""

import re
from pathlib import Path

import category_encoders
import imblearn.ensemble as balanced
import numpy as np
import pandas as pd
import pytest
import xgboost
from catboost import CatBoostClassifier
from interpret.glassbox import ExplainableBoostingClassifier
from optbinning import BinningProcess, Scorecard
from sklearn import ensemble, naive_bayes, svm
from sklearn import model_selection as selection
from sklearn import preprocessing as prep
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline

import gameproof as gp
from tests.support.opaque import Decisions
from tests.support.trees import make

PAGE = (Path(__file__).parents[2] / "docs" / "models.md").read_text("utf-8")
LINES = re.findall(r"^\| ([^|]+) \| (.+) \| (proven|bounded|probed) \|$", PAGE, re.MULTILINE)
NUMBERS = gp.Threat(
    gp.FeatureCost({"a": {"up": 1}, "b": {"down": 2, "min": 1}}), favorable=1, gain=2
)
WORDS = gp.Threat(gp.FeatureCost({"text": {"add_word": 1, "drop_word": 1}}), favorable=1, gain=2)

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.uniform(1, 9, (120, 2)), columns=["a", "b"])
y = (X.a - X.b + rng.normal(size=120) > 0).to_numpy(int)
TEXTS = pd.Series([" ".join(rng.choice(["aa", "bb", "cc", "dd", "ee"][k : k + 4], 5)) for k in y])


def fitted(*steps):
    is_text = isinstance(steps[0], CountVectorizer)
    return (make_pipeline(*steps) if steps[1:] else steps[0]).fit(TEXTS if is_text else X, y)


def line():
    return LogisticRegression()


def network(**options):
    return MLPClassifier((4,), solver="lbfgs", tol=1, random_state=0, **options)


def vote(how):
    return ensemble.VotingClassifier([("a", line()), ("b", make("tree"))], voting=how)


FEW = {"n_estimators": 2, "random_state": 0}
BINS = prep.KBinsDiscretizer(4, strategy="uniform", encode="onehot-dense")
EXAMPLES = {
    "own": lambda: [fitted(gp.StrategicLogisticRegression(NUMBERS))],
    "linear": lambda: [
        *map(fitted, [line(), svm.LinearSVC(), xgboost.XGBClassifier(booster="gblinear", **FEW)]),
        *map(fitted, [naive_bayes.MultinomialNB(), naive_bayes.ComplementNB()]),
        fitted(naive_bayes.BernoulliNB(binarize=5)),
    ],
    "scorecard": lambda: [
        fitted(BINS, line()),
        fitted(Scorecard(BinningProcess(["a", "b"], max_n_prebins=4), line())),
    ],
    "curves": lambda: [
        fitted(step, line())
        for step in (prep.FunctionTransformer(np.log), prep.SplineTransformer(3, 2))
    ],
    "forests": lambda: [
        *(fitted(make(name)) for name in ("forest", "hist", "adaboost", "bagging")),
        fitted(balanced.BalancedRandomForestClassifier(**FEW)),
        fitted(balanced.BalancedBaggingClassifier(**FEW)),
        fitted(balanced.RUSBoostClassifier(**FEW)),
    ],
    "boosters": lambda: [
        *(fitted(make("lightgbm")), fitted(make("lightgbm")).booster_),
        *(
            fitted(make("xgboost", objective="binary:logitraw")),
            fitted(make("xgboost")).get_booster(),
        ),
        fitted(CatBoostClassifier(5, depth=2, verbose=0, allow_writing_files=False)),
    ],
    "trees behind steps": lambda: [
        fitted(BINS, category_encoders.WOEEncoder(cols=[0, 1]), make("tree")),
        fitted(prep.PowerTransformer("box-cox"), make("tree")),
    ],
    "explainable boosting": lambda: [
        fitted(ExplainableBoostingClassifier(interactions=1, outer_bags=1, max_rounds=5, n_jobs=1))
    ],
    "networks": lambda: [fitted(network())],
    "wrappers": lambda: [
        fitted(prep.StandardScaler(), selection.GridSearchCV(line(), {"C": [1]}, cv=2)),
        fitted(selection.FixedThresholdClassifier(line(), threshold=0.8)),
        fitted(selection.TunedThresholdClassifierCV(line(), cv=2, thresholds=5)),
        fitted(CalibratedClassifierCV(line(), cv=2, ensemble=False)),
    ],
    "means": lambda: [
        *map(fitted, [CalibratedClassifierCV(network(), cv=2), vote("soft")]),
        fitted(ensemble.BaggingClassifier(line(), **FEW)),
        fitted(balanced.EasyEnsembleClassifier(estimator=make("adaboost"), **FEW)),
    ],
    "rules": lambda: [gp.Rules(fitted(line()), ["a > 8"], ["b > 7 and a < 8.5"])],
    "joint rules": lambda: [gp.Rules(fitted(line()), reject=["b / a > 0.7"])],
    "word counts": lambda: [fitted(CountVectorizer(), line())],
    "TF-IDF": lambda: [fitted(TfidfVectorizer(), line())],
    "other words": lambda: [
        fitted(CountVectorizer(ngram_range=(1, 2)), line()),
        fitted(TfidfVectorizer(sublinear_tf=True), line()),
        fitted(CountVectorizer(), make("tree")),
    ],
    "own code": lambda: [Decisions(fitted(line())), lambda rows: rows.a > rows.b],
    "unread options": lambda: [
        *(fitted(make("lightgbm", **{key: True})) for key in ("linear_tree", "zero_as_missing")),
        fitted(make("xgboost", missing=0)),
        *map(fitted, [make("gradient", init=line()), vote("hard"), network(activation="tanh")]),
    ],
    "others": lambda: [
        *map(fitted, [KNeighborsClassifier(), svm.SVC()]),
        fitted(prep.PolynomialFeatures(), prep.StandardScaler(), line()),
    ],
}


def test_every_line_has_examples():
    assert [kind for kind, _, _ in LINES] == list(EXAMPLES)


@pytest.mark.parametrize(("kind", "models", "result"), LINES, ids=[kind for kind, _, _ in LINES])
def test_line(kind, models, result):
    examples = EXAMPLES[kind]()
    shown = " ".join(f"{type(each).__name__} {each!r}" for each in examples)
    assert [name for name in re.findall(r"`([A-Z]\w+)`", models) if name not in shown] == []
    rows, threat = (TEXTS.to_frame("text"), WORDS) if "Vectorizer" in shown else (X, NUMBERS)
    for model in examples:
        limit = 20 if result == "probed" else None
        audit = gp.audit(model, rows[:28], y[:28], threat, search_limit=limit)
        assert audit.exact_search == (result != "probed"), model
        assert audit.unproven <= {"proven": 0, "bounded": 1, "probed": 28}[result], model


@pytest.mark.parametrize("kind", ["forests", "trees behind steps", "networks", "rules"])
def test_norms(kind):
    threat = gp.Threat(gp.NormCost(np.inf), favorable=NUMBERS.favorable, gain=0.1)
    audit = gp.audit(EXAMPLES[kind]()[0], X[:28], y[:28], threat, search_limit=50)
    assert audit.exact_search == (kind in ("forests", "trees behind steps"))
