"""Write an updated threat into the text of its file, which keeps its comments and other tables."""

from collections.abc import Iterator, Mapping, MutableMapping
from pathlib import Path
from typing import Any

import tomlkit

from gameproof._util.files import read_text, replacing
from gameproof.learners import StrategicClassifier
from gameproof.learners.policy import Policy
from gameproof.threat.checks import Limits, checks_to_dict
from gameproof.threat.threat import Threat
from gameproof.threat.threat_file import MOST_MEGABYTES, threat_to_dict


def stated_text(path: Path | None, model: StrategicClassifier) -> str:
    """That of the threat file, or without one of the file that would train this model again."""
    if path is not None:
        return read_text(path, MOST_MEGABYTES)
    text = model.threat.to_toml()
    if not isinstance(model, Policy):
        return text
    limits = {name: getattr(model, name) for name in Limits.model_fields}
    tables = {"policy": _filled(limits), "checks": _filled(checks_to_dict(model.checks))}
    return f"{text}\n{tomlkit.dumps({name: table for name, table in tables.items() if table})}"


def write_updated(text: str, old: Threat, new: Threat, path: Path) -> str:
    """Write `text`, with the keys in which `new` differs from `old`. Returns those, in words."""
    # Older versions of tomlkit join a new key to a last line that has no end.
    document = tomlkit.parse(text.removesuffix("\n") + "\n")
    changes = list(_update(document, threat_to_dict(old), threat_to_dict(new)))
    with replacing(path) as draft:
        draft.write_bytes(tomlkit.dumps(document).encode())
    return " and ".join(changes)


def _update(
    table: MutableMapping[str, Any], old: Mapping[str, Any], new: Mapping[str, Any]
) -> Iterator[str]:
    for key, value in new.items():
        if value != old.get(key):
            table[key] = value
            yield f"{key} = {tomlkit.item(value).as_string()}"


def _filled(table: Mapping[str, Any]) -> dict[str, Any]:
    """TOML has no None."""
    return {
        key: _filled(value) if isinstance(value, Mapping) else value
        for key, value in table.items()
        if value is not None
    }
