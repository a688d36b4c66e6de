"""Open a CSV or TSV file. Arrow parses it, with every cell as text."""

import csv
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from typing import IO

import pyarrow as pa
import pyarrow.csv

from gameproof._util.errors import ROW, InputError
from gameproof.data.readers.header import TOP_ROWS, Header
from gameproof.data.readers.source import Note, Source, rechunked
from gameproof.data.readers.streams import LONGEST_ROW, NOT_TEXT, TextFile, lines

_SEPARATORS = "\t;,|"  # a file with one column gets the first, so that 1,5 stays one cell
_BLOCK, _BLOCK_PER_COLUMN = 1 << 19, 1 << 11  # Arrow spends time on each column of each block


def open_delimited(
    file: TextFile, expected: Collection[str], keep_empty: bool, note: Note
) -> Source:
    with file.open() as text:
        top = list(islice(lines(text), TOP_ROWS))
    if not any(line.strip() for line in top):
        raise InputError("The file is empty.")
    layouts = {separator: _layout(top, separator, expected) for separator in _SEPARATORS}
    separator = max(layouts, key=lambda separator: layouts[separator][0].fit)
    header, header_lines = layouts[separator]
    if any("\0" in name.rstrip("\0") for name in header.names):
        raise InputError(NOT_TEXT)

    def chunks(names: Sequence[str]) -> Iterator[pa.Table]:
        with file.open() as text:
            for _ in range(header_lines):
                text.readline()
            below = rechunked(_blocks(text, separator, len(header.names)))
            yield from (chunk.select(names) for chunk in header.data(below, keep_empty, note))

    return Source(header.schema(), chunks, semicolons=separator == ";")


def _layout(top: list[str], separator: str, expected: Collection[str]) -> tuple[Header, int]:
    """The header that this separator gives, and the number of lines down to its end."""
    reader, rows, ends = csv.reader(top, delimiter=separator), [], []
    with suppress(csv.Error):  # a cell too long for a name
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    header = Header(rows or [[]], expected)
    return header, ends[header.position] if rows else 0


def _blocks(text: IO[str], separator: str, width: int) -> Iterator[pa.Table]:
    """The rows of `width` cells that are left in the text."""
    # This closes any quote and adds too many cells, so Arrow hands a block's unfinished row back.
    ending = 'x"' + separator * width + "x"
    size, unfinished, count, is_last = max(_BLOCK, width * _BLOCK_PER_COLUMN), "", 0, False
    # Arrow would swallow a Ctrl-C that arrives in its callback, and only the main thread gets one.
    with ThreadPoolExecutor(1) as thread:
        while not is_last:
            block = text.read(size)
            if is_last := not block:
                block = "\n" if unfinished else ""
            parsing = thread.submit(_parsed, unfinished + block + ending, separator, width)
            table, (*ragged, last) = parsing.result()
            for row in ragged:
                if row.text.strip(separator + " \t\x1a"):
                    raise InputError(
                        f"Row {ROW} has {row.actual_columns} cells where the header has {width}: "
                        f"{row.text[:60]!r}. Give it one cell per column, with quotes around any "
                        f"that holds {separator!r}.",
                        row=count + row.number - 1,
                    )
            count, unfinished = count + last.number - 1, last.text.removesuffix(ending)
            if len(unfinished) > LONGEST_ROW:
                long = f"Row {ROW} is longer than {LONGEST_ROW >> 20} MB. Is a quote left open?"
                raise InputError(long, row=count)
            yield table
    if unfinished:
        raise InputError(f"Row {ROW} opens a quote that is never closed. Remove it.", row=count)


def _parsed(block: str, separator: str, width: int) -> tuple[pa.Table, list[pa.csv.InvalidRow]]:
    """The rows that have `width` cells, and the others."""
    content, keys, ragged = block.encode(), list(map(str, range(width))), []

    def set_aside(row: pa.csv.InvalidRow) -> str:
        ragged.append(row)
        return "skip"

    table = pa.csv.read_csv(
        pa.py_buffer(content),
        # Threads would lose the row numbers.
        pa.csv.ReadOptions(column_names=keys, use_threads=False, block_size=len(content) + 1),
        pa.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=width > 1,  # with one column, a blank line is an empty cell
            invalid_row_handler=set_aside,
        ),
        pa.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string()), check_utf8=False),
    )
    return table, ragged
