"""What fees and bounds that differ by row add to the time of an audit and of a fit."""

from functools import partial

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression

import gameproof as gp
from benchmarks.harness import allocated, duration, once, timed, times

COLUMNS, PRICED, TRAINING_ROWS = 20, 10, 20_000


def people(rows):
    """Positive amounts, and labels that rise with each of them."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.gamma(4, 0.5, (rows, COLUMNS)), columns=[f"x{j}" for j in range(COLUMNS)])
    merit = (X - 2) @ rng.uniform(0.3, 1, COLUMNS) + rng.logistic(size=rows)
    return X, (merit > 0).to_numpy(int)


def threats():
    rng = np.random.default_rng(1)
    ups, fees = rng.uniform(0.7, 1.5, PRICED), rng.uniform(0.1, 0.5, PRICED)
    plain = {f"x{j}": {"up": up} for j, up in enumerate(ups)}
    with_fees = {name: {**plain[name], "fee": fee} for name, fee in zip(plain, fees, strict=True)}
    bounded = {name: {**price, "max": f"1.5 * {name}"} for name, price in with_fees.items()}
    prices = {"neither": plain, "fees": with_fees, "fees and bounds": bounded}
    return {k: gp.Threat(gp.FeatureCost(each), favorable=1, gain=2) for k, each in prices.items()}


def fit(X, y, threat):
    return gp.StrategicLogisticRegression(threat).fit(X, y)


def run(settings):
    """Generated rows of 20 columns. Ten have a price, then a fee too, then `max = "1.5 * x"` too.

    The trees are LightGBM's, 30 of 15 leaves. Memory is the most that the last call holds at once,
    as a multiple of the data.
    """
    rows = settings.rows(1_000_000)
    X, y = people(max(rows, TRAINING_ROWS))
    training = X[:TRAINING_ROWS], y[:TRAINING_ROWS]
    trees = LGBMClassifier(n_estimators=30, num_leaves=15, verbose=-1)
    tasks = {
        "audit, linear model": (rows, partial(gp.audit, LogisticRegression().fit(*training))),
        "audit, trees": (rows, partial(gp.audit, trees.fit(*training))),
        "logistic fit": (settings.rows(100_000), fit),
    }
    for name, (size, task) in tasks.items():
        seconds = {}
        for keys, threat in threats().items():
            task(X[:1000], y[:1000], threat)  # compiles
            call = partial(task, X[:size], y[:size], threat)
            # A first call also looks for followers, which only the trees' time dwarfs.
            seconds[keys] = (once if "trees" in name else timed)(call)[0]
        plain = seconds.pop("neither")
        yield {
            "task": name,
            "rows": f"{size:,}",
            "neither": duration(plain),
            **{keys: times(each / plain) for keys, each in seconds.items()},
            "memory": times(allocated(call) / X[:size].memory_usage().sum()),
        }
