"""What the rest of the package sees of data, and the limits on it."""

from typing import NamedTuple

import numpy as np

MISSING = -1
"""The code of a cell with no value."""

MAX_STATES = 4096
"""The most states that one site can have."""

MAX_LABELS = 100_000
"""The most distinct labels in one column, whose rare ones share a state."""

MAX_COLUMNS = 100_000
"""The most columns that data can have."""

PIECE_CELLS = 1 << 22
"""Long data is worked through in pieces of about this many cells."""

_LEAST_PIECE_ROWS = 512


def piece_rows(width: int) -> int:
    """Return the most rows in a piece of data with ``width`` columns."""
    return max(PIECE_CELLS // max(width, 1), _LEAST_PIECE_ROWS)


def spans(rows: int, width: int) -> list[slice]:
    """Cut data of this shape into pieces of near equal length."""
    count = max(1, -(-rows // piece_rows(width)))
    return [slice(i * rows // count, (i + 1) * rows // count) for i in range(count)]


def code_type(codes: np.ndarray) -> type:
    """Return int16, unless these are the wider codes of shots in very many bases."""
    return np.int32 if codes.dtype == np.int32 else np.int16


def _sort_keys(codes: np.ndarray) -> np.ndarray:
    """Return one value for each row, equal only for equal rows."""
    codes = np.ascontiguousarray(codes)
    bits = codes.view(np.uint16).max(initial=0) <= 1
    keys = np.packbits(codes, axis=1) if bits else codes.view(np.uint8)
    if keys.shape[1] > 8:
        return keys.view(f"V{keys.shape[1]}").ravel()
    # Integers sort several times as fast as bytes.
    padded = np.zeros((len(keys), 8), np.uint8)
    padded[:, : keys.shape[1]] = keys
    return padded.view(">u8").ravel().astype(np.uint64)


def distinct_rows(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return where each distinct row first stands, and which of them each row is."""
    return np.unique(_sort_keys(codes), return_index=True, return_inverse=True)[1:]


class Encoded(NamedTuple):
    """Rows of data as states of the sites.

    Attributes
    ----------
    codes : ndarray of int16, shape (rows, sites)
        Each cell's state, or ``MISSING``. C-contiguous, and never a view of the data.
    log_density : ndarray of float64, shape (rows,), or None
        The sum of ``log p(value | state)`` over each row's observed cells, or None
        where every state is one value.
    """

    codes: np.ndarray
    log_density: np.ndarray | None


class Posteriors(NamedTuple):
    """What some ``rows`` of the data, with these ``codes``, say of their holes.

    ``tables`` has a ``(holes, states)`` array for each site, in the order of the rows.
    """

    rows: slice
    codes: np.ndarray
    tables: list[np.ndarray]
