"""Find the messages in folders, Maildirs and mbox files, and read each as one row."""

import codecs
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing
from os import PathLike
from pathlib import Path

import pandas as pd

from gameproof._util.errors import InputError, listing, printable

# A line that starts a message has a time and a year in it, or a header below it.
_ENVELOPE = re.compile(
    rb"From (\S+ +\w{3} [^\n]*\d:\d\d[^\n]*\d{4}|[^\n]*\n(>From [^\n]*\n)?[!-9;-~]+:(?!//))"
)
_FIRST_HEADER = re.compile(rb"[\w-]+:")
_USUAL_HEADER = re.compile(
    rb"(?im)^(from|to|subject|date|received|return-path|message-id|content-t[\w-]+):"
)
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
        Is told once of the files that are not mail, which are left out, and once of the messages
        that cannot be decoded cleanly, which keep their rows.
    """
    from gameproof.data.readers.message import message_text

    path = Path(path)
    path.stat()  # the usual error for a missing file
    root = path if path.is_dir() else path.parent
    folders, others = _label_folders(path) if labelled else ([path], [])
    rows: list[tuple[str, str, str]] = []
    damaged: dict[str, list[str]] = {}
    for folder in folders:
        files = list(_files(folder))
        mail = _mail_among(files) if folder.is_dir() else set(files)
        others += [file for file in files if file not in mail]
        if not mail:
            raise InputError(f"The folder {folder.name!r} holds no messages.")
        for place, raw in (each for file in files if file in mail for each in _messages(file)):
            name = printable(place.relative_to(root).as_posix())
            text, faults = message_text(raw)
            if faults:
                damaged[name] = faults
            rows.append((name, text, printable(folder.name)))
    if others:
        names = (file.relative_to(root).as_posix() for file in others)
        note(f"Files that are not mail are left out: {listing(names, 3)}.")
    if damaged:
        first, *rest = damaged
        more = f" Also damaged, and kept: {listing(rest, 2)}." if rest else ""
        note(f"{first} is read as far as possible: {'; '.join(damaged[first])}.{more}")
    frame = pd.DataFrame(rows, columns=["message", "text", "label"]).set_index("message")
    return frame if labelled else frame[["text"]]


def is_mail(path: Path) -> bool:
    """Whether this is a folder, or a file that starts as mail does."""
    if not path.is_file() or path.suffix.lower() in (".csv", ".tsv"):
        return path.is_dir()
    if path.suffix.lower() in (".eml", ".mbox"):
        return True
    start = _start(path).removeprefix(codecs.BOM_UTF8).lstrip(b"\r\n")
    return bool(
        _ENVELOPE.match(start) or (_FIRST_HEADER.match(start) and _USUAL_HEADER.search(start))
    )


def _label_folders(path: Path) -> tuple[list[Path], list[Path]]:
    """The subfolders, and the files beside them, none of which may be mail."""
    if not path.is_dir() or _is_maildir(path):
        raise InputError(f"This mail has no labels. {_LAYOUT}")
    entries = _entries(path)
    if not entries:
        raise InputError(f"The folder is empty. {_LAYOUT}")
    folders, files = [e for e in entries if e.is_dir()], [e for e in entries if not e.is_dir()]
    if loose := [file.name for file in files if not folders or is_mail(file)]:
        raise InputError(
            f"No label for {listing(loose, 3)}. {_LAYOUT} For a table, name the file itself."
        )
    return folders, files


def _files(path: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """The files at any depth, in order of name. `above` guards against looping links."""
    if not path.is_dir():
        yield path
    elif (real := path.resolve()) not in above:
        is_maildir = _is_maildir(path)
        for entry in _entries(path):
            # The rest of a Maildir is unfinished deliveries and the server's indexes.
            if not is_maildir or (entry.name != "tmp" and is_mail(entry)):
                yield from _files(entry, (*above, real))


def _mail_among(files: list[Path]) -> set[Path]:
    """Plain text without headers counts only where it is the rule, as in a corpus of bodies."""
    mail = {file for file in files if _is_delivered(file) or is_mail(file)}
    bodies = {
        file
        for file in set(files) - mail
        if (file.suffix.lower() == ".txt" or not file.suffix[1:2].isalpha())
        and file.is_file()
        and b"\0" not in _start(file)
    }
    return mail | bodies if len(bodies) > len(mail) else mail


def _messages(path: Path) -> list[tuple[Path, bytes]]:
    """The name and the bytes of each message in a file."""
    if not path.is_file():
        raise InputError(f"{path} is neither a file nor a folder. Remove it.")
    if (start := _start(path)).startswith(codecs.BOM_UTF8 + b"From "):
        raise InputError(f"{path} is an mbox file with a byte-order mark. Save it without one.")
    if _is_delivered(path) or not start.lstrip(b"\r\n").startswith(b"From "):
        return [(path, path.read_bytes())]
    messages: list[list[bytes]] = []
    import mailbox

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


def _is_delivered(file: Path) -> bool:
    """Whether a Maildir holds this file as one message."""
    return file.parent.name in ("cur", "new") and _is_maildir(file.parent.parent)


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(8192)
