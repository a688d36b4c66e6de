"""Games with any cost matrix, and the 3SAT reduction, against brute force."""

from itertools import product

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning

import gameproof as gp
from tests.support.oracles import all_rules, rule_accuracies

either_who = pytest.mark.parametrize("who", ["cheaters", "everyone"])


def stored(costs):
    """The finite prices as a sparse matrix that keeps its zeros."""
    finite = np.isfinite(costs)
    return sparse.coo_array((costs[finite], np.nonzero(finite)), shape=costs.shape)


def accuracies(rules, costs, deserving, weights, gain, who):
    points = np.arange(len(costs))
    return rule_accuracies(rules, costs, points, deserving, weights / weights.sum(), gain, who)


def small_game(rng, seed):
    """Whole prices that tie with the gain: from one to three pieces, or without any structure."""
    size = rng.integers(1, 11)
    if seed % 2:
        levels = rng.integers(0, 7, (size, rng.integers(1, 4))).astype(float)
        costs = (levels - levels[:, None]).min(axis=2).clip(0)
    else:
        costs = rng.integers(0, 4, (size, size)).astype(float)
        costs[rng.random((size, size)) < rng.random()] = np.inf
    weights = rng.integers(0, 4, size) * (rng.random(size) if seed % 5 == 0 else 1.0)
    weights[0] += 1
    gain = rng.integers(0, 4, size) if seed % 7 < 2 else int(rng.integers(1, 4))
    return costs, rng.random(size) < 0.5, weights, gain


@either_who
@pytest.mark.parametrize("batch", range(4))
def test_solution_is_the_best_of_all_rules(batch, who):
    rules = {size: all_rules(size) for size in range(1, 11)}
    for seed in range(500 * batch, 500 * batch + 500):
        costs, deserving, weights, gain = small_game(np.random.default_rng(seed), seed)
        given = [costs, stored(costs), stored(costs).tocsr()][seed % 3]
        solution = gp.solve_finite_game(given, deserving, weights, gain=gain, who=who)
        game = (costs, deserving, weights, gain, who)
        best = pytest.approx(accuracies(rules[len(costs)], *game).max())
        assert accuracies(solution.accepted[None], *game)[0] == best, seed
        assert (solution.accuracy, solution.upper_bound) == (best, best), seed
        assert solution.optimal, seed


def plane(seed, size):
    """Points with about nine others within a price of 1, and labels that are pure noise."""
    rng = np.random.default_rng(seed)
    points = rng.random((size, 2)) * np.sqrt(size * np.pi / 9)
    return cdist(points, points), rng.random(size) < 0.5, rng.random(size)


def integer_optimum(costs, deserving, weights, who):
    """One variable for each point's being accepted, and one for its person's getting in."""
    size = len(costs)
    own = np.eye(size)
    reach = np.where((~deserving | (who == "everyone"))[:, None], costs < 1, own)
    person, point = np.nonzero(reach * ~deserving[:, None])
    rows = np.r_[np.c_[-reach, own][deserving], np.c_[own[point], -own[person]]]
    objective = np.r_[np.zeros(size), np.where(deserving, -weights, weights)]
    program = milp(
        objective,
        constraints=LinearConstraint(rows, ub=0),
        integrality=1,
        bounds=Bounds(0, 1),
        options={"mip_rel_gap": 0},
    )
    return (weights[~deserving].sum() - program.fun) / weights.sum()


@either_who
@pytest.mark.parametrize("seed", range(5))
def test_larger_games_equal_an_integer_program(seed, who):
    costs, deserving, weights = plane(seed, 55)
    solution = gp.solve_finite_game(costs, deserving, weights, gain=1, who=who)
    best = pytest.approx(integer_optimum(costs, deserving, weights, who))
    assert accuracies(solution.accepted[None], costs, deserving, weights, 1, who)[0] == best
    assert (solution.accuracy, solution.upper_bound) == (best, best)


def test_search_out_of_time_warns_and_brackets_the_optimum():
    rng = np.random.default_rng(0)
    costs = np.where(rng.random((60, 60)) < 0.1, 0.0, np.inf)
    deserving, weights = rng.random(60) < 0.5, 1 + rng.random(60)
    with pytest.warns(ConvergenceWarning):
        solution = gp.solve_finite_game(
            costs, deserving, weights, gain=1, who="everyone", time_limit=1e-9
        )
    np.fill_diagonal(costs, 0)
    best = integer_optimum(costs, deserving, weights, "everyone")
    assert not solution.optimal
    assert solution.accuracy - 1e-9 <= best <= solution.upper_bound + 1e-9
    assert solution.accuracy < solution.upper_bound <= 1
    reached = accuracies(solution.accepted[None], costs, deserving, weights, 1, "everyone")
    assert reached[0] == pytest.approx(solution.accuracy)


