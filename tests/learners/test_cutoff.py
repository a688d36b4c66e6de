"""The cutoff classifier against brute force."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import gameproof as gp
from tests.support.labels import people
from tests.support.oracles import all_rules, row_weights, rule_accuracies

either_who = pytest.mark.parametrize("who", ["cheaters", "everyone"])
STAKES = ["balanced", "equal", {"false_accept": 2.5, "false_reject": 1}]
DIRECTION = np.array([1.0, -2.0, 0.5])


def lookup(values):
    return lambda X: values[np.asarray(X)[:, 0].astype(int)]


@either_who
@pytest.mark.parametrize("batch", range(4))
def test_separable_cutoff_is_the_best_of_all_rules(batch, who):
    for seed in range(25 * batch, 25 * batch + 25):
        rng = np.random.default_rng(seed)
        size, gain, favorable, stakes = 8, int(rng.integers(1, 4)), seed % 2, STAKES[seed % 3]
        c2 = rng.integers(0, 7, size).astype(float)
        c1 = c2 + rng.integers(1 - gain, 2, size)
        domain = np.arange(size, dtype=float)[:, None]
        points = rng.integers(size, size=10)  # leaves some of the domain unsampled
        deserving, weight = people(rng, c2[points])
        X, y = domain[points], np.where(deserving, favorable, 1 - favorable)
        cost = gp.SeparableCost(lookup(c1), lookup(c2), domain)
        threat = gp.Threat(cost, favorable=favorable, gain=gain, who=who, stakes=stakes)
        model = gp.CutoffClassifier(threat).fit(X, y, sample_weight=weight)

        rule = model.predict(domain) == favorable
        weights = row_weights(deserving, weight, stakes)
        game = ((c2 - c1[:, None]).clip(0), points, deserving, weights, gain, who)
        best = rule_accuracies(all_rules(size), *game).max()
        assert rule_accuracies(rule[None], *game)[0] == pytest.approx(best), seed
        assert_array_equal(rule, c2 >= model.cutoff_)
        audited = gp.audit(model, X, y, threat, sample_weight=weight)
        assert audited.accuracy[who] == pytest.approx(best), seed


def cutoff_accuracy(cutoff, values, deserving, weights, gain, who):
    games = ~deserving | (who == "everyone")
    accepted = (values >= cutoff) | (games & (cutoff - values < gain))
    return weights @ (accepted == deserving)


@either_who
@pytest.mark.parametrize("per_person", [False, True], ids=["one-gain", "gain-per-person"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_linear_cutoff_is_the_best_of_all_cutoffs(dtype, per_person, who):
    # Values and gains are multiples of 1/2, so multiples of 1/4 cover every tie and every gap.
    cutoffs = np.arange(-20, 20, 0.25)
    for seed in range(25):
        rng = np.random.default_rng(seed)
        favorable, stakes = seed % 2, STAKES[seed % 3]
        X = pd.DataFrame(rng.integers(-2, 3, (14, 3)), columns=list("abc"), dtype=dtype)
        values = X.to_numpy() @ DIRECTION
        X["worth"] = gain = rng.integers(1, 6, 14) / 2 if per_person else 2.0
        deserving, weight = people(rng, values)
        y = np.where(deserving, favorable, 1 - favorable)
        cost = gp.LinearCost(dict(zip("abc", DIRECTION, strict=True)))
        stated = "worth" if per_person else gain
        threat = gp.Threat(cost, favorable=favorable, gain=stated, who=who, stakes=stakes)
        model = gp.CutoffClassifier(threat).fit(X, y, sample_weight=weight)

        game = (values, deserving, row_weights(deserving, weight, stakes), gain, who)
        best = max(cutoff_accuracy(cutoff, *game) for cutoff in cutoffs)
        assert cutoff_accuracy(model.cutoff_, *game) == pytest.approx(best), seed
        assert_array_equal(model.predict(X) == favorable, values >= model.cutoff_)
        audited = gp.audit(model, X, y, threat, sample_weight=weight)
        assert audited.accuracy[who] == pytest.approx(best), seed


@either_who
@pytest.mark.parametrize("weighted", [False, True])
def test_many_rows_with_continuous_values(weighted, who):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    values = X @ DIRECTION
    deserving, weight = people(rng, values)
    threat = gp.Threat(gp.LinearCost(DIRECTION), favorable=True, gain=1, who=who)
    model = gp.CutoffClassifier(threat).fit(X, deserving, weight if weighted else None)
    weights = row_weights(deserving, weight if weighted else np.ones(2000), "balanced")
    edges = np.sort(np.r_[values, values + 1])
    game = (values, deserving, weights, 1, who)
    best = max(cutoff_accuracy(cutoff, *game) for cutoff in (edges[1:] + edges[:-1]) / 2)
    assert cutoff_accuracy(model.cutoff_, *game) == pytest.approx(best)


def fit_line(values, y, favorable=1, **terms):
    X = np.array(values, dtype=float)[:, None]
    threat = gp.Threat(gp.LinearCost([1.0]), favorable=favorable, gain=2, **terms)
    return gp.CutoffClassifier(threat).fit(X, y), X, threat


@pytest.mark.parametrize(("who", "cutoff"), [("cheaters", 6), ("everyone", 7)])
def test_cutoff_lies_midway(who, cutoff):
    assert fit_line([0, 10], [0, 1], who=who)[0].cutoff_ == pytest.approx(cutoff)


@pytest.mark.parametrize("favorable", [0, 1])
def test_deserving_value_that_ties_with_a_cheaters_reach_separates_them(favorable):
    y = [1 - favorable, favorable]
    model, X, threat = fit_line([1, 3], y, favorable)
    assert model.cutoff_ == 3
    assert model.predict(X).tolist() == y
    assert (model.decision_function(X) > 0).tolist() == [label == 1 for label in y]
    assert gp.audit(model, X, y, threat).floor == 1


@either_who
@pytest.mark.parametrize(("false_accept", "cutoff", "label"), [(9, np.inf, 0), (0.1, -np.inf, 1)])
def test_reject_all_and_accept_all_are_candidates(false_accept, cutoff, label, who):
    stakes = {"false_accept": false_accept, "false_reject": 1}
    model, X, threat = fit_line([0, 1], [1, 0], who=who, stakes=stakes)
    assert model.cutoff_ == cutoff
    assert model.predict([[-1e12], [1e12]]).tolist() == [label, label]
    assert not gp.best_response(model, X, threat).moved.any()


@either_who
def test_weights_equal_repeated_rows(who):
    rng = np.random.default_rng(0)
    for _ in range(20):
        X = rng.normal(size=(20, 3))
        deserving, weight = people(rng, X @ DIRECTION)
        repeat = np.repeat(np.arange(20), weight.astype(int))
        threat = gp.Threat(gp.LinearCost(DIRECTION), favorable=True, gain=1, who=who)
        weighted = gp.CutoffClassifier(threat).fit(X, deserving, sample_weight=weight)
        repeated = gp.CutoffClassifier(threat).fit(X[repeat], deserving[repeat])
        assert weighted.cutoff_ == pytest.approx(repeated.cutoff_)


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, sparse.csr_array])
def test_container_does_not_matter(container):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 3))
    deserving, _ = people(rng, X @ DIRECTION)
    threat = gp.Threat(gp.LinearCost(DIRECTION), favorable=True, gain=1)
    expected = gp.CutoffClassifier(threat).fit(X, deserving)
    model = gp.CutoffClassifier(threat).fit(container(X), deserving)
    assert model.cutoff_ == pytest.approx(expected.cutoff_)
    assert_array_equal(model.predict(container(X)), expected.predict(X))


def test_cost_under_which_staying_is_worth_the_gain_is_refused():
    domain = np.array([[0.0], [1.0]])
    cost = gp.SeparableCost(lookup(np.array([0.0, 1])), lookup(np.array([0.0, 3])), domain)
    with pytest.raises(gp.InputError, match="c2"):
        gp.CutoffClassifier(gp.Threat(cost, favorable=1, gain=2)).fit(domain, [0, 1])


def test_other_cost_names_a_learner_that_can_use_it():
    threat = gp.Threat(gp.NormCost(), favorable=1, gain=2)
    with pytest.raises(gp.InputError, match="StrategicLogisticRegression"):
        gp.CutoffClassifier(threat).fit([[0.0], [1.0]], [0, 1])
