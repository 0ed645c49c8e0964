"""Compiled contractions of one tensor with whole ``(size, rows)`` messages."""

import functools

import numba
import numpy as np

from ..compiling import kernel
from ..program import TINY
from ..threads import cut, map_threads, scratch
from . import panels
from .panels import BLOCK
from .simd import TILE, pointer, shift

_CONTRACT, _MESSAGE, _AMPLITUDE, _SQUARED, _OUTER, _SLOPE = range(6)


@kernel
def _visit(
    job: int,
    tensor: np.ndarray,
    c: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    rowwise: np.ndarray,
    sums: np.ndarray,
    space: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Run one job on the blocks from ``start`` to ``stop``.

    The jobs share a function because each one more costs compilation time.
    """
    shape = k, i, j = tensor.shape
    total, one, block = b.shape[1], numba.intp(1), numba.intp(BLOCK)
    row = pointer(space)
    amplitudes = shift(row, BLOCK)
    out = shift(row, 2 * BLOCK)
    on_c = shift(out, k * BLOCK)
    on_a = shift(on_c, k * BLOCK)
    on_b = shift(on_a, i * BLOCK)
    work = shift(on_b, j * BLOCK)
    for first in range(start, stop, BLOCK):
        rows = min(BLOCK, total - first)
        panels.gather(on_b, pointer(b), j, total, first)
        if job != _SQUARED:
            panels.gather(on_a, pointer(a), i, total, first)
        if job in (_AMPLITUDE, _OUTER, _SLOPE):
            panels.gather(on_c, pointer(c), k, total, first)
        if job == _SQUARED:
            panels.contract_squared(out, pointer(tensor), shape, on_b, work)
        elif job != _OUTER:
            panels.contract(out, pointer(tensor), shape, on_a, on_b, rows, work)
        if job in (_AMPLITUDE, _SLOPE):
            panels.dot(amplitudes, out, on_c, k)
        if job in (_OUTER, _SLOPE):
            panels.gather(row, pointer(rowwise), one, total, first)
            for at in range(rows if job == _SLOPE else 0):
                value = amplitudes[at]
                size = value.real * value.real + value.imag * value.imag
                row[at] *= value.conjugate() * (
                    np.float32(1) / (size + np.float32(TINY))
                )
            panels.scale(on_c, k, row)
            panels.add_outer(pointer(sums), shape, on_c, on_a, on_b, work)
        elif job == _AMPLITUDE:
            results = shift(pointer(rowwise), first)
            panels.copy_rows(results, total, amplitudes, block, one, rows)
        else:
            if job == _MESSAGE:
                panels.rescale(out, k, rows, row, amplitudes)
            panels.copy_rows(shift(pointer(c), first), total, out, block, k, rows)


@functools.lru_cache(maxsize=4096)
def _plan(
    shape: tuple[int, ...], rows: int, dtype: np.dtype
) -> tuple[int, list[tuple[int, int]]]:
    """The scratch space that a job needs, and the ranges of rows for the threads."""
    k, i, j = shape
    cost = (k + 2) * (i + 1) * (j + 1) * (4 if dtype.kind == "c" else 1)
    return (2 + 2 * k + i + j) * BLOCK + panels.work_size(k, i, j), cut(rows, cost)


def _apply(
    job: int,
    tensor: np.ndarray,
    c: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    rowwise: np.ndarray,
    span: tuple[int, int] | None = None,
) -> np.ndarray:
    """Run a job on a span of rows, or on all. Returns its sum, if it makes one."""
    tensor, dtype = np.ascontiguousarray(tensor), b.dtype
    size, spans = _plan(tensor.shape, b.shape[1], dtype)
    if span is None and len(spans) > 1:
        part = functools.partial(_apply, job, tensor, c, a, b, rowwise)
        first, *rest = map_threads(part, spans)
        return sum(rest, first) if job >= _OUTER else first
    sums, (start, stop) = tensor, span or spans[0]
    if job >= _OUTER:
        k, i, j = tensor.shape
        sums = np.zeros((k + 1 + 2 * TILE // i, i, j), dtype)[:k]
    _visit(job, tensor, c, a, b, rowwise, sums, scratch(size, dtype), start, stop)
    return sums


def message(
    tensor: np.ndarray, a: np.ndarray, b: np.ndarray, rescale: bool = True
) -> np.ndarray:
    """``sum(tensor[k, i, j] * a[i] * b[j])``, each row scaled to about one."""
    out = np.empty((len(tensor), b.shape[1]), b.dtype)
    _apply(_MESSAGE if rescale else _CONTRACT, tensor, out, a, b, out[0])
    return out


def amplitude(
    tensor: np.ndarray, c: np.ndarray, a: np.ndarray, b: np.ndarray
) -> np.ndarray:
    """``sum(tensor[k, i, j] * c[k] * a[i] * b[j])``, one number a row."""
    out = np.empty(b.shape[1], b.dtype)
    _apply(_AMPLITUDE, tensor, c, a, b, out)
    return out


def squared(tensor: np.ndarray, b: np.ndarray) -> np.ndarray:
    """``sum over i of abs(sum(tensor[k, i, j] * b[j])) ** 2``, as ``(k, rows)``."""
    out = np.empty((len(tensor), b.shape[1]), b.dtype)
    _apply(_SQUARED, tensor, out, b, b, out[0])
    return np.ascontiguousarray(out.real)


def outer(
    factors: np.ndarray, c: np.ndarray, a: np.ndarray, b: np.ndarray
) -> np.ndarray:
    """``sum over rows of factors * c[k] * a[i] * b[j]``, as ``(k, i, j)``."""
    unread = np.empty((len(c), len(a), len(b)), b.dtype)
    return _apply(_OUTER, unread, c, a, b, factors)


def slope(
    tensor: np.ndarray, c: np.ndarray, a: np.ndarray, b: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """``outer(weights / amplitude(tensor, c, a, b), c, a, b)``, in one pass."""
    return _apply(_SLOPE, tensor, c, a, b, weights.astype(b.dtype, copy=False))


@functools.lru_cache(maxsize=4)
def _ones(rows: int, dtype: np.dtype) -> np.ndarray:
    return np.ones((1, rows), dtype)


def transform(matrix: np.ndarray, b: np.ndarray) -> np.ndarray:
    """``matrix @ b``, which BLAS would do on one core."""
    return message(matrix[:, None], _ones(b.shape[1], b.dtype), b, rescale=False)
