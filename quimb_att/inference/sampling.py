"""Exact independent samples, from vectors alone.

At a tensor, the right child's bond index is drawn and the left subtree is
sampled from the vector that remains. The index is then forgotten, and the right
subtree is conditioned on what the left one showed. Isometries make it exact.
On the host, ``kernels/cpu/sampler.py`` makes the same draws.
"""

from collections.abc import Callable, Generator
from functools import partial
from typing import Any

import autoray as ar
import numpy as np

from .. import kernels
from ..backends import Array, on_host, to_backend, to_host
from ..tree.rooted import Rooted, trampoline
from .chunks import by_leaf, over_chunks


class _Draw:
    """Samples of some ``rows``, as the ``(leaves, rows)`` array ``states``."""

    def __init__(self, rooted: Rooted, rows: int, rng: np.random.Generator) -> None:
        self.rooted, self.rng = rooted, rng
        self.states = to_backend(
            np.zeros((rooted.n_leaves, rows), np.int16), rooted.like
        )
        trampoline(self._visit(rooted.top, rooted.ones(1, rows)))

    def _pick(self, edge: int, weights: Array) -> Array:
        choices = kernels.choose(weights, self.rng.random(weights.shape[1:]))
        if self.rooted.is_one_hot(edge):
            self.states[edge] = choices
        return kernels.one_hot(choices, len(weights), self.rooted.like)

    def _draw_leaf(self, leaf: int, above: Array) -> Array:
        weights = self.rooted.leaf_weights(leaf, above)
        self.states[leaf] = kernels.choose(weights, self.rng.random(weights.shape[1:]))
        return self.rooted.leaf_message(leaf, self.states[leaf])

    def _visit(self, edge: int, above: Array) -> Generator[Any, Array, Array]:
        if edge in self.rooted.tables:
            return self._draw_leaf(edge, above)
        (_, a, b, _), tensor = self.rooted.below[edge]
        if self.rooted.is_one_hot(a):
            tensor, a, b = tensor.swapaxes(1, 2), b, a
        from_b = self._pick(b, kernels.squared(tensor.swapaxes(0, 2), above))
        to_a = kernels.message(tensor.swapaxes(0, 2).swapaxes(0, 1), from_b, above)
        if self.rooted.is_one_hot(a):
            from_a = self._pick(a, abs(to_a) ** 2)
        else:
            from_a = yield self._visit(a, to_a)
        if not self.rooted.is_one_hot(b):
            to_b = kernels.message(tensor.swapaxes(0, 2), from_a, above)
            from_b = yield self._visit(b, to_b)
        return kernels.message(tensor, from_a, from_b)


class _Measurement(_Draw):
    """Each cell draws among ``size`` codes from its own first one, which is a basis."""

    def __init__(
        self, rooted: Rooted, firsts: np.ndarray, size: int, rng: np.random.Generator
    ) -> None:
        self.firsts = to_backend(by_leaf(firsts, rooted.n_leaves), rooted.like)
        self.size = size
        super().__init__(rooted, len(firsts), rng)

    def _draw_leaf(self, leaf: int, above: Array) -> Array:
        bra, first = partial(self.rooted.leaf_message, leaf), self.firsts[leaf]
        amplitudes = [(bra(first + k) * above).sum(0) for k in range(self.size)]
        weights = abs(ar.do("stack", amplitudes)) ** 2
        self.states[leaf] = kernels.choose(weights, self.rng.random(weights.shape[1:]))
        return bra(first + self.states[leaf])


def _in_chunks(
    rooted: Rooted,
    shape: tuple[int, ...],
    widest: int,
    rng: np.random.Generator,
    draw: Callable[[slice, np.random.Generator], Array],
) -> np.ndarray:
    codes, seed = np.empty(shape, np.int16), rng.integers(1 << 62)

    def chunk(rows: slice) -> None:
        states = draw(rows, np.random.default_rng([seed, rows.start]))
        codes[rows] = to_host(states)[: shape[1]].T

    row_bytes = rooted.row_bytes // 8 + 32 * widest + 16 * rooted.n_leaves
    over_chunks(chunk, shape[0], row_bytes, rooted.like)
    return codes


def measure(
    rooted: Rooted, firsts: np.ndarray, size: int, rng: np.random.Generator
) -> np.ndarray:
    """Outcomes of a tree on `basis_tables`, for each cell's first code."""

    def draw(rows: slice, own: np.random.Generator) -> Array:
        return _Measurement(rooted, firsts[rows], size, own).states

    return _in_chunks(rooted, firsts.shape, size, rng, draw)


def sample(
    rooted: Rooted, n: int, n_sites: int, rng: np.random.Generator
) -> np.ndarray:
    """``(n, n_sites)`` states."""
    widest = max(map(len, rooted.tables.values()), default=0)

    def draw(rows: slice, own: np.random.Generator) -> Array:
        count = rows.stop - rows.start
        if kernels.COMPILED and on_host(rooted.like):
            return kernels.sample(rooted.flat, rooted.program, rooted.tour, count, own)
        return _Draw(rooted, count, own).states

    return _in_chunks(rooted, (n, n_sites), widest, rng, draw)
