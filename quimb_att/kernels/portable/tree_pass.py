"""The kernels on a whole tree.

Tensors of like shape at one level are padded and contracted together, so the
number of launches follows the tree's height and not its size.
"""

import weakref
from typing import Any, NamedTuple

import autoray as ar
import numpy as np

from ...backends import Array, astype, dtype_of, in_double, to_backend, to_host
from ..program import (
    ITERATIONS,
    LEAF_A,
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
    size_class,
)
from .one_tensor import blocks, inverse_peak, joined, look_up, one_hot, squares


def _ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """A row of consecutive numbers for each start, padded with zeros."""
    steps = np.arange(sizes.max())
    return (starts[:, None] + steps) * (steps < sizes[:, None])


class _Stack(NamedTuple):
    """Where some tensors lie in the flat array, padded to ``(tensors, k, i * j)``.

    ``positions`` are those of its entries, and ``filled`` is false in the padding.
    ``places`` are the filled ones in the flattened stack, at positions ``entries``.
    """

    positions: Array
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
        return cls(*(to_backend(part, like) for part in (*parts, index[filled])))

    def read(self, flat: Array) -> Array:
        return flat[self.positions] * self.filled

    def write(self, flat: Array, tensors: Array) -> None:
        flat[self.entries] = tensors.ravel()[self.places]


class _Level(NamedTuple):
    """A stack, and the rows of the pool of messages on each of its axes."""

    stack: _Stack
    out: Array
    a: Array
    b: Array


class _Plan:
    """A program's levels. Row 0 of their pool is zero, and the sites come next."""

    def __init__(self, program: Program, like: Array) -> None:
        table = program.table
        sites, sizes = table[:, SITE_A : SITE_B + 1], table[:, K + 1 : J + 1]
        plain = (sites >= 0) & (table[:, LEAF_A:] < 0)
        # Sites of one size lie together, so that one call makes their messages.
        starts, self.size = np.zeros((len(table), 3), int), 1
        self.sites: dict[int, Array] = {}
        for size in np.unique(sizes[plain]).tolist():
            alike = plain & (sizes == size)
            # A site that only pads the tree has no column, and is never read.
            self.sites[size] = to_backend(sites[alike] * (size > 1), like)
            starts[:, 1:][alike] = self.size + size * np.arange(alike.sum())
            self.size += size * int(alike.sum())
        self.leaves = program.leaves
        for site, leaf in self.leaves.items():
            starts[:, 1:][sites == site] = self.size
            self.size += leaf.shape[1]
        start_of: dict[int, int] = {}
        for step, row in enumerate(table.tolist()):
            for axis, slot, site in ((1, A, SITE_A), (2, B, SITE_B)):
                if row[site] < 0:
                    starts[step, axis] = start_of[row[slot]]
            starts[step, 0] = start_of[row[OUT]] = self.size
            self.size += row[K]
        self.levels, self.moving = [], []
        for steps in program.batches():
            rows = map(_ranges, starts[steps].T, table[steps, K : J + 1].T, strict=True)
            stack = _Stack.of(table[steps], like)
            self.levels.append(_Level(stack, *(to_backend(r, like) for r in rows)))
        widest = max(len(v.a) * v.stack.positions.shape[2] for v in self.levels)
        self.row_entries = max(self.size, widest)
        # A unitary only changes the bond's basis, so it takes no steps.
        moving = table[table[:, K] < table[:, K + 1] * table[:, J]]
        kinds = np.array([size_class(shape) for shape in moving[:, K : J + 1].tolist()])
        for kind in np.unique(kinds, axis=0):
            self.moving.append(_Stack.of(moving[(kinds == kind).all(1)], like))

    def forward(self, flat: Array, codes: np.ndarray) -> tuple[Array, list[Array]]:
        """The pool of messages, and the factors that scaled each level's."""
        pool = ar.do("zeros", (self.size, len(codes)), like=flat)
        states, at = to_backend(codes, flat).T, 1
        for size, sites in self.sites.items():
            messages = one_hot(states[sites] * (size > 1), size, flat)
            pool[at : at + len(sites) * size] = messages.reshape(-1, len(codes))
            at += len(sites) * size
        for site, leaf in self.leaves.items():
            pool[at : at + leaf.shape[1]] = look_up(leaf, states[site])
            at += leaf.shape[1]
        factors = []
        for stack, out, a, b in self.levels:
            messages = stack.read(flat) @ _pairs(pool[a], pool[b])
            factors.append(inverse_peak(messages, 1))
            pool[out] = messages * factors[-1][:, None]
        return pool, factors


