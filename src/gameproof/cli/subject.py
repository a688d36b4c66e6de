"""What audit and monitor examine: a model from any file, its rows and the threat."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone

from gameproof._util.errors import ROW, InputError, naming_files, quoted, suggestion
from gameproof._util.progress import progress
from gameproof.cli.foreign_rows import Arrangement, foreign_rows, is_numbered
from gameproof.cli.inputs import (
    audited_columns,
    condition_columns,
    label_of,
    own_columns,
    spelt_as_in,
    threat_as_spelt,
)
from gameproof.cli.oddities import oddities_in
from gameproof.data.dummies import in_groups
from gameproof.data.labels import favorable_position
from gameproof.data.readers.data_file import TypedFrame
from gameproof.data.readers.kinds import Kind
from gameproof.data.table import Array
from gameproof.data.values import find_value
from gameproof.learners import StrategicClassifier
from gameproof.learners.model_file import load
from gameproof.learners.policy import Policy
from gameproof.models.file_formats import format_of
from gameproof.models.foreign_files import first_line, load_foreign
from gameproof.models.rules import Rules
from gameproof.threat.checks import Check
from gameproof.threat.datasets import dataset_of
from gameproof.threat.threat import Threat
from gameproof.threat.threat_file import StatedRules, read_threat_file

if TYPE_CHECKING:
    from distributed import Client

_CHECKED_ROWS = 100_000  # of each class


@dataclass(frozen=True)
class ModelFile:
    """A model of any library. `class_one` and `run_code` are what the user said about it."""

    path: Path
    class_one: str | None
    run_code: bool

    def load(self) -> BaseEstimator:
        kind = format_of(self.path)
        if kind == "pickle" and not self.run_code:
            raise InputError(
                f"{self.path}: This is a pickle, and loading it runs any code that it holds. If "
                "you trust its source, add --run-pickled-code. Or save the model with skops, "
                "LightGBM, XGBoost or CatBoost."
            )
        with progress("Loading the model"):
            model = load(self.path) if kind is None else load_foreign(self.path, kind)
        if self.class_one is not None and (kind is None or not is_numbered(model)):
            raise InputError(f"{self.path}: This model knows its labels. Leave out --class-one.")
        return model


@dataclass(frozen=True)
class Subject:
    """`notes` holds the choices made for the user, which belong beside the figures."""

    model: BaseEstimator
    rows: pd.DataFrame  # or a Dask frame, and then the labels are too
    labels: pd.Series  # None for a threat without a label
    source: TypedFrame
    threat: Threat
    notes: list[str]


def audit_subject(
    file: ModelFile, data: Path, threat_file: Path | None, by: str | None, client: "Client | None"
) -> Subject:
    model, threat, rules = opened(file, threat_file)
    label_of(threat, threat_file or file.path)
    return subject_of(file, model, threat, rules, data, client, by)


def opened(file: ModelFile, threat_file: Path | None) -> tuple[BaseEstimator, Threat, StatedRules]:
    """The model, with the threat and the rules of the threat file, or else with its own threat."""
    kind = format_of(file.path)
    if kind and threat_file is None and (file.run_code or kind != "pickle"):
        raise InputError(
            f"{file.path}: This {kind} file holds no threat. Name one with --threat; "
            "gameproof init writes one to fill in."
        )
    given = None if threat_file is None else read_threat_file(threat_file)
    model = file.load()
    threat = model.threat if given is None else given.threat
    if given is not None and (changed := reprice_checks(model, given.checks)):
        raise InputError(
            f"{threat_file}: The check {quoted(changed[0])} verifies other columns than it did "
            f"when {file.path} was trained. Run fit again, or restore the check."
        )
    return model, threat, StatedRules() if given is None else given.rules


def subject_of(
    file: ModelFile,
    model: BaseEstimator,
    threat: Threat,
    rules: StatedRules,
    data: Path,
    client: "Client | None",
    by: str | None = None,
    others: Mapping[str, Kind] | None = None,
) -> Subject:
    """What `opened` gave, on the rows of `data`. `others` are further columns that they need."""
    label = threat.label

    def read(expected: Mapping[str, Kind]) -> TypedFrame:
        ruled = condition_columns([*rules.accept, *rules.reject], threat, data)
        return audited_columns(data, {**(others or {}), **ruled, **expected}, by, client)

    if format_of(file.path) is None and isinstance(model, StrategicClassifier):
        rows = read(own_columns(model, threat, data))
        oddities_in(rows, model.categories_).mention(data)
        threat = threat_as_spelt(threat, rows.kinds)
        return Subject(
            behind(rules, model), rows.frame, label and rows.frame[label], rows, threat, []
        )
    rows, arranged, notes = foreign_rows(data, model, threat, read, client)
    frame, threat = rows.transformed(arranged), threat_as_spelt(threat, rows.kinds)
    with naming_files(file.path, data):
        if label is None:
            some = next(rows.map_partitions(lambda part: part.head(_CHECKED_ROWS // 100)))
            _scores(model, arranged(some)[arranged.features])
            return Subject(behind(rules, model), frame, None, rows, threat, notes)
        labels, note = class_labels(model, rows, arranged, threat, file.class_one)
    if labels is None:
        return Subject(behind(rules, model), frame, frame[label], rows, threat, notes)
    favorable = favorable_position(threat.favorable, np.array(labels))
    threat = clone(threat).set_params(favorable=int(favorable))
    numbers = (frame[label] == labels[1]).astype(int)
    return Subject(behind(rules, model), frame, numbers, rows, threat, notes + note)


def behind(rules: StatedRules, model: BaseEstimator) -> BaseEstimator:
    """The model behind a threat file's rules, if it has any."""
    return Rules(model, rules.accept, rules.reject) if rules.accept or rules.reject else model


