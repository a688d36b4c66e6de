"""Read rows as a threat sees them."""

from collections.abc import Hashable
from copy import deepcopy
from functools import partial
from itertools import compress

import numpy as np
from numpy.typing import ArrayLike

from gameproof.data.dataset import Dataset
from gameproof.data.dummies import grouped
from gameproof.data.inputs import as_dataset
from gameproof.data.labels import Target, differ_by_row
from gameproof.data.roles import identifiers_and_dates
from gameproof.data.table import Array, Context, Table
from gameproof.threat.costs import FeatureCost
from gameproof.threat.costs.base import priced_column
from gameproof.threat.costs.by_row import row_values
from gameproof.threat.followers.drawing import sampled
from gameproof.threat.stakes import row_stakes
from gameproof.threat.threat import Threat


def dataset_of(
    X: object, y: ArrayLike, threat: Threat, sample_weight: ArrayLike | None = None
) -> Dataset:
    """The user's rows and labels, with the threat's favorable label, stakes and weight column.

    The table is grouped by the threat's dummies.
    """
    target = Target(threat.favorable, threat.stakes, threat.weight)
    if not isinstance(threat.stakes, str) and differ_by_row(threat.stakes):
        target = target._replace(row_stakes=partial(_row_stakes, deepcopy(threat)))
    data = as_dataset(X, y, target, sample_weight)
    if threat.groups:
        data = data.map_tables(grouped, threat.groups)
    if threat.cost.formulas(data.preview.table.names):
        data.map_reduce(_check_formulas, threat)  # in a fold or a sample, rows have other numbers
    return data


def _row_stakes(threat: Threat, table: Table, deserving: Array) -> Array:
    return row_stakes(threat.stakes, threat.without_codes(table), deserving)


def _check_formulas(data: Dataset, threat: Threat) -> int:
    table = threat.without_codes(data.table)
    for name, price in threat.bind(table, table.names).prices.items():
        row_values(name, price, table)
    return 0


def with_context(
    data: Dataset, threat: Threat, left_out: dict[Hashable, str] | None = None
) -> Dataset:
    """The same rows, such that each partition or fold is judged as it would be among all rows."""
    table = data.preview.table
    keys = threat.cost.categorical_columns() if isinstance(threat.cost, FeatureCost) else []
    categories = data.categories([priced_column(key, table, table.names) for key in keys])
    coded = list(threat.cost.empty_codes(table.names))
    gappy = tuple(compress(coded, data.map_reduce(_count_nan, coded))) if coded else ()
    return data.with_context(Context(categories, sampled(table, threat), left_out, gappy))


def _count_nan(data: Dataset, names: list[Hashable]) -> Array:
    return np.array([np.isnan(data.table.numbers(name)).sum() for name in names])


def left_out_columns(data: Dataset, threat: Threat) -> dict[Hashable, str]:
    """The identifiers and dates that no learner reads, each with its kind.

    Columns that the threat names are read, and so are all columns if nothing else is left.
    """
    table = data.preview.table
    if table.context and table.context.left_out is not None:
        return table.context.left_out
    if not (table.has_names and threat.goes_by_name()):
        return {}
    features = threat.features(table)
    unnamed = features.difference(threat.named_columns(table.names), sort=False)
    found = identifiers_and_dates(data, unnamed)
    return found if len(found) < len(features) else {}
