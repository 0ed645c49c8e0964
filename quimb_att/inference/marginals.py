"""Probability tables over a few sites, and over every pair."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from .. import kernels
from ..tree.rooted import Rooted
from .evidence import TO_B, double

MAX_TABLE = 1 << 26
_MAX_ENTRIES = 1 << 28


def refuse_large_table(shape: Sequence[int]) -> None:
    if math.prod(shape) > MAX_TABLE:
        raise ValueError(
            f"A table over these {len(shape)} sites is too large to build: the limit "
            f"is {MAX_TABLE:,} entries. Ask for fewer sites, or use log_prob, "
            "posteriors or sample, which build no table."
        )


def _flatten(density: np.ndarray) -> np.ndarray:
    """A density, diagonal or not, as a ``(size * size, rows)`` matrix."""
    if density.ndim == 2:
        density = np.eye(len(density))[:, :, None] * density
    return density.reshape(-1, density.shape[-1])


def _overlaps(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Close every density of ``a`` with every one of ``b`` across one edge."""
    if a.ndim == b.ndim == 2:
        return (a.T @ b).real
    return (_flatten(a).T @ _flatten(b)).real


def _balanced(rooted: Rooted, leaves: Sequence[int]) -> Rooted:
    """Hang the tree so that neither side of it holds most of the table."""
    bits = {leaf: math.log(rooted.sizes[leaf]) for leaf in leaves}
    for step in rooted.steps[:-2]:
        bits[step.out] = bits.get(step.a, 0) + bits.get(step.b, 0)
    half = sum(bits[leaf] for leaf in leaves) / 2
    if half < math.log(16):
        return rooted
    edge = min(bits, key=lambda edge: abs(bits[edge] - half))
    return Rooted.from_state(rooted.to_state(), edge)


def marginal(
    rooted: Rooted, leaves: Sequence[int], given: Mapping[int, int]
) -> np.ndarray:
    """The table over ``leaves``, given possible states of other leaves."""
    shape = [rooted.sizes[leaf] for leaf in leaves]
    refuse_large_table(shape)
    rooted = _balanced(double(rooted), leaves)
    # An edge carries one density for each joint state of the leaves asked below.
    densities = {
        leaf: np.eye(rooted.sizes[leaf], dtype=rooted.dtype) for leaf in leaves
    }
    asked = {leaf: [leaf] for leaf in leaves}
    for leaf, state in given.items():
        column = kernels.one_hot(np.array([state]), rooted.sizes[leaf], rooted.dtype)
        densities[leaf] = densities.get(leaf, 1) * column
    for step, tensor in rooted:
        if (
            step.a not in densities
            and step.b not in densities
            and step.out != rooted.top
        ):
            continue
        a, b = (
            densities.pop(edge, np.ones((rooted.sizes[edge], 1), rooted.dtype))
            for edge in (step.a, step.b)
        )
        asked[step.out] = asked.pop(step.a, []) + asked.pop(step.b, [])
        if step.out == rooted.top:
            nothing = np.ones((1, a.shape[-1]), rooted.dtype)
            across = kernels.sandwich(tensor.transpose(TO_B), nothing, a, b.ndim == 2)
            table = _overlaps(across, b).clip(0)
            continue
        if a.shape[-1] * b.shape[-1] * max(step.shape) ** 2 > _MAX_ENTRIES:
            raise ValueError(
                "This table is too large to build at these bonds: ask for fewer sites."
            )
        pairs = np.repeat(a, b.shape[-1], -1), np.tile(b, a.shape[-1])
        density = kernels.sandwich(tensor, *pairs)
        densities[step.out] = density / np.abs(density).max()
    order = asked[rooted.top]
    table = table.reshape([rooted.sizes[leaf] for leaf in order]) / table.sum()
    return kernels.to_host(table).transpose([order.index(leaf) for leaf in leaves])


def pair_marginals(rooted: Rooted, n_sites: int) -> np.ndarray:
    """All two-site tables, as one matrix with a row for each state of each site."""
    rooted = double(rooted)
    starts = np.cumsum([0, *(rooted.sizes[leaf] for leaf in range(rooted.n_leaves))])
    if starts[-1] ** 2 > _MAX_ENTRIES:
        raise ValueError(
            f"The table of all pairs of {starts[-1]:,} states is too large to build: "
            "use marginal on the pairs that you need."
        )
    joint = np.zeros_like(rooted.like, float, shape=(int(starts[-1]),) * 2)
    above = rooted.environments()
    densities, states = {}, {}
    for leaf in range(rooted.n_leaves):
        densities[leaf] = np.eye(rooted.sizes[leaf], dtype=rooted.dtype)
        states[leaf] = np.arange(starts[leaf], starts[leaf + 1])
        joint[states[leaf], states[leaf]] = above[leaf].diagonal().real
    for (out, a, b, (_, i, j)), tensor in rooted:
        if len(states[a]) > len(states[b]):
            tensor, a, b, i, j = tensor.transpose(0, 2, 1), b, a, j, i
        from_a, from_b = densities.pop(a), densities.pop(b)
        on_a, on_b = states.pop(a), states.pop(b)
        # The pairs whose path turns at this tensor.
        outside = np.repeat(above[out][..., None], len(on_a), -1)
        across = kernels.sandwich(
            tensor.transpose(TO_B), outside, from_a, from_b.ndim == 2
        )
        block = _overlaps(across, from_b).clip(0)
        joint[np.ix_(on_a, on_b)], joint[np.ix_(on_b, on_a)] = block, block.T
        raised = (
            kernels.sandwich(tensor, from_a, np.ones((j, len(on_a)), rooted.dtype)),
            kernels.sandwich(tensor, np.ones((i, len(on_b)), rooted.dtype), from_b),
        )
        densities[out] = np.concatenate(raised, -1)
        states[out] = np.concatenate([on_a, on_b])
    return kernels.to_host(joint)[: starts[n_sites], : starts[n_sites]]
