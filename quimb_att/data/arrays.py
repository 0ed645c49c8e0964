"""Arrays and nested lists to cells and back."""

import os
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Any

import autoray as ar
import numpy as np

from ..backends import to_host, values_to_backend
from .cells import Cells, from_numbers, from_objects, is_missing
from .codes import MAX_COLUMNS

# In microseconds, how far nanosecond times reach: from the year 1677 to 2262.
NS_REACH = 2**63 // 1000


def check_shape(shape: tuple[int, ...]) -> None:
    """Refuse data that is empty or too wide."""
    if 0 in shape:
        raise ValueError(f"The data is empty: its shape is {shape}.")
    if len(shape) == 2 and shape[1] > MAX_COLUMNS:
        raise ValueError(
            f"The data has {shape[1]} columns and the limit is {MAX_COLUMNS}. Select "
            "fewer, or transpose it if each column is an example."
        )


def _go_into_ns(values: np.ndarray, dtype: np.dtype) -> bool:
    return values.dtype.kind == dtype.kind in "Mm" and dtype.name.endswith("[ns]")


def widened(dtype: np.dtype, values: np.ndarray, exact: bool) -> np.dtype:
    """Return ``dtype``, or a wider one if it cannot hold ``values``.

    Only ``exact`` values widen a float, if they are whole, or nanosecond times.
    """
    if not values.size:
        return dtype
    if exact and _go_into_ns(values, dtype):
        coarse = values.astype(dtype.kind + "8[us]")
        fits = abs(coarse.view(np.int64)).max() <= NS_REACH + 1
        return dtype if fits else coarse.dtype
    if not {dtype.kind, values.dtype.kind} <= set("biuf"):
        return dtype if dtype.kind == values.dtype.kind != "U" else np.dtype(object)
    for kind in (dtype, np.result_type(dtype, values.dtype)):
        with np.errstate(invalid="ignore"):
            kept = values[exact & (values % 1 == 0)] if kind.kind == "f" else values
            # There and back, since a comparison would itself round large integers.
            if (cast(kept, kind).astype(kept.dtype) == kept).all():
                return kind
    return np.dtype(object)


