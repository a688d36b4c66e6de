"""`audit --fail-under`."""

import json
from dataclasses import replace
from pathlib import Path

import joblib
import pytest
from sklearn.neighbors import KNeighborsClassifier

import gameproof as gp
from gameproof.cli.gate import gate

AUDIT = "audit model.json data.csv"


@pytest.fixture
def result(rows, model):
    return gp.audit(model, rows, rows["status"], model.threat)


def test_the_status_follows_the_floor(run, result):
    passed = run(f"{AUDIT} --fail-under {result.floor!r}")
    assert passed.out == run(AUDIT).out
    assert "The gate passes" in passed.err
    assert "these are the training rows" in passed.err
    assert run(f"{AUDIT} --fail-under {result.floor + 1e-9!r}", 1).out == passed.out
    for everything in "1", "1.0", "100%":
        assert "is below 100%" in run(f"{AUDIT} --fail-under {everything}", 1).err


def test_a_failed_gate_still_delivers(run, result):
    printed = run(f"{AUDIT} --fail-under 99% --json --report audit.html", 1)
    assert json.loads(printed.out)["floor"] == result.floor
    assert f"the floor of {result.floor:.1%} is below 99%" in printed.err
    assert f"{result.floor:.1%}" in Path("audit.html").read_text("utf-8")


def test_a_probed_model_fails_any_gate(run, rows, quick):
    rows[:40].to_csv("data.csv", index=False)
    joblib.dump(KNeighborsClassifier().fit(rows[["income"]], rows["status"]), "model.joblib")
    command = "audit model.joblib data.csv --threat threat.toml --run-pickled-code --fail-under 0"
    assert "could only be probed" in run(command, 1).err


@pytest.mark.parametrize(
    ("floor", "message"),
    [
        ("80", "write 80% or 0.8"),
        ("nan", "takes a share such as"),
        ("-0.1", "takes a share such as"),
        ("''", "takes a share such as"),
        ("101%", "at most 100%"),
    ],
)
def test_a_floor_that_is_no_share(run, model, floor, message):
    printed = run(f"{AUDIT} --fail-under {floor}", 2)
    assert message in printed.err
    assert not printed.out


def test_bad_input_keeps_its_status(run, model):
    assert "gate" not in run("audit model.json absent.csv --fail-under 0.5", 2).err


def test_the_reason_names_what_would_change_it(result):
    result = replace(result, floor=0.79996, bounds={"cheaters": (0.79996, 0.9)})
    passes, reason = gate(result, 0.8)
    assert not passes
    assert "79.996% is below 80%" in reason
    assert "--search-limit" in reason
    assert "--search-limit" not in gate(result, 0.95)[1]
    doubted = replace(result, floor_if_doubtful=0.6, doubtful=["years"])
    assert "it is 60.0% if 'years' can change" in gate(doubted, 0.7)[1]
    assert [gate(doubted, least)[0] for least in (0.6, 0.7)] == [True, False]
    assert not gate(replace(result, floor=float("nan")), 0)[0]


def test_a_threshold_that_the_audit_chose_is_not_gated(run, model):
    assert "--threshold" in run(f"{AUDIT} --fail-under 0 --max-rejected 50%", 2).err
