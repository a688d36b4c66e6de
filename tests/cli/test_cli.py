"""The commands, run as a user runs them."""

import io
import json
import re
import subprocess
import sys
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gameproof as gp
from gameproof.demo import signups
from tests.support.commands import CHOOSING_FIT, FIT, THREAT, light, save


def test_help_imports_no_numeric_library():
    command = [sys.executable, "-X", "importtime", "-m", "gameproof", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "predict" in done.stdout
    assert not re.findall(r"\| +(numpy|pandas|sklearn|numba|scipy|pyarrow)\b", done.stderr)


def test_version(run):
    assert run("--version").out == f"gameproof {gp.__version__}\n"


def test_fit_matches_python(run, rows, model):
    printed = json.loads(run(FIT + " --json").out)
    comparison = gp.compare(rows, rows["status"], model.threat, "logistic")
    for name, audit in comparison.audits.items():
        assert printed[name]["floor"] == pytest.approx(audit.floor)
    saved = gp.load("model.json")
    assert list(saved.feature_names_in_) == ["income", "years", "branch"]
    assert saved.coef_ == pytest.approx(model.coef_)
    lines = [line.rstrip() for line in run(FIT).out.splitlines()]
    assert lines == str(comparison).splitlines()
    assert f"{comparison['hardened'].floor:.1%}" in lines[0]
    assert max(map(len, lines)) <= 80


def test_fit_says_which_learner_it_took_and_saves_that_one(run, rows, model):
    comparison = gp.compare(rows, rows["status"], model.threat)
    assert comparison.learner in comparison.choice
    assert comparison.choice in " ".join(run(CHOOSING_FIT).out.split())
    assert json.loads(Path("model.json").read_text())["learner"] == comparison.learner


def test_fit_reads_test_rows_like_the_training_rows(run, rows, model):
    unseen = rows[rows["branch"] == "007"]
    unseen.drop(columns="user_id").to_csv("test.csv", index=False)
    printed = json.loads(run(FIT + " --test test.csv --json").out)
    wanted = gp.audit(model, unseen, unseen["status"], model.threat)
    assert printed["hardened"]["rows"] == len(unseen)
    assert printed["hardened"]["floor"] == pytest.approx(wanted.floor)


def test_fit_mentions_categories_that_only_the_test_rows_have(run, rows):
    rows.replace("north", "south").to_csv("test.csv", index=False)
    assert "'south' (100 of 300 rows)" in run(FIT + " --test test.csv").err


def test_fit_takes_digits_as_categories_when_told(run):
    run(FIT + " --categorical years")
    assert gp.load("model.json").categories_["years"][:2] == ["0", "1"]
    assert run("predict model.json data.csv").err == ""


def test_a_cutoff_works_beside_text_columns(run, rows):
    cost = '[cost]\nkind = "linear"\ndirection = { income = 1 }\n'
    Path("threat.toml").write_text(THREAT.split("[features")[0] + cost)
    run(FIT + " --learner cutoff")
    printed = pd.read_csv(io.StringIO(run("predict model.json data.csv").out))
    wanted = rows["income"] - gp.load("model.json").cutoff_
    assert list(printed["score"]) == pytest.approx(list(wanted))
    assert "Simulated attacks, by column: income 100%" in run("audit model.json data.csv").out


def test_audit_matches_python(run, rows, model):
    wanted = gp.audit(model, rows, rows["status"], model.threat, threshold=0.7)
    printed = json.loads(run("audit model.json data.csv --threshold 0.7 --json").out)
    assert printed["accuracy"] == pytest.approx(wanted.accuracy)
    text = run("audit model.json data.csv --threshold 0.7").out
    assert text.startswith("These are the very rows")
    assert text.split("\n\n")[1].startswith(f"Floor: {wanted.floor:.1%}")
    assert "Simulated attacks, by column: income 100%" in text
    assert "Assumed unchangeable: years, branch." in text


def test_audit_says_why_everybody_gets_in(run, model):
    Path("free.toml").write_text(THREAT.replace("up = 1", "up = 0"))
    text = " ".join(run("audit model.json data.csv --threat free.toml").out.split())
    assert re.search("Everybody gets in for free: .*'income'", text)


def test_names_stay_text_and_bounds_stay_apart(rows, model):
    audit = gp.audit(model, rows, rows["status"], model.threat)
    bounds = dict.fromkeys(audit.bounds, (0.25, 0.75))
    text = str(replace(audit, gamed={"[/b]:smile:\x1b[2J": 1.0}, unproven=3, bounds=bounds))
    assert r"[/b]:smile:\x1b[2J 100%" in text
    assert "bound the accuracy to 25.0% to 75.0%" in " ".join(text.split())


def test_a_probed_model_gets_no_floor(rows, model):
    exact = gp.audit(model, rows[1:], rows["status"][1:], model.threat)
    unproven = {"floor": 0.111, "cheaters_stopped": dict.fromkeys(exact.accuracy, 0.0)}
    text = str(replace(exact, exact_search=False, unproven=50, **unproven))
    assert text.startswith(f"Accuracy under the attacks found: {exact.floor:.1%}")
    assert text.splitlines()[1:3] == str(exact).splitlines()[1:3]
    assert "floor" not in text.lower()
    assert "11.1%" not in text


def test_reports_and_details(run, rows, model):
    printed = json.loads(run("audit model.json data.csv --json --report audit.html").out)
    wanted = gp.audit(model, rows, rows["status"], model.threat)
    assert printed["details"] == json.loads(json.dumps(wanted.details.to_dict()))
    assert f"{wanted.floor:.1%}" in Path("audit.html").read_text("utf-8")
    printed = json.loads(run(FIT + " --json --report fit.html").out)
    assert printed["details"].keys() == wanted.details.to_dict().keys()
    assert f"{printed['hardened']['floor']:.1%}" in Path("fit.html").read_text("utf-8")


def test_init_writes_derived_columns_that_fit_and_audit_read(run, rows):
    rows["per year"] = rows["years"] / rows["income"]
    rows.to_csv("data.csv", index=False)
    run("init data.csv --label status --favorable good --force")
    text = Path("threat.toml").read_text()
    assert tomllib.loads(text)["derived"] == {"per year": "years / income"}
    assert '[features."per year"]' not in text
    text = text.replace("# [features.income]\n# up =", "[features.income]\nup = 1")
    Path("threat.toml").write_text(text.replace("# gain =", "gain = 5"))
    run(FIT + " --learner boosting")
    assert "Assumed unchangeable: years, branch." in run("audit model.json data.csv").out


def test_predict_keeps_order_and_categories(run, rows, model):
    new = rows[rows["branch"] == "007"].iloc[::-1]
    new[["branch", "years", "income"]].to_csv("new.csv", index=False)
    printed = pd.read_csv(io.StringIO(run("predict model.json new.csv").out))
    assert list(printed) == ["decision", "score"]
    assert list(printed["decision"]) == list(model.predict(new))
    assert list(printed["score"]) == pytest.approx(list(model.acceptance_score(new)))
    assert run("predict model.json new.csv --out out.parquet").out == ""
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), printed)


