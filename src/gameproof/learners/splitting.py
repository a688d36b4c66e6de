"""Split rows into training and test rows, so that no person and no copy is on both sides."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Protocol, TypeAlias, TypeVar, runtime_checkable

import numpy as np
import pandas as pd
from sklearn.utils.metadata_routing import get_routing_for_object

from gameproof._util.errors import InputError, NotInMemory
from gameproof.data.dataset import MANAGEABLE_ROWS, Dataset
from gameproof.data.table import Array
from gameproof.learners.groups import Grouping, regrouped, shuffled_folds
from gameproof.threat.datasets import left_out_columns
from gameproof.threat.threat import Threat

Split: TypeAlias = Callable[[], tuple[Dataset, Dataset]]  # a function, since it copies the rows
_Rows = TypeVar("_Rows")
_MOST_KEYS = 2**20  # that are gathered from the parts of a table


@runtime_checkable
class Splitter(Protocol):
    """Such as scikit-learn's `GroupKFold`."""

    def split(self, X: object, y: Array, groups: Array = ...) -> Iterable[tuple[Array, Array]]: ...

    def get_n_splits(self) -> int: ...


def folds(
    data: Dataset, threat: Threat, most: int, enough: int = 10_000, seed: int | None = 0
) -> list[Split]:
    """Up to `most` stratified splits. One serves if it tests `enough` rows of each class.

    There is none if all rows of a class must stay together.
    """
    if (count := min(most, rarest := fewest(data))) < 2:
        return []
    grouping = _grouping(data, threat)
    try:
        splits = _shuffled(data, grouping, count, seed)
    except NotInMemory:
        splits = _dealt(data, grouping, count)
    return [] if len(splits) < 2 else splits[: 1 if rarest >= most * enough else None]


def splits_by(splitter: Splitter, data: Dataset, threat: Threat) -> list[Split]:
    """The splitter's own splits, with no group on both sides.

    If they test each row once, a group goes where its first row does. Otherwise, as in a time
    series, the test rows stand, and the rest of their groups is not trained on.
    """
    try:
        table = data.table
    except NotInMemory:
        raise InputError(
            f"A splitter takes rows in partitions only up to {MANAGEABLE_ROWS:,} of them. "
            "Give cv a number of folds."
        ) from None
    leaders = leaders_of(data, threat)
    takes_groups = get_routing_for_object(splitter).consumes("split", ["groups"])
    groups = {"groups": leaders} if takes_groups else {}
    try:
        pairs = list(splitter.split(table.data, data.labels, **groups))
    except ValueError as error:
        raise InputError(f"cv cannot split these rows. {error}") from None
    if pairs and np.array_equal(np.sort(np.concatenate([t for _, t in pairs])), range(len(table))):
        pairs = [(_led_by(train, leaders), _led_by(test, leaders)) for train, test in pairs]
    pairs = [(train[~np.isin(leaders[train], leaders[test])], test) for train, test in pairs]
    if not pairs or not all(all(data.take(rows).totals) for pair in pairs for rows in pair):
        raise InputError(
            "Each split of cv must train and test on both labels, with a person's rows and the "
            "copies of a row on one side. Give cv a number of folds, or StratifiedGroupKFold."
        )
    return [partial(_split, data.take, *pair) for pair in pairs]


def overlap_notes(train: Dataset, test: Dataset, threat: Threat) -> list[str]:
    """Sentences that say how many test rows share a person, or all their cells, with training."""
    grouping, notes = _grouping(train, threat), []
    for name in grouping.features:
        test.preview.table.require(name, "the model reads")
    rate = max(train.size, test.size) // _MOST_KEYS + 1
    seen, unseen = (_sampled_keys(data, grouping, rate) for data in (train, test))
    kinds = "belong to a person who is also in the training rows", "are copies of training rows"
    for kind, known, keys in zip(kinds, seen, unseen, strict=True):
        if shared := rate * np.count_nonzero(pd.Index(keys).isin(known)):
            notes.append(
                f"{'About ' * (rate > 1)}{min(shared, test.size):,} of {test.size:,} test rows "
                f"{kind}. On people whom the model has never seen, the figures may be lower."
            )
    return notes


