"""Open the sheet of a workbook that holds the table."""

import re
import zipfile
from collections.abc import Collection
from typing import IO
from xml.etree import ElementTree

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum

from gameproof._util.errors import InputError, listing
from gameproof.data.readers.header import TOP_ROWS, Header
from gameproof.data.readers.source import UNTYPED, Note, Source, joined


def open_workbook(
    file: IO[bytes], expected: Collection[str], keep_empty: bool, note: Note
) -> Source:
    """Cells become text, because any cell of a column may have a type of its own."""
    try:
        book = CalamineWorkbook.from_filelike(file)
        names = [s.name for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
        tops = {name: _rows(book, name, TOP_ROWS) for name in names}
        headers = {name: Header(top, expected) for name, top in tops.items() if top}
        name = _sheet_with_table(headers, note)
        header = headers[name]
        below = _rows(book, name)[header.position + 1 :]
    except CalamineError as error:
        raise InputError(
            f"This workbook is damaged, locked or too large ({error}). Save its table as CSV."
        ) from None
    _refuse_uncomputed(file, name)
    empty = header.schema().empty_table()
    columns = [pa.array(column, UNTYPED) for column in zip(*below, strict=True)]
    tables = [pa.table(columns, header.names)] if below else []
    return Source.of(joined([empty, *header.data(tables, keep_empty, note)]))


def _sheet_with_table(headers: dict[str, Header], note: Note) -> str:
    if not headers:
        raise InputError("The workbook is empty.")
    most = max(header.matches for header in headers.values())
    fitting = [name for name, header in headers.items() if header.matches == most]
    if len(fitting) > 1:
        raise InputError(
            f"The sheets {listing(fitting)} {'all have' if most else 'all lack'} the columns that "
            "are needed. Save the right one as a file of its own."
        )
    if others := [name for name in headers if name != fitting[0]]:
        note(f"Sheet {fitting[0]!r} is read, since columns are missing from {listing(others)}.")
    return fitting[0]


def _refuse_uncomputed(file: IO[bytes], sheet: str) -> None:
    """Programs store a formula with no value or with 0, and ask Excel to compute it on opening."""
    archive = zipfile.ZipFile(file) if zipfile.is_zipfile(file) else None
    if archive is None or "xl/workbook.xml" not in archive.namelist():
        return
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    if not any(each.get("fullCalcOnLoad") in ("1", "true") for each in book.iter()):
        return
    entry = next(each for each in book.iterfind(".//{*}sheet") if each.get("name") == sheet)
    link = next(value for key, value in entry.items() if key.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
    cells = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    if re.search(rb"</f>(<v ?/>|<v>0?</v>|</c>)", cells):
        raise InputError(
            f"Sheet {sheet!r} has formulas that were never computed. Open the file in a "
            "spreadsheet program, and save it again."
        )


def _rows(book: CalamineWorkbook, sheet: str, most: int | None = None) -> list[list[str]]:
    rows = book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(
        nrows=most, preserve_errors=True
    )
    return [list(map(_text, row)) for row in rows]


def _text(cell: object) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        return text + "0" * (text[-4:-3] == "." and "e" not in text)  # 1.234 could be read as 1234
    return cell.value if isinstance(cell, CellError) else str(cell)
