"""Check plain values against pydantic models, with one readable message."""

from itertools import chain
from typing import Annotated, Any, TypeAlias, TypeVar

from pydantic import BaseModel, ConfigDict, Field, StrictFloat, StrictInt, ValidationError

from gameproof._util.errors import InputError, quoted, suggestion

MOST_LEVELS = 16
TOO_DEEP = f"Its lists and tables are nested more than {MOST_LEVELS} deep, which is the limit."
TOO_LONG_A_NUMBER = "It holds a number with too many digits. Write a large number like 1e30."

# A table of values from a file or for one, of which nothing is known until a `Schema` checks it.
Content: TypeAlias = dict[str, Any]
Positive: TypeAlias = Annotated[StrictFloat, Field(gt=0)]
PositiveInt: TypeAlias = Annotated[StrictInt, Field(gt=0)]


class Schema(BaseModel):
    """A table of settings in which every key must be known."""

    # Each is built on first use, since a job needs few of them.
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


S = TypeVar("S", bound=Schema)


def validated(schema: type[S], values: Any, where: str) -> S:
    """Build `schema` from `values`, or raise an error that names the key inside `where`."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        faults = error.errors(include_url=False)
    # A misspelt key also shows up as a missing one; the misspelling is the cause.
    fault = min(faults, key=lambda fault: fault["type"] not in ("extra_forbidden", "invalid_key"))
    if fault["type"] == "value_error":
        raise InputError(f"In {where}: {fault['ctx']['error']}.")
    if not fault["loc"]:
        raise InputError(f"Write {where} as a table of keys and values, not {quoted(values)}.")
    key, fields = fault["loc"][0], schema.model_fields
    if key not in fields:
        raise InputError(f"Unknown key {quoted(key)} in {where}. {suggestion(key, fields)}")
    wanted = fields[key].description
    if key not in values:
        remedy = f" It must be {wanted}." if wanted else ""
        raise InputError(f"{key!r} is missing from {where}.{remedy}")
    # Each form that a value may take reports a fault. The deepest is of the form that was meant.
    fault = max((f for f in faults if f["loc"][:1] == (key,)), key=lambda f: len(f["loc"]))
    found = quoted(fault["input"])
    if isinstance(values[key], dict) and fault["loc"][-1] in values[key]:
        found += f" for {quoted(fault['loc'][-1])}"
    if wanted is None:
        raise InputError(f"{key!r} in {where} holds {found}. {fault['msg']}.")
    raise InputError(f"{key!r} in {where} must be {wanted}, not {found}.")


def require_modest(content: Any) -> None:
    """Refuse parsed content that is too deep to walk by recursion, or overflows 64 bits."""
    level = [content]
    for _ in range(MOST_LEVELS + 1):
        if any(not -(2**63) <= value < 2**64 for value in level if type(value) is int):
            raise InputError(TOO_LONG_A_NUMBER)
        inner = (v.values() if type(v) is dict else v for v in level if type(v) in (dict, list))
        level = list(chain.from_iterable(inner))
    if level:
        raise InputError(TOO_DEEP)
