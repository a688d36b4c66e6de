"""Bring the rows of the periods into memory: all of them, or a sample of whole persons."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gameproof._util.errors import InputError, listing, quoted, suggestion
from gameproof.data.dummies import grouped
from gameproof.data.labels import sorted_labels
from gameproof.data.partitions import InMemory, Partitions, is_dask
from gameproof.data.table import Array, Table
from gameproof.data.values import find_value
from gameproof.threat.threat import Threat

MOST_ROWS = 200_000  # of a period, on average over the draws
_SEED = 0x1A0C_4E55  # not a seed that the user's own rows were drawn with
_Partition: TypeAlias = tuple[Any, ...]  # its number, its rows, and any labels


@dataclass(frozen=True)
class Sample:
    """Some rows of a period that has `size` of them. The arrays have shape (n_rows,).

    `positions` says where they were. A row that is not `drawn` is here only because its person
    was drawn in the other period.
    """

    period: str
    table: Table
    positions: Array
    drawn: Array
    deserving: Array | None
    size: int

    def take(self, rows: Array) -> "Sample":
        """The rows at these rising positions."""
        if len(rows) == len(self.table):
            return self
        deserving = None if self.deserving is None else self.deserving[rows]
        kept = self.table.take(rows), self.positions[rows], self.drawn[rows], deserving
        return Sample(self.period, *kept, self.size)

    @contextmanager
    def naming_rows(self) -> Iterator[None]:
        """Give an error about a cell the period, and the number that the row had there."""
        try:
            yield
        except InputError as error:
            if error.row is None:
                raise
            shift = self.positions[error.row] - error.row
            raise error.shifted(shift).prefixed(f"In the period {self.period!r}: ") from None


class _Draw(NamedTuple):
    """Each row or `person` with this `chance`, and the persons with the `wanted` hashes."""

    chance: float
    person: Hashable
    wanted: Array | None
    starts: Mapping[int, int]  # the rows before each partition


def samples_of(
    X: object, before: object, y_before: ArrayLike | None, threat: Threat
) -> list[Sample]:
    """The earlier period, if there is one, and then the present. Both get the same columns.

    The tables are grouped by the threat's dummies, and are without its label.
    """
    samples = [now := _sample("now", X, None, threat, None)]
    if before is not None:
        samples.insert(0, _sample("before", before, y_before, threat, now))
    elif y_before is not None:
        raise InputError("y_before holds the labels of the earlier rows. Give those as before.")
    names = _shared_columns([each.table for each in samples], threat)
    for place, each in enumerate(samples):
        with each.naming_rows():
            samples[place] = replace(each, table=grouped(each.table.select(names), threat.groups))
    return samples


def persons_in(samples: list[Sample], person: Hashable) -> Array:
    """A number for the person of each row of all samples in turn. An empty cell has its own."""
    columns = [each.table.column(person) for each in samples]
    if len({column.dtype for column in columns}) > 1:  # floats would merge long numbers
        columns = [column.astype(object) for column in columns]
    codes, known = pd.factorize(pd.concat(columns, ignore_index=True))
    return np.where(codes < 0, len(known) + np.arange(len(codes)), codes)


def marked_rows(samples: list[Sample], marks: Array) -> list[Sample]:
    """Of each sample, the rows with a mark. `marks` runs over all samples in turn."""
    ends = np.cumsum([len(each.table) for each in samples])
    pairs = zip(samples, np.split(marks, ends[:-1]), strict=True)
    return [each.take(np.flatnonzero(own)) for each, own in pairs]


def _sample(
    period: str, X: object, y: ArrayLike | None, threat: Threat, later: Sample | None
) -> Sample:
    partitions = _partitions(X, y)
    sizes = partitions.map_reduce(_size) or {}
    if not (size := sum(sizes.values())):
        raise InputError(f"The period {period!r} has no rows. Choose a longer one.")
    starts = dict(zip(sizes, accumulate(sizes.values(), initial=0), strict=False))
    wanted = None
    if later is not None and threat.person is not None and size > max(MOST_ROWS, later.size):
        wanted = _hashes(later.table.column(threat.person))
    draw = _Draw(MOST_ROWS / size, threat.person, wanted, starts)
    if not (pieces := partitions.map_reduce(_drawn, draw)):
        raise InputError(f"Column {quoted(threat.person)} has too few values to be the person.")
    tables, positions, drawn, labels = zip(*pieces, strict=True)
    deserving = None if y is None else _deserving(np.concatenate(labels), threat.favorable)
    rows = Table.joined(tables), np.concatenate(positions), np.concatenate(drawn), deserving
    return Sample(period, *rows, size)


def _partitions(X: object, y: ArrayLike | None) -> Partitions[_Partition]:
    if isinstance(y, str):
        raise InputError(f"Pass the labels themselves as y_before, such as before[{y!r}].")
    labels = [] if y is None else [y]
    if is_dask(X):
        from gameproof.data.dask.partitions import DaskPartitions

        return DaskPartitions.of(X, *labels)
    if isinstance(X, list | tuple) and not X:
        X = np.empty((0, 0))
    is_empty = getattr(X, "shape", ())[:1] == (0,)
    return InMemory((0, X if is_empty else Table.of(X), *labels))


def _size(partition: _Partition) -> dict[int, int]:
    number, X, *_ = partition
    return {number: len(X) if isinstance(X, Table) else X.shape[0]}


def _drawn(partition: _Partition, draw: _Draw) -> list[tuple[Table, Array, Array, Array | None]]:
    """The partition's rows in the sample, if any: their cells, positions, `drawn` and labels."""
    number, X, *given = partition
    table, start, labels = Table.of(X), draw.starts[number], None
    if draw.person is not None:
        table.require(draw.person, "holds the threat's person")
    if given:
        classes, is_last = sorted_labels(given[0])
        if len(is_last) != len(table):
            raise InputError(f"There are {len(table):,} earlier rows but {len(is_last):,} labels.")
        labels = classes[np.where(is_last, -1, 0)]  # a partition may hold one class
    if draw.chance >= 1:
        return [(table, start + np.arange(len(table)), np.ones(len(table), bool), labels)]
    # One stream of numbers runs through all partitions, with one draw per row.
    lots = np.random.Generator(np.random.PCG64(_SEED).advance(start)).random(len(table))
    is_wanted = np.zeros(len(table), bool)
    if draw.person is not None:
        persons = table.column(draw.person)
        hashes, is_known = _hashes(persons), persons.notna().to_numpy()
        lots = np.where(is_known, hashes / 2.0**64, lots)
        if draw.wanted is not None:
            is_wanted = is_known & pd.Index(hashes).isin(draw.wanted)
    drawn = lots < draw.chance
    if not len(rows := np.flatnonzero(drawn | is_wanted)):
        return []
    # A subset refers to the rows that it came from, and those must not travel with it.
    kept = Table.of(table.take(rows).native())
    return [(kept, start + rows, drawn[rows], None if labels is None else labels[rows])]


