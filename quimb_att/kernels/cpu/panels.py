"""One tensor's contractions on a block of rows that stays in cache.

A panel is a pointer to a ``(size, BLOCK)`` piece of a message. Tensors are
pointers to C-ordered ``(k, i, j)`` entries. ``work`` is scratch space of
``work_size`` elements.
"""

from typing import Any

import numba

from ..compiling import inner
from .simd import (
    TILE,
    add_dot_tile,
    as_reals,
    conj,
    filled,
    fma,
    load,
    peak,
    quotient,
    rescaler,
    shift,
    store,
    swap,
    width,
    zero,
)

BLOCK = 128
# Added to a squared amplitude, so that zero has a logarithm and an inverse.
TINY = 1e-30
Pointer = Any


def work_size(k: int, i: int, j: int) -> int:
    return (max(k, j) * i + 2 * j + 2 * TILE) * BLOCK


@inner
def product(
    out: Pointer, matrix: Pointer, p: int, q: int, p_step: int, q_step: int, x: Pointer
) -> None:
    """A ``(p, q)`` matrix times one lane group of ``x``, packed into ``out``."""
    step = width(x)
    for first in range(0, p, TILE):
        # A last, short tile repeats its final row into spare space.
        row0 = shift(matrix, first * p_step)
        row1 = shift(matrix, min(first + 1, p - 1) * p_step)
        row2 = shift(matrix, min(first + 2, p - 1) * p_step)
        row3 = shift(matrix, min(first + 3, p - 1) * p_step)
        sum0 = sum1 = sum2 = sum3 = zero(x)
        for column in range(q):
            lanes = load(x, column * BLOCK)
            at = column * q_step
            sum0 = fma(sum0, row0[at], lanes)
            sum1 = fma(sum1, row1[at], lanes)
            sum2 = fma(sum2, row2[at], lanes)
            sum3 = fma(sum3, row3[at], lanes)
        store(out, first * step, sum0)
        store(out, (first + 1) * step, sum1)
        store(out, (first + 2) * step, sum2)
        store(out, (first + 3) * step, sum3)


@inner
def fold(
    out: Pointer, packed: Pointer, p: int, q: int, p_step: int, q_step: int, x: Pointer
) -> None:
    """Each lane's own ``(p, q)`` matrix times its vector in ``x``."""
    step = width(x)
    for row in range(p):
        total = zero(x)
        for column in range(q):
            entry = load(packed, (row * p_step + column * q_step) * step)
            total = fma(total, entry, load(x, column * BLOCK))
        store(out, row * BLOCK, total)


@inner
def contract(
    out: Pointer,
    tensor: Pointer,
    shape: tuple[int, int, int],
    a: Pointer,
    b: Pointer,
    rows: int,
    work: Pointer,
) -> None:
    """``out[k] = sum(tensor[k, i, j] * a[i] * b[j])``."""
    k, i, j = shape
    for lane in range(0, rows, width(out)):
        product(work, tensor, k * i, j, j, numba.intp(1), shift(b, lane))
        fold(shift(out, lane), work, k, i, i, numba.intp(1), shift(a, lane))


@inner
def contract_squared(
    out: Pointer,
    tensor: Pointer,
    shape: tuple[int, int, int],
    b: Pointer,
    work: Pointer,
) -> None:
    """``out[k] = sum over i of abs(sum(tensor[k, i, j] * b[j])) ** 2``."""
    k, i, j = shape
    step = width(out)
    for lane in range(0, BLOCK, step):
        product(work, tensor, k * i, j, j, numba.intp(1), shift(b, lane))
        for row in range(k):
            total = zero(out)
            for column in range(row * i, (row + 1) * i):
                entry = load(work, column * step)
                total = fma(total, entry, conj(entry))
            store(out, row * BLOCK + lane, total)


@inner
def pull_back(
    to_a: Pointer,
    to_b: Pointer,
    tensor: Pointer,
    shape: tuple[int, int, int],
    g: Pointer,
    a: Pointer,
    b: Pointer,
    work: Pointer,
) -> None:
    """The derivatives of ``sum(g * contract(tensor, a, b))`` by ``a`` and ``b``."""
    k, i, j = shape
    one = numba.intp(1)
    for lane in range(0, BLOCK, width(g)):
        product(work, tensor, i * j, k, one, i * j, shift(g, lane))
        fold(shift(to_a, lane), work, i, j, j, one, shift(b, lane))
        fold(shift(to_b, lane), work, j, i, one, j, shift(a, lane))


@inner
def clear(panel: Pointer, size: int) -> None:
    for at in range(0, size * BLOCK, width(panel)):
        store(panel, at, zero(panel))


@inner
def multiply(out: Pointer, x: Pointer, y: Pointer) -> None:
    """The product of two panel rows."""
    for lane in range(0, BLOCK, width(out)):
        store(out, lane, fma(zero(out), load(x, lane), load(y, lane)))


@inner
def scale(panel: Pointer, size: int, factors: Pointer) -> None:
    """Multiply each data row by its factor."""
    for at in range(0, size * BLOCK, BLOCK):
        multiply(shift(panel, at), factors, shift(panel, at))


