"""Parse CSV and TSV files."""

import csv
import io
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.csv

from gameproof.data.readers.cells import Cells, Note, regrouped
from gameproof.data.readers.header import TOP_ROWS, Header
from gameproof.data.readers.streams import LONGEST_ROW, NOT_TEXT, decoded, lines
from gameproof.errors import InputError

_SEPARATORS = "\t;,|"  # a file with one column gets the first, so that 1,5 stays one cell
# Arrow reads dozens of blocks ahead, and a row must fit in one, so they grow only if they must.
_BLOCK_SIZES = (1 << 19, 1 << 22, LONGEST_ROW)
_COLUMN_BYTES = 2048  # of a block, at least: Arrow spends time on each column of each
_END = "end of file"


class Delimited(Cells):
    def __init__(
        self, path: Path, encoding: str, expected: Collection[str], keep_empty: bool, note: Note
    ) -> None:
        self._path, self._encoding, self._keep_empty, self._note = path, encoding, keep_empty, note
        with decoded(path, encoding) as text:
            top = list(islice(lines(text), TOP_ROWS))
        if not any(line.strip() for line in top):
            raise InputError("The file is empty.")
        self._layout = max((_Layout.of(top, s, expected) for s in _SEPARATORS), key=_Layout.fit)
        if any("\0" in name.rstrip("\0") for name in self._layout.header.names):
            raise InputError(NOT_TEXT)
        self.schema = self._layout.header.schema
        self.semicolons = self._layout.separator == ";"

    def chunks(self, names: Sequence[str]) -> Iterator[pa.Table]:
        below = regrouped(self._blocks())
        for chunk in self._layout.header.rows(below, self._keep_empty, self._note):
            yield chunk.select(names)

    def _blocks(self) -> Iterator[pa.Table]:
        given = 0
        for least in _BLOCK_SIZES:
            size = max(least, len(self._layout.header.names) * _COLUMN_BYTES)
            parsed = 0
            try:
                for block in self._parsed(size):
                    parsed += len(block)
                    if parsed > given:
                        yield block[len(block) - (parsed - given) :]
                        given = parsed
                return
            except pa.ArrowInvalid as error:
                if "straddl" not in str(error):
                    raise InputError(f"This is not valid CSV ({error}). Save it again.") from None
        raise InputError(
            f"Row {given + 1:,} is longer than {LONGEST_ROW >> 20} MB. Is a quote left open?"
        )

    def _parsed(self, block_size: int) -> Iterator[pa.Table]:
        separator, width = self._layout.separator, len(self._layout.header.names)
        # Arrow lets a quote that is never closed swallow the rest of the file, and so this row.
        last_row = separator * width + _END
        ragged, ended, count = [], [], 0

        def on_ragged(row: Any) -> str:
            if row.text == last_row:
                ended.append(row)
            elif row.text.strip(separator + " \t\x1a"):
                ragged.append(row)
                return "error"
            return "skip"

        keys = [str(position) for position in range(width)]
        with decoded(self._path, self._encoding) as text:
            for _ in range(self._layout.lines):
                text.readline()
            try:
                with pyarrow.csv.open_csv(
                    _Utf8(text, "\n" + last_row),
                    # Threads would lose the row numbers.
                    pyarrow.csv.ReadOptions(
                        column_names=keys, use_threads=False, block_size=block_size
                    ),
                    # With one column, a blank line is a row whose cell is empty.
                    pyarrow.csv.ParseOptions(
                        delimiter=separator,
                        newlines_in_values=True,
                        ignore_empty_lines=width > 1,
                        invalid_row_handler=on_ragged,
                    ),
                    pyarrow.csv.ConvertOptions(
                        column_types=dict.fromkeys(keys, pa.string()), check_utf8=False
                    ),
                ) as reader:
                    for batch in reader:
                        count += len(batch)
                        yield pa.table(batch)
            except pa.ArrowInvalid:
                if not ragged:
                    raise
                if not ragged[0].text.endswith(last_row):
                    raise _ragged(ragged[0], separator) from None
                count = ragged[0].number
        if not ended:
            raise InputError(f"Row {count:,} opens a quote that is never closed. Remove it.")


@dataclass(frozen=True)
class _Layout:
    """The top of a file, as one separator would split it."""

    separator: str
    header: Header
    lines: int  # down to the header's last
    regular: int  # rows as wide as the header

    @classmethod
    def of(cls, top: list[str], separator: str, expected: Collection[str]) -> "_Layout":
        reader, rows, ends = csv.reader(top, delimiter=separator), [], []
        with suppress(csv.Error):  # a cell too long for a name
            for row in reader:
                rows.append(row)
                ends.append(reader.line_num)
        header = Header.find(rows or [[]], expected)
        regular = sum(len(row) == len(header.names) for row in rows)
        return cls(separator, header, ends[header.position] if rows else 0, regular)

    def fit(self) -> tuple[int, bool, int]:
        return self.header.matches, len(self.header.names) > 1, self.regular


class _Utf8(io.RawIOBase):
    """Text as the bytes that Arrow reads, with `ending` after it."""

    def __init__(self, text: IO[str], ending: str) -> None:
        self._text, self._ending = text, ending

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        block = self._text.read(size)
        if len(block) < size:
            block, self._ending = block + self._ending, ""
        return block.encode()


def _ragged(row: Any, separator: str) -> InputError:
    return InputError(
        f"Row {row.number:,} has {row.actual_columns} cells where the header has "
        f"{row.expected_columns}: {row.text[:60]!r}. Give it one cell per column, with quotes "
        f"around any that holds {separator!r}."
    )
