"""Several ways to cheat, against brute force and linear programs."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import KNeighborsClassifier

import gameproof as gp
from tests.support.labels import people
from tests.support.oracles import all_rules, linear_model, row_weights, rule_accuracies

either_who = pytest.mark.parametrize("who", ["cheaters", "everyone"])
either_label = pytest.mark.parametrize("favorable", [0, 1])
STAKES = ["balanced", "equal", {"false_accept": 2.5, "false_reject": 1}]
DIRECTIONS = {
    "one": [[1, -1]],
    "two": [[1, 0], [1, 1]],
    "repeated": [[1, 1], [1, 1]],
    "parallel": [[1, 0], [2, 0]],
    "opposite": [[1, 0], [-1, 0]],
    "opposite-and-free": [[1, 0], [-1, 0], [0, 1]],
    "sum": [[1, 0], [0, 1], [1, 1]],
    "triangle": [[1, 0], [0, 1], [-1, -1]],
}
any_directions = pytest.mark.parametrize("directions", DIRECTIONS.values(), ids=DIRECTIONS)


def lookup(values):
    return lambda X: values[np.asarray(X)[:, 0].astype(int)]


def linear(directions):
    return gp.MinCost([gp.LinearCost(direction) for direction in directions])


def prices_between(starts, levels):
    """The price from each row of c1 values to each row of c2 values, one column per piece."""
    return (levels - starts[:, None]).min(axis=2).clip(0)


def separable_pieces(rng, size, pieces, gain):
    """A cost on the points 0, 1, ..., its domain, and its c1 and c2."""
    c2 = rng.integers(0, 7, (size, pieces)).astype(float)
    c1 = c2 + rng.integers(1 - gain, 2, c2.shape)
    domain = np.arange(size, dtype=float)[:, None]
    parts = [gp.SeparableCost(lookup(c1[:, b]), lookup(c2[:, b]), domain) for b in range(pieces)]
    return gp.MinCost(parts), domain, c1, c2


def entry_prices(X, directions, normals, offsets):
    """The cheapest price of a point with normals·z ≥ offsets, by one linear program per piece."""
    if np.isposinf(offsets).any():
        return np.full(len(X), np.inf)
    offsets, normals = np.asarray(offsets), np.asarray(normals)
    binding = offsets > -np.inf
    lowest = []
    for direction in directions:
        program = linprog(direction, -normals[binding], -offsets[binding], bounds=(None, None))
        lowest.append({0: program.fun, 2: np.inf, 3: -np.inf}[program.status])
    return (lowest - np.asarray(X) @ np.transpose(directions)).min(axis=1).clip(0)


def published_accuracy(model, X, directions, deserving, weights, gain, who):
    prices = entry_prices(X, directions, directions, model.cutoff_)
    games = ~deserving | (who == "everyone")
    accepted = (X @ np.transpose(directions) >= model.cutoff_).all(axis=1)
    return weights @ ((accepted | (games & (prices < gain - 1e-12))) == deserving)


def assert_valid(model, X, threat, directions, prices):
    """Exactly those who can pay move, they get in, and they pay what is reported."""
    response = gp.best_response(model, X, threat)
    before = model.predict(X) == threat.favorable
    assert_array_equal(response.moved, ~before & (prices < threat.gain))
    assert_array_equal(model.predict(response.X) == threat.favorable, before | response.moved)
    assert_allclose(response.price, np.where(prices < threat.gain, prices, np.inf), atol=1e-5)
    deltas = np.asarray(response.X, dtype=float) - np.asarray(X, dtype=float)
    assert_array_equal(deltas.any(axis=1), response.moved)
    paid = (deltas @ np.transpose(directions)).min(axis=1).clip(0)
    assert (paid < threat.gain).all()
    assert_allclose(paid[response.moved], prices[response.moved], atol=1e-4)
    assert response.exact.all()
    return response


@either_who
@pytest.mark.parametrize("batch", range(4))
def test_separable_pieces_give_the_best_of_all_rules(batch, who):
    rules = {size: all_rules(size) for size in range(2, 11)}
    for seed in range(500 * batch, 500 * batch + 500):
        rng = np.random.default_rng(seed)
        size, pieces, gain = map(int, rng.integers([2, 1, 1], [11, 4, 4]))
        favorable, stakes = seed % 2, STAKES[seed % 3]
        cost, domain, c1, c2 = separable_pieces(rng, size, pieces, gain)
        points = rng.integers(size, size=10)  # leaves some of the domain unsampled
        deserving, weight = people(rng, c2[points].mean(axis=1))
        X, y = domain[points], np.where(deserving, favorable, 1 - favorable)
        threat = gp.Threat(cost, favorable=favorable, gain=gain, who=who, stakes=stakes)
        model = gp.CutoffClassifier(threat).fit(X, y, sample_weight=weight)

        rule = model.predict(domain) == favorable
        weights = row_weights(deserving, weight, stakes)
        game = (prices_between(c1, c2), points, deserving, weights, gain, who)
        best = pytest.approx(rule_accuracies(rules[size], *game).max())
        assert rule_accuracies(rule[None], *game)[0] == best, seed
        assert (model.accuracy_, model.upper_bound_) == (best, best), seed
        assert_array_equal(rule, (c2 >= model.cutoff_).all(axis=1))
        if seed % 25 == 0:
            assert gp.audit(model, X, y, threat, sample_weight=weight).accuracy[who] == best, seed


@either_who
def test_mixed_pieces_claim_the_union_of_the_domains(who):
    for seed in range(30):
        rng = np.random.default_rng(seed)
        domain, c2 = np.arange(8.0)[:, None], rng.integers(0, 7, (8, 2)).astype(float)
        first, second = lookup(c2[:, 0]), lookup(c2[:, 1])
        pieces = [
            gp.SeparableCost(first, first, domain[:5]),
            gp.SeparableCost(second, second, domain[3:]),
            gp.LinearCost([1.0]),
        ]
        levels, points = np.c_[c2, domain], rng.integers(8, size=12)
        deserving, weight = people(rng, levels[points].mean(axis=1))
        threat = gp.Threat(gp.MinCost(pieces), favorable=True, gain=2, who=who)
        model = gp.CutoffClassifier(threat).fit(domain[points], deserving, weight)
        weights = row_weights(deserving, weight, "balanced")
        game = (prices_between(levels, levels), points, deserving, weights, 2, who)
        best = pytest.approx(rule_accuracies(all_rules(8), *game).max())
        assert rule_accuracies(model.predict(domain)[None], *game)[0] == best, seed
        assert model.accuracy_ == best, seed


@either_who
@any_directions
def test_no_rule_on_a_lattice_beats_linear_pieces(directions, who):
    # Rows and gains are whole, so that they tie. Each rival accepts a set of half-whole points.
    steps = np.arange(-5, 5.5, 0.5)
    lattice = np.array(list(product(steps, repeat=2)))
    levels = lattice @ np.transpose(directions)
    cutoffs = np.array(list(product(steps, repeat=len(directions))))
    rules = np.unique(np.packbits((levels >= cutoffs[:, None]).all(axis=2), axis=1), axis=0)
    rules = np.unpackbits(rules, axis=1, count=len(lattice)).astype(bool)
    costs, inner = prices_between(levels, levels), np.isin(lattice, range(-2, 3)).all(axis=1)
    for seed in range(12):
        rng = np.random.default_rng(seed)
        points = rng.choice(np.flatnonzero(inner), 12)
        favorable, stakes = seed % 2, STAKES[seed % 3]
        deserving, weight = people(rng, levels[points].min(axis=1))
        X, y = lattice[points], np.where(deserving, favorable, 1 - favorable)
        gain = rng.integers(1, 4, 12) if seed >= 8 else np.full(12, 1 + seed // 4)
        table = pd.DataFrame(X, columns=["a", "b"]).assign(worth=gain)
        cost = linear([dict(zip("ab", direction, strict=True)) for direction in directions])
        stated = "worth" if seed >= 8 else int(gain[0])
        threat = gp.Threat(cost, favorable=favorable, gain=stated, who=who, stakes=stakes)
        model = gp.CutoffClassifier(threat).fit(table, y, sample_weight=weight)

        game = (deserving, row_weights(deserving, weight, stakes), gain, who)
        found = pytest.approx(model.accuracy_)
        assert model.accuracy_ >= rule_accuracies(rules, costs, points, *game).max() - 1e-9, seed
        assert published_accuracy(model, X, directions, *game) == found, seed
        assert model.upper_bound_ == found, seed
        assert gp.audit(model, table, y, threat, sample_weight=weight).accuracy[who] == found, seed
        accepted = (levels[points] >= model.cutoff_).all(axis=1)
        assert_array_equal(model.predict(table) == favorable, accepted)


@pytest.mark.parametrize("pieces", [2, 3, 6])
def test_linear_pieces_against_cheaters_give_the_best_set_of_rows(pieces):
    # Nobody deserving moves, so accepting any point but a row can only let cheaters in.
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X, directions = rng.normal(size=(10, 3)), 1 + rng.normal(size=(pieces, 3)) / 2
        levels = X @ directions.T
        deserving, weight = people(rng, levels.min(axis=1))
        threat = gp.Threat(linear(directions), favorable=True, gain=0.5)
        model = gp.CutoffClassifier(threat).fit(X, deserving, weight)
        weights = row_weights(deserving, weight, "balanced")
        game = (prices_between(levels, levels), np.arange(10), deserving, weights, 0.5, "cheaters")
        best = pytest.approx(rule_accuracies(all_rules(10), *game).max())
        assert model.accuracy_ == best, seed
        audited = gp.audit(model, X, deserving, threat, sample_weight=weight)
        assert audited.accuracy["cheaters"] == best, seed


def best_on_grid(reaches, deserving, weights):
    """The optimum for independent pieces when everyone games: try every vector of cutoffs."""
    rejected = np.ones(len(reaches), dtype=bool)
    for column in reaches.T:
        rejected = rejected[..., None, :] & (column <= np.r_[-np.inf, column][:, None])
    return ((rejected != deserving) @ weights).max()


def independent_game(seed, rows, pieces, noise=False):
    rng = np.random.default_rng(seed)
    X, directions = rng.normal(size=(rows, pieces + 1)), rng.normal(size=(pieces, pieces + 1))
    levels = X @ directions.T
    deserving, weight = people(rng, np.zeros(rows) if noise else levels.max(axis=1))
    return X, directions, levels, deserving, weight


@pytest.mark.parametrize(("pieces", "rows"), [(2, 120), (3, 35), (4, 14)])
def test_independent_pieces_against_everyone_equal_a_grid_search(pieces, rows):
    for seed in range(12):
        X, directions, levels, deserving, weight = independent_game(seed, rows, pieces, seed % 2)
        threat = gp.Threat(linear(directions), favorable=True, gain=1, who="everyone")
        model = gp.CutoffClassifier(threat).fit(X, deserving, weight)
        weights = row_weights(deserving, weight, "balanced")
        best = pytest.approx(best_on_grid(levels, deserving, weights))
        assert (model.accuracy_, model.upper_bound_) == (best, best), seed
        assert published_accuracy(model, X, directions, deserving, weights, 1, "everyone") == best


@pytest.mark.parametrize("dependent", [False, True])
def test_search_out_of_time_warns_and_brackets_the_optimum(dependent):
    X, directions, _, deserving, weight = independent_game(0, 60, 3 if dependent else 4, True)
    if dependent:
        directions[2] = directions[0] + directions[1]
    threat = gp.Threat(linear(directions), favorable=True, gain=1, who="everyone")
    best = gp.CutoffClassifier(threat).fit(X, deserving, weight).accuracy_
    with pytest.warns(ConvergenceWarning):
        model = gp.CutoffClassifier(threat, time_limit=1e-9).fit(X, deserving, weight)
    assert model.accuracy_ - 1e-9 <= best <= model.upper_bound_ + 1e-9
    assert model.accuracy_ < model.upper_bound_ <= 1
    game = (deserving, row_weights(deserving, weight, "balanced"), 1, "everyone")
    assert published_accuracy(model, X, directions, *game) == pytest.approx(model.accuracy_)


@either_who
@pytest.mark.parametrize(("false_accept", "label"), [(9, 0), (0.1, 1)])
def test_reject_all_and_accept_all_are_candidates(false_accept, label, who):
    stakes, X = {"false_accept": false_accept, "false_reject": 1}, np.array([[0.0, 0], [1, 1]])
    threat = gp.Threat(linear(np.eye(2)), favorable=1, gain=2, who=who, stakes=stakes)
    model = gp.CutoffClassifier(threat).fit(X, [1, 0])
    assert_array_equal(model.cutoff_, [-np.inf if label else np.inf] * 2)
    assert model.predict([[-1e12, 1e12], [1e12, 1e12]]).tolist() == [label, label]
    assert not gp.best_response(model, X, threat).moved.any()


@either_label
@any_directions
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_response_to_cutoffs_is_the_cheapest(directions, favorable, dtype):
    rng = np.random.default_rng(0)
    X = rng.normal(scale=2, size=(60, 2)).astype(dtype)
    threat = gp.Threat(linear(directions), favorable=favorable, gain=1)
    model = gp.CutoffClassifier(threat).fit(X, rng.integers(2, size=60))
    moved = 0
    for cutoffs in rng.normal(size=(5, len(directions))) - 1:
        model.cutoff_ = cutoffs
        prices = entry_prices(X, directions, directions, cutoffs)
        moved += assert_valid(model, X, threat, directions, prices).moved.sum()
    assert moved


@either_label
def test_response_to_cutoffs_fitted_for_other_pieces(favorable):
    rng = np.random.default_rng(0)
    X = rng.normal(scale=2, size=(200, 2))
    y = np.where(X.min(axis=1) > 0, favorable, 1 - favorable)
    trained = gp.Threat(linear(np.eye(2)), favorable=favorable, gain=0.1)
    model = gp.CutoffClassifier(trained).fit(X, y)
    directions = [[1, 2], [3, 1]]
    threat = gp.Threat(linear(directions), favorable=favorable, gain=1)
    prices = entry_prices(X, directions, np.eye(2), model.cutoff_)
    assert assert_valid(model, X, threat, directions, prices).moved.any()


@either_label
@pytest.mark.parametrize(
    "directions", [[[1, 2]], [[1, 2], [0.5, 1]], [[1, 2], [-1, -2]], [[1, 2], [1, 0]]]
)
def test_response_to_a_linear_model_is_the_cheapest(directions, favorable):
    X, model = np.random.default_rng(0).normal(size=(40, 2)), linear_model([2, 4], -3, favorable)
    threat = gp.Threat(linear(directions), favorable=favorable, gain=1)
    prices = entry_prices(X, directions, [[2, 4]], [3])
    assert assert_valid(model, X, threat, directions, prices).moved.any()


@either_label
def test_response_on_a_domain_to_any_classifier_is_the_cheapest(favorable):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        cost, domain, c1, c2 = separable_pieces(rng, 10, 2, 2)
        rule = rng.permutation(10) < 2
        model = KNeighborsClassifier(1).fit(domain, np.where(rule, favorable, 1 - favorable))
        response = gp.best_response(model, domain, gp.Threat(cost, favorable=favorable, gain=2))
        costs = prices_between(c1, c2)
        prices = np.where(rule, 0, costs[:, rule].min(axis=1))
        assert_array_equal(response.price, np.where(prices < 2, prices, np.inf))
        moved = response.moved
        assert_array_equal(moved, ~rule & (prices < 2))
        assert_array_equal(model.predict(response.X) == favorable, rule | moved)
        assert_array_equal(costs[moved, response.X[moved, 0].astype(int)], prices[moved])


THREAT_FILE = """
favorable = "good"
gain = 0.5
who = "everyone"

