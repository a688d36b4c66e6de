"""The commands on mail and on text columns."""

import io
import json
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gameproof as gp
from gameproof.data.readers.data_file import DataFile

HEAD = 'label = "label"\nfavorable = "ham"\ntext = ["text"]\n'
WORDS = "gain = 6.5\n[features.text]\nadd_word = 1\ndrop_word = 2\n"
SHIFTS = 'gain = 1\n[cost]\nkind = "quadratic"\nscale = 100\n'
FIT = "--threat words.toml --out model.json"
PRIVATE = "between you and me"


@pytest.fixture
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random, labels = np.random.default_rng(0), ["ham", "spam"] * 30
    texts = [
        f"{PRIVATE},\n" + " ".join(f"{label}{n}" for n in random.choice(12, 4, replace=False))
        for label in labels
    ]
    rows = pd.DataFrame({"label": labels, "text": texts})
    rows.to_csv("data.csv", index=False)
    for number, (label, text) in enumerate(zip(labels, texts, strict=True)):
        Path("mail", label).mkdir(parents=True, exist_ok=True)
        Path("mail", label, f"{number:02}").write_text(f"Subject:\n\n{text}")
    Path("words.toml").write_text(HEAD + WORDS)
    return rows


@pytest.fixture
def run(run, rows):
    def discreetly(command, status=0):
        printed = run(command, status)
        assert PRIVATE not in printed.out + printed.err
        return printed

    return discreetly


@pytest.fixture
def model(rows):
    model = gp.StrategicLogisticRegression(gp.Threat.from_toml("words.toml"))
    gp.save(model.fit(rows, rows["label"]), "model.json")
    return model


@pytest.mark.parametrize("data", ["mail", "data.csv --label label"])
def test_init_lists_text_without_quoting_it(run, data):
    run(f"init {data} --favorable ham")
    written = Path("threat.toml").read_text()
    settings = tomllib.loads(written)
    assert (settings["text"], settings["ignore"]) == (["text"], [])
    assert "# [features.text]\n# add_word =" in written
    assert PRIVATE not in written


def test_fit_on_mail_matches_python_and_reports_words(run, rows, model):
    details = json.loads(run(f"fit mail {FIT} --json --report page.html").out)["details"]
    scores = gp.load("model.json").acceptance_score(rows)
    assert scores == pytest.approx(model.acceptance_score(rows), abs=1e-2)
    assert details["half_price"][0]["change"] < 0
    page = Path("page.html").read_text()
    assert "adding ham" in page
    assert "add a word for 1" in page
    assert PRIVATE not in page


def test_audit_under_shifts_says_why_it_shows_no_attacks(run, model):
    Path("shifts.toml").write_text(HEAD + SHIFTS)
    printed = run("audit model.json mail --threat shifts.toml --json --report page.html")
    assert "add_word" in json.loads(printed.out)["details"]["omitted"]["attacks"]


def test_predict_names_each_message(run, rows, model):
    decided = pd.read_csv(io.StringIO(run("predict model.json mail").out), index_col="message")
    scores = model.acceptance_score(rows)
    assert len(decided) == len(rows)
    assert decided.loc["spam/03", "score"] == pytest.approx(scores[3])
    run("predict model.json mail/ham/02 --out one.parquet")
    assert pd.read_parquet("one.parquet").iloc[0].tolist() == [
        "02",
        "ham",
        pytest.approx(scores[2]),
    ]


@pytest.mark.parametrize("cells", [["007", "1,200"], ["NA", "word " * 1_000_000, 'a, "b"\n']])
def test_text_cells_are_read_as_they_are(tmp_path, cells):
    pd.DataFrame({"n": 1, "text": cells}).to_csv(tmp_path / "t.csv", index=False)
    rows = DataFile(tmp_path / "t.csv", {"text": "prose"}).read().frame
    assert rows["text"].tolist() == [cell.strip() for cell in cells]


def test_order_by_saves_the_tuned_learner_without_the_column(run, rows):
    dated = rows.assign(day=pd.date_range("2020-01-01", periods=len(rows)).astype(str))
    dated.to_csv("dated.csv", index=False)
    Path("words.toml").write_text(HEAD + 'ignore = ["day"]\n' + WORDS)
    printed = run(f"fit dated.csv {FIT} --order-by day")
    assert "latest 12 rows by day" in " ".join(printed.out.split())
    expected = gp.compare(dated, dated["label"], gp.Threat.from_toml("words.toml"), order_by="day")
    assert gp.load("model.json").alpha == expected.estimator.alpha
    run("audit model.json data.csv")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("init data.csv --favorable ham", "--label"),
        (f"fit data.csv {FIT} --order-by dya", "--order-by names"),
        (f"fit data.csv {FIT} --order-by day --test data.csv", "only one"),
        (f"fit mail/ham/00 {FIT}", "no labels"),
        ("fit mail --threat words.toml --out mail/ham/model.json", "outside mail"),
        ("fit data.csv --threat unlisted.toml --out model.json", "looks like free text"),
    ],
)
def test_refusals(run, command, message):
    Path("unlisted.toml").write_text(HEAD.replace('["text"]', "[]") + SHIFTS)
    assert message in run(command, status=2).err


def test_monitor_takes_mail_with_or_without_label_folders(run, rows, model):
    seen = json.loads(run("monitor model.json mail/spam --before mail --json").out)
    assert seen["rows"] == {"now": (rows["label"] == "spam").sum(), "before": len(rows)}
