"""Arrays and nested lists to cells and back."""

import os
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import autoray as ar
import numpy as np

from .cells import Cells, from_numbers, from_objects, is_missing
from .codes import MAX_COLUMNS


def check_shape(shape: tuple[int, ...]) -> None:
    """Refuse data that is empty or too wide."""
    if 0 in shape:
        raise ValueError(f"The data is empty: its shape is {shape}.")
    if len(shape) == 2 and shape[1] > MAX_COLUMNS:
        raise ValueError(
            f"The data has {shape[1]} columns and the limit is {MAX_COLUMNS}. Select "
            "fewer, or transpose it if each column is an example."
        )


def can_hold(dtype: np.dtype, values: np.ndarray) -> bool:
    """Whether ``dtype`` stores ``values`` with no loss but a float's rounding."""
    if dtype.kind in "fO" or values.size == 0:
        return dtype.kind == "O" or values.dtype.kind in "biuf"
    if values.dtype.kind not in "biuf" or dtype.kind not in "biu":
        return dtype.kind == values.dtype.kind != "U"
    return bool((cast(values, dtype) == values).all())


def cast(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return the numbers of ``dtype`` that are nearest to ``values``."""
    numbers = dtype.kind in "iuf" and values.dtype.kind in "iuf"
    if not numbers or np.can_cast(values.dtype, dtype):
        return values.astype(dtype)
    if dtype.kind == "f":
        top = float(np.finfo(dtype).max)
        return np.clip(values, -top, top).astype(dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    if values.dtype.kind == "f":
        return np.rint(values.clip(low, np.nextafter(float(high), 0))).astype(dtype)
    own = np.iinfo(values.dtype)
    return values.clip(max(low, own.min), min(high, own.max)).astype(dtype)


def holding_dtype(dtype: np.dtype, columns: Iterable[Sequence[Any]]) -> np.dtype:
    """Return ``dtype``, widened if it cannot hold all the values of ``columns``."""
    if dtype.kind in "UTO":
        return np.dtype(object)
    for labels in columns if dtype.kind in "biuf" else ():
        values = np.array([label for label in labels if label is not None])
        if None in labels and dtype.kind != "f":
            dtype = np.dtype(float)
        if not can_hold(dtype, values):
            dtype = _common(dtype, values)
    return dtype


def _common(dtype: np.dtype, values: np.ndarray) -> np.dtype:
    numbers = {dtype.kind, values.dtype.kind} <= set("biuf")
    return np.result_type(dtype, values.dtype) if numbers else np.dtype(object)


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
    is_tensor = ar.infer_backend(data) == "torch"
    return np.asarray(ar.to_numpy(data) if is_tensor else data)


def plain_array(data: object) -> np.ndarray | None:
    """Return a 2D array of any backend as NumPy's, with its mask, or else None."""
    if not isinstance(data, np.ndarray):
        if ar.infer_backend(data) not in ("torch", "jax"):
            return None
        data = _to_numpy(data)
    return data if data.ndim == 2 else None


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

    def __init__(self, data: Any, sites: Sequence[Hashable] | None = None) -> None:
        self._data = data
        values = _to_numpy(data)
        self._original = values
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

    def all_holes(self) -> np.ndarray:
        """Return which cells are missing, blank text and None included."""
        if not self.is_numeric:
            columns = map(self.cells, range(len(self.sites)))
            return np.column_stack([cells.holes for cells in columns])
        return np.zeros(self.values.shape, bool) if self.holes is None else self.holes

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

    def filled(self, patches: Iterable[tuple[Any, np.ndarray]]) -> Any:
        """Return a copy in the same container, with each ``(index, values)`` set."""
        data = self._data
        filled = self._original.reshape(self.values.shape).copy()
        for index, values in patches:
            if not can_hold(filled.dtype, values):
                filled = filled.astype(_common(filled.dtype, values))
            filled[index] = cast(values, filled.dtype)
        filled = filled.reshape(self._original.shape)

        if isinstance(data, list | tuple):
            return _fill_lists(data, filled)
        if isinstance(data, np.ma.MaskedArray):
            return np.ma.masked_array(filled, mask=False)
        backend = ar.infer_backend(data)
        if backend in ("torch", "jax"):
            return ar.do("asarray", filled, device=data.device, like=backend)
        return filled


def _fill_lists(old: Any, new: Any) -> Any:
    """Return the nested lists ``old``, their holes taken from the array ``new``."""
    if isinstance(new, np.ndarray):
        return [_fill_lists(o, n) for o, n in zip(old, new, strict=True)]
    value = new if is_missing(old) else old
    return value.item() if isinstance(value, np.generic) else value


def build_array(columns: Sequence[Cells], dtype: np.dtype) -> np.ndarray:
    """Return a new array with these columns."""
    array = np.empty((len(columns[0].values), len(columns)), dtype)
    for position, cells in enumerate(columns):
        array[:, position] = cast(cells.to_numpy(), dtype)
    return array
