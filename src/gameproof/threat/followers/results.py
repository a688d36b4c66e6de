"""What a survey of followers has found. A fitted model keeps it."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple


@dataclass(frozen=True)
class Relation:
    """Columns that the rows tie together.

    `formulas` has a formula for each column that could be the computed one, the likeliest first.
    The `leading` ones are about equally likely. For the `doubtful` ones the evidence is weak.
    `blur` says by how much the rows leave a cut on each input open. A group of dummies, of which a
    row has at most one, has no formulas.
    """

    columns: frozenset[Hashable]
    formulas: dict[Hashable, str] = field(default_factory=dict)
    doubtful: tuple[Hashable, ...] = ()
    blur: dict[Hashable, float] = field(default_factory=dict)
    leading: int = 1

    @property
    def is_dummies(self) -> bool:
        return not self.formulas


class Survey(NamedTuple):
    """The `relations` that were found on so many `rows`."""

    relations: list[Relation]
    rows: int


NO_SURVEY = Survey([], 0)
