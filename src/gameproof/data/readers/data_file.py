"""Read a table or mail as data frames whose columns have the right types: whole, or in chunks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
import pyarrow as pa

from gameproof.data.readers.cells import Cells, Note
from gameproof.data.readers.conversion import NO_ROWS, Conversion, Scan, Survey
from gameproof.data.readers.formats import open_cells
from gameproof.data.readers.header import spellings
from gameproof.data.readers.kinds import Kind
from gameproof.errors import InputError

T = TypeVar("T")


@dataclass(frozen=True)
class TypedFrame:
    """A data frame, and what its columns turned out to hold."""

    frame: Any
    kinds: dict[str, Kind]
    count: int
    starts: Sequence[int] = ()  # the rows before each partition, if it is a Dask frame

    def parts(self, function: Callable[[pd.DataFrame], T]) -> Iterator[T]:
        """The function's result for each part of the rows, in order."""
        yield function(self.frame)

    def changed(self, function: Callable[[pd.DataFrame], Any]) -> Any:
        """What a function that goes row by row makes of the frame."""
        return function(self.frame)


class DataFile:
    """A table with the `expected` columns, all of which must exist, and the `others` if asked.

    `source` is who expects them, for messages. `note` is told once of each choice made for the
    user. A table that is `streamed` keeps its empty rows, so that results line up with it, and
    may be mail without labels. Rows of mail are indexed by the name of the message.
    """

    def __init__(
        self,
        path: Path,
        expected: Mapping[str, Kind] | None = None,
        source: str = "the command",
        *,
        others: bool = True,
        streamed: bool = False,
        note: Note = lambda message: None,
    ) -> None:
        self.path, self._note = path, note
        self._noted: set[str] = set()
        expected = dict(expected or {})
        with naming_file(path):
            self.cells = open_cells(path, expected, self.note, streamed=streamed)
            if self.cells.index is not None:
                expected.setdefault("text", "prose")
            if not (stored := self.cells.schema.names):
                raise InputError("The table has no rows.")
            spelling = spellings(stored, expected, source)
        self.columns: list[str] = stored
        self._wanted: dict[str, tuple[str, Kind]] = {}
        for field in self.cells.schema:
            if name := spelling.get(field.name):
                self._wanted[field.name] = name, expected[name]
            elif others and pa.types.is_nested(field.type):
                self.note(f"Column {field.name!r} holds lists or records, so it is left out.")
            elif others:
                self._wanted[field.name] = field.name, "anything"

    def note(self, message: str) -> None:
        if message not in self._noted:
            self._noted.add(message)
            self._note(f"{self.path}: {message}")

    def read(self) -> TypedFrame:
        with naming_file(self.path):
            used = [stored for stored, (_, kind) in self._wanted.items() if kind != "unused"]
            cells = self.cells.loaded(used)
            conversion = self.conversion(cells)
            (frame,) = self._frames(cells, conversion)
        return TypedFrame(frame, conversion.kinds, len(frame))

    def stream(self) -> Iterator[pd.DataFrame]:
        """The rows that `read` gives, in chunks whose size does not depend on the file's."""
        with naming_file(self.path):
            yield from self._frames(self.cells, self.conversion(self.cells))

    def kinds(self) -> dict[str, Kind]:
        with naming_file(self.path):
            return self.conversion(self.cells).kinds

    def conversion(self, cells: Cells, scan: Scan | None = None) -> Conversion:
        return Survey(cells, self._wanted, self.note, scan).conversion()

    def _frames(self, cells: Cells, conversion: Conversion) -> Iterator[pd.DataFrame]:
        start = 0
        for chunk in cells.chunks(conversion.stored):
            frame = conversion(chunk, start)
            start += len(frame)
            yield frame if self.cells.index is None else frame.set_axis(self.cells.index)
        if not start:
            raise InputError(NO_ROWS)


@contextmanager
def naming_file(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if str(error).startswith(f"{path}: "):
            raise
        raise InputError(f"{path}: {error}") from None
