"""A tree as a matrix product state."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import quimb.tensor as qtn

from .export import leaf_spans
from .network import to_backend
from .regroup import DEFAULT_CUTOFF, MAX_MERGE, Truncation, compress, restructure
from .state import TreeState
from .topology import Topology
from .vector import read_vector, split_exponent

MAX_EXACT_BOND = 1024


class OrderedMPS(qtn.MatrixProductState):
    """A matrix product state that knows which site of a tree is where.

    quimb's methods take positions ``0 .. L - 1`` along the chain, and position
    ``p`` holds the site ``site_order[p]``. Unless the two agree, the physical
    indices are named ``p0, p1, ...``, so they never match a tree's by accident.
    `to_dense`, `overlap` and ``@`` work in terms of the tree's sites.
    """

    _EXTRA_PROPS = (
        *qtn.MatrixProductState._EXTRA_PROPS,
        "_site_order",
        "_origin",
        "_schema",
    )
    _site_order: tuple[Hashable, ...]
    _origin: tuple[tuple[Hashable, ...], str, str]
    _schema: Any

    @property
    def schema(self) -> Any:
        """How the tree read its columns, or None; kept for the way back."""
        return self._schema

    @property
    def site_order(self) -> tuple[Hashable, ...]:
        """The tree's site at each position."""
        return self._site_order

    @property
    def origin(self) -> tuple[tuple[Hashable, ...], str, str]:
        """The tree's ``sites``, ``site_ind_id`` and ``site_tag_id``."""
        return self._origin

    def with_tree_sites(self) -> qtn.TensorNetworkGenVector:
        """The same tensors, under the tree's own sites, indices and tags."""
        sites, ind_id, tag_id = self.origin
        tn = qtn.TensorNetworkGenVector.from_TN(
            qtn.TensorNetwork(self), sites=sites, site_ind_id=ind_id, site_tag_id=tag_id
        )
        order = list(enumerate(self.site_order))
        tn.reindex_({self.site_ind(p): tn.site_ind(site) for p, site in order})
        return tn.retag_({self.site_tag(p): tn.site_tag(site) for p, site in order})

    def to_dense(self, *inds_seq: Any, **options: Any) -> Any:
        """The tree's vector. ``to_dense(mps.site_inds)`` is in chain order."""
        if inds_seq:
            return super().to_dense(*inds_seq, **options)
        return self.with_tree_sites().to_dense(**options)

    def to_qarray(self, *inds_seq: Any, **options: Any) -> Any:
        """`to_dense` as a ``quimb.qarray``."""
        return self.to_dense(*inds_seq, to_qarray=True, **options)

    def overlap(self, other: Any, *args: Any, **options: Any) -> Any:
        """``<other|self>``, matching sites with a tree or another such chain."""
        ket, bra = matched(self, other)
        return qtn.TensorNetwork.overlap(ket, bra, *args, **options)

    def __matmul__(self, other: Any) -> Any:
        return qtn.TensorNetwork.__matmul__(*matched(self, other))


def matched(first: Any, second: Any) -> tuple[Any, Any]:
    """Two networks, by the tree's sites if one is an `OrderedMPS` that needs it."""
    pair = (first, second)
    chains = [tn for tn in pair if isinstance(tn, OrderedMPS)]
    others = [tn for tn in pair if not isinstance(tn, OrderedMPS)]
    if not chains or (others and set(chains[0].site_inds) & set(_inds(others[0]))):
        return pair
    first, second = (
        tn.with_tree_sites() if isinstance(tn, OrderedMPS) else tn for tn in pair
    )
    return first, second


def _inds(tn: Any) -> Sequence[str]:
    return tn.inds if isinstance(tn, qtn.Tensor) else tn.outer_inds()


def bond_bounds(state: TreeState, order: Sequence[int]) -> np.ndarray:
    """For each cut of a chain in this order, the log of the tree's cheapest cut."""
    topology = state.topology
    position = np.argsort(order)
    cuts = np.arange(1, len(order))
    # Per edge: the cost of each cut if its upper end is left, and if it is right.
    costs: dict[int, np.ndarray] = {}

    def cost(edge: int) -> np.ndarray:
        weight = np.log(state.size(edge))
        if edge < topology.n_leaves:
            left = position[edge] < cuts
            return weight * np.stack([~left, left])
        below = costs.pop(edge)
        return np.minimum(below, below[::-1] + weight)

    for node, up in [*reversed(topology.descent(0)), (0, -1)]:
        costs[up] = np.sum([cost(edge) for edge in topology.others(node, up)], axis=0)
    return costs[-1].min(axis=0)


def good_order(state: TreeState) -> list[int]:
    """The leaves in an order with small bonds: their own, unless one is better."""
    topology = state.topology
    orders = [list(range(topology.n_leaves))]
    start = 0
    # Smaller branches go first, so each order ends far from where it began.
    for _ in range(3):
        spans = leaf_spans(topology, topology.ends[start][0])
        orders.append(np.argsort([spans[leaf].start for leaf in orders[0]]).tolist())
        start = orders[-1][-1]
    return min(orders, key=lambda order: round(bond_bounds(state, order).max(), 9))


