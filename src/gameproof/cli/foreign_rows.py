"""Read a data file as a model from another library expects it."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from gameproof.cli.inputs import mention_new_categories, threat_columns
from gameproof.cli.messages import naming, say
from gameproof.errors import InputError, listing
from gameproof.io.cells import csv_cells, is_parquet, parquet_cells
from gameproof.io.columns import tidy
from gameproof.io.foreign import LightGBMModel
from gameproof.io.mail import is_mail
from gameproof.io.tables import Kind, read_table
from gameproof.threat import Threat

Categories = dict[str, list[Any]]


def foreign_rows(
    path: Path, model: Any, threat: Threat, labels: Sequence[Any]
) -> tuple[pd.DataFrame, list[str], list[str]]:
    """The rows, the columns that the model reads, and notes on how they were matched."""
    features, notes = _features(path, model, threat)
    known = _categories(path, model, features)
    is_booster = isinstance(model, LightGBMModel) or hasattr(model, "get_booster")
    expected: dict[str, Kind] = {name: "numbers" if is_booster else [] for name in features}
    # The threat may know better what a column holds, but the model has the last word.
    expected |= {n: k for n, k in threat_columns(threat).items() if k in ("numbers", "prose")}
    expected = threat_columns(threat) | expected | known
    expected[str(threat.label)] = np.asarray(labels).tolist()
    rows = read_table(path, expected, "the model or the threat", others=False, note=say)
    if is_booster:
        for name, categories in known.items():
            new = [value for value in rows[name].dropna().unique() if value not in categories]
            if new and not isinstance(model, LightGBMModel):  # it fails, or takes them for others
                raise InputError(
                    f"{path}: Column {name!r} holds {listing(new)}, and XGBoost cannot decide on "
                    "categories that it was not trained on. Empty those cells, or drop the rows."
                )
            rows[name] = pd.Categorical(rows[name], [*categories, *new])
    elif not isinstance(model, Pipeline):  # trees that take text take it as categories
        rows = rows.astype({n: "category" for n in features if rows[n].dtype.kind == "O"})
    mention_new_categories(path, rows, known)
    if notes:  # a model without names gets its own columns in order, whatever else is read
        warnings.filterwarnings("ignore", "X has feature names")
        rows = rows[[*features, *rows.columns.drop(features)]]
    return rows, features, notes


def _features(path: Path, model: Any, threat: Threat) -> tuple[list[str], list[str]]:
    notes = []
    if hasattr(model, "feature_names_in_"):
        features = [str(name) for name in model.feature_names_in_]
        if isinstance(model, LightGBMModel) and any("_" in name for name in features):
            header = _header(path)
            features = [_with_spaces(name, header, path) for name in features]
    else:
        features = _by_position(path, getattr(model, "n_features_in_", None), threat)
        notes = [
            "The model was trained without column names, so it is given the file's columns in "
            f"their order: {listing(features)}."
        ]
    if isinstance(model, LightGBMModel):
        model.feature_names_in_ = np.array(features, object)
    return features, notes


def _header(path: Path) -> list[str]:
    path.stat()  # the usual error for a missing file
    if is_mail(path):
        return ["text", "label"]
    with naming(path):
        cells = parquet_cells(path, {}) if is_parquet(path) else csv_cells(path)[0]
    return [name for name in map(tidy, cells.column_names) if name]


def _with_spaces(name: str, header: list[str], path: Path) -> str:
    """LightGBM stores a space in a name as an underscore."""
    found = [n for n in header if n.replace(" ", "_") == name] or [
        n for n in header if n.replace(" ", "_").casefold() == name.casefold()
    ]
    if len(found) > 1:
        raise InputError(f"{path}: The model's {name!r} could be {listing(found)}. Drop one.")
    if not found:
        return name
    # The model's own letter case, which the threat is likely to share.
    return "".join(" " if ours == " " else its for its, ours in zip(name, found[0], strict=False))


def _by_position(path: Path, wanted: int | None, threat: Threat) -> list[str]:
    spelling = {str(name).casefold(): str(name) for name in threat.named_columns()}
    named = (spelling.get(name.casefold(), name) for name in _header(path))
    features = [n for n in named if n not in (threat.label, threat.weight, *threat.ignore)]
    if wanted == len(features) - 1 and threat.gain in features:
        features.remove(str(threat.gain))
    if wanted not in (None, len(features)):
        raise InputError(
            f"{path}: The model was trained on {wanted} columns without names, and this file has "
            f"{len(features)} beside the label: {listing(features)}. Put the model's columns in "
            "its order, and list any others under the threat's ignore."
        )
    return features


def _categories(path: Path, model: Any, features: list[str]) -> Categories:
    """The categories that the library stored with the model, by column."""
    if isinstance(model, LightGBMModel):
        return _lightgbm_categories(path, model.booster_, features)
    if hasattr(model, "get_booster"):
        booster = model.get_booster()
        if "c" not in (booster.feature_types or ()):
            return {}
        stored = booster.get_categories(export_to_arrow=True)
        if stored.empty():  # before XGBoost 3.1, or trained on codes: the file must hold the codes
            return {}
        pairs = zip(features, stored.to_arrow(), strict=True)
        return {name: values.to_pylist() for name, (_, values) in pairs if values is not None}
    return {name: values for name, values in _encoded(model).items() if name in features}


def _lightgbm_categories(path: Path, booster: Any, features: list[str]) -> Categories:
    """LightGBM lists the categories of a frame's columns in order, but not the columns."""
    stored = booster.pandas_categorical or []
    if not stored:
        return {}
    columns = [features[i] for i in sorted(booster.params.get("categorical_feature") or [])]
    if len(columns) != len(stored):  # ordered categories count as numbers, and codes as categories
        rows = read_table(path, {name: [] for name in features}, "the model", others=False)
        columns = [name for name in features if rows[name].dtype.kind == "O"]
    if len(columns) != len(stored):
        raise InputError(
            f"{path}: The model has categories for {len(stored)} columns but does not say which, "
            f"and {len(columns)} of its columns hold text here. Audit it from Python, on a data "
            "frame with the types that it was trained on."
        )
    return dict(zip(columns, stored, strict=True))


def _encoded(step: Any) -> Categories:
    """The categories of the scikit-learn encoders that see named columns."""
    if isinstance(step, Pipeline | ColumnTransformer):
        parts = step.steps if isinstance(step, Pipeline) else step.transformers_
        return {name: values for part in parts for name, values in _encoded(part[1]).items()}
    if not (hasattr(step, "categories_") and hasattr(step, "feature_names_in_")):
        return {}
    if isinstance(step.categories_, dict):
        return step.categories_
    pairs = zip(step.feature_names_in_, step.categories_, strict=True)
    return {name: values[~pd.isna(values)].tolist() for name, values in pairs}
