"""Fitted models as JSON. Loading builds known types from plain values and never runs code."""

import json
from collections import Counter
from collections.abc import Collection, Hashable, Mapping
from dataclasses import asdict
from inspect import signature
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from pydantic import FailFast, Field, StrictBool, StrictFloat, StrictInt, StrictStr
from sklearn.utils.validation import check_is_fitted

from gameproof._util.errors import InputError, quoted, suggestion
from gameproof._util.files import read_text, replacing, require_size
from gameproof._util.schema import TOO_DEEP, TOO_LONG_A_NUMBER, Schema, require_modest, validated
from gameproof.data.table import Table
from gameproof.games.certificate import Certificate
from gameproof.learners import (
    LEARNERS,
    CutoffClassifier,
    StrategicBoostingClassifier,
    StrategicClassifier,
)
from gameproof.learners.encoding import Encoding
from gameproof.models.adapters.lightgbm import as_lightgbm_sees
from gameproof.models.forest import Forest
from gameproof.models.form import Trees
from gameproof.threat.followers.relations import Relation
from gameproof.threat.threat import Label
from gameproof.threat.threat_file import threat_from_dict, threat_to_dict

FORMAT_VERSION = 2  # version 1 lacks the fields that have defaults
MOST_MEGABYTES = 256
MOST_CUTOFF_WEIGHTS = 10_000_000  # pieces times columns, which a small file can make huge
LARGEST_WEIGHT = 1e150  # so that a weight times a mean is still a number
_FIGURES = ("objective", "n_iter", "equilibrium_gap")

_T = TypeVar("_T")
_List: TypeAlias = Annotated[list[_T], FailFast()]  # or each bad item costs a message
_Name: TypeAlias = StrictStr | StrictInt
_Count: TypeAlias = Annotated[StrictInt, Field(ge=0, lt=2**62)]
_Link: TypeAlias = Annotated[StrictInt, Field(ge=-1, lt=2**62)]
_Weight: TypeAlias = Annotated[StrictFloat, Field(ge=-LARGEST_WEIGHT, le=LARGEST_WEIGHT)]
_Share: TypeAlias = Annotated[StrictFloat, Field(gt=-1e-6, lt=1 + 1e-6)]


class _Linear(Schema):
    """Weights in the order of `Encoding`, with scikit-learn's sign."""

    means: _List[_Weight]
    flagged: _List[_Name]
    categories: _List[tuple[_Name, _List[Label]]]
    vocabularies: _List[tuple[_Name, _List[StrictStr]]] = Field(default_factory=list)
    coef: _List[_Weight]
    intercept: _Weight
    figures: dict[Literal["objective", "n_iter", "equilibrium_gap"], StrictInt | StrictFloat] = (
        Field(default_factory=dict)
    )
    certificate: dict[str, Any] | None = None


class _Certificate(Schema):
    holds: StrictBool
    factor: StrictFloat | None = Field(None, allow_inf_nan=True)
    smallest_eigenvalue: StrictFloat | None = None


class _Cutoff(Schema):
    cutoffs: _List[StrictFloat | Literal["inf", "-inf"]]
    accuracy: _Share
    upper_bound: _Share
    class_sizes: tuple[_Count, _Count]


class _Boosted(Schema):
    """The fields of `Forest`, which tests only numbers here, and the columns read as ranks."""

    roots: _List[_Count] = Field(min_length=1)
    children: _List[tuple[_Link, _Link]]
    feature: _List[_Link]
    threshold: _List[StrictFloat]
    empty_side: _List[Literal[0, 1]]
    value: _List[_Weight]
    categories: _List[tuple[_Count, _List[Label], _List[_Weight]]]


class _Relation(Schema):
    columns: _List[_Name]
    formulas: _List[tuple[_Name, StrictStr]]
    doubtful: _List[_Name]
    blur: _List[tuple[_Name, _Weight]]
    leading: _Count


class _ModelFile(Schema):
    format: Literal["gameproof"]
    version: StrictInt = Field(ge=1)
    learner: StrictStr
    parameters: dict[str, Any]
    threat: dict[str, Any]
    classes: tuple[Label, Label]
    features: _List[_Name] = Field(min_length=1)
    left_out: _List[tuple[_Name, StrictStr]] = Field(default_factory=list)
    followers: _List[tuple[_Name, StrictStr]] = Field(default_factory=list)
    relations: _List[_Relation] = Field(default_factory=list)
    fingerprint: tuple[_Count, _Count] | None = None  # of the training rows
    fitted: dict[str, Any]


class _LaterFormat(InputError):
    """A file that is not damaged, only too new."""


def save(model: StrategicClassifier, path: str | PathLike[str]) -> None:
    """Write a fitted model and the threat that it was fitted with.

    An existing file is replaced whole or not at all. A model that `load` would refuse is refused
    here, before anything is written.
    """
    names = [name for name, kind in LEARNERS.items() if type(model) is kind]
    if not names:
        raise InputError(f"Only gameproof's own models can be saved, not {type(model).__name__}.")
    check_is_fitted(model)
    try:
        data = _serialized(model, names[0])
        require_size(len(data), MOST_MEGABYTES)
        _rebuilt(_parsed(data.decode()))
    except InputError as error:
        raise InputError(f"{path}: This model cannot be saved. {error}") from None
    with replacing(Path(path)) as draft:
        draft.write_bytes(data)


