"""Find the row of column names, and match them with the names that are expected."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from gameproof.data.readers.cells import Note, data_rows, tidy, trimmed
from gameproof.errors import InputError, listing, suggestion

TOP_ROWS = 50  # the names must be among these


@dataclass(frozen=True)
class Header:
    """The row of a sheet that names its columns. `matches` counts the expected names in it."""

    position: int
    names: list[str]
    matches: int
    titles: int  # filled rows above it

    @classmethod
    def find(cls, top: Sequence[Sequence[str]], expected: Collection[str]) -> "Header":
        """The first row with the most expected names. A title is narrower than its table."""
        wanted = {tidy(name).casefold() for name in expected}
        rows = [[tidy(cell) for cell in row] for row in top]
        filled = [sum(map(bool, row)) for row in rows]
        matches = [len(wanted.intersection(map(str.casefold, row))) for row in rows]
        best = max(range(len(rows)), key=lambda i: (matches[i], 2 * filled[i] > max(filled)))
        return cls(best, rows[best], matches[best], sum(map(bool, filled[:best])))

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([(name, pa.string()) for name in distinct(filter(None, self.names))])

    def rows(self, below: Iterable[pa.Table], keep_empty: bool, note: Note) -> Iterator[pa.Table]:
        """The data in the cells below, without the nameless columns that exports add."""
        if self.titles:
            note(f"Rows above the column names are left out ({self.titles}).")
        keys, schema = [str(position) for position in range(len(self.names))], self.schema
        tidied = (pa.table([trimmed(column) for column in chunk.columns], keys) for chunk in below)
        for chunk in data_rows(tidied, keep_empty, note):
            for position, column in enumerate(chunk.columns):
                if not self.names[position] and column.null_count < len(column):
                    if any(self.names[:position]):
                        raise InputError(
                            f"Column {position + 1} has values but no name. Name it, or delete it."
                        )
                    note("The first column has no name, so it is left out as row numbers.")
            named = zip(chunk.columns, self.names, strict=True)
            yield pa.table([column for column, name in named if name], schema=schema)


def distinct(names: Iterable[str]) -> list[str]:
    counts = Counter(names)
    if repeated := [name[:60] for name, count in counts.items() if count > 1]:
        raise InputError(f"More than one column is named {listing(repeated)}. Rename the others.")
    return list(counts)


def spellings(names: Sequence[str], expected: Collection[str], source: str) -> dict[str, str]:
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
