"""Moves that reach far: a branch is cut off, and grafted anywhere in the tree.

They are judged with no tensors, by the links that cross each edge. Their sum is the
edges' mutual information, to second order.
"""

import numpy as np
from scipy import sparse

from ... import kernels
from ...tree.topology import NO_NODE, Topology
from .. import constants

# A pass costs the square of the sites, as does its table of links.
_MOST_SITES = 4096


def edge_cuts(topology: Topology, links: np.ndarray) -> np.ndarray:
    """For each edge, the sum of the ``links`` between its two sides."""
    cuts = np.zeros(len(topology.ends))
    cuts[: len(links)] = links.sum(1, float)
    branches = {site: ([site], row) for site, row in enumerate(links)}
    for node, edge in reversed(topology.descent(0)):
        a, b = topology.others(node, edge)
        (sites, reach), (others, more) = branches.pop(a), branches.pop(b)
        cuts[edge] = cuts[a] + cuts[b] - 2 * reach[others].sum(dtype=float)
        branches[edge] = sites + others, np.add(reach, more, dtype=float)
    return cuts


def _hot_passes(n: int) -> int:
    return min(constants.GRAFTING_PASSES, constants.GRAFTING_WORK // n**2)


def regrafting_cost(n: int) -> float:
    """Roughly the work of `regraft` on ``n`` sites, in complex multiply-adds."""
    return 400 * n**2 * (_hot_passes(n) + 5) * (n <= _MOST_SITES)


def regraft(
    topology: Topology, links: sparse.csr_array, chance: float, rng: np.random.Generator
) -> Topology:
    """Anneal the total of the cuts, by passes that each move every branch once.

    ``chance`` is the link between two independent sites.
    """
    n = links.shape[0]
    if not 3 < n <= _MOST_SITES:
        return topology
    table = (
        (links.toarray() - constants.CHANCE_LINKS * chance).clip(0).astype(np.float32)
    )
    np.fill_diagonal(table, 0)
    cuts, legs = edge_cuts(topology, table), np.array(topology.legs)
    ends = np.array([[*nodes, NO_NODE][:2] for nodes in topology.ends])
    space = np.empty((len(ends), 3), np.intp), np.empty((2, len(ends)))
    hot = _hot_passes(n)
    for count in range(hot + constants.GRAFTING_PASSES):
        edges = rng.permutation(len(ends))
        heat = constants.GRAFTING_HEAT * max(0, 1 - count / max(hot, 1))
        # Under zero, so that rounding alone moves nothing.
        allowances = cuts[edges] * (heat * rng.exponential(size=len(edges)) - 1e-6)
        fall = kernels.regraft_each(legs, ends, cuts, table, edges, allowances, *space)
        if not heat and fall <= constants.TOLERANCE * cuts.sum():
            break
    return Topology(legs.tolist())
