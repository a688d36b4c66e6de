"""The commands with a policy: limits, checks, groups, and the model in use today."""

import gzip
import io
import json
import re
import tomllib
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier

import gameproof as gp
from gameproof.cli import decisions
from gameproof.cli.shares import share_of
from gameproof.data.readers import delimited, source
from gameproof.data.readers.predictions import policy_table, write_text
from gameproof.models.relabelled import Relabelled
from tests.support.commands import FIT, POLICY, THREAT, extreme, forest, light, save

TESTED = FIT + " --test test.csv --json"
FEATURES = ["income", "years", "branch"]


@pytest.fixture
def policy(rows):
    Path("threat.toml").write_text(THREAT + POLICY)
    policy = gp.Policy.from_toml("threat.toml", "logistic").fit(rows, rows["status"])
    gp.save(policy, "model.json")
    return policy


@pytest.fixture
def unseen(rows):
    """Test rows. They and the training rows have a column that is no feature."""
    rows["region"] = np.where(rows.index % 4, "east", "west")
    rows.to_csv("data.csv", index=False)
    unseen = rows.assign(income=rows["income"] + np.resize([-3, 2.5, 1], 300))[:200]
    unseen.to_csv("test.csv", index=False)
    Path("threat.toml").write_text(THREAT.replace('"user_id"', '"user_id", "region"'))
    return unseen


def figures(audit):
    """Those of an audit, or of its JSON."""
    fields = audit if isinstance(audit, dict) else json.loads(json.dumps(audit.to_dict()))
    names = "floor", "unproven", "deserving_rejected", "cheaters_stopped", "by_group"
    return {name: fields[name] for name in names}


def as_written(decided):
    cells = decided.assign(reasons=decided["reasons"].map(" | ".join))
    return cells.fillna("").to_dict("list") | {
        name: pytest.approx(list(decided[name])) for name in ("score", "risk")
    }


def test_fit_compares_and_saves_the_policy_of_the_threat_file(run, rows, unseen):
    Path("threat.toml").write_text(Path("threat.toml").read_text() + POLICY)
    printed = run(TESTED + " --by Region")
    wanted = gp.Policy.from_toml("threat.toml", "logistic").fit(rows, rows["status"])
    audit = gp.audit(wanted, unseen, unseen["status"], wanted.threat, by="region")
    assert figures(json.loads(printed.out)["hardened"]) == figures(audit)
    assert list(audit.by_group["rows"]) == [150, 50]
    assert "Saved the policy" in printed.err
    assert f"It checks {(wanted.decide(rows)['decision'] == 'check').mean():.1%}" in printed.err
    pd.testing.assert_frame_equal(gp.load("model.json").decide(rows), wanted.decide(rows))
    assert figures(json.loads(run("audit model.json test.csv --by region --json").out)) == figures(
        audit
    )


@pytest.mark.parametrize(
    ("tables", "options", "limits"),
    [
        ("", "--max-rejected 10%", (0.1, None, 0)),
        (POLICY, "--max-checked 0.2", (0.05, 0.2, 1)),
        (POLICY, "--max-rejected .1 --max-checked 0", (0.1, 0, 1)),
        (POLICY[POLICY.index("[checks") :], "", (None, None, 1)),
    ],
)
def test_options_replace_the_limits_of_the_file(run, unseen, tables, options, limits):
    Path("threat.toml").write_text(THREAT + tables)
    run(f"{FIT} --test test.csv {options}")
    saved = gp.load("model.json")
    assert (saved.max_rejected, saved.max_checked, len(saved.checks)) == limits


