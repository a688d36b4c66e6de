"""Plain retraining against hardening, round by round."""

import pandas as pd

import gameproof as gp
from benchmarks.trees import load


def run(settings):
    """Twelve rounds on credit with the logistic learner, as the mean of five splits.

    The last column is the accuracy in round 12 when people see only 200 decisions a round.
    """
    X, y, threat = load(settings, "credit")

    def mean(figure, sees):
        frames = (
            gp.simulate(X, y, threat, learner="logistic", sees=sees, random_state=seed)
            for seed in range(5)
        )
        return pd.concat(frames).groupby(["strategy", "round"], sort=False)[figure].mean()

    floors, in_the_dark = mean("floor", None), mean("accuracy", 200)
    for strategy in floors.index.unique("strategy"):
        yield {
            "strategy": strategy,
            **{f"floor, round {count}": floors[strategy, count] for count in (1, 3, 12)},
            "accuracy, sees=200": in_the_dark[strategy, 12],
        }
