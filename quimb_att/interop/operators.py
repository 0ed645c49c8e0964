"""The move's three steps as public operators, on quimb tensors of any backend."""

from collections.abc import Sequence
from typing import Any

import quimb.tensor as qtn
from quimb.tensor.tensor_core import tags_to_oset

from ..backends import Array
from ..limits import check_count
from ..tree import moves
from ..tree.network import write_tensors

Pair = tuple[qtn.Tensor, qtn.Tensor]


def _ends(tn: qtn.TensorNetwork, bond: str) -> Pair:
    if bond not in tn.ind_map:
        raise ValueError(f"The network has no index {bond!r}: see tn.inner_inds().")
    tensors = [tn.tensor_map[tid] for tid in sorted(tn.ind_map[bond])]
    if len(tensors) != 2:
        raise ValueError(
            f"{bond!r} is not a bond: {len(tensors)} tensor(s) hold it, not two."
        )
    for ind in qtn.bonds(*tensors):
        if len(tn.ind_map[ind]) != 2:
            raise ValueError(f"The index {ind!r} joins more than two tensors.")
    return tensors[0], tensors[1]


def _open_inds(left: qtn.Tensor, right: qtn.Tensor) -> list[str]:
    shared = qtn.bonds(left, right)
    return [ind for ind in (*left.inds, *right.inds) if ind not in shared]


def merge_edge(tn: qtn.TensorNetwork, bond: str) -> qtn.Tensor:
    """Contract the two tensors on a bond. The network is not changed.

    Parameters
    ----------
    tn : TensorNetwork
    bond : str
        The name of an inner index.

    Returns
    -------
    Tensor
        With the tags of both. Its indices are the first tensor's other ones
        and then the second's: ``(a, b, c, d)`` in a tree of rank-3 tensors.
    """
    left, right = ends = _ends(tn, bond)
    shared, outer = list(qtn.bonds(left, right)), _open_inds(left, right)

    def bond_first(tensor: qtn.Tensor) -> Array:
        own = [ind for ind in tensor.inds if ind in outer]
        data = tensor.transpose(*shared, *own).data
        return data.reshape(-1, *data.shape[len(shared) :])

    return qtn.Tensor(
        moves.merge(*map(bond_first, ends)), outer, left.tags | right.tags
    )


def _split(
    merged: qtn.Tensor,
    left_inds: Sequence[str],
    *,
    bond_ind: str | None = None,
    ltags: str | Sequence[str] | None = None,
    rtags: str | Sequence[str] | None = None,
    **split_opts: Any,
) -> Pair:
    options = {"cutoff": 0.0, "absorb": "right", **split_opts}
    if options["absorb"] not in ("left", "right", "both"):
        raise ValueError("A move needs absorb='left', 'right' or 'both'.")
    if options.get("max_bond") is not None:
        check_count("max_bond", options["max_bond"])
    right_inds = [ind for ind in merged.inds if ind not in left_inds]
    order = [merged.inds.index(ind) for ind in (*left_inds, *right_inds)]
    halves = moves.split(merged.data, order, len(left_inds), **options)
    bond = bond_ind or qtn.rand_uuid()
    left, right = (
        qtn.Tensor(half, (bond, *inds), merged.tags | tags_to_oset(tags))
        for half, inds, tags in zip(
            halves, (left_inds, right_inds), (ltags, rtags), strict=True
        )
    )
    return left.transpose_(*left_inds, bond), right


def _pairings(branches: Sequence[str | Sequence[str]]) -> list[tuple[str, ...]]:
    groups = [(b,) if isinstance(b, str) else tuple(b) for b in branches]
    if len(groups) != 4:
        raise ValueError(
            f"A three-way split needs four branches, not {len(groups)}: group the "
            "indices with branches=, or give reconnect the indices to keep together."
        )
    return [groups[a] + groups[b] for a, b, _, _ in moves.PAIRINGS]


