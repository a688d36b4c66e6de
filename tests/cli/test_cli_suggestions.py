"""What `init` suggests, and that a confirmed line works."""

import json
import re
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import gameproof as gp
from gameproof.cli.template import threat_template
from gameproof.threat.suggestions import empty_codes

ODD = 'at least "200"\n`€`'


def applicants(count=600):
    random = np.random.default_rng(0)
    savings, words = random.random(count), random.integers(1, 200, count)
    home, job = random.choice(4, count, p=[0.5, 0.3, 0.19, 0.01]), random.integers(0, 3, count)
    months = random.integers(0, 80, count)
    return pd.DataFrame(
        {
            **{f"home_{name}": home == code for code, name in enumerate("abcd")},
            "employed": 1 * (job == 0),
            "retired": 1 * (job == 1),
            "has_0": 1 * (savings > 0.3),
            "has_100": 1 * (savings > 0.6),
            ODD: 1 * (savings > 0.61),
            "phone": random.integers(0, 2, count),
            "words": words,
            "2024": np.where(
                random.random(count) < 0.3, np.nan, np.ceil(words * random.random(count))
            ),
            "months": np.where(months < 20, -7 - 2 * (months < 8), random.integers(0, 80, count)),
            "age": random.integers(18, 70, count),
            "income": random.integers(1000, 9000, count),
            "status": np.where(savings + random.normal(0, 0.3, count) > 0.5, "good", "bad"),
        }
    )


def confirmed(text):
    return re.sub(r"(?m)^# (?=dummies\.)|(?<=^    )# ", "", text)


def test_suggestions_are_comments_that_work(run):
    applicants().to_csv("data.csv", index=False)
    run("init data.csv --label status --favorable good --force")
    text = Path("threat.toml").read_text("utf-8")
    assert tomllib.loads(text).keys().isdisjoint(["dummies", "derived"])
    assert tomllib.loads(text)["constraints"] == []
    assert re.findall(r"(?m)^# empty = (\[.*?])", text) == ["[-9, -7]"]
    content = tomllib.loads(text := confirmed(text))
    assert content["dummies"] == {
        "home": ["home_a", "home_b", "home_c", "home_d"],
        "group": ["employed", "retired"],
    }
    assert content["constraints"] == [
        "not has_100 or has_0",
        'not `at least "200"\n``€``` or has_100',
        "not `2024` > words",
    ]
    text = text.replace("# [features.home]\n# switch =", "[features.home]\nswitch = 1")
    text = text.replace("# [features.has_100]\n# up =", "[features.has_100]\nup = 1\nmax = 1")
    text = re.sub(r"# (?=\[features.months|empty = )", "", text)
    Path("threat.toml").write_text(text.replace("# gain =", "gain = 2"), "utf-8")
    threat, rows = gp.Threat.from_toml("threat.toml"), applicants()
    gp.save(gp.StrategicLogisticRegression(threat).fit(rows, rows["status"]), "model.json")
    assert not json.loads(run("audit model.json data.csv --json").out)["followers"]


def test_one_row_against_a_suggestion_drops_it():
    rows = applicants(12_000)
    rows.loc[1, ["home_a", "home_b", "employed", "retired", "has_100"]] = [True, True, 1, 1, 1]
    rows.loc[1, ["has_0", ODD, "2024"]] = [0, 0, 999]
    rows = rows.drop(columns=["home_c", "home_d"])
    content = tomllib.loads(confirmed(threat_template(rows, "status", "good", [], len(rows))))
    assert "dummies" not in content
    assert not {"not has_100 or has_0", "not `2024` > words"} & set(content["constraints"])


def test_a_constraint_keeps_nested_flags_from_being_copies():
    rows = applicants()
    X, y = rows[["has_100", ODD, "age"]].rename(columns={ODD: "has_200"}), rows["status"]
    cost = gp.FeatureCost({name: {"up": 1, "max": 1, "integer": True} for name in X.columns[:2]})
    threat, model = gp.Threat(cost, favorable="good", gain=3), LogisticRegression().fit(X, y)
    assert gp.audit(model, X, y, threat).followers
    threat.set_params(constraints=["not has_200 or has_100"])
    assert not gp.audit(model, X, y, threat).followers


@pytest.mark.parametrize(
    ("amounts", "piles", "codes"),
    [
        (range(60), [-9, -8, -7], [-9, -8, -7]),
        (range(60), [-1], [-1]),
        (range(60), [-7, 998, 999], [-7, 998, 999]),
        (range(-9000, 0, 50), [365243], [365243]),
        (range(-30, 30), [-999], [-999]),
        (range(100), [99], []),
        (range(5, 900), [0], []),
        (range(-3, 4), [-3], []),
        (range(-2, 40), [], []),
        ([-1, 1], [-1], []),
        ([*range(60), 9999], [], []),
    ],
)
def test_empty_codes(amounts, piles, codes):
    assert empty_codes(np.array([*amounts, *piles * 20, np.nan, np.inf])) == codes
