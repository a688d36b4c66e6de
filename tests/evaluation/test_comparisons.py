"""Comparisons of policies: one limit, the team's own model, the verdict, and what to verify."""

import json
import pickle
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import brentq
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

import gameproof as gp
from gameproof.evaluation import worth
from gameproof.evaluation.baselines import PlainLogisticRegression, retuned
from gameproof.evaluation.verdict import lead_of
from gameproof.threat.datasets import dataset_of

FEATURES, GAIN = ["income", "polish", "age"], 3
PRICES = {"income": 1.0, "polish": 0.02}
MONEY = {"false_accept": 100, "false_reject": 60}
PAYSLIP, CALL = gp.Check("payslip", ["income"]), gp.Check("call", ["polish"])


def applicants(n, seed=0, income=2.0):
    """Income says much and is dear to fake. Polish says little and is nearly free."""
    random = np.random.default_rng(seed)
    y = random.random(n) < 0.5
    means = {"income": income, "polish": 0.3, "age": 0.7}
    X = pd.DataFrame({name: random.normal(mean * y) for name, mean in means.items()})
    return X.assign(region=random.choice(["north", "south"], n)), y


def threat_of(gain=GAIN, **settings):
    cost = gp.FeatureCost({name: {"up": price} for name, price in PRICES.items()})
    return gp.Threat(cost, favorable=True, gain=gain, ignore=["region"], **settings)


def row_losses(model, X, y, share):
    """In `MONEY`, for a linear model: a cheater spends the whole gain on the best bargain."""
    weights = dict(zip(FEATURES, np.ravel(model.coef_), strict=True))
    reach = GAIN * max(0, *(weights[name] / price for name, price in PRICES.items()))
    scores = model.decision_function(X[FEATURES])
    let_in = (1 - share) * (scores > 0) + share * (scores + reach > 0)
    return np.where(y, MONEY["false_reject"] * (scores <= 0), MONEY["false_accept"] * let_in)


def text(comparison):
    return " ".join(str(comparison).split())


X, y = applicants(1200)
TEST = applicants(1500, seed=1)
CURRENT = LogisticRegression().fit(X[FEATURES], y)


@pytest.fixture(scope="module")
def with_checks():
    threat = threat_of()
    checks = [CALL, PAYSLIP, gp.Check("tax form", ["income"])]
    policy = gp.Policy(threat, "logistic", 0.05, checks)
    return gp.compare(X, y, threat, policy, TEST, current=CURRENT, by="region")


def test_every_model_keeps_the_limit(with_checks):
    names = ["hardened", "unchecked", "plain", "retuned", "unchangeable", "current"]
    assert list(with_checks.audits) == names
    rejected = {name: with_checks[name].deserving_rejected["nobody"] for name in names}
    assert max(rejected.values()) < 0.075
    assert min(rejected[name] for name in ("plain", "unchangeable", "current")) > 0.025
    assert with_checks["unchangeable"].accuracy["nobody"] == with_checks["unchangeable"].floor


def test_a_note_on_every_model_does_not_list_them(with_checks):
    audits = {name: replace(audit, notes=["Shared."]) for name, audit in with_checks.audits.items()}
    assert "Note (all models): Shared." in text(replace(with_checks, audits=audits))


def test_the_hardened_model_is_the_policy(with_checks):
    policy = with_checks.estimator.fit(X, y)
    assert (policy.learner, policy.max_rejected, len(policy.checks)) == ("logistic", 0.05, 3)
    assert gp.audit(policy, *TEST, threat_of()).floor == with_checks["hardened"].floor


def test_the_current_model_is_cut_on_the_training_rows(with_checks):
    trained = np.sort(CURRENT.decision_function(X[FEATURES][y]))
    allowed = int(0.05 * len(trained))
    tested = CURRENT.decision_function(TEST[0][FEATURES][TEST[1]])
    least, most = ((tested < trained[k]).mean() for k in (allowed - 1, allowed))
    assert least <= with_checks["current"].deserving_rejected["nobody"] <= most
    assert "may have been trained on the tested rows" in text(with_checks)


def test_a_loose_limit_does_not_spoil_the_current_model():
    threat = threat_of()
    found = gp.compare(X, y, threat, gp.Policy(threat, "logistic", 0.6), TEST, current=CURRENT)
    rejected = 1 - CURRENT.predict(TEST[0][FEATURES])[TEST[1]].mean()
    assert found["current"].deserving_rejected["nobody"] == pytest.approx(rejected)
    assert "keeps its own threshold" in text(found)


def test_a_current_model_that_breaks_the_limit_is_not_recommended():
    threat = threat_of()
    policy, strict = gp.Policy(threat, "logistic", 0.02), gp.Policy(threat).fit(X, y)
    found = gp.compare(X, y, threat, policy, TEST, current=strict)
    assert found["current"].floor > found["hardened"].floor + 0.05
    assert found.verdict.recommended != "current"
    assert "was not put at the limit" in text(found)


