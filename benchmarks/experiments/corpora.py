"""What the experiments on Enron share: the mail and the learners."""

from itertools import product

import numpy as np
import pandas as pd
from numba import njit
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import gameproof as gp

GAMES = {
    "Nash logistic": gp.NashLogisticRegression,
    "Nash SVM": gp.NashSVM,
    "Stackelberg": gp.StackelbergClassifier,
}


def corpora(settings):
    """Each corpus in order of arrival: its name, its texts, and 1 for spam."""
    for name, mail in pd.read_parquet(settings.file("enron.parquet")).groupby("corpus"):
        mail = mail.sort_values("position")
        yield name, mail["text"].to_numpy(object), (mail["label"] == "spam").to_numpy(int)


def grid(**values):
    return [dict(zip(values, each, strict=True)) for each in product(*values.values())]


def weights(model):
    """Every fit below returns the weights and intercept of a score that is positive for spam."""
    return model.coef_[0], model.intercept_[0]


def logistic(X, y, alpha):
    model = LogisticRegression(C=1 / (alpha * len(y)), solver="newton-cg", tol=1e-7)
    return weights(model.fit(X, y))


def svm(X, y, alpha):
    model = LinearSVC(C=1 / (alpha * len(y)), loss="hinge", max_iter=100_000, random_state=0)
    return weights(model.fit(X, y))


def game(learner, who, X, y, alpha, strength):
    """`strength` is the papers' product of both players' penalties."""
    threat = gp.Threat(
        gp.QuadraticCost(strength / alpha), favorable=0, gain=2, who=who, stakes="equal"
    )
    return weights(learner(threat, alpha, tol=1e-6).fit(X, y))


def invariant_svm(X, y, alpha, deleted):
    """The hinge loss after each row loses the `deleted` words that help its label most.

    This is the model of Globerson and Roweis (2006). As in `svm`, the intercept is the weight of
    a constant column, which cannot be deleted.
    """
    w = _frank_wolfe(X.indptr, X.indices, X.data, X.shape[1], 2.0 * y - 1, alpha, deleted)
    return w[:-1], w[-1]


@njit
def _frank_wolfe(starts, words, values, width, signs, alpha, deleted, tolerance=0.02):
    """Ascend the dual row by row, until a pass's gap is within `tolerance` of its value."""
    np.random.seed(0)  # noqa: NPY002, the generator of compiled code
    n = len(signs)
    w, parts, duals = np.zeros(width + 1), np.zeros(len(words)), np.zeros(n)
    steps, top = np.empty(len(words)), np.empty(deleted + 1)
    for _ in range(20_000):
        gap = 0.0
        for row in np.random.permutation(n):  # noqa: NPY002
            entries, sign = range(starts[row], starts[row + 1]), signs[row]
            margin, top[:] = sign * w[-1], 0
            for j in entries:  # keep the largest positive terms of the margin, in order
                term, rank = sign * values[j] * w[words[j]], deleted
                margin += term
                while rank and top[rank - 1] < term:
                    top[rank], rank = top[rank - 1], rank - 1
                top[rank] = term
            corner = (margin - top[:deleted].sum() < 1) / (alpha * n)
            least, left = top[deleted - 1] if deleted else np.inf, (top[:deleted] > 0).sum()
            ties = left - (top[:deleted] > least).sum()
            change = corner - duals[row]
            slope, curvature = change * (1 - sign * w[-1]), change**2
            for j in entries:
                term = sign * values[j] * w[words[j]]
                is_tie = term == least and ties > 0 and term > 0
                ties -= is_tie
                steps[j] = (0 if term > least or is_tie else corner * sign * values[j]) - parts[j]
                slope, curvature = slope - steps[j] * w[words[j]], curvature + steps[j] ** 2
            if slope > 0:
                gap, length = gap + slope, min(slope / curvature, 1)
                duals[row] += length * change
                w[-1] += length * change * sign
                for j in entries:
                    parts[j] += length * steps[j]
                    w[words[j]] += length * steps[j]
        if gap <= tolerance * (duals.sum() - (w**2).sum() / 2):
            return w
    raise RuntimeError("The invariant SVM did not converge.")
