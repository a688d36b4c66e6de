"""The threat file, and the same content as plain values."""

import re
import tomllib
from collections.abc import Collection, Mapping
from inspect import signature
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import tomli_w
from pydantic import Field

from gameproof._util.errors import InputError, listing, quoted, suggestion
from gameproof._util.files import read_text, replacing, require_size
from gameproof._util.schema import (
    TOO_DEEP,
    TOO_LONG_A_NUMBER,
    Content,
    Schema,
    require_modest,
    validated,
)
from gameproof.threat.checks import Check, Limits, checks_from_dict
from gameproof.threat.costs import (
    Cost,
    FeatureCost,
    LinearCost,
    MinCost,
    MixedCost,
    NormCost,
    QuadraticCost,
)
from gameproof.threat.formulas.conditions import LONGEST_FORMULA, WANTED_FORMULAS, Formulas
from gameproof.threat.threat import Settings, Threat

COST_KINDS: dict[str, type[Cost]] = {
    "norm": NormCost,
    "quadratic": QuadraticCost,
    "linear": LinearCost,
    "mixed": MixedCost,
    "min": MinCost,
}
MOST_MEGABYTES = 16
MOST_PIECES = 1000
MOST_DERIVED, LONGEST_CHAIN = 10_000, 100

# Closing quotes are optional, so that no match is ever given up and tried again.
_STRING_OR_COMMENT = re.compile(
    r'"""(?:[^"\\]+|\\.|"(?!""))*"{0,5}|"(?:[^"\\\n]+|\\.)*"?|'
    r"'''(?:[^']+|'(?!''))*'{0,5}|'[^'\n]*'?|#[^\n]*",
    re.DOTALL,
)
# tomllib takes quadratic time on the first, and a hundred bytes per digit on the second. No limit
# on size stops that: a key of 16 kB takes half a second, and one of 1 MB half an hour.
_NEVER_PARSED = {
    r"(?:\.[ \t]*[\w-]+[ \t]*){4}": "A key has over four parts. Put a name with dots in quotes.",
    r"\b[0-9]\w{400}": TOO_LONG_A_NUMBER,
}
# What word processors and habit put in a line that is then no TOML.
_SLIPS = {
    r"[\u2018-\u201e\xab\xbb]": 'Replace the curly quotes with straight ones, "like these".',
    r"[\xa0\u2009\u200b\u202f\u3000\ufeff]": "It holds a no-break or invisible space. Retype it.",
    r"[\u2013\u2014\u2212]": "Replace the long dash with a plain minus, -.",
    r"=\s*[-+]?(?:\d[\d.]*(?:,\d| \d|\s*[%€])|[.$€£]\d)": (
        "Write a number like 0.5 or 1200, with no comma, space or unit."
    ),
    r"=\s*(?:True|False|TRUE|FALSE)\b": "Write true and false in lower case.",
    r"=\s*(?!true|false|inf|nan)[^\W\d]": 'Put text in quotes, "like this".',
    r"^\s*\[[^]]*(?:\w +\w|[^\x00-\x7f])": (
        'Put a name with spaces or accents in quotes: [features."Net income"].'
    ),
}
_LONGEST_EXPLAINED_LINE = 1000


class _ThreatFile(Settings):
    features: dict[Any, Any] | None = Field(None, description="a table with one table per column")
    cost: Content | None = Field(None, description="a table with 'kind' and its arguments")
    policy: Content = Field({}, description="a table with max_rejected and max_checked")
    checks: Content = Field({}, description="a table with one table per check")
    rules: Content = Field({}, description="a table with the lists accept and reject")


class StatedRules(Schema):
    """Rules that come before a model."""

    accept: Formulas = Field(default=[], description=WANTED_FORMULAS)
    reject: Formulas = Field(default=[], description=WANTED_FORMULAS)