@either_who
@pytest.mark.parametrize("scale", [1e-12, 1e15])
def test_units_of_the_weights_do_not_matter(scale, who):
    costs, deserving, weights = plane(0, 40)
    solution = gp.solve_finite_game(costs, deserving, scale * weights, gain=1, who=who)
    assert solution.accuracy == pytest.approx(integer_optimum(costs, deserving, weights, who))


@pytest.mark.parametrize("layout", ["coo", "csr", "csc"])
@pytest.mark.parametrize(("price", "accuracy"), [(0, 0.5), (1.9, 0.5), (2, 1), (np.inf, 1)])
def test_cheater_needs_a_stored_price_below_the_gain(price, accuracy, layout):
    costs = stored(np.array([[np.inf, price], [np.inf, np.inf]])).asformat(layout)
    assert gp.solve_finite_game(costs, [False, True], gain=2).accuracy == accuracy


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("costs", np.ones((2, 3))),
        ("costs", np.ones(2)),
        ("costs", [[0, 1], [1]]),
        ("costs", [[0, -1], [1, 0]]),
        ("costs", [[0, np.nan], [1, 0]]),
        ("costs", sparse.csr_array([[0, -1.0], [1, 0]])),
        ("deserving", [[True, False]]),
        ("deserving", ["yes", "no"]),
        ("deserving", [True, [False]]),
        ("weights", [1, 2, 3]),
        ("weights", [1, [2]]),
        ("weights", [2, -1]),
        ("weights", [0, 0]),
        ("weights", [1, np.inf]),
        ("gain", -1),
        ("gain", np.nan),
        ("gain", [1, 2, 3]),
        ("who", "nobody"),
        ("time_limit", -1),
    ],
)
def test_bad_game_is_refused(name, value):
    game = {"costs": np.ones((2, 2)), "deserving": [True, False], "gain": 2, name: value}
    with pytest.raises(gp.InputError, match=f"(?i){name.removesuffix('s')}"):
        gp.solve_finite_game(**game)


def satisfies(assignment, clauses):
    return all(any(assignment[abs(x)] == (x > 0) for x in clause) for clause in clauses)


def satisfiable(clauses):
    variables = sorted({abs(x) for clause in clauses for x in clause})
    values = product([False, True], repeat=len(variables))
    return any(satisfies(dict(zip(variables, v, strict=True)), clauses) for v in values)


def formulas():
    full = [list(clause) for clause in product([1, -1], [2, -2], [3, -3])]
    yield from [[[1]], [[1], [-1]], [[1, -1]], [[7, 7, 7], [-7, 40]], full, full[1:]]
    rng = np.random.default_rng(0)
    for _ in range(60):
        widths = rng.choice([1, 1, 2, 3], rng.integers(2, 7))
        yield [rng.choice([-3, -2, -1, 1, 2, 3], width).tolist() for width in widths]


def test_optimum_passes_the_threshold_exactly_for_satisfiable_formulas():
    answers = []
    for clauses in formulas():
        game = gp.sat_game(clauses)
        terms = (game.distances, game.deserving, game.weights)
        solution = gp.solve_finite_game(*terms, gain=game.gain, who="everyone")
        optimum = accuracies(solution.accepted[None], *terms, game.gain, "everyone")[0]
        answers.append(satisfiable(clauses))
        assert solution.optimal
        assert (optimum > game.threshold) == answers[-1], clauses
        assert abs(optimum - game.threshold) == pytest.approx(game.gap / 2), clauses
        assert game.gap > 0
        if answers[-1]:
            assert satisfies(game.assignment(solution.accepted), clauses), clauses
    assert 15 < sum(answers) < len(answers) - 15


def test_distances_of_the_reduction_are_a_metric():
    for clauses in formulas():
        distances = gp.sat_game(clauses).distances
        apart = ~np.eye(len(distances), dtype=bool)
        assert (distances == distances.T).all()
        assert not distances.diagonal().any()
        assert set(distances[apart]) <= {1.5, 2.5}
        assert all((distances <= via + via[:, None]).all() for via in distances)


@pytest.mark.parametrize(
    "clauses",
    [None, 3, [], [[]], [[0]], [[1, 2, 3, 4]], [[1.5]], [["x"]], [1, 2], [[1, [2]]], [[1]] * 31],
)
def test_bad_formula_is_refused(clauses):
    with pytest.raises(gp.InputError, match=r"(?i)clause"):
        gp.sat_game(clauses)
