"""Read a quimb network as a tree, and write a tree back into it."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import autoray as ar
import numpy as np
import quimb.tensor as qtn
from numpy.typing import DTypeLike

from ..kernels import contiguous, on_device, resident, to_host
from .state import TreeState
from .topology import MIN_LEAVES, Topology

NODE_TAG = "T{}"
DTYPES = ("float32", "float64", "complex64", "complex128")
_WAY_BACK = (
    "If it has no loop, BornTree.from_tn(tn) rebuilds the tree exactly. To avoid "
    "loops, apply gates with contract='split', which works on any sites; to remove "
    "them approximately, use tree.fit(tn, method='tree')."
)


class NotATreeError(ValueError):
    """The network is no longer a tree of rank-3 tensors over its sites."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"This network is not a Born tree: {reason}. {_WAY_BACK}")


def check_dtype(dtype: Any) -> np.dtype:
    """One of the four dtypes that a tree can have, named as any backend does."""
    name = str(dtype).removeprefix("torch.")
    with contextlib.suppress(TypeError):
        name = np.dtype(dtype).name
    if name not in DTYPES:
        raise ValueError(f"dtype must be one of {DTYPES}, not {dtype!r}.")
    return np.dtype(name)


@dataclass(frozen=True, eq=False)
class Layout:
    """How a network's indices and tensors map to a topology.

    Node ``i`` is the network's ``i``-th tensor with its axes as they stand,
    edge ``e`` is the index ``inds[e]``, and leaf ``i`` is ``tn.sites[i]``.
    Layouts are cached and shared, so copy ``topology`` before changing it.
    """

    topology: Topology
    inds: tuple[str, ...]
    n_sites: int


@functools.lru_cache(maxsize=32)
def _layout(
    tensor_inds: tuple[tuple[str, ...], ...], site_inds: tuple[str, ...]
) -> Layout:
    n = len(site_inds)
    uses = Counter(ind for inds in tensor_inds for ind in inds)
    for ind in site_inds:
        if uses.pop(ind, 0) != 1:
            raise NotATreeError(f"the site index {ind!r} is not an open index")
    for ind, count in uses.items():
        if count != 2:
            raise NotATreeError(f"{count} tensor(s) hold the index {ind!r}")
    for inds in tensor_inds:
        if len(set(inds)) != min(n, MIN_LEAVES) or len(set(inds)) != len(inds):
            raise NotATreeError(f"the tensor on {inds} has rank {len(inds)}")
    if len(tensor_inds) != max(n - 2, 1):
        raise NotATreeError("it has a loop, or is in several pieces")
    names = (*site_inds, *uses)
    edges = {ind: edge for edge, ind in enumerate(names)}
    padding = range(n, MIN_LEAVES)
    topology = Topology([*map(edges.__getitem__, i), *padding] for i in tensor_inds)
    reached, frontier = {0}, {0}
    while frontier:
        legs = (edge for node in frontier for edge in topology.legs[node])
        frontier = {node for edge in legs for node in topology.ends[edge]} - reached
        reached |= frontier
    if len(reached) != len(tensor_inds):
        raise NotATreeError("it has a loop, and is in several pieces")
    return Layout(topology, names, n)


def read_layout(tn: qtn.TensorNetworkGenVector) -> Layout:
    """Check that ``tn`` is a tree of rank-3 tensors, and number its parts."""
    return _layout(tuple(t.inds for t in tn.tensor_map.values()), tn.site_inds)


def to_backend(array: Any, like: Any) -> Any:
    """An array of ours on the backend and device of ``like``."""
    if on_device(array):
        return array.tensor
    backend = ar.infer_backend(like)
    if backend == "jax":
        return sys.modules["jax"].device_put(np.array(array), like.device)
    if backend != "torch":
        return array
    return ar.do("asarray", np.array(array), device=like.device, like=backend)


def read_state(tn: qtn.TensorNetworkGenVector, host: bool = True) -> TreeState:
    """The arrays of ``tn`` in one floating dtype, with no gauge assumed.

    Without ``host``, those on a GPU stay there.
    """
    layout = read_layout(tn)
    tensors = list(map(to_host, tn.arrays)) if host else resident(tn.arrays)
    dtypes = {tensor.dtype for tensor in tensors}
    dtype = np.result_type(np.float32, *dtypes)
    if dtypes != {dtype}:
        tensors = [tensor.astype(dtype) for tensor in tensors]
    if layout.n_sites < MIN_LEAVES:
        tensors = [tensors[0].reshape((*tensors[0].shape, 1, 1)[:3])]
    return TreeState(layout.topology.copy(), tensors)


def write_state(
    tn: qtn.TensorNetworkGenVector,
    state: TreeState,
    inds: Sequence[str],
    nodes: Iterable[int] | None = None,
    dtype: DTypeLike | None = None,
) -> None:
    """Put ``state`` into the tensors of ``tn``, on their backend and device.

    ``inds`` names the edges, as ``Layout.inds`` did when the state was read.
    Each site's tag follows its index, and other tags stay where they are.
    ``nodes`` limits the writing to those that have changed.
    """
    site_tags = tn.site_tags
    moving = set(site_tags)
    n_sites = len(site_tags)
    tensors = tn.tensors
    for node in range(len(tensors)) if nodes is None else nodes:
        tensor, legs = tensors[node], state.topology.legs[node]
        array = contiguous(state.tensors[node])
        array = array if dtype is None else array.astype(dtype, copy=False)
        edges = [edge for edge in legs if edge < len(inds)]
        shape = [array.shape[legs.index(edge)] for edge in edges]
        tensor.modify(
            data=to_backend(array.reshape(shape), tensor.data),
            inds=[inds[edge] for edge in edges],
            tags=[tag for tag in tensor.tags if tag not in moving]
            + [site_tags[edge] for edge in edges if edge < n_sites],
        )
    tn.exponent = 0.0


def build_network(
    state: TreeState,
    sites: Sequence[Hashable],
    site_ind_id: str = "k{}",
    site_tag_id: str = "I{}",
) -> qtn.TensorNetworkGenVector:
    """A new quimb network that holds ``state``, with a tag on every tensor."""
    tn = qtn.TensorNetworkGenVector.new(
        sites=tuple(sites), site_tag_id=site_tag_id, site_ind_id=site_ind_id
    )
    for node in range(len(state.tensors)):
        tn.add_tensor(qtn.Tensor(np.ones(()), tags=NODE_TAG.format(node)), virtual=True)
    bonds = [qtn.rand_uuid() for _ in state.topology.bonds]
    write_state(tn, state, [*tn.site_inds, *bonds])
    return tn
