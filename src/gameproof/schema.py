"""Check plain values against pydantic models, with one readable message."""

from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from gameproof.errors import InputError, suggestion


class Schema(BaseModel):
    """A table of settings in which every key must be known."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


S = TypeVar("S", bound=Schema)


def validated(schema: type[S], values: Any, where: str) -> S:
    """Build `schema` from `values`, or raise an error that names the key inside `where`."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        # A misspelt key also shows up as a missing one; the misspelling is the cause.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    key = fault["loc"][0] if fault["loc"] else None
    if fault["type"] == "extra_forbidden":
        key = fault["loc"][-1]
        raise InputError(f"Unknown key {key!r} in {where}. {suggestion(key, schema.model_fields)}")
    if fault["type"] == "value_error":
        raise InputError(f"In {where}: {fault['ctx']['error']}.")
    if key is None:
        raise InputError(f"Write {where} as a table of keys and values, not {values!r:.60}.")
    wanted = schema.model_fields[str(key)].description or fault["msg"].lower()
    if key not in values:
        raise InputError(f"{key!r} is missing from {where}. It must be {wanted}.")
    raise InputError(f"{key!r} in {where} must be {wanted}, not {values[key]!r:.60}.")
