"""The strategic maximum against brute force, and the sample bounds in simulation."""

from itertools import product

import numpy as np
import pytest

import gameproof as gp
from tests.support.oracles import all_rules, row_weights, rule_accuracies

either_who = pytest.mark.parametrize("who", ["cheaters", "everyone"])
STAKES = ["balanced", "equal", {"false_accept": 9.0, "false_reject": 1}]


def lookup(values):
    return lambda X: values[np.asarray(X)[:, 0].astype(int)]


@either_who
def test_strategic_maximum_is_the_best_of_all_rules(who):
    for seed in range(60):
        rng = np.random.default_rng(seed)
        c2, domain = rng.integers(0, 7, 8).astype(float), np.arange(8.0)[:, None]
        c1, points = c2 + rng.integers(-1, 2, 8), rng.integers(8, size=12)
        deserving, weight = rng.permutation(12) < 5, rng.random(12)
        cost, stakes = gp.SeparableCost(lookup(c1), lookup(c2), domain), STAKES[seed % 3]
        threat = gp.Threat(cost, favorable=True, gain=2, who=who, stakes=stakes)
        weights = row_weights(deserving, weight, stakes)
        game = ((c2 - c1[:, None]).clip(0), points, deserving, weights, 2, who)
        found = gp.strategic_maximum(domain[points], deserving, threat, sample_weight=weight)
        assert found == pytest.approx(rule_accuracies(all_rules(8), *game).max()), seed


@pytest.mark.parametrize(("rows", "pieces"), [(1, 1), (100, 1), (10**6, 3)])
def test_sample_error_follows_its_formula(rows, pieces):
    expected = 0.4 + 8 * np.sqrt(pieces * np.log(rows + 1) / rows) + np.sqrt(2 * np.log(200) / rows)
    assert gp.sample_error(rows, 0.01, pieces, rademacher=0.1) == pytest.approx(expected)


@pytest.mark.parametrize("error", [0.9, 0.1, 0.003])
@pytest.mark.parametrize(
    "terms", [{}, {"delta": 1e-6}, {"pieces": 3}, {"rademacher": 5e-4}, {"vc_dimension": 20}]
)
def test_sample_size_is_the_least_that_reaches_the_error(error, terms):
    rows = gp.sample_size(error, **terms)
    assert gp.sample_error(rows, **terms) <= error < gp.sample_error(rows - 1, **terms)


@pytest.mark.parametrize("pieces", [1, 2, 3])
@pytest.mark.parametrize("targets", ["one", "rademacher", "vc_dimension"])
def test_sample_error_holds_for_all_cutoffs_at_once(targets, pieces):
    # All labellings of 6 points have VC dimension 6, and Rademacher complexity at most √(6/m).
    rng, rows, delta = np.random.default_rng(0), 20_000, 0.05
    terms = {"rademacher": np.sqrt(6 / rows), "vc_dimension": 6}
    labellings = all_rules(6) if targets in terms else np.array([[0, 1, 1, 0, 1, 0]], dtype=bool)
    bound = gp.sample_error(rows, delta, pieces, **{k: v for k, v in terms.items() if k == targets})
    starts = np.column_stack([rng.permutation(6) for _ in range(pieces)])
    cutoffs = np.array(list(product(range(7), repeat=pieces)))
    accepted = (starts >= cutoffs[:, None]).any(axis=2)
    mistakes = np.unique((accepted != labellings[:, None]).reshape(-1, 6), axis=0)
    shares = rng.dirichlet(np.ones(6))
    deviations = (rng.multinomial(rows, shares, size=1000) / rows - shares) @ mistakes.T
    assert bound < 1
    assert (abs(deviations).max(axis=1) > bound).mean() <= delta


def test_vc_dimension_covers_the_complexity_of_a_shattered_set():
    # Where every labelling of the rows is in the class, the Rademacher complexity is 1.
    for rows in [1, 5, 50]:
        shattered = gp.sample_error(rows, rademacher=1.0)
        assert gp.sample_error(rows, vc_dimension=50) >= shattered - 1e-12


@either_who
@pytest.mark.parametrize("stakes", STAKES, ids=["balanced", "equal", "uneven"])
@pytest.mark.parametrize(
    ("pieces", "rows", "share"), [(1, 300, 0.5), (1, 2000, 0.95), (2, 2000, 0.5)]
)
def test_error_bound_of_a_model_holds(pieces, rows, share, stakes, who):
    # Labels are noise, so that the fit overrates itself the most. The population is a grid on
    # which each point is deserving with probability `share`.
    rng, delta, trials = np.random.default_rng(0), 0.1, 60 if pieces == 1 else 10
    grid = np.array(list(product(range(400 if pieces == 1 else 20), repeat=pieces)), dtype=float)
    parts = [gp.LinearCost(direction) for direction in np.eye(pieces)]
    cost = parts[0] if pieces == 1 else gp.MinCost(parts)
    threat = gp.Threat(cost, favorable=True, gain=1.5, who=who, stakes=stakes)
    weights = row_weights(np.array([True, False]), np.array([share, 1 - share]), stakes)
    misses, bounds = 0, []
    for _ in range(trials):
        model = gp.CutoffClassifier(threat).fit(rng.choice(grid, rows), rng.random(rows) < share)
        gamed = (model.cutoff_ - grid < 1.5).any(axis=1)
        honest = gamed if who == "everyone" else model.predict(grid)
        truth = weights @ [honest.mean(), 1 - gamed.mean()]
        bounds.append(model.error_bound(delta))
        misses += abs(model.accuracy_ - truth) > bounds[-1]
    assert misses <= delta * trials
    assert max(bounds) < 1


def fitted(rows, sample_weight=None):
    rng = np.random.default_rng(0)
    threat = gp.Threat(gp.LinearCost([1.0]), favorable=True, gain=1)
    X, y = rng.normal(size=(rows, 1)), rng.random(rows) < 0.5
    return gp.CutoffClassifier(threat).fit(X, y, sample_weight)


def test_error_bound_shrinks_with_rows_and_grows_with_confidence():
    model = fitted(1000)
    assert 0 < fitted(4000).error_bound() < model.error_bound() < model.error_bound(1e-4)


def test_error_bound_says_nothing_under_unequal_weights():
    assert fitted(1000, np.arange(1.0, 1001)).error_bound() == 1
    assert fitted(1000, np.full(1000, 50.0)).error_bound() == fitted(1000).error_bound()


@pytest.mark.parametrize("function", ["sample_error", "sample_size"])
@pytest.mark.parametrize(
    ("name", "value"),
    [("delta", 0), ("delta", 1.5), ("pieces", 0), ("rademacher", -1), ("vc_dimension", -1)],
)
def test_bad_terms_are_refused(function, name, value):
    with pytest.raises(gp.InputError, match=name):
        getattr(gp, function)(100 if function == "sample_error" else 0.1, **{name: value})


def test_impossible_requests_are_refused():
    with pytest.raises(gp.InputError, match="rows"):
        gp.sample_error(0)
    with pytest.raises(gp.InputError, match="No number of rows"):
        gp.sample_size(0)
    with pytest.raises(gp.InputError, match="No number of rows"):
        gp.sample_size(0.1, rademacher=0.025)
    with pytest.raises(gp.InputError, match="delta"):
        fitted(100).error_bound(0)
