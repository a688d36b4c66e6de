"""Read a CSV file, a Parquet file or mail into a data frame whose columns have the right types."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any, Literal, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gameproof.errors import InputError, listing, suggestion
from gameproof.io.cells import HEADER_RULE, csv_cells, is_parquet, parquet_cells, trimmed
from gameproof.io.columns import TextColumn, as_series, holds_text, tidy
from gameproof.io.mail import is_mail, read_mail

# What a column should hold. A list stands for categories, and holds those known so far.
# "text" is categories that are never numbers, and "prose" is free text, kept as it is.
Kind: TypeAlias = Literal["numbers", "text", "prose", "anything", "unused"] | list[Any]
Note: TypeAlias = Callable[[str], None]

_TOTALS = ("total", "totals", "grand total", "sum")


def read_table(
    path: Path,
    expected: Mapping[str, Kind] | None = None,
    source: str = "the command",
    *,
    others: bool = True,
    keep_empty_rows: bool = False,
    labelled: bool = True,
    note: Note = lambda message: None,
) -> pd.DataFrame:
    """Read the `expected` columns, all of which must exist, and the `others` if asked.

    `source` is who expects them, for messages. `keep_empty_rows` keeps those between other rows of
    a CSV file, so that results line up with it. `note` is told of each choice made for the user.
    Mail is sorted into folders if `labelled`, and its rows are indexed by the name of the message.
    """
    expected = expected or {}
    path.stat()  # the usual error for a missing file

    def noted(message: str) -> None:
        note(f"{path}: {message}")

    try:
        messages = None
        if is_mail(path):
            mail = read_mail(path, labelled=labelled, note=noted)
            table, separator = pa.Table.from_pandas(mail, preserve_index=False), None
            messages, expected = mail.index, {"text": "prose", **expected}
        elif not path.is_file():
            raise InputError("This is not a file. Name a CSV or Parquet file, or a folder of mail.")
        elif is_parquet(path):
            table, separator = parquet_cells(path, expected), None
        else:
            table, separator = csv_cells(path)
            table = _without_empty_rows(table, keep_empty_rows, noted)
            if len(table) and str(table[0][-1]).casefold().rstrip(":") in _TOTALS:
                noted("The last row looks like totals, but is read as data. Delete it if so.")
        table = _with_names(table, expected, source, noted)
        if not len(table):
            raise InputError("The file has column names but no rows.")
        columns = {
            name: _typed(name, column, expected.get(name, "anything"), separator, noted)
            for name, column in zip(table.column_names, table.columns, strict=True)
            if others or name in expected
        }
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    rows = pd.DataFrame(columns, copy=False)
    return rows if messages is None else rows.set_axis(messages)


def _without_empty_rows(table: pa.Table, keep_inner: bool, note: Note) -> pa.Table:
    if not all(column.null_count for column in table.columns):
        return table
    kept = reduce(pc.or_, (column.is_valid() for column in table.columns)).to_numpy()
    if keep_inner and kept.any():
        kept[: len(kept) - kept[::-1].argmax()] = True
    if not kept.all():
        note(f"Empty rows are left out ({len(kept) - kept.sum():,}).")
    return table.filter(kept)


def _with_names(table: pa.Table, expected: Mapping[str, Kind], source: str, note: Note) -> pa.Table:
    """Drop the nameless columns that exports add, and spell the other names as expected."""
    names = [tidy(name) for name in table.column_names]
    for position, column in enumerate(table.columns):
        if not names[position] and column.null_count < len(column):
            if position:
                raise InputError(f"Column {position + 1} has values but no name. {HEADER_RULE}")
            note("The first column has no name, so it is left out as row numbers.")
    table = table.select([position for position, name in enumerate(names) if name])
    names = [name for name in names if name]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"More than one column is named {listing(repeated)}. Rename the others.")
    spelling = _spellings(names, list(expected), source)
    return table.rename_columns([spelling.get(name, name) for name in names])


def _spellings(names: Sequence[str], expected: Sequence[str], source: str) -> dict[str, str]:
    """The expected name of each column that has one. Letter case counts only where it must."""
    claimed = {tidy(name) for name in expected}
    unclaimed = defaultdict(list)
    for name in names:
        if name not in claimed:
            unclaimed[name.casefold()].append(name)
    present, spelling = set(names), {}
    for name in expected:
        found = [tidy(name)] if tidy(name) in present else unclaimed.pop(tidy(name).casefold(), [])
        if len(found) != 1:
            shown = [n[:60] for n in names]  # without a header, these are the first row's texts
            raise InputError(
                f"There is no column {name!r}, which {source} names. {suggestion(name, shown)}"
            )
        spelling[found[0]] = name
    return spelling


def _typed(
    name: str, column: pa.ChunkedArray, kind: Kind, separator: str | None, note: Note
) -> pd.Series:
    if kind == "unused":
        return pd.Series(float("nan"), pd.RangeIndex(len(column)))
    if separator is None:
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
            if kind == "anything":
                return as_series(column).astype("category")
        if pa.types.is_decimal(column.type) or pa.types.is_null(column.type):
            column = column.cast(pa.float64())
        wants_text = kind in ("text", "prose") or (isinstance(kind, list) and holds_text(kind))
        if _holds_numbers(column.type) and not wants_text:
            return as_series(column)
        try:
            column = column.cast(pa.large_string())
        except pa.ArrowException:
            raise InputError(
                f"Column {name!r} holds {column.type}, which is neither numbers nor text. "
                "Convert it, or drop it from the file."
            ) from None
        if kind != "prose":
            column = trimmed(column)
    text = TextColumn(name, column, separator, note)
    if kind == "prose":
        return text.as_prose()
    if isinstance(kind, list):
        return text.as_categories(kind)
    return {"numbers": text.as_numbers, "text": text.as_text, "anything": text.as_found}[kind]()


def _holds_numbers(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind == pa.bool_())
