"""The loss, the checks and the groups of an audit, against values worked out another way."""

import json
import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

import gameproof as gp
from gameproof.evaluation.auditing import audit_each, audited_rows
from gameproof.evaluation.money import charges
from gameproof.report import charts
from gameproof.search.attacks import Checked
from gameproof.search.per_row import PerRow

COST = gp.FeatureCost({"a": {"up": 1}})
STAKES = {"false_accept": "amount", "false_reject": 10}
TAG = "<i>[red]x\x1b"
# Of each class, one is accepted, one can pay its way in, and the others cannot.
X = pd.DataFrame(
    {
        "a": [6, 4.5, 1, 0, 7, 4.5, 2, 8],
        "amount": [100, 200, 300, 400, 1, 1, 1, 1],
        "kind": ["u", "u", TAG, None, "u", TAG, TAG, "u"],
    }
)
y = np.repeat([0, 1], 4)
MODEL = LogisticRegression().fit(pd.DataFrame({"a": [0, 10]}), [0, 1])  # accepts from 5


def threat(**options):
    return gp.Threat(COST, favorable=1, gain=1, **options)


def words(result):
    return " ".join(str(result).split())


def test_money_by_hand():
    result = gp.audit(MODEL, X, y, threat(stakes=STAKES, share=0.25))
    assert result.loss == {"nobody": 120 / 8, "cheaters": 320 / 8, "everyone": 310 / 8}
    assert result.loss_at_least == result.loss
    parts = {"cheaters_let_in": 300 / 8, "deserving_lost": 20 / 8, "checks": 0}
    assert result.loss_parts["cheaters"] == parts
    assert result.expected_loss == 170 / 8
    # Accuracy counts money, and the shares stopped count people.
    assert (result.floor, result.expected) == pytest.approx((1 - 320 / 1040, 1 - 170 / 1040))
    assert result.cheaters_stopped == {"nobody": 0.75, "cheaters": 0.5, "everyone": 0.5}
    for frame in result.details.thresholds.query("current"), result.details.gains[8:9]:
        assert frame["floor"].item() == pytest.approx(result.floor)
    assert result.to_frame()["loss_deserving_lost"].tolist() == [2.5, 2.5, 1.25]
    assert "50.0% of cheaters are stopped if they game, and 75.0% if they do not" in words(result)
    assert "cheaters 40.0 37.5 2.5" in words(result)
    assert "25% of the cheaters game, accuracy is at least 83.7%" in words(result)
    assert "check" not in words(result)
    (line,) = charts.share_chart({"model": result}).lines
    assert line.points == [(0, 15), (0.25, 21.25), (1, 40)]
    assert "accepting a cheater costs amount" in result.to_html()


def test_weights_count_as_copies_of_rows():
    counts = [1, 3, 2, 0, 2, 1, 4, 1]
    copies = np.repeat(np.arange(8), counts)
    weighted = gp.audit(MODEL, X, y, threat(stakes=STAKES), counts, by="kind")
    copied = gp.audit(MODEL, X.iloc[copies], y[copies], threat(stakes=STAKES), by="kind")
    assert weighted.loss == pytest.approx(copied.loss)
    assert weighted.accuracy == pytest.approx(copied.accuracy)
    figures = ["deserving_rejected", "stopped_ungamed", "cheaters_stopped"]
    pd.testing.assert_frame_equal(weighted.by_group[figures][:2], copied.by_group[figures])


def test_stakes_that_are_numbers_by_hand():
    stakes = {"false_accept": 7, "false_reject": 2}
    result = gp.audit(MODEL, X, y, threat(stakes=stakes), [1, 3, 1, 1, 1, 1, 1, 1])
    assert result.loss == pytest.approx({"nobody": 1.1, "cheaters": 3.2, "everyone": 3.0})


def test_without_stated_stakes_there_is_no_money():
    result = gp.audit(MODEL, X, y, threat(share=0.5))
    assert result.loss is result.loss_parts is result.expected_loss is result.by_group is None
    assert result.expected == (0.625 + 0.5) / 2
    assert set(result.deserving_checked.values()) == set(result.all_checked.values()) == {0}
    assert "loss" not in str(result) + "".join(result.to_frame())
    assert charts.share_chart({"model": result}).lines[0].mark == (0.5, result.expected)


