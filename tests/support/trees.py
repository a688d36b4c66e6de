"""Small tree models, people and prices, and the cheapest way in by enumeration.

The training values are whole numbers, so a split falls on a multiple of one half whichever library
made it. Trying every such point, and one just beside it, visits every region that a row can reach.
"""

from itertools import product

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import gameproof as gp
from tests.support.oracles import cell_options, cell_price, row_price, written_out

GAIN, STEP = 2.437, 1e-5
HALVES = np.arange(-1, 10) / 2
NUMBERS = ["net income", "debt", "years", "age"]
JOBS = ["clerk", "farmer", "nurse", "pilot", "smith"]
PRICES = {
    "net income": {"up": 1.13, "down": 0.87, "max": 3.5},
    "debt": {"up": 1.41, "down": 0.93, "min": 0.5},
    "years": {"up": 1.27, "integer": True},
}
MODELS = {
    "tree": DecisionTreeClassifier(max_depth=6),
    "forest": RandomForestClassifier(6, max_depth=5),
    "extra": ExtraTreesClassifier(3, max_depth=5),
    "adaboost": AdaBoostClassifier(DecisionTreeClassifier(max_depth=2), n_estimators=8),
    "bagging": BaggingClassifier(DecisionTreeClassifier(max_depth=5), 5, max_features=0.8),
    "gradient": GradientBoostingClassifier(n_estimators=8, learning_rate=0.4),
    "hist": HistGradientBoostingClassifier(max_iter=8, max_leaf_nodes=8, learning_rate=0.4),
    "lightgbm": LGBMClassifier(
        n_estimators=8,
        num_leaves=8,
        learning_rate=0.4,
        min_data_per_group=5,
        n_jobs=1,
        verbose=-1,
    ),
    "xgboost": XGBClassifier(n_estimators=8, max_depth=3, enable_categorical=True, n_jobs=1),
}
BOOSTED = ["hist", "lightgbm", "xgboost"]
LIBRARIES = ["forest", *BOOSTED]


def make(name, seed=0, **options):
    return clone(MODELS[name]).set_params(random_state=seed, **options)


def people(seed, rows=400, jobs=False, empty=False):
    """Rows of whole numbers, and labels from a random rule that is not monotone."""
    rng = np.random.default_rng(seed)
    codes = rng.integers(5, size=(rows, 5))
    X = pd.DataFrame(codes[:, :4].astype(float), columns=NUMBERS)
    merit = codes[:, :3] @ [0.6, -0.6, 0.3] + rng.normal(scale=0.5, size=rows)
    merit += rng.normal(scale=0.7, size=(5, 5))[codes[:, 0], codes[:, 3]]
    if jobs:
        X["job"] = pd.Categorical.from_codes(codes[:, 4], JOBS)
        merit += rng.permutation(5)[codes[:, 4]] / 2
    for column in X if empty else []:
        hidden = rng.random(rows) < 0.15
        X.loc[hidden, column] = np.nan
        merit += hidden * rng.normal()
    return X, (merit > np.median(merit)).astype(int)


def applicants(X, seed, rows=30):
    """Some of the rows, with many cells exactly on a possible split."""
    X = X[:rows].copy()
    X[NUMBERS] += np.random.default_rng(seed).choice([0, 0.5, 0.5, 0.3], size=(rows, 4))
    return X


def random_prices(seed, jobs=False, empty=False):
    """Bounds fall on possible splits, where `<` and `<=` differ. Nobody can change their age."""
    rng = np.random.default_rng(seed)
    prices = {}
    for column in NUMBERS[:3]:
        rule = {"integer": column == "years"}
        for key, bound, ends in [("up", "max", [2.5, 3, 3.5]), ("down", "min", [0.5, 1, 1.5])]:
            if rng.random() < 0.7 or (key == "down" and "up" not in rule):
                rule[key] = rng.uniform(0.7, 2.5)
                if rng.random() < 0.5:
                    rule[bound] = float(rng.choice(ends))
        if empty:
            rule["missing"] = 2 if rng.random() < 0.5 else "stays"
            if rng.random() < 0.6:
                rule["blank"] = rng.uniform(0.3, 2)
        prices[column] = rule
    if jobs:
        prices["job"] = {"switch": {job: rng.uniform(0.3, 2) for job in JOBS[seed % 2 :: 2]}}
        if empty:
            prices["job"]["blank"] = rng.uniform(0.3, 2)
    return prices


