"""Open JSON Lines, record by record: Arrow stops at a column with both 12 and "n/a"."""

import json
from collections.abc import Collection, Iterator, Sequence
from itertools import chain

import pyarrow as pa

from gameproof._util.errors import InputError
from gameproof.data.readers.header import distinct
from gameproof.data.readers.source import UNTYPED, Source, joined, rechunked, tidy, trimmed
from gameproof.data.readers.streams import TextFile, lines

# Numbers stay as they are written, so that they are read by the same rules as in a CSV file.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
_BLOCK = 1 << 20


def open_json_lines(file: TextFile, expected: Collection[str], streamed: bool) -> Source:
    """A record may lack a key, so a `streamed` table has those seen until all expected ones are."""
    if not streamed:
        return Source.of(joined(_blocks(file)))
    missing, empty = {tidy(name).casefold() for name in expected}, pa.table({})
    for block in _blocks(file):
        empty = joined([empty, block.schema.empty_table()])
        if not (missing := missing.difference(map(str.casefold, block.column_names))):
            break

    def chunks(names: Sequence[str]) -> Iterator[pa.Table]:
        return rechunked(joined([empty, block]).select(names) for block in _blocks(file))

    return Source(empty.schema, chunks)


def _blocks(file: TextFile) -> Iterator[pa.Table]:
    """Runs of records, each with the columns that it has."""
    with file.open() as text:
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


def _record(line: str, number: int) -> dict[str, object]:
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


def _table(records: list[dict[str, object]]) -> pa.Table:
    if not (keys := dict.fromkeys(chain.from_iterable(records))):
        raise InputError("The records have no keys.")
    columns = [_column([record.get(key) for record in records]) for key in keys]
    return pa.table(columns, distinct(map(tidy, keys)))


def _column(values: list[object]) -> pa.Array:
    try:
        return trimmed(pa.array(values, UNTYPED))
    except pa.ArrowTypeError:  # true and false, or nested values
        return _column([v if v is None or isinstance(v, str) else json.dumps(v) for v in values])
