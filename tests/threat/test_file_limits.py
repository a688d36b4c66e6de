"""Threat and model files that are huge, damaged, or saved by other programs."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gameproof as gp
from gameproof._util.errors import suggestion
from gameproof.fitted import model_file

HEAD = 'favorable = "good"\ngain = 10\n'
PRICED = HEAD + "features.a.up = 1\n"
LINEAR = json.loads((Path(__file__).parents[1] / "released" / "version1.json").read_text("utf-8"))
STUMP = LINEAR | {
    "learner": "boosting",
    "parameters": {},
    "fitted": {
        "roots": [0],
        "children": [[1, 2], [0, 0], [0, 0]],
        "feature": [0, -1, -1],
        "threshold": [5, 0, 0],
        "empty_side": [0, 0, 0],
        "value": [0, -1, 2],
        "categories": [[1, ["fixed", "none"], [0, 1, 2, 3]]],
    },
}
ROWS = pd.DataFrame({"income": [4, 6], "job": ["fixed", "none"]})


@pytest.fixture
def written(tmp_path):
    def written(content, encoding="utf-8", newline="\n"):
        text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
        (tmp_path / "file").write_text(text, encoding, newline=newline)
        return tmp_path / "file"

    return written


def chain(length):
    formulas = (f"d{step + 1} = 'd{step} + a'\n" for step in range(length))
    return PRICED + "[derived]\n" + "".join(formulas)


def pieces(count):
    piece = "[[cost.pieces]]\nkind = 'linear'\ndirection = [1]\n"
    return HEAD + "cost.kind = 'min'\n" + piece * count


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_encodings_and_line_ends_change_nothing(written, encoding, newline):
    threat = gp.Threat.from_toml(written(HEAD + '[features."é€"]\nup = 1.5\n', encoding, newline))
    assert threat.cost.prices == {"é€": {"up": 1.5}}
    text = json.dumps(LINEAR, indent=1).replace("none", "néant")
    assert gp.load(written(text, encoding, newline)).categories_ == {"job": ["fixed", "néant"]}


@pytest.mark.parametrize("read", [gp.Threat.from_toml, gp.load])
def test_a_code_page_is_not_guessed(written, read):
    with pytest.raises(gp.InputError, match="UTF-8"):
        read(written(PRICED + 'label = "état"', "cp1252"))


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("label = \u201cStatus\u201d", "curly quotes"),
        ("label =\xa0'Status'", "no-break"),
        ("features.a.min = \u20135", "long dash"),
        ("features.a.max = 1,5", "no comma"),
        ("features.b.switch = { x = 1,5 }", "no comma"),
        ("features.a.max = 1 200", "no comma, space"),
        ("features.a.max = $5", "or unit"),
        ("features.a.integer = True", "lower case"),
        ("label = Status", "text in quotes"),
        ("[features.Net income]", "spaces or accents in quotes"),
    ],
)
def test_typing_slips_get_their_line_and_a_remedy(written, line, remedy):
    with pytest.raises(gp.InputError, match=f"line 4.*{remedy}"):
        gp.Threat.from_toml(written(PRICED + line + "\n"))


@pytest.mark.parametrize(("read", "megabytes"), [(gp.Threat.from_toml, 16), (gp.load, 256)])
def test_large_and_special_files_are_not_read(written, tmp_path, read, megabytes):
    os.truncate(written(""), megabytes * 10**6 + 1)
    with pytest.raises(gp.InputError, match=f"file: .*the limit is {megabytes} MB"):
        read(tmp_path / "file")
    special = [tmp_path, os.devnull]
    if hasattr(os, "mkfifo"):
        os.mkfifo(tmp_path / "pipe")
        special.append(tmp_path / "pipe")
    for path in special:
        with pytest.raises(gp.InputError, match="ordinary file"):
            read(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PRICED + "a." * 100_000 + "a = 1", "Line 4: A key has over four parts"),
        (PRICED + "[" + "'a' . " * 100_000 + "a]", "Line 4: A key has over four parts"),
        (PRICED + "text = " + "[" * 20 + "1" + "]" * 20, "nested more than 16"),
        (PRICED + "text = " + "[" * 100_000, "nested more than 16"),
        (PRICED + "features.a.max = " + "9" * 5000, "too many digits"),
        (PRICED + "features.a.max = 0x" + "f" * 300, "too many digits"),
        (PRICED + "features.a.down = 1e999", "'down'.*not inf"),
        (chain(101), "'d101' depends on .* limit of 100"),
        (chain(10_001), "10,001 columns; the limit is 10,000"),
        (PRICED + f"derived.d = 'a{' ' * 1000}b'", "limit of 1,000 letters"),
        (pieces(1001), "1,001 pieces; the limit is 1,000"),
        (HEAD + "cost = { kind = 'linear', direction = [1, [2]] }", r"holds \[2\], which is no"),
        (PRICED + "features.b.switch = { x = 1, y = -2 }", "not -2 for 'y'"),
        (PRICED + "x" * 100_000 + " = 1", "Unknown key 'xxx"),
    ],
    ids=lambda value: value[-25:],
)
def test_threats_past_a_limit_get_a_short_message(written, text, message):
    with pytest.raises(gp.InputError, match=message) as refusal:
        gp.Threat.from_toml(written(text))
    assert len(str(refusal.value)) < 500


def test_threats_within_the_limits_open(written):
    assert len(gp.Threat.from_toml(written(chain(100))).derived) == 100
    assert len(gp.Threat.from_toml(written(pieces(1000))).cost.pieces) == 1000
    dotted = f"a.b.c.d.e {'9' * 500}"
    text = f"{PRICED}# {dotted}\nignore = ['{dotted}', \"\\\"{dotted}\", '''\n{dotted}''']"
    assert gp.Threat.from_toml(written(text)).ignore == [dotted, f'"{dotted}', dotted]
    columns = "".join(f"features.c{i}.up = 1\n" for i in range(10_000))
    values = "".join(f"v{i} = {i}\n" for i in range(100_000))
    prices = gp.Threat.from_toml(
        written(f"{HEAD}{columns}[features.z.switch]\n{values}")
    ).cost.prices
    assert (len(prices), prices["z"]["switch"]["v99999"]) == (10_001, 99_999)


def test_the_nearest_of_many_names_is_found():
    names = [f"merchant_{number:05}" for number in range(20_000)]
    assert suggestion("merchnt_14237", names) == "Did you mean 'merchant_14237'?"
    assert suggestion("ab" * 50_000, ["ba" * 50_000]).startswith("Choose from 'baba")


def test_a_forest_written_by_hand_opens(written):
    assert gp.load(written(STUMP)).acceptance_score(ROWS).tolist() == [-1, 2]


@pytest.mark.parametrize(
    ("file", "fitted", "message"),
    [
        (STUMP, {"children": [[0, 2], [0, 0], [0, 0]]}, "malformed"),
        (STUMP, {"children": [[1, 1], [0, 0], [0, 0]]}, "malformed"),
        (STUMP, {"children": [[1, 3], [0, 0], [0, 0]]}, "malformed"),
        (STUMP, {"children": [[1, -1], [0, 0], [0, 0]]}, "malformed"),
        (STUMP, {"children": [[1, 2], [2**63, 0], [0, 0]]}, "'children'.*holds 9223"),
        (STUMP, {"roots": [2]}, "malformed"),
        (STUMP, {"roots": [0, 0]}, "malformed"),
        (STUMP, {"feature": [2, -1, -1]}, "malformed"),
        (STUMP, {"feature": [0, -2, -1]}, "'feature'.*holds -2"),
        (STUMP, {"feature": []}, "malformed"),
        (STUMP, {"threshold": [5]}, "malformed"),
        (STUMP, {"threshold": [float("nan"), 0, 0]}, "'threshold'.*finite"),
        (STUMP, {"empty_side": [2, 0, 0]}, "'empty_side'.*holds 2"),
        (STUMP, {"value": [0, 1e308, 0]}, "'value'.*holds 1e\\+308"),
        (STUMP, {"categories": [[1, ["fixed"], [0]]]}, "malformed"),
        (STUMP, {"categories": [[1, ["x", "x"], [0, 1, 2, 3]]]}, "'x' repeats"),
        (LINEAR, {"categories": [["job", ["x", "x"]]]}, "'x' repeats"),
        (LINEAR, {"categories": [["jab", ["x", "y"]]]}, "'jab', which is no column"),
        (LINEAR, {"flagged": ["job"]}, "'job' repeats"),
        (LINEAR, {"intercept": 10**400}, "too many digits"),
        (LINEAR, {"coef": [0.5, "1", 2, 3, 4]}, "'coef'.*holds '1'"),
        (LINEAR, {"certificate": {"holds": "yes"}}, "'holds'.*holds 'yes'"),
    ],
)
def test_damaged_values_are_named(written, file, fitted, message):
    with pytest.raises(gp.InputError, match=f"damaged.*{message}"):
        gp.load(written(file | {"fitted": file["fitted"] | fitted}))


def test_a_small_file_cannot_ask_for_a_huge_matrix(written):
    cost = {"kind": "min", "pieces": [{"kind": "linear", "direction": {"c0": 1}}] * 1000}
    file = LINEAR | {
        "learner": "cutoff",
        "parameters": {},
        "threat": {"favorable": "good", "gain": 1, "cost": cost},
        "features": [f"c{number}" for number in range(10_001)],
        "fitted": {"cutoffs": [0] * 1000, "accuracy": 1, "upper_bound": 1, "class_sizes": [1, 1]},
    }
    with pytest.raises(gp.InputError, match="limit of 10,000,000 weights"):
        gp.load(written(file))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: model.coef_.fill(np.nan), "'coef'.*holds nan"),
        (lambda model: model.set_params(alpha=object()), "only text and numbers"),
        (lambda model: model.threat_.set_params(cost=gp.LinearCost([1] * 9999)), "limit is 0.01"),
        (lambda model: model.threat_.set_params(favorable="fine"), "not one of the labels"),
        (
            lambda model: model.threat_.set_params(
                derived={f"d{i + 1}": f"d{i} + a" for i in range(101)}
            ),
            "limit of 100",
        ),
    ],
)
def test_save_refuses_what_load_would(written, monkeypatch, change, message):
    monkeypatch.setattr(model_file, "MOST_MEGABYTES", 0.01)
    path = written(LINEAR)
    model = gp.load(path)
    change(model)
    with pytest.raises(gp.InputError, match=f"cannot be saved.*{message}"):
        gp.save(model, path)
    assert (json.loads(path.read_bytes()), list(path.parent.iterdir())) == (LINEAR, [path])
