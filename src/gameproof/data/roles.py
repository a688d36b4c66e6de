"""Columns that say which row it is, or when. They are no signal, and can give the label away."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd

from gameproof.data.dataset import Dataset
from gameproof.data.table import Array, Table

_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|no|nr|number|key|pk|ref|reference|serial|idx)$"
    r"|^(index|row|unnamed: \d+)$)|[a-z](Id|ID|No|Number|Key)$"
)
_TIME_NAME = re.compile(r"(?i)time|date|epoch|created|(^|[\W_])(at|ts)$")
_DAY_NAME = re.compile(r"(?i:(^|[\W_])date|(^|[\W_])(at|on)$)|[a-z]Date")
_AMOUNT_NAME = re.compile(
    r"(?i)amount|price|value|total|revenue|income|balance|cents|bytes|size|volume|(^|[\W_])count"
)
_CLOCK = r"([T ,]+\d\d?:\d\d.*)?"
_DAY = r"([0-2]?\d|3[01])"
_WEEKDAY = r"([A-Za-z]{3,9},? )?"
_DATE = (
    rf"(\d{{4}}[-/]{_DAY}[-/]{_DAY}|{_DAY}[-/.]{_DAY}[-/.]\d{{4}}"
    rf"|{_WEEKDAY}{_DAY}[- ][A-Za-z]{{3,9}}[- ]\d{{2,4}}"
    rf"|{_WEEKDAY}[A-Za-z]{{3,9}}\.? {_DAY}, \d{{4}}){_CLOCK}"
    r"|(19|20)\d\d[-/](0[1-9]|1[0-2])|(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d"
)
_DATE_OR_VERSION = rf"(\d{{4}}\.\d\d\.\d\d|{_DAY}/{_DAY}/\d\d|[0-3]\d[-.][0-3]\d[-.]\d\d){_CLOCK}"
_NO_DATE = (-1, 0, 9999_12_31)  # what databases write for "never"
_SPREADSHEET_DAYS = (32_874, 54_789)  # 1990 to 2050, counted from the end of 1899
_FEWEST_VALUES = 20
_SAMPLE = 50_000


def identifiers_and_dates(data: Dataset, names: pd.Index) -> dict[Hashable, str]:
    """Those among the columns `names`, each with its kind."""
    names = _suspects(data.preview.table, names)
    return left_out(data.sample(_SAMPLE, names).table, names, data.size) if len(names) else {}


def left_out(sample: Table, names: pd.Index, rows: int) -> dict[Hashable, str]:
    """The identifiers and dates among `names`, each with its kind, in a sample of the `rows`."""
    kinds = {name: _kind(name, sample.column(name), rows) for name in names}
    return {name: kind for name, kind in kinds.items() if kind}


def _suspects(table: Table, names: pd.Index) -> pd.Index:
    """A look at a few rows, from all over the table, clears most columns."""
    step = max(1, len(table) // _FEWEST_VALUES)
    head, numeric = table.take(slice(0, _FEWEST_VALUES * step, step)), table.numeric(names)
    cells = np.sort(head.dense(numeric), axis=0)
    fractions = (cells % 1 > 0).any(axis=0, where=np.isfinite(cells)) if len(numeric) else False
    repeats = (cells[1:] == cells[:-1]).sum(axis=0) > _FEWEST_VALUES // 2
    may_be_dates = (cells > _SPREADSHEET_DAYS[0]).any(axis=0)
    cleared = numeric[(fractions | repeats) & ~may_be_dates].tolist()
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
        return _kind_of_numbers(str(name), filled, rows)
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


def _kind_of_numbers(name: str, filled: pd.Series, rows: int) -> str | None:
    values = filled.to_numpy(np.float64)
    if len(values) < _FEWEST_VALUES or not np.isfinite(values).all():
        return None
    if _are_dates(name, values[~np.isin(values, _NO_DATE)]):
        return "a date"
    if (values % 1).any():
        return None
    low, high, distinct = values.min(), values.max(), filled.nunique()  # floats merge long keys
    if _IDENTIFIER_NAME.search(name) and distinct > len(values) / 2:
        return "an identifier"
    # A counter fills its range without the repeats that measurements would have by chance.
    by_chance, repeats = len(values) ** 2 / 2 / (high - low + 1), len(values) - distinct
    is_counter = high - low < 4 * rows and by_chance >= 9.9 and repeats <= by_chance / 20
    return "an identifier" if is_counter and repeats < len(values) / 20 else None


def _are_dates(name: str, values: Array) -> bool:
    """Whether the numbers in a column of this name are dates, in any common spelling."""
    if len(values) < _FEWEST_VALUES or (low := values.min()) == (high := values.max()):
        return False
    if _DAY_NAME.search(name) and _SPREADSHEET_DAYS[0] < low < high < _SPREADSHEET_DAYS[1]:
        return True
    # 202612, 20261231, and the latter with minutes or seconds after it.
    spellings = values * 100 + 1, values, values // 1e4, values // 1e6
    if not (values % 1).any() and any(map(_spell_days, spellings)):
        return True
    for per_second in 1, 1e3, 1e6, 1e9:  # Unix times, from 1998 on
        if 9e8 * per_second < low and high < 3e9 * per_second and _TIME_NAME.search(name):
            return True
        if 9e8 * per_second < low and high < 2.2e9 * per_second and not _AMOUNT_NAME.search(name):
            # Amounts seldom stay within so narrow a range, and those that do are round.
            seconds = values / per_second
            return bool(np.mean((seconds % 1000 == 0) & (seconds % 3600 != 0)) < 0.5)
    return False


def _spell_days(values: Array) -> bool:
    """Whether all read as a year, a month and a day, like 20261231."""
    years, months, days = values // 1e4, values // 100 % 100, values % 100
    ranges = (years, 1900, 2099), (months, 1, 12), (days, 1, 31)
    return all(first <= part.min() and part.max() <= last for part, first, last in ranges)
