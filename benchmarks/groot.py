"""The default choice of learner against GROOT's robust forest, under a box."""

import sys
import time

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import minmax_scale, scale

import gameproof as gp
from benchmarks.harness import duration, forget, peer, times
from benchmarks.trees import share
from gameproof.evaluation.choosing import candidates
from gameproof.evaluation.validation import choose
from gameproof.learners.splitting import folds
from gameproof.models.forest import Forest
from gameproof.models.model import Model
from gameproof.search.per_row import best_scores
from gameproof.threat.datasets import dataset_of

# The label, its favorable value, how the columns are scaled, and half the width of the box.
TABLES = {
    "diabetes": ("Outcome", 0, minmax_scale, 0.05),
    "wine": ("quality", 1, minmax_scale, 0.05),
    "apontador": ("label", "notspam", scale, 0.2),
}
DEPTHS = 4, 6, 8
CUTOFFS = np.linspace(-0.25, 0.25, 11)  # on the mean vote for acceptance, which runs from -1 to 1


def load(settings, name):
    """The scaled rows, labels that are 1 for a cheater as GROOT wants them, and the threat."""
    label, favorable, rescale, radius = TABLES[name]
    frame = pd.read_csv(settings.file(f"{name}.csv"))
    frame = frame.sample(min(len(frame), settings.rows(len(frame))), random_state=0)
    y = (frame.pop(label) != favorable).to_numpy(int)
    threat = gp.Threat(gp.NormCost(np.inf), favorable=0, gain=radius, stakes="equal")
    return rescale(frame), y, threat


def split(X, y, seed):
    """Four fifths of the rows with their labels, and the rest with theirs."""
    X, unseen, y, labels = train_test_split(X, y, test_size=0.2, random_state=seed, stratify=y)
    return (X, y), (unseen, labels)


def cpu_timed(call, *arguments):
    """CPU seconds, which favor neither side's use of threads, and the result."""
    forget()
    start = time.process_time()
    result = call(*arguments)
    return time.process_time() - start, result


def grow(X, y, threat, depth, trees=100):
    """GROOT's forest."""
    sys.modules.setdefault("numpy.lib.function_base", np)  # it imports from NumPy 1's module
    return (
        peer("groot.model")
        .GrootRandomForestClassifier(
            trees,
            max_depth=depth,
            attack_model=[threat.gain] * X.shape[1],
            one_adversarial_class=True,
            random_state=0,
        )
        .fit(X, y)
    )


def convert(forest, X, y, threat):
    """The forest as a model that gameproof can audit, which takes any trees through its state."""
    parts = []
    for tree in (member.compiled_root_ for member in forest.estimators_):
        children = np.column_stack([tree.left_ids, tree.right_ids]).clip(0)
        votes = tree.values.astype(float) / len(forest.estimators_)
        parts.append(
            Forest.tree(children, tree.features, tree.thresholds, np.zeros(len(votes)), votes, {})
        )
    model = gp.StrategicBoostingClassifier(threat, n_estimators=1).fit(X[:50], y[:50])
    state, joined = model.get_state(), Forest.joined(parts)
    state["fitted"] |= {name: getattr(joined, name).tolist() for name in Forest._fields[:6]}
    model.set_state(state)
    assert np.allclose(model.predict_proba(X)[:, 1], expit(2 * forest.predict_proba(X)[:, 1] - 1))
    return model


def floors_by_cutoff(model, data, threat):
    """The floor on a Dataset at each of the CUTOFFS."""
    table = data.table
    found = best_scores(
        Model(model, table, threat), table, threat, CUTOFFS, players=~data.deserving
    )
    return [np.mean((found.best.high >= cutoff) == data.deserving) for cutoff in CUTOFFS]


def tuned_groot(X, y, threat):
    """The forest of the best depth at its best cutoff, and the seconds of its last fit and of all.

    It is validated on the folds on which gameproof chooses its learner.
    """
    floors, seconds = np.zeros((len(DEPTHS), len(CUTOFFS))), 0.0
    for fold in folds(dataset_of(X, y, threat, None), threat, 3, enough=600):
        train, unseen = fold()
        rows = train.table.data, train.labels, threat
        for place, depth in enumerate(DEPTHS):
            took, forest = cpu_timed(grow, *rows, depth)
            floors[place] += floors_by_cutoff(convert(forest, *rows), unseen, threat)
            seconds += took
    depth, cutoff = np.unravel_index(floors.argmax(), floors.shape)
    last, forest = cpu_timed(grow, X, y, threat, DEPTHS[depth])
    return convert(forest, X, y, threat).shifted(CUTOFFS[cutoff]), last, seconds + last


def one_split(train, test, threat):
    """Each side's floor on the `test` rows and its seconds of training, by name."""
    forest, last, tuning = tuned_groot(*train, threat)
    seconds, boosted = cpu_timed(gp.StrategicBoostingClassifier(threat).fit, *train)
    chosen, _ = choose(candidates(None, threat), dataset_of(*train, threat, None), threat)
    theirs, trees, default = (
        gp.audit(model, *test, threat) for model in (forest, boosted, chosen.fit(*train))
    )
    return {
        "GROOT": theirs.floor,
        "default": default.floor,
        "boosting": trees.floor,
        "unproven": theirs.unproven + default.unproven + trees.unproven,
        "seconds": seconds,
        "last": last,
        "tuning": tuning,
    }


def run(settings):
    """Mean floors over five splits, as plain accuracy on a held-out fifth when cheaters game.

    GROOT's 100 trees get the depth and the cutoff with the best floor on the folds that choose our
    learner. The same exact search proves both sides. Times are CPU time: ours is a whole `fit`,
    with its own validation, and GROOT's are its last fit and all its fits, without their audits.
    """
    for name in TABLES:
        X, y, threat = load(settings, name)
        grow(X[:100], y[:100], threat, 2, trees=2)  # both sides compile
        gp.StrategicBoostingClassifier(threat).fit(X[:100], y[:100])
        splits = [one_split(*split(X, y, seed), threat) for seed in range(share(settings, 5))]
        mean = pd.DataFrame(splits).mean()
        yield {
            "data": name,
            **mean[["GROOT", "default", "boosting"]],
            "unproven": sum(each["unproven"] for each in splits),
            "boosting's fit": duration(mean["seconds"]),
            "/ GROOT's last fit": times(mean["seconds"] / mean["last"]),
            "/ all its fits": times(mean["seconds"] / mean["tuning"]),
        }
