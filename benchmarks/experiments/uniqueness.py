"""Brückner, Kanzow and Scheffer (2012): the Nash equilibrium outside its certificate, on Enron.

The certificate asks for alpha * rho > 1. The violation is 1 / (alpha * rho).
"""

import warnings
from itertools import product

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.spatial.distance import pdist
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.preprocessing import normalize

import gameproof as gp
from benchmarks.experiments.figures import COLORS, band, cell, command, panels, save, table
from benchmarks.games import NASH, STRENGTH, threat

REPEATS, ROWS = 5, 2000
SOLVERS = ["newton", "nikaido-isoda", "extragradient"]
SOLVER_SAMPLES, SOLVER_ROWS, SOLVER_WORDS, SOLVER_ALPHA = 3, 60, 60, 1e-2
SOLVER_VIOLATIONS = [1, 4, 13, 40, 100]
JACOBIAN_WORDS = 300
ALPHAS = [1e-2, 1e-3, 1e-4]
VIOLATIONS = [0.1, 0.3, 1, 2, 4, 8, 13, 30, 100]
VISIBLE = 0.1  # of a message's length, which is 1
ALPHA = "\N{GREEK SMALL LETTER ALPHA}"


class Sample:
    """Random training and test messages, as binary words in rows of unit length."""

    def __init__(self, mail, seed, rows, words=None):
        drawn = mail.sample(2 * rows, random_state=seed)
        text, spam = drawn["text"], (drawn["label"] == "spam").to_numpy(int)
        counter = CountVectorizer(binary=True, min_df=2, max_features=words, dtype=np.float64)
        self.X, self.y = normalize(counter.fit_transform(text.iloc[:rows])), spam[:rows]
        self.test = normalize(counter.transform(text.iloc[rows:])), spam[rows:]
        self.words = counter.get_feature_names_out()

    def nash(self, alpha, violation, who="everyone"):
        game = threat(alpha, 1 / violation, who)
        return gp.NashLogisticRegression(game, alpha).fit(self.X, self.y)

    def scores(self, model):
        X, y = self.test
        return {
            "F1": f1_score(y, model.predict(X)),
            "ROC AUC": roc_auc_score(y, model.decision_function(X)),
        }


def agreement(sample, learner, violation):
    """The spread of all solvers' answers from two random starts each, and who stopped short."""
    game, found, short = threat(SOLVER_ALPHA, 1 / violation, "everyone"), [], {}
    for seed, solver in enumerate(SOLVERS):
        model = learner(game, SOLVER_ALPHA, solver=solver, random_state=seed)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ConvergenceWarning)
            found.append(gp.start_agreement(model, sample.X, sample.y, starts=2))
        short[solver] = sum(warning.category is ConvergenceWarning for warning in caught)
    solutions = np.vstack([each.solutions for each in found])
    return {
        "spread": pdist(solutions).max() / np.linalg.norm(solutions[0]),
        "gap": max(each.gaps.max() for each in found),
        **short,
    }


def agreements(mail):
    samples = [Sample(mail, seed, SOLVER_ROWS, SOLVER_WORDS) for seed in range(SOLVER_SAMPLES)]
    runs = pd.DataFrame(
        {"model": name, "violation": violation, **agreement(sample, learner, violation)}
        for (name, learner), violation, sample in product(NASH.items(), SOLVER_VIOLATIONS, samples)
    )
    table(
        "Three solvers from two random starts each. The spread is relative to a solution's length.",
        (
            {
                "model": name,
                "violation": violation,
                "largest spread": f"{group['spread'].max():.0e}",
                "largest gap": f"{group['gap'].max():.0e}",
                **{f"{s} stopped short": f"{group[s].sum()} of {2 * len(group)}" for s in SOLVERS},
            }
            for (name, violation), group in runs.groupby(["model", "violation"])
        ),
    )
    return runs


