"""Split rows into training and test rows, so that no person and no copy is on both sides."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Protocol, TypeAlias, TypeVar, runtime_checkable

import numpy as np
import pandas as pd
from sklearn.utils.metadata_routing import get_routing_for_object

from gameproof._util.errors import InputError
from gameproof.data.crowd import MANAGEABLE_ROWS, Crowd, Part
from gameproof.data.roles import no_signals
from gameproof.data.table import Array
from gameproof.learners.groups import Grouping, regrouped, shuffled_folds

Split: TypeAlias = Callable[[], tuple[Crowd, Crowd]]  # a function, since it copies the rows
_Rows = TypeVar("_Rows")
_MOST_KEYS = 2**20  # that are gathered from the parts of a table


@runtime_checkable
class Splitter(Protocol):
    """Such as scikit-learn's `GroupKFold`."""

    def split(self, X: object, y: Array, groups: Array = ...) -> Iterable[tuple[Array, Array]]: ...

    def get_n_splits(self) -> int: ...


def folds(crowd: Crowd, most: int, enough: int = 10_000, seed: int | None = 0) -> list[Split]:
    """Up to `most` stratified splits. One serves if it tests `enough` rows of each class.

    There is none if all rows of a class must stay together.
    """
    if (count := min(most, rarest := fewest(crowd))) < 2:
        return []
    if crowd.is_spread:
        splits = _dealt(crowd, count)
    else:
        table, population = crowd.all_rows
        is_large = crowd.size > MANAGEABLE_ROWS  # dealt like cards, which needs no shuffle
        fold = (
            crowd.parts.only.ranks % count if is_large else shuffled_folds(population, count, seed)
        )
        fold = regrouped(fold, _grouping(crowd).leaders(table), population)
        splits = [partial(_masked, crowd, fold, turn) for turn in range(fold.max() + 1)]
    return [] if len(splits) < 2 else splits[: 1 if rarest >= most * enough else None]


def splits_by(splitter: Splitter, crowd: Crowd) -> list[Split]:
    """The splitter's own splits, with no group on both sides.

    If they test each row once, a group goes where its first row does. Otherwise, as in a time
    series, the test rows stand, and the rest of their groups is not trained on.
    """
    if crowd.is_spread:
        raise InputError(
            f"A splitter takes rows in partitions only up to {MANAGEABLE_ROWS:,} of them. "
            "Give cv a number of folds."
        )
    table, population = crowd.all_rows
    leaders = _grouping(crowd).leaders(table)
    takes_groups = get_routing_for_object(splitter).consumes("split", ["groups"])
    groups = {"groups": leaders} if takes_groups else {}
    try:
        pairs = list(splitter.split(table.data, population.labels, **groups))
    except ValueError as error:
        raise InputError(f"cv cannot split these rows. {error}") from None
    if pairs and np.array_equal(np.sort(np.concatenate([t for _, t in pairs])), range(len(table))):
        pairs = [(_led_by(train, leaders), _led_by(test, leaders)) for train, test in pairs]
    pairs = [(train[~np.isin(leaders[train], leaders[test])], test) for train, test in pairs]
    if not pairs or not all(all(population.take(rows).totals) for pair in pairs for rows in pair):
        raise InputError(
            "Each split of cv must train and test on both labels, with a person's rows and the "
            "copies of a row on one side. Give cv a number of folds, or StratifiedGroupKFold."
        )
    return [partial(_split, crowd.take, *pair) for pair in pairs]


