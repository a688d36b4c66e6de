"""One stand-in for each large set of categories that can be claimed at the same price.

At the optimum hundreds of them tie for the best weight, and each tie would take a cut of its own.
So people claim the stand-in, a category without rows, and the solver keeps the others below it.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gameproof.costs.feature import ColumnPrice
from gameproof.learners.encoding import Encoding
from gameproof.solvers.caps import Cap

_MANY = 24


def with_stand_ins(
    prices: Mapping[Hashable, ColumnPrice], encoding: Encoding
) -> tuple[dict[Hashable, ColumnPrice], Encoding, list[Cap]]:
    """The prices and the encoding to train with, and each stand-in as a cap on its categories."""
    prices, categories, added = dict(prices), dict(encoding.categories), []
    for name, known in encoding.categories.items():
        if name not in prices or len(known) <= _MANY:
            continue
        by_price, offers = defaultdict[float, list[int]](list), dict[Any, float]()
        for code, price in prices[name].offers(name, known).items():
            by_price[price] += [code] * (code < len(known))
        for price, codes in by_price.items():
            if len(codes) <= _MANY:
                offers |= {known[code]: price for code in codes}
                continue
            offers[stand_in := f"\0any at {price!r}"] = price
            added.append((name, len(categories[name]), np.array(codes)))
            categories[name] = [*categories[name], stand_in]
        prices[name] = prices[name].model_copy(update={"switch": offers or None})
    widened = replace(encoding, categories=categories)
    starts = widened.starts
    return prices, widened, [Cap(starts[n] + top, starts[n] + codes) for n, top, codes in added]
