"""Write decisions and scores as CSV, TSV or Parquet, a chunk at a time."""

import gzip
import re
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from gameproof._util.errors import InputError, printable
from gameproof._util.files import replacing
from gameproof.data.readers.folders import PARQUET_SUFFIXES

_FORMULA = re.compile(r"\s*[-+=@\uff0b\uff0d\uff1d\uff20](?![\d.]+$)")
_BETWEEN_REASONS = " | "  # a spreadsheet may start a new cell at a comma or a semicolon
_SEPARATORS = {"": ",", ".csv": ",", ".txt": ",", ".tsv": "\t"}


def prediction_table(
    classes: np.ndarray, picks: np.ndarray, scores: np.ndarray, messages: pd.Index | None = None
) -> pa.Table:
    """`picks` holds each row's position in `classes`, and `messages` names rows of mail."""
    decisions = pa.DictionaryArray.from_arrays(pa.array(picks, pa.int8()), pa.array(classes))
    return pa.table(_named(messages) | {"decision": decisions, "score": scores})


def policy_table(decided: pd.DataFrame, messages: pd.Index | None = None) -> pa.Table:
    """From the frame that `Policy.decide` gives. No check and no reasons are empty cells."""
    reasons = [_BETWEEN_REASONS.join(map(str, names)) or None for names in decided["reasons"]]
    columns = {name: _words(decided[name].to_numpy(object)) for name in ("decision", "check")}
    columns |= {name: decided[name].to_numpy() for name in ("score", "risk")}
    return pa.table(_named(messages) | columns | {"reasons": _words(reasons)})


def _named(messages: pd.Index | None) -> dict[str, pa.Array]:
    return {} if messages is None else {"message": _words(list(messages))}


def _words(cells: Iterable[object]) -> pa.DictionaryArray:
    """All text is written from a dictionary, so that each distinct cell is made safe once."""
    return pa.array(cells, pa.string(), from_pandas=True).dictionary_encode()


def _worded_columns(table: pa.Table) -> list[str]:
    return [field.name for field in table.schema if pa.types.is_dictionary(field.type)]


@dataclass(frozen=True)
class PredictionFile:
    """A file in the format that its name stands for. `separator` is None for Parquet."""

    path: Path
    separator: str | None
    compressed: bool

    @classmethod
    def named(cls, path: Path) -> "PredictionFile":
        if path.suffix.lower() in PARQUET_SUFFIXES:
            return cls(path, None, False)
        compressed = path.suffix.lower() == ".gz"
        suffix = (path.with_suffix("") if compressed else path).suffix.lower()
        if suffix not in _SEPARATORS:
            raise InputError(
                f"{path}: Decisions are not written in this format. Give --out a name that ends "
                "in .csv, .tsv, .csv.gz, .tsv.gz or .parquet."
            )
        return cls(path, _SEPARATORS[suffix], compressed)

    def save(self, tables: Iterable[pa.Table]) -> None:
        with replacing(self.path) as draft, draft.open("wb") as file:
            if self.separator is None:
                _write_parquet(tables, file)
                return
            # Without a name and a time, the same decisions give the same bytes.
            packing = gzip.GzipFile("", "wb", 6, file, 0) if self.compressed else nullcontext(file)
            with packing as stream:
                write_text(tables, stream, self.separator)


def write_text(
    tables: Iterable[pa.Table], file: IO[bytes] | gzip.GzipFile, separator: str = ","
) -> None:
    for position, table in enumerate(tables):
        if not position:
            file.write(separator.join(table.column_names).encode() + b"\n")
        columns, quoting = dict(zip(table.column_names, table.columns, strict=True)), "none"
        for name in _worded_columns(table):
            encoded = table[name].combine_chunks()
            labels = [_inert(str(label)) for label in encoded.dictionary.to_pylist()]
            columns[name] = pa.array(labels, pa.string()).take(encoded.indices)
            # Arrow's "needed" quotes all text, so ask for it only when it is.
            if any(re.search('[,;"]', label) for label in labels):
                quoting = "needed"
        options = pyarrow.csv.WriteOptions(
            include_header=False, delimiter=separator, quoting_style=quoting
        )
        pyarrow.csv.write_csv(pa.table(columns), file, options)


def _write_parquet(tables: Iterable[pa.Table], file: IO[bytes]) -> None:
    import pyarrow.parquet

    rest = iter(tables)
    first = next(rest)
    # Without Arrow's own schema, the words are read back as text and not as categories.
    with pyarrow.parquet.ParquetWriter(
        file, first.schema, use_dictionary=_worded_columns(first), store_schema=False
    ) as writer:
        for table in chain([first], rest):
            writer.write_table(table)


def _inert(label: str) -> str:
    """Text that neither a terminal nor a spreadsheet will run."""
    return ("'" if _FORMULA.match(label) else "") + printable(label)
