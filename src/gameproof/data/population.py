"""Labelled rows: who deserves acceptance, and how much each row counts."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import column_or_1d

from gameproof._util.errors import InputError, listing, suggestion
from gameproof.data.table import Array, Table
from gameproof.data.values import find_value
from gameproof.threat.threat import Scenario, Threat, non_negative

_HEAVIEST, _LIGHTEST = 1e100, 1e-100  # so that sums of squared weights are still numbers


@dataclass(frozen=True)
class Population:
    """The truth about some rows. `counts` holds row weights, or is None if all count alike.

    `whole` holds the `totals` of a larger table, if these rows are a part or a sample of one.
    """

    classes: Array
    deserving: Array
    counts: Array | None
    threat: Threat
    whole: tuple[float, float] | None = None

    @classmethod
    def of(cls, table: Table, y: Any, threat: Threat, sample_weight: Any = None) -> "Population":
        population = cls.of_part(table, y, threat, sample_weight)
        require_both(threat, population.classes, population.totals)
        return population

    @classmethod
    def of_part(
        cls, table: Table, y: Any, threat: Threat, sample_weight: Any = None
    ) -> "Population":
        """Of rows that may hold just one class."""
        classes, is_last = sorted_labels(y)
        if len(is_last) != len(table):
            raise InputError(f"There are {len(table):,} rows but {len(is_last):,} labels.")
        favors_last = find_value(threat.favorable, classes.tolist()) == len(classes) - 1
        deserving = is_last if favors_last else ~is_last
        return cls(classes, deserving, _row_counts(table, threat, sample_weight), threat)

    @cached_property
    def totals(self) -> tuple[float, float]:
        """The summed row weights of the cheaters and of the deserving."""
        if self.counts is None:
            deserving = np.count_nonzero(self.deserving)
            return float(len(self.deserving) - deserving), float(deserving)
        cheaters, deserving = np.bincount(self.deserving, self.counts, minlength=2)
        return float(cheaters), float(deserving)

    @cached_property
    def shares(self) -> tuple[float, float]:
        """The shares of accuracy that rest on the cheaters and on the deserving."""
        return class_shares(self.threat, self.whole or self.totals)

    @cached_property
    def weights(self) -> Array:
        """Row weights times stakes, which sum to 1 over the whole."""
        per_count = np.divide(self.shares, self.whole or self.totals)
        weights: Array = per_count[self.deserving.view(np.uint8)]
        return weights if self.counts is None else weights * self.counts

    @property
    def fractions(self) -> Array:
        """Row weights without stakes, which sum to 1 over the whole."""
        counts = np.ones(len(self.deserving)) if self.counts is None else self.counts
        return counts / sum(self.whole or self.totals)

    @property
    def signed_weights(self) -> Array:
        """What rejecting each row adds to the accuracy."""
        return np.asarray(self.weights * (1 - 2.0 * self.deserving))

    @cached_property
    def effective_sizes(self) -> Array:
        """How many equally weighted cheaters, and deserving rows, would be as informative."""
        return np.asarray(np.square(self.totals) / self.squares)

    @property
    def squares(self) -> Array:
        """The summed squares of each class's row weights."""
        if self.counts is None:
            return np.array(self.totals)
        return np.bincount(self.deserving, self.counts**2, minlength=2)

    @property
    def labels(self) -> Array:
        favors_last = bool(favorable_position(self.threat, self.classes))
        labels: Array = self.classes[(self.deserving == favors_last).view(np.uint8)]
        return labels

    def take(self, rows: Array) -> "Population":
        counts = None if self.counts is None else self.counts[rows]
        return Population(self.classes, self.deserving[rows], counts, self.threat)

    def players(self, table: Table) -> tuple[Array, Array]:
        """The rows that a learner expects to game, and their gains, which are positive."""
        gains = self.threat.gains(table)
        rows = np.flatnonzero(self.gaming(self.threat.who) & (gains > 0))
        return rows, gains[rows]

    def gaming(self, who: Scenario) -> Array:
        """Which rows game in a scenario."""
        return (
            ~self.deserving if who == "cheaters" else np.full_like(self.deserving, who != "nobody")
        )


