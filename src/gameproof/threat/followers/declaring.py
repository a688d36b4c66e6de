"""The lines under [derived] in a threat file that would declare what was found."""

import re
from collections.abc import Collection, Hashable, Iterable

from gameproof.threat.followers.relations import parsed
from gameproof.threat.followers.results import Relation


def declaration(name: Hashable, formula: str, names: Collection[Hashable]) -> str:
    """`names` are the table's. A whole number that is one of them gets a decimal point."""
    whole_number = r"""`(?:[^`]|``)*`|"(?:[^"\\]|\\.)*"|(?<![\w.])(?<!\de[-+])(\d+)(?![\w.])"""
    text = re.sub(
        whole_number, lambda m: m[0] + ".0" * (m[1] is not None and m[1] in names), formula
    )
    return f"{toml_key(str(name))} = {toml_value(text)}"


def declarations(
    relations: Iterable[Relation], names: Collection[Hashable]
) -> tuple[list[Hashable], list[str]]:
    """The columns that are declared, and the lines. Those that are less likely are comments."""
    sources: dict[Hashable, set[Hashable]] = {}  # all that each declared column is computed from
    lines = []
    for relation in relations:
        for place, (name, text) in enumerate(list(relation.formulas.items())[:3]):
            inputs = set(parsed(text, relation.columns).inputs)
            inputs.update(*(sources.get(key, ()) for key in list(inputs)))
            is_declared = not (place or name in {*relation.doubtful, *sources, *inputs})
            lines.append("# " * (not is_declared) + declaration(name, text, names))
            if is_declared:
                sources = {
                    k: each | inputs if name in each else each for k, each in sources.items()
                }
                sources[name] = inputs
    return list(sources), lines


def toml_key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else toml_value(name)


def toml_value(value: object) -> str:
    if not isinstance(value, str):
        return str(value).lower()
    escaped = value.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(c if c.isprintable() else f"\\U{ord(c):08X}" for c in escaped) + '"'
