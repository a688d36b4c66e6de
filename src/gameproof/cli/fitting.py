"""What the fit command does: read the rows, compare models on them, and save the hardened one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

import gameproof as gp
from gameproof._util.errors import InputError, naming_files, suggestion
from gameproof._util.progress import progress
from gameproof.cli.foreign_rows import Arrangement, foreign_rows
from gameproof.cli.inputs import (
    condition_columns,
    grouping,
    label_of,
    own_columns,
    testing_rows,
    threat_as_spelt,
    training_rows,
)
from gameproof.cli.messages import deliver, say
from gameproof.cli.oddities import oddities_in
from gameproof.cli.subject import ModelFile, behind, class_labels, reprice_checks
from gameproof.data.readers.data_file import TypedFrame
from gameproof.data.readers.kinds import Kind
from gameproof.evaluation.choosing import candidates
from gameproof.learners import LEARNERS, StrategicClassifier
from gameproof.learners.linear import LinearLearner
from gameproof.learners.policy import Policy
from gameproof.models.relabelled import Relabelled
from gameproof.threat.threat import Threat
from gameproof.threat.threat_file import read_threat_file

if TYPE_CHECKING:
    from distributed import Client


@dataclass(frozen=True)
class _Tables:
    """The rows to train and test on, with the team's `current` model and notes on reading it."""

    training: TypedFrame
    unseen: TypedFrame | None
    current: object = None
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Fit:
    """The command's arguments. Limits that are not None replace those of the threat file."""

    data: Path
    threat: Path
    learner: str | None = None
    test: Path | None = None
    order_by: str | None = None
    categorical: Sequence[str] = ()
    max_rejected: float | None = None
    max_checked: float | None = None
    current: ModelFile | None = None
    by: str | None = None
    client: "Client | None" = None
    retrain: int | None = None

    def run(self, out: Path | None, report: Path | None, as_json: bool = False) -> None:
        """Print the comparison, and write the model to `out` and the `report` if they are given."""
        policy = self._policy()
        label = label_of(policy.threat, self.threat)
        is_policy = bool(policy.checks) or (policy.max_rejected, policy.max_checked) != (None, None)
        with naming_files(self.threat):
            learner = (
                policy.unfitted_learner()
                if is_policy
                else candidates(self.learner, policy.threat)[0]
            )
        rules = read_threat_file(self.threat).rules
        if rules.accept or rules.reject:
            say(f"{self.threat}: [rules] apply to audit and --current, not to the trained models.")
        ruled = (
            {}
            if self.current is None
            else condition_columns([*rules.accept, *rules.reject], policy.threat, self.data)
        )
        tables = self._tables(policy.threat, isinstance(learner, LinearLearner), ruled)
        reprice_checks(tables.current, list(policy.checks))
        training, unseen = tables.training, tables.unseen
        rows, by = training.frame, grouping(self.by, training, self.data)
        policy.threat = threat = threat_as_spelt(policy.threat, training.kinds)
        threat.keep = [*dict.fromkeys([*threat.keep, *self.categorical])]
        # If both tables are in partitions, an error does not say whose it means.
        starts = [each.starts for each in (training, unseen) if each is not None and each.starts]
        files = self.data, self.test, self.threat, self.current and self.current.path
        with (
            naming_files(*files, starts=starts[0] if len(starts) == 1 else ()),
            progress(f"Training and auditing on {training.count:,} rows"),
        ):
            comparison = gp.compare(
                rows,
                rows[label],
                threat,
                policy if is_policy else self.learner,
                None if unseen is None else (unseen.frame, unseen.frame[label]),
                order_by=self.order_by,
                current=None if tables.current is None else behind(rules, tables.current),
                by=by,
                retrain=self.retrain,
            )
            if out is not None:
                # Saved before printing, so that a pipe closed early does not cost the model.
                gp.save(fitted := comparison.estimator.fit(rows, rows[label]), out)
                if self.test is not None and unseen is not None:
                    oddities_in(unseen, fitted.categories_).mention(self.test)
        for note in tables.notes:
            say(f"{self.current and self.current.path}: {note}")
        deliver(comparison, as_json, report)
        if out is not None:
            what = "policy" if is_policy else "hardened model"
            say("", f"Saved the {what}, trained on all {training.count:,} rows, to {out}.")
            if policy.checks and isinstance(rows, pd.DataFrame):
                # Where checks barely pay, the folds' policies may ask for far fewer than this one.
                decided = fitted.decide(rows.sample(min(len(rows), 20_000), random_state=0))
                say(f"It checks {(decided['decision'] == 'check').mean():.1%} of those rows.")

    def _policy(self) -> Policy:
        """As the threat file and the options describe it, even without limits or checks."""
        if self.learner is not None and self.learner not in LEARNERS:
            hint = suggestion(self.learner, LEARNERS)
            raise InputError(f"Unknown --learner {self.learner!r}. {hint}")
        policy = Policy.from_toml(self.threat, self.learner)
        if self.max_rejected is not None:
            policy.max_rejected = self.max_rejected
        if self.max_checked is not None:
            policy.max_checked = self.max_checked
        return policy

    def _tables(self, threat: Threat, is_linear: bool, ruled: Mapping[str, Kind]) -> _Tables:
        """All models get the same rows, typed as the current one and its rules need them."""

        def train_on(needed: Mapping[str, Kind]) -> TypedFrame:
            # Only a linear learner can take rows in partitions, and only in any order.
            lazily = is_linear and self.order_by is None
            options = self.categorical, self.order_by, self.by
            return training_rows(
                self.data, threat, self.threat, {**ruled, **needed}, *options, self.client, lazily
            )

        def test_on(needed: Mapping[str, Kind], training: TypedFrame) -> TypedFrame | None:
            if self.test is None:
                return None
            wanted = [*needed, *ruled, *filter(None, [grouping(self.by, training, self.data)])]
            return testing_rows(self.test, training, threat, wanted, self.client)

        model = None if self.current is None else self.current.load()
        if self.current is None or isinstance(model, StrategicClassifier):
            needed = {} if model is None else own_columns(model, threat, self.data)
            training = train_on(needed)
            return _Tables(training, test_on(needed, training), model)
        training, arranged, notes = foreign_rows(self.data, model, threat, train_on, self.client)
        spelt = threat_as_spelt(threat, training.kinds)
        with naming_files(self.current.path, self.data):
            labels, note = class_labels(model, training, arranged, spelt, self.current.class_one)
        unseen = test_on(dict.fromkeys(arranged.features, "anything"), training)
        if self.test is not None and unseen is not None:
            unseen = _typed(unseen, arranged.including(unseen, self.test))
        current = model if labels is None else Relabelled(model, np.array(labels))
        return _Tables(_typed(training, arranged), unseen, current, notes + note)


def _typed(rows: TypedFrame, arranged: Arrangement) -> TypedFrame:
    """The columns keep their order, since a cost may go by position."""
    return replace(rows, frame=rows.transformed(lambda frame: arranged(frame)[frame.columns]))
