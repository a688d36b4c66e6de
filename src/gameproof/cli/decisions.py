"""What the predict command writes: a decision for each row, a chunk at a time."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
import pyarrow as pa

from gameproof._util.errors import InputError, quoted, suggestion
from gameproof.cli.inputs import model_columns
from gameproof.cli.messages import say
from gameproof.cli.oddities import Oddities
from gameproof.data.labels import favorable_position
from gameproof.data.readers.data_file import DataFile
from gameproof.data.readers.partitions import Partitioned
from gameproof.data.readers.predictions import policy_table, prediction_table
from gameproof.fitted import FittedLinear, FittedModel, FittedPolicy

if TYPE_CHECKING:
    from distributed import Client


class Decisions:
    """Tables of decisions in the order of the rows. The counts grow as they are taken."""

    def __init__(
        self, path: Path, model: FittedModel, checked: str | None, client: "Client | None"
    ) -> None:
        expected = model_columns(model, path)
        file = DataFile(path, expected, "the model", others=False, streamed=True, note=say)
        decide = partial(_decided, path, model, checked)
        self._chunks = (
            map(decide, file.stream())
            if client is None
            else Partitioned(file, client).map_partitions(decide)
        )
        self._path = path
        self._counts = Counter[str]()

    def __iter__(self) -> Iterator[pa.Table]:
        oddities = Oddities()
        held: list[pa.Table] = []
        # One chunk is held back, so that an error in a short file leaves no output at all.
        for table, counts, odd in self._chunks:
            yield from held
            held = [table]
            oddities.add(odd)
            self._counts.update(counts)
        oddities.mention(self._path)
        yield from held

    def summary(self) -> str:
        counts = self._counts
        queue = f", and {counts['check']:,} are to be checked" * bool(counts["check"])
        return f"{counts['accept']:,} of {counts.total():,} rows are accepted{queue}."


def require_check(model: FittedModel, name: str | None) -> None:
    """Raises `InputError` if --checked names a check that the model does not have."""
    names = [check.name for check in model.checks] if isinstance(model, FittedPolicy) else []
    if name is not None and name not in names:
        advice = suggestion(name, names) if names else "It has none, so leave out --checked."
        raise InputError(f"The model has no check {quoted(name)}. {advice}")


def _decided(
    path: Path, model: FittedModel, checked: str | None, rows: pd.DataFrame
) -> tuple[pa.Table, dict[str, int], Oddities]:
    """The table to write, the number of rows with each decision, and what was odd about them."""
    messages = rows.index if rows.index.name == "message" else None
    try:
        if isinstance(model, FittedPolicy):
            decided, learner = model.decide(rows, checked), model.routes_.first
            table, counts = policy_table(decided, messages), decided["decision"].value_counts()
        else:
            scores, learner = model.acceptance_score(rows), model
            accepted = scores > 0
            picks = accepted == favorable_position(model.threat.favorable, model.classes_)
            table = prediction_table(model.classes_, picks.view("int8"), scores, messages)
            counts = {"accept": accepted.sum(), "reject": (~accepted).sum()}
    except InputError as error:
        start = 0 if messages is not None else rows.index[0]
        raise error.shifted(start).in_files(path) from None
    odd = Oddities.of(rows, model.categories_, blanks=isinstance(learner, FittedLinear))
    return table, dict(counts), odd
