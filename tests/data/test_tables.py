"""A table gives the same frame however it was saved, or an error that names the cause."""

import bz2
import datetime
import gzip
import io
import lzma
import pickle
import uuid
import zipfile
from decimal import Decimal
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gameproof import InputError
from gameproof._util.files import replacing
from gameproof.data.readers import delimited, json_lines, source, streams
from gameproof.data.readers.data_file import DataFile

CLEAN = "age,rate,job\n30,1.5,fixed\n41,,café\n52,-0.25,\n"
VALUES = {"age": [30, 41, 52], "rate": [1.5, None, -0.25], "job": ["fixed", "café", None]}


def values(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Reads content whole. Streaming in tiny chunks must give the same values, notes or error."""

    def outcome(way, expected, options):
        notes = []
        try:
            return way(
                DataFile(tmp_path / "data.csv", expected, note=notes.append, **options)
            ), notes
        except InputError as error:
            return str(error), []

    def read(content, expected=None, notes=None, **options):
        content = parquet(content) if isinstance(content, pa.Table) else content
        (tmp_path / "data.csv").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        whole, noted = outcome(lambda file: values(file.read().frame), expected, options)
        with monkeypatch.context() as patch:
            patch.setattr(source, "CHUNK_ROWS", 1)
            patch.setattr("gameproof.data.readers.parquet.CHUNK_ROWS", 2)
            patch.setattr(delimited, "_BLOCK_PER_COLUMN", 1)
            patch.setattr(json_lines, "_BLOCK", 1)
            patch.setattr(delimited, "_BLOCK", max(5, len(content) // 50))
            streamed = outcome(lambda file: values(pd.concat(file.stream())), expected, options)
        assert (streamed[0], sorted(streamed[1])) == (whole, sorted(noted))
        if isinstance(whole, str):
            raise InputError(whole)
        if notes is not None:
            notes += [note.split("data.csv: ")[1] for note in noted]
        return whole

    return read


def parquet(table, **options):
    pq.write_table(table, file := io.BytesIO(), **options)
    return file.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def zipped(**members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def short(value):
    return str(value)[:30].encode("ascii", "ignore").decode() if isinstance(value, str) else ""


SHEET = [list(VALUES), *zip(*VALUES.values(), strict=True)]
LINES = pd.DataFrame(VALUES).to_json(orient="records", lines=True, force_ascii=False)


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
        pa.table(VALUES | {"rate": ["1.5", "n/a", "-0.25"]}),
        CLEAN.encode("utf-16"),
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        CLEAN.encode("cp1252"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Loans, 2026\n\n" + CLEAN.replace(",", ";").replace(".", ","),
        "Loans,,\n,,\n" + CLEAN,
        LINES,
        LINES.replace("\n", "\r\n \r\n").replace("null", '"n/a"').encode("utf-16"),
        LINES.replace('"rate":null,', "").replace("30", '"30.0"'),
        workbook(data=SHEET),
        workbook(data=[["Loans"], [], *([None, *row] for row in SHEET)]),
        workbook(data=[*SHEET[:2], [], ["41", "#N/A", " café "], SHEET[3]]),
    ],
    ids=short,
)
def test_ways_to_save_one_table(read, content):
    assert read(content) == VALUES


@pytest.mark.parametrize(
    "content",
    [CLEAN.encode("cp1252"), LINES.encode(), parquet(pa.table(VALUES)), workbook(a=SHEET)],
    ids=short,
)
@pytest.mark.parametrize(
    "pack",
    [
        gzip.compress,
        bz2.compress,
        lzma.compress,
        lambda content: pa.compress(content, "zstd", asbytes=True),
        lambda content: zipped(**{"a/table": content, "__MACOSX/a/._table": "x"}),
    ],
)
def test_compression_makes_no_difference(read, content, pack):
    assert read(pack(content)) == VALUES


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("rows", [(0, 0), (30_000, 0), (0, 30_000)])
def test_the_encoding_is_found_wherever_it_shows(read, encoding, rows):
    notes = []
    content = "a;b\n" + "1;x\n" * rows[0] + "2;Müller €\n" * (1 + rows[1])
    assert read(content.encode(encoding), notes=notes)["b"][-1] == "Müller €"
    assert ["Windows-1252" in note for note in notes] == [True] * (encoding == "cp1252")


def test_a_name_is_never_a_url_or_a_pattern(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("file:[a]*.parquet", "a.parquet", 'it\'s "{a}?".parquet'):
        Path(name).write_bytes(parquet(pa.table({"name": [name]})))
        assert values(DataFile(Path(name)).read().frame) == {"name": [name]}


@pytest.mark.parametrize(
    "pack",
    [bz2.compress, lambda content: zipped(a=content), lambda _: pa.table({"a": pa.nulls(9**7)})],
)
def test_a_bomb_is_refused(read, monkeypatch, pack):
    monkeypatch.setattr(streams, "_HARMLESS_BYTES", 10**6)
    with pytest.raises(InputError, match="over 500 times its size"):
        read(pack(b"a\n" + b"0\n" * 10**6))


def test_expected_names_find_the_header_and_the_sheet(read):
    expected, notes = {"age": "numbers", "job": []}, []
    assert read("exported,by,me\nperson,loan,person\n" + CLEAN, expected, notes) == VALUES
    assert read(workbook(notes=[["age", "in years"]], data=SHEET), expected, notes) == VALUES
    assert notes == [
        "Rows above the column names are left out (2).",
        "Sheet 'data' is read, since columns are missing from 'notes'.",
    ]
    with pytest.raises(InputError, match="The sheets 'train', 'test' all have"):
        read(workbook(train=SHEET, test=SHEET), expected)


def test_a_key_may_first_appear_in_the_last_record(read):
    content = '{"a": 1}\n{"a": true}\n{"a": 3, "b": "x"}'
    wanted = {"a": [1, 1, 3], "b": [None, None, "x"]}
    assert read(content, {"a": "numbers", "b": ["x"]}, streamed=True) == wanted


def test_other_columns_settle_a_mark_that_one_leaves_open(read):
    assert read("a;b\n1,125;2,5\n7;1\n")["a"] == [1.125, 7]
    assert read("a;b\n1.125;2,5\n7;1\n")["a"] == [1125, 7]
    assert read("a\tb\n1.125\t2,5\n7\t1\n", notes=(notes := []))["a"] == [1125, 7]
    assert notes == ["Column 'a': ',' is read as the decimal mark, as in other columns."]
    mixed = workbook(data=[["a", "b", "c"], ["1.125", "2,5", 1.125]])
    assert read(mixed, {"a": "numbers", "b": "numbers"}, others=False)["a"] == [1125]
    assert read(mixed, {"c": "numbers", "b": "numbers"}, others=False)["c"] == [1.125]
    assert read('a,b\n"1,125",2.5\n7,1\n')["a"] == [1125, 7]


def test_dates_are_dates_or_text(read, tmp_path):
    day = datetime.date(2026, 1, 31)
    assert read(pa.table({"a": [day, None]}))["a"] == [pd.Timestamp(day), None]
    assert read(workbook(data=[["a"], [day]]))["a"] == ["2026-01-31"]
    for form in ("%d.%m.%Y", "%m/%d/%y", "%d %b %Y", "%Y-%m-%d %H:%M", "%d %b", "%c"):
        days = pd.date_range(day, periods=30).strftime(form).tolist()
        assert read(column(*days))["x"] == days
        assert DataFile(tmp_path / "data.csv").kinds()["x"] == days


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
        ('a,b,c\n1,2,3\n1,"x,3\n2,y,4', "Row 2 opens a quote"),
        ("a,,c\n1,2,3\n", "Column 2 has values but no name"),
        (CLEAN.encode("utf-16-le"), "not UTF-8, UTF-16 or Windows-1252"),
        (("a,b\n" + "1,é\n" * 40_000).encode() + b"2,\xe9\n", "text throughout"),
        (gzip.compress(CLEAN.encode())[:-12], "cut short"),
        (zipped(a=CLEAN, b=CLEAN), "must hold one table, and this one holds 'a', 'b'"),
        (parquet(pa.table(VALUES))[:-9], "damaged"),
        (zipped(**{"[Content_Types].xml": ""}), "workbook is damaged"),
        ('[{"a": 1}]', "Line 1 is not one JSON object"),
        ('{"a": 1}\n\n{"a": 2},\n', "Line 3 is not one JSON object"),
        ('{"a": 1}\n{"a": 2}\n{"a": "two"}', "'two' in row 3"),
        (workbook(data=[["a"], [1], [2], ["#DIV/0!"]]), "'#DIV/0!' in row 3"),
        (pa.table({"x": ["1.5", "2", "oops"]}), "'oops' in row 3"),
        (column("1,5", 7, 8, 9, "2.5"), "two ways: '1,5', and '2.5' in row 5"),
        (column("2.5", 7, 8, 9, "1,5"), "two ways: '2.5', and '1,5' in row 5"),
        (column(1, 2, "#DIV/0!", 4), "'#DIV/0!' in row 3.*--categorical 'x'"),
        (column(*range(500), "l2"), "'l2' in row 501"),
        (column("1,5", "2,25", "oops"), "'oops' in row 3"),
        (column(800, "1,200"), "'1,200' in row 2, where the mark could be for thousands"),
        ("x;y\n800;1\n1.200;1\n", "'1.200' in row 2, where the mark could be for thousands"),
        (column(*(f"${n}" for n in range(30))), r"'\$0' in row 1"),
        (pa.table({"x": [*map(str, range(30)), "oops"]}), "'oops' in row 31"),
    ],
    ids=short,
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
        (["1,200", "7", "8", "9", "3,400.5"], "numbers", [1200, 7, 8, 9, 3400.5]),
        (["1,200", "7", "8", "9", "3,5"], "numbers", [1.2, 7, 8, 9, 3.5]),
        (
            ["1.234,5", "1\N{NO-BREAK SPACE}234,5", "\N{MINUS SIGN}2"],
            "anything",
            [1234.5, 1234.5, -2],
        ),
        (
            ["Rent", "rent", "own", "RENT", "rent"],
            "anything",
            ["rent", "rent", "own", "rent", "rent"],
        ),
        (["Good", "bad", "bad", "BAD"], [], ["Good", "bad", "bad", "bad"]),
        (["a", "A"], "text", ["a", "A"]),
        (["a", "A", "RENT"], ["a", "A", "rent"], ["a", "A", "rent"]),
        (["1.0", "3+"], ["1", "3+"], ["1", "3+"]),
        (["1.0", "3+", ""], [1, "3+"], [1, "3+", None]),
    ],
)
def test_cells_are_read_as_the_column_means_them(read, cells, kind, wanted):
    assert read(column(*cells), {"x": kind})["x"] == wanted


def test_choices_are_announced(read):
    notes = []
    read(",zip,job\n0,01234,NA\n,,\n1,90210,cook\n2,90210,Cook\n", notes=notes)
    assert notes == [
        "The first column has no name, so it is left out as row numbers.",
        "Empty rows are left out (1).",
        "Column 'zip' is read as categories: it looks like codes.",
        "Column 'job': 'NA' is read as an empty cell.",
        "Column 'job': 'Cook' is read as 'cook'.",
    ]


def test_expected_names_match_in_any_case_unless_both_exist(read):
    assert read("AGE,x\n1,2\n", {"age": "numbers"}, others=False) == {"age": [1]}
    assert read("AGE,age\n1,2\n", {"age": "numbers"}, others=False) == {"age": [2]}
    with pytest.raises(InputError, match=r"no column 'agee'.*Did you mean 'age'"):
        read(CLEAN, {"agee": "numbers"})


def test_empty_rows_can_keep_their_place(read):
    assert read("a,b\n1,2\n,\n3,4\n,\n", streamed=True)["a"] == [1, None, 3]
    assert read("a\n1\n\n3\n", streamed=True)["a"] == [1, None, 3]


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


def test_dates_from_spark_reach_the_year_9999(read):
    days = [datetime.datetime(9999, 12, 31), datetime.datetime(2026, 1, 31, 12)]
    content = parquet(pa.table({"a": days}), use_deprecated_int96_timestamps=True)
    assert read(content)["a"] == days


def test_uuid_keys_are_text(read):
    keys = [uuid.UUID(int=2**127 + 255), None, uuid.UUID(int=0)]
    stored = pa.array([key and key.bytes for key in keys], pa.binary(16))
    for cells in [stored, stored.cast(pa.uuid())] if hasattr(pa, "uuid") else [stored]:
        assert read(pa.table({"key": cells}))["key"] == [key and str(key) for key in keys]


@pytest.mark.parametrize("label", ["income", "high", "low"])
@pytest.mark.parametrize(
    "rows",
    [
        [[39, "Shop", "low"], [50, "Farm", "high"], [38, "Shop", "high"], [41, "Mill", "low"]],
        [[0.5, 0.5, "?", "low"], [1.5, 2, 3, "high"], [2.5, 1, 4, "high"], [-1, 7, 5, "low"]],
    ],
)
def test_a_missing_header_is_named(read, rows, label):
    for content in (pd.DataFrame(rows * 2).to_csv(header=False, index=False), workbook(a=rows * 2)):
        with pytest.raises(InputError, match="no header row"):
            read(content, {label: []})


@pytest.mark.parametrize(
    ("content", "label"),
    [
        ("0,1,2\n0,1,2\n1,1,2\n0,0,1\n", "2"),
        ("400.5,401.0,y\n0.1,0.2,a\n0.3,0.4,b\n", "y"),
        ("text,spam\nhello,ham\nbuy,spam\n", "spam"),
        ("a,y\nu,v\na,y\nw,x\n", "y"),
    ],
)
def test_names_that_resemble_data_are_still_names(read, content, label):
    assert ",".join(read(content, {label: []})) == content.split()[0]


def test_a_block_may_end_anywhere_in_a_row(tmp_path, monkeypatch):
    cells = ['a "b",\n\nc', 'x"', "é", '""', "last"]
    pd.DataFrame({"a": cells, "b": cells}).to_csv(path := tmp_path / "t.csv", index=False)
    monkeypatch.setattr(delimited, "_BLOCK_PER_COLUMN", 0)
    for size in range(1, 30):
        monkeypatch.setattr(delimited, "_BLOCK", size)
        assert values(DataFile(path, {"a": "text"}).read().frame) == {"a": cells, "b": cells}
    monkeypatch.setattr(delimited, "_BLOCK", 3)
    monkeypatch.setattr(delimited, "LONGEST_ROW", 5)
    with pytest.raises(InputError, match="is longer than"):
        DataFile(path).read()


def test_an_error_about_a_cell_has_its_row_and_column(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "CHUNK_ROWS", 10)
    monkeypatch.setattr(delimited, "_BLOCK", 10)
    (path := tmp_path / "t.csv").write_text(column(*range(2000), "in row 5"))
    with pytest.raises(InputError, match="'in row 5' in row 2,001") as refusal:
        list(DataFile(path).stream())
    error = pickle.loads(pickle.dumps(refusal.value)).shifted(7)  # as it comes from a worker
    assert (error.row, error.column) == (2007, "x")
    assert "'in row 5' in row 2,008" in str(error)


def test_nested_parquet_is_left_out_unless_it_is_needed(read):
    table, notes = pa.table({"x": [[1], [2]], "y": [1, 2]}), []
    assert read(table, notes=notes) == {"y": [1, 2]}
    assert "so it is left out" in notes[0]
    with pytest.raises(InputError, match="neither numbers nor text"):
        read(table, {"x": "numbers"})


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


def test_formulas_that_were_never_computed_are_refused(tmp_path):
    book = openpyxl.Workbook()
    for row in [["a", "b"], [1, 2], [3, 4]]:
        book.active.append(row)
    book.create_sheet("sums").append(["=1+1"])
    book.save(path := tmp_path / "book.xlsx")
    assert DataFile(path, {"a": "numbers"}).read().frame["b"].tolist() == [2, 4]
    book.active["B3"] = "=A3+1"
    book.save(path)
    with pytest.raises(InputError, match="never computed"):
        DataFile(path, {"a": "numbers"})
