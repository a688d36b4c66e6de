"""Score one person's cells from the model form, without the table that takes 100 times as long.

Only cells whose meaning is plain are read here. Anything else raises `NeedsTable`, and goes the way
of `predict`, which alone reports errors and settles the scores that rounding could tip.
"""

import math
import re
import struct
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from decimal import Decimal
from operator import is_, itemgetter, mul
from typing import Any, TypeAlias, TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from gameproof._util.errors import InputError, listing, quoted
from gameproof.data.conversion import is_storable
from gameproof.data.dummies import Dummies
from gameproof.data.table import Array
from gameproof.data.words import words_of
from gameproof.fitted.unfamiliar import spelling
from gameproof.models.form import Codes, Linear, Trees
from gameproof.threat.costs.empty import EmptyCodes

Row: TypeAlias = dict[Hashable, Any]  # cells by column, as the user gave them
T = TypeVar("T")

_PYTHON_NUMBERS = frozenset({float, int, bool})
_NUMBERS = _PYTHON_NUMBERS | {np.dtype(code).type for code in np.typecodes["AllInteger"] + "?fd"}
_NUMERAL = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?")
_TEXTS = str, np.str_
# Beside the models, so that their copies and pickles carry none of it.
_PREPARED: WeakKeyDictionary[object, tuple[list[object], list[Array], list[bytes], object]] = (
    WeakKeyDictionary()
)


class NeedsTable(Exception):
    """The row must be decided as a table."""


def prepared(model: object, prepare: Callable[[], T]) -> T:
    """What `prepare` gave for this model, until an attribute is set or a weight is overwritten."""
    state = list(vars(model).values())
    if known := _PREPARED.get(model):
        before, weights, contents, result = known
        is_same = len(before) == len(state) and all(map(is_, before, state))
        if is_same and contents == list(map(np.ndarray.tobytes, weights)):
            return cast(T, result)
    weights = [each for each in state if isinstance(each, np.ndarray) and each.dtype.kind == "f"]
    _PREPARED[model] = state, weights, [each.tobytes() for each in weights], (fresh := prepare())
    return fresh


def as_row(cells: object) -> Row:
    """A plain dict, so that no mapping makes up a value for a key that it lacks."""
    if type(cells) is dict:
        return cells
    if not isinstance(cells, Mapping | pd.Series):
        raise InputError(f"decide_one takes a dict of cells by column, not {quoted(cells)}.")
    if len(row := dict(cells.items())) < len(cells):
        raise InputError("The row has two cells of one name. Rename one.")
    return row


def as_frame(row: Row, columns: Sequence[Hashable]) -> pd.DataFrame:
    """For a model that reads `columns`. The order of the keys must not matter, as in JSON."""
    if not row:
        raise InputError(f"The row has no cells. The model reads {listing(columns)}.")
    cells = {name: row[name] for name in columns if name in row}
    if missing := [name for name in columns if name not in row]:
        if not all(isinstance(name, str) for name in columns):
            raise InputError(
                f"The row has no key {missing[0]!r}. The model was trained without column names, "
                "so key the cells by position, as in dict(enumerate(cells))."
            )
        # The error suggests one of the other names.
        cells = {name: None for name in row if isinstance(name, str) and name.isprintable()} | cells
    for name, cell in cells.items():
        if not (pd.api.types.is_scalar(cell) and is_storable(cell)):
            raise InputError(
                f"Column {name!r} must hold one number or text, not {quoted(cell)}.", column=name
            )
    return pd.DataFrame({n: [np.nan if x is None else x] for n, x in cells.items()}, [0])


def selected(row: Row, dummies: Dummies, codes: EmptyCodes) -> Row:
    """As `select_features`: with a cell for each group of dummies, and NaN for each code."""
    if not (dummies or codes):
        return row
    changed: Row = {}
    for group, members in dummies.items():
        flags = _numbers(row, members, _number)
        ones = flags.count(1)
        if group in row or ones > 1 or ones + flags.count(0) < len(flags):
            raise NeedsTable
        changed[group] = members[flags.index(1)] if ones else None
    for name, cell in zip(codes, _numbers(row, list(codes), _number), strict=True):
        if float(cell) in codes[name]:
            changed[name] = math.nan
        elif type(row[name]) is np.float32:  # to which a table rounds the codes
            raise NeedsTable
    return row | changed


class RowScorer(ABC):
    """A learner's acceptance score. It never changes once built, so threads can share it.

    A row's *inputs* hold one number for each of `names`: first the numeric columns, with NaN for an
    empty cell, and then what each other column's `reader` makes of its cell.
    """

    def __init__(self, features: pd.Index, readers: Mapping[int, Callable[[Any], float]]) -> None:
        numeric = [position for position in range(len(features)) if position not in readers]
        self._order = [*numeric, *readers]
        self.names: list[Hashable] = features[self._order].tolist()
        self._numeric = self.names[: len(numeric)]
        self._readers = list(zip(self.names[len(numeric) :], readers.values(), strict=True))

    def inputs(self, row: Row) -> list[float]:
        """From a row that is `selected`."""
        inputs = _numbers(row, self._numeric, _spelt_number)
        try:
            inputs += [read(row[name]) for name, read in self._readers]
        except (KeyError, OverflowError, UnicodeError):
            raise NeedsTable from None
        return inputs

    @abstractmethod
    def score(self, inputs: list[float]) -> float:
        """Positive if the row is accepted, and negative if not."""

    def contributions(self, inputs: list[float], typical: list[float]) -> list[float]:
        """The score that each input adds, against the typical one in its place."""
        raise NeedsTable


