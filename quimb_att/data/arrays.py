"""Arrays whose values are physical indices or spins, checked whole."""

from typing import Any

import autoray as ar
import numpy as np

from .codes import MISSING


def as_matrix(data: Any, width: int | None = None) -> tuple[np.ndarray, Any]:
    """Return ``data`` as a 2D array and its holes."""
    holes = np.ma.getmaskarray(data) if np.ma.isMaskedArray(data) else None
    if not isinstance(data, np.ndarray | list | tuple):
        data = ar.to_numpy(data)
    values = np.asarray(data)
    if values.size == 0:
        raise ValueError(f"The data is empty: its shape is {values.shape}.")
    if values.dtype == object:
        values = values.astype(float)
    if values.ndim == 1 and width is not None:
        values = values.reshape((-1, 1) if width == 1 else (1, -1))
    if values.ndim != 2:
        raise ValueError(f"Data must have shape (rows, columns), not {values.shape}.")
    if width is not None and values.shape[1] != width:
        raise ValueError(
            f"Row 0 has {values.shape[1]} columns, but the model has {width}."
        )
    if holes is not None:
        holes = holes.reshape(values.shape)
    if values.dtype.kind == "f":
        holes = np.isnan(values) if holes is None else holes | np.isnan(values)
    return values, holes if holes is not None and holes.any() else None


def is_spins(values: np.ndarray, holes: Any) -> bool:
    """Whether every cell is -1 or +1, and some are -1."""
    if values.dtype.kind in "bu":
        return False
    seen = values if holes is None else values[~holes]
    return bool(seen.size and seen.min() == -1 and (abs(seen) == 1).all())


def to_codes(
    values: np.ndarray, holes: Any, sizes: np.ndarray, spins: bool
) -> np.ndarray:
    """Check the values and return their states."""
    if holes is not None:
        values = np.where(holes, True, values)
    bad = abs(values) != 1 if spins else (values < 0) | (values >= sizes)
    if values.dtype.kind == "f":
        bad |= values != np.floor(values)
    if holes is not None:
        bad &= ~holes
    if bad.any():
        row, column = np.argwhere(bad)[0]
        raise ValueError(
            f"Row {row}, column {column}: {values[row, column]} is out of range "
            "or not an integer."
        )
    codes = (values > 0 if spins else values).astype(np.int16, order="C")
    if holes is not None:
        codes[holes] = MISSING
    return codes
