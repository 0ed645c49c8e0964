"""Carry indices along a tree's bonds: for distant gates, and for one site a tensor."""

import itertools
import math
from collections.abc import Hashable, Sequence

import autoray as ar
import numpy as np
import quimb.tensor as qtn

from ..backends import Array, astype, differentiable, dtype_of, to_backend
from ..tree.moves import compress
from ..tree.network import Layout, read_layout, read_state, write_state
from ..tree.truncation import DEFAULT_CUTOFF, Truncation


def _working_tensors(
    tn: qtn.TensorNetwork, arrays: Sequence[Array], dtype: np.dtype
) -> list[qtn.Tensor]:
    pairs = zip(arrays, tn, strict=True)
    return [qtn.Tensor(astype(array, dtype), t.inds) for array, t in pairs]


def _carry(
    tensors: list[qtn.Tensor], layout: Layout, ind: str, node: int, path: Sequence[int]
) -> None:
    """Move an open index of ``node`` along ``path``, inside its bonds."""
    for edge in path:
        bond, wire = layout.inds[edge], qtn.rand_uuid()
        identity = ar.do("eye", tensors[node].ind_size(ind), like=tensors[node].data)
        tensors[node] = tensors[node].fuse({bond: [bond, ind]})
        node = layout.topology.across(node, edge)
        widened = tensors[node] @ qtn.Tensor(identity, [wire, ind])
        tensors[node] = widened.fuse({bond: [bond, wire]})


def gate_tree(
    tn: qtn.TensorNetworkGenVector,
    gate: Array,
    where: Sequence[Hashable],
    *,
    max_bond: int | None = None,
    cutoff: float = DEFAULT_CUTOFF,
    cutoff_mode: str = "rel",
    dagger: bool = False,
    transpose: bool = False,
    tags: str | Sequence[str] | None = None,
) -> None:
    """Apply a gate to any sites in place, keeping the tree's structure.

    The gate is split into one tensor a site. The bonds between those are
    carried along the tree's own, which are then truncated.
    """
    truncation = Truncation(max_bond, cutoff, cutoff_mode)
    layout = read_layout(tn)
    if not all(map(tn.has_site, where)) or len(set(where)) != len(where):
        raise ValueError(f"A gate needs distinct sites of the tree, not {where}.")
    inds = [tn.site_ind(site) for site in where]
    sizes = [tn.ind_size(ind) for ind in inds]
    gate = gate if hasattr(gate, "shape") else np.asarray(gate)
    gate, *arrays = differentiable([gate, *tn.arrays])
    if ar.size(gate) != math.prod(sizes) ** 2:
        raise ValueError(f"A gate of shape {gate.shape} does not fit sites of {sizes}.")
    dtype = read_state(tn).dtype
    if dtype_of(gate).kind == "c":
        dtype = np.result_type(dtype, np.complex64)
    tensors = _working_tensors(tn, arrays, dtype)
    nodes = [layout.topology.ends[layout.inds.index(ind)][0] for ind in inds]

    inputs = [qtn.rand_uuid() for _ in inds]
    rest = qtn.Tensor(
        astype(gate.conj() if dagger else gate, dtype).reshape(sizes * 2),
        [*inputs, *inds] if dagger or transpose else [*inds, *inputs],
    )
    links: list[str] = []
    crossed: list[int] = []
    for k, (node, next_node) in enumerate(itertools.pairwise(nodes)):
        left, links = [*links, inds[k], inputs[k]], [qtn.rand_uuid()]
        piece, rest = rest.split(left, bond_ind=links[0], cutoff=1e-14, get="tensors")
        tensors[node] = tensors[node].reindex({inds[k]: inputs[k]}) @ piece
        path = layout.topology.path(node, [next_node])
        _carry(tensors, layout, links[0], node, path)
        crossed += path
    tensors[nodes[-1]] = tensors[nodes[-1]].reindex({inds[-1]: inputs[-1]}) @ rest

    gated = tn.copy()
    for old, new in zip(gated, tensors, strict=True):
        old.modify(data=new.transpose(*old.inds).data)
    state = read_state(gated)
    state.canonize()
    compress(state, truncation, only=crossed)
    write_state(tn, state)
    for node in nodes if tags is not None else ():
        tn.tensors[node].add_tag(tags)


def site_network(tn: qtn.TensorNetworkGenVector) -> qtn.TensorNetworkGenVector:
    """The same vector on a loop-free network with exactly one tensor a site.

    Each tensor takes one site from beyond it, along paths that share no bond.
    The two sites left over get an identity each.
    """
    layout = read_layout(tn)
    topology = layout.topology
    tensors = _working_tensors(tn, differentiable(tn.arrays), read_state(tn).dtype)
    # For each edge, the one site beyond it that has no tensor yet, and its path.
    spare: dict[int, tuple[int, list[int]]] = {
        leaf: (leaf, []) for leaf in range(layout.n_sites)
    }
    owned = {}
    for node, up in [*reversed(topology.descent(0)), (0, -1)]:
        edges = [edge for edge in topology.others(node, up) if edge in spare]
        edges.sort(key=lambda edge: len(spare[edge][1]))
        owned[node], path = spare.pop(edges[0])
        holder = topology.ends[owned[node]][0]
        _carry(tensors, layout, layout.inds[owned[node]], holder, path)
        if up >= 0:
            leaf, path = spare.pop(edges[1])
            path.append(up)
            spare[up] = (leaf, path)
    for leaf, _ in spare.values():
        ind, bond = layout.inds[leaf], qtn.rand_uuid()
        tensors[topology.ends[leaf][0]].reindex_({ind: bond})
        owned[len(tensors)] = leaf
        identity = ar.do("eye", tn.ind_size(ind), like=tensors[0].data)
        tensors.append(qtn.Tensor(identity, [bond, ind]))

    network = qtn.TensorNetworkGenVector.new(like=tn)
    like = tn.arrays[0]
    for node in sorted(owned, key=owned.__getitem__):
        data, inds = to_backend(tensors[node].data, like), tensors[node].inds
        network.add_tensor(qtn.Tensor(data, inds, tn.site_tags[owned[node]]))
    network.exponent = tn.exponent
    return network
