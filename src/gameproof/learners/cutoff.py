"""Hardt's optimal rule for linear and separable costs, and for the cheapest of several."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from gameproof._util.errors import ROW, InputError
from gameproof.data.dataset import Dataset
from gameproof.data.table import Array, Table
from gameproof.fitted.cutoff import FittedCutoff
from gameproof.learners.base import StrategicClassifier
from gameproof.solvers import cutoffs
from gameproof.solvers.sweep import best_cutoff, between
from gameproof.theory.bounds import accuracy_error
from gameproof.theory.finite import deadline_after, warn_out_of_time
from gameproof.threat.costs import MinCost
from gameproof.threat.costs.rules import TIE
from gameproof.threat.costs.separable import Claims
from gameproof.threat.threat import Threat, checked


class CutoffClassifier(FittedCutoff, StrategicClassifier, name="cutoff"):
    """Accept where c2(x) ≥ `cutoff_`, with the cutoff that is most accurate after gaming.

    For `LinearCost`, c2(x) is direction · x. Under `MinCost` a row must meet one cutoff per piece.
    Where every column can change, and every row is in the domain if there is one, no other rule
    does better on the training rows. If only a `share` of people game, no other cutoff does.

    Parameters
    ----------
    threat : Threat
        With a linear, separable or min cost. Several pieces need a `share` of 1.
    time_limit : float, optional
        Seconds for the search that several pieces can need when everyone games.

    Attributes
    ----------
    cutoff_
        A number, or one per piece. Infinite if rejecting or accepting everybody is best.
    accuracy_, upper_bound_
        On the training rows after gaming: this rule's accuracy, and what no rule exceeds under
        the conditions above. They differ only if the time ran out.
    coef_, intercept_
        The same rule as a linear model, for `LinearCost`.

    Notes
    -----
    On a finite domain the cutoff is a value that c2 takes there. Under a linear cost it lies midway
    between neighbouring values, or on a deserving row's value where that ties with a cheater's
    reach.

    Examples
    --------
    >>> import gameproof as gp
    >>> threat = gp.Threat(gp.LinearCost([1.0]), favorable=1, gain=2, who="everyone")
    >>> CutoffClassifier(threat).fit([[0], [1], [3], [4]], [0, 0, 1, 1]).cutoff_
    4.0
    """

    def error_bound(self, delta: float = 0.05) -> float:
        """How far `accuracy_` can be from the true accuracy, with probability 1 − delta.

        Holds for independently drawn rows, under the threat's stakes. Unequal row weights say
        nothing of how rows were drawn, so the bound is then 1, as it is for stakes by row.
        """
        check_is_fitted(self)
        stakes, mixed = self.threat_.stakes, 0 < self.threat_.share < 1
        return accuracy_error(self.class_sizes_, stakes, np.size(self.cutoff_), delta, mixed)

    def _is_logistic(self) -> bool:
        return False

    def _fit(self, data: Dataset) -> None:
        table = data.table
        deadline = deadline_after(self.time_limit)
        self._aim(table)
        gains = self.threat_.gains(table)
        levels = self._levels(table)
        if len(levels) > 1 and self.threat_.share < 1:
            raise InputError("With several pieces, the best cutoffs are known only for share = 1.")
        if len(levels) > 1 and not gains[self.threat_.gaming(data.deserving)].all():
            raise InputError("With several pieces, everybody who games must have a positive gain.")
        played, origins = self.threat_.with_idle_copies(data)
        gaming = np.pad(self.threat_.gaming(data.deserving), (0, played.size - data.size))
        solve = self._on_domain if isinstance(self._bound, Claims) else self._in_space
        found = solve(played, levels[:, origins], gains[origins], gaming, deadline)
        self._publish(found.cutoffs)
        self.accuracy_ = data.shares[1] + found.gain
        self.upper_bound_ = data.shares[1] + found.bound
        counts = data.sample_weight
        alike = counts is None or bool(((counts == counts.max()) | (counts == 0)).all())
        sizes = np.rint(data.effective_sizes) if alike else np.zeros(2)
        self.class_sizes_ = int(sizes[0]), int(sizes[1])
        if self.upper_bound_ > self.accuracy_:
            warn_out_of_time(self.accuracy_, self.upper_bound_)

    def _in_space(
        self, data: Dataset, levels: Array, gains: Array, gaming: Array, deadline: float
    ) -> cutoffs.Found:
        # A deserving person who must pay the whole gain stays out, but one who is already on the
        # cutoff is in. Levels that differ only by rounding count as equal.
        some = slice(None, None, len(gains) // 1024 + 1)
        typical = np.median(np.abs(levels[:, some]) + gains[some], axis=1, keepdims=True)
        slack = TIE / 4 * typical + 1e-300
        moves = gaming & (gains > 0)
        everyone = bool(moves.all())
        levels += gains * moves
        if not everyone and (loses_ties := moves == data.deserving).any():
            # The deserving who game must clear the cutoff, and cheaters who stay must miss it.
            levels += 2 * slack * np.sign(data.signed_weights) * loses_ties
        if len(levels) == 1:
            low, high, gain = best_cutoff(levels[0], data, slack.item() * (-1 if everyone else 1))
            return cutoffs.Found(np.array([between(low, high)]), gain, gain)
        values = data.signed_weights
        if not everyone:
            return cutoffs.against_cheaters(levels, levels - slack, values, in_space=True)
        levels -= slack * data.deserving
        attain = cutoffs.attainable_in_space(self._bound.direction, slack[:, 0] / 2)
        found = cutoffs.against_everyone(levels, values, attain, deadline)
        return cutoffs.widened(found, levels, attain, float(gains.max()))

    def _on_domain(
        self, data: Dataset, own: Array, gains: Array, gaming: Array, deadline: float
    ) -> cutoffs.Found:
        claims, matrix = self._bound, data.table.dense(self._features)
        if (stuck := (own - claims.starts(matrix) >= gains).all(axis=0) & (gains > 0)).any():
            raise InputError(
                f"In row {ROW}, c2(x) is not below c1(x) + gain. A cutoff is the "
                "best rule only if everybody can afford to claim their own point.",
                row=int(stuck.argmax()),
            )
        domain, reaches = claims.levels(claims.points), claims.reaches(matrix, gains)
        if len(own) == 1:
            return cutoffs.one_on_domain(domain[0], own[0], reaches[0], data, gaming)
        values = data.signed_weights
        if self.threat_.who == "cheaters":
            return cutoffs.against_cheaters(own, reaches, values, in_space=False)
        return cutoffs.against_everyone(
            reaches, values, cutoffs.attainable_on_domain(domain), deadline
        )

    def _readable(self, table: Table) -> pd.Index:
        """Just the directions' columns, where all go by name."""
        features, cost = self.threat.features(table), self.threat.cost
        pieces = cost.pieces if isinstance(cost, MinCost) else [cost]
        named = cost.named_columns() if all(piece.named_columns() for piece in pieces) else []
        if named and table.has_names and all(name in features for name in named):
            return features[features.isin(named)]
        return features


def strategic_maximum(
    X: object, y: ArrayLike, threat: Threat, sample_weight: ArrayLike | None = None
) -> float:
    """The highest accuracy that any rule reaches on this population once it is gamed.

    The cost is one that `CutoffClassifier` takes. A domain must hold every row. As for a floor,
    all game whatever the threat's `share`.
    """
    threat = clone(checked(threat)).set_params(share=1.0)
    model = CutoffClassifier(threat, time_limit=None).fit(X, y, sample_weight)
    if isinstance(claims := model._bound, Claims):
        points = np.concatenate([claims.points, Table.of(X).dense(claims.columns)])
        if len(np.unique(points, axis=0)) > len(np.unique(claims.points, axis=0)):
            raise InputError("The best cutoff is the best rule only if every row is in the domain.")
    return float(model.accuracy_)
