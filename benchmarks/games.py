"""Brückner's prediction games, against scikit-learn's fastest plain logistic regression."""

import math
import time
import warnings
from functools import partial
from itertools import product
from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

import gameproof as gp
from benchmarks.harness import duration, peak_memory, times

GRADIENT = 1e-8
NASH = {"Nash logistic": gp.NashLogisticRegression, "Nash SVM": gp.NashSVM}
LEARNERS = {**NASH, "Stackelberg": gp.StackelbergClassifier}
PEERS = ["newton-cholesky", "newton-cg", "lbfgs", "liblinear", "sag", "saga"]
# The first two are cheap trials that expose a slow solver.
TOLERANCES = [1e-1, 1e-3, 1e-6, 1e-7, 3e-8, 1e-8, 3e-9, 1e-9, 3e-10, 1e-10, 1e-11, 1e-12]
STRENGTH = "\N{GREEK SMALL LETTER ALPHA}\N{GREEK SMALL LETTER RHO}"


def enron(settings):
    mail = pd.read_parquet(settings.file("enron.parquet"))
    if settings.rows(len(mail)) < len(mail):
        mail = mail.sample(settings.rows(len(mail)), random_state=0)
    words = CountVectorizer(binary=True, dtype=np.float64).fit_transform(mail["text"])
    return normalize(words).sorted_indices(), (mail["label"] == "spam").to_numpy(int)


def correlated(rows, width):
    rng = np.random.default_rng(0)
    y = (rng.random(rows) < 0.3).astype(int)
    X = rng.normal(size=(rows, width))
    X += 0.5 * rng.normal(size=(rows, 1))
    X[y == 1] += np.linspace(0.8, -0.2, width)
    return X, y


def threat(alpha, strength, who):
    """With a gain of 2 the scale is the papers' ρ. Equal stakes weigh rows as the peer does."""
    cost = gp.QuadraticCost(strength / alpha)
    return gp.Threat(cost, favorable=0, gain=2, who=who, stakes="equal")


def least_time(call, fill=0.5):
    """The least time among the calls that fill `fill` seconds. There is always one."""
    spent = []
    while not spent or sum(spent) < fill:
        start = time.perf_counter()
        call()
        spent.append(time.perf_counter() - start)
    return min(spent)


def gradient_norm(model, X, y, alpha):
    slopes = (expit(model.decision_function(X)) - y) / len(y)
    return np.linalg.norm(np.r_[X.T @ slopes + alpha * model.coef_[0], slopes.sum()])


def peer_time(solver, X, y, alpha, limit):
    """The time at the loosest tolerance that reaches the gradient; infinite once past `limit`."""
    for tol in TOLERANCES:
        model = LogisticRegression(C=1 / (alpha * len(y)), solver=solver, tol=tol, random_state=0)
        # liblinear penalizes the intercept unless its column is huge. The others ignore this.
        model.set_params(intercept_scaling=1e4, max_iter=100 if "sag" in solver else 1000)
        fit = partial(model.fit, X, y)
        with warnings.catch_warnings(action="ignore"):
            seconds = least_time(fit, fill=0)
            if gradient_norm(model, X, y, alpha) <= GRADIENT:
                return min(seconds, least_time(fit))
        if seconds > limit:
            break
    return math.inf


def race(solvers, X, y, alpha, margin):
    """The times of the solvers that come within `margin` times the fastest."""
    found = {}
    for solver in solvers:
        limit = margin * min(found.values(), default=math.inf)
        found[solver] = peer_time(solver, X, y, alpha, limit)
    return {name: t for name, t in found.items() if t <= margin * min(found.values())}


def fastest_peer(X, y, alpha):
    solvers = PEERS[1:] if sparse.issparse(X) else PEERS  # no dense Hessian of all words fits
    if len(y) > 100_000:
        solvers = race(solvers, X[:50_000], y[:50_000], alpha, margin=2)
    found = race(solvers, X, y, alpha, margin=1.2)
    solver = min(found, key=found.get)
    if found[solver] == math.inf:
        raise RuntimeError(f"No solver of scikit-learn's reached a gradient of {GRADIENT}.")
    return solver, found[solver]


def fit_each(models, X, y):
    for model in models:
        model().fit(X, y)


def compare(name, X, y, alpha):
    solver, theirs = fastest_peer(X, y, alpha)
    parts = [X.data, X.indices, X.indptr] if sparse.issparse(X) else [X]
    stored = SimpleNamespace(nbytes=sum(part.nbytes for part in parts))
    # `tol` divides each entry by its column's size, where that is above 1.
    largest = 1 if sparse.issparse(X) else np.sqrt(np.einsum("ij,ij->j", X, X).max() / len(y))
    tol = GRADIENT / max(1, largest)
    for row, (who, strength) in enumerate(product(["cheaters", "everyone"], [100, 1, 0.01])):
        game = threat(alpha, strength, who)
        models = {k: partial(learner, game, alpha, tol=tol) for k, learner in LEARNERS.items()}
        if row == 0:
            fit_each(models.values(), X, y)  # compiles
        memory = peak_memory(partial(fit_each, models.values(), X, y), stored)
        ours = {k: least_time(partial(model().fit, X, y)) for k, model in models.items()}
        yield {
            "data": name,
            "alpha": f"{alpha:g}",
            "who": who,
            STRENGTH: f"{strength:g}",
            "peer": f"{duration(theirs)} ({solver})",
            **{k: times(seconds / theirs) for k, seconds in ours.items()},
            "peak memory / data": memory,
        }


def run(settings):
    """Time to fit each game, as a multiple of the fastest plain logistic regression.

    The peer is the fastest of scikit-learn's solvers, at the loosest tolerance that brings the
    gradient's Euclidean norm to 1e-8. Enron is binary words in rows of unit length; the dense
    columns are correlated. Peak memory is the most of the three learners, and includes the data.
    """
    X, y = enron(settings)
    for alpha in 1e-3, 1e-5:
        yield from compare("Enron {:,} x {:,}".format(*X.shape), X, y, alpha)
    X, y = correlated(settings.rows(1_000_000), 50)
    yield from compare("dense {:,} x {:,}".format(*X.shape), X, y, 1e-3)


def solver_time(model, X, y):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        seconds = least_time(partial(model.fit, X, y))
    unfinished = any(warning.category is ConvergenceWarning for warning in caught)
    return duration(seconds) + " (not converged)" * unfinished


def solvers(settings):
    """Newton's method beside the papers' two solvers, which hold every row's move.

    Generated rows of 20 correlated columns, with alpha at 0.01 and everyone gaming. The peer is
    the fastest plain logistic regression, as in `games`.
    """
    alpha, (X, y) = 0.01, correlated(settings.rows(2000), 20)
    peer, theirs = fastest_peer(X, y, alpha)
    for (name, learner), strength in product(NASH.items(), [100, 1]):
        model = partial(learner, threat(alpha, strength, "everyone"), alpha)
        model().fit(X, y)  # compiles
        yield {
            "model": name,
            "rows": f"{len(y):,}",
            STRENGTH: f"{strength:g}",
            "peer": f"{duration(theirs)} ({peer})",
            **{
                solver: solver_time(model(solver=solver), X, y)
                for solver in ["newton", "nikaido-isoda", "extragradient"]
            },
        }
