"""Write decisions and scores as CSV or Parquet."""

import re
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from gameproof.io.atomic import replacing
from gameproof.io.cells import is_parquet
from gameproof.report.terminal import printable

_FORMULA = re.compile(r"\s*[-+=@](?![\d.]+$)")


def save_predictions(decisions: Any, scores: Any, path: Path) -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        if is_parquet(path):
            pyarrow.parquet.write_table(pa.table({"decision": decisions, "score": scores}), file)
        else:
            write_csv(decisions, scores, file)


def write_csv(decisions: Any, scores: Any, file: BinaryIO) -> None:
    encoded = pa.array(decisions).dictionary_encode()
    labels = [_inert(str(label)) for label in encoded.dictionary.to_pylist()]
    table = pa.table({"decision": pa.array(labels).take(encoded.indices), "score": scores})
    # Arrow's "needed" quotes all text, so ask for it only when it is.
    quoting = "needed" if any("," in label or '"' in label for label in labels) else "none"
    file.write(b"decision,score\n")
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting)
    pyarrow.csv.write_csv(table, file, options)


def _inert(label: str) -> str:
    """Text that neither a terminal nor a spreadsheet will run."""
    return ("'" if _FORMULA.match(label) else "") + printable(label)