def three_way_split(
    merged: qtn.Tensor,
    *,
    branches: Sequence[str | Sequence[str]] | None = None,
    max_bond: int | None = None,
    cutoff: float = 0.0,
    **split_opts: Any,
) -> list[Pair]:
    """Split a tensor with four branches in each of the three possible ways.

    Parameters
    ----------
    merged : Tensor
        Usually from `merge_edge`.
    branches : sequence of four indices or groups of indices, optional
        ``(a, b, c, d)``. By default the tensor's own four indices.
    max_bond : int, optional
    cutoff : float
        Nothing is truncated by default. A truncation is optimal only if the
        tree is canonical around the merged bond.
    **split_opts
        As for ``quimb.tensor.tensor_split``, such as ``bond_ind``, ``absorb`` or
        ``method``. Training uses ``method="svd:leading"``.
        The left tensor is an isometry by default.

    Returns
    -------
    list of (Tensor, Tensor)
        The splits ``ab|cd``, ``ac|bd`` and ``ad|bc``. After `merge_edge`, the
        first is the pairing that the tree has now.
    """
    pairings = _pairings(merged.inds if branches is None else branches)
    if branches is not None:
        given = [i for b in branches for i in ((b,) if isinstance(b, str) else b)]
        if sorted(given) != sorted(merged.inds):
            raise ValueError(f"The branches must hold each of {merged.inds} once.")
    return [
        _split(merged, left_inds, max_bond=max_bond, cutoff=cutoff, **split_opts)
        for left_inds in pairings
    ]


def reconnect(
    tn: qtn.TensorNetwork,
    bond: str,
    split: int | Sequence[str] | Pair,
    **split_opts: Any,
) -> qtn.TensorNetwork:
    """Replace the two tensors on a bond by another split of them, in place.

    The network, its two `Tensor` objects and the bond keep their identity.
    Each site's tag follows its index, and other tags stay where they are.

    Parameters
    ----------
    tn : TensorNetwork
    bond : str
        The name of an inner index.
    split : int, sequence of str, or (Tensor, Tensor)
        A pair from `three_way_split`, perhaps improved since; its position 0,
        1 or 2 in that list; or the indices to gather on one tensor, which
        works for any rank.
    **split_opts
        As for `three_way_split`, unless ``split`` is a pair of tensors.

    Returns
    -------
    TensorNetwork
        ``tn`` itself.
    """
    ends = _ends(tn, bond)
    outer = _open_inds(*ends)
    if not isinstance(split, Sequence):
        if split not in (0, 1, 2):
            raise ValueError(f"split must be 0, 1 or 2, not {split!r}.")
        split = _pairings(outer)[split]
    members: list[Any] = [split] if isinstance(split, str) else list(split)
    if all(isinstance(member, str) for member in members):
        if not set() < set(members) < set(outer):
            raise ValueError(f"Gather some, but not all, of {outer}; got {members}.")
        members = list(_split(merge_edge(tn, bond), members, **split_opts))
    elif split_opts:
        raise ValueError(f"{list(split_opts)} cannot apply to a finished split.")
    new_bond = _checked_bond(members, {ind: tn.ind_size(ind) for ind in outer})

    # Each tensor object takes the half that has more of its old indices.
    kept = [len(set(ends[0].inds) & set(half.inds) - {bond}) for half in members]
    if kept[1] > kept[0]:
        members.reverse()
    changes = [
        (tensor, half.data, [bond if ind == new_bond else ind for ind in half.inds])
        for tensor, half in zip(ends, members, strict=True)
    ]
    write_tensors(tn, changes)
    return tn


def _checked_bond(pair: Sequence[Any], sizes: dict[str, int]) -> str:
    """The one index between ``pair``, which must otherwise have these sizes."""
    if len(pair) != 2 or not all(isinstance(half, qtn.Tensor) for half in pair):
        raise ValueError("split must be 0, 1, 2, some indices, or two tensors.")
    left, right = pair
    shared = list(qtn.bonds(left, right))
    if len(shared) != 1 or left.ind_size(shared[0]) != right.ind_size(shared[0]):
        raise ValueError("The two tensors must share exactly one index, of one size.")
    found = {i: t.ind_size(i) for t in pair for i in t.inds if i != shared[0]}
    if found != sizes:
        raise ValueError(f"The split has the indices {found}; the bond has {sizes}.")
    return shared[0]