def _pairs(a: Array, b: Array) -> Array:
    return (a[:, :, None] * b[:, None]).reshape(len(a), -1, a.shape[2])


_plans: weakref.WeakKeyDictionary[Program, _Plan] = weakref.WeakKeyDictionary()


def _plan(program: Program, like: Array) -> _Plan:
    if program not in _plans:
        _plans[program] = _Plan(program, like)
    return _plans[program]


def log_weights(flat: Array, program: Program, codes: np.ndarray) -> np.ndarray:
    xp, plan, parts = ar.get_namespace(flat), _plan(program, flat), []
    for rows in blocks(len(codes), plan.row_entries):
        pool, factors = plan.forward(flat, codes[rows])
        scale = xp.log(in_double(joined(factors, 0))).sum(0)
        top = in_double(abs(pool[plan.levels[-1].out[0]]))
        with np.errstate(divide="ignore"):
            parts.append(2 * (xp.log(top) - scale).T)
    return to_host(joined(parts, 0))


def gradient_space(flat: Array, program: Program, rows: int) -> Array:
    return ar.do("zeros_like", flat)[None]


def log_gradient(
    flat: Array, program: Program, codes: np.ndarray, weights: np.ndarray, totals: Array
) -> None:
    plan = _plan(program, flat)
    pool, factors = plan.forward(flat, codes)
    adjoints, top = ar.do("zeros_like", pool), pool[-1]
    adjoints[-1] = (
        top.conj() * to_backend(weights, flat) / squares(top).clip(LEAST_SQUARE)
    )
    for (stack, out, a, b), factor in zip(
        plan.levels[::-1], factors[::-1], strict=True
    ):
        adjoint, on_a, on_b = adjoints[out] * factor[:, None], pool[a], pool[b]
        stack.write(totals[0], adjoint @ _pairs(on_a, on_b).swapaxes(1, 2))
        both = stack.read(flat).swapaxes(1, 2) @ adjoint
        both = both.reshape(*on_a.shape[:2], *on_b.shape[1:])
        adjoints[a] = (both * on_b[:, None]).sum(2)
        adjoints[b] = (both * on_a[:, :, None]).sum(1)


def step_isometries(
    flat: Array,
    program: Program,
    totals: Array,
    moments: Moments,
    rate: float,
    memory: float,
) -> None:
    xp = ar.get_namespace(flat)

    def overlaps(x: Array, y: Array) -> Array:
        return x @ y.conj().swapaxes(1, 2)

    for stack in _plan(program, flat).moving:
        tensors, real_rows = stack.read(flat), stack.filled[:, :, :1]
        slope = stack.read(totals[0]).conj() - stack.read(moments.decay) * tensors
        slope = slope - overlaps(slope, tensors) @ tensors
        square = squares(slope).sum(2)[:, :, None]
        sound = xp.isfinite(square)
        slope, square = xp.where(sound, slope, 0), xp.where(sound, square, 0)
        spread = memory * stack.read(moments.spread) + (1 - memory) * square
        stack.write(moments.spread, astype(spread, dtype_of(moments.spread)))
        spread = xp.maximum(spread, stack.read(moments.floor))
        slope = slope * ((1 - MOMENTUM) / (spread**0.5 + 1e-12))
        velocity = MOMENTUM * stack.read(moments.velocity) + slope
        stack.write(moments.velocity, velocity)
        tensors = tensors + rate * stack.read(moments.rates) * velocity
        identity = real_rows * xp.eye(tensors.shape[1])
        rough: Any = True
        for _ in range(ITERATIONS):
            excess = overlaps(tensors, tensors) - identity
            error = squares(excess).sum((1, 2))[:, None, None]
            tensors = tensors - excess @ tensors * (0.5 * error.clip(1) ** -0.5 * rough)
            rough = (error >= ORTHONORMAL) & rough
            if not rough.any():
                break
        stack.write(flat, tensors)
