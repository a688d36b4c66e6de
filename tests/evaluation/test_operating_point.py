"""An audit at a limit on rejections."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OutputCodeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

import gameproof as gp

COST = gp.FeatureCost({"a": {"up": 1}})
THREAT = gp.Threat(COST, favorable=1, gain=0.6)


def people(rows=200):
    rng = np.random.default_rng(0)
    y = np.arange(rows) % 2
    return pd.DataFrame(rng.normal(size=(rows, 2)) + y[:, None], columns=["a", "b"]), y


def most_rejected(scores, weights, limit):
    """By trying every score as the lowest accepted."""
    shares = [weights[scores < score].sum() / weights.sum() for score in scores]
    return max(share for share in shares if share <= limit)


def test_by_hand():
    X = pd.DataFrame({"a": [0.0, 1.0, 2.2, 2.8, 2, 3, 4, 5, 6]})
    y = np.array([0, 0, 0, 0, 1, 1, 1, 1, 1])
    result = gp.audit(LogisticRegression().fit(X, y), X, y, THREAT, max_rejected=0.2)
    # Acceptance starts at 2.9, which is 0.7 above the third cheater.
    assert result.deserving_rejected == {"nobody": 0.2, "cheaters": 0.2, "everyone": 0.2}
    assert result.cheaters_stopped == {"nobody": 1, "cheaters": 0.75, "everyone": 0.75}
    assert result.per_row["price"][3] == pytest.approx(0.1)
    assert "set on the audited rows, to reject at most 20%" in " ".join(str(result).split())


@pytest.mark.parametrize("favorable", [0, 1])
@pytest.mark.parametrize(
    ("model", "is_exact"),
    [
        (LogisticRegression(), True),
        (LinearSVC(), True),
        (CalibratedClassifierCV(LinearSVC(), ensemble=False), True),
        (DecisionTreeClassifier(max_depth=3, random_state=0), True),
        (RandomForestClassifier(5, random_state=0), True),
        (LGBMClassifier(n_estimators=8, num_leaves=4, n_jobs=1, verbose=-1), True),
        (GaussianNB(), False),
        (KNeighborsClassifier(), False),
        (SVC(), False),
    ],
    ids=lambda each: type(each).__name__,
)
def test_it_uses_as_much_of_the_limit_as_ties_allow(model, is_exact, favorable):
    X, y = people()
    threat = gp.Threat(gp.FeatureCost({"a": {"up": 1, "down": 1}}), favorable=favorable, gain=0.6)
    model.fit(X, y)
    has_chances = hasattr(model, "predict_proba")
    scores = model.predict_proba(X)[:, 1] if has_chances else model.decision_function(X)
    scores, good = scores * (2 * favorable - 1), y == favorable
    for limit, weights in (0.29, None), (0.1, np.random.default_rng(0).integers(4, size=200)):
        result = gp.audit(
            model, X, y, threat, weights, max_rejected=limit, search_limit=None if is_exact else 40
        )
        counts = np.ones(200) if weights is None else weights
        rejected = result.deserving_rejected["nobody"]
        assert limit >= rejected == pytest.approx(most_rejected(scores[good], counts[good], limit))
        assert result.exact_search == is_exact
        accepted = result.per_row["accepted"].to_numpy()
        assert scores[accepted].min() > scores[~accepted].max(initial=-np.inf)
        assert not (is_exact and result.unproven)


@pytest.mark.parametrize("model", [LogisticRegression(), GaussianNB()])
def test_the_details_and_the_report_use_that_threshold(model):
    X, y = people()
    result = gp.audit(model.fit(X, y), X, y, THREAT, max_rejected=0.05, search_limit=100)
    (current,) = result.details.thresholds.query("current").itertuples()
    assert current.deserving_rejected == pytest.approx(0.05)
    direct = gp.audit(model, X, y, THREAT, threshold=current.threshold, search_limit=100)
    assert result.accuracy == direct.accuracy != gp.audit(model, X, y, THREAT).accuracy
    for name in ("gains", "prices", "half_price", "unfrozen"):
        pd.testing.assert_frame_equal(getattr(result.details, name), getattr(direct.details, name))
    assert f"probability of {current.threshold:.6g} for the class 1" in result.notes[-1]
    assert f"from a probability of {current.threshold:.4g}" in result.to_html()


def test_a_rule_with_several_cutoffs_is_probed_at_that_threshold():
    X, y = people()
    cost = gp.MinCost([gp.LinearCost({"a": 1}), gp.LinearCost({"b": 1})])
    threat = gp.Threat(cost, favorable=1, gain=0.6)
    model = gp.CutoffClassifier(threat).fit(X, y)
    result = gp.audit(model, X, y, threat, max_rejected=0.05, search_limit=40)
    assert result.deserving_rejected["nobody"] == 0.05
    assert not result.exact_search


def test_followers_move_at_that_threshold():
    X, y = people()
    X["ratio"] = X["a"] * np.exp(X["b"] / 4)
    model = LogisticRegression().fit(X, y)
    threat = gp.Threat(COST, favorable=1, gain=0.6, derived={"ratio": "a * exp(b / 4)"})
    result = gp.audit(model, X, y, threat, max_rejected=0.1)
    direct = gp.audit(model, X, y, threat, threshold=result.assumptions.threshold)
    assert result.cheaters_stopped == direct.cheaters_stopped


def test_partitions_get_the_same_threshold_and_groups():
    frames = pytest.importorskip("dask.dataframe")
    X, y = people(40_000)
    X = X.round(2)  # for ties across partitions
    model = LogisticRegression().fit(X, y)
    X["part"] = np.where(X.index % 7, X.index // 9000, np.nan)
    spread = frames.from_pandas(X.assign(y=y), 4)
    stakes = {"false_accept": "abs(b)", "false_reject": 2}
    threat = gp.Threat(COST, favorable=1, gain=0.6, stakes=stakes)
    options = {"max_rejected": 0.03, "by": "part"}
    result = gp.audit(model, spread.drop(columns="y"), spread["y"], threat, **options)
    wanted = gp.audit(model, X, y, threat, **options)
    assert 0.029 < result.deserving_rejected["nobody"] <= 0.03
    assert (result.cheaters_stopped, result.notes) == (wanted.cheaters_stopped, wanted.notes)
    assert result.loss == pytest.approx(wanted.loss)
    pd.testing.assert_frame_equal(result.by_group, wanted.by_group)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        *[
            (LogisticRegression(), {"max_rejected": limit}, "share between 0 and 1")
            for limit in (5, 1, 0, -0.1, np.nan, "0.05", True)
        ],
        (LogisticRegression(), {"max_rejected": 0.1, "threshold": 0.5}, "only one of the two"),
        (LogisticRegression(), {"max_rejected": 0.02}, r"needs 50 .* are 30\. .* met is 0\.034\."),
        (OutputCodeClassifier(GaussianNB(), random_state=0), {"max_rejected": 0.1}, "decisions"),
        (gp.Policy(THREAT, max_rejected=0.2), {"max_rejected": 0.1}, "its own thresholds"),
    ],
)
def test_a_limit_that_cannot_be_used_is_refused(model, options, message):
    X, y = people(60)
    with pytest.raises(gp.InputError, match=message):
        gp.audit(model.fit(X, y), X, y, THREAT, **options)
