"""Bounds on each row's best affordable score, against every move tried in turn."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import gameproof as gp
from gameproof.data.table import Table
from gameproof.models.model import Model
from gameproof.search.per_row import best_scores

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.integers(0, 8, (150, 3)).astype(float), columns=["a", "b", "c"])
GOOD = (X.sum(axis=1) + rng.normal(0, 2, len(X)) > 12).to_numpy(int)
PRICES = {"a": {"up": 1, "integer": True}, "b": {"up": 1.5, "max": 7, "integer": True}}
MODELS = {
    "linear": LogisticRegression(),
    "boosted": LGBMClassifier(n_estimators=15, min_child_samples=5, n_jobs=1, verbose=-1),
    "forest": RandomForestClassifier(8, max_depth=4, random_state=0),
}


def case(kind, favorable=1, follows=False):
    """The arguments of `best_scores`, and the true best scores by the library's own answers."""
    extended = (lambda rows: rows.assign(ab=rows.a * rows.b)) if follows else (lambda rows: rows)
    derived = {"ab": "a * b"} if follows else None
    threat = gp.Threat(gp.FeatureCost(PRICES), favorable=favorable, gain=3.2, derived=derived)
    estimator = MODELS.get(kind, GaussianNB()).fit(extended(X), GOOD ^ (1 - favorable))
    best = np.full(len(X), -np.inf)
    for a, b in product(range(4), range(3)):
        if a + 1.5 * b < threat.gain:
            moved = extended(X.assign(a=X.a + a, b=np.minimum(X.b + b, 7)))
            best = np.maximum(best, estimator.predict_proba(moved)[:, favorable])
    if kind in ("linear", "boosted"):
        best = np.log(best / (1 - best))
    elif kind == "forest":
        best -= 1 - favorable  # its score is the second class's probability, turned
    table = Table.of(extended(X))
    return (Model(estimator, table, threat), table, threat), best


def assert_encloses(result, best):
    assert (result.best.low <= best + 1e-7).all()
    assert (result.best.high >= best - 1e-7).all()


@pytest.mark.parametrize("follows", [False, True])
@pytest.mark.parametrize("favorable", [0, 1])
@pytest.mark.parametrize("kind", MODELS)
def test_bounds_are_as_tight_as_the_question(kind, favorable, follows):
    subject, best = case(kind, favorable, follows)
    own = best_scores(*subject)
    assert_encloses(own, best)
    assert own.proven.all()
    assert (own.gets_in == (best >= own.boundary)).all()

    thresholds = (np.quantile(best, [0.6, 0.1, 0.3]) + 1e-4).tolist()
    listed = best_scores(*subject, thresholds)
    assert_encloses(listed, best)
    for threshold in thresholds:
        assert ((listed.best.low >= threshold) == (best >= threshold)).all()
        assert ((listed.best.high < threshold) == (best < threshold)).all()

    gap = np.ptp(best) / 4 if follows else 1e-5
    tight = best_scores(*subject, gap=gap)
    assert_encloses(tight, best)
    assert (tight.best.high - tight.best.low).max() <= gap * (1 + 1e-9)


@pytest.mark.parametrize("kind", MODELS)
def test_a_search_that_is_cut_short_leaves_true_bounds(kind):
    subject, best = case(kind)
    assert_encloses(best_scores(*subject, [float(np.median(best))], 0.5, search_limit=1), best)


def test_a_probed_model_has_attacks_and_no_upper_bound():
    subject, best = case("probed")
    result = best_scores(*subject, [0.5], search_limit=400)
    assert result.best.low == pytest.approx(best)
    assert np.isinf(result.best.high).all()


def test_rows_that_do_not_game_keep_their_score():
    subject, best = case("boosted")
    result = best_scores(*subject, gap=0.01, players=GOOD == 0)
    assert result.best.high == pytest.approx(np.where(GOOD, result.score, best))


@pytest.mark.parametrize(
    ("cost", "rise"),
    [
        (gp.NormCost(), lambda w: 2 * np.linalg.norm(w)),
        (gp.QuadraticCost(), lambda w: np.sqrt(2) * np.linalg.norm(w)),
        (gp.LinearCost([1, 0, 0]), lambda w: np.inf),
        (gp.FeatureCost({"a": {"up": 0.5}}), lambda w: 4 * w[0]),
        (gp.FeatureCost({"a": {"up": 0}}), lambda w: np.inf),
        (gp.FeatureCost({"a": {"up": 0, "integer": True}}), lambda w: np.inf),
    ],
)
def test_closed_forms(cost, rise):
    estimator, table = LogisticRegression().fit(X, GOOD), Table.of(X)
    threat = gp.Threat(cost, favorable=1, gain=2)
    result = best_scores(Model(estimator, table, threat), table, threat, gap=1e-3)
    wanted = np.minimum(estimator.decision_function(X) + rise(estimator.coef_[0]), 1e9)
    for bound in result.best:
        assert np.minimum(bound, 1e9) == pytest.approx(wanted, abs=1e-5)


def test_rewording():
    words = ["alpha", "beta", "gamma", "delta"]
    held = rng.random((60, 4)) < 0.5
    texts = [" ".join(np.compress(row, words)) for row in held]
    estimator = make_pipeline(TfidfVectorizer(binary=True, use_idf=False), LogisticRegression())
    estimator.fit(texts, held[:, 0] & ~held[:, 1])
    cost = gp.FeatureCost({"text": {"add_word": 1, "drop_word": 1}})
    threat, table = (
        gp.Threat(cost, favorable=True, gain=1.5),
        Table.of(pd.Series(texts, name="text")),
    )
    result = best_scores(Model(estimator, table, threat), table, threat, gap=1e-3)
    tried = [held ^ flip for flip in np.eye(5, 4, dtype=bool)]
    scores = [
        estimator.decision_function([" ".join(np.compress(r, words)) for r in t]) for t in tried
    ]
    assert_encloses(result, np.max(scores, axis=0))
    assert result.best.high == pytest.approx(result.best.low, abs=1e-5)
