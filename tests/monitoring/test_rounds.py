"""Rounds of retraining equal a loop over the public calls, and honour the threat."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import PredefinedSplit

import gameproof as gp
from gameproof.evaluation.baselines import PlainLogisticRegression
from gameproof.evaluation.comparing import prepared, splits_of
from gameproof.report import charts

rng = np.random.default_rng(3)
y = rng.integers(2, size=450)
X = pd.DataFrame(rng.normal(size=(450, 2)) + np.outer(y, [2, 1.5]), columns=["a", "b"])
THREAT = gp.Threat(gp.FeatureCost({"a": {"up": 1}}), favorable=1, gain=1.5)


def threat(**changes):
    return clone(THREAT).set_params(**changes)


def split(threat, weights=None):
    data = prepared(X, y, threat, "logistic", weights)[0]
    return [rows.positions for rows in splits_of(data, threat, 3, 0)[0]()]


def by_round(frame, figure="floor"):
    return frame.pivot(index="round", columns="strategy", values=figure)


def by_hand(threat, weights, keeps_rows, rounds):
    """The audit of each round's model, with every period's rows written out in full."""
    train, test = split(threat, weights)
    rows, labels, counts = X.iloc[train], y[train], weights[train]
    gaming = threat.share * ((labels == 0) | (threat.who == "everyone"))
    periods = [(rows, counts)]
    for _ in range(rounds):
        tables, parts = zip(*periods, strict=True)
        parts = np.concatenate(parts)
        model = PlainLogisticRegression(threat).fit(
            pd.concat(tables), np.tile(labels, len(tables)), parts * counts.sum() / parts.sum()
        )
        yield gp.audit(model, X.iloc[test], y[test], threat, weights[test])
        gamed = gp.best_response(model, rows, threat).X
        periods = periods * keeps_rows + [(gamed, counts * gaming), (rows, counts * (1 - gaming))]


@pytest.mark.parametrize(("who", "share"), [("cheaters", 1.0), ("everyone", 0.6)])
def test_retraining_equals_a_loop_by_hand(who, share):
    own, weights = threat(who=who, share=share), np.random.default_rng(0).uniform(1, 5, 450)
    frame = gp.simulate(X, y, own, 3, "logistic", weights)
    for strategy in ("latest rows", "all rows"):
        audits = list(by_hand(own, weights, strategy == "all rows", 3))
        assert by_round(frame)[strategy].tolist() == pytest.approx([a.floor for a in audits])
        mixed = [(1 - share) * a.accuracy["nobody"] + share * a.accuracy[who] for a in audits]
        assert by_round(frame, "accuracy")[strategy].tolist() == pytest.approx(mixed)
    assert by_round(frame)["left alone"].tolist() == pytest.approx([audits[0].floor] * 3)


def test_compare_adds_the_retrained_model():
    test = split(THREAT)[1]
    held_out = PredefinedSplit(np.where(np.isin(np.arange(450), test), 0, -1))
    comparison = gp.compare(X, y, THREAT, "logistic", cv=held_out, retrain=2)
    *_, last = by_hand(THREAT, np.ones(450), True, 3)
    assert comparison["retrained"].floor == pytest.approx(last.floor)
    assert comparison["retrained"].floor > comparison["plain"].floor
    assert "plain, retrained" in str(comparison)


def test_people_who_see_few_decisions_do_less_harm_than_the_floor_allows():
    frame = gp.simulate(X, y, THREAT, 2, "logistic", sees=30)
    knowing = gp.simulate(X, y, THREAT, 1, "logistic")
    assert frame["floor"][:4].tolist() == knowing["floor"].tolist()
    assert knowing["accuracy"].tolist() == pytest.approx(knowing["floor"].tolist())
    assert (frame["accuracy"] >= frame["floor"] - 1e-12).all()
    alone = frame[frame["strategy"] == "left alone"].mean(numeric_only=True)
    assert alone["floor"] + 0.02 < alone["accuracy"] < alone["accuracy_ungamed"] - 0.02
    assert frame.equals(gp.simulate(X, y, THREAT, 2, "logistic", sees=30))
    assert "fitted to 30 of its decisions" in frame.to_chart()


def test_a_check_undoes_the_lies_of_people_who_copy_a_policy():
    policy = gp.Policy(THREAT, "logistic", checks=[gp.Check("proof", ["a"])])
    frame = gp.simulate(X, y, THREAT, 1, policy, sees=100)
    assert (frame["accuracy"] >= frame["floor"] - 1e-12).all()


def test_a_person_is_never_trained_and_tested_on():
    rows = X.assign(who=np.arange(450) // 50)
    frame = gp.simulate(rows, y, threat(person="who"), 1, "logistic")
    assert frame.attrs["test_rows"] % 50 == 0
    assert frame.attrs["training_rows"] + frame.attrs["test_rows"] == 450


def test_the_frame_draws_its_floors(tmp_path):
    frame = pickle.loads(pickle.dumps(gp.simulate(X, y, THREAT, 2, "logistic")))
    assert frame.to_chart(tmp_path / "rounds.html").count("<polyline") == 4
    assert "<iframe" in frame._repr_html_()
    assert "<iframe" not in frame[["floor"]]._repr_html_()
    hardened = charts.rounds_chart(frame, "floor", "Floor").lines[-1]
    assert hardened.points == list(by_round(frame)["hardened"].items())


@pytest.mark.parametrize("wrong", [{"rounds": 0}, {"rounds": 2.5}, {"sees": 1}, {"sees": True}])
def test_wrong_counts_are_refused(wrong):
    with pytest.raises(gp.InputError, match=f"{next(iter(wrong))} must be a whole number"):
        gp.simulate(X, y, THREAT, **wrong)
