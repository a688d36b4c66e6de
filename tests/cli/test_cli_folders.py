"""A folder of Parquet files gives what its rows give in one file, here or on a cluster."""

import io
import re
import socket
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gameproof as gp
from gameproof import InputError
from gameproof.cli import cluster, inputs
from gameproof.data.readers import parquet
from gameproof.data.readers.data_file import DataFile
from gameproof.data.readers.partitions import Partitioned
from tests.support.commands import FIT, POLICY, THREAT, extreme, forest, light, save

pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture
def address(workers):
    return workers.scheduler_address


@pytest.fixture(params=["memory", "threads", "cluster"])
def where(request, monkeypatch):
    """The options that make a command read a folder in one of its three ways."""
    if request.param == "threads":
        monkeypatch.setattr(inputs, "MANAGEABLE_ROWS", 0)
    return f" --scheduler {request.getfixturevalue('address')}" * (request.param == "cluster")


@pytest.fixture(autouse=True)
def small_partitions(monkeypatch):
    monkeypatch.setattr(parquet, "_PARTITION_BYTES", 6000)


@pytest.fixture
def folder(rows):
    """The rows of data.csv as Spark might leave them, but with a spelling for each file."""
    write({"_SUCCESS": b"", ".part.0.parquet.crc": b"crc", "_temporary/0.parquet": b"PAR1"})
    write({"part.2.parquet": rows[:100], "part.3.parquet": rows[:0]})
    late = rows[200:].assign(status=rows["status"].str.upper(), years=rows["years"].astype(float))
    write({"part.9.parquet": rows[100:200].iloc[:, ::-1], "part.10.parquet": late})


def write(files):
    for name, content in files.items():
        (path := Path("folder", name)).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, bytes):
            path.write_bytes(content)
        else:
            pq.write_table(pa.table(content), path, row_group_size=50)


def read(expected=None):
    """The rows and the notes, which must not depend on whether Dask does the reading."""
    notes = []
    whole = DataFile(Path("folder"), expected, note=notes.append).read().frame
    lazy = Partitioned(DataFile(Path("folder"), expected), None).rows().frame
    pd.testing.assert_frame_equal(lazy.compute(), whole)
    for part in lazy.partitions:
        assert part.compute().dtypes.to_dict() == lazy.dtypes.to_dict()
    return whole.astype(object).where(whole.notna(), None).to_dict("list"), " ".join(notes)


def test_files_that_differ_make_one_table(monkeypatch):
    monkeypatch.setattr(parquet, "_PARTITION_BYTES", 1)
    first = {"n": [1, 2], "x": [1, 2], "job": ["Rent", "own"], "flag": [True, False], "s": [1.5, 2]}
    second = {"JOB": ["rent", "rent"], "x": [0.5, 1], "n": [None, 3], "s": ["n/a", "1,200.5"]}
    write({"a.parquet": first, "b": second, "c.parquet": b"", "README.md": b"Loans"})
    values, notes = read()
    assert values == {
        "n": [1, 2, None, 3],
        "x": [1, 2, 0.5, 1],
        "job": ["rent", "own", "rent", "rent"],
        "flag": [True, False, None, None],
        "s": [1.5, 2, None, 1200.5],
    }
    assert "left out: 'README.md', 'c.parquet'" in notes
    assert "'flag' is read as empty where it is absent: 'b'" in notes


@pytest.mark.parametrize(
    ("first", "second", "wanted"),
    [
        ([10**15, 2], [Decimal("1.10"), None], [10**15, 2, 1.1, None]),
        (pa.array([2**63], pa.uint64()), [-1], [2**63, -1]),
        ([Decimal("0.3")], [Decimal("123.456")], [0.3, 123.456]),
        ([10, 200], ["30", " 4000", "NA"], [10, 200, 30, 4000, None]),
        ([10.0, 0.5], ["30", "7"], [10, 0.5, 30, 7]),
        ([100, 200], ["007", "120"], ["100", "200", "007", "120"]),
        (
            pa.array([0], pa.timestamp("ns")),
            [datetime(9999, 12, 31)],
            [datetime(1970, 1, 1), datetime(9999, 12, 31)],
        ),
    ],
)
def test_types_that_differ_between_files_lose_no_value(first, second, wanted):
    write({"a.parquet": {"x": first}, "b.parquet": {"x": second}})
    assert read()[0] == {"x": wanted}


def test_one_file_of_digits_as_text_makes_no_categories():
    write({"a.parquet": {"x": [10, 200]}, "b.parquet": {"x": ["30", "4000"]}})
    assert DataFile(Path("folder")).kinds() == {"x": "numbers"}


def test_folder_names_are_columns():
    places = ["y=10/c=a%2Fb", "y=9/c=__HIVE_DEFAULT_PARTITION__", "y=9/c=x/deeper"]
    write({f"{place}/0.parquet": {"n": [n]} for n, place in enumerate(places)})
    assert read()[0] == {"n": [1, 2, 0], "y": [9, 9, 10], "c": [None, "x", "a/b"]}


