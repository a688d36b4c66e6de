"""Columns that say which row it is, or when. They are no signal, and can give the label away."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd

from gameproof.crowd import Crowd
from gameproof.table import Array, Table

_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|no|nr|number)$|^(index|key|unnamed: 0)$)|[a-z](Id|ID)$"
)
_TIME_NAME = re.compile(r"(?i)time|date|epoch|created|(^|[\W_])(at|ts)$")
_CLOCK = r"([T ,]+\d\d?:\d\d.*)?"
_DAY = r"([0-2]?\d|3[01])"
_DATE = (
    rf"(\d{{4}}[-/]{_DAY}[-/]{_DAY}|{_DAY}[-/.]{_DAY}[-/.]\d{{4}}"
    rf"|{_DAY}[- ][A-Za-z]{{3,9}}[- ]\d{{2,4}}|[A-Za-z]{{3,9}}\.? {_DAY}, \d{{4}}){_CLOCK}"
)
_DATE_OR_VERSION = rf"(\d{{4}}\.\d\d\.\d\d|{_DAY}/{_DAY}/\d\d|[0-3]\d[-.][0-3]\d[-.]\d\d){_CLOCK}"
_FEWEST_VALUES = 20
_SAMPLE = 50_000


def no_signals(crowd: Crowd) -> dict[Hashable, str]:
    """Those that a learner leaves out: not named by the threat, and not its only columns."""
    table, threat = crowd.at_hand[0], crowd.threat
    if table.whole and table.whole.no_signals is not None:
        return table.whole.no_signals
    if not (table.has_names and threat.goes_by_name()):
        return {}
    features = threat.features(table)
    names = _suspects(table, features.difference(threat.named_columns(), sort=False))
    found = left_out(crowd.sample(_SAMPLE, names)[0], names, crowd.size) if len(names) else {}
    return found if len(found) < len(features) else {}


def left_out(sample: Table, names: pd.Index, rows: int) -> dict[Hashable, str]:
    """The identifiers and dates among `names`, each with its kind, in a sample of the `rows`."""
    kinds = {name: _kind(name, sample.column(name), rows) for name in names}
    return {name: kind for name, kind in kinds.items() if kind}


def _suspects(table: Table, names: pd.Index) -> pd.Index:
    """A look at the first rows clears most columns."""
    head, numeric = table.take(slice(_FEWEST_VALUES)), table.numeric(names)
    cells = np.sort(head.dense(numeric), axis=0)
    fractions = (cells % 1 > 0).any(axis=0, where=np.isfinite(cells)) if len(numeric) else False
    repeats = (cells[1:] == cells[:-1]).sum(axis=0) > _FEWEST_VALUES // 2
    cleared = numeric[fractions | (repeats & ~(cells > 1e7).any(axis=0))].tolist()
    for name in names.difference(numeric):
        words = head.column(name).dropna().astype(str)
        if words.duplicated().sum() > _FEWEST_VALUES // 2 and not words.str.contains(r"\d").any():
            cleared.append(name)
    return names.difference(cleared, sort=False)


def _kind(name: Hashable, column: pd.Series, rows: int) -> str | None:
    filled = column.dropna()
    if isinstance(filled.dtype, pd.CategoricalDtype):
        filled = filled.astype(object)
    if filled.dtype.kind in "biuf":
        return _kind_of_numbers(str(name), filled.to_numpy(np.float64), rows)
    held = pd.api.types.infer_dtype(filled)
    if held in ("datetime64", "datetime", "date", "period"):
        return "a date"
    if held != "string" or filled.empty:
        return None
    some, distinct = filled[:: len(filled) // 50 + 1], filled.nunique()
    forms = _DATE if distinct < _FEWEST_VALUES else f"{_DATE}|{_DATE_OR_VERSION}"
    if some.str.fullmatch(f"({forms})").mean() >= 0.9:
        return "a date"
    if some.str.fullmatch(r"[-+]?\d*\.\d+").mean() >= 0.5:  # amounts with a bad cell among them
        return None
    # A sample of a tenth of the rows shows a hundredth of the pairs that share a value.
    repeats = (len(filled) - distinct) * rows / len(column)
    return "an identifier" if distinct >= _FEWEST_VALUES and repeats < len(filled) / 20 else None


def _kind_of_numbers(name: str, values: Array, rows: int) -> str | None:
    if len(values) < _FEWEST_VALUES or not (np.isfinite(values) & (values == values.round())).all():
        return None
    low, high, distinct = values.min(), values.max(), len(pd.unique(values))
    if 1900e4 < low < high < 2100e4 and (values % 100 <= 31).all() and (values % 1e4 < 1300).all():
        return "a date"
    if _TIME_NAME.search(name) and any(9e8 * unit < low < high < 3e9 * unit for unit in (1, 1e3)):
        return "a date"
    if _IDENTIFIER_NAME.search(name) and distinct > len(values) / 2:
        return "an identifier"
    # A counter fills its range without the repeats that measurements would have by chance.
    by_chance, repeats = len(values) ** 2 / 2 / (high - low + 1), len(values) - distinct
    is_counter = high - low < 4 * rows and by_chance >= 9.9 and repeats <= by_chance / 20
    return "an identifier" if is_counter and repeats < len(values) / 20 else None
