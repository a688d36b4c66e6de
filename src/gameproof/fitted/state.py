"""The plain values in which learners give and take their fitted state, and the checks on them."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping
from typing import Annotated, Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from pydantic import FailFast, Field, StrictFloat, StrictInt, StrictStr

from gameproof._util.errors import InputError, quoted
from gameproof._util.schema import Content, Schema
from gameproof.threat.threat import Label

LARGEST_WEIGHT = 1e150  # so that a weight times a mean is still a number

_T = TypeVar("_T")
Items: TypeAlias = Annotated[list[_T], FailFast()]  # or each bad item costs a message
Name: TypeAlias = StrictStr | StrictInt
Count: TypeAlias = Annotated[StrictInt, Field(ge=0, lt=2**62)]
Link: TypeAlias = Annotated[StrictInt, Field(ge=-1, lt=2**62)]
Weight: TypeAlias = Annotated[StrictFloat, Field(ge=-LARGEST_WEIGHT, le=LARGEST_WEIGHT)]
Share: TypeAlias = Annotated[StrictFloat, Field(gt=-1e-6, lt=1 + 1e-6)]


class _Relation(Schema):
    columns: Items[Name]
    formulas: Items[tuple[Name, StrictStr]]
    doubtful: Items[Name]
    blur: Items[tuple[Name, Weight]]
    leading: Count


class SharedState(Schema):
    """What every learner keeps. Format 1 lacks the fields that have defaults."""

    classes: tuple[Label, Label]
    features: Items[Name] = Field(min_length=1)
    left_out: Items[tuple[Name, StrictStr]] = Field(default_factory=list)
    followers: Items[tuple[Name, StrictStr]] = Field(default_factory=list)
    relations: Items[_Relation] = Field(default_factory=list)
    surveyed: Count = 0  # the rows that showed those
    fingerprint: tuple[Count, Count] | None = None  # of the training rows
    fitted: Content  # the learner's own


def require_distinct(values: Collection[Hashable], what: str) -> None:
    if len(set(values)) < len(values):
        raise InputError(f"{quoted(Counter(values).most_common(1)[0][0])} repeats among {what}.")


def to_plain(value: Any) -> Any:
    """JSON has only text keys and finite numbers; the rest goes in tables with one "$" key."""
    if isinstance(value, Mapping | pd.Series):
        pairs = [[to_plain(key), to_plain(item)] for key, item in value.items()]
        plain = all(isinstance(key, str) and not key.startswith("$") for key, _ in pairs)
        return dict(pairs) if plain else {"$pairs": pairs}
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        return [to_plain(item) for item in value]
    return {"$number": str(value)} if isinstance(value, float) and np.isinf(value) else value


def from_plain(value: Any) -> Any:
    if isinstance(value, list):
        return [from_plain(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value in ({"$number": "inf"}, {"$number": "-inf"}):
        return float(value["$number"])
    try:
        table = dict(value.get("$pairs", value))
    except (TypeError, ValueError):
        raise InputError(f"{quoted(value)} must list pairs of a plain key and a value.") from None
    return {key: from_plain(item) for key, item in table.items()}
