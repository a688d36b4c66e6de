"""The verdict, for every kind of model and of table."""

import json
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import gameproof as gp
from gameproof.data.table import Table
from gameproof.monitoring import samples
from gameproof.monitoring.jump import jump_test
from gameproof.monitoring.periods import Period
from tests.support.applicants import applicants, model, threat

BEFORE, HONEST, GAMED = applicants(1), applicants(2), applicants(2, share=0.7)


def notes(seen):
    return " ".join(seen.notes)


def test_a_quiet_result_says_what_it_would_have_seen():
    seen = gp.monitor(model(), HONEST, threat(), BEFORE)
    assert (seen.verdict, seen.share, seen.gain, seen.notes) == ("none", None, None, [])
    assert 0.1 < seen.detectable < 0.5
    assert seen.rejected["now"] == np.mean(model().predict(HONEST) == 0)
    assert seen.threat.settings() == threat().settings()


def test_an_alarm_without_earlier_rows_has_no_estimates():
    seen = gp.monitor(model(), GAMED, threat())
    assert (seen.verdict, seen.share, seen.gain) == ("gaming", None, None)
    assert "Returning customers" in notes(seen)
    assert "not estimated" in notes(seen)
    assert json.loads(json.dumps(seen.to_dict(), allow_nan=False))["p_value"] == seen.p_value
    assert pickle.loads(pickle.dumps(seen)).to_dict() == seen.to_dict()


def test_persons_tell_returning_customers_from_gaming():
    before = BEFORE.assign(who=np.arange(4000))
    now = pd.concat(
        [HONEST.assign(who=np.arange(4000.0, 8000)), before[model().predict(BEFORE) == 1]]
    )
    assert gp.monitor(model(), now, threat(ignore=["who"]), before).verdict == "gaming"
    seen = gp.monitor(model(), now, threat(person="who"), before)
    assert seen.p_value == gp.monitor(model(), HONEST, threat(), BEFORE).p_value
    assert seen.rows == {"now": 4000, "before": 4000}


@pytest.mark.parametrize(
    ("who", "has_before", "advice"),
    [(4000, True, None), (4000, False, "give earlier rows"), (2000, True, "empty in 'who'")],
)
def test_an_alarm_names_returning_customers_until_they_are_ruled_out(who, has_before, advice):
    before = BEFORE.assign(who=-1 - np.arange(4000)) if has_before else None
    seen = gp.monitor(
        model(), GAMED.assign(who=pd.Series(range(who))), threat(person="who"), before
    )
    assert seen.verdict == "gaming"
    assert ("Returning customers" in notes(seen)) == (advice is not None)
    assert (advice or "") in notes(seen)


@pytest.mark.parametrize(("share", "verdict"), [(0, "none"), (0.2, "unknown")])
def test_customers_who_returned_in_the_earlier_period_give_no_false_calm(share, verdict):
    older, before, now = (
        applicants(seed, share * (seed == 8)).assign(who=np.arange(4000) + 4000 * seed)
        for seed in (6, 7, 8)
    )
    before, now = (
        pd.concat([new, old[old["income"] + old["age"] > -0.5]])
        for old, new in [(older, before), (before, now)]
    )
    seen = gp.monitor(model(), now, threat(person="who"), before)
    assert seen.verdict == verdict
    assert "they hide gaming" in notes(seen)


def test_a_jump_the_other_way_is_no_plain_all_clear():
    assert "periods are swapped" in notes(gp.monitor(model(), BEFORE, threat(), GAMED))
    rejected = gp.monitor(model(), GAMED[model().predict(GAMED) == 0], threat(), BEFORE)
    assert rejected.verdict == "unknown"
    assert "accepted ones too" in notes(rejected)


def test_a_partition_may_hold_one_label():
    labels = pd.Series(np.arange(4000) >= 2000) * 1
    earlier, _ = samples.samples_of(
        HONEST, *(dd.from_pandas(x, 2) for x in (BEFORE, labels)), threat()
    )
    assert np.array_equal(earlier.deserving, labels == 1)


def test_a_function_needs_a_score():
    def score(rows):
        return rows["income"] + rows["age"]

    seen = gp.monitor(score, HONEST, threat(), BEFORE, threshold=-0.5)
    assert seen.p_value == pytest.approx(gp.monitor(model(), HONEST, threat(), BEFORE).p_value)
    blind = gp.monitor(lambda rows: (score(rows) > -0.5) * 1, GAMED, threat(), BEFORE)
    assert (blind.verdict, blind.p_value) == ("unknown", None)


def test_rows_that_a_rule_decides_have_no_score():
    ruled = gp.Rules(model(), accept=["age > 1"], reject=["age < -2"])
    seen = gp.monitor(ruled, HONEST, threat(), BEFORE)
    left = HONEST.query("-2 <= age <= 1")
    assert seen.margins["model"]["now"] == pytest.approx(model().decision_function(left))


