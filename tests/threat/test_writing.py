"""`Threat.to_toml`."""

import numpy as np
import pandas as pd
import pytest

import gameproof as gp
from gameproof.fitted.state import to_plain
from gameproof.threat.threat_file import threat_to_dict

ODD = 'net "pay".\n\\€\x7f\u2028 a.b.c.d.e'
PRICES = {
    ODD: {"up": np.float64(0.1), "min": -np.inf, "max": "2 * x", "missing": "stays", "fee": 1e-30},
    "": {"down": np.float32(0.1), "integer": True, "blank": 3, "empty": [np.int64(-7)]},
    "Job": {"switch": {"a b": 1}, "switch_from": {"x": {"y": 2.5}}},
    "Grade": {"order": ("b", "a"), "up": 1, "max": "a"},
    "Home": {"switch": 2},
    "note": {"add_word": 1, "drop_word": 2},
}
SETTINGS = {
    "who": "everyone",
    "stakes": {"false_accept": "0.6 * x", "false_reject": np.float64(40)},
    "share": np.float32(0.25),
    "label": "y",
    "ignore": ("id",),
    "weight": "w",
    "person": "p",
    "text": ["t"],
    "keep": ["k"],
    "frozen": ["f"],
    "derived": {"a/b": "a / b"},
    "constraints": ["a <= b"],
    "dummies": {"Home": ("Home 1", "Home.2")},
}


@pytest.mark.parametrize(
    "cost",
    [
        gp.FeatureCost(PRICES),
        gp.NormCost(np.inf, np.array([1, np.inf])),
        gp.QuadraticCost(pd.Series({ODD: 2.0, "b": np.inf})),
        gp.MixedCost({"a": np.int64(1)}, np.float32(0.5), 3),
        gp.MinCost([gp.LinearCost((1, 2)), gp.LinearCost({"a": -1.5})]),
    ],
)
def test_round_trip(cost, tmp_path):
    settings = SETTINGS if isinstance(cost, gp.FeatureCost) else {}
    threat, path = gp.Threat(cost, favorable=np.True_, gain=np.int64(5), **settings), tmp_path / "t"
    assert threat.to_toml(path) == threat.to_toml() == path.read_bytes().decode()
    read = gp.Threat.from_toml(path)
    assert read.favorable is True
    assert to_plain(threat_to_dict(read)) == to_plain(threat_to_dict(threat))


def test_categories_that_are_numbers_keep_their_prices(tmp_path):
    X = pd.DataFrame({"code": [1, 2, 3] * 4, "flag": [False, True] * 6})
    cost = gp.FeatureCost({"code": {"switch": {np.int64(3): 2}}, "flag": {"switch": {True: 1}}})
    gp.Threat(cost, favorable=1, gain=5).to_toml(tmp_path / "t")
    threat = gp.Threat.from_toml(tmp_path / "t")
    response = gp.best_response(lambda Z: 1 * ((Z["code"] == 3) & (Z["flag"] == 1)), X, threat)
    np.testing.assert_array_equal(response.price, 2 * (X["code"] != 3) + ~X["flag"])


@pytest.mark.parametrize(
    ("cost", "message"),
    [
        (gp.FeatureCost({0: {"up": 1}}), "a file has no positions"),
        (gp.NormCost(scale={0: 1.0}), "a file has no positions"),
        (gp.FeatureCost({"a": {"switch": {1: 1, "1": 2}}}), "the same as text"),
        (gp.FeatureCost({"a": {"switch": {(1, 2): 1}}}), "Use text or a number"),
        (gp.FeatureCost({"\ud800": {"up": 1}}), "surrogates"),
        (gp.FeatureCost({}), "prices nothing"),
        (gp.SeparableCost(np.ravel, np.ravel, [[0], [1]]), "holds no code"),
    ],
)
def test_what_a_file_cannot_hold_leaves_the_old_one(cost, message, tmp_path):
    (path := tmp_path / "t").write_text("old")
    with pytest.raises(gp.InputError, match=message):
        gp.Threat(cost, favorable=1, gain=1).to_toml(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
