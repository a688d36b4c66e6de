"""Decide whether a column of text cells holds numbers, categories or free text."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gameproof.data.readers.categories import folded
from gameproof.data.readers.cells import Note, tidy
from gameproof.data.readers.numerals import (
    EMPTY_WORDS,
    are_numbers,
    floats,
    is_all_flags,
    without_empty_words,
)
from gameproof.errors import listing
from gameproof.table import Array

# What a column holds. A list stands for these categories, and an empty one for any, which may be
# numbers. "text" is categories as they are written, and "prose" is free text.
Kind: TypeAlias = Literal["numbers", "text", "prose", "dates", "anything", "unused"] | list[Any]

MANY_VALUES = 10_000  # more are identifiers or codes, whose letter case may matter
# Up to this many values, such as "36 months" and "60 months", serve well as categories.
_FEW_VALUES = 20
_PROSE_WORDS = 5  # in the average cell; names and most addresses have fewer
_PROSE_SAMPLE = 500
# A number as people dress it: $12 or (7) or 45% or 12 kg.
_DRESSED = (
    r"^[-+(\x{2212}]?(\p{Sc}\pZ?|[A-Z]{3}\pZ)?-?\pN+([.,'\x{2019}\pZ]\pN{3})*([.,]\pN+)?"
    r"\pZ?([%)]|\p{Sc}|[\pL°/]{1,7})?$"
)
_MONTH = r"(?i)jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"  # 31 Jan is no 31 with a unit
_MOMENT = re.compile(r"(?=.*\d{4}).{0,30}\d:\d\d.{0,20}")  # Mon Jan 5 10:00:00 2026


@dataclass(frozen=True)
class Census:
    """A column's distinct cells in the order met, and their counts. Those of its parts add up.

    Of very many, it keeps the first, and the first that are not just digits.
    """

    values: pa.Array
    counts: Array

    @classmethod
    def of(cls, cells: pa.ChunkedArray) -> "Census":
        values, counts = pc.value_counts(cells.drop_null()).flatten()
        return cls._shortened(values.cast(pa.large_string()), counts.to_numpy())

    def __add__(self, later: "Census") -> "Census":
        both = pa.concat_arrays([self.values, later.values]).dictionary_encode()
        counts = np.bincount(both.indices.to_numpy(), np.append(self.counts, later.counts))
        return self._shortened(both.dictionary, counts)

    @classmethod
    def _shortened(cls, values: pa.Array, counts: Array) -> "Census":
        odd = ~pc.ascii_is_decimal(values).to_numpy(zero_copy_only=False)
        kept = odd & (np.cumsum(odd) <= MANY_VALUES)
        kept[: MANY_VALUES + 1] = True
        return cls(values.filter(kept), counts[kept])


def starts_as_numbers(head: pa.ChunkedArray, stores_types: bool) -> bool:
    """Whether the first cells leave no doubt, which spares a census of a million amounts."""
    filled = head.drop_null() if head.null_count else head
    if floats(filled) is None:  # tried first, because a regex for each of many columns is slow
        filled = without_empty_words(filled).drop_null()
        # Beside true and false, a third word would make categories.
        if not pc.all(are_numbers(filled)).as_py() or is_all_flags(filled):
            return False
    might_be_codes = _are_digits(filled) and (stores_types or _are_equally_long(filled))
    return 2 * len(filled) > len(head) and not might_be_codes


def settled(name: str, kind: Kind, census: Census, stores_types: bool, note: Note) -> Kind:
    """The kind of a column that is expected to hold "anything", "text" or any categories."""
    values = without_empty_words(census.values)
    filled = values.drop_null()
    if kind == "text":
        return _categories(name, census, stores_types, note, merge=False)
    if pc.all(are_numbers(filled)).as_py() or not len(census.values if stores_types else filled):
        if _are_codes(filled):
            reason = "it looks like codes"
        elif stores_types and _are_digits(census.values):
            reason = "it is stored as text"
        else:
            return "numbers"
        if kind == "anything":
            note(f"Column {name!r} is read as categories: {reason}.")
    elif kind == "anything" and _is_prose(census):
        return "prose"
    elif kind == "anything" and _is_meant_as_numbers(values, census.counts):
        return "numbers"  # reading it names the cell that is none
    return _categories(name, census, stores_types, note, merge=True)


def _categories(name: str, census: Census, stores_types: bool, note: Note, merge: bool) -> Kind:
    counts: Counter[str] = Counter()
    for value, count in zip(census.values.to_pylist(), census.counts.tolist(), strict=True):
        counts[tidy(value)] += count
    is_open = len(census.values) > MANY_VALUES
    blanks = set() if stores_types else set(EMPTY_WORDS).intersection(counts)
    if not is_open and any(v.isupper() for v in counts if v not in EMPTY_WORDS):
        blanks.discard("NA")  # Namibia or North America
    if blanks:
        note(f"Column {name!r}: {listing(sorted(blanks))} is read as an empty cell.")
    if is_open:
        return "text"
    spellings: dict[str, list[str]] = {}
    for value, _ in counts.most_common():
        if value not in blanks:
            spellings.setdefault(folded(value) if merge else value, []).append(value)
    if merged := [same for same in spellings.values() if len(same) > 1]:
        more = f", and likewise for {len(merged) - 1:,} more" if len(merged) > 1 else ""
        usual, *others = (value[:40] for value in merged[0])
        note(f"Column {name!r}: {listing(others, 3)} is read as {usual!r}{more}.")
    return [same[0] for same in spellings.values()] or "text"


def _is_prose(census: Census) -> bool:
    """Whether cells hold several words and seldom repeat."""
    if len(census.values) <= max(10, min(census.counts.sum(), _PROSE_SAMPLE) / 4):
        return False
    step = len(census.values) // _PROSE_SAMPLE + 1
    texts = census.values[::step].to_pylist()
    words = [1 if _MOMENT.fullmatch(text) else len(text.split(maxsplit=50)) for text in texts]
    return bool(np.average(words, weights=census.counts[::step]) >= _PROSE_WORDS)


def _is_meant_as_numbers(values: pa.Array, counts: Array) -> bool:
    dressed, dated = (pc.match_substring_regex(values, form) for form in (_DRESSED, _MONTH))
    numeric = pc.or_(are_numbers(values), pc.and_not(dressed, dated))
    if len(values) <= _FEW_VALUES:
        numeric = pc.and_not(numeric, pc.match_substring_regex(values, r"(?i)[^\PLe]|e$"))
    numbers, filled = (
        counts[mask.fill_null(False).to_numpy(zero_copy_only=False)].sum()
        for mask in (numeric, values.is_valid())
    )
    return bool(2 * numbers >= filled)


def _are_codes(filled: pa.Array) -> bool:
    """Digits of one length that a number would lose: 007 and 120, or a card number."""
    return (
        _are_digits(filled)
        and _are_equally_long(filled)
        and (len(filled[0].as_py()) > 15 or pc.any(pc.starts_with(filled, "0")).as_py())
    )


def _are_equally_long(filled: Any) -> bool:
    shortest, longest = pc.min_max(pc.binary_length(filled)).as_py().values()
    return bool(shortest == longest > 2)


def _are_digits(filled: pa.Array) -> bool:
    return bool(pc.all(pc.ascii_is_decimal(filled)).as_py())
