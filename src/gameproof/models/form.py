"""The model form: all there is to know of a classifier's decision, whichever library made it."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from gameproof.data.design import Design, Matrix
from gameproof.data.dummies import Dummies
from gameproof.data.table import Array, Table
from gameproof.data.values import is_sparse
from gameproof.models.forest import Forest
from gameproof.models.network import Network, expit
from gameproof.models.routes import Routes, Scored
from gameproof.threat.costs.geometry import Geometry, Halfspaces

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

# Rows as another library's estimator takes them: an array, a sparse matrix, a frame or texts.
Inputs: TypeAlias = Any
# The categories of each input column, by position, that a classifier reads as categories.
Codes: TypeAlias = dict[int, list[Hashable]]
LIGHTGBM_ZERO = float(np.float32(1e-35))


class Linear(NamedTuple):
    """A sum of one term per input column, as in the classifier's `decision_function`, if any.

    `slopes`, of shape (n_inputs,), holds the score per unit of each numeric input. `chances` turns
    scores into probabilities, if it is known how.

    The rest is for a classifier that reads raw cells itself. `empty`, of shape (n_inputs,), holds
    the term of an empty numeric cell. `terms` holds, for each input in `codes`, the term of each
    category, then of an empty cell and of an unknown category. `words` holds each text input's
    weights by word, and `in_bags` restates a geometric cost on raw columns as one on their words,
    with the weights of what then moves.
    """

    slopes: Array
    intercept: float
    codes: Codes
    chances: Callable[[Array], Array] | None = expit
    empty: Array | None = None
    terms: Mapping[int, Array] = {}
    words: Mapping[int, pd.Series] = {}
    in_bags: Callable[[Geometry | Halfspaces], tuple[Geometry | Halfspaces, Array]] | None = None
    rounding: float = 0.0  # in the library's sum, per size of its terms, if more than in float64

    def scores(self, table: Table) -> Array:
        """The score of each row of a table of the inputs, of shape (n_rows,)."""
        is_number = _numeric(table, [*self.codes, *self.words])
        numeric = table.names if is_number.all() else table.names_at(is_number)
        numbers, missing = table.matrix(numeric), table.with_missing(numeric)
        parts, weights = [numbers], self.slopes[is_number]
        if self.empty is not None and len(missing):
            parts, weights = list(_split_empty(numbers)), np.append(weights, self.empty[is_number])
        scores = Design(parts).times(weights) if len(numeric) else np.zeros(len(table))
        scores += self.intercept
        for position in [*self.codes, *self.words]:
            scores += self._term(table, position)
        return scores

    def terms_of(self, table: Table) -> Array:
        """What each input adds to each row's score, of shape (n_rows, n_inputs)."""
        is_number, terms = _numeric(table, [*self.codes, *self.words]), np.zeros((len(table), 0))
        if is_number.any():
            terms = table.dense(table.names[is_number]) * self.slopes[is_number]
        all_terms = np.zeros((len(table), len(table.names)))
        empty = 0.0 if self.empty is None else self.empty[is_number]
        all_terms[:, is_number] = np.where(np.isnan(terms), empty, terms)
        for position in [*self.codes, *self.words]:
            all_terms[:, position] = self._term(table, position)
        return all_terms

    def _term(self, table: Table, position: int) -> Array:
        """That of an input of categories or of words, of shape (n_rows,)."""
        name = table.names[position]
        if position in self.codes:
            return np.asarray(self.terms[position][table.codes(name, self.codes[position])])
        weights = self.words[position]
        return np.asarray(table.bag(name).unit_rows(weights.index) @ weights.to_numpy())


class Hashed(NamedTuple):
    """The categories of an input of which a classifier has `stored` only the `hashes`.

    Unless that list `is_whole`, the classifier may know further ones.
    """

    hashes: Callable[[Sequence[Hashable]], Array]
    stored: Array
    is_whole: bool

    def known(self, categories: Sequence[Hashable]) -> list[Hashable]:
        """Those of them that the classifier tells from a made-up one."""
        return list(compress(categories, np.isin(self.hashes(categories), self.stored)))

    def are_all(self, categories: Sequence[Hashable]) -> bool:
        """Whether it knows no others."""
        return self.is_whole and bool(np.isin(self.stored, self.hashes(categories)).all())


