"""Redraw missing cells one at a time, with vectors in place of densities."""

from collections.abc import Generator
from typing import Any

import numpy as np

from .. import kernels
from ..backends import Array, contiguous, to_backend, to_host
from ..tree.rooted import Rooted, trampoline
from ..tree.state import to_front
from .chunks import by_leaf, over_chunks


class _Passes:
    """Two passes over the ``holes`` of ``states``, which they overwrite."""

    def __init__(
        self,
        rooted: Rooted,
        states: Array,
        holes: Array,
        rng: np.random.Generator,
    ) -> None:
        self.rooted, self.states, self.holes, self.rng = rooted, states, holes, rng
        self.up = rooted.messages(states)
        for _ in range(2):
            trampoline(self._visit(rooted.top, rooted.ones(1, states.shape[1])))

    def _visit(self, edge: int, above: Array) -> Generator[Any]:
        rooted, states, up = self.rooted, self.states, self.up
        if edge < rooted.n_leaves:
            holes, uniforms = self.holes[edge] > 0, self.rng.random(above.shape[1:])
            weights = rooted.leaf_weights(edge, contiguous(above[:, holes]))
            own = to_backend(uniforms, states)[holes]
            states[edge][holes] = kernels.choose(weights, own)
            up[edge] = rooted.leaf_message(edge, states[edge])
            return
        (_, a, b, _), tensor = rooted.below[edge]
        yield self._visit(a, kernels.message(to_front(tensor, 1), above, up[b]))
        yield self._visit(b, kernels.message(to_front(tensor, 2), above, up[a]))
        up[edge] = kernels.message(tensor, up[a], up[b])


def redraw(
    rooted: Rooted, codes: np.ndarray, holes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Complete ``codes`` after two Gibbs passes over the cells marked in ``holes``.

    If the rows follow the exact conditional, so do the results. A pass costs the cube
    of the bond, where an independent draw costs its fourth power.
    """
    redrawn, seed = np.empty_like(codes), rng.integers(1 << 62)

    def chunk(rows: slice) -> None:
        states, open_cells = (
            to_backend(by_leaf(x[rows], rooted.n_leaves), rooted.like)
            for x in (codes, holes)
        )
        _Passes(rooted, states, open_cells, np.random.default_rng([seed, rows.start]))
        redrawn[rows] = to_host(states)[: codes.shape[1]].T

    over_chunks(chunk, len(codes), rooted.row_bytes, rooted.like)
    return redrawn
