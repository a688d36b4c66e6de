"""Fitted models as JSON. Loading builds known types from plain values and never runs code."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeInt, StrictFloat, StrictInt, StrictStr
from sklearn.utils.validation import check_is_fitted

from gameproof.errors import InputError
from gameproof.games.certificate import Certificate
from gameproof.io.atomic import replacing
from gameproof.io.threat_file import threat_from_dict, threat_to_dict
from gameproof.learners import (
    LEARNERS,
    CutoffClassifier,
    StrategicBoostingClassifier,
    StrategicClassifier,
)
from gameproof.learners.encoding import Encoding
from gameproof.schema import Schema, validated
from gameproof.table import Table
from gameproof.threat import Label
from gameproof.trees.forest import Forest
from gameproof.trees.libraries import Trees, as_lightgbm_sees

FORMAT_VERSION = 1
_FIGURES = ("objective", "n_iter", "equilibrium_gap")
_Name = StrictStr | StrictInt


class _Linear(Schema):
    """Weights in the order of `Encoding`, with scikit-learn's sign."""

    means: list[StrictFloat]
    flagged: list[_Name]
    categories: list[tuple[_Name, list[Label]]]
    vocabularies: list[tuple[_Name, list[StrictStr]]] = Field(default_factory=list)
    coef: list[StrictFloat]
    intercept: StrictFloat
    figures: dict[Literal["objective", "n_iter", "equilibrium_gap"], StrictInt | StrictFloat] = (
        Field(default_factory=dict)
    )
    certificate: dict[str, Any] | None = None


class _Cutoff(Schema):
    cutoffs: list[StrictFloat | Literal["inf", "-inf"]]
    accuracy: StrictFloat
    upper_bound: StrictFloat
    class_sizes: tuple[NonNegativeInt, NonNegativeInt]


class _Boosted(Schema):
    """The fields of `Forest`, which tests only numbers here, and the columns read as ranks."""

    roots: list[NonNegativeInt] = Field(min_length=1)
    children: list[tuple[StrictInt, StrictInt]]
    feature: list[StrictInt]
    threshold: list[StrictFloat]
    empty_side: list[Literal[0, 1]]
    value: list[StrictFloat]
    categories: list[tuple[NonNegativeInt, list[Label], list[StrictFloat]]]


class _ModelFile(Schema):
    format: Literal["gameproof"]
    version: StrictInt
    learner: StrictStr
    parameters: dict[str, Label | None]
    threat: dict[str, Any]
    classes: tuple[Label, Label]
    features: list[_Name] = Field(min_length=1)
    fitted: dict[str, Any]


def save(model: StrategicClassifier, path: str | PathLike[str]) -> None:
    """Write a fitted model and its threat. An existing file is replaced whole or not at all."""
    names = [name for name, kind in LEARNERS.items() if type(model) is kind]
    if not names:
        raise InputError(f"Only gameproof's own models can be saved, not {type(model).__name__}.")
    check_is_fitted(model)
    parameters = model.get_params(deep=False)
    content = {
        "format": "gameproof",
        "version": FORMAT_VERSION,
        "learner": names[0],
        "threat": _encoded(threat_to_dict(parameters.pop("threat"))),
        "parameters": _encoded(parameters),
        "classes": model.classes_.tolist(),
        "features": model._features.tolist(),
        "fitted": _fitted_state(model),
    }
    validated(_ModelFile, content, "the model")
    text = json.dumps(
        content,
        indent=None if isinstance(model, StrategicBoostingClassifier) else 1,
        ensure_ascii=False,
        allow_nan=False,
    )
    with replacing(Path(path)) as draft:
        draft.write_text(text + "\n", "utf-8")


def load(path: str | PathLike[str]) -> StrategicClassifier:
    """Read a model written by `save`."""
    try:
        content = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise _damaged(path, f"It is not JSON ({error}).") from None
    if not isinstance(content, dict) or content.get("format") != "gameproof":
        raise _damaged(path, 'It lacks "format": "gameproof".')
    if isinstance(version := content.get("version"), int) and version > FORMAT_VERSION:
        raise InputError(
            f"{path}: This model has format version {version}, and this gameproof reads up to "
            f"{FORMAT_VERSION}. Upgrade gameproof."
        )
    try:
        return _rebuilt(validated(_ModelFile, content, "the model"))
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise _damaged(path, str(error)) from None


def _damaged(path: str | PathLike[str], reason: str) -> InputError:
    return InputError(
        f"{path}: This is no gameproof model, or it is damaged. {reason} Fit it again."
    )


