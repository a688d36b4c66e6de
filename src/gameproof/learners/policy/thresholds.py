"""Choose a policy's thresholds: the least loss on rows as if held out, within the limits."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from gameproof._util.errors import InputError
from gameproof.data.table import Array
from gameproof.models.routes import ACCEPTED, REJECTED, route_of
from gameproof.threat.checks import Limits

FAR = 1e6  # a threshold that no score reaches
VETO = -1  # its place among the models
_VETO_PART = 0.3  # of the limit on rejections
_STEPS = 10  # thresholds of the first model from which the others are set
_NUISANCE = 1e-9  # of a check, as a share of the mean stake, so that none is asked for in vain
_SMOOTHING = 0.05  # share of the thresholds over which the loss is averaged


class HeldOut(NamedTuple):
    """Rows with the acceptance scores of models that did not see them, or estimates of those.

    `weights` are sample weights, `stakes` the cost of a mistake on each row, and `share` its
    chance of gaming; all of shape (n_rows,). The scores have the shape (n_models, n_rows): the
    first model, that of each check, and the veto, which is infinite if there is none. `best` is the
    highest score with which a row can end a route, and `claimed` that with which it can begin it.
    """

    deserving: Array
    weights: Array
    stakes: Array
    share: Array
    honest: Array
    best: Array
    claimed: Array


class Outcome(NamedTuple):
    """Sums over rows under the sample weights. The last two are of cheaters, if all game."""

    loss: Array
    rejected: Array
    checked: Array
    cheaters_checked: Array
    stopped: Array


def allowance(limit: float | None, weights: Array, name: str) -> float:
    """How much of these deserving rows' weight a limit allows, for it to hold on new rows.

    A threshold at the k-th lowest of n scores has k − 1 of them below it, but k in n + 1 new ones.
    """
    if limit is None or limit == 1:
        return math.inf
    if limit == 0 and name == "max_checked":
        return 0.0
    total = float(weights.sum())
    one = float(weights @ weights) / total
    if (allowed := limit * (total + one) - one) < -1e-9 * one:
        nearest = 10 ** math.floor(math.log10(one / (total + one)) - 1)
        nearest *= math.ceil(one / (total + one) / nearest)
        raise InputError(
            f"{name}={limit:g} is too small to keep with {total / one:,.0f} deserving rows to set "
            f"it on. The nearest limit that can be kept is {nearest:.2g}. Use that, or more rows."
        )
    return max(allowed, 0) + 1e-9 * one


@dataclass(frozen=True, eq=False)
class Tuner:
    """Sets one threshold per model. `costs` holds each route's, and zero for a rejection."""

    rows: HeldOut
    costs: Array
    limits: Limits

    def best(self) -> Array:
        """The thresholds, of shape (n_models,).

        Each is the best one given the others, after a grid on the first.
        """
        most = self.limits.max_checked
        top = 1.0 if most is None else min(most + (self.limits.max_rejected or 0.5), 1)
        chosen = min(self._tried(top, self._most_checked), key=lambda t: float(self.at(t).loss))
        models = list(range(len(chosen) - 1))
        if self._sweeps_veto:
            models = [VETO, *reversed(models)]
        return self._improved(chosen, models, self._most_checked)

    def frontier(self) -> list[Outcome]:
        """What the policy could do with fewer or more checks, at its limit on rejections."""
        return [self.at(each) for each in self._tried(1.0, math.inf)]

    def at(self, thresholds: Array) -> Outcome:
        return Outcome._make(self._outcomes(self._passes(thresholds)).sum(axis=1))

    def _tried(self, top: float, most_checked: float) -> Iterator[Array]:
        """Thresholds within the limits. The first model refuses up to the share `top` of people."""
        start = np.append(np.full(len(self.costs) - 1, FAR), self._first_veto())
        alone = self._swept(start, ACCEPTED, most_checked)
        assert alone is not None  # accepting everybody keeps every limit
        yield alone
        checks, grid = list(range(1, len(start) - 1)), self._grids[ACCEPTED][0]
        places = np.linspace(0, top, _STEPS + 1)[1:] * (len(grid) - 1)
        for start[ACCEPTED] in np.unique(grid[places.astype(int)]) if checks else []:
            found = []
            for first in checks:  # the one that is set first may use up the limits
                if (tried := self._swept(start, first, most_checked)) is not None:
                    others = [*checks[first:], *checks[:first]]
                    found.append(self._improved(tried, others, most_checked))
            if found:
                yield min(found, key=lambda each: float(self.at(each).loss) if found[1:] else 0)

    def _improved(self, thresholds: Array, models: list[int], most_checked: float) -> Array:
        """After a sweep of each of these models in turn. A single one has just had its sweep."""
        if len(models) > 1:
            for model in models:
                if (better := self._swept(thresholds, model, most_checked)) is not None:
                    thresholds = better
        return thresholds

    def _swept(self, thresholds: Array, model: int, most_checked: float) -> Array | None:
        """With the best threshold for one model, or None if none keeps the limits.

        A row's outcome changes only where the threshold passes one of its three scores, so the
        sums at all thresholds are running sums of those changes.
        """
        (grid, places), passes = self._grids[model], self._passes(thresholds)
        passes[:, model] = True
        before = self._outcomes(passes)[:3]
        changes = np.zeros((3, len(grid) + 1))
        changes[:, 0] = before.sum(axis=1)
        for kind, place in enumerate(places[: 3 if self.costs.any() else 2]):
            passes[kind, model] = False
            after = self._outcomes(passes)[:3]
            changes += [np.bincount(place, each, len(grid) + 1) for each in after - before]
            before = after
        loss, rejected, checked = changes.cumsum(axis=1)[:, :-1]
        if not (fits := (rejected <= self._most_rejected) & (checked <= most_checked + 1e-9)).any():
            return None
        # The very lowest point of a jagged curve is mostly luck.
        smooth = uniform_filter1d(loss, int(_SMOOTHING * len(grid)) | 1, mode="nearest")
        result = thresholds.copy()
        result[model] = grid[np.argmin(np.where(fits, smooth + 0.1 * loss, np.inf))]
        return result

    def _passes(self, thresholds: Array) -> Array:
        """Shape (3, n_models, n_rows), for the honest, the best and the claimed scores."""
        return np.asarray(self._scores >= thresholds[:, None])

    def _outcomes(self, passes: Array) -> Array:
        """Shape (5, n_rows): the terms of `Outcome`."""
        rows, (honest, best, claimed) = self.rows, passes[:, :VETO] & passes[:, VETO:]
        rejected, gets_in = ~honest.any(axis=0), best.any(axis=0)
        checked = ~(rejected | honest[ACCEPTED])
        loss = rows.stakes * (rejected == rows.deserving)
        gamed = rows.stakes * (gets_in != rows.deserving)
        if self.costs.any():
            costs, may_be_asked = self.costs[:REJECTED, None], ~honest[ACCEPTED]
            paid = self.costs[route_of(honest)]
            dearest_in, dearest_out = ((costs * x).max(axis=0) for x in (best, claimed))
            worst = np.maximum(gamed + dearest_in * may_be_asked, dearest_out * may_be_asked)
            loss, gamed = loss + paid, np.where(rows.deserving, gamed + paid, worst)
        loss += rows.share * (gamed - loss) + self._nuisance * checked
        good, bad = self._class_weights
        terms = loss * rows.weights, good * rejected, good * checked, bad * checked, bad * ~gets_in
        return np.array(terms)

    def _first_veto(self) -> float:
        """It gets a fixed part of a limit on rejections. Without a limit, a sweep sets it."""
        scores, limit = self.rows.honest[VETO], self.limits.max_rejected
        if self._sweeps_veto or np.isinf(scores[0]) or limit is None:
            return -FAR
        grid, places = self._grids[VETO]
        below = np.bincount(places[0], self._class_weights[0], len(grid) + 1).cumsum()[:-1]
        return float(grid[below <= _VETO_PART * self._most_rejected][-1])

    @property
    def _sweeps_veto(self) -> bool:
        return math.isinf(self._most_rejected) and bool(np.isfinite(self.rows.honest[VETO, 0]))

    @cached_property
    def _grids(self) -> list[tuple[Array, Array]]:
        """For each model, the thresholds to try, and the first of them that each score fails."""
        grids = []
        for scores in self._scores.swapaxes(0, 1):
            own = np.unique(np.clip(scores[0, self._class_weights[0] > 0], -FAR / 2, FAR / 2))
            # Just below a score, so that rounding cannot reject those who have it.
            grid = np.concatenate([[-FAR], own - 1e-9 * (1 + np.abs(own)), [FAR]])
            grids.append((grid, grid.searchsorted(scores, side="right")))
        return grids

    @cached_property
    def _scores(self) -> Array:
        return np.array([self.rows.honest, self.rows.best, self.rows.claimed])

    @cached_property
    def _class_weights(self) -> tuple[Array, Array]:
        return self.rows.weights * self.rows.deserving, self.rows.weights * ~self.rows.deserving

    @cached_property
    def _nuisance(self) -> float:
        return _NUISANCE * float(self.rows.stakes.mean())

    @cached_property
    def _most_rejected(self) -> float:
        return allowance(self.limits.max_rejected, self._class_weights[0], "max_rejected")

    @cached_property
    def _most_checked(self) -> float:
        limit = self.limits.max_checked if len(self.costs) > 2 else None
        return allowance(limit, self._class_weights[0], "max_checked")
