"""Boosted trees that are trained for a threat."""

from collections.abc import Hashable
from itertools import product
from numbers import Integral
from typing import Any, ClassVar, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import rankdata

from gameproof._util.errors import InputError
from gameproof._util.progress import progress
from gameproof._util.threads import map_threads
from gameproof.data.dataset import Dataset
from gameproof.data.table import Array, Table
from gameproof.learners.base import StrategicClassifier
from gameproof.learners.groups import Grouping, regrouped, shuffled_folds
from gameproof.learners.logistic import StrategicLogisticRegression
from gameproof.models.adapters.lightgbm import as_lightgbm_sees, read_lightgbm
from gameproof.models.forest import Forest
from gameproof.models.form import Trees
from gameproof.models.stairs import constant, slope_stairs, stairs
from gameproof.threat.costs import Cost, FeatureCost
from gameproof.threat.costs.column import ColumnPrice
from gameproof.threat.threat import Threat

# How much of the linear score the trees start from, and how freely they grow. Small, random trees
# suit data in which little is left for them to find.
_Style: TypeAlias = tuple[float, dict[str, Any]]
_BOLD: _Style = (
    0.5,
    {"monotone_constraints_method": "intermediate", "min_data_in_leaf": 5, "max_bin": 511},
)
_CAUTIOUS: _Style = 1.0, {"num_leaves": 4, "extra_trees": True}
_PLENTY_PER_CLASS = 20_000  # rows, from which bold trees need no trial against cautious ones
_SAMPLE = 20_000