class Trees(NamedTuple):
    """The sum of a forest's leaves. Its features are the input columns, as `matrix` gives them.

    `round` gives numbers as the trees see them. A probability is the logistic function of
    `steepness` times the score, or the score itself if that is zero. Where there are `ranks`, they
    replace a column's codes; their last two are for an empty cell and an unknown category. A
    library that turns categories into numbers itself lends its function as `encode`, which may
    add features. Some of those may mix the categorical inputs in `entangled` with each other.
    `hashed` has the inputs whose categories have no names in `codes`. The classifier's own
    `predict` says the second class above the score `cutoff`, unless that is a probability.
    In those inputs with codes that are `in_order`, `encode` keeps the order of all numbers.
    """

    forest: Forest
    codes: Codes
    round: Callable[[Array], Array]
    steepness: float = 1.0
    rounding: float = 1e-12  # in the library's own sum of the leaves
    ranks: Mapping[int, Array] = {}
    encode: Callable[[Inputs], Array] | None = None
    in_order: frozenset[int] = frozenset()
    is_unbounded: bool = False  # the score passes for a probability, but may leave 0 to 1
    entangled: Collection[int] = ()
    hashed: Mapping[int, Hashed] = {}
    cutoff: float = 0.0

    def chances(self, scores: Array) -> Array:
        return np.asarray(expit(self.steepness * scores) if self.steepness else scores)

    def scores(self, table: Table) -> Array:
        """The score of each row of a table of the inputs, of shape (n_rows,)."""
        table.with_missing(table.names_at(_numeric(table, list(self.codes))))  # refuses infinity
        return self.forest.scores(self.matrix(table))

    def matrix(self, X: Inputs) -> Array:
        """The classifier's input as floats of shape (n_rows, n_inputs), with NaN for empty."""
        if isinstance(X, Table) and (self.encode or not X.is_frame):
            X = X.data
        if is_sparse(X):
            X = X.toarray()
        if self.encode:
            X = self.encode(X)
        elif self.codes or not isinstance(X, np.ndarray):
            table = X if isinstance(X, Table) else _by_position(X)
            names, numeric = table.names.tolist(), _numeric(table, list(self.codes))
            X = np.empty((len(table), len(names)))
            X[:, numeric] = table.dense(table.names_at(numeric))
            for position, known in self.codes.items():
                if (ranks := self.ranks.get(position)) is None:
                    ranks = np.append(np.arange(len(known)), [np.nan, np.nan])
                X[:, position] = ranks[table.codes(names[position], known)]
        return self.round(np.asarray(X, np.float64))

    def tests(self) -> tuple[Hashable, ...]:
        """A copy of all that decides a row's side at each node, unless there is an `encode`."""
        forest = self.forest
        arrays = [forest.feature, forest.threshold, forest.empty_side, forest.category_starts]
        arrays += [forest.categories, *self.ranks.values()]
        codes = tuple((position, *known) for position, known in self.codes.items())
        return self.round, codes, tuple(self.ranks), *(each.tobytes() for each in arrays)


class Mean(NamedTuple):
    """A weighted mean of the probabilities of other models, which are `Model.members`."""

    def chances(self, scores: Array) -> Array:
        return scores


class Faces(NamedTuple):
    """Accepts a row x if `normals @ x >= cutoffs`. `normals` has the shape (n_faces, n_inputs)."""

    normals: Array
    cutoffs: Array


Score: TypeAlias = Linear | Trees | Network | Mean | Faces | Routes[Scored]


@dataclass(frozen=True, eq=False)
class Form:
    """A model's whole decision. The raw columns `features` pass `steps`, and get a `score`.

    That rises toward the second class, and `sign` is 1 if that class is the favorable one, or else
    −1. A row is accepted if `sign` times its score is above `boundary`, which takes in every
    threshold and calibration around the classifier. `Faces` and `Routes` carry their own cutoffs
    and direction.

    A feature that is among the `dummies` is no raw column. Its category is the name of the member
    that is 1, and it is empty where none is.
    """

    features: pd.Index
    steps: list["BaseEstimator"]
    score: Score
    sign: int
    boundary: float
    dummies: Dummies

    def margins(self, table: Table) -> Array:
        """How far each row is above the boundary, of shape (n_rows,): positive if it is accepted.

        `table` holds just the `features`, in their order.
        """
        if self.steps or isinstance(self.score, Faces | Mean):
            raise TypeError("Only a score of raw columns has margins.")
        if isinstance(self.score, Routes):
            return self.score.margins(table)
        margins = self.score.scores(table)
        if self.sign < 0:
            return np.subtract(-self.boundary, margins, out=margins)
        return margins - self.boundary if self.boundary else margins


def as_lightgbm_sees(numbers: Array) -> Array:
    return np.where(np.abs(numbers) <= LIGHTGBM_ZERO, 0.0, numbers)


def in_float32(numbers: Array) -> Array:
    return numbers.astype(np.float32).astype(np.float64)


def _by_position(X: Inputs) -> Table:
    frame = pd.DataFrame(X.to_pandas() if hasattr(X, "to_pandas") else X)
    positions = pd.RangeIndex(frame.shape[1])
    return Table(frame.set_axis(positions, axis=1), positions, X)


def _numeric(table: Table, others: list[int]) -> Array:
    is_number = np.ones(len(table.names), bool)
    is_number[others] = False
    return is_number


def _split_empty(numbers: Matrix) -> tuple[Array, Array]:
    """A dense or CSR matrix with zero in its empty cells, and a mask of those, stored alike."""
    if not is_sparse(numbers):
        is_empty = np.isnan(numbers)
        return np.where(is_empty, 0, numbers), is_empty
    filled, marks = numbers.copy(), numbers.copy()
    marks.data = np.isnan(marks.data)
    filled.data[marks.data] = 0
    return filled, marks
