"""Save and load estimators. The file itself is a matter of `fitted/model_file.py`."""

from os import PathLike
from typing import cast

from sklearn.utils.validation import check_is_fitted

from gameproof._util.errors import InputError
from gameproof.fitted.model_file import read_model, write_model
from gameproof.learners import LEARNERS, StrategicClassifier
from gameproof.learners.policy import Policy

_KINDS = LEARNERS | {"policy": Policy}


def save(model: StrategicClassifier, path: str | PathLike[str]) -> None:
    """Write a fitted model and the threat that it was fitted with.

    An existing file is replaced whole or not at all. A model that `load` would refuse is refused
    here, before anything is written.
    """
    if type(model) not in _KINDS.values():
        raise InputError(f"Only gameproof's own models can be saved, not {type(model).__name__}.")
    check_is_fitted(model)
    write_model(model, path, _KINDS)


def load(path: str | PathLike[str]) -> StrategicClassifier:
    """Read a model written by `save`."""
    return cast(StrategicClassifier, read_model(path, _KINDS))
