"""Repeated applications are priced as the threat prices moves."""

import numpy as np
import pandas as pd
import pytest

import gameproof as gp
from tests.support.oracles import row_price


def repeats(old, new, cost, accepted_twice=0, **settings):
    """Of people who hand in `old`, and later `new`. Their `ok` decides, and changes for free."""
    count = len(pd.DataFrame(old))
    before = pd.DataFrame(old).assign(
        who=range(count), ok=(np.arange(count) < accepted_twice) * 1.0
    )
    rows = pd.concat([before, pd.DataFrame(new).assign(who=range(count), ok=1.0)])
    if isinstance(cost, dict):
        cost = gp.FeatureCost(cost | {"ok": {"up": 0}})
    threat = gp.Threat(cost, favorable=1, person="who", **{"gain": 1e-9, **settings})
    seen = gp.monitor(lambda X: X["ok"], rows, threat, threshold=0.5)
    return seen.repeats.set_index("person")


def test_prices_agree_with_the_oracle():
    random = np.random.default_rng(0)
    prices = {
        "a": {"up": 2, "max": "a + 2", "fee": 1, "missing": 1, "blank": 7},
        "b": {"down": 0.5, "up": 3, "min": 1, "missing": "stays", "empty": [-7]},
        "job": {"switch": {"x": 4, "absent": 1}, "switch_from": {"y": {"z": 2}}},
        "level": {"order": ["low", "mid", "top"], "up": 5},
    }
    values = {
        "a": [0.0, 1, 2, 4],
        "b": [0.0, 2, 3, -7],
        "job": ["x", "y", "z"],
        "level": ["low", "mid", "top"],
        "fixed": [0] * 5 + [1],
    }
    old, other = (
        pd.DataFrame({name: random.choice(cells, 300) for name, cells in values.items()})
        for _ in range(2)
    )
    other.loc[::7, "a"] = np.nan
    new = old.mask(random.random(old.shape) < 0.4, other)
    prices["a"]["max"] = "2 + fixed"
    pairs = zip(*(X.replace(-7, np.nan).to_dict("records") for X in (old, new)), strict=True)
    expected = pd.Series([row_price(*pair, prices) for pair in pairs])
    found = repeats(old, new, prices, gain=4)
    assert found["price"].to_dict() == pytest.approx(expected[expected >= 4].to_dict())
    assert 20 < np.isfinite(found["price"]).sum() < len(found) - 20


def test_reasons_and_the_rate_among_the_accepted():
    old = {"age": [30] * 8, "pay": [5] * 8, "cap": [9] * 8}
    new = {
        "age": [31, 30, 30, 31, 30, 30, 30, 30],
        "pay": [5, 5, 5, 6, 4, 8, 10, 6],
        "cap": [9] * 8,
    }
    found = repeats(old, new, {"pay": {"up": 1}}, 3, gain=3, constraints=["pay <= cap"])
    assert found["reason"].to_dict() == {
        3: "'age' cannot change",
        4: "'pay' cannot change in this way",
        5: "too dear",
        6: "breaks 'pay <= cap'",
    }
    assert found["columns"].tolist() == ["age", "pay", "pay", "pay, cap"]
    assert found["among_accepted"].tolist() == [1 / 3, 0, 0, 0]
    assert found["row"].tolist() == [11, 12, 13, 14]


@pytest.mark.parametrize(("own", "expected"), [({}, [1, 1, np.inf]), ({"up": 10}, [1, 11, 10])])
def test_a_follower_follows_for_free(own, expected):
    old, new = (
        {"pay": [5.0] * 3, "twice": [10.0] * 3},
        {"pay": [6.0, 6, 5], "twice": [12.0, 13, 11]},
    )
    prices = {"pay": {"up": 1}} | ({"twice": own} if own else {})
    assert repeats(old, new, prices, derived={"twice": "2 * pay"})["price"].tolist() == expected


def test_a_norm_prices_the_whole_move():
    cost = gp.NormCost(scale={"a": 1, "b": 2, "ok": 1e-9})
    old, new = {"a": [0, 0], "b": [0, 0], "c": [0, 0]}, {"a": [3, 0], "b": [2, 0], "c": [0, 1]}
    assert repeats(old, new, cost)["price"].tolist() == pytest.approx([5, np.inf])


def test_words_are_priced():
    old, new = {"text": ["buy now", "buy now"]}, {"text": ["buy now dear friend", "now"]}
    assert repeats(old, new, {"text": {"add_word": 2}})["price"].tolist() == [4, np.inf]
