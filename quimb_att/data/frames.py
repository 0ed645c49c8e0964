"""Data frames to cells and back, through narwhals."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2 import dependencies

from .arrays import can_hold, check_shape
from .cells import Cells, as_label, from_levels, from_numbers, from_objects, is_missing
from .dtypes import CATEGORIES, NUMBERS, TIMES, Dtype, to_series
from .errors import nearest, show

LIBRARIES = ("pandas", "polars", "pyarrow")


class Frame:
    """A frame of any library, or one pandas row, with checked column names.

    Attributes
    ----------
    sites : tuple
        The column names.
    library : str
        One of ``LIBRARIES``.
    is_row : bool
        Whether it was a pandas Series.
    """

    def __init__(self, data: Any) -> None:
        self._data, self.is_row = data, dependencies.is_pandas_series(data)
        if self.is_row:
            data = data.to_frame().T
        # Before narwhals sees them, since it has its own error for repeats.
        names = list(
            data.column_names if dependencies.is_pyarrow_table(data) else data.columns
        )
        self.sites = check_names(names)
        self._names = dict(zip(self.sites, names, strict=True))
        self._frame = nw.from_native(data, eager_only=True)
        self.library = str(self._frame.implementation.value)
        check_shape(self._frame.shape)

    def __len__(self) -> int:
        return len(self._frame)

    @staticmethod
    def accepts(data: Any) -> bool:
        """Whether ``data`` has named columns."""
        if isinstance(data, np.ndarray | list | tuple):
            return False
        if dependencies.is_polars_lazyframe(data):
            raise TypeError("The data is a lazy frame: call .collect() on it first.")
        return (
            dependencies.is_pandas_dataframe(data)
            or dependencies.is_pandas_series(data)
            or dependencies.is_polars_dataframe(data)
            or dependencies.is_pyarrow_table(data)
        )

    def check_sites(self, sites: Sequence[Hashable], ignored: Iterable[Any]) -> None:
        """Refuse a frame whose columns are not ``sites``, in some order."""
        known = {*sites, *ignored}
        absent = [site for site in sites if site not in self._names]
        extra = [site for site in self.sites if site not in known]
        if absent:
            hint = f" Its nearest are {nearest(absent[0], extra)}." if extra else ""
            raise ValueError(
                f"The data lacks {len(absent)} of the model's columns: {show(absent)}."
                f"{hint} To sum a column out, include it with every cell missing."
            )
        if extra:
            raise ValueError(
                f"The data has columns that the model lacks: {show(extra)}. Drop them."
            )

    def _series(self, site: Hashable) -> nw.Series:
        return self._frame.get_column(self._names[site])

    def plain_columns(self, sites: Sequence[Hashable]) -> list[Any]:
        """Return these columns as Python objects, which is quick for a few rows."""
        if self.library == "pandas":
            columns = self._frame.to_native().to_numpy(object).T.tolist()
        else:
            columns = list(zip(*self._frame.rows(), strict=True))
        named = dict(zip(self.sites, columns, strict=True))
        return [named[site] for site in sites]

    def dtype(self, site: Hashable) -> Dtype:
        """Return one column's type."""
        try:
            return Dtype.of(self._series(site))
        except TypeError as error:
            raise ValueError(f"A category of column {site!r} {error}.") from None

    def cells(self, site: Hashable) -> Cells:
        """Return one column's values."""
        series, dtype = self._series(site), self.dtype(site)
        if dtype.pandas == "category":
            index = series.to_native().cat.codes.to_numpy()
            return from_levels(site, dtype.args, index, declared=True)
        if dtype.name in ("Object", "Decimal"):
            return from_objects(site, series.to_list())
        holes = series.is_null().to_numpy()
        if holes.all():
            zeros = np.zeros(len(holes), int if "Int" in dtype.name else float)
            return from_numbers(site, zeros, holes)
        present = series.drop_nulls() if holes.any() else series
        if dtype.name == "String" or dtype.name in CATEGORIES:
            present = present if dtype.name == "String" else present.cast(nw.String)
            levels = dtype.args or sorted(present.unique().to_list())
            present = present.replace_strict(
                levels, range(len(levels)), return_dtype=nw.Int64
            )
            index = np.full(len(holes), -1)
            index[~holes] = present.to_numpy()
            return from_levels(site, levels, index, declared=dtype.name != "String")

        zoned = dtype.name == "Datetime" and dtype.args[1] is not None
        if zoned:
            present = present.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        seen = present.to_numpy()
        if dtype.name == "Date":
            seen = seen.astype("M8[D]")
        values = seen
        if holes.any():
            values = np.zeros(len(holes), seen.dtype)
            values[~holes] = seen
        cells = from_numbers(site, values, holes)
        return cells._replace(clock="utc") if zoned else cells

    def filled(
        self, columns: Iterable[tuple[Cells, Cells]], trained: Mapping[Any, Dtype]
    ) -> Any:
        """Return a copy with, for each pair, the first's holes set to the second."""
        is_pandas = self.library == "pandas"
        frame = self._frame.to_native().copy() if is_pandas else self._frame.clone()
        for old, new in columns:
            name, own = self._names[old.site], self.dtype(old.site)
            dtype = _fitting(own, trained.get(old.site), old, new)
            patch, rows = to_series(new, dtype, self.library), np.flatnonzero(old.holes)
            if is_pandas and old.holes.all():
                frame[name] = patch.set_axis(frame.index)
            elif is_pandas:
                column = frame[name].astype(patch.dtype).copy()
                column.iloc[rows] = patch.array
                frame[name] = column
            else:
                column = nw.from_native(patch, series_only=True)
                if not old.holes.all():
                    whole = self._series(old.site).cast(column.dtype)
                    column = whole.scatter(rows.tolist(), column)
                frame = frame.with_columns(column.alias(name))
        if self.is_row:
            return frame.iloc[0].rename(self._data.name)
        return frame if is_pandas else frame.to_native()


