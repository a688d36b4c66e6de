"""What the commands print."""

import json
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from gameproof.errors import InputError
from gameproof.report.terminal import printable, show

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


def print_result(result: "Audit | Comparison", as_json: bool) -> None:
    if as_json:
        print(json.dumps(result.to_dict(), indent=2), flush=True)
    else:
        show(result)


@contextmanager
def naming(*files: Path | None) -> Iterator[None]:
    """Add the files concerned to errors from code that only sees their content."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{', '.join(str(file) for file in files if file)}: {error}") from None


@contextmanager
def working(task: str) -> Iterator[None]:
    """A spinner on a terminal. A log gets nothing, so an error is its only message."""
    with Console(stderr=True).status(task, spinner="line"):
        yield
