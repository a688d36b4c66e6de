"""A file's bytes, compressed or not, and its text."""

import bz2
import gzip
import io
import lzma
import re
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Any

import pyarrow as pa

from gameproof._util.errors import InputError, listing

LONGEST_ROW = 1 << 24
NOT_TEXT = (
    "This is not UTF-8, UTF-16 or Windows-1252 text throughout. Save it as 'CSV UTF-8' or Parquet."
)
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "windows-1252")
_BLOCK = 1 << 16
# Tables shrink 3 to 30 times, and wide ones of mostly zeros a few hundred times.
_LARGEST_RATIO = 500
_HARMLESS_BYTES = 256_000_000
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, RuntimeError)


def refuse_bomb(packed: int, unpacked: int) -> None:
    if unpacked > max(_HARMLESS_BYTES, _LARGEST_RATIO * packed):
        raise InputError(
            f"This file unpacks to over {_HARMLESS_BYTES // 10**6} MB and over {_LARGEST_RATIO} "
            "times its size. If it really is a table, save it as uncompressed CSV."
        )


@contextmanager
def unpacked(path: Path) -> Iterator[IO[bytes]]:
    """The content. Compression is known by the first bytes, since names are often wrong."""
    with path.open("rb") as file:
        opening = file.peek(16)
        unpack = next((u for magic, u in _UNPACKERS.items() if re.match(magic, opening)), None)
        with _naming_damage():
            stream = None if unpack is None else unpack(file)
        yield file if stream is None else io.BufferedReader(_Unpacking(stream, file), _BLOCK)


def unpacked_copy(path: Path) -> IO[bytes]:
    """A temporary file with the content, for readers that jump around in it."""
    copy = NamedTemporaryFile(prefix="gameproof-")  # noqa: SIM115
    with unpacked(path) as content:
        shutil.copyfileobj(content, copy)
    copy.seek(0)  # also flushes
    return copy


class TextFile:
    """Its `encoding` is judged where it first goes beyond ASCII, which may be in its last row."""

    def __init__(self, path: Path) -> None:
        with unpacked(path) as content:
            blocks = iter(lambda: content.read(_BLOCK), b"")
            sample = next((block for block in blocks if not block.isascii()), b"")
            sample += content.read(_BLOCK)
        self.path, self.encoding = path, _encoding_of(sample) if sample else "utf-8"

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
        """The text, with every kind of line end as a newline."""
        try:
            with unpacked(self.path) as content:
                yield io.TextIOWrapper(content, self.encoding)
        except UnicodeError:
            raise InputError(NOT_TEXT) from None


def lines(text: IO[str]) -> Iterator[str]:
    while line := text.readline(LONGEST_ROW):
        if len(line) == LONGEST_ROW:
            raise InputError(f"A line is longer than {LONGEST_ROW >> 20} MB. Shorten it.")
        yield line


def _only_member(file: IO[bytes]) -> IO[bytes] | None:
    """None for a workbook, which is a zip file too."""
    archive = zipfile.ZipFile(file)
    refuse_bomb(file.seek(0, io.SEEK_END), sum(m.file_size for m in archive.infolist()))
    if {"[Content_Types].xml", "mimetype"}.intersection(archive.namelist()):
        file.seek(0)
        return None
    names = [n for n in archive.namelist() if not re.search(r"/$|(^|/)(\.[^./]|__MACOSX)", n)]
    if len(names) != 1:
        raise InputError(
            f"A zip file must hold one table, and this one holds {listing(names) or 'nothing'}. "
            "Unpack it, and name the table."
        )
    return archive.open(names[0])


_UNPACKERS: dict[bytes, Callable[..., IO[bytes] | io.BufferedIOBase | None]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(1AY|\x17rE)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": lambda f: pa.CompressedInputStream(f, "zstd"),
    rb"PK(\x03\x04|\x05\x06)": _only_member,
}


class _Unpacking(io.RawIOBase):
    """Stops as soon as `stream` has given out of all proportion to what it took from `file`."""

    def __init__(self, stream: IO[bytes] | io.BufferedIOBase, file: IO[bytes]) -> None:
        self._stream, self._file, self._given = stream, file, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _naming_damage():
            block = self._stream.read(len(buffer))
        self._given += len(block)
        refuse_bomb(self._file.tell(), self._given)
        buffer[: len(block)] = block
        return len(block)


@contextmanager
def _naming_damage() -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise InputError(
            f"This compressed file is damaged, cut short or locked ({str(error)[:80]}). "
            "Fetch it again, or unpack it yourself."
        ) from None


def _encoding_of(sample: bytes) -> str:
    import chardet

    if (encoding := chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]) is None:
        raise InputError(NOT_TEXT)
    return encoding.lower()