def test_unproven_cheaters_count_as_lost_but_a_probed_model_prints_the_attacks_found():
    model = GaussianNB().fit(pd.DataFrame({"a": [-1, 1, 9, 11]}), [0, 0, 1, 1])
    result = gp.audit(model, X, y, threat(stakes=STAKES, share=0.5), by="kind")
    assert (result.loss["cheaters"], result.loss_at_least["cheaters"]) == (1020 / 8, 320 / 8)
    assert result.expected == pytest.approx(1 - 570 / 1040)
    assert result.by_group.loc[TAG, ["cheaters_stopped", "stopped_at_most"]].tolist() == [0, 1]
    assert "and the loss at least 27.5 per applicant" in words(result)
    assert "Loss, at least" in result.to_html()


def test_a_cheater_is_charged_the_dearest_outcome():
    no = np.zeros(4, bool)
    checked = Checked(no, no, *np.zeros((2, 4)), np.array([2, 2, 0, 3]), np.array([5, 20, 7, 3]))
    price, proven = np.array([1, 1, np.inf, np.inf]), np.array([True, True, True, False])
    rows = PerRow(np.zeros(4), no, price, proven, ~no, 0.0, None, checked)
    costs = charges(rows, no, np.full(4, 10.0))
    assert costs["mistakes_worst"].tolist() == [10, 0, 0, 10]
    assert costs["checks_worst"].tolist() == [2, 20, 7, 3]


def test_groups_by_hand():
    result = gp.audit(MODEL, X, y, threat(), by="kind")
    groups = result.by_group
    assert groups.index.tolist() == [TAG, "u", None]
    assert groups[["rows", "cheaters"]].to_numpy().tolist() == [[3, 1], [4, 2], [1, 1]]
    assert groups["deserving_rejected"].tolist() == pytest.approx([1, 0, np.nan], nan_ok=True)
    assert groups["stopped_ungamed"].tolist() == [1, 0.5, 1]
    assert groups["cheaters_stopped"].tolist() == [1, 0, 1]
    for name, count in ("stopped_ungamed", 1), ("cheaters_stopped", 0), ("deserving_rejected", 0):
        ends = groups.loc["u", [f"{name}_low", f"{name}_high"]].tolist()
        assert ends == pytest.approx(binomtest(count, 2).proportion_ci(method="wilson"))
    assert not any("'ignore'" in note for note in result.notes)
    lines = json.loads(json.dumps(result.to_dict(), allow_nan=False))["by_group"]
    assert (lines[2]["group"], lines[2]["deserving_rejected"], lines[2]["rows"]) == (None, None, 1)
    assert r"<i>[red]x\x1b 3 100.0%" in words(result)
    assert "(empty) 1 - 100.0%" in words(result)
    assert "<i>[red]" not in result.to_html()
    assert "&lt;i&gt;[red]x" in result.to_html()


def test_groups_add_up_over_folds():
    data = audited_rows(X, y, threat())
    folds = [(MODEL, data.take(np.array(rows))) for rows in ([0, 1, 4], [2, 3, 5, 6, 7])]
    whole = gp.audit(MODEL, X, y, threat(), by="kind")
    pd.testing.assert_frame_equal(audit_each(folds, threat(), by="kind").by_group, whole.by_group)


def test_a_note_says_if_the_model_reads_the_groups():
    assert "'a', which is also an input" in gp.audit(MODEL, X, y, threat(), by="a").notes[-1]
    ignoring = threat(ignore=["kind"])
    for stated, is_noted in (threat(), True), (ignoring, False):
        model = gp.StrategicLogisticRegression(stated).fit(X, y)
        notes = gp.audit(model, X, y, stated, by="kind").notes
        assert any("under 'ignore'" in note for note in notes) == is_noted


@pytest.mark.parametrize(
    ("by", "message"),
    [
        ("kinds", "Did you mean 'kind'"),
        ("id", "over 100 distinct values"),
        (["kind"], "name of one column"),
        ("lists", "cannot name groups"),
    ],
)
def test_a_column_that_makes_no_groups_is_refused(by, message):
    rows = pd.concat([X] * 13).assign(id=range(104), lists=[[]] * 104)
    with pytest.raises(gp.InputError, match=message):
        gp.audit(MODEL, rows, np.tile(y, 13), threat(), by=by)


