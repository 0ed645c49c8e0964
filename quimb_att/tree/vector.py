"""A tree as a vector whose norm matters: canonical form and sums."""

from __future__ import annotations

import math

import numpy as np
import quimb.tensor as qtn

from ..kernels import to_host
from .network import read_layout, read_state, write_state
from .regroup import Truncation, restructure
from .state import TreeState, unit

# Norms beyond 10 to the plus or minus this are kept in ``tn.exponent``.
MAX_INLINE_EXPONENT = 6
# Unlike structures make bonds grow exponentially, so a sum gives up early.
MAX_SUM_MERGE = 2**18


def _log_norm(tensor: np.ndarray) -> float:
    largest = float(np.abs(tensor).max())
    if not 0 < largest < math.inf:
        unit(tensor)  # Raises, and says why.
    return math.log10(largest) + math.log10(np.linalg.norm(tensor / largest))


def read_vector(
    tn: qtn.TensorNetworkGenVector, centre: int | None = None
) -> tuple[TreeState, float]:
    """The canonical state of ``tn`` at norm one, and log10 of the norm it had."""
    state = read_state(tn)
    centre = state.topology.middle() if centre is None else centre
    exponent = float(to_host(tn.exponent).real)
    for node, edge in reversed(state.topology.descent(centre)):
        exponent += _log_norm(state.tensors[node])
        state.tensors[node] = unit(state.tensors[node])
        state.isometrize(node, edge)
    exponent += _log_norm(state.tensors[centre])
    state.tensors[centre] = unit(state.tensors[centre])
    state.centre = centre
    return state, exponent


def split_exponent(exponent: float) -> tuple[float, float]:
    """``10 ** exponent`` as a factor for one tensor and a network's exponent."""
    if abs(exponent) <= MAX_INLINE_EXPONENT:
        return 10**exponent, 0.0
    return 1.0, exponent


def write_vector(
    tn: qtn.TensorNetworkGenVector, state: TreeState, exponent: float
) -> None:
    """Make the tree ``tn`` equal to ``state`` times ``10 ** exponent``."""
    factor, exponent = split_exponent(exponent)
    state = state.copy()
    node = state.centre or 0
    state.tensors[node] = state.tensors[node] * factor
    write_state(tn, state, read_layout(tn).inds)
    tn.exponent = exponent


def add_trees(
    tn: qtn.TensorNetworkGenVector, other: qtn.TensorNetworkGenVector, sign: int
) -> None:
    """Add ``sign * other`` to ``tn`` in place, keeping the structure of ``tn``."""
    if tn.site_inds != other.site_inds:
        raise ValueError("Only trees on the same sites, in one order, can be added.")
    for site, ind in zip(tn.sites, tn.site_inds, strict=True):
        if tn.ind_size(ind) != other.ind_size(ind):
            raise ValueError(
                f"Cannot add: the site {site!r} has {tn.ind_size(ind)} states in "
                f"one tree and {other.ind_size(ind)} in the other."
            )
    first, first_exponent = read_vector(tn)
    second, second_exponent = read_vector(other)
    topology = first.topology
    try:
        second = restructure(second, topology, Truncation(cutoff=0.0), MAX_SUM_MERGE)
    except ValueError as error:
        raise ValueError(
            "These trees differ too much in structure for an exact sum: the second "
            "would need huge bonds on the structure of the first. Approximate it "
            "there first, with tn.fit(other, method='tree')."
        ) from error
    exponent = max(first_exponent, second_exponent)
    first.tensors[0] = first.tensors[0] * 10 ** (first_exponent - exponent)
    second.tensors[0] = second.tensors[0] * (sign * 10 ** (second_exponent - exponent))
    tensors = []
    for legs, a, b in zip(topology.legs, first.tensors, second.tensors, strict=True):
        inner = np.array(legs) >= topology.n_leaves
        after = [(0, size) for size in inner * b.shape]
        before = [(size, 0) for size in inner * a.shape]
        tensors.append(np.pad(a, after) + np.pad(b, before))
    write_vector(tn, TreeState(topology, tensors), exponent)