def reprice_checks(model: object, checks: list[Check]) -> list[str]:
    """Give a policy's checks the `cost` and `forge` that a threat file states for them today.

    Returns the names of those that keep their own, because the file's verify other columns.
    """
    if not isinstance(model, Policy):
        return []
    stated, routes, changed = {check.name: check for check in checks}, [], []
    for own, learner in model.routes_.checks:
        check = stated.get(own.name, own)
        is_same = set(in_groups(check.verifies, model.threat.groups)) == set(own.verifies)
        routes.append((check if is_same else own, learner))
        changed += [] if is_same else [own.name]
    model.routes_ = model.routes_._replace(checks=tuple(routes))
    return changed


def _class_sample(rows: TypedFrame, label: str) -> pd.DataFrame:
    """Rows from all over on which to check the model, with each label however rare it is."""
    total = rows.count

    def sample(part: pd.DataFrame) -> pd.DataFrame:
        if part[label].isna().any():
            row = part.index[part[label].isna().argmax()]
            raise InputError(
                f"The label is empty in row {ROW}. Fill or drop such rows.", row=row, column=label
            )
        groups = part.groupby(label)[label]
        most = max(1, _CHECKED_ROWS * len(part) // total)
        return part[groups.cumcount() % -(-groups.transform("size") // most) == 0]

    return pd.concat(rows.map_partitions(sample))


def _scores(model: BaseEstimator, rows: pd.DataFrame) -> Array:
    """Higher means the second class. This is also where a model objects to the rows."""
    try:
        if hasattr(model, "predict_proba"):
            chances = np.asarray(model.predict_proba(rows))
        else:
            chances = np.asarray(model.predict(rows))[:, None] == model.classes_
    except Exception as error:  # each library fails in ways of its own
        raise InputError(
            f"The model cannot decide on these rows ({first_line(error)}). Give them the columns "
            "and values that it was trained on."
        ) from None
    if chances.shape != (len(rows), 2):
        raise InputError("The model must make one decision between two classes for each row.")
    return chances[:, 1]


def class_labels(
    model: BaseEstimator,
    rows: TypedFrame,
    arranged: Arrangement,
    threat: Threat,
    class_one: str | None,
) -> tuple[list[object] | None, list[str]]:
    """Try another library's model on the rows, and find the labels of its classes 0 and 1.

    They are None if it knows the labels already. Otherwise a note says which were taken.
    """
    label = str(threat.label)
    sample = arranged(_class_sample(rows, label))
    scores = _scores(model, sample[arranged.features])
    if not is_numbered(model):
        return None, []
    (class_one,) = spelt_as_in(rows.kinds[label], [class_one])
    labelled = dataset_of(sample, sample[label], threat)
    labels = labelled.classes.tolist()
    position = 1 if class_one is None else find_value(class_one, labels)
    if position is None:
        raise InputError(
            f"--class-one {class_one!r} is not one of the labels. {suggestion(class_one, labels)}"
        )
    from sklearn.metrics import roc_auc_score

    one, zero = labels[position], labels[1 - position]
    # By ranking, because a model of rare fraud may decide the same for everybody at 0.5.
    ranking = roc_auc_score(labelled.labels == one, scores, sample_weight=labelled.sample_weight)
    if ranking < 0.5:
        raise InputError(
            f"With {one!r} as its class 1, the model does worse than chance before any gaming "
            f"(AUC {ranking:.2f}). If class 1 stands for {zero!r}, add --class-one {zero!r}. "
            "Otherwise check that the columns are those that it was trained on."
        )
    if (zero, one) == (0, 1):
        return None, []
    note = f"The model's class 1 is taken to be {one!r}, and its class 0 {zero!r}."
    return [zero, one], [note + " --class-one changes that." * (class_one is None)]