class LinearScorer(RowScorer):
    """`sign` turns the linear score into the acceptance score.

    A table settles scores within `tie` of zero, and empty cells whose term is NaN or not given.
    """

    def __init__(self, features: pd.Index, linear: Linear, sign: int, tie: float = 0.0) -> None:
        readers = _category_readers(linear.codes, {p: sign * t for p, t in linear.terms.items()})
        readers |= {p: _text_reader(sign * weights) for p, weights in linear.words.items()}
        super().__init__(features, readers)
        numeric = self._order[: len(self._numeric)]
        empty = np.full(len(features), np.nan) if linear.empty is None else linear.empty
        self._slopes = (sign * linear.slopes[numeric]).tolist() + [1.0] * len(readers)
        self._empty = (sign * empty[self._order]).tolist()
        self._intercept = sign * float(linear.intercept)
        # Two sums of the same terms, in any order, differ by less than this share of their size.
        self._rounding = 2 * (len(features) + 2) * sys.float_info.epsilon
        self._tie = tie + self._rounding * abs(self._intercept) + sys.float_info.min
        if linear.words:  # whose terms are sums themselves
            self._tie += 1e-13 * sum(np.linalg.norm(each) for each in linear.words.values())

    def score(self, inputs: list[float]) -> float:
        terms = list(map(mul, self._slopes, inputs))
        if math.isnan(score := sum(terms, self._intercept)):
            score = sum(terms := self._terms(inputs), self._intercept)
        room = (abs(score) - self._tie) / self._rounding
        # The first is a quick bound on the second. NaN passes neither.
        if room > len(terms) ** 0.5 * math.hypot(*terms) or room > sum(map(abs, terms)):
            return score
        raise NeedsTable

    def contributions(self, inputs: list[float], typical: list[float]) -> list[float]:
        pairs = zip(self._terms(inputs), self._terms(typical), strict=True)
        return [own - usual for own, usual in pairs]

    def _terms(self, inputs: list[float]) -> list[float]:
        terms = zip(map(mul, self._slopes, inputs), self._empty, strict=True)
        return [term if term == term else empty for term, empty in terms]


class FacesScorer(RowScorer):
    """The least of several scores of the same numeric columns."""

    def __init__(self, features: pd.Index, faces: list[LinearScorer]) -> None:
        super().__init__(features, {})
        self._faces = faces

    def score(self, inputs: list[float]) -> float:
        return min(face.score(inputs) for face in self._faces)


class TreesScorer(RowScorer):
    """`sign` turns the sum of the leaves into the acceptance score, which is a table's exactly."""

    def __init__(self, features: pd.Index, trees: Trees, sign: int) -> None:
        super().__init__(features, _category_readers(trees.codes, trees.ranks))
        places = np.append(np.argsort(self._order), -1)  # a leaf's feature is negative
        forest = trees.forest._replace(feature=places[np.maximum(trees.forest.feature, -1)])
        self._sums, self._round, self._sign = forest.scorer(), trees.round, sign
        self._pack = struct.Struct(f"{len(features)}d").pack

    def score(self, inputs: list[float]) -> float:
        cells = np.frombuffer(self._pack(*inputs))[None]  # quicker than np.array
        total: float = self._sums(self._round(cells)).item()
        return self._sign * total or -sys.float_info.min

    def contributions(self, inputs: list[float], typical: list[float]) -> list[float]:
        swapped = np.tile(np.array(inputs, np.float64), (len(inputs), 1))
        np.fill_diagonal(swapped, typical)
        return list((self.score(inputs) - self._sign * self._sums(self._round(swapped))).tolist())


def _category_readers(
    codes: Codes, values: Mapping[int, Array]
) -> dict[int, Callable[[Any], float]]:
    return {p: _category_reader(known, values[p].tolist()) for p, known in codes.items()}


def _category_reader(known: list[Hashable], values: list[float]) -> Callable[[Any], float]:
    """`values` has a number for each category, then for an empty cell and for an unknown one."""
    by_category, (empty, unknown) = dict(zip(known, values, strict=False)), values[-2:]
    spellings = set(map(spelling, known))

    def read(cell: Any) -> float:
        if type(cell) in _TEXTS:
            if cell in by_category:
                return by_category[cell]
            if spelling(cell) in spellings or not cell.isprintable():  # worth a message
                raise NeedsTable
            return unknown
        if abs(number := _number(cell)) >= 2**53:  # a table may round it
            raise NeedsTable
        return by_category.get(number, unknown) if number == number else empty

    return read


def _text_reader(weights: pd.Series) -> Callable[[Any], float]:
    by_word = weights.to_dict()

    def read(cell: Any) -> float:
        if type(cell) in _TEXTS:
            found = [by_word[word] for word in words_of(cell) if word in by_word]
            return math.fsum(found) / math.sqrt(len(found) or 1)
        if (number := _number(cell)) == number:
            raise NeedsTable
        return 0.0

    return read


def _numbers(row: Row, names: Sequence[Hashable], read: Callable[[Any], float]) -> list[float]:
    """These cells as finite numbers, with NaN for an empty one."""
    try:
        cells = list(itemgetter(*names)(row)) if len(names) > 1 else [row[name] for name in names]
        if not _PYTHON_NUMBERS.issuperset(map(type, cells)):
            cells = [float(cell) if type(cell) in _NUMBERS else read(cell) for cell in cells]
        if math.isfinite(sum(cells, 0.0)) or not any(map(math.isinf, cells)):
            return cells
    except (KeyError, OverflowError):
        pass
    raise NeedsTable


def _spelt_number(cell: Any) -> float:
    return float(cell) if type(cell) in _TEXTS and _NUMERAL.fullmatch(cell) else _number(cell)


def _number(cell: Any) -> float:
    if cell is None or cell is pd.NA:
        return math.nan
    if type(cell) in _NUMBERS or (type(cell) is Decimal and cell.is_finite()):
        return float(cell)
    raise NeedsTable