def cast(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return the numbers or times of ``dtype`` that are nearest to ``values``."""
    if _go_into_ns(values, dtype):
        ticks = values.astype(dtype.kind + "8[us]").view(np.int64)
        last = np.sign(ticks) * np.iinfo(np.int64).max
        return np.where(abs(ticks) < NS_REACH, ticks * 1000, last).view(dtype)
    numbers = dtype.kind in "iuf" and values.dtype.kind in "iuf"
    if not numbers or np.can_cast(values.dtype, dtype):
        return values.astype(dtype)
    if dtype.kind == "f":
        top = float(np.finfo(dtype).max)
        return np.clip(values, -top, top).astype(dtype)
    if values.dtype.kind != "f" and ((narrow := values.astype(dtype)) == values).all():
        return narrow
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    if values.dtype.kind == "f":
        return np.rint(values.clip(low, np.nextafter(float(high), 0))).astype(dtype)
    own = np.iinfo(values.dtype)
    return values.clip(max(low, own.min), min(high, own.max)).astype(dtype)


def holding_dtype(dtype: np.dtype, columns: Iterable[Sequence[Hashable]]) -> np.dtype:
    """Return ``dtype``, widened if it cannot hold all the labels of ``columns``."""
    if dtype.kind in "UTO":
        return np.dtype(object)
    for labels in columns if dtype.kind in "biuf" else ():
        values = np.array([np.nan if label is None else label for label in labels])
        dtype = widened(dtype, values, exact=True)
    return dtype


def _from_lists(rows: Sequence[Any]) -> np.ndarray:
    try:
        values = np.array(rows)
    except ValueError:
        widths = [np.size(np.array(row, object)) for row in rows]
        row = next((i for i, w in enumerate(widths) if w != widths[0]), None)
        if row is not None:
            raise ValueError(
                f"Rows differ in length: row {row} has {widths[row]} columns, and "
                f"row 0 has {widths[0]}."
            ) from None
        return np.array(rows, object)
    # NumPy would turn the numbers beside any text into text too.
    return np.array(rows, object) if values.dtype.kind == "U" else values


def _all_numbers(values: np.ndarray) -> bool:
    scalars = int | float | np.bool_ | np.integer | np.floating | None
    return all(issubclass(kind, scalars) for kind in set(map(type, values.flat)))


def _on_backend(data: object) -> bool:
    return ar.infer_backend(data) in ("torch", "jax")


def _to_numpy(data: Any) -> np.ndarray:
    if isinstance(data, np.ndarray):
        return np.asarray(data)
    if isinstance(data, list | tuple):
        return _from_lists(data)
    if hasattr(data, "toarray"):
        raise TypeError("The data is sparse: pass data.toarray() instead.")
    if isinstance(data, str | os.PathLike):
        raise TypeError(
            f"The data is a path, {data!r}: read it first, as with pandas, or with "
            "numpy.load(path, mmap_mode='r') for a long .npy file."
        )
    if not hasattr(data, "__array__"):
        raise TypeError(
            "The data must be an array, a list of rows or a data frame, "
            f"not {type(data).__name__}."
        )
    return to_host(data) if _on_backend(data) else np.asarray(data)


def plain_array(data: object) -> np.ndarray | None:
    """Return a 2D array of any backend as NumPy's, with its mask, or else None."""
    array = to_host(data) if _on_backend(data) else data
    return array if isinstance(array, np.ndarray) and array.ndim == 2 else None


class Matrix:
    """An array of any backend or a list of rows, as a checked 2D NumPy array.

    Parameters
    ----------
    data : array_like
        The data. It is never written to.
    sites : sequence, optional
        The columns that it must have. With them, a 1D array is one row.

    Attributes
    ----------
    values : ndarray, shape (rows, columns)
        The cells, in what may be the caller's memory.
    holes : ndarray of bool, or None
        Which cells are masked or NaN, if any are.
    """

    absent: Collection[int] = ()

    def __init__(self, data: Any, sites: Sequence[Hashable] | None = None) -> None:
        self._data = data
        self._original = values = _to_numpy(data)
        check_shape(values.shape)
        if values.ndim == 1 and sites is not None:
            values = values.reshape((-1, 1) if len(sites) == 1 else (1, -1))
        if values.ndim != 2:
            raise ValueError(
                f"The data must have shape (rows, columns), not {values.shape}. Use "
                "data.reshape(len(data), -1) if its first axis counts the rows."
            )
        if sites is not None and values.shape[1] != len(sites):
            raise ValueError(
                f"The data has the wrong width: from row 0 on it has {values.shape[1]} "
                f"columns, and the model has {len(sites)}."
            )
        if values.dtype.kind not in "biufOUTMm":
            raise ValueError(
                f"Data of type {values.dtype} is not supported: convert it to real "
                "numbers or text, or put it in a data frame."
            )
        if values.dtype == object and _all_numbers(values):
            numbers = values.astype(float)
            # Larger integers would lose digits.
            values = values if (abs(numbers) > 2**53).any() else numbers

        holes = np.isnan(values) if values.dtype.kind == "f" else None
        if isinstance(data, np.ma.MaskedArray):
            mask = np.ma.getmaskarray(data).reshape(values.shape)
            holes = mask if holes is None else mask | holes
        self.values = values
        self.holes = holes if holes is not None and holes.any() else None
        self.sites = range(values.shape[1]) if sites is None else sites

    def __len__(self) -> int:
        return len(self.values)

    @property
    def is_numeric(self) -> bool:
        """Whether every cell is a boolean or a real number."""
        return self.values.dtype.kind in "biuf"

    def plain_columns(self) -> list[Sequence[object]]:
        """Return the columns as Python objects, which is quick for a few rows."""
        if self.values.dtype.kind in "Mm":
            return list(self.values.T)
        values = self.values.astype(object)
        if self.holes is not None:
            values[self.holes] = None
        return values.T.tolist()

    def cells(self, position: int) -> Cells:
        """Return one column's values."""
        site, values = self.sites[position], self.values[:, position]
        holes = None if self.holes is None else self.holes[:, position]
        if values.dtype.kind in "biufMm":
            return from_numbers(site, np.ascontiguousarray(values), holes)
        values = values if holes is None else np.where(holes, np.array(None), values)
        return from_objects(site, values.tolist())

    def filled(self, patches: Iterable[tuple[Any, Cells]]) -> Any:
        """Return a copy in the same container, with each ``(index, cells)`` set."""
        data = self._data
        filled = self._original.reshape(self.values.shape).copy()
        for index, cells in patches:
            values = cells.to_numpy()
            dtype = widened(filled.dtype, values, cells.exact)
            filled = filled.astype(dtype, copy=False)
            filled[index] = cast(values, dtype)
        filled = filled.reshape(self._original.shape)

        if isinstance(data, list | tuple):
            return _fill_lists(data, filled)
        if isinstance(data, np.ma.MaskedArray):
            return np.ma.masked_array(filled, mask=False)
        return values_to_backend(filled, data) if _on_backend(data) else filled


def _fill_lists(old: Any, new: Any) -> Any:
    """Return the nested lists ``old``, their holes taken from the array ``new``."""
    if isinstance(new, np.ndarray):
        return [_fill_lists(o, n) for o, n in zip(old, new, strict=True)]
    value = new if is_missing(old) else old
    return value.item() if isinstance(value, np.generic) else value


def build_array(columns: Sequence[Cells], dtype: np.dtype) -> np.ndarray:
    """Return a new array with these columns."""
    for cells in columns:
        if cells.exact and cells.levels is None:
            dtype = widened(dtype, cells.filled_in().to_numpy(), exact=True)
    array = np.empty((len(columns[0].values), len(columns)), dtype)
    for position, cells in enumerate(columns):
        array[:, position] = cast(cells.filled_in().to_numpy(), dtype)
        if cells.holes.any():
            array[cells.holes, position] = None
    return array
