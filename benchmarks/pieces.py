"""Cutoffs under a minimum of pieces: the paper's shortcut, and the time of the exact search."""

import time
from functools import partial
from itertools import product

import numpy as np

import gameproof as gp
from benchmarks.harness import duration, timed, times

GAIN = 2


def lookup(values):
    return lambda X: values[np.asarray(X)[:, 0].astype(int)]


def shortcut_accuracies(levels, deserving, weights):
    """The true accuracy of each rule that ties for the best shortcut score, when c1 = c2."""
    affordable = levels - levels[:, None] < GAIN  # person, point, piece
    highest = np.where(affordable, levels, -np.inf).max(axis=1)
    cutoffs = np.array(list(product(*(np.r_[np.unique(h), np.inf] for h in highest.T))))[:, None]
    scores = ((cutoffs - levels < GAIN).any(axis=2) == deserving) @ weights
    rules = (levels >= cutoffs[scores > scores.max() - 1e-12]).all(axis=2)
    return ((rules @ affordable.any(axis=2).T) == deserving) @ weights


def shortcut(settings):
    """What is lost by scoring a vector of cutoffs, as Hardt et al. do, and not the rule it gives.

    Random games on 8 points with c1 = c2 uniform on [0, 10], gain 2, random labels and weights,
    and everyone gaming. The loss is in accuracy, against the exact optimum. Tied scores go to the
    lowest cutoffs; "whatever the tie-break" counts the games in which every tied rule is worse.
    """
    rng, games = np.random.default_rng(0), max(20, round(2000 * settings.size))
    domain = np.arange(8.0)[:, None]
    for count in [1, 2, 3]:
        losses = []
        for _ in range(games):
            levels, weights = rng.uniform(0, 10, (8, count)), rng.dirichlet(np.ones(8))
            deserving = rng.permutation(8) < rng.integers(1, 8)
            cost = gp.MinCost([gp.SeparableCost(lookup(c), lookup(c), domain) for c in levels.T])
            threat = gp.Threat(cost, favorable=True, gain=GAIN, who="everyone", stakes="equal")
            best = gp.strategic_maximum(domain, deserving, threat, weights)
            tied = shortcut_accuracies(levels, deserving, weights)
            losses.append((best - tied[0], best - tied.max()))
        first, luckiest = np.transpose(losses)
        worse = first > 1e-9
        yield {
            "pieces": count,
            "games": f"{games:,}",
            "worse rule": f"{worse.mean():.1%}",
            "whatever the tie-break": f"{(luckiest > 1e-9).mean():.1%}",
            "mean loss when worse": first[worse].mean() if worse.any() else 0.0,
            "largest loss": first[worse].max(initial=0),
        }


def population(rows, count, labels):
    rng = np.random.default_rng(0)
    X, directions = rng.normal(size=(rows, 10)), rng.normal(size=(count, 10)) / np.sqrt(10)
    merit = rng.normal(size=rows)
    if labels == "informative":
        merit = merit / 2 + (X @ directions.T).max(axis=1)
    return X, directions, merit > np.median(merit)


def timed_fit(X, directions, y):
    parts = [gp.LinearCost(direction) for direction in directions]
    cost = gp.MinCost(parts) if len(parts) > 1 else parts[0]
    threat = gp.Threat(cost, favorable=True, gain=GAIN, who="everyone", stakes="equal")
    return timed(partial(gp.CutoffClassifier(threat).fit, X, y))


def grid_seconds(levels, y, sampled=20):
    """The time to score all vectors of three cutoffs, from a sample of the first cutoff's values.

    Cumulative sums score a whole plane of the grid at once, in constant time per vector.
    """
    ranks, side = levels.argsort(axis=0).argsort(axis=0) + 1, len(y) + 1
    plane, gains = np.empty((side, side), dtype=np.int32), np.where(y, -1, 1)
    start = time.perf_counter()
    for first in np.linspace(0, len(y), sampled):
        below = ranks[:, 0] <= first
        plane.fill(0)
        plane[ranks[below, 1], ranks[below, 2]] = gains[below]
        plane.cumsum(axis=1, out=plane).cumsum(axis=0, out=plane).argmax()
    return (time.perf_counter() - start) * side / sampled


def run(settings):
    """Fitting independent linear pieces on generated rows of 10 columns, with everyone gaming.

    The grid search scores each vector of cutoffs in constant time, by NumPy's cumulative sums.
    Its time is extrapolated from 20 planes of the grid. The gap is the proven bound less the
    accuracy.
    """
    for labels in ["informative", "noise"]:
        rows = 10 * settings.rows(100_000)
        X, directions, y = population(rows, 2, labels)
        two = timed_fit(X, directions, y)
        one, _ = timed_fit(X, directions[:1], y)
        tenth, _ = timed_fit(X[: rows // 10], directions, y[: rows // 10])
        yield line(labels, 2, rows, *two, "one piece", one)
        yield line(labels, 2, rows, *two, "a tenth of the rows", tenth)
        rows = max(100, round(2000 * settings.size))
        X, directions, y = population(rows, 3, labels)
        three = timed_fit(X, directions, y)
        yield line(labels, 3, rows, *three, "grid search", grid_seconds(X @ directions.T, y))


def line(labels, count, rows, ours, model, peer, theirs):
    ratio = f"{times(ours / theirs)} as long" if ours > theirs else f"{times(theirs / ours)} faster"
    return {
        "labels": labels,
        "pieces": count,
        "rows": f"{rows:,}",
        "gameproof": duration(ours),
        "gap": model.upper_bound_ - model.accuracy_,
        "against": peer,
        "its time": duration(theirs),
        "ratio": ratio,
    }