def test_large_files_are_split_and_small_ones_joined():
    numbers = np.arange(2000.0)
    write({"0.parquet": {"n": numbers[:1980]}, "1.parquet": {"n": numbers[1980:]}})
    table = Partitioned(DataFile(Path("folder")), None)
    sizes = list(table.map_partitions(len))
    assert 3 <= len(sizes) <= 6
    assert sizes[-1] % 50 == 0
    assert read()[0]["n"] == numbers.tolist()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"0.parquet": {"n": [1, 2]}, "1.parquet": {"n": ["3", "x"]}}, "'x' in row 4"),
        ({"0.parquet": {"n": [1]}, "sub/1.parquet": b"PAR1 cut"}, r"sub/1\.parquet: .*damaged"),
        ({"0.parquet": {"n": [1]}, "_delta_log/0.json": b"{}"}, "Delta"),
        ({"0.parquet": {"n": np.array([])}}, "no rows"),
    ],
)
def test_refusals(files, message):
    write(files)
    with pytest.raises(InputError, match=f"^folder: .*{message}"):
        read()


def test_init(run, folder, monkeypatch):
    command = "init {} --label status --favorable good --out {}.toml"
    run(command.format("data.csv", "file"))
    run(command.format("folder", "folder"))
    assert Path("folder.toml").read_text() == Path("file.toml").read_text()
    assert "--label" in run("init folder --favorable good", status=2).err
    monkeypatch.setattr(inputs, "_DESCRIBED_ROWS", 150)
    assert "sample of 150 of 300 rows" in run(command.format("folder", "sample")).err


def test_fit(run, rows, folder, model, where):
    printed = run(FIT.replace("data.csv", "folder") + " --test folder" + where)
    wanted = gp.compare(rows, rows["status"], model.threat, "logistic", (rows, rows["status"]))
    assert printed.out.split() == str(wanted).split()
    assert gp.load("model.json").coef_ == pytest.approx(model.coef_, abs=1e-6)


def test_audit(run, rows, folder, model, where):
    assert run("audit model.json folder" + where).out == run("audit model.json data.csv").out
    write({"part.11.parquet": rows[:50].assign(status=["good"] * 49 + [None])})
    assert "in row 350" in run("audit model.json folder" + where, status=2).err


@pytest.mark.parametrize(
    ("train", "kind"), [(light, "lightgbm"), (extreme, "json"), (forest, "skops")]
)
def test_audit_of_other_libraries(run, rows, folder, quick, address, train, kind):
    X = rows[["income", "years", "branch"]].astype({"branch": "category"})
    save(train(X, (rows["status"] == "good").astype(int)), kind)
    printed = run(f"audit model folder --threat threat.toml --scheduler {address}")
    assert printed.out == run("audit model data.csv --threat threat.toml").out


def test_predict(run, rows, folder, model, where):
    write({"part.11.parquet": (new := rows[:7].assign(branch="moon"))})
    printed = run("predict model.json folder" + where)
    wanted = model.acceptance_score(pd.concat([rows, new]))
    assert pd.read_csv(io.StringIO(printed.out))["score"].tolist() == pytest.approx(wanted)
    assert "'moon' (7 of 307 rows)" in printed.err
    write({"part.12.parquet": new.assign(income=np.inf)})
    assert "in row 308" in run("predict model.json folder" + where, status=2).err


def test_workers_read_only_parquet(run, model, address):
    printed = run(f"audit model.json data.csv --scheduler {address}", status=2)
    assert "data.csv: Workers read only Parquet" in printed.err


def test_an_absent_scheduler_gets_one_message(run, folder, model, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as server:
        closed = f"tcp://127.0.0.1:{server.getsockname()[1]}"
    printed = run(f"predict model.json folder --scheduler {closed}", status=2)
    assert printed.err.startswith(f"Error: No Dask scheduler answers at {closed}.")
    assert printed.err.count("\n") == 1


def test_without_dask_a_folder_is_read_into_memory(run, folder, model, monkeypatch):
    monkeypatch.setattr(inputs, "MANAGEABLE_ROWS", 0)
    for module in (inputs, cluster):
        monkeypatch.setattr(module, "find_spec", lambda name: None)
    assert "All rows are read into memory" in run("audit model.json folder").err
    assert '".[dask]"' in run("audit model.json folder --scheduler x", status=2).err


def test_a_large_folder_is_read_whole_for_a_learner_that_needs_it(run, folder, monkeypatch):
    monkeypatch.setattr(inputs, "MANAGEABLE_ROWS", 0)
    monkeypatch.setattr(inputs, "Partitioned", None)
    run("fit folder --threat threat.toml --out trees.json --learner boosting")
    assert isinstance(gp.load("trees.json"), gp.StrategicBoostingClassifier)


def test_a_policy_reads_the_columns_of_its_stakes_and_groups(run, rows, where, quick):
    rows["amount"], rows["region"] = 100 + rows.index % 7, np.where(rows.index % 4, "a", "b")
    rows.to_csv("data.csv", index=False)
    write({"0.parquet": rows[:150], "1.parquet": rows[150:]})
    save(light(rows[["income", "years"]], rows["status"]), "lightgbm")
    stakes = 'stakes = { false_accept = "2 * amount", false_reject = 90 }\n'
    threat = THREAT.replace('"user_id"', '"user_id", "amount", "region"')
    Path("threat.toml").write_text(stakes + threat + POLICY)
    for command in [
        FIT + " --test data.csv --by region --current model",
        "audit model.json data.csv --by region",
        "audit model data.csv --threat threat.toml --max-rejected 5% --by region",
        "predict model.json data.csv --checked payslip",
    ]:
        wanted = run(command).out
        printed = run(command.replace("data.csv", "folder") + where).out
        assert re.findall(r"\d+\.\d{1,3}", printed) == re.findall(r"\d+\.\d{1,3}", wanted) != []
