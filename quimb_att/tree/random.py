"""Random states on a given topology."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from ..limits import check_memory
from .state import TreeState
from .topology import Topology


def gaussian(
    shape: Sequence[int], dtype: DTypeLike, rng: np.random.Generator
) -> np.ndarray:
    """Normal entries of variance one, real or complex."""
    entries = rng.standard_normal(shape)
    if np.dtype(dtype).kind == "c":
        entries = (entries + 1j * rng.standard_normal(shape)) * 0.5**0.5
    return entries.astype(dtype)


def feasible_sizes(topology: Topology, wanted: Sequence[int]) -> list[int]:
    """Cut each bond to the rank that its neighbouring edges allow."""
    sizes = list(wanted)
    descent = topology.descent(0)
    outwards = [(topology.across(node, edge), edge) for node, edge in descent]
    for node, edge in descent[::-1] + outwards:
        left, right = topology.others(node, edge)
        sizes[edge] = min(sizes[edge], sizes[left] * sizes[right])
    return sizes


def leaf_sizes(site_sizes: Sequence[int]) -> list[int]:
    """Site sizes, with the padding that fewer than three sites need."""
    return [*site_sizes, *[1] * (3 - len(site_sizes))]


def n_entries(topology: Topology, sizes: Sequence[int]) -> int:
    """Of all the tensors, on edges of these sizes."""
    return sum(sizes[a] * sizes[b] * sizes[c] for a, b, c in topology.legs)


def check_size(
    topology: Topology, sizes: Sequence[int], dtype: DTypeLike, remedy: str
) -> None:
    """Refuse a tree that would not fit in memory beside one copy of it."""
    check_memory(
        2 * n_entries(topology, sizes) * np.dtype(dtype).itemsize, "This tree", remedy
    )


def random_state(
    topology: Topology,
    site_sizes: Sequence[int],
    bond: int,
    dtype: DTypeLike,
    rng: np.random.Generator,
) -> TreeState:
    """A normalised state with normal entries and bonds of at most ``bond``."""
    wanted = leaf_sizes(site_sizes) + [bond] * len(topology.bonds)
    sizes = feasible_sizes(topology, wanted)
    check_size(topology, sizes, dtype, "Use a smaller bond.")
    state = TreeState(
        topology,
        [gaussian([sizes[e] for e in legs], dtype, rng) for legs in topology.legs],
    )
    return state.normalised()
