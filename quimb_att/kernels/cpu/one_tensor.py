"""Compiled contractions of one tensor with whole ``(size, rows)`` messages."""

import functools

import numba
import numpy as np

from ..compiling import inner, kernel
from ..threads import cut, scratch
from . import panels
from .crew import (
    ORDER,
    PATIENCE,
    UNFINISHED,
    UNTAKEN,
    at_address,
    crew,
    give_way,
    increase,
    read,
    replace,
)
from .panels import BLOCK, Pointer
from .simd import TILE, address, pointer, shift

# The jobs share a function because each one more costs compilation time.
_CONTRACT, _MESSAGE, _SQUARED, _AMPLITUDE, _RATIO, _OUTER, _SLOPE, _ASSIST = range(8)
# Real multiply-adds that repay handing half of them to a helper that is awake.
_LEAST_SHARED = 300_000


@inner
def _run_part(order: Pointer, part: int, like: Pointer) -> None:
    """Do one part of the rows of the call that `_call` has described in ``order``."""
    job, total, parts, room = order[0], order[1], order[2], order[3]
    shape = k, i, j = order[4], order[5], order[6]
    tensor, c = at_address(order[7], like), at_address(order[8], like)
    a, b = at_address(order[9], like), at_address(order[10], like)
    rowwise = at_address(order[11], like)
    sums = shift(at_address(order[12], like), part * order[13])
    row = shift(at_address(order[14], like), part * room)
    one, block, blocks = numba.intp(1), numba.intp(BLOCK), (total - 1) // BLOCK + 1
    amplitudes = shift(row, BLOCK)
    out = shift(row, 2 * BLOCK)
    on_c = shift(out, k * BLOCK)
    on_a = shift(on_c, k * BLOCK)
    on_b = shift(on_a, i * BLOCK)
    work = shift(on_b, j * BLOCK)
    for index in range(part * blocks // parts, (part + 1) * blocks // parts):
        first = index * BLOCK
        rows = min(BLOCK, total - first)
        panels.gather(on_b, b, j, total, first)
        if job != _SQUARED and job != _RATIO:
            panels.gather(on_a, a, i, total, first)
        if job >= _AMPLITUDE:
            panels.gather(on_c, c, k, total, first)
        if job == _SQUARED:
            panels.contract_squared(out, tensor, shape, on_b, work)
        elif job == _RATIO:
            panels.dependence(amplitudes, on_b, on_c, tensor, k, work)
        elif job != _OUTER:
            panels.contract(out, tensor, shape, on_a, on_b, rows, work)
        if job in (_AMPLITUDE, _SLOPE):
            panels.dot(amplitudes, out, on_c, k)
        if job >= _OUTER:
            panels.gather(row, rowwise, one, total, first)
            if job == _SLOPE:
                panels.divide(row, amplitudes)
            panels.scale(on_c, k, row)
            panels.add_outer(sums, shape, on_c, on_a, on_b, work)
        elif job >= _AMPLITUDE:
            panels.copy_rows(shift(rowwise, first), total, amplitudes, block, one, rows)
        else:
            if job == _MESSAGE:
                panels.rescale(out, k, rows, row, amplitudes)
            panels.copy_rows(shift(c, first), total, out, block, k, rows)


@kernel
def _call(
    job: int,
    tensor: np.ndarray,
    c: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    rowwise: np.ndarray,
    sums: np.ndarray,
    space: np.ndarray,
    parts: int,
    room: int,
    places: np.ndarray,
) -> None:
    """Post a job on the board and take parts of it, or to assist only take parts."""
    board, idle = pointer(places), 0
    order = shift(board, ORDER)
    if job != _ASSIST:
        order[0], order[1], order[2], order[3] = job, b.shape[1], parts, room
        order[4], order[5], order[6] = tensor.shape
        order[7], order[8] = address(pointer(tensor)), address(pointer(c))
        order[9], order[10] = address(pointer(a)), address(pointer(b))
        order[11], order[12] = address(pointer(rowwise)), address(pointer(sums))
        order[13], order[14] = sums.shape[1], address(pointer(space))
        increase(board, UNFINISHED, parts)
        increase(board, UNTAKEN, parts)
    while idle < PATIENCE if job == _ASSIST else read(board, UNFINISHED) > 0:
        left = read(board, UNTAKEN)
        if left == 0:
            idle += 1
            give_way()
        elif replace(board, UNTAKEN, left, left - 1):
            _run_part(order, left - 1, pointer(space))
            increase(board, UNFINISHED, -1)
            idle = 0


@functools.lru_cache(maxsize=4096)
def _plan(shape: tuple[int, ...], rows: int, dtype: np.dtype) -> tuple[int, int]:
    """The parts that the rows are cut into, and the scratch space for each."""
    k, i, j = shape
    cost = (k + 2) * (i + 1) * (j + 1) * (4 if dtype.kind == "c" else 1)
    halves = rows > BLOCK and rows * cost > _LEAST_SHARED
    room = (2 + 2 * k + i + j) * BLOCK + panels.work_size(k, i, j)
    return max(len(cut(rows, cost)), 1 + halves), room


def _assist(dtype: np.dtype, board: np.ndarray) -> None:
    """A helper reads its job from the board, so its arguments give only the types."""
    line, matrix, tensor = (np.empty((0,) * rank, dtype) for rank in (1, 2, 3))
    _call(_ASSIST, tensor, matrix, matrix, matrix, line, matrix, line, 0, 0, board)


def _apply(
    job: int,
    tensor: np.ndarray,
    c: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    rowwise: np.ndarray,
) -> np.ndarray:
    """Run a job on all rows. Returns its sum, if it makes one."""
    tensor, dtype, own = np.ascontiguousarray(tensor), b.dtype, crew(b.dtype)
    (parts, room), board, sums = _plan(tensor.shape, b.shape[1], dtype), own.board, c
    if job >= _OUTER:
        sums = np.zeros((parts, tensor.size + 2 * TILE * (len(b) + 1)), dtype)
    if parts > 1:
        own.wake(parts - 1, lambda: _assist(dtype, board))
    space = scratch(parts * room, dtype)
    _call(job, tensor, c, a, b, rowwise, sums, space, parts, room, board)
    if job < _OUTER:
        return tensor
    total = sums[0] if parts == 1 else np.add.reduce(sums)
    return total[: tensor.size].reshape(tensor.shape)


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


def pointwise_information(
    up: np.ndarray, down: np.ndarray, environment: np.ndarray
) -> np.ndarray:
    """``log(p(a, b) / (p(a) * p(b)))`` for each row, from a bond's two messages.

    ``up`` comes from the isometric side, ``down`` from the side with the centre,
    and ``environment`` is that side's ``[bra, ket]`` density. The messages'
    scales cancel.
    """
    ratios = np.empty(up.shape[1], up.dtype)
    _apply(_RATIO, environment[:, None], down, up, up, ratios)
    return np.log(ratios.real).astype(float)
