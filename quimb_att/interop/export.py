"""A tree's structure as sets of sites, as a graph and as Newick text."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import quimb.tensor as qtn

from ..tree.network import NODE_TAG, read_layout
from ..tree.topology import Topology

if TYPE_CHECKING:
    import networkx as nx

Cut = tuple[frozenset[Hashable], frozenset[Hashable]]
# All cuts together hold sites ** 2 members: 250 MB at this size.
MAX_EAGER_SITES = 2000


def leaf_counts(topology: Topology, root: int) -> list[int]:
    """For each edge, the number of leaves on its far side from ``root``."""
    counts = [1] * len(topology.ends)
    for node, edge in reversed(topology.descent(root)):
        counts[edge] = sum(counts[child] for child in topology.others(node, edge))
    return counts


def centroid(topology: Topology) -> int:
    """The node with at most half of the leaves on any branch."""
    counts = leaf_counts(topology, 0)
    heavy = [n for n, e in topology.descent(0) if 2 * counts[e] > topology.n_leaves]
    return heavy[-1] if heavy else 0


def leaf_spans(
    topology: Topology, root: int, order: Sequence[int] = ()
) -> dict[int, range]:
    """Put the leaves in a row, depth first.

    Of two branches, the first is that with the earlier leaf in ``order``, or else the
    smaller.

    Returns, for each edge, the places of the leaves beyond it from ``root``.
    """
    counts = leaf_counts(topology, root)
    firsts = [len(order)] * len(counts)
    for place, leaf in enumerate(order):
        firsts[leaf] = place
    for node, edge in reversed(topology.descent(root)) if order else ():
        firsts[edge] = min(firsts[child] for child in topology.others(node, edge))
    spans: dict[int, range] = {}
    for node, up in [(root, -1), *topology.descent(root)]:
        start = spans[up].start if up in spans else 0
        for edge in sorted(
            topology.others(node, up), key=lambda e: (firsts[e], counts[e], e)
        ):
            spans[edge] = range(start, start + counts[edge])
            start += counts[edge]
    return spans


class _Cuts(Mapping[str, Cut]):
    """Bond name to bipartition, each built when it is asked for."""

    def __init__(self, tn: qtn.TensorNetworkGenVector) -> None:
        layout = read_layout(tn)
        spans = leaf_spans(layout.topology, 0)
        leaves = sorted(range(layout.n_sites), key=lambda leaf: spans[leaf].start)
        self._row = [tn.sites[leaf] for leaf in leaves]
        self._first = tn.sites[0]
        self._spans = {layout.inds[e]: spans[e] for e in layout.topology.bonds}

    def __getitem__(self, bond: str) -> Cut:
        start, stop = self._spans[bond].start, self._spans[bond].stop
        inside = frozenset(self._row[start:stop])
        outside = frozenset(self._row[:start] + self._row[stop:])
        return (inside, outside) if self._first in inside else (outside, inside)

    def __iter__(self) -> Iterator[str]:
        return iter(self._spans)

    def __len__(self) -> int:
        return len(self._spans)


def bipartitions(tn: qtn.TensorNetworkGenVector) -> Mapping[str, Cut]:
    """The two sets of sites that each inner bond separates.

    Returns
    -------
    dict
        Bond name to a pair of frozensets, the side with the first site first.
        Past 2,000 sites it is a read-only mapping that builds pairs on demand.
    """
    cuts = _Cuts(tn)
    return dict(cuts) if tn.nsites <= MAX_EAGER_SITES else cuts


def edge_values(
    tn: qtn.TensorNetworkGenVector, bond_values: Mapping[str, float] | None
) -> dict[int, float]:
    """``bond_values`` by edge number, checked against the tree's indices."""
    edges = {ind: edge for edge, ind in enumerate(read_layout(tn).inds)}
    values = dict(bond_values or {})
    if unknown := [ind for ind in values if ind not in edges]:
        raise ValueError(f"The tree has no bonds named {unknown[:5]}.")
    return {edges[ind]: float(value) for ind, value in values.items()}


