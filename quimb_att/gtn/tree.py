"""A classifier on a binary tree, such as one that a BornTree has learned."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import autoray as ar
import numpy as np
import quimb.tensor as qtn

from ..limits import check_count
from ..tree.network import read_layout
from ..tree.plan import hang, levels
from .backends import Array, Params, Scaled, constant, pad_ones
from .layers import Dropout, Head, Space, Weight, Weights, drop_sites
from .sweep import normalise
from .wiring import LABEL_IND, Reader, Wiring


@dataclass(frozen=True, eq=False)
class _Group:
    """Nodes of one height and shape, which contract in one call.

    ``shape`` is ``(out, left, right)``, and ``left_shares`` has the fraction of each
    node's sites that lie under its left child.
    """

    nodes: Sequence[int]
    left: Sequence[int]
    right: Sequence[int]
    shape: tuple[int, int, int]
    left_shares: list[float]

    @functools.cached_property
    def passing(self) -> np.ndarray:
        """Tensors ``(nodes, out, left * right)`` that send ``(1, a), (1, b)`` to
        ``(1, sqrt(share) a, sqrt(1 - share) b)``, wrapped round to fit ``out``.
        """
        out, left, right = self.shape
        shares = np.array(self.left_shares)[:, None]
        slots = 1 + np.arange(left + right - 2) % (out - 1)
        tensors = np.zeros((len(shares), *self.shape))
        tensors[:, 0, 0, 0] = 1
        tensors[:, slots[: left - 1], np.arange(1, left), 0] = np.sqrt(shares)
        tensors[:, slots[left - 1 :], 0, np.arange(1, right)] = np.sqrt(1 - shares)
        return tensors.reshape(len(shares), out, -1)


@functools.lru_cache(maxsize=8)
def _plan(head: Tree, space: Space) -> tuple[list[_Group], float]:
    """Groups from the leaves up, the root alone last, and the sites' mean depth."""
    n = space.sites
    if len(head.merges) != n - 1:
        raise ValueError(
            f"The tree has {len(head.merges) + 1} leaves, but there are {n} sites."
        )
    dims, leaves = [1 + space.dim] * n, [1] * n
    joins = [(node, a, b) for node, (a, b) in enumerate(head.merges, start=n)]
    for _, a, b in joins:
        dims.append(min(head.bond_dim, dims[a] * dims[b]))
        leaves.append(leaves[a] + leaves[b])
    groups = []
    for level in levels(joins, lambda at: tuple(dims[i] for i in head.merges[at])):
        # Saved arrays are numbered in this order.
        for (a, b), members in sorted(level.items()):
            nodes, left, right = zip(*(joins[at] for at in members), strict=True)
            shares = [leaves[joins[at][1]] / leaves[n + at] for at in members]
            groups.append(_Group(nodes, left, right, (dims[nodes[0]], a, b), shares))
    return groups, sum(leaves[n:]) / n


@dataclass(frozen=True)
class Tree(Head):
    """Rank-3 tensors that merge the sites in pairs, with the label at the root.

    Parameters
    ----------
    merges : sequence of pairs
        With ``n`` sites, merge ``i`` joins two clusters into cluster ``n + i``,
        as in a SciPy linkage.
    bond_dim : int
    """

    merges: Sequence[Sequence[int]]
    bond_dim: int = 10

    def __post_init__(self) -> None:
        self._check_counts(bond_dim=2)
        merges = tuple(
            tuple(check_count("A cluster", cluster, 0) for cluster in pair)
            for pair in self.merges
        )
        n = len(merges) + 1
        ordered = all(len(p) == 2 and max(p) < n + i for i, p in enumerate(merges))
        if not (
            merges and ordered and len({c for p in merges for c in p}) == 2 * n - 2
        ):
            raise ValueError(
                "merges must be pairs that join two or more sites into one tree, "
                "using each cluster once and after it is made."
            )
        self._set("merges", merges)

    @classmethod
    def from_tn(cls, tn: qtn.TensorNetworkGenVector, bond_dim: int = 10) -> Tree:
        """The shape of a BornTree, rooted at its middle. Site ``i`` is its ``i``-th."""
        if not isinstance(tn, qtn.TensorNetworkGenVector):
            raise TypeError(f"Expected a BornTree, not {type(tn).__name__}.")
        layout = read_layout(tn)
        n, topology = layout.n_sites, layout.topology
        if n < 3:
            return cls([(0, 1)][: n - 1], bond_dim)
        joins = hang(topology)
        made = {join.out: n + i for i, join in enumerate(joins)}
        return cls([(made.get(a, a), made.get(b, b)) for _, a, b, _ in joins], bond_dim)

    def parameters(self, space: Space, classes: int) -> Weights:
        *inner, root = _plan(self, space)[0]
        return {
            f"nodes{i}": Weight.normal(
                0.03, len(g.nodes), g.shape[0], math.prod(g.shape[1:])
            )
            for i, g in enumerate(inner)
        } | {"root": Weight.normal(0.03, 1, classes, math.prod(root.shape[1:]))}

    def _tensors(self, params: Params, space: Space) -> Iterator[tuple[_Group, Array]]:
        """Each group's ``passing + gain * weights``. The constant's row stays fixed."""
        (*inner, root), depth = _plan(self, space)
        for i, group in enumerate(inner):
            weights = params[f"nodes{i}"]
            _, out, width = weights.shape
            gain = (np.arange(out) > 0)[:, None] * 6 / math.sqrt(width * depth)
            yield (
                group,
                constant(group.passing, weights) + constant(gain, weights) * weights,
            )
        yield root, params["root"] * (10 / math.sqrt(params["root"].shape[2]))

    def apply(self, params: Params, space: Space, z: Array, dropout: Dropout) -> Scaled:
        xp = ar.get_namespace(z)
        messages = dict(enumerate(pad_ones(drop_sites(z, dropout))))
        log_scale = 0.0
        for group, tensors in self._tensors(params, space):
            left = xp.stack([messages.pop(child) for child in group.left])
            right = xp.stack([messages.pop(child) for child in group.right])
            joint = left[:, :, None] * right[:, None]
            joint = joint.reshape(len(group.nodes), tensors.shape[2], z.shape[2])
            merged, log_norms = normalise(tensors @ joint)
            log_scale = log_scale + xp.sum(log_norms, axis=0)
            messages.update(zip(group.nodes, merged, strict=True))
        return messages.popitem()[1], log_scale

    def wire(self, params: Params, space: Space, net: Wiring, read: Reader) -> None:
        legs = {site: (read(site), 1 + space.dim) for site in range(space.sites)}
        for group, tensors in self._tensors(params, space):
            for node, tensor in zip(group.nodes, tensors, strict=True):
                children = self.merges[node - space.sites]
                inds, dims = zip(*map(legs.pop, children), strict=True)
                out, tag = (net.bond(), "NODE") if legs else (LABEL_IND, "LABEL")
                net.add(tensor.reshape(-1, *dims), (out, *inds), tag)
                legs[node] = out, len(tensor)
