"""A starting structure from the information that pairs of sites share."""

import heapq

import numpy as np
from scipy import sparse

from ...tree.structures import Merges
from ...tree.topology import Topology


class _Clusters:
    """Clusters of sites, each named by one of its sites, and their links.

    A cluster's links name sites. They are summed by cluster when they are read.
    """

    def __init__(self, links: sparse.csr_array) -> None:
        n, cuts = links.shape[0], links.indptr[1:-1]
        self.links = list(
            zip(np.split(links.indices, cuts), np.split(links.data, cuts), strict=True)
        )
        self.name = np.arange(n)
        self.members = [[site] for site in range(n)]
        self._places = np.zeros(n, np.intp)
        outward = [
            values[others != i].sum() for i, (others, values) in enumerate(self.links)
        ]
        self.reach = np.clip(outward, 1e-12, None) ** -0.5

    def neighbours(self, cluster: int) -> tuple[np.ndarray, np.ndarray]:
        """The other clusters that it has links to, and the sum of each one's."""
        sites, values = self.links[cluster]
        names, order = self.name[sites], np.arange(len(sites))
        self._places[names] = order
        places = self._places[names]
        kept = (places == order) & (names != cluster)
        self.links[cluster] = names[kept], np.bincount(places, values, len(names))[kept]
        return self.links[cluster]

    def nearest(self, cluster: int) -> int | None:
        others, values = self.neighbours(cluster)
        if not len(others):
            return None
        return int(others[(values * self.reach[others]).argmax()])

    def join(self, a: int, b: int) -> int:
        """Merge two clusters, and return the name that stays."""
        kept, gone = (a, b) if len(self.members[a]) >= len(self.members[b]) else (b, a)
        self.name[self.members[gone]] = kept
        self.members[kept] += self.members[gone]
        sites, values = map(
            np.concatenate, zip(self.links[a], self.links[b], strict=True)
        )
        self.links[kept] = sites, values
        self.members[gone], self.links[gone] = [], (np.empty(0), np.empty(0))
        outward = max(self.neighbours(kept)[1].sum(), 1e-12)
        self.reach[kept] = outward**-0.5 * len(self.members[kept]) ** -0.55
        return kept


def cluster(links: sparse.csr_array) -> Topology:
    """Join mutual nearest clusters in turn.

    Two clusters are as near as the sum of their links, over the geometric mean
    of their sizes and of all their outward links. So a cluster closes once it
    holds most of what its members depend on.
    """
    n, clusters = links.shape[0], _Clusters(links)
    numbers, queue = list(range(n)), [(1, site) for site in range(n)]
    merges: Merges = []

    def smallest() -> int:
        while queue[0][0] != len(clusters.members[queue[0][1]]):
            heapq.heappop(queue)
        return queue[0][1]

    while len(merges) < n - 1:
        # Starting from the smallest keeps a tree of unlinked sites shallow.
        chain = [smallest()]
        while (nearest := clusters.nearest(chain[-1])) is not None:
            if nearest in chain:
                break
            chain.append(nearest)
        if nearest is None:
            heapq.heappop(queue)
            nearest = smallest()
        merges.append((numbers[nearest], numbers[chain[-1]]))
        kept = clusters.join(nearest, chain[-1])
        numbers[kept] = n + len(merges) - 1
        heapq.heappush(queue, (len(clusters.members[kept]), kept))
    return Topology.from_merges(merges)


def join_neighbours(distances: np.ndarray) -> Topology:
    """Saitou and Nei's neighbour joining, which is exact for a tree's own distances."""
    table, n = distances.copy(), len(distances)
    np.fill_diagonal(table, 0)
    numbers = list(range(n))
    merges: Merges = []
    for size in range(n, 1, -1):
        sums = table.sum(0)
        scores = (size - 2) * table - sums - sums[:, None]
        np.fill_diagonal(scores, np.inf)
        a, b = sorted(divmod(int(scores.argmin()), size))
        merges.append((numbers[a], numbers[b]))
        table[a] = table[:, a] = (table[a] + table[b] - table[a, b]) / 2
        # The last cluster moves into the place that b leaves.
        numbers[a], numbers[b] = n + len(merges) - 1, numbers[size - 1]
        table[b] = table[-1]
        table[:, b] = table[:, -1]
        table = table[:-1, :-1]
    return Topology.from_merges(merges)
