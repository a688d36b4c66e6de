"""Look at a table once, and say which of its columns follow the priced ones."""

import pickle
from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace
from functools import cache
from hashlib import blake2b
from threading import Lock
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from gameproof._util.errors import InputError
from gameproof._util.recent import Recent
from gameproof._util.threads import serial_blas
from gameproof.data.table import Table
from gameproof.threat.costs.base import Moves
from gameproof.threat.followers.discovery import RARE_TARGET, find_relations
from gameproof.threat.followers.drawing import no_inputs, sampled
from gameproof.threat.followers.following import Followers, cells_of
from gameproof.threat.followers.propagation import propagate
from gameproof.threat.followers.relations import lookup_of
from gameproof.threat.followers.results import NO_SURVEY, Relation, Survey
from gameproof.threat.followers.rule import FEWEST_ROWS
from gameproof.threat.followers.sample import MOST_RARE, Sample, as_numbers, word_counts
from gameproof.threat.suggestions import are_nested
from gameproof.threat.threat import Threat

# A fit, its audit and each of their folds bring the same rows, so results are kept by content.
_known = Recent[list[Relation]](16)
_lock = Lock()  # so that folds wait for one survey
# Folds share one sample, which lasts no longer than the call or the audit that drew it.
_by_sample = WeakKeyDictionary[Table, dict[bytes, tuple[Followers, Survey]]]()


def followers_in(
    table: Table,
    threat: Threat,
    moves: Moves,
    learned: Survey = NO_SURVEY,
    trust_doubts: bool = False,
) -> tuple[Followers, Survey]:
    """The followers, and all relations in the table. `learned` is what training has shown."""
    prices, moving = moves.prices, len(moves.columns)
    if not moving or not (prices or moving < len(threat.features(table))):
        return Followers(), NO_SURVEY  # nothing moves, or all columns do
    if table.context is None or table.context.sample is None:
        return _surveyed(table, threat, moves, learned, trust_doubts)
    known, names = _by_sample.setdefault(table.context.sample, {}), table.names
    # The parameters of a subclass need not be all that it sets.
    stated = {name: value for name, value in vars(threat).items() if name != "cost"}
    cost = list(prices.items()), threat.cost.empty_codes(names), threat.text_columns()
    try:
        key = pickle.dumps((stated, cost, list(moves.columns), list(names), learned, trust_doubts))
    except (pickle.PicklingError, AttributeError, TypeError):  # such as a label from a local Enum
        return _surveyed(table, threat, moves, learned, trust_doubts)
    if key not in known:
        known[key] = _surveyed(table, threat, moves, learned, trust_doubts)
    return known[key]


def require_fixed_stakes(
    table: Table, threat: Threat, features: pd.Index, learned: Survey = NO_SURVEY
) -> None:
    """Refuse stakes that read a column which gaming can change, since they would change too."""
    if not (read := threat.stake_columns(table.names)):
        return
    moves = threat.bind(table, features)
    for name in moves.columns.intersection(read):
        remedy = "take away its price" if moves.prices else "leave it out of the cost"
        raise InputError(
            f"The stakes read column {name!r}, which the threat lets people change. Use a column "
            f"that nobody can change, or {remedy} if this is one."
        )
    following = _surveyed(table, threat, moves, learned)[0].formulas
    for name in following.keys() & read:
        is_declared = name in (threat.derived or ())
        remedy = "" if is_declared else ", or list it under 'frozen' in the threat if this is one"
        raise InputError(
            f"The stakes read column {name!r}, which changes when people game, as "
            f"{following[name]}. Use a column that nobody can change{remedy}."
        )


def _surveyed(
    table: Table,
    threat: Threat,
    moves: Moves,
    learned: Survey,
    trust_doubts: bool = False,
) -> tuple[Followers, Survey]:
    rows = evidence(table, threat)
    coded = [name for name, price in moves.prices.items() if price.is_categorical]
    found = _doubting_nested(relations_in(rows, threat, coded, moves.columns), rows, threat, moves)
    found += _telling_codes(found, table, threat, moves, coded)

    def following(found: list[Relation]) -> tuple[Followers, Survey]:
        relations = [*found, *(each for each in learned.relations if not _is_among(each, found))]
        survey = Survey(relations, len(rows))
        return propagate(threat, rows, moves, relations, trust_doubts), survey

    followers, survey = following(found)
    agreed = [each for each in found if not _is_disputed(each, learned, moves.prices, rows)]
    if trust_doubts or learned.rows < len(rows) or len(agreed) == len(found):
        return followers, survey
    sure, survey = following(agreed)
    disputed = [each for each in followers.members if each.name not in sure.names]
    return replace(sure, doubtful=[*sure.doubtful, *disputed]), survey


def _doubting_nested(
    found: list[Relation], rows: Table, threat: Threat, moves: Moves
) -> list[Relation]:
    """Nested flags can agree on most rows. With a constraint, that is weak evidence of a copy.

    A wider flag without a price still follows. It may be computed, as `a or b` is, and frozen it
    would hold the other back.
    """

    def is_chain(names: Collection[Hashable]) -> bool:
        is_whole = len(names) > 1 and all(name in rows.names for name in names)
        return is_whole and are_nested(cells_of(rows, names).values())

    stated = set[Hashable]().union(*filter(is_chain, threat.constrained_columns(rows.names)))

    def is_doubted(names: frozenset[Hashable]) -> bool:
        if not (names <= stated and is_chain(names)):
            return False
        return max(names, key=lambda name: rows.numbers(name).sum()) in moves.prices

    return [replace(r, doubtful=tuple(r.formulas)) if is_doubted(r.columns) else r for r in found]


