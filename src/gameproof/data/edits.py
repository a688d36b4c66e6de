"""Write new values into a copy of a frame or a matrix."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionDtype

from gameproof.data.values import is_sparse

DType: TypeAlias = np.dtype | ExtensionDtype
_FEW_COLUMNS = 32  # up to here, assigning a frame's columns one by one is quicker than all at once
_FEW_ROWS = 512  # up to here, text is quicker to edit as Python's strings


@dataclass(frozen=True)
class Edit:
    """New values for some rows of one column."""

    column: Hashable
    rows: np.ndarray
    values: np.ndarray


def edited_frame(frame: pd.DataFrame, edits: list[Edit]) -> pd.DataFrame:
    changed: dict[Hashable, pd.Series] = {}
    for edit in edits:
        before = changed[edit.column] if edit.column in changed else frame[edit.column]
        changed[edit.column] = _edited_column(before, edit)
    return with_columns(frame, changed)


def edited_matrix(matrix: Any, edits: list[Edit]) -> Any:
    edits = [replace(edit, values=np.asarray(edit.values, np.float64)) for edit in edits]
    fits = all(_holds(matrix.dtype, edit.values) for edit in edits)
    data = matrix.astype(matrix.dtype if fits else np.float64)
    if is_sparse(data) and edits:
        rows = np.concatenate([edit.rows for edit in edits])
        columns = np.repeat([edit.column for edit in edits], [len(e.rows) for e in edits])
        values = np.concatenate([edit.values for edit in edits]).astype(data.dtype)
        # scikit-learn's trees refuse 64-bit indices.
        cells = rows.astype(data.indices.dtype), columns.astype(data.indices.dtype)
        touched = type(data)((np.ones_like(values), cells), data.shape)
        return data - data.multiply(touched) + type(data)((values, cells), data.shape)
    for edit in edits:
        data[edit.rows, edit.column] = edit.values
    return data


def respelt(column: pd.Series, empty: object) -> pd.Series:
    """The column with `empty` where its type has no choice of spelling: for NA, or an empty number.

    NaN among text, and None, stay as they are. NA among objects becomes NaN.
    """
    if column.dtype == object:
        cells = [np.nan if cell is pd.NA else cell for cell in column.tolist()]
    elif column.dtype.kind in "biuf" or getattr(column.dtype, "na_value", None) is pd.NA:
        cells = column.to_numpy(object, copy=True)
        cells[column.isna().to_numpy()] = empty
    else:
        return column
    return pd.Series(cells, column.index, object)


def with_columns(frame: pd.DataFrame, columns: Mapping[Hashable, pd.Series]) -> pd.DataFrame:
    """A copy in which these replace their namesakes, or else come last."""
    if len(columns) > _FEW_COLUMNS:  # each assignment would rebuild the frame
        kept = frame.drop(columns=list(columns), errors="ignore")
        joined = pd.concat([kept, pd.concat(columns, axis=1)], axis=1)
        return joined[frame.columns.append(joined.columns.difference(frame.columns, sort=False))]
    frame = frame.copy(deep=False)
    for name, column in columns.items():
        frame[name] = column
    return frame


def _holds(dtype: DType, values: np.ndarray) -> bool:
    """Whether a column of this type can store the numbers unchanged."""
    if dtype.kind not in "biu":
        return True
    with np.errstate(invalid="ignore"):
        return bool(np.array_equal(values.astype(getattr(dtype, "numpy_dtype", dtype)), values))


def _edited_column(column: pd.Series, edit: Edit) -> pd.Series:
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if column.dtype.kind in "biuf" and pd.api.types.infer_dtype(edit.values) == "string":
        column = column.astype(object)  # a text column with only empty cells is typed as numbers
    if edit.values.dtype == object and any(v is None for v in edit.values[pd.isna(edit.values)]):
        column = respelt(column, None).astype(object)  # no other type can hold None
    is_short_text = isinstance(column.dtype, pd.StringDtype) and len(column) <= _FEW_ROWS
    if is_short_text or column.dtype == object:
        cells = np.array(column.array, object)
        cells[edit.rows] = edit.values
        return pd.Series(cells, column.index, column.dtype, copy=False)
    if column.dtype.kind in "biuf":
        values = edit.values.astype(np.float64)
        if (
            isinstance(column.dtype, pd.BooleanDtype)
            and np.isin(np.nan_to_num(values), (0, 1)).all()
        ):
            flags = column.array.copy()  # which can be empty too
            flags[edit.rows] = pd.array(values, "boolean")
            return pd.Series(flags, column.index, copy=False)
        fits = _holds(column.dtype, values)
        cells = column.array.copy() if fits else column.to_numpy(np.float64, na_value=np.nan).copy()
        cells[edit.rows] = values.astype(getattr(cells.dtype, "numpy_dtype", cells.dtype))
        return pd.Series(cells, column.index, copy=False)
    codes, claimed = pd.factorize(edit.values)
    if isinstance(column.dtype, pd.CategoricalDtype):
        cells = column.array
        if len(new := claimed[cells.categories.get_indexer(claimed) < 0]):
            cells = cells.add_categories(new.tolist())
        recoded = cells.codes.copy()
        recoded[edit.rows] = np.append(cells.categories.get_indexer(claimed), -1)[codes]
        return pd.Series(pd.Categorical.from_codes(recoded, dtype=cells.dtype), column.index)
    # Gathering from a pool is far quicker than assigning to Arrow strings.
    pool = pd.concat(
        [column, pd.Series(claimed, dtype=column.dtype).reindex(range(len(claimed) + 1))]
    )
    source = np.arange(len(column))
    source[edit.rows] = len(column) + codes % (len(claimed) + 1)
    return pool.take(source).set_axis(column.index)
