"""interpret's explainable boosting machines: a sum of tables over the bins of a few columns."""

from collections.abc import Hashable
from contextlib import suppress
from copy import copy
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator

from gameproof._util.errors import NotExact
from gameproof.data.table import Array
from gameproof.models.adapter import ClassifierAdapter, Values
from gameproof.models.forest import Forest
from gameproof.models.form import Codes, Inputs, Trees
from gameproof.models.registry import register
from gameproof.models.stairs import constant, table_tree

# A column's cuts, or the bin of each category's text. Bin 0 is for empty cells, −1 for unknown.
Bins: TypeAlias = Array | dict[str, int]


class _Machine(ClassifierAdapter):
    """Its trees test each cell's rank among the column's finest bins, which the library finds."""

    takes_unknown = True

    def score(self, model: BaseEstimator, X: Inputs) -> Trees:
        if model.link_ != "logit":
            raise NotExact(f"it has the link {model.link_!r}")
        finest = [_finest(levels) for levels in model.bins_]
        frame, codes = pd.DataFrame(X.toarray() if sparse.issparse(X) else X), {}
        for position, bins in enumerate(finest):
            if isinstance(bins, dict):
                codes[position] = _as_held(list(bins), cells := frame.iloc[:, position])
                if cells.dtype.kind in "biuf":
                    finest[position] = _around(bins)
        trees = [constant(np.asarray(model.intercept_).item())]
        for features, scores in zip(model.term_features_, model.term_scores_, strict=True):
            if not np.isfinite(scores).all():
                raise NotExact("some of its scores are not finite")
            # A term of several columns has coarser bins, at the level of their number.
            axes = [_ranks(model.bins_[j][: len(features)][-1], finest[j]) for j in features]
            table = scores[np.ix_(*(bins for bins, _ in axes))]
            trees.append(table_tree(features, [edges for _, edges in axes], table))
        encode = _ranker(model, finest).eval_terms
        in_order = frozenset(p for p in codes if not isinstance(finest[p], dict))
        return Trees(Forest.joined(trees), codes, np.asarray, encode=encode, in_order=in_order)

    def categories(self, model: BaseEstimator, values: Values) -> Codes:
        codes: Codes = {}
        for position, bins in enumerate(map(_finest, model.bins_)):
            if isinstance(bins, dict):
                known = list(map(_unspelt, bins))
                codes[position] = [*bins] if any(isinstance(k, str) for k in known) else known
        return codes


def _finest(levels: list[Bins]) -> Bins:
    """Bins that tell apart all that any of these does."""
    if isinstance(levels[0], dict):
        names = dict.fromkeys(name for level in levels for name in level)
        return {name: place for place, name in enumerate(names, 1)}
    return np.unique(np.concatenate([np.asarray(cuts) for cuts in levels]))


def _around(bins: dict[str, int]) -> Bins:
    """Cuts that give each of these categories a bin to itself, if all are numbers."""
    known = list(map(_unspelt, bins))
    # Beyond this, the library spells a whole number in two ways.
    if not all(isinstance(number, int | float) and abs(number) < 1e15 for number in known):
        return bins
    return np.union1d(numbers := np.array(known, float), np.nextafter(numbers, np.inf))


def _ranks(bins: Bins, finest: Bins) -> tuple[Array, Array]:
    """The bins from the empty to the unknown one, and the last rank of each that lies between."""
    if not isinstance(bins, dict):
        edges = np.append(np.searchsorted(np.asarray(finest), bins), len(finest))
        return np.append(np.arange(len(bins) + 2), -1), edges
    if isinstance(finest, dict):
        by_rank = [bins.get(name, -1) for name in finest]
    else:
        by_number = {_unspelt(name): place for name, place in bins.items()}
        by_rank = [-1, *(by_number.get(cut, -1) for cut in finest.tolist())]
    return np.array([0, *by_rank, -1]), np.arange(len(by_rank))


def _ranker(model: BaseEstimator, finest: list[Bins]) -> BaseEstimator:
    """A machine whose terms score each column by its rank: NaN if empty, and last if unknown."""
    ranker = copy(model)
    ranker.bins_ = [[bins] for bins in finest]
    ranker.feature_types_in_ = ["nominal" if isinstance(b, dict) else "continuous" for b in finest]
    ranker.term_features_ = [(position,) for position in range(len(finest))]
    counts = (len(bins) + (not isinstance(bins, dict)) for bins in finest)
    ranker.term_scores_ = [np.append(np.nan, np.arange(count + 1)) for count in counts]
    return ranker


def _as_held(names: list[str], cells: pd.Series) -> list[Hashable]:
    """The categories, which the library keeps as text, in the type of these cells."""
    held = cells.cat.categories if isinstance(cells.dtype, pd.CategoricalDtype) else cells
    kind = pd.api.types.infer_dtype(held)
    if kind == "boolean":
        return [False, True]
    are_numbers = kind in ("integer", "floating", "mixed-integer-float")
    return [_unspelt(name) if are_numbers else name for name in names]


def _unspelt(name: str) -> Hashable:
    """The number that the library would spell so, or else the name."""
    for kind in (int, float):
        with suppress(ValueError):
            if str(kind(name)) == name and not name.endswith((".0", "nan")):
                return kind(name)
    return name


register(_Machine(), "interpret", "ExplainableBoostingClassifier")
register(_Machine(), "interpret", "DPExplainableBoostingClassifier")
