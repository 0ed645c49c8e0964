"""The kernels on a whole tree as plain array expressions, for a GPU.

Tensors of like shape at one height are padded and contracted together, so the
number of launches follows the tree's height and not its size.
"""

from __future__ import annotations

import weakref
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .device import beside, to_host
from .portable import Array, blocks, inverse_peak, joined, squares
from .program import (
    ITERATIONS,
    LEAST_SQUARE,
    MOMENTUM,
    ORTHONORMAL,
    OUT,
    SITE_A,
    SITE_B,
    START,
    A,
    B,
    J,
    K,
    Moments,
    Program,
)


def _ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """A row of consecutive numbers for each start, padded with zeros."""
    steps = np.arange(sizes.max())
    return (starts[:, None] + steps) * (steps < sizes[:, None])


class _Stack(NamedTuple):
    """Where some tensors lie in the flat array, as ``(tensors, k, i * j)``."""

    index: Array
    filled: Array
    places: Array
    entries: Array

    @classmethod
    def of(cls, table: np.ndarray, like: Array) -> _Stack:
        start, k, i, j = table[:, START : J + 1].T[:, :, None, None, None]
        at_k, at_i, at_j = np.ogrid[: k.max(), : i.max(), : j.max()]
        filled = (at_k < k) & (at_i < i) & (at_j < j)
        index = (start + (at_k * i + at_i) * j + at_j) * filled
        shape = len(table), len(at_k), -1
        parts = index.reshape(shape), filled.reshape(shape), np.flatnonzero(filled)
        return cls(*(beside(part, like) for part in (*parts, index[filled])))

    def read(self, flat: Array) -> Array:
        return flat[self.index] * self.filled

    def write(self, flat: Array, tensors: Array) -> None:
        flat[self.entries] = tensors.ravel()[self.places]


def _stacks(table: np.ndarray, heights: Sequence[int]) -> list[list[int]]:
    """The steps in groups of one height and like shape, lowest first."""
    groups = defaultdict(list)
    classes = np.ceil(np.log2(table[:, K : J + 1]) / 2).tolist()
    for step, (height, shape) in enumerate(zip(heights, classes, strict=True)):
        groups[height, *shape].append(step)
    return [groups[key] for key in sorted(groups)]


class _Level(NamedTuple):
    """A stack, and the rows of the pool of messages on each of its axes."""

    stack: _Stack
    out: Array
    a: Array
    b: Array


class _Plan:
    """A program's levels. Row 0 of their pool is zero, and the sites come next."""

    def __init__(self, program: Program, like: Array) -> None:
        table, sites = program.table, []
        states: list[int] = []
        for row in table.tolist():
            for site, size in zip(row[SITE_A:], row[K + 1 : J + 1], strict=True):
                if site >= 0:
                    # A site that only pads the tree has no column.
                    sites += [site if size > 1 else -1] * size
                    states += range(size)
        self.sites, self.states = np.array(sites), np.array(states, np.int16)[:, None]
        self.size, at_site = 1 + len(sites), 1
        starts = np.zeros((len(table), 3), int)
        heights: list[int] = []
        made_by: dict[int, int] = {}
        for step, row in enumerate(table.tolist()):
            height = 0
            for axis, slot, site in ((1, A, SITE_A), (2, B, SITE_B)):
                if row[site] >= 0:
                    starts[step, axis], at_site = at_site, at_site + row[K + axis]
                else:
                    starts[step, axis] = starts[made_by[row[slot]], 0]
                    height = max(height, heights[made_by[row[slot]]] + 1)
            starts[step, 0], self.size = self.size, self.size + row[K]
            made_by[row[OUT]] = step
            heights.append(height)
        self.levels = []
        for steps in _stacks(table, heights):
            rows = map(_ranges, starts[steps].T, table[steps, K : J + 1].T)
            stack = _Stack.of(table[steps], like)
            self.levels.append(_Level(stack, *(beside(r, like) for r in rows)))
        widest = max(len(v.a) * v.stack.index.shape[2] for v in self.levels)
        self.row_entries = max(self.size, widest)
        # A unitary only changes the bond's basis, so it takes no steps.
        moving = table[table[:, K] < table[:, K + 1] * table[:, J]]
        self.moving = [
            _Stack.of(moving[steps], like)
            for steps in _stacks(moving, [0] * len(moving))
        ]

    def forward(self, flat: Array, codes: np.ndarray) -> tuple[Array, list[Array]]:
        """The pool of messages, and the factors that scaled each level's."""
        pool = np.zeros_like(flat, shape=(self.size, len(codes)))
        shown = beside(codes, flat).T[self.sites.clip(0)] == self.states
        pool[1 : 1 + len(self.sites)] = shown | (self.sites < 0)[:, None]
        factors = []
        for stack, out, a, b in self.levels:
            messages = stack.read(flat) @ _pairs(pool[a], pool[b])
            factors.append(inverse_peak(messages, 1))
            pool[out] = messages * factors[-1][:, None]
        return pool, factors


