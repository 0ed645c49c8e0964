"""Compiled passes over a whole tree, one block of rows at a time.

A block's messages never leave the cache, and Python is called once a batch.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np

from . import panels
from .lanes import TILE, pointer, shift
from .panels import BLOCK, Pointer, inner, kernel
from .threads import cut, scratch, share

# Columns of a program's table: where a tensor starts, its shape, where its
# three messages start, and which sites its two inputs are (or -1).
START, K, I, J, _OUT, _A, _B, _SITE_A, _SITE_B = range(9)  # noqa: E741


_LEAST_SQUARE = 1e-8


class Step(NamedTuple):
    """One contraction: the edges ``a`` and ``b`` make the edge ``out``."""

    out: int
    a: int
    b: int
    shape: tuple[int, int, int]


@dataclass(frozen=True, eq=False)
class Program:
    """Steps that turn sites into an amplitude, with their memory laid out.

    The tensors lie end to end in one flat array. The last has ``k == 1``.
    """

    table: np.ndarray
    n_entries: int
    n_components: int
    n_work: int

    @classmethod
    def from_steps(cls, steps: Sequence[Step], n_leaves: int, keep: bool) -> Program:
        """Lay out ``steps``. Only a backward pass needs to ``keep`` messages."""
        slots: dict[int, int] = {}
        spare: dict[int, list[int]] = {}
        rows = []
        entries = components = 0
        for out, a, b, shape in steps:
            for edge, size in zip((out, a, b), shape, strict=True):
                if edge in slots:
                    continue
                if spare.get(size):
                    slots[edge] = spare[size].pop()
                else:
                    slots[edge] = components
                    components += size
            sites = [edge if edge < n_leaves else -1 for edge in (a, b)]
            rows.append([entries, *shape, slots[out], slots[a], slots[b], *sites])
            entries += math.prod(shape)
            if not keep:
                spare.setdefault(shape[1], []).append(slots[a])
                spare.setdefault(shape[2], []).append(slots[b])
        work = max(panels.work_size(*step.shape) for step in steps)
        return cls(np.array(rows, np.intp), entries, components, work)

    @functools.cached_property
    def largest(self) -> int:
        """The most entries in one tensor."""
        return int(self.table[:, K : J + 1].prod(1).max())

    @functools.cached_property
    def shares(self) -> list[np.ndarray]:
        """The table dealt into parts, for work that takes each tensor alone."""
        return [self.table[first::8].copy() for first in range(8)]

    def cost(self, dtype: np.dtype) -> int:
        """Roughly, the real multiply-adds in one row's amplitude."""
        return (self.n_entries + 32 * len(self.table)) * (4 if dtype.kind == "c" else 1)

    def split(self, flat: np.ndarray) -> list[np.ndarray]:
        """Views of the tensors in ``flat``."""
        return [
            flat[start : start + k * i * j].reshape(k, i, j)
            for start, k, i, j in self.table[:, :4].tolist()
        ]


@inner
def _one_hot(
    panel: Pointer, size: int, codes: np.ndarray, site: int, first: int, rows: int
) -> None:
    panels.clear(panel, size)
    for row in range(rows):
        # A site that only pads the tree has no column.
        state = codes[first + row, site] if size > 1 else 0
        panel[state * BLOCK + row] = 1


@inner
def _forward(
    table: np.ndarray,
    flat: Pointer,
    codes: np.ndarray,
    first: int,
    rows: int,
    messages: Pointer,
    factors: Pointer,
    work: Pointer,
    logs: np.ndarray,
) -> Pointer:
    """Fill ``logs`` with log squared amplitudes; return the scaled amplitudes."""
    exponents, latest = work, shift(work, BLOCK)
    work = shift(work, 2 * BLOCK)
    panels.clear(exponents, numba.intp(1))
    out = messages
    for step in range(len(table)):
        shape = table[step, K], table[step, I], table[step, J]
        out = shift(messages, table[step, _OUT] * BLOCK)
        a = shift(messages, table[step, _A] * BLOCK)
        b = shift(messages, table[step, _B] * BLOCK)
        if table[step, _SITE_A] >= 0:
            _one_hot(a, shape[1], codes, table[step, _SITE_A], first, rows)
        if table[step, _SITE_B] >= 0:
            _one_hot(b, shape[2], codes, table[step, _SITE_B], first, rows)
        panels.contract(out, shift(flat, table[step, START]), shape, a, b, rows, work)
        panels.rescale(out, shape[0], rows, shift(factors, step * BLOCK), latest)
        for row in range(rows):
            exponents[row] += latest[row]
    for row in range(rows):
        squared = np.float64(out[row].real) ** 2 + np.float64(out[row].imag) ** 2
        logs[first + row] = np.log(squared) - np.log(4.0) * exponents[row].real
    return out


