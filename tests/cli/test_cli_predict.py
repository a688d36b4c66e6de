"""predict streams its input, and leaves an output that is whole and harmless."""

import errno
import gzip
import io
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import gameproof as gp
from gameproof.cli import decisions
from gameproof.data.readers import delimited, source
from gameproof.data.readers.predictions import prediction_table, write_text

PREDICT = "predict model.json data.csv"


@pytest.fixture(autouse=True)
def small_chunks(model, monkeypatch):
    monkeypatch.setattr(source, "CHUNK_ROWS", 50)
    monkeypatch.setattr(delimited, "_BLOCK_PER_COLUMN", 1)
    monkeypatch.setattr(delimited, "_BLOCK", 1000)


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("out.csv", pd.read_csv),
        ("out.TSV", pd.read_table),
        ("out.csv.gz", lambda name: pd.read_csv(gzip.open(name))),  # noqa: SIM115
        ("out.parquet", pd.read_parquet),
    ],
)
def test_the_format_follows_the_name(run, rows, model, name, read):
    scores = model.acceptance_score(rows)
    assert f"{(scores > 0).sum()} of 300 rows" in run(f"{PREDICT} --out {name}").err
    assert read(name).to_dict("list") == {
        "decision": list(model.predict(rows)),
        "score": pytest.approx(scores),
    }


@pytest.mark.parametrize("name", ["out.xlsx", "out.jsonl", "out.csv.zip", "out.parquet.gz"])
def test_other_formats_are_refused(run, name):
    assert "not written in this format" in run(f"{PREDICT} --out {name}", status=2).err


def test_notes_count_the_rows_of_all_chunks(run, rows):
    rows.loc[[10, 150, 290], "branch"] = ["moon", "mars", "moon"]
    rows.loc[[200, 280], ["income", "years", "branch"]] = None
    rows.to_csv("data.csv", index=False)
    printed = run(PREDICT)
    assert printed.out.count("\n") == 301
    assert "(2, first row 201)" in printed.err
    assert "'moon', 'mars' (3 of 300 rows)" in printed.err


def test_memory_does_not_grow_with_the_file(run, rows, monkeypatch):
    decided, held = decisions._decided, []

    def watched(*arguments):
        held.append(pa.total_allocated_bytes())
        return decided(*arguments)

    monkeypatch.setattr(decisions, "_decided", watched)
    monkeypatch.setattr(source, "CHUNK_ROWS", 300)
    pd.concat([rows] * 30).to_csv("data.csv", index=False)
    run(f"{PREDICT} --out out.csv")
    assert len(held) > 20
    assert max(held[10:]) - max(held[:10]) < Path("data.csv").stat().st_size / 5


def full_disk():
    raise OSError(errno.ENOSPC, "full")


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
@pytest.mark.parametrize(
    ("mishap", "status", "message"),
    [
        ("oops", 2, "'oops' in row 290"),
        ("inf", 2, "infinity (inf) in row 290"),
        (full_disk, 2, "No space left"),
        (lambda: signal.raise_signal(signal.SIGINT), 130, ""),
        (lambda: signal.raise_signal(signal.SIGTERM), 143, ""),
    ],
)
def test_a_failure_keeps_the_old_file(run, rows, monkeypatch, name, mishap, status, message):
    if callable(mishap):
        chunks = iter(range(3))

        def table(*arguments):
            return mishap() if next(chunks) == 2 else prediction_table(*arguments)

        monkeypatch.setattr(decisions, "prediction_table", table)
    else:
        rows["income"] = rows["income"].astype(object).mask(rows.index == 289, mishap)
        rows.to_csv("data.csv", index=False)
    Path(name).write_text("old")
    before = set(Path().iterdir())
    assert message in run(f"{PREDICT} --out {name}", status).err
    assert (Path(name).read_text(), set(Path().iterdir())) == ("old", before)


@pytest.mark.parametrize(
    ("classes", "written"),
    [
        (["=1+1", "a,\x1b[2J"], b'"\'=1+1",-1.5\n"a,\\x1b[2J",2\n'),
        ([" @x", "a;=1"], b'"\' @x",-1.5\n"a;=1",2\n'),
        ([-1, 1], b"-1,-1.5\n1,2\n"),
    ],
)
def test_csv_output_holds_no_formulas_or_escapes(classes, written):
    write_text([prediction_table(classes, [0, 1], np.array([-1.5, 2]))], file := io.BytesIO())
    assert file.getvalue() == b"decision,score\n" + written


@pytest.mark.parametrize(
    ("name", "jobs"), [("rows.parquet", ["", None, "a", "a "]), ("rows.csv", ["", "a", "b"])]
)
def test_empty_text_is_a_category_if_the_model_knows_it(run, name, jobs):
    random = np.random.default_rng(0)
    codes = random.integers(len(jobs), size=300)
    X = pd.DataFrame({"debt": random.normal(size=300), "job": np.array(jobs, object)[codes]})
    threat = gp.Threat(gp.FeatureCost({"debt": {"down": 3}}), favorable=1, gain=1)
    own = gp.StrategicLogisticRegression(threat).fit(X, 1 * (codes + X["debt"] > 1))
    gp.save(own, "own.json")
    X.to_parquet(name) if name.endswith("parquet") else X.to_csv(name, index=False)
    said = run(f"predict own.json {name} --out out.csv").err
    assert pd.read_csv("out.csv")["score"].tolist() == pytest.approx(own.acceptance_score(X))
    assert ("empty cells are read as the model's category ''" in said) == name.endswith("csv")


@pytest.mark.parametrize(("jobs", "is_lost"), [(["a", "a "], True), (["b", "a "], False)])
def test_categories_that_differ_only_in_spaces_get_a_note(run, jobs, is_lost):
    X = pd.DataFrame({"debt": np.arange(40.0), "job": jobs * 20})
    threat = gp.Threat(gp.FeatureCost({"debt": {"down": 3}}), favorable=1, gain=1)
    gp.save(gp.StrategicLogisticRegression(threat).fit(X, [0, 1] * 20), "own.json")
    X.to_csv("rows.csv", index=False)
    said = " ".join(run("predict own.json rows.csv --out out.csv").err.split())
    assert ("category 'a ' is read as 'a'" in said) == is_lost
    assert (pd.read_csv("out.csv")["decision"].tolist() == [0, 1] * 20) != is_lost
