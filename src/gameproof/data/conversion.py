"""Turn a user's lists, objects and Polars frames into what a `Table` holds, and back."""

import re
import sys
from collections import deque
from collections.abc import Hashable, Mapping
from contextlib import suppress
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from gameproof._util.errors import ROW, InputError, quoted
from gameproof.data.edits import DType
from gameproof.data.partitions import is_dask

NUMBERS = ("integer", "floating", "mixed-integer-float", "integer-na", "decimal", "boolean")


def as_rows(X: Any) -> Any:
    """A pandas frame, a numeric array or a CSR matrix."""
    if is_dask(X):
        raise InputError(
            "This takes rows in memory, not a Dask collection. Call .compute() on it, or "
            "work on each piece with map_partitions."
        )
    if isinstance(X, str | PathLike):
        raise InputError(
            f"This takes rows, not a path or a text such as {quoted(str(X))}. "
            "Load a file first, for example with pandas.read_csv."
        )
    if is_polars(X):
        data = X.to_pandas()
    elif isinstance(X, pd.DataFrame):
        data = X
    else:
        data = as_matrix_or_frame(X)
    if not isinstance(data, pd.DataFrame):
        return data.astype(np.float32) if _is_half(data.dtype) else data
    if not len(data):
        raise InputError("The data has no rows.")
    # Formulas and threat files spell 1 and "1" alike.
    names = data.columns.map(str) if "mixed" in data.columns.inferred_type else data.columns
    if names.has_duplicates:
        name = names[names.duplicated()][0]
        raise InputError(f"The data has two columns named {name!r}. Rename one.")
    return data


def with_plain_types(data: pd.DataFrame, dtypes: Mapping[Hashable, DType]) -> pd.DataFrame:
    """With no numbers as objects or in float16. It is `data` itself if that has none."""
    held = {
        name: pd.api.types.infer_dtype(data[name])
        for name, dtype in dtypes.items()
        if isinstance(dtype, np.dtypes.ObjectDType)
    }
    for name, kind in held.items():
        require_storable(name, data[name].to_numpy(), kind)
    if boxed := [name for name, kind in held.items() if kind in NUMBERS]:
        data = data.copy(deep=False)
        for name in boxed:
            column = data[name]
            is_flag = held[name] == "boolean"
            data[name] = column.astype("boolean") if is_flag else pd.to_numeric(column)
        dtypes = data.dtypes.to_dict()
    halves = [name for name, dtype in dtypes.items() if _is_half(dtype)]
    return data.astype(dict.fromkeys(halves, np.float32)) if halves else data


def float_bytes(dtype: DType) -> int:
    """The size of one cell of a floating-point type, and 0 for any other type."""
    cell = dtype.subtype if isinstance(dtype, pd.SparseDtype) else dtype
    return int(cell.itemsize) if cell.kind == "f" else 0


def _is_half(dtype: DType) -> bool:
    """float32 holds every float16 exactly, and also the values that a search tries."""
    return float_bytes(dtype) == 2


def is_storable(cell: object) -> bool:
    """Python and JSON can also hold endless integers and halves of characters."""
    if isinstance(cell, str):
        return cell.isascii() or not re.search("[\ud800-\udfff]", cell)
    return not isinstance(cell, int) or abs(cell) <= sys.float_info.max


def require_storable(name: Hashable, cells: np.ndarray, kind: str) -> None:
    """`kind` is what pandas infers for these objects."""
    with suppress(TypeError, UnicodeError, OverflowError):  # clears most columns without a loop
        if kind == "string":
            deque(map(str.encode, cells[pd.notna(cells)]), maxlen=0)
            return
        if kind in NUMBERS:
            cells.astype(np.float64)
            return
    for row, cell in enumerate(cells.tolist()):
        if not is_storable(cell):
            fault = (
                "text that is no valid Unicode" if isinstance(cell, str) else "too large a number"
            )
            raise InputError(
                f"Column {name!r} holds {fault} in row {ROW}. Replace it.", row=row, column=name
            )


def as_matrix_or_frame(X: Any) -> Any:
    from sklearn.utils import check_array

    try:
        if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
            X = np.asarray(X, object)  # or the numbers beside the text would become text too
        X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False)
    except ValueError as error:
        # scikit-learn's estimator checks look for its own words.
        raise InputError(f"X must be a data frame or a matrix of rows. {error}") from None
    return X if X.dtype.kind in "biuf" else pd.DataFrame(X, dtype=object)


def is_polars(X: object) -> bool:
    return type(X).__module__.startswith("polars.") and hasattr(X, "to_pandas")


def as_polars(frame: pd.DataFrame, source: Any) -> Any:
    import polars

    rebuilt = polars.from_pandas(frame)
    for name, dtype in rebuilt.schema.items():
        wanted = source.schema.get(name, dtype)
        if dtype == wanted:
            continue
        column = rebuilt[name].cast(wanted, strict=False)
        if column.null_count() == rebuilt[name].null_count() and not (
            dtype.is_float() and (wanted.is_float() or (column.cast(dtype) != rebuilt[name]).any())
        ):
            rebuilt = rebuilt.with_columns(column)
    return rebuilt
