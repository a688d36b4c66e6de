"""Who bears a decision: the figures of each group of rows."""

from collections.abc import Collection, Hashable, Mapping

import numpy as np
import pandas as pd

from gameproof._util.errors import InputError, quoted
from gameproof.data.dataset import Dataset
from gameproof.data.table import Array, Table
from gameproof.evaluation.figures import Sums, right_decisions, sums_of, wilson

_MOST_GROUPS = 100


def groups_in(table: Table, by: Hashable) -> dict[Hashable, Array]:
    """The positions of the rows with each value of column `by`. Empty cells are the group None."""
    if not isinstance(by, Hashable):
        raise InputError(f"by takes the name of one column, not a {type(by).__name__}.")
    table.require(by, "the figures are to be grouped by")
    try:
        codes, names = pd.factorize(table.column(by))
    except TypeError as error:
        raise InputError(f"Column {quoted(by)} cannot name groups: {error}.", column=by) from None
    _require_few(names, by)
    groups = {name: np.flatnonzero(codes == code) for code, name in enumerate(names.tolist())}
    return groups | ({None: empty} if len(empty := np.flatnonzero(codes < 0)) else {})


def group_sums(
    values: Mapping[str, Array], data: Dataset, groups: Mapping[Hashable, Array]
) -> dict[Hashable, Sums]:
    """Each group's `sums_of` the values, and its unweighted number of "rows"."""
    sums = {}
    for name, rows in groups.items():
        deserving = data.deserving[rows]
        weights = None if data.sample_weight is None else data.sample_weight[rows]
        own = sums_of({key: each[rows] for key, each in values.items()}, deserving, weights)
        sums[name] = own | {"rows": np.bincount(deserving, minlength=2)}
    return sums


def group_frame(groups: Mapping[Hashable, Sums], by: Hashable) -> pd.DataFrame:
    """As `Audit.by_group` shows it, from the sums over all rows."""
    named: list = [name for name in groups if name is not None]  # type: ignore[type-arg]
    _require_few(named, by)
    try:
        named.sort()
    except TypeError:  # text among numbers
        named.sort(key=str)
    names = named + [None] * (None in groups)
    with np.errstate(invalid="ignore"):  # a group may lack a class
        lines = [_figures(groups[name]) for name in names]
    return pd.DataFrame(lines, pd.Index(names, object, name=by, tupleize_cols=False))


def _figures(sums: Sums) -> dict[str, float]:
    cheaters, deserving = sums["rows"].tolist()
    line = {"rows": cheaters + deserving, "cheaters": cheaters, "deserving": deserving}
    rejected = (sums["everybody"] - sums["accepted"]) / sums["everybody"]
    checked = sums["checked"] / sums["everybody"]
    worst, _, best = right_decisions(sums, "cheaters")
    for name, side, least, most in [
        ("deserving_rejected", 1, rejected, rejected),
        ("deserving_checked", 1, checked, checked),
        ("stopped_ungamed", 0, rejected, rejected),
        ("cheaters_stopped", 0, worst, best),
    ]:
        line[name] = least[side]
        line[f"{name}_low"] = wilson(least, sums)[0][side]
        line[f"{name}_high"] = wilson(most, sums)[1][side]
    return line | {"stopped_at_most": best[0]}


def _require_few(names: Collection[Hashable], by: Hashable) -> None:
    if len(names) > _MOST_GROUPS:
        raise InputError(
            f"Column {quoted(by)} has over {_MOST_GROUPS} distinct values, too many to show as "
            "groups. Merge them into bands in a new column, and group by that.",
            column=by,
        )
