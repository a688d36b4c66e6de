"""The monitor command: read the two periods, with whatever labels they have, and report."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from sklearn.base import BaseEstimator, clone

import gameproof as gp
from gameproof._util.errors import InputError, naming_files
from gameproof._util.progress import progress
from gameproof.cli.foreign_rows import is_numbered
from gameproof.cli.messages import deliver, say
from gameproof.cli.subject import ModelFile, Subject, opened, subject_of
from gameproof.cli.threat_update import stated_text, write_updated
from gameproof.data.readers.categories import folded
from gameproof.data.readers.data_file import DataFile
from gameproof.data.readers.kinds import Kind
from gameproof.data.values import find_value
from gameproof.learners import StrategicClassifier
from gameproof.threat.threat import Threat
from gameproof.threat.threat_file import StatedRules

if TYPE_CHECKING:
    from distributed import Client


@dataclass(frozen=True)
class Monitor:
    """The command's arguments."""

    file: ModelFile
    data: Path
    before: Path | None
    threat: Path | None
    threshold: float | None
    search_limit: int | None
    allow_lower: bool
    client: "Client | None"

    def run(self, write_threat: Path | None, report: Path | None, as_json: bool) -> str:
        """Print the result, write the files that are given, and return the verdict."""
        model, stated, rules = opened(self.file, self.threat)
        text = "" if write_threat is None else stated_text(self.threat, model)
        before = None if self.before is None else self._read(self.before, model, stated, rules)
        now = self._read(self.data, model, stated, rules, with_labels=False)
        known = now if before is None or before.labels is None else before
        favorable, notes = known.threat.favorable, known.notes
        if known is now and is_numbered(model) and not isinstance(model, StrategicClassifier):
            favorable, note = self._favorable_class(stated)
            notes = notes + note
        threat = clone(stated).set_params(cost=known.threat.cost, favorable=favorable)
        with (
            naming_files(self.file.path, self.data, self.before, self.threat),
            progress(f"Looking for gaming in {now.source.count:,} rows"),
        ):
            seen = gp.monitor(
                now.model,
                now.rows,
                threat,
                None if before is None else before.rows,
                y_before=None if before is None else before.labels,
                threshold=self.threshold,
                search_limit=self.search_limit,
                allow_lower=self.allow_lower,
            )
        seen.notes.extend(notes)
        if write_threat is not None:  # before printing, so that a closed pipe does not cost it
            changes = write_updated(text, threat, seen.threat, write_threat)
        deliver(seen, as_json, report)
        if write_threat is not None:
            say("", f"Wrote the threat to {write_threat}, with {changes or 'nothing changed'}.")
        return seen.verdict

    def _read(
        self,
        path: Path,
        model: BaseEstimator,
        threat: Threat,
        rules: StatedRules,
        with_labels: bool = True,
    ) -> Subject:
        """The file need not have the label, the weight, or the columns of the stakes."""
        held = set(map(folded, DataFile(path).columns))
        aside = [*filter(None, [threat.label, threat.weight])]
        # Under the threat's own spelling, by which `monitor` sets them aside.
        others: dict[str, Kind] = {n: "anything" for n in threat.ignore if folded(n) in held}
        others |= {name: "unused" for name in aside if folded(name) in held}
        if threat.person is not None:
            others[threat.person] = "text"  # long numbers would lose their last digits

        def read(label: str | None) -> Subject:
            ignore = [*threat.ignore, *(name for name in aside if name != label)]
            plain = {"label": label, "weight": None, "stakes": "balanced", "ignore": ignore}
            reading = clone(threat).set_params(**plain)
            return subject_of(self.file, model, reading, rules, path, self.client, others=others)

        label = threat.label
        if not (with_labels and label in others):
            return read(None)
        try:
            subject = read(label)
        except InputError as error:
            if error.column != label:
                raise
        else:
            if not any(subject.source.map_partitions(lambda part: part[label].isna().any())):
                return subject
        say(f"{path}: Some rows have no label in {label!r}, so none of the labels is used.")
        return read(None)

    def _favorable_class(self, threat: Threat) -> tuple[int, list[str]]:
        """Which of the classes 0 and 1 accepts, where no labels show it, and a note on that."""
        wanted, one = threat.favorable, self.file.class_one
        if one is None and (number := find_value(wanted, [0, 1])) is not None:
            return number, []
        if one is None:
            raise InputError(
                f"{self.file.path}: This model knows its classes only as 0 and 1, and there are no "
                f"labels to show which is {wanted!r}. Name the label of class 1 with --class-one."
            )
        number = int(folded(one) == folded(str(wanted)) or find_value(one, [wanted]) == 0)
        return number, [f"The model's class 1 is taken to be {one!r}, so class {number} accepts."]
