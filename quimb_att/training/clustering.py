"""A starting structure from the information that pairs of sites share."""

from __future__ import annotations

import numpy as np

from ..tree.structures import Merges
from ..tree.topology import Topology


def cluster(links: np.ndarray) -> Topology:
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
    return Topology.from_merges(merges)
