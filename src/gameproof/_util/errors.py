"""The exceptions, and the wording shared by their messages."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import SequenceMatcher, get_close_matches
from heapq import nlargest
from numbers import Integral
from typing import Any, Self

# Comparing two spellings takes up to the cube of their length, so few and short ones are compared.
_LONGEST_NAME, _MOST_COMPARED = 100, 200
# Marks the place of the row's number in a message. No quoted name or value can hold it.
ROW = "\0"


class InputError(ValueError):
    """The data, threat or model cannot be used. The message names the cause and a remedy.

    An error about a cell has its `row`, counted from 0, and the name of its `column`. The message
    counts from 1, and has that number wherever it was written with `ROW`. On Dask, the row is
    counted within its `partition`. `files` names the files concerned, if they are known.

    >>> error = InputError(f"Row {ROW} is empty.", row=0, column="age")
    >>> print(error.in_partition(2))
    In partition 2, counted from 0: Row 1 is empty.
    >>> print(error.in_partition(2).shifted(1000).in_files("a.csv"))
    a.csv: Row 1,001 is empty.
    """

    def __init__(
        self,
        message: str,
        *,
        row: int | None = None,
        column: Hashable = None,
        partition: int | None = None,
        files: tuple[str, ...] = (),
    ) -> None:
        self.row, self.column = None if row is None else int(row), column
        self.partition, self.files, self._template = partition, files, message
        if row is not None:
            message = message.replace(ROW, f"{row + 1:,}")
        if partition is not None:
            message = f"In partition {partition}, counted from 0: {message}"
        super().__init__(f"{', '.join(files)}: {message}" if files else message)

    def shifted(self, start: int) -> Self:
        """The same error, for rows that were a chunk or partition with `start` rows before it."""
        return self if self.row is None else self._with(row=self.row + start, partition=None)

    def in_partition(self, number: int) -> Self:
        """The same error, for rows that are this partition, unless it has a place already."""
        return self if self.row is None or self.files else self._with(partition=number)

    def in_files(self, *files: object) -> Self:
        """The same error, about these files, unless it names its own."""
        return self if self.files else self._with(files=tuple(map(str, files)))

    def prefixed(self, place: str) -> Self:
        """The same error, with `place` at the start of its message."""
        return self._with(message=place + self._template)

    def _with(self, **changes: Any) -> Self:
        fields = {name: getattr(self, name) for name in ("row", "column", "partition", "files")}
        return type(self)(**{"message": self._template, **fields, **changes})


class NotInMemory(InputError):
    """Something asked for all rows at once, but they lie in partitions."""


@contextmanager
def naming_files(*files: object, starts: Sequence[int] = ()) -> Iterator[None]:
    """Add the `files` that are not None to errors from code that only sees their content.

    `starts` counts the rows before each partition, by which a row gets its number in the file.
    """
    try:
        yield
    except InputError as error:
        if starts and error.partition is not None:
            error = error.shifted(starts[error.partition])
        raise error.in_files(*filter(None, files)) from None


class DataWarning(UserWarning):
    """The rows get a decision, but look damaged."""


def require_count(value: object, name: str, least: int = 1) -> None:
    if isinstance(value, bool) or not (isinstance(value, Integral) and int(value) >= least):
        raise InputError(f"{name} must be a whole number of {least} or more, not {quoted(value)}.")


def quoted(value: object) -> str:
    """A name or value for a message, cut short if it is long."""
    text = repr(value)
    return text if len(text) <= _LONGEST_NAME + 2 else f"{text[:_LONGEST_NAME]}..."


def printable(text: object) -> str:
    """Spell out the characters that a terminal would obey or hide."""
    if (whole := str(text)).isprintable():
        return whole
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in whole)


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote the first few names."""
    names = list(names)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + rest


def nearest(name: object, known: Iterable[object], cutoff: float = 0.6) -> object | None:
    """The known name that `name` most likely misspells."""
    wanted = str(name).casefold()
    by_spelling = {str(option).casefold(): option for option in known}
    if wanted in by_spelling or len(wanted) > _LONGEST_NAME:
        return by_spelling.get(wanted)
    matcher = SequenceMatcher(b=wanted)

    def shared_letters(spelling: str) -> float:
        matcher.set_seq1(spelling)
        return matcher.quick_ratio()

    short = [spelling for spelling in by_spelling if len(spelling) <= _LONGEST_NAME]
    if len(short) > _MOST_COMPARED:
        short = nlargest(_MOST_COMPARED, short, key=shared_letters)
    close = get_close_matches(wanted, short, n=1, cutoff=cutoff)
    return by_spelling[close[0]] if close else None


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    known = list(known)
    close = nearest(name, known)
    return f"Choose from {listing(known)}." if close is None else f"Did you mean {quoted(close)}?"


class NotExact(Exception):
    """No exact search fits this model and cost. The message says why, as a clause."""


def installing(extra: str) -> str:
    """How to get an extra. gameproof is on no registry, where its name could be anybody's."""
    return f'In the folder of gameproof\'s source, run: pip install ".[{extra}]"'
