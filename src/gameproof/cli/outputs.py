"""Check and write the files that commands leave behind."""

import os
from pathlib import Path

from gameproof._util.errors import InputError
from gameproof._util.files import replacing


def check_output(path: Path, *inputs: Path | None, option: str = "--out") -> None:
    """Refuse now what would fail after the work is done, or destroy an input."""
    if path.is_dir():
        raise InputError(f"{path}: This is a folder. Give {option} the name of a file.")
    if not path.parent.is_dir():
        raise InputError(f"{path}: The folder {path.parent} does not exist. Create it first.")
    if path.exists() and any(file and file.exists() and path.samefile(file) for file in inputs):
        raise InputError(f"{path}: This is also an input. Give {option} another name.")
    for folder in inputs:
        if folder and folder.is_dir() and path.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{path}: This would be read as data. Put {option} outside {folder}.")
    # A file is replaced by renaming a draft, which takes the right to write in its folder.
    needed = [path] if path.exists() else []
    if path.is_file() or not path.exists():
        needed.append(path.resolve().parent)
    if not all(os.access(place, os.W_OK) for place in needed):
        raise InputError(f"{path}: You may not write here. Give {option} another place.")


def check_report(path: Path | None, *inputs: Path | None, model: Path | None = None) -> None:
    """`model` is the other file that the command will write."""
    if path is None:
        return
    if model is not None and path.resolve() == model.resolve():
        raise InputError(f"{path}: The model goes here too. Give --report another name.")
    check_output(path, *inputs, option="--report")


def write_editable(texts: dict[Path, str], force: bool) -> None:
    """Write files that users go on to edit, unless any exists with other content."""
    contents = {path: text.encode() for path, text in texts.items()}
    for path, content in contents.items():
        if not force and path.is_file() and path.read_bytes() != content:
            raise InputError(
                f"{path}: This file exists, and may hold your edits. "
                "Choose another place with --out, or replace it with --force."
            )
    for path, content in contents.items():
        with replacing(path) as draft:
            draft.write_bytes(content)
