"""Columns that the rows tie together, and how rival findings about them are settled."""

from collections.abc import Hashable, Iterable
from functools import lru_cache
from typing import NamedTuple

from gameproof.threat.followers.dependence import Evidence
from gameproof.threat.followers.results import Relation
from gameproof.threat.followers.rule import rounding_unit
from gameproof.threat.followers.sample import Sample
from gameproof.threat.formulas.formula import Formula, spelt


class Finding(NamedTuple):
    """What one test found: a relation, whose first formula is for the column `name`."""

    relation: Relation
    evidence: Evidence

    @property
    def columns(self) -> frozenset[Hashable]:
        return self.relation.columns

    @property
    def name(self) -> Hashable:
        return next(iter(self.relation.formulas))

    @property
    def is_lookup(self) -> bool:
        return self.relation.formulas[self.name].startswith("lookup(")

    def is_equation(self, sample: Sample) -> bool:
        """Whether its formula explains all of its three or more columns.

        That of a flag or a category does not. `a / b` gives a flag away if `a` is computed as
        half of `b` wherever the flag is set.
        """
        place = sample.names.index(self.name)
        is_choice = sample.counts[place] <= 2 or sample.is_category[place]
        return len(self.columns) > 2 and not (self.is_lookup or is_choice)

    @property
    def merit(self) -> float:
        """A lookup only has to come close to a row, so it counts for less than a formula."""
        return self.evidence.share - 0.15 * self.is_lookup


def parsed(text: str, columns: Iterable[Hashable]) -> Formula:
    """A relation's formula. Odd names are in backticks there, so a bare 12 is never a column."""
    return _parsed(text, *(name for name in columns if not isinstance(name, str)))


@lru_cache(maxsize=1024, typed=True)  # every search reads all of a model's relations
def _parsed(text: str, *names: Hashable) -> Formula:
    return Formula.parse(text, names)


def lookup_of(inputs: Iterable[Hashable]) -> str:
    """The formula for whatever function of these columns the rows show."""
    return f"lookup({', '.join(map(spelt, inputs))})"


def settled(found: list[Finding], sample: Sample) -> list[Relation]:
    """One relation for each set of columns, without those that another explains better."""
    by_columns: dict[frozenset[Hashable], list[Finding]] = {}
    for each in found:
        if not any(_replaces(other, each, sample) for other in found):
            by_columns.setdefault(each.columns, []).append(each)
    return [_merged(same, sample) for same in by_columns.values()]


def _replaces(other: Finding, found: Finding, sample: Sample) -> bool:
    """Of two relations for one column, one within the other, the wider must fit more rows.

    A column that equals another in nine rows of ten may be the larger of two in all.
    """
    is_as_good = (
        other.merit >= found.merit - 0.01 and other.evidence.share > found.evidence.share - 0.06
    )
    is_better = (other.columns > found.columns and other.merit > found.merit + 0.01) or (
        other.columns < found.columns and is_as_good
    )
    # An equation explains all of its columns, and a lookup only its own.
    explained = other.columns if other.is_equation(sample) else other.relation.formulas
    return is_better and other.evidence.sure and found.name in explained


def _merged(found: list[Finding], sample: Sample) -> Relation:
    """One relation for all that was found of the same columns.

    A formula for one of three or more columns explains why the others seemed functions too.
    Without one, the likeliest are the last column, the best fit and those rounded least.
    """
    found = [each for each in found if each.evidence.sure] or found
    found.sort(key=lambda each: (each.is_lookup, -sample.names.index(each.name)))
    first, width = found[0], len(found[0].columns)
    if first.is_equation(sample):
        return first.relation
    formulas: dict[Hashable, str] = {}
    for each in found:
        formulas |= {k: text for k, text in each.relation.formulas.items() if k not in formulas}
    units = {name: rounding_unit(sample.columns[name]) for name in formulas}
    likely = {first.name, max(found, key=lambda each: each.merit).name}
    likely |= {k for k in units if width == 2 or (width == 3 and units[k] == min(units.values()))}
    doubtful = tuple(name for name in formulas if name not in likely or not first.evidence.sure)
    formulas = dict(sorted(formulas.items(), key=lambda way: way[0] in doubtful))
    return Relation(first.columns, formulas, doubtful, first.relation.blur, len(likely))
