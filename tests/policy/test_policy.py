import json
import pickle
import tomllib

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss

import gameproof as gp
from gameproof.demo import THREAT, signups
from gameproof.threat.threat_file import threat_from_dict

PROOF = gp.Check("proof", ["cheap"])


def people(rows, seed=0, cheaters=0.3):
    random = np.random.default_rng(seed)
    good = random.random(rows) > cheaters
    X = pd.DataFrame(
        {
            "cheap": random.normal(2.5 * good),
            "dear": random.normal(1.2 * good),
            "kind": np.where(random.random(rows) < 0.3 + 0.4 * good, "old", "new"),
        }
    )
    return X, np.where(good, "good", "bad")


def threat(**options):
    prices = {"cheap": {"up": 0.1}, "dear": {"up": 4.0}}
    return gp.Threat(gp.FeatureCost(prices), **{"favorable": "good", "gain": 1} | options)


@pytest.fixture(scope="module")
def policy():
    policy = gp.Policy(threat(share=0.3), max_rejected=0.05, checks=[PROOF], max_checked=0.3)
    return policy.fit(*people(3000))


@pytest.mark.parametrize("checks", [[], [PROOF]])
def test_limits_hold_on_average_on_new_rows(checks):
    X, y = people(6000, seed=999)
    shares = []
    for seed in range(25):
        policy = gp.Policy(threat(), max_rejected=0.05, checks=checks, max_checked=0.2)
        decisions = policy.fit(*people(1000, seed)).decide(X[y == "good"])["decision"]
        shares.append([(decisions == "reject").mean(), (decisions == "check").mean()])
    rejected, checked = np.mean(shares, axis=0)
    assert 0.03 < rejected <= 0.056  # two standard errors of this mean
    assert 0.15 * len(checks) <= checked <= 0.212 * len(checks)


def test_a_lump_of_equal_scores_is_not_tipped_over():
    for seed in range(8):
        X, y = people(600, seed)
        X = X.assign(cheap=0.0, dear=0.0)
        policy = gp.Policy(threat(), max_rejected=0.25).fit(X, y)
        assert (policy.predict(X[y == "good"]) == "bad").mean() <= 0.3


def test_limits_count_weights():
    X, y = people(6000)
    weights = np.where(X["kind"] == "new", 5.0, 1.0)
    policy = gp.Policy(threat(), max_rejected=0.05).fit(X, y, weights)
    X, y = people(50_000, seed=1)
    result = gp.audit(policy, X, y, threat(), np.where(X["kind"] == "new", 5.0, 1.0))
    assert result.deserving_rejected["nobody"] == pytest.approx(0.05, abs=0.012)


@pytest.mark.parametrize("learner", ["logistic", "boosting"])
def test_a_check_wins_back_a_cheap_signal(learner):
    train, test = people(3000), people(3000, seed=1)
    stopped = [
        gp.audit(
            gp.Policy(threat(), learner, 0.05, checks, 0.5).fit(*train), *test, threat()
        ).cheaters_stopped["cheaters"]
        for checks in ([], [PROOF])
    ]
    assert stopped[0] < 0.45
    assert stopped[1] > 0.7


def test_a_check_that_is_cheap_to_forge_wins_nothing():
    forged = gp.Check("proof", ["cheap"], forge=0.01)
    policy = gp.Policy(threat(), None, 0.05, [forged]).fit(*people(3000))
    assert gp.audit(policy, *people(3000, 1), threat()).cheaters_stopped["cheaters"] < 0.45


def test_a_check_is_used_only_as_far_as_it_pays():
    money, (X, y) = threat(stakes={"false_accept": 100, "false_reject": 100}), people(3000)
    checked = [
        (gp.Policy(money, checks=[gp.Check("proof", ["cheap"], cost)]).fit(X, y).decide(X))[
            "decision"
        ]
        .eq("check")
        .mean()
        for cost in (0.1, 8, 500)
    ]
    assert checked[0] > checked[1] > checked[2] == 0


def test_stakes_by_row_move_the_threshold():
    X, y = people(3000)
    X["amount"] = 1.0
    rates = []
    for amount in ("0.1 * amount", "10 * amount"):
        money = threat(stakes={"false_accept": amount, "false_reject": 1}, ignore=["amount"])
        rates.append((gp.Policy(money).fit(X, y).predict(X) == "bad").mean())
    assert rates[0] < 0.05 < 0.5 < rates[1]