@inner
def dot(out: Pointer, x: Pointer, y: Pointer, size: int) -> None:
    """``out = sum(x[k] * y[k])``, one panel row."""
    one = numba.intp(1)
    for lane in range(0, BLOCK, width(out)):
        step = BLOCK // width(out)
        fold(shift(out, lane), shift(x, lane), one, size, one, step, shift(y, lane))


@inner
def divide(out: Pointer, amplitudes: Pointer) -> None:
    """Divide one panel row by another, or make it zero where that is."""
    for lane in range(0, BLOCK, width(out)):
        x = load(amplitudes, lane)
        inverse = quotient(conj(x), fma(filled(out, TINY), x, conj(x)))
        store(out, lane, fma(zero(out), inverse, load(out, lane)))


@inner
def dependence(
    out: Pointer, up: Pointer, down: Pointer, density: Pointer, size: int, work: Pointer
) -> None:
    """``abs(up @ down)**2 / (conj(up) @ density @ up * conj(down) @ down)``.

    It is the real part of ``out``, and one where both are zero.
    """
    step, tiny = width(out), filled(out, TINY)
    for lane in range(0, BLOCK, step):
        product(work, density, size, size, size, numba.intp(1), shift(up, lane))
        joint = below = above = zero(out)
        for k in range(size):
            u, d = load(up, k * BLOCK + lane), load(down, k * BLOCK + lane)
            joint, above = fma(joint, u, d), fma(above, d, conj(d))
            below = fma(below, load(work, k * step), conj(u))
        together = fma(tiny, joint, conj(joint))
        store(out, lane, quotient(together, fma(tiny, below, above)))


@inner
def add_outer(
    total: Pointer,
    shape: tuple[int, int, int],
    g: Pointer,
    a: Pointer,
    b: Pointer,
    work: Pointer,
) -> None:
    """``total[k, i, j] += sum over rows of g[k] * a[i] * b[j]``.

    Whole tiles are added, zeros included, so ``total`` needs ``TILE * (j + 1)``
    spare elements after its end.
    """
    k, i, j = shape
    parts = width(as_reals(b)) // width(b)
    pairs, columns = work, shift(work, TILE * BLOCK)
    # The real and imaginary parts of a complex product are two real dots.
    for column in range(j):
        for lane in range(0, BLOCK, width(b)):
            lanes = load(b, column * BLOCK + lane)
            store(columns, parts * column * BLOCK + lane, conj(lanes))
            if parts == 2:
                store(columns, (2 * column + 1) * BLOCK + lane, swap(lanes))
    clear(shift(columns, parts * j * BLOCK), -(parts * j) % TILE)
    at_g = at_a = 0
    for first in range(0, k * i, TILE):
        count = min(TILE, k * i - first)
        for row in range(count):
            pair = shift(pairs, row * BLOCK)
            multiply(pair, shift(g, at_g * BLOCK), shift(a, at_a * BLOCK))
            at_a += 1
            if at_a == i:
                at_g, at_a = at_g + 1, 0
        clear(shift(pairs, count * BLOCK), TILE - count)
        for column in range(0, parts * j, TILE):
            add_dot_tile(
                shift(as_reals(total), first * parts * j + column),
                parts * j,
                as_reals(pairs),
                as_reals(shift(columns, column * BLOCK)),
                parts * BLOCK,
            )


@inner
def rescale(
    panel: Pointer, size: int, rows: int, factors: Pointer, exponents: Pointer
) -> None:
    """Bring each row's largest entry near one, by a power of two."""
    for lane in range(0, rows, width(panel)):
        largest = zero(panel)
        for row in range(size):
            largest = peak(largest, load(panel, row * BLOCK + lane))
        factor, exponent = rescaler(largest)
        store(factors, lane, factor)
        store(exponents, lane, exponent)
        for at in range(lane, size * BLOCK, BLOCK):
            store(panel, at, fma(zero(panel), factor, load(panel, at)))


@inner
def copy_rows(
    out: Pointer, out_step: int, source: Pointer, source_step: int, size: int, rows: int
) -> None:
    """Copy ``rows`` data rows of each of ``size`` components."""
    whole = rows - rows % width(out)
    for component in range(size):
        to, origin = (
            shift(out, component * out_step),
            shift(source, component * source_step),
        )
        for at in range(0, whole, width(out)):
            store(to, at, load(origin, at))
        for at in range(whole, rows):
            to[at] = origin[at]


@inner
def gather(panel: Pointer, message: Pointer, size: int, total: int, start: int) -> None:
    """The block of a ``(size, total)`` message at ``start``, padded with zeros."""
    rows = min(BLOCK, total - start)
    if rows < BLOCK:
        clear(panel, size)
    copy_rows(panel, numba.intp(BLOCK), shift(message, start), total, size, rows)


@inner
def chosen(weights: Pointer, count: int, step: int, uniform: float) -> int:
    """As ``choose``, for one row, whose weights lie ``step`` apart."""
    remaining = 0.0
    for index in range(count):
        remaining += weights[index * step].real
    remaining *= uniform
    choice = 0
    for index in range(count):
        weight = weights[index * step].real
        choice = index if (remaining >= 0) & (weight > 0) else choice
        remaining -= weight
    return choice
