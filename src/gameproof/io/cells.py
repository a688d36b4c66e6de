"""Parse CSV and Parquet files into named columns. The cells of a CSV file stay text."""

import csv
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from gameproof.errors import InputError

HEADER_RULE = "The first line must hold the column names, with nothing above them."
_NOT_TEXT = "This is not UTF-8 text. Save it as 'CSV UTF-8', or as Parquet named *.parquet."
_LONGEST_ROW = 1 << 24


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".parq", ".pq")


def parquet_cells(path: Path, named: Collection[str]) -> pa.Table:
    """The file's columns. An index that pandas stored is one only if it is among `named`."""
    try:
        with _opened(path) as file:
            table = pyarrow.parquet.ParquetFile(file).read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"This is not Parquet, or it is damaged. {error}") from None
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    return table.drop_columns([n for n in table.column_names if n in index and n not in named])


def csv_cells(path: Path) -> tuple[pa.Table, str]:
    """The trimmed cells, null where empty, and the separator between them."""
    separator, width = _header_shape(path)
    ragged = []

    def on_ragged(row: Any) -> str:
        if not row.text.strip(separator + " \t"):
            return "skip"
        ragged.append(row)
        return "error"

    keys = [str(position) for position in range(width)]
    try:
        with _opened(path) as file:
            table = pyarrow.csv.read_csv(
                file,
                # Threads would lose the row numbers.
                pyarrow.csv.ReadOptions(
                    column_names=keys, use_threads=False, block_size=_LONGEST_ROW
                ),
                # With one column, a blank line is a row whose cell is empty.
                pyarrow.csv.ParseOptions(
                    delimiter=separator,
                    newlines_in_values=True,
                    ignore_empty_lines=width > 1,
                    invalid_row_handler=on_ragged,
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
            )
    except pa.ArrowInvalid as error:
        if ragged:
            raise InputError(_ragged_message(ragged[0], separator)) from None
        if "UTF8" in str(error):
            raise InputError(_NOT_TEXT) from None
        raise InputError(f"This is not valid CSV. Is a quote left open? ({error})") from None
    # Arrow lets a quote that is never closed swallow the rest of the file.
    last = table.columns[-1][-1].as_py()
    if last.endswith(("\n", "\r")) and separator in last and not _ends_by_closing_a_quote(path):
        raise InputError(f"Row {len(table) - 1:,} opens a quote that is never closed. Remove it.")
    names = [column[0].as_py() for column in table.columns]
    return pa.table([trimmed(column[1:]) for column in table.columns], names), separator


def trimmed(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text without its padding, and null where nothing is left."""
    cells = pc.utf8_trim(cells, " \t\r\n\0\N{NO-BREAK SPACE}")
    empty = pc.equal(cells, "")
    return pc.if_else(empty, None, cells) if pc.any(empty).as_py() else cells


def _opened(path: Path) -> pa.NativeFile:
    return pa.OSFile(os.fsencode(path))


def _ends_by_closing_a_quote(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 4096))
        end = file.read().rstrip()
    return (len(end) - len(end.rstrip(b'"'))) % 2 == 1


def _header_shape(path: Path) -> tuple[str, int]:
    """The separator, and the number of columns."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            line = next((line for line in file if line.strip()), None)
            if line is None:
                raise InputError("The file is empty.")
            if "\0" in line:
                raise InputError(_NOT_TEXT)
            try:
                separator = csv.Sniffer().sniff(line, ",;\t|").delimiter
            except csv.Error:  # one column
                separator = ","
            file.seek(0)
            rows = csv.reader(file, delimiter=separator)
            return separator, len(next(row for row in rows if len(row) > 1 or "".join(row).strip()))
    except UnicodeDecodeError:
        raise InputError(_NOT_TEXT) from None
    except (csv.Error, StopIteration):
        raise InputError(f"This is not valid CSV. {HEADER_RULE}") from None


def _ragged_message(row: Any, separator: str) -> str:
    remedy = f"Give it one cell per column, with quotes around any that holds {separator!r}."
    return (
        f"Row {row.number - 1:,} has {row.actual_columns} cells where the header has "
        f"{row.expected_columns}: {row.text[:60]!r}. {remedy} {HEADER_RULE}"
    )
