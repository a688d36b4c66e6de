"""Fitted models as JSON. Loading builds known types from plain values and never runs code."""

import json
from inspect import signature
from os import PathLike
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field, StrictInt, StrictStr
from sklearn.utils.validation import check_is_fitted

from gameproof._util.errors import InputError, quoted, suggestion
from gameproof._util.files import read_text, replacing, require_size
from gameproof._util.schema import (
    TOO_DEEP,
    TOO_LONG_A_NUMBER,
    Content,
    Schema,
    require_modest,
    validated,
)
from gameproof.learners import (
    LEARNERS,
    StrategicBoostingClassifier,
    StrategicClassifier,
)
from gameproof.learners.state import from_plain, to_plain
from gameproof.threat.threat_file import threat_from_dict, threat_to_dict

FORMAT_VERSION = 2  # version 1 lacks the fields that have defaults
MOST_MEGABYTES = 256


class _Header(Schema):
    """Which learner it is. The file's other keys are that learner's fitted state."""

    format: Literal["gameproof"]
    version: StrictInt = Field(ge=1)
    learner: StrictStr
    parameters: Content
    threat: Content


class _LaterFormat(InputError):
    """A file that is not damaged, only too new."""


def save(model: StrategicClassifier, path: str | PathLike[str]) -> None:
    """Write a fitted model and the threat that it was fitted with.

    An existing file is replaced whole or not at all. A model that `load` would refuse is refused
    here, before anything is written.
    """
    if type(model) not in LEARNERS.values():
        raise InputError(f"Only gameproof's own models can be saved, not {type(model).__name__}.")
    check_is_fitted(model)
    try:
        indent = None if isinstance(model, StrategicBoostingClassifier) else 1
        text = json.dumps(model_to_dict(model), indent=indent, ensure_ascii=False, default=_plain)
        # Half of a surrogate pair has no UTF-8, and this gives it JSON's own escape.
        data = f"{text}\n".encode(errors="backslashreplace")
        require_size(len(data), MOST_MEGABYTES)
        model_from_dict(_parsed(data.decode()))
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
        return model_from_dict(_parsed(text))
    except _LaterFormat as error:
        raise InputError(f"{path}: {error}") from None
    except InputError as error:
        raise _damaged(path, str(error)) from None


def model_to_dict(model: StrategicClassifier) -> Content:
    """A fitted learner as plain values, which may also stand inside another model's state."""
    parameters = model.get_params(deep=False)
    del parameters["threat"]
    return {
        "format": "gameproof",
        "version": FORMAT_VERSION,
        "learner": next(name for name, kind in LEARNERS.items() if type(model) is kind),
        "threat": to_plain(threat_to_dict(model.threat_)),
        "parameters": to_plain(parameters),
        **model.get_state(),
    }


def model_from_dict(content: Content) -> StrategicClassifier:
    """The reverse of `model_to_dict`. Raises `InputError` if the values are damaged."""
    state = dict(content)
    header = {key: state.pop(key) for key in _Header.model_fields if key in state}
    return _unfitted(validated(_Header, header, "the model")).set_state(state)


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


def _unfitted(file: _Header) -> StrategicClassifier:
    if file.learner not in LEARNERS:
        raise InputError(f"The learner {quoted(file.learner)} is unknown.")
    kind = LEARNERS[file.learner]
    known = [name for name in signature(kind).parameters if name != "threat"]
    parameters = {name: from_plain(value) for name, value in file.parameters.items()}
    for name, value in parameters.items():
        if name not in known:
            raise InputError(f"Unknown parameter {quoted(name)}. {suggestion(name, known)}")
        if isinstance(value, list | dict):
            raise InputError(f"The parameter {name!r} must be one value, not {quoted(value)}.")
    threat = threat_from_dict({key: from_plain(value) for key, value in file.threat.items()})
    model = kind(threat, **parameters)
    model.check_cost(threat.cost)
    return model


def _plain(value: object) -> str | int | float:
    """What JSON is given in place of a value that it does not know."""
    if isinstance(value, np.generic) and isinstance(item := value.item(), str | int | float):
        return item
    raise InputError(f"It holds {quoted(value)}, and a model file holds only text and numbers.")
