"""A start for shots in many bases, from what two and three sites show together."""

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from ...tree.random import random_state
from ...tree.state import TreeState
from ...tree.topology import Topology
from .. import constants
from ..rows import Rows

# A qubit's Bloch vector has three components. A larger site keeps its strongest.
_FEATURES = 3
# The multiply-adds for all triples, which go as sites**3, and the fewest rows for them.
_TRIPLE_WORK, _LEAST_ROWS = 3e11, 1000
_MOST_ROWS = 100_000


def _projectors(table: np.ndarray) -> np.ndarray:
    """Each code's ``|s><s|``, as a row of real numbers."""
    units = table / np.linalg.norm(table, axis=1, keepdims=True)
    outer = units.conj()[:, :, None] * units[:, None]
    return np.ascontiguousarray(outer).reshape(len(table), -1).view(outer.real.dtype)


def _residuals(table: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """``(features, rows)``: each cell's projector, less its mean in that basis.

    That mean is under the site's own density matrix, by least squares.
    """
    d, projectors = table.shape[1], _projectors(table)
    counts = np.bincount(codes + 1, weights, len(table) + 1)[1:].reshape(-1, d)
    roots = np.sqrt(counts.sum(1, keepdims=True) + 0 * counts).ravel()
    targets = counts.ravel() / roots.clip(1e-100)
    density = np.linalg.lstsq(projectors * roots[:, None], targets)[0]
    chances = (projectors @ density).reshape(-1, 1, d)
    by_basis = projectors.reshape(len(counts), d, -1)
    rest = (by_basis - chances @ by_basis).reshape(projectors.shape)
    axes = np.linalg.eigh(rest.T @ (rest * counts.reshape(-1, 1)))[1][:, -_FEATURES:]
    return np.r_[rest @ axes, np.zeros((1, _FEATURES))][codes].T


def _excess(scores: np.ndarray) -> np.ndarray:
    """The sum of squared z-scores on the last axis, where that is beyond chance."""
    count, total = scores.shape[-1], np.square(scores).sum(-1)
    return (total - count - constants.CORRELATOR_ERRORS * (2 * count) ** 0.5).clip(0)


def measured_links(
    rows: Rows, tables: Mapping[int, np.ndarray], rng: np.random.Generator
) -> sparse.csr_array:
    """How strongly each two sites are correlated, alone or with a third.

    No two qubits of a cluster state are correlated, but three in a row are.
    """
    n, f, rows = len(tables), _FEATURES, rows.batch(_MOST_ROWS, rng)
    # A row that stands for several shots counts for that much evidence.
    scale = (rows.weights / rows.observations**0.5).astype(np.float32)
    parts = [_residuals(tables[i], rows.codes[:, i], rows.weights) for i in range(n)]
    features = np.concatenate(parts, dtype=np.float32)

    def z_scores(
        left: np.ndarray, right: np.ndarray, some: slice | np.ndarray
    ) -> np.ndarray:
        weights, shots = scale[some], rows.weights[some].astype(np.float32)
        sums = (left * shots) @ right.T
        return sums / np.sqrt(np.square(left * weights) @ np.square(right).T + 1e-6)

    pairs = z_scores(features, features, slice(None)).reshape(n, f, n, f)
    links = _excess(pairs.swapaxes(1, 2).reshape(n, n, -1)) / rows.total
    count = min(len(rows), int(_TRIPLE_WORK / (n * f) ** 3))
    if count >= min(len(rows), _LEAST_ROWS):
        some = rng.permutation(len(rows))[:count]
        own, triples = np.ascontiguousarray(features[:, some]), np.zeros((n, n))
        for first in range(n - 2):
            later, m = own[(first + 1) * f :], n - first - 1
            parts = [z_scores(later * x, later, some) for x in own[first * f :][:f]]
            scores = np.reshape(parts, (f, m, f, m, f)).transpose(1, 3, 0, 2, 4)
            found = _excess(scores.reshape(m, m, -1)) * ~np.eye(m, dtype=bool)
            # Each triple counts only where it is the strongest for a pair.
            rest = slice(first + 1, None)
            triples[rest, rest] = np.maximum(triples[rest, rest], found)
            triples[first, rest] = np.maximum(triples[first, rest], found.max(1))
        links = links + np.maximum(triples, triples.T) / rows.weights[some].sum()
    np.fill_diagonal(links, 0)
    # As a square, a weak link is outweighed, and its sides join in the wrong place.
    return sparse.csr_array(links**0.5)


def measured_state(
    topology: Topology,
    tables: Mapping[int, np.ndarray],
    max_bond: int | None,
    dtype: np.dtype,
    rng: np.random.Generator,
) -> TreeState:
    """A random state on small bonds."""
    sizes = [table.shape[1] for table in tables.values()]
    bond = min(constants.SHOTS_FIRST_BOND, max_bond or constants.SHOTS_FIRST_BOND)
    return random_state(topology, sizes, bond, dtype, rng)
