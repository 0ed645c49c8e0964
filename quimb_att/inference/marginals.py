"""Probability tables over a few sites, and over every pair."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import autoray as ar
import numpy as np

from .. import kernels
from ..backends import Array, to_backend, to_host
from ..tree.rooted import Rooted
from ..tree.state import to_front
from .conditioning import conditioned
from .evidence import DOUBTFUL, double

MAX_TABLE = 1 << 26
_MAX_ENTRIES = 1 << 28


def refuse_large_table(shape: Sequence[int]) -> None:
    if math.prod(shape) > MAX_TABLE:
        raise ValueError(
            f"A table over these {len(shape)} sites is too large to build: the limit "
            f"is {MAX_TABLE:,} entries. Ask for fewer sites, or use log_prob, "
            "posteriors or sample, which build no table."
        )


def _flatten(density: Array) -> Array:
    """A density, diagonal or not, as a ``(size * size, rows)`` matrix."""
    if density.ndim == 2:
        density = ar.do("eye", len(density), like=density)[:, :, None] * density
    return density.reshape(-1, density.shape[-1])


def _picked(density: Array, which: np.ndarray) -> Array:
    """The densities at these places of the last axis."""
    return density[..., to_backend(which, density)]


def _overlaps(a: Array, b: Array) -> Array:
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
    refuse_large_table([rooted.sizes[leaf] for leaf in leaves])
    table, least = _weights(rooted, leaves, given)
    if least < DOUBTFUL:
        table = np.zeros_like(table)
        cells = tuple(
            slice(given[leaf], given[leaf] + 1) if leaf in given else slice(None)
            for leaf in leaves
        )
        table[cells] = _weights(conditioned(rooted, given)[0], leaves, {})[0]
    return table / table.sum()


def _weights(
    rooted: Rooted, leaves: Sequence[int], given: Mapping[int, int]
) -> tuple[np.ndarray, float]:
    """The table before it is normalised, and the smallest scale met on the way."""
    rooted = _balanced(double(rooted), leaves)
    xp, scales = ar.get_namespace(rooted.like), []
    # An edge carries one density for each joint state of the leaves asked below.
    densities = {leaf: xp.eye(rooted.sizes[leaf]) for leaf in leaves}
    asked = {leaf: [leaf] for leaf in leaves}
    for leaf, state in given.items():
        column = rooted.leaf_message(leaf, to_backend(np.array([state]), rooted.like))
        densities[leaf] = densities.get(leaf, 1) * column
    for step, tensor in rooted:
        if not (step.a in densities or step.b in densities or step.out == rooted.top):
            continue
        a, b = (
            densities.pop(edge)
            if edge in densities
            else xp.ones((rooted.sizes[edge], 1))
            for edge in (step.a, step.b)
        )
        asked[step.out] = asked.pop(step.a, []) + asked.pop(step.b, [])
        n_a, n_b = a.shape[-1], b.shape[-1]
        if step.out == rooted.top:
            nothing = rooted.ones(1, n_a)
            across = kernels.sandwich(to_front(tensor, 2), nothing, a, b.ndim == 2)
            table = _overlaps(across, b).clip(0)
            continue
        if n_a * n_b * max(step.shape) ** 2 > _MAX_ENTRIES:
            raise ValueError(
                "This table is too large to build at these bonds: ask for fewer sites."
            )
        from_a, from_b = divmod(np.arange(n_a * n_b), n_b)
        density = kernels.sandwich(tensor, _picked(a, from_a), _picked(b, from_b))
        scales.append(abs(density).max() + 1e-300)
        densities[step.out] = density / scales[-1]
    order = asked[rooted.top]
    least = float(xp.stack([*scales, table.sum()]).min()) if given else 1.0
    table = to_host(table).reshape([rooted.sizes[leaf] for leaf in order])
    return table.transpose([order.index(leaf) for leaf in leaves]), least


def pair_marginals(rooted: Rooted, n_sites: int) -> np.ndarray:
    """All two-site tables, as one matrix with a row for each state of each site."""
    rooted = double(rooted)
    starts = np.cumsum([0, *(rooted.sizes[leaf] for leaf in range(rooted.n_leaves))])
    if starts[-1] ** 2 > _MAX_ENTRIES:
        raise ValueError(
            f"The table of all pairs of {starts[-1]:,} states is too large to build: "
            "use marginal on the pairs that you need."
        )
    xp = ar.get_namespace(rooted.like)
    joint = xp.zeros((int(starts[-1]),) * 2, dtype="float64")
    above = rooted.environments()
    densities, states = {}, {}
    for leaf in range(rooted.n_leaves):
        densities[leaf] = xp.eye(rooted.sizes[leaf])
        states[leaf] = to_backend(np.arange(*starts[leaf : leaf + 2]), joint)
        joint[states[leaf], states[leaf]] = above[leaf].diagonal().real
    for (out, a, b, (_, i, j)), tensor in rooted:
        if len(states[a]) > len(states[b]):
            tensor, a, b, i, j = tensor.swapaxes(1, 2), b, a, j, i
        from_a, from_b = densities.pop(a), densities.pop(b)
        on_a, on_b = states.pop(a), states.pop(b)
        # The pairs whose path turns at this tensor.
        outside = _picked(above[out][..., None], np.zeros(len(on_a), int))
        across = kernels.sandwich(
            to_front(tensor, 2), outside, from_a, from_b.ndim == 2
        )
        block = _overlaps(across, from_b).clip(0)
        joint[on_a[:, None], on_b], joint[on_b[:, None], on_a] = block, block.T
        raised = (
            kernels.sandwich(tensor, from_a, rooted.ones(j, len(on_a))),
            kernels.sandwich(tensor, rooted.ones(i, len(on_b)), from_b),
        )
        densities[out] = xp.concatenate(raised, axis=-1)
        states[out] = xp.concatenate([on_a, on_b])
    return to_host(joint)[: starts[n_sites], : starts[n_sites]]