class StrategicBoostingClassifier(StrategicClassifier):
    """LightGBM's trees on top of `StrategicLogisticRegression`, trained on rows after gaming.

    The trees are monotone in each changeable column. They see each person who games at the corner
    where every column has had the whole gain, which bounds every attack on them. The linear part
    shares the gain between the columns exactly. `audit` proves the floor of the sum.

    Parameters
    ----------
    threat : Threat
        With a `FeatureCost`.
    n_estimators : int
    learning_rate : float
    num_leaves : int
        The most per tree. On small tables, cross-validation may prefer random trees of four leaves.
    random_state : int, optional

    Examples
    --------
    >>> import gameproof as gp
    >>> threat = gp.Threat(gp.FeatureCost({0: {"up": 1.0}}), favorable="yes", gain=2)
    >>> X, y = [[0], [1], [5], [6]] * 20, ["no", "no", "yes", "yes"] * 20
    >>> gp.audit(StrategicBoostingClassifier(threat).fit(X, y), X, y, threat).floor
    1.0
    """

    usable_costs: ClassVar[tuple[type[Cost], ...]] = (FeatureCost,)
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
    def categories_(self) -> dict[Hashable, list[Any]]:
        return {self._features[position]: names for position, names in self.trees_.codes.items()}

    def _fit(self, data: Dataset) -> None:
        table = data.table
        self._require_positive("n_estimators", "learning_rate", "num_leaves")
        self._require_type("n_estimators", Integral, "a whole number")
        self._require_type("random_state", Integral | None, "a whole number or None")
        if not (isinstance(self.num_leaves, Integral) and 2 <= self.num_leaves <= 2**16):
            raise InputError(f"num_leaves must be from 2 to 65,536, not {self.num_leaves!r}.")
        linear = self._linear(data)
        w = self._sign * linear.coef_[0]
        self.trees_ = self._coding(linear, w, table)
        matrix = self._matrix(table.select(self._features))
        forest = self._grow(data, matrix, linear)
        self.trees_ = self.trees_._replace(forest=forest._replace(value=self._sign * forest.value))

    def _linear(self, data: Dataset) -> StrategicLogisticRegression:
        return StrategicLogisticRegression(self.threat_).fit(
            data.table, data.labels, data.sample_weight
        )

    def _coding(self, linear: StrategicLogisticRegression, w: Array, table: Table) -> Trees:
        """Categories become ranks of their linear weights: LightGBM constrains only numbers."""
        codes, ranks, prices = {}, {}, self._prices(table)
        for name, known in linear.categories_.items():
            position = self._features.get_loc(name)
            weights = w[linear.encoding_.starts[name] :][: len(known) + 1]
            # As in the linear model, a made-up category counts as the worst one if any is priced.
            weights = np.append(weights, weights[:-1].min() if name in prices and known else 0.0)
            codes[position], ranks[position] = known, rankdata(weights, "dense") - 1.0
        return Trees(Forest.joined([]), codes, as_lightgbm_sees, ranks=ranks)

    def _grow(
        self,
        data: Dataset,
        matrix: Array,
        linear: StrategicLogisticRegression,
    ) -> Forest:
        table, (rows, gains) = data.table, self.threat_.players(data)
        prices = {
            self._features.get_loc(name): price for name, price in self._prices(table).items()
        }
        some = slice(None, None, len(matrix) // _SAMPLE + 1)
        signs = np.zeros(matrix.shape[1], int)
        corners, emptied = matrix.copy(), {}
        for position, price in prices.items():
            if position in self.trees_.codes:
                signs[position] = 1
                corners[rows, position] = self._best_claims(
                    table, position, price, matrix[rows, position], rows, gains
                )
                continue
            signs[position] = _trend(
                matrix[some, position], data.deserving[some], data.weights[some]
            )
            reach = price.reach(matrix[rows, position], gains)
            corners[rows, position] = np.clip(reach[int(signs[position] > 0)], -1e18, 1e18)
            if (either := reach.empty & reach.has_numbers).any():
                emptied[position] = rows[either]
        base = self._staircases(linear, np.vstack([matrix[some], corners[some]]))
        starts = base.scores(matrix)
        starts[rows] += linear._feature_reach(table, rows, gains)
        # Whether an empty cell beats the best number is unknown, so such rows count half as each.
        twins = np.unique(np.concatenate([np.zeros(0, int), *emptied.values()]))
        people, weights = np.append(np.arange(len(matrix)), twins), data.weights.copy()
        if len(twins):
            corners, weights[twins] = corners[people], weights[twins] / 2
            for position, members in emptied.items():
                corners[len(matrix) + np.searchsorted(twins, members), position] = np.nan
        return self._boost(table, corners, people, data, weights, base, starts[people], signs)

    def _best_claims(
        self, table: Table, position: int, price: ColumnPrice, own: Array, rows: Array, gains: Array
    ) -> Array:
        name, ranks = self._features[position], self.trees_.ranks[position]
        offers = pd.Series(price.offers(name, self.trees_.codes[position])).sort_values()
        best = np.maximum.accumulate(np.append(0, ranks[offers.index.to_numpy(int)]))
        stays = price.missing == "stays" and table.column(name).isna().to_numpy()[rows]
        return np.where(stays, own, np.maximum(own, best[np.searchsorted(offers, gains)]))

    def _staircases(self, linear: StrategicLogisticRegression, sample: Array) -> Forest:
        encoding, w = linear.encoding_, self._sign * linear.coef_[0]
        intercept = self._sign * float(linear.intercept_[0])
        forests = [constant(intercept)]
        for place, name in enumerate(encoding.numeric):
            position = self._features.get_loc(name)
            empty = w[place] * encoding.means[place] + (
                w[encoding.starts[name]] if name in encoding.starts else 0
            )
            forests.append(slope_stairs(position, w[place], empty, sample[:, position]))
        for position, ranks in self.trees_.ranks.items():
            weights = w[encoding.starts[self._features[position]] :][: len(ranks) - 1]
            points = np.arange(ranks.max() + 1)
            heights = np.zeros(len(points))  # an unknown category alone on its rank has no weight
            heights[ranks[:-1].astype(int)] = weights
            forests.append(stairs(position, points, heights, 0.0))
        return Forest.joined(forests)

    def _boost(
        self,
        table: Table,
        matrix: Array,
        people: Array,
        data: Dataset,
        weights: Array,
        base: Forest,
        starts: Array,
        signs: Array,
    ) -> Forest:
        """Add trees to `base`, which scores `starts`.

        `people` gives, for each row of `matrix`, its row in `table`.
        """
        import lightgbm

        deserving = data.deserving[people]
        weights = weights[people] * np.count_nonzero(weights)
        settings: dict[str, Any] = {
            "objective": "binary",
            "num_leaves": int(self.num_leaves),
            "learning_rate": self.learning_rate,
            "monotone_constraints": signs.tolist(),
            "seed": self.random_state or 0,
            "deterministic": True,
            "force_col_wise": True,
            "verbose": -1,
        }
        # LightGBM's threads cost more than they give on a small table, so ours train side by side.
        if is_small := matrix.size < 10**6:
            settings["num_threads"] = 1

        def train(rows: Any, share: float, style: dict[str, Any]) -> Any:
            data = lightgbm.Dataset(
                matrix[rows], deserving[rows], weight=weights[rows], init_score=share * starts[rows]
            )
            with progress("Growing trees", self.n_estimators) as advance:
                options = settings | style
                options["num_leaves"] = min(options["num_leaves"], settings["num_leaves"])
                return lightgbm.train(
                    options, data, self.n_estimators, callbacks=[lambda _: advance(1)]
                )

        def unseen_loss(trial: tuple[_Style, Array]) -> float:
            (share, style), test = trial
            scores = train(~test, share, style).predict(matrix[test], raw_score=True, num_threads=1)
            scores += share * starts[test]
            return float(weights[test] @ expit(np.where(deserving[test], -4, 4) * scores))

        def best_by_validation(styles: list[_Style]) -> _Style:
            leaders = Grouping.of(table, self._features, self.threat_.person).leaders(table)
            folds = regrouped(shuffled_folds(data, 3, self.random_state), leaders, data)
            if not folds.any():
                return styles[0]
            trials = list(product(styles, [folds[people] == k for k in range(folds.max() + 1)]))
            losses = (
                map_threads(unseen_loss, trials) if is_small else list(map(unseen_loss, trials))
            )
            return styles[int(np.reshape(losses, (len(styles), -1)).sum(axis=1).argmin())]

        styles = [_CAUTIOUS, _BOLD]
        fewest = np.bincount(data.deserving).min()
        tries_both = 30 <= fewest < _PLENTY_PER_CLASS
        share, style = best_by_validation(styles) if tries_both else styles[int(fewest >= 30)]
        trees = read_lightgbm(train(slice(None), share, style).model_to_string())
        return Forest.joined([base._replace(value=share * base.value), trees])

    def _matrix(self, table: Table) -> Array:
        positions = np.arange(len(self._features))
        table.with_missing(
            self._features[~np.isin(positions, list(self.trees_.codes))]
        )  # refuses infinity
        return self.trees_.matrix(table.data)

    def _score(self, table: Table) -> Array:
        return np.asarray(self._sign * self.trees_.forest.scores(self._matrix(table)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _trend(values: Array, deserving: Array, weights: Array) -> int:
    """Whether the deserving rank higher (1) or lower (−1) in a column."""
    filled = ~np.isnan(values)
    sides, weights = deserving[filled], weights[filled]
    totals = np.bincount(sides, weights, minlength=2)
    sums = np.bincount(sides, weights * rankdata(values[filled]), minlength=2)
    return 1 if sums[1] * totals[0] >= sums[0] * totals[1] else -1
