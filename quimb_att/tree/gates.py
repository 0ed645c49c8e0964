"""Carry indices along a tree's bonds: for distant gates, and for one site a tensor."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import quimb.tensor as qtn

from ..kernels import to_host
from .network import Layout, read_layout, read_state, to_backend
from .regroup import DEFAULT_CUTOFF, Truncation, compress, route
from .vector import read_vector, write_vector


def _host_tensors(tn: qtn.TensorNetwork, dtype: np.dtype) -> list[qtn.Tensor]:
    return [qtn.Tensor(to_host(t.data).astype(dtype), t.inds) for t in tn]


def _carry(
    tensors: list[qtn.Tensor], layout: Layout, ind: str, node: int, path: Sequence[int]
) -> None:
    """Move an open index of ``node`` along ``path``, inside its bonds."""
    for edge in path:
        bond, wire = layout.inds[edge], qtn.rand_uuid()
        identity = np.eye(tensors[node].ind_size(ind), dtype=tensors[node].dtype)
        tensors[node] = tensors[node].fuse({bond: [bond, ind]})
        node = layout.topology.across(node, edge)
        widened = tensors[node] @ qtn.Tensor(identity, [wire, ind])
        tensors[node] = widened.fuse({bond: [bond, wire]})


def gate_tree(
    tn: qtn.TensorNetworkGenVector,
    gate: Any,
    where: Sequence[Hashable],
    *,
    max_bond: int | None = None,
    cutoff: float = DEFAULT_CUTOFF,
    cutoff_mode: str = "rel",
    dagger: bool = False,
    transpose: bool = False,
    tags: Any = None,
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
    gate = to_host(gate)
    if gate.size != math.prod(sizes) ** 2:
        raise ValueError(f"A gate of shape {gate.shape} does not fit sites of {sizes}.")
    dtype = read_state(tn).dtype
    if np.iscomplexobj(gate):
        dtype = np.result_type(dtype, np.complex64)
    tensors = _host_tensors(tn, dtype)
    nodes = [layout.topology.ends[layout.inds.index(ind)][0] for ind in inds]

    inputs = [qtn.rand_uuid() for _ in inds]
    rest = qtn.Tensor(
        (gate.conj() if dagger else gate).astype(dtype).reshape(sizes * 2),
        [*inputs, *inds] if dagger or transpose else [*inds, *inputs],
    )
    links: list[str] = []
    crossed: list[int] = []
    for k, (node, next_node) in enumerate(itertools.pairwise(nodes)):
        left, links = [*links, inds[k], inputs[k]], [qtn.rand_uuid()]
        piece, rest = rest.split(left, bond_ind=links[0], cutoff=1e-14, get="tensors")
        tensors[node] = tensors[node].reindex({inds[k]: inputs[k]}) @ piece
        path = route(layout.topology, node, [next_node])
        _carry(tensors, layout, links[0], node, path)
        crossed += path
    tensors[nodes[-1]] = tensors[nodes[-1]].reindex({inds[-1]: inputs[-1]}) @ rest

    gated = tn.copy()
    for old, new in zip(gated, tensors, strict=True):
        old.modify(data=new.transpose(*old.inds).data)
    state, exponent = read_vector(gated)
    compress(state, truncation, only=crossed)
    write_vector(tn, state, exponent)
    for node in nodes if tags is not None else ():
        tn.tensors[node].add_tag(tags)


def site_network(tn: qtn.TensorNetworkGenVector) -> qtn.TensorNetworkGenVector:
    """The same vector on a loop-free network with exactly one tensor a site.

    Each tensor takes one site from beyond it, along paths that share no bond.
    The two sites left over get an identity each.
    """
    layout = read_layout(tn)
    topology = layout.topology
    dtype = read_state(tn).dtype
    tensors = _host_tensors(tn, dtype)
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
        tensors.append(qtn.Tensor(np.eye(tn.ind_size(ind), dtype=dtype), [bond, ind]))

    network = qtn.TensorNetworkGenVector.new(like=tn)
    like = tn.arrays[0]
    for node in sorted(owned, key=owned.__getitem__):
        data, inds = to_backend(tensors[node].data, like), tensors[node].inds
        network.add_tensor(qtn.Tensor(data, inds, tn.site_tags[owned[node]]))
    network.exponent = tn.exponent
    return network
