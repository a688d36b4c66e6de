"""Tell a data file's format from its content, and open it."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from weakref import finalize

import pyarrow as pa

from gameproof._util.errors import InputError
from gameproof.data.readers.delimited import open_delimited
from gameproof.data.readers.folders import PARQUET_SUFFIXES, is_parquet, parquet_files
from gameproof.data.readers.json_lines import open_json_lines
from gameproof.data.readers.mail import is_mail, read_mail
from gameproof.data.readers.parquet import File, open_parquet
from gameproof.data.readers.source import Note, Source
from gameproof.data.readers.streams import TextFile, unpacked, unpacked_copy

_JSON_OPENING = re.compile(r'\s*(\[\s*)?\{\s*"')


def open_source(path: Path, expected: Collection[str], streamed: bool, note: Note) -> Source:
    """`expected` names help to find the header. `DataFile` says what a `streamed` table is."""
    path.stat()  # the usual error for a missing file
    if is_parquet(path):
        files = parquet_files(path, note) if path.is_dir() else [File(path.resolve())]
        return open_parquet(files, expected)
    if is_mail(path):
        wants_more = any(name.casefold() != "text" for name in expected)
        mail = read_mail(path, labelled=wants_more and not streamed, note=note)
        table = pa.table({name: pa.array(mail[name], pa.large_string()) for name in mail})
        return replace(Source.of(table), index=mail.index)
    if not path.is_file():
        raise InputError("This is neither a file nor a folder. Save the data to a file first.")
    with unpacked(path) as content:
        start = content.read(5)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from gameproof.data.readers.workbook import open_workbook

        with unpacked_copy(path) as copy:
            return open_workbook(copy, expected, streamed, note)
    if start == b"PAR1\x15" or path.suffix.lower() in PARQUET_SUFFIXES:
        copy = unpacked_copy(path)
        parquet = open_parquet([File(Path(copy.name))], expected)
        finalize(parquet.chunks, copy.close)
        return Source(parquet.schema, parquet.chunks)  # no partitions: workers cannot see the copy

    file = TextFile(path)
    if not file.encoding.startswith("utf"):
        note(
            f"This is not UTF-8, so it is read as {file.encoding.title()}. If it was saved in "
            "another encoding, save it as UTF-8."
        )
    with file.open() as text:
        opening = text.read(256)
    is_named_json = {".json", ".jsonl", ".ndjson"}.intersection(map(str.lower, path.suffixes[-2:]))
    if _JSON_OPENING.match(opening) or (is_named_json and "{" in opening):
        return open_json_lines(file, expected, streamed)
    return open_delimited(file, expected, streamed, note)
