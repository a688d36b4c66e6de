"""Decide whether a column of text cells holds numbers, categories or free text."""

import re
from collections import Counter
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gameproof._util.errors import listing
from gameproof.data.readers.categories import folded
from gameproof.data.readers.numerals import (
    EMPTY_WORDS,
    are_numbers,
    floats,
    is_all_flags,
    without_empty_words,
)
from gameproof.data.readers.source import UNTYPED, Note, tidy

# What a column holds. A list stands for these categories, and an empty one for any, which may be
# numbers. "text" is categories as they are written, and "prose" is free text.
Kind: TypeAlias = Literal["numbers", "text", "prose", "dates", "anything", "unused"] | list[object]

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


def value_counts(cells: pa.ChunkedArray) -> pa.Table:
    """The distinct cells in the order met, as `values`, and their `counts`."""
    return _shortened(pa.Table.from_struct_array(pc.value_counts(cells.drop_null())))


def merged_counts(earlier: pa.Table, later: pa.Table) -> pa.Table:
    """The value counts of two chunks of a column."""
    both = pa.concat_tables([earlier, later])
    values = both["values"].combine_chunks().dictionary_encode()
    counts = np.bincount(values.indices, both["counts"]).astype(np.int64)
    return _shortened(pa.table({"values": values.dictionary, "counts": counts}))


def _shortened(counted: pa.Table) -> pa.Table:
    """Of very many values, keep the first, and the first that are not just digits."""
    odd = ~pc.ascii_is_decimal(counted["values"]).to_numpy()
    kept = odd & (np.cumsum(odd) <= MANY_VALUES)
    kept[: MANY_VALUES + 1] = True
    return counted.filter(kept)


def starts_as_numbers(head: pa.ChunkedArray) -> bool:
    """Whether the first cells leave no doubt, which spares counting a million amounts."""
    filled = head.drop_null() if head.null_count else head
    if floats(filled) is None:  # tried first, because a regex for each of many columns is slow
        filled = without_empty_words(filled).drop_null()
        # Beside true and false, a third word would make categories.
        if not pc.all(are_numbers(filled)).as_py() or is_all_flags(filled):
            return False
    might_be_codes = _are_digits(filled) and (head.type != UNTYPED or _are_equally_long(filled))
    return 2 * len(filled) > len(head) and not might_be_codes


def settled(name: str, kind: Kind, counted: pa.Table, note: Note) -> Kind:
    """The kind of a column with these value counts, expected to be "anything", "text" or `[]`."""
    written, counts = counted["values"], counted["counts"].to_numpy()
    is_typed, filled = written.type != UNTYPED, without_empty_words(written).drop_null()
    if kind == "text":
        return _categories(name, counted, note, merge=False)
    if pc.all(are_numbers(filled)).as_py() or not len(written if is_typed else filled):
        if _are_codes(filled):
            reason = "it looks like codes"
        elif is_typed and _are_digits(written):
            reason = "it is stored as text"
        else:
            return "numbers"
        if kind == "anything":
            note(f"Column {name!r} is read as categories: {reason}.")
    elif kind == "anything" and _is_prose(written, counts):
        return "prose"
    elif kind == "anything" and _is_meant_as_numbers(without_empty_words(written), counts):
        return "numbers"  # reading it names the cell that is none
    return _categories(name, counted, note, merge=True)


def _categories(name: str, counted: pa.Table, note: Note, merge: bool) -> Kind:
    counts: Counter[str] = Counter()
    for value, count in zip(*counted.to_pydict().values(), strict=True):
        counts[tidy(value)] += count
    is_open = len(counted) > MANY_VALUES
    blanks = set(EMPTY_WORDS if counted["values"].type == UNTYPED else ()).intersection(counts)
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


def _is_prose(values: pa.ChunkedArray, counts: np.ndarray) -> bool:
    """Whether cells hold several words and seldom repeat."""
    if len(values) <= max(10, min(counts.sum(), _PROSE_SAMPLE) / 4):
        return False
    step = len(values) // _PROSE_SAMPLE + 1
    texts = values[::step].to_pylist()
    words = [1 if _MOMENT.fullmatch(text) else len(text.split(maxsplit=50)) for text in texts]
    return bool(np.average(words, weights=counts[::step]) >= _PROSE_WORDS)


def _is_meant_as_numbers(values: pa.ChunkedArray, counts: np.ndarray) -> bool:
    dressed, dated = (pc.match_substring_regex(values, form) for form in (_DRESSED, _MONTH))
    numeric = pc.or_(are_numbers(values), pc.and_not(dressed, dated))
    if len(values) <= _FEW_VALUES:
        numeric = pc.and_not(numeric, pc.match_substring_regex(values, r"(?i)[^\PLe]|e$"))
    numbers, filled = (
        counts[mask.fill_null(False).to_numpy()].sum() for mask in (numeric, values.is_valid())
    )
    return bool(2 * numbers >= filled)


def _are_codes(filled: pa.ChunkedArray) -> bool:
    """Digits of one length that a number would lose: 007 and 120, or a card number."""
    return (
        _are_digits(filled)
        and _are_equally_long(filled)
        and (len(filled[0].as_py()) > 15 or pc.any(pc.starts_with(filled, "0")).as_py())
    )


def _are_equally_long(filled: pa.ChunkedArray) -> bool:
    shortest, longest = pc.min_max(pc.binary_length(filled)).as_py().values()
    return bool(shortest == longest > 2)


def _are_digits(filled: pa.ChunkedArray) -> bool:
    return bool(pc.all(pc.ascii_is_decimal(filled)).as_py())