def class_shares(threat: Threat, totals: Any) -> tuple[float, float]:
    """The shares of accuracy that rest on each class, given their summed row weights."""
    if (stakes := threat.stakes) == "balanced":
        return 0.5, 0.5
    cheaters, deserving = map(float, totals)
    if not isinstance(stakes, str):
        exponent = math.frexp(max(stakes.values()))[1]  # scaling by a power of two is exact
        cheaters *= math.ldexp(stakes["false_accept"], -exponent)
        deserving *= math.ldexp(stakes["false_reject"], -exponent)
        if min(cheaters, deserving) < _LIGHTEST * max(cheaters, deserving):
            raise InputError("The stakes leave one class no weight. Bring them closer together.")
    return cheaters / (cheaters + deserving), deserving / (cheaters + deserving)


def require_both(threat: Threat, classes: Array, totals: tuple[float, float]) -> None:
    if len(classes) == 1:
        raise InputError(f"The labels hold one class, {classes.tolist()[0]!r}; two are needed.")
    favorable_position(threat, classes)
    if not all(totals):
        raise InputError("The row weights are zero for all of one class; both must count.")
    if min(totals) < _LIGHTEST:
        raise InputError(f"The row weights of one class sum to under {_LIGHTEST:g}. Scale them up.")


def favorable_position(threat: Threat, classes: Array) -> int:
    """Whether the favorable label is the first or the second of two classes."""
    labels = np.asarray(classes).tolist()
    if len(labels) != 2:
        raise InputError(f"The model must decide between two classes, not {listing(labels)}.")
    position = find_value(threat.favorable, labels)
    if position is None:
        raise InputError(
            f"The favorable label {threat.favorable!r} is not one of the labels, "
            f"{labels[0]!r} and {labels[1]!r}. {suggestion(threat.favorable, labels)}"
        )
    return position


def sorted_labels(y: Any) -> tuple[Array, Array]:
    """The one or two labels, and which rows have the last. Two comparisons beat a sort."""
    if y is None:
        raise InputError("This requires y to be passed, but the target y is None.")
    if isinstance(y, str):
        raise InputError(f"Pass the labels themselves as y, such as X[{y!r}].")
    if not isinstance(y, pd.Series) or isinstance(y.dtype, np.dtype):
        y = np.asarray(y)
        y = y if y.ndim == 1 else column_or_1d(y, warn=True)
    if (empty := np.asarray(pd.isna(y))).any():
        raise InputError(
            f"The label is empty (NaN) in {empty.sum():,} rows, first in row {empty.argmax() + 1}. "
            "Fill or drop those rows."
        )
    if not len(y):
        raise InputError("There are no labels.")
    cells = y.array if isinstance(y, pd.Series) else y
    differs = np.asarray(cells != cells[0], bool)
    pair = cells[[0, int(differs.argmax())]]
    if not differs.any():
        return np.asarray(pair)[:1], ~differs
    if not np.array_equal(np.asarray(cells == pair[1], bool), differs):
        labels = pd.unique(cells).tolist()
        kind = "continuous values" if type_of_target(cells) == "continuous" else "classes"
        raise InputError(
            f"Only binary classification is supported, but the labels hold {len(labels):,} "
            f"{kind}: {listing(labels)}. Merge them into two."
        )
    classes = np.asarray(pair)
    if isinstance(classes[0], str) != isinstance(classes[1], str):
        raise InputError(f"The labels mix text and numbers: {listing(classes)}. Use one kind.")
    return (classes, differs) if classes[0] < classes[1] else (classes[::-1].copy(), ~differs)


def _row_counts(table: Table, threat: Threat, sample_weight: Any) -> Array | None:
    if isinstance(sample_weight, str):
        raise InputError(
            "Pass numbers as sample_weight, or name the column in the threat's weight."
        )
    if sample_weight is not None:
        try:
            counts = np.asarray(sample_weight, np.float64)
        except (OverflowError, TypeError, ValueError) as error:
            raise InputError(f"sample_weight must hold ordinary numbers: {error}.") from None
        if counts.shape != (len(table),):
            raise InputError(
                f"sample_weight has shape {counts.shape}, but there are {len(table):,} rows."
            )
        return _summable(counts, "sample_weight")
    if threat.weight is None:
        return None
    table.require(threat.weight, "holds the threat's row weights")
    return _summable(table.numbers(threat.weight), f"The weight in column {threat.weight!r}")


def _summable(weights: Array, what: str) -> Array:
    if non_negative(weights, what).max() > _HEAVIEST:
        raise InputError(
            f"{what} is over {_HEAVIEST:g} in row {weights.argmax() + 1}. Scale the weights down."
        )
    return weights