class ThreatFile(NamedTuple):
    """A threat, with the limits and checks of a policy against it, and rules for audited models."""

    threat: Threat
    limits: Limits
    checks: list[Check]
    rules: StatedRules


def read_threat(path: str | PathLike[str]) -> Threat:
    return read_threat_file(path).threat


def read_threat_file(path: str | PathLike[str]) -> ThreatFile:
    try:
        return _file_of(read_text(Path(path), MOST_MEGABYTES))
    except UnicodeError:
        raise InputError(f"{path}: A threat file is UTF-8 text. Save it as UTF-8.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def write_threat(threat: Threat, path: str | PathLike[str] | None) -> str:
    """The text of a file that reads back as this threat. It goes to `path` whole or not at all."""
    stated = threat.settings().model_dump(exclude_defaults=True) | _stated_cost(threat.cost)
    try:
        text = tomli_w.dumps({key: _for_toml(value, (key,)) for key, value in stated.items()})
        require_size(len(data := text.encode()), MOST_MEGABYTES)
        _file_of(text)
    except (InputError, UnicodeError) as error:
        raise InputError(f"A threat file cannot hold this threat. {error}") from None
    if path is not None:
        with replacing(Path(path)) as draft:
            draft.write_bytes(data)
    return text


def _file_of(text: str) -> ThreatFile:
    content = _parsed(text)
    if not content:
        raise InputError("The threat is empty. `gameproof init` writes one to fill in.")
    threat = threat_from_dict(content)
    if isinstance(threat.cost, FeatureCost) and not threat.cost.prices:
        raise InputError(
            "The threat prices nothing. Give each column that can be faked a table such as "
            "[features.Income] with up = 1.0, or add a [cost] table."
        )
    limits = validated(Limits, content.get("policy", {}), "[policy]")
    checks = checks_from_dict(content.get("checks", {}))
    rules = validated(StatedRules, content.get("rules", {}), "[rules]")
    return ThreatFile(threat, limits, checks, rules)


def _for_toml(value: object, keys: tuple[str, ...]) -> object:
    """The value under these `keys` of the file, in the types that TOML has."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping | pd.Series):
        items = [(_key_for_toml(k, keys), item) for k, item in value.items() if item is not None]
        if len(dict(items)) < len(items):
            raise InputError(f"Two keys of {quoted('.'.join(keys))} are the same as text.")
        return {key: _for_toml(item, (*keys, key)) for key, item in items}
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, Collection):
        return [_for_toml(item, keys) for item in value]
    raise InputError(f"{quoted('.'.join(keys))} holds {quoted(value)}, which is no plain value.")


def _key_for_toml(key: object, keys: tuple[str, ...]) -> str:
    is_category = keys[:1] == ("features",) and len(keys) > 2
    if isinstance(key, str) or (is_category and isinstance(key, Real | np.bool_)):
        return str(key)  # a file's "1" finds the category 1
    remedy = "Use text or a number." if is_category else "Name the column: a file has no positions."
    raise InputError(f"{quoted('.'.join(keys))} has the key {quoted(key)}. {remedy}")


def threat_from_dict(content: Content) -> Threat:
    file = validated(_ThreatFile, content, "the threat")
    if file.features is not None and file.cost is not None:
        raise InputError("The threat has both [features] and [cost]. Keep one.")
    _limit_derived(file.derived or {})
    cost = FeatureCost(file.features or {}) if file.cost is None else _cost_from_dict(file.cost)
    return Threat(cost, **{key: content[key] for key in Settings.model_fields if key in content})


def threat_to_dict(threat: Threat) -> Content:
    return threat.settings().model_dump(exclude_none=True) | _stated_cost(threat.cost)


def _stated_cost(cost: Cost) -> Content:
    if isinstance(cost, FeatureCost):
        return {"features": cost.prices}
    return {"cost": _cost_to_dict(cost)}


def _parsed(text: str) -> Content:
    bare = _STRING_OR_COMMENT.sub(lambda match: "x" + "\n" * match[0].count("\n"), text)
    for pattern, reason in _NEVER_PARSED.items():
        if found := re.search(pattern, bare):
            line = bare.count("\n", 0, found.start()) + 1
            raise InputError(f"Line {line:,}: {reason}")
    try:
        content = tomllib.loads(text)
    except RecursionError:
        raise InputError(TOO_DEEP) from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"This is not valid TOML. {_explained(str(error), text)}") from None
    require_modest(content)
    return content


def _explained(fault: str, text: str) -> str:
    """The parser's message, the line that it points at, and the likely slip there."""
    place = re.search(r"\(at line (\d+), column \d+\)$", fault)
    line = text.split("\n")[int(place[1]) - 1][:_LONGEST_EXPLAINED_LINE] if place else ""
    remedies = [remedy for pattern, remedy in _SLIPS.items() if re.search(pattern, line)]
    shown = [f"The line is {quoted(line.strip())}."] if line else []
    return " ".join([f"{fault:.200}.", *shown, *remedies[:1]])


def _limit_derived(texts: dict[str | int, str]) -> None:
    if len(texts) > MOST_DERIVED:
        raise InputError(f"[derived] has {len(texts):,} columns; the limit is {MOST_DERIVED:,}.")
    for name, text in texts.items():
        if len(text) > LONGEST_FORMULA:
            raise InputError(
                f"The formula of {quoted(name)} is over the limit of {LONGEST_FORMULA:,} letters."
            )
    # Odd names can be told only against a table, so words stand in for the inputs here.
    chained = {name: set(re.findall(r"\w+", text)) - {name} for name, text in texts.items()}
    for _ in range(LONGEST_CHAIN):
        chained = {n: words for n, words in chained.items() if not chained.keys().isdisjoint(words)}
    # A shorter loop gets a plainer message from `Threat`.
    if len(texts) > LONGEST_CHAIN and chained:
        raise InputError(
            f"The derived column {quoted(next(iter(chained)))} depends on a loop, or on a chain "
            f"of formulas longer than the limit of {LONGEST_CHAIN}."
        )


def _cost_from_dict(content: Content) -> Any:
    arguments = dict(content)
    kind = arguments.pop("kind", None)
    if kind is None:
        raise InputError(f"'kind' is missing from [cost]. Choose from {listing(COST_KINDS)}.")
    if not isinstance(kind, str) or kind not in COST_KINDS:
        raise InputError(f"Unknown kind {quoted(kind)} in [cost]. {suggestion(kind, COST_KINDS)}")
    parameters = signature(COST_KINDS[kind]).parameters
    for key in arguments:
        if key not in parameters:
            raise InputError(f"Unknown key {quoted(key)} in [cost]. {suggestion(key, parameters)}")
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
        if len(pieces) > MOST_PIECES:
            raise InputError(f"[cost] has {len(pieces):,} pieces; the limit is {MOST_PIECES:,}.")
        return MinCost([_cost_from_dict(piece) for piece in pieces])
    for key, vector in arguments.items():
        numbers = list(vector.values()) if isinstance(vector, dict) else vector
        for number in numbers if isinstance(numbers, list) else [numbers]:
            if type(number) not in (int, float):
                raise InputError(f"{key!r} in [cost] holds {quoted(number)}, which is no number.")
    return COST_KINDS[kind](**arguments)


def _cost_to_dict(cost: Cost) -> Content:
    if isinstance(cost, MinCost):
        return {"kind": "min", "pieces": [_cost_to_dict(piece) for piece in cost.pieces]}
    for kind, cost_type in COST_KINDS.items():
        if type(cost) is cost_type:
            return {"kind": kind, **cost.get_params(deep=False)}
    raise InputError(
        f"{type(cost).__name__} holds Python functions, and a file holds no code. "
        "Use LinearCost, or keep the fitted cutoff_ yourself."
    )
