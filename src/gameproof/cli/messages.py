"""What the commands print."""

import json
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import gameproof as gp
from gameproof._util.errors import InputError, printable
from gameproof._util.progress import progress
from gameproof.report.terminal import show

if TYPE_CHECKING:
    from gameproof import Audit, Comparison


def say(*lines: str) -> None:
    """Progress and messages go to standard error, so that results can be piped."""
    print(*map(printable, lines), sep="\n", file=sys.stderr)


def command_line(*arguments: str | Path) -> str:
    """A command to copy and paste."""
    return "  gameproof " + shlex.join(
        a.as_posix() if isinstance(a, Path) else a for a in arguments
    )


def deliver(result: "Audit | Comparison", as_json: bool, report: Path | None) -> None:
    """Write the report first, so that a pipe closed early does not cost it."""
    if report is not None:
        with progress("Writing the report"):
            result.to_html(report)
    if as_json:
        audit = result["hardened"] if isinstance(result, gp.Comparison) else result
        with progress("Working out the details"):
            figures = result.to_dict() | {"details": audit.details.to_dict()}
        print(json.dumps(figures, indent=2), flush=True)
    else:
        show(result)
    if report is not None:
        say("", f"Wrote the report to {report}.")


@contextmanager
def naming(*files: Path | None, starts: Sequence[int] = ()) -> Iterator[None]:
    """Add the files concerned to errors from code that only sees their content.

    `starts` counts the rows before each partition of a Dask frame, which users never see.
    """
    try:
        yield
    except InputError as error:
        names, message = [str(file) for file in files if file], str(error)
        if message.startswith(tuple(f"{name}: " for name in names)):  # rows are read lazily
            raise
        if starts and (partition := re.match(r"In partition (\d+), counted from 0: ", message)):
            message = counted_from(starts[int(partition[1])], message[partition.end() :])
        raise InputError(f"{', '.join(names)}: {message}") from None


def counted_from(start: int, message: str) -> str:
    """A message about some of the rows, with `start` added to the row numbers in it."""
    return re.sub(
        r"(?<=in row )\d+(,\d{3})*",
        lambda row: f"{start + int(row[0].replace(',', '')):,}",
        message,
    )