def test_a_veto_catches_those_who_do_not_game():
    train, test = people(4000), people(4000, seed=1)
    some, everyone = (
        gp.audit(gp.Policy(game, max_rejected=0.04).fit(*train), *test, game).cheaters_stopped
        for game in (threat(share=0.3), threat())
    )
    assert some["nobody"] > everyone["nobody"] + 0.25
    assert some["cheaters"] > 0.6 * everyone["cheaters"]


def test_a_policy_stays_plain_where_hardly_anybody_games():
    train, test, game = people(4000), people(4000, seed=1), threat(share=0.02)
    rare, plain = (
        gp.audit(gp.Policy(each, max_rejected=0.04).fit(*train), *test, game).expected
        for each in (game, threat(share=0))
    )
    assert rare > plain - 0.005


@pytest.mark.filterwarnings("error")
def test_training_does_not_warn_of_the_rows_that_it_makes_up():
    X = signups(600, seed=0)
    game = threat_from_dict(tomllib.loads(THREAT))
    policy = gp.Policy(game, gp.StrategicBoostingClassifier(game, 10), 0.1).fit(X, X["outcome"])
    assert set(policy.decide(X)["decision"]) == {"accept", "reject"}


def test_decide_agrees_with_predict(policy):
    X = people(500, seed=2)[0].set_axis(range(7, 507))
    first = policy.decide(X)
    assert first.columns.tolist() == ["decision", "check", "score", "risk", "reasons"]
    assert first.index.equals(X.index)
    assert set(first["decision"]) == {"accept", "check", "reject"}
    assert (first["check"].notna() == (first["decision"] == "check")).all()
    assert ((first["score"] > 0) == (first["decision"] == "accept")).all()
    assert ((first["decision"] != "reject") == (policy.predict(X) == "good")).all()
    asked = X[first["decision"] == "check"]
    assert set(policy.decide(asked, checked="proof")["decision"]) == {"accept"}
    assert set(policy.decide(asked.assign(cheap=-9.0), checked="proof")["decision"]) == {"reject"}
    for place in range(12):
        one, expected = policy.decide_one(X.iloc[place].to_dict()), first.iloc[place]
        assert one["score"] == pytest.approx(expected["score"])
        assert (one["decision"], one["reasons"]) == (expected["decision"], expected["reasons"])
        assert one["check"] == ("proof" if one["decision"] == "check" else None)
    assert policy.decide_one({"cheap": None, "dear": 1, "kind": None})["decision"]


def test_contributions_of_a_linear_model_add_up_to_the_score():
    X, y = people(2000)
    X["age"] = np.where(np.arange(len(X)) % 9, np.arange(len(X)) % 50, np.nan)
    policy = gp.Policy(threat(gain=0.05), max_rejected=0.1).fit(X, y)
    parts, answers = policy.contributions(X), policy.decide(X)
    assert parts.sum(axis=1).to_numpy() == pytest.approx(answers["score"].to_numpy())
    assert np.ptp(parts["(base)"]) < 1e-9
    slope = policy.routes_.first.coef_[0][0]
    assert np.ptp(parts["cheap"] - slope * X["cheap"]) < 1e-9
    refused = answers["decision"] == "reject"
    dearest = parts.drop(columns="(base)").idxmin(axis=1)
    assert answers["reasons"][refused].str[0].tolist() == dearest[refused].tolist()
    assert not answers["reasons"][~refused].any()


@pytest.mark.parametrize("learner", ["logistic", "boosting"])
def test_reasons_name_the_column_at_fault(learner):
    policy = gp.Policy(threat(gain=0), learner, 0.1).fit(*people(2000))
    assert policy.decide_one({"cheap": -4, "dear": 2, "kind": "old"})["reasons"] == ["cheap"]


@pytest.mark.parametrize("checks", [[], [PROOF]])
def test_risk_is_calibrated(checks):
    policy = gp.Policy(threat(), None, 0.02, checks).fit(*people(30_000, cheaters=0.05))
    X, y = people(100_000, seed=1, cheaters=0.05)
    risk, cheats = policy.decide(X)["risk"], y == "bad"
    tenths = pd.DataFrame({"risk": risk, "cheats": cheats}).groupby(pd.qcut(risk, 10)).mean()
    assert (tenths["risk"] - tenths["cheats"]).abs().max() < 0.02
    scores = np.column_stack([model.acceptance_score(X) for model in policy.routes_.models])
    best = HistGradientBoostingClassifier(max_depth=3, random_state=0).fit(scores, cheats)
    assert log_loss(cheats, risk) < log_loss(cheats, best.predict_proba(scores)) + 0.01


