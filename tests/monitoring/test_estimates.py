"""The share, the gain and the columns, against people whose gain and moves are known."""

import numpy as np
import pandas as pd
import pytest

import gameproof as gp
from gameproof.monitoring.thinning import Rows, fit_thinning
from tests.support.oracles import linear_model

NAMES = ["income", "assets", "age"]
MODEL = linear_model([1.0, 1.0, 1.0], 0.5)
MODEL.feature_names_in_ = np.array(NAMES, object)


def threat(income=1.0, assets=3.0, **settings):
    cost = gp.FeatureCost({"assets": {"up": assets}, "income": {"up": income}})
    return gp.Threat(cost, favorable=1, **{"gain": 0.5, "ignore": ["value"], **settings})


def period(seed, share=0.0, through="income", gain=1.0, older=0.0, who=None, rows=20_000):
    """Rows and labels. `share` of `who` close a gap below `gain` by raising one column."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(rows, 3)) + np.array([0, 0, older]), columns=NAMES)
    X["value"], y = random.choice([0.5, 1.0], rows), random.integers(2, size=rows)
    short = -(X[NAMES].sum(axis=1) + 0.5)
    games = short.between(0, X[gain] if gain == "value" else gain) & (random.random(rows) < share)
    games &= who(X, y) if who else True
    X[through] += games * (short + random.exponential(0.1, rows))
    return X, y


BEFORE, LABELS = period(0)


def watch(stated, y_before=None, allow_lower=False, **people):
    now = period(1, **people)[0]
    return gp.monitor(MODEL, now, stated, BEFORE, y_before=y_before, allow_lower=allow_lower)


def covers(seen, name, truth, width):
    low, high = seen.intervals[name]
    return low <= truth <= high < low + width


@pytest.mark.parametrize("older", [0, 0.3])
def test_share_gain_and_column_are_found_with_or_without_drift(older):
    seen = watch(threat(), share=0.4, older=older)
    assert covers(seen, "share", 0.4, 0.2)
    assert covers(seen, "gain", 1, 0.25)
    assert seen.columns["column"].tolist() == ["income", "assets"]
    income, assets = seen.columns.itertuples()
    assert 0 < income.low < 0.57 < income.high < 1
    assert assets.low < 0 < assets.high
    assert seen.threat.gain == pytest.approx(seen.intervals["gain"][1], rel=0.01)
    assert seen.threat.gain >= seen.intervals["gain"][1]
    assert seen.threat.share == 1
    bands = seen.thinning
    assert bands["share"][bands["high"] < 0.9].mean() == pytest.approx(0.4, abs=0.05)
    assert bands["share"][bands["low"] > 1.1].mean() == pytest.approx(0, abs=0.07)
    margins, weights = seen.margins["model"], seen.expected
    far = np.sum(margins["now"] < -1.1)
    assert weights @ (margins["before"] < -1.1) == pytest.approx(far, rel=0.05)


def test_strong_evidence_overrules_wrong_prices():
    first = watch(threat(assets=1.2), share=0.8, through="assets").columns.iloc[0]
    assert first["column"] == "assets"
    assert first["stated"] == 0
    assert first["paid"] > 0.4


def test_an_unchangeable_column_is_named_if_it_moved_and_not_if_it_only_picks_who_games():
    moved = watch(threat(), share=0.6, through="age")
    assert moved.columns.query("not changeable")["column"].tolist() == ["age"]
    assert any("does not let 'age' change" in note for note in moved.notes)
    picked = watch(threat(), share=1, who=lambda X, y: X["age"] > 0)
    assert picked.columns["changeable"].all()


def test_a_claimed_category_is_named():
    def rows(seed, share):
        X = period(seed)[0].assign(job=lambda X: np.where(X["age"] > 0.5, "fixed", "none"))
        lies = X["income"].between(-1, 0) & (np.random.default_rng(seed).random(len(X)) < share)
        return X[["income"]].assign(job=X["job"].mask(lies, "fixed")).iloc[:8000]

    stated = gp.Threat(gp.FeatureCost({"income": {"up": 1}}), favorable=1, gain=1)
    score = lambda X: X["income"] + (X["job"] == "fixed")  # noqa: E731
    seen = gp.monitor(score, rows(1, 0.6), stated, rows(0, 0), threshold=0, search_limit=8)
    job = seen.columns.set_index("column").loc["job"]
    assert not job["changeable"]
    assert job["move"] * (1 if job["category"] == "fixed" else -1) > 0.5
    assert any("probed" in note for note in seen.notes)


def test_labels_give_the_share_of_cheaters_and_nothing_falls_unasked():
    people = {"share": 0.6, "who": lambda X, y: y == 0}
    raised = watch(threat(share=0.1), LABELS, **people)
    assert covers(raised, "share", 0.6, 0.4)
    assert raised.threat.share >= raised.intervals["share"][1]
    assert watch(threat(share=0.1), **people).threat.share == 0.1
    kept = watch(threat(gain=3), LABELS, **people).threat
    lowered = watch(threat(gain=3), LABELS, allow_lower=True, **people).threat
    assert (kept.gain, kept.share) == (3, 1)
    assert 1 <= lowered.gain < 1.3
    assert 0.6 <= lowered.share < 0.85


def test_a_gain_that_is_a_column_is_scaled(tmp_path):
    seen = watch(threat(income=2, assets=6, gain="value"), share=0.6, gain="value")
    assert covers(seen, "gain", 2, 0.4)
    seen.threat.to_toml(tmp_path / "threat.toml")
    read = gp.Threat.from_toml(tmp_path / "threat.toml")
    factor = float(read.gain.removesuffix(" * value"))
    short = -(BEFORE[NAMES].sum(axis=1) + 0.5)
    moved = gp.best_response(MODEL, BEFORE, read).moved
    assert factor >= 2
    assert (moved == (2 * short).between(0, factor * BEFORE["value"])).all()


def test_a_quadratic_cost_gives_rho():
    # The gap of 1 takes a shift of squared length 1/3, which a gain of 2 buys at a scale of 6.
    stated = gp.Threat(gp.QuadraticCost(9.0), favorable=1, gain=2, ignore=["value"])
    assert covers(watch(stated, share=0.6), "rho", 6, 2)


def test_the_gain_is_open_above_if_all_prices_were_paid():
    seen = watch(threat(gain=0.008), share=1)
    assert seen.share > 0.99
    assert seen.intervals["gain"][1] == np.inf
    assert seen.threat.gain == pytest.approx(0.8, abs=0.01)
    assert any("no upper end" in note for note in seen.notes)


@pytest.mark.parametrize("stated", [0.02, 0.1])
def test_a_gain_far_above_the_stated_one_is_found(stated):
    seen = watch(threat(gain=stated), share=0.5)
    assert covers(seen, "gain", 1, 0.25)
    assert seen.share == pytest.approx(watch(threat(gain=1), share=0.5).share, abs=0.01)


@pytest.mark.parametrize(("gain", "through"), [(0.008, "income"), (3, "age")])
def test_nothing_falls_on_estimates_that_may_be_too_low(gain, through):
    people = {"share": 0.6, "who": lambda X, y: y == 0, "through": through}
    seen = watch(threat(gain=gain), LABELS, allow_lower=True, **people)
    assert seen.verdict == "gaming"
    assert seen.threat.share == 1
    assert seen.threat.gain >= gain


def test_a_threat_without_a_way_in_is_kept_and_still_checked():
    seen = watch(threat(gain=0), share=0.6, through="age")
    assert seen.share is None
    assert seen.threat.gain == 0
    assert "age" in seen.columns["column"].values


def test_no_gain_is_estimated_when_nobody_vanished():
    position = np.random.default_rng(0).normal(size=8000)
    fit = fit_thinning(Rows(np.arange(8000) >= 4000, position > 0, position, -position))
    assert fit.gain is None
    assert fit.share.low == 0