@pytest.mark.parametrize(
    ("text", "share"), [("0.05", 0.05), ("5%", 0.05), (" 0.7 % ", 0.007), ("100%", 1), ("0", 0)]
)
def test_a_share_may_be_a_percentage(text, share):
    assert share_of(text, "--max-rejected") == share


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (FIT + " --max-rejected 5", r"--max-rejected .*write 5% or 0\.05"),
        (FIT + " --max-checked 1", r"--max-checked .*write 1% or 0\.01"),
        (FIT + " --max-rejected 120%", "at most 100%"),
        (FIT + " --max-rejected 0,05", "such as 0.05 or 5%, not '0,05'"),
        (FIT + " --max-rejected -0.1", "not '-0.1'"),
        (FIT + " --max-rejected 0.1%", "deserving"),
        (FIT + " --by brnch", "data.csv: .*--by names. Did you mean 'branch'"),
        (FIT + " --by user_id", "'user_id' has over 100 distinct values"),
        (FIT + " --current model.json", "model.json: This is also an input"),
        (FIT + " --current absent.txt", "absent.txt: "),
        (FIT + " --current old.pkl", "old.pkl: .*--run-pickled-code"),
        (FIT + " --class-one good", "go with --current"),
        (FIT + " --current model.json --out new.json --categorical years", "'years' as numbers"),
        ("audit model.json data.csv --max-rejected 5", "write 5% or 0.05"),
        ("audit model.json data.csv --max-rejected 5% --threshold 0.5", "Give only one"),
        ("audit model.json data.csv --by brnch", "data.csv: .*Did you mean 'branch'"),
        ("predict model.json data.csv --checked pyslip", "model.json: .*Did you mean 'payslip'"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(run, policy, command, message):
    Path("old.pkl").write_bytes(b"\x80\x04N.")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    printed = run(command, status=2)
    assert printed.out == ""
    assert re.fullmatch(f"Error: .*{message}.*\n", printed.err)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_only_a_policy_has_checks(run, model):
    assert "leave out --checked" in run("predict model.json data.csv --checked a", status=2).err


def test_audit_takes_the_price_of_forging_from_the_threat_file(run, policy):
    def stopped(tables):
        Path("new.toml").write_text(THREAT + tables)
        printed = run("audit model.json data.csv --threat new.toml --json")
        return json.loads(printed.out)["cheaters_stopped"]["cheaters"]

    assert stopped("") == stopped(POLICY) == stopped(POLICY + "forge = 10")
    assert stopped(POLICY + "forge = 1") < stopped(POLICY) - 0.1
    Path("new.toml").write_text(THREAT + POLICY.replace('["income"]', '["years"]'))
    assert "other columns" in run("audit model.json data.csv --threat new.toml", status=2).err


def test_categories_of_the_test_rows_stay_out_of_the_saved_model(run, rows, unseen, quick):
    save(light(rows[FEATURES].astype({"branch": "category"}), rows["status"] == "good"), "lightgbm")
    unseen.replace("north", "south").to_csv("test.csv", index=False)
    assert "'south' (67 of 200 rows)" in run(TESTED + " --current model").err
    assert "south" not in gp.load("model.json").categories_["branch"]


def test_a_policy_decides_on_mail_by_name():
    decided = {"decision": ["reject"], "check": [None], "score": [-1.5], "risk": [0.5]}
    table = policy_table(pd.DataFrame(decided | {"reasons": [["text"]]}), pd.Index(["=1.eml"]))
    write_text([table], file := io.BytesIO(), "\t")
    assert file.getvalue().splitlines()[1] == b"'=1.eml\treject\t\t-1.5\t0.5\ttext"


def test_audit_puts_a_model_at_a_limit(run, unseen, model):
    printed = json.loads(run("audit model.json test.csv --max-rejected 5% --by region --json").out)
    wanted = gp.audit(model, unseen, unseen["status"], model.threat, max_rejected=0.05, by="region")
    assert figures(printed) == figures(wanted)
    assert 0.04 < printed["deserving_rejected"]["nobody"] <= 0.05


@pytest.mark.parametrize(
    ("train", "kind", "one"),
    [(light, "lightgbm", "bad"), (extreme, "json", "good"), (forest, "skops", None)],
)
def test_current_is_judged_as_audit_judges_it(run, rows, unseen, quick, train, kind, one):
    X = rows[FEATURES[::-1]].astype({"branch": "category"} if one else {})
    save(train(X, (rows["status"] == one).astype(int) if one else rows["status"]), kind)
    option = f" --class-one {one}" * bool(one)
    alone, saved = json.loads(run(TESTED).out), gp.load("model.json").acceptance_score(rows)
    printed = json.loads(run(f"{TESTED} --current model{option}").out)
    wanted = json.loads(run(f"audit model test.csv --threat threat.toml --json{option}").out)
    assert figures(printed["current"]) == figures(wanted)
    assert wanted["exact_search"]
    assert figures(printed["hardened"]) == figures(alone["hardened"])
    assert gp.load("model.json").acceptance_score(rows) == pytest.approx(saved)


def test_current_stands_at_the_limit_and_may_read_ignored_columns(run, rows, unseen):
    strict = LogisticRegression(class_weight={0: 1, 1: 10})
    current = strict.fit(rows[["years", "income"]], (rows["status"] == "bad").astype(int))
    joblib.dump(current, "old.joblib")
    Path("threat.toml").write_text(THREAT.replace('"user_id"', '"user_id", "years"'))
    options = " --current old.joblib --run-pickled-code --max-rejected 10%"
    assert "add --class-one 'bad'" in run(TESTED + options, status=2).err
    printed = json.loads(run(f"{TESTED}{options} --class-one bad").out)["current"]
    good = [each[each["status"] == "good"][["years", "income"]] for each in (rows, unseen)]
    cut = np.quantile(current.decision_function(good[0]), 0.9)
    rejected = np.mean(current.decision_function(good[1]) > cut)
    assert printed["deserving_rejected"]["nobody"] == pytest.approx(rejected, abs=0.02)
    assert "years" not in gp.load("model.json").feature_names_in_


def test_current_may_be_a_saved_policy(run, unseen, policy):
    Path("threat.toml").write_text(THREAT + POLICY + "forge = 1")
    printed = json.loads(run(TESTED + " --current model.json --out new.json").out)
    wanted = json.loads(run("audit model.json test.csv --threat threat.toml --json").out)
    assert figures(printed["current"]) == figures(wanted)


def test_other_labels_change_no_figure(rows):
    X, y = rows[["income", "years"]], (rows["status"] == "bad").astype(int)
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.3).fit(X, y)
    cost = gp.FeatureCost({"income": {"up": 1}})
    wanted = gp.audit(model, X, y, gp.Threat(cost, favorable=0, gain=10))
    named = Relabelled(model, np.array(["good", "bad"]))
    found = gp.audit(named, X, rows["status"], gp.Threat(cost, favorable="good", gain=10))
    assert found.exact_search
    assert figures(found) == figures(wanted)


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("out.csv", pd.read_csv),
        ("out.tsv.gz", lambda name: pd.read_table(gzip.open(name))),  # noqa: SIM115
        ("out.parquet", pd.read_parquet),
    ],
)
def test_predict_writes_what_the_policy_decides(run, rows, policy, monkeypatch, name, read):
    monkeypatch.setattr(source, "CHUNK_ROWS", 50)
    monkeypatch.setattr(delimited, "_BLOCK_PER_COLUMN", 1)
    monkeypatch.setattr(delimited, "_BLOCK", 1000)
    rows = rows.iloc[np.argsort(-policy.decide(rows)["score"])]  # so the first chunk has no check
    rows[FEATURES[::-1]].to_csv("new.csv", index=False)
    wanted = policy.decide(rows)
    counts = wanted["decision"].value_counts()
    assert len(counts) == 3
    said = f"{counts['accept']} of 300 rows are accepted, and {counts['check']} are to be checked."
    assert said in run(f"predict model.json new.csv --out {name}").err
    assert list(read(name)) == ["decision", "check", "score", "risk", "reasons"]
    assert read(name).fillna("").to_dict("list") == as_written(wanted)


