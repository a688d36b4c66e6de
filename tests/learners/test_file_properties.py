"""What holds for every threat file and every model file, tried on generated ones."""

import json
import math
from contextlib import suppress
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import gameproof as gp
from gameproof.learners import LEARNERS

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def repeatable(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


AWKWARD = [
    "a.b.c.d.e",
    "Net income",
    "é",
    "収入",
    "$pairs",
    "$number",
    "#",
    '"',
    "'''",
    "\\",
    "1",
    "",
]
LETTERS = "".join(AWKWARD) + "\n\r\t\0\x7f\ufeff\u201c\U0001f600=[]{},"
names = st.sampled_from(AWKWARD) | st.text(LETTERS, max_size=6)
amounts = st.sampled_from([1, 3, 0.1, 2.5]) | st.floats(0.01, 100)
COSTS = {
    "norm": gp.NormCost,
    "quadratic": gp.QuadraticCost,
    "linear": gp.LinearCost,
    "mixed": gp.MixedCost,
}
KINDS = {
    "logistic": ["features", *COSTS],
    "boosting": ["features"],
    "cutoff": ["linear", "min"],
    "nash": ["quadratic"],
    "nash-svm": ["quadratic"],
    "stackelberg": ["quadratic"],
}
PARAMETERS = {
    "logistic": {"alpha": amounts},
    "boosting": {"n_estimators": st.integers(1, 3), "random_state": st.sampled_from([None, 7])},
    "cutoff": {"time_limit": st.sampled_from([None, 30, math.inf])},
    "nash": {"alpha": amounts, "fit_intercept": st.booleans()},
    "nash-svm": {"alpha": amounts.map(np.float32), "max_iter": st.just(np.int64(50))},
    "stackelberg": {"adversary_loss": st.sampled_from(["linear", "worst-case", "logistic"])},
}
LABELS = [(0, 1), (-1.5, 2.0), (False, True), ("1", "1.0"), ("", "é\n"), (-(2**63), 2**63 - 1)]
CATEGORIES = [["é", "007", "7", None], [1, 2, 2**40], [True, False], ["", "a", 2.5], ["$", "\0"]]


def table(required, **optional):
    return st.fixed_dictionaries(required, optional=optional)


def number_prices(missing):
    bounds = {"min": st.sampled_from([-math.inf, -5]), "max": st.sampled_from([math.inf, 9.5])}
    return table(
        {"up": amounts, "missing": missing},
        down=amounts,
        blank=amounts,
        integer=st.booleans(),
        **bounds,
    )


word_prices = table({"add_word": amounts}, drop_word=amounts)
conduct = {
    "who": st.sampled_from(["cheaters", "everyone"]),
    "stakes": st.sampled_from(["balanced", "equal"])
    | table({"false_accept": amounts, "false_reject": amounts}),
}


def cost_table(kind, columns, as_list=False):
    def vector(numbers):
        keyed = table(dict.fromkeys(columns, numbers))
        return keyed.map(lambda values: list(values.values())) if as_list else keyed

    direction = vector(amounts | amounts.map(lambda amount: -amount))
    scale = vector(amounts | st.just(math.inf))
    if kind == "min":
        arguments = {
            "pieces": st.lists(cost_table("linear", columns, as_list), min_size=1, max_size=2)
        }
    else:
        arguments = {
            "norm": {"p": st.sampled_from([1, 2, 3.5, math.inf]), "scale": scale},
            "quadratic": {"scale": scale},
            "linear": {"direction": direction},
            "mixed": {"direction": direction, "epsilon": st.floats(0.1, 1), "scale": amounts},
        }[kind]
    return table({"kind": st.just(kind), **arguments})


def built_cost(kind, **arguments):
    if kind == "min":
        return gp.MinCost([built_cost(**piece) for piece in arguments["pieces"]])
    return COSTS[kind](**arguments)


def built(features=None, cost=None, **others):
    """The threat as a user would write it in Python."""
    return gp.Threat(built_cost(**cost) if cost else gp.FeatureCost(features), **others)


@st.composite
def threat_tables(draw):
    label, weight, ignored, text, ratio, *priced = draw(
        st.lists(names, min_size=6, max_size=8, unique=True)
    )
    favorable = names | st.booleans() | st.integers(-(2**63), 2**63 - 1) | amounts
    roles = {"label": label, "weight": weight, "ignore": [ignored], "text": [text]}
    optional = conduct | {key: st.just(value) for key, value in roles.items()}
    content = draw(table({"favorable": favorable, "gain": amounts | names}, **optional))
    kind = draw(st.sampled_from(["features", "min", *COSTS]))
    if kind != "features":
        return content | {"cost": draw(cost_table(kind, priced, draw(st.booleans())))}
    claims = table({"switch": amounts | st.dictionaries(names, amounts, min_size=1, max_size=3)})
    prices = number_prices(st.sampled_from(["stays", 0])) | claims | word_prices
    features = draw(table(dict.fromkeys(priced, prices)))
    return content | {"features": features, "derived": {ratio: "Net debt / gross-pay"}}


def toml_value(value):
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{toml_value(k)} = {toml_value(v)}' for k, v in value.items())} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(toml_value, value))}]"
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    return str(value).lower()


def toml(content, headers, path=()):
    """With `headers`, tables stand under headers, and otherwise on one line."""
    nested = [key for key, value in content.items() if headers and isinstance(value, dict)]
    lines = [f"[{'.'.join(map(toml_value, path))}]\n"] if path else []
    lines += [f"{toml_value(k)} = {toml_value(v)}\n" for k, v in content.items() if k not in nested]
    return "".join([*lines, *(toml(content[key], headers, (*path, key)) for key in nested)])


def described(value):
    """Parameters all the way down, in a form that tells True from 1 and 1 from "1"."""
    if hasattr(value, "get_params"):
        return type(value), described(value.get_params(deep=False))
    if isinstance(value, dict):
        return {key: described(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [described(item) for item in value]
    return isinstance(value, bool), value


@repeatable(150)
@given(threat_tables(), st.booleans(), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_a_threat_file_equals_the_threat_in_python(tmp_path, content, headers, encoding):
    (tmp_path / "threat.toml").write_text(toml(content, headers), encoding)
    assert described(gp.Threat.from_toml(tmp_path / "threat.toml")) == described(built(**content))


ODD_VALUES = [
    *[0, 1, -1, 2, 3, 0.5, 2**31, 2**63, 10**400, 1e308, math.inf, math.nan, True, "", "a", "inf"],
    *[[], [0], [[0], 0], ["a"], {}, {"a": 1}, {"$pairs": [[[], 1]]}, {"$number": "x"}],
]


def mutate(content, random):
    """Replace, drop, repeat or rename one value, at any depth."""
    holder = content
    while True:
        key = random.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (isinstance(holder[key], dict | list) and holder[key] and random.random() < 0.85):
            break
        holder = holder[key]
    change = random.randrange(5)
    if change == 0:
        del holder[key]
    elif change == 1 and isinstance(holder, list):
        holder[key] = holder[key - 1]
    elif change == 1:
        holder[random.choice(["up", "switch", "kind", "scale", "threat", "a"])] = holder.pop(key)
    else:
        holder[key] = random.choice(ODD_VALUES)


@repeatable(100)
@given(threat_tables(), st.randoms(use_true_random=True))
def test_a_mutated_threat_file_opens_or_gets_a_message(tmp_path, content, random):
    for _ in range(5):
        changed = json.loads(json.dumps(content))
        mutate(changed, random)
        spliced, place = bytearray(toml(content, True).encode()), random.randrange(200)
        spliced[place : place + random.randrange(3)] = random.choice(
            b"\"'[]{}=.,#\n\\\0\xff9"
        ).to_bytes()
        for data in toml(changed, True).encode(), spliced, spliced[:place]:
            (tmp_path / "threat.toml").write_bytes(data)
            with suppress(gp.InputError):
                assert isinstance(gp.Threat.from_toml(tmp_path / "threat.toml"), gp.Threat)


@st.composite
def problems(draw, learner):
    """An unfitted model, and rows with every kind of column that it can read."""
    kind = draw(st.sampled_from(KINDS[learner]))
    columns = draw(st.lists(names, min_size=5, max_size=5, unique=True) | st.just([0, 1, 2, 3, 4]))
    first, second, gappy, category, text = columns
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    size, labels = draw(st.integers(20, 50)), draw(st.sampled_from(LABELS))
    good = np.arange(size) % 2
    X = pd.DataFrame({first: rng.normal(size=size) + 2 * good, second: rng.integers(9, size=size)})
    content = draw(table({"favorable": st.sampled_from(labels), "gain": amounts}, **conduct))
    reads_text = LEARNERS[learner].reads_text and isinstance(text, str)
    if learner != "cutoff":
        values = draw(st.sampled_from(CATEGORIES))
        X[gappy] = np.where(rng.random(size) < 0.3, np.nan, rng.normal(size=size) + good)
        X[category] = [values[row % len(values)] for row in range(size)]
    if reads_text:
        X[text] = rng.choice(np.array(["Cheap pills", "día libre", "収入 ok", "", None]), size)
        content["text"] = [text]
    if kind == "features":
        prices = {
            first: number_prices(st.just("stays")),
            gappy: number_prices(st.sampled_from(["stays", 0])),
            category: table({"switch": amounts | table({values[0]: amounts})}),
        } | ({text: word_prices} if reads_text else {})
        chosen = draw(st.lists(st.sampled_from(list(prices)), unique=True))
        content["features"] = {name: draw(prices[name]) for name in chosen}
    else:
        content["cost"] = draw(cost_table(kind, [first, second]))
    model = LEARNERS[learner](built(**content), **draw(table(PARAMETERS[learner])))
    return model, X, [labels[row] for row in good]


@pytest.mark.parametrize("learner", LEARNERS)
@repeatable(25)
@given(data=st.data())
def test_a_saved_model_is_the_same_model(tmp_path, learner, data):
    model, X, y = data.draw(problems(learner))
    gp.save(model.fit(X, y), tmp_path / "first.json")
    loaded = gp.load(tmp_path / "first.json")
    assert described(loaded) == described(model)
    assert described(loaded.categories_) == described(model.categories_)
    assert_array_equal(loaded.acceptance_score(X), model.acceptance_score(X))
    assert repr(loaded.predict(X).tolist()) == repr(model.predict(X).tolist())
    gp.save(loaded, tmp_path / "second.json")
    assert (tmp_path / "second.json").read_bytes() == (tmp_path / "first.json").read_bytes()


@cache
def fitted(learner):
    good = np.arange(40) % 2
    X = pd.DataFrame({"a": np.arange(40) % 7 + 3.0 * good, "b": list("xyzx") * 10, "c": good * 0.5})
    cost = {
        "boosting": gp.FeatureCost({"a": {"up": 1, "missing": 0}, "b": {"switch": 1}}),
        "logistic": gp.FeatureCost({"a": {"up": 1, "blank": 2}, "b": {"switch": {"x": 1}}}),
        "cutoff": gp.MinCost([gp.LinearCost({"a": 1}), gp.LinearCost({"c": 1})]),
    }.get(learner, gp.QuadraticCost({"a": 1}))
    model = LEARNERS[learner](gp.Threat(cost, favorable=1, gain=2))
    return model.set_params(**{"n_estimators": 2} if learner == "boosting" else {}).fit(X, good), X


@pytest.mark.parametrize("learner", ["logistic", "boosting", "cutoff", "nash"])
@repeatable(10)
@given(random=st.randoms(use_true_random=True))
def test_a_mutated_model_file_decides_or_gets_a_message(tmp_path, learner, random):
    (model, X), path = fitted(learner), tmp_path / "model.json"
    gp.save(model, path)
    text = path.read_bytes()
    for _ in range(20):
        content = json.loads(text)
        mutate(random.choice([content, content["fitted"], content["threat"]]), random)
        path.write_text(json.dumps(content))
        with suppress(gp.InputError):
            assert np.isfinite(gp.load(path).acceptance_score(X)).all()
