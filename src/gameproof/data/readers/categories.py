"""Read text cells as categories, and give each category one spelling."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gameproof.data.readers.source import tidy

# What pandas 3 calls str.
TEXT = pd.StringDtype("pyarrow", np.nan)
_WHOLE_WITH_POINT = re.compile(r"^(-?\d+)[.,]0+$")


def folded(text: str) -> str:
    """What Rent, RENT and rent have in common, and 1.0 and 1."""
    return _WHOLE_WITH_POINT.sub(r"\1", unicodedata.normalize("NFKC", text.strip()).casefold())


def holds_text(categories: Sequence[object]) -> bool:
    return any(isinstance(category, str) for category in categories)


def padded(categories: Sequence[object]) -> list[str]:
    """Those that are empty text, or have spaces around them."""
    return [c for c in categories if isinstance(c, str) and (not c or c != c.strip())]


def as_text(cells: pa.ChunkedArray) -> pd.Series:
    return pd.Series(TEXT.__from_arrow__(cells), copy=False)


@dataclass(frozen=True)
class Categories:
    """Spells cells as in `known`. The words in `blanks` are empty cells, unless they are known."""

    known: Sequence[object]
    blanks: Sequence[str] = ()

    def __call__(self, cells: pa.ChunkedArray) -> pd.Series:
        if not self.known and self._are_plain(cells):  # spares a loop over a million identifiers
            return as_text(cells)
        encoded = cells.cast(pa.large_string()).combine_chunks().dictionary_encode()
        spelt = [self.spelt(value) for value in encoded.dictionary.to_pylist()]
        if not all(isinstance(category, str) for category in self.known):
            return pd.Series(
                np.array([*spelt, None], object)[encoded.indices.fill_null(-1)], dtype=object
            )
        return as_text(pa.array(spelt, pa.large_string()).take(encoded.indices))

    def spelt(self, text: str) -> object:
        if text in self._exact or (text := tidy(text)) in self._exact:
            return self._exact[text]
        return self._loose.get(folded(text), text)

    def _are_plain(self, cells: pa.ChunkedArray) -> bool:
        blank = pc.is_in(cells, pa.array(self.blanks, pa.string()))
        return bool(pc.all(pc.and_not(pc.string_is_ascii(cells), blank)).as_py())

    @cached_property
    def _exact(self) -> dict[str, object]:
        tidied = {tidy(str(known)): known for known in self.known}
        return (
            dict.fromkeys(self.blanks) | tidied | {k: k for k in self.known if isinstance(k, str)}
        )

    @cached_property
    def _loose(self) -> dict[str, object]:
        """Where known categories differ only in letter case, it counts."""
        keys = [folded(str(category)) for category in self.known]
        counts = Counter(keys)
        return {key: known for key, known in zip(keys, self.known, strict=True) if counts[key] == 1}
