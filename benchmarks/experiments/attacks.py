"""Every learner against every attack, on the later mail of each Enron corpus."""

from copy import copy
from functools import partial

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer

import gameproof as gp
from benchmarks.experiments import corpora as mail
from benchmarks.experiments.corpora import grid
from benchmarks.experiments.figures import COLORS, cell, command, panels, save, table

ENDS = [2000, 3500, 5000]  # of the training, validation and test mail
RATE, RATES = 0.05, [0.01, 0.02, 0.05, 0.1]  # of rejected legitimate mail
STRENGTHS = {"shift": [0.05, 0.1, 0.2], "add": [5, 20, 50], "drop": [3, 10, 30]}
CURVES = {"shift": np.linspace(0, 0.3, 31), "add": np.arange(51), "drop": np.arange(31)}
AXES = {"shift": "length of the quadratic shift", "add": "words added", "drop": "words dropped"}
NONE, SHIFT, ADD, DROP = ("shift", 0), ("shift", 0.1), ("add", 20), ("drop", 10)
ALPHAS, STRATEGIC_ALPHAS = [1e-5, 1e-4, 1e-3, 1e-2], [1e-3, 1e-2, 1e-1]
PLAIN, HARDENED = "logistic regression", "strategic, 20 added"


def threat(kind, strength):
    if kind == "shift":
        return gp.Threat(gp.QuadraticCost(1), favorable=0, gain=strength**2, text=["text"])
    # People pay less than the gain, so the half makes the last word affordable.
    cost = gp.FeatureCost({"text": {f"{kind}_word": 1}})
    return gp.Threat(cost, favorable=0, gain=strength + 0.5)


class Corpus:
    """One corpus, split in order of arrival. A filter is a pair of weights and intercept."""

    def __init__(self, texts, y):
        parts = np.split(np.arange(ENDS[-1]), ENDS[:-1])
        self.frames = [pd.DataFrame({"text": texts[rows]}) for rows in parts]
        self.labels = [y[rows] for rows in parts]
        self.blank = gp.StrategicLogisticRegression(threat(*NONE))
        self.blank.fit(self.frames[0], self.labels[0])
        words = self.blank.vocabularies_["text"]
        vectorizer = TfidfVectorizer(binary=True, use_idf=False, vocabulary=words)
        self.bags = [vectorizer.fit_transform(texts[rows]) for rows in parts]

    def fitter(self, learner):
        return partial(learner, self.bags[0], self.labels[0])

    def fit_strategic(self, attack, alpha):
        model = gp.StrategicLogisticRegression(threat(*attack), alpha)
        return mail.weights(model.fit(self.frames[0], self.labels[0]))

    def model(self, w, b):
        """Any filter as a model that reads text, so that all meet the same attack."""
        model = copy(self.blank)
        model.coef_, model.intercept_ = w[None], np.array([b])
        return model

    def cut(self, w, rate):
        """The filter that rejects this share of the legitimate validation mail."""
        return w, -np.quantile(self.bags[1][self.labels[1] == 0] @ w, 1 - rate)

    def efforts(self, w, b, part, kind, most):
        """The least strength of attack that gets each spam through."""
        spam = self.labels[part] == 1
        if kind == "shift":
            return np.maximum(self.bags[part][spam] @ w + b, 0) / np.linalg.norm(w)
        return gp.best_response(self.model(w, b), self.frames[part][spam], threat(kind, most)).price

    def tuned(self, filters, attack):
        """The filter that lets the least validation spam through, at the common rate."""

        def through(candidate):
            return np.mean(self.efforts(*self.cut(candidate[0], RATE), 1, *attack) <= attack[1])

        return min(filters, key=through)

    def audit(self, w, b, attack):
        """On test mail: legitimate mail rejected, spam let through, and the floor."""
        found = gp.audit(self.model(w, b), self.frames[2], self.labels[2], threat(*attack))
        return (
            found.deserving_rejected["nobody"],
            1 - found.cheaters_stopped["cheaters"],
            found.floor,
        )


def learners(corpus):
    """Each learner's fit, the parameters to try, and the attack that it is tuned for."""
    fit = corpus.fitter
    yield PLAIN, fit(mail.logistic), grid(alpha=[1e-6, *ALPHAS]), NONE
    yield "logistic, tuned for shift", fit(mail.logistic), grid(alpha=[1e-6, *ALPHAS]), SHIFT
    yield "SVM", fit(mail.svm), grid(alpha=ALPHAS[1:]), NONE
    yield "invariant SVM", fit(mail.invariant_svm), grid(alpha=ALPHAS[2:], deleted=[10]), DROP
    for name, learner in mail.GAMES.items():
        candidates = grid(alpha=ALPHAS[1:], strength=[1, 0.1, 0.01])
        yield name, fit(partial(mail.game, learner, "cheaters")), candidates, SHIFT
    for name, attack in ("shift 0.1", SHIFT), ("20 added", ADD), ("10 dropped", DROP):
        strategic = partial(corpus.fit_strategic, attack)
        yield f"strategic, {name}", strategic, grid(alpha=STRATEGIC_ALPHAS), attack


