"""The monitor command."""

import json
import tomllib
from pathlib import Path

import numpy as np
import pytest

import gameproof as gp
from tests.support.applicants import applicants
from tests.support.commands import POLICY, light, save

THREAT = """\
# Ours.
label = "status"
favorable = "good"
gain = 0.3  # a guess
share = 0.1

[features.income]
up = 1  # per unit
"""
MONITOR = "monitor model.json now.csv --before before.csv"


@pytest.fixture(autouse=True)
def rows(tmp_path, monkeypatch):
    """Earlier rows with labels, later ones without, and a model that cuts where people aim."""
    monkeypatch.chdir(tmp_path)
    before = applicants(1)
    noise = np.random.default_rng(0).logistic(scale=0.2, size=len(before))
    before["status"] = np.where(before.sum(axis=1) + 0.5 + noise > 0, "good", "bad")
    before.to_csv("before.csv", index=False)
    applicants(2, share=0.7).to_csv("now.csv", index=False)
    Path("threat.toml").write_text(THREAT + POLICY)
    threat = gp.Threat.from_toml("threat.toml").set_params(share=0.0, stakes="equal")
    gp.save(gp.StrategicLogisticRegression(threat).fit(before, before["status"]), "model.json")
    return before


def test_the_gate(run):
    assert json.loads(run("monitor model.json now.csv --json").out)["verdict"] == "gaming"
    run("monitor model.json now.csv --fail-on-gaming", status=1)
    run("monitor model.json before.csv --before before.csv --fail-on-gaming")
    applicants(3, rows=20).to_csv("now.csv", index=False)
    run(f"{MONITOR} --fail-on-gaming", status=3)
    applicants(3, rows=20).assign(more=1).to_csv("now.csv", index=False)
    assert "only 'now' has 'more'" in run(f"{MONITOR} --fail-on-gaming", status=2).err


def test_the_threat_file_is_updated_in_place(run):
    printed = run(f"{MONITOR} --write-threat threat.toml --report seen.html --json")
    seen, text = json.loads(printed.out), Path("threat.toml").read_text()
    new = tomllib.loads(text)
    assert new["gain"] == pytest.approx(seen["intervals"]["gain"][1], rel=0.01)
    assert new["share"] == pytest.approx(seen["intervals"]["share"][1], abs=0.01)
    changed = THREAT.replace("0.3", str(new["gain"])).replace("0.1\n", f"{new['share']}\n")
    assert text == changed + POLICY
    assert "<html" in Path("seen.html").read_text("utf-8")


def test_a_share_is_added_to_a_file_of_dotted_keys_without_a_last_line_end(run):
    keys = 'stakes.false_accept = 1\nlabel = "status"\nfavorable = "good"\ngain = 3\n'
    Path("threat.toml").write_text(f"features.income.up = 1\n{keys}stakes.false_reject = 2")
    run(f"{MONITOR} --write-threat threat.toml --allow-lower")
    new = tomllib.loads(Path("threat.toml").read_text())
    assert new["stakes"] == {"false_accept": 1, "false_reject": 2}
    assert 0 < new["share"] <= 1


def test_a_policy_without_a_file_writes_its_limits_and_checks(run, rows):
    policy = gp.Policy.from_toml("threat.toml", "logistic").fit(rows[:400], rows["status"][:400])
    gp.save(policy, "model.json")
    run("monitor model.json before.csv --write-threat new.toml")
    again = gp.Policy.from_toml("new.toml")
    assert (again.max_rejected, again.max_checked, again.checks) == (0.05, 0.3, policy.checks)


def test_late_labels_are_left_out(run, rows):
    rows.assign(status=rows["status"][:100]).to_csv("before.csv", index=False)
    printed = run("monitor model.json before.csv --before before.csv --json")
    assert "none of the labels is used" in printed.err


def test_another_librarys_model_needs_no_labels(run, rows, quick):
    model = light(rows[["income", "age"]], rows["status"] == "bad")
    save(model, "lightgbm")
    command = "monitor model before.csv --threat threat.toml --json"
    assert "--class-one" in run(command, status=2).err
    rejected = np.mean(model.predict_proba(rows[["income", "age"]])[:, 1] >= 0.4)
    for more in ("", "--before before.csv"):
        seen = json.loads(run(f"{command} --class-one bad --threshold 0.4 {more}").out)
        assert seen["rejected"]["now"] == rejected


@pytest.mark.parametrize("target", ["now.csv", "model.json", "a.toml --report a.toml"])
def test_the_threat_replaces_no_other_file(run, target):
    assert "another name" in run(f"{MONITOR} --write-threat {target}", status=2).err


def test_the_threat_falls_only_if_asked(run):
    Path("threat.toml").write_text(text := THREAT.replace("0.3", "3").replace("0.1", "1"))
    assert "nothing changed" in run(f"{MONITOR} --write-threat threat.toml").err
    assert Path("threat.toml").read_text() == text
    run(f"{MONITOR} --write-threat threat.toml --allow-lower")
    assert 0.9 < gp.Threat.from_toml("threat.toml").gain < 1.5
