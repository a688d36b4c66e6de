"""A cheater who knows the whole policy tries every row that can be claimed."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import gameproof as gp
from gameproof.data.table import Table
from gameproof.models.model import Model
from gameproof.search.per_row import best_scores

NUMBERS, KINDS, GAIN = ["a", "b", "c"], ["x", "y", "z"], 3.0


def people(random, rows):
    good = random.random(rows) < 0.6
    frame = pd.DataFrame(
        {name: random.binomial(4, np.where(good, 0.68, 0.3)) for name in [*NUMBERS, "fixed"]}
    )
    frame["c"] = 4 - frame["c"]
    frame["kind"] = np.array(KINDS)[random.binomial(2, np.where(good, 0.7, 0.35))]
    return derive(frame), np.where(good, "good", "bad")


def derive(frame):
    return frame.assign(product=frame["a"] * frame["b"])


def game(seed):
    random = np.random.default_rng(seed)
    prices = {
        name: {side: float(random.choice([0.4, 1.1, 1.7, 2.6])) for side in ("up", "down")}
        | {"min": 0, "max": 4, "integer": True}
        for name in NUMBERS
    }
    prices["kind"] = {"switch": {kind: float(random.choice([0.7, 1.9, 4])) for kind in KINDS}}
    threat = gp.Threat(
        gp.FeatureCost(prices),
        favorable="good",
        gain=GAIN,
        derived={"product": "a * b"},
        share=[1, 0.2][seed % 2],
        stakes={"false_accept": 100, "false_reject": 80},
    )
    sets = [["a", "b"], ["a", "kind"], ["c"], ["a", "b", "c", "kind"]]
    checks = [
        gp.Check(f"check{k}", sets[k], random.choice([0, 1, 3]), random.choice([None, 0.45, 1.55]))
        for k in random.permutation(4)[: seed % 3 + (seed > 5)]
    ]
    learner = "boosting" if seed % 5 == 4 else "logistic"
    policy = gp.Policy(threat, learner, 0.1, checks, max_checked=0.5).fit(*people(random, 500))
    return policy, threat, *people(random, 40)


def every_claim(X, prices):
    """Each row that each person can claim within the gain, with its price and its `person`."""
    grid = pd.DataFrame(product(*[range(5)] * 3, KINDS), columns=[*NUMBERS, "kind"])
    claims = X[["fixed"]].rename_axis("person").reset_index().merge(grid, how="cross")
    true = X.iloc[claims["person"]].reset_index(drop=True)
    price = claims["kind"].map(prices["kind"]["switch"]) * (claims["kind"] != true["kind"])
    for name in NUMBERS:
        change = claims[name] - true[name]
        price += np.where(change > 0, prices[name]["up"], -prices[name]["down"]) * change
    affordable = price < GAIN
    return derive(claims[affordable]), true[affordable], price[affordable]


def played(policy, claims, true, price):
    """For each claim: the price at which it gets in, and the cost of the check that it meets."""
    first = policy.decide(claims)
    way_in, cost = price.where(first["decision"] == "accept", np.inf), 0.0 * price
    for check in policy.checks:
        asked = (first["check"] == check.name).fillna(False).astype(bool)
        verified = derive(claims.assign(**{name: true[name] for name in check.verifies}))
        passes = policy.decide(verified, checked=check.name)["decision"] == "accept"
        forged = price + (np.inf if check.forge is None else check.forge)
        way_in[asked] = price.where(passes, forged.where(forged < GAIN, np.inf))[asked]
        cost[asked] = check.cost
    return way_in, cost


@pytest.mark.parametrize("seed", range(12))
def test_no_cheater_beats_the_floor(seed):
    policy, threat, X, y = game(seed)
    claims, true, price = every_claim(X, threat.cost.prices)
    way_in, cost = played(policy, claims, true, price)
    cheapest = way_in.groupby(claims["person"]).min().to_numpy()
    gets_in, result = np.isfinite(cheapest), gp.audit(policy, X, y, threat)
    rows = result.per_row
    assert (rows["gets_in"] == gets_in)[rows["proven"]].all()
    assert not (rows["gets_in"] & ~gets_in).any()
    assert rows["proven"].mean() >= 0.9
    assert result.cheaters_stopped["cheaters"] <= 1 - gets_in[y == "bad"].mean() + 1e-12
    assert (rows["accepted"] == (policy.predict(X) == "good")).all()

    response = gp.best_response(policy, X, threat)
    assert (response.price >= cheapest - 1e-9).all()
    assert response.price[response.exact] == pytest.approx(cheapest[response.exact])

    if policy.checks:
        found = best_scores(Model(policy, Table.of(X), threat), Table.of(X), threat)
        charged = np.maximum(
            found.may_get_in * (100 + found.checked.dearest_in), found.checked.dearest_out
        )
        dearest = (100 * np.isfinite(way_in) + cost).groupby(claims["person"]).max().to_numpy()
        assert (charged >= dearest).all()
        assert len(policy.checks) > 1 or np.mean(charged == dearest) >= 0.5


def test_the_games_hold_every_part_of_a_policy():
    policies = [game(seed)[0] for seed in (7, 9)]
    assert any(policy.routes_.veto is not None and policy.checks for policy in policies)
    assert any("product" in policy.features_ for policy in policies)
    assert any(check.forge is not None for policy in policies for check in policy.checks)