def test_each_threshold_of_a_policy_is_tested_where_it_decides():
    labels = (BEFORE.sum(axis=1) + np.random.default_rng(0).normal(size=4000) > -0.5) * 1
    policy = gp.Policy(threat(), "logistic", 0.1, [gp.Check("proof", ["income"])], 0.3)
    policy.fit(BEFORE[:600], labels[:600])
    now, before = (Period.of(policy, Table.of(rows), threat()) for rows in (HONEST, BEFORE))
    decisions = policy.decide(HONEST)["decision"]
    assert now.thresholds[:2] == ["model", "proof"]
    assert np.array_equal(now.margins[0] >= 0, decisions == "accept")
    assert np.array_equal(now.margins[1] >= 0, decisions == "check")
    assert np.isnan(now.margins[1, decisions == "accept"]).all()

    count = len(now.thresholds)
    alone = [
        jump_test(*pair, 0.05 / count).p_value
        for pair in zip(now.margins, before.margins, strict=True)
    ]
    assert gp.monitor(policy, HONEST, threat(), BEFORE).p_value == min(1, count * np.nanmin(alone))
    # Half of those just short of the check vanish, which the first model's test cannot see.
    gone = (now.margins[1] < 0) & (np.arange(4000) % 4 > 0)
    seen = gp.monitor(policy, HONEST[~gone], threat(), BEFORE)
    assert seen.verdict == "gaming"
    assert "'proof' has the clearest jump" in notes(seen)


@pytest.mark.parametrize("person", [None, "who"])
def test_a_sample_is_the_same_in_memory_and_on_dask(person, monkeypatch):
    monkeypatch.setattr(samples, "MOST_ROWS", 2000)
    before = BEFORE.assign(who=[f"p{n}" for n in range(4000)])
    now = HONEST[:3000].assign(who=[f"p{n}" for n in range(3500, 6500)])
    stated = threat(person=person, ignore=[] if person else ["who"])
    labels = before["age"].gt(0) * 1
    whole = samples.samples_of(now, before, labels, stated)
    split = samples.samples_of(*(dd.from_pandas(each, 3) for each in (now, before, labels)), stated)
    for rows, one, other in zip((before, now), whole, split, strict=True):
        assert one.drawn.sum() == pytest.approx(2000, abs=100)
        assert np.array_equal(one.positions, other.positions)
        assert np.array_equal(other.table.numbers("age"), rows["age"].to_numpy()[other.positions])
    assert np.array_equal(split[0].deserving, split[0].table.numbers("age") > 0)
    seen = gp.monitor(model(), now, stated, before)
    assert "is a sample of" in notes(seen)
    # Whoever applied before is left out, though the earlier period is drawn more thinly.
    assert seen.rows["now"] == (whole[1].positions >= (500 if person else 0)).sum()


def test_labels_are_not_read():
    seen = gp.monitor(model(), HONEST.assign(y=None), threat(label="y"), BEFORE)
    assert seen.p_value == gp.monitor(model(), HONEST, threat(), BEFORE).p_value


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"before": BEFORE.rename(columns={"age": "old"})}, "only 'now' has 'age', and only 'bef"),
        ({"before": BEFORE.astype({"age": str})}, "'age' holds text in one period"),
        ({"before": BEFORE.to_numpy()}, "Only one of the two periods has column names"),
        ({"before": BEFORE[:0]}, "'before' has no rows"),
        ({"X": HONEST[:0]}, "'now' has no rows"),
        ({"X": dd.from_pandas(HONEST, 2).query("age > 99")}, "'now' has no rows"),
        ({"X": HONEST.abs()}, "rejects no row of the period 'now'"),
        ({"before": None, "y_before": [0, 1]}, "Give those as before"),
        ({"y_before": [0, 1]}, "4,000 earlier rows but 2 labels"),
        ({"y_before": ["a", "b"] * 2000}, "favorable label 1 is not among"),
        ({"y_before": [1] * 4000}, "All earlier rows have the label 1"),
        ({"X": HONEST.assign(age=np.nan)}, "'age' is empty in one period"),
        ({"threat": threat(person="who")}, "'who'"),
        ({"threat": threat(person="age"), "before": HONEST}, "has applied before"),
        ({"threat": threat().set_params(cost=gp.FeatureCost({"pay": {"up": 1}}))}, "'pay'"),
        ({"level": 5}, "level must lie"),
        ({"search_limit": 0}, "search_limit must be"),
    ],
)
def test_bad_input_gets_one_message(arguments, message):
    with pytest.raises(gp.InputError, match=message):
        gp.monitor(model(), **{"X": HONEST, "threat": threat(), "before": BEFORE, **arguments})
