"""Mutual information across bonds and between sites."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.special import xlogy

from .. import kernels
from ..tree.rooted import Rooted
from .chunks import by_leaf, over_chunks
from .evidence import TO_A, TO_B, double


def edge_information(
    rooted: Rooted, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each edge's mean pointwise information on complete rows, and its error."""
    environments = rooted.environments()
    n_edges = rooted.steps[-1].a

    def chunk(rows: slice) -> np.ndarray:
        up = {
            leaf: kernels.one_hot(states, rooted.sizes[leaf], rooted.dtype)
            for leaf, states in enumerate(by_leaf(codes[rows], rooted.n_leaves))
        }
        for step, tensor in rooted:
            up[step.out] = kernels.message(tensor, up[step.a], up[step.b])
        down = {rooted.top: np.ones_like(up[rooted.top])}
        moments = np.zeros((2, n_edges + 1))
        for (out, a, b, _), tensor in reversed(list(rooted)):
            above = down.pop(out)
            for edge, sibling, axes in ((a, b, TO_A), (b, a, TO_B)):
                message = kernels.message(tensor.transpose(axes), above, up[sibling])
                values = kernels.pointwise_information(
                    up[edge], message, environments[edge]
                )
                moments[:, edge] = values.sum(), (values * values).sum()
                if edge >= rooted.n_leaves:
                    down[edge] = message
        return moments[:, :n_edges]

    row_bytes = rooted.dtype.itemsize * sum(rooted.sizes.values())
    mean, square = np.sum(over_chunks(chunk, len(codes), row_bytes), 0) / len(codes)
    return mean, np.sqrt((square - mean**2).clip(0) / max(len(codes) - 1, 1))


def block_sums(
    matrix: np.ndarray, heights: Sequence[int], widths: Sequence[int]
) -> np.ndarray:
    """Sum ``matrix`` over blocks of these sizes."""
    for axis, sizes in enumerate((heights, widths)):
        if len(sizes) < matrix.shape[axis]:
            matrix = np.add.reduceat(matrix, np.cumsum(sizes) - sizes, axis)
    return matrix


def pair_information(joint: np.ndarray, sizes: Sequence[int]) -> np.ndarray:
    """Mutual information from ``pair_marginals``; entropies on the diagonal."""
    entropies = -block_sums(xlogy(joint, joint), sizes, sizes)
    single = entropies.diagonal()
    return (single[:, None] + single - entropies).clip(0)


def bond_entropies(rooted: Rooted) -> dict[int, float]:
    """The entanglement entropy of each of the topology's inner edges."""
    _, weights = double(rooted).in_schmidt_basis()
    bonds = range(rooted.n_leaves, rooted.steps[-1].a)
    return {
        edge: max(0.0, -float(xlogy(weights[edge], weights[edge]).sum()))
        for edge in bonds
    }