def _leaf_order(
    tn: qtn.TensorNetworkGenVector, state: TreeState, order: Any
) -> list[int]:
    if isinstance(order, str):
        if order not in ("auto", "sites"):
            raise ValueError(f"order must be 'auto', 'sites' or a list, not {order!r}.")
        auto = order == "auto" and tn.nsites > 3
        return good_order(state) if auto else list(range(tn.nsites))
    leaves = {site: leaf for leaf, site in enumerate(tn.sites)}
    order = [leaves.get(site, -1) for site in order]
    if sorted(order) != list(range(tn.nsites)):
        raise ValueError("order must hold each of the tree's sites once.")
    return order


def _chain_arrays(
    state: TreeState, order: list[int], truncation: Truncation
) -> list[np.ndarray]:
    """One (left, site, right) array a site, with bonds of size one at the ends."""
    n = len(order)
    leaves = [*order, *range(n, 3)]
    links = [leaves[0], *range(len(leaves), 2 * len(leaves) - 3), leaves[-1]]
    target = Topology(zip(links[:-1], leaves[1:-1], links[1:], strict=True))
    limit = 2 * MAX_EXACT_BOND**2 if truncation.max_bond is None else MAX_MERGE
    middle = restructure(state, target, truncation, limit, len(target.legs) - 1).tensors
    first = np.eye(middle[0].shape[0], dtype=state.dtype)[None]
    last = np.eye(middle[-1].shape[2], dtype=state.dtype)[:, :, None]
    if n == 1:
        return [middle[0].reshape(1, -1, 1)]
    return [first, *middle, last][:n]


def tree_to_mps(
    tn: qtn.TensorNetworkGenVector,
    *,
    max_bond: int | None = None,
    cutoff: float = DEFAULT_CUTOFF,
    order: Any = "auto",
) -> OrderedMPS:
    """Convert a tree to a matrix product state, exactly by default.

    Parameters
    ----------
    tn : TensorNetworkGenVector
    max_bond : int, optional
        Large trees need it: a chain's bonds grow as a power of the tree's.
    cutoff : float
        Singular values below this share of the largest are dropped.
    order : "auto", "sites" or sequence of sites
        ``"auto"`` follows the branches of the tree, unless ``tn.sites`` as it
        stands needs no larger bond. ``"sites"`` keeps ``tn.sites``.

    Returns
    -------
    OrderedMPS
        A quimb ``MatrixProductState`` with the norm, backend and dtype of
        ``tn``. Position ``p`` holds the site ``mps.site_order[p]``, and
        ``mps.to_dense()`` equals ``tn.to_dense()`` in any order.
    """
    truncation = Truncation(max_bond, cutoff)
    state, exponent = read_vector(tn)
    compress(state, Truncation(None, cutoff))
    leaves = _leaf_order(tn, state, order)
    exact = max_bond is None and cutoff <= DEFAULT_CUTOFF
    if exact and tn.nsites > 3 and isinstance(order, str) and order == "auto":
        # In the tree's own order this bound is nearly tight, so do not even start.
        needed = round(np.exp(bond_bounds(state, leaves).max()))
        if needed > MAX_EXACT_BOND:
            raise ValueError(
                f"An exact chain may need bonds of {needed:,}, past the limit of "
                f"{MAX_EXACT_BOND:,}. Truncate with max_bond or a larger cutoff."
            )
    arrays = _chain_arrays(state, leaves, truncation)
    arrays = _compressed(arrays, truncation)
    factor, exponent = split_exponent(exponent)
    arrays[-1] = arrays[-1] * factor
    arrays[0] = arrays[0][0]
    arrays[-1] = arrays[-1][..., 0]

    site_order = tuple(tn.sites[leaf] for leaf in leaves)
    same = site_order == tuple(range(tn.nsites))
    position_id = "q{}" if tn.site_ind_id == "p{}" else "p{}"
    mps = qtn.MatrixProductState(
        [to_backend(array, tn.arrays[0]) for array in arrays],
        shape="lpr",
        site_ind_id=tn.site_ind_id if same else position_id,
        site_tag_id=tn.site_tag_id,
    )
    mps.exponent = exponent
    origin = (tuple(tn.sites), tn.site_ind_id, tn.site_tag_id)
    schema = getattr(tn, "_schema", None)
    return mps.view_as_(OrderedMPS, site_order=site_order, origin=origin, schema=schema)


def _compressed(arrays: list[np.ndarray], truncation: Truncation) -> list[np.ndarray]:
    """Sweep left without loss, then right with truncation, ending at norm one."""
    for rule in (Truncation(cutoff=0.0), truncation):
        arrays = [array.T for array in reversed(arrays)]
        for p in range(len(arrays) - 1):
            left, size, _ = arrays[p].shape
            isometry, rest = rule.split(arrays[p].reshape(left * size, -1))
            arrays[p] = isometry.reshape(left, size, -1)
            arrays[p + 1] = np.tensordot(rest, arrays[p + 1], 1)
    return [*arrays[:-1], arrays[-1] / np.linalg.norm(arrays[-1])]