def random_claims(seed, names=JOBS):
    """In turn an order, links, and both. Some prices are zero."""
    rng, rule = np.random.default_rng(seed), {}

    def price():
        return rng.uniform(0.2, 1.5) * (rng.random() < 0.9)

    def some(count):
        return [names[code] for code in rng.permutation(len(names))[:count]]

    if seed % 3 != 1:
        order = some(len(names))
        rule = {"order": order, "up": price(), "missing": order[2] if seed % 4 else "stays"}
        optional = {"down": price(), "min": order[1], "max": order[-2]}
        rule |= {key: value for key, value in optional.items() if rng.random() < 0.5}
    if seed % 3:
        rule["switch_from"] = {a: {b: price() for b in some(2)} for a in some(len(names) // 2 + 1)}
    optional = {"switch": {name: 2 * price() for name in some(2)}, "blank": price(), "fee": 0.31}
    return rule | {key: value for key, value in optional.items() if rng.random() < 0.5}


def threat_of(prices, favorable=1, gain=GAIN):
    return gp.Threat(gp.FeatureCost(prices), favorable=favorable, gain=gain)


def cell_choices(old, rule, cuts):
    """The affordable (value, price) pairs of one cell."""
    values = list(rule.get("switch", []))
    if "order" in rule or "switch_from" in rule:
        values = [o.start for o in cell_options(None, old, rule, GAIN) if not pd.isna(o.start)]
    elif "up" in rule or "down" in rule:
        values = np.r_[cuts, cuts - STEP, cuts + STEP].tolist()
    pairs = [(new, cell_price(old, new, rule)) for new in [old, np.nan, *values]]
    return [pair for pair in pairs if pair[1] < GAIN]


def affordable_tries(X, prices, cuts):
    """Every affordable combination of cells, with its row and its price."""
    tries = []
    for i, row in enumerate(X.to_dict("records")):
        own = written_out(prices, row)
        cells = [cell_choices(row[c], own.get(c, {}), cuts.get(c, HALVES)) for c in X]
        for combination in product(*cells):
            values, paid = zip(*combination, strict=True)
            if sum(paid) < GAIN:
                tries.append((i, sum(paid), *values))
    return pd.DataFrame(tries, columns=["row", "price", *X])


def enumerated_scores(scores, X, prices):
    """Each row's best affordable score."""
    tries = affordable_tries(X, prices, {})
    return pd.Series(scores(tries[list(X)].astype(X.dtypes))).groupby(tries["row"]).max().to_numpy()


def enumerated_prices(accepts, X, prices, cuts):
    """Each row's cheapest accepted combination of cells, found by trying them all."""
    tries = affordable_tries(X, prices, cuts)
    accepted = accepts(tries[list(X)].astype(X.dtypes))
    return tries["price"].where(accepted, np.inf).groupby(tries["row"]).min().to_numpy()


def assert_cheapest(model, X, prices, favorable=1, threshold=None, cuts=None, atol=1e-4):
    def accepts(rows):
        if threshold is None:
            return model.predict(rows) == favorable
        return (model.predict_proba(rows)[:, 1] >= threshold) == (favorable == model.classes_[1])

    response = gp.best_response(model, X, threat_of(prices, favorable), threshold=threshold)
    assert_valid(response, accepts, X, prices)
    expected = enumerated_prices(accepts, X, prices, cuts or random_cuts(model))
    assert_allclose(response.price, expected, atol=atol)
    assert response.exact.all()
    assert response.moved.any()


def random_cuts(model):
    """Extra trees split anywhere, so their splits have to be looked up."""
    if not isinstance(model, ExtraTreesClassifier):
        return {}
    trees = [member.tree_ for member in model.estimators_]
    return {
        column: np.concatenate([HALVES, *(tree.threshold[tree.feature == j] for tree in trees)])
        for j, column in enumerate(NUMBERS)
    }


def assert_valid(response, accepts, X, prices):
    """Those who moved had to, got in, kept the rules and paid what is reported."""
    pairs = zip(X.to_dict("records"), response.X.to_dict("records"), strict=True)
    paid = np.array([row_price(old, new, prices) for old, new in pairs])
    before, moved = accepts(X), response.moved
    assert not (before & moved).any()
    assert_array_equal(accepts(response.X), before | moved)
    assert (paid < GAIN).all()
    assert_allclose(paid, np.where(moved, response.price, 0), atol=1e-5)
