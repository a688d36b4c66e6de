"""CatBoost at its default size, with its statistics of categories."""

import tomllib
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

import gameproof as gp
from benchmarks.harness import duration, peer, timed, times
from benchmarks.trees import Program, Split, cell_choices, held_out, share, splits
from gameproof.data.table import Table
from gameproof.models.model import Model

PROGRAMS = 5
CLAIMS = "all categories"


def nested(forest, node):
    """A tree as the program reads it. This model's one-hot columns hold the code 0, or −1."""
    if forest.feature[node] < 0:
        return forest.value[node]
    children = [nested(forest, child) for child in forest.children[node]]
    if np.isnan(threshold := forest.threshold[node]):
        threshold, children = -0.5, children[::-1]
    return Split(forest.feature[node], threshold, not forest.empty_side[node], *children)


class JointProgram(Program):
    """With one choice for all categories together, since a statistic may combine any of them."""

    def __init__(self, form, trees, row, rules, gain):
        names = list(row)
        text = [name for name in names if isinstance(row[name], str)]
        nodes = [node for tree in trees for node in splits(tree)]
        choices = []
        for position, name in enumerate(names):
            if name not in text:
                cuts = np.unique([n.threshold for n in nodes if n.feature == position])
                cells = cell_choices(row[name], rules.get(name, {}), cuts[abs(cuts) < 1e30], gain)
                choices += [(name, {name: value}, price) for value, price in cells]
        each = (cell_choices(row[name], rules.get(name, {}), np.zeros(0), gain) for name in text)
        for claims in product(*each):
            values, prices = zip(*claims, strict=True)
            if sum(prices) < gain:
                choices.append((CLAIMS, dict(zip(text, values, strict=True)), sum(prices)))
        self.encoded = form.matrix(pd.DataFrame([row | cells for _, cells, _ in choices]))
        self.owner = [CLAIMS if name in text else name for name in names]
        self.owner += [CLAIMS] * self.encoded.shape[1]
        self.build(trees, choices, gain)


def run(settings):
    """Best responses of held-out credit rows to 1,000 trees, against a HiGHS program for each row.

    Times are per rejected row, and gameproof's includes reading the model. The programs cover the
    first five such rows and hold only the branches that the row can reach. Their time leaves out
    building them, and stops at 5 s a row.
    """
    (train, labels), (X, _), threat = held_out(settings, "credit")
    rules = tomllib.loads(settings.file("credit.toml").read_text("utf-8"))["features"]
    empty = dict.fromkeys(X.select_dtypes(exclude="number"), "none")
    model = peer("catboost").CatBoostClassifier(
        cat_features=list(empty), allow_writing_files=False, thread_count=1, verbose=False
    )
    X, model = X.fillna(empty), model.fit(train.fillna(empty), labels)
    rejected = X[model.predict(X) != threat.favorable]
    seconds, response = timed(partial(gp.best_response, model, rejected, threat))
    form = Model(model, Table.of(X), threat).form.score
    trees = [nested(form.forest, root) for root in form.forest.roots]
    sample = rejected[: share(settings, PROGRAMS)].to_dict("records")
    solved = [JointProgram(form, trees, row, rules, threat.gain).solve() for row in sample]
    peer_seconds, prices = np.transpose(solved)
    same = np.isclose(response.price[: len(sample)], prices, rtol=1e-4, atol=1e-3)
    yield {
        "rejected rows": len(rejected),
        "proven": response.exact.mean(),
        "gameproof": duration(seconds / len(rejected)),
        "HiGHS": duration(peer_seconds.mean()),
        "faster by": times(peer_seconds.mean() * len(rejected) / seconds),
        "same price": f"{same.sum()} of {(~np.isnan(prices)).sum()} solved",
    }