def overlap_notes(train: Crowd, test: Crowd) -> list[str]:
    """Sentences that say how many test rows share a person, or all their cells, with training."""
    grouping, notes = _grouping(train), []
    for name in grouping.features:
        test.at_hand[0].require(name, "the model reads")
    rate = max(train.size, test.size) // _MOST_KEYS + 1
    seen, unseen = (_sampled_keys(crowd, grouping, rate) for crowd in (train, test))
    kinds = "belong to a person who is also in the training rows", "are copies of training rows"
    for kind, known, keys in zip(kinds, seen, unseen, strict=True):
        if shared := rate * np.count_nonzero(pd.Index(keys).isin(known)):
            notes.append(
                f"{'About ' * (rate > 1)}{min(shared, test.size):,} of {test.size:,} test rows "
                f"{kind}. On people whom the model has never seen, the figures may be lower."
            )
    return notes


def manageable(crowd: Crowd) -> Crowd:
    """Rows in memory on which to make a choice: all of them, or a sample if they are many."""
    if not crowd.is_spread and crowd.size <= MANAGEABLE_ROWS:
        return crowd
    return Crowd.in_memory(*crowd.sample(MANAGEABLE_ROWS // 4))


def fewest(crowd: Crowd) -> int:
    """How many rows of the rarer class have any weight."""
    return int(crowd.parts.total(_class_sizes).min())


def _grouping(crowd: Crowd) -> Grouping:
    table = manageable(crowd).all_rows[0]
    features = crowd.threat.features(table).drop(list(no_signals(crowd)))
    return Grouping.of(table, features, crowd.threat.person)


def _dealt(crowd: Crowd, most: int) -> list[Split]:
    """For rows in partitions: in turn if nothing repeats, and otherwise by each row's key."""
    grouping = _grouping(crowd)
    keys = _sampled_keys(crowd, grouping, crowd.size // _MOST_KEYS + 1)
    by = grouping if any(pd.Index(each).has_duplicates for each in keys) else None
    for count in range(most, 1, -1):
        if by is None or crowd.parts.total(_fold_sizes, by, count).all():
            deal = partial(_is_dealt, by, count)
            sides = [[partial(deal, turn, test) for test in (False, True)] for turn in range(count)]
            return [partial(_split, crowd.where, *pair) for pair in sides]
    return []


def _dealt_folds(part: Part, grouping: Grouping | None, count: int) -> Array:
    if grouping is None:
        return part.ranks % count
    people, copies = grouping.keys(part.table)
    keys = np.where(people > 0, people, copies)
    return np.where(keys > 0, (keys >> 32).astype(int), part.ranks) % count


def _is_dealt(grouping: Grouping | None, count: int, turn: int, to_test: bool, part: Part) -> Array:
    return np.asarray((_dealt_folds(part, grouping, count) == turn) == to_test)


def _fold_sizes(part: Part, grouping: Grouping, count: int) -> Array:
    cells = 2 * _dealt_folds(part, grouping, count) + part.population.deserving
    return np.bincount(cells, part.population.counts, minlength=2 * count)


def _sampled_keys(crowd: Crowd, grouping: Grouping, rate: int) -> list[Array]:
    """The keys of people and of rows. One key in `rate` is taken, as often as it occurs."""
    return [np.concatenate(each) for each in crowd.parts.total(_part_keys, grouping, rate)]


def _part_keys(part: Part, grouping: Grouping, rate: int) -> tuple[list[Array], ...]:
    return tuple([k[(k > 0) & ((k >> 1) % rate == 0)]] for k in grouping.keys(part.table))


def _class_sizes(part: Part) -> Array:
    truth = part.population
    counted = slice(None) if truth.counts is None else truth.counts > 0
    return np.bincount(truth.deserving[counted], minlength=2)


def _led_by(rows: Array, leaders: Array) -> Array:
    return np.flatnonzero(np.isin(leaders, rows))


def _masked(crowd: Crowd, fold: Array, turn: int) -> tuple[Crowd, Crowd]:
    return _split(crowd.take, np.flatnonzero(fold != turn), np.flatnonzero(fold == turn))


def _split(subset: Callable[[_Rows], Crowd], train: _Rows, test: _Rows) -> tuple[Crowd, Crowd]:
    return subset(train), subset(test)
