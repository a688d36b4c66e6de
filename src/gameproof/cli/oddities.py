"""Count what a model has never seen, in rows that may come in chunks."""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import pandas as pd

from gameproof._util.errors import listing
from gameproof.cli.messages import say
from gameproof.data.readers.data_file import TypedFrame
from gameproof.data.readers.kinds import MANY_VALUES

Categories = Mapping[Hashable, list[object]] | Mapping[str, list[object]]
_FEW_ROWS = 20  # of fewer, all may lack a value by chance


@dataclass
class Oddities:
    """`new` holds each column's first unknown categories, and `new_rows` the rows with any."""

    rows: int = 0
    new: dict[Hashable, list[object]] = field(default_factory=dict)
    new_rows: Counter[Hashable] = field(default_factory=Counter)
    blank_rows: int = 0
    first_blank: int = 0
    all_empty: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, rows: pd.DataFrame, categories: Categories, blanks: bool = False) -> "Oddities":
        found = cls(len(rows))
        for name, known in categories.items():
            if name not in rows:  # a group of dummies
                continue
            codes, seen = pd.factorize(rows[name])
            is_new = ~seen.isin(known)
            if is_new.any():
                found.new[name] = seen[is_new][:MANY_VALUES].tolist()
                found.new_rows[name] = int(is_new[codes[codes >= 0]].sum())
        empty = rows.isna().to_numpy(bool)
        found.all_empty = rows.columns[empty.all(axis=0)].tolist()
        if blanks and (blank := empty.all(axis=1)).any():
            found.blank_rows, found.first_blank = int(blank.sum()), int(blank.argmax())
        return found

    def add(self, later: "Oddities") -> None:
        for name, new in later.new.items():
            both = dict.fromkeys([*self.new.get(name, []), *new])
            self.new[name] = list(islice(both, MANY_VALUES))
        still = set(self.all_empty if self.rows else later.all_empty)
        self.all_empty = [name for name in later.all_empty if name in still]
        if not self.blank_rows:
            self.first_blank = self.rows + later.first_blank
        self.new_rows += later.new_rows
        self.blank_rows += later.blank_rows
        self.rows += later.rows

    def mention(self, path: Path) -> None:
        if self.all_empty and self.rows >= _FEW_ROWS:
            say(f"{path}: Every row is empty in {listing(self.all_empty)}.")
        if self.blank_rows:
            say(
                f"{path}: Rows with no value that the model reads still get a decision "
                f"({self.blank_rows:,}, first row {self.first_blank + 1:,})."
            )
        for name, new in sorted(self.new.items(), key=lambda item: str(item[0])):
            shown = listing(value[:40] if isinstance(value, str) else value for value in new[:3])
            say(
                f"{path}: Column {name!r} has categories that the model does not know: {shown}"
                f"{' and others' * (len(new) > 3)} ({self.new_rows[name]:,} of {self.rows:,} rows)."
            )


def oddities_in(rows: TypedFrame, categories: Categories) -> Oddities:
    total = Oddities()
    if categories:
        for part in rows.map_partitions(
            lambda frame: Oddities.of(frame.filter(items=categories), categories)
        ):
            total.add(part)
    return total