def measure(corpus):
    """Each learner's results, and the audits of two of them against 20 added words."""
    results, audits = {}, {}
    for name, fit, candidates, attack in learners(corpus):
        filters = [fit(**parameters) for parameters in candidates]
        chosen = corpus.tuned(filters, attack)
        w, b = corpus.cut(chosen[0], RATE)
        results[name] = {kind: corpus.efforts(w, b, 2, kind, x[-1]) for kind, x in CURVES.items()}
        results[name]["rejected"] = np.mean(corpus.bags[2][corpus.labels[2] == 0] @ w + b > 0)
        if name in (PLAIN, HARDENED):  # here the plain model is tuned for the attack too
            chosen = corpus.tuned(filters, ADD)
            cuts = [corpus.cut(chosen[0], rate) for rate in RATES]
            audits[name] = [corpus.audit(*each, ADD) for each in cuts]
    return results, audits


def through(results, name, kind, strengths):
    """Percent of spam let through, by corpus and strength."""
    return 100 * np.array([(each[name][kind][:, None] <= strengths).mean(0) for each in results])


def report(names, results, audits):
    attacks = {"none": NONE} | {f"{k} {s}": (k, s) for k, each in STRENGTHS.items() for s in each}
    table(
        "Percent of test spam let through, with intervals over corpora.",
        (
            {
                "learner": name,
                "legitimate rejected": cell(
                    [100 * each[name]["rejected"] for each in results], ".1f"
                ),
            }
            | {
                title: cell(
                    through(results, name, kind, [strength])[:, 0], ".0f" if strength else ".1f"
                )
                for title, (kind, strength) in attacks.items()
            }
            for name in results[0]
        ),
    )
    # Corpus, rate, measure.
    plain, hardened = (np.array([each[name] for each in audits]) for name in (PLAIN, HARDENED))
    table(
        "Against 20 added words, plain / strategic, with intervals over corpora.",
        (
            {"rate set on validation mail": f"{rate:.0%}", **pair(plain[:, i], hardened[:, i])}
            for i, rate in enumerate(RATES)
        ),
    )
    common = RATES.index(RATE)
    table(
        f"The same by corpus, at {RATE:.0%}.",
        (
            {"corpus": name, **pair(plain[[i], common], hardened[[i], common])}
            for i, name in enumerate(names)
        ),
    )


def pair(plain, hardened):
    def both(column, unit, form):
        values = [unit * each[:, column] for each in (plain, hardened)]
        return " / ".join(cell(v, form) if len(v) > 1 else format(v[0], form) for v in values)

    return {
        "legitimate rejected, %": both(0, 100, ".1f"),
        "spam through, %": both(1, 100, ".0f"),
        "ratio": f"{hardened[:, 1].mean() / plain[:, 1].mean():.2f}",
        "halved on": f"{np.sum(hardened[:, 1] <= plain[:, 1] / 2)} of {len(plain)}",
        "floor": both(2, 1, ".2f"),
    }


def draw(results, out):
    figure, axes = panels(1, 3, sharey=True)
    figure.set_figheight(4.4)
    colors = [COLORS[i] for i in (6, 1, 7, 3, 0, 5, 2, 6, 1, 4)]
    styles = [":"] * 4 + ["--"] * 3 + ["-"] * 3
    for axis, (kind, x) in zip(axes, CURVES.items(), strict=True):
        for name, color, dashes in zip(results[0], colors, styles, strict=True):
            mean = through(results, name, kind, x).mean(axis=0)
            axis.plot(x, mean, label=name, color=color, ls=dashes, lw=1.8)
        axis.set(xlabel=AXES[kind], ylim=(0, 101))
    axes[0].set_ylabel("spam let through, %")
    figure.suptitle(
        f"Mean of six corpora; each filter rejects {RATE:.0%} of legitimate validation mail"
    )
    handles = axes[0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside lower center", ncols=5, frameon=False)
    save(figure, out, "attacks")


def run(settings, out):
    found = {name: measure(Corpus(texts, y)) for name, texts, y in mail.corpora(settings)}
    results, audits = zip(*found.values(), strict=True)
    report(list(found), results, audits)
    draw(results, out)


if __name__ == "__main__":
    command(run, __doc__)
