"""Starting trees: the product of the marginals, with room to grow."""

import itertools
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ... import kernels
from ...tree.leaves import MAX_RANK, PLAIN_STATES, on_bases
from ...tree.random import check_size, feasible_sizes, gaussian, leaf_sizes
from ...tree.state import TreeState
from ...tree.structures import Structure, fixed_topology
from ...tree.topology import MIN_LEAVES, Topology
from .. import constants
from ..rows import Rows
from ..sites import Sites
from ..stream import Stream
from .clustering import cluster
from .correlators import measured_links, measured_state
from .couplings import Couplings
from .grafting import regraft

_FIRST_BONDS = (4, 8)
# Without random phases, a complex tree would stay real for ever.
_NOISE = 0.1
# At exactly zero, the centre would forget the middle bond's spare directions.
_TRACE = 1e-10
_MOST_PARTNERS = 4096


class _Edge(NamedTuple):
    """What a branch passes up, as vectors on its edge.

    ``ground``, of shape ``(size,)``, is the product of its sites' marginals. Each row
    of ``deviations`` is that product with a contrast applied to its sites, and
    ``reach[d, p]`` is the coupling of deviation ``d`` to the contrast ``partners[p]``.
    ``first`` is how many sites were taken before any of the branch's own.
    """

    ground: np.ndarray
    deviations: np.ndarray
    reach: np.ndarray
    partners: np.ndarray
    first: int


def is_clustered(structure: Structure) -> bool:
    return isinstance(structure, str) and structure == "mutual_info"


def clustered(
    links: sparse.csr_array, chance: float, rng: np.random.Generator
) -> Topology:
    """The default structure: clusters of the sites, improved by far moves."""
    return regraft(cluster(links), links, chance, rng)


