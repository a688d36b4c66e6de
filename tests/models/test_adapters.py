"""Every adapter's form against the library's own predictions, and who gets a form at all."""

import numpy as np
import pandas as pd
import pytest
from imblearn.ensemble import (
    BalancedBaggingClassifier,
    BalancedRandomForestClassifier,
    RUSBoostClassifier,
)
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import decomposition, ensemble, feature_selection, linear_model, svm, tree
from sklearn import model_selection as selection
from sklearn import preprocessing as prep
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline
from xgboost import XGBClassifier, XGBRFClassifier

import gameproof as gp
from gameproof.data.table import Table
from gameproof.models.form import Linear
from gameproof.models.model import Model

THREAT = gp.Threat(gp.FeatureCost({"a": {"up": 1}}), favorable=1, gain=1)
SMALL = {"n_estimators": 5, "max_depth": 3}


def rows(seed, empty=False, jobs=False):
    """Whole numbers and halves, so that many rows lie on a split."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.integers(-4, 5, (300, 3)) / (1 + seed), columns=list("abc"))
    merit = X.a - X.b + X.c**2 / 4 - 1 + rng.normal(size=300)
    if jobs:
        codes = rng.integers(6, size=300)
        X.insert(1, "job", pd.Categorical.from_codes(codes, list("uvwxyz")))
        merit += 4 * (codes % 2) - 2
    return X.mask(rng.random(X.shape) < 0.1 * empty), (merit > 0).astype(int).to_numpy()


def seeded(estimator):
    keys = [key for key in estimator.get_params() if key.endswith("random_state")]
    estimator = clone(estimator)
    estimator.set_params(**dict.fromkeys(keys, 0))
    return estimator


def assert_form_decides_alike(estimator, X, threshold=None):
    """Scores rows from the form alone."""
    form = Model(estimator, Table.of(X), THREAT, threshold).form
    steps, score, boundary = form.steps, form.score, form.boundary
    inputs = X
    for step in steps:
        inputs = step.transform(inputs)
    if isinstance(score, Linear):
        scores = np.asarray(inputs) @ score.slopes + score.intercept
    else:
        scores = score.forest.scores(score.matrix(inputs))
    accepted = estimator.predict(X) == 1
    if threshold:
        accepted = estimator.predict_proba(X)[:, 1] >= threshold
        assert_allclose(score.chances(scores), estimator.predict_proba(X)[:, 1], atol=1e-6)
    clear = np.abs(scores - boundary) > 1e-6
    assert clear.mean() > 0.7
    assert 0 < accepted.mean() < 1
    assert_array_equal((scores > boundary)[clear], accepted[clear])


NUMBERS_ONLY = [
    LogisticRegression(),
    linear_model.RidgeClassifier(),
    linear_model.RidgeClassifierCV(),
    linear_model.SGDClassifier(loss="log_loss", alpha=0.1),
    linear_model.Perceptron(),
    RUSBoostClassifier(tree.DecisionTreeClassifier(max_depth=3), n_estimators=5),
    BalancedBaggingClassifier(n_estimators=5, max_features=2),
    BalancedRandomForestClassifier(**SMALL),
    LinearDiscriminantAnalysis(),
    ensemble.AdaBoostClassifier(n_estimators=9),
    svm.LinearSVC(),
    svm.SVC(kernel="linear"),
    svm.NuSVC(kernel="linear"),
    ensemble.GradientBoostingClassifier(**SMALL),
    ensemble.GradientBoostingClassifier(**SMALL, loss="exponential", init="zero"),
    gp.StrategicLogisticRegression(THREAT),
    gp.NashSVM(gp.Threat(gp.QuadraticCost(100), favorable=1, gain=1)),
    gp.CutoffClassifier(gp.Threat(gp.LinearCost([1, -1, 0]), favorable=1, gain=1)),
]
WITH_EMPTY_CELLS = [
    tree.DecisionTreeClassifier(max_depth=5),
    tree.ExtraTreeClassifier(max_depth=5),
    ensemble.RandomForestClassifier(**SMALL),
    ensemble.ExtraTreesClassifier(**SMALL),
    ensemble.BaggingClassifier(n_estimators=5, max_features=2),
]
WITH_CATEGORIES = [
    ensemble.HistGradientBoostingClassifier(max_iter=8),
    LGBMClassifier(**SMALL, min_data_per_group=5, verbose=-1),
    LGBMClassifier(**SMALL, objective="cross_entropy", verbose=-1),
    XGBClassifier(**SMALL, enable_categorical=True),
    XGBRFClassifier(**SMALL, enable_categorical=True),
    gp.StrategicBoostingClassifier(
        gp.Threat(gp.FeatureCost({"a": {"up": 1, "missing": 0}}), favorable=1, gain=1), 5
    ),
    *(
        clone(estimator).set_params(categorical_features="from_dtype")
        for estimator in WITH_EMPTY_CELLS
        if "categorical_features" in estimator.get_params()
    ),
]


@pytest.mark.parametrize(
    ("estimator", "options"),
    [(estimator, {}) for estimator in NUMBERS_ONLY]
    + [(estimator, {"empty": True}) for estimator in WITH_EMPTY_CELLS]
    + [(estimator, {"empty": True, "jobs": True}) for estimator in WITH_CATEGORIES],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else type(value).__name__,
)
def test_a_form_decides_as_the_library_does(estimator, options):
    estimator, X = seeded(estimator).fit(*rows(0, **options)), rows(1, **options)[0]
    assert_form_decides_alike(estimator, X)
    if hasattr(estimator, "predict_proba"):
        assert_form_decides_alike(estimator, X, threshold=0.53)


@pytest.mark.parametrize("estimator", WITH_CATEGORIES, ids=lambda e: type(e).__name__)
def test_any_category_that_gets_a_decision_can_be_claimed(estimator):
    estimator, (X, _) = seeded(estimator).fit(*rows(0, True, True)), rows(1, True, True)
    threat = gp.Threat(gp.FeatureCost({"job": {"switch": 1}}), favorable=1, gain=2)
    jobs = [*"uvwxyz", *["new"] * (not isinstance(estimator, XGBClassifier))]
    tries = [X, *(X.assign(job=pd.Categorical([job] * len(X), jobs)) for job in jobs)]
    response = gp.best_response(estimator, X, threat)
    assert response.exact.all()
    assert_array_equal(response.price < 2, np.any([estimator.predict(t) for t in tries], axis=0))


def with_rule(kind, method):
    """A subclass whose method differs only far from any row."""

    def replaced(self, X, *args, **options):
        return getattr(kind, method)(self, np.where(np.asarray(X) > 1e6, 0, X), *args, **options)

    return type("Own", (kind,), {method: replaced})


def patched(thing, method):
    setattr(thing, method, getattr(thing, method))
    return thing


class Delegate:
    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        return getattr(self.inner, name)


def is_proven(estimator, X, y):
    threat = gp.Threat(gp.FeatureCost({0: {"up": 1}}), favorable=1, gain=1)
    return gp.audit(estimator, X[:20], y[:20], threat, search_limit=10).exact_search


X, y = rows(0)
X = X.to_numpy()
LINEAR, SCALER = LogisticRegression(), prep.StandardScaler()
HOLDERS = {
    "classifier": (LogisticRegression, "decision_function", lambda kind: kind()),
    "forest": (ensemble.RandomForestClassifier, "predict_proba", lambda kind: kind(2)),
    "lightgbm": (LGBMClassifier, "predict_proba", lambda kind: kind(n_estimators=2, verbose=-1)),
    "pipeline": (Pipeline, "predict", lambda kind: kind([("last", LINEAR)])),
    "search": (selection.GridSearchCV, "predict", lambda kind: kind(LINEAR, {}, cv=2)),
    "threshold": (selection.FixedThresholdClassifier, "predict", lambda kind: kind(LINEAR)),
    "calibration": (CalibratedClassifierCV, "predict", lambda kind: kind(LINEAR, ensemble=False)),
    "inside a search": (
        LogisticRegression,
        "predict",
        lambda kind: selection.GridSearchCV(make_pipeline(SCALER, kind()), {}, cv=2),
    ),
    "frozen": (LogisticRegression, "predict", lambda kind: FrozenEstimator(kind().fit(X, y))),
    "scaler": (prep.StandardScaler, "transform", lambda kind: make_pipeline(kind(), LINEAR)),
    "projection": (decomposition.PCA, "transform", lambda kind: make_pipeline(kind(), LINEAR)),
    "selector": (
        feature_selection.VarianceThreshold,
        "transform",
        lambda kind: make_pipeline(kind(), LINEAR),
    ),
    "union": (FeatureUnion, "transform", lambda k: make_pipeline(k([("a", SCALER)]), LINEAR)),
    "columns": (
        ColumnTransformer,
        "transform",
        lambda kind: make_pipeline(kind([("a", SCALER, [0, 1])]), LINEAR),
    ),
    "ours": (
        gp.StrategicLogisticRegression,
        "acceptance_score",
        lambda kind: kind(gp.Threat(gp.NormCost(), favorable=1, gain=1)),
    ),
}


@pytest.mark.parametrize("level", HOLDERS)
def test_a_replaced_method_at_any_level_is_only_probed(level):
    kind, method, build = HOLDERS[level]
    assert is_proven(seeded(build(kind)).fit(X, y), X, y)
    assert not is_proven(seeded(build(with_rule(kind, method))).fit(X, y), X, y)


def test_a_subclass_that_only_trains_differently_is_proven():
    class Weighted(LogisticRegression):
        def fit(self, X, y):
            return super().fit(X, y, 1 + y)

    assert is_proven(Weighted().fit(X, y), X, y)


def test_methods_replaced_without_a_subclass_are_noticed(monkeypatch):
    linear = LogisticRegression().fit(X, y)
    forest = ensemble.RandomForestClassifier(2, random_state=0).fit(X, y)
    calibrated = CalibratedClassifierCV(LINEAR, ensemble=False).fit(X, y)
    patched(forest.estimators_[1], "predict_proba")
    patched(calibrated.calibrated_classifiers_[0].calibrators[0], "predict")
    for estimator in (
        forest,
        calibrated,
        Delegate(linear),
        patched(clone(linear).fit(X, y), "predict"),
    ):
        assert not is_proven(estimator, X, y)
    usual = LogisticRegression.predict
    monkeypatch.setattr(LogisticRegression, "predict", lambda self, X: usual(self, X))
    assert not is_proven(linear, X, y)


@pytest.mark.parametrize(
    "estimator",
    [
        ensemble.GradientBoostingClassifier(**SMALL, init=tree.DecisionTreeClassifier(max_depth=1)),
        ensemble.GradientBoostingClassifier(**SMALL, init=DummyClassifier(strategy="stratified")),
        selection.FixedThresholdClassifier(linear_model.SGDClassifier(loss="modified_huber")),
        XGBClassifier(**SMALL, objective="binary:hinge"),
        LGBMClassifier(**SMALL, objective="ova", num_class=2, extra_trees=True, verbose=-1),
        LGBMClassifier(**SMALL, pred_early_stop=True, verbose=-1),
        ensemble.BaggingClassifier(svm.LinearSVC(), 2),
    ],
    ids=[
        "init",
        "random init",
        "huber",
        "hinge",
        "unlike classes",
        "pred_early_stop",
        "bagged votes",
    ],
)
def test_options_that_change_the_decision_are_only_probed(estimator):
    assert not is_proven(seeded(estimator).fit(X, y), X, y)


def test_a_sampler_is_no_step_of_the_decision():
    pipeline = pytest.importorskip("imblearn.pipeline")
    from imblearn.over_sampling import SMOTE

    estimator = pipeline.make_pipeline(SCALER, SMOTE(random_state=0), LINEAR)
    assert_form_decides_alike(clone(estimator).fit(*rows(0)), rows(1)[0])


@pytest.mark.parametrize(
    "estimator",
    [
        ensemble.RandomForestClassifier(2),
        MultiOutputClassifier(LINEAR),
        linear_model.RidgeClassifier(),
        XGBClassifier(**SMALL),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_several_outputs_are_refused(estimator):
    with pytest.raises(gp.InputError, match="2 outputs"):
        is_proven(seeded(estimator).fit(X, np.column_stack([y, X[:, 2] > 0])), X, y)