def _fitted_state(model: Any) -> dict[str, Any]:
    if isinstance(model, StrategicBoostingClassifier):
        trees = model.trees_
        forest = trees.forest._replace(threshold=np.nan_to_num(trees.forest.threshold))
        fields = {name: getattr(forest, name).tolist() for name in _Boosted.model_fields}
        return fields | {
            "categories": [(int(p), c, trees.ranks[p].tolist()) for p, c in trees.codes.items()]
        }
    if isinstance(model, CutoffClassifier):
        return {
            "cutoffs": [c if np.isfinite(c) else str(c) for c in np.ravel(model.cutoff_).tolist()],
            "accuracy": model.accuracy_,
            "upper_bound": model.upper_bound_,
            "class_sizes": model.class_sizes_,
        }
    return {
        "means": model.encoding_.means.tolist(),
        "flagged": model.encoding_.flagged,
        "categories": list(model.encoding_.categories.items()),
        "vocabularies": [(name, words.tolist()) for name, words in model.vocabularies_.items()],
        "coef": model.coef_[0].tolist(),
        "intercept": float(model.intercept_[0]),
        "figures": {
            name: _encoded(getattr(model, f"{name}_"))
            for name in _FIGURES
            if hasattr(model, f"{name}_")
        },
        "certificate": _encoded(asdict(model.certificate_))
        if hasattr(model, "certificate_")
        else None,
    }


def _rebuilt(file: _ModelFile) -> StrategicClassifier:
    if file.learner not in LEARNERS:
        raise InputError(f"The learner {file.learner!r} is unknown.")
    kind: Any = LEARNERS[file.learner]
    model = kind(threat_from_dict(_decoded(file.threat)), **file.parameters)
    model.check_cost(model.threat.cost)
    features = pd.Index(file.features)
    if features.has_duplicates or not file.classes[0] < file.classes[1]:  # type: ignore[operator]
        raise InputError("Its columns or classes repeat, or are out of order.")
    classes = np.array(file.classes, object if isinstance(file.classes[0], str) else None)
    model._start(classes, features, all(isinstance(name, str) for name in features))
    model._is_fitted = True
    if isinstance(model, CutoffClassifier):
        model._aim(Table.of(pd.DataFrame(np.zeros((1, len(features))), columns=features)))
        rule = validated(_Cutoff, file.fitted, "the fitted values")
        if len(rule.cutoffs) != len(model._weights()):
            raise InputError("Its cutoffs do not match its cost.")
        model._publish(np.array([float(cutoff) for cutoff in rule.cutoffs]))
        model.accuracy_, model.upper_bound_ = rule.accuracy, rule.upper_bound
        model.class_sizes_ = rule.class_sizes
        return model
    if isinstance(model, StrategicBoostingClassifier):
        model.trees_ = _rebuilt_trees(
            validated(_Boosted, file.fitted, "the fitted values"), len(features)
        )
        return model
    state = validated(_Linear, file.fitted, "the fitted values")
    categories: Any = dict(state.categories)
    vocabularies: Any = {name: pd.Index(words, object) for name, words in state.vocabularies}
    numeric = features.drop([*categories, *vocabularies])
    model.encoding_ = Encoding(
        numeric, np.array(state.means), list(state.flagged), categories, vocabularies
    )
    consistent = len(state.means) == len(numeric) and all(n in numeric for n in state.flagged)
    if (
        not (consistent and all(words.is_unique for words in vocabularies.values()))
        or len(state.coef) != model.encoding_.width
    ):
        raise InputError("Its weights do not match its columns.")
    model.coef_, model.intercept_ = np.array([state.coef]), np.array([state.intercept])
    for name, figure in state.figures.items():
        setattr(model, f"{name}_", figure)
    if state.certificate is not None:
        model.certificate_ = Certificate(**_decoded(state.certificate))
    loaded: StrategicClassifier = model
    return loaded


def _rebuilt_trees(state: _Boosted, width: int) -> Trees:
    """Compiled code walks these arrays unchecked, so they must be a forest on the right columns."""
    arrays = [np.array(getattr(state, name)) for name in Forest._fields[:6]]
    roots, children, feature = arrays[:3]
    size, splits = len(feature), np.flatnonzero(feature >= 0)
    is_forest = (
        all(len(array) == size for array in arrays[1:])
        and np.array_equal(np.sort(np.append(roots, children[splits])), np.arange(size))
        and (children[splits] > splits[:, None]).all()
        and -1 <= feature.min() <= feature.max() < width
        and all(p < width and len(ranks) == len(names) + 2 for p, names, ranks in state.categories)
    )
    if not is_forest:
        raise InputError("Its trees are malformed.")
    forest = Forest.joined([Forest._make([*arrays, np.zeros(size + 1, int), np.zeros(0)])])
    codes: Any = {position: names for position, names, _ in state.categories}
    ranks = {position: np.array(ranks) for position, _, ranks in state.categories}
    return Trees(forest, codes, as_lightgbm_sees, ranks=ranks)


def _encoded(value: Any) -> Any:
    """JSON has only text keys and finite numbers; the rest goes in tables with one "$" key."""
    if isinstance(value, Mapping | pd.Series):
        pairs = [[_encoded(key), _encoded(item)] for key, item in value.items()]
        plain = all(isinstance(key, str) and not key.startswith("$") for key, _ in pairs)
        return dict(pairs) if plain else {"$pairs": pairs}
    if isinstance(value, list | tuple | np.ndarray):
        return [_encoded(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    return {"$number": str(value)} if isinstance(value, float) and np.isinf(value) else value


def _decoded(value: Any) -> Any:
    if isinstance(value, list):
        return [_decoded(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "$number" in value:
        return float(value["$number"])
    return {key: _decoded(item) for key, item in value.get("$pairs", value.items())}