def to_networkx(
    tn: qtn.TensorNetworkGenVector,
    bond_values: Mapping[str, float] | None = None,
    *,
    support: Mapping[str, float] | None = None,
) -> nx.Graph:
    """The tree as an undirected graph.

    Parameters
    ----------
    bond_values : mapping of str to float, optional
        Index name to BMI, stored as the edge attribute ``bmi``.
    support : mapping of str to float, optional
        From ``bond_support``, stored as the edge attribute ``support``.

    Returns
    -------
    networkx.Graph
        Leaves are the sites themselves, with ``kind="site"``. Tensors are
        ``"T0"``, ``"T1"``, ... with ``kind="tensor"``, and take leading
        underscores if a site has such a name. Edges have ``ind`` and ``size``.
    """
    import networkx as nx

    layout = read_layout(tn)
    given = {"bmi": edge_values(tn, bond_values), "support": edge_values(tn, support)}
    tensors = [NODE_TAG.format(node) for node in range(tn.num_tensors)]
    while not set(tn.sites).isdisjoint(tensors):
        tensors = ["_" + name for name in tensors]
    graph = nx.Graph()
    graph.add_nodes_from(tn.sites, kind="site")
    graph.add_nodes_from(tensors, kind="tensor")
    for edge, ind in enumerate(layout.inds):
        ends = [tensors[node] for node in layout.topology.ends[edge]]
        if edge < layout.n_sites:
            ends.append(tn.sites[edge])
        extra = {name: values[edge] for name, values in given.items() if edge in values}
        graph.add_edge(*ends, ind=ind, size=int(tn.ind_size(ind)), **extra)
    return graph


def _newick_name(site: Hashable) -> str:
    name = str(site)
    # Readers turn a bare underscore into a space, so that needs quotes too.
    if re.fullmatch(r"[A-Za-z0-9.+-]+", name):
        return name
    return "'" + name.replace("'", "''") + "'"


def to_newick(
    tn: qtn.TensorNetworkGenVector,
    bond_values: Mapping[str, float] | None = None,
    *,
    support: Mapping[str, float] | None = None,
) -> str:
    """The tree in Newick format, with three branches at its middle tensor.

    Parameters
    ----------
    bond_values : mapping of str to float, optional
        Index name to BMI, written as branch lengths.
    support : mapping of str to float, optional
        From ``bond_support``, written as the labels of inner nodes.
    """
    layout = read_layout(tn)
    topology = layout.topology
    lengths = {e: f":{value:.6g}" for e, value in edge_values(tn, bond_values).items()}
    labels = {e: f"{value:.3g}" for e, value in edge_values(tn, support).items()}
    parts = []
    stack: list[str | tuple[int, int]] = [";", (topology.middle(), -1)]
    while stack:
        item = stack.pop()
        if isinstance(item, str):
            parts.append(item)
            continue
        node, up = item
        stack.append(")" + labels.get(up, "") + lengths.get(up, ""))
        children = [e for e in topology.others(node, up) if e < len(layout.inds)]
        for edge in reversed(children):
            if edge < layout.n_sites:
                stack.append(_newick_name(tn.sites[edge]) + lengths.get(edge, ""))
            else:
                stack.append((topology.across(node, edge), edge))
            stack.append(",")
        stack[-1] = "("
    return "".join(parts)


def centre_distances(tn: qtn.TensorNetworkGenVector) -> dict[Hashable, int]:
    """The number of edges between each site and the tree's centre.

    The centre is the tensor with the least total distance to the sites, so one
    long chain does not drag it away. Where two tie, the nearer counts.
    """
    topology = read_layout(tn).topology
    root = centroid(topology)
    counts = leaf_counts(topology, root)
    depth = {root: 0}
    for node, edge in topology.descent(root):
        # A bond that halves the sites leads to the second centre.
        step = 2 * counts[edge] != topology.n_leaves
        depth[node] = depth[topology.across(node, edge)] + step
    return {
        site: depth[topology.ends[leaf][0]] + 1 for leaf, site in enumerate(tn.sites)
    }
