"""Exact independent samples, from vectors alone.

At a tensor, the right child's bond index is drawn and the left subtree is
sampled from the vector that remains. The index is then forgotten, and the right
subtree is conditioned on what the left one showed. Isometries make it exact.
"""

from __future__ import annotations

from collections.abc import Generator, Mapping
from typing import Any

import numpy as np

from .. import kernels
from ..tree.rooted import Rooted, trampoline
from .chunks import over_chunks


def _conditioned(rooted: Rooted, given: Mapping[int, int]) -> Rooted:
    """The normalised tree with each given site cut down to its one state."""
    state = rooted.to_state()
    for leaf, value in given.items():
        row = np.eye(1, state.size(leaf), value, dtype=state.dtype)
        state.absorb(state.topology.ends[leaf][0], leaf, row)
    return Rooted.from_state(state)


def _draw(rooted: Rooted, rows: int, rng: np.random.Generator) -> np.ndarray:
    states = np.zeros_like(rooted.like, np.int16, shape=(rooted.n_leaves, rows))

    def pick(edge: int, weights: np.ndarray) -> np.ndarray:
        choices = kernels.choose(weights, rng.random(rows))
        if edge < rooted.n_leaves:
            states[edge] = choices
        return kernels.one_hot(choices, len(weights), rooted.dtype)

    def visit(edge: int, above: np.ndarray) -> Generator[Any, np.ndarray, np.ndarray]:
        (_, a, b, _), tensor = rooted.below[edge]
        if a < rooted.n_leaves:
            tensor, a, b = tensor.transpose(0, 2, 1), b, a
        from_b = pick(b, kernels.squared(tensor.transpose(2, 1, 0), above))
        to_a = kernels.message(tensor.transpose(1, 2, 0), from_b, above)
        if a < rooted.n_leaves:
            from_a = pick(a, np.abs(to_a) ** 2)
        else:
            from_a = yield visit(a, to_a)
        if b >= rooted.n_leaves:
            from_b = yield visit(
                b, kernels.message(tensor.transpose(2, 1, 0), from_a, above)
            )
        return kernels.message(tensor, from_a, from_b)

    trampoline(visit(rooted.top, rooted.ones(1, rows)))
    return kernels.to_host(states)


def sample(
    rooted: Rooted,
    n: int,
    n_sites: int,
    given: Mapping[int, int],
    rng: np.random.Generator,
) -> np.ndarray:
    """``(n, n_sites)`` states, given a possible state for some positions."""
    if given:
        rooted = _conditioned(rooted, given)
    codes = np.empty((n, n_sites), np.int16)
    seed = rng.integers(1 << 62)

    def chunk(rows: slice) -> None:
        own = np.random.default_rng([seed, rows.start])
        codes[rows] = _draw(rooted, rows.stop - rows.start, own)[:n_sites].T

    over_chunks(chunk, n, rooted.row_bytes // 8 + 1, rooted.like)
    codes[:, list(given)] = list(given.values())
    return codes