def leaders_of(data: Dataset, threat: Threat) -> Array:
    """For each row in memory, the first of those that belong on its side of a split."""
    return _grouping(data, threat).leaders(data.table)


def fewest(data: Dataset) -> int:
    """How many rows of the rarer class have any weight."""
    return int(data.map_reduce(_class_sizes).min())


def _grouping(data: Dataset, threat: Threat) -> Grouping:
    table = data.at_most(MANAGEABLE_ROWS).table
    features = threat.features(table).drop(list(left_out_columns(data, threat)))
    return Grouping.of(table, features, threat.person)


def _shuffled(data: Dataset, grouping: Grouping, count: int, seed: int | None) -> list[Split]:
    """For rows in memory. Many rows are dealt like cards, which needs no shuffle."""
    fold = data.ranks % count if data.size > MANAGEABLE_ROWS else shuffled_folds(data, count, seed)
    fold = regrouped(fold, grouping.leaders(data.table), data)
    return [partial(_masked, data, fold, turn) for turn in range(fold.max() + 1)]


def _dealt(data: Dataset, grouping: Grouping, most: int) -> list[Split]:
    """For rows in partitions: in turn if nothing repeats, and otherwise by each row's key."""
    keys = _sampled_keys(data, grouping, data.size // _MOST_KEYS + 1)
    by = grouping if any(pd.Index(each).has_duplicates for each in keys) else None
    for count in range(most, 1, -1):
        if by is None or data.map_reduce(_fold_sizes, by, count).all():
            deal = partial(_is_dealt, by, count)
            sides = [[partial(deal, turn, test) for test in (False, True)] for turn in range(count)]
            return [partial(_split, data.filter, *pair) for pair in sides]
    return []


def _dealt_folds(data: Dataset, grouping: Grouping | None, count: int) -> Array:
    if grouping is None:
        return data.ranks % count
    people, copies = grouping.keys(data.table)
    keys = np.where(people > 0, people, copies)
    return np.where(keys > 0, (keys >> 32).astype(int), data.ranks) % count


def _is_dealt(
    grouping: Grouping | None, count: int, turn: int, to_test: bool, data: Dataset
) -> Array:
    return np.asarray((_dealt_folds(data, grouping, count) == turn) == to_test)


def _fold_sizes(data: Dataset, grouping: Grouping, count: int) -> Array:
    cells = 2 * _dealt_folds(data, grouping, count) + data.deserving
    return np.bincount(cells, data.sample_weight, minlength=2 * count)


def _sampled_keys(data: Dataset, grouping: Grouping, rate: int) -> list[Array]:
    """The keys of people and of rows. One key in `rate` is taken, as often as it occurs."""
    return [np.concatenate(each) for each in data.map_reduce(_part_keys, grouping, rate)]


def _part_keys(data: Dataset, grouping: Grouping, rate: int) -> tuple[list[Array], ...]:
    return tuple([k[(k > 0) & ((k >> 1) % rate == 0)]] for k in grouping.keys(data.table))


def _class_sizes(data: Dataset) -> Array:
    counted = slice(None) if data.sample_weight is None else data.sample_weight > 0
    return np.bincount(data.deserving[counted], minlength=2)


def _led_by(rows: Array, leaders: Array) -> Array:
    return np.flatnonzero(np.isin(leaders, rows))


def _masked(data: Dataset, fold: Array, turn: int) -> tuple[Dataset, Dataset]:
    return _split(data.take, np.flatnonzero(fold != turn), np.flatnonzero(fold == turn))


def _split(
    subset: Callable[[_Rows], Dataset], train: _Rows, test: _Rows
) -> tuple[Dataset, Dataset]:
    return subset(train), subset(test)
