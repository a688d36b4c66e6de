"""What the predict command writes: a decision for each row, a chunk at a time."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
import pyarrow as pa

from gameproof._util.errors import InputError
from gameproof.cli.inputs import model_columns
from gameproof.cli.messages import say
from gameproof.cli.oddities import Oddities
from gameproof.data.labels import favorable_position
from gameproof.data.readers.data_file import DataFile
from gameproof.data.readers.partitions import Partitioned
from gameproof.data.readers.predictions import prediction_table
from gameproof.learners import StrategicClassifier
from gameproof.learners.linear import LinearLearner

if TYPE_CHECKING:
    from distributed import Client


class Decisions:
    """Tables of decisions in the order of the rows. The counts grow as they are taken."""

    def __init__(self, path: Path, model: StrategicClassifier, client: "Client | None") -> None:
        expected = model_columns(model, path)
        file = DataFile(path, expected, "the model", others=False, streamed=True, note=say)
        decide = partial(_decided, path, model)
        self._chunks = (
            map(decide, file.stream())
            if client is None
            else Partitioned(file, client).map_partitions(decide)
        )
        self._path = path
        self.rows = self.accepted = 0

    def __iter__(self) -> Iterator[pa.Table]:
        oddities = Oddities()
        held: list[pa.Table] = []
        # One chunk is held back, so that an error in a short file leaves no output at all.
        for table, accepted, odd in self._chunks:
            yield from held
            held = [table]
            oddities.add(odd)
            self.rows, self.accepted = oddities.rows, self.accepted + accepted
        oddities.mention(self._path)
        yield from held


def _decided(
    path: Path, model: StrategicClassifier, rows: pd.DataFrame
) -> tuple[pa.Table, int, Oddities]:
    messages = rows.index if rows.index.name == "message" else None
    try:
        scores = model.acceptance_score(rows)
    except InputError as error:
        start = 0 if messages is not None else rows.index[0]
        raise error.shifted(start).in_files(path) from None
    accepted = scores > 0
    picks = (accepted == favorable_position(model.threat.favorable, model.classes_)).view("int8")
    odd = Oddities.of(rows, model.categories_, blanks=isinstance(model, LinearLearner))
    return prediction_table(model.classes_, picks, scores, messages), int(accepted.sum()), odd
