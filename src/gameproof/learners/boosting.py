"""Boosted trees that are trained for a threat."""

import math
import warnings
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from pydantic import Field, StrictInt
from scipy.special import expit
from scipy.stats import rankdata
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from gameproof._util.progress import progress
from gameproof._util.schema import Content, Positive, PositiveInt, Schema
from gameproof._util.threads import map_threads
from gameproof.data.dataset import Dataset
from gameproof.data.table import Array, Table
from gameproof.fitted.boosting import FittedBoosting
from gameproof.learners.base import StrategicClassifier
from gameproof.learners.bounds import training_bounds
from gameproof.learners.groups import Grouping, regrouped, shuffled_folds
from gameproof.learners.logistic import StrategicLogisticRegression
from gameproof.models.adapters.lightgbm import read_lightgbm
from gameproof.models.forest import Forest
from gameproof.models.form import Linear, Trees, as_lightgbm_sees
from gameproof.models.stairs import constant, slope_stairs, stairs
from gameproof.search.actions import ActionSet
from gameproof.search.row_rules import stated_bounds
from gameproof.threat.costs.by_row import row_values
from gameproof.threat.costs.column import ColumnPrice
from gameproof.threat.costs.geometry import Ball


class _Style(NamedTuple):
    """How freely the trees grow. Small, random ones suit data in which little is left to find."""

    share: float  # of the linear score, from which they start
    options: Content
    reads_mirrors: bool


_BOLD = _Style(
    0.5,
    {"monotone_constraints_method": "intermediate", "min_data_in_leaf": 5, "max_bin": 511},
    reads_mirrors=True,
)
_CAUTIOUS = _Style(1.0, {"num_leaves": 4, "extra_trees": True}, reads_mirrors=False)
_PLENTY_PER_CLASS = 20_000  # rows, from which bold trees need no trial against cautious ones
_ENOUGH_PER_CLASS = 1800  # rows, from which one fold of three serves for that trial
_CLEAR = 2  # standard errors between the styles, which end that trial early
_SMALL = 10**6  # cells
_SAMPLE = 20_000


class _Parameters(Schema):
    n_estimators: PositiveInt
    learning_rate: Positive
    num_leaves: StrictInt = Field(ge=2, le=2**16)
    random_state: StrictInt | None


