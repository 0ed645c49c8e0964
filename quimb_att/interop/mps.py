"""A tree as a matrix product state."""

from collections.abc import Hashable, Sequence

import autoray as ar
import numpy as np
import quimb.tensor as qtn

from ..backends import Array, to_backend
from ..tree.moves import MAX_MERGE, TooLargeError, compress, restructure
from ..tree.network import read_state, split_exponent
from ..tree.state import TreeState
from ..tree.topology import Topology
from ..tree.truncation import DEFAULT_CUTOFF, Truncation
from .export import leaf_spans
from .ordered import OrderedMPS

MAX_EXACT_BOND = 1024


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
    tn: qtn.TensorNetworkGenVector, state: TreeState, order: str | Sequence[Hashable]
) -> list[int]:
    if isinstance(order, str):
        if order not in ("auto", "sites"):
            raise ValueError(f"order must be 'auto', 'sites' or a list, not {order!r}.")
        auto = order == "auto" and tn.nsites > 3
        return good_order(state) if auto else list(range(tn.nsites))
    leaves = {site: leaf for leaf, site in enumerate(tn.sites)}
    found = [leaves.get(site, -1) for site in order]
    if sorted(found) != list(range(tn.nsites)):
        raise ValueError("order must hold each of the tree's sites once.")
    return found


def _chain(n_leaves: int, leaves: Sequence[int]) -> Topology:
    """A row of tensors ``(left, site, right)``, with a leaf for each outer bond."""
    links = [leaves[0], *range(n_leaves, 2 * n_leaves - 3), leaves[-1]]
    return Topology(zip(links[:-1], leaves[1:-1], links[1:], strict=True))


def _chain_state(
    state: TreeState, order: list[int], truncation: Truncation
) -> TreeState:
    """One ``(left, site, right)`` tensor a site, with edges of size one at the ends."""
    n, leaves = len(order), [*order, *range(len(order), 3)]
    limit = 2 * MAX_EXACT_BOND**2 if truncation.max_bond is None else MAX_MERGE
    target = _chain(len(leaves), leaves)
    state = restructure(state, target, truncation, limit, len(target.legs) - 1)
    middle, xp = state.tensors, ar.get_namespace(state.tensors[0])
    first, last = xp.eye(len(middle[0]))[None], xp.eye(middle[-1].shape[2])[:, :, None]
    tensors = [middle[0].reshape(1, -1, 1)] if n == 1 else [first, *middle, last][:n]
    topology = _chain(n + 2, range(n + 2))
    chain = TreeState(topology.copy(), tensors, None, state.exponent)
    chain.canonize(0)
    compress(chain, truncation)
    for node, (left, site, _) in enumerate(topology.legs):
        tensor = chain.facing(node, left)
        straight = chain.topology.others(node, left)[0] == site
        chain.tensors[node] = tensor if straight else tensor.swapaxes(1, 2)
    return TreeState(topology, chain.tensors, chain.centre, chain.exponent)


def tree_to_mps(
    tn: qtn.TensorNetworkGenVector,
    *,
    max_bond: int | None = None,
    cutoff: float = DEFAULT_CUTOFF,
    order: str | Sequence[Hashable] = "sites",
) -> OrderedMPS:
    """Convert a tree to a matrix product state, exactly by default.

    Parameters
    ----------
    max_bond : int, optional
        Large trees need it: a chain's bonds grow as a power of the tree's.
    cutoff : float
        Singular values below this share of the largest are dropped.
    order : "sites", "auto" or sequence of sites
        ``"sites"`` keeps ``tn.sites``. ``"auto"`` follows the branches of the
        tree, unless ``tn.sites`` as it stands needs no larger bond.

    Returns
    -------
    OrderedMPS
        A quimb ``MatrixProductState`` with the norm, backend and dtype of
        ``tn``. Position ``p`` holds the site ``mps.site_order[p]``, and
        ``mps.to_dense()`` equals ``tn.to_dense()`` in any order.
    """
    truncation, state = Truncation(max_bond, cutoff), read_state(tn)
    state.canonize()
    compress(state, Truncation(None, cutoff))
    leaves = _leaf_order(tn, state, order)
    follows_tree = isinstance(order, str) and order == "auto"
    remedy = "Truncate with max_bond or a larger cutoff"
    if not follows_tree:
        remedy += ", or follow the tree's order, which needs less, with order='auto'"
    if follows_tree and max_bond is None and cutoff <= DEFAULT_CUTOFF and tn.nsites > 3:
        # The bound is nearly tight in the tree's order. In another, it is loose for a
        # state with little entanglement, so only the attempt can tell.
        needed = bond_bounds(state, leaves).max()
        if needed > np.log(MAX_EXACT_BOND + 0.5):
            raise ValueError(
                f"An exact chain may need bonds of {np.exp(needed):,.0f}, past the "
                f"limit of {MAX_EXACT_BOND:,}. {remedy}."
            )
    try:
        chain = _chain_state(state, leaves, truncation)
    except TooLargeError as error:
        raise ValueError(f"{error} {remedy}.") from None
    factor, exponent = split_exponent(chain.exponent)
    arrays: list[Array] = [*chain.tensors[:-1], chain.tensors[-1][..., 0] * factor]
    arrays[0] = arrays[0][0]
    arrays = [to_backend(array, tn.arrays[0]) for array in arrays]
    return OrderedMPS.of_tree(tn, arrays, [tn.sites[i] for i in leaves], exponent)
