"""Generated tables that grow in one direction each, with prices and a plain model to match."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import gameproof as gp


@dataclass(frozen=True)
class Data:
    X: Any
    y: np.ndarray
    prices: dict
    gain: float = 1.0
    encoders: list = field(default_factory=list)

    def threat(self, cost=None):
        return gp.Threat(cost or gp.FeatureCost(self.prices), favorable=1, gain=self.gain)

    def head(self, rows):
        return replace(self, X=self.X[:rows], y=self.y[:rows])

    def plain(self):
        """scikit-learn's logistic regression, behind the encoders that the columns need."""
        if not self.encoders:
            return LogisticRegression()
        encode = make_column_transformer(*self.encoders, remainder=StandardScaler())
        return make_pipeline(encode, LogisticRegression())


def _labels(rng, scores):
    return (rng.random(len(scores)) < expit(2.5 * (scores - scores.mean()) / scores.std() + 1)) * 1


def numbers(rows, width=12):
    """Correlated columns, of which every other one can be raised."""
    rng = np.random.default_rng(1)
    X = rng.normal(size=(rows, width)) + 0.3 * rng.normal(size=(rows, 1))
    y = _labels(rng, X @ (rng.uniform(0.5, 1, width) / np.sqrt(1 + np.arange(width))))
    frame = pd.DataFrame(X).add_prefix("x")
    prices = {name: {"up": rng.uniform(0.5, 2), "max": 2.0} for name in frame.columns[::2]}
    return Data(frame, y, prices)


def wide(width):
    return numbers(2000, width)


def tall(rows):
    """Nine real columns, a count and two categories."""
    data = numbers(rows)
    X, prices = data.X, data.prices
    X["x2"], prices["x2"] = X["x2"].round(), {"up": 0.7, "max": 3, "integer": True}
    for name in "x3", "x4":
        X[name] = pd.cut(X[name], [-np.inf, -1, 0, 1, np.inf], labels=list("abcd"))
    prices["x4"] = {"switch": {"c": 0.4, "d": 0.8}}
    return replace(data, encoders=[(OneHotEncoder(), ["x3", "x4"])])


def integers(rows, width=12):
    """Counts with unrelated prices and a cap, which training ties in score per price."""
    data = numbers(rows, width)
    rng, X = np.random.default_rng(2), (3 * data.X).round()
    prices = {name: {"up": rng.uniform(0.2, 0.6), "max": 10, "integer": True} for name in X}
    return Data(X, data.y, prices, gain=2)


def categories(values, repeats=3):
    """A column with this many values, each in `repeats` rows, beside four real ones."""
    rng, data = np.random.default_rng(3), numbers(repeats * values, 4)
    codes = rng.permutation(repeats * values) % values
    y = _labels(rng, data.X.sum(axis=1).to_numpy() + rng.normal(size=values)[codes])
    X = data.X.assign(shop=pd.Categorical.from_codes(codes, [f"s{k}" for k in range(values)]))
    return Data(X, y, data.prices, encoders=[(OneHotEncoder(handle_unknown="ignore"), ["shop"])])


def switchable(values):
    """Any value can be claimed, at one price."""
    data = categories(values)
    return replace(data, prices=data.prices | {"shop": {"switch": 0.6}})


def tariffs(values, repeats=3):
    """Each value can be claimed, at a price of its own."""
    data = categories(values, repeats)
    tariff = np.random.default_rng(4).uniform(0.3, 3, values).tolist()
    switch = dict(zip(data.X["shop"].cat.categories, tariff, strict=True))
    return replace(data, prices=data.prices | {"shop": {"switch": switch}})


def _draws(rows):
    """Thirty words per row from as many as there are rows, a few of them common; and labels."""
    rng = np.random.default_rng(5)
    words = (rows ** rng.random((rows, 30))).astype(np.int32)
    return words, _labels(rng, rng.normal(size=rows)[words].sum(axis=1))


def square_sparse(rows):
    """A hundred columns can be raised."""
    words, y = _draws(rows)
    places = np.arange(rows, dtype=np.int32).repeat(30), words.ravel()
    X = sparse.csr_array((np.full(words.size, 0.2), places), (rows, rows))
    return Data(X, y, {column: {"up": 2.0, "max": 1.0} for column in range(1, 201, 2)})


def text(rows):
    words, y = _draws(rows)
    X = pd.DataFrame({"body": [" ".join(f"w{word}" for word in row) for row in words.tolist()]})
    bag = TfidfVectorizer(binary=True, use_idf=False)
    return Data(X, y, {"body": {"add_word": 1, "drop_word": 2}}, 3, [(bag, "body")])
