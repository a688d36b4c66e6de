"""What follows from each row's price of acceptance."""

from itertools import pairwise

import numpy as np
import pandas as pd

from gameproof._util.errors import InputError
from gameproof.data.table import Array
from gameproof.data.words import Bag
from gameproof.evaluation.details.sample import Sample
from gameproof.evaluation.snapshot import model_of
from gameproof.search.response import Response, best_response

# Both in multiples of the gain.
_MULTIPLES = np.arange(33) / 8
_BANDS = (0.0, 0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 4.0)
_EXAMPLES = 5
_SHOWN_WORDS = 10
_SHOWN_LETTERS = 30


class Prices:
    """Each sampled row's price of acceptance lies between `least` and `found`."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self.gains = np.concatenate([sample.threat.gains(t.table) for t in sample.trials])
        if not self.gains.any():
            raise InputError("The gain is zero, so nobody games.")
        self.accepted = np.concatenate([model_of(t).accepts(t.table) for t in sample.trials])
        # The narrow search proves rows on which the wide one gives up.
        self.responses = self._respond(None)
        near, near_exact = _joined(self.responses)
        far, far_exact = _joined(self._respond(_BANDS[-1] * float(self.gains.max())))
        self.found = np.minimum(near, far)
        proven = np.where(near_exact, np.minimum(near, self.gains), 0)
        self.least = np.where(far_exact, self.found, np.minimum(proven, self.found))

    def gain_curve(self) -> pd.DataFrame:
        shares, stated = self.sample.shares, self.sample.threat.gain
        _, honest = self.sample.class_shares(self.accepted)
        lines = []
        for multiple in _MULTIPLES:
            cheaters_in, deserving_in = self.sample.class_shares(self._pay(self.found, multiple))
            most_in, _ = self.sample.class_shares(self._pay(self.least, multiple))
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
        vague = ~below[1.0] & (self.least < self.found)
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
        rows = rows[np.argsort(_joined(self.responses)[0][rows], kind="stable")]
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
        table = pd.DataFrame(
            lines, columns=["attack", "column", "from", "to", "price"], dtype=object
        )
        return table.astype({"attack": int, "price": float})

    def _pay(self, prices: Array, multiple: float) -> Array:
        """Who gets in when the gain is this many times the stated one."""
        return np.asarray(self.accepted | (prices < multiple * self.gains))

    def _respond(self, max_price: float | None) -> list[Response]:
        return [
            best_response(
                trial.model,
                trial.table,
                self.sample.threat,
                max_price,
                threshold=trial.threshold,
                search_limit=trial.search_limit,
            )
            for trial in self.sample.trials
        ]


def _dropped_and_added(old: object, new: object) -> tuple[str, str]:
    """The words that differ. The text itself is long, and may be private."""
    bag = Bag.of(pd.Series([old, new]))
    before, after = bag.present.toarray()
    return _first_words(bag.words[before & ~after]), _first_words(bag.words[after & ~before])


def _first_words(words: pd.Index) -> str:
    shown = ", ".join(word[:_SHOWN_LETTERS] for word in words[:_SHOWN_WORDS])
    return shown + f" and {len(words) - _SHOWN_WORDS:,} more" * (len(words) > _SHOWN_WORDS)


def _joined(responses: list[Response]) -> tuple[Array, Array]:
    prices, exact = zip(*((r.price, r.exact) for r in responses), strict=True)
    return np.concatenate(prices), np.concatenate(exact)
