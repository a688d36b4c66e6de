"""Hardt, Megiddo, Papadimitriou and Wootters (2016): a cutoff against an SVM on review spam.

Penalties are chosen on the validation rows, under the cost that each model assumes. The assumed
direction is turned in five random ways per split.
"""

import numpy as np
from sklearn.svm import LinearSVC

import gameproof as gp
from benchmarks.accuracy import serm_parts
from benchmarks.experiments.figures import band, cell, command, interval, panels, save, table

# Levanon and Rosenfeld's (2021) prices for the 15 features, scaled to unit length.
DIRECTION = np.array([-1, -1, -1, -1, -1, -1, -1, 1, 1, 0.1, 1, 0.1, 0.1, 1, 0.1])
DIRECTION /= np.linalg.norm(DIRECTION)
SPLITS, TURNS = 6, 5
EPSILONS = [0, 0.05, 0.2, 0.5]
AMOUNTS = [0.001, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 0.75, 1, 1.5, 2]
SINES = [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]
TURNED_GAMES = [(0, 1), (0.2, 0.1), (0.2, 0.5), (0.2, 1)]  # epsilon and amount
MODELS = ["cutoff", "SVM", "strategic logistic"]


def threat(cost):
    return gp.Threat(cost, favorable=1, gain=2, who="everyone", stakes="equal")


def mixed(direction, epsilon, amount):
    """At epsilon 0, the gain pays for a move of length `amount` along the direction."""
    return threat(gp.MixedCost(direction, epsilon, scale=2 / amount))


def accuracy(model, rows, game):
    return gp.audit(model, *rows, game).accuracy["everyone"]


class Split:
    def __init__(self, settings, number):
        parts = serm_parts(settings, "spam", number)
        self.train, self.validation, self.test = parts["train"], parts["validation"], parts["test"]
        machines = [LinearSVC(C=C, dual=False).fit(*self.train) for C in (0.01, 0.1, 1, 10)]
        self.svm = max(machines, key=lambda svm: svm.score(*self.validation))
        across = np.random.default_rng(number).normal(size=(TURNS, len(DIRECTION)))
        across -= np.outer(across @ DIRECTION, DIRECTION)
        self.across = across / np.linalg.norm(across, axis=1, keepdims=True)

    def scores(self, epsilon, amount, assumed=DIRECTION):
        """Test accuracy of MODELS under the true cost. Fitting and tuning see only `assumed`."""
        cutoff = gp.CutoffClassifier(threat(gp.LinearCost(assumed * 2 / amount))).fit(*self.train)
        belief = mixed(assumed, epsilon, amount)
        fits = [gp.StrategicLogisticRegression(belief, a).fit(*self.train) for a in (0.1, 1e-3)]
        logistic = max(fits, key=lambda model: accuracy(model, self.validation, belief))
        truth = mixed(DIRECTION, epsilon, amount)
        return [accuracy(model, self.test, truth) for model in (cutoff, self.svm, logistic)]

    def turned_scores(self, epsilon, amount, sine):
        """The mean over random ways to turn the assumed direction by the same angle."""
        directions = np.sqrt(1 - sine**2) * DIRECTION + sine * self.across
        return np.mean([self.scores(epsilon, amount, assumed) for assumed in directions], axis=0)


def lead(grid, scores):
    """The stretches of the grid where the cutoff's paired interval lies above the SVM."""
    mean, half = interval(scores[..., 0] - scores[..., 1])
    edges = np.flatnonzero(np.diff(np.r_[0, mean > half, 0])).reshape(-1, 2)
    spans = [dict.fromkeys([grid[start], grid[stop - 1]]) for start, stop in edges]
    return ", ".join(" to ".join(f"{end:g}" for end in span) for span in spans) or "nowhere"


def columns(scores):
    return {
        **{name: cell(scores[:, k]) for k, name in enumerate(MODELS)},
        "cutoff - SVM": cell(scores[:, 0] - scores[:, 1], "+.3f"),
    }


def report(growing, turned):
    table(
        "Test accuracy when everyone games, with the true direction known.",
        (
            {"ε": f"{epsilon:g}", "gaming": f"{t:g}", **columns(scores[:, AMOUNTS.index(t)])}
            for epsilon, scores in growing.items()
            for t in (0.001, 0.1, 0.5, 1, 2)
        ),
    )
    table(
        "The same, with the assumed direction turned by θ.",
        (
            {"ε": f"{e:g}", "gaming": f"{t:g}", "sin θ": f"{s:g}"}
            | columns(scores[:, SINES.index(s)])
            for (e, t), scores in turned.items()
            for s in (0, 0.1, 0.3, 0.7, 1)
        ),
    )
    leads = {f"gaming, at ε = {e:g}": lead(AMOUNTS, s) for e, s in growing.items()}
    leads |= {f"sin θ, at ε = {e:g}, gaming {t:g}": lead(SINES, s) for (e, t), s in turned.items()}
    table(
        "Where the cutoff beats the SVM by more than the 95% interval of their difference.",
        ({"varying": name, "cutoff ahead": span} for name, span in leads.items()),
    )


def draw(growing, turned, out):
    figure, axes = panels(2, 4, sharey=True)
    plots = [(f"ε = {e:g}", "amount of gaming", AMOUNTS, s) for e, s in growing.items()]
    plots += [
        (f"ε = {e:g}, gaming {t:g}", "sin θ, error of the assumed direction", SINES, s)
        for (e, t), s in turned.items()
    ]
    for axis, (title, label, grid, scores) in zip(axes, plots, strict=True):
        for k, (name, line) in enumerate(zip(MODELS, ["o-", "s-", "^--"], strict=True)):
            band(axis, grid, scores[..., k], name, marker=line[0], ls=line[1:], markersize=3)
        axis.set(title=title, xlabel=label)
    for axis in axes[:4]:
        axis.set_xscale("log")
        axis.xaxis.set_major_formatter("{x:g}")
    for axis in axes[::4]:
        axis.set_ylabel("test accuracy after gaming")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    save(figure, out, "hardt")


def run(settings, out):
    splits = [Split(settings, number) for number in range(SPLITS)]
    growing = {
        epsilon: np.array([[split.scores(epsilon, t) for t in AMOUNTS] for split in splits])
        for epsilon in EPSILONS
    }
    turned = {
        game: np.array([[split.turned_scores(*game, s) for s in SINES] for split in splits])
        for game in TURNED_GAMES
    }
    print(f"The SVM when nobody games: {cell([s.svm.score(*s.test) for s in splits])}\n")
    report(growing, turned)
    draw(growing, turned, out)


if __name__ == "__main__":
    command(run, __doc__)
