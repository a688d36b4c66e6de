"""Read a data file as a model from another library expects it."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from gameproof.cli.inputs import read_rows, threat_columns
from gameproof.cli.oddities import oddities_in
from gameproof.data.readers.categories import holds_text
from gameproof.data.readers.data_file import DataFile, TypedFrame
from gameproof.data.readers.kinds import Kind
from gameproof.errors import InputError, listing
from gameproof.io.foreign import LightGBMModel
from gameproof.threat import Threat

Categories = dict[str, list[Any]]


@dataclass(frozen=True)
class Arrangement:
    """Gives rows the order and the types of columns that the model was trained on.

    `categories` has the columns that it takes as categories, with None where they are unknown.
    """

    features: list[str]
    categories: dict[str, list[Any] | None]

    def __call__(self, rows: pd.DataFrame) -> pd.DataFrame:
        # A model without names gets its own columns in order, whatever else is read.
        rows = rows[[*self.features, *rows.columns.drop(self.features)]].copy(deep=False)
        for name, known in self.categories.items():
            cells = rows[name] if known is None else rows[name].where(rows[name].isin(known))
            rows[name] = pd.Categorical(cells, known)
        return rows


def foreign_rows(
    path: Path, model: Any, threat: Threat, labels: Sequence[Any], client: Any
) -> tuple[TypedFrame, Arrangement, list[str]]:
    """The rows, how the model wants them, and notes on how its columns were matched."""
    features, notes = _features(path, model, threat)
    known = _categories(path, model, features)
    is_booster = isinstance(model, LightGBMModel) or hasattr(model, "get_booster")
    expected: dict[str, Kind] = {name: "numbers" if is_booster else [] for name in features}
    # The threat may know better what a column holds, but the model has the last word.
    expected |= {n: k for n, k in threat_columns(threat).items() if k in ("numbers", "prose")}
    expected = threat_columns(threat) | expected | known
    expected[str(threat.label)] = np.asarray(labels).tolist()
    rows = read_rows(path, expected, "the model or the threat", client)
    oddities = oddities_in(rows, known)
    categories: dict[str, list[Any] | None] = {}
    if is_booster:
        for name, new in oddities.new.items():
            if not isinstance(model, LightGBMModel):  # it fails, or takes them for others
                raise InputError(
                    f"{path}: Column {name!r} holds {listing(new)}, and XGBoost cannot decide on "
                    "categories that it was not trained on. Empty those cells, or drop the rows."
                )
        categories = {name: [*old, *oddities.new.get(name, [])] for name, old in known.items()}
    elif not isinstance(model, Pipeline):  # trees that take text take it as categories
        for name in filter(lambda name: _is_text(rows.kinds[name]), features):
            kind = rows.kinds[name]
            found = [*kind, *oddities.new.get(name, [])] if isinstance(kind, list) else None
            categories[name] = found and sorted(found, key=str)
    oddities.mention(path)
    if notes:
        warnings.filterwarnings("ignore", "X has feature names")
    return rows, Arrangement(features, categories), notes


def _is_text(kind: Kind) -> bool:
    return kind == "text" or (isinstance(kind, list) and holds_text(kind))


def _features(path: Path, model: Any, threat: Threat) -> tuple[list[str], list[str]]:
    notes = []
    if hasattr(model, "feature_names_in_"):
        features = [str(name) for name in model.feature_names_in_]
        if isinstance(model, LightGBMModel) and any("_" in name for name in features):
            header = _header(path, threat)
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


def _header(path: Path, threat: Threat) -> list[str]:
    file = DataFile(path, {str(threat.label): []}, "the threat")
    return file.columns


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
    named = (spelling.get(name.casefold(), name) for name in _header(path, threat))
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
        file = DataFile(path, {name: [] for name in features}, "the model", others=False)
        kinds = file.kinds()
        columns = [name for name in features if _is_text(kinds[name])]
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
