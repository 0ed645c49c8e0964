"""One column of pandas, polars or Arrow to cells and back."""

from collections.abc import Hashable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals import dependencies

from .cells import Cells, from_levels, from_numbers, from_objects
from .dtypes import CATEGORIES, NUMBERS, NUMPY_NAMES, TIMES, Dtype, wrapped

# The types that convert to NumPy, or to positions among labels, with no Python loop.
_IN_BULK = NUMBERS | CATEGORIES | {"Boolean", "String", "Date", "Datetime", "Duration"}


def _arrow_column(series: nw.Series) -> Any:
    """Return the chunked array behind an Arrow column, in pandas too, or else None."""
    native = series.to_native()
    if hasattr(getattr(native, "dtype", None), "pyarrow_dtype"):
        return native.array.__arrow_array__()
    return native if series.implementation.is_pyarrow() else None


def dtype_of(series: nw.Series) -> Dtype:
    """Return a column's type."""
    in_pandas = series.implementation.is_pandas()
    if (column := _arrow_column(series)) is not None:
        from . import arrow

        return arrow.dtype_of(column, "pyarrow" if in_pandas else None)
    if in_pandas:
        return Dtype.of_pandas(series.to_native())
    return Dtype.of_narwhals(series.dtype)


def read_series(site: Hashable, series: nw.Series, dtype: Dtype) -> Cells:
    """Return the values of a column whose type is ``dtype``."""
    native = series.to_native()
    zoned = dtype.name == "Datetime" and dtype.args[1] is not None
    if dtype.pandas == "category":
        return from_levels(site, dtype.args, native.cat.codes.to_numpy(), True)
    if dtype.name == "Sparse":
        return read_series(site, wrapped(native.sparse.to_dense()), dtype.dense)
    if dtype.pandas in NUMPY_NAMES:
        return from_numbers(site, native.to_numpy())
    if dtype.arrow:
        from . import arrow

        if dtype.name in CATEGORIES:
            return arrow.read_dictionary(site, _arrow_column(series), dtype)
        series = wrapped(arrow.unpacked(_arrow_column(series)))
    elif zoned and dtype.pandas:
        # narwhals knows only zones that have a name.
        series = wrapped(native.dt.tz_convert("UTC"))
    holes = series.is_null().to_numpy()
    if holes.all():
        zeros = np.zeros(len(holes), int if "Int" in dtype.name else float)
        clock = "datetime" if dtype.name in TIMES else None
        return Cells(site, zeros, holes, clock=clock)
    if dtype.name not in _IN_BULK:
        return from_objects(site, series.to_list())

    present = series.drop_nulls() if holes.any() else series
    if dtype.name == "String" or dtype.name in CATEGORIES:
        present = present if dtype.name == "String" else present.cast(nw.String)
        levels = dtype.args or sorted(present.unique().to_list())
        found = present.replace_strict(
            levels, range(len(levels)), return_dtype=nw.Int64
        )
        index = np.full(len(holes), -1)
        index[~holes] = found.to_numpy()
        return from_levels(site, levels, index, declared=dtype.name != "String")
    if zoned:
        present = present.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    values = seen = present.to_numpy()
    if holes.any():
        values = np.zeros(len(holes), seen.dtype)
        values[~holes] = seen
    cells = from_numbers(
        site, values.astype("M8[D]") if dtype.name == "Date" else values, holes
    )
    return cells._replace(clock="utc") if zoned else cells


def to_series(
    cells: Cells, dtype: Dtype, library: Any, into: tuple[nw.Series, np.ndarray] | None
) -> Any:
    """Return ``cells`` as a native column of ``library``, of type ``dtype``.

    ``into`` is a column and its holes: the cells go there, and the rest is copied.
    """
    if cells.holes.any() and cells.levels != ():
        return _blanked(to_series(cells.filled_in(), dtype, library, into), cells.holes)
    dtype, utc = dtype.including(cells), cells.clock == "utc"
    # Each label is converted once. The result is ``[*values, *old][order]``.
    if cells.levels and len(cells.levels) < len(cells.values):
        values, order = np.fromiter(cells.levels, object), cells.values
    else:
        values, order = cells.to_numpy(), np.arange(len(cells.values))
    old = None
    if into is not None:
        (old, holes), new = into, order
        order = len(values) + np.arange(len(old))
        order[holes] = new

    if dtype.arrow and library != "polars":
        from . import arrow

        kept = None if old is None else _arrow_column(old)
        array = arrow.build(values, dtype, kept, order)
        if library == "pyarrow":
            return arrow.pa.chunked_array([array])
        import pandas as pd

        return pd.Series(pd.arrays.ArrowExtensionArray(array))
    values = dtype.convert(values)
    if library == "pandas":
        import pandas as pd

        series = _in_pandas(values, utc, dtype)
        if old is not None:
            # A hole is never taken, but a type with no room for one would refuse it.
            kept = old.to_native()
            kept = kept.ffill().bfill() if series.dtype.kind in "iub" else kept
            series = pd.concat([series, kept.astype(series.dtype)])
        in_order = len(series) == len(order)
        return series if in_order else series.take(order).reset_index(drop=True)
    series = _in_narwhals(values, utc, dtype, library)
    if old is not None:
        frames = series.to_frame(), old.cast(series.dtype).alias("").to_frame()
        series = nw.concat(frames)[""]
    return (series if len(series) == len(order) else series[order]).to_native()


def _blanked(column: Any, holes: np.ndarray) -> Any:
    if dependencies.is_pandas_series(column):
        return column.mask(holes)
    return wrapped(column).scatter(np.flatnonzero(holes).tolist(), None).to_native()


def _in_pandas(values: np.ndarray, utc: bool, dtype: Dtype) -> Any:
    import pandas as pd

    if values.dtype == "M8[D]" and dtype.name != "Datetime":
        values = values.astype(object)
    series = pd.Series(values, dtype=object if values.dtype == object else None)
    # Times with a zone are held in UTC, as labels too.
    if utc or (dtype.name == "Datetime" and dtype.args[1]):
        series = pd.to_datetime(series, utc=True)
    kind = dtype.in_pandas()
    return (
        series
        if dtype.pandas in NUMPY_NAMES and values.dtype == kind
        else series.astype(kind)
    )


def _in_narwhals(values: np.ndarray, utc: bool, dtype: Dtype, library: Any) -> Any:
    kind = dtype.in_narwhals()
    if values.dtype == object:
        return nw.new_series("", values.tolist(), kind, backend=library)
    series = nw.new_series("", values, backend=library)
    series = series.dt.replace_time_zone("UTC") if utc else series
    return series if kind is None else series.cast(kind)
