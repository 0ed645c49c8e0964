"""Where a tree's tensors and sites go on the page."""

from collections.abc import Sequence

import numpy as np

from ..interop.export import centroid, leaf_spans
from ..tree.topology import NO_NODE, Topology


def radial_layout(
    topology: Topology, n_sites: int, order: Sequence[int] = ()
) -> tuple[np.ndarray, np.ndarray]:
    """Sites evenly round the unit circle, and each subtree in its own wedge.

    A tensor sits where the wedges of its two branches meet, so a chain winds
    into a spiral with one spoke a site. The leaves follow ``order`` as far as the tree
    allows.

    Returns
    -------
    nodes : ndarray, shape (tensors, 2)
    leaves : ndarray, shape (n_sites, 2)
    """
    root = centroid(topology)
    spans = leaf_spans(topology, root, order)
    descent = topology.descent(root)
    heights = [0] * len(topology.ends)
    for node, edge in reversed(descent):
        heights[edge] = 1 + max(heights[child] for child in topology.others(node, edge))
    tallest = max(heights) + 1

    place = np.zeros(len(topology.legs))
    radius = np.zeros(len(topology.legs))
    for node, edge in descent:
        place[node] = max(spans[child].start for child in topology.others(node, edge))
        # Height keeps long chains apart, and size gives room to bushes on them.
        share = (len(spans[edge]) - 1) / (topology.n_leaves - 1)
        radius[node] = 1 - 0.4 * heights[edge] / tallest - 0.6 * share**0.4
    leaves = np.array([spans[leaf].start + 0.5 for leaf in range(n_sites)])

    def direction(places: np.ndarray) -> np.ndarray:
        angles = 2 * np.pi * places / n_sites
        return np.stack([np.sin(angles), np.cos(angles)], axis=1)

    return radius[:, None] * direction(place), direction(leaves)


def edge_segments(
    topology: Topology, nodes: np.ndarray, leaves: np.ndarray
) -> np.ndarray:
    """The two end points of every real edge, shaped ``(edges, 2, 2)``."""
    segments = []
    for edge in (*range(len(leaves)), *topology.bonds):
        node = topology.ends[edge][0]
        other = topology.across(node, edge)
        segments.append(
            (nodes[node], leaves[edge] if other == NO_NODE else nodes[other])
        )
    return np.array(segments)
