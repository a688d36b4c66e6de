"""Hold the threat against people who applied twice: a rejected row, and then an accepted one."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from gameproof._util.errors import listing, quoted
from gameproof.data.table import Array, Table
from gameproof.data.values import find_value
from gameproof.models.model import Model
from gameproof.monitoring.samples import Sample
from gameproof.search.actions import ActionSet
from gameproof.search.search import Search
from gameproof.threat.costs.geometry import Geometry, Halfspaces
from gameproof.threat.costs.separable import Claims
from gameproof.threat.followers.following import differs
from gameproof.threat.formulas.formula import codes
from gameproof.threat.threat import Threat

_FIELDS = ["person", "period", "row", "columns", "price", "gain", "reason", "among_accepted"]
_ROUNDING = 1e-6  # a relative change this small comes from storing a number as float32


def repeats_in(
    samples: list[Sample], persons: Array, model: Model, threat: Threat
) -> tuple[pd.DataFrame, list[str]]:
    """The repeated applications that the threat rules out, and a note on how many they are.

    `samples` hold the rows of the persons who have several, in order, and `persons` numbers those
    rows. The frame is `Monitoring.repeats`.
    """
    samples = [each for each in samples if len(each.table)]
    if not samples:
        return pd.DataFrame(columns=_FIELDS), []
    accepted = np.concatenate([_accepted(each, model) for each in samples])
    order = np.argsort(persons, kind="stable")
    is_pair = (np.diff(persons[order]) == 0) & accepted[order[1:]]
    old, new = order[:-1][is_pair], order[1:][is_pair]
    was_accepted = accepted[old]
    if was_accepted.all():
        return pd.DataFrame(columns=_FIELDS), []

    table = Table.of(pd.concat([each.table.data for each in samples], ignore_index=True))
    changes = _Changes(Search(model, table, threat, None), threat, old, new)
    gains = threat.gains(table)[old]
    is_ruled_out = (changes.price >= gains) & (changes.price > 0)
    pairs = np.flatnonzero(is_ruled_out & ~was_accepted)
    pairs = pairs[np.argsort(new[pairs])]
    rows = new[pairs]
    periods = np.repeat([each.period for each in samples], [len(each.table) for each in samples])
    found = changes.explained(pairs, was_accepted).assign(
        person=table.column(threat.person).to_numpy()[rows],
        period=periods[rows],
        row=np.concatenate([each.positions for each in samples])[rows],
        price=changes.price[pairs],
        gain=gains[pairs],
    )
    note = (
        f"Of {(~was_accepted).sum():,} applications accepted after a rejection, {len(pairs):,} "
        "made changes that the threat calls impossible or too dear."
    )
    if len(pairs) and was_accepted.any():
        note += (
            f" Some changes are honest: {is_ruled_out[was_accepted].mean():.0%} of the "
            f"{was_accepted.sum():,} accepted after an acceptance made such changes too."
        )
    return found[_FIELDS], [note]


def _accepted(sample: Sample, model: Model) -> Array:
    with sample.naming_rows():
        return model.accepts(sample.table)


class _Changes:
    """What it costs to turn the rows `old` of a search's table into the rows `new`.

    Attributes
    ----------
    names : index
        The columns that the model reads, and those that they are computed from.
    changed, prices : arrays of shape (n_names, n_pairs)
        A price is infinite for an impossible change, and NaN where only the whole move has one.
    broken : bool array of shape (n_constraints, n_pairs)
    price : array of shape (n_pairs,)
    """

    def __init__(self, search: Search, threat: Threat, old: Array, new: Array) -> None:
        self._search, self._old, self._new = search, old, new
        self._table = threat.without_codes(search.table)
        followers = search.read_followers
        self.names = search.model.features.append(pd.Index(followers.columns)).unique()
        self.changed = np.array([self._differs(name) for name in self.names])
        prices = dict.fromkeys(self.names, np.full(len(old), np.inf))
        for name in followers.names:  # it follows for free, if anything behind it moved
            inputs = self.names.isin(followers.behind([name]).columns) & (self.names != name)
            prices[name] = np.where(self.changed[inputs].any(axis=0), 0, np.inf)
        whole = np.zeros(len(old))
        if isinstance(cost := search.cost, Geometry | Halfspaces | Claims):
            whole = self._whole_price(cost)
            for name in cost.columns:
                is_empty = self._table.column(name).isna().to_numpy()
                prices[name] = np.where(is_empty[old] == is_empty[new], np.nan, np.inf)
        for name in self.names.intersection(list(cost.prices)):
            own = self._word_prices(name) if cost.prices[name].rewords else self._cell_prices(name)
            is_traced = name in followers.names and cost.prices[name].slides
            prices[name] = own if is_traced else np.minimum(prices[name], own)
        self.prices = np.where(self.changed, [prices[name] for name in self.names], 0)
        holds = search.constraints.holding(search.table)
        self.broken = holds[:, old] & ~holds[:, new]
        self.price = np.where(self.broken.any(axis=0), np.inf, whole + np.nansum(self.prices, 0))

    def explained(self, pairs: Array, controls: Array) -> pd.DataFrame:
        """For these pairs: the columns at fault, the reason, and how often `controls` change those.

        `controls` marks pairs.
        """
        prices = self.prices[:, pairs]
        is_barred = np.isinf(prices)
        at_fault = np.where(is_barred.any(axis=0), is_barred, prices != 0)
        marks = np.vstack([at_fault, is_barred.any(axis=0), self.broken[:, pairs]])
        # Few patterns occur, so each is put in words once.
        patterns, places = np.unique(marks, axis=1, return_inverse=True)
        count, changed = len(self.names), self.changed[:, controls]
        found = []
        for pattern in patterns.T:
            columns, reason = self._reason(pattern[:count], pattern[count], pattern[count + 1 :])
            rate = changed[columns].all(axis=0).mean() if controls.any() else np.nan
            found.append((", ".join(map(str, self.names[columns])), reason, rate))
        frame = pd.DataFrame(found, columns=["columns", "reason", "among_accepted"])
        return frame.take(places.ravel()).reset_index(drop=True)

    def _reason(self, columns: Array, is_barred: bool, broken: Array) -> tuple[Array, str]:
        """A mask of the columns to blame, and why."""
        if is_barred and len(fixed := self.names[columns].difference(self._search.changeable)):
            return columns, f"{listing(fixed)} cannot change"
        if is_barred:
            return columns, f"{listing(self.names[columns])} cannot change in this way"
        if not broken.any():
            return columns, "too dear"
        constraint = self._search.constraints.formulas[broken.argmax()]
        return self.names.isin(constraint.inputs), f"breaks {quoted(constraint.text)}"

    def _differs(self, name: Hashable) -> Array:
        if not self._table.is_numeric(name):
            cells = pd.factorize(self._table.column(name))[0]
            return np.asarray(cells[self._old] != cells[self._new])
        cells = self._table.numbers(name)
        old, new = cells[self._old], cells[self._new]
        with np.errstate(over="ignore"):  # one period may hold float32
            is_rounded = (old.astype(np.float32) == new) | (new.astype(np.float32) == old)
        return np.asarray(differs(new, old) & ~is_rounded)

    def _whole_price(self, cost: Geometry | Halfspaces | Claims) -> Array:
        cells = np.nan_to_num(self._table.dense(cost.columns).astype(float))
        old, new = cells[self._old], cells[self._new]
        if not isinstance(cost, Claims):
            return cost.price(new - old)
        prices = np.maximum(cost.levels(new) - cost.starts(old), 0).min(axis=0)
        return np.where((old != new).any(axis=1), prices, 0)

    def _word_prices(self, name: Hashable) -> Array:
        price, present = self._search.cost.prices[name], self._table.bag(name).present
        old, new = present[self._old], present[self._new]
        kept = old.multiply(new).sum(axis=1)
        edits = np.column_stack([old.sum(axis=1) - kept, new.sum(axis=1) - kept])
        is_barred = edits[:, [price.drop_word is None, price.add_word is None]].any(axis=1)
        return np.where(is_barred, np.inf, price.word_prices(edits))

    def _cell_prices(self, name: Hashable) -> Array:
        search, table = self._search, self._search.table
        price, count = search.cost.prices[name], len(self._old)
        shown = table.categories(name) if price.is_categorical else []
        known = {name: [c for c in price.named_categories if find_value(c, shown) is None]}
        actions, goals = (
            ActionSet(table, {name: price}, known, rows, search.bounds)
            for rows in (self._old, self._new)
        )
        if price.slides and name in search.read_followers.names:
            followed = self._followed(name)
            is_reached = np.isclose(followed, goals.cells[0], _ROUNDING, 0, equal_nan=True)
            actions.cells[0] = np.where(is_reached, goals.cells[0], followed)
        (move,) = actions.moves(np.arange(count), goals.cells)
        prices = np.zeros(count)
        prices[move.rows] = move.prices
        if name not in actions.categories:  # a move stops at a bound, so it may fall short
            reached = actions.cells[0].copy()
            reached[move.rows] = move.values
            prices[(reached != goals.cells[0]) & ~np.isnan(goals.cells[0])] = np.inf
        return prices

    def _followed(self, name: Hashable) -> Array:
        """Where a follower gets for free, from the changes in the other columns."""
        followers = self._search.read_followers
        cells = followers.cells(self._search.table.take(self._old))
        inputs = [each for each in followers.columns if each not in followers.names]
        moved = {each: codes(self._table.column(each))[self._new] for each in inputs}
        return followers.values(cells, moved)[name]
