"""A start that obeys relations: the product of the marginals, times one factor each."""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ...tree.moves import compress
from ...tree.random import gaussian
from ...tree.state import TreeState
from ...tree.truncation import Truncation
from .. import constants
from .relations import Relation

# Schmidt values under this share of the largest are rounding.
_CUTOFF = 1e-4


def relation_links(relations: Sequence[Relation], n: int) -> sparse.csr_array:
    """Each relation's information, spread over the pairs of its sites.

    As in ``Couplings.links``, a link is about twice its information.
    """
    pairs, values = [], []
    for relation in relations:
        pairs += (own := [*itertools.permutations(relation.sites, 2)])
        values += [2 * relation.gain / (len(relation.sites) - 1)] * len(own)
    return sparse.csr_array((values, tuple(np.transpose(pairs))), (n, n))


def _impose(
    state: TreeState, relation: Relation, codes: np.ndarray, max_bond: int
) -> bool:
    """Multiply ``state`` by a factor of the relation's sum, if there is room.

    Each bond between the relation's sites gains an index: the part of the sum from its
    far side. Without a modulus, it takes only the values that ``codes`` give it.
    """
    topology, modulus = state.topology, relation.modulus
    root = topology.ends[relation.sites[0]][0]
    terms = dict(zip(relation.sites, relation.factors, strict=True))
    sums = {site: factor * codes[:, site].astype(int) for site, factor in terms.items()}
    values = {
        site: factor * np.arange(state.size(site)) for site, factor in terms.items()
    }
    nodes, copies = [], {}
    for node, up in reversed(topology.descent(root)):
        if parts := [sums.pop(e) for e in topology.others(node, up) if e in sums]:
            sums[up] = sum(parts)
            taken = np.arange(modulus) if modulus else np.unique(sums[up])
            values[up], copies[up] = np.tile(taken, state.size(up)), len(taken)
            nodes.append((node, up))
    if any(len(values[bond]) > max_bond for bond in copies):
        return False
    nodes.append((root, -1))
    wrong = (1 - relation.share) / relation.share / (modulus - 1) if modulus else 0.0
    for node, up in nodes:
        tensor = state.tensors[node]
        excess = np.full((1, 1, 1), -relation.target * (node == root))
        for axis, edge in enumerate(topology.legs[node]):
            tensor = np.repeat(tensor, copies.get(edge, 1), axis)
            if edge in values:
                along = np.expand_dims(values[edge], tuple({0, 1, 2} - {axis}))
                excess = excess + (-along if edge == up else along)
        holds = (excess % modulus if modulus else excess) == 0
        state.tensors[node] = tensor * np.where(holds, 1, wrong**0.5 * (node == root))
    state.centre = None
    return True


def constrained(
    state: TreeState,
    relations: Sequence[Relation],
    codes: np.ndarray,
    max_bond: int,
    rng: np.random.Generator,
) -> TreeState:
    """``state``, with the ``relations`` holding as often as in the rows ``codes``."""
    state, dtype = state.salvaged(), state.dtype
    limits = Truncation(max_bond, _CUTOFF)
    for relation in relations:
        complete = codes[codes[:, [*relation.sites]].min(1) >= 0]
        # Only a tree that has changed since it was last compressed has no centre.
        while not _impose(state, relation, complete, max_bond) and state.centre is None:
            state.canonize()
            compress(state, limits)
    # Noise leaves no row impossible, and gives a complex tree its phases.
    for node, tensor in enumerate(state.tensors):
        scale = constants.START_NOISE * np.sqrt(np.mean(abs(tensor) ** 2))
        noise = gaussian(tensor.shape, dtype, rng) * scale
        state.tensors[node] = (tensor + noise).astype(dtype)
    return state.salvaged()
