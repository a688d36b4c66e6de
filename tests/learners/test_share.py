"""Training when only a share of people game."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import gameproof as gp
from tests.support.oracles import Design, row_weights

PRICES = gp.FeatureCost({"cheap": {"up": 1.0}})
QUADRATIC = gp.QuadraticCost({"cheap": 2.0})
LEARNERS = {
    "priced": (gp.StrategicLogisticRegression, PRICES),
    "norm": (gp.StrategicLogisticRegression, gp.NormCost(2, {"cheap": 1, "firm": 4})),
    "along": (gp.StrategicLogisticRegression, gp.LinearCost({"cheap": 1, "firm": 1})),
    "nash": (gp.NashLogisticRegression, QUADRATIC),
    "stackelberg": (gp.StackelbergClassifier, QUADRATIC),
    "cutoff": (gp.CutoffClassifier, gp.LinearCost({"cheap": 1, "firm": 1})),
}


def people(rows=120, seed=0):
    rng = np.random.default_rng(seed)
    good = rng.random(rows) < 0.6
    X = pd.DataFrame({"cheap": rng.normal(3.0 * good), "firm": rng.normal(1.0 * good)})
    return X, good, rng.uniform(0.2, 2, rows)


@pytest.mark.parametrize("share", [0, 0.05, 0.3, 1])
@pytest.mark.parametrize(
    ("cost", "reach"),
    [(PRICES, lambda w: 2 * cp.pos(w[0])), (gp.NormCost(2), lambda w: 2 * cp.norm(w))],
    ids=["priced", "norm"],
)
def test_logistic_optimum_matches_a_conic_solver(cost, reach, share):
    X, good, weight = people()
    threat = gp.Threat(cost, favorable=True, gain=2, share=share)
    model = gp.StrategicLogisticRegression(threat, alpha=0.01).fit(X, good, weight)

    weights, scales = row_weights(good, weight, "balanced"), Design(X, {}, weight).scales
    w, b = cp.Variable(2), cp.Variable()
    honest, cheating = X[good].to_numpy() @ w + b, X[~good].to_numpy() @ w + b
    mixed = share * cp.logistic(cheating + reach(w)) + (1 - share) * cp.logistic(cheating)
    loss = weights[good] @ cp.logistic(-honest) + weights[~good] @ mixed
    least = cp.Problem(cp.Minimize(loss + 0.005 * cp.sum_squares(cp.multiply(w, scales))))
    assert model.objective_ == pytest.approx(least.solve(cp.CLARABEL), rel=1e-5)
    assert_allclose([*model.coef_[0], *model.intercept_], [*w.value, b.value], atol=5e-3)


@pytest.mark.parametrize("who", ["cheaters", "everyone"])
@pytest.mark.parametrize("name", LEARNERS)
def test_a_share_is_a_population_in_which_the_others_have_no_gain(name, who):
    (learner, cost), (X, good, weight) = LEARNERS[name], people()
    threat = gp.Threat(cost, favorable=True, gain=2, who=who, share=0.3, ignore=["gain"])
    model = learner(threat).fit(X, good, weight)
    both = pd.concat([X.assign(gain=2.0), X.assign(gain=0.0)], ignore_index=True)
    spelt_out = learner(clone(threat).set_params(share=1, gain="gain"))
    spelt_out.fit(both, np.tile(good, 2), np.append(0.3 * weight, 0.7 * weight))
    assert_allclose(model.decision_function(X), spelt_out.decision_function(X), atol=2e-3)


@pytest.mark.parametrize("name", [*LEARNERS, "boosting"])
def test_a_share_of_zero_is_the_fit_without_gaming(name):
    learner, cost = LEARNERS.get(name, (gp.StrategicBoostingClassifier, PRICES))
    X, good, _ = people()
    nobody, no_gain = (
        learner(gp.Threat(cost, favorable=True, **terms)).fit(X, good).decision_function(X)
        for terms in ({"gain": 2, "share": 0}, {"gain": 0})
    )
    assert_allclose(nobody, no_gain, atol=1e-10)


def test_trees_give_the_mixed_odds():
    """30% of the cheaters move from 0 to 1, where half of the deserving are."""
    X = pd.DataFrame({"cheap": np.repeat([0.0, 0.0, 1.0], [400, 200, 200])})
    cost = gp.FeatureCost({"cheap": {"up": 1, "max": 1}})
    threat = gp.Threat(cost, favorable=True, gain=2, share=0.3)
    model = gp.StrategicBoostingClassifier(threat, 200).fit(X, np.arange(800) >= 400)
    assert_allclose(model.decision_function(X.iloc[[0, -1]]), np.log([5 / 7, 5 / 3]), atol=0.01)


@pytest.mark.parametrize("who", ["cheaters", "everyone"])
@pytest.mark.parametrize("share", [0, 0.3, 0.8])
def test_cutoff_is_the_best_by_brute_force_despite_ties(share, who):
    rng = np.random.default_rng(0)
    threat = gp.Threat(
        gp.LinearCost([1.0]), favorable=True, gain=2, who=who, stakes="equal", share=share
    )
    for _ in range(30):
        good = np.arange(14) < 7
        x = rng.integers(0, 5, 14) + 2.0 * good

        def accuracy(cutoff, x=x, good=good):
            gamed = (x >= cutoff) | ((cutoff - x < 2) & (~good | (who == "everyone")))
            return share * np.mean(gamed == good) + (1 - share) * np.mean((x >= cutoff) == good)

        model = gp.CutoffClassifier(threat).fit(x[:, None], good)
        assert model.accuracy_ == pytest.approx(max(map(accuracy, np.arange(-1, 10, 0.5))))
        assert accuracy(model.cutoff_) == pytest.approx(model.accuracy_)


def test_the_strategic_maximum_has_everybody_game_and_several_pieces_need_that():
    X, good, _ = people()
    threat = gp.Threat(
        gp.MinCost([gp.LinearCost(each) for each in np.eye(2)]), favorable=True, gain=2
    )
    some = clone(threat).set_params(share=0.3)
    assert gp.strategic_maximum(X, good, some) == gp.strategic_maximum(X, good, threat)
    with pytest.raises(gp.InputError, match="only for share = 1"):
        gp.CutoffClassifier(some).fit(X, good)


def test_the_error_bound_allows_for_two_curves_and_knows_nothing_of_stakes_by_row():
    X, good, _ = people()

    def bound(delta, **terms):
        threat = gp.Threat(gp.LinearCost({"cheap": 1}), favorable=True, gain=2, **terms)
        return gp.CutoffClassifier(threat).fit(X, good).error_bound(delta)

    assert bound(0.1, share=0.3) == pytest.approx(bound(0.05))
    assert bound(0.1, stakes={"false_accept": "abs(firm)", "false_reject": 1}) == 1


def test_idle_copies_make_no_rare_word_common():
    texts = ["cheap pills", "cheap offer", "lunch today", "lunch agenda"] * 5 + ["cheap zebra"]
    X, good = pd.DataFrame({"mail": texts}), ["lunch" in text for text in texts]
    threat = gp.Threat(gp.FeatureCost({"mail": {"add_word": 1}}), favorable=True, gain=1.5)
    everybody, some = (
        gp.StrategicLogisticRegression(clone(threat).set_params(share=share)).fit(X, good)
        for share in (1, 0.2)
    )
    assert some.coef_names_ == everybody.coef_names_
    assert some.objective_ < everybody.objective_


@pytest.mark.parametrize("share", [-0.1, 1.5, "half", np.nan, True])
def test_a_share_lies_from_zero_to_one(share):
    with pytest.raises(gp.InputError, match="'share' in the threat must be a number from 0 to 1"):
        gp.Threat(PRICES, favorable=True, gain=2, share=share)