def test_without_a_limit_the_shortcuts_are_those_of_the_learner():
    threat = threat_of()
    bare = gp.compare(X, y, threat, "logistic", TEST)
    found = gp.compare(X, y, threat, gp.Policy(threat, "logistic", checks=[PAYSLIP]), TEST)
    for name in ("plain", "retuned", "unchangeable"):
        assert found[name] == bare[name]


def test_a_policy_without_a_learner_gets_the_better_one():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(400, 3)), columns=FEATURES).assign(region="north")
    labels, threat = rows["age"].abs() < 0.7, threat_of()  # no line divides these
    found = gp.compare(rows, labels, threat, gp.Policy(threat, max_rejected=0.1), (rows, labels))
    assert found.learner == found.estimator.learner == "boosting"
    assert "cutoff" not in found.choice
    assert found["plain"].accuracy["nobody"] > 0.85


def test_groups_are_given_for_the_plain_and_the_hardened_model(with_checks):
    for name in ("plain", "hardened"):
        audit, (rows, labels) = with_checks[name], TEST
        rejected = (~audit.per_row["accepted"])[labels].groupby(rows["region"]).mean()
        assert audit.by_group["deserving_rejected"].tolist() == pytest.approx(rejected.tolist())
        assert f"By region for the {name} model" in text(with_checks)


def test_break_even_and_the_lead_agree_with_losses_worked_out_by_hand():
    threat = threat_of(stakes=MONEY, share=0.9)
    found = gp.compare(X, y, threat, "logistic", TEST, current=CURRENT)
    hardened = found.estimator.fit(X, y)

    def saved(share):
        return row_losses(CURRENT, *TEST, share) - row_losses(hardened, *TEST, share)

    share = brentq(lambda share: saved(share).mean(), 0, 1)
    assert found.break_even == pytest.approx(share)
    assert f"current model, by loss, the hardened one pays when more than {share:.1%}" in text(
        found
    )
    lead = lead_of(found["hardened"], found["current"], [dataset_of(*TEST, threat)])
    low, high = stats.ttest_1samp(saved(0.9), 0).confidence_interval()
    assert (lead.amount - lead.margin, lead.amount + lead.margin) == pytest.approx(
        (low, high), 1e-3
    )


def test_break_even_is_zero_if_hardening_always_pays_and_none_if_never():
    threat = threat_of()
    backwards = LogisticRegression().fit(X[FEATURES], ~y)
    always = gp.compare(X, y, threat, "logistic", TEST, current=backwards)
    assert always.break_even == 0
    assert "pays however few" in text(always)
    never = gp.compare(X, y, threat, LogisticRegression(), TEST, current=CURRENT)  # the same model
    assert never.break_even is None
    assert "does not pay, however many" in text(never)


def test_unproven_rows_count_against_the_hardened_model():
    threat = threat_of(gain=0.001)  # which buys next to nothing, but that is not proven
    probed = GaussianNB().fit(X[FEATURES], y)
    found = gp.compare(X, y, threat, "logistic", TEST, current=probed)
    assert found["hardened"].floor > found["current"].floor + 0.3
    calm, gamed = (
        found["hardened"].accuracy[who] - found["current"].accuracy[who]
        for who in ("nobody", "cheaters")
    )
    assert (found.break_even is None) == ((gamed or calm) <= 0)
    assert found.verdict.recommended != "current"
    reverse = gp.compare(X, y, threat, GaussianNB(), TEST)
    assert reverse.break_even is None
    assert reverse.verdict.recommended != "hardened"


def test_a_shortcut_that_is_as_good_is_recommended():
    rows, labels = applicants(1200, income=0)  # so all that is worth reading cannot change
    found = gp.compare(rows, labels, threat_of(), "logistic")
    assert found.verdict.recommended == "unchangeable"
    assert "Recommended: the model on unchangeable columns." in text(found)


def test_checks_that_win_nothing_are_not_recommended():
    rows, labels = applicants(1200, income=0)
    policy = gp.Policy(threat_of(), "logistic", 0.1, [PAYSLIP])
    found = gp.compare(rows, labels, threat_of(), policy, applicants(1500, seed=1, income=0))
    assert found.verdict.recommended == "unchangeable"


def test_the_verdict_goes_by_the_share_who_game():
    rows, labels = applicants(1200, income=5)
    current = LogisticRegression().fit(rows[FEATURES], labels)
    for share, wanted in (0.0, "current"), (1.0, "hardened"):
        found = gp.compare(rows, labels, threat_of(share=share), "logistic", current=current, cv=2)
        assert found.verdict.recommended == wanted


def test_the_threshold_is_retuned_for_the_share_who_game():
    threat = threat_of(stakes=MONEY, share=0.3)
    plain = PlainLogisticRegression(threat).fit(X, y)
    tuned = retuned(plain, dataset_of(X, y, threat))
    tried = [row_losses(plain.shifted(cut), X, y, 0.3).mean() for cut in np.linspace(-4, 8, 100)]
    assert row_losses(tuned, X, y, 0.3).mean() <= min(tried) + 1e-9


