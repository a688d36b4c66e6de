"""A model's decision in plain terms, from which every format is written.

A *feature* turns raw cells into one double per row. A *scorer* turns features into an acceptance
score, which accepts above zero. Where the model would refuse a row, an export gives no answer.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from gameproof._util.errors import InputError, NotExact, quoted
from gameproof.data.table import Array
from gameproof.fitted import FittedCutoff, FittedModel, FittedPolicy
from gameproof.models.forest import Forest
from gameproof.models.form import LIGHTGBM_ZERO, Faces, Linear, Trees
from gameproof.threat.costs.rules import TIE
from gameproof.threat.threat import Label

MOST_COLUMNS = 2000  # the rows that an export is tried on take memory by their square


class Number(NamedTuple):
    """The cell itself, with true as 1. It is empty if it is null, NaN or one of the `codes`.

    A row is refused if the cell is infinite, or if it is empty and `is_required`.
    """

    column: str
    codes: tuple[float, ...] = ()
    is_required: bool = False


class Category(NamedTuple):
    """`values` has one for each `known` category, then for an empty cell and an unknown category.

    The categories are all texts, which match letter for letter, or all doubles, with true as 1.
    """

    column: str
    known: tuple[str, ...] | tuple[float, ...]
    values: tuple[float, ...]

    @property
    def is_text(self) -> bool:
        return all(isinstance(category, str) for category in self.known)


class Group(NamedTuple):
    """Dummies. `values` has one for each of the `members` being 1, then one for none.

    A row is refused unless all members are 0 or 1, and at most one is 1.
    """

    members: tuple[str, ...]
    values: tuple[float, ...]


Feature: TypeAlias = Number | Category | Group


class Term(NamedTuple):
    """`slope` times the feature at this position, or `empty` where that is empty."""

    feature: int
    slope: float
    empty: float = 0.0


class Sum(NamedTuple):
    """The terms plus the intercept. With a `tie`, a sum within it of zero becomes `TINY`."""

    terms: tuple[Term, ...]
    intercept: float
    tie: float | None = None


# The lowest of some sums, or a forest that splits features by position, and only at thresholds.
# Adding a forest's leaves in the order of its roots gives the model's score to the last bit.
Scorer: TypeAlias = list[Sum] | Forest
TINY = float(np.finfo(np.float64).tiny)


@dataclass(frozen=True)
class Rule:
    """The score is the lower of `first` and `veto`, and above zero the row is accepted.

    Otherwise it gets the first of `checks` whose scorer is above zero, if the veto is too, and
    else it is rejected. `labels` holds the decision for a rejected and for an accepted row: a
    learner's classes, or "reject" and "accept". A policy's third decision is "check".
    """

    features: list[Feature]
    first: Scorer
    checks: dict[str, Scorer]
    veto: Scorer | None
    labels: tuple[Label, Label]
    is_policy: bool

    @property
    def scorers(self) -> list[Scorer]:
        return [self.first, *self.checks.values(), *([] if self.veto is None else [self.veto])]

    @property
    def columns(self) -> dict[str, bool]:
        """The raw columns that it reads, and whether each holds text rather than numbers."""
        return {
            column: isinstance(feature, Category) and feature.is_text
            for feature in self.features
            for column in columns_of(feature)
        }


def columns_of(feature: Feature) -> tuple[str, ...]:
    return feature.members if isinstance(feature, Group) else (feature.column,)


def column_names(model: FittedModel) -> list[str]:
    """The model's raw columns. Those that have no names are x0, x1 and so on."""
    unnamed = [f"x{position}" for position in range(model.n_features_in_)]
    return list(getattr(model, "feature_names_in_", unnamed))


def rule_of(model: FittedModel, checked: str | None = None) -> Rule:
    """With `checked`, a policy's rule for rows that this check has verified.

    Raises `InputError`, with the reason, for a model that cannot be exported.
    """
    _require_own(model)
    model.require_fitted()
    if model.n_features_in_ > MOST_COLUMNS:
        raise InputError(
            f"This model cannot be exported: it reads {model.n_features_in_:,} columns, and the "
            f"limit is {MOST_COLUMNS:,}. Train it on fewer, or use decide_one."
        )
    reader = _Reader(model)
    if not isinstance(model, FittedPolicy):
        if checked is not None:
            raise InputError(f"The model has no check {quoted(checked)}. Only a policy has checks.")
        rejected, accepted = model.classes_.tolist()[:: model._sign]
        return Rule(reader.features, reader.scorer(model), {}, None, (rejected, accepted), False)
    routes, route = model.routes_, model.route_after(checked)
    first = reader.scorer(routes.models[route])
    checks = {check.name: reader.scorer(each) for check, each in (() if route else routes.checks)}
    veto = None if routes.veto is None else reader.scorer(routes.veto)
    return Rule(reader.features, first, checks, veto, ("reject", "accept"), True)


def _require_own(model: object) -> None:
    if not (isinstance(model, FittedModel) and model.is_own()):
        raise InputError(
            f"Only gameproof's own learners and policies can be exported, not "
            f"{type(model).__name__}. Run it with the code that it came from."
        )


