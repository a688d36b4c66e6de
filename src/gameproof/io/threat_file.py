"""The threat file, and the same content as plain values."""

import tomllib
from inspect import signature
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import Field

from gameproof.costs import (
    Cost,
    FeatureCost,
    LinearCost,
    MinCost,
    MixedCost,
    NormCost,
    QuadraticCost,
)
from gameproof.errors import InputError, listing, suggestion
from gameproof.schema import validated
from gameproof.threat import Settings, Threat

COST_KINDS: dict[str, type[Cost]] = {
    "norm": NormCost,
    "quadratic": QuadraticCost,
    "linear": LinearCost,
    "mixed": MixedCost,
    "min": MinCost,
}


class _ThreatFile(Settings):
    features: dict[Any, Any] | None = Field(None, description="a table with one table per column")
    cost: dict[str, Any] | None = Field(None, description="a table with 'kind' and its arguments")


def read_threat(path: str | PathLike[str]) -> Threat:
    try:
        return threat_from_dict(tomllib.loads(Path(path).read_text("utf-8-sig")))
    except UnicodeDecodeError:
        raise InputError(f"{path}: A threat file is UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: This is not valid TOML. {error}.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def threat_from_dict(content: dict[str, Any]) -> Threat:
    if not content:
        raise InputError("The threat is empty. `gameproof init` writes one to fill in.")
    file = validated(_ThreatFile, content, "the threat")
    if file.features is not None and file.cost is not None:
        raise InputError("The threat has both [features] and [cost]. Keep one.")
    if file.cost is None and not file.features:
        raise InputError(
            "The threat prices nothing. Give each column that can be faked a table such as "
            "[features.Income] with up = 1.0, or add a [cost] table."
        )
    cost = FeatureCost(file.features or {}) if file.cost is None else _cost_from_dict(file.cost)
    return Threat(cost, **{key: content[key] for key in Settings.model_fields if key in content})


def threat_to_dict(threat: Threat) -> dict[str, Any]:
    content = threat.settings().model_dump(exclude_none=True)
    if isinstance(threat.cost, FeatureCost):
        return content | {"features": threat.cost.prices}
    return content | {"cost": _cost_to_dict(threat.cost)}


def _cost_from_dict(content: dict[str, Any]) -> Cost:
    arguments = dict(content)
    kind = arguments.pop("kind", None)
    if kind is None:
        raise InputError(f"'kind' is missing from [cost]. Choose from {listing(COST_KINDS)}.")
    if not isinstance(kind, str) or kind not in COST_KINDS:
        raise InputError(f"Unknown kind {kind!r} in [cost]. {suggestion(kind, COST_KINDS)}")
    parameters = signature(COST_KINDS[kind]).parameters
    for key in arguments:
        if key not in parameters:
            raise InputError(f"Unknown key {key!r} in [cost]. {suggestion(key, parameters)}")
    for key, parameter in parameters.items():
        if key not in arguments and parameter.default is parameter.empty:
            raise InputError(f"{key!r} is missing from [cost]; the {kind} cost needs it.")
    if kind == "min":
        pieces = arguments["pieces"]
        if not (
            isinstance(pieces, list)
            and all(isinstance(piece, dict) and piece.get("kind") == "linear" for piece in pieces)
        ):
            raise InputError(
                "Each of the 'pieces' must be a table with kind = \"linear\" and a direction."
            )
        arguments["pieces"] = [_cost_from_dict(piece) for piece in pieces]
    return COST_KINDS[kind](**arguments)


def _cost_to_dict(cost: Cost) -> dict[str, Any]:
    if isinstance(cost, MinCost):
        return {"kind": "min", "pieces": [_cost_to_dict(piece) for piece in cost.pieces]}
    for kind, cost_type in COST_KINDS.items():
        if type(cost) is cost_type:
            return {"kind": kind, **cost.get_params(deep=False)}
    raise InputError(
        f"{type(cost).__name__} holds Python functions, and a model file holds no code. "
        "Use LinearCost, or keep the fitted cutoff_ yourself."
    )