def _telling_codes(
    found: list[Relation], table: Table, threat: Threat, moves: Moves, coded: Sequence[Hashable]
) -> list[Relation]:
    """Lookups for the columns that tell one kind of empty cell from another, as `x == -7` does.

    Rows without their codes hide those, or show a flag as that of all empty cells.
    """
    kinds = {name: price.empty for name, price in moves.prices.items() if len(price.empty) > 1}
    if not kinds:
        return []
    rows, own_codes = sample_of(table, threat), threat.cost.empty_codes(table.names)

    def tells(name: Hashable, key: Hashable) -> bool:
        cells = pd.DataFrame(cells_of(rows, [name, key]))
        usual = cells[cells[key].isin(kinds[key])].groupby([key], dropna=False)[name].median()
        return bool(usual.nunique(dropna=False) > 1)

    lookups = []
    for relation in relations_in(rows, threat, coded, moves.columns):
        for name in (name for name in relation.formulas if name not in own_codes):
            inputs = rows.names[rows.names.isin(relation.columns - {name})].tolist()
            is_known = _is_among(relation, found) and rows.column(name).nunique() > 2
            if not is_known and any(tells(name, key) for key in kinds.keys() & inputs):
                doubtful = (name,) * (name in relation.doubtful)
                lookups.append(Relation(relation.columns, {name: lookup_of(inputs)}, doubtful))
    # The flag of a rare code is too small a share of the rows to show as a relation.
    numbers = as_numbers(rows, rows.numeric(rows.names), ())
    flags = numbers.loc[:, numbers.isin([0, 1]).all()]
    flags = flags.drop(columns=[*own_codes, *no_inputs(rows, threat)], errors="ignore")
    for key, code in [(name, each) for name, own in kinds.items() for each in own]:
        has_code = np.isclose(rows.numbers(key), code, 0, 0, equal_nan=True)
        if has_code.sum() >= FEWEST_ROWS:
            agreement = flags.eq(has_code, axis=0).mean()
            for name in flags.columns[agreement.isin([0, 1])]:
                lookups.append(Relation(frozenset([name, key]), {name: lookup_of([key])}))
    return [each for place, each in enumerate(lookups) if each not in lookups[:place]]


def _is_disputed(
    relation: Relation, learned: Survey, priced: Collection[Hashable], rows: Table
) -> bool:
    """Whether training read the ties of the same priced columns otherwise.

    It did if it related just these columns, or, against a mere lookup, tied its column to others.
    The lookup of a rare column rests on few rows, so it is enough that training did not find it.
    """
    texts = relation.formulas
    if not texts or not texts.keys() <= set(priced):
        return False
    if all(text.startswith("lookup(") for text in texts.values()):
        tied = {name for each in learned.relations for name in each.columns}
        return all(name in tied or _is_rare(rows.column(name)) for name in texts)
    known = (each for each in learned.relations if len(each.doubtful) < len(each.formulas))
    return any(each.columns == relation.columns for each in known)


def _is_rare(cells: pd.Series) -> bool:
    return bool(cells.value_counts(normalize=True, dropna=False).max() > 1 - RARE_TARGET)


def _is_among(relation: Relation, others: Sequence[Relation]) -> bool:
    return any(
        each.columns == relation.columns and len(each.doubtful) <= len(relation.doubtful)
        for each in others
    )


def evidence(table: Table, threat: Threat) -> Table:
    """The rows to look at, without codes. Some rows of a larger table are judged as that is."""
    return threat.without_codes(sample_of(table, threat))


def sample_of(table: Table, threat: Threat) -> Table:
    """The `evidence` with its codes."""
    rows = table.context.sample if table.context and table.context.sample else table
    return sampled(rows, threat)


def relations_in(
    rows: Table, threat: Threat, coded: Sequence[Hashable] = (), moving: Collection[Hashable] = ()
) -> list[Relation]:
    """`coded` names the columns of numbers that stand for categories, and `moving` those gamed."""
    if len(rows) < FEWEST_ROWS:
        return []
    unread = no_inputs(rows, threat)
    text = threat.text_columns()
    names = (
        rows.names[[name not in unread for name in rows.names.tolist()]] if unread else rows.names
    )
    numbers = cache(lambda: as_numbers(rows, names, text))
    content: tuple[object, ...]
    if rows.is_sparse:  # which is far larger as numbers
        stored = rows.data.data.astype(float), rows.data.indices, rows.data.indptr
        content = (tuple(names.tolist()), *(blake2b(part.tobytes()).digest() for part in stored))
    else:
        content = blake2b(numbers().to_numpy().tobytes("F")).digest(), tuple(numbers().columns)
    moving = frozenset(moving if len(names) > MOST_RARE else ())  # so that threats share a survey
    # Equal numbers may be amounts or categories, and texts of equal length may differ in words.
    words = [word_counts(rows.column(name)).tobytes() for name in text if name in names]
    kinds = (
        tuple(text),
        tuple(rows.numeric(pd.Index(coded))),
        names.isin(rows.numeric(names)).tobytes(),
    )
    key = (*content, *words, *kinds, moving)
    with _lock, serial_blas():
        return _known.get(key, lambda: find_relations(Sample(rows, numbers(), text, coded), moving))