def load(path: str | PathLike[str]) -> StrategicClassifier:
    """Read a model written by `save`."""
    try:
        text = read_text(Path(path), MOST_MEGABYTES)
    except UnicodeError:
        raise _damaged(path, "It is not UTF-8 text.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    try:
        return _rebuilt(_parsed(text))
    except _LaterFormat as error:
        raise InputError(f"{path}: {error}") from None
    except InputError as error:
        raise _damaged(path, str(error)) from None


def _damaged(path: str | PathLike[str], reason: str) -> InputError:
    return InputError(
        f"{path}: This is no gameproof model, or it is damaged. {reason} "
        "Restore the file, or fit the model again."
    )


def _serialized(model: StrategicClassifier, learner: str) -> bytes:
    parameters = model.get_params(deep=False)
    del parameters["threat"]
    content = {
        "format": "gameproof",
        "version": FORMAT_VERSION,
        "learner": learner,
        "threat": _encoded(threat_to_dict(model.threat_)),
        "parameters": _encoded(parameters),
        "classes": model.classes_.tolist(),
        "features": model._features.tolist(),
        "left_out": list(model.left_out_.items()),
        "followers": list(model.followers_.items()),
        "relations": [
            {
                "columns": sorted(each.columns, key=str),
                "formulas": list(each.formulas.items()),
                "doubtful": each.doubtful,
                "blur": list(each.blur.items()),
                "leading": each.leading,
            }
            for each in model.relations_
        ],
        "fingerprint": model._fingerprint,
        "fitted": _fitted_state(model),
    }
    indent = None if isinstance(model, StrategicBoostingClassifier) else 1
    text = json.dumps(content, indent=indent, ensure_ascii=False, default=_plain)
    # Half of a surrogate pair has no UTF-8, and this gives it JSON's own escape.
    return f"{text}\n".encode(errors="backslashreplace")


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
            name: getattr(model, f"{name}_") for name in _FIGURES if hasattr(model, f"{name}_")
        },
        "certificate": _encoded(asdict(model.certificate_))
        if hasattr(model, "certificate_")
        else None,
    }


def _parsed(text: str) -> _ModelFile:
    try:
        content = json.loads(text)
    except RecursionError:
        raise InputError(TOO_DEEP) from None
    except json.JSONDecodeError as error:
        near = text[max(error.pos - 20, 0) : error.pos + 20]
        raise InputError(f"It is not JSON ({error}), near {quoted(near)}.") from None
    except ValueError:  # Python's own limit on digits
        raise InputError(TOO_LONG_A_NUMBER) from None
    if not isinstance(content, dict) or content.get("format") != "gameproof":
        raise InputError('It lacks "format": "gameproof".')
    if isinstance(version := content.get("version"), int) and version > FORMAT_VERSION:
        raise _LaterFormat(
            f"This model has format version {quoted(version)}, and this gameproof reads up to "
            f"{FORMAT_VERSION}. Upgrade gameproof."
        )
    require_modest(content)
    return validated(_ModelFile, content, "the model")


def _rebuilt(file: _ModelFile) -> StrategicClassifier:
    model = _unfitted(file)
    _require_distinct(file.features, "its columns")
    first: Any = file.classes[0]
    if isinstance(first, str) != isinstance(file.classes[1], str) or first >= file.classes[1]:
        raise InputError("Its classes must be two labels of one kind, in rising order.")
    classes = np.array(file.classes, object if isinstance(first, str) else None)
    features = pd.Index(file.features)
    model._start(classes, features, all(isinstance(name, str) for name in file.features))
    model.left_out_ = dict(file.left_out)
    model.followers_ = dict(file.followers)
    model.relations_ = [
        Relation(frozenset(r.columns), dict(r.formulas), tuple(r.doubtful), dict(r.blur), r.leading)
        for r in file.relations
    ]
    model._fingerprint = file.fingerprint
    model._is_fitted = True
    where = "the fitted values"
    if isinstance(model, CutoffClassifier):
        _restore_cutoffs(model, validated(_Cutoff, file.fitted, where))
    elif isinstance(model, StrategicBoostingClassifier):
        model.trees_ = _rebuilt_trees(validated(_Boosted, file.fitted, where), len(features))
    else:
        _restore_weights(model, validated(_Linear, file.fitted, where))
    return model


def _unfitted(file: _ModelFile) -> StrategicClassifier:
    if file.learner not in LEARNERS:
        raise InputError(f"The learner {quoted(file.learner)} is unknown.")
    kind: Any = LEARNERS[file.learner]
    known = [name for name in signature(kind).parameters if name != "threat"]
    parameters = {name: _decoded(value) for name, value in file.parameters.items()}
    for name, value in parameters.items():
        if name not in known:
            raise InputError(f"Unknown parameter {quoted(name)}. {suggestion(name, known)}")
        if isinstance(value, list | dict):
            raise InputError(f"The parameter {name!r} must be one value, not {quoted(value)}.")
    threat = threat_from_dict({key: _decoded(value) for key, value in file.threat.items()})
    model: StrategicClassifier = kind(threat, **parameters)
    model.check_cost(threat.cost)
    return model


