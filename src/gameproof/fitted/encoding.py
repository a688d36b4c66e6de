"""Which raw column, category or word each weight of a linear model belongs to."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import pandas as pd

from gameproof._util.errors import InputError
from gameproof.data.table import Array
from gameproof.threat.costs.base import Moves
from gameproof.threat.costs.geometry import Ball

M = TypeVar("M", bound=Moves)


@dataclass(frozen=True)
class Encoding:
    """The numeric columns, an indicator for each of `flagged`, one column per category, then words.

    An empty numeric cell takes its column's mean. An empty categorical cell is one more category,
    after the others.
    """

    numeric: pd.Index
    means: Array
    flagged: list[Hashable]
    categories: dict[Hashable, list[Hashable]]
    vocabularies: dict[Hashable, pd.Index]

    @cached_property
    def starts(self) -> dict[Hashable, int]:
        """Where each indicator, and each column's first category, is."""
        sizes = [1] * len(self.flagged) + [len(known) + 1 for known in self.categories.values()]
        starts = len(self.numeric) + np.cumsum([0, *sizes])
        return dict(zip([*self.flagged, *self.categories], starts.tolist(), strict=False))

    @cached_property
    def word_spans(self) -> dict[Hashable, slice]:
        ends = self.first_word + np.cumsum([0, *map(len, self.vocabularies.values())])
        return dict(zip(self.vocabularies, map(slice, ends[:-1], ends[1:]), strict=True))

    @property
    def width(self) -> int:
        return self.first_word + sum(map(len, self.vocabularies.values()))

    @property
    def first_word(self) -> int:
        categories = sum(len(known) + 1 for known in self.categories.values())
        return len(self.numeric) + len(self.flagged) + categories

    def movable(self, geometry: M) -> tuple[M, Array]:
        """A geometric cost with one column per word of its text, and where its columns are."""
        columns = geometry.columns
        is_text = columns.isin(list(self.vocabularies))
        positions: Array = self.numeric.get_indexer(columns)
        if (unknown := (positions < 0) & ~is_text).any():
            name = columns[unknown.argmax()]
            reason = "holds categories" if name in self.categories else "the model does not read"
            raise InputError(f"The cost moves column {name!r}, which {reason}. Take it out.")
        if not is_text.any():
            return geometry, positions
        if not isinstance(geometry, Ball):
            raise InputError(
                f"Text such as {columns[is_text][0]!r} takes word, norm or quadratic costs."
            )
        everything = np.arange(self.width)
        spans = [
            everything[self.word_spans.get(n, slice(p, p + 1))]
            for n, p in zip(columns, positions, strict=True)
        ]
        owners = np.repeat(np.arange(len(columns)), [len(span) for span in spans])
        return replace(
            geometry, columns=columns[owners], scale=geometry.scale[owners]
        ), np.concatenate(spans)

    def sources(self) -> pd.Index:
        """The raw column behind each encoded one."""
        repeated = [name for name, known in self.categories.items() for _ in range(len(known) + 1)]
        words = [name for name, vocabulary in self.vocabularies.items() for _ in vocabulary]
        return pd.Index([*self.numeric, *self.flagged, *repeated, *words])

    def names(self) -> list[str]:
        return [
            *map(str, self.numeric),
            *(f"{name} is empty" for name in self.flagged),
            *(
                label
                for name, known in self.categories.items()
                for label in [*(f"{name} = {category}" for category in known), f"{name} is empty"]
            ),
            *(f"{name} has {word}" for name, words in self.vocabularies.items() for word in words),
        ]
