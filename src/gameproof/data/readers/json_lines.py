"""Parse JSON Lines, record by record: Arrow stops at a column with both 12 and "n/a"."""

import json
from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from gameproof.data.readers.cells import Cells, regrouped, tidy, trimmed
from gameproof.data.readers.header import distinct
from gameproof.data.readers.streams import decoded, lines
from gameproof.errors import InputError

# Numbers stay as they are written, so that they are read by the same rules as in a CSV file.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
_BLOCK = 1 << 20


class JsonLines(Cells):
    """A record may lack a key, so the columns are those seen until all expected ones are."""

    def __init__(self, path: Path, encoding: str, expected: Collection[str]) -> None:
        self._path, self._encoding = path, encoding
        missing = {tidy(name).casefold() for name in expected}
        names: dict[str, pa.DataType] = {}
        for block in json_blocks(path, encoding):
            names |= dict.fromkeys(block.column_names, pa.string())
            missing -= set(map(str.casefold, names))
            if not missing:
                break
        self.schema = pa.schema(names)

    def chunks(self, names: Sequence[str]) -> Iterator[pa.Table]:
        return regrouped(_with(block, names) for block in json_blocks(self._path, self._encoding))


def json_blocks(path: Path, encoding: str) -> Iterator[pa.Table]:
    """Runs of records, each with the columns that it has."""
    with decoded(path, encoding) as text:
        records, size = [], 0
        for number, line in enumerate(lines(text), 1):
            if line := line.strip():
                records.append(_record(line, number))
                size += len(line)
            if size >= _BLOCK:
                yield _table(records)
                records, size = [], 0
        if records:
            yield _table(records)


def _record(line: str, number: int) -> dict[str, Any]:
    try:
        record, end = _DECODER.raw_decode(line)
        if isinstance(record, dict) and end == len(line):
            return record
    except (ValueError, RecursionError):
        pass
    raise InputError(
        f"Line {number:,} is not one JSON object: {line[:60]!r}. JSON Lines has one "
        '{"column": value, ...} on each line, with no array around them and no commas between.'
    )


def _table(records: list[dict[str, Any]]) -> pa.Table:
    keys = dict.fromkeys(chain.from_iterable(records))
    if not keys:
        raise InputError("The records have no keys.")
    columns = [_column([record.get(key) for record in records]) for key in keys]
    return pa.table(columns, distinct(map(tidy, keys)))


def _column(values: list[Any]) -> pa.Array:
    try:
        return trimmed(pa.array(values, pa.string()))
    except pa.ArrowTypeError:  # true and false, or nested values
        return _column([v if v is None or isinstance(v, str) else json.dumps(v) for v in values])


def _with(block: pa.Table, names: Sequence[str]) -> pa.Table:
    present, empty = set(block.column_names), pa.nulls(len(block), pa.string())
    return pa.table({name: block[name] if name in present else empty for name in names})
