"""Data frames to cells and back, through narwhals."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import narwhals
import narwhals.stable.v2 as nw
import numpy as np
from narwhals import dependencies

from .arrays import check_shape
from .cells import Cells, as_label, from_numbers, is_missing
from .dtypes import Dtype, wrapped
from .errors import show
from .names import match_names
from .series import dtype_of, read_series, to_series

LIBRARIES = ("pandas", "polars", "pyarrow")

# What tables, their rows and xarray's arrays call their names.
_NAMES = ("columns", "column_names", "colnames", "schema", "keys", "_fields", "loc")


def _is_batch(data: object) -> bool:
    return isinstance(data, getattr(dependencies.get_pyarrow(), "RecordBatch", ()))


def _has_names(data: object) -> bool:
    if type(data) in (list, tuple) or isinstance(data, str | int | float | None):
        return False
    if isinstance(data, np.ndarray | np.generic):
        return data.dtype.names is not None
    # The class comes first: asking a lazy frame would make it work out its columns.
    if any(hasattr(owner, name) for owner in (type(data), data) for name in _NAMES):
        # A sparse matrix has keys, and an xarray may have no labels at all.
        return not hasattr(data, "toarray") and len(getattr(data, "indexes", [0])) > 0
    if (kind := getattr(data, "dtype", getattr(data, "type", None))) is not None:
        return bool(getattr(kind, "fields", None))
    return hasattr(data, "__arrow_c_stream__") or hasattr(data, "__dataframe__")


class Frame:
    """A frame of any library, or one pandas row, with checked column names.

    Attributes
    ----------
    sites : tuple
        The column names, which :meth:`match` puts in a model's order.
    library : str
        One of ``LIBRARIES``.
    is_row : bool
        Whether it was a pandas Series.
    absent : set of int
        The positions of the sites that it has no column for.
    """

    def __init__(self, data: Any) -> None:
        self._data = data
        if isinstance(data, narwhals.DataFrame):
            data = data.to_native()
        self.is_row = dependencies.is_pandas_series(data)
        if self.is_row:
            data = data.to_frame().T
        elif _is_batch(data):
            data = dependencies.get_pyarrow().Table.from_batches([data])
        # Before narwhals sees them, since it has its own error for repeats.
        is_arrow = dependencies.is_pyarrow_table(data)
        self._all_names = list(data.column_names if is_arrow else data.columns)
        self.sites: Sequence[Hashable] = check_names(self._all_names)
        self._order: Sequence[int] = range(len(self.sites))
        self.absent: set[int] = set()
        self._frame = nw.from_native(data, eager_only=True)
        self.library = str(self._frame.implementation.value)
        check_shape(self._frame.shape)

    def __len__(self) -> int:
        return len(self._frame)

    @staticmethod
    def accepts(data: Any) -> bool:
        """Whether ``data`` is a frame. Anything else with names is a TypeError."""
        if type(data) is np.ndarray and data.dtype.names is None:
            return False
        if isinstance(data, narwhals.LazyFrame | narwhals.Series):
            data = [data.to_native()]
        elif isinstance(data, narwhals.DataFrame):
            data = data.to_native()
        if (
            dependencies.is_pandas_dataframe(data)
            or dependencies.is_pandas_series(data)
            or dependencies.is_polars_dataframe(data)
            or dependencies.is_pyarrow_table(data)
            or _is_batch(data)
        ):
            return True
        named = data[0] if type(data) in (list, tuple) and data else data
        if _has_names(named):
            raise TypeError(
                "Data with column names must be a pandas or polars frame or an Arrow "
                f"table, not {type(named).__name__}. Convert it, as with "
                "pandas.DataFrame(data), or .collect() or .compute() if it is lazy."
            )
        return False

    @property
    def text_indexes(self) -> int:
        """The levels of a pandas index, if they are all text with no name."""
        if self.library != "pandas":
            return 0
        index = self._frame.to_native().index
        levels = getattr(index, "levels", [index])
        unnamed = all(level.name is None for level in levels)
        return len(levels) * (unnamed and all(x.dtype.kind == "O" for x in levels))

    def is_padding(self, position: int) -> bool:
        """Whether a column has no name and no values, as after a final separator."""
        name = str(self.sites[position])
        unnamed = re.fullmatch(r"Unnamed: \d+|\s*|_duplicated_\d+", name)
        return bool(unnamed and self.cells(position).holes.all())

    def match(
        self, sites: Sequence[Hashable], ignored: Iterable[Hashable], partial: bool
    ) -> None:
        """Select ``sites``. A ``partial`` frame may lack some, and have others."""
        order, extra = match_names(self.sites, sites, ignored, partial)
        if not partial and (
            names := [self.sites[i] for i in extra if not self.is_padding(i)]
        ):
            raise ValueError(
                f"The data has columns that the model lacks: {names}. Drop them."
            )
        self.sites, self._order = sites, order
        self.absent = {position for position, own in enumerate(order) if own < 0}

    def series(self, position: int) -> nw.Series:
        """Return one column."""
        return self._frame.get_column(self._all_names[self._order[position]])

    def read(self, position: int) -> tuple[Cells, Dtype]:
        """Return one column's values and type."""
        site, series = self.sites[position], self.series(position)
        try:
            dtype = dtype_of(series)
        except TypeError as error:
            raise ValueError(f"A category of column {site!r} {error}.") from None
        return read_series(site, series, dtype), dtype

    def cells(self, position: int) -> Cells:
        """Return one column's values."""
        if position in self.absent:
            return from_numbers(self.sites[position], np.full(len(self), np.nan))
        return self.read(position)[0]

    def plain_columns(self) -> list[Sequence[object]]:
        """Return the columns as Python objects, which is quick for a few rows."""
        if self.library == "pandas":
            columns = self._frame.to_native().to_numpy(object).T.tolist()
        else:
            columns = list(zip(*self._frame.rows(), strict=True))
        return [columns[own] if own >= 0 else [None] * len(self) for own in self._order]

    def filled(
        self, patches: Mapping[int, tuple[np.ndarray, Cells]], trained: Sequence[Dtype]
    ) -> Any:
        """Return a copy in which each ``(holes, cells)`` fills or replaces a column."""
        is_pandas = self.library == "pandas"
        frame = self._frame.to_native().copy() if is_pandas else self._frame.clone()
        for position, (holes, new) in patches.items():
            name: Any = self.sites[position]
            into = None
            own = trained[position : position + 1]
            if position in self.absent:
                dtype = _whole_column_type(own, is_pandas, new)
            else:
                name, series = (
                    self._all_names[self._order[position]],
                    self.series(position),
                )
                dtype = dtype_of(series)
                if len(new.holes) == len(self):
                    dtype = _whole_column_type((dtype, *own), is_pandas, new)
                else:
                    dtype = dtype if dtype.holds(new) else dtype.replacement(new)
                    into = series, holes
            column = to_series(new, dtype, self.library, into)
            if is_pandas:
                frame[name] = column.set_axis(frame.index)
            else:
                frame = frame.with_columns(wrapped(column).alias(name))
        if self.is_row:
            return frame.iloc[0].rename(self._data.name)
        frame = frame if is_pandas else frame.to_native()
        if _is_batch(self._data):
            return frame.combine_chunks().to_batches()[0]
        is_narwhals = isinstance(self._data, narwhals.DataFrame)
        return narwhals.from_native(frame) if is_narwhals else frame


