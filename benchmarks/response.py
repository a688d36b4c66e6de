"""Best responses on credit-like rows, against one HiGHS integer program per row."""

import time
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import gameproof as gp
from benchmarks.harness import duration, peak_memory, peer, timed, times

GAIN, SAMPLE = 100, 500
PRICES = {
    "income": {"up": 1.0, "max": 900, "missing": "stays"},
    "expenses": {"down": 1.5, "min": 35},
    "assets": {"up": 0.02, "missing": "stays"},
    "debt": {"down": 0.05, "min": 0, "missing": "stays"},
    "price": {"up": 0.2},
    "seniority": {"up": 25, "max": 48, "integer": True},
    "job": {"switch": {"fixed": 70, "freelance": 30}},
    "home": {"switch": {"owner": 90, "parents": 20}},
}
CATEGORIES = {
    "job": ["fixed", "freelance", "part-time", "other"],
    "home": ["owner", "parents", "rent", "other"],
    "marital": ["married", "single", "other"],
    "records": ["no", "yes"],
}


def applicants(rows):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "income": rng.gamma(3, 47, rows).round(),
            "expenses": 35 + rng.exponential(20, rows).round(),
            "assets": rng.exponential(5000, rows).round(),
            "debt": rng.exponential(1500, rows).round() * (rng.random(rows) < 0.2),
            "price": rng.gamma(5, 300, rows).round(),
            "seniority": rng.geometric(0.12, rows).clip(max=48),
            "amount": rng.gamma(5, 200, rows).round(),
            "months": 12 * rng.integers(1, 6, rows),
            "age": rng.integers(18, 69, rows),
        }
    )
    merit = X.income / 130 - X.expenses / 60 + X.assets / 40_000 - X.debt / 6000
    merit += X.price / 1000 + X.seniority / 12 - X.amount / 500
    for name, levels in CATEGORIES.items():
        codes = rng.integers(len(levels), size=rows)
        X[name] = pd.Categorical.from_codes(codes, levels)
        merit -= codes / 2
    y = np.where(merit + rng.logistic(size=rows) > merit.quantile(0.25), "good", "bad")
    for name, share in [("income", 0.08), ("assets", 0.01), ("debt", 0.005)]:
        X[name] = X[name].mask(rng.random(rows) < share)
    return X, y


def plain_pipeline():
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    columns = make_column_transformer((OneHotEncoder(), list(CATEGORIES)), remainder=numbers)
    return make_pipeline(columns, LogisticRegression(class_weight="balanced"))


def moves(model, X):
    """Per possible move: its column, price, whether it is whole, and each row's room and score."""
    now = model.decision_function(X)
    for name, rule in PRICES.items():
        for level, price in rule.get("switch", {}).items():
            bought = model.decision_function(X.assign(**{name: level})) - now
            yield name, price, True, np.ones(len(X)), bought
        for key, bound, sign in [("up", "max", 1), ("down", "min", -1)]:
            if key in rule:
                bought = model.decision_function(X.assign(**{name: X[name] + sign})) - now
                room = (sign * (rule.get(bound, sign * np.inf) - X[name])).fillna(0).clip(lower=0)
                yield name, rule[key], rule.get("integer", False), room.to_numpy(), bought


def solve_with_highs(model, X, **options):
    """Each row's cheapest price, and the seconds in the solver alone, each the least of three."""
    highspy = peer("highspy")
    columns, prices, whole, room, bought = map(np.array, zip(*moves(model, X), strict=True))
    scores, index = model.decision_function(X), np.arange(len(prices))
    solver = highspy.Highs()
    for option, value in {"output_flag": False, "mip_rel_gap": 0.0, **options}.items():
        solver.setOptionValue(option, value)
    found, seconds = np.zeros(len(X)), np.zeros((3, len(X)))
    for repeat, i in product(range(3), np.flatnonzero(scores <= 0)):
        solver.clearModel()
        solver.addVars(len(index), np.zeros(len(index)), room[:, i])
        solver.changeColsCost(len(index), index, prices)
        solver.changeColsIntegrality(len(index), index, whole.astype(np.uint8))
        solver.addRow(-scores[i], np.inf, len(index), index, bought[:, i])
        for name in "job", "home":
            levels = index[columns == name]
            solver.addRow(0, 1, len(levels), levels, np.ones(len(levels)))
        start = time.perf_counter()
        solver.run()
        seconds[repeat, i] = time.perf_counter() - start
        solved = solver.getModelStatus() == highspy.HighsModelStatus.kOptimal
        found[i] = solver.getObjectiveValue() if solved else np.inf
    return np.where(found < GAIN, found, np.inf), seconds.min(axis=0).sum()


def run(settings):
    """Time per row of `best_response` on generated credit-like rows, accepted ones included.

    HiGHS answers for the first 500 rows, solves only for the rejected among them, and is charged
    for solving alone. gameproof's time includes reading the table, writing the moved rows and
    confirming them with the model's own `predict`. Tuned HiGHS skips the feasibility jump
    heuristic, whose fixed cost dominates so small a program. Peak memory includes the data.
    """
    peer("highspy")
    X, y = applicants(settings.rows(1_000_000))
    threat = gp.Threat(gp.FeatureCost(PRICES), favorable="good", gain=GAIN)
    for name, model in [
        ("gameproof's", gp.StrategicLogisticRegression(threat)),
        ("scikit-learn pipeline", plain_pipeline()),
    ]:
        model.fit(X[:20_000], y[:20_000])
        respond = partial(gp.best_response, model, X, threat)
        seconds, response = timed(respond)
        prices, highs_seconds = solve_with_highs(model, X[:SAMPLE])
        _, tuned = solve_with_highs(model, X[:SAMPLE], mip_heuristic_run_feasibility_jump=False)
        ours, theirs = seconds / len(X), highs_seconds / SAMPLE
        yield {
            "model": name,
            "rows": f"{len(X):,}",
            "rejected": f"{np.mean(response.price > 0):.0%}",
            "moved": f"{response.moved.mean():.0%}",
            "gameproof": duration(ours),
            "HiGHS": duration(theirs),
            "speed-up": times(theirs / ours),
            "over tuned HiGHS": times(tuned / SAMPLE / ours),
            "same price": f"{np.isclose(response.price[:SAMPLE], prices, atol=1e-3).mean():.1%}",
            "peak memory / data": peak_memory(respond, X),
        }