def _outward(a: _Edge, b: _Edge, taken: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The partners outside two branches, and both their reaches to those."""
    partners, places = np.unique(
        np.concatenate([a.partners, b.partners]), return_inverse=True
    )
    reach = np.zeros((len(a.reach) + len(b.reach), len(partners)), np.float32)
    reach[: len(a.reach), places[: len(a.partners)]] = a.reach
    reach[len(a.reach) :, places[len(a.partners) :]] = b.reach
    kept = np.flatnonzero(taken[partners] < min(a.first, b.first))
    if len(kept) > _MOST_PARTNERS:
        strength = np.square(reach).sum(0)[kept]
        kept = kept[
            np.argpartition(-strength, _MOST_PARTNERS // 4)[: _MOST_PARTNERS // 4]
        ]
    return partners[kept], reach[:, kept]


def _joined(
    a: _Edge,
    b: _Edge,
    taken: np.ndarray,
    size: int,
    dtype: np.dtype,
    rng: np.random.Generator,
) -> tuple[np.ndarray, _Edge]:
    """The isometry that passes on what the rest of the tree depends on most.

    Its row 0 is ``outer(a.ground, b.ground)``. The others are the combinations of
    deviations that couple most to outside sites, by the Gram matrix of ``reach``.
    """
    first = np.outer(a.ground, b.ground)
    partners, reach = _outward(a, b, taken)
    strongest = kernels.principal(reach @ reach.T)[1].T[: size - 1]
    rows = gaussian((size, first.size), dtype, rng) * (_NOISE / first.size**0.5)
    # A deviation of the pair is one branch's, times the other's product state.
    from_a, from_b = strongest[:, : len(a.reach)], strongest[:, len(a.reach) :]
    wanted = (from_a @ a.deviations)[:, :, None] * b.ground
    wanted += a.ground[:, None] * (from_b @ b.deviations)[:, None]
    rows[1 : len(strongest) + 1] += wanted.reshape(-1, first.size)
    rows[0] = first.ravel()
    rows = kernels.isometry(rows)[1]
    rows[0] = first.ravel()
    others = rows[1:].real.reshape(-1, *first.shape)
    overlaps = [others @ b.ground @ a.deviations.T, a.ground @ others @ b.deviations.T]
    passed = np.concatenate(overlaps, 1, dtype=np.float32) @ reach
    basis = np.eye(size)
    edge = _Edge(basis[0], basis[1:], passed, partners, min(a.first, b.first))
    return rows.reshape(size, *first.shape), edge


def _first_leaf(couplings: Couplings, own: slice) -> np.ndarray:
    """As rows, the combinations of a site's contrasts that couple beyond chance."""
    partners, reach = couplings.reach(own)
    reach = reach[:, (partners < own.start) | (partners >= own.stop)]
    squares, axes = kernels.principal(reach @ reach.T)
    noise = np.sqrt(reach.shape).sum() ** 2 * couplings.chance
    count = (squares > constants.LEAF_LINKS * noise).sum()
    return axes.T[: np.clip(count, constants.FIRST_LEAF - 1, MAX_RANK - 1)]


def product_state(
    topology: Topology,
    couplings: Couplings,
    max_bond: int | None,
    dtype: np.dtype,
    rng: np.random.Generator,
) -> TreeState:
    """The product of the sites' marginals, on small bonds.

    It uses direction 0 of each bond. The others have no weight yet, but already
    carry the combinations of sites that couple to the bond's far side. Without
    that, a link between distant sites could pay only once every bond between
    them had grown for it.
    """
    site_sizes = [len(marginal) for marginal in couplings.marginals]
    bond = int(min(np.clip(max(site_sizes), *_FIRST_BONDS), max_bond or np.inf))
    starts = np.cumsum([0, *couplings.widths])
    leaves = {
        site: _first_leaf(couplings, slice(*starts[site : site + 2]))
        for site, size in enumerate(site_sizes)
        if size > PLAIN_STATES
    }
    narrow = [
        1 + len(leaves[i]) if i in leaves else n for i, n in enumerate(site_sizes)
    ]
    sizes = feasible_sizes(topology, leaf_sizes(narrow) + [bond] * len(topology.bonds))
    whole = site_sizes + sizes[len(site_sizes) :]
    check_size(topology, whole, dtype, "Bin or merge the states of its widest columns.")
    edges: dict[int, _Edge] = {}
    # Each contrast's turn in the descent. A branch's own come last, from its first on.
    taken, turns = np.full(starts[-1], -1), itertools.count()

    def take(edge: int) -> _Edge:
        if edge in edges:
            return edges.pop(edge)
        if edge >= len(site_sizes):
            return _Edge(np.ones(1), np.ones(1), np.ones(1), np.ones(1), 0)
        ground, own = (
            np.sqrt(couplings.marginals[edge]),
            slice(*starts[edge : edge + 2]),
        )
        taken[own] = turn = next(turns)
        partners, reach = couplings.reach(own)
        deviations = couplings.contrasts[edge][:-1].T * ground
        if edge in leaves:
            table = np.column_stack([ground, (leaves[edge] @ deviations).T])
            state.tables[edge], unit = table.astype(dtype), np.eye(narrow[edge])
            ground, deviations, reach = unit[0], unit[1:], leaves[edge] @ reach
        return _Edge(ground, deviations, reach, partners, turn)

    root = topology.middle()
    top = max(topology.legs[root])
    state = TreeState(topology, [np.empty(0)] * len(topology.legs), root)
    if top not in topology.bonds:
        grounds = [take(edge).ground for edge in topology.legs[root]]
        state.tensors[root] = np.einsum("k,i,j->kij", *grounds).astype(dtype)
        return on_bases(state, {})
    # Each side of the middle bond is built whole, towards that bond.
    other = topology.across(root, top)
    with kernels.serial_blas():
        for node, edge in [
            *reversed(topology.descent(root, top)),
            (root, top),
            *reversed(topology.descent(other, top)),
            (other, top),
        ]:
            a, b = map(take, topology.others(node, edge))
            tensor, edges[edge] = _joined(a, b, taken, sizes[edge], dtype, rng)
            state.set_facing(node, edge, tensor)
    state.tensors[root][1:] *= _TRACE
    return on_bases(state, {})


def starting_states(
    rows: Rows | Stream,
    sites: Sites,
    names: Sequence[Hashable],
    structure: Structure,
    max_bond: int | None,
    dtype: np.dtype | None,
    rng: np.random.Generator,
) -> Iterator[TreeState]:
    """The product of the marginals on the named structure, and then variants."""
    if tables := sites.measurements:
        assert isinstance(rows, Rows)
        if dtype is not None and dtype.kind != "c":
            raise ValueError(
                "Shots in other bases than Z need a complex dtype, even for a real "
                "state. Leave dtype out."
            )
        while True:
            topology = (
                clustered(measured_links(rows, tables, rng), 0.0, rng)
                if is_clustered(structure)
                else fixed_topology(structure, names, rng)
            )
            yield measured_state(
                topology, tables, max_bond, dtype or np.dtype(complex), rng
            )
    if dtype is None:
        # Phases add nothing to a product, or to one tensor that holds the table.
        plain = max_bond == 1 or (len(sites) <= MIN_LEAVES and not sites.smooth)
        dtype = np.dtype(np.float64 if plain else np.complex128)
    rows = sites.binned(rows, rng)
    for count in itertools.count():
        fixed = (
            None if is_clustered(structure) else fixed_topology(structure, names, rng)
        )
        couplings = Couplings.measure(rows, sites.sizes, rng, variant=count > 0)
        topology = fixed or clustered(couplings.links(), couplings.chance, rng)
        yield sites.lifted(product_state(topology, couplings, max_bond, dtype, rng))