def _hashes(persons: pd.Series) -> Array:
    """The same for a person in both periods, even if one holds whole numbers as floats."""
    cells = np.asarray(persons.infer_objects())
    cells = cells.astype(float if cells.dtype.kind in "iuf" else object, copy=False)
    return np.asarray(pd.util.hash_array(cells, categorize=False))


def _deserving(labels: Array, favorable: object) -> Array:
    classes, is_last = sorted_labels(labels)
    if len(classes) == 1:
        raise InputError(
            f"All earlier rows have the label {classes.tolist()[0]!r}, so the cheaters' share "
            "cannot be told. Give all applications, or leave out the labels."
        )
    if (position := find_value(favorable, classes.tolist())) is None:
        raise InputError(
            f"The favorable label {favorable!r} is not among those of the earlier rows. "
            f"{suggestion(favorable, classes.tolist())}"
        )
    return np.asarray(is_last == bool(position))


def _shared_columns(tables: list[Table], threat: Threat) -> pd.Index:
    """Only the label, the weight and the ignored columns may be in just one period."""
    before, now = tables[0], tables[-1]
    if before.has_names != now.has_names:
        raise InputError("Only one of the two periods has column names. Give both in one form.")
    optional = [threat.label, threat.weight, *threat.ignore]
    lone = {
        period: own.names.difference(other.names, sort=False).drop(optional, errors="ignore")
        for period, own, other in (("now", now, before), ("before", before, now))
    }
    if found := [f"only {period!r} has {listing(own)}" for period, own in lone.items() if len(own)]:
        raise InputError(
            f"The two periods have different columns: {', and '.join(found)}. Give both the same, "
            "or list the others under the threat's ignore."
        )
    if not now.is_frame:
        return now.names
    for name in now.names.drop(optional, errors="ignore"):
        filled = [each.column(name).notna().mean() for each in (before, now)]
        if min(filled) == 0 and max(filled) > 0.5:
            raise InputError(
                f"Column {quoted(name)} is empty in one period and filled in the other, so their "
                "scores cannot be compared. Fill it, or empty it in both if the model saw it so."
            )
        if {_holds_text(before, name), _holds_text(now, name)} == {True, False}:
            raise InputError(
                f"Column {quoted(name)} holds text in one period and not in the other. Give it "
                "the same type in both."
            )
    return now.names[now.names.isin(before.names) & (now.names != threat.label)]


def _holds_text(table: Table, name: Hashable) -> bool | None:
    """By its first filled cell, and None without one."""
    filled = table.column(name).iloc[:1000].dropna()
    return isinstance(filled.iloc[0], str) if len(filled) else None