def _pairs(a: Array, b: Array) -> Array:
    return (a[:, :, None] * b[:, None]).reshape(len(a), -1, a.shape[2])


_plans: weakref.WeakKeyDictionary[Any, _Plan] = weakref.WeakKeyDictionary()


def _plan(program: Program, like: Array) -> _Plan:
    if program not in _plans:
        _plans[program] = _Plan(program, like)
    return _plans[program]


def log_weights(program: Program, flat: Array, codes: np.ndarray) -> np.ndarray:
    plan, parts = _plan(program, flat), []
    for rows in blocks(len(codes), plan.row_entries):
        pool, factors = plan.forward(flat, codes[rows])
        scale = np.log(np.concatenate(factors).astype(float)).sum(0)
        top = abs(pool[plan.levels[-1].out[0]]).astype(float)
        parts.append(2 * (np.log(top) - scale).T)
    return to_host(joined(parts, 0))


def log_gradient(
    program: Program, flat: Array, codes: np.ndarray, weights: Array, totals: Array
) -> None:
    plan = _plan(program, flat)
    pool, factors = plan.forward(flat, codes)
    pulls = np.zeros_like(pool)
    pulls[-1] = pool[-1].conj() * weights / squares(pool[-1]).clip(LEAST_SQUARE)
    for (stack, out, a, b), factor in zip(
        plan.levels[::-1], factors[::-1], strict=True
    ):
        pull, on_a, on_b = pulls[out] * factor[:, None], pool[a], pool[b]
        stack.write(totals[0], pull @ _pairs(on_a, on_b).swapaxes(1, 2))
        both = stack.read(flat).swapaxes(1, 2) @ pull
        both = both.reshape(*on_a.shape[:2], *on_b.shape[1:])
        pulls[a] = (both * on_b[:, None]).sum(2)
        pulls[b] = (both * on_a[:, :, None]).sum(1)


def ascend(
    program: Program,
    flat: Array,
    totals: Array,
    moments: Moments,
    rate: float,
    memory: float,
) -> None:
    def overlaps(x: Array, y: Array) -> Array:
        return x @ y.conj().swapaxes(1, 2)

    for stack in _plan(program, flat).moving:
        tensors, real_rows = stack.read(flat), stack.filled[:, :, :1]
        slope = stack.read(totals[0]).conj() - stack.read(moments.decay) * tensors
        slope = slope - overlaps(slope, tensors) @ tensors
        square = squares(slope).sum(2)[:, :, None]
        sound = np.isfinite(square)
        slope, square = np.where(sound, slope, 0), np.where(sound, square, 0)
        spread = memory * stack.read(moments.spread) + (1 - memory) * square
        stack.write(moments.spread, spread)
        spread = np.maximum(spread, stack.read(moments.floor))
        slope = slope * ((1 - MOMENTUM) / (np.sqrt(spread) + 1e-12))
        velocity = MOMENTUM * stack.read(moments.velocity) + slope
        stack.write(moments.velocity, velocity)
        tensors = tensors + rate * stack.read(moments.rates) * velocity
        identity, rough = real_rows * np.eye(tensors.shape[1], dtype=bool), True
        for _ in range(ITERATIONS):
            excess = overlaps(tensors, tensors) - identity
            error = squares(excess).sum((1, 2))[:, None, None]
            tensors = tensors - excess @ tensors * (
                0.5 / np.sqrt(error.clip(1)) * rough
            )
            rough = (error >= ORTHONORMAL) & rough
            if not rough.any():
                break
        stack.write(flat, tensors)
