"""Exact independent samples, from vectors alone.

At a tensor, the right child's bond index is drawn and the left subtree is
sampled from the vector that remains. The index is then forgotten, and the right
subtree is conditioned on what the left one showed. Isometries make it exact.
"""

from collections.abc import Generator, Mapping
from typing import Any

import numpy as np

from .. import kernels
from ..backends import Array, to_backend, to_host
from ..tree.rooted import Rooted, trampoline
from .chunks import over_chunks
from .conditioning import conditioned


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

    def _visit(self, edge: int, above: Array) -> Generator[Any, Array, Array]:
        if edge in self.rooted.tables:
            weights = self.rooted.leaf_weights(edge, above)
            self.states[edge] = kernels.choose(
                weights, self.rng.random(weights.shape[1:])
            )
            return self.rooted.leaf_message(edge, self.states[edge])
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


def sample(
    rooted: Rooted,
    n: int,
    n_sites: int,
    given: Mapping[int, int],
    rng: np.random.Generator,
) -> np.ndarray:
    """``(n, n_sites)`` states, given a possible state for some positions."""
    if given:
        rooted = conditioned(rooted, given)[0]
    codes = np.empty((n, n_sites), np.int16)
    seed, widest = (
        rng.integers(1 << 62),
        max(map(len, rooted.tables.values()), default=0),
    )

    def chunk(rows: slice) -> None:
        own = np.random.default_rng([seed, rows.start])
        states = _Draw(rooted, rows.stop - rows.start, own).states
        codes[rows] = to_host(states)[:n_sites].T

    over_chunks(chunk, n, rooted.row_bytes // 8 + 32 * widest + 1, rooted.like)
    codes[:, list(given)] = list(given.values())
    return codes
