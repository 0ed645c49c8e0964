"""Redraw missing cells one at a time, with vectors in place of densities."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import numpy as np

from .. import kernels
from ..tree.rooted import Rooted, trampoline
from .chunks import by_leaf, over_chunks
from .evidence import TO_A, TO_B


class _Passes:
    """Two passes over the ``holes`` of ``states``, which they overwrite."""

    def __init__(
        self,
        rooted: Rooted,
        states: np.ndarray,
        holes: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self.rooted, self.states, self.holes, self.rng = rooted, states, holes, rng
        self.up = rooted.messages(states)
        for _ in range(2):
            trampoline(self._visit(rooted.top, rooted.ones(1, states.shape[1])))

    def _visit(self, edge: int, above: np.ndarray) -> Generator[Any, None, None]:
        rooted, states, up = self.rooted, self.states, self.up
        if edge < rooted.n_leaves:
            drawn = kernels.choose(np.abs(above) ** 2, self.rng.random(above.shape[1]))
            states[edge] = np.where(self.holes[edge] > 0, drawn, states[edge])
            up[edge] = kernels.one_hot(states[edge], len(above), rooted.dtype)
            return
        (_, a, b, _), tensor = rooted.below[edge]
        yield self._visit(a, kernels.message(tensor.transpose(TO_A), above, up[b]))
        yield self._visit(b, kernels.message(tensor.transpose(TO_B), above, up[a]))
        up[edge] = kernels.message(tensor, up[a], up[b])


def redraw(
    rooted: Rooted, codes: np.ndarray, holes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Complete ``codes`` after two Gibbs passes over the cells marked in ``holes``.

    It keeps rows that follow the exact conditional so, at the cube of the bond
    where an independent draw costs its fourth power.
    """
    redrawn, seed = np.empty_like(codes), rng.integers(1 << 62)

    def chunk(rows: slice) -> None:
        states, open_cells = (
            kernels.beside(by_leaf(x[rows], rooted.n_leaves), rooted.like)
            for x in (codes, holes)
        )
        _Passes(rooted, states, open_cells, np.random.default_rng([seed, rows.start]))
        redrawn[rows] = kernels.to_host(states)[: codes.shape[1]].T

    over_chunks(chunk, len(codes), rooted.row_bytes, rooted.like)
    return redrawn