def _whole_column_type(types: Sequence[Dtype], is_pandas: bool, new: Cells) -> Dtype:
    """The first of these types that suits the values and the library."""
    for dtype in types:
        # A column with no values is often float by default, which booleans are not.
        default = dtype.name.startswith("Float") and new.values.dtype == bool
        if bool(dtype.pandas) == is_pandas and dtype.holds(new) and not default:
            return dtype
    return Dtype("Object", (), "object" if is_pandas else None).replacement(new)


def check_names(names: Iterable[object]) -> tuple[Hashable, ...]:
    """Return column names as plain values, if they are usable and distinct."""
    sites: list[Hashable] = []
    for name in names:
        if not isinstance(name, str) and is_missing(name):
            raise ValueError(f"Column {len(sites)} has no name: give it one.")
        try:
            sites.append(name if type(name) in (int, str) else as_label(name))
        except TypeError as error:
            raise ValueError(f"The column name {show(name)} {error}.") from None
    # quimb writes sites into index names, where 1 and "1" would be one.
    for keys in (sites, map(str, sites)):
        repeated = [key for key, count in Counter(keys).items() if count > 1]
        if repeated:
            raise ValueError(
                f"Duplicate column names: {show(repeated)}. Rename or drop the copies. "
                "If the file has no header, read it with header=None."
            )
    return tuple(sites)


def build_frame(columns: Mapping[Any, tuple[Cells, Dtype]], library: Any) -> Any:
    """Return a new frame of ``library`` with these columns."""
    series = {}
    for site, (cells, dtype) in columns.items():
        if cells.exact and not dtype.holds(cells):
            dtype = dtype.replacement(cells)
        series[site] = to_series(cells, dtype, library, None)
    if library == "pandas":
        import pandas as pd

        return pd.DataFrame(series)
    return nw.from_dict(series, backend=library).to_native()
