"""Fitted models with rows to decide on, for the tests of every format. Each is fitted once."""

import warnings
from copy import copy
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest

import gameproof as gp
from gameproof._util.errors import DataWarning

# Text that means something to SQL or to a graph, and texts that are almost the same.
ODD = ["it's", 'a "b"', "back\\", "100%", "a\nb", "'; DROP TABLE data; --", "größe 名", "x", "x "]

_FOR_COST = {
    "logistic": gp.StrategicLogisticRegression,
    "boosting": lambda threat: gp.StrategicBoostingClassifier(threat, n_estimators=5, num_leaves=8),
    "nash-logistic": gp.NashLogisticRegression,
    "nash-svm": gp.NashSVM,
    "stackelberg": gp.StackelbergClassifier,
    "cutoff": gp.CutoffClassifier,
    "cutoffs": gp.CutoffClassifier,
}
KINDS = [*_FOR_COST, "logistic policy", "boosting policy"]
each_public_case = pytest.mark.parametrize(
    ("name", "kind"),
    [("credit", kind) for kind in KINDS]
    # The games' models are sums like the logistic one, and a cutoff is one of several.
    + [
        ("apontador", kind)
        for kind in KINDS
        if kind.startswith(("logistic", "boosting", "cutoffs"))
    ],
)


@cache
def public_case(folder, name, kind):
    """A model of a public data set, and all its rows followed by the best responses of some."""
    threat = gp.Threat.from_toml(folder / f"{name}.toml")
    X = pd.read_csv(folder / f"{name}.csv")
    y = X.pop(threat.label)
    if name == "apontador":  # the search for columns that follow takes seconds on all 60
        X = X.iloc[:, 2::6]
        prices = {column: price for column, price in threat.cost.prices.items() if column in X}
        threat.set_params(cost=gp.FeatureCost(prices))
    if not kind.startswith(("logistic", "boosting")):
        X = X.select_dtypes("number").fillna(0)
        X = X[[column for column in X if column in threat.cost.named_columns()][:6]]
        # Each column in its own spread, toward the favorable class.
        way = X[y == threat.favorable].mean() - X[y != threat.favorable].mean()
        way = (np.sign(way) / X.std()).to_dict()
        pieces = [gp.LinearCost(way), gp.LinearCost(way | {X.columns[0]: 0.0})]
        costs = {"cutoff": pieces[0], "cutoffs": gp.MinCost(pieces)}
        cost = costs.get(kind, gp.QuadraticCost(1 / X.var().median()))
        threat = gp.Threat(cost, favorable=threat.favorable, gain=0.5)
    train = X.sample(300, random_state=0)
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        model = fitted(kind, threat, train, y[train.index])
        # Few need to game a policy, whose checks let many in, so its first model is gamed too.
        targets = [model, model.routes_.first] if kind.endswith("policy") else [model]
        sample = X.sample(120, random_state=1)
        responses = [gp.best_response(each, sample, threat) for each in targets]
    assert responses[-1].moved.any()
    return model, pd.concat([X, *(each.X[each.moved] for each in responses)], ignore_index=True)


@cache
def odd_case(kind, names=tuple(ODD), categories=(*ODD, "X", "", "None", "nan")):
    """A model with such names and categories, a group, empty codes and categories of numbers.

    Its rows also hold categories that it does not know.
    """
    random, size = np.random.default_rng(0), 400
    X = pd.DataFrame(random.normal(size=(size, len(names))), columns=list(names))
    kinds, home = random.integers(len(categories) + 1, size=size), random.integers(3, size=size)
    grade, flag = random.integers(4, size=size), random.random(size) < 0.5
    signal = X.sum(axis=1) / 2 + 2 * np.sin(kinds) + home + grade % 2 + flag - 2
    y = signal + random.normal(size=size) > 0
    X = X.mask(random.random(X.shape) < 0.05).assign(
        kind=pd.Series(np.array([*categories, None], object)[kinds], dtype=object),
        grade=pd.Categorical.from_codes(grade - 1, [0.0, 0.1, 7.0]),
        flag=flag,
        owns=(home == 1).astype(int),
        rents=(home == 2).astype(int),
    )
    X.loc[::9, names[0]] = -7.0
    prices = {
        names[0]: {"up": 1.0, "empty": [-7], "missing": "stays"},
        names[1]: {"up": 2.0, "missing": "stays"},
        "kind": {"switch": {categories[0]: 0.5}},
        "home": {"switch": {"rents": 0.7}},
    }
    threat = gp.Threat(
        gp.FeatureCost(prices), favorable=False, gain=1, dummies={"home": ["owns", "rents"]}
    )
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        model = fitted(kind, threat, X, ~y)
    unknown = [X[:50].assign(kind="unknown"), X[:50].assign(grade=3.0)]
    return model, pd.concat([X.astype({"grade": float}), *unknown], ignore_index=True)


def fitted(kind, threat, X, y):
    """A policy has two checks, and a veto that rejects a fifth of the rows."""
    learner = _FOR_COST[kind.removesuffix(" policy")](threat)
    if not kind.endswith("policy"):
        return learner.fit(X, y)
    priced = threat.cost.named_columns()
    checks = [gp.Check("some", priced[: len(priced) // 2]), gp.Check("it's all", priced)]
    policy = gp.Policy(threat, learner, checks=checks).fit(X, y)
    # Training keeps a veto or a check only where it pays, and every route is to be taken here.
    plain = _FOR_COST[kind.removesuffix(" policy")](copy(threat).set_params(share=0.0)).fit(X, y)

    def rejecting(model, share):
        scores = np.unique(model.acceptance_score(X))
        return model.shifted(scores[int(share * len(scores)) :][:2].mean())

    routes = policy.routes_
    policy.routes_ = routes._replace(
        first=rejecting(routes.first, 0.6),
        checks=tuple(
            (check, rejecting(model, share))
            for (check, model), share in zip(routes.checks, (0.4, 0.1), strict=True)
        ),
        veto=rejecting(plain, 0.2),
    )
    return policy


def once_for_each(function):
    """A cache by the identity of the arguments, which no test changes after it has used them."""
    known = {}

    def cached(*arguments):
        if (key := tuple(map(id, arguments))) not in known:
            known[key] = function(*arguments), arguments  # kept, so that no id is used again
        return known[key][0]

    return cached


@once_for_each
def _own_answers(model, rows, checked):
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        if isinstance(model, gp.Policy):
            return model.decide(rows, checked)[["score", "decision", "check"]]
        return pd.DataFrame(
            {"score": model.acceptance_score(rows), "decision": model.predict(rows)}
        )


@once_for_each
def exported_bytes(model, name, dialect, checked):
    with TemporaryDirectory() as folder:
        gp.export(model, path := Path(folder, name), dialect, checked=checked)
        return path.read_bytes()


def assert_decides_alike(answers, model, rows, checked=None):
    """`answers` is the frame that an export gave for the rows."""
    wanted = _own_answers(model, rows, checked)
    for name in wanted.columns.drop("score"):
        ours, theirs = (each[name].to_numpy(object, na_value=None) for each in (answers, wanted))
        assert ours.tolist() == theirs.tolist()
    np.testing.assert_allclose(answers["score"], wanted["score"], rtol=1e-11, atol=1e-11)
