"""A start for rows that fall into many classes, each a product of its own.

Sweeps add a few directions at a time, so they merge such classes and never part them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from ... import kernels
from ...data.codes import spans
from ...tree.state import TreeState
from ...tree.topology import Topology
from .. import constants
from ..rows import Rows

if TYPE_CHECKING:
    from ..stream import Stream

_MOST_CELLS, _MOST_ROWS = 1 << 20, 8192


def indicators(codes: np.ndarray, sizes: Sequence[int]) -> sparse.csr_array:
    """``(rows, all states)``, with a one for each cell that is not a hole."""
    seen, starts = codes >= 0, np.cumsum([0, *sizes])
    columns, ends = (codes + starts[:-1])[seen], np.cumsum([0, *seen.sum(1)])
    ones = np.ones(len(columns), np.float32)
    return sparse.csr_array((ones, columns, ends), (len(codes), starts[-1]))


@dataclass(frozen=True, eq=False)
class Classes:
    """A mixture of products, with ``(all states, classes)`` probability tables."""

    sizes: Sequence[int]
    shares: np.ndarray
    tables: np.ndarray

    @classmethod
    def fit(
        cls,
        rows: Rows | Stream,
        sizes: Sequence[int],
        most: int,
        rng: np.random.Generator,
    ) -> Classes:
        """By EM, from at most ``most`` classes. Those that stay small are dropped."""
        batch = rows.batch(min(_MOST_ROWS, _MOST_CELLS // len(sizes) + 1), rng)
        cells = indicators(batch.codes, sizes)
        weights = batch.weights * (batch.evidence / batch.total)
        count = int(np.clip(batch.evidence // constants.CLASS_ROWS, 1, most))
        seeds = [_seeded(cells, weights, count, rng)]
        widest = int(np.argmax(sizes))
        if constants.CLASS_LABELS <= sizes[widest] <= most:
            # A column of many labels may name the classes.
            seeds.append(batch.codes[:, widest].clip(0))
        fits = [cls._from_labels(labels, cells, weights, sizes) for labels in seeds]
        return max(fits, key=lambda fit: weights @ logsumexp(fit._joint(cells), 1))

    @classmethod
    def _from_labels(
        cls,
        labels: np.ndarray,
        cells: sparse.csr_array,
        weights: np.ndarray,
        sizes: Sequence[int],
    ) -> Classes:
        members = np.eye(labels.max() + 1, dtype=np.float32)[labels]
        pooled, starts = cells.T @ weights + 0.5, np.cumsum(sizes) - sizes
        pooled /= np.repeat(np.add.reduceat(pooled, starts), sizes)
        prior = constants.CLASS_PRIOR * pooled[:, None]
        for _ in range(constants.CLASS_ROUNDS):
            members *= weights[:, None]
            totals = members.sum(0)
            kept = totals >= min(constants.CLASS_ROWS / 4, totals.max())
            counts = cells.T @ members[:, kept] + prior
            tables = counts / np.repeat(np.add.reduceat(counts, starts), sizes, 0)
            classes = cls(sizes, totals[kept] / totals[kept].sum(), tables)
            joint = classes._joint(cells)
            # Subnormal numbers are slow.
            members = np.exp((joint - joint.max(1, keepdims=True)).clip(-50))
            members /= members.sum(1, keepdims=True)
        return classes

    def _joint(self, cells: sparse.csr_array) -> np.ndarray:
        return cells @ np.log(self.tables, dtype=np.float32) + np.log(self.shares)

    def joint(self, codes: np.ndarray) -> np.ndarray:
        """The log-probability of each row with each class."""
        pieces = (indicators(codes[rows], self.sizes) for rows in spans(*codes.shape))
        return np.concatenate([*map(self._joint, pieces)])

    def log_prob(self, codes: np.ndarray) -> np.ndarray:
        return logsumexp(self.joint(codes), 1)

    def state(
        self, topology: Topology, dtype: np.dtype, rng: np.random.Generator
    ) -> TreeState:
        """The sum of the classes' square roots.

        Where two overlap they interfere, which random phases cancel on average.
        """
        roots = np.split(np.sqrt(self.tables).astype(dtype), np.cumsum(self.sizes)[:-1])
        # Each edge's (size, classes) vectors, in the basis of the branch beyond it.
        vectors, root = dict(enumerate(roots)), topology.middle()
        state = TreeState(topology, [np.empty(0)] * len(topology.legs))
        for node, edge in reversed(topology.descent(root)):
            a, b = (vectors.pop(e).T for e in topology.others(node, edge))
            rest, tensor = kernels.isometry(a[:, :, None] * b[:, None])
            state.set_facing(node, edge, tensor)
            vectors[edge] = rest.T
        amplitudes = np.sqrt(self.shares)
        if dtype.kind == "c":
            amplitudes = amplitudes * np.exp(2j * np.pi * rng.random(len(amplitudes)))
        a, b, c = (vectors[edge] for edge in topology.legs[root])
        state.tensors[root] = ((a[:, None] * b) @ (c * amplitudes).T).astype(dtype)
        return state


def _seeded(
    cells: sparse.csr_array, weights: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Each row's nearest of ``count`` rows that lie far apart, as in k-means++."""
    lengths, nearest = cells.sum(1), np.zeros(len(weights), int)
    distances = lengths + 1.0
    for label in range(count):
        chances = weights * distances**2
        if not chances.any():
            break
        trials = rng.choice(
            len(chances), constants.CLASS_TRIALS, p=chances / chances.sum()
        )
        rivals = lengths[:, None] - cells @ cells[trials].toarray().T
        best = (weights @ np.minimum(rivals, distances[:, None]) ** 2).argmin()
        nearest[rivals[:, best] < distances] = label
        distances = np.minimum(distances, rivals[:, best])
    return nearest
