"""Column names, at little cost for a few."""

from collections.abc import Hashable, Iterable
from functools import lru_cache

import numpy as np
import pandas as pd

_FEW_NAMES = 32  # up to here, looking names up one by one is quicker than all at once


def name_index(names: Iterable[Hashable]) -> pd.Index:
    """Column names. pandas would keep texts in Arrow, where each look-up is far slower."""
    listed = list(names)
    return _of_texts(*listed).view() if set(map(type, listed)) <= {str} else pd.Index(listed)


@lru_cache(maxsize=64)  # building and hashing an index takes longer than scoring a row
def _of_texts(*names: str) -> pd.Index:
    return pd.Index(names, object)


def positions_of(names: pd.Index, among: pd.Index) -> np.ndarray:
    """Each name's position, or -1."""
    if len(names) > _FEW_NAMES:
        return np.asarray(among.get_indexer(names))
    return np.array([among.get_loc(name) if name in among else -1 for name in names.tolist()], int)