def test_risk_allows_for_those_who_game():
    game = threat(share=0.5, gain=3)
    policy = gp.Policy(game, max_rejected=0.2).fit(*people(20_000))
    X, y = people(20_000, seed=1)
    gaming = (y == "bad") & (np.arange(len(y)) % 2 == 0)
    X.loc[gaming] = gp.best_response(policy, X[gaming], game).X
    answers = policy.decide(X)
    accepted = answers["decision"] == "accept"
    assert answers["risk"][accepted].mean() == pytest.approx(
        (y == "bad")[accepted].mean(), abs=0.03
    )


@pytest.mark.parametrize(
    "cost",
    [
        gp.NormCost(),
        gp.QuadraticCost({"cheap": 0.5, "dear": 3}),
        gp.LinearCost({"cheap": 1, "dear": 1}),
        gp.MinCost([gp.LinearCost({"cheap": 1}), gp.LinearCost({"cheap": 1, "dear": 1})]),
    ],
)
@pytest.mark.parametrize("share", [1, 0.5])
def test_every_cost_works_without_checks(cost, share):
    share = 1 if isinstance(cost, gp.MinCost) else share  # which its learner needs
    game = gp.Threat(cost, favorable="good", gain=0.5, share=share, ignore=["kind"])
    policy = gp.Policy(game, max_rejected=0.1).fit(*people(3000))
    X, y = people(1000, seed=1)
    result = gp.audit(policy, X, y, game)
    assert result.deserving_rejected["nobody"] < 0.14
    assert result.cheaters_stopped["cheaters"] > 0.1
    assert all(policy.decide(X).query("decision == 'reject'")["reasons"])


def test_text_and_arrays():
    random = np.random.default_rng(0)
    good = random.random(600) < 0.6
    words = np.array([f"word{k}" for k in range(30)])
    text = [" ".join(words[random.integers(0, 20, 6) + 10 * each]) for each in good]
    X = pd.DataFrame({"body": text})
    game = gp.Threat(gp.FeatureCost({"body": {"add_word": 1}}), favorable=True, gain=1.5, share=0.5)
    policy = gp.Policy(game, max_rejected=0.05).fit(X, good)
    assert gp.audit(policy, X, good, game).cheaters_stopped["cheaters"] > 0.5
    assert policy.decide_one({"body": "word0 word1 word2"})["reasons"] == ["body"]

    X, y = people(1000)
    X = X[["cheap", "dear"]].to_numpy()
    game = gp.Threat(gp.FeatureCost({0: {"up": 0.1}}), favorable="good", gain=1)
    policy = gp.Policy(game, None, 0.05, [gp.Check("proof", [0])]).fit(X, y)
    assert gp.audit(policy, X, y, game).cheaters_stopped["cheaters"] > 0.7


def test_dask_keeps_the_limit():
    dd = pytest.importorskip("dask.dataframe")
    X, y = people(4000)
    rows = dd.from_pandas(X.assign(y=y), npartitions=3)
    policy = gp.Policy(threat(label="y"), None, 0.05, [PROOF], 0.3).fit(rows, rows["y"])
    spread, whole = (
        gp.audit(policy, rows, rows["y"], threat(label="y")),
        gp.audit(policy, X, y, threat()),
    )
    assert spread.floor == pytest.approx(whole.floor)
    assert whole.deserving_rejected["nobody"] == pytest.approx(0.05, abs=0.012)
    lazy = policy.decide(rows).compute()
    pd.testing.assert_frame_equal(lazy, policy.decide(X), check_dtype=False)


