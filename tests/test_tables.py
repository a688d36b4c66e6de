"""A table gives the same frame however it was saved, or an error that names the cause."""

import io
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gameproof import InputError
from gameproof.io.atomic import replacing
from gameproof.io.predictions import write_csv
from gameproof.io.tables import read_table

CLEAN = "age,rate,job\n30,1.5,fixed\n41,,café\n52,-0.25,\n"
VALUES = {"age": [30, 41, 52], "rate": [1.5, None, -0.25], "job": ["fixed", "café", None]}


def values(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


@pytest.fixture
def read(tmp_path):
    def read(content, expected=None, **options):
        if isinstance(content, pa.Table):
            pq.write_table(content, path := tmp_path / "data.parquet")
        else:
            path = tmp_path / "data.csv"
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return values(read_table(path, expected, **options))

    return read


def column(*cells):
    return "x,y\n" + "".join(f'"{cell}",1\n' for cell in cells)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\N{BYTE ORDER MARK}" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        "\n" + CLEAN.replace("\n", "\n\n  \n") + ",,\n,,\n",
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("41,,", "41.0,n/a,").replace("25,", "25,NA"),
        CLEAN.replace("é", "e\N{COMBINING ACUTE ACCENT}"),
        pd.DataFrame(VALUES).to_csv(),
        pa.table(VALUES),
        pa.Table.from_pandas(pd.DataFrame(VALUES, index=[7, 3, 9])),
    ],
)
def test_ways_to_save_one_table(read, content):
    assert read(content) == VALUES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "The file is empty"),
        ("a,b\n", "no rows"),
        ("a,b\n,\n", "no rows"),
        ("a,b,a\n1,2,3\n", "More than one column is named 'a'"),
        ("a,b\n1,2\n3\n", "Row 2 has 1 cells where the header has 2"),
        ("a,b\n1,2\n3,4,5\n", "Row 2 has 3 cells where the header has 2"),
        ('a,b\n1,"x\n2,y\n3,z\n', "Row 1 opens a quote"),
        ("Report\n" + CLEAN, "first line must hold the column names"),
        ("Report,,\n" + CLEAN, "first line must hold the column names"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (("a,b\n" + "1,x\n" * 9000 + "2,é\n").encode("cp1252"), "not UTF-8"),
        (column(1, 2, "#DIV/0!", 4), "'#DIV/0!' in row 3.*--categorical 'x'"),
        (column(*range(500), "l2"), "'l2' in row 501"),
        (column("1,5", "2,25", "oops"), "'oops' in row 3"),
        (column(800, "1,200"), "'1,200' in row 2, where ',' could mark thousands"),
        ("x;y\n800;1\n1.200;1\n", "'1.200' in row 2, where '.' could mark thousands"),
        (column(*(f"${n}" for n in range(30))), r"'\$0' in row 1, and 29 more"),
        (column("1,200.50", "3,400.00", "5,000.10"), "'1,200.50' in row 1"),
        (pa.table({"x": [*map(str, range(30)), "oops"]}), "'oops' in row 31"),
        (pa.table({"x": [[1], [2]]}), "neither numbers nor text"),
    ],
    ids=lambda value: str(value)[:30].encode("ascii", "ignore").decode(),
)
def test_refusals_name_the_file_and_cause(read, content, message):
    with pytest.raises(InputError, match=rf"data\.\w+: .*{message}"):
        read(content)


@pytest.mark.parametrize(
    ("cells", "kind", "wanted"),
    [
        (["DE", "NA", ""], "anything", ["DE", "NA", None]),
        (["None", "Basic", ""], "anything", ["None", "Basic", None]),
        (["1", "None", "?", "NULL"], "anything", [1, None, None, None]),
        (["007", "120", "NA"], "anything", ["007", "120", None]),
        (["09", "41"], "anything", [9, 41]),
        (["36 months", "60 months"], "anything", ["36 months", "60 months"]),
        (["TRUE", "false", ""], "anything", [True, False, None]),
        (["0.1", "1e-3", "+4"], "anything", [0.1, 0.001, 4]),
        (["", ""], "anything", [None, None]),
        (["007", "120"], "numbers", [7, 120]),
        (["1", "2", "3+"], "text", ["1", "2", "3+"]),
        (["1.0", "2"], [], [1, 2]),
        (["1.0", "2"], [1, 2, 3], [1, 2]),
        (["007", "7"], ["007", "7", "x"], ["007", "7"]),
        (["NA", "NA"], ["DE", "NA"], ["NA", "NA"]),
        (["NA", "RENT", "boat"], [" rent", "own"], [None, " rent", "boat"]),
        (["", ""], ["rent"], [None, None]),
    ],
)
def test_cells_are_read_as_the_column_means_them(read, cells, kind, wanted):
    assert read(column(*cells), {"x": kind})["x"] == wanted


def test_choices_are_announced(read):
    notes = []
    read(",zip,job\n0,01234,NA\n1,90210,cook\n,,\n", note=notes.append)
    assert [note.split("data.csv: ")[1] for note in notes] == [
        "Empty rows are left out (1).",
        "The first column has no name, so it is left out as row numbers.",
        "Column 'zip' is read as categories: it looks like codes.",
        "Column 'job': 'NA' is read as an empty cell.",
    ]


def test_expected_names_match_in_any_case_unless_both_exist(read):
    assert read("AGE,x\n1,2\n", {"age": "numbers"}, others=False) == {"age": [1]}
    assert read("AGE,age\n1,2\n", {"age": "numbers"}, others=False) == {"age": [2]}
    with pytest.raises(InputError, match=r"no column 'agee'.*Did you mean 'age'"):
        read(CLEAN, {"agee": "numbers"})


def test_empty_rows_can_keep_their_place(read):
    assert read("a,b\n1,2\n,\n3,4\n,\n", keep_empty_rows=True)["a"] == [1, None, 3]
    assert read("a\n1\n\n3\n", keep_empty_rows=True)["a"] == [1, None, 3]


def test_parquet_keeps_its_types(read):
    table = pa.table(
        {
            "zip": ["10", "20"],
            "plan": pa.array(["NA", None]).dictionary_encode(),
            "sum": [Decimal("1.50"), None],
            "flag": [True, None],
            "code": [7, 8],
        }
    )
    assert read(table, {"code": ["7", "x"]}) == {
        "zip": ["10", "20"],
        "plan": ["NA", None],
        "sum": [1.5, None],
        "flag": [True, None],
        "code": ["7", "8"],
    }


def test_csv_output_holds_no_formulas_or_escapes():
    file = io.BytesIO()
    write_csv(np.array(["=1+1", "a,\x1b[2J"], object), np.array([-1.5, 2.0]), file)
    assert file.getvalue() == b'decision,score\n"\'=1+1",-1.5\n"a,\\x1b[2J",2\n'
    write_csv(np.array([-1, 1]), np.array([-0.5, 0.5]), file := io.BytesIO())
    assert file.getvalue() == b"decision,score\n-1,-0.5\n1,0.5\n"


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "out.txt"
    path.write_text("old")

    def write_until_the_disk_is_full():
        with replacing(path) as draft:
            draft.write_text("ne")
            raise OSError(28, "full")

    with pytest.raises(OSError, match=r"out\.txt"):
        write_until_the_disk_is_full()
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])