def test_predict_decides_on_verified_rows_typed_as_in_training(run, rows, policy):
    verified = rows[rows["branch"] == "007"]
    verified[FEATURES].to_csv("new.csv", index=False)
    printed = run("predict model.json new.csv --checked payslip")
    written = pd.read_csv(io.StringIO(printed.out), keep_default_na=False)
    assert written.to_dict("list") == as_written(policy.decide(verified, "payslip"))
    assert (set(written["decision"]), printed.err) == ({"accept", "reject"}, "")
    Path("new.csv").write_text("branch,years,income\nmoon,1,50\n,,\nNORTH,1,50\n")
    said = run("predict model.json new.csv").err
    assert "'moon' (1 of 3 rows)" in said
    assert "first row 2" in said


def test_memory_does_not_grow_with_the_file(run, rows, policy, monkeypatch):
    held = []

    def watched(*arguments):
        held.append(pa.total_allocated_bytes())
        return policy_table(*arguments)

    monkeypatch.setattr(decisions, "policy_table", watched)
    monkeypatch.setattr(source, "CHUNK_ROWS", 300)
    monkeypatch.setattr(delimited, "_BLOCK_PER_COLUMN", 1)
    monkeypatch.setattr(delimited, "_BLOCK", 1000)
    pd.concat([rows] * 30).to_csv("data.csv", index=False)
    run("predict model.json data.csv --out out.csv")
    assert len(held) > 20
    assert max(held[10:]) - max(held[:10]) < Path("data.csv").stat().st_size / 5


def test_names_of_columns_and_checks_stay_text():
    decided = {"decision": ["check", "accept"], "check": pd.array(["=A1", None], "string")}
    decided |= {"score": [-1.5, 2], "risk": [0.5, 0.25], "reasons": [["@x", "a,\n=1"], []]}
    write_text([policy_table(pd.DataFrame(decided))], file := io.BytesIO())
    assert file.getvalue().splitlines()[1:] == [
        b'"check","\'=A1",-1.5,0.5,"\'@x | a,\\n=1"',
        b'"accept",,2,0.25,',
    ]


def test_init_asks_for_a_limit_and_its_examples_work(run, rows, unseen):
    rows["job"], rows["amount"] = rows["branch"].str[0], 100 + rows.index % 7
    rows.drop(columns="branch").to_csv("data.csv", index=False)
    assert "max_rejected" in run("init data.csv --label status --favorable good --force").err
    text = Path("threat.toml").read_text().replace("# gain =", "gain = 5")
    assert tomllib.loads(text)["policy"] == {}
    text = text.replace("# [features.income]\n# up =", "[features.income]\nup = 1")
    text = text.replace("# [features.job]\n# switch =", "[features.job]\nswitch = 3")
    Path("threat.toml").write_text(text)
    run(FIT + " --test data.csv")
    assert isinstance(gp.load("model.json"), gp.StrategicLogisticRegression)
    text = text.replace("# max_rejected =", "max_rejected = 0.05")
    text = re.sub(r"^# (?=(share|verifies|cost|forge) =|\[checks)", "", text, flags=re.MULTILINE)
    text = re.sub(r'# (\{ false_accept.*)\nstakes = "balanced"', r"stakes = \1", text)
    Path("threat.toml").write_text(text)
    run(FIT + " --test data.csv")
    saved = gp.load("model.json")
    assert (saved.max_rejected, saved.threat.share, saved.threat.states_stakes) == (0.05, 0.3, True)
    assert saved.checks == [gp.Check("payslip", ["income", "job"], 8, 150)]
