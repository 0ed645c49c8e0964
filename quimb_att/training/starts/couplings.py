"""Which sites depend on which, to second order.

Plain mutual information also links sites that only meet through others. The
measure here is what remains given all other sites: the partial correlations of
the sites' states, whose squares approximate that conditional information.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from ... import kernels
from ...data.context import FEW_LABELS
from .. import constants
from ..rows import Rows, smoothed_marginal
from .correspondence import related_contrasts
from .families import find_parents

if TYPE_CHECKING:
    from ..stream import Stream

# Past this many contrasts the inverse is too slow, and correlations serve.
_MOST_INVERTED = 4096
# Each of those contrasts then keeps only its strongest partners.
_PARTNERS = 64
_BLOCK_ENTRIES = 1 << 22
_CONTRASTS, _SITE_CONTRASTS = 4096, 256
_MOST_CELLS = 1 << 26
_MOST_ROWS = 50_000
# Contrasts of very many labels come from counts, which are cheap and need more rows.
_COUNTED_CELLS = 1 << 21


def _most_groups(sizes: Sequence[int]) -> int:
    return max(2, min(_CONTRASTS // len(sizes), _SITE_CONTRASTS) + 1)


def contrast_table(shares: np.ndarray, most: int) -> np.ndarray:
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


def _partial(values: np.ndarray, damping: float) -> tuple[np.ndarray, np.ndarray]:
    """Every row's partners, which are all rows, and its partial correlations."""
    matrix = values @ values.T
    matrix[np.diag_indices(len(matrix))] += damping
    matrix = np.linalg.inv(matrix)
    scales = matrix.diagonal() ** -0.5
    matrix *= scales * scales[:, None]
    return np.broadcast_to(np.arange(len(matrix)), matrix.shape), matrix


def _strongest(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every row's most correlated partners, with no table of all pairs."""
    width = len(values)
    step = max(_BLOCK_ENTRIES // width, 128)

    def block(first: int) -> tuple[np.ndarray, np.ndarray]:
        correlations = values[first : first + step] @ values.T
        order = np.argpartition(np.abs(correlations), width - _PARTNERS)
        partners = np.sort(order[:, -_PARTNERS:])
        return partners, np.take_along_axis(correlations, partners, 1)

    with kernels.serial_blas():
        partners, strengths = zip(
            *kernels.map_threads(block, range(0, width, step)), strict=True
        )
    return np.concatenate(partners), np.concatenate(strengths)


@dataclass(frozen=True, eq=False)
class Couplings:
    """Each site's marginal and contrasts, and how those couple.

    Contrast ``c`` has the correlations ``strengths[c]`` with ``partners[c]``.
    ``parents`` is as `find_parents` gives it.
    """

    marginals: list[np.ndarray]
    contrasts: list[np.ndarray]
    partners: np.ndarray
    strengths: np.ndarray
    chance: float
    parents: dict[int, int]

    @classmethod
    def measure(
        cls,
        rows: Rows | Stream,
        sizes: Sequence[int],
        rng: np.random.Generator,
        variant: bool = False,
    ) -> Couplings:
        """Measure them in single precision. A ``variant`` is a random other view."""
        marginals = [smoothed_marginal(counts) for counts in rows.counts(sizes)]
        most, counted = _most_groups(sizes), None
        contrasts = [contrast_table(m, most) for m in marginals]
        for site in (i for i, n in enumerate(sizes) if n > max(most, FEW_LABELS)):
            counted = counted or rows.batch(_COUNTED_CELLS // len(sizes), rng)
            contrasts[site] = related_contrasts(counted, marginals, site, most - 1, rng)
        width = sum(table.shape[1] for table in contrasts)
        batch = rows.batch(min(_MOST_ROWS, _MOST_CELLS // width), rng)
        weights, damping = batch.weights, constants.DAMPING
        if variant:
            # A Bayesian bootstrap, and another idea of which links are direct.
            weights = rng.gamma(weights) + 1e-9 * weights
            damping *= 4 ** rng.uniform(-1, 1)
        values, at = np.empty((width, len(batch)), np.float32), 0
        for table, states in zip(contrasts, batch.codes.T.copy(), strict=True):
            values[at : at + table.shape[1]] = table.T[:, states]
            at += table.shape[1]
        values *= np.sqrt(weights / weights.sum()).astype(np.float32)
        pairs = (
            _partial(values, damping) if width <= _MOST_INVERTED else _strongest(values)
        )
        chance = 1 / (batch.total * (1 + damping) ** 2)
        return cls(marginals, contrasts, *pairs, chance, find_parents(batch, sizes))

    @staticmethod
    def cost(sizes: Sequence[int], n_rows: int) -> float:
        """Roughly the work of ``measure``, in complex multiply-adds."""
        width = sum(min(size, _most_groups(sizes)) - 1 for size in sizes) + 1
        rows = min(n_rows, _MOST_ROWS, _MOST_CELLS // width)
        return width**2 * (rows / 4 + width * (width <= _MOST_INVERTED))

    @property
    def widths(self) -> np.ndarray:
        return np.array([table.shape[1] for table in self.contrasts])

    def reach(self, contrasts: slice) -> tuple[np.ndarray, np.ndarray]:
        """The partners of any of these contrasts, and each one's strengths to them."""
        partners, strengths = self.partners[contrasts], self.strengths[contrasts]
        if (partners == partners[0]).all():
            return partners[0], strengths
        shared, places = np.unique(partners, return_inverse=True)
        reach = np.zeros((len(partners), len(shared)), np.float32)
        np.put_along_axis(reach, places.reshape(partners.shape), strengths, 1)
        return shared, reach

    def links(self) -> sparse.csr_array:
        """The information that pairs of sites share, as a symmetric sparse table."""
        widths, (count, each) = self.widths, self.strengths.shape
        sites = np.repeat(np.arange(len(widths), dtype=np.int32), widths)
        starts = (each * np.cumsum([0, *widths])).astype(np.int32)
        # Every entry stays above zero, so that sites with no link still have a rank.
        squares = np.square(self.strengths).ravel() + np.float32(1e-12)
        links = sparse.csr_array(
            (squares, sites[self.partners].ravel(), starts), (len(widths),) * 2
        )
        links.sum_duplicates()
        if each < count:
            links = links.maximum(links.T)
        if widths.max() > 1:
            # Chance alone links sites of many states.
            pairs = np.repeat(widths, np.diff(links.indptr)) * widths[links.indices]
            chance = (pairs - 1) * self.chance
            links.data[:] = np.maximum(links.data - chance, 0.05 * links.data)
        if self.parents:
            # No other link may draw a child from its parent.
            pairs = np.array([*self.parents.items()]).T
            strength = np.full(2 * len(self.parents), links.sum(1).max())
            links += sparse.csr_array(
                (strength, (pairs.ravel(), pairs[::-1].ravel())), links.shape
            )
        return links