class _Reader:
    """Reads the learners of one model, and collects their `features`, each once."""

    def __init__(self, model: FittedModel) -> None:
        self.features: list[Feature] = []
        self._positions: dict[Feature, int] = {}
        self._model = model
        is_named = hasattr(model, "feature_names_in_")
        names = model.features_ if is_named else column_names(model)
        self._names = dict(zip(model.features_, names, strict=True))

    def scorer(self, learner: FittedModel) -> Scorer:
        _require_own(learner)
        try:
            form = learner.form()
        except NotExact:
            raise InputError(
                "This model cannot be exported: it decides with the Python functions of its cost."
            ) from None
        if isinstance(form.score, Trees):
            return self._forest(learner, form.score, form.sign)
        if isinstance(form.score, Faces):
            return self._cutoffs(learner, *form.score)
        assert isinstance(form.score, Linear)
        if isinstance(learner, FittedCutoff):
            normals = form.sign * form.score.slopes[None]
            return self._cutoffs(learner, normals, np.array([learner.cutoff_]))
        return [self._sum(learner, form.score, form.sign)]

    def _sum(self, learner: FittedModel, linear: Linear, sign: int) -> Sum:
        names, required = learner.features_, learner.required_columns()
        if linear.words:
            raise InputError(
                f"This model cannot be exported: it reads column {quoted(names[min(linear.words)])}"
                " as text, and only gameproof splits that into the same words. Use decide_one."
            )
        assert linear.empty is not None
        terms = []
        for position, name in enumerate(names):
            if position in linear.codes:
                values = sign * linear.terms[position]
                terms.append(Term(self._category(name, linear.codes[position], values), 1.0))
            else:
                slope, empty = sign * linear.slopes[position], sign * linear.empty[position]
                feature = self._number(learner, name, name in required)
                terms.append(Term(feature, float(slope), float(empty)))
        return Sum(tuple(terms), sign * float(linear.intercept))

    def _cutoffs(self, learner: FittedModel, normals: Array, cutoffs: Array) -> list[Sum]:
        # It refuses an empty cell in any of these, also where that has no weight.
        read = {name: self._number(learner, name, True) for name in learner.required_columns()}
        if np.isinf(cutoffs).any():  # it accepts everybody or nobody
            idle = tuple(Term(feature, 0.0) for feature in read.values())
            return [Sum(idle, -float(np.sign(cutoffs.max())))]
        sums = []
        for normal, cutoff in zip(normals.tolist(), cutoffs.tolist(), strict=True):
            weights = zip(learner.features_, normal, strict=True)
            terms = [Term(read[name], w) for name, w in weights if w]
            sums.append(Sum(tuple(terms), -cutoff, TIE / 4 * abs(cutoff)))
        return sums

    def _forest(self, learner: FittedModel, trees: Trees, sign: int) -> Forest:
        features = [
            self._category(name, trees.codes[position], trees.ranks[position])
            if position in trees.codes
            else self._number(learner, name, False)
            for position, name in enumerate(learner.features_)
        ]
        # LightGBM sees all numbers near zero as zero, so a split among them lies at their edge.
        threshold = trees.forest.threshold
        edge = np.where(threshold < 0, np.nextafter(-LIGHTGBM_ZERO, -np.inf), LIGHTGBM_ZERO)
        return trees.forest._replace(
            feature=np.array([*features, -1])[np.maximum(trees.forest.feature, -1)],
            threshold=np.where(np.abs(threshold) <= LIGHTGBM_ZERO, edge, threshold),
            value=sign * trees.forest.value,
        )

    def _number(self, learner: FittedModel, name: Hashable, is_required: bool) -> int:
        codes = {*self._model.empty_codes_.get(name, ()), *learner.empty_codes_.get(name, ())}
        return self._add(Number(self._names[name], tuple(sorted(map(float, codes))), is_required))

    def _category(self, name: Hashable, known: list[Hashable], values: Array) -> int:
        column, listed = self._names[name], values.tolist()
        if members := self._model.dummies_.get(column):
            by_member = dict(zip(known, listed, strict=False))
            chosen = [by_member.get(member, listed[-1]) for member in members]
            return self._add(Group(tuple(members), (*chosen, listed[-2])))
        texts = tuple(each for each in known if isinstance(each, str))
        numbers = tuple(float(each) for each in known if isinstance(each, int | float))
        if texts and numbers:
            raise InputError(
                f"This model cannot be exported: column {quoted(column)} holds both texts and "
                "numbers as categories. Train it with one type in that column."
            )
        if any(isinstance(each, int) and abs(each) >= 2**53 for each in known):
            raise InputError(
                f"This model cannot be exported: the categories of column {quoted(column)} are "
                "numbers too long for a double. Train it with that column as text."
            )
        return self._add(Category(column, texts or numbers, tuple(listed)))

    def _add(self, feature: Feature) -> int:
        if feature not in self._positions:
            self._positions[feature] = len(self.features)
            self.features.append(feature)
        return self._positions[feature]
