"""Compiled contractions of one tensor with whole ``(size, rows)`` messages."""

from __future__ import annotations

import functools
import operator

import numba
import numpy as np

from . import panels, portable
from .compiling import kernel
from .device import twinned
from .lanes import TILE, pointer, shift
from .panels import BLOCK
from .portable import TINY
from .threads import cut, scratch, share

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
    shape: tuple[int, ...], rows: int, kind: str
) -> tuple[int, list[tuple[int, int]]]:
    """The scratch space that a job needs, and the ranges of rows to share out."""
    k, i, j = shape
    cost = (k + 2) * (i + 1) * (j + 1) * (4 if kind == "c" else 1)
    return (2 + 2 * k + i + j) * BLOCK + panels.work_size(k, i, j), cut(rows, cost)


def _apply(
    job: int,
    tensor: np.ndarray,
    c: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    rowwise: np.ndarray,
) -> list[np.ndarray]:
    """Run a job on all rows. One that sums over them returns each thread's sum."""
    tensor, dtype = np.ascontiguousarray(tensor), b.dtype
    size, ranges = _plan(tensor.shape, b.shape[1], dtype.kind)

    def part(span: tuple[int, int]) -> np.ndarray:
        sums = tensor
        if job >= _OUTER:
            k, i, j = tensor.shape
            sums = np.zeros((k + 1 + 2 * TILE // i, i, j), dtype)[:k]
        _visit(job, tensor, c, a, b, rowwise, sums, scratch(size, dtype), *span)
        return sums

    return [part(ranges[0])] if len(ranges) == 1 else share(part, ranges)


@twinned(portable.message)
def message(
    tensor: np.ndarray, a: np.ndarray, b: np.ndarray, rescale: bool = True
) -> np.ndarray:
    """``sum(tensor[k, i, j] * a[i] * b[j])``, each row scaled to about one."""
    out = np.empty((len(tensor), b.shape[1]), b.dtype)
    _apply(_MESSAGE if rescale else _CONTRACT, tensor, out, a, b, out[0])
    return out


@twinned(portable.amplitude)
def amplitude(
    tensor: np.ndarray, c: np.ndarray, a: np.ndarray, b: np.ndarray
) -> np.ndarray:
    """``sum(tensor[k, i, j] * c[k] * a[i] * b[j])``, one number a row."""
    out = np.empty(b.shape[1], b.dtype)
    _apply(_AMPLITUDE, tensor, c, a, b, out)
    return out


@twinned(portable.squared)
def squared(tensor: np.ndarray, b: np.ndarray) -> np.ndarray:
    """``sum over i of abs(sum(tensor[k, i, j] * b[j])) ** 2``, as ``(k, rows)``."""
    out = np.empty((len(tensor), b.shape[1]), b.dtype)
    _apply(_SQUARED, tensor, out, b, b, out[0])
    return np.ascontiguousarray(out.real)


@twinned(portable.outer)
def outer(
    factors: np.ndarray, c: np.ndarray, a: np.ndarray, b: np.ndarray
) -> np.ndarray:
    """``sum over rows of factors * c[k] * a[i] * b[j]``, as ``(k, i, j)``."""
    unread = np.empty((len(c), len(a), len(b)), b.dtype)
    first, *rest = _apply(_OUTER, unread, c, a, b, factors)
    return sum(rest, first)


@twinned(portable.slope)
def slope(
    tensor: np.ndarray, c: np.ndarray, a: np.ndarray, b: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The ``outer`` of ``weights`` over the amplitudes, in one pass."""
    weights = weights.astype(b.dtype, copy=False)
    first, *rest = _apply(_SLOPE, tensor, c, a, b, weights)
    return sum(rest, first)


@twinned(operator.matmul)
def transform(matrix: np.ndarray, b: np.ndarray) -> np.ndarray:
    """``matrix @ b``, which BLAS would do on one core."""
    return message(matrix[:, None], np.ones((1, b.shape[1]), b.dtype), b, rescale=False)