def definiteness(moved, y, w, intercept, alpha, rho):
    """A number that is positive exactly where the logistic game's pseudo-Jacobian is definite.

    Each message's own block of the symmetric part is definite, so the whole is definite if their
    Schur complement is. That has one row per weight; this is its least eigenvalue over alpha.
    """
    p = expit(moved @ w + intercept)
    slopes, curvatures = p - y / 2, p * (1 - p)  # the mean of the two players'
    rows = np.c_[moved - np.outer(slopes, w) / rho, np.ones(len(y))]
    schur = rows.T * (curvatures / (1 + curvatures * (w @ w) / rho)) @ rows / len(y)
    schur += np.diag(np.r_[np.full(len(w), alpha - np.mean(slopes**2) / rho), 0])
    return np.linalg.eigvalsh(schur)[0] / alpha


def breaking_points(sample, alpha):
    """The violation at which each check turns negative."""
    X, y = sample.X.toarray(), sample.y

    def flagging_everything(violation):
        return definiteness(X, y, np.zeros(X.shape[1]), 10, alpha, 1 / (alpha * violation))

    def at_equilibrium(violation):
        model = sample.nash(alpha, violation)
        moved = X + model.shift(sample.X, y).toarray()
        w, intercept = model.coef_[0], model.intercept_
        return definiteness(moved, y, w, intercept, alpha, 1 / (alpha * violation))

    def arrowhead(violation):
        return sample.nash(alpha, violation).certificate_.smallest_eigenvalue

    checks = {
        "at a model that flags everything": flagging_everything,
        "at the equilibrium": at_equilibrium,
        "arrowhead check at the equilibrium": arrowhead,
    }
    return {name: brentq(check, 1, 1000, rtol=1e-3) for name, check in checks.items()}


def pseudo_jacobians(mail):
    samples = [Sample(mail, seed, ROWS, JACOBIAN_WORDS) for seed in range(REPEATS)]
    points = {a: pd.DataFrame(breaking_points(sample, a) for sample in samples) for a in ALPHAS}
    table(
        "The violation at which the pseudo-Jacobian stops being positive definite.",
        ({ALPHA: f"{a:g}", **{k: cell(v, ".2f") for k, v in p.items()}} for a, p in points.items()),
    )
    return points


def outcome(sample, alpha, violation):
    model = sample.nash(alpha, violation)
    moves = model.shift(sample.X, sample.y).mean_distance
    return {
        **sample.scores(model),
        "F1, only spam moves": sample.scores(sample.nash(alpha, violation, "cheaters"))["F1"],
        "spam moves": moves[1],
        "ham moves": moves[0],
    }


def visible_from(sample, alpha):
    def excess(violation):
        return sample.nash(alpha, violation).shift(sample.X, sample.y).mean_distance[1] - VISIBLE

    return brentq(excess, 0.1, 1000, rtol=1e-3)


def outcomes(samples):
    runs = pd.DataFrame(
        {"alpha": alpha, "violation": violation, "seed": seed, **outcome(sample, alpha, violation)}
        for alpha, violation, (seed, sample) in product(ALPHAS, VIOLATIONS, enumerate(samples))
    ).set_index(["alpha", "violation", "seed"])
    table(
        "Scores on unshifted test mail, and the mean length of the training messages' moves.",
        (
            {ALPHA: f"{alpha:g}", "violation": f"{violation:g}"}
            | {name: cell(values) for name, values in group.items()}
            for (alpha, violation), group in runs.groupby(["alpha", "violation"], sort=False)
            if violation in (0.1, 1, 4, 13, 100)
        ),
    )
    table(
        f"Plain logistic regression, and the violation from which spam moves by {VISIBLE}.",
        (
            {
                ALPHA: f"{alpha:g}",
                "plain F1": cell([plain_f1(sample, alpha) for sample in samples]),
                "visible from": cell([visible_from(sample, alpha) for sample in samples], ".1f"),
            }
            for alpha in ALPHAS
        ),
    )
    return runs


