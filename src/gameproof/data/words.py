"""Free text as the set of its words: runs of two or more letters, digits or underscores."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gameproof._util.threads import map_blocks

if TYPE_CHECKING:
    from scipy import sparse

_WORD = re.compile(r"\w+")
# Lowers ASCII letters and blanks ASCII punctuation. The bytes of other characters stay.
_FOLDED = np.array(
    [ord(c.lower()) if c.isalnum() or c == "_" else 32 for c in map(chr, range(128))]
    + [*range(128, 256)],
    np.uint8,
)
# In a larger vocabulary a word of one row teaches nothing, and may be somebody's name.
_SMALL_VOCABULARY = 1000


@dataclass(frozen=True)
class Bag:
    """Which of `words` each row holds."""

    present: "sparse.csr_array"
    words: pd.Index

    @classmethod
    def of(cls, texts: pd.Series) -> "Bag":
        """An empty cell has no words."""
        from scipy import sparse

        strings = pa.array(texts.astype("string[pyarrow]").fillna(""), pa.large_string())
        strings = strings.combine_chunks() if isinstance(strings, pa.ChunkedArray) else strings
        parts = map_blocks(lambda rows: _tokens(strings[rows]), len(strings), 4096)
        coded = pa.chunked_array(
            [tokens for tokens, _ in parts], pa.large_string()
        ).dictionary_encode()
        coded = coded.combine_chunks()
        starts = np.append(0, np.cumsum(np.concatenate([counts for _, counts in parts])))
        codes = coded.indices.to_numpy(zero_copy_only=False, writable=True)
        shape = (len(strings), len(coded.dictionary))
        present = sparse.csr_array((np.ones(len(codes), bool), codes, starts), shape)
        present.sum_duplicates()
        long_enough = np.flatnonzero(pc.utf8_length(coded.dictionary).to_numpy() > 1)
        words = coded.dictionary.to_numpy(zero_copy_only=False)[long_enough]
        return cls(present[:, long_enough], pd.Index(words, object))

    def take(self, rows: np.ndarray | slice) -> "Bag":
        return Bag(self.present[rows], self.words)

    def frequencies(self, counted: np.ndarray) -> dict[str, int]:
        """In how many of the `counted` rows each word is."""
        rows = np.asarray(counted, np.float32) @ self.present
        return dict(zip(self.words[rows > 0], rows[rows > 0].astype(int).tolist(), strict=True))

    def unit_rows(self, vocabulary: pd.Index) -> "sparse.csr_array":
        """One column per word of the vocabulary, and rows of length 1 unless they hold none."""
        from scipy import sparse

        codes = vocabulary.get_indexer(self.words).astype(np.int32)[self.present.indices]
        known = codes >= 0
        starts = np.append(0, np.cumsum(known, dtype=self.present.indptr.dtype))[
            self.present.indptr
        ]
        counts = np.diff(starts)
        entries = np.repeat(1 / np.sqrt(np.maximum(counts, 1)), counts)
        starts = starts.astype(np.int32 if len(entries) < 2**31 else np.int64)
        return sparse.csr_array((entries, codes[known], starts), (len(counts), len(vocabulary)))


def vocabulary(frequencies: Mapping[str, int]) -> pd.Index:
    """The words to learn, in order."""
    least = 1 if len(frequencies) <= _SMALL_VOCABULARY else 2
    return pd.Index(sorted(word for word, rows in frequencies.items() if rows >= least), object)


def words_of(text: str) -> set[str]:
    """Those that a `Bag` finds in one text."""
    if not text.isascii():
        text = _cleaned(pa.array([text], pa.large_string()))[0].as_py()
    tokens = text.encode().translate(_FOLDED.tobytes()).decode().split(" ")
    return {token for token in tokens if len(token) > 1}


def uses_of_words(text: object) -> Counter[str]:
    """How often one text holds each word, in lower case."""
    return Counter(map(str.lower, _WORD.findall("" if pd.isna(text) else str(text))))


def rewritten(text: object, dropped: Mapping[str, int], added: Sequence[str]) -> str:
    """The text with only so many first uses of each dropped word, and the others at its end."""
    kept, left = "" if pd.isna(text) else str(text), dict(dropped)

    def stays(written: str) -> bool:
        # Arrow lowers letter by letter, and Python by the whole word; a few letters differ.
        if (word := written.lower()) not in left and not written.isascii():
            word = "".join(letter.lower()[0] for letter in written)
        if word in left:
            left[word] -= 1
        return left.get(word, 0) >= 0

    if dropped:
        kept = _WORD.sub(lambda word: word[0] * stays(word[0]), kept)
    return " ".join([kept, *added] if kept else added)


def _cleaned(strings: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(pc.utf8_lower(strings), r"[^\pL\pN_]+", " ")


def _tokens(strings: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """All tokens in a row, and how many each string has. Only text beyond ASCII needs a regex."""
    foreign = pc.invert(pc.string_is_ascii(strings))
    cleaned = _cleaned(strings.filter(foreign))
    strings = pa.concat_arrays([pc.replace_with_mask(strings, foreign, cleaned)])
    _, offsets, characters = strings.buffers()
    folded = pa.py_buffer(_FOLDED.take(np.frombuffer(characters, np.uint8)))
    lists = pc.ascii_split_whitespace(
        pa.Array.from_buffers(strings.type, len(strings), [None, offsets, folded])
    )
    return lists.flatten(), lists.value_lengths().to_numpy()
