"""Read a data file as a threat or a model expects it."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from gameproof.cli.messages import say
from gameproof.costs import FeatureCost
from gameproof.errors import InputError, listing
from gameproof.io.columns import is_prose
from gameproof.io.mail import is_mail
from gameproof.io.tables import Kind, read_table
from gameproof.learners import StrategicClassifier
from gameproof.threat import Threat


def label_of(threat: Threat, source: Path) -> str:
    if threat.label is None:
        raise InputError(
            f"{source}: The threat does not say which column holds the true labels. "
            'Put a line such as label = "Status" at the top of the threat file.'
        )
    return threat.label


def training_rows(
    path: Path,
    threat: Threat,
    source: Path,
    categorical: Sequence[str],
    order_by: str | None = None,
) -> pd.DataFrame:
    """All columns. Ignored ones must exist too, because a misspelling would leak the real one."""
    expected: dict[str, Kind] = dict.fromkeys(threat.ignore, "unused")
    if order_by is not None:
        expected[order_by] = "anything"
    expected |= threat_columns(threat) | dict.fromkeys(categorical, "text")
    options = ["--categorical"] * bool(categorical) + ["--order-by"] * bool(order_by)
    rows = read_table(path, expected, " or ".join([str(source), *options]), note=say)
    for name in free_text(path, rows, list(expected)):
        raise InputError(
            f"{path}: Column {name!r} looks like free text. List it under text or ignore in "
            f"{source}, or add --categorical {name!r}."
        )
    return rows


def free_text(path: Path, rows: pd.DataFrame, settled: Sequence[str]) -> list[str]:
    """The columns that look like free text, among those whose kind is not `settled`."""
    names = [name for name in rows.columns if name not in settled]
    return [n for n in names if is_prose(rows[n]) or (n == "text" and is_mail(path))]


def testing_rows(path: Path, training: pd.DataFrame, threat: Threat) -> pd.DataFrame:
    """The columns of the training rows, each read the same way."""
    used = training.drop(columns=[n for n in threat.ignore if n not in threat_columns(threat)])
    expected: dict[str, Kind] = {
        name: "numbers" if column.dtype.kind in "biuf" else column.dropna().unique().tolist()
        for name, column in used.items()
    }
    expected |= dict.fromkeys(_names(threat.text_columns()), "prose")
    rows = read_table(path, expected, "the training data", others=False, note=say)
    categories = {name: kind for name, kind in expected.items() if isinstance(kind, list)}
    categories.pop(str(threat.label), None)
    mention_new_categories(path, rows, categories)
    return rows.reindex(columns=training.columns)


def audit_rows(path: Path, model: StrategicClassifier, threat: Threat) -> pd.DataFrame:
    expected = threat_columns(threat) | _model_columns(model, path)
    expected[str(threat.label)] = model.classes_.tolist()
    rows = read_table(path, expected, "the model or the threat", others=False, note=say)
    mention_new_categories(path, rows, model.categories_)
    return rows


def prediction_rows(path: Path, model: StrategicClassifier) -> pd.DataFrame:
    expected = _model_columns(model, path)
    rows = read_table(
        path, expected, "the model", others=False, keep_empty_rows=True, labelled=False, note=say
    )
    if hasattr(model, "encoding_") and (blank := rows.isna().all(axis=1)).any():
        say(
            f"{path}: Rows with no value that the model reads still get a decision "
            f"({blank.sum():,}, first row {blank.argmax() + 1:,})."
        )
    mention_new_categories(path, rows, model.categories_)
    return rows


def threat_columns(threat: Threat) -> dict[str, Kind]:
    kinds: dict[str, Kind] = dict.fromkeys(_names(threat.cost.named_columns()), "numbers")
    if isinstance(threat.cost, FeatureCost):
        for name in kinds:
            price = threat.cost.prices[name]
            if "switch" in price:
                kinds[name] = []
            elif not {"up", "down"} & set(price):
                kinds[name] = "anything"
    derived = [c for name, f in threat.formulas().items() for c in (name, f.left, f.right)]
    kinds |= dict.fromkeys(_names([threat.gain, threat.weight, *derived]), "numbers")
    kinds |= dict.fromkeys(_names(threat.text_columns()), "prose")
    return kinds | {name: [] for name in _names([threat.label])}


def _model_columns(model: StrategicClassifier, path: Path) -> dict[str, Kind]:
    if not hasattr(model, "feature_names_in_"):
        raise InputError(
            f"{path}: The model was trained without column names, so it cannot find its columns "
            "in a file. Train it on a data frame, or use it from Python."
        )
    kinds: dict[Any, Kind] = dict(model.categories_)
    kinds |= dict.fromkeys(model.threat.text_columns(), "prose")
    return {name: kinds.get(name, "numbers") for name in model.feature_names_in_}


def _names(values: Iterable[object]) -> list[str]:
    return [value for value in values if isinstance(value, str)]


def mention_new_categories(
    path: Path, rows: pd.DataFrame, categories: Mapping[Any, list[Any]]
) -> None:
    for name, known in categories.items():
        found = rows[name].value_counts(sort=False)
        seen = set(known)
        new = found[[value not in seen for value in found.index]]
        if len(new):
            shown = [value[:40] if isinstance(value, str) else value for value in new.index]
            say(
                f"{path}: Column {name!r} has categories that the model does not know: "
                f"{listing(shown, 3)} ({new.sum():,} of {len(rows):,} rows)."
            )
