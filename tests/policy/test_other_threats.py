"""A policy's proofs where the audit's rows or threat differ from those of its training."""

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gameproof as gp


def people(rows=600, seed=0):
    random = np.random.default_rng(seed)
    good = random.random(rows) < 0.6
    X = pd.DataFrame({name: random.normal(3 + good, 0.7) for name in "ab"})
    return X, np.where(good, "good", "bad")


def threat_of(prices, gain=2):
    return gp.Threat(gp.FeatureCost(prices), favorable="good", gain=gain)


def fitted(threat, check, X, y, learner=None):
    return gp.Policy(threat, learner, 0.1, [check]).fit(X, y)


def forged_in(policy, claims):
    """A forger needs only not to be rejected."""
    return (policy.decide(claims)["decision"] != "reject").to_numpy()


def test_a_forger_moves_an_undeclared_follower_in_a_small_audit():
    X, _ = people()
    X["area"] = X["a"] * X["b"]
    y = np.where(X["area"] + np.random.default_rng(1).normal(size=len(X)) > 12, "good", "bad")
    threat = threat_of({"a": {"up": 1.0}})
    policy = fitted(threat, gp.Check("proof", ["a"], forge=1.2), X, y)
    for start in range(0, 40, 5):
        few = X[start : start + 5]
        claims = few.assign(a=few["a"] + 0.79, area=lambda rows: rows["a"] * rows["b"])
        response = gp.best_response(policy, few, threat)
        assert not (response.exact & np.isinf(response.price) & forged_in(policy, claims)).any()


@pytest.mark.parametrize("learner", ["logistic", "boosting"])
def test_verified_codes_stay_categories(learner, tmp_path):
    X, y = people()
    random = np.random.default_rng(1)
    X["code"] = np.where((y == "good") == (random.random(len(X)) < 0.95), 20, 10)
    X.loc[(X["code"] == 10) & (random.random(len(X)) < 0.5), "code"] = 30
    threat = threat_of({"code": {"switch": 0.5}})
    gp.save(fitted(threat, gp.Check("proof", ["code"], forge=1), X, y, learner), tmp_path / "m")
    policy = gp.load(tmp_path / "m")
    assert sorted(policy.routes_.checks[0][1].categories_["code"]) == [10, 20, 30]
    rest = X[X["code"] != 20]
    response = gp.best_response(policy, rest, threat)
    can = np.any([forged_in(policy, rest.assign(code=code)) for code in (10, 20, 30)], axis=0)
    assert (np.isfinite(response.price) == can).all()


RARE = [f"job {k}" for k in range(120)]


@pytest.mark.parametrize("learner", ["logistic", "boosting"])
@pytest.mark.parametrize("switch", [0.5, dict.fromkeys(RARE, 0.5)])
def test_rare_categories_that_a_fold_or_the_audited_rows_lack(learner, switch):
    X, y = people()
    X["job"] = [*RARE, *["clerk", "cook"] * 240]
    threat = threat_of({"job": {"switch": switch}})
    policy = fitted(threat, gp.Check("proof", ["job"], forge=1), X, y, learner)
    rest, jobs = X[120:200], RARE if isinstance(switch, dict) else X["job"].unique()
    can = np.any([forged_in(policy, rest.assign(job=job)) for job in [rest["job"], *jobs]], axis=0)
    assert (np.isfinite(gp.best_response(policy, rest, threat).price) == can).all()


def test_a_position_keeps_its_meaning_when_columns_are_left_out():
    X, y = people()
    X.insert(0, "id", [f"user-{k:05}" for k in range(len(X))])
    threat = threat_of({"a": {"up": 1.0}, "b": {"up": 0.5}})
    by_name, by_place = (
        gp.audit(fitted(threat, gp.Check("proof", [key]), X, y), X, y, threat)
        for key in ("a", np.int64(1))
    )
    assert by_place.per_row.equals(by_name.per_row)


def test_what_cannot_be_proven_is_refused():
    X, y = people()
    threat, check = threat_of({0: {"up": 1.0}}), gp.Check("proof", [0])
    policy = fitted(threat, check, X, y)
    with pytest.raises(gp.InputError, match="favors 'good'"):
        gp.audit(policy, X, y, threat_of({0: {"up": 1.0}}).set_params(favorable="bad"))
    # Lowering the verified column pays for raising the other, and the check then restores it.
    with pytest.raises(gp.InputError, match="LinearCost"):
        gp.audit(policy, X, y, gp.Threat(gp.LinearCost([1, 1]), favorable="good", gain=1))
    assert gp.audit(policy, X, y, gp.Threat(gp.NormCost(), favorable="good", gain=0.1)).floor > 0.5
    scaled = make_pipeline(StandardScaler(), gp.Policy(threat, checks=[check])).fit(X, y)
    with pytest.raises(gp.InputError, match="StandardScaler"):
        gp.best_response(scaled, X, threat)


def test_bad_questions_get_a_clear_message():
    X, y = people()
    policy = fitted(threat_of({"a": {"up": 1.0}}), gp.Check("proof", ["a"]), X, y)
    for checked in pd.NA, policy.decide(X)["check"]:
        with pytest.raises(gp.InputError, match="name of one check"):
            policy.decide(X, checked)
    with pytest.raises(gp.InputError, match="dict"):
        policy.decide_one([1.0, 2.0])
