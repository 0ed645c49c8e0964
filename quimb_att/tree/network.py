"""Read a quimb network as a tree, and write a tree back into it."""

import contextlib
import functools
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import quimb.tensor as qtn
from numpy.typing import DTypeLike

from ..backends import (
    Array,
    astype,
    contiguous,
    differentiable,
    dtype_of,
    is_tracked,
    to_backend,
    to_host,
)
from .state import TreeState
from .topology import MIN_LEAVES, Topology

NODE_TAG = "T{}"
DTYPES = ("float32", "float64", "complex64", "complex128")
# Norms beyond 10 to the plus or minus this are kept in ``tn.exponent``.
MAX_INLINE_EXPONENT = 6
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
    return _layout((*[t.inds for t in tn.tensor_map.values()],), tn.site_inds)


def read_state(
    tn: qtn.TensorNetworkGenVector,
    place: Callable[[Sequence[Array]], list[Array]] = differentiable,
) -> TreeState:
    """The vector ``tn`` in one floating dtype, with no gauge assumed.

    ``place`` says where its arrays are worked on: see ``backends``.
    """
    layout, tensors = read_layout(tn), place(tn.arrays)
    dtypes = set(map(dtype_of, tensors))
    dtype = np.result_type(np.float32, *dtypes)
    if dtypes != {dtype}:
        tensors = [astype(tensor, dtype) for tensor in tensors]
    if layout.n_sites < MIN_LEAVES:
        tensors = [tensors[0].reshape((*tensors[0].shape, 1, 1)[:3])]
    tracked = is_tracked(tn.exponent) and is_tracked(tensors[0])
    exponent = tn.exponent if tracked else float(to_host(tn.exponent).real)
    return TreeState(layout.topology.copy(), tensors, None, exponent)


def split_exponent(exponent: float) -> tuple[float, float]:
    """``10 ** exponent`` as a factor for one tensor and a network's exponent."""
    value = float(to_host(exponent))
    outside = value if abs(value) > MAX_INLINE_EXPONENT else 0.0
    return 10 ** (exponent - outside), outside


@functools.lru_cache(maxsize=32)
def _tags_by_ind(inds: tuple[str, ...], tags: tuple[str, ...]) -> dict[str, str]:
    return dict(zip(inds, tags, strict=True))


def write_tensors(
    tn: qtn.TensorNetwork, changes: Sequence[tuple[qtn.Tensor, Array, Sequence[str]]]
) -> None:
    """Give each tensor a new array and new indices, on the backend that it had.

    Each site's tag follows its index, and other tags stay where they are.
    """
    tags: dict[str, str] = {}
    if isinstance(tn, qtn.TensorNetworkGenVector):
        tags = _tags_by_ind(tn.site_inds, tn.site_tags)
    moving = {tags[ind] for *_, inds in changes for ind in inds if ind in tags}
    for tensor, array, inds in changes:
        own = [tag for tag in tensor.tags if tag not in moving]
        own += [tags[ind] for ind in inds if ind in tags]
        tensor.modify(data=to_backend(array, tensor.data), inds=inds, tags=own)


def write_state(
    tn: qtn.TensorNetworkGenVector,
    state: TreeState,
    inds: Sequence[str] | None = None,
    nodes: Iterable[int] | None = None,
    dtype: DTypeLike | None = None,
) -> None:
    """Make ``tn`` the vector ``state``, in its own tensor objects.

    ``inds`` names the edges, as ``Layout.inds`` did when the state was read, and by
    default as it does now. ``nodes`` limits the writing to those that have changed.
    """
    inds = read_layout(tn).inds if inds is None else inds
    factor, exponent = split_exponent(state.exponent)
    tensors, changes = tn.tensors, []
    for node in range(len(tensors)) if nodes is None else nodes:
        legs, array = state.topology.legs[node], contiguous(state.tensors[node])
        array = array if dtype is None else astype(array, dtype)
        array = array * factor if node == (state.centre or 0) else array
        edges = [edge for edge in legs if edge < len(inds)]
        shape = [array.shape[legs.index(edge)] for edge in edges]
        changes.append((tensors[node], array.reshape(shape), [inds[e] for e in edges]))
    write_tensors(tn, changes)
    tn.exponent = exponent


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
