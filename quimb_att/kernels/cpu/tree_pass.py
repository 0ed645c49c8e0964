"""Compiled passes over a whole tree, one block of rows at a time.

A block's messages never leave the cache, and Python is called once a batch.
"""

import numba
import numpy as np

from ..compiling import inner, kernel
from ..program import (
    LEAF_A,
    LEAST_SQUARE,
    OUT,
    SITE_A,
    SITE_B,
    START,
    A,
    B,
    I,
    J,
    K,
    Program,
)
from ..threads import cut, map_threads, scratch
from . import panels
from .panels import BLOCK, Pointer
from .simd import TILE, pointer, shift

# From this many states, picking entries beats multiplying by one-hot vectors:
# the product does a vector register of rows at a time, and the picking only one.
_PICKED_STATES = 64


@inner
def _site_vectors(
    panel: Pointer,
    size: int,
    leaves: Pointer,
    start: int,
    codes: np.ndarray,
    site: int,
    first: int,
    rows: int,
) -> None:
    """Rows of the table at ``start``, or with none one-hot vectors."""
    panels.clear(panel, size)
    for row in range(rows):
        if start >= 0:
            entries = shift(leaves, start + codes[first + row, site] * size)
            for at in range(size):
                panel[at * BLOCK + row] = entries[at]
        else:
            # A site that only pads the tree has no column.
            panel[(codes[first + row, site] if size > 1 else 0) * BLOCK + row] = 1


@inner
def _is_one_hot(site: int, leaf: int) -> bool:
    return site >= 0 and leaf < 0


@inner
def _pick(
    out: Pointer,
    tensor: Pointer,
    step: np.ndarray,
    a: Pointer,
    codes: np.ndarray,
    first: int,
    rows: int,
) -> None:
    """``out[k] = sum(tensor[k, i, state] * a[i])``, where ``b`` is a site's state."""
    i, j = step[I], step[J]
    panels.clear(out, step[K])
    for row in range(rows):
        column = shift(tensor, numba.intp(codes[first + row, step[SITE_B]]))
        if _is_one_hot(step[SITE_A], step[LEAF_A]):
            at = codes[first + row, step[SITE_A]] if i > 1 else 0
            for k in range(step[K]):
                out[k * BLOCK + row] = column[(k * i + at) * j]
            continue
        for k in range(step[K]):
            for at in range(i):
                out[k * BLOCK + row] += column[(k * i + at) * j] * a[at * BLOCK + row]


@inner
def _forward(
    table: np.ndarray,
    flat: Pointer,
    leaves: Pointer,
    codes: np.ndarray,
    first: int,
    rows: int,
    messages: Pointer,
    factors: Pointer,
    work: Pointer,
    logs: np.ndarray,
    keep: np.bool_,
) -> Pointer:
    """Fill ``logs`` with log squared amplitudes; return the scaled amplitudes.

    A backward pass needs it to ``keep`` every site's vectors.
    """
    exponents, latest = work, shift(work, BLOCK)
    work = shift(work, 2 * BLOCK)
    panels.clear(exponents, numba.intp(1))
    out = messages
    for step in range(len(table)):
        shape = table[step, K], table[step, I], table[step, J]
        out = shift(messages, table[step, OUT] * BLOCK)
        a = shift(messages, table[step, A] * BLOCK)
        b = shift(messages, table[step, B] * BLOCK)
        _, _, i, j, _, _, _, site_a, site_b, leaf_a, leaf_b = table[step]
        plain_a = _is_one_hot(site_a, leaf_a)
        picks = _is_one_hot(site_b, leaf_b) and j > 1
        picks = picks and j * (i if plain_a else 1) >= _PICKED_STATES
        if site_a >= 0 and (keep or not (picks and plain_a)):
            _site_vectors(a, i, leaves, leaf_a, codes, site_a, first, rows)
        if site_b >= 0 and (keep or not picks):
            _site_vectors(b, j, leaves, leaf_b, codes, site_b, first, rows)
        tensor = shift(flat, table[step, START])
        if picks:
            _pick(out, tensor, table[step], a, codes, first, rows)
        else:
            panels.contract(out, tensor, shape, a, b, rows, work)
        panels.rescale(out, shape[0], rows, shift(factors, step * BLOCK), latest)
        for row in range(rows):
            exponents[row] += latest[row]
    for state in range(logs.shape[1]):
        for row in range(rows):
            value = out[state * BLOCK + row]
            squared = np.float64(value.real) ** 2 + np.float64(value.imag) ** 2
            logs[first + row, state] = (
                np.log(squared) - np.log(4.0) * exponents[row].real
            )
    return out


