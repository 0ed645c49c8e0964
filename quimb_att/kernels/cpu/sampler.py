"""The compiled form of ``inference/sampling.py``: a whole tree, block by block.

An edge has one panel. It holds the vector from above until its branch has been drawn,
and then the branch's own message.
"""

from typing import NamedTuple

import numba
import numpy as np

from ..compiling import inner, kernel
from ..program import LEAF_A, LEAF_B, SITE_A, SITE_B, START, I, J, K, Program, Step
from ..threads import scratch
from . import panels
from .panels import BLOCK, Pointer
from .simd import TILE, conj, fma, load, pointer, shift, store, width, zero

# The moves at a tensor: towards its first branch, on to its second, and back up.
_DOWN, _ACROSS, _UP, _LEAF = range(4)


class Tour(NamedTuple):
    """The moves of one draw, with the sizes of its panels and of its scratch space.

    A move is a row of 10 numbers. At a tensor: the kind, the tensor's start, its shape
    ``(k, i, j)``, the panels of those three edges, whether ``j`` goes first, and the
    second branch's site if it is one-hot. At a leaf: the kind, its table's start or -1,
    its codes and its size, and its panel and site in the same places.
    """

    moves: np.ndarray
    n_draws: int
    n_components: int
    n_work: int

    @classmethod
    def of(cls, steps: list[Step], program: Program) -> Tour:
        tables, n_leaves = program.leaves, len(steps) + 1
        inputs = program.table[:, [SITE_A, LEAF_A, SITE_B, LEAF_B]]
        starts = dict(inputs.reshape(-1, 2).tolist())
        rows = program.table[:, [START, K, I, J]].tolist()
        below = {step.out: (step, row) for step, row in zip(steps, rows, strict=True)}
        moves, most, work = [], 1, program.n_work
        # An entry is a move, or a visit: an edge, its size, its panel, the first free.
        stack: list[tuple[int, ...] | list[int]] = [(steps[-1].out, 1, 0, 1)]
        while stack:
            if isinstance(entry := stack.pop(), list):
                moves.append(entry)
                continue
            edge, size, panel, free = entry
            if edge < n_leaves:
                codes = len(tables[edge]) if edge in tables else size
                start = starts[edge]
                moves.append([_LEAF, start, codes, size, 0, panel, 0, 0, 0, edge])
                work = max(work, (codes + TILE) * BLOCK)
                continue
            (_, a, b, (_, i, j)), row = below[edge]
            most, work = (
                max(most, free + i + j),
                max(work, (i * j + i + j + TILE) * BLOCK),
            )
            first, second = (a, i, free, free + i + j), (b, j, free + i, free + i + j)
            if swapped := a < n_leaves and a not in tables:
                first, second = second, first
            site = second[0] if second[0] < n_leaves and second[0] not in tables else -1
            rest = [*row, panel, free, free + i, swapped, site]
            stack.append([_UP, *rest])
            stack += [second, [_ACROSS, *rest]] * (site < 0)
            stack += [first, [_DOWN, *rest]]
        table = np.array(moves, np.intp)
        return cls(table, int(np.isin(table[:, 0], (_DOWN, _LEAF)).sum()), most, work)


@inner
def _draw_leaf(
    move: np.ndarray,
    panel: Pointer,
    leaves: Pointer,
    uniforms: np.ndarray,
    states: np.ndarray,
    work: Pointer,
) -> None:
    start, codes, size, step = move[1], move[2], move[3], width(panel)
    table = shift(leaves, max(start, 0))
    for lane in range(0, len(states), step):
        own = shift(panel, lane)
        if start >= 0:
            panels.product(work, table, codes, size, size, numba.intp(1), own)
        for code in range(codes):
            x = load(work, code * step) if start >= 0 else load(own, code * BLOCK)
            store(work, code * step, fma(zero(own), x, conj(x)))
        for at in range(min(step, len(states) - lane)):
            code = panels.chosen(shift(work, at), codes, step, uniforms[lane + at])
            states[lane + at] = code
            for k in range(size):
                if start >= 0:
                    own[k * BLOCK + at] = table[code * size + k]
                else:
                    own[k * BLOCK + at] = k == code


