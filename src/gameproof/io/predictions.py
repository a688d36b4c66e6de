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


def save_predictions(decisions: Any, scores: Any, path: Path, messages: Any = None) -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        if is_parquet(path):
            table = pa.table(_words(decisions, messages) | {"score": scores})
            pyarrow.parquet.write_table(table, file)
        else:
            write_csv(decisions, scores, file, messages)


def write_csv(decisions: Any, scores: Any, file: BinaryIO, messages: Any = None) -> None:
    """`messages` names the rows, if they are mail."""
    columns, quoting = {}, "none"
    for name, values in _words(decisions, messages).items():
        encoded = pa.array(values).dictionary_encode()
        labels = [_inert(str(label)) for label in encoded.dictionary.to_pylist()]
        columns[name] = pa.array(labels).take(encoded.indices)
        # Arrow's "needed" quotes all text, so ask for it only when it is.
        if any("," in label or '"' in label for label in labels):
            quoting = "needed"
    table = pa.table(columns | {"score": scores})
    file.write(",".join(table.column_names).encode() + b"\n")
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting)
    pyarrow.csv.write_csv(table, file, options)


def _words(decisions: Any, messages: Any) -> dict[str, Any]:
    return ({} if messages is None else {"message": list(messages)}) | {"decision": decisions}


def _inert(label: str) -> str:
    """Text that neither a terminal nor a spreadsheet will run."""
    return ("'" if _FORMULA.match(label) else "") + printable(label)
