"""Find the messages in folders, Maildirs and mbox files, and read each as one row."""

import codecs
import mailbox
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing
from os import PathLike
from pathlib import Path

import pandas as pd

from gameproof.data.readers.message import message_text
from gameproof.errors import InputError, listing, printable

# A line that starts a message has a time and a year in it, or a header below it.
_ENVELOPE = re.compile(
    rb"From (\S+ +\w{3} [^\n]*\d:\d\d[^\n]*\d{4}|[^\n]*\n(>From [^\n]*\n)?[!-9;-~]+:(?!//))"
)
_FIRST_HEADER = re.compile(rb"(\xef\xbb\xbf)?[\w-]+:")
_USUAL_HEADER = re.compile(rb"(?im)^(\xef\xbb\xbf)?(from|to|subject|date|received|message-id):")
_LAYOUT = "Labelled mail is a folder with one subfolder per label, such as ham and spam."


def read_mail(
    path: str | PathLike[str],
    *,
    labelled: bool = True,
    note: Callable[[str], None] = warnings.warn,
) -> pd.DataFrame:
    """One row per message, with its subject and body as `text`, and its name as the index.

    Parameters
    ----------
    path
        A folder with one subfolder per label, holding message files, Maildirs or mbox files.
    labelled
        If False there is no `label` column, and `path` may be any folder, mbox file or message.
    note
        Is told of each message that cannot be decoded cleanly. Such a message keeps its row.
    """
    path = Path(path)
    path.stat()  # the usual error for a missing file
    root = path if path.is_dir() else path.parent
    rows: list[tuple[str, str, str]] = []
    for source in _label_folders(path) if labelled else [path]:
        before = len(rows)
        for place, raw in _messages(source):
            name = printable(place.relative_to(root).as_posix())
            text, faults = message_text(raw)
            if faults:
                note(f"{name} is read as far as possible: {'; '.join(faults)}.")
            rows.append((name, text, printable(source.name)))
        if len(rows) == before:
            raise InputError(f"The folder {source.name!r} holds no messages.")
    frame = pd.DataFrame(rows, columns=["message", "text", "label"]).set_index("message")
    return frame if labelled else frame[["text"]]


def is_mail(path: Path) -> bool:
    """Whether this is a folder, or a file that starts as mail does."""
    if not path.is_file() or path.suffix.lower() in (".csv", ".tsv"):
        return path.is_dir()
    if path.suffix.lower() in (".eml", ".mbox"):
        return True
    start = _start(path)
    return bool(
        _ENVELOPE.match(start) or (_FIRST_HEADER.match(start) and _USUAL_HEADER.search(start))
    )


def _label_folders(path: Path) -> list[Path]:
    if not path.is_dir() or _is_maildir(path):
        raise InputError(f"This mail has no labels. {_LAYOUT}")
    entries = _entries(path)
    if loose := [entry.name for entry in entries if not entry.is_dir()]:
        raise InputError(
            f"No label for {listing(loose, 3)}. {_LAYOUT} For a table, name the file itself."
        )
    if not entries:
        raise InputError(f"The folder is empty. {_LAYOUT}")
    return entries


def _messages(path: Path, above: tuple[Path, ...] = ()) -> Iterator[tuple[Path, bytes]]:
    """Each message's name and bytes, in order of name. `above` guards against looping links."""
    if not path.is_dir():
        yield from _in_file(path)
    elif (real := path.resolve()) not in above:
        is_maildir = _is_maildir(path)
        for entry in _entries(path):
            if is_maildir and entry.name in ("cur", "new"):
                for file in _entries(entry):
                    yield from (
                        _messages(file, above) if file.is_dir() else [(file, file.read_bytes())]
                    )
            # The rest of a Maildir is unfinished deliveries, the server's indexes, and subfolders.
            elif not is_maildir or (entry.name != "tmp" and is_mail(entry)):
                yield from _messages(entry, (*above, real))


def _in_file(path: Path) -> list[tuple[Path, bytes]]:
    if not path.is_file():
        raise InputError(f"{path} is neither a file nor a folder. Remove it.")
    if (start := _start(path)).startswith(codecs.BOM_UTF8 + b"From "):
        raise InputError(f"{path} is an mbox file with a byte-order mark. Save it without one.")
    if not start.lstrip(b"\r\n").startswith(b"From "):
        return [(path, path.read_bytes())]
    messages: list[list[bytes]] = []
    with closing(mailbox.mbox(path, create=False)) as box:
        for key in box.iterkeys():
            piece = box.get_bytes(key, from_=True)
            # The module splits at every line that starts with "From ", even within a body.
            if not messages or _ENVELOPE.match(piece):
                messages.append([])
            messages[-1].append(piece)
    if len(messages) == 1:
        return [(path, b"\n".join(messages[0]))]
    return [
        (path.with_name(f"{path.name}#{number}"), b"\n".join(pieces))
        for number, pieces in enumerate(messages, 1)
    ]


def _entries(folder: Path) -> list[Path]:
    """Hidden entries are left out, except the subfolders of a Maildir."""
    return sorted(e for e in folder.iterdir() if not e.name.startswith(".") or _is_maildir(e))


def _is_maildir(path: Path) -> bool:
    """Copying may drop the empty ones among its folders."""
    return (path / "cur").is_dir()


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(8192)
