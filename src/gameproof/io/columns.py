"""Decide whether a column holds numbers, categories or free text, and refuse if unclear."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gameproof.errors import InputError, listing

# What programs write for an empty cell. Among numbers, more words can mean nothing else.
_EMPTY = ("NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "\\N")
_EMPTY_NUMBER = pa.array(sorted({word.lower() for word in _EMPTY} | {"none", "?", "-", "."}))

_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_DECIMAL_COMMA = r"(?i)^[-+]?\d+(,\d+)?(e[-+]?\d+)?$"
_THOUSANDS = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
# A number as people dress it: 1,234.5 or $12 or (7) or 45% or 12 kg.
_DRESSED = (
    r"^[-+(\x{2212}]?(\p{Sc}\pZ?|[A-Z]{3}\pZ)?-?\pN+([.,'\x{2019}\pZ]\pN{3})*([.,]\pN+)?"
    r"\pZ?([%)]|\p{Sc}|[\pL°/]{1,7})?$"
)
# Up to this many values, such as "36 months" and "60 months", serve well as categories.
_FEW_VALUES = 20
_PROSE_WORDS = 5  # in the average cell; names and most addresses have fewer


def tidy(text: str) -> str:
    """One spelling for text that looks the same."""
    return unicodedata.normalize("NFC", text.strip())


def holds_text(categories: Sequence[Any]) -> bool:
    return any(isinstance(category, str) for category in categories)


def is_prose(column: pd.Series | pa.ChunkedArray) -> bool:
    """Whether cells hold several words and seldom repeat, judged on rows from all over."""
    if isinstance(column, pd.Series) and column.dtype.kind != "O":
        return False
    sample = column.take(np.arange(0, len(column), len(column) // 500 + 1))
    cells = sample.tolist() if isinstance(sample, pd.Series) else sample.to_pylist()
    texts = [cell for cell in cells if isinstance(cell, str) and cell]
    words = sum(len(text.split(maxsplit=50)) for text in texts)
    return len(set(texts)) > max(10, len(texts) / 4) and words >= _PROSE_WORDS * len(texts)


@dataclass(frozen=True)
class TextColumn:
    """Trimmed text cells, null where empty. `note` is told of each choice made for the user."""

    name: str
    cells: pa.ChunkedArray
    separator: str | None  # None for a file that stores types
    note: Callable[[str], None]

    def as_numbers(self) -> pd.Series:
        numbers = self._numbers()
        if numbers is None:
            raise self._not_a_number("Write a plain number there, or leave the cell empty.")
        return numbers

    def as_text(self, known: Sequence[Any] = ()) -> pd.Series:
        plain = pc.and_not(pc.string_is_ascii(self.cells), pc.is_in(self.cells, pa.array(_EMPTY)))
        if not known and pc.all(plain).as_py():  # spares a loop over a million identifiers
            return as_series(self.cells)
        encoded = self.cells.cast(pa.large_string()).combine_chunks().dictionary_encode()
        values = [tidy(value) for value in encoded.dictionary.to_pylist()]
        spelt = self._respelt(values, known) if known else self._without_blanks(values)
        return pd.Series(
            pd.Series(spelt).array.take(encoded.indices.fill_null(-1), allow_fill=True)
        )

    def as_prose(self) -> pd.Series:
        return as_series(self.cells.fill_null(""))

    def as_categories(self, known: Sequence[Any]) -> pd.Series:
        """Categories, spelt as in `known`. If none are known, they may be numbers."""
        if not known:
            numbers = None if self.separator is None or self._are_codes() else self._numbers()
            return self.as_text() if numbers is None else numbers
        return self.as_text(known) if holds_text(known) else self.as_numbers()

    def as_found(self) -> pd.Series:
        """Numbers if all cells are, categories or free text if few are, and otherwise an error."""
        numbers = self._numbers()
        if numbers is not None:
            if self.separator is None and self.cells.null_count < len(self.cells):
                self.note(f"Column {self.name!r} is read as categories: it is stored as text.")
            elif self._are_codes():
                self.note(f"Column {self.name!r} is read as categories: it looks like codes.")
            else:
                return numbers
        elif is_prose(self.cells):
            return as_series(self.cells)
        elif self._is_meant_as_numbers():
            raise self._not_a_number(
                "Write plain numbers such as 1234.5, or leave the cell empty. If the column holds "
                f"categories, add --categorical {self.name!r}."
            )
        return self.as_text()

    def _numbers(self) -> pd.Series | None:
        cells = self.cells
        numbers = _floats(cells)
        if numbers is None:
            if not self._could_be_numbers():
                return None
            cells = _without_empty_words(cells)
            if _all_match(cells, "(?i)^(true|false)$") and cells.null_count < len(cells):
                return as_series(pc.cast(cells, pa.bool_()))
            if _all_match(cells, _DECIMAL_COMMA):
                self._refuse_thousands(cells, ",")
                cells = pc.replace_substring(cells, ",", ".")
            if (numbers := _floats(cells)) is None:
                return None
        if self.separator == ";":  # such files come from places that write 1.234,5
            self._refuse_thousands(self.cells, ".")
        values = numbers.to_numpy()
        whole = np.array_equal(values, np.rint(values)) and np.abs(values).max() < 2**53
        return pd.Series(values.astype(np.int64) if whole else values)

    def _could_be_numbers(self) -> bool:
        """A quick look, to spare a long column of words the full test."""
        start = _without_empty_words(self.cells[:100])
        return _all_match(start, r"(?i)\d|^[-+]?inf|^(true|false)$")

    def _refuse_thousands(self, cells: pa.ChunkedArray, mark: str) -> None:
        marked = cells.filter(pc.match_substring(cells, mark))
        if len(marked) and _all_match(marked, _THOUSANDS):
            raise InputError(
                f"Column {self.name!r} holds {self._place(marked[0])}, where {mark!r} could mark "
                "thousands or decimals. Save the file with commas between the cells, and numbers "
                "such as 1234.5."
            )

    def _are_codes(self) -> bool:
        """Digits of one length that a number would lose: 007 and 120, or a card number."""
        shortest, longest = pc.min_max(pc.binary_length(self.cells)).as_py().values()
        if longest is None or longest < 3:
            return False
        filled = self.cells.drop_null()
        if not pc.all(pc.ascii_is_decimal(filled[:1])).as_py():
            return False
        if shortest != longest:
            filled = _without_empty_words(filled).drop_null()
            shortest, longest = pc.min_max(pc.binary_length(filled)).as_py().values()
        return bool(
            shortest == longest > 2
            and pc.all(pc.ascii_is_decimal(filled)).as_py()
            and (longest > 15 or pc.any(pc.starts_with(filled, "0")).as_py())
        )

    def _is_meant_as_numbers(self) -> bool:
        values, counts = pc.value_counts(self.cells.drop_null()).flatten()
        values = _without_empty_words(values)
        numeric = pc.match_substring_regex(values, f"({_NUMBER})|({_DRESSED})")
        if len(values) <= _FEW_VALUES:
            if self.separator is None:
                return False
            numeric = pc.and_not(numeric, pc.match_substring_regex(values, r"\pL"))
        numbers, filled = (counts.filter(m).to_numpy().sum() for m in (numeric, values.is_valid()))
        return bool(2 * numbers >= filled > 0)

    def _not_a_number(self, remedy: str) -> InputError:
        filled = _without_empty_words(self.cells).drop_null()
        # The culprit is what fits neither way of writing decimals, or else the rarer way.
        odd = min(
            (
                filled.filter(pc.invert(pc.match_substring_regex(filled, pattern)))
                for pattern in (_NUMBER, _DECIMAL_COMMA)
            ),
            key=len,
        )
        more = f", and {len(odd) - 1:,} more such cells" if len(odd) > 1 else ""
        return InputError(
            f"Column {self.name!r} should hold numbers, but has {self._place(odd[0])}{more}. "
            + remedy
        )

    def _place(self, cell: pa.Scalar) -> str:
        return f"{cell.as_py()[:40]!r} in row {pc.index(self.cells, cell).as_py() + 1:,}"

    def _without_blanks(self, values: list[str]) -> list[str | None]:
        blanks = set() if self.separator is None else set(_EMPTY).intersection(values)
        if "NA" in blanks and any(v.isupper() for v in values if v not in _EMPTY):
            blanks.remove("NA")  # Namibia or North America
        if blanks:
            self.note(f"Column {self.name!r}: {listing(sorted(blanks))} is read as an empty cell.")
        return [None if value in blanks else value for value in values]

    def _respelt(self, values: list[str], known: Sequence[Any]) -> list[Any]:
        exact = {tidy(str(category)): category for category in known}
        folded = {text.casefold(): category for text, category in exact.items()}
        loose = folded if len(folded) == len(exact) else {}
        spelt = dict.fromkeys(_EMPTY if self.separator else ()) | exact
        return [spelt[v] if v in spelt else loose.get(v.casefold(), v) for v in values]


def as_series(column: pa.ChunkedArray) -> pd.Series:
    """A column whose type is settled. Booleans with gaps would otherwise become objects."""
    nullable = {pa.bool_(): pd.BooleanDtype()} if column.null_count else {}
    return column.to_pandas(types_mapper=nullable.get)


def _floats(cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
    try:
        cells[:100].cast(pa.float64())  # Arrow is slow to give up on a long column
        return cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def _without_empty_words(cells: Any) -> Any:
    return pc.if_else(pc.is_in(pc.ascii_lower(cells), _EMPTY_NUMBER), None, cells)


def _all_match(cells: pa.ChunkedArray, pattern: str) -> bool:
    return all(
        pc.all(pc.match_substring_regex(part, pattern), min_count=0).as_py()
        for part in (cells[:100], cells)
    )
