"""A starting structure from the information that pairs of sites share.

Plain mutual information also links sites that only meet through others. The
measure here is the information that remains given all other sites, to second
order: the squared partial correlations of the sites' states.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..inference.information import block_sums
from ..tree.structures import Merges
from ..tree.topology import Topology
from .rows import Rows

_DAMPING = 0.4
# Past this many contrasts the inverse is too slow, and correlations serve.
_MOST_CONTRASTS = 4096
_MOST_CELLS = 1 << 26
_MOST_ROWS = 50_000
_BLOCK_ROWS = 1024


def _contrasts(rows: Rows, sizes: Sequence[int]) -> list[np.ndarray]:
    """For each site, a table from its state to uncorrelated unit-variance values.

    A last row of zeros serves missing cells.
    """
    most = max(2, _MOST_CONTRASTS // len(sizes) + 1)
    tables = []
    for counts in rows.counts(sizes):
        shares = (counts + 1e-4 * rows.total) / (counts + 1e-4 * rows.total).sum()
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
        tables.append(table)
    return tables


def _shared_information(
    rows: Rows, sizes: Sequence[int], rng: np.random.Generator, damping: float
) -> np.ndarray:
    """A ``(sites, sites)`` table of direct dependence, in single precision."""
    tables = _contrasts(rows, sizes)
    widths = [table.shape[1] for table in tables]
    batch = rows.batch(min(_MOST_ROWS, _MOST_CELLS // sum(widths)), rng)
    columns = np.ascontiguousarray(batch.codes.T)
    values = np.concatenate([t.T[:, c] for t, c in zip(tables, columns, strict=True)])
    values *= np.sqrt(batch.weights / batch.total).astype(np.float32)
    links = values @ values.T
    if len(links) <= _MOST_CONTRASTS:
        links[np.diag_indices_from(links)] += damping
        links = np.linalg.inv(links)
        scales = links.diagonal() ** -0.5
        links *= scales * scales[:, None]
    links = block_sums(np.square(links, out=links), widths, widths)
    if max(widths) > 1:
        # Chance alone links sites of many states.
        chance = (np.outer(widths, widths) - 1) / (batch.total * (1 + damping) ** 2)
        links = np.maximum(links - chance, 0.05 * links, dtype=np.float32)
    return links


def _cluster(links: np.ndarray) -> Merges:
    """Join mutual nearest clusters in turn, overwriting ``links``.

    Two clusters are as near as the sum of their links, over the geometric mean
    of their sizes and of all their outward links. So a cluster closes once it
    holds most of what its members depend on.
    """
    n = len(links)
    links += np.float32(1e-12)
    np.fill_diagonal(links, 0)
    clusters, members, outward = list(range(n)), np.ones(n), links.sum(1, dtype=float)
    reach = (outward.clip(1e-12) ** -0.5).astype(np.float32)
    merges: Merges = []
    while len(merges) < n - 1:
        # Starting from the smallest keeps a tree of unlinked sites shallow.
        chain = [int(members.argmin())]
        while (nearest := int((links[chain[-1]] * reach).argmax())) not in chain:
            chain.append(nearest)
        last, gone = nearest, chain[-1]
        merges.append((clusters[last], clusters[gone]))
        clusters[last] = n + len(merges) - 1
        members[last], members[gone] = members[last] + members[gone], np.inf
        joined = links[last] + links[gone]
        joined[last] = reach[gone] = 0
        joined[reach == 0] = 0
        links[last] = links[:, last] = joined
        reach[last] = max(joined.sum(), 1e-12) ** -0.5 * members[last] ** -0.55
    return merges


def clustered(
    rows: Rows, sizes: Sequence[int], rng: np.random.Generator, variant: bool = False
) -> Topology:
    """The structure that the rows suggest, or a random ``variant`` of it."""
    damping = _DAMPING
    if variant:
        # A Bayesian bootstrap, and another view of which links are direct.
        rows = Rows(rows.codes, rng.gamma(rows.weights) + 1e-9 * rows.weights)
        damping *= 4 ** rng.uniform(-1, 1)
    return Topology.from_merges(
        _cluster(_shared_information(rows, sizes, rng, damping))
    )
