"""Mutual information across bonds and between sites."""

import functools
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.special import xlogy

from .. import kernels
from ..backends import all_to_host, to_backend, to_host
from ..tree.rooted import Rooted
from ..tree.state import to_front
from .chunks import by_leaf, over_chunks
from .evidence import double


def edge_information(
    rooted: Rooted, pieces: Iterable[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Each edge's mean pointwise information on complete rows, and its error."""
    environments = rooted.environments()
    n_edges = rooted.steps[-1].a

    def chunk(codes: np.ndarray, rows: slice) -> np.ndarray:
        states = by_leaf(codes[rows], rooted.n_leaves)
        up = rooted.messages(to_backend(states, rooted.like))
        down = {rooted.top: rooted.ones(1, states.shape[1])}
        moments = to_backend(np.zeros((2, n_edges + 1)), rooted.like)
        for (out, a, b, _), tensor in reversed(list(rooted)):
            above = down.pop(out)
            for edge, sibling, axis in ((a, b, 1), (b, a, 2)):
                message = kernels.message(to_front(tensor, axis), above, up[sibling])
                values = kernels.pointwise_information(
                    up[edge], message, environments[edge]
                )
                moments[0, edge], moments[1, edge] = values.sum(), values @ values
                if edge >= rooted.n_leaves:
                    down[edge] = message
        return to_host(moments)[:, :n_edges]

    sums, count = np.zeros((2, n_edges)), 0
    for codes in pieces:
        job = functools.partial(chunk, codes)
        sums += sum(over_chunks(job, len(codes), rooted.row_bytes, rooted.like))
        count += len(codes)
    mean, square = sums / count
    return mean, np.sqrt((square - mean**2).clip(0) / max(count - 1, 1))


def _block_sums(
    matrix: np.ndarray, heights: Sequence[int], widths: Sequence[int]
) -> np.ndarray:
    """Sum ``matrix`` over blocks of these sizes."""
    for axis, sizes in enumerate((heights, widths)):
        if len(sizes) < matrix.shape[axis]:
            matrix = np.add.reduceat(matrix, np.cumsum(sizes) - sizes, axis)
    return matrix


def pair_information(joint: np.ndarray, sizes: Sequence[int]) -> np.ndarray:
    """Mutual information from ``pair_marginals``; entropies on the diagonal."""
    entropies = -_block_sums(xlogy(joint, joint), sizes, sizes)
    single = entropies.diagonal()
    return (single[:, None] + single - entropies).clip(0)


def bond_entropies(rooted: Rooted) -> dict[int, float]:
    """The entanglement entropy of each of the topology's inner edges."""
    _, weights = double(rooted).in_schmidt_basis()
    bonds = range(rooted.n_leaves, rooted.steps[-1].a)
    spectra = all_to_host([weights[edge] for edge in bonds])
    return {
        edge: max(0.0, -float(xlogy(w, w).sum()))
        for edge, w in zip(bonds, spectra, strict=True)
    }
