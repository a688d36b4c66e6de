"""Read or write a file whole or not at all."""

import io
import json
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from gameproof._util.errors import InputError


def read_text(path: Path, most_megabytes: int) -> str:
    """All of a file in UTF-8, UTF-16 or UTF-32, with any line ends."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):  # a pipe or a device may never end
        raise InputError("This is a folder, a pipe or a device. Name an ordinary file.")
    require_size(status.st_size, most_megabytes)
    with path.open("rb") as file:
        data = file.read(status.st_size)
    # This goes by the first bytes and never guesses, so a column's name cannot be misread.
    return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()


def require_size(size: int, most_megabytes: int) -> None:
    if size > most_megabytes * 10**6:
        raise InputError(f"It takes {size:,} bytes, and the limit is {most_megabytes} MB.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path beside `path`, which takes its place if the block succeeds."""
    if path.exists() and not path.is_file():
        yield path  # renaming over a device or a pipe would destroy it
        return
    target = Path(os.path.realpath(path))  # a symbolic link stays one
    draft = target.with_name(f".gameproof-{uuid4().hex}.tmp")
    try:
        draft.touch()
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    except OSError as error:
        if error.errno is None or str(error.filename or draft) != str(draft):
            raise  # such as a fault in a file that the block reads
        # The user has never heard of the draft.
        raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
    finally:
        draft.unlink(missing_ok=True)
