"""Find the column names and the data among the rows of a sheet or a CSV file."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from gameproof._util.errors import InputError, listing, nearest, suggestion
from gameproof.data.readers.numerals import EMPTY_WORDS
from gameproof.data.readers.source import CHUNK_ROWS, UNTYPED, Note, tidy, trimmed

TOP_ROWS = 50  # the names must be among these
_TOTALS = ("total", "totals", "grand total", "sum")
_NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")


class Header:
    """The first of the `top` rows with the most `expected` names, which `matches` counts."""

    def __init__(self, top: Sequence[Sequence[str]], expected: Collection[str]) -> None:
        self._wanted = {tidy(name).casefold() for name in expected}
        rows = [[tidy(cell) for cell in row] for row in top]
        filled = [sum(map(bool, row)) for row in rows]
        matches = [len(self._wanted.intersection(map(str.casefold, row))) for row in rows]
        # A title is narrower than its table.
        best = max(range(len(rows)), key=lambda i: (matches[i], 2 * filled[i] > max(filled)))
        self.position, self.names, self.matches = best, rows[best], matches[best]
        self._titles = sum(map(bool, filled[:best]))
        self._as_wide = [row for row in rows if len(row) == len(self.names)]
        self.fit = self.matches, len(self.names) > 1, len(self._as_wide)  # higher is likelier

    def schema(self) -> pa.Schema:
        if self._is_data():
            raise InputError(
                f"There is no header row: {listing((n[:20] for n in self.names), 4)} look like "
                "data. Add a first line with the column names."
            )
        return pa.schema([(name, UNTYPED) for name in distinct(filter(None, self.names))])

    def _is_data(self) -> bool:
        """Whether the names are like the cells below them, and none is an expected one."""
        columns = zip(*(row for row in self._as_wide if row != self.names), strict=True)
        alike = []
        for name, cells in zip(self.names, columns, strict=False):
            holds_numbers = 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) > len(cells)
            if name in cells or (holds_numbers and _NUMBER.fullmatch(name)):
                alike.append(name.casefold())
            elif holds_numbers and name not in ("", "?", *EMPTY_WORDS):
                return False
            if name not in cells and nearest(name, self._wanted, 0.8):
                return False
        # Real names can be alike too: 0 and 1 from pandas, or spam above spam and ham.
        may_be_names = self.matches and not self._titles
        return any(
            n and n not in self._wanted and not (may_be_names and n.isdigit()) for n in alike
        )

    def data(self, below: Iterable[pa.Table], keep_empty: bool, note: Note) -> Iterator[pa.Table]:
        """The cells below the names, without the nameless columns that exports add."""
        if self._titles:
            note(f"Rows above the column names are left out ({self._titles}).")
        tidied = (pa.table(list(map(trimmed, chunk.columns)), self.names) for chunk in below)
        for chunk in _filled_rows(tidied, keep_empty, note):
            for position, column in enumerate(chunk.columns):
                if not self.names[position] and column.null_count < len(column):
                    if any(self.names[:position]):
                        raise InputError(
                            f"Column {position + 1} has values but no name. Name it, or delete it."
                        )
                    note("The first column has no name, so it is left out as row numbers.")
            yield chunk.select([position for position, name in enumerate(self.names) if name])


def _filled_rows(chunks: Iterable[pa.Table], keep_empty: bool, note: Note) -> Iterator[pa.Table]:
    """The rows down to the last filled one, and without the empty ones unless `keep_empty`."""
    held, dropped, last = 0, 0, None  # `held` empty rows wait for a filled one
    for chunk in chunks:
        kept, end = chunk, len(chunk)
        if all(column.null_count for column in chunk.columns):
            filled = reduce(pc.or_, (column.is_valid() for column in chunk.columns)).to_numpy()
            end = len(chunk) - int(filled[::-1].argmax()) if filled.any() else 0
            kept = chunk[:end] if keep_empty else chunk.filter(filled)
        if end:
            for start in range(0, held if keep_empty else 0, CHUNK_ROWS):
                yield chunk.take(pa.nulls(min(CHUNK_ROWS, held - start), pa.int32()))
            dropped, held, last = dropped + held + end - len(kept), 0, kept[0][-1].as_py()
            yield kept
        held += len(chunk) - end
    if dropped and not keep_empty:
        note(f"Empty rows are left out ({dropped:,}).")
    if str(last).casefold().rstrip(":") in _TOTALS:
        note("The last row looks like totals, but is read as data. Delete it if so.")


def distinct(names: Iterable[str]) -> list[str]:
    counts = Counter(names)
    if repeated := [name[:60] for name, count in counts.items() if count > 1]:
        raise InputError(f"More than one column is named {listing(repeated)}. Rename the others.")
    return list(counts)


def spellings(names: Sequence[str], expected: Collection[str], whose: str) -> dict[str, str]:
    """The expected name of each column that has one. Letter case counts only where it must."""
    claimed, unclaimed = {tidy(name) for name in expected}, defaultdict(list)
    for name in names:
        if name not in claimed:
            unclaimed[name.casefold()].append(name)
    present, spelling = set(names), {}
    for name in expected:
        found = [tidy(name)] if tidy(name) in present else unclaimed.pop(tidy(name).casefold(), [])
        if len(found) != 1:
            hint = suggestion(name, [each[:60] for each in names])
            raise InputError(f"There is no column {name!r}, which {whose} names. {hint}")
        spelling[found[0]] = name
    return spelling