@kernel
def _score(
    table: np.ndarray,
    flat: np.ndarray,
    leaves: np.ndarray,
    codes: np.ndarray,
    logs: np.ndarray,
    space: np.ndarray,
    n_components: int,
) -> None:
    messages = pointer(space)
    factors = shift(messages, n_components * BLOCK)
    work = shift(factors, len(table) * BLOCK)
    for first in range(0, len(codes), BLOCK):
        rows = min(BLOCK, len(codes) - first)
        _forward(
            table,
            pointer(flat),
            pointer(leaves),
            codes,
            first,
            rows,
            messages,
            factors,
            work,
            logs,
            np.bool_(False),
        )


@kernel
def _differentiate(
    table: np.ndarray,
    flat: np.ndarray,
    leaves: np.ndarray,
    codes: np.ndarray,
    logs: np.ndarray,
    space: np.ndarray,
    n_components: int,
    weights: np.ndarray,
    total: np.ndarray,
) -> None:
    messages = pointer(space)
    adjoints = shift(messages, n_components * BLOCK)
    factors = shift(adjoints, n_components * BLOCK)
    work = shift(factors, len(table) * BLOCK)
    for at in range(len(total)):
        total[at] = 0
    for first in range(0, len(codes), BLOCK):
        rows = min(BLOCK, len(codes) - first)
        if rows < BLOCK:
            # Lanes past the last row must be finite to be weighted by zero.
            panels.clear(messages, 2 * n_components + len(table))
        out = _forward(
            table,
            pointer(flat),
            pointer(leaves),
            codes,
            first,
            rows,
            messages,
            factors,
            work,
            logs,
            np.bool_(True),
        )
        top = shift(adjoints, table[-1, OUT] * BLOCK)
        for row in range(rows):
            size = max(out[row].real ** 2 + out[row].imag ** 2, LEAST_SQUARE)
            top[row] = out[row].conjugate() * (weights[first + row] / size)
        for step in range(len(table) - 1, -1, -1):
            shape = table[step, K], table[step, I], table[step, J]
            g = shift(adjoints, table[step, OUT] * BLOCK)
            panels.scale(g, shape[0], shift(factors, step * BLOCK))
            at_a, at_b = table[step, A] * BLOCK, table[step, B] * BLOCK
            a, b = shift(messages, at_a), shift(messages, at_b)
            start = table[step, START]
            panels.add_outer(shift(pointer(total), start), shape, g, a, b, work)
            if min(table[step, SITE_A], table[step, SITE_B]) < 0:
                to_a, to_b = shift(adjoints, at_a), shift(adjoints, at_b)
                tensor = shift(pointer(flat), start)
                panels.pull_back(to_a, to_b, tensor, shape, g, a, b, work)


def _space(program: Program, dtype: np.dtype, copies: int) -> np.ndarray:
    panel_rows = copies * program.n_components + len(program.table) + 2
    return scratch(panel_rows * BLOCK + program.n_work, dtype)


def log_weights(flat: np.ndarray, program: Program, codes: np.ndarray) -> np.ndarray:
    """``log(abs(amplitude) ** 2)`` of complete ``codes``, as ``(rows, last k)``."""
    logs = np.empty((len(codes), program.table[-1, K]))

    def part(span: tuple[int, int]) -> None:
        rows, space = slice(*span), _space(program, flat.dtype, 1)
        _score(
            program.table,
            flat,
            program.leaves_like(flat),
            codes[rows],
            logs[rows],
            space,
            program.n_components,
        )

    map_threads(part, cut(len(codes), program.cost(flat.dtype), most=64))
    return logs


def gradient_space(flat: np.ndarray, program: Program, rows: int) -> np.ndarray:
    """Room for ``log_gradient``: one flat array for each thread's share."""
    dtype = flat.dtype
    parts = len(cut(rows, 3 * program.cost(dtype), most=max(2, rows // 512)))
    spare = TILE * (program.table[:, J].max() + 1)
    return np.empty((parts, program.n_entries + spare), dtype)


def log_gradient(
    flat: np.ndarray,
    program: Program,
    codes: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Differentiate ``sum(weights * log(amplitude))`` by every entry.

    The derivative is the sum of the rows of ``totals``, which this overwrites.
    The program must keep its messages, and its last ``k`` must be one.
    """
    logs = np.empty((len(codes), 1))
    size = -(-len(codes) // (BLOCK * len(totals))) * BLOCK

    def part(index: int) -> None:
        rows = slice(index * size, (index + 1) * size)
        _differentiate(
            program.table,
            flat,
            program.leaves_like(flat),
            codes[rows],
            logs[rows],
            _space(program, flat.dtype, 2),
            program.n_components,
            weights[rows],
            totals[index],
        )

    map_threads(part, range(len(totals)))
