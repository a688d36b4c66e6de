"""The `gameproof` command."""

import io
import signal
import sys

from gameproof._util.errors import InputError
from gameproof.cli.commands import app
from gameproof.cli.messages import say


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # any column name, in any locale
    # By default it ends the process on the spot, which would leave the draft of an output behind.
    before = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        app(prog_name="gameproof")
    except InputError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    finally:
        signal.signal(signal.SIGTERM, before)


def _fail(message: str) -> None:
    say(f"Error: {message}")
    sys.exit(2)
