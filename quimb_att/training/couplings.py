"""Which sites depend on which, to second order.

Plain mutual information also links sites that only meet through others. The
measure here is what remains given all other sites: the partial correlations of
the sites' states, whose squares approximate that conditional information.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..inference.information import block_sums
from .rows import Rows

_DAMPING = 0.4
# Past this many contrasts the inverse is too slow, and correlations serve.
_MOST_INVERTED = 4096
_CONTRASTS = 4096
_MOST_CELLS = 1 << 26
_MOST_ROWS = 50_000


def smoothed_marginal(counts: np.ndarray) -> np.ndarray:
    return (counts + 0.5) / (counts + 0.5).sum()


def _contrasts(shares: np.ndarray, most: int) -> np.ndarray:
    """A table from a site's state to uncorrelated values of variance one.

    Neighbouring states are grouped if there are more than ``most``. A last row
    of zeros serves missing cells.
    """
    groups = np.arange(len(shares))
    if len(shares) > most:
        middles = np.cumsum(shares) - shares / 2
        groups = np.unique((middles * most).astype(int), return_inverse=True)[1]
    roots = np.sqrt(np.bincount(groups, shares))
    # A reflection that takes ``roots`` to the first axis, less that axis.
    basis = np.eye(len(roots))[:, 1:] - np.outer(roots, roots[1:]) / (1 + roots[0])
    basis[0] = -roots[1:]
    table = np.zeros((len(shares) + 1, max(len(roots) - 1, 1)), np.float32)
    table[:-1, : len(roots) - 1] = (basis / roots[:, None])[groups]
    return table


@dataclass(frozen=True, eq=False)
class Couplings:
    """Each site's marginal and contrasts, and the partial correlations of those."""

    marginals: list[np.ndarray]
    contrasts: list[np.ndarray]
    matrix: np.ndarray
    chance: float

    @classmethod
    def measure(
        cls,
        rows: Rows,
        sizes: Sequence[int],
        rng: np.random.Generator,
        variant: bool = False,
    ) -> Couplings:
        """Measure them in single precision. A ``variant`` is a random other view."""
        marginals = [smoothed_marginal(counts) for counts in rows.counts(sizes)]
        most = max(2, _CONTRASTS // len(sizes) + 1)
        contrasts = [_contrasts(shares, most) for shares in marginals]
        width = sum(table.shape[1] for table in contrasts)
        batch = rows.batch(min(_MOST_ROWS, _MOST_CELLS // width), rng)
        weights, damping = batch.weights, _DAMPING
        if variant:
            # A Bayesian bootstrap, and another idea of which links are direct.
            weights = rng.gamma(weights) + 1e-9 * weights
            damping *= 4 ** rng.uniform(-1, 1)
        columns = np.ascontiguousarray(batch.codes.T)
        values = np.concatenate(
            [t.T[:, c] for t, c in zip(contrasts, columns, strict=True)]
        )
        values *= np.sqrt(weights / weights.sum()).astype(np.float32)
        matrix = values @ values.T
        if width <= _MOST_INVERTED:
            matrix[np.diag_indices(width)] += damping
            matrix = np.linalg.inv(matrix)
            scales = matrix.diagonal() ** -0.5
            matrix *= scales * scales[:, None]
        return cls(marginals, contrasts, matrix, 1 / (batch.total * (1 + damping) ** 2))

    @property
    def widths(self) -> list[int]:
        return [table.shape[1] for table in self.contrasts]

    def links(self) -> np.ndarray:
        """A new ``(sites, sites)`` table of the information that pairs share."""
        widths = self.widths
        links = block_sums(np.square(self.matrix), widths, widths)
        if max(widths) > 1:
            # Chance alone links sites of many states.
            chance = (np.outer(widths, widths) - 1) * self.chance
            links = np.maximum(links - chance, 0.05 * links, dtype=np.float32)
        return links
