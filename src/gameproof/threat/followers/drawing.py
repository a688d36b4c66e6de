"""Draw the rows in which to look for columns that follow others.

A random sample holds too few rows with a rare flag, or of any one merchant, to show how a column is
computed. A function holds in whichever rows are chosen, so some are chosen to show those.
"""

from collections.abc import Hashable, Iterator
from itertools import chain, islice

import numpy as np
import pandas as pd

from gameproof.data.dummies import group_of
from gameproof.data.table import Array, Table
from gameproof.threat.followers import screening
from gameproof.threat.followers.sample import MOST_RARE, as_numbers
from gameproof.threat.threat import Threat

MOST_ROWS = 2000
_PILOT = 300  # rows that show which columns are rare, and which have many values
_RARE = 0.04  # a column with a smaller share of unusual cells may need more of them
_UNUSUAL_ROWS, _MOST_FLAGS = 40, 16
_GROUPED_ROWS, _LARGEST_GROUP, _MOST_KEYS = 200, 20, 3
_MOST_SCANNED = 2**23  # cells of rare columns
_MOST_COMPARED = 200  # common columns


def sampled(table: Table, threat: Threat) -> Table:
    """The same rows each time, with at most one of each person. A sample is its own sample."""
    if len(table) > MOST_ROWS:
        rows = np.random.default_rng(0).choice(len(table), MOST_ROWS, False)
        unread = {*no_inputs(table, threat), *threat.text_columns()}
        names = table.names[[name not in unread for name in table.names.tolist()]]
        pilot = as_numbers(table.take(rows[:_PILOT]), names, ())
        chosen = chain(
            islice(_of_rare_columns(table, pilot), _MOST_FLAGS),
            islice(_of_small_groups(table, pilot), _MOST_KEYS),
        )
        table = table.take(np.sort(pd.unique(np.concatenate([*chosen, rows]))[:MOST_ROWS]))
    if threat.person is None or threat.person not in table.names:
        return table
    people = table.column(threat.person)
    return table.take(np.flatnonzero(~people.duplicated() | people.isna()))


def no_inputs(rows: Table, threat: Threat) -> set[Hashable]:
    roles: set[Hashable] = {threat.label, threat.weight, threat.person, *group_of(threat.groups)}
    return roles if rows.is_frame else set()


def _of_rare_columns(table: Table, pilot: pd.DataFrame) -> Iterator[Array]:
    """Unusual rows of each rare column that goes with a common one, the closest first."""
    cells = _ordered(pilot)
    usual = np.sort(cells[:51], axis=0)[25]
    is_rare = (cells != usual).mean(axis=0) < _RARE
    common = np.flatnonzero(~is_rare)[:_MOST_COMPARED]
    if not (0 < is_rare.sum() <= MOST_RARE and len(common)):
        return
    step = len(table) * int(is_rare.sum()) // _MOST_SCANNED + 1
    scanned = table.select(pilot.columns[is_rare]).take(slice(None, None, step))
    rare, random = _ordered(as_numbers(scanned, scanned.names, ())), np.random.default_rng(0)
    unusual = [
        random.permutation(np.flatnonzero(each))[:_UNUSUAL_ROWS]
        for each in (rare != usual[is_rare]).T
    ]
    others = _ordered(
        as_numbers(table.take(step * np.concatenate(unusual)), pilot.columns[common], ())
    )
    scores = np.column_stack(list(map(_scores, others.T, cells[:, common].T)))
    parts = np.split(scores, np.cumsum(list(map(len, unusual)))[:-1])
    strengths = np.zeros(len(unusual))
    for place, (rows, part) in enumerate(zip(unusual, parts, strict=True)):
        if len(rows):
            own = rare[rows, place]
            strengths[place] = screening.rare_ties(_scores(own, own), part).max()
    for place in screening.strongest_first(strengths):
        yield step * unusual[place]


def _of_small_groups(table: Table, pilot: pd.DataFrame) -> Iterator[Array]:
    """Rows that share their value, for each column of so many codes that few would by chance."""
    is_whole = ~(pilot.to_numpy() % 1 > 0).any(axis=0)
    keys = [name for name in pilot.columns[is_whole] if pilot[name].nunique() > 0.9 * _PILOT]
    for name in sorted(keys, key=table.is_numeric)[: 2 * _MOST_KEYS]:
        column = table.column(name)
        some = column.iloc[:: len(column) // _GROUPED_ROWS].dropna()
        rows = np.flatnonzero(column.isin(some))
        groups = pd.Series(rows).groupby(pd.factorize(column.iloc[rows])[0])
        if shared := [each.to_numpy()[:_LARGEST_GROUP] for _, each in groups if len(each) > 1]:
            yield np.concatenate(sorted(shared, key=len, reverse=True))[:_GROUPED_ROWS]


def _ordered(numbers: pd.DataFrame) -> Array:
    """With empty cells lowest, and equal to each other."""
    return np.asarray(np.fmax(numbers.to_numpy(), -np.inf))


def _scores(cells: Array, among: Array) -> Array:
    """The normal scores that these cells would have `among` others."""
    among = np.sort(among)
    places = among.searchsorted(cells) + among.searchsorted(cells, "right")
    return screening.normal_scores(places / (2 * len(among)))
