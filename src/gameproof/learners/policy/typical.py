"""The typical deserving person, against whom a policy's reasons count."""

from collections.abc import Collection, Hashable

import numpy as np
import pandas as pd

from gameproof.data.dataset import Dataset
from gameproof.threat.costs.empty import without_codes
from gameproof.threat.threat import Threat

_SAMPLE = 2000


def typical_row(
    data: Dataset, features: pd.Index, categorical: Collection[Hashable], threat: Threat
) -> dict[Hashable, object]:
    """The median number and the commonest category of the deserving, and no text. None is empty."""
    sample = data.sample(max(min(_SAMPLE, 2**22 // len(features)), 20), features)
    table = sample.table.take(np.flatnonzero(sample.deserving))
    table, text = without_codes(table, threat.cost.empty_codes(features)), threat.text_columns()
    row: dict[Hashable, object] = {name: "" for name in features if name in text}
    for name in features.intersection(list(categorical)):
        counts = table.column(name).value_counts()
        row[name] = counts.index[:1].tolist()[0] if counts.any() else None
    if len(numeric := features.difference(list(row), sort=False)):
        cells = np.sort(table.dense(numeric), axis=0)  # empty cells go last
        middle = np.maximum((~np.isnan(cells)).sum(axis=0) - 1, 0) // 2
        medians = cells[middle, np.arange(len(numeric))].tolist()
        row |= {name: None if x != x else x for name, x in zip(numeric, medians, strict=True)}
    return {name: row[name] for name in features}
