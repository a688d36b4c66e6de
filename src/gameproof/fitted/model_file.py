"""Fitted models as JSON. Loading builds known types from plain values and never runs code."""

import json
from os import PathLike
from pathlib import Path

import numpy as np

from gameproof._util.errors import InputError, quoted
from gameproof._util.files import read_text, replacing, require_size
from gameproof._util.schema import (
    TOO_DEEP,
    TOO_LONG_A_NUMBER,
    Content,
    require_modest,
)
from gameproof.fitted import MODELS, FittedBoosting, FittedModel, FittedPolicy
from gameproof.fitted.serialization import FORMAT_VERSION, Kinds, model_from_dict, model_to_dict

_KINDS: Kinds = MODELS | {"policy": FittedPolicy}
MOST_MEGABYTES = 256


class _LaterFormat(InputError):
    """A file that is not damaged, only too new."""


def write_model(model: FittedModel, path: str | PathLike[str], kinds: Kinds) -> None:
    """Write a model whose class is among the `kinds`, unless it could not be read again."""
    try:
        scored = model.routes_.first if isinstance(model, FittedPolicy) else model
        indent = None if isinstance(scored, FittedBoosting) else 1
        content = model_to_dict(model, kinds)
        text = json.dumps(content, indent=indent, ensure_ascii=False, default=_plain)
        # Half of a surrogate pair has no UTF-8, and this gives it JSON's own escape.
        data = f"{text}\n".encode(errors="backslashreplace")
        require_size(len(data), MOST_MEGABYTES)
        model_from_dict(_parsed(data.decode()), kinds)
    except InputError as error:
        raise InputError(f"{path}: This model cannot be saved. {error}") from None
    with replacing(Path(path)) as draft:
        draft.write_bytes(data)


def read_model(path: str | PathLike[str], kinds: Kinds = _KINDS) -> FittedModel:
    """The model in a file, as one of the `kinds`. Those by default decide, but cannot train."""
    try:
        text = read_text(Path(path), MOST_MEGABYTES)
    except UnicodeError:
        raise _damaged(path, "It is not UTF-8 text.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    try:
        return model_from_dict(_parsed(text), kinds)
    except _LaterFormat as error:
        raise InputError(f"{path}: {error}") from None
    except InputError as error:
        raise _damaged(path, str(error)) from None


def _damaged(path: str | PathLike[str], reason: str) -> InputError:
    return InputError(
        f"{path}: This is no gameproof model, or it is damaged. {reason} "
        "Restore the file, or fit the model again."
    )


def _parsed(text: str) -> Content:
    try:
        content = json.loads(text)
    except RecursionError:
        raise InputError(TOO_DEEP) from None
    except json.JSONDecodeError as error:
        near = text[max(error.pos - 20, 0) : error.pos + 20]
        raise InputError(f"It is not JSON ({error}), near {quoted(near)}.") from None
    except ValueError:  # Python's own limit on digits
        raise InputError(TOO_LONG_A_NUMBER) from None
    if not isinstance(content, dict) or content.get("format") != "gameproof":
        raise InputError('It lacks "format": "gameproof".')
    if isinstance(version := content.get("version"), int) and version > FORMAT_VERSION:
        raise _LaterFormat(
            f"This model has format version {quoted(version)}, and this gameproof reads up to "
            f"{FORMAT_VERSION}. Upgrade gameproof."
        )
    require_modest(content)
    return content


def _plain(value: object) -> str | int | float:
    """What JSON is given in place of a value that it does not know."""
    if isinstance(value, np.generic) and isinstance(item := value.item(), str | int | float):
        return item
    raise InputError(f"It holds {quoted(value)}, and a model file holds only text and numbers.")
