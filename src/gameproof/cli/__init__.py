"""The `gameproof` command."""

import io
import sys

from gameproof.cli.commands import app
from gameproof.cli.messages import say
from gameproof.errors import InputError


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # any column name, in any locale
    try:
        app(prog_name="gameproof")
    except InputError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))


def _fail(message: str) -> None:
    say(f"Error: {message}")
    sys.exit(2)
