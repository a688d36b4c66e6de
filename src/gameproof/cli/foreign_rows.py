"""Read a data file as a model from another library expects it."""

import warnings
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from gameproof._util.errors import InputError, listing
from gameproof.cli.inputs import read_rows, threat_columns
from gameproof.cli.oddities import oddities_in
from gameproof.data.readers.categories import holds_text
from gameproof.data.readers.data_file import DataFile, TypedFrame
from gameproof.data.readers.kinds import Kind
from gameproof.models.adapter import require_filled_categories
from gameproof.models.layers import Layers, stored_names
from gameproof.threat.threat import Threat

if TYPE_CHECKING:
    from distributed import Client

_MOST_VALUES = 10_000


@dataclass(frozen=True)
class Arrangement:
    """Gives rows the order and the types of columns that the model was trained on.

    `categories` has the columns that it takes as categories, with None where they are unknown.
    In the columns `with_none`, it knows an empty cell as None, and in those `never_empty` it takes
    none. Unless it `takes_unknown`, it cannot decide on other categories.
    """

    features: list[str]
    categories: dict[Hashable, list[object] | None]
    with_none: list[Hashable]
    takes_unknown: bool
    never_empty: list[Hashable]

    def including(self, rows: TypedFrame, path: Path) -> "Arrangement":
        """With the further categories that these rows hold, which would otherwise turn empty."""
        listed = {name: known for name, known in self.categories.items() if known is not None}
        for name, new in oddities_in(rows, listed).new.items():
            if not self.takes_unknown:
                raise InputError(
                    f"{path}: Column {name!r} holds {listing(new)}, and the model cannot decide on "
                    "categories that it was not trained on. Empty those cells, or drop the rows."
                )
            listed[name] = [*listed[name], *new]
        return replace(self, categories=self.categories | listed)

    def __call__(self, rows: pd.DataFrame) -> pd.DataFrame:
        require_filled_categories(rows, self.never_empty)
        # A model without names gets its own columns in order, whatever else is read.
        rows = rows[[*self.features, *rows.columns.drop(self.features)]].copy(deep=False)
        for name, known in self.categories.items():
            cells = rows[name] if known is None else rows[name].where(rows[name].isin(known))
            rows[name] = pd.Categorical(cells, known)
        for name in self.with_none:
            rows[name] = rows[name].astype(object).where(rows[name].notna(), None)
        return rows


def foreign_rows(
    path: Path,
    model: BaseEstimator,
    threat: Threat,
    read: Callable[[Mapping[str, Kind]], TypedFrame],
    client: "Client | None",
) -> tuple[TypedFrame, Arrangement, list[str]]:
    """The rows, how the model wants them, and notes on how its columns were matched.

    `read` gives the rows of `path`, with at least the columns that it is given.
    """
    layers = Layers(model)
    part = layers.parts[0]  # all members of an ensemble get the same rows
    features, notes = _features(path, layers, threat)
    as_written = part.adapter.hashes_categories and not part.transformers
    values = cache(lambda: _distinct_values(path, features, "text" if as_written else [], client))
    listed, typed = layers.categories(pd.Index(features), lambda name: values()[name])
    known = {str(n): filled for n in listed if (filled := [c for c in listed[n] if not pd.isna(c)])}
    only_numbers = as_written or (part.adapter.needs_category_dtype and not part.transformers)
    expected: dict[str, Kind] = {name: "numbers" if only_numbers else [] for name in features}
    # The threat may know better what a column holds, but the model has the last word.
    named = threat_columns(threat, path)
    expected |= {n: k for n, k in named.items() if k in ("numbers", "prose")}
    expected |= {str(name): "text" for name in listed if as_written}
    expected = named | expected | known
    labels = np.asarray(model.classes_).tolist()
    if threat.label is not None:
        expected[threat.label] = [] if is_numbered(model) else labels
    rows = read(expected)
    categories: dict[Hashable, list[object] | None] = {n: known.get(str(n), []) for n in typed}
    if not (part.transformers or listed):  # unknown trees that take text take it as categories
        for name in filter(lambda name: _is_text(rows.kinds[name]), features):
            kind = rows.kinds[name]
            categories[name] = sorted(kind, key=str) if isinstance(kind, list) else None
    if notes:
        warnings.filterwarnings("ignore", "X has feature names")
    with_none = [name for name in listed if list(filter(pd.isna, listed[name])) == [None]]
    never_empty = list(listed) if as_written else []
    arranged = Arrangement(features, categories, with_none, part.adapter.takes_unknown, never_empty)
    arranged = arranged.including(rows, path)
    oddities_in(rows, known).mention(path)
    return rows, arranged, notes


def is_numbered(model: BaseEstimator) -> bool:
    """Whether it knows its classes only as 0 and 1."""
    return bool(np.asarray(model.classes_).tolist() == [0, 1])


def _is_text(kind: Kind) -> bool:
    return kind == "text" or (isinstance(kind, list) and holds_text(kind))


def _distinct_values(
    path: Path, names: list[str], kind: Kind, client: "Client | None"
) -> dict[Hashable, list[object]]:
    """Some thousands of each column's values, for a model that does not say enough of its own."""
    rows = read_rows(path, dict.fromkeys(names, kind), "the model", client)
    parts = list(
        rows.map_partitions(lambda part: [part[n].dropna().unique()[:_MOST_VALUES] for n in names])
    )
    return {name: [v for part in parts for v in part[place]] for place, name in enumerate(names)}


def _features(path: Path, layers: Layers, threat: Threat) -> tuple[list[str], list[str]]:
    if features := [str(name) for name in stored_names(layers.first_reader)]:
        if (
            layers.parts[0].adapter.drops_spaces
            and not layers.parts[0].transformers
            and "_" in "".join(features)
        ):
            header = _header(path, threat)
            features = [_with_spaces(name, header, path) for name in features]
        return features, []
    features = _by_position(path, getattr(layers.first_reader, "n_features_in_", None), threat)
    return features, [
        "The model was trained without column names, so it is given the file's columns in "
        f"their order: {listing(features)}."
    ]


def _header(path: Path, threat: Threat) -> list[str]:
    return DataFile(path, {} if threat.label is None else {threat.label: []}, "the threat").columns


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
    header = _header(path, threat)
    spelling = {str(n).casefold(): str(n) for n in [*threat.ignore, *threat_columns(threat, path)]}
    named = (spelling.get(name.casefold(), name) for name in header)
    features = [n for n in named if n not in (threat.label, threat.weight, *threat.ignore)]
    if wanted != len(features):
        features = [n for n in features if n.casefold() != str(threat.person).casefold()]
    if wanted == len(features) - 1:
        gain = threat.gain_columns(features)
        features = [name for name in features if name not in gain]
    if wanted not in (None, len(features)):
        raise InputError(
            f"{path}: The model was trained on {wanted} columns without names, and this file has "
            f"{len(features)} beside the label: {listing(features)}. Put the model's columns in "
            "its order, and list any others under the threat's ignore."
        )
    return features