def _restore_cutoffs(model: CutoffClassifier, state: _Cutoff) -> None:
    pieces, width = len(getattr(model.threat.cost, "pieces", [None])), model.n_features_in_
    if len(state.cutoffs) != pieces:
        raise InputError("Its cutoffs do not match its cost.")
    if pieces * width > MOST_CUTOFF_WEIGHTS:
        raise InputError(
            f"Its {pieces:,} pieces on {width:,} columns are over the limit of "
            f"{MOST_CUTOFF_WEIGHTS:,} weights."
        )
    model._aim(Table.of(pd.DataFrame(np.zeros((1, width)), columns=model._features)))
    model._publish(np.array([float(cutoff) for cutoff in state.cutoffs]))
    model.accuracy_, model.upper_bound_ = state.accuracy, state.upper_bound
    model.class_sizes_ = state.class_sizes


def _restore_weights(model: Any, state: _Linear) -> None:
    listed: list[tuple[Hashable, Collection[Label]]] = [*state.categories, *state.vocabularies]
    for name, values in listed:
        _require_distinct(values, f"the values of column {quoted(name)}")
    special = [*(name for name, _ in listed), *state.flagged]
    _require_distinct(special, "its columns of categories, of text and with empty cells")
    if unknown := set(special).difference(model._features):
        raise InputError(f"It has weights for {quoted(min(unknown, key=str))}, which is no column.")
    numeric = model._features.drop([name for name, _ in listed])
    categories: Any = dict(state.categories)
    vocabularies: Any = {name: pd.Index(words, object) for name, words in state.vocabularies}
    model.encoding_ = Encoding(
        numeric, np.array(state.means), list(state.flagged), categories, vocabularies
    )
    if len(state.means) != len(numeric) or len(state.coef) != model.encoding_.width:
        raise InputError("Its weights do not match its columns.")
    model.coef_, model.intercept_ = np.array([state.coef]), np.array([state.intercept])
    for name, figure in state.figures.items():
        setattr(model, f"{name}_", figure)
    if state.certificate is not None:
        certificate = validated(_Certificate, _decoded(state.certificate), "the certificate")
        model.certificate_ = Certificate(**certificate.model_dump())


def _rebuilt_trees(state: _Boosted, width: int) -> Trees:
    """Compiled code walks these arrays unchecked, so they must be a forest on the right columns."""
    arrays = [np.array(getattr(state, name)) for name in Forest._fields[:6]]
    roots, children, feature = arrays[:3]
    size, splits = len(feature), np.flatnonzero(feature >= 0)
    is_forest = (
        all(len(array) == size for array in arrays[1:])
        and np.array_equal(np.sort(np.append(roots, children[splits])), np.arange(size))
        and (children[splits] > splits[:, None]).all()
        and feature.max() < width
        and all(p < width and len(ranks) == len(names) + 2 for p, names, ranks in state.categories)
    )
    if not is_forest:
        raise InputError("Its trees are malformed.")
    _require_distinct([position for position, _, _ in state.categories], "its category columns")
    for position, names, _ in state.categories:
        _require_distinct(names, f"the values of column {position}")
    forest = Forest.joined([Forest._make([*arrays, np.zeros(size + 1, int), np.zeros(0)])])
    codes: Any = {position: names for position, names, _ in state.categories}
    ranks = {position: np.array(ranks) for position, _, ranks in state.categories}
    return Trees(forest, codes, as_lightgbm_sees, ranks=ranks)


def _require_distinct(values: Collection[Hashable], what: str) -> None:
    if len(set(values)) < len(values):
        raise InputError(f"{quoted(Counter(values).most_common(1)[0][0])} repeats among {what}.")


def _plain(value: Any) -> Any:
    """What JSON is given in place of a value that it does not know."""
    if isinstance(value, np.generic) and isinstance(item := value.item(), str | int | float):
        return item
    raise InputError(f"It holds {quoted(value)}, and a model file holds only text and numbers.")


def _encoded(value: Any) -> Any:
    """JSON has only text keys and finite numbers; the rest goes in tables with one "$" key."""
    if isinstance(value, Mapping | pd.Series):
        pairs = [[_encoded(key), _encoded(item)] for key, item in value.items()]
        plain = all(isinstance(key, str) and not key.startswith("$") for key, _ in pairs)
        return dict(pairs) if plain else {"$pairs": pairs}
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        return [_encoded(item) for item in value]
    return {"$number": str(value)} if isinstance(value, float) and np.isinf(value) else value


def _decoded(value: Any) -> Any:
    if isinstance(value, list):
        return [_decoded(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value in ({"$number": "inf"}, {"$number": "-inf"}):
        return float(value["$number"])
    try:
        table = dict(value.get("$pairs", value))
    except (TypeError, ValueError):
        raise InputError(f"{quoted(value)} must list pairs of a plain key and a value.") from None
    return {key: _decoded(item) for key, item in table.items()}