def _fitting(own: Dtype, trained: Dtype | None, old: Cells, new: Cells) -> Dtype:
    """Return the column's own type if it can hold ``new``, or else one that can."""
    numbers = new.levels is None and new.clock is None
    blank = old.holes.all()
    if own.name in CATEGORIES:
        return own.including(list(new.factorize()[0]))
    if own.name in NUMBERS and numbers and not (blank and new.values.dtype == bool):
        if can_hold(np.dtype(own.name.lower()), new.values):
            return own
        return Dtype("Float64", (), own.pandas and "float64")
    if (
        own.pandas == "object"
        or (own.name == "Decimal" and numbers)
        or (own.name == "Boolean" and numbers and can_hold(np.dtype(bool), new.values))
        or (own.name == "String" and new.levels is not None)
        or (own.name in TIMES and new.clock is not None)
    ):
        return own
    # An empty column's type is an accident: pandas calls it float.
    if blank and trained and bool(own.pandas) == bool(trained.pandas):
        return _fitting(trained, None, old._replace(holes=~old.holes), new)
    return Dtype("Object", (), own.pandas and "object")


def check_names(names: Iterable[Any]) -> tuple[Hashable, ...]:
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
                f"Duplicate column names: {show(repeated)}. Rename or drop the copies."
            )
    return tuple(sites)


def build_frame(columns: Sequence[Cells], dtypes: Sequence[Dtype], library: Any) -> Any:
    """Return a new frame of ``library`` with these columns."""
    series: dict[Any, Any] = {
        cells.site: to_series(cells, dtype, library)
        for cells, dtype in zip(columns, dtypes, strict=True)
    }
    if library == "pandas":
        import pandas as pd

        return pd.DataFrame(series)
    return nw.from_dict(series, backend=library).to_native()