def test_predict_mentions_odd_rows(run, model):
    Path("new.csv").write_text("branch,years,income\nmoon,1,50\n,,\nTotal,1,50\n")
    printed = run("predict model.json new.csv")
    assert len(printed.out.splitlines()) == 4
    for words in ("'moon'", "first row 2", "looks like totals"):
        assert words in printed.err


@pytest.mark.parametrize(
    ("command", "edit", "message"),
    [
        (FIT, ("user_id", "userid"), "data.csv: .*'userid'.*Did you mean 'user_id'"),
        (FIT, ("income", "incme"), "data.csv: .*'incme'.*Did you mean 'income'"),
        (FIT, ('label = "status"', ""), "threat.toml: .*true labels"),
        (FIT, ('"good"', '"god"'), "threat.toml: .*Did you mean 'good'"),
        (FIT, ("up = 1", "up = -1"), "threat.toml: .*zero or more"),
        (FIT + " --learner logistc", None, "Did you mean 'logistic'"),
        (FIT + " --learner cutoff", None, "cannot use FeatureCost"),
        (FIT + " --test absent.csv", None, "absent.csv: "),
        (FIT + " --out data.csv", None, "data.csv: This is also an input"),
        (FIT + " --out absent/model.json", None, "folder absent does not exist"),
        (FIT + " --out .", None, "This is a folder"),
        (FIT + " --report absent/report.html", None, "folder absent does not exist"),
        (FIT + " --report ./model.json", None, "Give --report another name"),
        ("audit model.json data.csv --report data.csv", None, "also an input. Give --report"),
        ("audit model.json data.csv --class-one good", None, "knows its labels"),
        ("audit threat.toml data.csv", None, "threat.toml: This is no gameproof model"),
        ("predict model.json data.csv --out ./model.json", None, "also an input"),
        ("init data.csv --label status --favorable good", None, "threat.toml: .*--force"),
        ("init data.csv --label status --favorable god --force", None, "Did you mean 'good'"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(run, model, command, edit, message):
    if edit:
        Path("threat.toml").write_text(THREAT.replace(*edit))
    before = {path: path.read_bytes() for path in Path().iterdir()}
    printed = run(command, status=2)
    assert printed.out == ""
    assert re.fullmatch(f"Error: .*{message}.*\n", printed.err)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_init_describes_the_data_and_can_be_filled_in(run, rows):
    awkward = 'net "pay".\n\\€'
    rows = rows.rename(columns={"income": awkward}).assign(status=1 * (rows["status"] == "bad"))
    rows.loc[:4, "years"] = np.nan
    rows.to_csv("data.csv", index=False)
    assert "Wrote threat.toml" in run("init data.csv --label status --favorable 0 --force").err
    text = Path("threat.toml").read_text("utf-8")
    content = tomllib.loads(text)
    assert (content["favorable"], content["ignore"]) == (0, ["user_id"])
    assert not {"gain", "features"} & set(content)
    assert re.search(r"years: whole numbers from 0 to \d+.*empty in 5 of 300 rows", text)
    assert '"north" (100)' in text
    assert "'gain' is missing" in run(FIT, status=2).err
    text = re.sub(r'# (\[features\.".*\n)# up =', r"\1up = 1", text.replace("# gain =", "gain = 5"))
    Path("threat.toml").write_text(text, "utf-8")
    assert list(json.loads(run(FIT + " --json").out)["plain"]["gamed"]) == [awkward]


def test_dates_and_identifiers_are_left_out(run, rows):
    dated = rows.assign(day=pd.date_range("2026-01-01", periods=len(rows)).date)
    dated[:200].to_parquet("data.parquet")
    dated[200:].to_excel("test.xlsx", index=False)
    run("init data.parquet --label status --favorable good --out new.toml")
    assert tomllib.loads(Path("new.toml").read_text())["ignore"] == ["user_id", "day"]
    Path("threat.toml").write_text(THREAT.replace('"user_id"', ""))
    assert "does not know" not in run(FIT.replace(".csv", ".parquet") + " --test test.xlsx").err
    assert list(gp.load("model.json").feature_names_in_) == ["income", "years", "branch"]


def test_demo_repeats_and_its_commands_work(run, monkeypatch):
    # The README's test makes its files and its comparison at full size.
    monkeypatch.setattr("gameproof.demo.signups", lambda rows, seed: signups(rows // 10, seed))
    first = run("demo")
    assert "generated" in first.err
    assert "<html" in Path("gameproof-demo/report.html").read_text("utf-8")
    assert run("demo").out == first.out
    commands = re.findall(r"^  gameproof (.*)", first.err, re.MULTILINE)
    assert [command.split()[0] for command in commands] == ["audit", "predict", "monitor", "fit"]
    for command in commands:
        run(command)
    Path("gameproof-demo/threat.toml").write_text("# mine")
    assert "may hold your edits" in run("demo", status=2).err
    assert Path("gameproof-demo/threat.toml").read_text() == "# mine"


def test_kernels_are_compiled_once():
    script = (
        "import gameproof as gp; from gameproof.solvers.sweep import _sweep;"
        "threat = gp.Threat(gp.LinearCost([1]), favorable=1, gain=1);"
        "gp.CutoffClassifier(threat).fit([[0], [5]], [0, 1]);"
        "print(sum(_sweep._compiled.stats.cache_misses.values()))"
    )
    runs = [subprocess.check_output([sys.executable, "-c", script], text=True) for _ in range(2)]
    assert runs[1].strip() == "0"


def test_the_threat_and_the_data_may_differ_in_letter_case(run, rows):
    Path("threat.toml").write_text(THREAT + "[features.branch]\nswitch = { north = 3 }\n")
    wanted = run(FIT).out
    rows.loc[:199, "status"] = rows["status"].str.title()
    rows.replace("north", "NORTH").to_csv("data.csv", index=False)
    assert run(FIT).out == wanted
    assert list(gp.load("model.json").classes_) == ["Bad", "Good"]
    run("audit model.json data.csv --threat threat.toml")


def test_a_formula_reads_columns_that_the_model_does_not(run, rows):
    head = THREAT.replace('["user_id"]', '["user_id", "years", "branch"]')
    keys = 'max = "income + years"\nfee = "where(branch == \'007\', 99, 0)"\n'
    Path("threat.toml").write_text(head + keys)
    run(FIT)
    model = gp.load("model.json")
    assert list(model.features_) == ["income"]
    expected = gp.audit(model, rows, rows["status"], gp.Threat.from_toml("threat.toml"))
    printed = run("audit model.json data.csv --json --report report.html").out
    assert json.loads(printed)["floor"] == pytest.approx(expected.floor)
    assert "at most income + years" in Path("report.html").read_text()


def test_an_order_is_typed_as_categories_in_any_letter_case(run, rows):
    keys = 'order = ["007", "North", "X12"]\nup = 6\nmax = "X12"\nswitch_from.X12.North = 1\n'
    Path("threat.toml").write_text(f"{THREAT}[features.branch]\n{keys}")
    run(FIT)
    assert gp.load("model.json").threat.cost.prices["branch"] == {
        "order": ["007", "north", "x12"],
        "up": 6,
        "max": "x12",
        "switch_from": {"x12": {"north": 1}},
    }
    run("audit model.json data.csv --threat threat.toml --report report.html")
    assert "up at 6 a step" in Path("report.html").read_text()


def test_commands_take_dummies(run, rows, quick):
    rows = pd.get_dummies(rows, columns=["branch"])
    rows.to_csv("data.csv", index=False)
    cost = gp.FeatureCost({"income": {"up": 1}, "branch": {"switch": 3}})
    threat = gp.Threat.from_toml("threat.toml").set_params(
        cost=cost,
        dummies={"branch": list(rows.filter(like="branch"))},
        constraints=["not branch_north or branch != 'branch_007'"],
    )
    threat.to_toml("threat.toml")
    assert "branch" in json.loads(run(FIT + " --json").out)["plain"]["gamed"]
    model = gp.load("model.json")
    printed = pd.read_csv(io.StringIO(run("predict model.json data.csv").out))
    assert list(printed["decision"]) == list(model.predict(rows))
    foreign = light(rows.drop(columns=["user_id", "status"]), rows["status"] == "good")
    save(foreign, "lightgbm")
    audits = {
        "model.json": gp.audit(model, rows, rows["status"], threat),
        "model": gp.audit(
            foreign, rows, rows["status"] == "good", threat.set_params(favorable=True)
        ),
    }
    for name, result in audits.items():
        printed = json.loads(run(f"audit {name} data.csv --threat threat.toml --json").out)
        assert printed["floor"] == pytest.approx(result.floor)


def test_fit_adds_plain_retraining(run, rows):
    assert "plain, retrained" in run(FIT + " --retrain 1").out
