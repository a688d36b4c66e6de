"""Match labels and categories, which a file may spell as text where the data has numbers."""

from collections.abc import Callable, Iterable
from functools import cache
from numbers import Real

import numpy as np
import pandas as pd


def find_value(wanted: object, values: Iterable[object]) -> int | None:
    """The position of a label or category. Keys in a file are text, so "1" finds 1."""
    for position, value in enumerate(values):
        if isinstance(wanted, str) == isinstance(value, str):
            if wanted == value:
                return position
        elif as_number(wanted) == as_number(value):
            return position
    return None


def value_finder(categories: list[object]) -> Callable[[object], int | None]:
    """`find_value` among many categories, without a pass over them for each."""
    places = {category: place for place, category in enumerate(categories)}
    by_number = cache(lambda: {as_number(category): place for category, place in places.items()})

    def find(wanted: object) -> int | None:
        if wanted in places:
            return places[wanted]
        place = by_number().get(as_number(wanted))
        if place is not None and find_value(wanted, [categories[place]]) == 0:
            return place
        return find_value(wanted, categories)

    return find


def as_number(value: object) -> float:
    if isinstance(value, Real | np.bool_):
        return float(value)
    text = str(value).casefold()
    return float(pd.to_numeric({"true": 1, "false": 0}.get(text, text), errors="coerce"))


def is_sparse(matrix: object) -> bool:
    """`scipy.sparse.issparse`, without the time that it takes to load."""
    return hasattr(type(matrix), "tocsr")
