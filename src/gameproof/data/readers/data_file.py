"""Read a table or mail as data frames whose columns have the right types: whole, or in chunks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import pandas as pd
import pyarrow as pa

from gameproof._util.errors import InputError, naming_files
from gameproof.data.readers.conversion import Column, Scan, Survey, converted
from gameproof.data.readers.formats import open_source
from gameproof.data.readers.header import spellings
from gameproof.data.readers.kinds import Kind
from gameproof.data.readers.source import NO_ROWS, Note, Source

T = TypeVar("T")


@dataclass(frozen=True)
class TypedFrame:
    """A pandas or Dask data frame of `count` rows, and what its columns turned out to hold."""

    frame: pd.DataFrame
    kinds: dict[str, Kind]
    count: int
    starts: Sequence[int] = ()  # the rows before each partition, if it is a Dask frame

    def map_partitions(self, function: Callable[[pd.DataFrame], T]) -> Iterator[T]:
        """The function's result for each partition, in order. In memory there is one."""
        yield function(self.frame)

    def transformed(self, function: Callable[[pd.DataFrame], pd.DataFrame]) -> pd.DataFrame:
        """What a function that goes row by row makes of the frame."""
        return function(self.frame)


class DataFile:
    """A table with the `expected` columns, all of which must exist, and the `others` if asked.

    `whose` is who expects them, for messages. `note` is told once of each choice made for the
    user. A table that is `streamed` keeps its empty rows, so that results line up with it, and
    may be mail without labels. Rows of mail are indexed by the name of the message.
    """

    def __init__(
        self,
        path: Path,
        expected: Mapping[str, Kind] | None = None,
        whose: str = "the command",
        *,
        others: bool = True,
        streamed: bool = False,
        note: Note = lambda message: None,
    ) -> None:
        self.path, self._note, self._noted = path, note, set[str]()
        expected = dict(expected or {})
        with naming_files(path):
            self.source = open_source(path, expected, streamed, self.note)
            if self.source.index is not None:
                expected.setdefault("text", "prose")
            self.columns: list[str] = self.source.schema.names  # all, as the file spells them
            if not self.columns:
                raise InputError("The table has no rows.")
            spelling = spellings(self.columns, expected, whose)
        self._wanted: dict[str, tuple[str, Kind]] = {}
        for field in self.source.schema:
            if name := spelling.get(field.name):
                self._wanted[field.name] = name, expected[name]
            elif others and pa.types.is_nested(field.type):
                self.note(f"Column {field.name!r} holds lists or records, so it is left out.")
            elif others:
                self._wanted[field.name] = field.name, "anything"
        self._used = [stored for stored, (_, kind) in self._wanted.items() if kind != "unused"]
        for remark in filter(None, map(self.source.notes.get, self._used)):
            self.note(remark)

    def note(self, message: str) -> None:
        if message not in self._noted:
            self._noted.add(message)
            self._note(f"{self.path}: {message}")

    def read(self) -> TypedFrame:
        with naming_files(self.path):
            source = self.source.loaded(self._used)
        columns = self.settle(source)
        (frame,) = self._frames(source, columns)
        return TypedFrame(frame, kinds_of(columns), len(frame))

    def stream(self) -> Iterator[pd.DataFrame]:
        """The rows that `read` gives, in chunks whose size does not depend on the file's."""
        yield from self._frames(self.source, self.settle(self.source))

    def kinds(self) -> dict[str, Kind]:
        return kinds_of(self.settle(self.source))

    def settle(self, source: Source, scan: Scan | None = None) -> dict[str, Column]:
        """How each column is read, by its expected name."""
        with naming_files(self.path):
            return Survey(source, self._wanted, self.note, scan).columns

    def _frames(self, source: Source, columns: Mapping[str, Column]) -> Iterator[pd.DataFrame]:
        start = 0
        with naming_files(self.path):
            for chunk in source.chunks(self._used):
                frame = converted(columns, chunk, start)
                start += len(frame)
                yield frame if source.index is None else frame.set_axis(source.index)
            if not start:
                raise InputError(NO_ROWS)


def kinds_of(columns: Mapping[str, Column]) -> dict[str, Kind]:
    return {name: column.kind for name, column in columns.items()}