@inner
def _descend(
    move: np.ndarray,
    tensor: Pointer,
    messages: Pointer,
    uniforms: np.ndarray,
    states: np.ndarray,
    work: Pointer,
) -> Pointer:
    """Make the vector for a tensor's first branch or its second, and return that."""
    kind, _, k, i, j, out, a, b, swapped, site = move
    p, q, p_step, q_step = (j, i, 1, j) if swapped else (i, j, j, 1)
    first = shift(messages, (b if swapped else a) * BLOCK)
    second = shift(messages, (a if swapped else b) * BLOCK)
    step = width(work)
    weights = shift(work, (i * j + TILE) * step)
    for lane in range(0, len(states), step):
        above = shift(messages, out * BLOCK + lane)
        panels.product(work, tensor, i * j, k, numba.intp(1), i * j, above)
        if kind == _ACROSS:
            to, given = shift(second, lane), shift(first, lane)
            panels.fold(to, work, q, p, q_step, p_step, given)
            continue
        for column in range(q):
            total = zero(work)
            for row in range(p):
                x = load(work, (row * p_step + column * q_step) * step)
                total = fma(total, x, conj(x))
            store(weights, column * step, total)
            store(second, column * BLOCK + lane, zero(work))
        for at in range(min(step, len(states) - lane)):
            column = panels.chosen(shift(weights, at), q, step, uniforms[lane + at])
            for row in range(p):
                place = (row * p_step + column * q_step) * step + at
                first[row * BLOCK + lane + at] = work[place]
            if site >= 0:
                states[lane + at], second[column * BLOCK + lane + at] = column, 1
    return second if kind == _ACROSS else first


@kernel
def _sample(
    moves: np.ndarray,
    flat: np.ndarray,
    leaves: np.ndarray,
    uniforms: np.ndarray,
    states: np.ndarray,
    space: np.ndarray,
    n_components: int,
) -> None:
    messages = pointer(space)
    spare = shift(messages, n_components * BLOCK)
    work = shift(spare, 2 * BLOCK)
    for first in range(0, states.shape[1], BLOCK):
        last, drawn = min(first + BLOCK, states.shape[1]), 0
        # Lanes past the last row must stay finite.
        panels.clear(messages, n_components)
        for row in range(last - first):
            messages[row] = 1
        for move in moves:
            kind, start, k, i, j, out, a, b, swapped, site = move
            panel, size, tensor = shift(messages, out * BLOCK), k, pointer(flat)
            own = uniforms[min(drawn, len(uniforms) - 1), first:last]
            found = states[max(site, 0), first:last]
            drawn += kind in (_DOWN, _LEAF)
            if kind == _LEAF:
                _draw_leaf(move, panel, pointer(leaves), own, found, work)
                continue
            if kind == _UP:
                on_a, on_b = shift(messages, a * BLOCK), shift(messages, b * BLOCK)
                shape, rows = (k, i, j), last - first
                panels.contract(
                    panel, shift(tensor, start), shape, on_a, on_b, rows, work
                )
            else:
                panel = _descend(move, shift(tensor, start), messages, own, found, work)
                size = j if (kind == _DOWN) == (swapped > 0) else i
            panels.rescale(panel, size, last - first, spare, shift(spare, BLOCK))


def sample(
    flat: np.ndarray, program: Program, tour: Tour, rows: int, rng: np.random.Generator
) -> np.ndarray:
    """``(leaves, rows)`` states."""
    states = np.empty((len(program.table) + 1, rows), np.int16)
    space = scratch((tour.n_components + 2) * BLOCK + tour.n_work, flat.dtype)
    leaves = program.leaves_like(flat)
    uniforms = rng.random((tour.n_draws, rows))
    _sample(tour.moves, flat, leaves, uniforms, states, space, tour.n_components)
    return states