@pytest.mark.parametrize("learner", [None, "boosting", gp.StrategicLogisticRegression(None, 0.1)])
def test_a_saved_policy_is_the_same_policy(learner, tmp_path):
    game, (X, y) = threat(share=0.3, stakes={"false_accept": 9, "false_reject": 5}), people(800)
    checks = [gp.Check("both", ["cheap", "dear"], 0.5, forge=0.9), PROOF]
    policy = gp.Policy(game, learner, 0.1, checks, 0.4).fit(X, y)
    gp.save(policy, tmp_path / "policy.json")
    for copy in gp.load(tmp_path / "policy.json"), pickle.loads(pickle.dumps(policy)):
        pd.testing.assert_frame_equal(copy.decide(X), policy.decide(X))
        pd.testing.assert_frame_equal(copy.frontier_, policy.frontier_)
        assert gp.audit(copy, X, y, game) == gp.audit(policy, X, y, game)
    pd.testing.assert_frame_equal(clone(copy).fit(X, y).decide(X), policy.decide(X))


@pytest.mark.parametrize("key", ["checks", "typical", "risk", "first"])
def test_a_damaged_file_is_refused(policy, key, tmp_path):
    gp.save(policy, path := tmp_path / "policy.json")
    content = json.loads(path.read_text())
    content["fitted"][key] = {"risk": [0, []], "first": {}}.get(key, [])
    path.write_text(json.dumps(content))
    with pytest.raises(gp.InputError, match="damaged"):
        gp.load(path)


def test_from_toml(tmp_path):
    text = """
        favorable = "good"
        gain = 1
        features.cheap.up = 0.1
        policy = { max_rejected = 0.05, max_checked = 0.3 }
        checks.proof = { verifies = ["cheap"], forge = 2 }
    """
    (path := tmp_path / "threat.toml").write_text(text)
    policy = gp.Policy.from_toml(path)
    assert (policy.max_rejected, policy.max_checked) == (0.05, 0.3)
    assert policy.checks == [gp.Check("proof", ["cheap"], forge=2)]
    assert gp.Threat.from_toml(path).gain == 1
    path.write_text(text.replace("max_checked", "max_checks"))
    with pytest.raises(gp.InputError, match="max_checked"):
        gp.Threat.from_toml(path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"checks": [gp.Check("proof", ["chep"])]}, "'chep'.*check 'proof' verifies"),
        ({"checks": [gp.Check("proof", ["kind"])]}, "verifies 'kind', which has no price"),
        ({"checks": [gp.Check("proof", ["cheap"], cost=8)]}, "has a cost, but the threat"),
        ({"checks": [PROOF, PROOF]}, "same name"),
        ({"checks": PROOF}, "a list of Check"),
        ({"max_rejected": 5}, "a share from 0 to 1"),
        ({"max_checked": -0.1}, "a share from 0 to 1"),
        ({"max_rejected": float("nan")}, "a share from 0 to 1"),
        ({"max_rejected": 0.001}, r"147 deserving rows.*limit that can be kept is 0\.0068"),
        ({"max_checked": 0.001, "checks": [PROOF]}, "max_checked=0.001 is too small"),
        ({"learner": "boost"}, "Unknown learner 'boost'"),
        ({"learner": HistGradientBoostingClassifier()}, "one of gameproof's"),
    ],
)
def test_bad_settings_get_one_clear_message(options, message):
    with pytest.raises(gp.InputError, match=message):
        gp.Policy(threat(), **options).fit(*people(200))


def test_the_nearest_limit_can_be_kept_and_zero_checks_are_none():
    X, y = people(200)
    decisions = gp.Policy(threat(), None, 0.0068, [PROOF], 0).fit(X, y).decide(X)["decision"]
    assert "check" not in set(decisions)
    assert (decisions[y == "good"] == "reject").sum() <= 1


def test_a_batch_in_which_nobody_was_checked_has_no_answers(policy):
    X = people(5)[0]
    expected = policy.decide(X, checked="proof").iloc[:0]
    pd.testing.assert_frame_equal(policy.decide(X.iloc[:0], checked="proof"), expected)
    with pytest.raises(gp.InputError, match="no check 'prof'"):
        policy.decide(X.iloc[:0], checked="prof")


def test_bad_checks(policy):
    for options in {"cost": -1}, {"cost": float("nan")}, {"forge": -1}, {"verifies": "cheap"}:
        with pytest.raises(gp.InputError, match=f"'{next(iter(options))}' in the check 'proof'"):
            gp.Check(**{"name": "proof", "verifies": ["cheap"]} | options)
    with pytest.raises(gp.InputError, match="no check 'prof'"):
        policy.decide(people(5)[0], checked="prof")
    with pytest.raises(gp.InputError, match="a price for each column"):
        gp.Policy(threat().set_params(cost=gp.NormCost()), checks=[PROOF]).fit(*people(200))
