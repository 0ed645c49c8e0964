"""Compiled work on a leaf's table, which costs a row the same however long it is."""

import numpy as np

from ..compiling import vectorised


@vectorised
def _look_up(table: np.ndarray, codes: np.ndarray, out: np.ndarray) -> None:
    for index in range(len(out)):
        for row in range(len(codes)):
            out[index, row] = table[codes[row], index]


def look_up(table: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """``table[codes].T``: a site's message. A hole takes the last row."""
    out = np.empty((table.shape[1], len(codes)), table.dtype)
    _look_up(np.ascontiguousarray(table), np.ascontiguousarray(codes), out)
    return out


@vectorised
def leaf_amplitude(table: np.ndarray, codes: np.ndarray, c: np.ndarray) -> np.ndarray:
    """``sum(table[code, k] * c[row, k])``, one number a row."""
    out = np.zeros(len(codes), c.dtype)
    for row in range(len(codes)):
        entries, total = table[codes[row]], out[row]
        for k in range(len(entries)):
            total += entries[k] * c[row, k]
        out[row] = total
    return out


@vectorised
def leaf_outer(
    factors: np.ndarray, codes: np.ndarray, c: np.ndarray, n_codes: int
) -> np.ndarray:
    """For each code, the sum of ``factors * c[row, k]`` over the rows that have it."""
    sums = np.zeros((n_codes, c.shape[1]), c.dtype)
    for row in range(len(codes)):
        entries, factor = sums[codes[row]], factors[row]
        for k in range(len(entries)):
            entries[k] += factor * c[row, k]
    return sums