def applicants(rows, seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(2, size=rows)
    cells = rng.binomial(9, 0.35 + np.outer(labels, [0.3, 0.25, 0.1]))
    return pd.DataFrame(cells, columns=["a", "b", "c"]), labels


def policy_threat(**options):
    prices = {name: {"up": 1, "integer": True} for name in "ab"}
    stakes = {"false_accept": 50, "false_reject": 30}
    return gp.Threat(gp.FeatureCost(prices), favorable=1, gain=3.5, **{"stakes": stakes} | options)


def policy_with(checks, **options):
    policy = gp.Policy(policy_threat(**options), max_rejected=0.1, checks=checks)
    return policy.fit(*applicants(600, 0))


def test_a_policy_against_every_move():
    policy = policy_with([gp.Check("proof", ["a", "b"], cost=2)])
    rows, labels = applicants(200, 1)
    result = gp.audit(policy, rows, labels, policy.threat, by="c")
    good, passes = labels == 1, (policy.decide(rows, "proof")["decision"] == "accept").to_numpy()
    costs = []
    for a, b in (move for move in product(range(4), repeat=2) if sum(move) < 3.5):
        decision = policy.decide(rows + np.array([a, b, 0]))["decision"].to_numpy()
        gets_in = (decision == "accept") | (decision == "check") & passes
        costs.append(np.where(good, 30 * ~gets_in, 50 * gets_in) + 2 * (decision == "check"))
    asked = (policy.decide(rows)["decision"] == "check").to_numpy()
    assert 0 < asked.mean() == result.all_checked["nobody"]
    assert result.deserving_checked["cheaters"] == asked[good].mean()
    assert result.per_row["checked"].tolist() == asked.tolist()
    assert result.all_checked["everyone"] == result.per_row["checked_gaming"].mean()
    by_c = pd.Series(asked[good]).groupby(rows["c"][good].to_numpy()).mean()
    assert result.by_group["deserving_checked"].dropna().to_dict() == by_c.to_dict()
    assert result.loss["nobody"] == pytest.approx(costs[0].mean())
    assert result.loss_parts["nobody"]["checks"] == pytest.approx(2 * asked.mean())
    worst = np.where(good, costs[0], np.max(costs, axis=0)).mean()
    # The bound may add a check to a way in that needs none.
    assert worst - 1e-9 <= result.loss["cheaters"] <= worst + 2 * (~good).mean()
    assert result.loss_at_least["cheaters"] <= worst + 1e-9
    assert "Assumed unforgeable: proof." in words(result)
    assert "Nobody can forge it" in result.to_html()
    mark = asked[good].mean(), result.cheaters_stopped["cheaters"]
    assert charts.frontier_chart(result).lines[0].mark == mark
    assert result.details.frontier.equals(policy.frontier_)
    unstated = gp.audit(policy, rows, labels, policy_threat(stakes="balanced"))
    assert (unstated.loss, unstated.all_checked) == (None, result.all_checked)


@pytest.mark.parametrize("kind", ["checks", "veto", "neither"])
def test_any_policy_has_details_and_pickles(kind):
    policy = policy_with([gp.Check("proof", ["a", "b"], forge=0.75)] if kind == "checks" else [])
    veto = gp.StrategicLogisticRegression(policy_threat(share=0)).fit(*applicants(600, 0))
    policy.routes_ = policy.routes_._replace(veto=veto.shifted(-2) if kind == "veto" else None)
    rows, labels = applicants(150, 1)
    result = gp.audit(policy, rows, labels, policy.threat)
    details, page = result.details, result.to_html()
    assert pickle.loads(pickle.dumps(result)).to_html() == page
    assert list(details.omitted) == ([] if kind == "neither" else ["thresholds"])
    assert ('id="checks"' in page) == ("checked" in result.per_row) == (kind == "checks")
    assert "unforgeable" not in str(result)
    assert details.gains["floor"][8] == pytest.approx(result.floor)
    cheaper = policy_threat().set_params(cost=gp.FeatureCost({**policy.threat.cost.prices}))
    cheaper.cost.prices["a"] = {"up": 0.5, "integer": True}
    halved = details.half_price.set_index("column")["floor"]["a"]
    assert halved == pytest.approx(gp.audit(policy, rows, labels, cheaper).floor)
    forged = details.attacks[details.attacks["column"].isna()]
    assert set(forged["price"]) == ({0.75} if kind == "checks" else set())
    assert ("and forge a check" in page.replace("Forge", "and forge")) == (kind == "checks")


def test_checks_are_not_lost_behind_a_subclass():
    class Own(gp.Policy):
        def predict(self, X):
            return super().predict(X)

    rows, labels = applicants(300, 0)
    policy = Own(policy_threat(), checks=[gp.Check("proof", ["a"])]).fit(rows, labels)
    with pytest.raises(gp.InputError, match="Audit the Policy itself"):
        gp.audit(policy, rows, labels, policy.threat)


def test_no_attack_does_not_read_as_no_gaming():
    text = words(gp.audit(MODEL, X, y, gp.Threat(COST, favorable=1, gain=0.1)))
    assert "by column: none found that pays at the stated prices" in text
    assert "neither who games you today nor what is worth verifying" in text
