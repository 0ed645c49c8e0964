"""Small factorisations, straight from LAPACK: NumPy's wrappers cost more."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from scipy.linalg import get_lapack_funcs


@functools.cache
def _routines(dtype: np.dtype) -> Any:
    eigh = "heevd" if dtype.kind == "c" else "syevd"
    return get_lapack_funcs(("geqrf", "orgqr", eigh), dtype=dtype)


def isometry(tensor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """``(r, q)`` with orthonormal ``q``, and ``tensor[k] = sum(r[k, m] * q[m])``."""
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


def inner(x: np.ndarray, y: np.ndarray) -> float:
    """The real part of ``sum(conj(x) * y)``."""
    return float(np.vdot(x, y).real)
