"""Algebra on one small tensor, where NumPy's wrappers cost more than the work."""

import functools
from typing import Any

import numpy as np
from scipy.linalg import get_lapack_funcs

from ..compiling import inlined, vectorised

# Up to here our own reflections take half to three quarters of LAPACK's time. They
# serve single precision alone, which training uses, to save compiling the others.
_REFLECTED_ENTRIES = 4096
# A row shorter than this counts as zero, which keeps subnormal numbers out.
_LEAST_NORM = 1e-30


@functools.cache
def _routines(dtype: np.dtype) -> Any:
    eigh = "heevd" if dtype.kind == "c" else "syevd"
    return get_lapack_funcs(("geqrf", "orgqr", eigh), dtype=dtype)


@inlined
def _reflect(rows: np.ndarray, first: int, v: np.ndarray) -> None:
    """Reflect the ends of the rows from ``first`` on, across the unit vector ``v``."""
    for i in range(first, len(rows)):
        row = rows[i, rows.shape[1] - len(v) :]
        overlap = row[0] * v[0].conjugate()
        for at in range(1, len(v)):
            overlap += row[at] * v[at].conjugate()
        overlap += overlap
        for at in range(len(v)):
            row[at] -= overlap * v[at]


@vectorised
def _householder(rows: np.ndarray, rest: np.ndarray, q: np.ndarray) -> None:
    """Turn zeros into ``rest @ q == rows``. ``rows`` is left with the reflections."""
    for j in range(len(q)):
        v, square = rows[j, j:], 0.0
        for at in range(len(v)):
            square += np.float64(v[at].real) ** 2 + np.float64(v[at].imag) ** 2
        norm, head = np.sqrt(square), np.float64(abs(v[0]))
        if norm > _LEAST_NORM:
            rest[j, j] = v[0] * (-norm / head) if head > 1e-7 * norm else -norm
            v[0] -= rest[j, j]
            scale = (2 * norm * (norm + head)) ** -0.5
            for at in range(len(v)):
                v[at] *= scale
            _reflect(rows, j + 1, v)
        for i in range(j + 1, len(rows)):
            rest[i, j] = rows[i, j]
    for j in range(len(q) - 1, -1, -1):
        # As in LAPACK, the diagonal is left real, so that q keeps the rows' phases.
        size = np.float64(abs(rest[j, j]))
        q[j, j] = rest[j, j] * (1 / size) if size else 1
        for i in range(j, len(rest)):
            rest[i, j] *= q[j, j].conjugate()
        _reflect(q, j, rows[j, j:])


def isometry(tensor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """``(r, q)`` with orthonormal ``q``, and ``tensor[k] = sum(r[k, m] * q[m])``.

    ``r`` is lower triangular, with a real diagonal.
    """
    if tensor.size <= _REFLECTED_ENTRIES and tensor.dtype.char in "fF":
        rows = tensor.copy().reshape(len(tensor), -1)
        size, dtype = min(rows.shape), rows.dtype
        rest, q = (
            np.zeros((len(rows), size), dtype),
            np.zeros((size, rows.shape[1]), dtype),
        )
        _householder(rows, rest, q)
        return rest, q.reshape(size, *tensor.shape[1:])
    rows = tensor.reshape(len(tensor), -1)
    factorise, expand, _ = _routines(tensor.dtype)
    reflectors, scales, _, _ = factorise(rows.T)
    q = expand(reflectors[:, : len(scales)], scales, overwrite_a=True)[0]
    return rows @ q.conj(), q.T.reshape(-1, *tensor.shape[1:])


def principal(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A Gram matrix's eigenvalues, largest first, and its eigenvectors as columns."""
    values, vectors, failed = _routines(gram.dtype)[2](gram)
    if failed:
        # Single precision can fail to converge on many equal eigenvalues.
        values, vectors = np.linalg.eigh(gram)
    return values[::-1], vectors[:, ::-1]


def eigenvalues(gram: np.ndarray) -> np.ndarray:
    """Those of `principal` alone."""
    values, _, failed = _routines(gram.dtype)[2](gram, compute_v=False)
    return principal(gram)[0] if failed else values[::-1]


@vectorised
def _blend(x: np.ndarray, y: np.ndarray, share: float, out: np.ndarray) -> None:
    total, first, second, square = out.ravel(), x.ravel(), y.ravel(), 0.0
    for at in range(len(total)):
        total[at] = (1 - share) * first[at] + share * second[at].conjugate()
        square += total[at].real * total[at].real + total[at].imag * total[at].imag
    scale = square**-0.5
    for at in range(len(total)):
        total[at] *= scale


def blend(x: np.ndarray, y: np.ndarray, share: float) -> np.ndarray:
    """``(1 - share) * x + share * conj(y)``, at norm one."""
    out = np.empty(x.shape, x.dtype)
    _blend(np.ascontiguousarray(x), y, share, out)
    return out
