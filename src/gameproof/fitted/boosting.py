"""A sum of trees."""

from collections.abc import Hashable
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field, StrictFloat

from gameproof._util.errors import InputError
from gameproof._util.schema import Content, Schema, validated
from gameproof.fitted.base import FittedModel
from gameproof.fitted.one_row import TreesScorer
from gameproof.fitted.state import (
    Count,
    Items,
    Link,
    Weight,
    require_distinct,
)
from gameproof.models.forest import Forest
from gameproof.models.form import Codes, Trees, as_lightgbm_sees
from gameproof.models.stairs import constant
from gameproof.threat.costs import Cost, FeatureCost, NormCost, QuadraticCost
from gameproof.threat.threat import Label, Threat


class _Fitted(Schema):
    """The fields of `Forest`, which tests only numbers here, and the columns read as ranks."""

    roots: Items[Count] = Field(min_length=1)
    children: Items[tuple[Link, Link]]
    feature: Items[Link]
    threshold: Items[StrictFloat]
    empty_side: Items[Literal[0, 1]]
    value: Items[Weight]
    categories: Items[tuple[Count, Items[Label], Items[Weight]]]


class FittedBoosting(FittedModel, name="boosting"):
    trained_by = "StrategicBoostingClassifier"
    usable_costs: ClassVar[tuple[type[Cost], ...]] = (FeatureCost, NormCost, QuadraticCost)
    trees_: Trees

    def __init__(
        self,
        threat: Threat,
        n_estimators: int = 100,
        learning_rate: float = 0.1,
        num_leaves: int = 31,
        random_state: int | None = 0,
    ) -> None:
        self.threat = threat
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.num_leaves = num_leaves
        self.random_state = random_state

    @property
    def categories_(self) -> dict[Hashable, list[Hashable]]:
        return {self._features[position]: names for position, names in self.trees_.codes.items()}

    def _lower_score(self, amount: float) -> None:
        shift = constant(-self._sign * float(np.clip(amount, -1e6, 1e6)))
        self.trees_ = self.trees_._replace(forest=Forest.joined([self.trees_.forest, shift]))

    def score_form(self) -> Trees:
        return self.trees_

    def _row_scorer(self) -> TreesScorer:
        return TreesScorer(self._features, self.trees_, self._sign)

    def _get_fitted(self) -> Content:
        trees = self.trees_
        forest = trees.forest._replace(threshold=np.nan_to_num(trees.forest.threshold))
        return {name: getattr(forest, name).tolist() for name in _Fitted.model_fields} | {
            "categories": [(int(p), c, trees.ranks[p].tolist()) for p, c in trees.codes.items()]
        }

    def _set_fitted(self, fitted: Content) -> None:
        state = validated(_Fitted, fitted, "the fitted values")
        self.trees_ = _checked_trees(state, len(self._features))


def _checked_trees(state: _Fitted, width: int) -> Trees:
    """Compiled code walks these arrays unchecked, so they must be a forest on the right columns."""
    arrays = [np.array(getattr(state, name)) for name in Forest._fields[:6]]
    roots, children, feature = arrays[:3]
    size, splits = len(feature), np.flatnonzero(feature >= 0)
    is_forest = (
        all(len(array) == size for array in arrays[1:])
        and np.array_equal(np.sort(np.append(roots, children[splits])), np.arange(size))
        and (children[splits] > splits[:, None]).all()
        and feature.max() < width
        and all(p < width and len(ranks) == len(names) + 2 for p, names, ranks in state.categories)
    )
    if not is_forest:
        raise InputError("Its trees are malformed.")
    require_distinct([position for position, _, _ in state.categories], "its category columns")
    for position, names, _ in state.categories:
        require_distinct(names, f"the values of column {position}")
    forest = Forest.joined([Forest._make([*arrays, np.zeros(size + 1, int), np.zeros(0)])])
    codes: Codes = {position: list(names) for position, names, _ in state.categories}
    ranks = {position: np.array(ranks) for position, _, ranks in state.categories}
    return Trees(forest, codes, as_lightgbm_sees, ranks=ranks)
