"""Redraw missing cells one at a time, with vectors in place of densities."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import numpy as np

from .. import kernels
from ..tree.rooted import Rooted, trampoline
from .chunks import by_leaf, over_chunks
from .evidence import TO_A, TO_B


def _visit_holes(
    rooted: Rooted, states: np.ndarray, holes: np.ndarray, rng: np.random.Generator
) -> None:
    up = rooted.messages(states)

    def visit(edge: int, above: np.ndarray) -> Generator[Any, None, None]:
        if edge < rooted.n_leaves:
            drawn = kernels.choose(np.abs(above) ** 2, rng.random(above.shape[1]))
            states[edge] = np.where(holes[edge] > 0, drawn, states[edge])
            up[edge] = kernels.one_hot(states[edge], len(above), rooted.dtype)
            return
        (_, a, b, _), tensor = rooted.below[edge]
        yield visit(a, kernels.message(tensor.transpose(TO_A), above, up[b]))
        yield visit(b, kernels.message(tensor.transpose(TO_B), above, up[a]))
        up[edge] = kernels.message(tensor, up[a], up[b])

    for _ in range(2):
        trampoline(visit(rooted.top, rooted.ones(1, states.shape[1])))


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
        _visit_holes(
            rooted, states, open_cells, np.random.default_rng([seed, rows.start])
        )
        redrawn[rows] = kernels.to_host(states)[: codes.shape[1]].T

    over_chunks(chunk, len(codes), rooted.row_bytes, rooted.like)
    return redrawn