def plain_f1(sample, alpha):
    model = LogisticRegression(C=1 / (alpha * len(sample.y)), tol=1e-8, max_iter=1000)
    return sample.scores(model.fit(sample.X, sample.y))["F1"]


def word_changes(samples, alpha=1e-3, violation=13):
    """The mean change of each word in spam, one row per sample."""
    changes = []
    for sample in samples:
        shift = sample.nash(alpha, violation).shift(sample.X, sample.y)
        changes.append(
            pd.Series(shift.amounts[sample.y == 1].mean() * shift.direction, sample.words)
        )
    changes = pd.DataFrame(changes).fillna(0)
    order = changes.mean().sort_values(ascending=False).index
    present = np.mean([sample.X[sample.y == 1].data.mean() for sample in samples])
    table(
        f"Words in spam at {ALPHA} = {alpha:g} and a violation of {violation}. "
        f"A word that is present has a mean value of {present:.3f}.",
        (
            {"change": name, "words": ", ".join(words), "first": cell(changes[words[0]], "+.3f")}
            for name, words in [("added", order[:10]), ("removed", order[::-1][:10])]
        ),
    )


def draw(agreed, points, runs, out):
    figure, axes = panels(2, 3)
    spread, definite, area, f1, f1_cheaters, moves = axes
    for (name, group), style in zip(agreed.groupby("model"), ["ks--", "ko-"], strict=True):
        spread.plot(group.groupby("violation")["spread"].max(), style, label=name, markersize=4)
    spread.legend(frameon=False, loc="upper center")
    spread.set(title="Solvers from random starts", ylabel="largest relative spread", yscale="log")
    for color, alpha in zip(COLORS, ALPHAS, strict=False):
        label, wide = f"{ALPHA} = {alpha:g}", runs.xs(alpha).unstack("violation")
        for axis, name in [(area, "ROC AUC"), (f1, "F1"), (f1_cheaters, "F1, only spam moves")]:
            band(axis, VIOLATIONS, wide[name], label, color=color)
        band(moves, VIOLATIONS, wide["spam moves"], color=color)
        band(moves, VIOLATIONS, wide["ham moves"], color=color, ls="--")
        for height, (_, values) in enumerate(points[alpha].items()):
            offset = 0.12 * ALPHAS.index(alpha)
            definite.plot(values, [height - offset] * len(values), "o", color=color, markersize=4)
    for height, name in enumerate(points[ALPHAS[0]]):
        definite.text(1.1, height + 0.15, name)
    definite.set(title="Where definiteness ends", yticks=[], ylim=(-0.5, 2.5), xlim=(0.8, 100))
    area.set(title="Ranking of unshifted mail", ylabel="ROC AUC")
    f1.set(title='Trained with who="everyone"', ylabel="F1 on unshifted mail", ylim=(0, 1))
    f1_cheaters.set(title='Trained with who="cheaters"', ylabel="F1 on unshifted mail", ylim=(0, 1))
    moves.set(title="Moves of spam and ham (dashed)", ylabel="mean length", yscale="log")
    moves.axhline(VISIBLE, color="black", lw=0.8)
    moves.text(0.1, VISIBLE * 1.15, "visible")
    for axis in axes:
        axis.set(xscale="log", xlabel=f"violation, 1 / {STRENGTH}")
        axis.xaxis.set_major_formatter("{x:g}")
        axis.axvline(1, color="grey", ls=":")
    figure.legend(*f1.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    save(figure, out, "uniqueness")


def run(settings, out):
    mail = pd.read_parquet(settings.file("enron.parquet")).drop_duplicates("text")
    agreed, points = agreements(mail), pseudo_jacobians(mail)
    samples = [Sample(mail, seed, ROWS) for seed in range(REPEATS)]
    runs = outcomes(samples)
    word_changes(samples)
    draw(agreed, points, runs, out)


if __name__ == "__main__":
    command(run, __doc__)
