"""Publish a plain model, let people game it, and train it again on the rows that they hand in."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import TypeAlias

import numpy as np
from sklearn.base import clone

from gameproof.data.dataset import MANAGEABLE_ROWS, Dataset
from gameproof.learners import StrategicClassifier
from gameproof.models.rules import model_of
from gameproof.search.attacks import Move
from gameproof.search.recomputing import followed
from gameproof.search.routes import search_for
from gameproof.threat.threat import Threat

# Given a published model: the one that people believe it to be, or None if they have no idea.
Belief: TypeAlias = Callable[[object], object]


def retrainings(
    plain: StrategicClassifier,
    data: Dataset,
    threat: Threat,
    keeps_rows: bool,
    believed: Belief = lambda model: model,
) -> Iterator[tuple[StrategicClassifier, object]]:
    """The fitted `plain` model, and then without end the one that each round trains.

    Each comes with the model that people take it for. They are those of `data`, which is in
    memory, and respond afresh from their true rows in each round. The next model is trained on
    those responses, with the true labels. With `keeps_rows`, the true rows and those of each
    earlier round count as much.
    """
    periods: list[list[Move]] = [[]]
    while True:
        yield plain, (target := believed(plain))
        moves = responses(target, data, threat, with_followers=True)
        periods = [*periods, moves] if keeps_rows else [moves]
        plain = clone(plain).fit_dataset(_handed_in(data, periods, threat.share))


def retrained(
    plain: StrategicClassifier, data: Dataset, threat: Threat, times: int
) -> StrategicClassifier:
    """The fitted `plain` model after so many rounds of retraining on all rows so far."""
    models = retrainings(plain, data.at_most(MANAGEABLE_ROWS), threat, keeps_rows=True)
    return next(islice(models, times, None))[0]


def responses(model: object, data: Dataset, threat: Threat, with_followers: bool) -> list[Move]:
    """The cheapest moves into `model` of all in the threat's `who`. None is a model with no way in.

    `with_followers` adds the changes that follow from them in other columns.
    """
    if model is None:
        return []
    table, gains = data.table, threat.gains(data.table) * threat.gaming(data.deserving)
    search = search_for(model_of(model, table, threat), table, threat, None)
    attacks = search.attacks(gains, with_moves=True)
    moved = ~attacks.accepted & (attacks.price < gains)
    moves = [move.subset(moved[move.rows]) for move in attacks.moves]
    moves = [move for move in moves if len(move.rows)]
    return followed(search.followers, table, moves) if with_followers else moves


def _handed_in(data: Dataset, periods: Sequence[list[Move]], share: float) -> Dataset:
    """The rows of all periods, each given by its moves, with the total weight of `data`.

    A row that moves hands `share` of its weight in that period to a moved copy. That takes no
    random draw, and the rows that stay need no copies.
    """
    part, size = share / len(periods), data.size
    rows, edits, times_moved = [np.arange(size)], [], np.zeros(size)
    for moves in filter(None, periods):
        movers = np.unique(np.concatenate([move.rows for move in moves]))
        edits += [replace(move, rows=size + np.searchsorted(movers, move.rows)) for move in moves]
        rows.append(movers)
        times_moved[movers] += 1
        size += len(movers)
    parts = np.append(1 - share * times_moved / len(periods), np.full(size - data.size, part))
    seen = data.take(np.concatenate(rows))
    table = seen.table.edited(edits).with_context(data.table.context)
    seen = replace(seen, table=table, sample_weight=seen.counts * parts)
    return seen.take(np.flatnonzero(parts > 0))