def test_a_gain_that_comes_from_checks_is_put_down_to_them(with_checks):
    assert with_checks.verdict.recommended == "hardened"
    assert "The lead comes from the checks, not from hardening" in text(with_checks)


def test_of_two_like_checks_each_is_worth_much_alone_and_nothing_beside_the_other(with_checks):
    table = with_checks.worth
    assert table.index[-1] == "call"
    assert (table.loc[["payslip", "tax form"], "alone"] > 0.15).all()
    assert (table.loc[["payslip", "tax form"], "beside_others"].abs() < 0.01).all()
    assert table.loc["call", "alone"] < table.loc["payslip", "alone"] / 4
    assert re.search(r"\npayslip +[\d.]+ +[\d.]+ +\+[\d.]+ +nothing ", str(with_checks))


def test_the_column_that_is_gamed_most_can_be_worth_nothing():
    found = gp.compare(X, y, threat_of(), "logistic", applicants(4000, seed=2))
    assert found["plain"].gamed["polish"] > 0.9
    assert list(found.worth.index) == ["income", "polish"]
    # The best accuracy between two normal classes, with and without the true income.
    with_income, without = (stats.norm.cdf(np.linalg.norm(gaps) / 2) for gaps in ([2, 0.7], [0.7]))
    assert found.worth.loc["income", "alone"] == pytest.approx(with_income - without, abs=0.025)
    assert found.worth.loc["polish", "alone"] < 0.02


def test_worth_is_in_money_where_the_stakes_are():
    by_accuracy, by_loss = (
        gp.compare(X, y, threat_of(stakes=stakes), "logistic", TEST).worth
        for stakes in ("equal", {"false_accept": 50, "false_reject": 50})
    )
    columns = ["alone", "alone_margin"]
    assert by_loss[columns].to_numpy() == pytest.approx(50 * by_accuracy[columns].to_numpy())


def test_worth_waits_until_it_is_asked_for_and_names_its_limit(monkeypatch):
    threat, rows = threat_of(), X.copy()
    wanted = gp.compare(X, y, threat, "logistic", cv=2).worth.loc[["polish"]]
    found = gp.compare(rows, y, threat, "logistic", cv=2)
    str(found)
    monkeypatch.setattr(worth, "MOST_COLUMNS", 1)
    rows.loc[:, "polish"], threat.gain = 0.0, 0  # neither may reach it
    pd.testing.assert_frame_equal(found.worth, wanted)
    assert "the 1 of 2 that attacks change most" in found.worth_method


def test_worth_is_measured_under_a_limit_that_half_the_rows_could_not_keep():
    policy = gp.Policy(threat_of(), "logistic", max_rejected=0.0025)
    found = gp.compare(*applicants(1200), policy.threat, policy)
    assert set(found.worth.index) == {"income", "polish"}


def test_a_cost_without_prices_by_column_has_nothing_to_verify():
    threat = gp.Threat(gp.NormCost(), favorable=True, gain=1)
    found = gp.compare(X[FEATURES], y, threat, gp.Policy(threat, "logistic", 0.1), cv=2)
    assert found.worth.empty
    assert found.worth_method in text(found)


def test_a_comparison_keeps_its_figures_but_no_rows_when_pickled(with_checks):
    copy = pickle.loads(pickle.dumps(with_checks))
    assert (str(copy), copy.to_html()) == (str(with_checks), with_checks.to_html())
    assert b"Dataset" not in pickle.dumps(with_checks)
    assert max(map(len, str(copy).splitlines())) <= 80
    printed = json.loads(json.dumps(copy.to_dict(), allow_nan=False))
    assert [line["check"] for line in printed["worth"]] == list(copy.worth.index)
    assert (printed["break_even"], printed["recommended"]) == (copy.break_even, "hardened")


def test_the_page_shows_the_verdict_the_checks_and_their_worth(with_checks):
    page = " ".join(re.sub(r"<[^>]*>", " ", with_checks.to_html()).split())
    hardened, payslip = with_checks["hardened"], with_checks.worth.loc["payslip"]
    shares = hardened.deserving_rejected, hardened.deserving_checked, hardened.all_checked
    assert " ".join(f"{each['cheaters']:.1%}" for each in shares) in page
    assert f"payslip {100 * payslip['alone']:.1f} {100 * payslip['alone_margin']:.1f}" in page
    assert "Recommended: the hardened model." in page
    assert "Against your current model" in page
    assert "may have been trained on the tested rows" in page


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"by": "regoin"}, "regoin"),
        ({"current": "model.json"}, "fitted classifier"),
        ({"current": LogisticRegression()}, "current.* not fitted"),
        ({"learner": gp.Policy(threat_of(), checks=[gp.Check("id", ["age"])])}, "has no price"),
        ({"learner": gp.Policy(threat_of(), "logistic", 5)}, "max_rejected"),
        ({"learner": gp.Policy(threat_of(), "logistc")}, "Unknown learner"),
    ],
)
def test_bad_input_gets_a_clear_message(settings, message):
    with pytest.raises(gp.InputError, match=message):
        gp.compare(X, y, threat_of(), **{"learner": "logistic"} | settings)
