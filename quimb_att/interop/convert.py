"""Trees from other quimb networks."""

import itertools
import math
import re
from collections.abc import Hashable

import autoray as ar
import numpy as np
import quimb.tensor as qtn
from scipy.cluster.hierarchy import DisjointSet

from ..backends import Array, astype, to_backend, to_host
from ..tree.network import MAX_INLINE_EXPONENT, NODE_TAG, read_layout
from .guards import not_a_network
from .ordered import OrderedMPS

_NODE_TAG_PATTERN = re.compile(NODE_TAG.format(r"\d+"))


def tree_from_tn(tn: qtn.TensorNetwork) -> qtn.TensorNetworkGenVector:
    """Rebuild a loop-free vector network as a tree of rank-3 tensors, exactly.

    Tensors of higher rank are split, those of lower rank are absorbed, parallel
    bonds are fused, and separate pieces are joined by bonds of size one.

    Parameters
    ----------
    tn : TensorNetwork or Tensor
        It is not changed. Sites whose index is gone, as after ``isel``, are left
        out. A plain network's open indices become the sites: ``k0, k1, ...``
        by number, and any others by name.

    Returns
    -------
    TensorNetworkGenVector
        The same vector, on the same backend. Its scale may be in ``exponent``.
    """
    if isinstance(tn, OrderedMPS):
        tn = tn.with_tree_sites()
    if not isinstance(tn, qtn.TensorNetwork | qtn.Tensor):
        raise not_a_network(tn)
    tn = tn.as_network()
    tree, renames = _empty_tree(tn)
    work = qtn.TensorNetwork(tn.tensors).reindex_(renames)
    work.exponent = tn.exponent
    stale = {*tree.site_tags, *getattr(tn, "site_tags", ())}
    dtype = np.result_type(np.float32, *{ar.get_dtype_name(t.data) for t in work}).name
    like = max(work.arrays, key=lambda array: not isinstance(array, np.ndarray))
    for t in work:
        if len(set(t.inds)) != t.ndim:
            t.collapse_repeated_()
        t.modify(
            data=_like(t.data, like, dtype),
            tags=[g for g in t.tags if g not in stale and not _is_node_tag(g)],
        )
    outer = set(tree.site_inds)
    if any(len(tids) > 2 - (ind in outer) for ind, tids in work.ind_map.items()):
        work.hyperinds_resolve_(mode="tree", output_inds=tree.site_inds)
        work.apply_to_arrays(lambda a: _like(a, like, dtype))
    work.fuse_multibonds_()
    _span(work)
    _absorb_low_ranks(work)
    _split_high_ranks(work)

    site_tags = dict(zip(tree.site_inds, tree.site_tags, strict=True))
    for node, t in enumerate(work):
        own = [site_tags[ind] for ind in t.inds if ind in outer]
        tags = [NODE_TAG.format(node), *t.tags, *own]
        tree.add_tensor(qtn.Tensor(t.data, t.inds, tags), virtual=True)
    tree.exponent = work.exponent
    read_layout(tree)
    return tree


def _like(array: Array, like: Array, dtype: str) -> Array:
    return to_backend(astype(array, dtype), like)


def _is_node_tag(tag: Hashable) -> bool:
    return isinstance(tag, str) and bool(_NODE_TAG_PATTERN.fullmatch(tag))


def _empty_tree(
    tn: qtn.TensorNetwork,
) -> tuple[qtn.TensorNetworkGenVector, dict[str, str]]:
    """A network with the sites and ids for ``tn``, and the indices to rename."""
    outer = tn.outer_inds()
    sites: dict[Hashable, str]
    if isinstance(tn, qtn.TensorNetworkGenVector):
        ind_id, tag_id = tn.site_ind_id, tn.site_tag_id
        sites = {s: tn.site_ind(s) for s in tn.sites if tn.site_ind(s) in tn.ind_map}
        # A lattice has one field a coordinate, but a tree formats the whole site.
        if ind_id.count("{}") > 1:
            ind_id, tag_id = (text.split("{}")[0] + "{}" for text in (ind_id, tag_id))
    elif isinstance(tn, qtn.TensorNetworkGenOperator):
        raise ValueError("This network is an operator, and a Born tree is a vector.")
    elif all(re.fullmatch(r"k(0|[1-9]\d*)", ind) for ind in outer):
        ind_id, tag_id = "k{}", "I{}"
        sites = dict(sorted((int(ind[1:]), ind) for ind in outer))
    else:
        ind_id, tag_id = "{}", "I{}"
        sites = {ind: ind for ind in outer}
    if not sites:
        raise ValueError("This network has no open index to serve as a site.")
    if extra := sorted(set(outer) - set(sites.values())):
        raise ValueError(
            f"The open indices {extra[:5]} are not sites. Fix them with isel, or "
            "pass quimb.tensor.TensorNetwork(tn) to make every open index a site."
        )
    tree = qtn.TensorNetworkGenVector.new(
        sites=tuple(sites), site_ind_id=ind_id, site_tag_id=tag_id
    )
    renames = zip(sites.values(), tree.site_inds, strict=True)
    return tree, {old: new for old, new in renames if old != new}


def _span(tn: qtn.TensorNetwork) -> None:
    """Make the network connected and loop-free, using only bonds of size one."""
    pieces = DisjointSet(tn.tensor_map)
    for ind in sorted(tn.inner_inds(), key=lambda ind: tn.ind_size(ind) == 1):
        tids = tuple(tn.ind_map[ind])
        if pieces.merge(*tids):
            continue
        if tn.ind_size(ind) > 1:
            raise ValueError(
                f"This network has a loop through the index {ind!r}, so it is not a "
                "tree. Apply gates to a tree with contract='split', or approximate "
                "the network by one with tree.fit(network, method='tree')."
            )
        for tid in tids:
            tn.tensor_map[tid].isel_({ind: 0})
    for first, second in itertools.pairwise(tn.tensor_map):
        if pieces.merge(first, second):
            qtn.new_bond(tn.tensor_map[first], tn.tensor_map[second])


def _absorb_low_ranks(tn: qtn.TensorNetwork) -> None:
    pending = list(tn.tensor_map)
    while pending and tn.num_tensors > 1:
        tid = pending.pop()
        if tid not in tn.tensor_map or tn.tensor_map[tid].ndim > 2:
            continue
        small = tn.pop_tensor(tid)
        # Across the larger bond, so that the neighbour does not grow.
        bond = max((i for i in small.inds if i in tn.ind_map), key=small.ind_size)
        (other,) = tn.ind_map[bond]
        target = tn.tensor_map[other]
        merged = qtn.tensor_contract(target, small, preserve_tensor=True)
        # Absorbing thousands of tensors in turn would leave the dtype's range.
        largest = float(np.abs(to_host(merged.data)).max())
        if 0 < largest < math.inf and abs(math.log10(largest)) > MAX_INLINE_EXPONENT:
            merged = merged / largest
            tn.exponent = tn.exponent + math.log10(largest)
        target.modify(data=merged.data, inds=merged.inds, tags=merged.tags)
        pending.append(other)


def _split_high_ranks(tn: qtn.TensorNetwork) -> None:
    for tensor in tn.tensors:
        while tensor.ndim > 3:
            pair = sorted(tensor.inds, key=tensor.ind_size)[:2]
            isometry, rest = tensor.split(pair, method="qr", get="tensors")
            inds = (*rest.inds[1:], rest.inds[0])
            tensor.modify(data=rest.transpose(*inds).data, inds=inds)
            tn.add_tensor(isometry, virtual=True)
