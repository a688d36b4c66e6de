"""The generated sign-ups tell the story that the demo claims."""

import tomllib

import pytest
from sklearn.metrics import roc_auc_score

import gameproof as gp
from gameproof.demo import EFFORT, GAMING_SHARE, POLICY, THREAT, gamed, plain_model, signups


def test_the_table_is_repeatable_and_varied():
    rows = signups(4000, seed=1)
    assert rows.equals(signups(4000, seed=1))
    assert (rows["outcome"] == "fraud").mean() == pytest.approx(0.15, abs=0.02)
    assert rows["email_age_days"].isna().mean() == pytest.approx(0.07, abs=0.02)
    assert set(tomllib.loads(THREAT)["features"]) < set(rows)


def test_cheap_signals_predict_best():
    rows = signups(4000, seed=1).dropna()
    power = {
        name: abs(roc_auc_score(rows["outcome"], rows[name]) - 0.5)
        for name in rows.select_dtypes("number")
    }
    assert set(sorted(power, key=power.get)[-2:]) == {"seconds_on_form", "profile_fields"}


def test_hardening_beats_every_baseline(tmp_path):
    (path := tmp_path / "threat.toml").write_text(THREAT)
    rows = signups(3000, seed=1)
    audits = gp.compare(rows, rows["outcome"], gp.Threat.from_toml(path), "logistic").audits
    assert audits["plain"].accuracy["nobody"] > 0.95
    assert audits["plain"].floor < 0.55
    assert audits.pop("hardened").floor > 0.05 + max(audit.floor for audit in audits.values())


def test_the_policy_keeps_its_limits_and_stops_most_fraud(tmp_path):
    (path := tmp_path / "threat.toml").write_text(THREAT + POLICY)
    rows, later = signups(6000, seed=1), signups(6000, seed=2)
    policy = gp.Policy.from_toml(path).fit(rows, rows["outcome"])
    result = gp.audit(policy, later, later["outcome"], policy.threat)
    assert result.deserving_rejected["nobody"] < policy.max_rejected + 0.01 < 0.05
    assert 0.1 < result.deserving_checked["nobody"] < policy.max_checked + 0.02
    assert result.cheaters_stopped["cheaters"] > 0.65


def test_only_cheaters_game_in_the_gamed_month():
    model, rows = plain_model(signups(2000, seed=1)), signups(2000, seed=3)
    later = gamed(rows, model)
    got_in = model.predict(later) != model.predict(rows)
    prices = gp.best_response(model, rows, model.threat, max_price=EFFORT).price
    able = (rows["outcome"] == "fraud") & (prices > 0) & (prices < EFFORT)
    assert "outcome" not in later
    assert not got_in[~able].any()
    assert got_in[able].mean() == pytest.approx(GAMING_SHARE, abs=0.07)
