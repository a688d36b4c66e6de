"""Fitted models as JSON. Loading builds known types from plain values and never runs code."""

import json
from os import PathLike
from pathlib import Path

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gameproof._util.errors import InputError, quoted
from gameproof._util.files import read_text, replacing, require_size
from gameproof._util.schema import (
    TOO_DEEP,
    TOO_LONG_A_NUMBER,
    Content,
    require_modest,
)
from gameproof.learners import (
    LEARNERS,
    StrategicBoostingClassifier,
    StrategicClassifier,
)
from gameproof.learners.policy import Policy
from gameproof.learners.serialization import FORMAT_VERSION, model_from_dict, model_to_dict

_KINDS = LEARNERS | {"policy": Policy}
MOST_MEGABYTES = 256


class _LaterFormat(InputError):
    """A file that is not damaged, only too new."""


def save(model: StrategicClassifier, path: str | PathLike[str]) -> None:
    """Write a fitted model and the threat that it was fitted with.

    An existing file is replaced whole or not at all. A model that `load` would refuse is refused
    here, before anything is written.
    """
    if type(model) not in _KINDS.values():
        raise InputError(f"Only gameproof's own models can be saved, not {type(model).__name__}.")
    check_is_fitted(model)
    try:
        scored = model.routes_.first if isinstance(model, Policy) else model
        indent = None if isinstance(scored, StrategicBoostingClassifier) else 1
        content = model_to_dict(model, _KINDS)
        text = json.dumps(content, indent=indent, ensure_ascii=False, default=_plain)
        # Half of a surrogate pair has no UTF-8, and this gives it JSON's own escape.
        data = f"{text}\n".encode(errors="backslashreplace")
        require_size(len(data), MOST_MEGABYTES)
        model_from_dict(_parsed(data.decode()), _KINDS)
    except InputError as error:
        raise InputError(f"{path}: This model cannot be saved. {error}") from None
    with replacing(Path(path)) as draft:
        draft.write_bytes(data)


def load(path: str | PathLike[str]) -> StrategicClassifier:
    """Read a model written by `save`."""
    try:
        text = read_text(Path(path), MOST_MEGABYTES)
    except UnicodeError:
        raise _damaged(path, "It is not UTF-8 text.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    try:
        return model_from_dict(_parsed(text), _KINDS)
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
