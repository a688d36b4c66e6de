"""What the audit command examines: a model from any file, its rows and the threat."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import roc_auc_score

from gameproof._util.errors import ROW, InputError, naming_files, suggestion
from gameproof._util.progress import progress
from gameproof.cli.foreign_rows import foreign_rows
from gameproof.cli.inputs import audit_rows, label_of, spelt_as_in, threat_as_spelt
from gameproof.data.labels import favorable_position
from gameproof.data.readers.data_file import TypedFrame
from gameproof.data.table import Array
from gameproof.data.values import find_value
from gameproof.learners.model_file import load
from gameproof.models.foreign_files import first_line, format_of, load_foreign
from gameproof.threat.datasets import dataset_of
from gameproof.threat.threat import Threat

if TYPE_CHECKING:
    from distributed import Client

_CHECKED_ROWS = 100_000  # of each class


@dataclass(frozen=True)
class Subject:
    """`notes` holds the choices made for the user, which belong beside the figures."""

    model: BaseEstimator
    rows: pd.DataFrame  # or a Dask frame, and then the labels are too
    labels: pd.Series
    source: TypedFrame
    threat: Threat
    notes: list[str] = field(default_factory=list)


def audit_subject(
    model_file: Path,
    data: Path,
    threat_file: Path | None,
    class_one: str | None,
    run_code: bool,
    client: "Client | None",
) -> Subject:
    kind = format_of(model_file)
    if kind is None:
        own = load(model_file)
        _refuse_class_one(class_one, model_file)
        threat = own.threat if threat_file is None else Threat.from_toml(threat_file)
        label = label_of(threat, threat_file or model_file)
        rows = audit_rows(data, own, threat, client)
        return Subject(
            own, rows.frame, rows.frame[label], rows, threat_as_spelt(threat, rows.kinds)
        )
    if kind == "pickle" and not run_code:
        raise InputError(
            f"{model_file}: This is a pickle, and loading it runs any code that it holds. If you "
            "trust its source, add --run-pickled-code. Or save the model with skops, LightGBM or "
            "XGBoost."
        )
    if threat_file is None:
        raise InputError(
            f"{model_file}: This {kind} file holds no threat. Name one with --threat; "
            "gameproof init writes one to fill in."
        )
    threat = Threat.from_toml(threat_file)
    label = label_of(threat, threat_file)
    with progress("Loading the model"):
        model = load_foreign(model_file, kind)
    numbered = np.asarray(model.classes_).tolist() == [0, 1]
    if not numbered:
        _refuse_class_one(class_one, model_file)
    labels = [] if numbered else model.classes_
    rows, arranged, notes = foreign_rows(data, model, threat, labels, client)
    frame = rows.transformed(arranged)
    subject = Subject(model, frame, frame[label], rows, threat_as_spelt(threat, rows.kinds), notes)
    with naming_files(model_file, data):
        sample = arranged(_class_sample(rows, label))
        scores = _scores(model, sample[arranged.features])
        if not numbered:
            return subject
        (class_one,) = spelt_as_in(rows.kinds[label], [class_one])
        return _with_numbered_labels(subject, sample, scores, class_one)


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


def _refuse_class_one(class_one: str | None, model_file: Path) -> None:
    if class_one is not None:
        raise InputError(f"{model_file}: This model knows its labels. Leave out --class-one.")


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


def _with_numbered_labels(
    subject: Subject, sample: pd.DataFrame, scores: Array, class_one: str | None
) -> Subject:
    """The labels and the threat in terms of the model's classes, 0 and 1."""
    labelled = dataset_of(sample, sample[subject.threat.label], subject.threat)
    labels = labelled.classes.tolist()
    position = 1 if class_one is None else find_value(class_one, labels)
    if position is None:
        raise InputError(
            f"--class-one {class_one!r} is not one of the labels. {suggestion(class_one, labels)}"
        )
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
        return subject
    favorable = int(favorable_position(subject.threat.favorable, labelled.classes) == position)
    note = f"The model's class 1 is taken to be {one!r}, and its class 0 {zero!r}."
    return replace(
        subject,
        labels=(subject.labels == one).astype(int),
        threat=clone(subject.threat).set_params(favorable=favorable),
        notes=[*subject.notes, note + " --class-one changes that." * (class_one is None)],
    )
