"""What follows from each row's price of acceptance."""

from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd

from gameproof._util.errors import InputError
from gameproof.data.table import Array
from gameproof.data.words import uses_of_words
from gameproof.evaluation.details.sample import Sample, quick_limit
from gameproof.evaluation.snapshot import Trial
from gameproof.search.response import Response, response_of
from gameproof.search.routes import search_for
from gameproof.search.search import Search

# Both in multiples of the gain.
_MULTIPLES = np.arange(33) / 8
_BANDS = (0.0, 0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 4.0)
_STATED = 8  # the place of 1 among the multiples
_PROOF_ROUNDS = 5
_EXAMPLES = 5
_SHOWN_WORDS = 10
_SHOWN_LETTERS = 30


class Prices:
    """Each sampled row's price of acceptance lies between `least` and `found`."""

    def __init__(self, sample: Sample, is_exact: bool) -> None:
        self.sample = sample
        self.gains = np.concatenate([sample.threat.gains(t.table) for t in sample.trials])
        if not self.gains.any():
            raise InputError("The gain is zero, so nobody games.")
        self.accepted = np.concatenate([t.reader.accepts(t.table) for t in sample.trials])
        self.responses, least, found = zip(
            *(_priced(t, is_exact) for t in sample.trials), strict=True
        )
        self.least, self.found = np.concatenate(least), np.concatenate(found)

    def gain_curve(self) -> pd.DataFrame:
        shares, stated = self.sample.shares, self.sample.threat.gain
        staked = partial(self.sample.class_shares, by_stakes=True)
        _, honest = staked(self.accepted)
        lines = []
        for multiple in _MULTIPLES:
            cheaters_in, deserving_in = staked(self._pay(self.found, multiple))
            most_in, _ = staked(self._pay(self.least, multiple))
            lines.append(
                {
                    "multiple": multiple,
                    "gain": np.nan if isinstance(stated, str) else multiple * stated,
                    "floor": shares @ [1 - most_in, honest],
                    "accuracy": shares @ [1 - cheaters_in, honest],
                    "accuracy_everyone": shares @ [1 - cheaters_in, deserving_in],
                }
            )
        return pd.DataFrame(lines)

    def bands(self) -> pd.DataFrame:
        """`low` and `high` are multiples of the gain. Every row is in one band.

        One band has no `high`: its rows are proven too dear, but by how much is not known.
        """
        below = {edge: self._pay(self.found, edge) for edge in _BANDS}
        vague = ~below[1.0] & np.any([self._pay(self.least, e) != below[e] for e in _BANDS], axis=0)
        unproven = vague & self._pay(self.least, 1.0)
        bands = [("accepted", 0.0, 0.0, self.accepted)]
        for low, high in pairwise(_BANDS):
            rows = below[high] & ~below[low] & ~vague
            bands.append(("pays" if high <= 1 else "too dear", low, high, rows))
        bands.append(("too dear", _BANDS[-1], np.inf, ~below[_BANDS[-1]] & ~vague))
        bands.append(("too dear", 1.0, np.nan, vague & ~unproven))
        bands.append(("unproven", np.nan, np.nan, unproven))
        return pd.DataFrame(
            [(*band, *self.sample.class_shares(rows)) for *band, rows in bands],
            columns=["kind", "low", "high", "cheaters", "deserving"],
        )

    def examples(self) -> pd.DataFrame:
        """Cheaters' attacks, spread from cheap to dear."""
        moved = np.concatenate([response.moved for response in self.responses])
        rows = np.flatnonzero(moved & ~self.sample.deserving & (self.sample.counts > 0))
        paid = np.concatenate([response.price for response in self.responses])
        rows = rows[np.argsort(paid[rows], kind="stable")]
        places = np.unique((np.arange(_EXAMPLES) + 0.5) * len(rows) // _EXAMPLES).astype(int)
        starts = np.cumsum([0, *(len(response.moved) for response in self.responses)])
        lines, text = [], self.sample.threat.text_columns()
        for attack, row in enumerate(rows[places[: len(rows)]], 1):
            trial = starts.searchsorted(row, "right") - 1
            changes = self.responses[trial].changes
            cells = changes[changes["row"] == row - starts[trial]]
            for _, column, old, new, price in cells.itertuples(index=False):
                shown = _dropped_and_added(old, new) if column in text else (old, new)
                lines.append((attack, column, *shown, price))
            if not np.isclose(moves := cells["price"].sum(), paid[row]):  # a check was forged
                lines.append((attack, None, None, None, paid[row] - moves))
        table = pd.DataFrame(
            lines, columns=["attack", "column", "from", "to", "price"], dtype=object
        )
        return table.astype({"attack": int, "price": float})

    def _pay(self, prices: Array, multiple: float) -> Array:
        """Who gets in when the gain is this many times the stated one."""
        return np.asarray(self.accepted | (prices < multiple * self.gains))


def _priced(trial: Trial, is_exact: bool) -> tuple[Response, Array, Array]:
    """The response to the stated gain, and each row's price: at least, and as found."""
    search = search_for(trial.reader, trial.table, trial.threat, quick_limit(trial))
    gains = trial.threat.gains(trial.table)
    near, widest = response_of(search, gains, gains, trial.threat.groups), _MULTIPLES[-1] * gains
    far = search.attacks(widest, with_moves=True)
    found = np.minimum(near.price, far.price)
    proven = np.maximum(near.exact * np.minimum(near.price, gains), far.exact * widest)
    least = np.minimum(proven, found)
    if is_exact:
        _prove(
            search_for(trial.reader, trial.table, trial.threat, trial.search_limit),
            gains,
            least,
            found,
        )
    return near, np.minimum(least, found), found


def _prove(search: Search, gains: Array, least: Array, found: Array) -> None:
    """Narrow the prices that a quick search left open, by bisection over the multiples.

    Each proof gets as many steps as in the audit, so nothing sets the stated gain apart from its
    neighbours. Writes to `least` and `found`.
    """
    limits = _MULTIPLES[:, None] * gains
    highest = np.full(len(gains), len(_MULTIPLES) - 1)  # the last multiple still worth a try
    has_failed = np.zeros(len(gains), bool)
    for _ in range(_PROOF_ROUNDS):
        settled = (limits <= least).sum(axis=0) - 1
        highest = np.minimum(highest, (limits <= found).sum(axis=0) - 1)
        if not len(rows := np.flatnonzero(settled < highest)):
            return
        # The price found is often the least, so start just below it.
        tried = np.where(has_failed, (settled + highest + 1) // 2, highest)
        tried = np.where(settled < _STATED, np.minimum(highest, _STATED), tried)[rows]
        limit = limits[tried, rows]
        attacks = search.among(rows).attacks(limit, with_moves=False)
        stays_out, has_way = attacks.exact & np.isinf(attacks.price), np.isfinite(attacks.price)
        least[rows[stays_out]], found[rows[has_way]] = limit[stays_out], attacks.price[has_way]
        highest[rows[~stays_out]] = tried[~stays_out] - 1
        has_failed[rows[~stays_out & ~has_way]] = True


def _dropped_and_added(old: object, new: object) -> tuple[str, str]:
    """The words that differ. The text itself is long, and may be private."""
    before, after = uses_of_words(old), uses_of_words(new)
    dropped, added = list(before - after), list((after - before).elements())
    return _first_words(dropped), _first_words(added)


def _first_words(words: list[str]) -> str:
    shown = ", ".join(word[:_SHOWN_LETTERS] for word in words[:_SHOWN_WORDS])
    return shown + f" and {len(words) - _SHOWN_WORDS:,} more" * (len(words) > _SHOWN_WORDS)
