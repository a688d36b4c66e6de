"""Random mixes of all the keys of a threat, against enumeration over whole numbers."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder

import gameproof as gp
from tests.support.oracles import cell_price, written_out
from tests.support.trees import GAIN, JOBS, make, random_claims

CODES, HOMES = [-7, -9], ["home_own", "home_rent", "home_kin"]
# Each as gameproof's formula and as a function of the claimed rows, in which a code is empty.
CONSTRAINTS = {
    "not (savings == savings) or savings <= income + 1": lambda X: (
        X.savings.isin(CODES) | (X.savings <= X.income + 1)
    ),
    "not home_own or income >= 2": lambda X: (X.home_own == 0) | (X.income >= 2),
    "job != 'pilot' or debt <= age + 1": lambda X: (X.job != "pilot") | (X.debt <= X.age + 1),
}
SEEDS = range(2)


def applications(seed, rows=900):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.integers(6, size=(rows, 4)), columns=["income", "debt", "savings", "age"])
    X["savings"] = X.savings.mask(rng.random(rows) < 0.25, pd.Series(rng.choice(CODES, rows)))
    X["job"] = rng.choice(JOBS, rows)
    home = rng.integers(3 + seed % 2, size=rows)  # the fourth has no dummy
    X[HOMES] = (home[:, None] == range(3)).astype(int)
    merit = 0.6 * (X.income - X.debt) + 0.4 * X.savings.clip(0) + (X.savings == -7) + (home == 0)
    merit += X.job.map(dict(zip(JOBS, rng.normal(size=5), strict=True))) + rng.normal(size=rows)
    return X, (merit > merit.quantile(0.6)).to_numpy(int)


def random_threat(seed):
    rng = np.random.default_rng(seed)

    def some(**keys):
        return {key: value for key, value in keys.items() if rng.random() < 0.6}

    def price():
        return round(rng.uniform(0.4, 1.3), 3)

    whole, by_age = {"integer": True}, f"where(age > 2, {price()}, {price()})"
    prices = {
        "income": {"up": price(), "max": 7, **whole, **some(up=by_age, max="1.5 * income + 1")},
        "debt": {"down": price(), "min": 0, **whole, **some(fee="0.1 * age", min="debt // 2")},
        "savings": {"up": price(), "max": 6, "empty": CODES, "missing": "stays", **whole},
        "job": random_claims(seed),
        "home": {"switch": {"home_own": price()}, **some(blank=price(), fee=0.13)},
    }
    prices["savings"] |= some(missing=1, blank=price(), fee=0.21)
    prices["job"].pop("blank", None)
    prices["home"] |= some(switch_from={"home_kin": {"home_rent": 0.17}})
    constraints = [text for text in CONSTRAINTS if rng.random() < 0.6]
    options = {"dummies": {"home": HOMES}, "constraints": constraints}
    return gp.Threat(gp.FeatureCost(prices), favorable=1, gain=GAIN, **options)


def claims(X, threat):
    """Every allowed and affordable row, with its `owner` and `price`."""
    values = {"income": range(10), "debt": range(6), "savings": [*range(7), *CODES], "job": JOBS}
    values["home"], lines = [*HOMES, np.nan], []
    for owner, row in enumerate(X.to_dict("records")):
        row["home"] = next((name for name in HOMES if row[name]), np.nan)
        prices = written_out(threat.cost.prices, row)
        cells = [[(new, cell_price(row[c], new, prices[c])) for new in values[c]] for c in values]
        for choice in product(*([pair for pair in own if pair[1] < GAIN] for own in cells)):
            new, paid = zip(*choice, strict=True)
            lines.append((owner, row["age"], sum(paid), *new))
    tried = pd.DataFrame(lines, columns=["owner", "age", "price", *values])
    tried[HOMES] = (tried.home.to_numpy()[:, None] == np.array(HOMES, object)).astype(int)
    is_allowed = tried.price < GAIN
    for holds in map(CONSTRAINTS.get, threat.constraints):
        is_allowed &= holds(tried) | ~holds(X).to_numpy()[tried.owner]
    return tried[is_allowed].reset_index(drop=True)


def encoded(classifier, numbers="passthrough"):
    parts = (numbers, ["income", "debt", "savings"]), (OneHotEncoder(sparse_output=False), ["job"])
    return make_pipeline(make_column_transformer(*parts, remainder="passthrough"), classifier)


MODELS = {
    "linear": lambda threat: encoded(LogisticRegression()),
    "scorecard": lambda threat: encoded(
        LogisticRegression(), KBinsDiscretizer(9, strategy="uniform")
    ),
    "trees": lambda threat: encoded(make("lightgbm", n_estimators=15)),
    "hardened": lambda threat: gp.StrategicBoostingClassifier(threat, n_estimators=5),
}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", MODELS)
def test_prices_equal_enumeration(name, seed):
    seed = len(MODELS) * seed + list(MODELS).index(name)
    (X, y), threat = applications(seed), random_threat(seed)
    model, X = MODELS[name](threat).fit(X, y), X[:30]
    tried = claims(X, threat)
    is_in = model.predict(tried[list(X)]) == 1
    response = gp.best_response(model, X, threat)
    assert_allclose(response.price, tried.price.where(is_in, np.inf).groupby(tried.owner).min())
    assert response.exact.all()
    ways_in = response.X.assign(owner=range(len(X))).astype(tried[[*X, "owner"]].dtypes)
    assert len(ways_in[response.moved].merge(tried[is_in])) == response.moved.sum() > 0


@pytest.mark.parametrize("seed", SEEDS)
def test_no_cheater_beats_a_policy(seed):
    (X, y), threat = applications(seed), random_threat(seed)
    verified = [["income"], ["job", *HOMES], ["savings", "debt"]][seed % 3]
    check = gp.Check("papers", verified, forge=1.1 if seed % 2 else None)
    policy, X, y = gp.Policy(threat, "logistic", 0.1, [check], 0.5).fit(X, y), X[:40], y[:40]
    tried = claims(X, threat)
    claimed, true = tried[list(X)], X.iloc[tried.owner].reset_index(drop=True)
    first = policy.decide(claimed).decision
    passes = policy.decide(claimed.assign(**true[verified]), checked="papers").decision == "accept"
    if check.forge:
        is_forged = policy.decide(claimed, checked="papers").decision == "accept"
        passes |= is_forged & (tried.price + check.forge < GAIN)
    gets_in = ((first == "accept") | ((first == "check") & passes)).groupby(tried.owner).any()
    found = gp.audit(policy, X, y, threat).per_row
    assert (found.gets_in <= gets_in).all()
    assert (gets_in <= (found.gets_in | ~found.proven)).all()
    assert (~found.proven).mean() <= 0.25