@kernel
def _score(
    table: np.ndarray,
    flat: np.ndarray,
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
            table, pointer(flat), codes, first, rows, messages, factors, work, logs
        )


@kernel
def _differentiate(
    table: np.ndarray,
    flat: np.ndarray,
    codes: np.ndarray,
    logs: np.ndarray,
    space: np.ndarray,
    n_components: int,
    weights: np.ndarray,
    total: np.ndarray,
) -> None:
    messages = pointer(space)
    pulls = shift(messages, n_components * BLOCK)
    factors = shift(pulls, n_components * BLOCK)
    work = shift(factors, len(table) * BLOCK)
    for at in range(len(total)):
        total[at] = 0
    for first in range(0, len(codes), BLOCK):
        rows = min(BLOCK, len(codes) - first)
        if rows < BLOCK:
            # Lanes past the last row must be finite to be weighted by zero.
            panels.clear(messages, 2 * n_components + len(table))
        out = _forward(
            table, pointer(flat), codes, first, rows, messages, factors, work, logs
        )
        top = shift(pulls, table[-1, _OUT] * BLOCK)
        for row in range(rows):
            # A row whose amplitude all but vanishes would overflow the gradient.
            size = max(out[row].real ** 2 + out[row].imag ** 2, _LEAST_SQUARE)
            top[row] = out[row].conjugate() * (weights[first + row] / size)
        for step in range(len(table) - 1, -1, -1):
            shape = table[step, K], table[step, I], table[step, J]
            g = shift(pulls, table[step, _OUT] * BLOCK)
            panels.scale(g, shape[0], shift(factors, step * BLOCK))
            at_a, at_b = table[step, _A] * BLOCK, table[step, _B] * BLOCK
            a, b = shift(messages, at_a), shift(messages, at_b)
            start = table[step, START]
            panels.add_outer(shift(pointer(total), start), shape, g, a, b, work)
            if min(table[step, _SITE_A], table[step, _SITE_B]) < 0:
                to_a, to_b = shift(pulls, at_a), shift(pulls, at_b)
                tensor = shift(pointer(flat), start)
                panels.pull_back(to_a, to_b, tensor, shape, g, a, b, work)


def _space(program: Program, dtype: np.dtype, copies: int) -> np.ndarray:
    panel_rows = copies * program.n_components + len(program.table) + 2
    return scratch(panel_rows * BLOCK + program.n_work, dtype)


def log_weights(program: Program, flat: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """``log(abs(amplitude) ** 2)`` for each row of complete ``codes``."""
    logs = np.empty(len(codes))

    def part(span: tuple[int, int]) -> None:
        rows, space = slice(*span), _space(program, flat.dtype, 1)
        _score(
            program.table, flat, codes[rows], logs[rows], space, program.n_components
        )

    share(part, cut(len(codes), program.cost(flat.dtype), most=64))
    return logs


def gradient_space(program: Program, dtype: np.dtype, rows: int) -> np.ndarray:
    """Room for ``log_gradient``: one flat array for each thread's share."""
    parts = len(cut(rows, 3 * program.cost(dtype), most=max(2, rows // 512)))
    spare = TILE * (program.table[:, J].max() + 1)
    return np.empty((parts, program.n_entries + spare), dtype)


def log_gradient(
    program: Program,
    flat: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
) -> np.ndarray:
    """Differentiate ``sum(weights * log(amplitude))`` by every entry.

    The derivative is the sum of the rows of ``totals``, which this overwrites.
    The program must keep its messages. Returns what ``log_weights`` does.
    """
    logs = np.empty(len(codes))
    size = -(-len(codes) // (BLOCK * len(totals))) * BLOCK

    def part(index: int) -> None:
        rows = slice(index * size, (index + 1) * size)
        _differentiate(
            program.table,
            flat,
            codes[rows],
            logs[rows],
            _space(program, flat.dtype, 2),
            program.n_components,
            weights[rows],
            totals[index],
        )

    share(part, range(len(totals)))
    return logs
