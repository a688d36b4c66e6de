"""One stand-in for each large set of categories that can be claimed at the same price.

At the optimum hundreds of them tie for the best weight, and each tie would take a cut of its own.
So people claim the stand-in, a category without rows, and the solver keeps the others below it.
"""

from collections.abc import Hashable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from gameproof.fitted.encoding import Encoding
from gameproof.solvers.caps import Cap
from gameproof.threat.costs.column import ColumnPrice

_MANY, _SMALLEST_SET = 24, 6
# Beyond this many different prices, they are rounded down in steps of a tenth, so that sets form.
_MOST_PRICES, _STEP = 256, 0.9


def with_stand_ins(
    prices: Mapping[Hashable, ColumnPrice], encoding: Encoding
) -> tuple[dict[Hashable, ColumnPrice], Encoding, list[Cap]]:
    """The prices and the encoding to train with, and each stand-in as a cap on its categories."""
    prices, categories, added = dict(prices), dict(encoding.categories), []
    for name, known in encoding.categories.items():
        if name not in prices or len(known) <= _MANY:
            continue
        claim_prices = pd.Series(prices[name].offers(name, known)).drop(len(known), errors="ignore")
        # A path may lead on from a category, which a stand-in could not do.
        paths = prices[name].paths(name, known)
        on_path = claim_prices.index.isin(paths.codes if paths else [])
        offers = {known[code]: price for code, price in claim_prices[on_path].items()}
        claim_prices = claim_prices[~on_path]
        for _, group in claim_prices.groupby(_levels(claim_prices)):
            if len(group) < _SMALLEST_SET:
                offers |= {known[code]: price for code, price in group.items()}
                continue
            offers[stand_in := f"\0any at {group.min()!r}"] = float(group.min())
            added.append((name, len(categories[name]), group.index.to_numpy()))
            categories[name] = [*categories[name], stand_in]
        prices[name] = prices[name].model_copy(update={"switch": offers or None})
    widened = replace(encoding, categories=categories)
    starts = widened.starts
    return prices, widened, [Cap(starts[n] + top, starts[n] + codes) for n, top, codes in added]


def _levels(claim_prices: pd.Series) -> pd.Series:
    if claim_prices.nunique() <= _MOST_PRICES:
        return claim_prices
    return np.ceil(np.log(claim_prices.clip(lower=1e-300)) / np.log(_STEP))
