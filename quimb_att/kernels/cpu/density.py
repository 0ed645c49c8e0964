"""The compiled contraction for rows with missing cells.

Summing a site out turns a message into a matrix on the bond. A density is
``(size, size, rows)``, or ``(size, rows)`` when it is diagonal.
"""

import numba
import numpy as np

from ..compiling import inner, kernel, vectorised
from ..program import LEAST_TRACE
from ..threads import scratch
from . import panels
from .panels import BLOCK, Pointer
from .simd import TILE, add, conj, fma, load, pointer, shift, store, width, zero


@inner
def _through_a(
    half: Pointer, packed: Pointer, k: int, i: int, on_a: Pointer, diagonal: bool
) -> None:
    """``half[I, k] = sum(a[I, i] * packed[k, i])``, for one group of lanes."""
    one, step = numba.intp(1), width(half)
    for bra_i in range(i):
        start, count = (bra_i, one) if diagonal else (numba.intp(0), i)
        out, column = shift(half, bra_i * k * BLOCK), shift(on_a, bra_i * count * BLOCK)
        panels.fold(out, shift(packed, start * step), k, count, i, one, column)


@kernel
def _sandwich(
    tensor: np.ndarray,
    conjugate: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    out: np.ndarray,
    space: np.ndarray,
    pure: bool,
) -> None:
    """Densities come flattened, so a diagonal is told by its length."""
    k, i, j = tensor.shape
    total, one, block = out.shape[1], numba.intp(1), numba.intp(BLOCK)
    none = numba.intp(0)
    on_a = pointer(space)
    on_b = shift(on_a, len(a) * BLOCK)
    on_out = shift(on_b, len(b) * BLOCK)
    half = shift(on_out, len(out) * BLOCK)
    work = shift(half, k * i * BLOCK)
    step = width(work)
    for first in range(0, total, BLOCK):
        rows = min(BLOCK, total - first)
        panels.gather(on_a, pointer(a), len(a), total, first)
        panels.gather(on_b, pointer(b), len(b), total, first)
        panels.clear(on_out, len(out))
        for lane in range(0, rows, step):
            for bra_j in range(1 if pure else j):
                start, count = (bra_j, one) if len(b) == j and not pure else (none, j)
                ket = shift(pointer(tensor), start)
                column = shift(on_b, bra_j * count * BLOCK + lane)
                panels.product(work, ket, k * i, count, j, one, column)
                _through_a(half, work, k, i, shift(on_a, lane), len(a) == i)
                for ket_k in range(k):
                    start, count = (ket_k, one) if len(out) == k else (none, k)
                    if pure:
                        # The bra is the conjugate of the ket, which is still in work.
                        for bra_k in range(count):
                            lanes = zero(work)
                            for bra_i in range(i):
                                bra = load(work, ((start + bra_k) * i + bra_i) * step)
                                at = (bra_i * k + ket_k) * BLOCK
                                lanes = fma(lanes, conj(bra), load(half, at))
                            store(on_out, (bra_k * k + ket_k) * BLOCK + lane, lanes)
                        continue
                    # Gather this component from every bra_i into one panel.
                    for bra_i in range(i):
                        lanes = load(half, (bra_i * k + ket_k) * BLOCK)
                        store(work, bra_i * BLOCK, lanes)
                    bras = shift(pointer(conjugate), start * i * j + bra_j)
                    sums = shift(work, i * BLOCK)
                    panels.product(sums, bras, count, i, i * j, j, work)
                    for bra_k in range(count):
                        at = (bra_k * k + ket_k) * BLOCK + lane
                        store(
                            on_out, at, add(load(on_out, at), load(sums, bra_k * step))
                        )
        panels.copy_rows(
            shift(pointer(out), first), total, on_out, block, len(out), rows
        )


def sandwich(
    tensor: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    diagonal: bool = False,
    pure: bool = False,
) -> np.ndarray:
    """``sum(conj(tensor[K, I, J]) * a[I, i] * b[J, j] * tensor[k, i, j])``.

    The result is ``[K, k]``, or with ``diagonal`` only its entries ``K == k``.
    With ``pure``, ``b`` is a vector, which saves a power of the bond.
    """
    k, i, _ = tensor.shape
    rows = a.shape[-1]
    out = np.empty((k, rows) if diagonal else (k, k, rows), tensor.dtype)
    a, b, flat = (np.ascontiguousarray(x).reshape(-1, rows) for x in (a, b, out))
    size = (len(a) + len(b) + len(flat) + 2 * k * i + i + k + 2 * TILE) * BLOCK
    tensor = np.ascontiguousarray(tensor)
    space = scratch(size, tensor.dtype)
    _sandwich(tensor, np.conjugate(tensor), a, b, flat, space, pure)
    return out


@vectorised
def _to_unit_trace(
    reals: np.ndarray, rows: int, stride: int, pure: bool
) -> tuple[np.ndarray, np.ndarray]:
    """``reals`` has a column for each row, or two if it is complex."""
    count, columns = reals.shape
    sums, parts = np.zeros(columns), columns // rows
    for at in range(0, count, stride):
        for column in range(columns):
            sums[column] += reals[at, column] * (reals[at, column] if pure else 1.0)
    traces, logs = np.empty(rows), np.empty(rows)
    for row in range(rows):
        own = parts * row
        trace = max(sums[own] + (sums[own + 1] if pure and parts == 2 else 0.0), 0.0)
        traces[row], logs[row] = trace, np.log(trace)
        scale = np.sqrt(trace) if pure else trace
        sums[own] = sums[own + parts - 1] = 1 / scale if trace > LEAST_TRACE else 0.0
    for at in range(count):
        for column in range(columns):
            reals[at, column] *= sums[column]
    return traces, logs


def to_unit_trace(array: np.ndarray, pure: bool) -> tuple[np.ndarray, np.ndarray]:
    """Scale C-ordered densities, or ``pure`` vectors, to trace one, in place.

    Returns the traces that they had, and their logs. A zero stays zero.
    """
    stride = len(array) + 1 if array.ndim == 3 else 1
    reals = array.reshape(-1, array.shape[-1], copy=False).view(array.real.dtype)
    return _to_unit_trace(reals, array.shape[-1], stride, pure)
