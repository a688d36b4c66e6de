"""Fitted models as plain values, and back."""

from collections.abc import Mapping
from typing import Literal, TypeAlias

from pydantic import Field, StrictInt, StrictStr

from gameproof._util.errors import InputError, quoted
from gameproof._util.schema import Content, Schema, validated
from gameproof.fitted.base import FittedModel
from gameproof.fitted.state import from_plain, to_plain
from gameproof.threat.threat_file import threat_from_dict, threat_to_dict

FORMAT_VERSION = 2  # version 1 lacks the fields that have defaults
Kinds: TypeAlias = Mapping[str, type[FittedModel]]  # by their names in a file


class _Header(Schema):
    """Which learner it is. The other keys are that learner's fitted state."""

    format: Literal["gameproof"]
    version: StrictInt = Field(ge=1)
    learner: StrictStr
    parameters: Content
    threat: Content


def model_to_dict(model: FittedModel, kinds: Kinds) -> Content:
    """A fitted model as plain values, which may also stand inside another model's state."""
    return {
        "format": "gameproof",
        "version": FORMAT_VERSION,
        "learner": name_of(model, kinds),
        "threat": to_plain(threat_to_dict(model.threat_)),
        "parameters": model.get_settings(),
        **model.get_state(),
    }


def model_from_dict(content: Content, kinds: Kinds) -> FittedModel:
    """The reverse of `model_to_dict`. Raises `InputError` if the values are damaged."""
    state = dict(content)
    given = {key: state.pop(key) for key in _Header.model_fields if key in state}
    header = validated(_Header, given, "the model")
    kind = kind_of(header.learner, kinds)
    threat = threat_from_dict({key: from_plain(value) for key, value in header.threat.items()})
    return kind.from_settings(threat, header.parameters).set_state(state)


def name_of(model: FittedModel, kinds: Kinds) -> str:
    for name, kind in kinds.items():
        if type(model) is kind:
            return name
    raise InputError(f"Only gameproof's own models can be saved, not {type(model).__name__}.")


def kind_of(name: str, kinds: Kinds) -> type[FittedModel]:
    if name not in kinds:
        raise InputError(f"The learner {quoted(name)} is unknown.")
    return kinds[name]