class StrategicBoostingClassifier(FittedBoosting, StrategicClassifier, name="boosting"):
    """LightGBM's trees on top of `StrategicLogisticRegression`, trained on rows after gaming.

    The trees are monotone in each changeable column. They see each person who games at the corner
    where every column has had the whole gain, which bounds every attack on them. The linear part
    shares the gain between the columns exactly. `audit` proves the floor of the sum. Under a norm
    or a quadratic cost, the trees may also rise with one copy of a column and fall with another.

    Parameters
    ----------
    threat : Threat
        With a feature, norm or quadratic cost.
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

    _parameters = _Parameters

    def fit_above(self, model: object, data: Dataset) -> Self:
        """`fit_dataset`, which starts from `model` if that is the default logistic fit to it."""
        usual = StrategicLogisticRegression(self.threat)
        if type(model) is type(usual) and model.get_settings() == usual.get_settings():
            self._given = model
        return self.fit_dataset(data)

    def _fit(self, data: Dataset) -> None:
        table = data.table
        linear = self.__dict__.pop("_given", None) or self._linear(data)
        self.trees_ = self._coding(linear.score_form())
        matrix = self.trees_.matrix(table.select(self._features).data)
        forest = self._grow(data, matrix, linear)
        self.trees_ = self.trees_._replace(forest=forest._replace(value=self._sign * forest.value))

    def _linear(self, data: Dataset) -> StrategicLogisticRegression:
        # A rough start serves the trees, and this learner has no `max_iter` to raise.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return StrategicLogisticRegression(self.threat_, tol=1e-6).fit_dataset(data)

    def _coding(self, linear: Linear) -> Trees:
        """Categories become ranks of their linear terms: LightGBM constrains only numbers."""
        ranks = {
            p: rankdata(self._sign * terms, "dense") - 1.0 for p, terms in linear.terms.items()
        }
        return Trees(Forest.joined([]), linear.codes, as_lightgbm_sees, ranks=ranks)

    def _grow(
        self,
        data: Dataset,
        matrix: Array,
        linear: StrategicLogisticRegression,
    ) -> Forest:
        table, (rows, gains) = data.table, self.threat_.players(data)
        if isinstance(ball := self.threat_.bind(table, self._features), Ball):
            return self._grow_in_ball(data, matrix, linear, ball)
        prices = {
            self._features.get_loc(name): price for name, price in self._prices(table).items()
        }
        some = slice(None, None, len(matrix) // _SAMPLE + 1)
        signs = np.zeros(matrix.shape[1], int)
        played, origins = self.threat_.with_idle_copies(data)
        corners, emptied = matrix[origins].copy(), {}
        by_name = {self._features[position]: price for position, price in prices.items()}
        bounds = training_bounds(by_name, table, self.threat_)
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
            own = row_values(self._features[position], price, table)
            reach = price.reach(matrix[rows, position], gains, {k: v[rows] for k, v in own.items()})
            corner, limits = reach[int(signs[position] > 0)], bounds.get(self._features[position])
            if limits is not None and limits.low is not None and limits.high is not None:
                start = matrix[rows, position]
                corner = corner.clip(
                    np.fmin(limits.low[rows], start), np.fmax(limits.high[rows], start)
                )
            corners[rows, position] = np.clip(corner, -1e18, 1e18)
            if (either := reach.empty & reach.has_numbers).any():
                emptied[position] = rows[either]
        base = self._staircases(
            linear.score_form(), np.vstack([matrix[some], corners[: len(matrix)][some]])
        )
        starts = base.scores(matrix)[origins]
        starts[rows] += linear.best_rises(table, rows, gains)
        # Whether an empty cell beats the best number is unknown, so such rows count half as each.
        twins = np.unique(np.concatenate([np.zeros(0, int), *emptied.values()]))
        both, weights = np.append(np.arange(played.size), twins), played.weights.copy()
        if len(twins):
            corners, weights[twins] = corners[both], weights[twins] / 2
            for position, members in emptied.items():
                corners[played.size + np.searchsorted(twins, members), position] = np.nan
        people = np.arange(data.size)[origins][both]
        return self._boost(table, corners, people, data, weights[both], base, starts[both], signs)

    def _grow_in_ball(
        self, data: Dataset, matrix: Array, linear: StrategicLogisticRegression, ball: Ball
    ) -> Forest:
        """Each changeable column gets a mirror: a copy that has the opposite sign, and moves so.

        The trees can then take any shape in a column, and the corner still bounds every attack.
        """
        table, (rows, gains) = data.table, self.threat_.players(data)
        played, origins = self.threat_.with_idle_copies(data)
        some = slice(None, None, len(matrix) // _SAMPLE + 1)
        width, movable = matrix.shape[1], self._features.get_indexer(ball.columns)
        signs, radii = np.zeros(width, int), np.zeros(width)
        signs[movable] = [
            _trend(matrix[some, p], data.deserving[some], data.weights[some]) for p in movable
        ]
        radii[movable] = 1 / ball.scale
        sources, signs = np.append(np.arange(width), movable), np.append(signs, -signs[movable])
        corners = matrix[origins][:, sources]
        corners[rows] += np.outer(gains ** (1 / ball.power), signs * radii[sources])
        if ball.p == math.inf:  # no gain to share, so a linear part only holds the trees back
            base, starts = constant(0.0), np.zeros(played.size)
        else:
            sample = np.vstack([matrix[some], corners[: len(matrix)][some, :width]])
            base = self._staircases(linear.score_form(), sample)
            starts = base.scores(matrix)[origins]
            starts[rows] += linear.best_rises(table, rows, gains)
        people = np.arange(data.size)[origins]
        forest = self._boost(table, corners, people, data, played.weights, base, starts, signs)
        return forest._replace(feature=np.append(sources, -1)[forest.feature])  # a leaf's is -1

    def _best_claims(
        self, table: Table, position: int, price: ColumnPrice, own: Array, rows: Array, gains: Array
    ) -> Array:
        """The highest rank that each of `rows` can have in a categorical column, from its `own`."""
        name, ranks = self._features[position], self.trees_.ranks[position]
        prices, known = {name: price}, {name: self.trees_.codes[position]}
        actions = ActionSet(table, prices, known, rows, stated_bounds(prices, table))
        places, best = np.arange(len(rows)), np.zeros(len(rows))
        counts = actions.affordable_claims(0, places, gains)
        for members, codes, _ in actions.price_lists(0, places):
            best[members] = np.maximum.accumulate(np.append(0, ranks[codes]))[counts[members]]
        return np.asarray(np.maximum(own, best))

    def _staircases(self, linear: Linear, sample: Array) -> Forest:
        """The linear acceptance score as trees, with steps where the rows of `sample` lie."""
        sign, forests = self._sign, [constant(self._sign * float(linear.intercept))]
        assert linear.empty is not None
        for position, (slope, empty) in enumerate(zip(linear.slopes, linear.empty, strict=True)):
            if position not in linear.codes:
                forests.append(
                    slope_stairs(position, sign * slope, sign * empty, sample[:, position])
                )
        for position, ranks in self.trees_.ranks.items():
            weights = sign * linear.terms[position][:-1]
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

        `people` gives, for each row of `matrix`, its row in `table`, and `weights` its weight.
        Columns of `matrix` beyond the model's own are mirrors.
        """
        import lightgbm

        deserving = data.deserving[people]
        weights = weights * np.count_nonzero(data.weights)
        settings: Content = {
            "objective": "binary",
            "num_leaves": int(self.num_leaves),
            "learning_rate": self.learning_rate,
            "seed": self.random_state or 0,
            "deterministic": True,
            "force_col_wise": True,
            "verbose": -1,
        }
        # LightGBM's threads cost more than they give on a small table, so ours train side by side.
        if is_small := matrix.size < _SMALL:
            settings["num_threads"] = 1

        def columns(style: _Style) -> slice:
            return slice(None if style.reads_mirrors else len(self._features))

        def train(rows: Array | slice, style: _Style) -> lightgbm.Booster:
            data = lightgbm.Dataset(
                matrix[rows, columns(style)],
                deserving[rows],
                weight=weights[rows],
                init_score=style.share * starts[rows],
            )
            with progress("Growing trees", self.n_estimators) as advance:
                options = settings | style.options
                options["num_leaves"] = min(options["num_leaves"], settings["num_leaves"])
                options["monotone_constraints"] = signs[columns(style)].tolist()
                return lightgbm.train(
                    options, data, self.n_estimators, callbacks=[lambda _: advance(1)]
                )

        def unseen_losses(test: Array, style: _Style) -> Array:
            unseen = matrix[test, columns(style)]
            scores = train(~test, style).predict(unseen, raw_score=True, num_threads=1)
            scores += style.share * starts[test]
            return np.asarray(weights[test] * expit(np.where(deserving[test], -4, 4) * scores))

        def best_by_validation(styles: list[_Style]) -> _Style:
            leaders = Grouping.of(table, self._features, self.threat_.person).leaders(table)
            folds = regrouped(shuffled_folds(data, 3, self.random_state), leaders, data)
            if not folds.any():
                return styles[0]
            gaps = np.zeros(0)
            for fold in range(1 if fewest >= _ENOUGH_PER_CLASS else folds.max() + 1):
                trial = partial(unseen_losses, folds[people] == fold)
                first, second = map_threads(trial, styles) if is_small else map(trial, styles)
                gaps = np.append(gaps, first - second)
                if abs(gaps.sum()) > _CLEAR * np.linalg.norm(gaps - gaps.mean()):
                    break
            return styles[int(gaps.sum() > 0)]

        styles = [_CAUTIOUS, _BOLD]
        fewest = np.bincount(data.deserving).min()
        tries_both = 30 <= fewest < _PLENTY_PER_CLASS
        style = best_by_validation(styles) if tries_both else styles[int(fewest >= 30)]
        trees = read_lightgbm(train(slice(None), style).model_to_string())
        return Forest.joined([base._replace(value=style.share * base.value), trees])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def trains_on_one_core(learner: object, data: Dataset) -> bool:
    """Whether it is boosting on so few cells that several fits gain by running side by side."""
    cells = data.size * len(data.preview.table.names)
    return isinstance(learner, StrategicBoostingClassifier) and cells < _SMALL


def _trend(values: Array, deserving: Array, weights: Array) -> int:
    """Whether the deserving rank higher (1) or lower (−1) in a column."""
    filled = ~np.isnan(values)
    sides, weights = deserving[filled], weights[filled]
    totals = np.bincount(sides, weights, minlength=2)
    sums = np.bincount(sides, weights * rankdata(values[filled]), minlength=2)
    return 1 if sums[1] * totals[0] >= sums[0] * totals[1] else -1
