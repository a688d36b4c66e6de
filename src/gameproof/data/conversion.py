"""Turn a user's lists, objects and Polars frames into what a `Table` holds, and back."""

import re
import sys
from collections import deque
from collections.abc import Hashable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from gameproof._util.errors import ROW, InputError

NUMBERS = ("integer", "floating", "mixed-integer-float", "integer-na", "decimal", "boolean")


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
