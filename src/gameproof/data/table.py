"""One view of the inputs that users bring: NumPy, SciPy sparse, pandas and Polars."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gameproof._util.errors import ROW, InputError, suggestion
from gameproof.data.conversion import as_polars, as_rows, float_bytes, is_polars, with_plain_types
from gameproof.data.edits import DType, Edit, edited_frame, edited_matrix, respelt, with_columns
from gameproof.data.names import name_index
from gameproof.data.values import is_sparse
from gameproof.data.words import Bag

Array: TypeAlias = NDArray[Any]
_FEW_COLUMNS = 32  # up to here, taking a frame's columns one by one is quicker than all at once
_FEW_CELLS = 4096  # up to here, reading all of a frame's cells is quicker than finding its columns


@dataclass(frozen=True)
class Context:
    """Facts about all rows, by which a partition, fold or sample is judged as it is among them."""

    categories: dict[Hashable, list[Any]]  # of the columns in which one can be claimed
    sample: "Table | None"  # in which to look for columns that follow from others
    left_out: dict[Hashable, str] | None  # the columns that learners leave out, if settled
    gappy: tuple[Hashable, ...] = ()  # the columns with `empty` codes that hold NaN too


class Table:
    """Unlabelled rows with named columns. The columns of a matrix are named by their positions.

    `data` is a pandas frame, a numeric array or a CSR matrix, and is never written to.
    """

    def __init__(
        self, data: Any, names: pd.Index, source: Any, context: Context | None = None
    ) -> None:
        self.context = context
        self.data = data
        self.names = names
        self._source = source
        # Splitting text is slow, so subsets inherit each column's words, and their rows in them.
        self._bags: dict[Hashable, tuple[Bag, Array | None]] = {}

    @classmethod
    def of(cls, X: Any) -> "Table":
        if isinstance(X, Table):
            return X
        if isinstance(X, pd.Series) and X.name is not None:
            X = X.to_frame()
        if not isinstance(data := as_rows(X), pd.DataFrame):
            return cls(data, pd.RangeIndex(data.shape[1]), X)
        table = cls(data, data.columns, X)
        plain = with_plain_types(data, table._dtypes)
        return table if plain is data else cls(plain, data.columns, X)

    @classmethod
    def joined(cls, tables: Sequence["Table"]) -> "Table":
        """The rows of tables with the same columns, one after the other."""
        if len(tables) == 1:
            return tables[0]
        pieces = [table.native() for table in tables]
        if isinstance(pieces[0], pd.DataFrame):
            rows = pd.concat(pieces, ignore_index=True)  # which drops types that differ
            coded = pieces[0].select_dtypes("category").columns
            return cls.of(rows.astype(dict.fromkeys(coded, "category")))
        from scipy import sparse

        return cls.of(sparse.vstack(pieces) if tables[0].is_sparse else np.concatenate(pieces))

    def with_context(self, context: Context | None) -> "Table":
        table = copy(self)
        table.context = context
        return table

    @property
    def nbytes(self) -> int:
        """About how much memory the rows take, with numbers as floats."""
        if self.is_sparse:
            return int(12 * self.data.nnz + 8 * len(self))
        stored = self.data.memory_usage(deep=True).sum() if self.is_frame else 0
        return int(max(stored, 8 * len(self) * len(self.names)))

    def __len__(self) -> int:
        return len(self.data) if self.is_frame else int(self.data.shape[0])

    @cached_property
    def is_frame(self) -> bool:
        return isinstance(self.data, pd.DataFrame)

    @property
    def is_sparse(self) -> bool:
        return not self.is_frame and is_sparse(self.data)

    @property
    def has_names(self) -> bool:
        """Whether scikit-learn would take the column names as feature names."""
        return self.is_frame and all(isinstance(name, str) for name in self._dtypes)

    def require(self, name: Hashable, role: str) -> None:
        if name not in (self._dtypes if self.is_frame else self.names):
            raise InputError(
                f"The data has no column {name!r}, which {role}. {suggestion(name, self.names)}"
            )

    def is_numeric(self, name: Hashable) -> bool:
        return not self.is_frame or self._dtypes[name].kind in "biuf"

    def names_at(self, mask: Array) -> pd.Index:
        return name_index(compress(self._dtypes, mask)) if self.is_frame else self.names[mask]

    def numeric(self, names: pd.Index) -> pd.Index:
        """Those of `names` that hold numbers."""
        return names[[self.is_numeric(name) for name in names.tolist()]] if self.is_frame else names

    def dtype(self, name: Hashable) -> DType:
        return self._dtypes[name] if self.is_frame else self.data.dtype

    def float_type(self, name: Hashable) -> type[np.floating]:
        """The precision in which the column stores a fraction."""
        return np.float32 if float_bytes(self.dtype(name)) == 4 else np.float64

    def has_float32(self, names: pd.Index) -> bool:
        some = names if self.is_frame else names[:1]
        return any(float_bytes(dtype) == 4 for dtype in set(map(self.dtype, some.tolist())))

    def column(self, name: Hashable) -> pd.Series:
        if self.is_frame:
            return self.data[name]
        cells = self.data[:, [name]].toarray().ravel() if self.is_sparse else self.data[:, name]
        return pd.Series(cells, copy=False)

    def numbers(self, name: Hashable) -> Array:
        """A column as float64, with NaN for an empty cell."""
        if name in self._places and _is_plain_number(self._dtypes[name]):
            return self._objects[:, self._places[name]].astype(np.float64)
        column = self.column(name)
        if not self.is_numeric(name) and (wrong := _not_numbers(column)).any():
            row = int(wrong.argmax())
            raise InputError(
                f"Column {name!r} must hold numbers, but holds {column.iloc[row]!r:.60}.",
                row=row,
                column=name,
            )
        if column.dtype.kind in "mM":  # only NaT is left, which would become -2**63
            return np.full(len(column), np.nan)
        numbers: Array = column.to_numpy(np.float64, na_value=np.nan)
        return numbers

    @contextmanager
    def naming_bad_cells(self) -> Iterator[None]:
        """Around handing these rows to a model, whose own error would not name the column.

        If it fails, dates and text among numbers get an InputError. Other errors pass unchanged.
        """
        try:
            yield
        except InputError:
            raise
        except (TypeError, ValueError) as error:
            for name in self.names.drop(self.numeric(self.names)):
                wrong = _not_numbers(column := self.column(name))
                if column.dtype.kind in "mM" or 0 < wrong.sum() < column.count() / 2:
                    row = int(wrong.argmax())
                    raise InputError(
                        f"The model cannot read these rows, and column {name!r} holds "
                        f"{column.iloc[row]!r:.60}, which is not a number. It says: {error!s:.200}",
                        row=row,
                        column=name,
                    ) from error
            raise

    def finite_numbers(self, name: Hashable) -> Array:
        numbers = self.numbers(name)
        if (infinite := np.isinf(numbers)).any():
            raise InputError(
                f"Column {name!r} holds infinity (inf) in row {ROW}. Replace it with a number.",
                row=int(infinite.argmax()),
                column=name,
            )
        return numbers

    def with_missing(self, names: pd.Index) -> pd.Index:
        """The numeric columns among `names` that have empty cells. Infinite cells are an error."""
        if self._places:
            if np.isfinite(cells := self.matrix(names)).all():
                return names[:0]
            names = names[~np.isfinite(cells).all(axis=0)]
        elif len(names) > (_FEW_COLUMNS if self.is_frame else 0):  # a finite sum clears a column
            matrix = self.matrix(names) if self.is_frame else self.data
            with np.errstate(invalid="ignore", over="ignore"):
                totals = np.ones(len(self), matrix.dtype) @ matrix
            names = names[~np.isfinite(totals if self.is_frame else totals[names.to_numpy(int)])]
        return names[[self._has_missing(name) for name in names.tolist()]]

    def _has_missing(self, name: Hashable) -> bool:
        if _is_plain_number(dtype := self.dtype(name)) and dtype.kind != "f":
            return False
        return bool(np.isnan(self.finite_numbers(name)).any())

    def matrix(self, names: pd.Index) -> Any:
        """Numeric columns as a dense or CSR matrix of floats, without a copy where possible."""
        if not self.is_frame:
            matrix = self.select(names).data
            return matrix if matrix.dtype in (np.float32, np.float64) else matrix.astype(np.float64)
        listed = names.tolist()
        if all(_is_plain_number(dtype) for dtype in {self._dtypes[name] for name in listed}):
            if self._places:
                places = [self._places[name] for name in listed]
                return self._objects[:, places].astype(np.float64, order="F")
            return self.select(names).data.to_numpy(np.float64)
        matrix = np.empty((len(self), len(names)), order="F")
        for position, name in enumerate(names):
            matrix[:, position] = self.numbers(name)
        return matrix

    def dense(self, names: pd.Index) -> Array:
        matrix = self.matrix(names)
        return np.asarray(matrix.toarray() if self.is_sparse else matrix)

    def cells(self, places: Iterable[tuple[Hashable, Array]]) -> list[Any]:
        """A copy of the given rows of each given column."""
        if self.is_frame:
            return [self.data[name].array[rows] for name, rows in places]
        if self.is_sparse:
            by_column = self.data.tocsc()
            return [by_column[:, [name]].toarray()[rows, 0] for name, rows in places]
        return [self.data[rows, name] for name, rows in places]

    def bag(self, name: Hashable) -> Bag:
        """The words of a text column."""
        if name not in self._bags:
            self._bags[name] = Bag.of(self.column(name)), None
        bag, rows = self._bags[name]
        return bag if rows is None else bag.take(rows)

    def categories(self, name: Hashable) -> list[Any]:
        """Those of the whole table, if these rows know them."""
        known = self.context.categories if self.context else {}
        return known[name] if name in known else self.own_categories(name)

    def own_categories(self, name: Hashable) -> list[Any]:
        """The distinct values of a column, with those that its categorical type declares."""
        if isinstance(dtype := self.dtype(name), pd.CategoricalDtype):
            return list(dtype.categories.tolist())
        return list(self._factorized(name)[1])

    def codes(self, name: Hashable, categories: Sequence[object]) -> Array:
        """Each cell's position in `categories`; one past them if empty, and -1 if unknown."""
        codes, seen = self._factorized(name)
        position = {category: code for code, category in enumerate(categories)}
        known = [position.get(category, -1) for category in seen]
        recoded: Array = np.array([*known, len(categories)], np.int32)[codes]
        return recoded

    def _factorized(self, name: Hashable) -> tuple[Array, list[Any]]:
        """Each cell's position among the distinct values, or -1 if it is empty, and the values."""
        if name in self._places and isinstance(self._dtypes[name], pd.StringDtype):
            cells = self._objects[:, self._places[name]].tolist()
            seen: dict[str, int] = {}
            codes = [seen.setdefault(c, len(seen)) if isinstance(c, str) else -1 for c in cells]
            return np.array(codes, int), list(seen)
        column = self.column(name)
        # pandas's wrapper of a NumPy array would list NumPy's scalars.
        stored = column if isinstance(column.dtype, np.dtype) else column.array
        try:
            found, values = stored.factorize()
        except (TypeError, NotImplementedError):
            raise InputError(
                f"Column {name!r} must hold one number or text in each cell, not lists or tables.",
                column=name,
            ) from None
        return found, values.tolist()

    def select(self, names: pd.Index) -> "Table":
        if self._has(names):
            return self
        if self._places:
            return _Selection(self, names)
        if not self.is_frame:
            data = self.data[:, names.to_numpy(int)]
            return Table(data, pd.RangeIndex(len(names)), self._source)
        # pandas is slow to look up names, and to list types.
        places, listed = {name: place for place, name in enumerate(self._dtypes)}, names.tolist()
        data = self.data.take([places[name] for name in listed], axis=1)
        subset = Table(data, names, self._source, self.context)
        subset._bags, subset._dtypes = self._bags, {name: self._dtypes[name] for name in listed}
        return subset

    def assigned(self, columns: Mapping[Hashable, pd.Series]) -> "Table":
        """A frame in which these columns replace their namesakes, or else come last."""
        data = with_columns(self.data, columns)
        table = Table(data, data.columns, self._source, self.context)
        table._bags = {name: bag for name, bag in self._bags.items() if name not in columns}
        return table

    def renamed(self, names: pd.Index) -> "Table":
        if self._has(names):
            return self
        if self.is_frame:
            return Table(self.data.set_axis(names, axis=1), names, self._source)
        return Table(pd.DataFrame(self.dense(self.names), columns=names), names, self._source)

    def take(self, rows: Array | slice) -> "Table":
        if self.is_frame and len(self) == 1 and len(np.zeros(1)[rows]) == 1:
            return copy(self)
        data = self.data.iloc[rows] if self.is_frame else self.data[rows]
        subset = self._alike(data, self.context)
        for name, (bag, own) in self._bags.items():
            subset._bags[name] = bag, (np.arange(len(self)) if own is None else own)[rows]
        return subset

    def widened(self, names: Iterable[Hashable]) -> "Table":
        """The same rows with these numeric columns, and any in float32, in float64."""
        names = (
            [*names, *(n for n in self._dtypes if self.float_type(n) is np.float32)]
            if self.is_frame
            else names
        )
        dtypes = dict.fromkeys(names, np.float64) if self.is_frame else np.float64
        return Table(self.data.astype(dtypes), self.names, self._source)

    def edited(self, edits: Iterable[Edit]) -> "Table":
        """A copy with the edits made. A column's type widens only if a new value needs it."""
        edits = [edit for edit in edits if len(edit.rows)]
        data = (edited_frame if self.is_frame else edited_matrix)(self.data, edits)
        return Table(data, self.names, self._source)

    def copy(self) -> "Table":
        return self._alike(self.data.copy(), None)

    def native(self) -> Any:
        """The rows in the type that the user gave them."""
        if is_polars(self._source):
            return as_polars(self.data, self._source)
        if self.is_sparse:
            return self.data.asformat(self._source.format)
        if self.is_frame and not isinstance(self._source, pd.DataFrame):
            cells = self.data.to_numpy(object, copy=True)  # None among text stays None
            for name in self._flags:
                cells[:, self.names.get_loc(name)] = respelt(self.data[name], np.nan)
            return cells
        flags = [n for n in self._flags if self._source.dtypes.get(n) == np.dtype(object)]
        if flags:  # back to plain objects, which is what the user's own steps were trained on
            data = self.data.copy(deep=False)
            for name in flags:
                own = self._source[name]
                data[name] = respelt(data[name], next(iter(own[own.isna()]), np.nan))
            return data
        return self.data

    def _has(self, names: pd.Index) -> bool:
        """Whether these are its columns, in its order."""
        if names is self.names or not self.is_frame:
            return bool(names.equals(self.names))
        return bool(names.tolist() == list(self._dtypes))

    def _alike(self, data: Any, context: Context | None) -> "Table":
        """Other rows with the same columns and types."""
        table = Table(data, self.names, self._source, context)
        if self.is_frame:
            table._dtypes = self._dtypes
        return table

    @cached_property
    def _places(self) -> dict[Hashable, int]:
        """Where each column is in `_objects`. It is empty unless this is a small frame."""
        if not self.is_frame or len(self) * len(self.names) > _FEW_CELLS:
            return {}
        # Not every Arrow value has a Python object.
        if any(isinstance(dtype, pd.ArrowDtype) for dtype in self._dtypes.values()):
            return {}
        return {name: place for place, name in enumerate(self._dtypes)}

    @cached_property
    def _objects(self) -> Array:
        return np.asarray(self.data.to_numpy(object))

    @property
    def _flags(self) -> list[Hashable]:
        dtypes = self._dtypes.items() if self.is_frame else ()
        return [name for name, dtype in dtypes if isinstance(dtype, pd.BooleanDtype)]

    @cached_property
    def _dtypes(self) -> dict[Hashable, DType]:
        return dict(zip(self.data.columns.tolist(), self.data.dtypes.tolist(), strict=True))


class _Selection(Table):
    """Some columns of a small frame. Most readers need only its cells, so the frame waits."""

    is_frame = True

    def __init__(self, whole: Table, names: pd.Index) -> None:
        self._whole, self.names, self._source = whole, names, whole._source
        self._bags, self.context, self._objects = whole._bags, whole.context, whole._objects
        self._dtypes = {name: whole._dtypes[name] for name in names.tolist()}
        self._places = {name: whole._places[name] for name in self._dtypes}

    def __len__(self) -> int:
        return len(self._objects)

    @cached_property
    def data(self) -> Any:
        return self._whole.data[self.names]


def _not_numbers(column: pd.Series) -> Array:
    """Which cells are filled, with something that is no number and does not spell one."""
    return np.asarray(column.notna() & pd.to_numeric(column.astype(object), errors="coerce").isna())


def _is_plain_number(dtype: DType) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"
