"""Find the Parquet files of a folder, and the columns that its subfolders' names hold."""

import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from gameproof._util.errors import InputError, listing
from gameproof.data.readers.parquet import File
from gameproof.data.readers.source import Note

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
_HIVE_EMPTY = "__HIVE_DEFAULT_PARTITION__"


def is_parquet(path: Path) -> bool:
    """Whether this is an uncompressed Parquet file, or a folder with any."""
    if not path.is_dir():
        return path.is_file() and _opens_as_parquet(path)
    files = list(_files(path))
    # Hive writes no suffix. Opening every message of a folder of mail would be slow.
    return any(map(_is_named_parquet, files)) or any(map(_opens_as_parquet, files[:3]))


def parquet_files(folder: Path, note: Note) -> list[File]:
    """The files in natural order, each with the values from folders such as year=2026."""
    if (folder / "_delta_log").is_dir() or any(folder.glob("metadata/*.metadata.json")):
        raise InputError(
            "This is a Delta or Iceberg table, whose files may hold rows that were deleted. "
            "Export it as plain Parquet."
        )
    files, others = [], []
    for path in _files(folder):
        name = path.relative_to(folder).as_posix()
        if path.stat().st_size and (_is_named_parquet(path) or _opens_as_parquet(path)):
            pairs = re.findall(r"([^/=]+)=([^/]*)/", name)
            files.append(File(path.resolve(), name, {unquote(k): _value(v) for k, v in pairs}))
        else:
            others.append(name)
    if others:
        note(f"Files that are empty or not Parquet are left out: {listing(others, 3)}.")
    return files


def _files(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Writers start the names of their own records with _ or a dot. `above` stops looping links."""
    if (real := folder.resolve()) in above:
        return
    for entry in sorted(folder.iterdir(), key=_natural):
        if entry.name.startswith(".") or (entry.name.startswith("_") and "=" not in entry.name):
            continue
        if entry.is_dir():
            yield from _files(entry, (*above, real))
        elif entry.is_file() or _is_named_parquet(entry):
            yield entry


def _natural(path: Path) -> tuple[list[int | str], str]:
    """Puts part.2 before part.10."""
    parts = re.split(r"([0-9]+)", path.name)
    return [int(part) if position % 2 else part for position, part in enumerate(parts)], path.name


def _value(text: str) -> object:
    if re.fullmatch(r"0|-?[1-9][0-9]{0,14}", text):
        return int(text)
    flags = {"true": True, "false": False}
    return None if text == _HIVE_EMPTY else flags.get(text.lower(), unquote(text))


def _is_named_parquet(path: Path) -> bool:
    return path.suffix.lower() in PARQUET_SUFFIXES


def _opens_as_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        opening = file.read(5)
    # The byte after it is never a letter or a separator, as in a column named PAR1.
    return opening.startswith(b"PAR1") and not opening[4:].decode("latin-1").isprintable()
