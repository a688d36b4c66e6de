"""Brückner's experiment: train on the earliest mail of each Enron corpus and test on later mail."""

from functools import partial

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import precision_recall_curve, roc_auc_score
from sklearn.preprocessing import normalize

from benchmarks.experiments.corpora import GAMES, corpora, game, grid, invariant_svm, logistic, svm
from benchmarks.experiments.figures import COLORS, cell, command, interval, panels, save, table

TRAINING, POOL, VALIDATION = 400, 1000, 500
REPEATS, PERIODS = 6, 5
UNSHIFTED, LATER = 0, 1  # the sets that are scored; the periods follow
F1, AUC = 0, 1
LOGISTIC_ALPHAS, HINGE_ALPHAS = [1e-6, 1e-5, 1e-4, 1e-3], [1e-4, 1e-3, 1e-2]
PLAIN, TUNED = "logistic regression", "logistic, tuned threshold"
BASELINES = [PLAIN, "SVM", "invariant SVM"]
LEARNERS = {
    PLAIN: (logistic, grid(alpha=LOGISTIC_ALPHAS)),
    "SVM": (svm, grid(alpha=HINGE_ALPHAS)),
    "invariant SVM": (invariant_svm, grid(alpha=HINGE_ALPHAS[1:], deleted=[1, 3, 10])),
    TUNED: (logistic, grid(alpha=LOGISTIC_ALPHAS)),
    **{
        f"{name}, {who}": (
            partial(game, learner, who),
            grid(alpha=HINGE_ALPHAS if "SVM" in name else LOGISTIC_ALPHAS, strength=[10, 1, 0.1]),
        )
        for who in ["everyone", "cheaters"]
        for name, learner in GAMES.items()
    },
}


def f1(y, scores):
    return 2 * np.sum(y[scores > 0]) / (np.sum(y) + np.sum(scores > 0))


def best_cut(y, scores):
    """Halfway between the two scores at which F1 is highest."""
    precision, recall, cuts = precision_recall_curve(y, scores)
    best = np.argmax((precision * recall / np.maximum(precision + recall, 1e-12))[:-1])
    return cuts[max(best - 1, 0) : best + 1].mean()


def tuned_scores(name, X, y, training, validation):
    """The scores of all mail, under the parameters with the best F1 on the validation mail."""
    fit, candidates = LEARNERS[name]
    fits = [fit(X[training], y[training], **parameters) for parameters in candidates]
    scores = [X @ w + b for w, b in fits]
    if name == TUNED:
        scores = [each - best_cut(y[validation], each[validation]) for each in scores]
    return max(scores, key=lambda each: f1(y[validation], each[validation]))


def repeat(bags, y, seed):
    """Each learner's F1 and AUC on each set of test mail."""
    training, unshifted = np.split(np.random.default_rng(seed).permutation(POOL), [TRAINING])
    validation, later = np.split(np.arange(POOL, len(y)), [VALIDATION])
    X = normalize(bags[:, bags[training].getnnz(axis=0) >= 2])
    sets = [unshifted, later, *np.array_split(later, PERIODS)]
    for name in LEARNERS:
        scores = tuned_scores(name, X, y, training, validation)
        yield [[metric(y[rows], scores[rows]) for metric in (f1, roc_auc_score)] for rows in sets]


def verdict(results, name, rivals, mail):
    """On how many corpora the paired interval of F1 is above all the rivals, or below any."""
    gaps = np.array([results[name] - results[rival] for rival in rivals])[..., mail, F1]
    mean, half = interval(np.moveaxis(gaps, 2, 0))
    return f"{(mean > half).all(axis=0).sum()} / {(mean < -half).any(axis=0).sum()}"


def report(names, results):
    means = {name: each.mean(axis=1) for name, each in results.items()}
    table(
        "Means over the corpora. Gains are over logistic regression, with intervals over corpora.",
        (
            {
                "learner": name,
                "F1 later": f"{each[:, LATER, F1].mean():.3f}",
                "gain": cell((each - means[PLAIN])[:, LATER, F1], "+.3f"),
                "AUC later": f"{each[:, LATER, AUC].mean():.4f}",
                "AUC gain": cell((each - means[PLAIN])[:, LATER, AUC], "+.4f"),
                "F1 unshifted": f"{each[:, UNSHIFTED, F1].mean():.3f}",
                "unshifted gain": cell((each - means[PLAIN])[:, UNSHIFTED, F1], "+.3f"),
                "AUC unshifted": f"{each[:, UNSHIFTED, AUC].mean():.4f}",
            }
            for name, each in means.items()
        ),
    )
    table(
        "F1 on later mail, with intervals over repeats.",
        (
            {"learner": name} | dict(zip(names, map(cell, each[..., LATER, F1]), strict=True))
            for name, each in results.items()
        ),
    )
    table(
        "Corpora on which F1 is ahead / behind, by paired 95% intervals over repeats.",
        (
            {
                "learner": name,
                "logistic regression": verdict(results, name, [PLAIN], LATER),
                "all three baselines / any": verdict(results, name, BASELINES, LATER),
                "tuned threshold": verdict(results, name, [TUNED], LATER),
                "logistic regression, unshifted": verdict(results, name, [PLAIN], UNSHIFTED),
            }
            for name in results
            if name not in BASELINES
        ),
    )


def draw(names, results, out):
    figure, axes = panels(3, 3)
    colors = dict(
        zip([*BASELINES, TUNED, *GAMES], [*COLORS[6:], *COLORS[3:5], *COLORS], strict=False)
    )
    for name, each in results.items():
        color = colors.get(name) or colors[name.split(",")[0]]
        style = {"color": color, "ls": "--" if "cheaters" in name else "-", "lw": 1.3}
        views = [*each[..., F1].mean(axis=1), *np.moveaxis(each.mean(axis=(0, 1)), 1, 0)]
        for axis, values in zip(axes, views, strict=False):
            axis.plot(0, values[UNSHIFTED], "x" if "cheaters" in name else ".", color=color)
            axis.plot(range(1, PERIODS + 1), values[LATER + 1 :], label=name, **style)
    titles = [f"{name}: F1" for name in [*names, "mean of the six"]] + ["mean of the six: ROC AUC"]
    for axis, title in zip(axes, titles, strict=False):
        axis.set(title=title, xlabel="fifth of the later mail")
        axis.set_xticks(range(PERIODS + 1), ["unshifted", *range(1, PERIODS + 1)])
    axes[-1].axis("off")
    axes[-1].legend(*axes[0].get_legend_handles_labels(), loc="center", frameon=False)
    save(figure, out, "drift")


def run(settings, out):
    found = {}
    for name, texts, y in corpora(settings):
        bags = CountVectorizer(binary=True, dtype=np.float64).fit_transform(texts)
        found[name] = [list(repeat(bags, y, seed)) for seed in range(REPEATS)]
    # For each learner: corpus, repeat, set of test mail, metric.
    results = dict(zip(LEARNERS, np.moveaxis([*found.values()], 2, 0), strict=True))
    report(list(found), results)
    draw(list(found), results, out)


if __name__ == "__main__":
    command(run, __doc__)
