"""Starting tensors: the product of marginals, with room to grow."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .. import kernels
from ..data import Schema
from ..inference.chunks import by_leaf
from ..tree.random import feasible_sizes, gaussian, leaf_sizes
from ..tree.state import TreeState
from ..tree.structures import fixed_topology
from ..tree.topology import MIN_LEAVES, Topology
from .clustering import clustered
from .rows import Rows

_ROWS = 1024
_FIRST_BONDS = (4, 8)
# Without random phases, a complex tree would stay real for ever.
_NOISE = 0.1


def single_precision(dtype: np.dtype) -> np.dtype:
    """The dtype to train in: sampling noise is far above its rounding."""
    return np.dtype(np.complex64 if dtype.kind == "c" else np.float32)


def is_clustered(structure: Any) -> bool:
    return isinstance(structure, str) and structure == "mutual_info"


def smoothed_marginal(counts: np.ndarray) -> np.ndarray:
    return (counts + 0.5) / (counts + 0.5).sum()


def starting_states(
    rows: Rows,
    schema: Schema,
    structure: Any,
    max_bond: int | None,
    dtype: np.dtype | None,
    rng: np.random.Generator,
) -> Iterator[TreeState]:
    """The product of the marginals on the named structure, and then variants."""
    if dtype is None:
        # Phases add nothing to a product, or to one tensor that holds the table.
        plain = max_bond == 1 or len(schema.sizes) <= MIN_LEAVES
        dtype = np.dtype(np.float64 if plain else np.complex128)
    for count in itertools.count():
        if is_clustered(structure):
            topology = clustered(rows, schema.sizes, rng, variant=count > 0)
        else:
            topology = fixed_topology(structure, schema.sites, rng)
        with kernels.serial_blas():
            state = product_state(topology, rows, schema.sizes, max_bond, dtype, rng)
        yield state


def product_state(
    topology: Topology,
    rows: Rows,
    site_sizes: Sequence[int],
    max_bond: int | None,
    dtype: np.dtype,
    rng: np.random.Generator,
) -> TreeState:
    """The product of the sites' marginals, on small bonds.

    It uses direction 0 of each bond. The other directions carry no weight yet,
    and are the principal ones of the data's messages.
    """
    bond = int(min(np.clip(max(site_sizes), *_FIRST_BONDS), max_bond or np.inf))
    sizes = feasible_sizes(
        topology, leaf_sizes(site_sizes) + [bond] * len(topology.bonds)
    )
    counts = [*rows.counts(site_sizes), np.ones(1), np.ones(1)]
    batch = rows.batch(_ROWS, rng)
    states = by_leaf(batch.codes, topology.n_leaves)
    roots = np.sqrt(batch.weights / batch.total)
    messages: dict[int, np.ndarray] = {}

    def ground(edge: int) -> np.ndarray:
        if edge >= topology.n_leaves:
            return np.eye(1, sizes[edge])[0]
        return np.sqrt(smoothed_marginal(counts[edge]))

    def message(edge: int) -> np.ndarray:
        if edge in messages:
            return messages.pop(edge)
        leaf = kernels.one_hot(states[edge], sizes[edge], dtype)
        leaf[:, states[edge] < 0] = ground(edge)[:, None]
        return leaf

    root = topology.middle()
    state = TreeState(topology, [np.empty(0)] * len(topology.legs), root)
    for node, edge in reversed(topology.descent(root)):
        left, right = topology.others(node, edge)
        a, b = message(left), message(right)
        first = np.outer(ground(left), ground(right)).astype(dtype)
        lengths = np.linalg.norm(a, axis=0) * np.linalg.norm(b, axis=0)
        factors = (roots**2 / np.maximum(lengths, 1e-20) ** 2).astype(dtype)
        tensor = gaussian((sizes[edge], *first.shape), dtype, rng)
        # Two rounds of subspace iteration find the principal directions well enough.
        for _ in range(2):
            tensor[0] = first
            up = kernels.message(kernels.isometry(tensor)[1], a, b, rescale=False)
            tensor = kernels.outer(factors, up.conj(), a, b).conj()
            tensor[0] = first
        tensor = kernels.isometry(tensor)[1]
        tensor = tensor + gaussian(tensor.shape, dtype, rng) * (
            _NOISE / first.size**0.5
        )
        tensor[0] = first
        tensor = kernels.isometry(tensor)[1]
        tensor[0] = first
        state.set_facing(node, edge, tensor)
        messages[edge] = kernels.message(tensor, a, b)
    grounds = [ground(edge) for edge in topology.legs[root]]
    state.tensors[root] = np.einsum("k,i,j->kij", *grounds).astype(dtype)
    return state