[cost]
kind = "min"

[[cost.pieces]]
kind = "linear"
direction = { a = 1.0 }

[[cost.pieces]]
kind = "linear"
direction = { b = 2.0, c = -1.0 }
"""


def test_keyed_pieces_from_a_file_fit_respond_and_are_saved(tmp_path):
    (tmp_path / "threat.toml").write_text(THREAT_FILE)
    threat, directions = gp.Threat.from_toml(tmp_path / "threat.toml"), [[1, 0, 0], [0, 2, -1]]
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3)), columns=list("abc"))
    y = np.where((X @ np.transpose(directions)).max(axis=1) > 0.5, "good", "bad")
    model = gp.CutoffClassifier(threat).fit(X, y)
    assert model.accuracy_ == pytest.approx(1)
    gp.save(model, tmp_path / "model.json")
    loaded = gp.load(tmp_path / "model.json")
    assert_array_equal(loaded.cutoff_, model.cutoff_)
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert (loaded.accuracy_, loaded.error_bound()) == (model.accuracy_, model.error_bound())
    prices = entry_prices(X, directions, directions, model.cutoff_)
    response = assert_valid(loaded, X, loaded.threat, directions, prices)
    assert_array_equal(loaded.predict(response.X), y)


@pytest.mark.parametrize("pieces", ["", "pieces = []", 'pieces = [{ kind = "norm" }]'])
def test_bad_pieces_in_a_file_are_refused(pieces, tmp_path):
    (tmp_path / "threat.toml").write_text(THREAT_FILE.split("[[")[0] + pieces)
    with pytest.raises(gp.InputError, match=r"piece|linear"):
        gp.Threat.from_toml(tmp_path / "threat.toml")


@pytest.mark.parametrize("pieces", [[], None, [gp.NormCost()], [[1, 2]], gp.LinearCost([1])])
def test_bad_pieces_are_refused(pieces):
    with pytest.raises(gp.InputError, match="piece"):
        gp.MinCost(pieces)


@pytest.mark.parametrize("time_limit", [-1, np.nan, "soon"])
def test_bad_time_limit_is_refused(time_limit):
    threat = gp.Threat(linear(np.eye(2)), favorable=1, gain=1)
    with pytest.raises(gp.InputError, match="time_limit"):
        gp.CutoffClassifier(threat, time_limit=time_limit).fit(np.eye(2), [0, 1])


def test_piece_under_which_staying_is_worth_the_gain_is_refused():
    domain = np.array([[0.0], [1.0]])
    piece = gp.SeparableCost(lookup(np.array([0.0, 1])), lookup(np.array([0.0, 3])), domain)
    threat = gp.Threat(gp.MinCost([piece, piece]), favorable=1, gain=2)
    with pytest.raises(gp.InputError, match="c2"):
        gp.CutoffClassifier(threat).fit(domain, [0, 1])


@pytest.mark.parametrize("who", ["cheaters", "everyone"])
@pytest.mark.parametrize(("offset", "unit"), [(1.7e9, 1), (0, 1e16)])
def test_one_huge_piece_does_not_blur_the_other(offset, unit, who):
    rng = np.random.default_rng(0)
    X = rng.normal(scale=3, size=(60, 2)) * [1, 1e-4]
    y = (X * [1, 1e4]).max(axis=1) + rng.normal(size=60) > 2

    def accuracies(offset, unit):
        cost = gp.MinCost([gp.LinearCost([1e-4 / unit, 0]), gp.LinearCost([0, 1])])
        threat, rows = (
            gp.Threat(cost, favorable=True, gain=2e-4, who=who),
            np.add(X, [offset, 0]) * [unit, 1],
        )
        model = gp.CutoffClassifier(threat).fit(rows, y)
        return [model.accuracy_, *gp.audit(model, rows, y, threat).bounds[who]]

    assert accuracies(offset, unit) == pytest.approx([accuracies(0, 1)[0]] * 3)
