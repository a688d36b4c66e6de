"""Formulas that hold of a row or do not, such as rules and constraints."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from itertools import filterfalse, permutations
from typing import Annotated

import numpy as np
from pydantic import Field, StrictStr

from gameproof._util.errors import InputError, quoted
from gameproof.data.dummies import Dummies
from gameproof.data.table import Array, Table
from gameproof.threat.formulas.formula import Formula, codes
from gameproof.threat.formulas.intervals import Interval, is_true

LONGEST_FORMULA, _MOST_CONDITIONS = 1000, 1000
Formulas = Annotated[
    list[Annotated[StrictStr, Field(max_length=LONGEST_FORMULA)]],
    Field(max_length=_MOST_CONDITIONS),
]
WANTED_FORMULAS = (
    f'a list of up to {_MOST_CONDITIONS:,} formulas, such as ["Age < 18"], of at most '
    f"{LONGEST_FORMULA:,} letters"
)


@dataclass(frozen=True)
class Conditions:
    formulas: tuple[Formula, ...] = ()

    @classmethod
    def parse(cls, texts: Iterable[str], table: Table, kind: str, dummies: Dummies) -> "Conditions":
        """Checked against the table's columns. `kind`, such as "the rule", is for messages."""
        formulas = []
        for text in texts:
            try:
                formulas.append(formula := Formula.parse(text, table.names, dummies))
                _require_fit(formula, table)
            except InputError as error:
                raise InputError(f"In {kind} {quoted(text)}: {error}") from None
        return cls(tuple(formulas))

    @property
    def inputs(self) -> list[Hashable]:
        return list(dict.fromkeys(name for each in self.formulas for name in each.inputs))

    def compared(self, table: Table) -> dict[Hashable, list[str]]:
        """The texts that each column is compared with: quoted ones, and those in other columns."""
        found: dict[Hashable, list[str]] = defaultdict(list)
        for atom in (atom for each in self.formulas for atom in each.atoms()):
            names = [name for name in atom.inputs if name not in atom.numeric]
            for name in names if atom.literals else ():
                found[name] += atom.literals
            for name, other in permutations(filterfalse(table.is_numeric, names), 2):
                found[name] += [cell for cell in table.categories(other) if isinstance(cell, str)]
        return dict(found)

    def cells(self, table: Table) -> dict[Hashable, Interval]:
        """The `inputs` as they stand."""
        return {name: Interval.of(codes(table.column(name))) for name in self.inputs}

    def holding(self, table: Table) -> Array:
        """Which formulas hold of which rows, of shape (n_formulas, n_rows)."""
        return self.truths(self.cells(table), len(table))[0]

    def truths(self, cells: Mapping[Hashable, Interval], count: int) -> tuple[Array, Array]:
        """Where each formula holds surely, and where possibly. Both (n_formulas, count)."""
        surely, possibly = np.zeros((2, len(self.formulas), count), bool)
        for place, formula in enumerate(self.formulas):
            truth = is_true(formula.interval(cells))
            surely[place], possibly[place] = truth.low > 0, truth.high > 0
        return surely, possibly


def _require_fit(formula: Formula, table: Table) -> None:
    """A comparison of numbers with text would be false on every row, and nobody would notice."""
    if formula.is_lookup or not formula.inputs:
        raise InputError('It must be a condition on columns, such as "Age < 18".')
    for name in formula.inputs:
        table.require(name, "it reads")
    for atom in formula.atoms():
        for name in (name for name in atom.inputs if not table.is_numeric(name)):
            is_amount = name in atom.numeric or (atom.has_numbers and not atom.literals)
            if is_amount and any(isinstance(cell, str) for cell in table.own_categories(name)):
                raise InputError(f"Column {name!r} holds text, so compare it with quoted text.")
        compared = set(atom.inputs) - atom.numeric if len(atom.inputs) == 1 else ()
        for name in compared if atom.literals else ():
            if table.is_numeric(name) and table.column(name).notna().any():
                raise InputError(f"Column {name!r} holds numbers, so write them without quotes.")
