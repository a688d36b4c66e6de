"""Columns that say which row it is, or when, and so are no signal for a model."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd

from gameproof.table import Table

_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^(id[\W_].*|index|key|unnamed: 0)$)|[a-z](Id|ID)$"
)
_DATE = (
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d"
    r"|\d\d?[- ][A-Za-z]{3,9}[- ]\d{2,4}|[A-Za-z]{3,9}\.? \d\d?, \d{4})([T ,]+\d\d?:\d\d.*)?"
)
_FEWEST_VALUES = 20


def left_out(sample: Table, names: pd.Index, rows: int | None = None) -> dict[Hashable, str]:
    """The identifiers and dates among `names`, each with its kind.

    `sample` holds some of a table's `rows` in their order, or by default all of them.
    """
    kinds = {name: _kind(name, sample.column(name), rows or len(sample)) for name in names}
    return {name: kind for name, kind in kinds.items() if kind}


def suspects(table: Table, names: pd.Index) -> pd.Index:
    """Those of `names` that `left_out` could report, judged without a pass over the rows."""
    if not table.has_names:
        return names[:0]
    numeric = table.numeric(names)
    start = table.take(slice(_FEWEST_VALUES)).dense(numeric)
    steps = np.diff(start, axis=0)
    named = np.array([bool(_IDENTIFIER_NAME.search(name)) for name in numeric], bool)
    cleared = ~(named | (steps > 0).all(axis=0) | (steps < 0).all(axis=0))
    return names.difference(numeric[cleared], sort=False)


def _kind(name: Hashable, column: pd.Series, rows: int) -> str | None:
    filled = column.dropna()
    if isinstance(filled.dtype, pd.CategoricalDtype):
        filled = filled.astype(object)
    if filled.dtype.kind in "biuf":
        return "an identifier" if _numbers_rows(str(name), filled, rows) else None
    held = pd.api.types.infer_dtype(filled)
    if held in ("datetime64", "datetime", "date", "period"):
        return "a date"
    if held != "string" or filled.empty:
        return None
    if filled[:: len(filled) // 50 + 1].str.fullmatch(_DATE).mean() >= 0.9:
        return "a date"
    # A sample of a tenth of the rows shows a hundredth of the pairs that share a value.
    repeats = (len(filled) - filled.nunique()) * rows / len(column)
    return "an identifier" if len(filled) >= _FEWEST_VALUES and repeats < len(filled) / 20 else None


def _numbers_rows(name: str, filled: pd.Series, rows: int) -> bool:
    values = filled.to_numpy(np.float64)
    if len(values) < _FEWEST_VALUES or not (np.isfinite(values) & (values == values.round())).all():
        return False
    if _IDENTIFIER_NAME.search(name):
        return bool(filled.nunique() > min(len(values) / 2, 100))
    steps = np.diff(values) * np.sign(values[-1] - values[0])
    return bool(steps.min() > 0 and np.ptp(values) < 4 * rows)  # a counter, with some rows gone
