"""Fitting for cheaters under per-column prices, against scikit-learn's plain fit."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import gameproof as gp
from benchmarks.harness import duration, peak_memory, timed, times

WIDTH, PRICED = 20, 14


def cases(rows):
    """Names, tables, labels, prices and plain models. Columns are correlated, as real ones are."""
    rng = np.random.default_rng(0)
    y = (rng.random(rows) < 0.7).astype(int)
    X = rng.normal(size=(rows, WIDTH)) + 0.5 * rng.normal(size=(rows, 1))
    X += np.outer(y - 0.5, np.linspace(1.2, 0.2, WIDTH))  # the cheap columns predict best
    prices = {j: {"up": rate} for j, rate in enumerate(np.geomspace(0.5, 4, PRICED))}
    yield "no bounds", X, y, prices, LogisticRegression()

    prices = {j: {**rule, "max": 1.0} for j, rule in prices.items()}
    yield "bounds that bind", X, y, prices, LogisticRegression()

    table = pd.DataFrame(X).add_prefix("x")
    prices = {f"x{j}": rule for j, rule in prices.items()}
    for name in "x2", "x7":
        table[name] = table[name].round()
        prices[name] = {"up": prices[name]["up"], "max": 3, "integer": True}
    for name in "x4", "x9":
        table[name] = pd.cut(table[name], [-np.inf, -1, 0, 1, np.inf], labels=list("abcd"))
        prices[name] = {"switch": {"c": 0.6, "d": 1.4}}
    encode = make_column_transformer(
        (OneHotEncoder(), make_column_selector(dtype_include="category")),
        remainder=StandardScaler(),
    )
    plain = make_pipeline(encode, LogisticRegression())
    yield "bounds, 2 integers, 2 categories", table, y, prices, plain


def run(settings):
    """Fitting for cheaters on generated rows of 20 columns, 14 of them priced.

    The peer is scikit-learn's default `LogisticRegression`, behind an encoder and a scaler where
    there are categories. Peak memory includes the data.
    """
    for name, X, y, prices, plain in cases(settings.rows(1_000_000)):
        threat = gp.Threat(gp.FeatureCost(prices), favorable=1, gain=2)
        fit = partial(gp.StrategicLogisticRegression(threat).fit, X, y)
        ours, theirs = timed(fit)[0], timed(partial(plain.fit, X, y))[0]
        yield {
            "prices": name,
            "rows": f"{len(X):,}",
            "gameproof": duration(ours),
            "scikit-learn": duration(theirs),
            "time / peer": times(ours / theirs),
            "peak memory / data": peak_memory(fit, X),
        }
