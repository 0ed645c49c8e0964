"""One column of pandas, polars or Arrow to cells and back."""

import decimal
from collections.abc import Hashable, Iterable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .arrays import cast
from .cells import Cells, from_levels, from_numbers, from_objects
from .dtypes import CATEGORIES, NUMBERS, TIMES, Dtype, arrow_column, wrapped

# The types that convert to NumPy, or to positions among labels, with no Python loop.
_IN_BULK = NUMBERS | CATEGORIES | {"Boolean", "String", "Date", "Datetime", "Duration"}


def read_series(site: Hashable, series: nw.Series, dtype: Dtype) -> Cells:
    """Return the values of a column whose type is ``dtype``."""
    native = series.to_native()
    if dtype.pandas == "category":
        return from_levels(site, dtype.args, native.cat.codes.to_numpy(), True)
    if dtype.name == "Sparse":
        series = wrapped(native.sparse.to_dense())
        return read_series(site, series, Dtype.of(series))
    if dtype.pandas == "float16":
        return from_numbers(site, native.to_numpy())
    if dtype.pandas == "datetimetz":
        series = wrapped(native.dt.tz_convert("UTC"))
    elif dtype.arrow:
        from . import arrow

        column = arrow_column(series)
        plain = arrow.unpacked(column)
        if dtype.name in CATEGORIES:
            index = arrow.pc.index_in(plain, arrow.categories(column)).fill_null(-1)
            return from_levels(site, dtype.args, index.to_numpy(), True)
        series = wrapped(plain)
    holes = series.is_null().to_numpy()
    if holes.all():
        zeros = np.zeros(len(holes), int if "Int" in dtype.name else float)
        return Cells(
            site, zeros, holes, clock="datetime" if dtype.name in TIMES else None
        )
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
    zoned = dtype.name == "Datetime" and dtype.args[1] is not None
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


def to_series(cells: Cells, dtype: Dtype, library: str) -> Any:
    """Return ``cells`` as a native column of ``library``, of type ``dtype``."""
    if dtype.name in CATEGORIES:
        dtype = dtype.including(cells.factorize()[0])
    return _packed(_plain(cells, dtype, library), dtype, library)


def patched(series: nw.Series, holes: np.ndarray, new: Cells, dtype: Dtype) -> Any:
    """Return a native copy of a column as ``dtype``, with ``new`` in its holes."""
    library = series.implementation.value
    if dtype.name in CATEGORIES:
        dtype = dtype.including(new.factorize()[0])
    patch, rows = _plain(new, dtype, library), np.flatnonzero(holes)
    if dtype.arrow:
        from . import arrow

        whole = arrow.scatter(arrow_column(series), rows, patch)
    elif library == "pandas":
        whole = series.to_native().astype(patch.dtype).copy()
        whole.iloc[rows] = patch.array
    else:
        column = wrapped(patch)
        whole = series.cast(column.dtype).scatter(rows.tolist(), column).to_native()
    return _packed(whole, dtype, library)


def _plain(cells: Cells, dtype: Dtype, library: str) -> Any:
    """Return a column whose cells can be set: neither sparse nor packed by Arrow."""
    if dtype.name == "Sparse" and dtype.inner:
        dtype = dtype.inner
    n = len(cells.levels or ())
    if 0 < n < len(cells.values) and not cells.holes.any():
        # Convert each label once.
        each = cells._replace(values=np.arange(n), holes=np.zeros(n, bool))
        labels = _plain(each, dtype, library)
        return (
            labels.gather(cells.values)
            if library == "polars"
            else labels.take(cells.values)
        )
    values = cells.to_numpy()
    if dtype.name in NUMBERS and values.dtype.kind in "iuf":
        values = cast(values, np.dtype(dtype.name.lower()))
    elif dtype.name == "Decimal":
        values = np.array(_decimals(values.tolist(), *dtype.args), object)
    if dtype.arrow and library != "polars":
        from . import arrow

        kind = arrow.plain_type(arrow.load_type(dtype.arrow))
        if values.dtype == object or arrow.pa.types.is_decimal(kind):
            return arrow.pa.array(_for_arrow(values.tolist(), kind), kind)
        return arrow.pa.array(values).cast(kind, safe=False)
    if library == "pandas":
        return _to_pandas(values, cells.clock == "utc", dtype)
    backend: Any = library
    if values.dtype == object:
        return nw.new_series(
            "", values.tolist(), dtype.in_narwhals(), backend=backend
        ).to_native()
    series = nw.new_series("", values, backend=backend)
    if cells.clock == "utc":
        series = series.dt.replace_time_zone("UTC")
    return (
        series if dtype.name == "Object" else series.cast(dtype.in_narwhals())
    ).to_native()


def _packed(plain: Any, dtype: Dtype, library: str) -> Any:
    """Return the result of :func:`_plain` in the exact type."""
    if dtype.arrow and library != "polars":
        from . import arrow

        labels = _for_arrow(dtype.args, plain.type) if dtype.name in CATEGORIES else []
        column = arrow.packed(plain, arrow.load_type(dtype.arrow), labels)
        if library == "pyarrow":
            return arrow.pa.chunked_array([column])
        import pandas as pd

        return pd.Series(pd.arrays.ArrowExtensionArray(column))
    if library != "pandas":
        return plain
    plain = plain.astype(dtype.in_pandas()) if dtype.name == "Sparse" else plain
    return plain.reset_index(drop=True)


def _for_arrow(labels: Iterable[Any], kind: Any) -> list[Any]:
    """A decimal is read as a float, which Arrow does not take back as it is."""
    if hasattr(kind, "scale"):
        return _decimals(labels, kind.precision, kind.scale)
    return list(labels)


def _decimals(
    numbers: Iterable[float | None], precision: int | None, scale: int
) -> list[decimal.Decimal | None]:
    """Return the nearest decimals that have these numbers of digits."""
    with decimal.localcontext(prec=decimal.MAX_PREC):
        unit = decimal.Decimal(1).scaleb(-scale)
        top = (10**precision - 1) * unit if precision else decimal.Decimal("inf")
        return [
            None
            if x is None
            else max(-top, min(decimal.Decimal(str(x)), top)).quantize(unit)
            for x in numbers
        ]


def _to_pandas(values: np.ndarray, zoned: bool, dtype: Dtype) -> Any:
    import pandas as pd

    if values.dtype == "M8[D]" and dtype.name != "Datetime":
        values = values.astype(object)
    series = pd.Series(values, dtype=object if values.dtype == object else None)
    if zoned and values.dtype != object:
        series = series.dt.tz_localize("UTC")
    return series.astype(dtype.in_pandas())
