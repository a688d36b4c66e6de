"""Tell a data file's format from its content, and open it."""

import re
from collections.abc import Collection
from pathlib import Path

import pyarrow as pa

from gameproof.data.readers.cells import Cells, Loaded, Note
from gameproof.data.readers.delimited import Delimited
from gameproof.data.readers.folders import (
    PARQUET_OPENING,
    PARQUET_SUFFIXES,
    is_parquet,
    parquet_files,
)
from gameproof.data.readers.json_lines import JsonLines, json_blocks
from gameproof.data.readers.mail import is_mail, read_mail
from gameproof.data.readers.parquet import Parquet
from gameproof.data.readers.streams import decoded, encoding_of, unpacked, unpacked_copy
from gameproof.data.readers.workbook import workbook_cells
from gameproof.errors import InputError

_WORKBOOK_OPENINGS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON_OPENING = re.compile(r'\s*(\[\s*)?\{\s*"')


def open_cells(
    path: Path, expected: Collection[str], note: Note, *, streamed: bool = False
) -> Cells:
    """`expected` names help to find the header.

    A table that is `streamed` gets a result for each row: empty rows keep their place, and mail
    needs no labels.
    """
    path.stat()  # the usual error for a missing file
    if is_parquet(path):
        if path.is_dir():
            return Parquet(parquet_files(path, note), path, expected, note)
        return Parquet({path: {}}, None, expected, note)
    if is_mail(path):
        mail = read_mail(path, labelled=not streamed, note=note)
        messages = Loaded([pa.Table.from_pandas(mail, preserve_index=False)])
        messages.stores_types, messages.index = True, mail.index
        return messages
    if not path.is_file():
        raise InputError("This is neither a file nor a folder. Save the data to a file first.")
    with unpacked(path) as content:
        opening = content.read(5)
    if opening.startswith(_WORKBOOK_OPENINGS):
        with unpacked_copy(path) as copy:
            copy.seek(0)
            return workbook_cells(copy, expected, streamed, note)
    if opening == PARQUET_OPENING + b"\x15" or path.suffix.lower() in PARQUET_SUFFIXES:
        copy = unpacked_copy(path)
        table = Parquet({Path(copy.name): {}}, None, expected, note)
        table.temporary = copy
        return table
    return _text_cells(path, expected, note, streamed)


def _text_cells(path: Path, expected: Collection[str], note: Note, streamed: bool) -> Cells:
    encoding = encoding_of(path)
    if not encoding.startswith("utf"):
        note(
            f"This is not UTF-8, so it is read as {encoding.title()}. If it was saved in another "
            "encoding, save it as UTF-8."
        )
    with decoded(path, encoding) as text:
        opening = text.read(256)
    is_named_json = {".json", ".jsonl", ".ndjson"}.intersection(map(str.lower, path.suffixes[-2:]))
    if _JSON_OPENING.match(opening) or (is_named_json and "{" in opening):
        if streamed:
            return JsonLines(path, encoding, expected)
        return Loaded(json_blocks(path, encoding))
    return Delimited(path, encoding, expected, streamed, note)
