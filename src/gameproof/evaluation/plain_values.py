"""Results as values that strict JSON can hold."""

import math

import numpy as np
import pandas as pd


def plain(value: object) -> object:
    """A frame becomes a list of rows, and an empty or infinite cell None."""
    if isinstance(value, pd.DataFrame):
        return [plain(row) for row in value.to_dict("records")]
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, np.generic):
        value = value.item()
    if pd.isna(value) is True or (isinstance(value, float) and math.isinf(value)):
        return None
    return value if isinstance(value, str | int | float) else str(value)
